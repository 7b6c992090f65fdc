//! Relaying a job's output and news until it ends.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use heddle_client::proto::{
    Application, ApplicationState, GetApplicationRequest, GetApplicationResponse, LogStream,
};
use heddle_client::{Client, Error};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::notices::Notices;
use super::tail::Tail;
use super::{JobError, JobEvent, Output};
use crate::journal::{self, Entry};
use crate::logs::{LogFinder, LogLocation};

/// Polls start fast, so that a short job is not kept waiting, and slow down as the job goes on.
const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(250);
const MAX_QUEUED_UPDATES: usize = 64;

/// Passes a job's output and news to `on`, from the job's start, and returns the application once
/// it has ended and all of its output has been passed on.
///
/// The call waits for as long as the cluster has no leader. Output that is lost with an agent is reported
/// in a notice. Dropping the future leaves the job running.
pub async fn follow_job(
    client: &Client,
    application_id: &str,
    mut on: impl FnMut(JobEvent) + Send,
) -> Result<Application, JobError> {
    let (sender, mut updates) = mpsc::channel(MAX_QUEUED_UPDATES);
    let mut follower = Follower {
        finder: LogFinder::new(client),
        sender: sender.clone(),
        tasks: JoinSet::new(),
        open_logs: 0,
        containers: HashMap::new(),
        failed_attempts: HashSet::new(),
        incomplete: HashSet::new(),
        notices: Notices::default(),
        finished: None,
    };
    follower.tasks.spawn(poll(client.clone(), application_id.to_owned(), sender));
    while let Some(item) = updates.recv().await {
        follower.handle(item, &mut on)?;
        if follower.open_logs == 0
            && let Some(application) = follower.finished.take()
        {
            return Ok(application);
        }
    }
    unreachable!("the follower holds a sender")
}

enum Update {
    Report(Box<GetApplicationResponse>),
    Refused(Error),
    Journal(Vec<u8>),
    Event(JobEvent),
    LogClosed(LogLocation, Result<(), Error>),
}

struct Follower {
    finder: LogFinder,
    sender: mpsc::Sender<Update>,
    tasks: JoinSet<()>,
    open_logs: usize,
    /// Every container seen, with the token that tells its readers that it has ended.
    containers: HashMap<String, CancellationToken>,
    failed_attempts: HashSet<String>,
    /// The containers whose output has been reported as missing.
    incomplete: HashSet<String>,
    notices: Notices,
    finished: Option<Application>,
}

impl Follower {
    fn handle(&mut self, update: Update, on: &mut impl FnMut(JobEvent)) -> Result<(), Error> {
        match update {
            Update::Report(report) => self.note_report(*report, on),
            Update::Refused(error) => return Err(error),
            Update::Journal(lines) => journal::parse(&lines).for_each(|e| self.note_entry(e, on)),
            Update::Event(event) => on(event),
            Update::LogClosed(log, outcome) => {
                self.open_logs -= 1;
                while self.tasks.try_join_next().is_some() {}
                // One notice for a container's two streams is enough.
                if let Err(error) = outcome
                    && self.incomplete.insert(log.container.clone())
                {
                    let id = log.container;
                    on(JobEvent::Notice(format!("output from {id} may be missing: {error}")));
                }
            }
        }
        Ok(())
    }

    fn note_report(&mut self, report: GetApplicationResponse, on: &mut impl FnMut(JobEvent)) {
        let application = report.application.unwrap_or_default();
        for attempt in report.attempts {
            if !attempt.am_container.is_empty() {
                self.watch(&attempt.am_container, &attempt.am_node, true);
            }
            if attempt.id != application.attempt_id && self.failed_attempts.insert(attempt.id) {
                let why = attempt.diagnostics;
                on(JobEvent::Notice(format!("the job's AM ended and will be replaced: {why}")));
            }
        }
        // The journal names these containers too, but not while the AM's agent is out of reach.
        for container in report.containers.iter().filter(|container| container.running) {
            self.watch(&container.id, &container.node, false);
        }
        if has_ended(&application) {
            self.containers.values().for_each(CancellationToken::cancel);
            self.finished = Some(application);
        } else {
            let now = Instant::now();
            let reason = self.notices.reason_to_wait(&application.diagnostics, now);
            self.notices.progress(now).into_iter().chain(reason).map(JobEvent::Notice).for_each(on);
        }
    }

    fn note_entry(&mut self, entry: Entry, on: &mut impl FnMut(JobEvent)) {
        match entry {
            Entry::Launched { container, node, .. } => self.watch(&container, &node, false),
            Entry::Ended { container, .. } => {
                self.containers.get(&container).inspect(|ended| ended.cancel());
            }
            Entry::Progress { succeeded, failed, tasks } => {
                self.notices.note_progress(succeeded, failed, tasks);
            }
            Entry::Notice { text } => on(JobEvent::Notice(text)),
        }
    }

    fn watch(&mut self, container: &str, node: &str, is_master: bool) {
        if self.containers.contains_key(container) {
            return;
        }
        let ended = CancellationToken::new();
        if self.finished.is_some() {
            ended.cancel();
        }
        self.containers.insert(container.to_owned(), ended.clone());
        let log = |stream| LogLocation { node: node.into(), container: container.into(), stream };
        if is_master {
            self.tail(log(LogStream::Stdout), ended, |output| Update::Journal(output.lines));
        } else {
            for stream in [LogStream::Stdout, LogStream::Stderr] {
                self.tail(log(stream), ended.clone(), |it| Update::Event(JobEvent::Output(it)));
            }
        }
    }

    fn tail(&mut self, log: LogLocation, ended: CancellationToken, wrap: fn(Output) -> Update) {
        let (finder, sender) = (self.finder.clone(), self.sender.clone());
        self.open_logs += 1;
        self.tasks.spawn(async move {
            // Sending fails only once the follower is gone, which also aborts this task.
            let send = |update| async { drop(sender.send(update).await) };
            let emit = |lines| {
                send(wrap(Output { container: log.container.clone(), stream: log.stream, lines }))
            };
            let outcome = Tail::new(finder, log.clone(), ended, emit).run().await;
            send(Update::LogClosed(log, outcome)).await;
        });
    }
}

fn has_ended(application: &Application) -> bool {
    use ApplicationState::{Failed, Finished, Killed};
    matches!(application.state(), Finished | Failed | Killed)
}

/// Reports on the application until it ends.
async fn poll(client: Client, application_id: String, to: mpsc::Sender<Update>) {
    let request = GetApplicationRequest { application_id, stale: false, page_size: 0 };
    let mut pause = FIRST_POLL;
    let mut cut_off = false;
    loop {
        match client.get_application(request.clone()).await {
            Ok(report) => {
                cut_off = false;
                let is_last = report.application.as_ref().is_some_and(has_ended);
                if to.send(Update::Report(Box::new(report))).await.is_err() || is_last {
                    return;
                }
            }
            Err(error) if error.is_unavailable() => {
                if !std::mem::replace(&mut cut_off, true) {
                    let notice = JobEvent::Notice(format!("waiting for the cluster: {error}"));
                    let _ = to.send(Update::Event(notice)).await;
                }
            }
            Err(error) => {
                let _ = to.send(Update::Refused(error)).await;
                return;
            }
        }
        tokio::time::sleep(pause).await;
        pause = SLOWEST_POLL.min(pause.mul_f32(1.2));
    }
}
