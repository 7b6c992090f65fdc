//! A planner that a follower keeps ready. Indexing 100,000 nodes takes longer than an election.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::{Changes, Planner};
use heddle_raft::runtime::run_blocking;
use parking_lot::Mutex;

use crate::machine::Replicated;

/// A busy node changes many times in this span, and is read only once.
const CATCH_UP_EVERY: Duration = Duration::from_secs(1);

/// `None` while this replica's leader has the planner.
pub(crate) struct StandbyPlanner(Mutex<Option<Planner>>);

impl Default for StandbyPlanner {
    fn default() -> Self {
        Self(Mutex::new(Some(Planner::default())))
    }
}

impl StandbyPlanner {
    /// Must be called for every entry, before anyone learns that it has been applied.
    pub(crate) fn follow(&self, changes: &Changes) {
        self.0.lock().iter_mut().for_each(|planner| planner.follow(changes));
    }

    /// The planner, which has missed no entry so far. The taker must show it all later ones.
    pub(crate) fn take(&self) -> Option<Planner> {
        self.0.lock().take()
    }

    /// Starts again from nothing: with another state, or once the leader's term is over.
    pub(crate) fn reset(&self) {
        let _freed_outside_the_lock = self.0.lock().replace(Planner::default());
    }
}

impl Replicated {
    pub(crate) async fn keep_planner_ready<Never>(self: &Arc<Self>) -> Never {
        loop {
            tokio::time::sleep(CATCH_UP_EVERY).await;
            let replicated = self.clone();
            let catch_up = move || {
                let applied = replicated.read();
                let mut planner = replicated.planner.0.lock();
                planner.iter_mut().for_each(|planner| planner.catch_up(&applied.state));
            };
            // An error means that the runtime is stopping.
            _ = run_blocking(catch_up).await;
        }
    }
}
