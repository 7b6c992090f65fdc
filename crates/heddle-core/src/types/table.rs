//! A map for what is looked up for every container. A search of a large B-tree misses the
//! cache at each level, and most of `apply`'s time would go there.

use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A hash map that is iterated, shown and stored in order of key, exactly as a `BTreeMap` is. So
/// nothing can come to depend on its layout, which differs between replicas. Iterating sorts.
#[derive(Clone)]
pub struct Table<K, V>(FxHashMap<K, V>);

impl<K: Clone + Ord + Hash, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    pub fn iter(&self) -> std::vec::IntoIter<(&K, &V)> {
        let mut entries = Vec::from_iter(&self.0);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// Without the sort, for sums and for the leader's own sweeps. Never for `apply`'s choices.
    pub fn in_any_order(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    pub(crate) fn map_values<W>(&self, map: impl Fn(&V) -> W) -> Table<K, W> {
        Table(self.0.iter().map(|(key, value)| (key.clone(), map(value))).collect())
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let mut entries = Vec::from_iter(&mut self.0);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().map(|(_, value)| value)
    }

    pub(crate) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        self.0.entry(key)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.0.insert(key, value);
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let removed = self.0.remove(key);
        // Or a finished application would keep the room of its busiest moment.
        if self.0.len() * 8 < self.0.capacity() {
            self.0.shrink_to(self.0.len() * 2);
        }
        removed
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, V: PartialEq> PartialEq for Table<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<'a, K: Clone + Ord + Hash, V> IntoIterator for &'a Table<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Ord, V> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let mut entries = Vec::from_iter(self.0);
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        entries.into_iter()
    }
}

impl<K: Clone + Ord + Hash + fmt::Debug, V: fmt::Debug> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<K: Clone + Ord + Hash + Serialize, V: Serialize> Serialize for Table<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, K: Eq + Hash + Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Table<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        FxHashMap::deserialize(deserializer).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn stored(value: &impl Serialize) -> Vec<u8> {
        bincode::serde::encode_to_vec(value, bincode::config::standard()).unwrap()
    }

    #[test]
    fn it_behaves_and_is_stored_as_a_b_tree_is() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut table, mut map) = (Table::default(), BTreeMap::new());
        for step in 0..2_000 {
            let key = random.u64(..200);
            if random.bool() {
                table.insert(key, step);
                map.insert(key, step);
            } else {
                assert_eq!(table.remove(&key), map.remove(&key));
            }
            assert!(table.iter().eq(&map));
        }
        assert_eq!(stored(&table), stored(&map));
        assert!(table.into_iter().eq(map));
    }

    #[test]
    fn an_emptied_table_gives_its_memory_back() {
        let mut table = Table::default();
        (0..10_000).for_each(|key| table.insert(key, ()));
        (0..10_000).for_each(|key| _ = table.remove(&key));
        assert_eq!(table.0.capacity(), 0);
    }
}
