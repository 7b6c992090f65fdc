//! The calls of AMs.

pub(crate) mod asks;
mod constraints;
mod node_tokens;
mod replies;
pub(crate) mod updates;

use heddle_core::command::Allocation;
use heddle_core::format::Needs;
use heddle_core::format::Since;
use heddle_core::model::AppState;
use heddle_core::request::Request;
use heddle_core::yarn::{AskEdit, place_named};
use heddle_core::{AttemptId, NodeId, Refusal, RefusalKind};
use heddle_ipc::Exception;
use heddle_rm::views::AppView;
use heddle_rm::{Actor, Error, Freshness};
use heddle_yarn_proto as pb;
use parking_lot::Mutex;
use prost::Message;

pub(crate) use self::node_tokens::NodeTokens;
use self::replies::Encoded;
use crate::decode;
use crate::door::{Answer, Door};
use crate::exception::{self, Class};
use crate::tokens::{self, MasterToken};

/// An AM, and what its connection remembers.
type Caller<'a> = (MasterToken, &'a Mutex<NodeTokens>);

impl Door {
    /// Unlike stock's, this call may be repeated, as a client does when a reply is lost.
    pub(crate) async fn register_master(
        &self,
        (token, node_tokens): Caller<'_>,
        request: pb::RegisterApplicationMasterRequestProto,
    ) -> Answer<pb::RegisterApplicationMasterResponseProto> {
        let (actor, attempt) = (token.actor(), token.attempt);
        // Whoever registers on a connection that has been used may be another client of that JVM.
        *node_tokens.lock() = NodeTokens::default();
        if !request.placement_constraints.is_empty() {
            let constraints = constraints::registered(&request.placement_constraints);
            let constraints = constraints.map_err(exception::about_asks)?;
            let request = Request::RegisterConstraints { attempt, constraints, needs: Needs };
            self.service.write(&actor, request, "").await.map_err(exception::about_asks)?;
        }
        // The address comes first, since a MapReduce client connects as soon as it sees the
        // application running. As in stock, it is the first registration's.
        if !self.is_in(attempt, AppState::Running).await? {
            let port = request.rpc_port().try_into().unwrap_or(0);
            let rpc = Some(NodeId { host: request.host().into(), port });
            self.write(&actor, Request::DescribeMaster { attempt, rpc, tracking_url: None })
                .await?;
        }

        let reply = self.service.register_master(&actor, attempt, request.tracking_url().into());
        let reply = reply.await.map_err(exception::about_asks)?;
        let master = self.service.master_registered(&actor, attempt, &reply).await;
        Ok(pb::RegisterApplicationMasterResponseProto {
            client_to_am_token_master_key: tokens::client_secret(self, attempt).await?,
            ..replies::registered(&master.map_err(exception::about_asks)?, attempt, &reply)
        })
    }

    pub(crate) async fn allocate(
        &self,
        (token, node_tokens): Caller<'_>,
        request: pb::AllocateRequestProto,
    ) -> Answer<Encoded> {
        let (actor, attempt) = (token.actor(), token.attempt);
        let mut blacklisted =
            request.blacklist_request.iter().flat_map(|it| &it.blacklist_additions);
        if blacklisted.any(|place| place == asks::ANYWHERE) {
            return Err(Class::InvalidResourceBlacklistRequest.with("'*' cannot be blacklisted"));
        }
        let call = allocation(attempt, &request, self.site.files.auto_updates)
            .map_err(exception::about_asks)?;
        node_tokens.lock().acknowledge(call.response_id);
        let reply = match self.service.allocate_by_edits(&actor, call).await {
            Ok(reply) => reply,
            // An AM's heartbeat thread may well outlive its call to finish.
            Err(error) if is_fenced(&error) && self.is_in(attempt, AppState::Finished).await? => {
                let response_id = request.response_id;
                let empty = pb::AllocateResponseProto { response_id, ..Default::default() };
                return Ok(Encoded(empty.encode_to_vec()));
            }
            Err(error) => return Err(self.out_of_turn(attempt, error).await),
        };
        if let Some(url) = request.tracking_url.clone().filter(|url| !url.is_empty()) {
            let known = self.app_of(attempt).await?;
            if known.is_none_or(|app| app.tracking_url != url) {
                let change =
                    Request::DescribeMaster { attempt, rpc: None, tracking_url: Some(url) };
                self.write(&actor, change).await?;
            }
        }

        let updated = self.service.updated_nodes(&actor, &reply.node_updates).await;
        let updated = updated.map_err(exception::from_error)?;
        let master = self.service.master_allocated(&actor, attempt, &reply).await;
        let master = master.map_err(exception::about_asks)?;
        let collector = self.collector_info(&actor, attempt).await?;
        Ok(replies::allocated(&master, token, &reply, &updated, &mut node_tokens.lock(), collector))
    }

    pub(crate) async fn finish_master(
        &self,
        (token, _): Caller<'_>,
        request: pb::FinishApplicationMasterRequestProto,
    ) -> Answer<pb::FinishApplicationMasterResponseProto> {
        let status = decode::final_status(request.final_application_status());
        let (actor, attempt) = (token.actor(), token.attempt);
        // The UI goes with the AM, so from here on the URL is its history server's or none.
        let tracking_url = Some(request.tracking_url().into());
        self.write(&actor, Request::DescribeMaster { attempt, rpc: None, tracking_url }).await?;
        let diagnostics = request.diagnostics.unwrap_or_default();
        let finish = Request::FinishMaster { attempt, status, diagnostics };
        match self.service.write(&actor, finish, "").await {
            Ok(_) => Ok(pb::FinishApplicationMasterResponseProto { is_unregistered: Some(true) }),
            Err(error) => Err(self.out_of_turn(attempt, error).await),
        }
    }

    /// The application whose latest attempt is `attempt`, if there is one.
    async fn app_of(&self, attempt: AttemptId) -> Answer<Option<AppView>> {
        // The AM's own token ends with its attempt, and yet it must be told how that ended.
        match self.service.app_summary(&Actor::REPLICA, Freshness::Linearizable, attempt.app).await
        {
            Ok(app) => Ok(Some(app).filter(|app| app.attempt == attempt)),
            Err(Error::Refused(_)) => Ok(None),
            Err(unavailable) => Err(exception::from_error(unavailable)),
        }
    }

    async fn is_in(&self, attempt: AttemptId, state: AppState) -> Answer<bool> {
        Ok(self.app_of(attempt).await?.is_some_and(|app| app.state == state))
    }

    /// An AM recovers from not being registered, and from no other conflict.
    async fn out_of_turn(&self, attempt: AttemptId, error: Error) -> Exception {
        let Error::Refused(Refusal { kind: RefusalKind::Conflict, message }) = error else {
            return exception::about_asks(error);
        };
        match self.is_in(attempt, AppState::Running).await {
            Ok(true) => Class::InvalidApplicationMasterRequest.with(message),
            Ok(false) => Class::ApplicationMasterNotRegistered.with(message),
            Err(standby) => standby,
        }
    }
}

fn is_fenced(error: &Error) -> bool {
    matches!(error, Error::Refused(refusal) if refusal.kind == RefusalKind::Fenced)
}

fn allocation(
    attempt: AttemptId,
    request: &pb::AllocateRequestProto,
    auto_updates: bool,
) -> Result<Allocation<AskEdit>, Refusal> {
    let blacklist = request.blacklist_request.clone().unwrap_or_default();
    let releases = request.release.iter().map(|id| decode::container(&Some(*id)));
    let places = |hints: &[String]| hints.iter().filter_map(|hint| place_named(hint)).collect();
    Ok(Allocation {
        asks: asks::edits(&request.ask, &request.scheduling_requests)?.into_iter().collect(),
        releases: releases.collect::<Result<_, _>>()?,
        updates: Since(updates::read(&request.update_requests, auto_updates)?),
        blacklist_add: places(&blacklist.blacklist_additions),
        blacklist_remove: places(&blacklist.blacklist_removals),
        // The cast takes NaN to zero.
        progress_percent: (request.progress().clamp(0.0, 1.0) * 100.0) as u8,
        ..Allocation::poll(attempt, decode::count(request.response_id(), "a response id")?)
    })
}
