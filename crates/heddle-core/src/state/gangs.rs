//! What gangs hold while they wait.

use std::collections::{BTreeMap, BTreeSet};

use super::accounting::NodeShape;
use crate::model::{App, Ask, AskKey, Node, WaitingGang};
use crate::{AppId, ContainerId, Name, Partition, Resources, State};

impl State {
    /// The nodes that are reserved for any gang of the application's.
    pub fn held_for_gang<'s>(&'s self, app: &'s App) -> impl Iterator<Item = &'s Node> {
        let is_gangs = |key| app.attempt.asks.get(key).is_some_and(|it| app.gang_of(it).is_some());
        let reserved = app.reserved.iter().filter(move |(key, _)| is_gangs(key));
        reserved.flat_map(|(_, held)| &held.nodes).filter_map(|key| self.node(*key))
    }

    pub(crate) fn keeps_out_masters(&self, app: AppId) -> bool {
        self.stored.keepers.contains(&app)
    }

    /// The earlier application whose gang keeps this one's AM out of a partition. `others` are about
    /// to keep AMs out too.
    pub(crate) fn keeper(
        &self,
        app: &App,
        partition: &Partition,
        others: &[AppId],
    ) -> Option<AppId> {
        let keepers = self.stored.keepers.iter().chain(others).filter(|_| app.awaits_master());
        let mut earlier = keepers
            .filter_map(|id| self.live_app(*id))
            .filter(|it| it.seniority() < app.seniority());
        let wants_partition = |keeper: &&App| {
            let mut asks = keeper.attempt.waiting().map(|(_, ask)| ask);
            asks.any(|ask| keeper.gang_of(ask).is_some() && ask.label.names(partition))
        };
        earlier.find(wants_partition).map(|keeper| keeper.id)
    }

    pub(crate) fn victims_of_gang<'s>(&'s self, app: &'s App) -> impl Iterator<Item = ContainerId> {
        let held = self.held_for_gang(app).filter_map(|node| node.reservation.as_deref());
        held.flat_map(|reservation| &reservation.victims).copied()
    }

    /// A container that replaces a member goes to the rack of those that still run.
    pub(crate) fn rack_of_members(&self, app: &App, gang: &WaitingGang) -> Option<&Name> {
        let tasks = app.containers.values().filter(|it| !it.is_master() && gang.has(it.key()));
        let mut members = tasks.filter_map(|it| Some((it.key(), self.node(it.node)?)));
        // The end of a container elsewhere would not have the gang tried again.
        let is_where_asked = |(key, node): &(AskKey, &Node)| {
            app.attempt.asks.get(key).is_some_and(|ask| ask.label.names(node.partition()))
        };
        members.find(is_where_asked).map(|(_, node)| &node.spec.rack)
    }

    /// For how many of an ask's containers its own partitions have room that is free, or is held for
    /// the application's gang. Hosts and constraints may leave fewer.
    pub(crate) fn room_for_gang(&self, app: &App, ask: &Ask) -> u32 {
        let need = self.settings().calculator.counted(ask.size);
        let held = self.held_for_gang(app).filter(|node| ask.label.names(node.partition()));
        let held: u64 = held.map(|node| node.free().quotient(need)).sum();
        let free = self.room_for(ask.label.partitions(), need, false, |shape| shape.free);
        free.saturating_add(held.try_into().unwrap_or(u32::MAX))
    }

    /// For how many containers the nodes have `room`: all together, or on the best rack.
    pub(crate) fn room_for(
        &self,
        partitions: &[Partition],
        need: Resources,
        by_rack: bool,
        room: impl Fn(&NodeShape) -> Option<Resources>,
    ) -> u32 {
        let partitions = BTreeSet::from_iter(partitions).into_iter();
        let groups = Vec::from_iter(partitions.map(|it| self.node_groups(it)));
        let mut racks = BTreeMap::<&str, u64>::new();
        for (shape, group) in groups.iter().flat_map(|groups| groups.iter()) {
            let each = room(shape).map_or(0, |room| room.quotient(need));
            let mut add = |rack, nodes: u32| {
                let sum = racks.entry(rack).or_default();
                *sum = sum.saturating_add(each.saturating_mul(nodes.into()));
            };
            match by_rack {
                true => group.by_rack.iter().for_each(|(rack, nodes)| add(rack, *nodes)),
                false => add("", group.nodes),
            }
        }
        racks.into_values().max().map_or(0, |most| most.try_into().unwrap_or(u32::MAX))
    }
}
