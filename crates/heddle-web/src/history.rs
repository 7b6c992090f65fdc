//! What this replica has seen lately. It is kept in memory only: Prometheus has the long view.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use heddle_core::{Partition, Resources};
use heddle_raft::RaftStatus;
use heddle_rm::views::{PartitionView, PartitionsView};
use heddle_rm::{Actor, Freshness, Service, wall_ms};
use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;

pub(crate) const INTERVAL: Duration = Duration::from_secs(5);
pub(crate) const SPAN: Duration = Duration::from_secs(15 * 60);
const SAMPLES_KEPT: usize = (SPAN.as_secs() / INTERVAL.as_secs()) as usize;
const TERMS_KEPT: usize = 10;

/// A partition at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub at_ms: u64,
    pub total: Resources,
    pub used: Resources,
    pub pending: Resources,
}

impl Sample {
    pub(crate) fn of(partition: &PartitionView) -> Self {
        let PartitionView { total, used, pending, .. } = *partition;
        Self { at_ms: wall_ms(), total, used, pending }
    }
}

/// A Raft term in which this replica saw a leader.
#[derive(Clone)]
pub(crate) struct LedTerm {
    pub leader: String,
    pub term: u64,
    /// When this replica learnt of the leader.
    pub seen_ms: u64,
}

#[derive(Default)]
struct Grants {
    /// The cluster's count at the latest sample, unless the replica has been out of touch since.
    latest: Option<(Instant, u64)>,
    per_second: u64,
}

impl Grants {
    fn sample(&mut self, now: Instant, granted: u64) {
        let rate = |(then, before): (Instant, u64)| {
            (granted.saturating_sub(before) as f64 / (now - then).as_secs_f64()).round() as u64
        };
        self.per_second = self.latest.replace((now, granted)).map_or(0, rate);
    }
}

pub(crate) struct History {
    pub started_ms: u64,
    samples: Mutex<BTreeMap<Partition, VecDeque<Sample>>>,
    /// The latest terms, oldest first, and how many came before them.
    terms: Mutex<(VecDeque<LedTerm>, u64)>,
    grants: Mutex<Grants>,
}

impl History {
    pub(crate) fn new() -> Self {
        let (samples, terms, grants) = Default::default();
        Self { started_ms: wall_ms(), samples, terms, grants }
    }

    pub(crate) async fn record(&self, service: &Service) -> Infallible {
        let (mut raft_status, mut clock) = (service.raft_status(), tokio::time::interval(INTERVAL));
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        raft_status.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = raft_status.changed() => self.note(&raft_status.borrow_and_update()),
                _ = clock.tick() => {
                    if service.is_ready()
                        && let Ok((_, now)) = service.partitions(&Actor::REPLICA, Freshness::Stale).await
                    {
                        self.sample(&now);
                        self.grants.lock().sample(Instant::now(), service.status().totals.granted);
                    } else {
                        *self.grants.lock() = Grants::default();
                    }
                }
            }
        }
    }

    fn sample(&self, partitions: &PartitionsView) {
        let mut samples = self.samples.lock();
        samples.retain(|name, _| partitions.get(name).is_some());
        for partition in partitions.all() {
            let series = samples.entry(partition.name.clone()).or_default();
            if series.len() == SAMPLES_KEPT {
                series.pop_front();
            }
            series.push_back(Sample::of(partition));
        }
    }

    fn note(&self, raft_status: &RaftStatus) {
        let Some(leader) = &raft_status.leader else { return };
        let (terms, forgotten) = &mut *self.terms.lock();
        if terms.back().is_some_and(|last| last.term == raft_status.term) {
            return;
        }
        if terms.len() == TERMS_KEPT {
            terms.pop_front();
            *forgotten += 1;
        }
        terms.push_back(LedTerm {
            leader: leader.name.clone(),
            term: raft_status.term,
            seen_ms: wall_ms(),
        });
    }

    /// The partition's samples, oldest first.
    pub(crate) fn samples(&self, partition: &Partition) -> Vec<Sample> {
        self.samples.lock().get(partition).into_iter().flatten().copied().collect()
    }

    /// The rate between the latest two samples.
    pub(crate) fn grants_per_second(&self) -> u64 {
        self.grants.lock().per_second
    }

    /// The latest terms that had a leader, newest first.
    pub(crate) fn terms(&self) -> Vec<LedTerm> {
        self.terms.lock().0.iter().rev().cloned().collect()
    }

    /// The first leader that this replica saw does not count as a change.
    pub(crate) fn leader_changes(&self) -> u64 {
        let (terms, forgotten) = &*self.terms.lock();
        (terms.len() as u64 + forgotten).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_of_grants_leaves_out_those_before_the_first_sample() {
        let (mut grants, start) = (Grants::default(), Instant::now());
        let rates = [(0, 9000), (5, 9100), (10, 9100)].map(|(seconds, granted)| {
            grants.sample(start + Duration::from_secs(seconds), granted);
            grants.per_second
        });
        assert_eq!(rates, [0, 20, 0]);
    }
}
