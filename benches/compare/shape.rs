//! The cluster that every system is given: its nodes, queues and applications.

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) type Properties = BTreeMap<String, String>;

pub(crate) const QUEUE_PREFIX: &str = "yarn.scheduler.capacity.";
pub(crate) const USERS: u32 = 50;
/// An application's asks take these sizes in turn.
pub(crate) const TASK_MB: [u64; 3] = [1024, 2048, 4096];
const PARENTS: u32 = 10;
const LEAVES_PER_PARENT: u32 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub nodes: u32,
    pub node_mb: u64,
    /// The default partition is one of them.
    pub partitions: u32,
    pub applications: u32,
    pub heartbeat: Duration,
    /// The part of each partition that running tasks keep in use.
    pub fullness: f64,
    /// For every so many grants in a partition, its node that has been silent longest beats at once,
    /// as a NodeManager does when a task ends. That adds heartbeats only where each would bring more.
    pub grants_per_beat: Option<u32>,
    pub nodes_per_connection: u32,
}

impl Shape {
    /// About 198,000 containers.
    pub(crate) const STANDARD: Self = Self {
        nodes: 2_000,
        node_mb: 256 << 10,
        partitions: 8,
        applications: 500,
        heartbeat: Duration::from_secs(1),
        fullness: 0.9,
        grants_per_beat: None,
        nodes_per_connection: 1,
    };
    /// As many containers, which can turn over twice a second. A grant holds its room until its AM
    /// polls, so at that rate about a third of the cluster is on its way to the AMs.
    pub(crate) const FAST: Self =
        Self { node_mb: 384 << 10, fullness: 0.6, grants_per_beat: Some(50), ..Self::STANDARD };
    /// Over 200,000 containers.
    pub(crate) const LARGE: Self = Self { nodes: 10_000, node_mb: 56 << 10, ..Self::STANDARD };
    /// Over 2,000,000 containers, with as many heartbeats a second as [`Self::LARGE`]. One machine
    /// has neither the ports nor the descriptors to give each node a connection.
    pub(crate) const LARGEST: Self = Self {
        nodes: 100_000,
        node_mb: 54 << 10,
        heartbeat: Duration::from_secs(10),
        nodes_per_connection: 100,
        ..Self::STANDARD
    };
    pub(crate) const TINY: Self = Self {
        nodes: 16,
        node_mb: 32 << 10,
        partitions: 2,
        applications: 4,
        heartbeat: Duration::from_millis(250),
        ..Self::STANDARD
    };

    /// A tiny cluster whose nodes behave in the same ways.
    pub(crate) fn tiny(self) -> Self {
        let Self { fullness, grants_per_beat, nodes_per_connection, .. } = self;
        Self { fullness, grants_per_beat, nodes_per_connection, ..Self::TINY }
    }

    /// The partition of the node or application with this number.
    pub(crate) fn partition(&self, n: u32) -> usize {
        (n % self.partitions) as usize
    }

    pub(crate) fn label(&self, n: u32) -> String {
        match self.partition(n) {
            0 => String::new(),
            partition => format!("L{partition}"),
        }
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = String> {
        (1..self.partitions).map(|n| self.label(n))
    }

    /// How much of one partition is kept in use.
    pub(crate) fn level_mb(&self) -> u64 {
        (f64::from(self.nodes / self.partitions) * self.node_mb as f64 * self.fullness) as u64
    }

    pub(crate) fn total_mb(&self) -> u64 {
        u64::from(self.nodes) * self.node_mb
    }

    /// Each leaf is guaranteed 1% of every partition, and its users may grow to all of it.
    pub(crate) fn queues(&self) -> Properties {
        let mut queues = Properties::new();
        let mut set = |key: &str, value: &str| {
            queues.insert(format!("{QUEUE_PREFIX}{key}"), value.into());
        };
        set("maximum-applications", "10000000");
        set("maximum-am-resource-percent", "1");
        set("root.queues", &names("p", PARENTS));
        let mut shares = vec![("root".to_owned(), 100)];
        for parent in 0..PARENTS {
            set(&format!("root.p{parent}.queues"), &names("q", LEAVES_PER_PARENT));
            shares.push((format!("root.p{parent}"), 100 / PARENTS));
        }
        for leaf in (0..PARENTS * LEAVES_PER_PARENT).map(leaf) {
            set(&format!("{leaf}.user-limit-factor"), "100");
            shares.push((leaf, 100 / LEAVES_PER_PARENT));
        }
        for (queue, share) in shares {
            self.capacity_keys(&queue).for_each(|key| set(&key, &share.to_string()));
        }
        queues
    }

    /// The queues once half of each leaf's share has gone to a neighbour or come from one, in every
    /// partition, and each parent has a new leaf.
    pub(crate) fn changed_queues(&self) -> Properties {
        let mut queues = self.queues();
        let mut set =
            |key: String, value: String| queues.insert(format!("{QUEUE_PREFIX}{key}"), value);
        let share = 100 / LEAVES_PER_PARENT;
        for parent in (0..PARENTS).map(|parent| format!("root.p{parent}")) {
            set(format!("{parent}.queues"), names("q", LEAVES_PER_PARENT + 1));
            let shares = [share / 2, share + share / 2].into_iter().cycle();
            for (leaf, share) in shares.take(LEAVES_PER_PARENT as usize).chain([0]).enumerate() {
                let queue = format!("{parent}.q{leaf}");
                self.capacity_keys(&queue).for_each(|key| _ = set(key, share.to_string()));
            }
        }
        queues
    }

    /// One for each partition.
    fn capacity_keys(&self, queue: &str) -> impl Iterator<Item = String> {
        let of_label = move |label| format!("{queue}.accessible-node-labels.{label}.capacity");
        self.labels().map(of_label).chain([format!("{queue}.capacity")])
    }
}

pub(crate) fn settings() -> Properties {
    properties([
        ("yarn.node-labels.enabled", "true"),
        ("yarn.node-labels.configuration-type", "distributed"),
    ])
}

pub(crate) fn properties<const N: usize>(pairs: [(&str, &str); N]) -> Properties {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(crate) fn leaf(application: u32) -> String {
    format!("root.p{}.q{}", application % PARENTS, application / PARENTS % LEAVES_PER_PARENT)
}

pub(crate) fn user(application: u32) -> String {
    format!("user-{}", application / 7 % USERS)
}

pub(crate) fn names(prefix: &str, count: u32) -> String {
    Vec::from_iter((0..count).map(|n| format!("{prefix}{n}"))).join(",")
}
