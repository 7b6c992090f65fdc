//! What a site's monitors cost the standard workload.
//!
//! Quiet and polled windows alternate, so that drift in the machine falls on both alike.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;

use super::percentile;
use super::rates::warmed_up;
use crate::load::Watchers;
use crate::report::{Report, Target};
use crate::shape::Properties;
use crate::systems::Heddle;
use crate::workload::Pace;
use crate::{Args, http};

/// Whether each window is polled. Either kind follows the other as often as it precedes it.
const WINDOWS: [bool; 8] = [false, true, true, false, false, true, true, false];
/// Prometheus and a collector of beans read every replica. A scrape comes first in its window, so
/// that the trial which it starts for scaling advice does not run on into a quiet one.
const OF_EVERY_REPLICA: [&str; 2] = ["/metrics", "/jmx"];
/// Checks over REST read the active ResourceManager.
const OF_THE_LEADER: [&str; 4] = [
    "/ws/v1/cluster/metrics",
    "/ws/v1/cluster/scheduler",
    "/ws/v1/cluster/apps?states=RUNNING",
    "/ws/v1/cluster/nodes",
];

#[derive(Default)]
struct Total {
    grants: u64,
    seconds: f64,
}

impl Total {
    fn rate(&self) -> f64 {
        self.grants as f64 / self.seconds
    }
}

pub(crate) async fn monitors(args: &Args, report: &mut Report) {
    let workload = args.workload(Pace::Fast);
    let heddle = Heddle::start(&args.heddle, workload.shape, Properties::new()).await;
    let leader = heddle.leader().await;
    let mut load = warmed_up(args, workload, &heddle.addresses_from(leader)).await;
    let (watchers, term) = (Watchers::of(&load), heddle.term().await);
    let every_replica = |path| (0..heddle.replicas.len()).map(move |replica| (replica, path));
    let polls = OF_EVERY_REPLICA.into_iter().flat_map(every_replica);
    let polls = polls.chain(OF_THE_LEADER.map(|path| (leader, path)));
    let polls = Vec::from_iter(polls.map(|(replica, path)| (heddle.http_address(replica), path)));

    // A window is one interval of the monitors: by default 15 s, as in Prometheus's sample file.
    let window = args.span() / 2;
    let (mut quiet, mut polled, mut answers) = (Total::default(), Total::default(), Vec::new());
    let mut reports = 0;
    for &is_polled in if args.bench { &WINDOWS[..] } else { &WINDOWS[..2] } {
        let (began, granted) = (Instant::now(), load.counts().granted);
        if is_polled {
            let (pages, count, ()) =
                tokio::join!(poll(&polls, window), watchers.poll_for(window), sleep(window));
            answers.extend(pages);
            reports += count;
        } else {
            sleep(window).await;
        }
        let (grants, seconds) = (load.counts().granted - granted, began.elapsed().as_secs_f64());
        let name = if is_polled { "a polled window" } else { "a quiet window" };
        report.detail(name, &[("seconds", seconds), ("grants/s", grants as f64 / seconds)]);
        let total = if is_polled { &mut polled } else { &mut quiet };
        total.grants += grants;
        total.seconds += seconds;
    }
    assert_eq!(load.counts().lost, 0, "Heddle lost containers");

    for path in OF_EVERY_REPLICA.into_iter().chain(OF_THE_LEADER) {
        let own = || answers.iter().filter(|answer| answer.path == path);
        let median = percentile(&mut Vec::from_iter(own().map(|answer| answer.time)), 50);
        let bytes = own().map(|answer| answer.bytes).max().unwrap();
        report.detail(path, &[("median ms", median), ("kB", (bytes / 1000) as f64)]);
    }
    let elections = (heddle.term().await - term) as f64;
    report.detail(
        "monitors",
        &[("reports/s", reports as f64 / polled.seconds), ("elections", elections)],
    );
    let row = report.row("Grants a second while monitors poll", polled.rate(), "");
    row.against("quiet", quiet.rate()).target(Target::AtLeast(0.9));
}

struct Answer {
    path: &'static str,
    time: Duration,
    bytes: usize,
}

/// Begins the polls one after another in the window's first half, whether or not others have ended.
async fn poll(polls: &[(String, &'static str)], window: Duration) -> Vec<Answer> {
    let gap = window / 2 / polls.len() as u32;
    let one = async |((address, path), turn): (&(String, &'static str), u32)| {
        sleep(gap * turn).await;
        let (began, mut bytes) = (Instant::now(), 0);
        http::fetch(address, path, None, |piece| bytes += piece.len()).await;
        Answer { path, time: began.elapsed(), bytes }
    };
    join_all(polls.iter().zip(0..).map(one)).await
}
