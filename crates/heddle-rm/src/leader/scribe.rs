//! The one task that writes the leader's entries.
//!
//! Each entry holds a round of placements, whatever has expired, and every proposal that arrived
//! while the previous entry was on its way to the disks. The busier the cluster, the more shares a
//! flush. The round goes first, so it is applied to the very state that it was planned on.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::command::{Command, Entry, Overdue, Proposal, Step};
use heddle_core::{Changes, Planner, Refusal, State};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::clock::{TICK, wall_ms};
use super::{Leadership, deposed};
use crate::levels::{FIRST_LEVEL, LoggedEntry};
use crate::{Error, Note, Written, codec};

/// Callers' proposals in one entry. The rest of an entry is for the leader's own decisions.
const PROPOSAL_BYTES: usize = heddle_raft::MAX_ENTRY_BYTES / 4 * 3;
/// Keeps an entry's `apply`, during which no read can run, to a few milliseconds.
const PROPOSALS_PER_ENTRY: usize = 2_048;
/// An expiry is looked for at least this often, and more often if the shortest is short.
const LONGEST_SWEEP_MS: u64 = 500;

type Verdict = Result<Written, Refusal>;

/// A proposal, with what the entry that holds it must have besides.
pub(super) struct Order {
    pub proposal: Proposal,
    pub note: Option<Note>,
    /// The cluster is raised to this format level, if it is below.
    pub level: u8,
}

impl Order {
    pub(super) fn of(proposal: impl Into<Proposal>) -> Self {
        Self { proposal: proposal.into(), note: None, level: FIRST_LEVEL }
    }
}

pub(super) struct Pending {
    bytes: usize,
    order: Order,
    done: oneshot::Sender<Verdict>,
}

impl Pending {
    pub(super) fn new(order: Order, done: oneshot::Sender<Verdict>) -> Result<Self, Refusal> {
        let bytes = codec::encoded_len(&(&order.proposal, &order.note));
        if bytes > PROPOSAL_BYTES {
            return Err(Refusal::limit(format!(
                "a change of {bytes} bytes is over the limit of {PROPOSAL_BYTES}"
            )));
        }
        Ok(Self { bytes, order, done })
    }
}

pub(super) struct Scribe {
    term: u64,
    leadership: Arc<Leadership>,
    waiting: mpsc::Receiver<Pending>,
    planner: Planner,
    /// What the last entry touched. `Some` means that a round is due.
    unplanned: Option<Changes>,
    alarm: Option<Instant>,
    next_sweep_ms: u64,
}

impl Scribe {
    pub(super) fn new(
        term: u64,
        leadership: Arc<Leadership>,
        waiting: mpsc::Receiver<Pending>,
    ) -> Self {
        let planner = Planner::default();
        Self { term, leadership, waiting, planner, unplanned: None, alarm: None, next_sweep_ms: 0 }
    }

    /// Writes entries until one fails.
    pub(super) async fn run(mut self) -> Error {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut first = None;
        loop {
            let mut timed = Vec::new();
            let is_busy = self.unplanned.is_some() || first.is_some();
            let alarm = self.alarm;
            tokio::select! {
                biased;
                _ = ticks.tick() => timed = self.sweep(),
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {
                    self.unplanned.get_or_insert_default();
                }
                () = std::future::ready(()), if is_busy => {}
                pending = self.waiting.recv() => first = pending,
            }

            let mut proposals = Vec::from_iter(self.plan().into_iter().chain(timed));
            let decisions = proposals.len();
            let mut callers = Vec::new();
            for pending in self.batch(&mut first) {
                proposals.push(pending.order);
                callers.push(pending.done);
            }
            if proposals.is_empty() {
                continue;
            }
            match self.write(proposals).await {
                Ok(verdicts) => {
                    let verdicts = verdicts.into_iter().skip(decisions);
                    // A caller that has gone will ask again.
                    callers
                        .into_iter()
                        .zip(verdicts)
                        .for_each(|(done, verdict)| _ = done.send(verdict));
                }
                Err(cause) => return cause,
            }
        }
    }

    /// As many waiting proposals as one entry holds. `first` keeps one that did not fit.
    fn batch(&mut self, first: &mut Option<Pending>) -> Vec<Pending> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(pending) = first.take().or_else(|| self.waiting.try_recv().ok()) {
            bytes += pending.bytes;
            if bytes > PROPOSAL_BYTES || batch.len() == PROPOSALS_PER_ENTRY {
                *first = Some(pending);
                break;
            }
            batch.push(pending);
        }
        batch
    }

    /// What the leader's timers call for.
    fn sweep(&mut self) -> Vec<Order> {
        let now = self.leadership.clock.tick();
        if now < self.next_sweep_ms {
            return Vec::new();
        }
        let state = &self.leadership.replicated.read().state;
        let timers = &state.settings().timers;
        self.next_sweep_ms =
            now + LONGEST_SWEEP_MS.min(timers.node_expiry_ms.min(timers.am_expiry_ms) / 10);
        let overdue = self.leadership.watch.lock().overdue(state, now, wall_ms());
        overdue.iter().for_each(|item| log_expiry(state, item));
        let expiry = (!overdue.is_empty()).then(|| Order::of(Command::Expire(overdue)));
        expiry.into_iter().chain(new_keys(state)).collect()
    }

    /// A round, if one is due and has anything in it.
    fn plan(&mut self) -> Option<Order> {
        let changes = self.unplanned.take()?;
        let state = &self.leadership.replicated.read().state;
        let now = wall_ms();
        let plan = self.planner.plan(state, changes, now);
        let wait = plan.alarm_ms.map(|at| Duration::from_millis(at.saturating_sub(now)));
        self.alarm = wait.and_then(|wait| Instant::now().checked_add(wait));
        for container in &plan.would_preempt {
            tracing::info!(%container, "would preempt, but is set to observe only");
        }
        for step in &plan.steps {
            if let Step::Preempt(container) = step {
                tracing::info!(%container, "preempting");
            }
        }
        (!plan.steps.is_empty())
            .then(|| Order::of(state.against_these_queues(Command::Round(plan.steps))))
    }

    /// Commits one entry, and wakes whoever it concerns.
    pub(super) async fn write(&mut self, orders: Vec<Order>) -> Result<Vec<Verdict>, Error> {
        let Leadership { raft, replicated, nodes, masters, .. } = &*self.leadership;
        let entry = Entry { term: self.term, now_ms: wall_ms(), proposals: Vec::new() };
        let mut logged = LoggedEntry { level: replicated.read().level, entry, notes: Vec::new() };
        for (Order { proposal, note, level }, position) in orders.into_iter().zip(0..) {
            logged.entry.proposals.push(proposal);
            logged.notes.extend(note.map(|note| (position, note)));
            logged.level = logged.level.max(level);
        }
        let at = raft.propose(logged.encode()).await?;
        let receipt = replicated.take_receipt(at.index).filter(|_| at.term == self.term);
        let receipt = receipt.ok_or_else(deposed)?;

        nodes.ring(&receipt.changes.orders);
        match receipt.changes.node_updates {
            true => masters.ring_all(),
            false => masters.ring(&receipt.changes.news),
        }
        self.unplanned.get_or_insert_default().merge(receipt.changes);
        let written = |outcome| Written { outcome, index: at.index };
        Ok(receipt.results.into_iter().map(|result| result.map(written)).collect())
    }
}

/// The token keys that are due.
pub(super) fn new_keys(state: &State) -> Vec<Order> {
    let random = || {
        let mut bytes = [0; _];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        bytes
    };
    state
        .keys_due(wall_ms(), random)
        .into_iter()
        .map(|roll| Order::of(Command::Yarn(roll)))
        .collect()
}

fn log_expiry(state: &State, overdue: &Overdue) {
    let name = |key| state.node(key).map(|node| node.id().to_string()).unwrap_or_default();
    match overdue {
        Overdue::SilentNode(node) => tracing::warn!(node = name(*node), "node lost"),
        Overdue::DrainedNode(node) => tracing::info!(node = name(*node), "node decommissioned"),
        Overdue::SilentMaster(attempt) => tracing::warn!(%attempt, "AM stopped answering"),
        Overdue::Lifetime(app) => tracing::info!(%app, "lifetime over"),
        Overdue::UnstartedContainer(container) => tracing::info!(%container, "never started"),
        Overdue::IdleQueue(queue) => tracing::info!(%queue, "idle queue removed"),
    }
}
