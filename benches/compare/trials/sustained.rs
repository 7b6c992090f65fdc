//! The standard workload: how fast, at what cost, how promptly, and in how much memory.

use std::time::{Duration, Instant};

use super::peers::Finalists;
use super::rates::{Rates, latency, measure, warmed_up};
use crate::Args;
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape};
use crate::systems::Heddle;
use crate::workload::{Pace, Workload};

pub(crate) async fn sustained(args: &Args, finalists: &mut Finalists, report: &mut Report) {
    let stock = finalists.measure(args, report).await;
    let stock = stock.as_ref();

    let workload = args.workload(Pace::Fast);
    let heddle = Heddle::start(&args.heddle, workload.shape, Properties::new()).await;
    let (pids, term) = (heddle.pids(), heddle.term().await);
    let mut load = warmed_up(args, workload, &heddle.addresses_from(heddle.leader().await)).await;
    let began = Instant::now();
    let rates = measure("Heddle", &mut load, &pids, args.span(), report).await;
    let endurance = Duration::from_secs(args.endurance_seconds).max(args.span());
    let rest = endurance.saturating_sub(began.elapsed());
    let mut resident_mb = rates.resident_mb;
    if !rest.is_zero() {
        let later = measure("Heddle, from then on", &mut load, &pids, rest, report).await;
        resident_mb = resident_mb.max(later.resident_mb);
    }
    let elections = heddle.term().await - term;
    // With no stock to take half of, a fortieth of its own.
    let per_second = stock.map_or(rates.grants / 40.0, |it| it.grants.1 / 2.0);
    let p99_ms = latency("Heddle", args, &mut load, per_second, report).await;
    assert_eq!(load.counts().lost, 0, "Heddle lost containers");
    drop((load, heddle));
    let forwarded = through_a_follower(args, report).await;

    let row = report.row("Grants a second", rates.grants, "");
    row.judge(stock.map(|it| it.grants), Target::AtLeast(20.0));
    let row = report.row("Grants a second, with every client on a follower", forwarded.grants, "");
    if let Some((peer, grants)) = stock.map(|it| it.grants) {
        row.against(peer, grants);
    }
    let row = report.row("Grants per CPU-second", rates.per_cpu_second(), "");
    row.judge(stock.map(|it| it.per_cpu_second), Target::AtLeast(20.0));
    let row = report.row("Ask to grant, 99th percentile", p99_ms, "ms");
    row.judge(stock.map(|it| it.p99_ms), Target::AtMost(0.2));
    let row = report.row("Resident memory of the largest replica", resident_mb, "MB");
    row.judge(stock.and_then(|it| it.resident_mb), Target::AtMost(0.1));
    let figure = format!("Elections in {} s of full load", endurance.as_secs());
    report.row(figure, elections as f64, "").target(Target::AtMost(0.0));
}

async fn through_a_follower(args: &Args, report: &mut Report) -> Rates {
    let workload = args.workload(Pace::Fast);
    let heddle = Heddle::start(&args.heddle, workload.shape, Properties::new()).await;
    let mut load = warmed_up(args, workload, &heddle.addresses_from(heddle.follower().await)).await;
    measure("Heddle, through a follower", &mut load, &heddle.pids(), args.span(), report).await
}

/// Shows that the workload is not the limit: a small part of the cluster leaves the cores idle.
pub(crate) async fn ceiling(args: &Args, report: &mut Report) {
    let part = if args.bench { 25 } else { 100 };
    let (nodes, applications) = (Shape::FAST.nodes / part, Shape::FAST.applications / part);
    let shape = Shape { nodes, applications, partitions: 1, ..Shape::FAST };
    let heddle = Heddle::start(&args.heddle, shape, Properties::new()).await;
    let addresses = heddle.addresses_from(heddle.leader().await);
    let mut load =
        warmed_up(args, Workload { shape, demand: args.fast_demand() }, &addresses).await;
    let name = format!("Heddle with {nodes} nodes and {applications} applications");
    let rates = measure(&name, &mut load, &heddle.pids(), args.span() / 2, report).await;
    let row =
        report.row("Grants a second that the workload allows", rates.grants * f64::from(part), "");
    row.target(Target::AtLeast(400_000.0));
}
