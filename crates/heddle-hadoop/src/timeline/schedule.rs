//! Which applications' events to send next. This does no I/O, and is told the time.
//!
//! An application is in one request at a time, which keeps its events in order.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use heddle_core::timeline::TimelineVersion;
use heddle_core::{AppId, NodeId};
use heddle_rm::views::LineView;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// This leaves several tries within the minute for which a collector outlives its AM.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A request takes in further applications until it has this many events.
const EVENTS_PER_REQUEST: usize = 1_000;
/// Many, since a collector that has frozen keeps one of them until it times out.
const REQUESTS_TO_COLLECTORS: usize = 128;
/// A collector's time starts only once its AM has exited, which may be well after it unregistered.
const EXIT_ALLOWANCE_MS: u64 = 60_000;

/// What became of one application's part of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// The server has all but this many entities, which it will never take.
    Taken { refused: u32 },
    /// The server failed, perhaps because of something in the request.
    Failed,
    /// The server is away, or takes nothing from this caller.
    Unavailable,
}

#[derive(Debug, PartialEq)]
pub(super) enum Job {
    Send {
        to: NodeId,
        apps: Vec<AppId>,
    },
    /// Gives up the application's events up to this number, for want of a collector.
    Abandon {
        app: AppId,
        through: u64,
    },
}

#[derive(Clone, Copy)]
struct Pause {
    length: Duration,
    until: Instant,
}

impl Pause {
    fn after(earlier: Option<&Self>, now: Instant) -> Self {
        match earlier {
            // Requests that were under way together count as one failure.
            Some(running) if now < running.until => *running,
            _ => {
                let length = earlier.map_or(FIRST_PAUSE, |it| LONGEST_PAUSE.min(2 * it.length));
                Self { length, until: now + length }
            }
        }
    }
}

enum Destination {
    Server(NodeId),
    Collectors { linger_ms: u64 },
}

pub(super) struct Schedule {
    destination: Destination,
    idle_requests: usize,
    under_way: HashSet<AppId>,
    /// The applications whose last request failed. Each now travels alone, so that one whose events
    /// the server cannot take holds up no other.
    failing: HashMap<AppId, Pause>,
    server_pause: Option<Pause>,
    /// The application that was looked at last, so that each gets its turn.
    pub(super) cursor: Option<AppId>,
}

impl Schedule {
    pub(super) fn for_server(server: NodeId, requests: usize) -> Self {
        Self::new(Destination::Server(server), requests)
    }

    pub(super) fn for_collectors(linger_ms: u64) -> Self {
        Self::new(Destination::Collectors { linger_ms }, REQUESTS_TO_COLLECTORS)
    }

    fn new(destination: Destination, idle_requests: usize) -> Self {
        let (under_way, failing, server_pause, cursor) = Default::default();
        Self { destination, idle_requests, under_way, failing, server_pause, cursor }
    }

    pub(super) fn version(&self) -> TimelineVersion {
        match self.destination {
            Destination::Server(_) => TimelineVersion::One,
            Destination::Collectors { .. } => TimelineVersion::Two,
        }
    }

    /// The jobs to start for `lines`, which follow the cursor. Each must be given to [`Self::done`].
    pub(super) fn plan(&mut self, lines: &[LineView], now: Instant) -> Vec<Job> {
        let mut jobs = Vec::new();
        if self.server_pause.is_some_and(|pause| now < pause.until) {
            return jobs;
        }
        // A server that was failing gets one request at a time until it takes one.
        let most = match self.server_pause {
            Some(_) => usize::from(self.under_way.is_empty()),
            None => self.idle_requests,
        };
        // The job that takes in further applications, and how many events it has.
        let mut shared: Option<(usize, usize)> = None;
        for line in lines {
            if let Some(job) = self.job_for(line, now) {
                let may_share =
                    self.version() == TimelineVersion::One && !self.failing.contains_key(&line.app);
                let open = shared.as_mut().filter(|(_, n)| may_share && *n < EVENTS_PER_REQUEST);
                if let Some((index, events)) = open
                    && let Job::Send { apps, .. } = &mut jobs[*index]
                {
                    apps.push(line.app);
                    *events += line.events;
                } else if jobs.len() < most {
                    shared = may_share.then_some((jobs.len(), line.events)).or(shared);
                    jobs.push(job);
                } else {
                    break;
                }
                self.under_way.insert(line.app);
            }
            self.cursor = Some(line.app);
        }
        self.idle_requests -= jobs.len();
        jobs
    }

    fn job_for(&self, line: &LineView, now: Instant) -> Option<Job> {
        let pause = self.failing.get(&line.app);
        if self.under_way.contains(&line.app) || pause.is_some_and(|pause| now < pause.until) {
            return None;
        }
        let send = |to: &NodeId| Job::Send { to: to.clone(), apps: vec![line.app] };
        let linger_ms = match &self.destination {
            Destination::Server(server) => return Some(send(server)),
            Destination::Collectors { linger_ms } => linger_ms.saturating_add(EXIT_ALLOWANCE_MS),
        };
        let is_late = line.ended_for_ms.is_some_and(|ms| ms > linger_ms);
        match &line.collector {
            // However late it is, a new leader tries once.
            Some(collector) if !is_late || pause.is_none() => Some(send(collector)),
            None if line.has_master && !is_late => None,
            _ => Some(Job::Abandon { app: line.app, through: line.last }),
        }
    }

    /// Ends a job. An application without an outcome had no turn in it.
    pub(super) fn done(&mut self, outcomes: &[(AppId, Option<Outcome>)], now: Instant) {
        self.idle_requests += 1;
        let is_server = self.version() == TimelineVersion::One;
        for (app, outcome) in outcomes {
            self.under_way.remove(app);
            match outcome {
                Some(Outcome::Taken { .. }) => _ = self.failing.remove(app),
                Some(Outcome::Unavailable) if is_server => {}
                Some(_) => _ = self.failing.insert(*app, Pause::after(self.failing.get(app), now)),
                None => {}
            }
        }
        let mut outcomes = outcomes.iter().filter_map(|(_, outcome)| *outcome).peekable();
        if is_server && outcomes.peek().is_some() {
            let took_some = outcomes.any(|outcome| matches!(outcome, Outcome::Taken { .. }));
            self.server_pause = (!took_some).then(|| Pause::after(self.server_pause.as_ref(), now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAKEN: Outcome = Outcome::Taken { refused: 0 };

    fn app(number: u32) -> AppId {
        AppId { cluster_ms: 1, number }
    }

    fn address() -> NodeId {
        "server:1".parse().unwrap()
    }

    fn line(number: u32, events: usize) -> LineView {
        let (app, collector) = (app(number), Some(address()));
        LineView { app, events, last: 9, collector, has_master: true, ended_for_ms: None }
    }

    fn send(numbers: &[u32]) -> Job {
        Job::Send { to: address(), apps: numbers.iter().copied().map(app).collect() }
    }

    fn end(schedule: &mut Schedule, numbers: &[u32], outcome: Outcome, now: Instant) {
        schedule.done(&Vec::from_iter(numbers.iter().map(|n| (app(*n), Some(outcome)))), now);
    }

    #[test]
    fn applications_share_requests_and_none_is_in_two() {
        let (mut schedule, now) = (Schedule::for_server(address(), 2), Instant::now());
        let lines = [line(1, 5), line(2, 5_000), line(3, 5_000), line(4, 1)];
        assert_eq!(schedule.plan(&lines, now), [send(&[1, 2]), send(&[3])]);
        assert_eq!(schedule.cursor, Some(app(3)));
        assert_eq!(schedule.plan(&lines, now), []);
        end(&mut schedule, &[3], TAKEN, now);
        assert_eq!(schedule.plan(&lines, now), [send(&[3])]);
    }

    #[test]
    fn a_dead_server_gets_one_request_after_each_pause() {
        let (mut schedule, mut now) = (Schedule::for_server(address(), 10), Instant::now());
        let lines = [line(1, 5_000), line(2, 5_000)];
        assert_eq!(schedule.plan(&lines, now).len(), 2);
        end(&mut schedule, &[2], Outcome::Unavailable, now);
        for pause_ms in [250, 500, 1_000, 2_000, 4_000, 8_000, 8_000] {
            end(&mut schedule, &[1], Outcome::Unavailable, now);
            now += Duration::from_millis(pause_ms);
            assert_eq!(schedule.plan(&lines, now - Duration::from_millis(1)), []);
            assert_eq!(schedule.plan(&lines, now), [send(&[1])]);
        }
        end(&mut schedule, &[1], TAKEN, now);
        assert_eq!(schedule.plan(&lines, now).len(), 2);
    }

    #[test]
    fn an_application_that_fails_the_server_is_kept_apart() {
        let (mut schedule, mut now) = (Schedule::for_server(address(), 10), Instant::now());
        let lines = [line(1, 1), line(2, 1), line(3, 1), line(4, 1)];
        assert_eq!(schedule.plan(&lines[..2], now), [send(&[1, 2])]);
        end(&mut schedule, &[1, 2], Outcome::Failed, now);
        now += FIRST_PAUSE;
        assert_eq!(schedule.plan(&lines[1..], now), [send(&[2])]);
        end(&mut schedule, &[2], TAKEN, now);
        assert_eq!(schedule.plan(&lines, now), [send(&[1]), send(&[2, 3, 4])]);
    }

    #[test]
    fn events_are_given_up_only_once_no_collector_can_take_them() {
        let (mut schedule, now) = (Schedule::for_collectors(1_000), Instant::now());
        let abandon = |number| Job::Abandon { app: app(number), through: 9 };
        let (recent, late) = (Some(1_000), Some(1_001 + EXIT_ALLOWANCE_MS));
        let lines = [
            LineView { collector: None, ..line(1, 1) },
            LineView { collector: None, ended_for_ms: recent, ..line(2, 1) },
            LineView { collector: None, ended_for_ms: late, ..line(3, 1) },
            LineView { collector: None, has_master: false, ..line(4, 1) },
            LineView { ended_for_ms: late, ..line(5, 1) },
            LineView { ended_for_ms: recent, ..line(6, 1) },
        ];
        assert_eq!(schedule.plan(&lines, now), [abandon(3), abandon(4), send(&[5]), send(&[6])]);
        [5, 6].into_iter().for_each(|n| end(&mut schedule, &[n], Outcome::Unavailable, now));
        assert_eq!(schedule.plan(&lines, now), []);
        assert_eq!(schedule.plan(&lines, now + FIRST_PAUSE), [abandon(5), send(&[6])]);
    }
}
