//! What clients who poll the reports of waiting applications cost the scheduler.
//!
//! Windows with and without the pollers alternate, so that drift in the machine or the workload
//! falls on both alike.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use heddle_client::proto::{GetApplicationRequest, SubmitRequest};
use heddle_client::{Client, proto};
use heddle_harness::{Replica, Usage};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::workload::{self, PATIENCE, Workload};

/// How often stock's `YarnClient` asks for a report while it waits.
const STOCK_INTERVAL: Duration = Duration::from_millis(200);
const ROUNDS: u32 = 10;
const PACES: [(&str, Pace); 3] = [
    ("no pollers", Pace::Absent),
    ("every 200 ms", Pace::Every(STOCK_INTERVAL)),
    ("without a pause", Pace::Unthrottled),
];

#[derive(Clone, Copy)]
enum Pace {
    Absent,
    Every(Duration),
    Unthrottled,
}

#[derive(Clone, Copy, Default)]
struct Window {
    seconds: f64,
    grants: u64,
    reports: u64,
    leader_cpu: Duration,
}

/// Spends `span` in all, shared equally among the paces.
pub(crate) async fn measure(leader: &Replica, load: &Workload, pollers: u32, span: Duration) {
    let submissions = (0..pollers).map(|n| {
        // Each has a connection of its own to the leader, where a reader can do most harm.
        let client = leader.client().with_patience(PATIENCE);
        async move { (submit_waiting(&client, n).await, client) }
    });
    let waiting = JoinSet::from_iter(submissions).join_all().await;

    let cpu = || Usage::of(leader.process.id()).expect("the leader has stopped").cpu;
    let length = span / (ROUNDS * PACES.len() as u32);
    let mut totals = [Window::default(); PACES.len()];
    for round in 0..ROUNDS as usize {
        // Each round starts with another pace, so that none always inherits the same backlog.
        for at in (0..PACES.len()).map(|at| (at + round) % PACES.len()) {
            let (reports, total) = (Arc::new(AtomicU64::new(0)), &mut totals[at]);
            let (began, granted, used) = (Instant::now(), load.counts().granted, cpu());
            let polls = waiting.iter().zip(0..).map(|((id, client), n)| {
                let offset = STOCK_INTERVAL * n / pollers;
                poll(client.clone(), id.clone(), PACES[at].1, offset, reports.clone())
            });
            let mut polls = JoinSet::from_iter(polls);
            tokio::select! {
                () = sleep(length) => {}
                Some(failed) = polls.join_next() => panic!("a poller stopped: {failed:?}"),
            }
            total.seconds += began.elapsed().as_secs_f64();
            total.grants += load.counts().granted - granted;
            total.reports += reports.load(Relaxed);
            total.leader_cpu += cpu() - used;
        }
    }

    println!(
        "\n{pollers} clients poll waiting applications, in {ROUNDS} windows of {length:.1?} each:"
    );
    println!(
        "  {:<16}{:>10}{:>11}{:>14}{:>7}",
        "", "grants/s", "reports/s", "leader cores", "ratio"
    );
    let grant_rate = |window: &Window| window.grants as f64 / window.seconds;
    for ((name, _), window) in PACES.iter().zip(&totals) {
        println!(
            "  {name:<16}{:>10.0}{:>11.0}{:>14.2}{:>7.3}",
            grant_rate(window),
            window.reports as f64 / window.seconds,
            window.leader_cpu.as_secs_f64() / window.seconds,
            grant_rate(window) / grant_rate(&totals[0]),
        );
    }
}

/// Submits an application whose AM waits for good: it must run in a rack that has no node.
async fn submit_waiting(client: &Client, n: u32) -> String {
    let id = client.new_application(Default::default()).await.unwrap().application_id;
    let master = proto::MasterSpec {
        size: workload::memory(1024),
        label: Some(workload::partition(n)),
        places: vec![proto::Place { name: "/no-such-rack".into(), ..Default::default() }],
        strict: true,
        launch: Some(proto::LaunchSpec { argv: vec!["am".into()], ..Default::default() }),
    };
    let submission = SubmitRequest {
        application_id: id.clone(),
        user: format!("poller-{n}"),
        queue: workload::leaf_path(n % workload::LEAVES),
        master: Some(master),
        ..Default::default()
    };
    client.submit(submission).await.unwrap();
    id
}

async fn poll(client: Client, id: String, pace: Pace, offset: Duration, reports: Arc<AtomicU64>) {
    let mut ticks = match pace {
        Pace::Absent => std::future::pending().await,
        Pace::Every(period) => {
            sleep(offset).await;
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Some(ticks)
        }
        Pace::Unthrottled => None,
    };
    loop {
        if let Some(ticks) = &mut ticks {
            ticks.tick().await;
        }
        let request =
            GetApplicationRequest { application_id: id.clone(), stale: false, page_size: 0 };
        let app = client.get_application(request).await.unwrap().application.unwrap();
        assert!(app.containers == 0 && !app.diagnostics.is_empty(), "{app:?} is not waiting");
        reports.fetch_add(1, Relaxed);
    }
}
