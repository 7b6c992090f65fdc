//! Scaling advice, which autoscalers and Prometheus ask for again and again.

use std::sync::Arc;

use heddle_raft::runtime::spawn;
use heddle_sim::trial::{self, PartitionAdvice};
use parking_lot::Mutex;
use tokio::time::{Duration, Instant, timeout};

use crate::{Action, Actor, Error, Freshness, Served, Service};

/// After a scrape's trial, the next waits for this many times as long as it took, or until the advice
/// is half as old as it may be. So scrapes take about a fiftieth of a core.
const PAUSE_PER_TRIAL: u32 = 50;
/// A scrape gets no advice that has been out of date for longer.
const OLDEST: Duration = Duration::from_secs(300);

/// A leader leaves the scrapes' trials of a larger state to its followers, since they would take a
/// core from scheduling again and again.
const MOST_WEIGHT_ON_LEADER: u64 = 100_000;

#[derive(Debug)]
pub struct ScalingAdvice {
    /// The default partition, and then each label.
    pub partitions: Vec<PartitionAdvice>,
    applied_index: u64,
    made: Instant,
}

#[derive(Default)]
pub(super) struct Latest {
    advice: Mutex<Option<Arc<ScalingAdvice>>>,
    /// Held while a trial runs for scrapes. It has that trial's end and duration.
    refresh: Arc<tokio::sync::Mutex<Option<(Instant, Duration)>>>,
}

impl Latest {
    fn since(&self, applied_index: u64) -> Option<Arc<ScalingAdvice>> {
        self.advice.lock().clone().filter(|advice| advice.applied_index >= applied_index)
    }
}

impl Service {
    /// Advice that is no older than the call. Calls that wait together share one trial.
    pub async fn scaling_advice(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<(Served, Arc<ScalingAdvice>), Error> {
        let (served, ()) = self.view(actor, Action::ReadCluster, freshness, |_, _| Ok(())).await?;
        let latest = &self.trials.scaling;
        let known = || {
            let advice = latest.since(served.applied_index)?;
            Some((Served { applied_index: advice.applied_index, ..served.clone() }, advice))
        };
        if let Some(known) = known() {
            return Ok(known);
        }
        let turn = self.turn(actor).await?;
        if let Some(known) = known() {
            return Ok(known);
        }
        let made = Instant::now();
        let (served, partitions) = self.try_out(turn, served, trial::advise).await?;
        let advice =
            Arc::new(ScalingAdvice { partitions, applied_index: served.applied_index, made });
        *latest.advice.lock() = Some(advice.clone());
        Ok((served, advice))
    }

    /// The latest advice and its age, for a scrape or a live page. If that is out of date a trial
    /// begins, for which the call waits up to `patience`, and only if the last took less.
    pub async fn latest_scaling_advice(
        self: &Arc<Self>,
        actor: &Actor,
        patience: Duration,
    ) -> Result<Option<(Arc<ScalingAdvice>, Duration)>, Error> {
        let has_followers = self.is_leader() && self.raft_status().borrow().members.len() > 1;
        let looked = self.view(actor, Action::ReadMetrics, Freshness::Stale, |state, _| {
            Ok(has_followers && state.trial_weight() > MOST_WEIGHT_ON_LEADER)
        });
        let (served, false) = looked.await? else { return Ok(None) };
        let latest = &self.trials.scaling;
        if let Some(advice) = latest.since(served.applied_index) {
            return Ok(Some((advice, Duration::ZERO)));
        }
        if let Ok(mut last) = latest.refresh.clone().try_lock_owned()
            && last.is_none_or(|(ended, took)| {
                ended.elapsed() >= (took * PAUSE_PER_TRIAL).min(OLDEST / 2)
            })
        {
            let (service, is_quick) = (self.clone(), last.is_none_or(|(_, took)| took < patience));
            let refresh = spawn(async move {
                let began = Instant::now();
                if let Err(error) = service.scaling_advice(&Actor::REPLICA, Freshness::Stale).await
                {
                    tracing::warn!(%error, "no scaling advice for the metrics");
                }
                *last = Some((Instant::now(), began.elapsed()));
            });
            if is_quick {
                _ = timeout(patience, refresh).await;
            }
        }
        let aged = latest.since(0).map(|advice| (advice.made.elapsed(), advice));
        Ok(aged.filter(|(age, _)| *age < OLDEST).map(|(age, advice)| (advice, age)))
    }
}
