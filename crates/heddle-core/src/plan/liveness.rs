//! The leader's timers.
//!
//! Liveness clocks are not replicated. A new leader starts a new [`LivenessMonitor`], so every node and AM
//! gets its full expiry to find it.

use std::collections::{BTreeSet, VecDeque};
use std::mem::replace;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::command::Overdue;
use crate::format::Needs;
use crate::model::{NodeKey, Phase};
use crate::{AttemptId, ContainerId, State, bounds};

/// Times are in milliseconds on the caller's steady clock.
#[derive(Debug, Default)]
pub struct LivenessMonitor {
    nodes: NodeClocks,
    masters: FxHashMap<AttemptId, u64>,
    /// By container and version.
    unused_increases: FxHashMap<(ContainerId, i32), u64>,
    /// Moments of this term, oldest first, each with the state's time then. They stand in for a clock
    /// for each container that has yet to start, of which there can be a million.
    marks: VecDeque<(u64, u64)>,
}

impl LivenessMonitor {
    pub fn heard_from_node(&mut self, node: NodeKey, now: u64) {
        self.nodes.heard.insert(node, now);
    }

    pub fn heard_from_master(&mut self, attempt: AttemptId, now: u64) {
        self.masters.insert(attempt, now);
    }

    /// Everything whose time is up. Deadlines in the state are in the cluster's time, which
    /// `has_reached` judges.
    pub fn overdue(
        &mut self,
        state: &State,
        now: u64,
        has_reached: impl Fn(u64) -> bool,
    ) -> Vec<Overdue> {
        let timers = &state.settings().timers;
        let mut overdue = Vec::new();

        let silent = self.nodes.silent(state, now);
        overdue.extend(silent.into_iter().map(Overdue::SilentNode));

        let apps = || state.stored().apps.in_any_order().map(|(_, app)| app);
        let launched = apps().filter(|app| !app.awaits_master());
        let attempts = launched.map(|app| app.attempt.id());
        let silent = sweep(&mut self.masters, attempts, now, now, timers.am_expiry_ms);
        overdue.extend(silent.into_iter().map(Overdue::SilentMaster));

        let unused = apps().flat_map(|app| app.unused_increases());
        let unused =
            sweep(&mut self.unused_increases, unused, now, now, timers.container_expiry_ms);
        overdue.extend(unused.into_iter().map(|(id, at)| Overdue::UnusedIncrease(id, at, Needs)));

        overdue.extend(self.unstarted(state, now).map(Overdue::UnstartedContainer));

        let has_passed = |since: u64, span: Option<u64>| {
            span.is_some_and(|span| has_reached(since.saturating_add(span)))
        };
        let too_old = apps().filter(|app| has_passed(app.submitted_ms, app.spec.lifetime_ms));
        let too_old: BTreeSet<_> = too_old.map(|app| app.id).collect();
        overdue.extend(too_old.into_iter().map(Overdue::Lifetime));

        for (path, queue) in &state.stored().auto_queues {
            let parent = path.rsplit_once('.').and_then(|(parent, _)| state.queues().at(parent));
            let expiry =
                parent.and_then(|parent| parent.config.auto_create.as_ref()?.idle_expiry_ms);
            if has_passed(queue.last_used_ms, expiry) && state.is_idle_auto_queue(path) {
                overdue.push(Overdue::IdleQueue(path.clone()));
            }
        }

        overdue.extend(drained(state, &has_reached).map(Overdue::DrainedNode));
        overdue.extend(state.evictions_due(&has_reached));
        overdue.truncate(bounds::STEPS_PER_ROUND);
        overdue
    }

    /// Restarts the containers' clocks, since the times of their grants have moved.
    pub fn note_time_shift(&mut self) {
        self.marks.clear();
    }

    /// Some of the containers that were granted a whole expiry ago and have not started, in order.
    /// There is no hurry, so a mark is made ten times per expiry.
    fn unstarted(&mut self, state: &State, now: u64) -> impl Iterator<Item = ContainerId> {
        let expiry_ms = state.settings().timers.container_expiry_ms;
        if self.marks.back().is_none_or(|(at, _)| now >= at + expiry_ms / 10) {
            self.marks.push_back((now, state.now_ms()));
        }
        let mut expired = Vec::new();
        if let Some(&(_, then_ms)) = self.marks.front().filter(|(at, _)| now >= at + expiry_ms) {
            let containers = state.live_apps().flat_map(|app| app.containers.iter());
            let idle =
                containers.filter(|(_, it)| it.phase != Phase::Running && it.granted_ms <= then_ms);
            expired.extend(idle.map(|(id, _)| id).take(bounds::STEPS_PER_ROUND));
            if expired.len() < bounds::STEPS_PER_ROUND {
                self.marks.pop_front();
            }
        }
        expired.into_iter()
    }
}

/// The nodes' clocks. There are too many to read twice a second, so they are read only once the one
/// that was furthest on could have run out.
#[derive(Debug, Default)]
struct NodeClocks {
    heard: FxHashMap<NodeKey, u64>,
    /// The time of the first look, which stands for the nodes that are not in `heard`.
    began: Option<u64>,
    /// How many registrations there had been at the last look.
    registered: u64,
    /// No node has been silent since before this.
    earliest: u64,
}

impl NodeClocks {
    fn silent(&mut self, state: &State, now: u64) -> Vec<NodeKey> {
        let (stored, expiry) = (state.stored(), state.settings().timers.node_expiry_ms);
        let known = replace(&mut self.registered, stored.nodes_registered);
        if self.began.is_some() {
            for number in known..self.registered {
                self.heard.entry(NodeKey(number + 1)).or_insert(now);
            }
        }
        let began = *self.began.get_or_insert(now);
        if now.saturating_sub(self.earliest) < expiry {
            return Vec::new();
        }
        let nodes = stored.nodes.in_any_order().filter(|(_, node)| node.departure.is_none());
        let silent = sweep(&mut self.heard, nodes.map(|(key, _)| *key), began, now, expiry);
        self.earliest = self.heard.values().copied().fold(now, u64::min);
        silent
    }
}

/// Starts a clock at `new` for each new subject, drops those that have gone, and returns the expired in order.
fn sweep<K: Copy + Ord + std::hash::Hash>(
    clocks: &mut FxHashMap<K, u64>,
    subjects: impl Iterator<Item = K>,
    new: u64,
    now: u64,
    expiry: u64,
) -> Vec<K> {
    let mut expired = Vec::new();
    let before =
        replace(clocks, FxHashMap::with_capacity_and_hasher(clocks.len(), Default::default()));
    for subject in subjects {
        let heard = before.get(&subject).copied().unwrap_or(new);
        clocks.insert(subject, heard);
        if now.saturating_sub(heard) >= expiry {
            expired.push(subject);
        }
    }
    expired.sort_unstable();
    expired
}

/// Draining nodes that have nothing left to wait for.
fn drained(state: &State, has_reached: impl Fn(u64) -> bool) -> impl Iterator<Item = NodeKey> {
    let draining = Vec::from_iter(state.nodes_on_notice().filter(|node| node.is_draining()));
    let mut needed = FxHashSet::<NodeKey>::default();
    if !draining.is_empty() && state.settings().timers.drain_waits_for_apps {
        needed.extend(state.live_apps().flat_map(|app| app.visited.nodes()));
    }
    draining.into_iter().filter_map(move |node| {
        let deadline = node.drain.and_then(|drain| drain.deadline_ms);
        let is_done = node.departure.is_some()
            || (node.containers.is_empty() && !needed.contains(&node.key))
            || deadline.is_some_and(&has_reached);
        is_done.then_some(node.key)
    })
}
