//! Follows openraft's metrics: publishes the replica's status, and compacts the log by size.

use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, ServerState};
use tokio::time::Instant;

use crate::options::list;
use crate::replica::Replica;
use crate::types::{DirectoryId, LogId, Membership};
use crate::{RaftStatus, Role};

/// After this many `election_max` of silence from its leader, a follower stops naming that leader.
/// Pre-vote leaves the vote untouched, so a lone survivor would otherwise name a dead one for ever.
const SILENT_TIMEOUTS: u32 = 4;
/// openraft drops a request for a snapshot while it is writing one, so the request is repeated.
const SNAPSHOT_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// All that a [`RaftStatus`] depends on, in a form that is cheap to compare.
#[derive(PartialEq)]
struct StatusInputs {
    role: Role,
    term: u64,
    leader: Option<DirectoryId>,
    membership: Arc<Membership>,
}

pub(crate) struct Monitor {
    replica: Arc<Replica>,
    published: Option<StatusInputs>,
    snapshot_asked_at: Instant,
    /// The snapshot behind which the log was last trimmed.
    purged_for: Option<LogId>,
}

impl Monitor {
    /// Publishes the first status at once.
    pub(crate) fn new(replica: Arc<Replica>) -> Self {
        let mut monitor =
            Self { replica, published: None, snapshot_asked_at: Instant::now(), purged_for: None };
        monitor.publish_status();
        monitor
    }

    pub(crate) async fn run(mut self) {
        let mut metrics = self.replica.consensus.metrics();
        // The core reports on each of its ticks, so the loop also wakes when nothing happens.
        while metrics.changed().await.is_ok() {
            self.publish_status();
            self.compact().await;
        }
        let cause = match self.replica.metrics(|metrics| metrics.running_state.clone()) {
            Ok(()) => "it panicked".to_string(),
            Err(fatal) => fatal.to_string(),
        };
        self.replica.failure.raise(format!("Raft has stopped: {cause}"));
    }

    fn read(&self) -> StatusInputs {
        let replica = &self.replica;
        replica.metrics(|metrics| {
            if metrics.committed_membership_config.get_node(&replica.directory_id).is_some() {
                replica.admitted_at.get_or_init(Instant::now);
            }
            let membership = metrics.membership_config.clone();
            let role = match metrics.state {
                _ if membership.log_id().is_none() => Role::Forming,
                ServerState::Leader => Role::Leader,
                ServerState::Candidate => Role::Candidate,
                ServerState::Learner => Role::Learner,
                ServerState::Follower | ServerState::Shutdown => Role::Follower,
            };
            if role == Role::Leader && membership.voter_ids().count() == 1 {
                replica.note_leader_contact(Instant::now());
            } else if let Some(acked) = metrics.last_quorum_acked {
                replica.note_leader_contact(Instant::now() - acked.into_inner().elapsed());
            }
            let limit = replica.options.tuning.election_max * SILENT_TIMEOUTS;
            let is_heard = replica.since_leader_contact().is_some_and(|silence| silence < limit);
            let leader = metrics.current_leader.filter(|&id| match role {
                Role::Leader => true,
                _ => is_heard && id != replica.directory_id,
            });
            StatusInputs { role, term: metrics.current_term, leader, membership }
        })
    }

    fn publish_status(&mut self) {
        let inputs = self.read();
        if self.published.as_ref() == Some(&inputs) {
            return;
        }
        let StatusInputs { role, term, leader, ref membership } = inputs;
        let configured = &self.replica.options.members;
        let mut members: Vec<_> = membership.nodes().map(|(_, member)| member.clone()).collect();
        members.sort();
        if role == Role::Forming {
            members.clone_from(configured);
        }
        let is_new = self.published.as_ref().is_none_or(|old| old.membership != *membership);
        if is_new && members != *configured {
            tracing::warn!(
                "the replicas in the log count, and only `heddle replica` changes them: \
                 the log has {}, the configuration has {}",
                list(&members),
                list(configured)
            );
        }
        let leader = leader.and_then(|id| membership.get_node(&id)).cloned();
        let learners = membership.membership().learner_ids();
        let learners = learners.filter_map(|id| Some(membership.get_node(&id)?.name.clone()));
        let learners = learners.collect();
        self.replica.set_status(RaftStatus { role, term, leader, members, learners });
        self.published = Some(inputs);
    }

    /// The triggers fail only if the core has stopped, which `run` reports.
    async fn compact(&mut self) {
        let replica = &self.replica;
        let (wants_snapshot, purgeable) = {
            let growth = replica.progress.growth.lock();
            (growth.wants_snapshot(), growth.purgeable())
        };
        if wants_snapshot && self.snapshot_asked_at.elapsed() > SNAPSHOT_RETRY_INTERVAL {
            self.snapshot_asked_at = Instant::now();
            let _ = replica.consensus.trigger().snapshot().await;
        }
        let snapshot = replica.metrics(|metrics| metrics.snapshot);
        if snapshot != self.purged_for {
            self.purged_for = snapshot;
            if let Some((index, snapshot)) = purgeable.zip(snapshot) {
                let _ = replica.consensus.trigger().purge_log(index.min(snapshot.index)).await;
            }
        }
    }
}

impl Replica {
    pub(crate) fn set_status(&self, new: RaftStatus) {
        self.raft_status.send_if_modified(|raft_status| {
            if *raft_status == new {
                return false;
            }
            let leader = new.leader.as_ref().map_or("unknown", |leader| &leader.name);
            tracing::info!(id = self.options.name, role = %new.role, term = new.term, leader, "raft status");
            *raft_status = new;
            true
        });
    }
}
