//! The leader's timers.
//!
//! Liveness clocks are not replicated. A new leader starts a new [`LivenessMonitor`], so every node and AM
//! gets its full expiry to find it.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::command::Overdue;
use crate::model::{Departure, NodeKey};
use crate::{AttemptId, ContainerId, State, bounds};

/// Times are in milliseconds on the caller's steady clock.
#[derive(Debug, Default)]
pub struct LivenessMonitor {
    nodes: FxHashMap<NodeKey, u64>,
    masters: FxHashMap<AttemptId, u64>,
    unstarted: FxHashMap<ContainerId, u64>,
    next_container_sweep: u64,
}

impl LivenessMonitor {
    pub fn heard_from_node(&mut self, node: NodeKey, now: u64) {
        self.nodes.insert(node, now);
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

        let nodes =
            state.stored().nodes.in_any_order().filter(|(_, node)| node.departure.is_none());
        let silent = sweep(&mut self.nodes, nodes.map(|(key, _)| *key), now, timers.node_expiry_ms);
        overdue.extend(silent.into_iter().map(Overdue::SilentNode));

        let apps = || state.stored().apps.in_any_order().map(|(_, app)| app);
        let launched = apps().filter(|app| !app.awaits_master());
        let attempts = launched.map(|app| app.attempt.id());
        let silent = sweep(&mut self.masters, attempts, now, timers.am_expiry_ms);
        overdue.extend(silent.into_iter().map(Overdue::SilentMaster));

        // There is no hurry, so containers are looked at ten times per expiry.
        if now >= self.next_container_sweep {
            self.next_container_sweep = now + timers.container_expiry_ms / 10;
            let nodes = state.stored().nodes.in_any_order();
            let idle = nodes.flat_map(|(_, node)| node.containers.unstarted().iter().copied());
            let expired = sweep(&mut self.unstarted, idle, now, timers.container_expiry_ms);
            overdue.extend(expired.into_iter().map(Overdue::UnstartedContainer));
        }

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
}

/// Starts a clock for each new subject, drops those that have gone, and returns the expired in order.
fn sweep<K: Copy + Ord + std::hash::Hash>(
    clocks: &mut FxHashMap<K, u64>,
    subjects: impl Iterator<Item = K>,
    now: u64,
    expiry: u64,
) -> Vec<K> {
    let mut expired = Vec::new();
    let before = std::mem::replace(
        clocks,
        FxHashMap::with_capacity_and_hasher(clocks.len(), Default::default()),
    );
    for subject in subjects {
        let heard = before.get(&subject).copied().unwrap_or(now);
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
    let nodes = state.stored().nodes.in_any_order().map(|(_, node)| node);
    let mut draining: Vec<_> = nodes
        .filter(|node| node.drain.is_some() && node.departure != Some(Departure::Decommissioned))
        .collect();
    draining.sort_unstable_by_key(|node| node.key);
    let mut needed = FxHashSet::<NodeKey>::default();
    if !draining.is_empty() && state.settings().timers.drain_waits_for_apps {
        needed.extend(
            state.live_apps().flat_map(|app| app.visited.in_any_order()).map(|(key, ())| key),
        );
    }
    draining.into_iter().filter_map(move |node| {
        let deadline = node.drain.and_then(|drain| drain.deadline_ms);
        let is_done = node.departure.is_some()
            || (node.containers.is_empty() && !needed.contains(&node.key))
            || deadline.is_some_and(&has_reached);
        is_done.then_some(node.key)
    })
}
