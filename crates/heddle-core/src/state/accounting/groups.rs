//! The active nodes, counted by size and free room. A question about all of them then costs a look
//! at each distinct shape, and not at each node.
//!
//! Every container changes a node's shape twice, and most replicas are never asked. So `apply` only
//! notes which nodes have changed, and whoever asks next counts those again.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::{Sign, edit};
use crate::model::{Node, NodeKey};
use crate::{Name, Partition, Resources, State};

/// All that decides whether an active node has room for a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeShape {
    pub total: Resources,
    /// `None` while the node is reserved.
    pub free: Option<Resources>,
}

impl NodeShape {
    pub(crate) fn of(node: &Node) -> Self {
        Self { total: node.total, free: node.reservation.is_none().then(|| node.free()) }
    }
}

/// The active nodes of a partition that have one shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeGroup {
    pub nodes: u32,
    pub by_rack: FxHashMap<Name, u32>,
}

/// The groups of one partition, in an order that differs between replicas.
pub(crate) type NodeGroups = FxHashMap<NodeShape, NodeGroup>;

/// `None` until somebody asks.
#[derive(Debug, Default)]
pub(super) struct LazyGroups(Mutex<Option<Counted>>);

#[derive(Debug, Default)]
struct Counted {
    partitions: FxHashMap<Partition, Arc<NodeGroups>>,
    /// The nodes that have changed, each as `partitions` still has it.
    outdated: FxHashMap<NodeKey, Option<Box<Member>>>,
}

#[derive(Debug)]
struct Member {
    partition: Partition,
    shape: NodeShape,
    rack: Name,
}

impl Member {
    fn of(node: &Node) -> Option<Self> {
        node.is_active().then(|| Self {
            partition: node.partition().clone(),
            shape: NodeShape::of(node),
            rack: node.spec.rack.clone(),
        })
    }
}

impl LazyGroups {
    /// Takes a node that is about to change or leave, with `Minus`, or one that may be new.
    pub(super) fn note(&mut self, node: &Node, sign: Sign, active_nodes: u32) {
        let lazy = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let Some(Counted { outdated, .. }) = lazy else { return };
        let as_counted = || Member::of(node).filter(|_| sign == Sign::Minus).map(Box::new);
        outdated.entry(node.key).or_insert_with(as_counted);
        // By now counting afresh is as cheap.
        if outdated.len() > active_nodes as usize / 2 + 1 {
            *lazy = None;
        }
    }
}

/// A copy counts for itself when it is asked.
impl Clone for LazyGroups {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Counted {
    fn count(&mut self, Member { partition, shape, rack }: Member, sign: Sign) {
        edit(Arc::make_mut(self.partitions.entry(partition).or_default()), shape, |group| {
            sign.count(&mut group.nodes, true);
            edit(&mut group.by_rack, rack.clone(), |count| sign.count(count, true));
        });
    }
}

impl State {
    pub(crate) fn node_groups(&self, partition: &Partition) -> Arc<NodeGroups> {
        let mut lazy = self.accounting.groups.0.lock().unwrap_or_else(PoisonError::into_inner);
        let counted = lazy.get_or_insert_with(|| {
            let outdated = self.stored.nodes.in_any_order().map(|(key, _)| (*key, None)).collect();
            Counted { outdated, ..Counted::default() }
        });
        for (key, former) in std::mem::take(&mut counted.outdated) {
            former.into_iter().for_each(|member| counted.count(*member, Sign::Minus));
            let present = self.node(key).and_then(Member::of);
            present.into_iter().for_each(|member| counted.count(member, Sign::Plus));
        }
        counted.partitions.get(partition).cloned().unwrap_or_default()
    }
}
