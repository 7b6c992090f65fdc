use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AskKey, NodeContainers};
use crate::format::Since;
use crate::types::blocks::Numbered;
use crate::yarn::{Origins, Profile, Resized};
use crate::{
    AppId, Attributes, ContainerId, Name, NamedResources, NodeId, NodeLabel, Partition, Resources,
};

/// One registration of a node: its incarnation. A node that comes back gets a new key, so nothing
/// planned for its former self can land on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeKey(pub(crate) u64);

impl Numbered for NodeKey {
    fn number(&mut self) -> &mut u64 {
        &mut self.0
    }
}

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub id: NodeId,
    /// Chosen by the worker, so that a repeated registration can be told from a new one.
    pub boot_id: u64,
    pub capacity: NamedResources,
    pub rack: Name,
    pub attributes: Attributes,
    pub reported_label: Partition,
    /// The report is empty while the node is healthy.
    pub health_report: String,
}

/// A snapshot copies every node under the state's lock, so the parts that are large are held apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub key: NodeKey,
    pub spec: Arc<NodeSpec>,
    /// The node's capacity in the resource types that the cluster has declared.
    pub total: Resources,
    pub label: NodeLabel,
    pub drain: Option<Drain>,
    pub departure: Option<Departure>,
    pub reservation: Option<Box<Reservation>>,
    /// How a NodeManager that has departed spelt its host, by which AMs still know it.
    pub departed_as: Since<3, Option<Name>>,
    /// Handed on from one registration of a NodeManager to the next.
    pub(crate) origins: Since<3, Origins>,
    /// When the node last registered.
    pub registered_ms: Since<3, u64>,
    /// `None` for an agent.
    pub profile: Since<3, Option<Box<Profile>>>,
    pub(crate) resized: Since<3, Option<Box<Resized>>>,
    /// What the node's containers use. A reservation is not counted here.
    #[serde(skip)]
    pub used: Resources,
    #[serde(skip)]
    pub containers: NodeContainers,
    /// Those of the containers that their AMs have asked to resize.
    #[serde(skip)]
    pub revised: BTreeSet<ContainerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub deadline_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    Lost,
    Shutdown,
    Decommissioned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    Running,
    Unhealthy,
    Decommissioning,
    Departed(Departure),
}

/// Keeps a node's free room for one ask. It counts as used by the ask's queue and user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub app: AppId,
    pub key: AskKey,
    /// The size of one container.
    pub size: Resources,
    pub count: u32,
    /// The containers that preemption will kill to make the room.
    pub victims: BTreeSet<ContainerId>,
    pub made_ms: u64,
}

/// A change of a node's state, as AMs hear of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeUpdate {
    pub node: NodeId,
    pub state: NodeState,
    pub drain_deadline_ms: Option<u64>,
}

impl Node {
    pub(crate) fn spec_mut(&mut self) -> &mut NodeSpec {
        Arc::make_mut(&mut self.spec)
    }

    pub fn id(&self) -> &NodeId {
        &self.spec.id
    }

    pub fn host(&self) -> &Name {
        &self.spec.id.host
    }

    pub fn partition(&self) -> &Partition {
        &self.label.partition
    }

    pub fn is_healthy(&self) -> bool {
        self.spec.health_report.is_empty()
    }

    /// Whether containers may go on running here. A draining node's do even if it turns unhealthy,
    /// as a node that is being taken away often does.
    pub(crate) fn may_run_containers(&self) -> bool {
        self.departure.is_none() && (self.is_healthy() || self.drain.is_some())
    }

    pub fn state(&self) -> NodeState {
        match self.departure {
            Some(departure) => NodeState::Departed(departure),
            None if self.drain.is_some() => NodeState::Decommissioning,
            None if self.is_healthy() => NodeState::Running,
            None => NodeState::Unhealthy,
        }
    }

    /// Whether the node has yet to be decommissioned. It may have left meanwhile.
    pub(crate) fn is_draining(&self) -> bool {
        self.drain.is_some() && self.departure != Some(Departure::Decommissioned)
    }

    /// Whether the node takes work, and counts in its partition's number of nodes.
    pub fn is_active(&self) -> bool {
        self.state() == NodeState::Running && !self.label.held
    }

    pub fn free(&self) -> Resources {
        self.total - self.used
    }

    /// What the node adds to its partition's resources. One that takes no work adds what is still in
    /// use on it, or its containers would seem to fill other nodes.
    pub(crate) fn offered(&self) -> Resources {
        if self.is_active() { self.total } else { self.used }
    }

    pub(crate) fn is_in(&self, places: &BTreeSet<Name>) -> bool {
        !places.is_empty() && (places.contains(self.host()) || places.contains(&self.spec.rack))
    }

    pub(crate) fn as_update(&self) -> NodeUpdate {
        let drain = self.drain.filter(|_| self.departure.is_none());
        NodeUpdate {
            node: self.id().clone(),
            state: self.state(),
            drain_deadline_ms: drain.and_then(|drain| drain.deadline_ms),
        }
    }
}

impl Reservation {
    pub fn held(&self) -> Resources {
        self.size.times(self.count.into())
    }
}
