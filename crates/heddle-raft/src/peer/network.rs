//! Carries openraft's outgoing calls.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, stream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{LogIdOptionExt, RaftNetworkFactory, RaftNetworkV2};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::{Code, Status};

use super::{Links, Method, Recipient};
use crate::Member;
use crate::codec::unusable;
use crate::failure::Failure;
use crate::log::PurgedCount;
use crate::runtime::run_blocking;
use crate::snapshot::{Section, SnapshotFile};
use crate::types::{DirectoryId, Snapshot, Types, Vote};

const SNAPSHOT_CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) links: Arc<Links>,
    pub(crate) purged: PurgedCount,
    pub(crate) failure: Failure,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = RaftClient;

    async fn new_client(&mut self, id: DirectoryId, member: &Member) -> RaftClient {
        let to = Recipient { id, member: member.clone() };
        RaftClient { network: self.clone(), to, append_as: Method::Append }
    }

    async fn new_heartbeat_client(&mut self, id: DirectoryId, member: &Member) -> RaftClient {
        RaftClient { append_as: Method::Heartbeat, ..self.new_client(id, member).await }
    }
}

pub(crate) struct RaftClient {
    network: Network,
    to: Recipient,
    /// openraft sends heartbeats as empty appends, but takes only liveness from their answers.
    append_as: Method,
}

impl RaftClient {
    async fn call<A: DeserializeOwned>(
        &self,
        method: Method,
        request: impl Serialize + Sync,
    ) -> Result<A, RPCError<Types>> {
        let answer = self.network.links.call(&self.to, method, &request).await;
        answer.map_err(|status| self.unreachable(&status).into())
    }

    /// Every failure counts as "unreachable", the one kind after which openraft backs off.
    fn unreachable(&self, status: &Status) -> Unreachable<Types> {
        Unreachable::new(&self.to.unreachable(status))
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        file: SnapshotFile,
    ) -> Result<SnapshotResponse<Types>, Status> {
        let reply = self.network.links.install_snapshot(&self.to, vote, chunks(file.whole())).await;

        // If the fault is in this replica's copy, sending it again would never help.
        if reply.as_ref().is_err_and(|status| status.code() == Code::DataLoss)
            && let Ok(Err(error)) = run_blocking(move || file.verify_again()).await
        {
            self.network.failure.raise(unusable("the snapshot", &error));
        }
        reply
    }
}

/// A read error ends the stream early, which the receiver's checksum then exposes.
fn chunks(file: Section) -> impl Stream<Item = Bytes> {
    stream::unfold(file, |mut file| async {
        let read = run_blocking(move || {
            let mut chunk = Vec::with_capacity(SNAPSHOT_CHUNK_BYTES as usize);
            let length = file.by_ref().take(SNAPSHOT_CHUNK_BYTES).read_to_end(&mut chunk).ok()?;
            (length > 0).then(|| (chunk.into(), file))
        });
        read.await.ok()?
    })
}

impl RaftNetworkV2<Types> for RaftClient {
    type SnapshotData = SnapshotFile;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        // Once a follower is found to have lost entries, openraft purges without regard to the stream
        // that was feeding it. Only a failure ends that stream, and lets the next one begin.
        let next = request.prev_log_id.next_index();
        if self.append_as == Method::Append && self.network.purged.includes(next) {
            let purged = Status::aborted(format!("entry {next} has been purged"));
            return Err(self.unreachable(&purged).into());
        }
        self.call(self.append_as, request).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Method::PreVote, request).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Method::Vote, request).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Method::TransferLeader, request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot.snapshot) => {
                sent.map_err(|status| self.unreachable(&status).into())
            }
        }
    }
}
