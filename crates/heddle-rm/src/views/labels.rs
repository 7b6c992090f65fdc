//! Labels and their partitions, and the mappings and rules that give nodes their labels.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::ControlFlow;

use heddle_core::model::Node;
use heddle_core::{
    Calculator, NodeTarget, Partition, QueueIx, ResourceTypes, Resources, Rule, State,
};

use super::{Listing, NodeFilter, Page};
use crate::{Action, Actor, Error, Freshness, Served, Service};

/// A label's partition, or the default one.
#[derive(Clone, Debug)]
pub struct PartitionView {
    pub name: Partition,
    pub is_exclusive: bool,
    pub active_nodes: u32,
    pub total: Resources,
    /// Reservations included.
    pub used: Resources,
    pub pending: Resources,
}

impl PartitionView {
    fn of(state: &State, name: Partition) -> Self {
        let usage = state.queue_usage(QueueIx::ROOT, &name);
        Self {
            is_exclusive: !state.labels().lends(&name),
            active_nodes: state.active_nodes(&name),
            total: state.partition_total(&name),
            used: usage.used,
            pending: usage.pending,
            name,
        }
    }
}

/// Every partition, at one moment.
#[derive(Clone, Debug)]
pub struct PartitionsView {
    pub resource_types: ResourceTypes,
    pub calculator: Calculator,
    /// Whether a node without a label takes no work.
    pub holds_unlabelled: bool,
    /// The default partition, and then the labels in order of name.
    all: Vec<PartitionView>,
}

impl PartitionsView {
    pub(super) fn of(state: &State) -> Self {
        let settings = state.settings();
        Self {
            resource_types: settings.resource_types.clone(),
            calculator: settings.calculator,
            holds_unlabelled: settings.labels.hold_unlabelled,
            all: state.labels().partitions().map(|it| PartitionView::of(state, it)).collect(),
        }
    }

    /// The default partition, and then the labels in order of name.
    pub fn all(&self) -> &[PartitionView] {
        &self.all
    }

    pub fn default_partition(&self) -> &PartitionView {
        &self.all[0]
    }

    pub fn labels(&self) -> &[PartitionView] {
        &self.all[1..]
    }

    pub fn get(&self, name: &Partition) -> Option<&PartitionView> {
        Some(&self.all[self.all.binary_search_by(|it| it.name.cmp(name)).ok()?])
    }
}

impl Service {
    pub async fn partitions(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<(Served, PartitionsView), Error> {
        self.view(actor, Action::ReadCluster, freshness, |it, _| Ok(PartitionsView::of(it))).await
    }

    /// The ids of the active nodes in each of `partitions`, which must exist. With none named, those
    /// of every label.
    pub async fn active_nodes_by_label(
        &self,
        actor: &Actor,
        freshness: Freshness,
        partitions: Vec<Partition>,
    ) -> Result<(Served, BTreeMap<Partition, Vec<String>>), Error> {
        let wanted = self.view(actor, Action::ReadCluster, freshness, |state, _| {
            partitions.iter().try_for_each(|it| state.labels().require(it))?;
            let every_label = || state.labels().iter().map(|label| label.name).collect();
            Ok(if partitions.is_empty() { every_label() } else { partitions })
        });
        let (served, wanted) = wanted.await?;
        let mut found = BTreeMap::from_iter(wanted.iter().map(|it| (it.clone(), Vec::new())));
        let filter =
            NodeFilter { partitions: Some(wanted.into_iter().collect()), ..NodeFilter::default() };
        let nodes = self.map_nodes(actor, Freshness::Stale, &filter, Page::ALL, |node| {
            node.is_active().then(|| (node.label.partition, node.id.to_string()))
        });
        for (partition, id) in nodes.await?.items {
            found.entry(partition).or_default().push(id);
        }
        Ok((served, found))
    }

    /// The label of a registered node. For a host, or for a node that has not registered, the label
    /// to which it is mapped.
    pub async fn label_at(
        &self,
        actor: &Actor,
        freshness: Freshness,
        target: &NodeTarget,
    ) -> Result<Option<PartitionView>, Error> {
        let label = self.view(actor, Action::ReadCluster, freshness, |state, _| {
            let mapping = |target: &NodeTarget| state.labels().mappings().get(target);
            let label = match target {
                NodeTarget::Host(_) => mapping(target),
                NodeTarget::Node(id) => (state.node_named(id).filter(|it| it.departure.is_none()))
                    .map(Node::partition)
                    .or_else(|| mapping(target).or(mapping(&NodeTarget::Host(id.host.clone())))),
            };
            let label = label.filter(|label| !label.is_default());
            Ok(label.map(|label| PartitionView::of(state, label.clone())))
        });
        Ok(label.await?.1)
    }

    /// Every host and node that an operator has mapped to a label, hosts first.
    pub async fn mappings(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<(Served, Vec<(NodeTarget, Partition)>), Error> {
        let all = self.page_of_mappings(actor, freshness, Page::ALL).await?;
        Ok((all.served, all.items))
    }

    pub async fn page_of_mappings(
        &self,
        actor: &Actor,
        freshness: Freshness,
        page: Page<NodeTarget>,
    ) -> Result<Listing<NodeTarget, (NodeTarget, Partition)>, Error> {
        let (served, ()) = self.view(actor, Action::ReadCluster, freshness, |_, _| Ok(())).await?;
        let _place = page.take_place().await;
        let (mut last, mut listing) =
            (page.after, Listing { served, items: Vec::new(), next: None });
        self.in_steps(|state| {
            let after = last.as_ref().map_or(Unbounded, Excluded);
            let Some((target, label)) = state.labels().mappings().range((after, Unbounded)).next()
            else {
                return ControlFlow::Break(());
            };
            if listing.items.len() == page.size {
                listing.next = last.take();
                return ControlFlow::Break(());
            }
            listing.items.push((target.clone(), label.clone()));
            last = Some(target.clone());
            ControlFlow::Continue(())
        })
        .await;
        Ok(listing)
    }

    /// The label rules, in the order in which they are tried.
    pub async fn label_rules(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<Vec<Rule>, Error> {
        let rules = self.view(actor, Action::ReadCluster, freshness, |state, _| {
            Ok(state.labels().rules().to_vec())
        });
        Ok(rules.await?.1)
    }
}
