//! The short way to serve a plain ask that takes any node, which most asks are.
//!
//! A pass chooses the queue, the user and the ask afresh for every container. An ask whose queue is far
//! behind its siblings wins many times running, so the pass works out how often, and places those
//! containers together. They are the very ones that it would have placed singly.

use std::cmp::Reverse;

use super::Pass;
use super::leaf::LeafPass;
use crate::Resources;
use crate::config::{AppOrder, Settings};
use crate::filter::NodeFilter;
use crate::limits::Mode;
use crate::plan::queue_order::QueueRank;
use crate::plan::round::AskRef;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Streak {
    /// The ask got at least one container.
    Placed,
    /// No node of the index has room for the ask, so searching it again is of no use.
    FoundNoRoom,
    /// The ask must be served the long way.
    DoesNotApply,
}

impl Pass<'_, '_, '_> {
    /// Serves an ask that is within its limits, and whose turn has cost `work` so far.
    pub(super) fn serve_streak(&mut self, ask: AskRef<'_>, open: &LeafPass, work: u64) -> Streak {
        let AskRef { app, committed, .. } = ask;
        if !committed.is_plain()
            || app.awaits_master()
            || open.obstacle.backfill.is_some()
            || !NodeFilter::new(self.round.state, app, committed, &self.partition).takes_any_node()
        {
            return Streak::DoesNotApply;
        }
        let goes_on = self.stays_first_in_its_leaf(ask, open) && self.stays_neediest(ask, ask.size);
        let count = if goes_on { self.turns_in_a_row(ask, open.base_limit) } else { 1 };
        match self.round.place_anywhere(self.limits, ask, count, work) {
            true => Streak::Placed,
            false => Streak::FoundNoRoom,
        }
    }

    /// Whether no grant to the ask can put another before it.
    fn stays_first_in_its_leaf(&self, ask: AskRef<'_>, open: &LeafPass) -> bool {
        self.mode == Mode::Own
            && self.round.state.queues()[ask.app.leaf].config.app_order == AppOrder::Fifo
            && !open.holds_back_a_user()
            && *ask.committed.label.first() == self.partition
    }

    /// Whether the ask's leaf would be served next, once it had `taken` more.
    fn stays_neediest(&self, ask: AskRef<'_>, taken: Resources) -> bool {
        self.round.state.queues().lineage(ask.app.leaf).all(|queue| {
            let Some(parent) = queue.parent else { return true };
            // The queues that are being served are out of their parents' heaps.
            let rival = self.children.get(&parent).and_then(|siblings| siblings.peek());
            rival.is_none_or(|Reverse(rival)| {
                QueueRank::after(self.limits, parent, queue.ix, taken) < *rival
            })
        })
    }

    /// How many containers the ask is sure to get before any other is looked at.
    fn turns_in_a_row(&self, ask: AskRef<'_>, base_limit: Resources) -> u32 {
        let (limits, leaf, user) = (&*self.limits, ask.app.leaf, ask.app.user());
        let Settings { calculator, minimum_allocation, .. } = *limits.state.settings();
        // The user limit climbs as the leaf fills, but can lose what it was rounded up by.
        let base_limit = base_limit - minimum_allocation;
        let (room, user_limit) = (limits.room(leaf), limits.user_limit(leaf, user, base_limit));
        let used = limits.user(leaf, user).used;
        let has_turn = |number: u32| {
            let taken = ask.size.times(u64::from(number) - 1);
            calculator.fits(taken + ask.size, room)
                && !calculator.exceeds(used + taken, user_limit, limits.total)
                && self.stays_neediest(ask, taken)
        };

        let pending = self.round.demand.pending(ask.app.id, ask.key);
        let wanted = pending.map_or(0, |it| it.wants_in(&self.partition));
        let (mut sure, mut most) = (1, wanted.min(self.round.steps_left() as u32));
        let mut tried = most;
        while sure < most {
            match has_turn(tried) {
                true => sure = tried,
                false => most = tried - 1,
            }
            tried = (sure + most).div_ceil(2);
        }
        sure
    }
}
