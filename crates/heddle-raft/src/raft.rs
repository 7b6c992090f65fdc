//! The handle through which a replica is used.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use openraft::LogIdOptionExt;
use openraft::errors::{ClientWriteError, ForwardReason, RaftError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::reads::Urgency;
use crate::replica::Replica;
use crate::startup::{Environment, Startup};
use crate::types::{self, Data, DirectoryId};
use crate::{
    ForwardHandler, LogSpan, MAX_ENTRY_BYTES, MAX_FORWARD_BYTES, Machine, Member, Options,
    Position, RaftStatus, Role, StartError, Unavailable,
};

const PROPOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// openraft refuses writes the moment its lease lapses, which a brief stall is enough for.
/// A proposal waits this long for the lease to come back.
const LEASE_WAIT: Duration = Duration::from_secs(1);
const LEASE_POLL: Duration = Duration::from_millis(5);
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

/// One replica of the log, which stops when the last clone is dropped, if not before.
#[derive(Clone)]
pub struct Raft {
    pub(crate) replica: Arc<Replica>,
    stop: CancellationToken,
    stopped: CancellationToken,
    _stop_on_drop: Arc<DropGuard>,
}

impl Raft {
    /// Returns once the stored snapshot and committed entries have been applied to `machine`.
    /// Forming or rejoining the cluster goes on in the background.
    pub async fn start(
        options: Options,
        environment: impl Into<Environment>,
        machine: Arc<dyn Machine>,
        forwarded: ForwardHandler,
    ) -> Result<Raft, StartError> {
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let _stop_on_drop = Arc::new(stop.clone().drop_guard());
        let startup = Startup {
            options: options.checked()?,
            machine,
            forwarded,
            stop: stop.clone(),
            stopped: stopped.clone(),
        };
        Ok(Raft { replica: startup.start(environment.into()).await?, stop, stopped, _stop_on_drop })
    }

    pub fn raft_status(&self) -> watch::Receiver<RaftStatus> {
        self.replica.raft_status.subscribe()
    }

    /// What a replica in the role of [`Forming`](crate::Role::Forming) is waiting for.
    pub fn formation_status(&self) -> String {
        self.replica.formation_status.lock().clone()
    }

    /// Appends an entry, on the leader only, and resolves once it is committed and applied here.
    ///
    /// Concurrent proposals enter the log in no promised order. One that is dropped may still
    /// commit; [`Unavailable`] says which failures may.
    pub async fn propose(&self, entry: Bytes) -> Result<Position, Unavailable> {
        check_size(&entry, MAX_ENTRY_BYTES)?;
        let began = Instant::now();
        self.while_running(async {
            loop {
                let write = self.replica.consensus.client_write(Data(entry.clone()));
                let refusal = match timeout_at(began + PROPOSE_TIMEOUT, write).await {
                    Ok(Ok(written)) => return Ok(types::position(&written.log_id)),
                    Ok(Err(RaftError::APIError(ClientWriteError::ForwardToLeader(it)))) => it,
                    Ok(Err(RaftError::Fatal(_))) => return Err(Unavailable::Stopped),
                    Ok(Err(RaftError::APIError(_))) | Err(_) => return Err(Unavailable::Undecided),
                };
                if refusal.reason != ForwardReason::LeaseExpired {
                    return Err(self.replica.not_leading());
                }
                if began.elapsed() > LEASE_WAIT {
                    return Err(Unavailable::NoQuorum);
                }
                sleep(LEASE_POLL).await;
            }
        })
        .await
    }

    /// Resolves once this replica has applied every entry that was committed before the call.
    /// The barrier works on any replica, and makes one attempt, of at most three seconds.
    pub async fn read_barrier(&self) -> Result<(), Unavailable> {
        self.while_running(self.replica.read_barrier(Urgency::Immediate)).await
    }

    /// A [read barrier](Self::read_barrier) for a steady stream of calls, such as heartbeats, which
    /// may wait a few milliseconds to share its round with more of them.
    pub async fn patient_read_barrier(&self) -> Result<(), Unavailable> {
        self.while_running(self.replica.read_barrier(Urgency::Batched)).await
    }

    /// Has another replica's [`ForwardHandler`] answer a call. There is no deadline, but the call
    /// fails within about five seconds if that replica freezes or is cut off.
    pub async fn forward(&self, to: &Member, call: Bytes) -> Result<Bytes, Unavailable> {
        check_size(&call, MAX_FORWARD_BYTES)?;
        let to = self.replica.recipient(to).ok_or_else(|| Unavailable::Unreachable {
            name: to.name.clone(),
            cause: "it is not a known member of the cluster".into(),
        })?;
        let answer = self.replica.links.forward(&to, call);
        self.while_running(async { answer.await.map_err(|status| to.unreachable(&status)) }).await
    }

    /// The time since a leader last spoke to this replica or, on the leader, since a quorum last
    /// answered it. `None` if that has not happened since the start.
    pub fn since_leader_contact(&self) -> Option<Duration> {
        self.replica.since_leader_contact()
    }

    pub fn log_span(&self) -> LogSpan {
        let installed = &self.replica.progress.snapshots_installed;
        self.replica.metrics(|metrics| LogSpan {
            first_index: metrics.purged.next_index(),
            last_index: metrics.last_log_index.unwrap_or(0),
            snapshot_index: metrics.snapshot.index(),
            snapshots_installed: installed.load(Ordering::Relaxed),
        })
    }

    /// On a leader, passes the lead to the most caught-up peer and waits up to two seconds for
    /// it to take over. Does nothing if no peer is in touch.
    pub async fn hand_over(&self) {
        if let Some(successor) = self.successor(|_| true) {
            self.transfer_to(successor).await;
        }
    }

    /// [Hands over](Self::hand_over) to one peer, if that peer is a voter and in touch.
    pub async fn hand_over_to(&self, peer: &Member) {
        let Some(wanted) = self.replica.recipient(peer) else { return };
        if let Some(successor) = self.successor(|id| id == wanted.id) {
            self.transfer_to(successor).await;
        }
    }

    async fn transfer_to(&self, successor: DirectoryId) {
        let mut raft_status = self.raft_status();
        let transfer = async {
            if self.replica.consensus.trigger().transfer_leader(successor).await.is_ok() {
                let _ =
                    raft_status.wait_for(|it| it.role != Role::Leader && it.leader.is_some()).await;
            }
        };
        if timeout(HAND_OVER_TIMEOUT, transfer).await.is_err() {
            tracing::warn!("no replica took over the lead within {HAND_OVER_TIMEOUT:?}");
        }
    }

    fn successor(&self, is_eligible: impl Fn(DirectoryId) -> bool) -> Option<DirectoryId> {
        let peers =
            self.replica.member_statuses().ok()?.into_iter().filter(|(id, _)| is_eligible(*id));
        let ready = peers.filter(|(_, it)| it.is_voter && it.is_in_touch && !it.is_leader);
        ready.max_by_key(|(_, it)| Reverse(it.lag)).map(|(id, _)| id)
    }

    /// Resolves with the cause if this replica has had to stop. An orderly shutdown is no failure.
    pub async fn failed(&self) -> String {
        self.replica.failure.raised().await
    }

    /// Stops the replica, and returns once its data directory and peer port are free.
    pub async fn shutdown(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    async fn while_running<T>(
        &self,
        call: impl Future<Output = Result<T, Unavailable>>,
    ) -> Result<T, Unavailable> {
        self.stop.run_until_cancelled(call).await.unwrap_or(Err(Unavailable::Stopped))
    }
}

fn check_size(message: &[u8], limit: usize) -> Result<(), Unavailable> {
    match message.len() {
        bytes if bytes > limit => Err(Unavailable::TooLarge { bytes, limit }),
        _ => Ok(()),
    }
}
