//! The decisions of one round, and their effect on the planner's working copies.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::checkpoint::Checkpoint;
use super::demand::Demand;
use super::gang::GangsInRound;
use super::locality::{Search, Searched};
use super::node_index::NodeIndex;
use super::reserved_nodes::ReservedNodes;
use crate::command::{Placement, Step};
use crate::config::NodeOrder;
use crate::constraints::TagCounts;
use crate::filter::NodeFilter;
use crate::limits::Limits;
use crate::model::{App, Ask, AskKey, Node, NodeKey};
use crate::{AppId, Partition, QueueIx, Resources, State, bounds};

pub(super) struct Round<'s, 'p> {
    pub state: &'s State,
    pub now: u64,
    pub budget: &'p Budget,
    pub demand: &'p mut Demand,
    pub nodes: &'p mut NodeIndex,
    /// When the warning of a preemption runs out, by partition.
    pub kill_alarms: &'p mut FxHashMap<Partition, u64>,
    pub steps: Vec<Step>,
    /// The allocation tags of the containers that `steps` place.
    pub tags: TagCounts,
    /// The leaves that had no room for their next ask, and so have had room withheld for it.
    pub blocked_leaves: FxHashSet<(Partition, QueueIx)>,
    pub reserved: &'p FxHashMap<Partition, ReservedNodes>,
    /// The limits of the partitions that the round has visited, but for the one that it is in.
    pub limits: FxHashMap<Partition, Limits<'s>>,
    /// The nodes whose reservations are no longer as the state has them.
    pub disturbed: FxHashSet<NodeKey>,
    pub checkpoint: Option<Checkpoint>,
    pub gangs: GangsInRound,
}

/// One ask of one application.
#[derive(Clone, Copy)]
pub(super) struct AskRef<'s> {
    pub app: &'s App,
    pub key: AskKey,
    pub size: Resources,
    /// The ask as the state has it, without the grants of the round under way.
    pub committed: &'s Ask,
}

impl<'s> AskRef<'s> {
    pub(super) fn of(state: &'s State, app: AppId, key: AskKey) -> Option<Self> {
        let app = state.live_app(app)?;
        let committed = app.attempt.asks.get(&key)?;
        Some(Self { app, key, size: committed.size, committed })
    }

    pub(super) fn on(&self, node: &Node) -> Placement {
        self.at(node.key, node.partition())
    }

    fn at(&self, node: NodeKey, partition: &Partition) -> Placement {
        let Self { app, key, size, .. } = *self;
        Placement { attempt: app.attempt.id(), key, size, node, partition: partition.clone() }
    }
}

impl<'s, 'p> Round<'s, 'p> {
    pub(super) fn is_full(&self) -> bool {
        self.steps_left() == 0
    }

    pub(super) fn steps_left(&self) -> usize {
        bounds::STEPS_PER_ROUND.saturating_sub(self.steps.len() + self.gangs.containers)
    }

    /// The part of a size that a node must have free.
    pub(super) fn need(&self, size: Resources) -> Resources {
        self.state.settings().calculator.counted(size)
    }

    /// An ask that may be served: `None` if the ask is gone or the planner's copy of it is stale.
    pub(super) fn ask(&self, app: AppId, key: AskKey) -> Option<AskRef<'s>> {
        AskRef::of(self.state, app, key).filter(|_| !self.demand.is_stale(app))
    }

    /// A partition's reserved nodes, if it has any.
    pub(super) fn reserved_in(&self, partition: &Partition) -> Option<&'p ReservedNodes> {
        self.reserved.get(partition).filter(|nodes| !nodes.is_empty())
    }

    pub(super) fn has_room_for(&self, partition: &Partition, need: Resources) -> bool {
        self.nodes.has_room_for(partition, need, self.budget)
    }

    /// Whether any node of the partition has room for a container of the least size.
    pub(super) fn has_room(&self, partition: &Partition) -> bool {
        self.has_room_for(partition, self.need(self.state.settings().minimum_allocation))
    }

    /// The limits of any partition, given those of the one that the round is in.
    pub(super) fn limits_in<'a>(
        &'a mut self,
        current: &'a mut Limits<'s>,
        partition: &Partition,
    ) -> Option<&'a mut Limits<'s>> {
        if *partition == current.partition {
            return Some(current);
        }
        if !self.limits.contains_key(partition) {
            self.limits.insert(partition.clone(), self.state.limits(partition)?);
        }
        self.limits.get_mut(partition)
    }

    /// Runs `look` with a search for the ask, if the ask is still pending.
    pub(super) fn search<T>(
        &mut self,
        partition: &Partition,
        ask: AskRef<'_>,
        look: impl FnOnce(&Search<'_>, &mut NodeIndex) -> T,
    ) -> Option<T> {
        let pending = self.demand.pending(ask.app.id, ask.key)?;
        let search = Search {
            state: self.state,
            filter: NodeFilter::new(self.state, ask.app, pending.current(ask.committed), partition)
                .after(&self.tags),
            order: self.state.node_order(ask.app, partition),
            // A gang cannot hold out for better nodes one container at a time.
            local_since: ask.app.gang_of(ask.committed).map_or(pending.local_since, |_| 0),
            budget: self.budget,
            now: self.now,
        };
        Some(look(&search, self.nodes))
    }

    /// A node that has `need` free now, and that could hold the ask once the node's tasks have ended.
    pub(super) fn find_reservable(
        &mut self,
        partition: &Partition,
        ask: AskRef<'_>,
        need: Resources,
    ) -> Option<&'s Node> {
        let (state, budget, whole) = (self.state, self.budget, self.need(ask.size));
        let growing = ask.committed.increase().map(|increase| increase.container);
        // An AM stays until its application ends, which may be the very one that is waiting.
        let could_hold = |node: &Node, _: &Resources| {
            let ids = node.containers.in_any_order().iter().inspect(|_| budget.spend(1));
            let containers = ids.filter_map(|id| Some((*id, state.container(*id)?)));
            let staying = containers.filter(|(id, c)| c.is_master() || Some(*id) == growing);
            whole.fits_in(&node.total)
                && whole.fits_in(&(node.total - staying.map(|(_, c)| c.size()).sum()))
        };
        let found = self.search(partition, ask, |search, index| {
            // Packing would pick the node that is furthest from holding the ask.
            let search = Search { order: NodeOrder::InTurn, ..*search };
            search.find(index, need, &mut Searched::default(), could_hold)
        });
        state.node(found??)
    }

    /// Places one container. The caller adds it to the limits, unless a reservation already counts there.
    pub(super) fn place(&mut self, limits: &mut Limits<'_>, ask: AskRef<'_>, node: &Node) {
        if node.reservation.is_some() {
            self.disturbed.insert(node.key);
        }
        if limits.is_fallback_for(ask.app) {
            limits.adjust_usage(ask.app.leaf, ask.app.user(), |usage| usage.am_used += ask.size);
        }
        if self.take_room(ask, node) {
            limits.stop_asking(ask.app.leaf, ask.app.user());
        }
    }

    /// Places up to `most` containers of a plain ask, and adds them to the limits. Each after the first
    /// costs `work`. False if no node has room.
    pub(super) fn place_anywhere(
        &mut self,
        limits: &mut Limits<'_>,
        ask: AskRef<'_>,
        most: u32,
        work: u64,
    ) -> bool {
        let (AskRef { app, key, size, .. }, partition) = (ask, &limits.partition);
        let (need, order) = (self.need(size), self.state.node_order(app, partition));
        let Some(nodes) = self.nodes.partition(partition) else { return false };
        let mut placed = 0;
        while let Some(node) = nodes.take_any(need, size, order, self.budget) {
            self.steps.push(Step::Place(ask.at(node, partition)));
            placed += 1;
            if placed == most || self.budget.is_spent() {
                break;
            }
            self.budget.spend(work as usize);
        }
        if placed == 0 {
            return false;
        }
        self.demand.edit(app.id, key, |pending| pending.take_in(partition, placed, self.now));
        if self.demand.count_grants(self.state, ask, placed, self.budget) {
            limits.stop_asking(app.leaf, app.user());
        }
        limits.adjust_usage(app.leaf, app.user(), |usage| usage.used += size.times(placed.into()));
        true
    }

    /// The part of a placement that leaves the limits alone, and that a checkpoint can undo. True if
    /// the application now wants nothing more.
    pub(super) fn take_room(&mut self, ask: AskRef<'_>, node: &Node) -> bool {
        self.save(ask, node.key);
        self.steps.push(Step::Place(ask.on(node)));
        if let Some(tags) = ask.committed.tags() {
            self.budget.spend(4 * tags.len());
            self.tags.add(ask.app.id, tags, node);
        }
        self.nodes.take(node.key, ask.size);
        self.demand.grant(self.state, ask, node, self.now, self.budget)
    }

    pub(super) fn reserve(&mut self, ask: AskRef<'_>, node: &Node) {
        self.steps.push(Step::Reserve {
            placement: ask.on(node),
            count: 1,
            victims: BTreeSet::new(),
        });
        self.nodes.set_free(node.key, Resources::ZERO);
        self.disturbed.insert(node.key);
        self.demand.edit(ask.app.id, ask.key, |pending| {
            pending.reserved += 1;
            pending.reserved_in = node.partition().clone();
        });
    }

    pub(super) fn unreserve(&mut self, ask: AskRef<'_>, node: NodeKey, count: u32) {
        self.steps.push(Step::Unreserve { node, count });
        self.disturbed.insert(node);
        self.lower_reserved(ask, count);
    }

    pub(super) fn lower_reserved(&mut self, ask: AskRef<'_>, count: u32) {
        self.demand.edit(ask.app.id, ask.key, |pending| {
            pending.reserved = pending.reserved.saturating_sub(count);
        });
    }
}
