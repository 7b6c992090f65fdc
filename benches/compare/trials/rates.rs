//! What is measured of any system under the standard workload.

use std::time::{Duration, Instant};

use heddle_harness::{Usage, eventually};
use tokio::time::sleep;

use super::{FILL_PATIENCE, percentile};
use crate::Args;
use crate::load::{Demand, Load};
use crate::report::Report;
use crate::systems::Addresses;
use crate::workload::Workload;

/// In a tiny run stock may grant nothing while it is measured.
const FEWEST_PER_SECOND: f64 = 20.0;

#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub grants: f64,
    /// The cores that all the system's processes use.
    cores: f64,
    /// The mean of whichever of its processes is the largest each second.
    pub resident_mb: f64,
}

impl Rates {
    pub(super) fn per_cpu_second(self) -> f64 {
        self.grants / self.cores
    }
}

pub(super) async fn warmed_up(args: &Args, workload: Workload, addresses: &Addresses) -> Load {
    let mut load = Load::start(workload.shape, addresses).await;
    assert!(load.fill(workload.demand, FILL_PATIENCE).await, "the cluster does not fill");
    sleep(args.span() / 2).await;
    load
}

pub(super) async fn measure(
    name: &str,
    load: &mut Load,
    pids: &[u32],
    span: Duration,
    report: &mut Report,
) -> Rates {
    // A JVM that has run out of memory has exited, and then counts for nothing.
    let usage = |pid: &u32| Usage::of(*pid).unwrap_or_default();
    let cpu = |pids: &[u32]| pids.iter().map(|pid| usage(pid).cpu.as_secs_f64()).sum::<f64>();
    let driver = [std::process::id()];
    let (began, before, cpu_before, driver_before) =
        (Instant::now(), load.counts(), cpu(pids), cpu(&driver));

    let (mut resident, mut used_mb, mut slowest) = (Vec::new(), 0, f64::MAX);
    while began.elapsed() < span {
        let (second, granted) = (Instant::now(), load.counts().granted);
        sleep(Duration::from_secs(1)).await;
        let now = load.counts();
        slowest = slowest.min((now.granted - granted) as f64 / second.elapsed().as_secs_f64());
        resident.extend(pids.iter().map(|pid| usage(pid).resident_mb).max());
        used_mb += now.used_mb;
    }

    let (seconds, after, samples) = (began.elapsed().as_secs_f64(), load.counts(), resident.len());
    let rate = |from: u64, to: u64| (to - from) as f64 / seconds;
    let rates = Rates {
        grants: rate(before.granted, after.granted),
        cores: (cpu(pids) - cpu_before) / seconds,
        resident_mb: resident.iter().sum::<u64>() as f64 / samples as f64,
    };
    report.detail(
        name,
        &[
            ("grants/s", rates.grants),
            ("in the slowest second", slowest),
            ("completions/s", rate(before.completed, after.completed)),
            ("heartbeats/s", rate(before.heartbeats, after.heartbeats)),
            ("polls/s", rate(before.polls, after.polls)),
            ("containers", after.running as f64),
            ("% full", 100.0 * used_mb as f64 / (load.shape().total_mb() * samples as u64) as f64),
            ("cores", rates.cores),
            ("driver's cores", (cpu(&driver) - driver_before) / seconds),
            ("resident MB", rates.resident_mb),
            ("peak MB", resident.into_iter().max().unwrap_or(0) as f64),
        ],
    );
    rates
}

/// The 99th percentile from ask to grant, in milliseconds.
pub(super) async fn latency(
    name: &str,
    args: &Args,
    load: &mut Load,
    per_second: f64,
    report: &mut Report,
) -> f64 {
    // What was asked for at full load is granted first.
    load.set_demand(Demand::None);
    load.until_nothing_is_awaited().await;
    let per_second = per_second.max(FEWEST_PER_SECOND);
    load.set_demand(Demand::Paced { per_second });
    sleep(args.span() / 8).await;
    load.take_waits();
    sleep(args.span()).await;
    let recorded = async || Some(load.take_waits()).filter(|waits| !waits.is_empty());
    let mut waits = eventually("a grant", recorded).await;
    let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(&mut waits, percent));
    report.detail(
        format!("{name}, paced"),
        &[
            ("asked/s", per_second),
            ("granted/s", waits.len() as f64 / args.span().as_secs_f64()),
            ("median ms", median),
            ("p99 ms", p99),
            ("worst ms", worst),
        ],
    );
    p99
}
