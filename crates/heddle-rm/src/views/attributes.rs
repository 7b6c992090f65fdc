//! Attributes by host, as stock keeps them.

use heddle_core::{Attributes, Name, NodeTarget, State};

use super::{NodeAddress, Page};
use crate::access::Viewer;
use crate::{Action, Actor, Error, Freshness, Service};

impl Service {
    /// Visits each of `hosts` that has attributes, or every such host if none is given, in order of
    /// name. `visit` holds up `apply`, and must be quick.
    pub async fn each_hosts_attributes(
        &self,
        actor: &Actor,
        hosts: &[String],
        mut visit: impl FnMut(Name, Attributes),
    ) -> Result<(), Error> {
        let keys = |state: &State| {
            if !hosts.is_empty() {
                return Ok(hosts.iter().map(|host| host.to_ascii_lowercase().into()).collect());
            }
            let mapped = state.mapped_attributes().keys();
            Ok(state.node_ids().map(|id| &id.host).chain(mapped).cloned().collect())
        };
        let mut last = None;
        let item = |state: &State, _: &Viewer<'_>, host: &Name| {
            let is_repeat = last.replace(host.clone()).as_ref() == Some(host);
            let (name, attributes) = (!is_repeat).then(|| of_host(state, host))?;
            (!attributes.is_empty()).then(|| visit(name, attributes))
        };
        let listing =
            self.list(actor, Action::ReadCluster, Freshness::Linearizable, Page::ALL, keys, item);
        listing.await.map(drop)
    }
}

/// The host as its latest node spells it, and its attributes. As in stock, those that were reported
/// outlast their node, and a later node's replace them.
fn of_host(state: &State, host: &Name) -> (Name, Attributes) {
    let nodes = state.nodes_at(&NodeTarget::Host(host.clone()));
    match nodes.max_by_key(|node| (node.departure.is_none(), node.key)) {
        Some(node) => {
            (NodeAddress::of(state, node.id()).host, state.attributes_of(&node.spec).into_owned())
        }
        None => (host.clone(), state.mapped_attributes().get(host).cloned().unwrap_or_default()),
    }
}
