//! A gang for which containers have been warned. None is killed unless the whole gang then fits.

use super::Gang;
use super::layout::Layout;
use super::prospect::Prospect;
use crate::ContainerId;
use crate::command::Step;
use crate::limits::Limits;
use crate::plan::preempt::Forecast;
use crate::plan::round::{AskRef, Round};

impl<'s> Round<'s, '_> {
    /// Waits out the warning and then kills, or spares every victim if that would not be enough.
    pub(super) fn review_victims(
        &mut self,
        limits: &mut Limits<'s>,
        gang: &mut Gang<'s>,
        layouts: &mut Vec<Layout<'s>>,
        present: &Prospect,
    ) {
        let state = self.state;
        let preemption = state.settings().preemption.as_ref().filter(|it| !it.observe_only);
        let cleared = self.without(gang, present, state.victims_of_gang(gang.app));
        let layout = self.first_whole(gang, layouts, &[present, &cleared]);
        self.roll_back();
        if let Some((preemption, (layout, _))) = preemption.zip(layout) {
            let reservations = self.held_nodes(gang).filter_map(|node| node.reservation.as_deref());
            let made_ms = reservations.map(|it| it.made_ms).max().unwrap_or(0);
            let due = made_ms.saturating_add(preemption.wait_before_kill_ms);
            if self.now < due {
                return self.demand.set_alarm(gang.app.id, due);
            }
            let victims = self.confirm_victims(limits, gang, &layout);
            if layout.fits_in(&self.without(gang, present, victims.iter().copied())) {
                self.disturbed.extend(self.held_nodes(gang).map(|node| node.key));
                let used = layout.members.iter().map(|(_, node)| node.key);
                used.for_each(|node| self.nodes.set_free(node, Default::default()));
                return self.steps.extend(victims.into_iter().map(Step::Preempt));
            }
        }
        gang.wait.note_withdrawal(state, self.now);
        self.let_go(gang);
    }

    fn without(
        &self,
        gang: &Gang<'s>,
        present: &Prospect,
        victims: impl Iterator<Item = ContainerId>,
    ) -> Prospect {
        let victims = victims.inspect(|_| self.budget.spend(2));
        let victims =
            victims.filter_map(|id| self.state.live_app(id.app()).zip(self.state.container(id)));
        present.without(self.state, gang, victims)
    }

    /// The warned containers that must still yield to what the layout puts on their nodes.
    fn confirm_victims(
        &mut self,
        current: &mut Limits<'s>,
        gang: &Gang<'s>,
        layout: &Layout<'s>,
    ) -> Vec<ContainerId> {
        let (state, mut confirmed) = (self.state, Vec::new());
        for partition in gang.partitions() {
            let Some(limits) = self.limits_in(current, partition) else { continue };
            let mut running = Forecast::new(limits.clone());
            let reserved =
                self.reserved.get(partition).into_iter().flat_map(|it| it.nodes_from(None));
            let reserved = reserved.filter(|key| !self.disturbed.contains(key));
            for held in reserved.filter_map(|key| state.node(key)?.reservation.as_deref()) {
                state.live_app(held.app).inspect(|app| running.remove(app, held.held()));
            }

            let used = layout.candidates.iter().filter(|it| !it.taken.is_zero());
            for candidate in used.filter(|it| it.node.partition() == partition) {
                // All that goes on one node is judged as one container.
                let ask = AskRef { size: candidate.taken, ..gang.asks[0].ask };
                let held = candidate.node.reservation.as_deref().filter(|it| it.app == gang.app.id);
                let victims = held.and_then(|it| {
                    running.confirm_victims(ask, it, 1, candidate.free, self.budget)
                });
                match victims {
                    Some(victims) => confirmed.extend(victims),
                    None => running.add(gang.app, candidate.taken),
                }
            }
        }
        confirmed
    }
}
