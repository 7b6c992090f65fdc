//! What becomes of an ask whose turn has come: a container, a reservation or a wait.

use super::Pass;
use super::leaf::LeafPass;
use super::streak::Streak;
use crate::limits::Mode;
use crate::model::Node;
use crate::plan::ask_index::{Group, Position};
use crate::plan::backfill::{Backfill, Turn};
use crate::plan::round::AskRef;
use crate::plan::sweep::Fallbacks;
use crate::{QueueIx, Resources};

pub(super) enum Served {
    /// The ask got a container or a reservation.
    Yes,
    /// Something particular to this ask stands in its way.
    NotThisAsk,
    NotThisSize(Resources),
    /// The leaf has no room for the ask, and later asks may not overtake.
    NotThisLeaf,
}

impl<'s> Pass<'_, 's, '_> {
    pub(super) fn serve_ask(
        &mut self,
        leaf: QueueIx,
        position: Position,
        group: &Group,
        open: &mut LeafPass,
        spent_before: u64,
    ) -> Served {
        let state = self.round.state;
        let Some(ask) = self.round.ask(position.app, position.key) else {
            return Served::NotThisAsk;
        };
        if state.cannot_grow(ask.app, ask.committed, &self.partition) {
            return self.put_off(ask);
        }
        if ask.app.gang_of(ask.committed).is_some() {
            // A gang keeps to its turn behind an ask that others may pass only on its terms.
            let has_turn = open.obstacle.backfill.is_none();
            return match has_turn && self.round.serve_gang(self.limits, self.mode, ask.app) {
                true => Served::Yes,
                false => Served::NotThisAsk,
            };
        }
        let need = self.round.need(ask.size);
        let nodes = &self.limits.committed.nodes;
        self.round.budget.spend(nodes.distinct_sizes() / 64);
        // An ask that no node could ever hold must not hold up those behind it.
        if !nodes.any_could_hold(need) || open.unplaceable.contains(&(group.user.clone(), ask.size))
        {
            return Served::NotThisSize(ask.size);
        }
        if self.mode == Mode::Own {
            if self.limits.check_fallback(ask.app).is_err()
                || self.round.is_kept_out(ask.app, &self.partition)
                || self.defer(ask, need)
            {
                return self.put_off(ask);
            }
            self.round.budget.spend(state.queues().lineage(leaf).count());
            match self.turn_of(open, ask) {
                Turn::Passes => {}
                Turn::Waits => return Served::NotThisSize(ask.size),
                Turn::Blocks => return Served::NotThisLeaf,
            }
        }

        let streak = self.serve_streak(ask, open, self.round.budget.spent() - spent_before);
        if streak == Streak::Placed {
            return Served::Yes;
        }
        let watches = &self.round.demand.watches;
        if self.mode == Mode::Own
            && watches.has_sleeper_like(ask.app.id, ask.committed, &self.partition)
        {
            self.round.demand.park(&self.partition, ask, (group, position), self.round.budget);
            return Served::NotThisAsk;
        }

        let backfill = open.obstacle.backfill.as_deref();
        let Some((found, relaxes_at, unconstrained)) = self.find_node(ask, backfill, streak) else {
            return Served::NotThisAsk;
        };
        let fits_elsewhere =
            !unconstrained && (found.is_some() || self.round.has_room_for(&self.partition, need));

        if let Some(node) = found {
            self.round.place(self.limits, ask, node);
        } else if backfill.is_some() {
            // It reserves nothing, and does not sleep: room is no longer kept once the other ask goes.
            relaxes_at.inspect(|at| self.round.demand.set_alarm(position.app, *at));
            return if unconstrained { Served::NotThisSize(ask.size) } else { Served::NotThisAsk };
        } else if (fits_elsewhere && relaxes_at.is_some()) || !self.reserve(ask) {
            relaxes_at.inspect(|at| self.round.demand.set_alarm(position.app, *at));
            // Another increase of this size may have a node that can be reserved.
            if !fits_elsewhere && ask.committed.increase().is_none() {
                return Served::NotThisSize(ask.size);
            }
            // Borrowers share one index, and the next lender may suit this ask.
            if self.mode == Mode::Borrow {
                return self.put_off(ask);
            }
            self.round.demand.park(&self.partition, ask, (group, position), self.round.budget);
            return Served::NotThisAsk;
        }
        self.limits.adjust_usage(leaf, &group.user, |usage| usage.used += ask.size);
        Served::Yes
    }

    /// Whether the leaf has room for an ask, beside what is kept for those ahead of it.
    fn turn_of(&mut self, open: &mut LeafPass, ask: AskRef<'_>) -> Turn {
        let (leaf, obstacle) = (ask.app.leaf, &mut open.obstacle);
        if let Some(backfill) = &mut obstacle.backfill {
            return backfill.turn_of(self.limits, open.base_limit, ask);
        }
        if self.limits.check_queue(leaf, ask.size).is_ok() {
            return Turn::Passes;
        }
        obstacle.backfill = Backfill::behind(self.limits, ask.app, ask.size, ask.committed.count);
        // An ask that has reserved a node cannot be starved, and needs no more kept from others.
        let pending = self.round.demand.pending(ask.app.id, ask.key);
        if pending.is_some_and(|it| it.wants_in(&self.partition) == it.count) {
            obstacle.withheld = Some(ask.size);
            self.withhold(leaf, ask.size);
        }
        if obstacle.backfill.is_some() { Turn::Waits } else { Turn::Blocks }
    }

    /// A node for the ask, or else when the ask will settle for less, and whether it takes any node.
    fn find_node(
        &mut self,
        ask: AskRef<'_>,
        backfill: Option<&Backfill>,
        streak: Streak,
    ) -> Option<(Option<&'s Node>, Option<u64>, bool)> {
        let (state, budget, need) =
            (self.round.state, self.round.budget, self.round.need(ask.size));
        let suits = |node: &Node, free: &Resources| {
            backfill.is_none_or(|it| it.leaves_room_on(state, (node, *free), need, budget))
        };
        let searched = self.searched.entry((ask.app.id, ask.key)).or_default();
        let (found, relaxes_at, unconstrained) =
            self.round.search(&self.partition, ask, |search, index| {
                let found = match streak {
                    Streak::FoundNoRoom => None,
                    _ => search.find(index, need, searched, suits).and_then(|key| state.node(key)),
                };
                let relaxes_at = if found.is_none() { search.relaxes_at() } else { None };
                (found, relaxes_at, search.filter.takes_any_node())
            })?;
        let found = match (found, relaxes_at) {
            (None, None) if !self.spare.is_empty() => {
                self.spare.take(self.round, &self.partition, ask, suits)
            }
            _ => found,
        };
        Some((found, relaxes_at, unconstrained))
    }

    /// Skips an ask for this pass only. Every later pass, in any of its partitions, looks at it again.
    fn put_off(&mut self, ask: AskRef<'_>) -> Served {
        self.round.budget.spend(ask.committed.label.partitions().len());
        self.round.demand.relist(ask.app.id, ask.key);
        Served::NotThisAsk
    }

    /// Defers an ask, and returns true, if a partition that the ask prefers to this one has room
    /// and has yet to offer that room to the ask.
    fn defer(&mut self, ask: AskRef<'_>, need: Resources) -> bool {
        let (here, id) = (&self.partition, (ask.app.id, ask.key));
        let preferred = ask.committed.label.partitions().iter().take_while(|other| *other != here);
        let Fallbacks { not_yet_passed, deferred, unfinished } = &mut *self.fallbacks;
        for other in preferred.filter(|other| self.round.has_room_for(other, need)) {
            if not_yet_passed.contains(other)
                || deferred.get(other).is_some_and(|d| d.contains(&id))
            {
                deferred.entry(here.clone()).or_default().insert(id);
                return true;
            }
            if unfinished.contains(other) {
                unfinished.insert(here.clone());
                return true;
            }
        }
        false
    }

    /// Keeps a partly free node for an ask that fits on none, so that small asks cannot starve it.
    /// The ask's other partitions may be closed to it; if not, placing it there frees the node.
    fn reserve(&mut self, ask: AskRef<'_>) -> bool {
        let need = self.round.need(ask.size);
        let Some(pending) = self.round.demand.pending(ask.app.id, ask.key) else { return false };
        let may_reserve = self.mode == Mode::Own
            && pending.reserved < pending.count
            && (pending.reserved == 0 || pending.reserved_in == self.partition)
            && self.may_reserve_more(ask);

        let step = self.round.state.settings().minimum_allocation;
        let least_free = need.zip(step, |need, step| need.min(step.max(1)));
        let node = (may_reserve && least_free != need)
            .then(|| self.round.find_reservable(&self.partition, ask, least_free));
        let Some(node) = node.flatten() else { return false };
        self.round.reserve(ask, node);
        self.reserving.insert(ask.app.leaf);
        true
    }

    /// Only a leaf's first reservation may go beyond what the partition has left after all the
    /// others, so that no leaf closes every node.
    fn may_reserve_more(&self, AskRef { app, size, .. }: AskRef<'_>) -> bool {
        let left = || self.limits.limit(app.leaf) - self.limits.queue(app.leaf).used;
        !self.reserving.contains(&app.leaf) || self.round.need(size).fits_in(&left())
    }
}
