//! The time from a fault of the leader to the next grant, or for etcd to the next write.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use heddle_client::proto::ReplicaRequest;
use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGSTOP};
use tokio::time::{interval, sleep};

use super::{fill, percentile};
use crate::Args;
use crate::load::{HadoopProbe, Load, NativeProbe, Probe};
use crate::report::{Report, Target};
use crate::shape::{Properties, Shape};
use crate::systems::{Etcd, Hadoop, Heddle, Scheduling, Stock, Timers};

/// Stock can run out of half this heap while it recovers.
const STOCK_HEAP_MB: u64 = 12 << 10;
/// At this interval stock has no more heartbeats to serve than in the standard workload.
const STOCK_HEARTBEAT: Duration = Duration::from_secs(5);
/// ZooKeeper sessions to try, until one lasts through every failover without ending by itself.
const SHORT_SESSIONS_MS: [u32; 3] = [2_000, 4_000, 8_000];
/// A write that reaches etcd before its election is over is lost, so new ones keep being sent.
const ETCD_WRITE_EVERY: Duration = Duration::from_millis(10);

pub(crate) async fn failover(args: &Args, report: &mut Report) {
    // A tiny run kills stock in the takeover trial, and once is enough.
    let stock = match args.first_hadoop().filter(|_| args.bench) {
        Some(hadoop) => Some(fail_stock(args, &hadoop, report).await),
        None => None,
    };
    let mut etcd = Etcd::start(&args.etcd).await;
    let etcd_killed = median("etcd, killed", fail_etcd(args, &mut etcd, SIGKILL).await, report);
    let etcd_frozen = median("etcd, frozen", fail_etcd(args, &mut etcd, SIGSTOP).await, report);
    drop(etcd);

    let shape = args.shape(Shape::LARGE);
    let mut heddle = Heddle::start(&args.heddle, shape, Properties::new()).await;
    let mut load = Load::start(shape, &heddle.addresses_from(heddle.leader().await)).await;
    prepare("Heddle", args, &mut load, report).await;
    let killed = median("Heddle, killed", kill(args, &mut heddle, &mut load).await, report);
    let frozen = median("Heddle, frozen", freeze(args, &mut heddle, &mut load).await, report);
    let handed = median("Heddle, handing over", hand_over(args, &heddle, &mut load).await, report);
    assert_eq!(load.counts().lost, 0, "Heddle lost containers");
    drop((load, heddle));

    let figure = "SIGKILL of the leader to the next grant";
    report.row(figure, killed, "ms").against("etcd", etcd_killed).target(Target::AtMost(0.25));
    if let Some((at_defaults, shortest)) = stock {
        let row = report.row("The same, beside stock", killed, "ms");
        row.against("stock at its default timers", at_defaults).target(Target::AtMost(0.05));
        if let Some((session_ms, time)) = shortest {
            let name = format!("stock with a session of {session_ms} ms");
            report
                .row("The same, beside stock at shorter timers", killed, "ms")
                .against(name, time);
        }
    }
    let row = report.row("SIGSTOP of the leader to the next grant", frozen, "ms");
    row.against("etcd", etcd_frozen).target(Target::AtMost(0.5));
    let row = report.row("A planned handover to the next grant", handed, "ms");
    row.against("etcd after SIGKILL", etcd_killed).target(Target::AtMost(0.1));
}

pub(super) fn median(name: &str, mut times: Vec<Duration>, report: &mut Report) -> f64 {
    let [best, median, worst] = [0, 50, 100].map(|percent| percentile(&mut times, percent));
    let count = times.len() as f64;
    report.detail(
        name,
        &[("times", count), ("median ms", median), ("best ms", best), ("worst ms", worst)],
    );
    median
}

async fn prepare(name: &str, args: &Args, load: &mut Load, report: &mut Report) {
    fill(args, load).await;
    report.detail(
        format!("{name}, before the faults"),
        &[("containers", load.counts().running as f64)],
    );
}

/// Pauses for a random time, so that faults fall anywhere between heartbeats.
async fn random_pause() {
    sleep(Duration::from_millis(fastrand::u64(100..300))).await;
}

pub(super) async fn time_to_grant(began: Instant, probe: &mut impl Probe) -> Duration {
    probe.grant().await;
    began.elapsed()
}

pub(super) async fn kill(args: &Args, heddle: &mut Heddle, load: &mut Load) -> Vec<Duration> {
    let (mut probe, mut times) = (HadoopProbe::start(load).await, Vec::new());
    for _ in 0..args.faults {
        random_pause().await;
        let (leader, began) = (heddle.leader().await, Instant::now());
        heddle.replicas[leader].signal(SIGKILL);
        times.push(time_to_grant(began, &mut probe).await);
        heddle.restart(leader).await;
        load.until_all_are_served().await;
    }
    times
}

async fn freeze(args: &Args, heddle: &mut Heddle, load: &mut Load) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..args.faults {
        // A new client, since one that has seen a replica fail avoids it for a while.
        let mut probe = NativeProbe::start(load, heddle.client()).await;
        random_pause().await;
        let (leader, began) = (heddle.leader().await, Instant::now());
        heddle.replicas[leader].signal(SIGSTOP);
        times.push(time_to_grant(began, &mut probe).await);
        heddle.replicas[leader].signal(SIGCONT);
        heddle.until_all_serve().await;
        load.until_all_are_served().await;
    }
    times
}

async fn hand_over(args: &Args, heddle: &Heddle, load: &mut Load) -> Vec<Duration> {
    let (operator, mut times) = (heddle.client(), Vec::new());
    let mut probe = NativeProbe::start(load, heddle.client()).await;
    for _ in 0..args.faults {
        random_pause().await;
        let id = heddle.status(heddle.follower().await).await.id;
        let began = Instant::now();
        operator.transfer_leader(ReplicaRequest { id, ..Default::default() }).await.unwrap();
        times.push(time_to_grant(began, &mut probe).await);
        load.until_all_are_served().await;
    }
    times
}

pub(super) async fn fail_etcd(args: &Args, etcd: &mut Etcd, signal: Signal) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..args.faults {
        random_pause().await;
        let (leader, survivors) = (etcd.leader().await, etcd.followers().await);
        for survivor in &survivors {
            survivor.put().await.unwrap();
        }
        let began = Instant::now();
        etcd.members[leader].signal(signal);
        let (mut ticks, mut writes) = (interval(ETCD_WRITE_EVERY), FuturesUnordered::new());
        // The first tick is at once, when the signal may not yet have taken effect.
        ticks.tick().await;
        loop {
            tokio::select! {
                _ = ticks.tick() => writes.extend(survivors.iter().map(|survivor| survivor.put())),
                Some(Ok(())) = writes.next() => break,
            }
            assert!(began.elapsed() < heddle_harness::PATIENCE, "etcd takes no write");
        }
        times.push(began.elapsed());
        drop(writes);
        etcd.restart(leader).await;
    }
    times
}

/// Two stock ResourceManagers that hold the large state.
pub(super) struct StockPair {
    pub shape: Shape,
    pub stock: Stock,
    pub load: Load,
    pub probe: HadoopProbe,
}

impl StockPair {
    pub(super) async fn filled(args: &Args, hadoop: &Hadoop, report: &mut Report) -> Self {
        let shape = args.shape(Shape { heartbeat: STOCK_HEARTBEAT, ..Shape::LARGE });
        // A tiny run is only to see that a failover works, and need not wait 20 s for it.
        let first = if args.bench { Timers::Defaults } else { Timers::Short { session_ms: 4_000 } };
        let stock = Stock::pair(hadoop, shape, Scheduling::Batched, STOCK_HEAP_MB, first).await;
        let mut load = Load::start(shape, &stock.addresses()).await;
        prepare("stock", args, &mut load, report).await;
        Self { shape, stock, probe: HadoopProbe::start(&load).await, load }
    }
}

/// Measures stock's median at the default timers, and at the shortest session that stayed stable.
async fn fail_stock(
    args: &Args,
    hadoop: &Hadoop,
    report: &mut Report,
) -> (f64, Option<(u32, f64)>) {
    let StockPair { mut stock, mut load, mut probe, .. } =
        StockPair::filled(args, hadoop, report).await;
    let mut times = Vec::new();
    for _ in 0..args.stock_faults {
        settle(&mut load, &mut probe).await;
        times.push(kill_stock(&mut stock, &mut probe).await);
    }
    let at_defaults = median("stock at its default timers, killed", times, report);

    for session_ms in SHORT_SESSIONS_MS {
        stock.restart_both(Timers::Short { session_ms }).await;
        let name = format!("stock with a session of {session_ms} ms");
        let (began, wanted) = (Instant::now(), args.stock_faults.div_ceil(2) as usize);
        let mut times = Vec::new();
        // One that keeps failing over by itself may never settle.
        while tokio::select! {
            biased;
            () = stock.fails_over_by_itself() => false,
            () = settle(&mut load, &mut probe) => true,
        } {
            if times.len() == wanted {
                let time = median(&format!("{name}, killed"), times, report);
                return (at_defaults, Some((session_ms, time)));
            }
            times.push(kill_stock(&mut stock, &mut probe).await);
        }
        let figures = [
            ("seconds until it failed over by itself", began.elapsed().as_secs_f64()),
            ("kills before that", times.len() as f64),
        ];
        report.detail(name, &figures);
    }
    (at_defaults, None)
}

/// Both steps show that stock has recovered, and the second that it has worked off its backlog.
pub(super) async fn settle(load: &mut Load, probe: &mut HadoopProbe) {
    load.until_all_are_served().await;
    probe.grant().await;
}

pub(super) async fn kill_stock(stock: &mut Stock, probe: &mut HadoopProbe) -> Duration {
    let (active, began) = (stock.active().await, Instant::now());
    stock.managers[active].signal(SIGKILL);
    let time = tokio::select! {
        time = time_to_grant(began, probe) => time,
        end = stock.exit_of(1 - active) => panic!("the other ResourceManager ended: {end}"),
    };
    println!("  stock took {time:.1?}");
    stock.restart_as_standby(active).await;
    time
}
