//! The scheduler alone on one thread: what a placement costs, and whether size changes that.

mod cluster;
mod plot;
mod released;

use std::fs;
use std::path::Path;

use self::cluster::{Cluster, Cost};
use crate::Args;
use crate::report::{Report, Spread, Target};
use crate::shape::Shape;

/// A trial's median counts, so that a moment of another process's work does not.
const REPEATS: usize = 5;
/// How often this core and the last release's take turns.
const TURNS: usize = 3;

pub(crate) fn core(args: &Args, report: &mut Report, plot: &Path) {
    let is_full_size = args.bench;
    let (standard, shrink, rounds) =
        if is_full_size { (Shape::STANDARD, 1, 200) } else { (Shape::TINY, 100, 5) };

    let (mut own_us, mut released_us) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        let mut cluster = Cluster::filled(standard, 0);
        let costs = [(); REPEATS].map(|()| cluster.churn(rounds));
        own_us.push(median_us(released::STANDARD, costs, report));
        let benchmark = args.released_bench.as_deref();
        released_us.extend(benchmark.map(|it| released::placement_us(it, is_full_size)));
    }

    // The clusters of a series take turns, so that a change in the machine's speed falls on all.
    let mut series = |what: &str, sizes: &[u32], filled: &dyn Fn(u32) -> Cluster| {
        let mut clusters = Vec::from_iter(sizes.iter().copied().map(filled));
        let turns = [(); REPEATS]
            .map(|()| Vec::from_iter(clusters.iter_mut().map(|cluster| cluster.churn(rounds))));
        Vec::from_iter(sizes.iter().enumerate().map(|(n, &size)| {
            (size, median_us(&format!("{size} {what}"), turns.each_ref().map(|it| it[n]), report))
        }))
    };
    let nodes = [1_000, 3_000, 10_000, 30_000, 100_000].map(|nodes| nodes / shrink);
    let by_nodes =
        series("nodes", &nodes, &|nodes| Cluster::filled(Shape { nodes, ..standard }, 0));
    let partitions = if is_full_size { [8, 200] } else { [2, 4] };
    let by_partitions = series("partitions", &partitions, &|partitions| {
        Cluster::filled(Shape { partitions, ..standard }, 0)
    });
    let blocked = [100, 10_000].map(|blocked| blocked / shrink);
    let by_blocked =
        series("blocked applications", &blocked, &|blocked| Cluster::filled(standard, blocked));

    let per_second = |times| Spread::of(times).map(|us| 1e6 / us.median);
    let row = report.row("Placements a second by the core alone", per_second(own_us).unwrap(), "");
    row.judge(per_second(released_us).map(|it| ("the last release", it)), Target::AtLeast(2.0));
    for (what, series, most) in [
        ("nodes", &by_nodes[..], 1.5),
        ("partitions", &by_partitions, 2.0),
        ("blocked applications", &by_blocked, 2.0),
    ] {
        let [(few, small_us), .., (many, large_us)] = series else { unreachable!() };
        let row = report.row(format!("A placement among {many} {what}"), *large_us, "µs");
        row.against(format!("among {few}"), *small_us).target(Target::AtMost(most));
    }
    fs::write(plot, plot::svg(&by_nodes)).unwrap();
    println!("The cost against the number of nodes: {}", plot.display());
}

/// Reports the parts of the median cost, and returns its placement's time.
fn median_us(name: &str, mut costs: [Cost; REPEATS], report: &mut Report) -> f64 {
    costs.sort_by(|a, b| a.placement_us().total_cmp(&b.placement_us()));
    let cost = costs[REPEATS / 2];
    let parts = [
        ("plan µs", cost.plan_us),
        ("apply µs", cost.apply_us),
        ("the rest of its life µs", cost.rest_us),
    ];
    report.detail(name, &parts);
    cost.placement_us()
}
