//! Nodes, labels and resource types, from the replica that was asked.

use std::collections::BTreeMap;

use heddle_core::model::{Departure, NodeState};
use heddle_rm::Actor;
use heddle_rm::Freshness::Linearizable;
use heddle_rm::views::{NODE_STATES, NodeFilter, NodeView, Page, PartitionsView};
use heddle_yarn_proto as pb;

use crate::door::{Answer, Door};
use crate::encode::{self, int};
use crate::exception;

impl Door {
    pub(crate) async fn metrics(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::GetClusterMetricsResponseProto> {
        let counts =
            self.service.node_counts(actor, Linearizable).await.map_err(exception::from_error)?;
        let count = |state| int(counts.in_state(state));
        let present = NODE_STATES.into_iter().filter(|it| !matches!(it, NodeState::Departed(_)));
        let metrics = pb::YarnClusterMetricsProto {
            num_node_managers: int(present.map(|it| counts.in_state(it)).sum::<u64>()),
            num_active_nms: count(NodeState::Running),
            num_unhealthy_nms: count(NodeState::Unhealthy),
            num_decommissioning_nms: count(NodeState::Decommissioning),
            num_decommissioned_nms: count(NodeState::Departed(Departure::Decommissioned)),
            num_lost_nms: count(NodeState::Departed(Departure::Lost)),
            num_shutdown_nms: count(NodeState::Departed(Departure::Shutdown)),
            // Stock's state for a node that is out of step, which none can be here.
            num_rebooted_nms: Some(0),
        };
        Ok(pb::GetClusterMetricsResponseProto { cluster_metrics: Some(metrics) })
    }

    pub(crate) async fn nodes(
        &self,
        actor: &Actor,
        pb::GetClusterNodesRequestProto { node_states }: pb::GetClusterNodesRequestProto,
    ) -> Answer<pb::GetClusterNodesResponseProto> {
        let states = NODE_STATES
            .into_iter()
            .filter(|it| node_states.contains(&encode::node_state(*it).into()));
        let filter = NodeFilter {
            states: (!node_states.is_empty()).then(|| states.collect()),
            ..NodeFilter::default()
        };
        let vitals = self.service.vitals(actor).await.map_err(exception::from_error)?;
        let node_reports =
            self.each_node(actor, &filter, |node| encode::node_report(&node, &vitals)).await?;
        Ok(pb::GetClusterNodesResponseProto { node_reports })
    }

    pub(crate) async fn labels(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::GetClusterNodeLabelsResponseProto> {
        let partitions = self.partitions(actor).await?;
        let labels = partitions.labels();
        let node_labels = labels.iter().map(|label| pb::NodeLabelProto {
            name: Some(label.name.to_string()),
            is_exclusive: Some(label.is_exclusive),
        });
        Ok(pb::GetClusterNodeLabelsResponseProto {
            deprecated_node_labels: labels.iter().map(|label| label.name.to_string()).collect(),
            node_labels: node_labels.collect(),
        })
    }

    /// Stock also lists each mapped host, as a node with port 0, and so counts it twice.
    pub(crate) async fn labels_of_nodes(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::GetNodesToLabelsResponseProto> {
        let filter = NodeFilter { labelled: true, ..NodeFilter::default() };
        let entry = |node: NodeView| pb::NodeIdToLabelsProto {
            node_id: Some(encode::node_id(&node.address)),
            node_labels: vec![node.partition().to_string()],
        };
        Ok(pb::GetNodesToLabelsResponseProto {
            node_to_labels: self.each_node(actor, &filter, entry).await?,
        })
    }

    pub(crate) async fn nodes_of_labels(
        &self,
        actor: &Actor,
        pb::GetLabelsToNodesRequestProto { node_labels: wanted }: pb::GetLabelsToNodesRequestProto,
    ) -> Answer<pb::GetLabelsToNodesResponseProto> {
        // A name that no label could have matches no node, as an unknown one does.
        let partitions = wanted.iter().filter_map(|name| name.parse().ok());
        let partitions = (!wanted.is_empty()).then(|| partitions.collect());
        let filter = NodeFilter { labelled: true, partitions, ..NodeFilter::default() };
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        let sort = |node: NodeView| {
            by_label.entry(node.label.partition).or_default().push(encode::node_id(&node.address));
        };
        self.each_node(actor, &filter, sort).await?;
        let labels_to_nodes = by_label.into_iter().map(|(label, node_id)| {
            pb::LabelsToNodeIdsProto { node_labels: Some(label.to_string()), node_id }
        });
        Ok(pb::GetLabelsToNodesResponseProto { labels_to_nodes: labels_to_nodes.collect() })
    }

    pub(crate) async fn resource_types(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::GetAllResourceTypeInfoResponseProto> {
        let resource_type_info =
            encode::resource_types(&self.partitions(actor).await?.resource_types);
        Ok(pb::GetAllResourceTypeInfoResponseProto { resource_type_info })
    }

    async fn partitions(&self, actor: &Actor) -> Answer<PartitionsView> {
        Ok(self.service.partitions(actor, Linearizable).await.map_err(exception::from_error)?.1)
    }

    /// What `encode` makes of each node that passes `filter`. Stock's calls have no pages.
    pub(crate) async fn each_node<T>(
        &self,
        actor: &Actor,
        filter: &NodeFilter,
        mut encode: impl FnMut(NodeView) -> T,
    ) -> Answer<Vec<T>> {
        let listing =
            self.service.map_nodes(actor, Linearizable, filter, Page::ALL, |it| Some(encode(it)));
        Ok(listing.await.map_err(exception::from_error)?.items)
    }
}
