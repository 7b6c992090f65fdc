//! Answers the other replicas, whichever transport brought their calls.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::LogIdOptionExt;
use openraft::errors::RaftError;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tonic::Status;

use super::Method;
use super::proto::{Call, Reply, SnapshotPart};
use crate::replica::Replica;
use crate::runtime::run_blocking;
use crate::snapshot::Snapshots;
use crate::types::Types;
use crate::{ForwardHandler, codec, old_copy};

pub(crate) struct PeerHandler {
    pub(crate) replica: Arc<Replica>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) forwarded: ForwardHandler,
}

impl PeerHandler {
    pub(crate) async fn answer(&self, method: Method, call: Call) -> Result<Reply, Status> {
        let (body, replica) = (self.admit(call)?, &*self.replica);
        let Replica { consensus, copy_guard, .. } = replica;
        let candidacy = || read(&body).and_then(|it| copy_guard.admit_candidate(&it).map(|()| it));
        match method {
            Method::Append => {
                let request = read_append(&body)?;
                replica.check_append(&request).await?;
                self.reply_to_leader(consensus.append_entries(request).await)
            }
            Method::Heartbeat => {
                let request = read(&body)?;
                replica.check_heartbeat(&request).await?;
                self.reply_to_leader(self.heartbeat(request).await)
            }
            Method::PreVote => reply(&consensus.pre_vote(candidacy()?).await.map_err(stopped)?),
            Method::Vote => reply(&consensus.vote(candidacy()?).await.map_err(stopped)?),
            Method::TransferLeader if !copy_guard.is_trusted() => Err(old_copy::refusal()),
            Method::TransferLeader => {
                reply(&consensus.handle_transfer_leader(read(&body)?).await.map_err(stopped)?)
            }
            Method::ReadIndex => reply(&self.replica.read_index_as_leader(read(&body).ok()).await),
            Method::Forward => Ok(Reply { body: (self.forwarded)(body).await }),
        }
    }

    pub(crate) async fn install_snapshot(
        &self,
        mut parts: impl Stream<Item = Result<SnapshotPart, Status>> + Unpin,
    ) -> Result<Reply, Status> {
        let opening = parts.try_next().await?.and_then(|first| first.opening);
        let vote = read(&self.admit(opening.unwrap_or_default())?)?;
        self.replica.copy_guard.admit_leader()?;

        let snapshots = self.snapshots.clone();
        let mut draft = self.on_disk(move || snapshots.draft()).await?;
        while let Some(part) = parts.try_next().await? {
            draft = self.on_disk(move || draft.write_all(&part.chunk).map(|()| draft)).await?;
        }
        let snapshot = self.on_disk(move || draft.finish()).await?;
        reply(&self.replica.consensus.install_full_snapshot(vote, snapshot).await.map_err(stopped)?)
    }

    /// Returns a call's body only if the call is meant for this cluster and this directory.
    fn admit(&self, call: Call) -> Result<Bytes, Status> {
        let envelope = call.envelope.unwrap_or_default();
        let spoken = self.replica.options.protocol;
        let refusal = match self.replica.links.cluster_id.get() {
            _ if !spoken.contains(envelope.protocol) => {
                &format!("speaks peer protocol {spoken}, not {}", envelope.protocol)
            }
            None => "has not joined a cluster",
            Some(&id) if id != envelope.cluster_id => "is of another cluster",
            Some(_) if envelope.recipient != self.replica.directory_id => {
                "has another data directory"
            }
            Some(_) => return Ok(call.body),
        };
        Err(Status::failed_precondition(format!("the replica there {refusal}")))
    }

    /// openraft holds back its answer until earlier appends are flushed, so a slow disk would cost
    /// the leader its lease and its reads. All that a heartbeat must prove is that this replica has
    /// voted for nobody since, and that can be said at once.
    async fn heartbeat(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> Result<AppendEntriesResponse<Types>, RaftError<Types>> {
        let (consensus, leader) = (&self.replica.consensus, request.vote);
        // Only the full answer tells the leader that this replica has lost entries.
        if !self.replica.copy_guard.is_trusted() {
            return consensus.append_entries(request).await;
        }
        tokio::select! {
            // In this order, so that Raft takes the heartbeat before it is asked about the vote.
            biased;
            response = consensus.append_entries(request) => response,
            Ok(true) = consensus.with_raft_state(move |state| *state.vote_ref() == leader) => {
                Ok(AppendEntriesResponse::Success)
            }
        }
    }

    fn reply_to_leader(
        &self,
        response: Result<AppendEntriesResponse<Types>, RaftError<Types>>,
    ) -> Result<Reply, Status> {
        let response = response.map_err(stopped)?;
        let is_current = !matches!(response, AppendEntriesResponse::HigherVote(_));
        if is_current && self.replica.copy_guard.is_trusted() {
            self.replica.note_leader_contact(Instant::now());
        }
        reply(&response)
    }

    /// Bad data is the sender's problem; any other error is this replica's disk.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        run_blocking(work).await.map_err(stopped)?.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                Status::data_loss(format!("the snapshot arrived damaged: {error}"))
            }
            _ => stopped(self.replica.failure.raise(format!("cannot store a snapshot: {error}"))),
        })
    }
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Status> {
    codec::decode(body)
        .map_err(|error| Status::invalid_argument(format!("the call is malformed: {error}")))
}

/// openraft trusts an append to continue from the entry that it names. One that skips some would leave
/// a hole in the log, and this replica's state would differ from the others' for good.
pub(super) fn read_append(body: &[u8]) -> Result<AppendEntriesRequest<Types>, Status> {
    let append: AppendEntriesRequest<Types> = read(body)?;
    let mut indexes = (append.prev_log_id.next_index()..).zip(&append.entries);
    match indexes.find(|(due, entry)| entry.log_id.index != *due) {
        Some((due, _)) => Err(Status::invalid_argument(format!("the append skips entry {due}"))),
        None => Ok(append),
    }
}

fn reply(answer: &impl Serialize) -> Result<Reply, Status> {
    Ok(Reply { body: codec::encode(answer)?.into() })
}

pub(super) fn stopped(cause: impl Display) -> Status {
    Status::unavailable(format!("the replica there has stopped: {cause}"))
}
