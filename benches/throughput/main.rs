//! Containers through a three-replica cluster, and the gap when its leader is killed.
//!
//! `docs/testing.md` describes the workload.

mod failover;
mod greed;
mod polling;
mod soak;
mod workload;

use std::time::{Duration, Instant};

use clap::Parser;
use heddle_client::Client;
use heddle_client::proto::{GetStatusRequest, ReplicaStatus};
use heddle_harness::{Cluster, Replica, Usage, eventually};
use tokio::time::sleep;

use crate::workload::{Counts, PATIENCE, Workload};

#[derive(Debug, Parser)]
struct Args {
    #[arg(long, default_value_t = 1_000)]
    nodes: u32,
    #[arg(long, default_value_t = 500)]
    applications: u32,
    /// How long to measure throughput
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// How many times to kill the leader afterwards, under the same load
    #[arg(long, default_value_t = 11)]
    kills: usize,
    /// Instead, let applications come and go for so many minutes and then idle, and fail if memory
    /// or disk keeps growing
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(3..))]
    soak: Option<u32>,
    /// Instead, compare the grant rate with and without so many clients, each polling the report of
    /// an application that waits
    #[arg(long, value_name = "CLIENTS", conflicts_with = "soak")]
    pollers: Option<u32>,
    /// Instead, time one user's writes while another sends the costliest calls that there are
    #[arg(long, conflicts_with_all = ["soak", "pollers"])]
    greed: bool,
    /// Cargo passes this to a benchmark. Without it, as under `cargo test`, a tiny run shows that
    /// the benchmark still works.
    #[arg(long, hide = true)]
    bench: bool,
}

const WARM_UP: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() {
    let mut args = Args::parse();
    if !args.bench {
        args = Args {
            nodes: 16,
            applications: 8,
            seconds: 2,
            kills: 1,
            soak: None,
            pollers: Some(2),
            greed: true,
            bench: false,
        };
    }
    heddle_harness::allow_many_connections();
    if args.greed {
        // A cluster of one shows the leader's own part, where followers would share its cores.
        for replicas in [1, 3] {
            greed::measure(args.nodes, replicas).await;
        }
        if args.bench {
            return;
        }
    }
    let setup = workload::setup();
    let mut cluster =
        Cluster::start(env!("CARGO_BIN_EXE_heddle"), env!("CARGO_TARGET_TMPDIR"), &setup).await;
    println!(
        "3 replicas, {} nodes, {} queues, {} applications, {} cores",
        args.nodes,
        workload::LEAVES,
        args.applications,
        std::thread::available_parallelism().unwrap()
    );

    // Once the load fills the machine, the replicas' status may come too late to tell the leader.
    let leader = cluster.leader().await;
    let tasks = args.soak.map_or(u32::MAX, |_| soak::TASKS_PER_APPLICATION);
    let mut workload = Workload::start(&cluster, args.nodes, args.applications, tasks);
    eventually("a container to complete", async || (workload.counts().completed > 0).then_some(()))
        .await;
    if args.bench {
        sleep(WARM_UP).await;
    }
    let mut growth = Vec::new();
    let span = Duration::from_secs(args.seconds);
    if let Some(minutes) = args.soak {
        growth = soak::under_load(&cluster, &workload, minutes).await;
    } else if args.pollers.is_none() || !args.bench {
        sustain(&cluster, &workload, span).await;
    }
    if let Some(pollers) = args.pollers {
        apart(polling::measure(&cluster.replicas[leader], &workload, pollers, span));
    }
    failover::measure(&mut cluster, args.kills).await;

    let Counts { granted, started, completed, .. } = workload.drain().await;
    println!("In all: {granted} granted, {started} started, {completed} completed");
    assert!(granted == started && started == completed, "containers were lost or repeated");
    if args.soak.is_some() {
        growth.extend(soak::while_idle(&cluster, &workload).await);
    }
    assert!(growth.is_empty(), "{}", growth.join("\n"));
}

/// Runs `work` on a runtime of its own, or it would queue behind every simulated client.
fn apart<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    tokio::task::block_in_place(|| runtime.enable_all().build().unwrap().block_on(work))
}

/// A client of one replica that waits as the load does, since a full machine can delay every answer
/// by seconds.
fn patient_client(replica: &Replica) -> Client {
    replica.client().with_patience(PATIENCE)
}

async fn status(replica: &Client) -> ReplicaStatus {
    replica.get_status(GetStatusRequest {}).await.unwrap()
}

async fn sustain(cluster: &Cluster, workload: &Workload, span: Duration) {
    let leader = cluster.leader().await;
    let client = patient_client(&cluster.replicas[leader]);
    let mut processes: Vec<_> =
        cluster.replicas.iter().map(|r| (r.id.clone(), r.process.id())).collect();
    processes[leader].0 += " (leader)";
    processes.push(("the driver".into(), std::process::id()));
    let usage = || processes.iter().map(|(_, pid)| Usage::of(*pid)).collect::<Vec<_>>();

    let first = status(&client).await;
    let (began, before, used_before) = (Instant::now(), workload.counts(), usage());
    let (mut compactions, mut first_index, mut slowest) = (0, first.first_log_index, f64::MAX);
    while began.elapsed() < span {
        let (second, completed) = (Instant::now(), workload.counts().completed);
        sleep(Duration::from_secs(1)).await;
        let now = status(&client).await.first_log_index;
        compactions += u32::from(std::mem::replace(&mut first_index, now) < now);
        let completed = workload.counts().completed - completed;
        slowest = slowest.min(completed as f64 / second.elapsed().as_secs_f64());
    }
    let (seconds, after, used_after) = (began.elapsed().as_secs_f64(), workload.counts(), usage());
    let last = status(&client).await;

    let rate = |from: u64, to: u64| (to - from) as f64 / seconds;
    println!("\nOver {seconds:.0} s, per second:");
    println!("  {:>8.0} containers granted", rate(before.granted, after.granted));
    println!("  {:>8.0} started", rate(before.started, after.started));
    println!(
        "  {:>8.0} completed ({slowest:.0} in the slowest second)",
        rate(before.completed, after.completed)
    );
    println!("  {:>8.0} log entries", rate(first.applied_index, last.applied_index));
    println!("{compactions} log compactions, {} elections", last.term - first.term);
    for ((name, _), used) in processes.iter().zip(used_before.into_iter().zip(used_after)) {
        if let (Some(before), Some(after)) = used {
            let cores = (after.cpu - before.cpu).as_secs_f64() / seconds;
            println!("  {name:<14}{cores:.2} cores, {} MB resident", after.resident_mb);
        }
    }
}
