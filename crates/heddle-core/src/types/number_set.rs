//! Sets of ids that are issued in order, and so lie close together. They take a bit each.

use std::fmt;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::blocks::{Blocks, Numbered, Places};

/// Iterated, shown and stored exactly as a `BTreeSet` is.
#[derive(Clone)]
pub(crate) struct NumberSet<K> {
    blocks: Blocks<K, u64>,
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
        self.blocks.get(first).is_some_and(|mask| mask & bit != 0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = K> {
        self.blocks.iter().flat_map(|(first, mask)| Places(*mask).map(|place| first.at(place)))
    }

    pub(crate) fn insert(&mut self, id: K) {
        let (first, bit) = id.in_block();
        let mask = self.blocks.get_or_add(first);
        self.len += usize::from(*mask & bit == 0);
        *mask |= bit;
    }

    /// False if the id was not there.
    pub(crate) fn remove(&mut self, id: &K) -> bool {
        let (first, bit) = id.in_block();
        let Some(mask) = self.blocks.get_mut(first).filter(|mask| **mask & bit != 0) else {
            return false;
        };
        *mask ^= bit;
        if *mask == 0 {
            self.blocks.note_emptied(|mask| *mask == 0);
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
        Self { blocks: Blocks::default(), len: 0 }
    }
}

impl<K: Numbered> PartialEq for NumberSet<K> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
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
