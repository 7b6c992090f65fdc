use std::collections::BTreeMap;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::NodeKey;
use crate::types::number_set::NumberSet;

/// The nodes that an application has run on, and that may hold its shuffle data. Stored as a map
/// without values.
///
/// There can be as many visits as containers, so copies of the state share them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Visits(Arc<NumberSet<NodeKey>>);

impl Visits {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// In order of key.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.0.iter()
    }

    pub(crate) fn has(&self, node: NodeKey) -> bool {
        self.0.contains(&node)
    }

    pub(crate) fn add(&mut self, node: NodeKey) {
        if !self.has(node) {
            Arc::make_mut(&mut self.0).insert(node);
        }
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&NodeKey) -> bool) {
        self.0 = Arc::new(self.nodes().filter(is_kept).collect());
    }
}

impl Serialize for Visits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.len()))?;
        self.nodes().try_for_each(|node| map.serialize_entry(&node, &()))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Visits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = BTreeMap::<NodeKey, ()>::deserialize(deserializer)?;
        Ok(Self(Arc::new(stored.into_keys().collect())))
    }
}
