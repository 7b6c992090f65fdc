//! Histories of label writes and reads under kills and freezes. `network/` adds partitions and delay.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_harness::{PATIENCE, until};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use tokio::task::JoinSet;

use crate::support::{Access, ONE_QUEUE, Register, Rig, is_linearizable};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_and_reads_on_every_replica_are_linearizable_under_faults() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let register = Arc::new(Register::new(rig.api.clone()).await);
    let readers = rig.replicas.iter().enumerate().map(|(at, it)| (it.client(), Some(at)));
    let writers = [rig.api.clone(), rig.client().with_patience(PATIENCE)].map(|api| (api, None));
    let mut clients = JoinSet::new();
    for caller in readers.chain(writers) {
        let register = register.clone();
        clients.spawn(async move {
            loop {
                match caller {
                    (_, Some(_)) => register.read(&caller).await,
                    (_, None) => register.write(&caller).await,
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        });
    }

    let more_writes = async || {
        let since = Instant::now();
        until("more writes", async || {
            register.calls_since(since).iter().filter(|call| call.replica.is_none()).count() > 20
        })
        .await;
    };
    for (offset, freezes) in [(0, true), (0, false), (1, true), (0, true), (2, false), (0, false)] {
        let victim = (rig.leader().await + offset) % 3;
        match freezes {
            true => rig.replicas[victim].process.signal(SIGSTOP),
            false => rig.replicas[victim].process.kill(),
        }
        more_writes().await;
        match freezes {
            true => rig.replicas[victim].process.signal(SIGCONT),
            false => rig.restart(victim),
        }
        rig.labels_on(victim).await;
        more_writes().await;
    }
    let history = register.end_piece().await;
    assert!(clients.try_join_next().is_none(), "a reader or a writer has failed");
    for at in 0..3 {
        let reads = history.iter().filter(|call| call.replica == Some(at));
        assert!(reads.filter(|call| call.access != Access::Unanswered).count() > 10);
    }
    assert!(is_linearizable(&history));
}

#[tokio::test]
async fn the_same_check_catches_stale_reads() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let (register, writer) = (Register::new(rig.api.clone()).await, (rig.api.clone(), None));
    register.write(&writer).await;
    rig.labels_on(2).await;
    rig.replicas[2].process.kill();
    register.write(&writer).await;
    let mut history = register.end_piece().await;
    assert!(is_linearizable(&history));
    let mut next_piece = register.end_piece().await;
    assert!(is_linearizable(&next_piece));

    // It comes back to find nobody who could tell it of the second write.
    (0..2).for_each(|replica| rig.replicas[replica].process.kill());
    rig.restart(2);
    let reader = (rig.replicas[2].client().with_patience(PATIENCE), Some(2));
    let stale = Register::stale_read(&reader).await;
    for piece in [&mut history, &mut next_piece] {
        piece.push(stale);
        assert!(!is_linearizable(piece));
    }
}
