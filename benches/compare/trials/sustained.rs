//! The standard workload: how fast, at what cost, how promptly, and in how much memory.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::rates::{Rates, latency, measure, warmed_up};
use crate::Args;
use crate::load::Load;
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape};
use crate::systems::{Heddle, Scheduling, Stock};
use crate::workload::{Pace, Workload};

pub(super) const AMPLE_HEAP_MB: u64 = 6 << 10;
/// The heaps to try for the memory row, as multiples of what stock keeps alive in an ample one.
const TIGHT_HEAPS: [f64; 4] = [1.5, 2.0, 3.0, 4.5];
/// The part of its best rate that counts as sustaining it.
const SUSTAINED: f64 = 0.9;

struct StockRun {
    scheduling: Scheduling,
    pace: Pace,
    rates: Rates,
    p99_ms: f64,
    live_heap_mb: u64,
}

pub(crate) async fn sustained(args: &Args, report: &mut Report) {
    let (mut tried, mut fastest) = (Vec::new(), None);
    if let Some(jars) = args.jars() {
        for &pace in &args.stock_paces {
            let best = fastest.as_ref().map(|run: &StockRun| vec![run.scheduling]);
            for scheduling in best.unwrap_or_else(|| args.stock_settings.clone()) {
                let rates = run_stock(args, &jars, scheduling, pace, &mut fastest, report).await;
                tried.push((scheduling, rates));
            }
        }
    }
    let fastest = fastest.as_ref();
    let leanest = match fastest.zip(args.jars()) {
        Some((run, jars)) => Some(smallest_heap(args, &jars, run, report).await),
        None => None,
    };

    let workload = args.workload(Pace::Fast);
    let heddle = Heddle::start(&args.heddle, workload.shape, Properties::new()).await;
    let (pids, term) = (heddle.pids(), heddle.term().await);
    let mut load = warmed_up(args, workload, &heddle.addresses_from(heddle.leader().await)).await;
    let began = Instant::now();
    let rates = measure("Heddle", &mut load, &pids, args.span(), report).await;
    let rest = Duration::from_secs(args.endurance_seconds).saturating_sub(began.elapsed());
    let mut resident_mb = rates.resident_mb;
    if rest > args.span() {
        let later = measure("Heddle, from then on", &mut load, &pids, rest, report).await;
        resident_mb = resident_mb.max(later.resident_mb);
    }
    let (endured, elections) = (began.elapsed().as_secs(), heddle.term().await - term);
    // With no stock to take half of, a tenth of its own.
    let pace = fastest.map_or(rates.grants / 10.0, |run| run.rates.grants / 2.0);
    let p99_ms = latency("Heddle", args, &mut load, pace, report).await;
    assert_eq!(load.counts().lost, 0, "Heddle lost containers");
    drop((load, heddle));
    let forwarded = through_a_follower(args, report).await;
    ceiling(args, report).await;

    let efficiency = Rates::per_cpu_second;
    let thriftiest = tried.iter().max_by(|a, b| efficiency(a.1).total_cmp(&efficiency(b.1)));
    let mut compare = |figure, own, unit, stock: Option<(&str, f64)>, target: Option<Target>| {
        let row = report.row(figure, own, unit);
        if let Some((name, baseline)) = stock {
            let row = row.against(name, baseline);
            target.into_iter().for_each(|target| row.target(target));
        }
    };
    let stock = fastest.map(|run| (run.scheduling.name(), run.rates.grants));
    compare("Grants a second", rates.grants, "", stock, Some(Target::AtLeast(20.0)));
    compare("The same, with every client on a follower", forwarded.grants, "", stock, None);
    let stock = thriftiest.map(|(scheduling, rates)| (scheduling.name(), efficiency(*rates)));
    compare("Grants per CPU-second", efficiency(rates), "", stock, Some(Target::AtLeast(10.0)));
    let stock = fastest.map(|run| (run.scheduling.name(), run.p99_ms));
    compare("Ask to grant, 99th percentile", p99_ms, "ms", stock, Some(Target::AtMost(0.2)));
    let stock = fastest.zip(leanest).map(|(run, mb)| (run.scheduling.name(), mb));
    compare("Resident memory of the leader", resident_mb, "MB", stock, Some(Target::AtMost(0.1)));
    let figure = format!("Elections in {endured} s of full load");
    report.row(figure, elections as f64, "").target(Target::AtMost(0.0));
}

async fn through_a_follower(args: &Args, report: &mut Report) -> Rates {
    let workload = args.workload(Pace::Fast);
    let heddle = Heddle::start(&args.heddle, workload.shape, Properties::new()).await;
    let mut load = warmed_up(args, workload, &heddle.addresses_from(heddle.follower().await)).await;
    measure("Heddle, through a follower", &mut load, &heddle.pids(), args.span(), report).await
}

/// Shows that the workload is not the limit: a small part of the cluster leaves the cores idle.
async fn ceiling(args: &Args, report: &mut Report) {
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

/// Settings that are the fastest so far are measured further.
async fn run_stock(
    args: &Args,
    jars: &Path,
    scheduling: Scheduling,
    pace: Pace,
    fastest: &mut Option<StockRun>,
    report: &mut Report,
) -> Rates {
    let (workload, name) = (args.workload(pace), &format!("{}, {pace:?}", scheduling.name()));
    let stock = Stock::alone(jars, workload.shape, scheduling, AMPLE_HEAP_MB).await;
    let mut load = warmed_up(args, workload, &stock.addresses()).await;
    let rates = measure(name, &mut load, &stock.pids(), args.span(), report).await;
    if fastest.as_ref().is_none_or(|run| run.rates.grants < rates.grants) {
        let p99_ms = latency(name, args, &mut load, rates.grants / 2.0, report).await;
        let live_heap_mb = stock.live_heap_mb();
        report.detail(name, &[("live heap MB", live_heap_mb as f64)]);
        *fastest = Some(StockRun { scheduling, pace, rates, p99_ms, live_heap_mb });
    }
    rates
}

/// Stock's resident memory in the first of the tight heaps that sustains its rate.
async fn smallest_heap(args: &Args, jars: &Path, best: &StockRun, report: &mut Report) -> f64 {
    let Workload { shape, demand } = args.workload(best.pace);
    // A tiny cluster's live heap is too little for the JVM itself.
    let heaps = if args.bench { &TIGHT_HEAPS[..] } else { &[10.0] };
    for heap_mb in heaps.iter().map(|factor| (best.live_heap_mb as f64 * factor) as u64) {
        let name = format!("{} in a heap of {heap_mb} MB", best.scheduling.name());
        let stock = Stock::alone(jars, shape, best.scheduling, heap_mb).await;
        let mut load = Load::start(shape, &stock.addresses()).await;
        // A heap that is too small shows as a cluster that takes far too long to fill.
        let tasks = shape.total_mb() as f64 / 2048.0;
        let patience = Duration::from_secs_f64(20.0 + 2.0 * tasks / best.rates.grants);
        if !load.fill(demand, patience).await {
            report.detail(name, &[("seconds without filling the cluster", patience.as_secs_f64())]);
            continue;
        }
        sleep(args.span() / 2).await;
        let rates = measure(&name, &mut load, &stock.pids(), args.span(), report).await;
        if rates.grants >= best.rates.grants * SUSTAINED {
            return rates.resident_mb;
        }
    }
    best.rates.resident_mb
}
