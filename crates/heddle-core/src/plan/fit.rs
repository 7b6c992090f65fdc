//! Finding a node with room, in time that does not grow with the number of nodes.

use rustc_hash::FxHashMap;

use crate::model::{Node, NodeKey};
use crate::{Name, Partition, Resources};

/// A tree over nodes in which each branch holds the most of every resource that is free below it.
/// A search goes down only where all of its needs might be met.
#[derive(Debug, Default)]
pub(super) struct FitTree {
    /// The root is at 1, the children of `i` at `2i` and `2i + 1`, and slot `s` at `slots + s`.
    most_free: Vec<Resources>,
    nodes: Vec<Option<NodeKey>>,
    vacant: Vec<usize>,
    /// Where the next search starts.
    cursor: usize,
}

impl FitTree {
    fn insert(&mut self, node: NodeKey) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.nodes[slot] = Some(node);
        slot
    }

    /// Doubles the slots, and returns the first new one.
    fn grow(&mut self) -> usize {
        let (old, new) = (self.nodes.len(), (self.nodes.len() * 2).max(1));
        let mut most_free = vec![Resources::ZERO; 2 * new];
        most_free[new..new + old].copy_from_slice(&self.most_free[old..]);
        for i in (1..new).rev() {
            most_free[i] = most_free[2 * i].most(most_free[2 * i + 1]);
        }
        self.most_free = most_free;
        self.nodes.resize(new, None);
        self.vacant.extend((old + 1..new).rev());
        old
    }

    fn remove(&mut self, slot: usize) {
        self.set(slot, Resources::ZERO);
        self.nodes[slot] = None;
        self.vacant.push(slot);
    }

    fn is_empty(&self) -> bool {
        self.vacant.len() == self.nodes.len()
    }

    fn set(&mut self, slot: usize, mut free: Resources) {
        let mut i = self.nodes.len() + slot;
        while i > 0 && self.most_free[i] != free {
            self.most_free[i] = free;
            free = free.most(self.most_free[i ^ 1]);
            i /= 2;
        }
    }

    /// A node with `need` free that `accept` takes.
    ///
    /// Searches go round the nodes in turn, which spreads work as stock's heartbeats do. Those for a
    /// named resource start from the first node instead: scattered GPUs are no use to large asks.
    pub(super) fn find(
        &mut self,
        need: Resources,
        mut accept: impl FnMut(NodeKey) -> bool,
    ) -> Option<NodeKey> {
        let slots = self.nodes.len();
        let from = if need.has_named() { 0 } else { self.cursor };
        let slot = (self.search(1, (0, slots), (from, slots), &need, &mut accept))
            .or_else(|| self.search(1, (0, slots), (0, from), &need, &mut accept))?;
        if !need.has_named() {
            self.cursor = slot + 1;
        }
        self.nodes[slot]
    }

    pub(super) fn has_room_for(&self, need: Resources) -> bool {
        let all = (0, self.nodes.len());
        self.search(1, all, all, &need, &mut |_| true).is_some()
    }

    /// The first fitting slot that is both under `branch`, which spans `span`, and within `wanted`.
    fn search(
        &self,
        branch: usize,
        span: (usize, usize),
        wanted: (usize, usize),
        need: &Resources,
        accept: &mut impl FnMut(NodeKey) -> bool,
    ) -> Option<usize> {
        if span.0.max(wanted.0) >= span.1.min(wanted.1) || !need.fits_in(&self.most_free[branch]) {
            return None;
        }
        if span.1 - span.0 == 1 {
            return self.nodes[span.0].is_some_and(accept).then_some(span.0);
        }
        let middle = span.0.midpoint(span.1);
        (self.search(2 * branch, (span.0, middle), wanted, need, accept))
            .or_else(|| self.search(2 * branch + 1, (middle, span.1), wanted, need, accept))
    }
}

/// The active nodes of one partition.
#[derive(Debug, Default)]
pub(super) struct Pool {
    pub all: FitTree,
    pub racks: FxHashMap<Name, FitTree>,
}

#[derive(Debug)]
struct Listing {
    partition: Partition,
    rack: Name,
    slot: usize,
    rack_slot: usize,
    free: Resources,
}

/// The free room on every active node, less what the round under way has taken.
#[derive(Debug, Default)]
pub(super) struct NodeIndex {
    pools: FxHashMap<Partition, Pool>,
    listings: FxHashMap<NodeKey, Listing>,
}

impl NodeIndex {
    /// Brings one node up to date, and returns the partition in which it was listed.
    pub(super) fn refresh(&mut self, key: NodeKey, node: Option<&Node>) -> Option<Partition> {
        let node = node.filter(|node| node.is_active());
        let was_in = self.listings.get(&key).map(|listing| listing.partition.clone());
        if was_in.as_ref() != node.map(Node::partition) {
            self.unlist(key);
            node.inspect(|node| self.list(node));
        }
        if let Some(node) = node {
            self.set_free(
                key,
                if node.reservation.is_some() { Resources::ZERO } else { node.free() },
            );
        }
        was_in
    }

    fn list(&mut self, node: &Node) {
        let pool = self.pools.entry(node.partition().clone()).or_default();
        let listing = Listing {
            partition: node.partition().clone(),
            rack: node.spec.rack.clone(),
            slot: pool.all.insert(node.key),
            rack_slot: pool.racks.entry(node.spec.rack.clone()).or_default().insert(node.key),
            free: Resources::ZERO,
        };
        self.listings.insert(node.key, listing);
    }

    fn unlist(&mut self, key: NodeKey) {
        let Some(listing) = self.listings.remove(&key) else { return };
        let Some(pool) = self.pools.get_mut(&listing.partition) else { return };
        pool.all.remove(listing.slot);
        if let Some(rack) = pool.racks.get_mut(&listing.rack) {
            rack.remove(listing.rack_slot);
            if rack.is_empty() {
                pool.racks.remove(&listing.rack);
            }
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = NodeKey> {
        self.listings.keys().copied()
    }

    /// Zero for a node that is reserved or takes no work.
    pub(super) fn free(&self, key: NodeKey) -> Resources {
        self.listings.get(&key).map_or(Resources::ZERO, |listing| listing.free)
    }

    pub(super) fn set_free(&mut self, key: NodeKey, free: Resources) {
        let Some(listing) = self.listings.get_mut(&key).filter(|l| l.free != free) else { return };
        listing.free = free;
        let Some(pool) = self.pools.get_mut(&listing.partition) else { return };
        pool.all.set(listing.slot, free);
        if let Some(rack) = pool.racks.get_mut(&listing.rack) {
            rack.set(listing.rack_slot, free);
        }
    }

    pub(super) fn pool(&mut self, partition: &Partition) -> Option<&mut Pool> {
        self.pools.get_mut(partition)
    }

    pub(super) fn has_room_for(&self, partition: &Partition, need: Resources) -> bool {
        self.pools.get(partition).is_some_and(|pool| pool.all.has_room_for(need))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_agrees_with_a_scan() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tree = FitTree::default();
        let mut model: Vec<(usize, NodeKey, Resources)> = Vec::new();
        for step in 0..5_000 {
            let amount = Resources::new(random.u64(1..20), random.u64(0..20));
            let chosen = random.usize(..model.len().max(1));
            match random.u8(..4) {
                0 if model.len() < 40 => {
                    let slot = tree.insert(NodeKey(step));
                    tree.set(slot, amount);
                    model.push((slot, NodeKey(step), amount));
                }
                1 if model.len() > 20 => tree.remove(model.swap_remove(chosen).0),
                2 if !model.is_empty() => {
                    model[chosen].2 = amount;
                    tree.set(model[chosen].0, amount);
                }
                _ => {
                    let fitting =
                        model.iter().filter(|(_, key, free)| amount.fits_in(free) && key.0 % 3 > 0);
                    let fitting: Vec<_> = fitting.map(|(_, key, _)| *key).collect();
                    let found = tree.find(amount, |key| key.0 % 3 > 0);
                    assert_eq!(found.is_some(), !fitting.is_empty());
                    assert!(found.is_none_or(|key| fitting.contains(&key)));
                }
            }
        }
    }

    #[test]
    fn searches_go_round_the_nodes() {
        let mut tree = FitTree::default();
        for key in 0..3 {
            let slot = tree.insert(NodeKey(key));
            tree.set(slot, Resources::new(8, 8));
        }
        let found = [(); 4].map(|()| tree.find(Resources::new(1, 1), |_| true).unwrap().0);
        assert_eq!(found, [0, 1, 2, 0]);
    }
}
