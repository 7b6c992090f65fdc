//! Whether memory and disk level off under load, and stand still without it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use heddle_harness::{Cluster, Usage};
use tokio::time::interval;

use crate::workload::Workload;
use crate::{patient_client, status};

/// Few enough that the history of finished applications is full within ten minutes.
pub(crate) const TASKS_PER_APPLICATION: u32 = 400;
const IDLE_MINUTES: u32 = 3;
/// Peaks depend on where compactions fall, so the last third may exceed the middle one by this.
const TOLERANCE: f64 = 1.1;

/// The most that any replica had within one minute.
#[derive(Clone, Copy, Default)]
struct Peak {
    resident_mb: u64,
    disk_kb: u64,
    applied_index: u64,
}

/// Returns a complaint for each thing that kept growing.
pub(crate) async fn under_load(cluster: &Cluster, load: &Workload, minutes: u32) -> Vec<String> {
    let peaks = watch(cluster, load, minutes).await;
    let mut thirds = peaks.rchunks(peaks.len() / 3);
    let (last, middle) = (thirds.next().unwrap(), thirds.next().unwrap());
    growth(middle, last, TOLERANCE, &MEASURES[..2])
}

/// The nodes go on with their heartbeats. The first minute is left for the last work to settle.
pub(crate) async fn while_idle(cluster: &Cluster, load: &Workload) -> Vec<String> {
    let peaks = watch(cluster, load, 1 + IDLE_MINUTES).await;
    growth(&peaks[1..2], &peaks[2..], 1.0, &MEASURES)
}

type Measure = (&'static str, fn(&Peak) -> u64);

const MEASURES: [Measure; 3] = [
    ("memory in MB", |peak| peak.resident_mb),
    ("disk in KB", |peak| peak.disk_kb),
    ("the log's index", |peak| peak.applied_index),
];

fn growth(earlier: &[Peak], later: &[Peak], tolerance: f64, measures: &[Measure]) -> Vec<String> {
    let complaint = |(name, measure): &Measure| {
        let [from, to] = [earlier, later].map(|peaks| peaks.iter().map(measure).max().unwrap());
        (to as f64 > from as f64 * tolerance).then(|| format!("{name} grew from {from} to {to}"))
    };
    measures.iter().filter_map(complaint).collect()
}

async fn watch(cluster: &Cluster, load: &Workload, minutes: u32) -> Vec<Peak> {
    println!("\nminute  containers/s  applications  term  log index  resident MB   disk KB");
    let (mut peaks, mut seconds) = (Vec::new(), interval(Duration::from_secs(1)));
    for minute in 1..=minutes {
        let (before, mut peak, mut term) = (load.counts(), Peak::default(), 0);
        for _ in 0..60 {
            seconds.tick().await;
            for replica in &cluster.replicas {
                let usage = Usage::of(replica.process.id()).expect("a replica has stopped");
                peak.resident_mb = peak.resident_mb.max(usage.resident_mb);
                peak.disk_kb = peak.disk_kb.max(disk_kb(&replica.data_dir));
            }
        }
        for replica in &cluster.replicas {
            let status = status(&patient_client(replica)).await;
            peak.applied_index = peak.applied_index.max(status.applied_index);
            term = status.term.max(term);
        }
        let (Peak { resident_mb, disk_kb, applied_index }, after) = (peak, load.counts());
        println!(
            "{minute:>6}{:>14}{:>14}{term:>6}{applied_index:>11}{resident_mb:>13}{disk_kb:>10}",
            (after.completed - before.completed) / 60,
            after.applications,
        );
        peaks.push(peak);
    }
    peaks
}

/// Blocks in use, as `du` counts them. A file that goes meanwhile counts as nothing.
fn disk_kb(path: &Path) -> u64 {
    let within = path.read_dir().into_iter().flatten().flatten();
    let own = path.metadata().map_or(0, |metadata| metadata.blocks() / 2);
    own + within.map(|entry| disk_kb(&entry.path())).sum::<u64>()
}
