//! Stock at its best: the search among its releases, settings and paces.

use std::fmt::{self, Display};

use clap::ValueEnum;

use super::rates::{Rates, latency, measure, warmed_up};
use crate::Args;
use crate::report::Report;
use crate::systems::{Release, Scheduling, Stock};
use crate::workload::Pace;

pub(super) const AMPLE_HEAP_MB: u64 = 6 << 10;
/// Twice a tiny cluster's live data is too little for the JVM itself.
const SMALLEST_HEAP_MB: u64 = 256;

/// One way to run stock.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Peer {
    release: Release,
    scheduling: Scheduling,
    pace: Pace,
}

impl Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pace = self.pace.to_possible_value().unwrap();
        write!(f, "{} {} at the {} pace", self.release, self.scheduling, pace.get_name())
    }
}

impl Peer {
    async fn start(self, args: &Args, heap_mb: u64) -> Stock {
        let (hadoop, shape) = (args.hadoop(self.release), args.workload(self.pace).shape);
        Stock::alone(&hadoop, shape, self.scheduling, heap_mb).await
    }
}

/// Stock's best in each respect, which need not all be one peer's.
pub(super) struct Baselines {
    pub grants: (Peer, f64),
    pub per_cpu_second: (Peer, f64),
    /// Of the fastest, at half its rate.
    pub p99_ms: (Peer, f64),
    /// `None` if no release can run in twice its live data.
    pub resident_mb: Option<(Peer, f64)>,
}

/// Each release's fastest and thriftiest peers. The first run finds them, and later runs measure
/// only those.
#[derive(Default)]
pub(crate) struct Finalists(Vec<Peer>);

impl Finalists {
    /// `None` if stock is left out.
    pub(super) async fn measure(&mut self, args: &Args, report: &mut Report) -> Option<Baselines> {
        let (mut fastest, mut thriftiest, mut resident) = (Vec::new(), Vec::new(), Vec::new());
        // A tiny run has the first release in its other trials.
        let skipped = if args.bench { 0 } else { args.releases().len().saturating_sub(1) };
        for &release in &args.releases()[skipped..] {
            let search = self.search(args, release, report).await;
            let best = search.fastest.unwrap();
            resident.extend(in_tight_heap(args, &best, report).await.map(|mb| (best.peer, mb)));
            thriftiest.extend(search.thriftiest);
            fastest.push(best);
        }
        let best = fastest.into_iter().max_by(|a, b| a.grants.total_cmp(&b.grants))?;
        Some(Baselines {
            grants: (best.peer, best.grants),
            per_cpu_second: thriftiest.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?,
            p99_ms: (best.peer, best.p99_ms),
            resident_mb: resident.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)),
        })
    }

    async fn search(&mut self, args: &Args, release: Release, report: &mut Report) -> Search {
        let mut search = Search::default();
        for &peer in self.0.iter().filter(|peer| peer.release == release) {
            search.run(args, peer, report).await;
        }
        if search.fastest.is_some() {
            return search;
        }
        for &scheduling in &args.stock_settings {
            search.run(args, Peer { release, scheduling, pace: args.stock_paces[0] }, report).await;
        }
        let best = search.fastest.unwrap().peer;
        for &pace in &args.stock_paces[1..] {
            search.run(args, Peer { pace, ..best }, report).await;
        }
        self.0.extend([search.fastest.unwrap().peer, search.thriftiest.unwrap().0]);
        self.0.dedup();
        search
    }
}

#[derive(Clone, Copy)]
struct Fastest {
    peer: Peer,
    grants: f64,
    p99_ms: f64,
    live_heap_mb: u64,
}

/// The best of one release so far.
#[derive(Default)]
struct Search {
    fastest: Option<Fastest>,
    /// With its grants per CPU-second.
    thriftiest: Option<(Peer, f64)>,
}

impl Search {
    /// A peer that is the fastest so far is measured further.
    async fn run(&mut self, args: &Args, peer: Peer, report: &mut Report) {
        let (stock, name) = (peer.start(args, AMPLE_HEAP_MB).await, peer.to_string());
        let mut load = warmed_up(args, args.workload(peer.pace), &stock.addresses()).await;
        let rates = measure(&name, &mut load, &stock.pids(), args.span(), report).await;
        if self.thriftiest.is_none_or(|(_, best)| best < rates.per_cpu_second()) {
            self.thriftiest = Some((peer, rates.per_cpu_second()));
        }
        if self.fastest.is_none_or(|best| best.grants < rates.grants) {
            let p99_ms = latency(&name, args, &mut load, rates.grants / 2.0, report).await;
            let live_heap_mb = stock.live_heap_mb();
            report.detail(name, &[("live heap MB", live_heap_mb as f64)]);
            self.fastest = Some(Fastest { peer, grants: rates.grants, p99_ms, live_heap_mb });
        }
    }
}

/// Stock's resident memory in a heap of twice its live data, whatever that does to its rate.
/// `None` if it runs out of memory there.
async fn in_tight_heap(args: &Args, best: &Fastest, report: &mut Report) -> Option<f64> {
    let heap_mb = SMALLEST_HEAP_MB.max(2 * best.live_heap_mb);
    let name = format!("{} in a heap of {heap_mb} MB", best.peer);
    let mut stock = best.peer.start(args, heap_mb).await;
    let (addresses, pids) = (stock.addresses(), stock.pids());
    let run = async {
        let mut load = warmed_up(args, args.workload(best.peer.pace), &addresses).await;
        measure(&name, &mut load, &pids, args.span(), report).await
    };
    let outcome = tokio::select! {
        rates = run => Some(rates),
        _ = stock.exit_of(0) => None,
    };
    let Some(Rates { grants, resident_mb, .. }) = outcome else {
        println!("{name} ended: {}", stock.managers[0].log().lines().last().unwrap_or_default());
        return None;
    };
    report.detail(name, &[("the part of its rate that it keeps", grants / best.grants)]);
    Some(resident_mb)
}
