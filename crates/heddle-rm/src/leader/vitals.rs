//! The vitals in each node's latest heartbeat, which the leader keeps beside the log.

use std::collections::HashMap;

use heddle_core::State;
use heddle_core::model::NodeKey;
use heddle_core::yarn::Vitals;

#[derive(Default)]
pub(super) struct HeardVitals {
    by_node: HashMap<NodeKey, Vitals>,
    /// How many there were when those of forgotten nodes were last dropped.
    after_pruning: usize,
}

impl HeardVitals {
    pub(super) fn note(&mut self, node: NodeKey, vitals: Vitals, state: &State) {
        self.by_node.insert(node, vitals);
        if self.by_node.len() > 2 * self.after_pruning {
            self.by_node.retain(|node, _| state.node(*node).is_some());
            self.after_pruning = self.by_node.len();
        }
    }

    pub(super) fn all(&self) -> Vec<(NodeKey, Vitals)> {
        self.by_node.iter().map(|(node, vitals)| (*node, *vitals)).collect()
    }
}
