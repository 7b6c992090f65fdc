//! Labels, and which nodes have them.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::{Path, State};
use heddle_core::{Partition, ResourceTypes};
use heddle_rm::Freshness::{Linearizable, Stale};
use heddle_rm::views::{NodeFilter, NodeView, Page, PartitionView};
use serde_json::{Value, json};

use super::lists::Shape;
use super::output::{mapped, object, resources};
use super::{Answer, At, Json, nodes};
use crate::access::Authenticated;
use crate::params::Params;
use crate::ration::Place;

const LABELS: Shape = Shape::Mapped("nodeLabelInfo");

pub(super) async fn list(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
) -> Answer<Json<Body>> {
    let (_, partitions) = door.service.partitions(&actor, Linearizable).await?;
    let (labels, types) = (partitions.labels().to_vec(), partitions.resource_types);
    let render = move |label: PartitionView| {
        mapped(object([describe(&label.name, label.is_exclusive), size(&types, &label)]))
    };
    LABELS.send(place, labels, render).await
}

/// The labels and the default partition, each with its count of nodes.
pub(super) async fn partitions(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
) -> Answer<Json<Body>> {
    let (_, partitions) = door.service.partitions(&actor, Linearizable).await?;
    let (all, types) = (partitions.all().to_vec(), partitions.resource_types);
    let render = move |it: PartitionView| {
        let name = if it.name.is_default() { "<DEFAULT_PARTITION>" } else { it.name.as_str() };
        let label = json!({"name": name, "exclusivity": it.is_exclusive});
        mapped(object([label, size(&types, &it), json!({"activeNMs": it.active_nodes})]))
    };
    LABELS.send(place, all, render).await
}

pub(super) async fn by_node(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
) -> Answer<Json<Body>> {
    let (_, partitions) = door.service.partitions(&actor, Linearizable).await?;
    let render = move |node: NodeView| {
        let is_exclusive = partitions.get(node.partition()).is_none_or(|it| it.is_exclusive);
        let labels = json!({"nodeLabelInfo": describe(node.partition(), is_exclusive)});
        mapped(json!({"key": node.address.address(), "value": labels}))
    };
    let filter = NodeFilter { labelled: true, ..NodeFilter::default() };
    nodes::send(door, actor, place, filter, Shape::MappedEntries("nodeToLabels"), render).await
}

pub(super) async fn nodes_by_label(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
    params: Params,
) -> Answer<Json<Body>> {
    let (_, partitions) = door.service.partitions(&actor, Linearizable).await?;
    let named = params.list("labels");
    let wanted = partitions
        .labels()
        .iter()
        .filter(|it| named.is_empty() || named.contains(&it.name.as_str()));
    let mut by_label =
        BTreeMap::from_iter(wanted.map(|it| (it.name.clone(), (it.clone(), Vec::new()))));
    let filter = NodeFilter {
        labelled: true,
        partitions: Some(by_label.keys().cloned().collect()),
        ..NodeFilter::default()
    };
    // The addresses go straight to their labels, so the listing itself keeps nothing.
    let sort = |node: NodeView| {
        by_label.get_mut(node.partition())?.1.push(node.address.address());
        None::<()>
    };
    door.service.map_nodes(&actor, Stale, &filter, Page::ALL, sort).await?;

    let found = by_label.into_values().filter(|(_, nodes)| !nodes.is_empty()).collect();
    let render = move |(label, nodes): (PartitionView, Vec<String>)| {
        let value = object([json!({"nodes": nodes}), size(&partitions.resource_types, &label)]);
        mapped(json!({"key": describe(&label.name, label.is_exclusive), "value": value}))
    };
    Shape::MappedEntries("labelsToNodes").send(place, found, render).await
}

pub(super) async fn of_node(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
    Path(target): Path<String>,
) -> Answer<Json<Body>> {
    let label = door.service.label_at(&actor, Linearizable, &target.parse()?).await?;
    let render = |label: PartitionView| mapped(describe(&label.name, label.is_exclusive));
    LABELS.send(place, Vec::from_iter(label), render).await
}

fn describe(label: &Partition, is_exclusive: bool) -> Value {
    json!({"name": label.as_str(), "exclusivity": is_exclusive})
}

/// Despite its name, stock's figure is the whole of the partition.
fn size(types: &ResourceTypes, label: &PartitionView) -> Value {
    json!({"partitionInfo": {"resourceAvailable": resources(types, label.total)}})
}
