//! The replicated state, and the ways to look into it.
//!
//! The fields of [`State`] are private to this module, of which `apply` is a part. The rest of the
//! crate gets only shared references, so the compiler sees to it that nothing else changes them.

pub(crate) mod accounting;
mod apply;
pub(crate) mod copy;
pub(crate) mod digest;
mod gangs;
mod invariants;
mod listing;
pub(crate) mod seed;
mod update_invariants;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use self::accounting::{Accounting, AppCounts, Sign};
use crate::command::{Outcome, RequestId};
use crate::config::{Config, Settings, Source};
use crate::constraints::TagCounts;
use crate::format::{FIRST_LEVEL, Since};
use crate::model::{
    App, Container, DrawnIds, Grant, Node, NodeContainers, NodeKey, NodeSpec, NodeUpdate, Phase,
    Policy, QueueCounters, Teardown, Trust,
};
use crate::queues::AutoQueue;
use crate::timeline::Timeline;
use crate::yarn::YarnState;
use crate::{
    AppId, AttemptId, ContainerId, Labels, Name, NodeId, NodeLabel, NodeTarget, Partition, QueueIx,
    QueueTree, Refusal, Resources, Table,
};

/// Everything that a snapshot holds. Equal logs give equal values, byte for byte.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// The format level in force: the highest of any entry so far.
    pub(crate) level: u8,
    pub(crate) founded_ms: Option<u64>,
    /// The cluster's time: the latest in any entry. Only a `ShiftTime` takes it back.
    pub(crate) now_ms: u64,
    /// Counts commands.
    pub(crate) serial: u64,
    /// Advances whenever a check or plan made against the queues might no longer hold.
    pub(crate) epoch: u64,

    pub(crate) config: Arc<Config>,
    /// Oldest first; the last is `config`'s.
    pub(crate) versions: VecDeque<Arc<ConfigVersion>>,
    pub(crate) auto_queues: BTreeMap<Name, AutoQueue>,
    pub(crate) labels: Arc<Labels>,

    pub(crate) nodes: Table<NodeKey, Box<Node>>,
    pub(crate) nodes_registered: u64,
    /// In order of departure.
    pub(crate) departed: VecDeque<NodeKey>,
    /// The most recent of the `node_updates_so_far`.
    pub(crate) node_updates: VecDeque<NodeUpdate>,
    pub(crate) node_updates_so_far: u64,

    pub(crate) apps_issued: u32,
    pub(crate) apps: Table<AppId, Box<App>>,
    pub(crate) finished: BTreeMap<AppId, Arc<App>>,
    pub(crate) finish_order: VecDeque<AppId>,

    /// Oldest first.
    pub(crate) answered: VecDeque<(RequestId, Outcome)>,
    pub(crate) totals: Totals,
    pub(crate) yarn: YarnState,
    pub(crate) policy: Since<3, Arc<Policy>>,
    pub(crate) drawn_ids: Since<3, DrawnIds>,
    pub(crate) trust: Since<3, Trust>,
    pub(crate) timeline: Since<3, Timeline>,
    pub(crate) counters: Since<3, QueueCounters>,
    /// The applications whose gangs keep later AMs out, if they are still waiting.
    pub(crate) keepers: Since<3, BTreeSet<AppId>>,
    pub(crate) teardowns: Since<3, BTreeMap<AppId, Teardown>>,
}

impl Stored {
    pub fn level(&self) -> u8 {
        self.level
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigVersion {
    pub version: u64,
    pub applied_ms: u64,
    pub summary: String,
    pub source: Source,
    /// Who made the version, as the audit trail names them. Empty for the first one.
    pub author: Since<3, String>,
}

/// Counts of containers over the cluster's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub granted: u64,
    pub started: u64,
    pub completed: u64,
}

/// What `apply` has touched, so that the planner and waiting calls need look at nothing else.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The queue tree, the labels or the whole state.
    pub everything: bool,
    /// Whether the cluster's time was set, which outdates every time that the leader remembers.
    pub time_shifted: bool,
    /// Nodes whose room, label, attributes or state changed.
    pub nodes: FxHashSet<NodeKey>,
    /// Applications whose asks or standing changed.
    pub demand: FxHashSet<AppId>,
    /// Leaves whose set of applications or active users changed.
    pub leaves: FxHashSet<QueueIx>,
    /// Partitions that a node has left, taking its containers' charges with it.
    pub vacated: FxHashSet<Partition>,
    /// The allocation tags that a container has gained or given up.
    pub tags: FxHashSet<Name>,
    /// Nodes with something new to start or kill.
    pub orders: FxHashSet<NodeKey>,
    /// Applications with news for their AM.
    pub news: FxHashSet<AppId>,
    /// Whether there is a node update for every AM.
    pub node_updates: bool,
    /// Applications that have ended, whether or not they are still remembered.
    pub ended: Vec<Arc<App>>,
}

impl Changes {
    /// Adds the part of `other` that concerns the planner.
    pub fn merge(&mut self, mut other: Self) {
        self.everything |= other.everything;
        if self.nodes.len() < other.nodes.len() {
            std::mem::swap(&mut self.nodes, &mut other.nodes);
        }
        self.nodes.extend(other.nodes);
        self.demand.extend(other.demand);
        self.leaves.extend(other.leaves);
        self.vacated.extend(other.vacated);
        self.tags.extend(other.tags);
    }
}

/// The latest registration of each node: hashed for heartbeats, and ordered for lists and hosts.
#[derive(Clone, Debug, Default, PartialEq)]
struct NodeKeys {
    by_id: FxHashMap<NodeId, NodeKey>,
    in_order: BTreeMap<NodeId, NodeKey>,
}

impl NodeKeys {
    fn insert(&mut self, node: &Node) {
        self.by_id.insert(node.id().clone(), node.key);
        self.in_order.insert(node.id().clone(), node.key);
    }

    fn remove(&mut self, id: &NodeId) {
        self.by_id.remove(id);
        self.in_order.remove(id);
    }
}

#[derive(Clone, Debug)]
pub struct State {
    stored: Stored,
    accounting: Accounting,
    node_keys: NodeKeys,
    tag_counts: TagCounts,
    outcomes: FxHashMap<RequestId, Outcome>,
    changes: Changes,
    /// How many more containers and asks the entry that is being applied may end at once.
    allowance: usize,
}

impl Default for State {
    fn default() -> Self {
        Self::restore(Stored { level: FIRST_LEVEL, ..Stored::default() })
    }
}

impl State {
    /// Rebuilds everything that is derived.
    pub fn restore(mut stored: Stored) -> Self {
        for node in stored.nodes.values_mut() {
            node.used = Resources::ZERO;
            node.containers = NodeContainers::default();
            node.revised.clear();
        }
        for app in stored.apps.values_mut() {
            app.outstanding = app.attempt.asks.values().map(|ask| u64::from(ask.count)).sum();
            app.launch_bytes = app.containers.values().map(Container::launch_bytes).sum();
            app.used.clear();
            app.reserved.clear();
            app.doomed.clear();
            for (id, container) in app.containers.iter() {
                let Some(node) = stored.nodes.get_mut(&container.node) else { continue };
                node.used += container.size();
                node.containers.add(id);
                node.revised.extend(app.revisions.contains_key(&id).then_some(id));
                if container.phase == Phase::Running {
                    node.containers.mark_started(&id);
                }
                *app.used.entry(node.partition().clone()).or_default() += container.size();
            }
        }
        for node in stored.nodes.values() {
            let evicted = node.eviction().into_iter().flat_map(|eviction| &eviction.victims);
            for victim in evicted.filter(|victim| node.containers.contains(victim)) {
                stored.apps.entry(victim.app()).and_modify(|app| _ = app.doomed.insert(*victim));
            }
            let Some(reservation) = &node.reservation else { continue };
            if let Some(app) = stored.apps.get_mut(&reservation.app) {
                app.reserved.entry(reservation.key).or_default().add(node.key, reservation.count);
                *app.used.entry(node.partition().clone()).or_default() += reservation.held();
            }
            for victim in &reservation.victims {
                stored.apps.entry(victim.app()).and_modify(|app| _ = app.doomed.insert(*victim));
            }
        }
        let mut node_keys = NodeKeys::default();
        stored.nodes.values().for_each(|node| node_keys.insert(node));
        let tree = QueueTree::new(&stored.config, &stored.auto_queues);
        Self {
            accounting: count_afresh(&mut stored, tree),
            node_keys,
            tag_counts: TagCounts::of_all(&stored),
            outcomes: stored.answered.iter().cloned().collect(),
            changes: Changes { everything: true, ..Changes::default() },
            allowance: 0,
            stored,
        }
    }

    /// Works the accounting out afresh for another queue tree.
    fn rebuild_accounting(&mut self, tree: QueueTree) {
        self.stored.auto_queues.retain(|path, _| tree.at(path).is_some_and(|q| q.automatic));
        self.accounting = count_afresh(&mut self.stored, tree);
        self.fold_counters();
        self.changes.everything = true;
    }

    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    pub(crate) fn accounting(&self) -> &Accounting {
        &self.accounting
    }

    pub(crate) fn tag_counts(&self) -> &TagCounts {
        &self.tag_counts
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// The format level in force.
    pub fn level(&self) -> u8 {
        self.stored.level
    }

    pub fn policy(&self) -> &Policy {
        &self.stored.policy
    }

    /// The time of the latest entry.
    pub fn now_ms(&self) -> u64 {
        self.stored.now_ms
    }

    pub fn is_founded(&self) -> bool {
        self.stored.founded_ms.is_some()
    }

    /// The timestamp in this cluster's application ids; zero before it is founded.
    pub fn founded_ms(&self) -> u64 {
        self.stored.founded_ms.unwrap_or(0)
    }

    pub fn epoch(&self) -> u64 {
        self.stored.epoch
    }

    pub fn totals(&self) -> Totals {
        self.stored.totals
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.stored.config
    }

    pub fn settings(&self) -> &Settings {
        &self.stored.config.settings
    }

    /// Oldest first; the last is in force.
    pub fn config_versions(&self) -> impl DoubleEndedIterator<Item = &Arc<ConfigVersion>> {
        self.stored.versions.iter()
    }

    pub fn config_version(&self) -> u64 {
        self.stored.versions.back().map_or(0, |latest| latest.version)
    }

    pub fn labels(&self) -> &Labels {
        &self.stored.labels
    }

    pub fn queues(&self) -> &QueueTree {
        &self.accounting.tree
    }

    /// A parent's counts cover its subtree.
    pub fn app_counts(&self, queue: QueueIx) -> AppCounts {
        self.accounting.apps(queue)
    }

    /// The full paths of the leaves that have unfinished applications.
    pub fn busy_queues(&self) -> BTreeSet<String> {
        let busy = self.queues().iter().filter(|q| q.is_leaf && self.app_counts(q.ix).total() > 0);
        busy.map(|queue| queue.path.to_string()).collect()
    }

    /// The outcome of a request that has already succeeded.
    pub fn outcome_of(&self, request_id: &RequestId) -> Option<Outcome> {
        // A request that was first answered before the cluster reached level 3 was kept unscoped.
        let unscoped = || self.outcomes.get(&RequestId::unscoped(request_id.id.clone()));
        self.outcomes.get(request_id).or_else(unscoped).copied()
    }

    /// The label that a node should have, from the strongest source that gives one.
    pub(crate) fn label_for(&self, node: &NodeSpec) -> NodeLabel {
        let (settings, precedence) = (&self.settings().labels, &self.policy().label_precedence);
        self.labels().settle(settings, precedence, node, &self.attributes_of(node))
    }

    pub fn active_nodes(&self, partition: &Partition) -> u32 {
        self.accounting.partition(partition).map_or(0, |totals| totals.nodes.active)
    }

    /// Ordered by id, recently departed ones included.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.node_keys.in_order.values().filter_map(|key| self.node(*key))
    }

    pub fn node(&self, key: NodeKey) -> Option<&Node> {
        self.stored.nodes.get(&key).map(Box::as_ref)
    }

    /// The nodes that are draining or have been resized, in order of registration.
    pub(crate) fn nodes_on_notice(&self) -> impl Iterator<Item = &Node> {
        self.accounting.nodes_on_notice().into_iter().filter_map(|key| self.node(key))
    }

    pub fn node_named(&self, id: &NodeId) -> Option<&Node> {
        self.node(*self.node_keys.by_id.get(id)?)
    }

    pub fn nodes_at(&self, target: &NodeTarget) -> impl Iterator<Item = &Node> + use<'_> {
        let ids = match target {
            NodeTarget::Node(id) => id.clone()..=id.clone(),
            NodeTarget::Host(host) => {
                let port = |port| NodeId { host: host.clone(), port };
                port(0)..=port(u16::MAX)
            }
        };
        self.node_keys.in_order.range(ids).filter_map(|(_, key)| self.node(*key))
    }

    /// Every node at any of `targets`, each of which must have one.
    pub fn find_nodes(&self, targets: &[NodeTarget]) -> Result<Vec<&Node>, Refusal> {
        let mut found = BTreeMap::new();
        for target in targets {
            let mut nodes = self.nodes_at(target).peekable();
            if nodes.peek().is_none() {
                return Err(Refusal::not_found(format!("no node has registered at {target}")));
            }
            found.extend(nodes.map(|node| (node.id(), node)));
        }
        Ok(found.into_values().collect())
    }

    /// The node, if this registration of it is still the live one.
    pub fn registered_node(&self, id: &NodeId, boot_id: u64) -> Result<&Node, Refusal> {
        let node = self.node_named(id).filter(|node| node.spec.boot_id == boot_id);
        node.filter(|node| node.departure.is_none()).ok_or_else(|| {
            Refusal::fenced(format!(
                "this registration of {id} has ended and its containers were written off"
            ))
        })
    }

    /// Unfinished applications, oldest first.
    pub fn live_apps(&self) -> impl Iterator<Item = &App> {
        self.stored.apps.values().map(Box::as_ref)
    }

    pub fn has_live_apps(&self) -> bool {
        !self.stored.apps.is_empty()
    }

    pub fn finished_apps(&self) -> impl Iterator<Item = &App> {
        self.stored.finished.values().map(Arc::as_ref)
    }

    pub fn live_app(&self, id: AppId) -> Option<&App> {
        self.stored.apps.get(&id).map(Box::as_ref)
    }

    /// A live application, or a finished one that is still remembered.
    pub fn app(&self, id: AppId) -> Result<&App, Refusal> {
        self.live_app(id)
            .or_else(|| self.stored.finished.get(&id).map(Arc::as_ref))
            .ok_or_else(|| Refusal::not_found(format!("unknown application {id}")))
    }

    pub(crate) fn unfinished_app(&self, id: AppId) -> Result<&App, Refusal> {
        let app = self.app(id)?;
        match app.ending {
            None => Ok(app),
            Some(_) => Err(Refusal::conflict(format!("{id} has already ended"))),
        }
    }

    /// The application, if `attempt` is its current one and has not ended.
    pub fn live_attempt(&self, attempt: AttemptId) -> Result<&App, Refusal> {
        let is_running = |app: &&App| app.attempt.id() == attempt && !app.attempt.is_closed();
        let app = self.live_app(attempt.app).filter(is_running);
        app.ok_or_else(|| Refusal::fenced(format!("{attempt} is not a running attempt")))
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.live_app(id.app())?.containers.get(&id)
    }

    pub fn grant(&self, id: ContainerId, container: &Container) -> Option<Grant> {
        let node = self.node(container.node)?;
        Some(Grant {
            id,
            node: node.id().clone(),
            partition: node.partition().clone(),
            size: container.size(),
            key: container.key(),
        })
    }
}

fn count_afresh(stored: &mut Stored, tree: QueueTree) -> Accounting {
    let mut accounting = Accounting::new(tree);
    for partition in stored.labels.partitions() {
        accounting.open(&partition);
    }
    for node in stored.nodes.values() {
        accounting.account_node(node, Sign::Plus);
    }
    for app in stored.apps.values_mut() {
        app.leaf = accounting.tree.at(&app.queue).map_or(QueueIx::ROOT, |queue| queue.ix);
        accounting.account_app(app, Sign::Plus);
    }
    accounting
}
