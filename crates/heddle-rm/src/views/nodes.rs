//! Nodes: one view, one filter and one listing, for every front door.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use heddle_core::model::{Node, NodeKey, NodeState};
use heddle_core::{
    AppId, Attributes, ContainerId, Name, NodeId, NodeLabel, NodeTarget, Partition, ResourceTypes,
    Resources, State,
};

use super::{Listing, Page};
use crate::access::Viewer;
use crate::{Action, Actor, Error, Freshness, Service};

/// Where a worker listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    /// As a NodeManager spells it, since it refuses a token that has its name in another case.
    pub host: Name,
    pub port: u16,
    /// Zero for an agent, and for a node that has left.
    pub http_port: u16,
}

impl NodeAddress {
    pub fn of(state: &State, node: &NodeId) -> Self {
        let known = state.node_named(node);
        let manager = known.and_then(|node| state.manager(node.key));
        let spelling = manager.map(|manager| &manager.host).or_else(|| known?.departed_as.as_ref());
        Self {
            host: spelling.unwrap_or(&node.host).clone(),
            port: node.port,
            http_port: manager.map_or(0, |manager| manager.http_port),
        }
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn http_address(&self) -> String {
        format!("{}:{}", self.host, self.http_port)
    }

    /// Whether the worker serves web pages, as only a registered NodeManager does.
    pub fn has_pages(&self) -> bool {
        self.http_port != 0
    }

    pub fn logs_url(&self, scheme: &str, container: ContainerId, user: &str) -> String {
        format!("{scheme}://{}/node/containerlogs/{container}/{user}", self.http_address())
    }
}

#[derive(Clone, Debug)]
pub struct NodeView {
    pub id: NodeId,
    pub address: NodeAddress,
    pub state: NodeState,
    pub label: NodeLabel,
    pub reported_label: Partition,
    /// Why the node does not have the label that it reports, if it does not.
    pub label_notice: Option<String>,
    pub rack: Name,
    /// Those that the node reports, and those that are mapped to its host.
    pub attributes: Attributes,
    /// Empty while the node is healthy.
    pub health_report: String,
    /// Names the amounts below.
    pub resource_types: ResourceTypes,
    pub total: Resources,
    /// What the node's containers use. A reservation is not counted.
    pub used: Resources,
    pub containers: usize,
    /// When a node that is draining will be decommissioned in any case.
    pub drain_deadline_ms: Option<u64>,
    pub reserved_for: Option<AppId>,
    /// A NodeManager's version of Hadoop. Empty if it is not known.
    pub version: Name,
    /// Zero if it is not known.
    pub registered_ms: u64,
    /// The size of the node's machine. Zero if it is not known.
    pub(super) physical: Resources,
    pub(super) key: NodeKey,
}

impl NodeView {
    pub(crate) fn of(state: &State, node: &Node) -> Self {
        let drain = node.drain.filter(|_| node.departure.is_none());
        let profile = node.profile.as_deref().cloned().unwrap_or_default();
        Self {
            id: node.id().clone(),
            address: NodeAddress::of(state, node.id()),
            state: node.state(),
            label: node.label.clone(),
            reported_label: node.spec.reported_label.clone(),
            label_notice: state.label_notice(node),
            rack: node.spec.rack.clone(),
            attributes: state.attributes_of(&node.spec).into_owned(),
            health_report: node.spec.health_report.clone(),
            resource_types: state.settings().resource_types.clone(),
            total: node.total,
            used: node.used,
            containers: node.containers.len(),
            drain_deadline_ms: drain.and_then(|drain| drain.deadline_ms),
            reserved_for: node.reservation.as_deref().map(|reservation| reservation.app),
            version: profile.version,
            registered_ms: *node.registered_ms,
            physical: Resources::new(profile.physical_mb, profile.physical_cores),
            key: node.key,
        }
    }

    pub fn partition(&self) -> &Partition {
        &self.label.partition
    }

    pub fn has_departed(&self) -> bool {
        matches!(self.state, NodeState::Departed(_))
    }

    /// Whether the node takes work, and counts in its partition's number of nodes.
    pub fn is_active(&self) -> bool {
        self.state == NodeState::Running && !self.label.held
    }

    /// The room that no container holds. A node that has departed has none.
    pub fn free(&self) -> Resources {
        if self.has_departed() { Resources::ZERO } else { self.total - self.used }
    }
}

/// Which nodes a listing has. The default admits every node, recently departed ones included.
#[derive(Clone, Debug, Default)]
pub struct NodeFilter {
    /// Only the nodes at these. The listing is refused if one of them has no node.
    pub targets: Vec<NodeTarget>,
    pub states: Option<Vec<NodeState>>,
    pub partitions: Option<BTreeSet<Partition>>,
    /// Only nodes that have a label and have not departed.
    pub labelled: bool,
}

impl NodeFilter {
    fn admits(&self, node: &Node) -> bool {
        self.states.as_ref().is_none_or(|states| states.contains(&node.state()))
            && self.partitions.as_ref().is_none_or(|wanted| wanted.contains(node.partition()))
            && (!self.labelled || (node.departure.is_none() && !node.partition().is_default()))
    }
}

impl Service {
    /// One page of the nodes that pass `filter`, in order of id.
    pub async fn nodes(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: &NodeFilter,
        page: Page<NodeId>,
    ) -> Result<Listing<NodeId, NodeView>, Error> {
        self.map_nodes(actor, freshness, filter, page, Some).await
    }

    /// As [`Self::nodes`], but keeps only what `keep` makes of each view, so that a long listing
    /// need not hold them all. `keep` holds up `apply`, and must be quick.
    pub async fn map_nodes<T>(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: &NodeFilter,
        page: Page<NodeId>,
        mut keep: impl FnMut(NodeView) -> Option<T>,
    ) -> Result<Listing<NodeId, T>, Error> {
        let mut item = |state: &State, node: &Node| {
            filter.admits(node).then(|| keep(NodeView::of(state, node)))?
        };
        if !filter.targets.is_empty() {
            let ids = |state: &State| {
                Ok(state.find_nodes(&filter.targets)?.iter().map(|it| it.id().clone()).collect())
            };
            let listing =
                self.list(actor, Action::ReadCluster, freshness, page, ids, |state, _, id| {
                    item(state, state.node_named(id)?)
                });
            return listing.await;
        }

        // The state keeps nodes in order, so a page costs only its own length.
        let (served, ()) = self.view(actor, Action::ReadCluster, freshness, |_, _| Ok(())).await?;
        let _place = page.take_place().await;
        let mut listing = Listing { served, items: Vec::new(), next: None };
        let mut last_kept = None;
        self.each_node(page.after, page.descending, |state, node| {
            let Some(found) = item(state, node) else { return ControlFlow::Continue(()) };
            if listing.items.len() == page.size {
                listing.next = last_kept.take();
                return ControlFlow::Break(());
            }
            listing.items.push(found);
            last_kept = Some(node.id().clone());
            ControlFlow::Continue(())
        })
        .await;
        Ok(listing)
    }

    /// Those of the nodes with these ids that the cluster still knows, in order of id.
    pub async fn nodes_with_ids(
        &self,
        actor: &Actor,
        freshness: Freshness,
        ids: Vec<NodeId>,
    ) -> Result<Vec<NodeView>, Error> {
        let page = Page::first(ids.len());
        let view = |state: &State, _: &Viewer<'_>, id: &NodeId| {
            Some(NodeView::of(state, state.node_named(id)?))
        };
        Ok(self.list(actor, Action::ReadCluster, freshness, page, |_| Ok(ids), view).await?.items)
    }

    /// The node that has the container of the application's AM, as this replica knows it.
    pub async fn master_node(&self, actor: &Actor, app: AppId) -> Result<Option<NodeId>, Error> {
        let node = self.view(actor, Action::ReadAppSummary(app), Freshness::Stale, |state, _| {
            Ok(state.app(app)?.attempt.record.master.as_ref().map(|(_, node)| node.clone()))
        });
        Ok(node.await?.1)
    }

    /// Visits the nodes beyond `after` in slices. The caller has authorised the read.
    pub(super) async fn each_node(
        &self,
        mut after: Option<NodeId>,
        descending: bool,
        mut visit: impl FnMut(&State, &Node) -> ControlFlow<()>,
    ) {
        self.in_steps(|state| {
            let Some(node) = state.next_node(after.as_ref(), descending) else {
                return ControlFlow::Break(());
            };
            after = Some(node.id().clone());
            visit(state, node)
        })
        .await;
    }
}
