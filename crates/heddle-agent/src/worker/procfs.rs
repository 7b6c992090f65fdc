//! What Linux's `/proc` says about processes.

use std::fs;
use std::io;
use std::path::Path;

use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) group: Pid,
    /// Clock ticks since boot. With the pid and the boot id, it names a process for good.
    pub(super) started: u64,
    /// False for a zombie, which runs nothing and may never be reaped.
    pub(super) alive: bool,
}

impl Process {
    pub(super) fn read(pid: Pid) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        Self::parse(pid, &String::from_utf8_lossy(&stat))
            .ok_or_else(|| io::Error::other(format!("/proc/{pid}/stat is malformed")))
    }

    fn parse(pid: Pid, stat: &str) -> Option<Self> {
        // The second field is the program's name in brackets, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let threads: u64 = field(20)?.parse().ok()?;
        Some(Self {
            pid,
            group: Pid::from_raw(field(5)?.parse().ok()?),
            started: field(22)?.parse().ok()?,
            // A process whose first thread has exited shows as a zombie while the others run.
            alive: !matches!(field(3)?, "Z" | "X") || threads > 1,
        })
    }

    /// The value that the process was started with, if it has one and may be inspected.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let value = environment
            .split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        String::from_utf8(value.to_vec()).ok()
    }

    pub(super) fn works_in(&self, directory: &Path) -> bool {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).is_ok_and(|cwd| cwd.starts_with(directory))
    }
}

pub(super) async fn processes() -> io::Result<Vec<Process>> {
    tokio::task::spawn_blocking(|| {
        let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
        let pids = names.filter_map(|name| name.to_str()?.parse().ok());
        // A process may be gone by the time that it is read.
        Ok(pids.filter_map(|pid| Process::read(Pid::from_raw(pid)).ok()).collect())
    })
    .await?
}

pub(super) fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}
