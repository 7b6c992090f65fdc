//! One pass over a partition: down the queue tree to the neediest leaf, one container at a time.
//!
//! This module chooses the leaf, [`leaf`] the ask, [`ask`] what becomes of it, and [`streak`] is
//! the short way for the most common kind.

mod ask;
mod leaf;
mod streak;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::leaf::LeafPass;
pub(super) use self::leaf::LeafProgress;
use super::locality::Searched;
use super::queue_order::QueueRank;
use super::reserved_nodes::ReservedNodes;
use super::round::Round;
use super::spare::SpareRoom;
use super::sweep::Fallbacks;
use crate::limits::{Limits, Mode};
use crate::model::AskKey;
use crate::{AppId, Partition, QueueIx};

pub(super) enum PassEnd {
    Finished,
    /// The budget went mostly on asks that could not be placed. The next round must skip those.
    Paused(FxHashMap<QueueIx, LeafProgress>),
    /// The round is full, or its budget went mostly on placing. Other partitions get their turn, and
    /// then this one starts again from the top, where the neediest queue is.
    Yielded,
}

pub(super) struct Pass<'a, 's, 'p> {
    round: &'a mut Round<'s, 'p>,
    limits: &'a mut Limits<'s>,
    fallbacks: &'a mut Fallbacks,
    partition: Partition,
    mode: Mode,
    /// For each parent, its children that still have demand.
    children: FxHashMap<QueueIx, BinaryHeap<Reverse<QueueRank>>>,
    leaves: FxHashMap<QueueIx, Box<LeafPass>>,
    /// The progress of the leaves that are not in `leaves`, from this round or an earlier one.
    progress: FxHashMap<QueueIx, LeafProgress>,
    searched: FxHashMap<(AppId, AskKey), Searched>,
    spare: SpareRoom<'s>,
    /// The leaves that hold reservations here.
    reserving: FxHashSet<QueueIx>,
    /// The work that led to a container or a reservation.
    useful_work: u64,
    is_out_of_budget: bool,
}

impl<'a, 's, 'p> Pass<'a, 's, 'p> {
    pub(super) fn run(
        round: &'a mut Round<'s, 'p>,
        limits: &'a mut Limits<'s>,
        fallbacks: &'a mut Fallbacks,
        mode: Mode,
        progress: FxHashMap<QueueIx, LeafProgress>,
    ) -> PassEnd {
        let reserved = round.reserved_in(&limits.partition).filter(|_| mode == Mode::Own);
        let holders = reserved.into_iter().flat_map(ReservedNodes::by_app);
        let mut pass = Self {
            spare: reserved.map(|nodes| SpareRoom::of(round, nodes)).unwrap_or_default(),
            reserving: holders
                .filter_map(|(app, _)| Some(round.state.live_app(app)?.leaf))
                .collect(),
            partition: limits.partition.clone(),
            round,
            limits,
            fallbacks,
            mode,
            children: FxHashMap::default(),
            leaves: FxHashMap::default(),
            progress,
            searched: FxHashMap::default(),
            useful_work: 0,
            is_out_of_budget: false,
        };
        pass.round.budget.spend(1);
        if !pass.has_room() {
            return PassEnd::Finished;
        }
        let entered = pass.enter_queues_with_demand();
        while !pass.round.is_full() && pass.serve_queue(QueueIx::ROOT) && pass.has_room() {}
        pass.round.budget.spend(2 * entered);

        if pass.round.is_full() {
            return PassEnd::Yielded;
        }
        if !pass.is_out_of_budget {
            return PassEnd::Finished;
        }
        if pass.useful_work > pass.round.budget.limit() / 2 {
            return PassEnd::Yielded;
        }
        pass.progress.extend(pass.leaves.into_iter().map(|(leaf, open)| (leaf, open.pause())));
        PassEnd::Paused(pass.progress)
    }

    fn has_room(&self) -> bool {
        self.round.has_room(&self.partition)
            || self.round.demand.has_slight_increases()
            || !self.spare.is_empty()
    }

    /// Enters each leaf that has asks, and the queues above it. Returns how many queues that is.
    fn enter_queues_with_demand(&mut self) -> usize {
        let tree = self.round.state.queues();
        let Some(index) = self.round.demand.index(&self.partition, self.mode) else { return 0 };
        // A stale application may be listed under a number that no longer names a leaf.
        let leaves = index.leaves().filter_map(|leaf| tree.get(leaf)).filter(|queue| {
            queue.is_leaf
                && (self.mode == Mode::Borrow || queue.config.access.allows(&self.partition))
                && !matches!(self.progress.get(&queue.ix), Some(LeafProgress::Done))
        });
        let mut entered = 0;
        for leaf in leaves.collect::<Vec<_>>() {
            for queue in tree.lineage(leaf.ix) {
                let Some(parent) = queue.parent else { break };
                let parent_is_entered = self.children.contains_key(&parent);
                self.enter(parent, queue.ix);
                entered += 1;
                if parent_is_entered {
                    break;
                }
            }
        }
        entered
    }

    fn enter(&mut self, parent: QueueIx, queue: QueueIx) {
        let rank = QueueRank::of(self.limits, parent, queue);
        self.children.entry(parent).or_default().push(Reverse(rank));
    }

    /// Serves one ask in or below `queue`. If none can be, the queue is out for the rest of the pass.
    fn serve_queue(&mut self, queue: QueueIx) -> bool {
        if self.round.state.queues()[queue].is_leaf {
            return self.serve_leaf(queue);
        }
        while !self.is_out_of_budget
            && let Some(Reverse(child)) = self.children.get_mut(&queue).and_then(BinaryHeap::pop)
        {
            if self.serve_queue(child.queue) {
                let siblings = self.children.entry(queue).or_default();
                // A child without a rival has no need of its new rank.
                let rank = match siblings.is_empty() {
                    true => child,
                    false => QueueRank::of(self.limits, queue, child.queue),
                };
                siblings.push(Reverse(rank));
                return true;
            }
        }
        false
    }
}
