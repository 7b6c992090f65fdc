//! Deciding what to place, on the leader alone.
//!
//! The [`Planner`] keeps indexes of free room and waiting demand, and is told what `apply` has
//! touched. A round looks only at partitions in which something changed:
//!
//! 1. activate applications that AM limits allow;
//! 2. in each partition, review its reservations, then serve its own demand;
//! 3. lend what is left of non-exclusive partitions.
//!
//! Nothing here changes the state. A round records its decisions in the indexes, and the next one
//! reads everything that they touched from the state again, so a step that `apply` skipped is forgotten.
//!
//! No write can commit while a round is planned, so each stage of a round has a [`Budget`]. A stage
//! that spends its budget goes on in the next round, from where it stopped.

mod activation;
mod ask_index;
mod backfill;
mod blocked;
mod budget;
mod checkpoint;
mod demand;
mod fit_tree;
mod gang;
mod increases;
pub(crate) mod liveness;
mod locality;
mod node_index;
mod pass;
mod pending;
mod preempt;
mod queue_order;
mod ranked_slots;
mod reservations;
mod reserved_nodes;
mod round;
mod runs;
mod spare;
mod sweep;
mod watches;

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};

use self::activation::PendingActivations;
pub(crate) use self::blocked::{BlockingAsk, blocking_asks};
use self::budget::{Budget, WORK_PER_STAGE};
use self::demand::{Demand, Dirty};
pub(crate) use self::locality::LocalityDelays;
use self::node_index::{NodeIndex, Offer};
pub(crate) use self::pending::borrow_delay;
use self::preempt::{Indexes, Preemptor};
use self::reserved_nodes::ReservedNodes;
use self::round::Round;
use self::sweep::Sweep;
use crate::command::{Placement, Step};
use crate::constraints::TagCounts;
use crate::format::Needs;
use crate::model::{Node, NodeKey};
use crate::{Changes, ContainerId, Partition, State};

/// For how many rounds in a row placing waits until every stale application has been read. After
/// that the others are served without them, so that no stream of changes can stop all placing.
const ROUNDS_AWAITING_ASKS: u32 = 8;
/// Most of the nodes of a large cluster are not in the processor's caches. Each step of reading them is
/// taken for so many in a row, so that the waits for memory overlap.
const NODES_PER_BATCH: usize = 32;

#[derive(Debug, Default)]
pub struct Plan {
    /// The steps must be applied, or known to have failed, before the next round is planned.
    pub steps: Vec<Step>,
    /// When to plan again even if nothing changes. It is the present if the round left work undone.
    pub alarm_ms: Option<u64>,
    /// The containers that preemption would have taken, had it not been set to observe only.
    pub would_preempt: Vec<ContainerId>,
    /// The work that the round did, in the units of [`Planner::with_budget`].
    pub work: u64,
}

/// Plans the rounds of one term, for one [`State`].
#[derive(Debug)]
pub struct Planner {
    work_per_stage: u64,
    nodes: NodeIndex,
    reserved: FxHashMap<Partition, ReservedNodes>,
    demand: Demand,
    activations: PendingActivations,
    /// What must be read from the state again.
    stale: Changes,
    /// The configuration under which the nodes were read. Another may rank them differently.
    config_version: Option<u64>,
    rounds_with_stale_asks: u32,
    dirty: Dirty,
    /// The sweep that the last round could not finish.
    sweep: Option<Sweep>,
    /// When the warning of a preemption runs out, by partition.
    kill_alarms: FxHashMap<Partition, u64>,
    preemptor: Preemptor,
}

impl Default for Planner {
    fn default() -> Self {
        Self::with_budget(WORK_PER_STAGE)
    }
}

impl Planner {
    /// A planner that does about this many lookups in each of a round's five stages.
    pub fn with_budget(work_per_stage: u64) -> Self {
        Self {
            work_per_stage,
            nodes: NodeIndex::default(),
            reserved: FxHashMap::default(),
            demand: Demand::default(),
            activations: PendingActivations::default(),
            stale: Changes { everything: true, ..Changes::default() },
            config_version: None,
            rounds_with_stale_asks: 0,
            dirty: Dirty::default(),
            sweep: None,
            kill_alarms: FxHashMap::default(),
            preemptor: Preemptor::default(),
        }
    }

    /// Plans one round. `changes` is all that `apply` has touched since the last.
    pub fn plan(&mut self, state: &State, changes: Changes, now_ms: u64) -> Plan {
        let budgets = [(); 5].map(|()| Budget::new(self.work_per_stage));
        let [for_nodes, for_asks, for_activation, for_preemption, for_placing] = &budgets;
        let mut plan = Plan::default();

        self.stale.merge(changes);
        if !state.stage().places() {
            plan.steps.extend(state.has_teardowns().then_some(Step::TearDown(Needs)));
            return plan;
        }
        let (mut changes, mut changed) = (take(&mut self.stale), Dirty::default());
        self.refresh_nodes(state, &mut changes, for_nodes, &mut changed);
        self.refresh_apps(state, &mut changes, now_ms, for_asks, &mut changed);
        let kills = self.kill_alarms.extract_if(|_, at| *at <= now_ms);
        changed.partitions.extend(kills.map(|(partition, _)| partition));

        // Applications that leave free slots under `max-parallel-apps` in other leaves too.
        let has_changed = |partition: &Partition| {
            changes.everything
                || !changes.leaves.is_empty()
                || changed.partitions.contains(partition)
        };
        self.activations.activate(state, has_changed, for_activation, &mut plan.steps);
        self.preemptor.is_armed |= !changed.partitions.is_empty();
        self.dirty.partitions.extend(changed.partitions);
        self.dirty.borrowers |= changed.borrowers;

        let is_ready = self.stale.nodes.is_empty()
            && (!self.demand.has_stale() || self.rounds_with_stale_asks > ROUNDS_AWAITING_ASKS);
        // The indexes know nothing of a preemption's steps, so those end the round.
        if is_ready && !self.preempt(state, now_ms, for_preemption, &mut plan) {
            self.place(state, now_ms, for_placing, &mut plan);
        }

        // This comes last, since the other steps were planned without it.
        plan.steps.extend(state.has_teardowns().then_some(Step::TearDown(Needs)));

        plan.alarm_ms = self.next_alarm(now_ms, !plan.steps.is_empty());
        self.stale.nodes.reserve(plan.steps.len());
        plan.steps.iter().for_each(|step| self.stale.note_step(state, step));
        plan.work = budgets.iter().map(Budget::spent).sum();
        plan
    }

    /// Takes what an entry has changed, on a replica that plans no rounds yet.
    pub fn follow(&mut self, changes: &Changes) {
        if changes.time_shifted {
            *self = Self::with_budget(self.work_per_stage);
        }
        self.stale.nodes.extend(&changes.nodes);
    }

    /// Reads as many of the nodes that have changed as a round would, and plans nothing. The first
    /// round then has only the latest changes to read, however many nodes there are.
    pub fn catch_up(&mut self, state: &State) {
        let mut changes = Changes { nodes: take(&mut self.stale.nodes), ..Changes::default() };
        let budget = Budget::new(self.work_per_stage);
        self.refresh_nodes(state, &mut changes, &budget, &mut Dirty::default());
    }

    /// Reads changed nodes from the state. Those beyond the budget go back to `self.stale`.
    fn refresh_nodes(
        &mut self,
        state: &State,
        changes: &mut Changes,
        budget: &Budget,
        changed: &mut Dirty,
    ) {
        let former = self.config_version.replace(state.config_version());
        let is_emptied =
            former != self.config_version && self.nodes.keep_orders(state.config().ranked_orders());
        if former.is_none() || is_emptied {
            changes.nodes.extend(state.stored().nodes.in_any_order().map(|(key, _)| *key));
            self.reserved.clear();
        }
        if changes.everything && !state.stored().nodes.is_empty() {
            changed.partitions.extend(state.labels().partitions());
        }
        // The index does not list a draining node, whose containers count all the same.
        changed.partitions.extend(changes.vacated.drain());

        // Sorted, so that nodes take their slots, and hence their turns, in order of registration.
        let mut keys = Vec::from_iter(changes.nodes.drain());
        keys.sort_unstable();
        self.wake_watchers(state, &keys, changes, budget);
        let mut batches = keys.chunks(NODES_PER_BATCH);
        for batch in batches.by_ref() {
            let nodes = Vec::from_iter(batch.iter().map(|key| state.node(*key)));
            let offers = Vec::from_iter(nodes.iter().map(|node| node.and_then(Offer::of)));
            for ((key, node), offer) in batch.iter().zip(nodes).zip(&offers) {
                let left = self.nodes.refresh(*key, offer.as_ref());
                self.note_node(*key, node, left, changed);
            }
            budget.spend(2 * batch.len());
            if budget.is_spent() {
                break;
            }
        }
        self.stale.nodes.extend(batches.flatten());
    }

    /// Follows up a change to a node, which may have `left` a partition.
    fn note_node(
        &mut self,
        key: NodeKey,
        node: Option<&Node>,
        left: Option<Partition>,
        changed: &mut Dirty,
    ) {
        for partition in left.iter().chain(node.map(Node::partition)) {
            if let Some(reserved) = self.reserved.get_mut(partition) {
                reserved.remove(key);
            }
            node.inspect(|node| self.demand.wake_parked(partition, node));
            changed.mark(partition);
        }
        if let Some(node) = node
            && let Some(reservation) = &node.reservation
        {
            self.reserved.entry(node.partition().clone()).or_default().insert(key, reservation);
        }
    }

    /// Marks as stale the applications whose constraints these nodes, or the changed tags, may now meet.
    fn wake_watchers(
        &mut self,
        state: &State,
        keys: &[NodeKey],
        changes: &Changes,
        budget: &Budget,
    ) {
        if self.demand.watches.is_empty() || (keys.is_empty() && changes.tags.is_empty()) {
            return;
        }
        let nodes: Vec<_> = keys.iter().filter_map(|key| state.node(*key)).collect();
        // Nothing is placed until the nodes have been read, so that keeps most of the budget.
        let share = Budget::new(budget.limit() / 4);
        let woken = self.demand.watches.woken_by(state, &nodes, &changes.tags, &share);
        woken.into_iter().for_each(|app| self.demand.mark_stale(app));
        budget.spend(share.spent() as usize);
    }

    /// Reads changed applications from the state. Those beyond the budget stay stale in the demand.
    fn refresh_apps(
        &mut self,
        state: &State,
        changes: &mut Changes,
        now: u64,
        budget: &Budget,
        changed: &mut Dirty,
    ) {
        if changes.everything {
            changes.demand.extend(state.stored().apps.in_any_order().map(|(id, _)| *id));
            changes.demand.extend(self.activations.ids());
            changes.demand.extend(self.demand.apps().map(|app| app.attempt.app));
        }
        for &app in &changes.demand {
            self.demand.mark_stale(app);
            self.activations.refresh(state, app);
        }
        self.demand.wake_due(now);
        self.demand.refresh(state, now, budget, changed);
        self.rounds_with_stale_asks = match self.demand.has_stale() {
            true => self.rounds_with_stale_asks.saturating_add(1),
            false => 0,
        };

        self.demand.mark_partitions_of(&changes.leaves, changed);
        // Such a leaf's guarantee may have passed to a sibling. After a change of tree the leaves'
        // numbers mean nothing, and every partition has been marked.
        let is_legacy = |leaf: &_| state.queues().is_legacy_auto_leaf(*leaf);
        if !changes.everything && changes.leaves.iter().any(is_legacy) {
            changed.partitions.extend(state.labels().partitions());
        }
    }

    /// Runs as much of a preemption cycle as is due. True if that reserved anything.
    fn preempt(&mut self, state: &State, now: u64, budget: &Budget, plan: &mut Plan) -> bool {
        let indexes =
            Indexes { now, demand: &self.demand, nodes: &self.nodes, reserved: &self.reserved };
        let mut steps = self.preemptor.run(state, indexes, now, budget);
        if state.settings().preemption.as_ref().is_some_and(|settings| settings.observe_only) {
            for step in steps.drain(..) {
                match step {
                    Step::Reserve { victims, .. } => plan.would_preempt.extend(victims),
                    Step::Group(group, _) => plan
                        .would_preempt
                        .extend(group.reserve.into_iter().flat_map(|it| it.victims)),
                    _ => {}
                }
            }
        }
        let reserved = !steps.is_empty();
        plan.steps.append(&mut steps);
        reserved
    }

    fn place(&mut self, state: &State, now: u64, budget: &Budget, plan: &mut Plan) {
        let paused = self.sweep.take();
        let sweep =
            paused.unwrap_or_else(|| Sweep::new(state, &self.demand, take(&mut self.dirty)));
        let mut round = Round {
            state,
            now,
            budget,
            demand: &mut self.demand,
            nodes: &mut self.nodes,
            kill_alarms: &mut self.kill_alarms,
            steps: take(&mut plan.steps),
            tags: TagCounts::default(),
            blocked_leaves: FxHashSet::default(),
            reserved: &self.reserved,
            limits: FxHashMap::default(),
            disturbed: FxHashSet::default(),
            checkpoint: None,
            gangs: Default::default(),
        };
        self.sweep = sweep.run(&mut round, &mut self.dirty);
        plan.steps = round.steps;
        // Asks that these tags kept from a rack must look again even if `apply` skips the steps.
        self.stale.tags.extend(round.tags.names().cloned());
    }

    fn next_alarm(&self, now: u64, has_steps: bool) -> Option<u64> {
        // Applying the steps calls for a round, which takes up the dirty partitions.
        let is_unfinished = (!self.dirty.is_empty() && !has_steps)
            || self.sweep.is_some()
            || !self.stale.nodes.is_empty()
            || self.demand.has_stale()
            || self.activations.is_unfinished();
        let timers = [self.preemptor.next_alarm(), self.demand.next_alarm()].into_iter().flatten();
        let kills = self.kill_alarms.values().copied();
        if is_unfinished { Some(now) } else { timers.chain(kills).min() }
    }
}

impl Changes {
    /// Marks what a step changed in the indexes, whether or not `apply` goes on to take the step.
    fn note_step(&mut self, state: &State, step: &Step) {
        match step {
            Step::Activate(attempt) => {
                self.demand.insert(attempt.app);
                self.leaves.extend(state.live_app(attempt.app).map(|app| app.leaf));
            }
            Step::Place(placement) | Step::Reserve { placement, .. } => {
                self.note_placement(placement)
            }
            Step::Unreserve { node, .. } => self.note_unreserved(state, *node),
            Step::Preempt(victim) => self.nodes.extend(state.container(*victim).map(|c| c.node)),
            Step::Group(group, _) => {
                let reserved = group.reserve.iter().map(|hold| &hold.placement);
                group.place.iter().chain(reserved).for_each(|it| self.note_placement(it));
                self.demand.extend(group.requeue.iter().map(|attempt| attempt.app));
                group.unreserve.iter().for_each(|node| self.note_unreserved(state, *node));
            }
            Step::KeepOutMasters(attempt, ..) => _ = self.demand.insert(attempt.app),
            // Runs are gathered later, from these steps.
            Step::PlaceRun(..) | Step::TearDown(_) => {}
        }
    }

    fn note_placement(&mut self, placement: &Placement) {
        self.demand.insert(placement.attempt.app);
        self.nodes.insert(placement.node);
    }

    fn note_unreserved(&mut self, state: &State, node: NodeKey) {
        let reservation = state.node(node).and_then(|node| node.reservation.as_deref());
        self.demand.extend(reservation.map(|reservation| reservation.app));
        self.nodes.insert(node);
    }
}
