//! Stock's include and exclude files, which name a node by its host or by that host's IP address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::format::Since;
use crate::{Name, NodeId, NodeTarget, Refusal};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostLists {
    /// Empty allows every node.
    pub include: BTreeSet<NodeTarget>,
    /// Each excluded node has the time for which it may drain; `None` is for ever.
    pub exclude: BTreeMap<NodeTarget, Option<u64>>,
    /// The time for which a node may drain that is merely not included.
    pub drain_timeout_ms: Option<u64>,
    /// The last known address of each node's host, while the lists have any address.
    pub addresses: Since<3, BTreeMap<Name, Name>>,
    /// The replica whose files these are.
    pub read_by: Since<3, Name>,
}

impl HostLists {
    /// Whether the lists have an IP address, so that hosts must be looked up.
    pub fn has_addresses(&self) -> bool {
        self.include.iter().chain(self.exclude.keys()).any(|target| {
            let (NodeTarget::Host(host) | NodeTarget::Node(NodeId { host, .. })) = target;
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }

    /// `None` if the node is allowed, and otherwise the time for which it may drain.
    pub(crate) fn verdict(&self, node: &NodeId) -> Option<Option<u64>> {
        self.verdict_at(node, None)
    }

    /// The verdict on a node whose host has just been found at `address`.
    pub(crate) fn verdict_at(&self, node: &NodeId, address: Option<&Name>) -> Option<Option<u64>> {
        let mut names = self.names(node, address);
        let is_included = self.include.is_empty() || names.any(|it| self.include.contains(&it));
        self.exclusion(node, address).or((!is_included).then_some(self.drain_timeout_ms))
    }

    pub(crate) fn refusal(node: &NodeId) -> Refusal {
        Refusal::denied(format!("node {node} is not allowed by the include and exclude files"))
    }

    pub(crate) fn excludes(&self, node: &NodeId) -> bool {
        self.exclusion(node, None).is_some()
    }

    fn exclusion(&self, node: &NodeId, address: Option<&Name>) -> Option<Option<u64>> {
        self.names(node, address).find_map(|name| self.exclude.get(&name)).copied()
    }

    /// What the lists may call a node, the most exact name first.
    fn names(&self, node: &NodeId, address: Option<&Name>) -> impl Iterator<Item = NodeTarget> {
        let address = address.or(self.addresses.get(&node.host)).cloned();
        let hosts = [node.host.clone()].into_iter().chain(address);
        let port = node.port;
        hosts.flat_map(move |host| {
            [NodeTarget::Node(NodeId { host: host.clone(), port }), NodeTarget::Host(host)]
        })
    }
}
