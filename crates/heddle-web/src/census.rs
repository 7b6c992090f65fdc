//! The counts that reports show and the scheduler has no need to keep. Taking them costs one pass
//! over the nodes and one over the applications.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;

use heddle_core::model::{App, AppState, Departure, Node, NodeState};
use heddle_core::{Name, Partition, QueueIx, Resources, State};

pub(crate) const NODE_STATES: [NodeState; 6] = [
    NodeState::Running,
    NodeState::Unhealthy,
    NodeState::Decommissioning,
    NodeState::Departed(Departure::Decommissioned),
    NodeState::Departed(Departure::Lost),
    NodeState::Departed(Departure::Shutdown),
];

/// Where a partition needs a name that is not empty. No label can be spelt like this.
pub(crate) fn partition_name(partition: &Partition) -> &str {
    if partition.is_default() { "(default)" } else { partition.as_str() }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Containers {
    pub allocated: u64,
    pub reserved: u64,
    pub pending: u64,
}

/// Of one partition, or of all.
#[derive(Clone, Default)]
pub(crate) struct Figures {
    pub total: Resources,
    pub allocated: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub containers: Containers,
    /// Running, but taking no work until they have a label.
    pub held_nodes: u64,
    nodes: [u64; NODE_STATES.len()],
}

impl Figures {
    pub(crate) fn nodes(&self, state: NodeState) -> u64 {
        self.nodes[position(state)]
    }

    pub(crate) fn available(&self) -> Resources {
        self.total - self.allocated - self.reserved
    }

    fn add_node(&mut self, node: &Node) {
        self.nodes[position(node.state())] += 1;
        self.held_nodes += u64::from(node.label.held && node.state() == NodeState::Running);
        self.allocated += node.used;
        self.containers.allocated += node.containers.len() as u64;
        if let Some(reservation) = &node.reservation {
            self.reserved += reservation.held();
            self.containers.reserved += u64::from(reservation.count);
        }
    }
}

fn position(state: NodeState) -> usize {
    NODE_STATES.iter().position(|it| *it == state).expect("every state is listed")
}

/// A parent's cover its subtree.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueCounts {
    pub containers: Containers,
    /// Since when the application that has waited longest for an AM has.
    pub waiting_since_ms: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Census {
    pub cluster: Figures,
    pub partitions: BTreeMap<Partition, Figures>,
    /// Unfinished applications, with and without a container for their AM.
    pub running_apps: u64,
    pub pending_apps: u64,
    queues: HashMap<Name, QueueCounts>,
    /// By queue and partition, for one user or for all.
    reserved: HashMap<(Name, Partition, Option<Name>), Resources>,
}

impl Census {
    pub(crate) fn take(state: &State) -> Self {
        let mut census = Self::default();
        for partition in state.labels().partitions() {
            let root = state.queue_figures(QueueIx::ROOT, &partition);
            let (total, pending) = (root.entitlement.maximum, root.usage.pending);
            census.cluster.total += total;
            census.cluster.pending += pending;
            census.partitions.insert(partition, Figures { total, pending, ..Figures::default() });
        }
        state.nodes().for_each(|node| census.add_node(state, node));
        state.live_apps().for_each(|app| census.add_app(app));
        census
    }

    fn add_node(&mut self, state: &State, node: &Node) {
        self.cluster.add_node(node);
        if let Some(partition) = self.partitions.get_mut(node.partition()) {
            partition.add_node(node);
        }
        let Some(reservation) = &node.reservation else { return };
        let Some(app) = state.live_app(reservation.app) else { return };
        for queue in lineage(app) {
            let counts = self.queues.entry(queue.clone()).or_default();
            counts.containers.reserved += u64::from(reservation.count);
            for user in [None, Some(app.user().clone())] {
                let key = (queue.clone(), node.partition().clone(), user);
                *self.reserved.entry(key).or_default() += reservation.held();
            }
        }
    }

    fn add_app(&mut self, app: &App) {
        let mut pending = 0;
        for (_, ask) in app.attempt.waiting() {
            pending += u64::from(ask.count);
            if let Some(partition) = self.partitions.get_mut(ask.label.first()) {
                partition.containers.pending += u64::from(ask.count);
            }
        }
        self.cluster.containers.pending += pending;
        let since_ms = app.awaits_master().then_some(app.attempt.record.started_ms);
        self.pending_apps += u64::from(since_ms.is_some());
        self.running_apps += u64::from(since_ms.is_none());
        for queue in lineage(app) {
            let counts = self.queues.entry(queue).or_default();
            counts.containers.allocated += app.containers.len() as u64;
            counts.containers.pending += pending;
            counts.waiting_since_ms = counts.waiting_since_ms.into_iter().chain(since_ms).min();
        }
    }

    pub(crate) fn queue(&self, path: &str) -> QueueCounts {
        self.queues.get(path).copied().unwrap_or_default()
    }

    pub(crate) fn reserved(
        &self,
        queue: &Name,
        partition: &Partition,
        user: Option<&Name>,
    ) -> Resources {
        let key = (queue.clone(), partition.clone(), user.cloned());
        self.reserved.get(&key).copied().unwrap_or_default()
    }
}

/// Among the finished applications that are still remembered.
pub(crate) fn ended_as(state: &State, ending: AppState) -> usize {
    state.finished_apps().filter(|app| app.state() == ending).count()
}

/// The paths of an application's queue and of those above it.
fn lineage(app: &App) -> impl Iterator<Item = Name> {
    successors(Some(app.queue.as_str()), |path| Some(path.rsplit_once('.')?.0)).map(Name::from)
}
