//! Tending the reservations of a partition, before anything else is placed there.

use std::collections::BTreeSet;

use super::round::{Claim, Round};
use crate::command::Step;
use crate::limits::Tally;
use crate::model::{Node, NodeKey, Reservation};
use crate::{Name, QueueIx, Resources, State};

impl<'s> Round<'s, '_> {
    /// Fulfils, moves or drops each reservation. Returns when the next warning runs out.
    pub(super) fn tend_reservations(
        &mut self,
        tally: &mut Tally<'s>,
        reserved: &BTreeSet<NodeKey>,
    ) -> Option<u64> {
        let state = self.state;
        let reservations = || {
            let nodes = reserved.iter().filter_map(|key| state.node(*key));
            nodes.filter_map(|node| Some((node, node.reservation.as_ref()?)))
        };
        // Maximums are judged on containers alone here: preemption reserves before it frees.
        let mut running = tally.clone();
        reservations().for_each(|(_, reservation)| running.discount(state, reservation));

        let mut alarm = None::<u64>;
        for (node, reservation) in reservations() {
            if self.is_full() {
                break;
            }
            let due = self.tend(tally, &mut running, node, reservation);
            alarm = [alarm, due].into_iter().flatten().min();
        }
        alarm
    }

    fn tend(
        &mut self,
        tally: &mut Tally<'s>,
        running: &mut Tally<'s>,
        node: &'s Node,
        reservation: &Reservation,
    ) -> Option<u64> {
        let state = self.state;
        let app = state.live_app(reservation.app)?;
        let claim = Claim { app, key: reservation.key, size: reservation.size };
        let (need, partition) = (self.need(claim.size), node.partition());
        let preemption = state.settings().preemption.as_ref().filter(|p| !p.observe_only);

        let (mut left, mut free) = (reservation.count, node.free());
        while left > 0 && running.beyond_maximum(state, app.leaf, claim.size).is_zero() {
            let wish = self.demand.wish(app.id, claim.key).filter(|wish| wish.ask.count > 0);
            let still_suits = wish.is_some_and(|wish| wish.ask.level(node).is_some())
                && !node.is_in(state.blacklist(app))
                && state.queues()[app.leaf].config.access.allows(partition);
            if !still_suits {
                self.unreserve(claim, node.key, left);
                return None;
            }
            if need.fits_in(&free) {
                free -= claim.size;
                self.count_off_reserved(claim, 1);
                self.place(tally, claim, node);
            } else if let Some(other) = self.find_room_elsewhere(claim, node) {
                self.unreserve(claim, node.key, 1);
                self.place(tally, claim, other);
            } else {
                break;
            }
            running.pencil(app.leaf, app.user(), |usage| usage.used += claim.size);
            left -= 1;
        }
        if left == 0 {
            return None;
        }

        match preemption {
            Some(preemption) if !reservation.victims.is_empty() => {
                let due = reservation.made_ms.saturating_add(preemption.wait_before_kill_ms);
                if self.now < due {
                    return Some(due);
                }
                if !self.kill_victims(running, claim, reservation, left, free) {
                    self.unreserve(claim, node.key, left);
                }
            }
            _ if !reservation.victims.is_empty()
                || !running.beyond_maximum(state, app.leaf, claim.size).is_zero() =>
            {
                self.unreserve(claim, node.key, left);
            }
            _ => self.move_closer(claim, node, free),
        }
        None
    }

    fn find_room_elsewhere(&mut self, claim: Claim<'_>, reserved: &Node) -> Option<&'s Node> {
        if !self.state.settings().reservations_look_elsewhere {
            return None;
        }
        let need = self.need(claim.size);
        let (found, relaxes_at) = self.search(reserved.partition(), claim, |search, index| {
            (search.find(index, need, &mut Name::default(), |_| true), search.relaxes_at())
        })?;
        relaxes_at.inspect(|at| self.demand.set_alarm(claim.app.id, *at));
        self.state.node(found?)
    }

    /// Moves one reserved container to a node that is strictly nearer to holding it, if there is one.
    fn move_closer(&mut self, claim: Claim<'_>, node: &Node, free: Resources) {
        let need = self.need(claim.size);
        let nearer = need.zip(free, |need, free| need.min(free + 1));
        if let Some(better) = self.find_reservable(node.partition(), claim, nearer) {
            self.unreserve(claim, node.key, 1);
            self.reserve(claim, better);
        }
    }

    /// Kills as few of the victims as will do. Other containers may have ended since they were chosen.
    /// False, with none killed, if not even all of them would make way for `count` containers.
    fn kill_victims(
        &mut self,
        running: &mut Tally<'s>,
        claim: Claim<'_>,
        reservation: &Reservation,
        count: u32,
        mut free: Resources,
    ) -> bool {
        let (state, wanted) = (self.state, claim.size.times(count.into()));
        let victims = reservation
            .victims
            .iter()
            .filter_map(|id| Some((*id, state.live_app(id.app())?, state.container(*id)?)));
        let mut victims: Vec<_> = victims.collect();
        for (_, owner, container) in &victims {
            free += container.size;
            running.pencil(owner.leaf, owner.user(), |usage| usage.used -= container.size);
        }
        let has_way = |running: &Tally<'_>, free: Resources| {
            state.settings().calculator.fits(wanted, free)
                && running.beyond_maximum(state, claim.app.leaf, wanted).is_zero()
        };
        let is_worthwhile = has_way(running, free);

        // Try to spare each in turn, AMs and the oldest first.
        victims
            .sort_by_key(|(id, _, container)| (!container.is_master(), container.granted_ms, *id));
        for (id, owner, container) in victims {
            running.pencil(owner.leaf, owner.user(), |usage| usage.used += container.size);
            if !is_worthwhile || has_way(running, free - container.size) {
                free -= container.size;
            } else {
                running.pencil(owner.leaf, owner.user(), |usage| usage.used -= container.size);
                self.steps.push(Step::Preempt(id));
            }
        }
        is_worthwhile
    }
}

impl Tally<'_> {
    /// Pencils a reservation out of the books.
    pub(super) fn discount(&mut self, state: &State, reservation: &Reservation) {
        if let Some(app) = state.live_app(reservation.app) {
            self.pencil(app.leaf, app.user(), |usage| usage.used -= reservation.held());
        }
    }

    /// By how much `more` would take the leaf, or a queue above it, past its maximum.
    pub(super) fn beyond_maximum(
        &self,
        state: &State,
        leaf: QueueIx,
        more: Resources,
    ) -> Resources {
        let below_root = state.queues().lineage(leaf).filter(|queue| queue.parent.is_some());
        let excess = below_root.map(|queue| {
            let room = self.entitlement(queue.ix).maximum - self.queue(queue.ix).used;
            state.settings().calculator.counted(more) - room
        });
        excess.fold(Resources::ZERO, Resources::most)
    }
}
