mod stored;

use std::fmt;
use std::sync::Arc;

use super::{Container, Terms};
use crate::types::blocks::{Blocks, Numbered, Places};
use crate::{AppId, ContainerId};

/// One application's live containers, in order of id.
///
/// They are most of a replica's memory. Ids are issued in order, so containers are kept in blocks of
/// 64 numbers, and finding one touches no other. Snapshots and trials copy the state under the lock
/// that `apply` needs, so a clone shares each block until either side changes it.
#[derive(Clone, Default)]
pub struct Containers {
    /// `None` before the first.
    app: Option<AppId>,
    blocks: Blocks<Numbers, Block>,
    live: usize,
}

/// The attempt's number and the container's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Numbers(u32, u64);

impl Numbered for Numbers {
    fn number(&mut self) -> &mut u64 {
        &mut self.1
    }
}

#[derive(Clone, Default)]
struct Block {
    /// A bit for each number that has a slot.
    numbers: u64,
    live: u32,
    /// A container that ends leaves its slot empty, until half of them are.
    slots: Arc<Vec<Option<Container>>>,
}

impl Block {
    /// Where the slot of a number is, or would be.
    fn position(&self, bit: u64) -> usize {
        (self.numbers & (bit - 1)).count_ones() as usize
    }

    fn get(&self, bit: u64) -> Option<&Container> {
        self.slots.get(self.position(bit)).filter(|_| self.numbers & bit != 0)?.as_ref()
    }

    fn slot_mut(&mut self, bit: u64) -> Option<&mut Option<Container>> {
        let position = (self.numbers & bit != 0).then(|| self.position(bit))?;
        Arc::make_mut(&mut self.slots).get_mut(position)
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, &Container)> {
        Places(self.numbers).filter_map(|place| Some((place, self.get(1 << place)?)))
    }

    fn insert(&mut self, bit: u64, container: Container) {
        self.live += 1;
        if let Some(slot) = self.slot_mut(bit) {
            return *slot = Some(container);
        }
        let position = self.position(bit);
        Arc::make_mut(&mut self.slots).insert(position, Some(container));
        self.numbers |= bit;
    }

    fn remove(&mut self, bit: u64) -> Option<Container> {
        let container = self.slot_mut(bit)?.take()?;
        self.live -= 1;
        if self.live == 0 || self.numbers.count_ones() >= 2 * self.live + LEAST_TO_FREE {
            self.numbers = self.iter().fold(0, |numbers, (place, _)| numbers | 1 << place);
            let slots = Arc::make_mut(&mut self.slots);
            slots.retain(Option::is_some);
            slots.shrink_to_fit();
        }
        Some(container)
    }
}

/// A smaller block is not worth an allocation.
const LEAST_TO_FREE: u32 = 4;
const BLOCK_SLOTS: usize = u64::BITS as usize;

impl Containers {
    pub fn len(&self) -> usize {
        self.live
    }

    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub fn get(&self, id: &ContainerId) -> Option<&Container> {
        let (first, bit) = self.place_of(id)?;
        self.blocks.get(first)?.get(bit)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ContainerId, &Container)> {
        self.blocks.iter().flat_map(move |(first, block)| {
            block.iter().filter_map(move |(place, container)| {
                let Numbers(attempt, number) = first.at(place);
                Some((ContainerId { attempt: self.app?.attempt(attempt), number }, container))
            })
        })
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ContainerId> {
        self.iter().map(|(id, _)| id)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.blocks.iter().flat_map(|(_, block)| block.slots.iter().flatten())
    }

    /// Changes the containers that are `chosen`. Blocks without any stay shared with any clone.
    pub(crate) fn edit(
        &mut self,
        chosen: impl Fn(&Container) -> bool,
        mut edit: impl FnMut(&mut Container),
    ) {
        for Block { slots, .. } in self.blocks.values_mut() {
            if slots.iter().flatten().any(&chosen) {
                let containers = Arc::make_mut(slots).iter_mut().flatten();
                containers.filter(|it| chosen(it)).for_each(&mut edit);
            }
        }
    }

    pub(crate) fn get_mut(&mut self, id: &ContainerId) -> Option<&mut Container> {
        let (first, bit) = self.place_of(id)?;
        self.blocks.get_mut(first)?.slot_mut(bit)?.as_mut()
    }

    /// The newest container's terms if they are the same, as they are throughout an ask.
    pub(crate) fn share(&self, terms: Terms) -> Arc<Terms> {
        match self.values().next_back() {
            Some(newest) if *newest.terms == terms => newest.terms.clone(),
            _ => Arc::new(terms),
        }
    }

    /// Adds a container that is not here yet.
    pub(crate) fn insert(&mut self, id: ContainerId, container: Container) {
        (self.app, self.live) = (Some(id.app()), self.live + 1);
        let (first, bit) = Numbers(id.attempt.number, id.number).in_block();
        let block = self.blocks.get_or_add(first);
        // An application that has filled a block is likely to fill the next.
        if bit == 1 && block.numbers == 0 && self.live > BLOCK_SLOTS {
            Arc::make_mut(&mut block.slots).reserve_exact(BLOCK_SLOTS);
        }
        block.insert(bit, container);
    }

    pub(crate) fn remove(&mut self, id: &ContainerId) -> Option<Container> {
        let (first, bit) = self.place_of(id)?;
        let block = self.blocks.get_mut(first)?;
        let container = block.remove(bit)?;
        if block.live == 0 {
            self.blocks.note_emptied(|block| block.live == 0);
        }
        self.live -= 1;
        if self.live == 0 {
            *self = Self::default();
        }
        Some(container)
    }

    fn place_of(&self, id: &ContainerId) -> Option<(Numbers, u64)> {
        (self.app == Some(id.app())).then(|| Numbers(id.attempt.number, id.number).in_block())
    }
}

impl PartialEq for Containers {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Containers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Resources;
    use crate::format::{decode, encode};
    use crate::model::{AskKey, Locality, NodeKey, Phase};

    const APP: AppId = AppId { cluster_ms: 1, number: 1 };

    fn container(containers: &Containers, node: u64) -> Container {
        let terms = Terms { size: Resources::new(node / 9, 1), key: AskKey::MASTER, label: None };
        let (granted_ms, node, terms) = (node * 7 % 100, NodeKey(node), containers.share(terms));
        Container { node, terms, locality: Locality::NodeLocal, granted_ms, phase: Phase::Granted }
    }

    #[test]
    fn it_behaves_and_is_stored_as_a_map_is() {
        let mut random = fastrand::Rng::with_seed(11);
        let (mut containers, mut map) = (Containers::default(), BTreeMap::new());
        for step in 0..1_500 {
            let id =
                ContainerId { attempt: APP.attempt(step / 500), number: u64::from(step % 500) };
            containers.insert(id, container(&containers, step.into()));
            map.insert(id, container(&containers, step.into()));
            let other = ContainerId {
                attempt: APP.attempt(random.u32(..=step / 500)),
                number: id.number.saturating_sub(random.u64(..60)),
            };
            assert_eq!(containers.remove(&other), map.remove(&other));
            assert!(containers.iter().eq(map.iter().map(|(id, container)| (*id, container))));
            let is_compact = |it: &Block| it.slots.len() <= (2 * it.live + LEAST_TO_FREE) as usize;
            assert!(containers.blocks.iter().all(|(_, block)| is_compact(block)));
            assert_eq!(containers.len(), map.len());
        }
        let mut foreign = *map.keys().next().unwrap();
        foreign.attempt.app.number += 1;
        assert_eq!(containers.get(&foreign), None);

        let [as_map, abridged] = [2, 3].map(|level| encode(level, &containers).unwrap());
        assert_eq!(as_map, encode(2, &map).unwrap());
        assert!(abridged.len() < as_map.len());
        assert_eq!(containers, decode(2, &mut &as_map[..]).unwrap());
        assert_eq!(containers, decode(3, &mut &abridged[..]).unwrap());

        map.keys().for_each(|id| _ = containers.remove(id));
        assert_eq!(containers.blocks.iter().count(), 0);
    }

    #[test]
    fn containers_may_come_in_any_order() {
        let mut random = fastrand::Rng::with_seed(12);
        let (mut containers, mut map) = (Containers::default(), BTreeMap::new());
        for step in 0..3_000 {
            let id =
                ContainerId::new(APP.attempt(1), random.u64(..3), random.u64(..20 + step / 20));
            match containers.remove(&id) {
                None => containers
                    .insert(id, map.entry(id).or_insert(container(&containers, step)).clone()),
                removed => assert_eq!(removed, map.remove(&id)),
            }
            assert_eq!((containers.get(&id), containers.len()), (map.get(&id), map.len()));
            assert!(containers.ids().rev().eq(map.keys().rev().copied()));
            assert!(containers.values().eq(map.values()));
        }
    }

    #[test]
    fn a_change_copies_one_block_and_leaves_a_clone_as_it_was() {
        let id = |number| ContainerId { attempt: APP.attempt(1), number };
        let mut containers = Containers::default();
        (0..1_000).for_each(|number| containers.insert(id(number), container(&containers, number)));
        let clone = containers.clone();
        containers.get_mut(&id(500)).unwrap().phase = Phase::Running;
        containers.remove(&id(501));

        let pairs = containers.blocks.iter().zip(clone.blocks.iter());
        assert_eq!(
            pairs.filter(|(own, cloned)| !Arc::ptr_eq(&own.1.slots, &cloned.1.slots)).count(),
            1
        );
        assert_eq!(clone.values().filter(|it| it.phase == Phase::Granted).count(), 1_000);
    }

    #[test]
    fn a_slot_takes_48_bytes() {
        assert_eq!(size_of::<Option<Container>>(), 48);
    }
}
