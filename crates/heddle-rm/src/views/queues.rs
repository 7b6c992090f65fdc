//! Listing queues.
//!
//! Queues and labels multiply: by default every queue can access every label, and inherits a share
//! of it. A listing that would pass [`FULL_LISTING_PAIRS`] is therefore abridged, to the pairs of
//! queue and partition that have a configuration key or are in use.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow;

use heddle_core::config::{Caller, LabelAccess};
use heddle_core::{Name, Partition, Queue, QueueIx, Refusal, State, Usage};

use super::Page;
use super::queue::{QueuePartition, QueueView};
use super::workload::Workloads;
use crate::{Action, Actor, Error, Freshness, Served, Service};

/// The most pairs of queue and accessible partition that a listing shows without being abridged.
const FULL_LISTING_PAIRS: usize = 10_000;
/// A listing reads ahead of its consumer until it holds this many pairs.
const PAIRS_AHEAD: usize = 256;

/// How much a listing works out. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueueDetail {
    /// Settings, entitlements and usage.
    #[default]
    Capacities,
    /// Counts of containers and reservations, which cost a pass over the applications.
    Workload,
    /// The limits on applications, and each user's figures.
    Limits,
}

/// Which queues a listing has, and what it says of each. The default lists every queue.
#[derive(Clone, Debug, Default)]
pub struct QueueFilter {
    /// A full path or an unambiguous short name, for that queue and those below it.
    pub top: Option<String>,
    /// Only the queues down to this many levels below the top.
    pub levels: Option<usize>,
    /// Only the figures of this partition, which every queue then has.
    pub partition: Option<Partition>,
    pub detail: QueueDetail,
}

/// What a listing will show, settled under one lock.
pub(super) struct QueuePlan {
    filter: QueueFilter,
    /// The queues still to come, each with its depth below the top.
    paths: VecDeque<(Name, usize)>,
    is_abridged: bool,
}

impl QueuePlan {
    pub(super) fn of(state: &State, filter: QueueFilter) -> Result<Self, Refusal> {
        let tree = state.queues();
        let top = filter
            .top
            .as_ref()
            .map_or(Ok(QueueIx::ROOT), |name| tree.find(name).map(|it| it.ix))?;
        filter.partition.iter().try_for_each(|it| state.labels().require(it))?;
        let all_partitions = state.labels().partitions().count();
        let (mut paths, mut pairs, mut stack) = (VecDeque::new(), 0, vec![(top, 0)]);
        while let Some((ix, depth)) = stack.pop() {
            let queue = &tree[ix];
            paths.push_back((queue.path.clone(), depth));
            pairs += match &queue.config.access {
                LabelAccess::All => all_partitions,
                LabelAccess::Only(labels) => 1 + labels.len(),
            };
            if filter.levels.is_none_or(|levels| depth < levels) {
                stack.extend(queue.children.iter().rev().map(|child| (*child, depth + 1)));
            }
        }
        let is_abridged = filter.partition.is_none() && pairs > FULL_LISTING_PAIRS;
        Ok(Self { filter, paths, is_abridged })
    }

    /// The partitions in which the listing shows a queue. The top one is shown in all.
    fn partitions_of(&self, state: &State, queue: &Queue, depth: usize) -> BTreeSet<Partition> {
        let (labels, config) = (state.labels(), &queue.config);
        if let Some(only) = &self.filter.partition {
            return [only.clone()].into();
        }
        if depth == 0 || (!self.is_abridged && config.access == LabelAccess::All) {
            return labels.partitions().collect();
        }
        let mut shown = BTreeSet::from([Partition::DEFAULT]);
        shown.extend(config.partitions.keys().cloned());
        if let (false, LabelAccess::Only(accessible)) = (self.is_abridged, &config.access) {
            shown.extend(accessible.iter().cloned());
        }
        shown.retain(|partition| labels.exists(partition));
        if state.app_counts(queue.ix).total() > 0 {
            let is_used = |it: &Partition| state.queue_usage(queue.ix, it) != Usage::default();
            shown.extend(labels.partitions().filter(is_used));
        }
        shown
    }
}

/// Queues, parents before their children and each subtree together. It reads the state only as its
/// consumer asks, so queues can be of different moments, and one that has gone is left out.
pub struct QueueListing<'s> {
    pub served: Served,
    service: &'s Service,
    plan: QueuePlan,
    workloads: Workloads,
    /// The queue that is being read, and the partitions that it still lacks.
    unfinished: Option<(QueueView, BTreeSet<Partition>)>,
    ready: VecDeque<QueueView>,
}

impl<'s> QueueListing<'s> {
    pub(super) fn new(
        service: &'s Service,
        served: Served,
        plan: QueuePlan,
        workloads: Workloads,
    ) -> Self {
        Self { served, service, plan, workloads, unfinished: None, ready: VecDeque::new() }
    }

    /// Whether the queues below the top lack the partitions that they neither configure nor use.
    pub fn is_abridged(&self) -> bool {
        self.plan.is_abridged
    }

    /// The same listing, abridged however few its pairs are.
    pub fn abridged(mut self) -> Self {
        self.plan.is_abridged = true;
        self
    }

    /// Leaves out the queues up to the one at `path`, which an earlier page ended with.
    pub fn resume_after(&mut self, path: &str) -> Result<(), Refusal> {
        let at = self.plan.paths.iter().position(|(listed, _)| listed == path);
        let gone = || Refusal::conflict("the queues have changed since the last page: list again");
        self.plan.paths.drain(..=at.ok_or_else(gone)?);
        Ok(())
    }

    pub async fn next(&mut self) -> Option<QueueView> {
        if self.ready.is_empty() && !self.plan.paths.is_empty() {
            let (service, mut pairs) = (self.service, 0);
            service
                .in_steps(|state| match self.unfinished.take() {
                    Some((view, missing)) => {
                        pairs += 1;
                        self.add_partition(state, view, missing);
                        ControlFlow::Continue(())
                    }
                    None if pairs >= PAIRS_AHEAD && !self.ready.is_empty() => {
                        ControlFlow::Break(())
                    }
                    None => self.begin_queue(state),
                })
                .await;
        }
        self.ready.pop_front()
    }

    fn begin_queue(&mut self, state: &State) -> ControlFlow<()> {
        let Some((path, depth)) = self.plan.paths.pop_front() else {
            return ControlFlow::Break(());
        };
        match state.queues().at(&path) {
            Some(queue) => {
                let view = QueueView::of(state, queue, depth, &self.workloads);
                self.unfinished = Some((view, self.plan.partitions_of(state, queue, depth)));
            }
            None => self.skip_below(depth),
        }
        ControlFlow::Continue(())
    }

    /// A step adds one partition only, since the first look at one works out all its entitlements.
    fn add_partition(
        &mut self,
        state: &State,
        mut view: QueueView,
        mut missing: BTreeSet<Partition>,
    ) {
        let Some(queue) = state.queues().at(&view.path) else { return self.skip_below(view.depth) };
        let detail = self.plan.filter.detail;
        if let Some(partition) = missing.pop_first() {
            view.partitions.push(QueuePartition::of(
                state,
                queue,
                partition,
                detail,
                &self.workloads,
            ));
            self.unfinished = Some((view, missing));
            return;
        }
        if queue.is_leaf && detail == QueueDetail::Limits {
            view.max_applications = Some(state.max_applications(state.queues(), queue));
        }
        self.ready.push_back(view);
    }

    /// Drops the subtree of a queue that has gone, so that no queue is listed without its parent.
    fn skip_below(&mut self, depth: usize) {
        let below = self.plan.paths.iter().take_while(|(_, it)| *it > depth).count();
        self.plan.paths.drain(..below);
    }
}

/// What an actor may do in one queue.
#[derive(Clone, Debug)]
pub struct QueueRights {
    pub path: Name,
    pub is_leaf: bool,
    pub may_submit: bool,
    pub may_administer: bool,
}

impl QueueRights {
    pub(super) fn of(state: &State, queue: &Queue, caller: &Caller) -> Self {
        let (tree, is_open) = (state.queues(), !state.settings().acls_enabled);
        Self {
            path: queue.path.clone(),
            is_leaf: queue.is_leaf,
            may_submit: is_open || tree.takes_work_from(queue.ix, caller),
            may_administer: is_open || tree.is_run_by(queue.ix, caller),
        }
    }
}

impl Service {
    pub async fn queues(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: QueueFilter,
    ) -> Result<QueueListing<'_>, Error> {
        let has_workloads = filter.detail >= QueueDetail::Workload;
        let plan =
            self.view(actor, Action::ReadCluster, freshness, |it, _| QueuePlan::of(it, filter));
        let (served, plan) = plan.await?;
        let workloads = if has_workloads { self.workloads().await } else { Workloads::default() };
        Ok(QueueListing::new(self, served, plan, workloads))
    }

    /// What the queues' ACLs let the actor do, parents before their children.
    pub async fn queue_rights(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<Vec<QueueRights>, Error> {
        let paths =
            |state: &State| Ok(state.queues().iter().map(|it| (it.ix, it.path.clone())).collect());
        let rights = self.list(
            actor,
            Action::ReadCluster,
            freshness,
            Page::ALL,
            paths,
            |state, viewer, (_, path)| {
                Some(QueueRights::of(state, state.queues().at(path)?, &viewer.caller))
            },
        );
        Ok(rights.await?.items)
    }
}
