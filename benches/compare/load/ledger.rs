//! What the simulated nodes and AMs know between them.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Demand;
use super::wire::{EncodedId, Grant};
use crate::shape::Shape;

/// Nothing ever connects to a node, but stock resolves its name.
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

pub(crate) fn host(node: u32) -> String {
    Ipv4Addr::from_bits(FIRST_HOST.to_bits() + node).to_string()
}

pub(super) struct Task {
    pub id: EncodedId,
    pub memory_mb: u32,
    pub priority: i32,
}

#[derive(Default)]
struct Node {
    /// Oldest first.
    tasks: VecDeque<Task>,
    /// How many of them it has reported running. No other may end.
    reported: usize,
}

#[derive(Default)]
struct Partition {
    used_mb: u64,
    granted: u64,
    /// The nodes that wait for their next heartbeat, by when it is due.
    resting: BTreeMap<(Instant, u32), oneshot::Sender<()>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    /// As the AMs have heard.
    pub granted: u64,
    pub completed: u64,
    /// Completed in any other way than by its node's own report of success.
    pub lost: u64,
    /// As the nodes have it.
    pub running: u64,
    pub used_mb: u64,
    pub heartbeats: u64,
    pub polls: u64,
}

pub(super) struct Ledger {
    shape: Shape,
    pub demand: Demand,
    pub counts: Counts,
    /// From ask to grant, for each container of a paced demand.
    pub waits: Vec<Duration>,
    /// For each node and AM, when its latest ordinary call that was answered began.
    pub served: Vec<Option<Instant>>,
    /// Containers that have been asked for and not yet granted.
    pub awaited: u32,
    nodes: Vec<Node>,
    partitions: Vec<Partition>,
}

impl Ledger {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            shape,
            demand: Demand::None,
            counts: Counts::default(),
            waits: Vec::new(),
            served: Vec::new(),
            awaited: 0,
            nodes: (0..shape.nodes).map(|_| Node::default()).collect(),
            partitions: (0..shape.partitions).map(|_| Partition::default()).collect(),
        }
    }

    /// Returns the newcomer's place in `served`.
    pub(super) fn add_caller(&mut self) -> usize {
        self.served.push(None);
        self.served.len() - 1
    }

    pub(super) fn is_full(&self) -> bool {
        self.partitions.iter().all(|it| it.used_mb >= self.shape.level_mb() / 50 * 49)
    }

    /// Stands in for the AM's call to the node, in which no ResourceManager has a part.
    pub(super) fn start(&mut self, &Grant { id, host, memory_mb, priority }: &Grant) {
        let node = host.parse::<Ipv4Addr>().unwrap().to_bits() - FIRST_HOST.to_bits();
        self.nodes[node as usize].tasks.push_back(Task { id, memory_mb, priority });
        self.counts.used_mb += u64::from(memory_mb);
        self.counts.granted += 1;
        self.counts.running += 1;

        let partition = &mut self.partitions[self.shape.partition(node)];
        partition.used_mb += u64::from(memory_mb);
        partition.granted += 1;
        if self.shape.grants_per_beat.is_some_and(|it| partition.granted.is_multiple_of(it.into()))
            && let Some((_, wake)) = partition.resting.pop_first()
        {
            // It fails only if the load is being dropped.
            let _ = wake.send(());
        }
    }

    /// Ends the node's oldest tasks while its partition is above its level. So the cluster stays
    /// equally full whatever the scheduler's speed, and tasks end as fast as they are granted.
    pub(super) fn end_surplus(&mut self, number: u32, ended: &mut Vec<EncodedId>) {
        let (node, level_mb) = (&mut self.nodes[number as usize], self.shape.level_mb());
        let used_mb = &mut self.partitions[self.shape.partition(number)].used_mb;
        while *used_mb > level_mb && node.reported > 0 {
            let task = node.tasks.pop_front().unwrap();
            node.reported -= 1;
            *used_mb -= u64::from(task.memory_mb);
            self.counts.used_mb -= u64::from(task.memory_mb);
            self.counts.running -= 1;
            ended.push(task.id);
        }
    }

    /// The node's tasks, which from now on count as reported running.
    pub(super) fn report(&mut self, node: u32) -> &VecDeque<Task> {
        let node = &mut self.nodes[node as usize];
        node.reported = node.tasks.len();
        &node.tasks
    }

    /// The receiver says if the node is to beat before `due`. If it does not, [`Self::rise`] follows.
    pub(super) fn rest(&mut self, node: u32, due: Instant) -> oneshot::Receiver<()> {
        let (wake, woken) = oneshot::channel();
        self.partitions[self.shape.partition(node)].resting.insert((due, node), wake);
        woken
    }

    pub(super) fn rise(&mut self, node: u32, due: Instant) {
        self.partitions[self.shape.partition(node)].resting.remove(&(due, node));
    }
}
