//! Calls that are delayed, reordered, lost, or delivered after their caller has given up.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::timeout;

use super::machine::Snapshot;
use super::world::{Replica, World};
use super::{Types, pause};
use crate::Member;
use crate::peer::answer_heartbeat;
use crate::types::DirectoryId;

/// Where clients call from. No link of theirs is ever cut.
pub(super) const CLIENTS: DirectoryId = 0;

#[derive(Default)]
pub(super) struct Weather {
    /// From one replica to another, nothing gets through.
    pub cuts: BTreeSet<(DirectoryId, DirectoryId)>,
    pub loss_percent: u8,
    pub late_percent: u8,
}

impl World {
    async fn carry(&self, from: DirectoryId, to: DirectoryId) {
        let is_late = fastrand::u8(..100) < self.weather.lock().late_percent;
        pause(if is_late { 0..1_500 } else { 0..4 }).await;
        let is_lost = {
            let weather = self.weather.lock();
            weather.cuts.contains(&(from, to)) || fastrand::u8(..100) < weather.loss_percent
        };
        if is_lost {
            std::future::pending().await
        }
    }

    /// Has a replica's process work out an answer. `None` says nothing of whether it did, or will.
    pub(super) async fn call<T: Send + 'static, F: Future<Output = Option<T>> + Send + 'static>(
        self: &Arc<Self>,
        (from, to): (DirectoryId, DirectoryId),
        answer: impl FnOnce(Arc<Replica>) -> F + Send + 'static,
    ) -> Option<T> {
        let world = self.clone();
        let trip = self.outside.spawn(async move {
            world.carry(from, to).await;
            let replica = world.replica(to)?;
            let answer = replica.process.spawn(answer(replica.clone())).await.ok()?;
            world.carry(to, from).await;
            answer
        });
        timeout(Duration::from_millis(fastrand::u64(100..1_000)), trip).await.ok()?.ok()?
    }
}

pub(super) struct Network {
    pub world: Arc<World>,
    pub from: DirectoryId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, to: DirectoryId, _: &Member) -> Link {
        Link { world: self.world.clone(), ends: (self.from, to), is_for_heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, to: DirectoryId, member: &Member) -> Link {
        Link { is_for_heartbeats: true, ..self.new_client(to, member).await }
    }
}

pub(super) struct Link {
    world: Arc<World>,
    ends: (DirectoryId, DirectoryId),
    is_for_heartbeats: bool,
}

impl Link {
    async fn call<T: Send + 'static, E: std::fmt::Debug, F>(
        &self,
        answer: impl FnOnce(Arc<Replica>) -> F + Send + 'static,
    ) -> Result<T, Unreachable<Types>>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let answer = async |replica| Some(answer(replica).await.expect("a replica has stopped"));
        let silence = || Unreachable::new(&io::Error::other("no answer"));
        self.world.call(self.ends, answer).await.ok_or_else(silence)
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Bytes;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let is_heartbeat = self.is_for_heartbeats;
        let answer = async move |to: Arc<Replica>| match is_heartbeat {
            true => answer_heartbeat(&to.consensus, request).await,
            false => to.consensus.append_entries(request).await,
        };
        Ok(self.call(answer).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(async |to| to.consensus.pre_vote(request).await).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(async |to| to.consensus.vote(request).await).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.call(async |to| to.consensus.handle_transfer_leader(request).await).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let install =
            async move |to: Arc<Replica>| to.consensus.install_full_snapshot(vote, snapshot).await;
        let response = self.call(install).await?;
        self.world.referee.lock().tally.snapshots_sent += 1;
        Ok(response)
    }
}
