//! A pass's way through one leaf's asks, in their order and within their users' limits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::take;

use rustc_hash::FxHashSet;

use super::Pass;
use super::ask::Served;
use crate::plan::ask_index::{Group, LeafCursor, Members, Position};
use crate::plan::backfill::Backfill;
use crate::{Fraction, Name, QueueIx, Resources};

/// How far a pass has come in one leaf.
#[derive(Debug)]
pub(in crate::plan) enum LeafProgress {
    At(Position, Obstacle),
    Done,
    /// The leaf is done, and has room withheld for an ask of this size.
    Blocked(Resources),
}

/// What follows from the first ask for which a leaf had no room.
#[derive(Debug, Default)]
pub(in crate::plan) struct Obstacle {
    /// The ask's size, if room is withheld for it from other leaves.
    pub(super) withheld: Option<Resources>,
    /// `Some` if later asks may pass it.
    pub(super) backfill: Option<Box<Backfill>>,
}

impl Obstacle {
    fn at_the_end(&self) -> LeafProgress {
        self.withheld.map_or(LeafProgress::Done, LeafProgress::Blocked)
    }
}

/// Groups in the order of their user's share of the partition, which is kept as the bits of a float.
type ByUsersShare = BinaryHeap<Reverse<(u64, Position, Group)>>;

/// What a pass knows of a leaf that it is serving.
pub(super) struct LeafPass {
    cursor: LeafCursor,
    pub base_limit: Resources,
    /// The groups that the user limit holds back, by their user's weight. The limit
    /// climbs as the leaf fills, and frees the groups of the smallest users first.
    over_limit: BTreeMap<Fraction, ByUsersShare>,
    /// The sizes for which a user can get no node in this pass.
    pub unplaceable: FxHashSet<(Name, Resources)>,
    pub obstacle: Obstacle,
    /// The work of setting the leaf up. It is charged when the leaf is done: a round that spent its
    /// budget on setting up would advance by only one ask.
    setup: usize,
}

impl LeafPass {
    pub(super) fn holds_back_a_user(&self) -> bool {
        self.over_limit.values().any(|groups| !groups.is_empty())
    }

    /// What the next round needs in order to go on.
    pub(super) fn pause(self) -> LeafProgress {
        match self.cursor.front() {
            Some(position) => LeafProgress::At(position, self.obstacle),
            None => self.obstacle.at_the_end(),
        }
    }
}

impl Pass<'_, '_, '_> {
    pub(super) fn serve_leaf(&mut self, leaf: QueueIx) -> bool {
        let Some(mut open) = self.open_leaf(leaf) else { return false };
        let budget = self.round.budget;
        while let Some(index) = self.round.demand.index(&self.partition, self.mode)
            && let Some((position, group)) = open.cursor.next(index, self.round.demand.ranks())
        {
            let spent_before = budget.spent();
            budget.spend(2);
            let mut is_served = false;
            if self.limits.check_user(leaf, &group.user, open.base_limit).is_err() {
                let weight = self.round.state.queues()[leaf].config.user_weight(&group.user);
                let share = self.limits.dominant_share(self.limits.user(leaf, &group.user).used);
                let held_back = open.over_limit.entry(weight).or_default();
                held_back.push(Reverse((share.to_bits(), position, group)));
            } else {
                match self.serve_ask(leaf, position, &group, &mut open, spent_before) {
                    Served::Yes => {
                        is_served = true;
                        self.useful_work += budget.spent() - spent_before;
                        open.cursor.put_back(position, group);
                    }
                    Served::NotThisAsk => self.skip_ask(&mut open, position, group),
                    Served::NotThisSize(size) => {
                        open.unplaceable.insert((group.user.clone(), size));
                        if matches!(group.members, Members::OfApp(_)) {
                            self.skip_ask(&mut open, position, group);
                        }
                    }
                    Served::NotThisLeaf => break,
                }
            }
            self.is_out_of_budget = budget.is_spent();
            if is_served || self.is_out_of_budget {
                self.leaves.insert(leaf, open);
                return is_served;
            }
        }
        self.progress.insert(leaf, open.obstacle.at_the_end());
        budget.spend(open.setup);
        self.is_out_of_budget = budget.is_spent();
        false
    }

    /// The leaf's part of the pass, brought up to date with its user limit. `None` if the leaf is out.
    fn open_leaf(&mut self, leaf: QueueIx) -> Option<Box<LeafPass>> {
        if let Some(mut open) = self.leaves.remove(&leaf) {
            let base_limit = self.limits.base_user_limit(leaf, self.mode);
            if open.base_limit != base_limit {
                open.base_limit = base_limit;
                self.release_groups_within_limit(&mut open);
            }
            return Some(open);
        }
        let (resume_at, obstacle) = match self.progress.get_mut(&leaf) {
            None => (None, Obstacle::default()),
            Some(LeafProgress::At(position, obstacle)) => (Some(*position), take(obstacle)),
            Some(LeafProgress::Done) => return None,
            Some(&mut LeafProgress::Blocked(size)) => {
                self.withhold(leaf, size);
                return None;
            }
        };
        obstacle.withheld.inspect(|size| self.withhold(leaf, *size));
        let index = self.round.demand.index(&self.partition, self.mode)?;
        let cursor = index.cursor(leaf, resume_at, self.round.demand.ranks());
        Some(Box::new(LeafPass {
            setup: cursor.groups() + self.round.state.accounting().leaf_users(leaf).len(),
            cursor,
            base_limit: self.limits.base_user_limit(leaf, self.mode),
            over_limit: BTreeMap::new(),
            unplaceable: FxHashSet::default(),
            obstacle,
        }))
    }

    fn release_groups_within_limit(&self, open: &mut LeafPass) {
        self.round.budget.spend(open.over_limit.len());
        for (weight, held_back) in &mut open.over_limit {
            let limit = self.limits.weighted_limit(open.base_limit, *weight);
            let limit = self.limits.dominant_share(limit).to_bits();
            while held_back.peek().is_some_and(|Reverse((share, ..))| *share <= limit)
                && let Some(Reverse((_, position, group))) = held_back.pop()
            {
                open.cursor.put_back(position, group);
            }
        }
    }

    fn skip_ask(&self, open: &mut LeafPass, position: Position, group: Group) {
        if let Some(index) = self.round.demand.index(&self.partition, self.mode) {
            open.cursor.skip_ask(index, position, group);
        }
    }

    /// Keeps the leaf's room from other leaves. A second pass finds the room already withheld.
    pub(super) fn withhold(&mut self, leaf: QueueIx, size: Resources) {
        if self.round.blocked_leaves.insert((self.partition.clone(), leaf)) {
            self.limits.withhold(leaf, size);
        }
    }
}
