//! The calls that go to the leader. Each is authorised here, on the replica that received it.

use std::time::Duration;

use heddle_core::command::{Allocation, Outcome, RequestId};
use heddle_core::config::Caller;
use heddle_core::format::Since;
use heddle_core::model::{App, Drawer, NodeSpec};
use heddle_core::request::{AskRequest, Heartbeat, Request};
use heddle_core::timeline::TimelineRequest;
use heddle_core::yarn::{DelegationCommand, HeldTokensCommand, Origin, SuccessionCommand};
use heddle_core::{
    AllocateReply, AppId, AttemptId, HeartbeatReply, Refusal, RegisterMasterReply,
    RegisterNodeReply, bounds,
};

use crate::calls::{Call, expect_reply};
use crate::groups::Membership;
use crate::{Action, Actor, ConfigChange, ConfigReport, Error, Service, Written};

/// The action that a request needs, and the command name that scopes its request id.
///
/// A request without a name is safe to repeat as it is, so no id is remembered for it. A name must
/// never change, or a retry through a replica of another release would take effect twice.
fn classify(request: &Request) -> (Action<'_>, Option<&'static str>) {
    use Action::{Administer, ChangeApp, RunAttempt, RunNode, RunNodeManager, Submit};
    use SuccessionCommand::{HandBack, Open, Reopen, Settle};
    match request {
        Request::AddLabels(_) => (Administer, Some("AddLabels")),
        Request::RemoveLabels(_) => (Administer, Some("RemoveLabels")),
        Request::MapNodes(_) => (Administer, Some("MapNodes")),
        Request::PutRule(_) => (Administer, Some("PutRule")),
        Request::RemoveRule(_) => (Administer, Some("RemoveRule")),
        Request::Drain { .. } => (Administer, Some("Drain")),
        Request::Recommission(_) => (Administer, Some("Recommission")),
        Request::ResizeNodes(_) => (Administer, Some("ResizeNodes")),
        Request::Revoke(..) => (Action::Operate, Some("Revoke")),
        Request::MapAttributes { .. } => (Administer, Some("MapAttributes")),
        Request::SetNodeSizes { first: false, .. } => (Administer, Some("SetNodeSizes")),
        Request::ForgetGroups => (Administer, Some("ForgetGroups")),
        Request::SetHostLists { first: false, .. } => (Administer, Some("SetHostLists")),
        // The first NodeManager to register has the replica's own files applied.
        Request::SetHostLists { first: true, .. } => (RunNodeManager, Some("SetHostLists")),
        Request::SetNodeSizes { first: true, .. } => (RunNodeManager, None),

        Request::NewApplication(_) => (Submit, Some("NewApplication")),
        Request::Submit(_) => (Submit, None),
        Request::Kill { app, .. } => (ChangeApp(*app), None),
        Request::FailAttempt { attempt, .. } => (ChangeApp(attempt.app), None),
        Request::SendSignal { signal, .. } => {
            (ChangeApp(signal.container.app()), Some("SendSignal"))
        }
        Request::Move { app, .. } => (ChangeApp(*app), Some("Move")),
        Request::SetPriority { app, .. } => (ChangeApp(*app), Some("SetPriority")),
        Request::SetDeadline { app, .. } => (ChangeApp(*app), Some("SetDeadline")),

        Request::RegisterMaster { attempt, .. }
        | Request::RegisterConstraints { attempt, .. }
        | Request::DescribeMaster { attempt, .. }
        | Request::FinishMaster { attempt, .. } => (RunAttempt(*attempt), None),

        Request::RegisterNode(spec) => (RunNode(&spec.id), None),
        Request::UnregisterNode { node, .. } => (RunNode(node), None),
        Request::Timeline(_, TimelineRequest::ReportCollectors(..)) => (RunNodeManager, None),
        Request::Timeline(..) => (Action::Publish, None),
        Request::Delegation(_, DelegationCommand::Issue { .. }) => {
            (Action::ManageTokens, Some("IssueToken"))
        }
        Request::Delegation(_, DelegationCommand::Renew { .. }) => (Action::ManageTokens, None),
        Request::Delegation(_, DelegationCommand::Cancel { .. }) => {
            (Action::ManageTokens, Some("CancelToken"))
        }
        Request::HeldTokens(_, HeldTokensCommand::KeepAlive(_)) => (RunNodeManager, None),
        Request::HeldTokens(..) => (Action::KeepTokens, None),
        Request::Succession(_, Open { .. }) => (Action::Operate, Some("EndImport")),
        Request::Succession(_, Settle | HandBack | Reopen) => (Action::Operate, None),
        Request::Succession(..) | Request::Inherit(..) => (Action::Import, None),
        Request::RegisterNodeManager(_) => (RunNodeManager, None),
        Request::UnregisterNodeManager(..) => (RunNodeManager, Some("UnregisterNodeManager")),
    }
}

/// The user in a request, if the request has one.
pub(crate) fn caller_in(request: &mut Request) -> Option<&mut Caller> {
    match request {
        Request::Submit(submission) => Some(&mut submission.caller),
        Request::Kill { caller, .. }
        | Request::FailAttempt { caller, .. }
        | Request::SendSignal { caller, .. }
        | Request::Move { caller, .. }
        | Request::SetPriority { caller, .. }
        | Request::SetDeadline { caller, .. } => Some(caller),
        _ => None,
    }
}

/// Who draws or uses an application id in a request, if the request does.
fn drawer_in(request: &mut Request) -> Option<&mut Since<3, Drawer>> {
    match request {
        Request::NewApplication(drawer) => Some(drawer),
        Request::Submit(submission) => Some(&mut submission.submitter),
        _ => None,
    }
}

/// Which call of a NodeManager carried a request, if the request can say.
fn origin_in(request: &mut Request) -> Option<&mut Since<3, Option<Origin>>> {
    match request {
        Request::RegisterNodeManager(spec) => Some(&mut spec.origin),
        Request::UnregisterNodeManager(_, origin) => Some(origin),
        _ => None,
    }
}

impl Service {
    /// Carries out a request. Its `Caller`, if it has one, is replaced by the actor's user, and an
    /// administrative change, or one to another user's application, goes into the audit trail.
    ///
    /// A repeat of a command by the same actor with the same non-empty `request_id` has no effect.
    pub async fn write(
        &self,
        actor: &Actor,
        mut request: Request,
        request_id: &str,
    ) -> Result<Written, Error> {
        let (action, command) = classify(&request);
        self.authorize(actor, action).await?;
        let is_intervention = self.is_intervention(actor, &request);
        let is_audited = is_intervention || matches!(action, Action::Administer | Action::Operate);
        let by = is_audited.then(|| actor.audit_name());
        // A kill is safe to repeat, but its record in the trail is not.
        let command = command.or(is_intervention.then_some("Kill"));
        let request_id = match command {
            Some(command) => Some(self.request_id(actor, command, request_id).await?),
            None => None,
        };
        if let Some(caller) = caller_in(&mut request) {
            *caller = Caller::named(actor.user());
        }
        if let Some(drawer) = drawer_in(&mut request) {
            *drawer = Since::if_at(self.level_in_force().await?, actor.drawer());
        }
        if let Request::RegisterNodeManager(spec) = &mut request {
            let level = self.level_in_force().await?;
            spec.profile = Since::if_at(level, spec.profile.take());
            spec.survivors = Since::if_at(level, std::mem::take(&mut spec.survivors));
        }
        if let Some(origin) = origin_in(&mut request) {
            *origin = Since::if_at(self.level_in_force().await?, origin.0);
        }
        let call = Call::Write { request, request_id, by };
        expect_reply!(Written, self.call(call, Duration::ZERO).await)
    }

    /// Whether a request kills, moves or reprioritises another user's application. What users do to
    /// their own stays out of the audit trail, which it would soon fill.
    fn is_intervention(&self, actor: &Actor, request: &Request) -> bool {
        let (Request::Kill { app, .. }
        | Request::Move { app, .. }
        | Request::SetPriority { app, .. }) = request
        else {
            return false;
        };
        let is_own = |app: &App| app.user() == actor.user() && !actor.is_standing_in();
        let applied = self.replicated.read();
        !applied.state.app(*app).is_ok_and(|app| is_own(app) || app.ending.is_some())
    }

    /// Refuses a request as [`Self::write`] would before it proposes it, and changes nothing.
    pub async fn check_write(&self, actor: &Actor, mut request: Request) -> Result<(), Error> {
        self.authorize(actor, classify(&request).0).await?;
        let Some(caller) = caller_in(&mut request) else { return Ok(()) };
        let Membership { caller: member, doubt } = self.membership(&actor.user().into()).await;
        *caller = member;
        let applied = self.replicated.read();
        // Working out a new queue is too costly for a look under the lock.
        if applied.state.would_create_queue(&request) {
            return Ok(());
        }
        applied.state.admit(request).map(drop).map_err(|why| Membership::explain(doubt, why.into()))
    }

    /// Issues an application id that has never been issued before.
    pub async fn new_application(&self, actor: &Actor, request_id: &str) -> Result<AppId, Error> {
        match self
            .write(actor, Request::NewApplication(Since::default()), request_id)
            .await?
            .outcome
        {
            Outcome::Issued(id) => Ok(id),
            Outcome::Done | Outcome::Delegated(..) => {
                Err(Refusal::invalid("that request id was used for another call").into())
            }
        }
    }

    pub async fn configure(
        &self,
        actor: &Actor,
        change: ConfigChange,
        dry_run: bool,
        request_id: &str,
    ) -> Result<ConfigReport, Error> {
        self.authorize(actor, change.action()).await?;
        let request_id = Some(self.request_id(actor, "Configure", request_id).await?);
        let call = Call::Configure { change, dry_run, request_id, by: actor.audit_name() };
        expect_reply!(Configured, self.call(call, Duration::ZERO).await)
    }

    pub async fn register_node(
        &self,
        actor: &Actor,
        spec: NodeSpec,
    ) -> Result<RegisterNodeReply, Error> {
        self.authorize(actor, Action::RunNode(&spec.id)).await?;
        let call = Call::RegisterNode(spec.into());
        expect_reply!(NodeRegistered, self.call(call, Duration::ZERO).await)
    }

    /// Waits up to `wait` for orders if there are none.
    pub async fn heartbeat(
        &self,
        actor: &Actor,
        mut beat: Heartbeat,
        wait: Duration,
    ) -> Result<HeartbeatReply, Error> {
        self.authorize(actor, Action::RunNode(&beat.node)).await?;
        beat.sizes = Since::if_at(self.replicated.level(), beat.sizes.take());
        expect_reply!(Heartbeat, self.call(Call::Heartbeat(beat), wait).await)
    }

    pub async fn register_master(
        &self,
        actor: &Actor,
        attempt: AttemptId,
        tracking_url: String,
    ) -> Result<Box<RegisterMasterReply>, Error> {
        self.authorize(actor, Action::RunAttempt(attempt)).await?;
        let call = Call::RegisterMaster { attempt, tracking_url };
        expect_reply!(MasterRegistered, self.call(call, Duration::ZERO).await)
    }

    /// Waits up to `wait` for news if the call changes nothing.
    pub async fn allocate(
        &self,
        actor: &Actor,
        call: Allocation<AskRequest>,
        wait: Duration,
    ) -> Result<Box<AllocateReply>, Error> {
        self.authorize(actor, Action::RunAttempt(call.attempt)).await?;
        expect_reply!(Allocated, self.call(Call::Allocate(call), wait).await)
    }

    /// The id under which the cluster remembers that `actor` has had `command` carried out. If none is
    /// `given` it is random, since this replica's own retries must have one effect too.
    pub(crate) async fn request_id(
        &self,
        actor: &Actor,
        command: &str,
        given: &str,
    ) -> Result<RequestId, Error> {
        if given.is_empty() {
            return Ok(RequestId::unscoped(format!("{:022x}", fastrand::u128(..1 << 88))));
        }
        if given.len() > bounds::NAME_BYTES {
            let why = format!("a request id has at most {} bytes", bounds::NAME_BYTES);
            return Err(Refusal::limit(why).into());
        }
        let scope = actor.request_scope(command);
        let scope = &scope[..scope.floor_char_boundary(3 * bounds::NAME_BYTES)];
        Ok(RequestId {
            id: given.into(),
            scope: Since::if_at(self.level_in_force().await?, scope.into()),
        })
    }

    /// The format level, for leaving out of a request what the cluster cannot hold. Every replica
    /// must treat a request alike, even one that has yet to apply the raise.
    async fn level_in_force(&self) -> Result<u8, Error> {
        if self.replicated.level() < self.replicated.newest_level {
            Box::pin(self.catch_up()).await?;
        }
        Ok(self.replicated.level())
    }
}
