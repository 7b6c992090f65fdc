//! What the include and exclude files do to nodes.

use std::collections::BTreeSet;

use crate::model::{Departure, NodeKey};
use crate::yarn::HostLists;
use crate::{Name, NodeId, NodeTarget, State};

/// From this level on, the lists leave departed nodes in the states that stock gives them.
const STOCK_STATES_LEVEL: u8 = 3;

impl State {
    /// Drains the nodes that the lists shut out, and takes back those that only the old ones did.
    pub(super) fn set_host_lists(&mut self, mut lists: HostLists) {
        let former = self.stored.yarn.host_lists.take().unwrap_or_default();
        if lists.has_addresses() {
            // A failed look-up must not shut a node out.
            for (host, address) in former.addresses.iter() {
                lists.addresses.entry(host.clone()).or_insert_with(|| address.clone());
            }
        }
        let nodes = Vec::from_iter(self.nodes().map(|node| (node.key, node.id().clone())));
        for (key, id) in nodes {
            self.follow_lists(key, id, &former, &lists);
        }
        self.stored.yarn.host_lists = Some(lists);
        self.forget_unused_addresses();
    }

    fn follow_lists(&mut self, key: NodeKey, id: NodeId, former: &HostLists, lists: &HostLists) {
        let Some(node) = self.node(key) else { return };
        let as_stock = self.level() >= STOCK_STATES_LEVEL;
        let (is_draining, has_left) = (node.drain.is_some(), as_stock && node.departure.is_some());
        // Neither a drain nor its end can be refused for a node that exists.
        match (former.verdict(&id), lists.verdict(&id)) {
            (None, None) => {}
            (Some(_), None) if has_left => self.edit_node(key, |node| node.drain = None),
            (Some(_), None) => _ = self.recommission(&[NodeTarget::Node(id)]),
            (_, Some(_)) if has_left => {}
            // A refresh that says nothing new of a node must not put off its deadline.
            (before, now) if before == now && is_draining => {}
            (_, Some(Some(0))) if as_stock && !lists.excludes(&id) => {
                self.edit_node(key, |node| node.drain = None);
                self.depart(key, Departure::Shutdown, &self.wording().node_shut_down.text());
            }
            (_, Some(timeout_ms)) => _ = self.drain(&[NodeTarget::Node(id)], timeout_ms),
        }
    }

    /// Lets a node register that the lists decommissioned and have since taken back.
    pub(super) fn readmit(&mut self, id: &NodeId) {
        let is_taken_back = self.node_named(id).is_some_and(|node| {
            node.departure == Some(Departure::Decommissioned) && node.drain.is_none()
        });
        if is_taken_back {
            _ = self.recommission(&[NodeTarget::Node(id.clone())]);
        }
    }

    /// Records where the host of a node that has just registered was found.
    pub(super) fn note_address(&mut self, host: Name, address: Option<Name>) {
        let (Some(lists), Some(address)) = (&mut self.stored.yarn.host_lists, address) else {
            return;
        };
        lists.addresses.insert(host, address);
        if lists.addresses.len() > 2 * self.stored.nodes.len() {
            self.forget_unused_addresses();
        }
    }

    fn forget_unused_addresses(&mut self) {
        let hosts = BTreeSet::from_iter(self.nodes().map(|node| node.id().host.clone()));
        if let Some(lists) = &mut self.stored.yarn.host_lists {
            lists.addresses.retain(|host, _| hosts.contains(host));
        }
    }
}
