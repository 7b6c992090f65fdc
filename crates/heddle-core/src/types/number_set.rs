//! Sets of ids that are issued in order, and so lie close together. They take a bit each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An id whose last part counts up.
pub(crate) trait Numbered: Copy + Ord {
    fn number(&mut self) -> &mut u64;

    /// The first id of the block of 64 that this one is in, and this one's bit there.
    fn in_block(mut self) -> (Self, u64) {
        let place = *self.number() % u64::from(u64::BITS);
        *self.number() -= place;
        (self, 1 << place)
    }

    /// The id at a place in the block that this one begins.
    fn at(mut self, place: u32) -> Self {
        *self.number() += u64::from(place);
        self
    }
}

/// The places of a mask's bits, lowest first.
pub(crate) struct Places(pub u64);

impl Iterator for Places {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let place = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 ^= 1 << place;
        Some(place)
    }
}

impl DoubleEndedIterator for Places {
    fn next_back(&mut self) -> Option<u32> {
        let place = self.0.checked_ilog2()?;
        self.0 ^= 1 << place;
        Some(place)
    }
}

/// Iterated, shown and stored exactly as a `BTreeSet` is.
#[derive(Clone, PartialEq)]
pub(crate) struct NumberSet<K> {
    /// No mask is zero.
    blocks: BTreeMap<K, u64>,
    len: usize,
}

impl<K: Numbered> NumberSet<K> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn contains(&self, id: &K) -> bool {
        let (first, bit) = id.in_block();
        self.blocks.get(&first).is_some_and(|mask| mask & bit != 0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = K> {
        self.blocks.iter().flat_map(|(first, mask)| Places(*mask).map(|place| first.at(place)))
    }

    pub(crate) fn insert(&mut self, id: K) {
        let (first, bit) = id.in_block();
        let mask = self.blocks.entry(first).or_default();
        self.len += usize::from(*mask & bit == 0);
        *mask |= bit;
    }

    /// False if the id was not there.
    pub(crate) fn remove(&mut self, id: &K) -> bool {
        let (first, bit) = id.in_block();
        match self.blocks.entry(first) {
            Entry::Occupied(block) if *block.get() == bit => _ = block.remove(),
            Entry::Occupied(block) if block.get() & bit != 0 => *block.into_mut() ^= bit,
            _ => return false,
        }
        self.len -= 1;
        true
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn remove_first(&mut self, count: usize) {
        if count >= self.len {
            return self.clear();
        }
        Vec::from_iter(self.iter().take(count)).iter().for_each(|id| _ = self.remove(id));
    }
}

impl<K> Default for NumberSet<K> {
    fn default() -> Self {
        Self { blocks: BTreeMap::new(), len: 0 }
    }
}

impl<K: Numbered> FromIterator<K> for NumberSet<K> {
    fn from_iter<I: IntoIterator<Item = K>>(ids: I) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.insert(id));
        set
    }
}

impl<K: Numbered + fmt::Debug> fmt::Debug for NumberSet<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl<K: Numbered + Serialize> Serialize for NumberSet<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut ids = serializer.serialize_seq(Some(self.len))?;
        self.iter().try_for_each(|id| ids.serialize_element(&id))?;
        ids.end()
    }
}

impl<'de, K: Numbered + Deserialize<'de>> Deserialize<'de> for NumberSet<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::format::{NEWEST_LEVEL, decode, encode};
    use crate::model::NodeKey;

    #[test]
    fn it_behaves_and_is_stored_as_a_b_tree_set_is() {
        let mut random = fastrand::Rng::with_seed(17);
        let (mut set, mut model) = (NumberSet::default(), BTreeSet::new());
        for _ in 0..3_000 {
            let id = NodeKey(random.u64(..300).wrapping_sub(100));
            match random.u8(..100) {
                0 => {
                    let count = random.usize(..150);
                    set.remove_first(count);
                    model = model.into_iter().skip(count).collect();
                }
                1..40 => assert_eq!(set.remove(&id), model.remove(&id)),
                _ => {
                    set.insert(id);
                    model.insert(id);
                }
            }
            assert_eq!((set.contains(&id), set.len()), (model.contains(&id), model.len()));
            assert!(set.iter().eq(model.iter().copied()));
        }
        let stored = encode(NEWEST_LEVEL, &set).unwrap();
        assert_eq!(stored, encode(NEWEST_LEVEL, &model).unwrap());
        assert_eq!(set, decode(NEWEST_LEVEL, &mut &stored[..]).unwrap());
    }
}
