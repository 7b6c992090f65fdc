//! Whole clusters in virtual time, where one seed decides everything that happens.
//!
//! Each replica is the real `Service` on the real `Raft`. Only the log's disk, the links and the
//! clocks are simulated. Any panic, in any task, fails the seed.
//!
//! `HEDDLE_SEEDS=1000..5000` runs other seeds than the usual ones. `RUST_LOG=info` tells their story.

mod api;
mod clients;
mod cluster;
mod faults;
mod impatience;
mod operator;
mod referee;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use heddle_alloc as _;
use heddle_raft::simulation::{self, Process, pause};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

use self::cluster::{Cluster, Sabotage};
use self::referee::Tally;

const USUAL_SEEDS: Range<u64> = 0..12;
/// How long faults go on.
const FAULTY_PERIOD: Duration = Duration::from_secs(20);
/// After the last fault, everything must be finished and in agreement within this time.
const RECOVERY: Duration = Duration::from_secs(60);

async fn scenario(cluster: &Arc<Cluster>) {
    cluster.found(*fastrand::choice(&[3, 3, 5]).unwrap()).await;
    let mut busy = clients::start(cluster);
    busy.extend(operator::start(cluster));

    let began = Instant::now();
    while began.elapsed() < FAULTY_PERIOD {
        pause(50..1_500).await;
        faults::inject(cluster);
    }
    faults::end(cluster);
    futures::future::join_all(busy).await;
    while !cluster.has_recovered() {
        pause(50..100).await;
    }
}

fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<Tally, String> {
    simulation::run(seed, async move {
        let cluster = Cluster::new(sabotage);
        let recovered = timeout(FAULTY_PERIOD + RECOVERY, scenario(&cluster)).await;
        assert!(recovered.is_ok(), "the cluster did not recover:\n{}", cluster.describe());
        Tally { traffic: cluster.network.traffic(), ..cluster.referee.lock().tally }
    })
}

fn play_on_every_core(seeds: Range<u64>) -> BTreeMap<u64, Result<Tally, String>> {
    let (seeds, outcomes) = (Mutex::new(seeds), Mutex::new(BTreeMap::new()));
    let next_seed = || seeds.lock().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let outcome = play(seed, None);
                    outcomes.lock().insert(seed, outcome);
                }
            });
        }
    });
    outcomes.into_inner()
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("HEDDLE_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = text.split_once("..").expect("a range, as in 0..150");
    first.parse().unwrap()..end.parse().unwrap()
}

fn log_if_asked() {
    let stamp: fn(&mut Writer<'_>) -> fmt::Result = |to| to.write_str(&Process::stamp());
    if let Ok(filter) = EnvFilter::try_from_default_env() {
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_timer(stamp);
        log.with_ansi(false).with_test_writer().init();
    }
}

#[test]
fn nothing_is_lost_or_repeated_and_every_cluster_recovers() {
    log_if_asked();
    let (mut tallies, mut faults) = (Vec::new(), Vec::new());
    for (seed, outcome) in play_on_every_core(seeds()) {
        match outcome {
            Ok(tally) => tallies.push(tally),
            Err(fault) => faults.push(format!("seed {seed}, {fault}")),
        }
    }
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));

    // The seeds must be eventful, or their passing says little. A seed that is replayed alone need not be.
    for (position, (name, _)) in Tally::default().counts().into_iter().enumerate() {
        let total: u64 = tallies.iter().map(|tally| tally.counts()[position].1).sum();
        println!("{total:>10} {name}");
        assert!(tallies.len() == 1 || total * 2 >= tallies.len() as u64, "only {total} {name}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let history = |seed| play(seed, None).unwrap().history;
    let first = [history(0), history(1)];
    assert_eq!(first, [history(0), history(1)]);
    assert_ne!(first[0], first[1]);
}

#[test]
fn a_leader_that_answers_without_a_quorum_is_caught() {
    let faults = (0..50).filter_map(|seed| play(seed, Some(Sabotage::ForgedHeartbeats)).err());
    let mut faults = faults.inspect(|fault| println!("{fault}"));
    assert!(faults.any(|fault| fault.contains("a read misses")));
}

#[test]
fn disks_that_only_pretend_to_sync_are_caught() {
    let fault = (0..50).find_map(|seed| play(seed, Some(Sabotage::LyingDisks)).err());
    println!("{}", fault.expect("every seed passed"));
}
