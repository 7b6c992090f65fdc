//! Room kept on a node for one ask, and the containers marked to make it.

use std::collections::BTreeSet;

use crate::command::Placement;
use crate::model::{AskKey, Node, NodeKey, Reservation, Reserved};
use crate::state::accounting::Sign;
use crate::{AppId, ContainerId, Resources, State};

impl State {
    /// Reserves a node that has no reservation. The placement has been checked.
    pub(super) fn reserve(
        &mut self,
        placement: &Placement,
        count: u32,
        mut victims: BTreeSet<ContainerId>,
    ) {
        let Some(app) = self.stored.apps.get_mut(&placement.attempt.app) else { return };
        let Some(node) = self.stored.nodes.get_mut(&placement.node) else { return };
        victims.retain(|victim| node.containers.contains(victim));
        let reservation = Reservation {
            app: app.id,
            key: placement.key,
            size: placement.size,
            count,
            victims: victims.clone(),
            made_ms: self.stored.now_ms,
        };
        self.accounting.account_used(app, node.partition(), reservation.held(), Sign::Plus);
        app.reserved.entry(placement.key).or_default().add(node.key, count);
        self.accounting.change_room(node, |node| node.reservation = Some(reservation.into()));
        self.changes.nodes.insert(node.key);
        self.changes.demand.insert(app.id);
        self.warn(placement.node, victims);
    }

    /// The room on a reserved node that other asks may have, since the reservation will never need
    /// it. That is none unless the reservation lacks only a named resource.
    pub(crate) fn spare_room(&self, node: &Node) -> Resources {
        let plain =
            node.reservation.as_deref().filter(|it| it.victims.is_empty() && self.level() >= 3);
        let for_named = plain.filter(|reservation| reservation.size.has_named());
        for_named.map_or(Resources::ZERO, |reservation| node.free() - reservation.held())
    }

    pub(super) fn unreserve(&mut self, key: NodeKey) {
        self.shrink_reservation(key, u32::MAX);
    }

    /// Lowers a reservation's count. At zero the node is free again and the victims are spared.
    pub(super) fn shrink_reservation(&mut self, key: NodeKey, by: u32) {
        let Some(node) = self.stored.nodes.get_mut(&key) else { return };
        let Some(reservation) = &node.reservation else { return };
        let Some(app) = self.stored.apps.get_mut(&reservation.app) else { return };
        let by = by.min(reservation.count);
        let left = reservation.count - by;
        if let Some(reserved) = app.reserved.get_mut(&reservation.key) {
            reserved.containers = reserved.containers.saturating_sub(by);
            if left == 0 && reserved.nodes.remove(&key) && reserved.nodes.is_empty() {
                app.reserved.remove(&reservation.key);
            }
        }
        let freed = reservation.size.times(by.into());
        self.accounting.account_used(app, &node.label.partition, freed, Sign::Minus);
        self.changes.nodes.insert(key);
        self.changes.demand.insert(app.id);
        let ended = self.accounting.change_room(node, |node| {
            node.reservation.as_mut()?.count = left;
            node.reservation.take_if(|_| left == 0)
        });
        if let Some(ended) = ended {
            self.warn(key, ended.victims);
        }
    }

    /// Keeps room for at most `keep` containers of an ask, on the nodes that registered first.
    pub(super) fn trim_reservations(&mut self, app: AppId, ask: AskKey, keep: u32) {
        let reserved = self.reserved_for(app, ask).map_or(0, |held| held.containers);
        let mut excess = reserved.saturating_sub(keep);
        let surplus = self.reservations_of(app, ask).rev().map_while(|(node, count)| {
            let by = count.min(excess);
            excess -= by;
            (by > 0).then_some((node, by))
        });
        for (node, by) in surplus.collect::<Vec<_>>() {
            self.shrink_reservation(node, by);
        }
    }

    pub(super) fn reserved_for(&self, app: AppId, ask: AskKey) -> Option<&Reserved> {
        self.live_app(app)?.reserved.get(&ask)
    }

    /// The nodes reserved for an ask, each with its count of containers.
    pub(crate) fn reservations_of(
        &self,
        app: AppId,
        ask: AskKey,
    ) -> impl DoubleEndedIterator<Item = (NodeKey, u32)> {
        let nodes = self.reserved_for(app, ask).into_iter().flat_map(|held| &held.nodes);
        nodes.filter_map(|&key| Some((key, self.node(key)?.reservation.as_deref()?.count)))
    }

    /// Has AMs told whether these containers of a node are to be killed, which may have changed.
    pub(super) fn warn(&mut self, node: NodeKey, victims: impl IntoIterator<Item = ContainerId>) {
        let Some(node) = self.stored.nodes.get(&node) else { return };
        for victim in victims {
            let Some(app) = self.stored.apps.get_mut(&victim.app()) else { continue };
            if node.has_doomed(&victim) {
                app.doomed.insert(victim);
            } else {
                app.doomed.remove(&victim);
            }
            app.attempt.mailbox.warnings_changed = true;
            self.changes.news.insert(app.id);
        }
    }
}
