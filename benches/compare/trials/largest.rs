//! With 100,000 nodes and 2,000,000 containers: a replica that rejoins, and a leader that is killed.

use std::time::{Duration, Instant};

use heddle_harness::Usage;
use nix::sys::signal::Signal::SIGKILL;
use tokio::time::sleep;

use super::failover::{fail_etcd, kill, median};
use super::pauses::{LONGEST_PAUSE, longest, probing};
use super::{FILL_PATIENCE, fill};
use crate::Args;
use crate::load::{Demand, Load, NativeProbe};
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape, properties};
use crate::systems::{Etcd, Heddle};
use crate::workload::asks_of;

/// With 500 applications, this makes up to 10,000 grants a second.
const ASK: u32 = 8;
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(crate) async fn largest(args: &Args, report: &mut Report) {
    let mut etcd = Etcd::start(&args.etcd).await;
    let etcd_killed = median("etcd, killed", fail_etcd(args, &mut etcd, SIGKILL).await, report);
    drop(etcd);

    let (shape, began) = (args.shape(Shape::LARGEST), Instant::now());
    let short_log = properties([
        ("heddle.raft.snapshot-every-entries", "100"),
        ("heddle.raft.keep-entries", "20"),
    ]);
    let settings = if args.bench { Properties::new() } else { short_log };
    let mut heddle = Heddle::start(&args.heddle, shape, settings).await;
    let mut load = Load::start(shape, &heddle.addresses_from(heddle.leader().await)).await;
    fill(args, &mut load).await;
    let figures = [
        ("nodes", shape.nodes.into()),
        ("containers", load.counts().running as f64),
        ("seconds to fill", began.elapsed().as_secs_f64()),
        ("the leader's resident MB", usage(&heddle, heddle.leader().await).resident_mb as f64),
    ];
    report.detail("The largest state", &figures);

    load.set_demand(asks_of(ASK));
    rejoin(&mut heddle, &mut load, report).await;
    load.set_demand(Demand::None);
    load.until_nothing_is_awaited().await;
    load.until_all_are_served().await;

    let killed = median("Heddle, killed", kill(args, &mut heddle, &mut load).await, report);
    assert_eq!(load.counts().lost, 0, "Heddle lost containers");
    let figure = format!("SIGKILL of the leader to the next grant, with {} nodes", shape.nodes);
    report.row(figure, killed, "ms").against("etcd", etcd_killed).target(Target::AtMost(0.25));
}

/// Kills a follower, and starts it again once only a snapshot can bring it back.
async fn rejoin(heddle: &mut Heddle, load: &mut Load, report: &mut Report) {
    let (leader, term) = (heddle.leader().await, heddle.term().await);
    let [absent, other] = [1, 2].map(|step| (leader + step) % heddle.replicas.len());
    let mut probe = NativeProbe::start(load, heddle.client_of(leader)).await;
    heddle.replicas[absent].kill();
    let ((), waits_before) = probing(&mut probe, until_purged(heddle, [leader, other])).await;

    let (began, granted) = (Instant::now(), load.counts().granted);
    heddle.relaunch(absent);
    let (time, waits) = probing(&mut probe, catching_up(heddle, absent, leader)).await;
    let grants = (load.counts().granted - granted) as f64 / began.elapsed().as_secs_f64();
    let peak_mb = usage(heddle, absent).peak_mb as f64;
    assert!(heddle.status(absent).await.snapshots_installed > 0, "it needed no snapshot");

    let figures = [
        ("grants/s", grants),
        ("longest wait while it was away, ms", longest(waits_before.iter())),
        ("elections", (heddle.term().await - term) as f64),
    ];
    report.detail("The replica that rejoins", &figures);
    report.row("A replica's start until it has caught up", time.as_secs_f64(), "s");
    let row = report.row("Peak memory of the replica that rejoins", peak_mb, "MB");
    row.against("resident in the other follower", usage(heddle, other).resident_mb as f64);
    let row =
        report.row("Longest wait for a grant while it catches up", longest(waits.iter()), "ms");
    row.target(LONGEST_PAUSE);
}

/// Returns once neither survivor's log has the entries that follow those of a replica that has
/// just stopped. The first of the two is the leader.
async fn until_purged(heddle: &Heddle, survivors: [usize; 2]) {
    // The stopped replica may have had one more entry, which was in flight.
    let (needed, began) = (heddle.status(survivors[0]).await.applied_index + 2, Instant::now());
    for survivor in survivors {
        while heddle.status(survivor).await.first_log_index <= needed {
            assert!(began.elapsed() < FILL_PATIENCE, "the log is never purged");
            sleep(LOOK_EVERY).await;
        }
    }
}

/// The time until the replica has applied all that the leader had a moment before.
async fn catching_up(heddle: &Heddle, replica: usize, leader: usize) -> Duration {
    let began = Instant::now();
    loop {
        let applied = heddle.status(leader).await.applied_index;
        sleep(LOOK_EVERY).await;
        let status = heddle.status_within(replica, 3 * LOOK_EVERY).await;
        if status.is_some_and(|status| status.applied_index >= applied) {
            return began.elapsed();
        }
        assert!(began.elapsed() < FILL_PATIENCE, "the replica never catches up");
    }
}

fn usage(heddle: &Heddle, replica: usize) -> Usage {
    Usage::of(heddle.replicas[replica].id()).expect("a replica has stopped")
}
