use rustc_hash::FxHashMap;

use crate::ContainerId;

/// The containers on one node, in one piece of memory and in no order that means anything.
#[derive(Clone, Debug, Default)]
pub struct NodeContainers {
    /// The containers that the node has reported running come first.
    ids: Vec<ContainerId>,
    started: usize,
}

impl NodeContainers {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn contains(&self, id: &ContainerId) -> bool {
        position(&self.ids, id).is_some()
    }

    pub fn sorted(&self) -> Vec<ContainerId> {
        sorted(&self.ids)
    }

    /// The order differs between replicas, so nothing that `apply` does may depend on it.
    pub(crate) fn in_any_order(&self) -> &[ContainerId] {
        &self.ids
    }

    /// The containers that the node has yet to report running, in any order.
    pub(crate) fn unstarted(&self) -> &[ContainerId] {
        &self.ids[self.started..]
    }

    pub(crate) fn roll_call(&self) -> RollCall<'_> {
        let positions = self.ids.iter().zip(0..).collect();
        RollCall { containers: self, positions, is_present: vec![false; self.len()] }
    }

    pub(crate) fn add(&mut self, id: ContainerId) {
        // These lists are a third of the memory that containers take, so they do not double.
        if self.ids.len() == self.ids.capacity() {
            self.ids.reserve_exact(self.ids.len() / 4 + 4);
        }
        self.ids.push(id);
    }

    pub(crate) fn mark_started(&mut self, id: &ContainerId) {
        if let Some(offset) = position(self.unstarted(), id) {
            self.ids.swap(self.started, self.started + offset);
            self.started += 1;
        }
    }

    pub(crate) fn remove(&mut self, id: &ContainerId) {
        let Some(mut gap) = position(&self.ids, id) else { return };
        if gap < self.started {
            self.started -= 1;
            self.ids.swap(gap, self.started);
            gap = self.started;
        }
        self.ids.swap_remove(gap);
    }
}

/// What the state knows of a container that a node mentions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Known {
    No,
    Unstarted,
    Started,
}

/// Ticks off a node's containers as its heartbeat mentions them.
pub(crate) struct RollCall<'a> {
    containers: &'a NodeContainers,
    positions: FxHashMap<&'a ContainerId, usize>,
    is_present: Vec<bool>,
}

impl RollCall<'_> {
    pub(crate) fn tick_off(&mut self, id: &ContainerId) -> Known {
        let Some(&position) = self.positions.get(id) else { return Known::No };
        self.is_present[position] = true;
        self.known_at(position)
    }

    pub(crate) fn is_present(&self, id: &ContainerId) -> bool {
        self.positions.get(id).is_some_and(|position| self.is_present[*position])
    }

    /// The containers of one kind that have not been ticked off, in order of id.
    pub(crate) fn absent(&self, kind: Known) -> Vec<ContainerId> {
        let is_absent = |at: &usize| !self.is_present[*at] && self.known_at(*at) == kind;
        let positions = (0..self.is_present.len()).filter(is_absent);
        let mut absent = Vec::from_iter(positions.map(|position| self.containers.ids[position]));
        absent.sort_unstable();
        absent
    }

    fn known_at(&self, position: usize) -> Known {
        if position < self.containers.started { Known::Started } else { Known::Unstarted }
    }
}

impl PartialEq for NodeContainers {
    fn eq(&self, other: &Self) -> bool {
        self.sorted() == other.sorted() && sorted(self.unstarted()) == sorted(other.unstarted())
    }
}

fn position(ids: &[ContainerId], wanted: &ContainerId) -> Option<usize> {
    // The number alone nearly always decides.
    ids.iter().position(|id| id.number == wanted.number && id.attempt == wanted.attempt)
}

fn sorted(ids: &[ContainerId]) -> Vec<ContainerId> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::AppId;

    #[test]
    fn it_agrees_with_a_map_of_who_has_started() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut containers, mut model) = (NodeContainers::default(), BTreeMap::new());
        for _ in 0..2_000 {
            let attempt = AppId { cluster_ms: 1, number: random.u32(..3) }.attempt(1);
            let id = ContainerId { attempt, number: random.u64(..10) };
            match random.u8(..3) {
                0 if !model.contains_key(&id) => {
                    containers.add(id);
                    model.insert(id, false);
                }
                1 => {
                    containers.mark_started(&id);
                    model.entry(id).and_modify(|started| *started = true);
                }
                _ => {
                    containers.remove(&id);
                    model.remove(&id);
                }
            }
            let unstarted = model.iter().filter(|(_, started)| !**started).map(|(id, _)| id);
            assert!(containers.sorted().iter().eq(model.keys()));
            assert!(sorted(containers.unstarted()).iter().eq(unstarted));
        }
    }
}
