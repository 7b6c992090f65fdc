//! How long scheduling stands still while the cluster does something large.
//!
//! A probe asks for one container after another. Its longest wait bounds the pause from above,
//! since it includes the three commits that any grant takes.

use std::cell::Cell;
use std::time::{Duration, Instant};

use heddle_client::proto::configure_request::Change;
use heddle_client::proto::{self, ConfigureRequest, MapNodesRequest, Mapping};
use tokio::time::sleep;

use super::{FILL_PATIENCE, fill};
use crate::Args;
use crate::load::{Demand, Load, NativeProbe, Probe, host};
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape, properties};
use crate::systems::Heddle;

pub(super) const LONGEST_PAUSE: Target = Target::AtMost(100.0);
const SNAPSHOTS: usize = 3;
/// A snapshot shows in the status once it is written, and was begun less than this before.
const SNAPSHOT_WINDOW: Duration = Duration::from_secs(2);
/// Containers a second that come and go meanwhile.
const CHURN: f64 = 1_000.0;

/// When a grant came, and how long after its ask.
type Wait = (Instant, Duration);

pub(crate) async fn pauses(args: &Args, report: &mut Report) {
    let shape = args.shape(Shape::LARGE);
    let eager = properties([("heddle.raft.snapshot-every-entries", "100")]);
    let settings = if args.bench { Properties::new() } else { eager };
    let heddle = Heddle::start(&args.heddle, shape, settings).await;
    let leader = heddle.leader().await;
    let mut load = Load::with_labels(shape, &heddle.addresses_from(leader)).await;
    load.add_nodes(0..1).await;
    let mut probe = NativeProbe::start(&load, heddle.client()).await;
    let term = heddle.term().await;

    let began = Instant::now();
    let ((), waits) = probing(&mut probe, load.add_nodes(1..shape.nodes)).await;
    report.detail("registration", &[("seconds until all beat", began.elapsed().as_secs_f64())]);
    let figure = format!("Longest wait for a grant while {} nodes register at once", shape.nodes);
    report.row(figure, longest(waits.iter()), "ms").target(LONGEST_PAUSE);

    load.add_applications().await;
    fill(args, &mut load).await;
    load.set_demand(Demand::Paced { per_second: CHURN.min(shape.nodes.into()) });
    let (written, waits) = probing(&mut probe, snapshots(&heddle, leader)).await;
    let is_near = |(at, _): &&Wait| {
        written.iter().any(|end| *end - SNAPSHOT_WINDOW < *at && *at < *end + SNAPSHOT_WINDOW / 4)
    };
    report.detail(
        "snapshots",
        &[
            ("taken", written.len() as f64),
            ("containers", load.counts().running as f64),
            ("longest wait between them, ms", longest(waits.iter().filter(|wait| !is_near(wait)))),
        ],
    );
    let pause = longest(waits.iter().filter(is_near));
    report.row("Longest wait for a grant during a snapshot", pause, "ms").target(LONGEST_PAUSE);

    let ((), waits) = probing(&mut probe, change_queues(&heddle, shape)).await;
    let figure = "Longest wait for a grant while every leaf queue is changed";
    report.row(figure, longest(waits.iter()), "ms").target(LONGEST_PAUSE);

    load.set_demand(Demand::None);
    let ((), waits) = probing(&mut probe, relabel(&heddle, shape)).await;
    let figure =
        format!("Longest wait for a grant while {} busy nodes are relabelled", shape.nodes);
    report.row(figure, longest(waits.iter()), "ms").target(LONGEST_PAUSE);
    report.detail("throughout", &[("elections", (heddle.term().await - term) as f64)]);
}

pub(super) async fn probing<T>(
    probe: &mut impl Probe,
    during: impl Future<Output = T>,
) -> (T, Vec<Wait>) {
    let is_over = Cell::new(false);
    let during = async {
        let outcome = during.await;
        is_over.set(true);
        outcome
    };
    let waits = async {
        let mut waits = Vec::new();
        while !is_over.get() {
            let asked = Instant::now();
            probe.grant().await;
            waits.push((Instant::now(), asked.elapsed()));
        }
        waits
    };
    tokio::join!(during, waits)
}

pub(super) fn longest<'a>(waits: impl Iterator<Item = &'a Wait>) -> f64 {
    waits.map(|(_, wait)| *wait).max().unwrap_or_default().as_secs_f64() * 1e3
}

/// When each of the leader's next snapshots was written.
async fn snapshots(heddle: &Heddle, leader: usize) -> Vec<Instant> {
    let (mut latest, mut written) = (heddle.status(leader).await.snapshot_index, Vec::new());
    let began = Instant::now();
    while written.len() < SNAPSHOTS {
        assert!(began.elapsed() < FILL_PATIENCE, "no snapshot is taken");
        sleep(SNAPSHOT_WINDOW / 10).await;
        let index = heddle.status(leader).await.snapshot_index;
        written.extend((std::mem::replace(&mut latest, index) != index).then(Instant::now));
    }
    sleep(SNAPSHOT_WINDOW / 4).await;
    written
}

/// Replaces the queue file, as `yarn rmadmin -refreshQueues` does.
async fn change_queues(heddle: &Heddle, shape: Shape) {
    let values = shape.changed_queues().into_iter().collect();
    let change = Some(Change::Queues(proto::Properties { values }));
    let request = ConfigureRequest { change, ..Default::default() };
    let reply = heddle.client().configure(request).await.unwrap();
    assert!(reply.version > 1, "the queues did not change: {reply:?}");
    aftermath(heddle, shape).await;
}

/// A change may leave work for the other replicas, for later rounds and for each node's heartbeat.
async fn aftermath(heddle: &Heddle, shape: Shape) {
    heddle.until_all_serve().await;
    sleep(shape.heartbeat).await;
}

/// Moves every node, with its containers, to the next partition in one command.
async fn relabel(heddle: &Heddle, shape: Shape) {
    let mapping = |node| Mapping { target: host(node), label: Some(shape.label(node + 1)) };
    let mappings = (0..shape.nodes).map(mapping).collect();
    heddle.client().map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
    aftermath(heddle, shape).await;
}
