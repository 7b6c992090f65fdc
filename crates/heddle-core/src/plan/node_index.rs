//! The planner's copy of the free room on every node, by partition and by rack.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::fit_tree::FitTree;
use crate::config::NodeOrder;
use crate::model::{Node, NodeKey};
use crate::{Name, Partition, Resources};

/// The active nodes of one partition.
#[derive(Debug, Default)]
pub(super) struct PartitionNodes {
    partition: Partition,
    keys: BTreeSet<NodeKey>,
    pub all: FitTree,
    racks: FxHashMap<Name, FitTree>,
    /// Where each node is in its rack's tree, by the node's slot in `all`.
    rack_slots: Vec<Option<RackSlot>>,
    /// The slots whose room has changed since a rack was last searched. Many clusters never search a
    /// rack, so the racks' trees are brought up to date only then. Ranked ones are not left to fall
    /// behind, since catching up could take long.
    stale: Vec<usize>,
    is_stale: Vec<bool>,
    orders: Vec<NodeOrder>,
}

#[derive(Clone, Debug)]
struct RackSlot {
    rack: Name,
    slot: usize,
}

impl PartitionNodes {
    pub(super) fn rack(&mut self, rack: &Name) -> Option<&mut FitTree> {
        self.update_racks();
        self.racks.get_mut(rack)
    }

    /// Takes `size` on the first node in `order` that has `need` free.
    pub(super) fn take_any(
        &mut self,
        need: Resources,
        size: Resources,
        order: NodeOrder,
        budget: &Budget,
    ) -> Option<NodeKey> {
        let (slot, node) = self.all.find_slot(need, order, budget, |_, _| true)?;
        self.set(slot, self.all.free(slot) - size);
        Some(node)
    }

    fn update_racks(&mut self) {
        for slot in self.stale.drain(..) {
            self.is_stale[slot] = false;
            if let Some(in_rack) = &self.rack_slots[slot]
                && let Some(tree) = self.racks.get_mut(&in_rack.rack)
            {
                tree.set(in_rack.slot, self.all.free(slot));
            }
        }
    }

    fn insert(&mut self, node: &Node) -> usize {
        let (slot, rack) = (self.all.insert(node.key), node.spec.rack.clone());
        self.keys.insert(node.key);
        if slot >= self.rack_slots.len() {
            self.rack_slots.resize(slot + 1, None);
            self.is_stale.resize(slot + 1, false);
        }
        let tree = self.racks.entry(rack.clone()).or_insert_with(|| FitTree::new(&self.orders));
        let in_rack = tree.insert(node.key);
        self.rack_slots[slot] = Some(RackSlot { rack, slot: in_rack });
        slot
    }

    fn remove(&mut self, key: NodeKey, slot: usize) {
        self.keys.remove(&key);
        self.all.remove(slot);
        if let Some(in_rack) = self.rack_slots[slot].take()
            && let Some(tree) = self.racks.get_mut(&in_rack.rack)
        {
            tree.remove(in_rack.slot);
            if tree.is_empty() {
                self.racks.remove(&in_rack.rack);
            }
        }
    }

    fn set(&mut self, slot: usize, free: Resources) {
        // Each node that a round has filled is read again, and is then nearly always as it was left.
        if self.orders.is_empty() && self.all.free(slot) == free {
            return;
        }
        self.all.set(slot, free);
        if !std::mem::replace(&mut self.is_stale[slot], true) {
            self.stale.push(slot);
        }
        if !self.orders.is_empty() {
            self.update_racks();
        }
    }

    fn set_total(&mut self, slot: usize, total: Resources) {
        self.all.set_total(slot, total);
        if let Some(in_rack) = &self.rack_slots[slot]
            && let Some(tree) = self.racks.get_mut(&in_rack.rack)
        {
            tree.set_total(in_rack.slot, total);
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Location {
    /// The position of the node's partition in `NodeIndex::partitions`.
    number: u32,
    slot: u32,
}

/// What the index keeps of an active node.
pub(super) struct Offer<'s> {
    node: &'s Node,
    partition: Partition,
    /// Zero while the node is reserved.
    free: Resources,
}

impl<'s> Offer<'s> {
    pub(super) fn of(node: &'s Node) -> Option<Self> {
        let free = if node.reservation.is_some() { Resources::ZERO } else { node.free() };
        node.is_active().then(|| Self { node, partition: node.partition().clone(), free })
    }
}

/// The free room on every active node, less what the round under way has taken.
#[derive(Debug, Default)]
pub(super) struct NodeIndex {
    partitions: Vec<PartitionNodes>,
    numbers: FxHashMap<Partition, u32>,
    locations: FxHashMap<NodeKey, Location>,
    /// The ranked orders in which the nodes can be searched.
    orders: Vec<NodeOrder>,
}

impl NodeIndex {
    /// Has the index keep these orders. True if that empties it, so that every node must be read again.
    pub(super) fn keep_orders(&mut self, orders: Vec<NodeOrder>) -> bool {
        let differs = self.orders != orders;
        if differs {
            *self = Self { orders, ..Self::default() };
        }
        differs
    }

    /// Brings one node up to date. If that takes the node out of a partition, returns which.
    pub(super) fn refresh(&mut self, key: NodeKey, offer: Option<&Offer<'_>>) -> Option<Partition> {
        let mut location = self.locations.get(&key).copied();
        let was_in = location.map(|it| &self.partitions[it.number as usize].partition);
        let mut left = None;
        if was_in != offer.map(|it| &it.partition) {
            left = was_in.cloned();
            self.unlist(key);
            location = offer.map(|it| self.list(it.node));
        }
        if let Some((Location { number, slot }, offer)) = location.zip(offer) {
            let nodes = &mut self.partitions[number as usize];
            if !self.orders.is_empty() {
                nodes.set_total(slot as usize, offer.node.total);
            }
            nodes.set(slot as usize, offer.free);
        }
        left
    }

    fn list(&mut self, node: &Node) -> Location {
        let number = *self.numbers.entry(node.partition().clone()).or_insert_with(|| {
            self.partitions.push(PartitionNodes {
                partition: node.partition().clone(),
                all: FitTree::new(&self.orders),
                orders: self.orders.clone(),
                ..PartitionNodes::default()
            });
            self.partitions.len() as u32 - 1
        });
        let slot = self.partitions[number as usize].insert(node) as u32;
        self.locations.insert(node.key, Location { number, slot });
        Location { number, slot }
    }

    fn unlist(&mut self, key: NodeKey) {
        if let Some(Location { number, slot }) = self.locations.remove(&key) {
            self.partitions[number as usize].remove(key, slot as usize);
        }
    }

    /// A partition's active nodes in order of registration, from `first` on.
    pub(super) fn keys_in(
        &self,
        partition: &Partition,
        first: Option<NodeKey>,
    ) -> impl Iterator<Item = NodeKey> {
        let nodes = self.numbers.get(partition).map(|number| &self.partitions[*number as usize]);
        let range = (first.map_or(Unbounded, Included), Unbounded);
        nodes.into_iter().flat_map(move |nodes| nodes.keys.range(range)).copied()
    }

    /// The room on a node, which is zero if the node is reserved or takes no work.
    pub(super) fn free(&self, key: NodeKey) -> Resources {
        let free = |it: &Location| self.partitions[it.number as usize].all.free(it.slot as usize);
        self.locations.get(&key).map_or(Resources::ZERO, free)
    }

    pub(super) fn set_free(&mut self, key: NodeKey, free: Resources) {
        if let Some(&Location { number, slot }) = self.locations.get(&key) {
            self.partitions[number as usize].set(slot as usize, free);
        }
    }

    pub(super) fn take(&mut self, key: NodeKey, size: Resources) {
        if let Some(&Location { number, slot }) = self.locations.get(&key) {
            let nodes = &mut self.partitions[number as usize];
            nodes.set(slot as usize, nodes.all.free(slot as usize) - size);
        }
    }

    pub(super) fn partition(&mut self, partition: &Partition) -> Option<&mut PartitionNodes> {
        self.partitions.get_mut(*self.numbers.get(partition)? as usize)
    }

    pub(super) fn has_room_for(
        &self,
        partition: &Partition,
        need: Resources,
        budget: &Budget,
    ) -> bool {
        let nodes = self.numbers.get(partition).map(|number| &self.partitions[*number as usize]);
        nodes.is_some_and(|nodes| nodes.all.has_room_for(need, budget))
    }
}
