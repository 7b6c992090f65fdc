//! Real faults under load, on replicas in network namespaces of their own. `run` in this folder
//! starts it.

mod containers;
mod faults;
mod tally;
mod trial;

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use heddle_harness::{Network, PATIENCE, Setup};

use self::faults::Fault;
use self::trial::Trial;
use crate::support::{HEDDLE, ONE_QUEUE, Rig, setup};

/// The timers are the defaults. The log is short, so that a replica often returns by a snapshot.
const RAFT: &str = "snapshot_every_entries = 100\nkeep_entries = 10\n";

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, which is not a number")))
}

#[test]
#[ignore = "needs root, to make network namespaces: see tests/e2e/network/run"]
fn nothing_is_lost_or_stale_under_real_faults() {
    let faults = number("HEDDLE_FAULTS").expect("HEDDLE_FAULTS must give a count") as usize;
    let seed = number("HEDDLE_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    let (mut random, began) = (Rng::with_seed(seed), Instant::now());
    println!("{faults} faults, with seed {seed}");
    for (replicas, faults) in [(3, faults.div_ceil(2)), (5, faults / 2)] {
        let network = Arc::new(Network::enter(replicas.into()));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(run(network, replicas, faults, random.fork()));
    }
    println!("\n{faults} faults with seed {seed} passed in {:.0?}", began.elapsed());
}

async fn run(network: Arc<Network>, replicas: u16, faults: usize, mut random: Rng) {
    let binary = env::var_os("HEDDLE_BIN").map_or(HEDDLE.into(), PathBuf::from);
    let (raft, hosts) = (RAFT.into(), Some(network.clone()));
    let setup = Setup { replicas, raft, network: hosts, ..setup("", ONE_QUEUE) };
    let mut rig = Rig::founded_by(&binary, setup).await;
    rig.cli.binary = binary;
    println!("\n{replicas} replicas of {}", rig.cli.binary.display());
    let mut trial = Trial::start(rig, network).await;

    trial.catch_stale_reads(&mut random).await;
    println!("The checker rejects a stale read at each replica of a minority");
    meet_a_witness(&mut trial, replicas, random.fork()).await;
    for (fault, number) in faults::deal(random.fork()).take(faults).zip(1..) {
        println!("{number}/{faults} {fault:?}");
        trial.survive(fault, &mut random).await;
    }
    println!("\n{}", trial.finish().await);
}

/// Among three replicas a witness alone must answer a read. Among five it must be asked to.
///
/// It can take several tries, since a witness cannot answer if the cut kept news of a commit from it.
async fn meet_a_witness(trial: &mut Trial, replicas: u16, mut random: Rng) {
    let began = Instant::now();
    loop {
        trial.survive(Fault::CutCallsFromLeader, &mut random).await;
        let reads = trial.tally.with_only_a_witness;
        if reads.answered > 0 || (replicas > 3 && reads.made > 0) {
            return;
        }
        assert!(began.elapsed() < PATIENCE, "no read was left to a witness alone: {reads:?}");
    }
}
