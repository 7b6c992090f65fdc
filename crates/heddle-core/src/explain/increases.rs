//! Why an increase waits. Only its container's node can meet it, so causes about nodes name that one.

use super::{Blocker, Wording};
use crate::model::Ask;
use crate::{AppId, NodeId, Partition, Resources, State};

impl State {
    /// Whether an ask is the increase of a container that is in another partition.
    pub(super) fn grows_elsewhere(&self, ask: &Ask, partition: &Partition) -> bool {
        let node = ask.increase().and_then(|increase| self.node(increase.node));
        node.is_some_and(|node| node.partition() != partition)
    }

    /// Narrows a blocker that speaks of a partition's nodes to the one node that an increase can use.
    pub(super) fn on_own_node(&self, ask: &Ask, blocker: Blocker) -> Blocker {
        let Some(node) = ask.increase().and_then(|increase| self.node(increase.node)) else {
            return blocker;
        };
        let is_about_nodes = match blocker {
            Blocker::EmptyCluster
            | Blocker::NoActiveNodes
            | Blocker::TooLarge { .. }
            | Blocker::Places
            | Blocker::NoNodeHasRoom { .. } => true,
            Blocker::PartitionFull { .. } => {
                !self.settings().calculator.fits(ask.size, node.free())
            }
            _ => false,
        };
        match (is_about_nodes, node.is_active()) {
            (false, _) => blocker,
            (true, false) => Blocker::OwnNodeInactive { node: node.id().clone() },
            (true, true) => Blocker::OwnNodeFull {
                node: node.id().clone(),
                free: node.free(),
                reserved_for: node.reservation.as_deref().map(|reservation| reservation.app),
            },
        }
    }

    pub(super) fn word_own_node_full(
        &self,
        node: &NodeId,
        (free, more): (Resources, Resources),
        reserved_for: Option<AppId>,
    ) -> Wording {
        let [free, more] = [free, more].map(|size| self.settings().resource_types.name(size));
        let reserved = reserved_for.map(|app| format!(" and is reserved for an ask of {app}"));
        let summary = format!(
            "The container needs {more} more on its node, {node}, which has {free} free{}.",
            reserved.unwrap_or_default()
        );
        Wording::new("own_node_full", summary)
            .fix("Wait for containers there to end, or ask for a new container of the whole size.")
    }
}

pub(super) fn word_own_node_inactive(node: &NodeId) -> Wording {
    let summary =
        format!("The container's node, {node}, is draining or held, and takes no more work.");
    Wording::new("own_node_inactive", summary)
        .fix("Recommission or label the node, or ask for a new container of the whole size.")
}
