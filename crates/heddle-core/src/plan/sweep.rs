//! One visit to every partition in which something has changed.
//!
//! A sweep nearly always fits in one round. When the round's budget runs out, the next round goes on
//! from the same ask, and when the round is full, from the next partition. So no amount of demand can
//! hide the demand behind it. Changes that arrive meanwhile wait for the next sweep.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::demand::{Demand, Dirty};
use super::pass::{LeafProgress, Pass, PassEnd};
use super::round::Round;
use crate::limits::{Limits, Mode};
use crate::model::{AskKey, NodeKey, Seniority};
use crate::{AppId, Partition, QueueIx, State};

/// What an ask for several partitions needs to know of the ones that it prefers.
#[derive(Debug, Default)]
pub(super) struct Fallbacks {
    pub not_yet_passed: FxHashSet<Partition>,
    /// By partition, the asks that let it go by in the hope of one that they prefer.
    pub deferred: FxHashMap<Partition, FxHashSet<(AppId, AskKey)>>,
    /// The partitions that may have more to place, and so get a pass in the next sweep.
    pub unfinished: FxHashSet<Partition>,
}

#[derive(Debug)]
enum Task {
    /// Reviews the partition's reservations, from this node on.
    Review(Option<NodeKey>),
    /// Reviews the gangs that hold anything there, from this one on.
    Gangs(Option<Seniority>),
    /// Serves the partition's asks or its borrowers. The map has the leaves of a pass that was paused.
    Serve(Mode, Option<FxHashMap<QueueIx, LeafProgress>>),
}

#[derive(Debug)]
pub(super) struct Sweep {
    own: VecDeque<(Partition, Task)>,
    /// Borrowers get only what is left once `own` is done.
    lending: VecDeque<(Partition, Task)>,
    fallbacks: Fallbacks,
}

impl Sweep {
    pub(super) fn new(state: &State, demand: &Demand, cause: Dirty) -> Self {
        // Partitions that asks fall back on go after those that they prefer.
        let mut order: Vec<_> = cause.partitions.iter().collect();
        order.sort_by_key(|partition| (demand.fallback_depth(partition), *partition));
        let own = order.into_iter().flat_map(|partition| {
            [Task::Review(None), Task::Gangs(None), Task::Serve(Mode::Own, None)]
                .map(|task| (partition.clone(), task))
        });
        let lenders = state.labels().lenders();
        let lenders = lenders.filter(|lender| cause.borrowers || cause.partitions.contains(lender));
        Self {
            own: own.collect(),
            lending: lenders.map(|p| (p.clone(), Task::Serve(Mode::Borrow, None))).collect(),
            fallbacks: Fallbacks { not_yet_passed: cause.partitions, ..Fallbacks::default() },
        }
    }

    /// Goes as far as the round allows, and returns the sweep if the next round must go on with it.
    /// `dirty` gains the partitions that need another sweep.
    pub(super) fn run<'s>(mut self, round: &mut Round<'s, '_>, dirty: &mut Dirty) -> Option<Self> {
        while !round.is_full()
            && let Some((partition, task)) =
                self.own.pop_front().or_else(|| self.lending.pop_front())
        {
            let is_needless = match task {
                Task::Review(_) => round.reserved_in(&partition).is_none(),
                Task::Gangs(first) => round.demand.gangs_from(first).next().is_none(),
                Task::Serve(..) => false,
            };
            if is_needless {
                continue;
            }
            match round.limits.remove(&partition).or_else(|| round.state.limits(&partition)) {
                Some(mut limits) => {
                    self.run_task(round, &mut limits, task);
                    round.limits.insert(partition, limits);
                }
                None => _ = self.fallbacks.not_yet_passed.remove(&partition),
            }
            if round.budget.is_spent() {
                break;
            }
        }

        if !self.own.is_empty() || !self.lending.is_empty() {
            return Some(self);
        }
        dirty.partitions.extend(self.fallbacks.unfinished);
        None
    }

    fn run_task<'s>(&mut self, round: &mut Round<'s, '_>, limits: &mut Limits<'s>, task: Task) {
        let partition = limits.partition.clone();
        let (mode, paused) = match task {
            Task::Review(first) => {
                let reserved = round.reserved_in(&partition);
                let next =
                    reserved.and_then(|nodes| round.review_reservations(limits, nodes, first));
                if next.is_some() {
                    self.own.push_front((partition, Task::Review(next)));
                }
                return;
            }
            Task::Gangs(first) => {
                if let next @ Some(_) = round.review_gangs(limits, first) {
                    self.own.push_front((partition, Task::Gangs(next)));
                }
                return;
            }
            Task::Serve(mode, paused) => (mode, paused),
        };
        if mode == Mode::Borrow && self.fallbacks.unfinished.contains(&partition) {
            return;
        }
        if mode == Mode::Own && paused.is_none() {
            self.fallbacks.not_yet_passed.remove(&partition);
            // A deferred ask keeps its place ahead of the leaves that withheld room after it.
            if self.fallbacks.deferred.remove(&partition).is_some() {
                round.blocked_leaves.retain(|(blocked_in, _)| *blocked_in != partition);
                limits.release_withheld();
            }
        }

        match Pass::run(round, limits, &mut self.fallbacks, mode, paused.unwrap_or_default()) {
            PassEnd::Paused(leaves) => {
                let tasks = if mode == Mode::Own { &mut self.own } else { &mut self.lending };
                tasks.push_front((partition, Task::Serve(mode, Some(leaves))));
            }
            PassEnd::Yielded => {
                self.fallbacks.deferred.remove(&partition);
                self.fallbacks.unfinished.insert(partition);
            }
            PassEnd::Finished => {
                if mode == Mode::Own && self.fallbacks.deferred.contains_key(&partition) {
                    self.own.push_back((partition, Task::Serve(mode, None)));
                }
            }
        }
    }
}
