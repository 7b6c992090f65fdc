//! The sizes that an administrator gives to NodeManagers, and the containers that then do not fit.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::command::Overdue;
use crate::format::{Needs, Since};
use crate::model::Node;
use crate::{ContainerId, NamedResources, NodeId, Resources, State};

/// A node, its new size, and the milliseconds for which its containers may overfill it. Without
/// those they run to their ends.
pub type NodeSize = (NodeId, NamedResources, Since<3, Option<u64>>);
/// A [`NodeSize`] for which the leader has chosen the victims.
pub type Resize = (NodeId, NamedResources, Since<3, Option<Eviction>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub timeout_ms: u64,
    /// The containers whose AMs are warned. Those that are killed are chosen again at the timeout.
    pub victims: Vec<ContainerId>,
}

/// The last change that an administrator made to a node's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Resized {
    pub at_ms: u64,
    /// `None` once the containers fit, or if they may overfill the node.
    pub eviction: Option<Eviction>,
}

impl Node {
    pub(crate) fn eviction(&self) -> Option<&Eviction> {
        self.resized.as_ref()?.eviction.as_ref()
    }

    /// Whether one of the node's containers is to be killed, for a reservation or for the node's size.
    pub(crate) fn has_doomed(&self, container: &ContainerId) -> bool {
        let is_victim =
            self.reservation.as_deref().is_some_and(|it| it.victims.contains(container))
                || self.eviction().is_some_and(|it| it.victims.contains(container));
        is_victim && self.containers.contains(container)
    }
}

impl State {
    pub(crate) fn plan_resize(&self, (id, capacity, Since(timeout_ms)): NodeSize) -> Resize {
        let total = self.settings().resource_types.resolve(&capacity);
        let victims = || self.node_named(&id).map(|node| self.overflow(node, total));
        let eviction = timeout_ms
            .map(|timeout_ms| Eviction { timeout_ms, victims: victims().unwrap_or_default() });
        (id, capacity, Since(eviction))
    }

    /// The containers that must end for the rest to fit in `total`: the newest first, and AMs last.
    fn overflow(&self, node: &Node, total: Resources) -> Vec<ContainerId> {
        let containers = node.containers.in_any_order().iter();
        let mut containers =
            Vec::from_iter(containers.filter_map(|id| Some((*id, self.container(*id)?))));
        containers.sort_unstable_by_key(|(id, it)| (it.is_master(), Reverse((it.granted_ms, *id))));
        let mut used = node.used;
        let victims = containers.into_iter().map_while(|(id, container)| {
            let fits = self.settings().calculator.fits(used, total);
            used -= container.size();
            (!fits).then_some(id)
        });
        victims.collect()
    }

    /// The evictions whose time is up, or that are no longer needed.
    pub(crate) fn evictions_due(&self, has_reached: impl Fn(u64) -> bool) -> Vec<Overdue> {
        let is_due = |node: &&Node| {
            let Some(Resized { at_ms, eviction: Some(eviction) }) = node.resized.as_deref() else {
                return false;
            };
            self.settings().calculator.fits(node.used, node.total)
                || has_reached(at_ms.saturating_add(eviction.timeout_ms))
        };
        let evict = |it: &Node| Overdue::Eviction(it.key, self.overflow(it, it.total), Needs);
        self.nodes_on_notice().filter(is_due).map(evict).collect()
    }

    /// A size that an administrator gave so lately that the node may have heard no reply since.
    pub(crate) fn recent_size(&self, node: &Node, now_ms: u64) -> Option<NamedResources> {
        let since_ms = now_ms.saturating_sub(node.resized.as_ref()?.at_ms);
        (since_ms <= self.settings().timers.node_expiry_ms).then(|| node.spec.capacity.clone())
    }

    /// The size that `dynamic-resources.xml` gives a node, whatever the node offers.
    pub fn listed_size(&self, node: &NodeId) -> Option<&NamedResources> {
        self.stored().yarn.sizes.as_ref()?.get(node)
    }

    /// Whether the cluster could hold `dynamic-resources.xml`, and has never been given it.
    pub fn lacks_node_sizes(&self) -> bool {
        self.level() >= 3 && self.stored().yarn.sizes.is_none()
    }
}
