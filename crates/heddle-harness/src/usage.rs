//! What the processes cost the machine.

use std::fs;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[derive(Default)]
pub struct Usage {
    pub cpu: Duration,
    pub resident_mb: u64,
    /// The most that was ever resident.
    pub peak_mb: u64,
}

impl Usage {
    /// `None` without Linux's `/proc`.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // User and system time, in hundredths of a second, are fields 14 and 15; the name is 2.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let hundredths: u64 = times.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;

        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let megabytes = |field: &str| {
            Some(status.split_once(field)?.1.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
        };
        let (resident_mb, peak_mb) = (megabytes("VmRSS:")?, megabytes("VmHWM:")?);
        Some(Self { cpu: Duration::from_millis(hundredths * 10), resident_mb, peak_mb })
    }
}

/// Each simulated node and AM has connections of its own, as real ones do.
pub fn allow_many_connections() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
}
