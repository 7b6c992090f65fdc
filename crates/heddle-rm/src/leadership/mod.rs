//! Drives a [`Leader`] in every term that this replica wins, and does its I/O.

mod host;
mod inbox;
mod operations;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use heddle_core::command::Founding;
use heddle_core::config::QueueMapping;
use heddle_core::format::FIRST_LEVEL;
use heddle_core::model::Policy;
use heddle_core::request::Request;
use heddle_raft::{Raft, RaftStatus, Role, runtime};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use self::inbox::{Inbox, Lines};
use crate::calls::{Answer, Call, Reply};
use crate::groups::{self, Groups, Membership};
use crate::leader::{Action, Caller, Event, Leader, Now, PendingCall, Setup, Work};
use crate::machine::Replicated;
use crate::stored::LoggedEntry;
use crate::writes::caller_in;
use crate::{Error, Service};

/// The pause before another try at something that a term's start needs.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

type Responder = oneshot::Sender<Answer>;
/// What an action leads to. After an error the leader cannot know what is committed, and ends.
type Completion = Result<Option<Event<Responder>>, Error>;

impl Caller for Responder {
    fn has_given_up(&self) -> bool {
        self.is_closed()
    }
}

/// This replica's leadership, while it has one that is ready to serve.
pub(crate) type CurrentLeadership = watch::Sender<Option<Arc<Leadership>>>;

/// The way in to one term's [`Leader`].
pub(crate) struct Leadership {
    raft: Raft,
    replicated: Arc<Replicated>,
    groups: Arc<Groups>,
    lines: Arc<Lines<PendingCall<Responder>>>,
    /// Held across an operation on the replicas.
    operating: tokio::sync::Mutex<()>,
}

impl Leadership {
    /// `wait` is how long a call with nothing to collect may be held for news.
    pub(crate) async fn serve(&self, mut call: Arc<Call>, wait: Duration) -> Answer {
        // The operations are boxed, so that every other call's future need not be as large.
        match &*call {
            Call::Operate { operation, by, request_id } => {
                let operated = Box::pin(self.operate(operation, by, request_id));
                return self.while_leading(operated).await.map(Reply::Operated);
            }
            Call::Roster => {
                return self.while_leading(Box::pin(self.roster())).await.map(Reply::Roster);
            }
            Call::Write { .. } if groups::matter(self.replicated.read().state.settings()) => {}
            _ => return self.submit(Work::Call(call), wait).await,
        }
        let doubt = match Arc::make_mut(&mut call) {
            Call::Write { request, .. } => Box::pin(self.fill_in_groups(request)).await?,
            _ => None,
        };
        let answer = self.submit(Work::Call(call), wait).await;
        answer.map_err(|error| Membership::explain(doubt, error))
    }

    /// Gives the user in `request` the groups that this replica knows of. Returns why some may be
    /// missing, which an ACL can only hold against the user.
    async fn fill_in_groups(&self, request: &mut Request) -> Result<Option<Error>, Error> {
        let is_routed = matches!(request, Request::Submit(_)) && {
            let applied = self.replicated.read();
            applied.state.settings().queue_mappings.iter().any(QueueMapping::uses_groups)
        };
        let Some(caller) = caller_in(request) else { return Ok(None) };
        let membership = self.groups.membership(&caller.user, &self.replicated).await;
        let doubt = membership.doubt.clone();
        // A mapping would send the application to the wrong queue.
        *caller = if is_routed { membership.whole()? } else { membership.caller };
        Ok(doubt)
    }

    async fn submit(&self, work: Work, wait: Duration) -> Answer {
        let (responder, answer) = oneshot::channel();
        let line = match &work {
            Work::Call(call) if call.is_of_a_node() => &self.lines.nodes,
            _ => &self.lines.others,
        };
        line.send(PendingCall::new(responder, work, wait.as_millis() as u64))
            .map_err(|_| deposed())?;
        answer.await.map_err(|_| deposed())?
    }

    async fn while_leading<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            done = work => done,
            () = self.lines.others.closed() => Err(deposed()),
        }
    }
}

fn deposed() -> Error {
    Error::Unavailable("the leader changed or lost its quorum".into())
}

impl Service {
    /// Leads in every term that this replica wins. Returns only if the replica must stop.
    pub(crate) async fn lead_when_elected(&self, founding: Result<Founding, String>) -> String {
        let (mut raft_status, memory_bytes) = (self.raft.raft_status(), host::memory_for_apps());
        loop {
            let elected =
                raft_status.wait_for(|now| now.role == Role::Leader).await.map(|now| now.term);
            let Ok(term) = elected else { return "replication has stopped".into() };
            let setup = Setup {
                term,
                founding: founding.clone(),
                policy: Policy::current(),
                random: runtime::random_bytes,
                memory_bytes,
            };
            let is_deposed = |now: &RaftStatus| now.role != Role::Leader || now.term != term;
            tokio::select! {
                biased;
                _ = raft_status.wait_for(is_deposed) => {}
                stopped = self.lead(setup) => match stopped {
                    Ok(fatal) => return fatal,
                    Err(cause) => tracing::debug!(term, %cause, "cannot commit"),
                },
            }
            self.replicated.planner.reset();
            if self.leadership.send_replace(None).is_some() {
                tracing::info!(term, "stopped leading");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Runs one [`Leader`] until an entry fails, or until it gives a cause to stop the replica.
    async fn lead(&self, setup: Setup) -> Result<String, Error> {
        let (term, origin) = (setup.term, Instant::now());
        let now = || {
            let (clocks, now) = (self.replicated.clocks.lock(), Instant::now());
            Now {
                steady_ms: (now - origin).as_millis() as u64,
                wall_ms: runtime::wall_ms(),
                elapsed_state_ms: clocks.cluster_ms(now),
                plausible: clocks.plausible(now),
            }
        };
        let mut leader = Leader::<Responder>::new(setup, now());
        let (mut inbox, lines) = Inbox::open();
        let lines = Arc::new(lines);
        let mut under_way = FuturesUnordered::<BoxFuture<'_, Completion>>::new();
        let mut events = Vec::new();
        loop {
            let step = || leader.step(events.drain(..), &self.replicated.read(), now());
            let actions = self.replicated.pauses.lead.time(step);
            for action in actions {
                match action {
                    Action::Answer(responder, answer) => _ = responder.send(answer),
                    Action::Propose(entry) => under_way.push(self.commit(entry).boxed()),
                    Action::Confirm(calls) => under_way.push(self.confirm(calls).boxed()),
                    Action::Validate(call, validation) => {
                        let validated = runtime::run_blocking(move || {
                            Event::Validated(call, validation.run().into())
                        });
                        under_way.push(validated.map(|event| Ok(event.ok())).boxed());
                    }
                    Action::AskForCommonLevel => under_way.push(self.common_level().boxed()),
                    Action::Serve => {
                        self.leadership.send_replace(Some(self.new_leadership(lines.clone())));
                        tracing::info!(term, "leading");
                    }
                    Action::Fail(cause) => return Ok(cause),
                }
            }
            let completed = tokio::select! {
                biased;
                Some(completion) = under_way.next() => completion?,
                Some(call) = inbox.first() => {
                    events.push(Event::Called(call));
                    None
                }
                () = sleep_until(origin + Duration::from_millis(leader.next_step_ms())) => None,
            };
            // From its first entry on, the leader hears of every change itself.
            if let Some(Event::Committed(_)) = completed
                && let Some(planner) = self.replicated.planner.take()
            {
                leader.take_over_planner(planner);
            }
            // Calls that have arrived go first, so that they make the next entry.
            events.extend(inbox.waiting().map(Event::Called).chain(completed));
        }
    }

    fn new_leadership(&self, lines: Arc<Lines<PendingCall<Responder>>>) -> Arc<Leadership> {
        let (raft, replicated, groups) =
            (self.raft.clone(), self.replicated.clone(), self.groups.clone());
        Arc::new(Leadership { raft, replicated, groups, lines, operating: Default::default() })
    }

    async fn commit(&self, logged: LoggedEntry) -> Completion {
        let bytes = logged.encode().map_err(|cause| {
            tracing::error!(%cause, "cannot write an entry at the format level in force");
            deposed()
        })?;
        let term = logged.entry.term;
        drop(logged);
        let at = self.raft.propose(bytes).await?;
        let receipt = self.replicated.take_receipt(at).filter(|_| at.term == term);
        Ok(Some(Event::Committed(receipt.ok_or_else(deposed)?.into())))
    }

    async fn confirm(&self, calls: Vec<PendingCall<Responder>>) -> Completion {
        let Err(cause) = self.raft.patient_read_barrier().await else {
            return Ok(Some(Event::Confirmed(calls)));
        };
        calls.into_iter().for_each(|call| _ = call.caller.send(Err(cause.clone().into())));
        Ok(None)
    }

    /// Waits for every replica's answer, since a silent one may read less than the others.
    async fn common_level(&self) -> Completion {
        loop {
            let members = self.raft.raft_status().borrow().members.clone();
            match try_join_all(members.iter().map(|member| self.raft.ask_peer(member))).await {
                Ok(reports) => {
                    let level = reports.iter().map(|report| report.level).min();
                    let expects_import = reports.iter().any(|report| report.expects_import);
                    let level = level.unwrap_or(FIRST_LEVEL);
                    return Ok(Some(Event::CommonLevel { level, expects_import }));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
