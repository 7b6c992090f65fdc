//! Turning what has been decided for a gang into steps.
//!
//! The round's limits and index are told of the room that a step takes, and not of the room that it
//! gives back. The next round finds that in the state.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::Gang;
use super::layout::Layout;
use super::prospect::Prospect;
use crate::command::{Group, Hold, Step};
use crate::format::Needs;
use crate::limits::Limits;
use crate::model::{Node, NodeKey};
use crate::plan::round::Round;
use crate::{AttemptId, Partition, Resources};

impl<'s> Round<'s, '_> {
    /// Keeps the layout that is in place under the checkpoint. Always true.
    pub(super) fn start(
        &mut self,
        limits: &mut Limits<'s>,
        gang: &Gang<'s>,
        layout: &Layout<'s>,
        requeue: Vec<AttemptId>,
    ) -> bool {
        self.commit();
        self.set_keeps_out(gang, false);
        let place = layout.members.iter().map(|(ask, node)| ask.on(node)).collect();
        let nodes = layout.members.iter().map(|(_, node)| *node).chain(self.held_nodes(gang));
        let reserved = nodes.filter(|node| node.reservation.is_some()).map(|node| node.key);
        let unreserve = Vec::from_iter(BTreeSet::from_iter(reserved));
        for (ask, node) in &layout.members {
            self.charge(limits, gang, node.partition(), ask.size);
        }
        if self.demand.end_gang(gang.app.id) {
            limits.stop_asking(gang.app.leaf, gang.app.user());
        }
        requeue.iter().for_each(|attempt| self.demand.mark_stale(attempt.app));
        self.push_group(Group { unreserve, requeue, place, reserve: Vec::new() });
        true
    }

    /// Has the gang hold the layout's nodes, and no others. Under a cap it holds only what takes it
    /// past the cap, which is enough to stop what comes after it there.
    pub(super) fn hold(
        &mut self,
        limits: &mut Limits<'s>,
        gang: &Gang<'s>,
        layout: &Layout<'s>,
        present: &Prospect,
    ) {
        self.set_keeps_out(gang, false);
        let mut holds = BTreeMap::<NodeKey, Hold>::new();
        let mut taken = FxHashMap::<&Partition, Resources>::default();
        for (ask, node) in &layout.members {
            let taken = taken.entry(node.partition()).or_default();
            if !present.room_in(node.partition()).is_some_and(|room| taken.fits_in(&room)) {
                continue;
            }
            *taken += self.need(ask.size);
            // A reservation names one ask, and keeps the whole node for the gang's others too.
            let empty = || Hold { placement: ask.on(node), count: 0, victims: BTreeSet::new() };
            let hold = holds.entry(node.key).or_insert_with(empty);
            hold.count += u32::from(hold.placement.key == ask.key);
        }

        let mut unreserve = Vec::new();
        for node in self.held_nodes(gang) {
            let held = node.reservation.as_deref().map(|it| (it.key, it.count));
            match holds.get(&node.key).map(|it| (it.placement.key, it.count)) {
                wanted if wanted == held => _ = holds.remove(&node.key),
                Some(_) => {}
                None => unreserve.push(node.key),
            }
        }
        for node in holds.keys().filter_map(|key| self.state.node(*key)) {
            unreserve.extend(node.reservation.as_deref().map(|_| node.key));
        }
        for Hold { placement, count, .. } in holds.values() {
            self.nodes.set_free(placement.node, Resources::ZERO);
            self.charge(limits, gang, &placement.partition, placement.size.times((*count).into()));
        }
        let reserve = holds.into_values().collect();
        self.push_group(Group { unreserve, reserve, ..Group::default() });
    }

    pub(super) fn keep_out_masters(&mut self, gang: &Gang<'s>) {
        self.give_up_nodes(gang);
        self.set_keeps_out(gang, true);
    }

    /// Has the gang hold up nobody.
    pub(super) fn let_go(&mut self, gang: &mut Gang<'s>) {
        self.give_up_nodes(gang);
        self.set_keeps_out(gang, false);
        gang.wait.let_go();
    }

    /// The nodes that the state has reserved for any gang of the application's.
    pub(super) fn held_nodes(&self, gang: &Gang<'s>) -> impl Iterator<Item = &'s Node> + use<'s> {
        self.state.held_for_gang(gang.app)
    }

    fn give_up_nodes(&mut self, gang: &Gang<'s>) {
        let unreserve = self.held_nodes(gang).map(|node| node.key).collect();
        self.push_group(Group { unreserve, ..Group::default() });
    }

    fn set_keeps_out(&mut self, gang: &Gang<'s>, keeps_out: bool) {
        if self.state.keeps_out_masters(gang.app.id) != keeps_out {
            self.steps.push(Step::KeepOutMasters(gang.app.attempt.id(), keeps_out, Needs));
            self.gangs.keepers.extend(keeps_out.then_some(gang.app.id));
        }
    }

    fn charge(
        &mut self,
        current: &mut Limits<'s>,
        gang: &Gang<'s>,
        at: &Partition,
        size: Resources,
    ) {
        if let Some(limits) = self.limits_in(current, at) {
            limits.adjust_usage(gang.app.leaf, gang.app.user(), |usage| usage.used += size);
        }
    }

    fn push_group(&mut self, group: Group) {
        if group != Group::default() {
            let reserved = group.reserve.iter().map(|hold| hold.placement.node);
            self.disturbed.extend(reserved.chain(group.unreserve.iter().copied()));
            self.gangs.containers += group.place.len() + group.reserve.len();
            self.steps.push(Step::Group(group.into(), Needs));
        }
    }
}
