//! Running totals per partition, queue and user. They are derived from the nodes and applications,
//! never stored, and looked up but never iterated by `apply`.

mod groups;
mod nodes;

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use self::groups::LazyGroups;
pub(crate) use self::groups::{NodeGroups, NodeShape};
pub(crate) use self::nodes::NodeCounts;
use crate::config::Settings;
use crate::model::{App, Node, NodeKey};
use crate::queues::{Entitlements, FundedLeaves};
use crate::{AppId, Name, Partition, Queue, QueueIx, QueueTree, Resources};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Containers and reservations together.
    pub used: Resources,
    pub pending: Resources,
    pub am_used: Resources,
}

impl Usage {
    const NONE: Self =
        Self { used: Resources::ZERO, pending: Resources::ZERO, am_used: Resources::ZERO };

    fn is_none(&self) -> bool {
        self.used.is_zero() && self.pending.is_zero() && self.am_used.is_zero()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AppCounts {
    pub active: u32,
    /// The applications that are accepted and not yet activated.
    pub waiting: u32,
    /// The active applications that have an ask outstanding.
    pub(crate) asking: u32,
}

impl AppCounts {
    pub fn total(&self) -> u32 {
        self.active + self.waiting
    }

    /// Whether a user with these applications is among those who share the leaf. As in stock YARN, an
    /// AM that is not yet activated counts as an ask if its user runs another application.
    pub(crate) fn shares_the_leaf(&self) -> bool {
        self.asking > 0 || (self.active > 0 && self.waiting > 0)
    }

    /// Whether a user with these applications takes a part of the leaf's AM limit.
    fn competes(&self) -> bool {
        self.asking > 0 || self.waiting > 0
    }
}

/// Whether something is being added to the totals or taken out of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    fn shift(self, total: &mut Resources, amount: Resources) {
        *total = if self == Self::Plus { *total + amount } else { *total - amount };
    }

    fn count(self, total: &mut u32, counts: bool) {
        let step = i32::from(counts);
        *total = total.saturating_add_signed(if self == Self::Plus { step } else { -step });
    }

    fn list<T: Ord>(self, set: &mut BTreeSet<T>, item: T) {
        match self {
            Self::Plus => set.insert(item),
            Self::Minus => set.remove(&item),
        };
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PartitionUsage {
    pub total: Resources,
    pub nodes: NodeCounts,
    queues: FxHashMap<QueueIx, QueueUsage>,
    /// Worked out on first use after a legacy automatic leaf becomes busy or idle.
    funded: OnceLock<FundedLeaves>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct QueueUsage {
    /// A parent's usage covers its subtree.
    usage: Usage,
    /// The usage of each user, in a leaf only.
    users: FxHashMap<Name, Usage>,
}

impl PartitionUsage {
    pub(crate) fn queue(&self, queue: QueueIx) -> &Usage {
        self.queues.get(&queue).map_or(&Usage::NONE, |accounting| &accounting.usage)
    }

    /// The queues that use or want anything here, in an order that differs between replicas.
    pub(crate) fn queues_in_use(&self) -> impl Iterator<Item = QueueIx> {
        self.queues.keys().copied()
    }

    pub(crate) fn user(&self, leaf: QueueIx, user: &Name) -> &Usage {
        self.queues
            .get(&leaf)
            .and_then(|accounting| accounting.users.get(user))
            .unwrap_or(&Usage::NONE)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Accounting {
    pub tree: QueueTree,
    partitions: FxHashMap<Partition, PartitionUsage>,
    pub active_nodes: u32,
    groups: LazyGroups,
    /// The applications of each queue. A parent's counts cover its subtree.
    apps: Vec<AppCounts>,
    /// The users of each leaf. They are kept in order because the user limit sums floats over them.
    leaf_users: Vec<BTreeMap<Name, AppCounts>>,
    /// How many users of each leaf have an application that asks or is not yet activated.
    competing_users: Vec<u32>,
    cluster_users: FxHashMap<Name, AppCounts>,
    /// The activated applications that have asks, by leaf, in FIFO order.
    asking: BTreeMap<QueueIx, BTreeSet<(Reverse<i32>, AppId)>>,
}

impl Accounting {
    pub(crate) fn new(tree: QueueTree) -> Self {
        let queues = tree.iter().len();
        Self {
            tree,
            partitions: FxHashMap::default(),
            active_nodes: 0,
            groups: LazyGroups::default(),
            apps: vec![AppCounts::default(); queues],
            leaf_users: vec![BTreeMap::new(); queues],
            competing_users: vec![0; queues],
            cluster_users: FxHashMap::default(),
            asking: BTreeMap::new(),
        }
    }

    /// Starts a partition's totals. The limits need them even while the partition has no nodes.
    pub(crate) fn open(&mut self, partition: &Partition) -> &mut PartitionUsage {
        self.partitions.entry(partition.clone()).or_default()
    }

    pub(crate) fn partition(&self, partition: &Partition) -> Option<&PartitionUsage> {
        self.partitions.get(partition)
    }

    pub(crate) fn entitlements<'a>(
        &'a self,
        settings: &Settings,
        partition: &Partition,
        totals: &'a PartitionUsage,
    ) -> Entitlements<'a> {
        let is_busy = |queue: &Queue| self.apps(queue.ix).total() > 0;
        let funded = totals.funded.get_or_init(|| self.tree.funded_leaves(partition, is_busy));
        self.tree.entitlements(settings, partition, totals.total, funded)
    }

    pub(crate) fn nodes_on_notice(&self) -> BTreeSet<NodeKey> {
        self.partitions.values().flat_map(|totals| &totals.nodes.on_notice).copied().collect()
    }

    pub(crate) fn is_busy(&self, path: &str) -> bool {
        self.tree.at(path).is_some_and(|queue| self.apps(queue.ix).total() > 0)
    }

    pub(crate) fn apps(&self, queue: QueueIx) -> AppCounts {
        self.apps[queue.index()]
    }

    pub(crate) fn leaf_users(&self, leaf: QueueIx) -> &BTreeMap<Name, AppCounts> {
        &self.leaf_users[leaf.index()]
    }

    pub(crate) fn competing_users(&self, leaf: QueueIx) -> u32 {
        self.competing_users[leaf.index()]
    }

    /// The leaves in which an activated application has an ask.
    pub(crate) fn asking_leaves(&self) -> impl Iterator<Item = QueueIx> {
        self.asking.keys().copied()
    }

    /// A leaf's activated applications that have asks, by priority and then by age.
    pub(crate) fn asking_apps(&self, leaf: QueueIx) -> impl Iterator<Item = AppId> {
        self.asking.get(&leaf).into_iter().flatten().map(|(_, app)| *app)
    }

    pub(crate) fn user_apps(&self, user: &Name) -> AppCounts {
        self.cluster_users.get(user).copied().unwrap_or_default()
    }

    pub(crate) fn account_node(&mut self, node: &Node, sign: Sign) {
        self.groups.note(node, sign, self.active_nodes);
        sign.count(&mut self.active_nodes, node.is_active());
        let totals = self.open(node.partition());
        sign.shift(&mut totals.total, node.offered());
        totals.nodes.count(node, sign);
    }

    /// Changes what is used or reserved on a node, and keeps the node's counts in step.
    pub(crate) fn change_room<T>(
        &mut self,
        node: &mut Node,
        change: impl FnOnce(&mut Node) -> T,
    ) -> T {
        if !node.is_active() {
            // An inactive node offers what is used on it, so the partition's total changes too.
            self.account_node(node, Sign::Minus);
            let result = change(node);
            self.account_node(node, Sign::Plus);
            return result;
        }
        self.groups.note(node, Sign::Minus, self.active_nodes);
        self.account_overhang(node, Sign::Minus);
        let result = change(node);
        self.account_overhang(node, Sign::Plus);
        result
    }

    fn account_overhang(&mut self, node: &Node, sign: Sign) {
        if node.reservation.is_some() {
            self.open(node.partition()).nodes.count_overhang(node, sign);
        }
    }

    /// Adds or removes everything that an application counts for.
    pub(crate) fn account_app(&mut self, app: &App, sign: Sign) {
        self.account_activation(app, sign);
        for (partition, used) in &app.used {
            self.account_usage(app, partition, |usage| sign.shift(&mut usage.used, *used));
        }
        for (_, ask) in app.attempt.waiting() {
            self.account_pending(app, ask.label.first(), ask.pending(), sign);
        }
    }

    /// Adds or removes what depends on an application's activation: its counts and its AM.
    pub(crate) fn account_activation(&mut self, app: &App, sign: Sign) {
        let activated = app.attempt.activated;
        self.count(app, |counts| {
            sign.count(&mut counts.active, activated);
            sign.count(&mut counts.waiting, !activated);
        });
        if app.is_asking() {
            self.account_asking(app, sign);
        }
        if activated {
            let charge = app.spec.am_charge;
            self.account_usage(app, &app.attempt.am_partition, |usage| {
                sign.shift(&mut usage.am_used, charge)
            });
        }
    }

    pub(crate) fn account_asking(&mut self, app: &App, sign: Sign) {
        self.count(app, |counts| sign.count(&mut counts.asking, true));
        let asking = self.asking.entry(app.leaf).or_default();
        sign.list(asking, (Reverse(app.priority), app.id));
        if asking.is_empty() {
            self.asking.remove(&app.leaf);
        }
    }

    pub(crate) fn account_used(
        &mut self,
        app: &mut App,
        partition: &Partition,
        amount: Resources,
        sign: Sign,
    ) {
        let used = match app.used.get_mut(partition) {
            Some(used) => used,
            None => app.used.entry(partition.clone()).or_default(),
        };
        sign.shift(used, amount);
        if used.is_zero() {
            app.used.remove(partition);
        }
        self.account_usage(app, partition, |usage| sign.shift(&mut usage.used, amount));
    }

    /// Moves a container from pending in one partition to used in the same or another.
    pub(crate) fn account_grant(
        &mut self,
        app: &mut App,
        pending_in: &Partition,
        used_in: &Partition,
        size: Resources,
    ) {
        if pending_in != used_in {
            self.account_pending(app, pending_in, size, Sign::Minus);
            return self.account_used(app, used_in, size, Sign::Plus);
        }
        *app.used.entry(used_in.clone()).or_default() += size;
        self.account_usage(app, used_in, |usage| {
            usage.pending -= size;
            usage.used += size;
        });
    }

    pub(crate) fn account_pending(
        &mut self,
        app: &App,
        partition: &Partition,
        amount: Resources,
        sign: Sign,
    ) {
        self.account_usage(app, partition, |usage| sign.shift(&mut usage.pending, amount));
    }

    fn account_usage(&mut self, app: &App, partition: &Partition, change: impl Fn(&mut Usage)) {
        let totals = match self.partitions.get_mut(partition) {
            Some(totals) => totals,
            None => self.partitions.entry(partition.clone()).or_default(),
        };
        for queue in self.tree.lineage(app.leaf) {
            edit_usage(&mut totals.queues, &queue.ix, |accounting| {
                if queue.ix == app.leaf {
                    edit_usage(&mut accounting.users, app.user(), |usage| {
                        change(usage);
                        usage.is_none()
                    });
                }
                change(&mut accounting.usage);
                accounting.usage.is_none()
            });
        }
    }

    fn count(&mut self, app: &App, change: impl Fn(&mut AppCounts)) {
        let was_idle = self.apps(app.leaf).total() == 0;
        for queue in self.tree.lineage(app.leaf) {
            change(&mut self.apps[queue.ix.index()]);
        }
        if was_idle != (self.apps(app.leaf).total() == 0) && self.tree.is_legacy_auto_leaf(app.leaf)
        {
            self.partitions.values_mut().for_each(|totals| _ = totals.funded.take());
        }
        edit(&mut self.cluster_users, app.user().clone(), &change);
        let users = &mut self.leaf_users[app.leaf.index()];
        let counts = users.entry(app.user().clone()).or_default();
        let competing = &mut self.competing_users[app.leaf.index()];
        Sign::Minus.count(competing, counts.competes());
        change(counts);
        Sign::Plus.count(competing, counts.competes());
        if *counts == AppCounts::default() {
            users.remove(app.user());
        }
    }

    /// The first figure in which two accountings differ.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let blank = PartitionUsage::default();
        for partition in self.partitions.keys().chain(other.partitions.keys()) {
            let [a, b] =
                [self, other].map(|accounting| accounting.partition(partition).unwrap_or(&blank));
            if (a.total, &a.nodes) != (b.total, &b.nodes) {
                return Some(format!("the nodes of {partition}"));
            }
            if a.queues != b.queues {
                return Some(format!("the use of {partition}"));
            }
        }
        let [a, b] = [self, other].map(|accounting| {
            (
                accounting.active_nodes,
                &accounting.apps,
                &accounting.leaf_users,
                &accounting.competing_users,
                &accounting.cluster_users,
                &accounting.asking,
            )
        });
        (a != b).then(|| "the counts of nodes or applications".into())
    }
}

/// Changes a map's entry, and drops the entry if that leaves it at zero.
fn edit<K: Hash + Eq, V: Default + PartialEq>(
    map: &mut FxHashMap<K, V>,
    key: K,
    change: impl Fn(&mut V),
) {
    let mut entry = match map.entry(key) {
        Entry::Occupied(entry) => entry,
        Entry::Vacant(entry) => entry.insert_entry(V::default()),
    };
    change(entry.get_mut());
    if *entry.get() == V::default() {
        entry.remove();
    }
}

/// As [`edit`], for every container: the entry is nearly always there, and `change` says whether
/// it has left nothing.
fn edit_usage<K: Hash + Eq + Clone, V: Default>(
    map: &mut FxHashMap<K, V>,
    key: &K,
    change: impl FnOnce(&mut V) -> bool,
) {
    let usage = match map.get_mut(key) {
        Some(usage) => usage,
        None => map.entry(key.clone()).or_default(),
    };
    if change(usage) {
        map.remove(key);
    }
}
