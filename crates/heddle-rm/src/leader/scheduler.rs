//! What the leader decides without being asked: rounds of placements, and expiries.

use heddle_core::command::{Command, Overdue, Step};
use heddle_core::{Changes, LivenessMonitor, Planner, State};

use super::Change;
use super::clock::ClusterClock;

/// The longest time between two steps of a leader that is running.
const TICK_MS: u64 = 100;
/// Expiries are looked for at least this often, and more often if the shortest one is short.
const LONGEST_SWEEP_MS: u64 = 500;

pub(super) struct Scheduler {
    pub planner: Planner,
    /// What has changed since the last round. `Some` means that a round is due.
    unplanned: Option<Changes>,
    /// When, on the steady clock, the planner wants a round even if nothing changes.
    alarm_ms: Option<u64>,
    pub liveness: LivenessMonitor,
    /// The time for which the leader has been listening. A gap between two steps counts for one
    /// tick at most, so a leader that was frozen does not wake to find every node expired.
    pub listened_ms: u64,
    last_step_ms: u64,
    next_sweep_ms: u64,
}

impl Scheduler {
    pub(super) fn new(last_step_ms: u64) -> Self {
        let (planner, unplanned, alarm_ms, liveness) = Default::default();
        Self {
            planner,
            unplanned,
            alarm_ms,
            liveness,
            listened_ms: 0,
            last_step_ms,
            next_sweep_ms: 0,
        }
    }

    pub(super) fn advance_to(&mut self, steady_ms: u64) {
        self.listened_ms += steady_ms.saturating_sub(self.last_step_ms).min(TICK_MS);
        self.last_step_ms = steady_ms;
    }

    pub(super) fn next_tick_ms(&self) -> u64 {
        self.last_step_ms + TICK_MS
    }

    pub(super) fn next_round_ms(&self) -> Option<u64> {
        self.alarm_ms
    }

    /// Takes note of what an entry has changed.
    pub(super) fn note(&mut self, mut changes: Changes) {
        if changes.time_shifted {
            (self.planner, changes.everything) = (Planner::default(), true);
            self.liveness.note_time_shift();
        }
        self.unplanned.get_or_insert_default().merge(changes);
    }

    /// A round, if one is due and has any step.
    pub(super) fn plan_round(&mut self, state: &State, clock: &ClusterClock) -> Option<Change> {
        let has_rung = self.alarm_ms.is_some_and(|at_ms| at_ms <= clock.steady_ms());
        let changes = self.unplanned.take().or_else(|| has_rung.then(Changes::default))?;
        let plan = self.planner.plan(state, changes, clock.now_ms());
        let wait_ms = plan.alarm_ms.map(|at_ms| at_ms.saturating_sub(clock.now_ms()));
        self.alarm_ms = wait_ms.map(|wait_ms| clock.steady_ms().saturating_add(wait_ms));
        for container in &plan.would_preempt {
            tracing::info!(%container, "would preempt, but is set to observe only");
        }
        for step in &plan.steps {
            if let Step::Preempt(container) = step {
                tracing::info!(%container, "preempting");
            }
        }
        (!plan.steps.is_empty())
            .then(|| state.against_these_queues(state.round_of(plan.steps)).into())
    }

    /// Whether it is time to look at the timers. If so, the next look is scheduled.
    pub(super) fn take_sweep(&mut self, state: &State) -> bool {
        let is_due = self.listened_ms >= self.next_sweep_ms;
        if is_due {
            let timers = &state.settings().timers;
            let shortest_ms = timers.node_expiry_ms.min(timers.am_expiry_ms);
            self.next_sweep_ms =
                self.listened_ms + (shortest_ms / 10).clamp(TICK_MS, LONGEST_SWEEP_MS);
        }
        is_due
    }

    pub(super) fn expire(&mut self, state: &State, clock: &ClusterClock) -> Option<Change> {
        let overdue =
            self.liveness.overdue(state, self.listened_ms, |at_ms| clock.has_reached(at_ms));
        overdue.iter().for_each(|item| log_expiry(state, item));
        (!overdue.is_empty()).then(|| Command::Expire(overdue).into())
    }
}

fn log_expiry(state: &State, overdue: &Overdue) {
    let name = |key| state.node(key).map(|node| node.id().to_string()).unwrap_or_default();
    match overdue {
        Overdue::SilentNode(node) => tracing::warn!(node = name(*node), "node lost"),
        Overdue::DrainedNode(node) => tracing::info!(node = name(*node), "node decommissioned"),
        Overdue::SilentMaster(attempt) => tracing::warn!(%attempt, "AM stopped answering"),
        Overdue::Lifetime(app) => tracing::info!(%app, "lifetime over"),
        Overdue::UnstartedContainer(container) => tracing::info!(%container, "never started"),
        Overdue::Eviction(node, victims, _) => {
            for container in victims {
                tracing::info!(%container, node = name(*node), "preempting, as the node has shrunk");
            }
        }
        Overdue::UnusedIncrease(container, ..) => {
            tracing::info!(%container, "rolling back an increase that was never used");
        }
        Overdue::IdleQueue(queue) => tracing::info!(%queue, "idle queue removed"),
    }
}
