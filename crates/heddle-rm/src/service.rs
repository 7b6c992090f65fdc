//! One replica's service: how it starts, runs and reports on itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use heddle_core::command::{Founding, Outcome};
use heddle_core::yarn::Progress;
use heddle_core::{Name, Totals};
use heddle_raft::{Environment, LogSpan, Options, Raft, RaftStatus, StartError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Agreement;
use crate::files::OwnFiles;
use crate::forwarder::Forwarder;
use crate::freezes::Freezes;
use crate::groups::{Groups, Membership};
use crate::leadership::CurrentLeadership;
use crate::machine::Replicated;
use crate::routing::forward_handler;
use crate::trials::Trials;
use crate::views::VitalsCopy;

/// A replica that has heard from no leader for this long says that it is not ready.
const OUT_OF_TOUCH: Duration = Duration::from_secs(2);

/// A write that has taken effect.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Written {
    pub outcome: Outcome,
    /// Any replica that has applied this index shows the write.
    pub index: u64,
}

/// A replica's own view of its cluster.
#[derive(Clone, Debug)]
pub struct Status {
    pub cluster: String,
    pub id: String,
    pub raft_status: RaftStatus,
    pub log: LogSpan,
    pub applied_index: u64,
    /// The format level in force.
    pub level: u8,
    /// The newest format level that the replica reads.
    pub newest_level: u8,
    pub agreement: Agreement,
    /// How far the replica's wall clock is ahead of the majority's, once that has been heard.
    pub clock_skew_ms: Option<i64>,
    /// The time since the replica heard from a leader with a quorum, if it has.
    pub silence: Option<Duration>,
    pub totals: Totals,
    pub progress: Progress,
}

pub struct Service {
    pub(crate) cluster: String,
    pub(crate) id: String,
    pub(crate) raft: Raft,
    pub(crate) replicated: Arc<Replicated>,
    pub(crate) leadership: CurrentLeadership,
    pub(crate) forwarder: Forwarder,
    pub(crate) files: OwnFiles,
    pub(crate) groups: Arc<Groups>,
    pub(crate) agreement: Mutex<Agreement>,
    /// Stock's `yarn.webapp.filter-entity-list-by-user`.
    pub(crate) filters_lists: AtomicBool,
    pub(crate) vitals: VitalsCopy,
    pub(crate) trials: Trials,
    pub(crate) freezes: Mutex<Freezes>,
}

impl Service {
    /// Opens the replica's data directory and joins its cluster. The replica leads only once it is `run`.
    pub async fn start(
        options: Options,
        environment: impl Into<Environment>,
    ) -> Result<Arc<Self>, StartError> {
        let (cluster, id) = (options.cluster_name.clone(), options.name.clone());
        let replicated =
            Arc::new(Replicated::new(options.level).enforced_by(options.credentials.as_ref()));
        let leadership = CurrentLeadership::default();
        let files = OwnFiles::default();
        let forwarded = forward_handler(leadership.clone(), files.clone(), options.level);
        let raft = Raft::start(options, environment, replicated.clone(), forwarded).await?;
        replicated.finish_replay();
        let (forwarder, (groups, agreement)) = (Forwarder::start(raft.clone()), Default::default());
        Ok(Arc::new(Self {
            cluster,
            id,
            raft,
            replicated,
            leadership,
            forwarder,
            files,
            groups,
            agreement,
            filters_lists: false.into(),
            vitals: VitalsCopy::default(),
            trials: Trials::default(),
            freezes: Mutex::default(),
        }))
    }

    /// Leads whenever elected, until the replica has to stop; then returns the cause.
    ///
    /// `founding` is used only if the cluster turns out to be new, and so is its error.
    pub async fn run(&self, founding: Result<Founding, String>) -> String {
        tokio::select! {
            biased;
            cause = self.raft.failed() => cause,
            cause = self.lead_when_elected(founding) => cause,
            never = self.watch_peers() => never,
            never = self.replicated.keep_planner_ready() => never,
            never = Freezes::watch(&self.freezes) => never,
        }
    }

    pub async fn stop(&self) {
        self.leadership.send_replace(None);
        self.raft.shutdown().await;
    }

    /// How long this replica has held up writes, by kind of work.
    pub fn pauses(&self) -> [crate::Histogram; 4] {
        self.replicated.pauses.histograms()
    }

    pub fn status(&self) -> Status {
        let (raft_status, log) = (self.raft.raft_status().borrow().clone(), self.raft.log_span());
        let agreement = self.agreement.lock().clone();
        let applied = self.replicated.read();
        Status {
            cluster: self.cluster.clone(),
            id: self.id.clone(),
            raft_status,
            log,
            applied_index: applied.at.index,
            level: applied.state.level(),
            newest_level: self.replicated.newest_level,
            agreement,
            clock_skew_ms: self.clock_skew_ms(),
            silence: self.raft.since_leader_contact(),
            totals: applied.state.totals(),
            progress: applied.state.progress(),
        }
    }

    /// A user, with the groups that this replica knows it to have.
    pub(crate) async fn membership(&self, user: &Name) -> Membership {
        self.groups.membership(user, &self.replicated).await
    }

    pub fn raft_status(&self) -> watch::Receiver<RaftStatus> {
        self.raft.raft_status()
    }

    /// Where clients can reach the leader.
    pub fn leader_address(&self) -> Option<String> {
        Some(self.raft.raft_status().borrow().leader.as_ref()?.client_address.clone())
    }

    /// Whether this replica is in touch with a leader that has a quorum.
    pub fn is_ready(&self) -> bool {
        self.raft.since_leader_contact().is_some_and(|silence| silence < OUT_OF_TOUCH)
            && self.replicated.read().state.is_founded()
    }
}
