//! Answers the other replicas.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use heddle_listen::Callers;
use heddle_trust::{Identity, Role};
use openraft::RaftTypeConfig;
use openraft::errors::RaftError;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use openraft::storage::RaftStateMachine;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use super::proto::peer_server::{Peer, PeerServer};
use super::proto::{Call, GreetRequest, Greeting, Reply, SnapshotPart};
use super::{
    CONNECTION_WINDOW_BYTES, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT, MAX_CALLS_PER_CONNECTION,
    MAX_MESSAGE_BYTES, STREAM_WINDOW_BYTES,
};
use crate::replica::Replica;
use crate::snapshot::Snapshots;
use crate::types::{Snapshot, Types};
use crate::{FORMAT, ForwardHandler, codec, formation};

type Answer = Result<Response<Reply>, Status>;

pub(crate) struct PeerService {
    pub(crate) replica: Arc<Replica>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) forwarded: ForwardHandler,
}

impl PeerService {
    pub(crate) async fn serve(self, listener: TcpListener) {
        let failure = self.replica.failure.clone();
        let credentials = self.replica.options.credentials.clone();
        let server = match heddle_trust::server(credentials.as_ref()) {
            Ok(server) => server,
            Err(error) => return drop(failure.raise(format!("cannot serve TLS: {error}"))),
        };
        let only_replicas = move |call: Request<()>| {
            let is_replica =
                || Identity::of_caller(&call).is_some_and(|it| it.role == Role::Replica);
            match credentials.is_none() || is_replica() {
                true => Ok(call),
                false => Err(Status::permission_denied("the peer port is for replicas only")),
            }
        };
        let service = PeerServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let served = server
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            // A replica that resumes after a pause finds many calls already abandoned. By default
            // twenty of them count as an attack and close the connection.
            .http2_max_pending_accept_reset_streams(Some(MAX_CALLS_PER_CONNECTION as usize))
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .serve_with_incoming(
                InterceptedService::new(service, only_replicas),
                heddle_listen::incoming(listener, Callers::Replicas),
            );
        if let Err(error) = served.await {
            failure.raise(format!("cannot serve the peer port: {error}"));
        }
    }

    /// Gives up a call's body only if the call is meant for this cluster and this directory.
    fn admit(&self, call: Call) -> Result<Bytes, Status> {
        let envelope = call.envelope.unwrap_or_default();
        let refusal = match self.replica.links.cluster_id.get() {
            _ if envelope.format != FORMAT => "the replica there speaks another format",
            None => "the replica there has not joined a cluster",
            Some(&id) if id != envelope.cluster_id => "the replica there is of another cluster",
            Some(_) if envelope.recipient != self.replica.directory_id => {
                "the replica there has another data directory"
            }
            Some(_) => return Ok(call.body),
        };
        Err(Status::failed_precondition(refusal))
    }

    fn open<T: DeserializeOwned>(&self, call: Call) -> Result<T, Status> {
        codec::decode(&self.admit(call)?)
            .map_err(|error| Status::invalid_argument(format!("the call is malformed: {error}")))
    }

    fn answer_leader(&self, response: AppendEntriesResponse<Types>) -> Answer {
        if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
            self.replica.note_leader_contact(std::time::Instant::now());
        }
        reply(&response)
    }

    async fn receive_snapshot(
        &self,
        mut parts: Streaming<SnapshotPart>,
    ) -> Result<Snapshot, Status> {
        let snapshots = self.snapshots.clone();
        let mut draft = self.on_disk(move || snapshots.draft()).await?;
        while let Some(part) = parts.message().await? {
            draft = self.on_disk(move || draft.write_all(&part.chunk).map(|()| draft)).await?;
        }
        self.on_disk(move || draft.finish()).await
    }

    /// Bad data is the sender's problem; any other error is this replica's disk.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        spawn_blocking(work).await.map_err(stopped)?.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                Status::data_loss(format!("the snapshot arrived damaged: {error}"))
            }
            _ => stopped(self.replica.failure.raise(format!("cannot store a snapshot: {error}"))),
        })
    }
}

/// openraft holds back its answer until earlier appends are flushed, so a slow disk would cost the
/// leader its lease and its reads. All that a heartbeat must prove is that this replica has voted
/// for nobody since, and that can be said at once.
pub(crate) async fn answer_heartbeat<C: RaftTypeConfig, M: RaftStateMachine<C>>(
    consensus: &openraft::Raft<C, M>,
    request: AppendEntriesRequest<C>,
) -> Result<AppendEntriesResponse<C>, RaftError<C>> {
    let leader = request.vote.clone();
    tokio::select! {
        // In this order, so that Raft takes the heartbeat before it is asked about the vote.
        biased;
        response = consensus.append_entries(request) => response,
        Ok(true) = consensus.with_raft_state(move |state| *state.vote_ref() == leader) => {
            Ok(AppendEntriesResponse::Success)
        }
    }
}

fn reply(answer: &impl Serialize) -> Answer {
    Ok(Response::new(Reply { body: codec::encode(answer)?.into() }))
}

fn stopped(cause: impl Display) -> Status {
    Status::unavailable(format!("the replica there has stopped: {cause}"))
}

#[tonic::async_trait]
impl Peer for PeerService {
    async fn greet(&self, _: Request<GreetRequest>) -> Result<Response<Greeting>, Status> {
        Ok(Response::new(formation::greeting(&self.replica)))
    }

    async fn append(&self, call: Request<Call>) -> Answer {
        let request = self.open(call.into_inner())?;
        self.answer_leader(self.replica.consensus.append_entries(request).await.map_err(stopped)?)
    }

    async fn heartbeat(&self, call: Request<Call>) -> Answer {
        let response = answer_heartbeat(&self.replica.consensus, self.open(call.into_inner())?);
        self.answer_leader(response.await.map_err(stopped)?)
    }

    async fn pre_vote(&self, call: Request<Call>) -> Answer {
        let request = self.open(call.into_inner())?;
        reply(&self.replica.consensus.pre_vote(request).await.map_err(stopped)?)
    }

    async fn vote(&self, call: Request<Call>) -> Answer {
        let request = self.open(call.into_inner())?;
        reply(&self.replica.consensus.vote(request).await.map_err(stopped)?)
    }

    async fn transfer_leader(&self, call: Request<Call>) -> Answer {
        let request = self.open(call.into_inner())?;
        reply(&self.replica.consensus.handle_transfer_leader(request).await.map_err(stopped)?)
    }

    async fn install_snapshot(&self, parts: Request<Streaming<SnapshotPart>>) -> Answer {
        let mut parts = parts.into_inner();
        let opening = parts.message().await?.and_then(|first| first.opening);
        let vote = self.open(opening.unwrap_or_default())?;
        let snapshot = self.receive_snapshot(parts).await?;
        reply(&self.replica.consensus.install_full_snapshot(vote, snapshot).await.map_err(stopped)?)
    }

    async fn read_index(&self, call: Request<Call>) -> Answer {
        let witness = codec::decode(&self.admit(call.into_inner())?).ok();
        reply(&self.replica.read_index_as_leader(witness).await)
    }

    async fn forward(&self, call: Request<Call>) -> Answer {
        let body = self.admit(call.into_inner())?;
        let handler = self.forwarded.clone();
        let task = self.replica.links.caller_runtime.spawn(async move { handler(body).await });
        Ok(Response::new(Reply { body: AbortOnDropHandle::new(task).await.map_err(stopped)? }))
    }
}
