//! Finding a node with room, in time that does not grow with the number of nodes.

use std::array;

use super::budget::Budget;
use super::ranked_slots::RankedSlots;
use crate::Resources;
use crate::config::NodeOrder;
use crate::model::NodeKey;

/// How many branches a search looks at for one unit of a round's budget.
const BRANCHES_PER_UNIT: u32 = 32;
/// The branches of a ranked order lie apart in memory.
const RANKED_BRANCHES_PER_UNIT: usize = 8;

/// Resources in half the bytes, and in a form that a processor compares four at a time. Rounding
/// keeps their order, so whatever fits also fits here.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rounded([f32; 8]);

impl Rounded {
    pub(super) fn of(resources: &Resources) -> Self {
        Self(resources.amounts().map(|amount| amount.min(i64::MAX as u64) as i64 as f32))
    }

    pub(super) fn fits_in(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).fold(true, |fits, (need, room)| fits & (need <= room))
    }

    fn is(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(true, |same, (a, b)| same & (a == b))
    }

    pub(super) fn most(&self, other: &Self) -> Self {
        Self(array::from_fn(|i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] }))
    }
}

/// A tree over nodes in which each branch holds the most of every resource that is free below it.
/// A search goes down only where all of its needs might be met.
#[derive(Debug, Default)]
pub(super) struct FitTree {
    /// The root is at 1, the children of `i` at `2i` and `2i + 1`, and slot `s` at `slots + s`.
    most_free: Vec<Rounded>,
    slots: Vec<Option<(NodeKey, Resources)>>,
    vacant: Vec<usize>,
    /// Where the next search starts.
    cursor: usize,
    /// The slots in each other order that the configuration has. Most have none.
    ranked: Vec<RankedSlots>,
    /// The size of each slot's node, which only those orders need.
    totals: Vec<Resources>,
}

impl FitTree {
    pub(super) fn new(orders: &[NodeOrder]) -> Self {
        Self { ranked: orders.iter().copied().map(RankedSlots::new).collect(), ..Self::default() }
    }

    /// Notes a node's size, which counts from the next [`Self::set`].
    pub(super) fn set_total(&mut self, slot: usize, total: Resources) {
        self.totals.resize(self.slots.len(), Resources::ZERO);
        self.totals[slot] = total;
    }

    /// Adds a node and returns its slot. The node has nothing free until [`Self::set`].
    pub(super) fn insert(&mut self, node: NodeKey) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.slots[slot] = Some((node, Resources::ZERO));
        slot
    }

    /// Doubles the slots, and returns the first new one.
    fn grow(&mut self) -> usize {
        let (old, new) = (self.slots.len(), (self.slots.len() * 2).max(1));
        let mut most_free = vec![Rounded::default(); 2 * new];
        most_free[new..new + old].copy_from_slice(&self.most_free[old..]);
        for i in (1..new).rev() {
            most_free[i] = most_free[2 * i].most(&most_free[2 * i + 1]);
        }
        self.most_free = most_free;
        self.slots.resize(new, None);
        self.vacant.extend((old + 1..new).rev());
        old
    }

    pub(super) fn remove(&mut self, slot: usize) {
        self.set(slot, Resources::ZERO);
        self.slots[slot] = None;
        self.vacant.push(slot);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.vacant.len() == self.slots.len()
    }

    pub(super) fn free(&self, slot: usize) -> Resources {
        self.slots[slot].map_or(Resources::ZERO, |(_, free)| free)
    }

    pub(super) fn set(&mut self, slot: usize, free: Resources) {
        let Some((_, exact)) = &mut self.slots[slot] else { return };
        *exact = free;
        for ranked in &mut self.ranked {
            ranked.set(slot, self.totals.get(slot).copied().unwrap_or_default(), free);
        }
        let (mut i, mut most) = (self.slots.len() + slot, Rounded::of(&free));
        while i > 0 && !self.most_free[i].is(&most) {
            self.most_free[i] = most;
            most = most.most(&self.most_free[i ^ 1]);
            i /= 2;
        }
    }

    /// The first node in `order` with `need` free that `accept` takes, given its free room.
    pub(super) fn find(
        &mut self,
        need: Resources,
        order: NodeOrder,
        budget: &Budget,
        accept: impl FnMut(NodeKey, &Resources) -> bool,
    ) -> Option<NodeKey> {
        self.find_slot(need, order, budget, accept).map(|(_, node)| node)
    }

    pub(super) fn find_slot(
        &mut self,
        need: Resources,
        order: NodeOrder,
        budget: &Budget,
        mut accept: impl FnMut(NodeKey, &Resources) -> bool,
    ) -> Option<(usize, NodeKey)> {
        if let Some(ranked) = self.ranked.iter().find(|ranked| ranked.order == order) {
            let mut branches = 0;
            let found = ranked.find(&Rounded::of(&need), &mut branches, |slot| {
                budget.spend(1);
                let (node, free) = self.slots[slot]?;
                (need.fits_in(&free) && accept(node, &free)).then_some((slot, node))
            });
            budget.spend(branches / RANKED_BRANCHES_PER_UNIT);
            return found;
        }
        let packs = need.has_named();
        let (slot, node) =
            self.search(if packs { 0 } else { self.cursor }, &need, budget, accept)?;
        if !packs {
            self.cursor = slot + 1;
        }
        Some((slot, node))
    }

    pub(super) fn has_room_for(&self, need: Resources, budget: &Budget) -> bool {
        self.search(self.cursor, &need, budget, |_, _| true).is_some()
    }

    /// The first fitting slot from `from` on, going round. The search starts at that slot and not at
    /// the root, since a fitting one is usually near.
    fn search(
        &self,
        from: usize,
        need: &Resources,
        budget: &Budget,
        mut accept: impl FnMut(NodeKey, &Resources) -> bool,
    ) -> Option<(usize, NodeKey)> {
        let (slots, rounded) = (self.slots.len(), Rounded::of(need));
        let mut branches = 0_u32;
        for wanted in [from..slots, 0..from].into_iter().filter(|wanted| !wanted.is_empty()) {
            let mut branch = slots + wanted.start;
            loop {
                branches += 1;
                if branches.is_multiple_of(BRANCHES_PER_UNIT) {
                    budget.spend(1);
                }
                if rounded.fits_in(&self.most_free[branch]) {
                    let Some(slot) = branch.checked_sub(slots) else {
                        branch *= 2;
                        continue;
                    };
                    if !wanted.contains(&slot) {
                        break;
                    }
                    if let Some((node, free)) = &self.slots[slot]
                        && need.fits_in(free)
                    {
                        if accept(*node, free) {
                            return Some((slot, *node));
                        }
                        budget.spend(1);
                    }
                }
                // The next branch to the right: up past every right child, and then across.
                match branch >> branch.trailing_ones() {
                    0 => break,
                    left => branch = left + 1,
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::NodeOrder::InTurn;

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
                    let found = tree.find(amount, InTurn, &Budget::new(1), |key, _| key.0 % 3 > 0);
                    assert_eq!(found.is_some(), !fitting.is_empty());
                    assert!(found.is_none_or(|key| fitting.contains(&key)));
                }
            }
        }
    }

    #[test]
    fn amounts_that_round_alike_are_told_apart() {
        let mut tree = FitTree::default();
        for key in 0..3 {
            let slot = tree.insert(NodeKey(key));
            tree.set(slot, Resources::new((1 << 40) + key, 1));
        }
        let found = [2, 3].map(|more| {
            tree.find(Resources::new((1 << 40) + more, 1), InTurn, &Budget::new(1), |_, _| true)
        });
        assert_eq!(found, [Some(NodeKey(2)), None]);
    }

    #[test]
    fn searches_go_round_the_nodes() {
        let mut tree = FitTree::default();
        for key in 0..3 {
            let slot = tree.insert(NodeKey(key));
            tree.set(slot, Resources::new(8, 8));
        }
        let found = [(); 4].map(|()| {
            tree.find(Resources::new(1, 1), InTurn, &Budget::new(1), |_, _| true).unwrap().0
        });
        assert_eq!(found, [0, 1, 2, 0]);
    }
}
