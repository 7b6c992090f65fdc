//! Sums over applications and counters, which reports show and the scheduler has no need to keep.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::ops::ControlFlow;

use heddle_core::model::{App, AppState};
use heddle_core::{Counters, Name, Partition, Resources, State};

use super::in_slices;
use crate::Service;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerCounts {
    pub allocated: u64,
    pub reserved: u64,
    pub pending: u64,
}

/// The applications of a queue and of those below it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// Applications whose AM has registered.
    pub running: u64,
    /// Applications whose AM has yet to register.
    pub accepted: u64,
    /// The accepted applications whose AM has no container either.
    pub awaiting_master: u64,
    /// When the longest of those waits began.
    pub awaiting_since_ms: Option<u64>,
    pub containers: ContainerCounts,
    /// The users who are asking for containers. As in stock, a parent has none.
    pub active_users: u64,
    /// Of all partitions. Below format level 3 they cover only what the cluster remembers.
    pub counters: Counters,
}

impl Workload {
    pub fn unfinished(&self) -> u64 {
        self.running + self.accepted
    }
}

#[derive(Default)]
pub(super) struct Workloads {
    queues: HashMap<Name, Workload>,
    pending_containers: HashMap<Partition, u64>,
    /// By queue and partition, for one user or for all.
    reserved: HashMap<(Name, Partition, Option<Name>), Resources>,
    /// Each leaf, and a user who is asking in it.
    asking: HashSet<(Name, Name)>,
    counters: HashMap<(Name, Partition), Counters>,
}

impl Workloads {
    fn add(&mut self, state: &State, app: &App) {
        let (mut pending, mut reserved) = (0, 0);
        for (_, ask) in app.attempt.waiting() {
            let count = u64::from(ask.count);
            pending += count;
            *self.pending_containers.entry(ask.label.first().clone()).or_default() += count;
        }
        let mut held = HashMap::<_, Resources>::new();
        for (partition, reservation) in state.reservations_by_partition(app) {
            reserved += u64::from(reservation.count);
            *held.entry(partition).or_default() += reservation.held();
        }
        let since_ms = app.awaits_master().then_some(app.attempt.record.started_ms);
        if pending > 0 && self.asking.insert((app.queue.clone(), app.user().clone())) {
            self.queues.entry(app.queue.clone()).or_default().active_users += 1;
        }

        for path in lineage(&app.queue) {
            for (&partition, &amount) in &held {
                for user in [None, Some(app.user().clone())] {
                    let key = (path.clone(), partition.clone(), user);
                    *self.reserved.entry(key).or_default() += amount;
                }
            }
            let queue = self.queues.entry(path).or_default();
            queue.running += u64::from(app.state() == AppState::Running);
            queue.accepted += u64::from(app.state() == AppState::Accepted);
            queue.awaiting_master += u64::from(since_ms.is_some());
            queue.awaiting_since_ms = queue.awaiting_since_ms.into_iter().chain(since_ms).min();
            queue.containers.allocated += app.containers.len() as u64;
            queue.containers.reserved += reserved;
            queue.containers.pending += pending;
        }
    }

    fn add_counters(&mut self, queue: &str, partition: &Partition, counters: Counters) {
        for path in lineage(queue) {
            self.queues.entry(path.clone()).or_default().counters += counters;
            *self.counters.entry((path, partition.clone())).or_default() += counters;
        }
    }

    pub(super) fn counters(&self, queue: &Name, partition: &Partition) -> Counters {
        self.counters.get(&(queue.clone(), partition.clone())).copied().unwrap_or_default()
    }

    pub(super) fn of_queue(&self, path: &str) -> Workload {
        self.queues.get(path).copied().unwrap_or_default()
    }

    pub(super) fn pending_containers(&self, partition: &Partition) -> u64 {
        self.pending_containers.get(partition).copied().unwrap_or_default()
    }

    pub(super) fn reserved(
        &self,
        queue: &Name,
        partition: &Partition,
        user: Option<&Name>,
    ) -> Resources {
        let key = (queue.clone(), partition.clone(), user.cloned());
        self.reserved.get(&key).copied().unwrap_or_default()
    }
}

/// A queue's path, and those of the queues above it.
pub(super) fn lineage(path: &str) -> impl Iterator<Item = Name> {
    successors(Some(path), |path| Some(path.rsplit_once('.')?.0)).map(Name::from)
}

impl Service {
    /// Takes one pass over the unfinished applications, in slices. The caller has authorised the read.
    pub(super) async fn workloads(&self) -> Workloads {
        let (mut ids, counters) = {
            let state = &self.replicated.read().state;
            (state.live_app_ids(), state.counters().cloned())
        };
        let mut workloads = Workloads::default();
        match counters {
            Some(all) => {
                let add = |((queue, partition), counters): ((Name, _), _)| {
                    workloads.add_counters(&queue, &partition, counters);
                };
                in_slices(Vec::from_iter(all), add).await;
            }
            None => self.count_remembered(&mut workloads).await,
        }
        self.in_steps(|state| {
            let Some(id) = ids.pop() else { return ControlFlow::Break(()) };
            if let Some(app) = state.live_app(id) {
                workloads.add(state, app);
            }
            ControlFlow::Continue(())
        })
        .await;
        workloads
    }

    /// Stands in for the counters of a cluster whose format level keeps none.
    async fn count_remembered(&self, workloads: &mut Workloads) {
        let mut ids = {
            let state = &self.replicated.read().state;
            Vec::from_iter(state.finished_app_ids().chain(state.live_app_ids()))
        };
        self.in_steps(|state| {
            let Some(id) = ids.pop() else { return ControlFlow::Break(()) };
            if let Ok(app) = state.app(id) {
                workloads.add_counters(&app.queue, &Partition::DEFAULT, Counters::remembered(app));
            }
            ControlFlow::Continue(())
        })
        .await;
    }
}
