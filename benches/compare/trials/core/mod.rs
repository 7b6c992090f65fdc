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
    let mut cost = |name: String, shape, blocked| {
        let mut cluster = Cluster::filled(shape, blocked);
        let mut costs = [(); REPEATS].map(|()| cluster.churn(rounds));
        costs.sort_by(|a, b| a.placement_us().total_cmp(&b.placement_us()));
        let cost: Cost = costs[REPEATS / 2];
        report.detail(
            name,
            &[
                ("plan µs", cost.plan_us),
                ("apply µs", cost.apply_us),
                ("the rest of its life µs", cost.rest_us),
            ],
        );
        cost.placement_us()
    };

    let (mut own_us, mut released_us) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        own_us.push(cost(released::STANDARD.into(), standard, 0));
        let benchmark = args.released_bench.as_deref();
        released_us.extend(benchmark.map(|it| released::placement_us(it, is_full_size)));
    }
    let by_nodes = [1_000, 3_000, 10_000, 30_000, 100_000]
        .map(|nodes| nodes / shrink)
        .map(|nodes| (nodes, cost(format!("{nodes} nodes"), Shape { nodes, ..standard }, 0)));
    let by_partitions = if is_full_size { [8, 200] } else { [2, 4] }.map(|partitions| {
        (partitions, cost(format!("{partitions} partitions"), Shape { partitions, ..standard }, 0))
    });
    let by_blocked = [100, 10_000].map(|blocked| blocked / shrink).map(|blocked| {
        (blocked, cost(format!("{blocked} blocked applications"), standard, blocked))
    });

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
