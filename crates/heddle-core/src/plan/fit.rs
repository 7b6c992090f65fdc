//! The planner's copy of the free room on every node, by partition and by rack.

use rustc_hash::FxHashMap;

use super::fit_tree::FitTree;
use crate::model::{Node, NodeKey};
use crate::{Name, Partition, Resources};

/// The active nodes of one partition.
#[derive(Debug, Default)]
pub(super) struct Pool {
    partition: Partition,
    pub all: FitTree,
    racks: FxHashMap<Name, FitTree>,
    /// By slot in `all`.
    seats: Vec<Option<RackSeat>>,
    /// The slots whose room has changed since the racks were last searched. Many clusters never are.
    behind: Vec<usize>,
    is_behind: Vec<bool>,
}

#[derive(Clone, Debug)]
struct RackSeat {
    rack: Name,
    slot: usize,
}

impl Pool {
    pub(super) fn rack(&mut self, rack: &Name) -> Option<&mut FitTree> {
        for slot in self.behind.drain(..) {
            self.is_behind[slot] = false;
            if let Some(seat) = &self.seats[slot]
                && let Some(tree) = self.racks.get_mut(&seat.rack)
            {
                tree.set(seat.slot, self.all.free(slot));
            }
        }
        self.racks.get_mut(rack)
    }

    fn insert(&mut self, node: &Node) -> usize {
        let (slot, rack) = (self.all.insert(node.key), node.spec.rack.clone());
        if slot >= self.seats.len() {
            self.seats.resize(slot + 1, None);
            self.is_behind.resize(slot + 1, false);
        }
        let in_rack = self.racks.entry(rack.clone()).or_default().insert(node.key);
        self.seats[slot] = Some(RackSeat { rack, slot: in_rack });
        slot
    }

    fn remove(&mut self, slot: usize) {
        self.all.remove(slot);
        if let Some(seat) = self.seats[slot].take()
            && let Some(tree) = self.racks.get_mut(&seat.rack)
        {
            tree.remove(seat.slot);
            if tree.is_empty() {
                self.racks.remove(&seat.rack);
            }
        }
    }

    fn set(&mut self, slot: usize, free: Resources) {
        self.all.set(slot, free);
        if !std::mem::replace(&mut self.is_behind[slot], true) {
            self.behind.push(slot);
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Listing {
    pool: u32,
    slot: u32,
}

/// The free room on every active node, less what the round under way has taken.
#[derive(Debug, Default)]
pub(super) struct NodeIndex {
    pools: Vec<Pool>,
    pool_of: FxHashMap<Partition, u32>,
    listings: FxHashMap<NodeKey, Listing>,
}

impl NodeIndex {
    /// Brings one node up to date. If that takes it out of a partition, returns which.
    pub(super) fn refresh(&mut self, key: NodeKey, node: Option<&Node>) -> Option<Partition> {
        let node = node.filter(|node| node.is_active());
        let was_in = self.listings.get(&key).map(|it| &self.pools[it.pool as usize].partition);
        let mut left = None;
        if was_in != node.map(Node::partition) {
            left = was_in.cloned();
            self.unlist(key);
            node.inspect(|node| self.list(node));
        }
        if let Some(node) = node {
            self.set_free(
                key,
                if node.reservation.is_some() { Resources::ZERO } else { node.free() },
            );
        }
        left
    }

    fn list(&mut self, node: &Node) {
        let pool = *self.pool_of.entry(node.partition().clone()).or_insert_with(|| {
            self.pools.push(Pool { partition: node.partition().clone(), ..Pool::default() });
            self.pools.len() as u32 - 1
        });
        let slot = self.pools[pool as usize].insert(node) as u32;
        self.listings.insert(node.key, Listing { pool, slot });
    }

    fn unlist(&mut self, key: NodeKey) {
        if let Some(Listing { pool, slot }) = self.listings.remove(&key) {
            self.pools[pool as usize].remove(slot as usize);
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = NodeKey> {
        self.listings.keys().copied()
    }

    /// Zero for a node that is reserved or takes no work.
    pub(super) fn free(&self, key: NodeKey) -> Resources {
        let free = |it: &Listing| self.pools[it.pool as usize].all.free(it.slot as usize);
        self.listings.get(&key).map_or(Resources::ZERO, free)
    }

    pub(super) fn set_free(&mut self, key: NodeKey, free: Resources) {
        if let Some(&Listing { pool, slot }) = self.listings.get(&key) {
            self.pools[pool as usize].set(slot as usize, free);
        }
    }

    pub(super) fn pool(&mut self, partition: &Partition) -> Option<&mut Pool> {
        self.pools.get_mut(*self.pool_of.get(partition)? as usize)
    }

    pub(super) fn has_room_for(&self, partition: &Partition, need: Resources) -> bool {
        let pool = self.pool_of.get(partition).map(|pool| &self.pools[*pool as usize]);
        pool.is_some_and(|pool| pool.all.has_room_for(need))
    }
}
