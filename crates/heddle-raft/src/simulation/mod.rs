//! Whole clusters in virtual time, where one seed decides everything that happens.
//!
//! openraft runs with Heddle's settings, heartbeats and rules of membership, under the real state
//! machine, planner and timers. Disks, links and the leader's loop are stand-ins, since the real
//! ones need threads and sockets. Any panic, in any task, fails the seed.
//!
//! `HEDDLE_SEEDS=1000..5000` runs other seeds than the usual ones.

mod clients;
mod disk;
mod leader;
mod machine;
mod mischief;
mod network;
mod operator;
mod referee;
mod runtime;
mod world;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::referee::Tally;
use self::world::{Sabotage, World};
use crate::Member;
use crate::types::{Data, DirectoryId};

openraft::declare_raft_types!(
    Types:
        D = Data,
        R = (),
        NodeId = DirectoryId,
        Node = Member,
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, DirectoryId>,
        AsyncRuntime = runtime::Runtime,
);

const STORM: Duration = Duration::from_secs(20);
/// After the last fault, everything must be finished and in agreement within this time.
const RECOVERY: Duration = Duration::from_secs(60);

async fn pause(millis: Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(millis))).await;
}

async fn story(world: Arc<World>) {
    world.found(*fastrand::choice(&[3, 3, 5]).unwrap()).await;
    let mut busy = clients::start(&world);
    busy.push(world.outside.spawn(operator::operate(world.clone())));

    let began = Instant::now();
    while began.elapsed() < STORM {
        pause(50..1_500).await;
        mischief::strike(&world);
    }
    mischief::relent(&world);
    futures::future::join_all(busy).await;
    while !world.has_recovered() {
        pause(50..100).await;
    }
}

fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<Tally, String> {
    runtime::run(seed, async {
        let world = World::new(sabotage);
        let (began, story) = (Instant::now(), world.outside.spawn(story(world.clone())));
        let outcome = loop {
            sleep(Duration::from_millis(100)).await;
            if let Some(fault) = runtime::take_panic() {
                break Err(format!("after {:?}: {fault}", began.elapsed()));
            } else if story.is_finished() {
                break Ok(world.referee.lock().tally);
            } else if began.elapsed() > STORM + RECOVERY {
                break Err(format!("it did not recover:\n{}", world.describe()));
            }
        };
        // The replicas refer back to the world.
        world.hosts.lock().clear();
        outcome
    })
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("HEDDLE_SEEDS") else { return 0..12 };
    let (first, end) = text.split_once("..").expect("a range, as in 0..150");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_is_lost_or_repeated_and_every_cluster_recovers() {
    let (mut tallies, mut faults) = (Vec::new(), Vec::new());
    for seed in seeds() {
        match play(seed, None) {
            Ok(tally) => tallies.push(tally),
            Err(fault) => faults.push(format!("seed {seed}, {fault}")),
        }
    }
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));

    // The seeds must be eventful, or the above says little.
    for (position, (name, _)) in Tally::default().counts().into_iter().enumerate() {
        let total: u64 = tallies.iter().map(|tally| tally.counts()[position].1).sum();
        println!("{total:>10} {name}");
        assert!(total * 2 >= tallies.len() as u64, "only {total} {name}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let history = |seed| play(seed, None).unwrap().history;
    assert_eq!([history(0), history(1)], [history(0), history(1)]);
    assert_ne!(history(0), history(1));
}

#[test]
fn a_leader_that_answers_without_a_quorum_is_caught() {
    let fault = (0..200).find_map(|seed| play(seed, Some(Sabotage::UnconfirmedReads)).err());
    assert!(fault.as_ref().unwrap().contains("a read misses"), "{fault:?}");
}

#[test]
fn disks_that_only_pretend_to_sync_are_caught() {
    assert!((0..200).any(|seed| play(seed, Some(Sabotage::LyingDisks)).is_err()));
}
