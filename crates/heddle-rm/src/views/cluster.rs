//! The figures of the whole cluster, which are sums over its nodes and applications.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use heddle_core::model::{Departure, Node, NodeState};
use heddle_core::{AppCounts, Name, Partition, QueueFigures, Resources};
use heddle_raft::MemberStatus;

use super::PartitionsView;
use super::queues::{QueueDetail, QueueFilter, QueueListing, QueuePlan};
use super::workload::{ContainerCounts, Workload, Workloads};
use crate::{Action, Actor, Error, Freshness, Service};

pub const NODE_STATES: [NodeState; 6] = [
    NodeState::Running,
    NodeState::Unhealthy,
    NodeState::Decommissioning,
    NodeState::Departed(Departure::Decommissioned),
    NodeState::Departed(Departure::Lost),
    NodeState::Departed(Departure::Shutdown),
];

/// What a replica can say of its cluster without a sum.
#[derive(Clone, Copy, Debug)]
pub struct ClusterInfo {
    /// The timestamp in the cluster's application ids; zero before it is founded.
    pub founded_ms: u64,
    pub config_version: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    by_state: [u64; NODE_STATES.len()],
    held_by_state: [u64; NODE_STATES.len()],
    /// The nodes that take no work until they have a label, whatever their state but departed.
    pub held: u64,
    /// The held nodes that would take work otherwise.
    pub held_running: u64,
}

impl NodeCounts {
    pub fn in_state(&self, state: NodeState) -> u64 {
        self.by_state[position(state)]
    }

    /// The nodes in this state but for the held ones, which are in no partition yet.
    pub fn unheld_in_state(&self, state: NodeState) -> u64 {
        self.in_state(state) - self.held_by_state[position(state)]
    }

    /// In any state.
    pub fn all(&self) -> u64 {
        self.by_state.iter().sum()
    }

    fn add(&mut self, node: &Node) {
        self.by_state[position(node.state())] += 1;
        self.held_by_state[position(node.state())] += u64::from(node.label.held);
        self.held += u64::from(node.label.held && node.departure.is_none());
        self.held_running += u64::from(node.label.held && node.state() == NodeState::Running);
    }
}

fn position(state: NodeState) -> usize {
    NODE_STATES.iter().position(|it| *it == state).expect("every state is listed")
}

/// The figures of one partition, or of all.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub total: Resources,
    pub allocated: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: ContainerCounts,
    pub nodes: NodeCounts,
}

impl Figures {
    pub fn available(&self) -> Resources {
        self.total - self.allocated - self.reserved
    }

    fn add(&mut self, node: &Node) {
        self.nodes.add(node);
        self.allocated += node.used;
        self.containers.allocated += node.containers.len() as u64;
        if let Some(reservation) = &node.reservation {
            self.reserved += reservation.held();
            self.containers.reserved += u64::from(reservation.count);
        }
    }
}

/// The sums are taken in slices, so their terms can be of slightly different moments.
#[derive(Clone, Debug)]
pub struct ClusterView {
    pub partitions: PartitionsView,
    pub figures: Figures,
    pub figures_by_partition: BTreeMap<Partition, Figures>,
    pub workload: Workload,
}

/// What anyone may read. It names labels and queues, but no user, application or node.
#[derive(Clone, Debug)]
pub struct MetricsView {
    pub now_ms: u64,
    pub cluster: ClusterView,
    pub queues: Vec<QueueMetrics>,
}

#[derive(Clone, Debug)]
pub struct QueueMetrics {
    pub path: Name,
    pub is_leaf: bool,
    pub apps: AppCounts,
    pub workload: Workload,
    /// The partitions in which the queue may hold something, or does.
    pub partitions: Vec<(Partition, QueueFigures)>,
}

impl Service {
    pub async fn cluster_info(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<ClusterInfo, Error> {
        let info = self.view(actor, Action::ReadMetrics, freshness, |state, _| {
            Ok(ClusterInfo {
                founded_ms: state.founded_ms(),
                config_version: state.config_version(),
            })
        });
        Ok(info.await?.1)
    }

    /// The replicas, as the leader sees them.
    pub async fn replicas(&self, actor: &Actor) -> Result<Vec<MemberStatus>, Error> {
        self.authorize(actor, Action::ReadCluster).await?;
        let roster = self.roster(&Actor::REPLICA).await?;
        Ok(roster.replicas.into_iter().map(|(replica, _)| replica).collect())
    }

    pub async fn node_counts(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<NodeCounts, Error> {
        self.view(actor, Action::ReadCluster, freshness, |_, _| Ok(())).await?;
        let mut counts = NodeCounts::default();
        self.each_node(None, false, |_, node| {
            counts.add(node);
            ControlFlow::Continue(())
        })
        .await;
        Ok(counts)
    }

    pub async fn cluster(&self, actor: &Actor, freshness: Freshness) -> Result<ClusterView, Error> {
        let (_, partitions) = self.partitions(actor, freshness).await?;
        Ok(self.sum_up(partitions, &self.workloads().await).await)
    }

    /// The figures of `/metrics`, from this replica's own copy.
    pub async fn metrics(&self, actor: &Actor) -> Result<MetricsView, Error> {
        let filter = QueueFilter { detail: QueueDetail::Workload, ..QueueFilter::default() };
        let start = self.view(actor, Action::ReadMetrics, Freshness::Stale, |state, _| {
            Ok((PartitionsView::of(state), QueuePlan::of(state, filter)?))
        });
        let (served, (partitions, plan)) = start.await?;
        let workloads = self.workloads().await;
        let cluster = self.sum_up(partitions, &workloads).await;

        let mut listing = QueueListing::new(self, served, plan, workloads);
        let mut queues = Vec::new();
        while let Some(queue) = listing.next().await {
            let matters = queue
                .partitions
                .into_iter()
                .filter(|it| it.is_in_use() || !it.figures.entitlement.maximum.is_zero());
            queues.push(QueueMetrics {
                path: queue.path,
                is_leaf: queue.is_leaf,
                apps: queue.apps,
                workload: queue.workload,
                partitions: matters.map(|it| (it.partition, it.figures)).collect(),
            });
        }
        Ok(MetricsView { now_ms: self.now_ms(), cluster, queues })
    }

    async fn sum_up(&self, partitions: PartitionsView, workloads: &Workloads) -> ClusterView {
        let (mut figures, mut figures_by_partition) = (Figures::default(), BTreeMap::new());
        for partition in partitions.all() {
            let (total, pending) = (partition.total, partition.pending);
            let mut own = Figures { total, pending, ..Figures::default() };
            own.containers.pending = workloads.pending_containers(&partition.name);
            figures.total += total;
            figures.pending += pending;
            figures_by_partition.insert(partition.name.clone(), own);
        }
        let workload = workloads.of_queue("root");
        figures.containers.pending = workload.containers.pending;
        self.each_node(None, false, |_, node| {
            figures.add(node);
            if let Some(own) = figures_by_partition.get_mut(node.partition()) {
                own.add(node);
            }
            ControlFlow::Continue(())
        })
        .await;
        ClusterView { partitions, figures, figures_by_partition, workload }
    }
}
