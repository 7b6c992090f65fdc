//! A call's way through the leader.
//!
//! No answer leaves here that a quorum has not vouched for since the call arrived: either an entry
//! that was proposed since then has been committed, or a read barrier has confirmed the leader.

use std::sync::Arc;

use heddle_core::command::{Allocation, Outcome, Proposal, RequestId};
use heddle_core::format::{lowest_level, require_level};
use heddle_core::request::{Heartbeat, Request};
use heddle_core::yarn::Vitals;
use heddle_core::{AttemptId, Refusal, RefusalKind, State};

use super::batcher::Queued;
use super::long_polls::Subject;
use super::{Action, Change, Leader};
use crate::calls::{Answer, Call, Reply};
use crate::machine::Applied;
use crate::succession::standing_by;
use crate::{ConfigReport, Note, Written};

/// Where a call's answer goes.
pub(crate) trait Caller {
    fn has_given_up(&self) -> bool;
}

pub(crate) enum Work {
    Call(Arc<Call>),
    /// Commits a change that an operation on the replicas has made ready.
    Record(Box<Change>),
}

/// A call that has yet to be answered.
pub(crate) struct PendingCall<C> {
    pub caller: C,
    pub(super) work: Work,
    /// How long the call may be held for news if it has nothing to collect.
    wait_ms: u64,
    pub(super) hold_until_ms: u64,
    /// Whether the state is known to have been current at some moment since the call arrived.
    is_confirmed: bool,
    /// The note of the call's proposal, which is logged once that is committed.
    pub(super) note: Option<Box<Note>>,
    /// The validator's report on a configuration that is being committed.
    pub(super) report: Option<Box<ConfigReport>>,
}

impl<C> PendingCall<C> {
    pub(crate) fn new(caller: C, work: Work, wait_ms: u64) -> Self {
        Self {
            caller,
            work,
            wait_ms,
            hold_until_ms: 0,
            is_confirmed: false,
            note: None,
            report: None,
        }
    }

    pub(super) fn confirmed(self) -> Self {
        Self { is_confirmed: true, ..self }
    }

    pub(super) fn call(&self) -> Option<&Call> {
        match &self.work {
            Work::Call(call) => Some(call),
            Work::Record(_) => None,
        }
    }
}

/// What becomes of a call that needs no further proposal.
enum Next {
    Reply(Reply),
    Hold(Subject),
    Validate,
}

impl<C: Caller> Leader<C> {
    pub(super) fn receive(&mut self, mut pending: PendingCall<C>, applied: &Applied) {
        if let Some(expiry_ms) =
            pending.call().and_then(|call| self.hear_from(call, &applied.state))
        {
            // A caller is heard from only when its call begins, so no call may last near its expiry.
            pending.hold_until_ms = self.clock.steady_ms() + pending.wait_ms.min(expiry_ms / 3);
        }
        self.admit(pending, applied);
    }

    /// Restarts the liveness clock of the node or AM behind a call, and returns its expiry. A node's
    /// vitals are noted too.
    fn hear_from(&mut self, call: &Call, state: &State) -> Option<u64> {
        let (liveness, now_ms) = (&mut self.scheduler.liveness, self.scheduler.listened_ms);
        let (node, vitals) = match call {
            Call::Heartbeat(beat) => {
                // An agent checks its health for each heartbeat, and measures nothing.
                let vitals = Vitals { health_ms: Some(self.clock.now_ms()), ..Vitals::default() };
                (state.registered_node(&beat.node, beat.boot_id).ok()?, vitals)
            }
            Call::NodeManagerHeartbeat(beat) => {
                (state.registered_node_manager(&beat.node).ok()?.0, *beat.vitals)
            }
            Call::Allocate(Allocation { attempt, .. })
            | Call::AllocateByEdits(Allocation { attempt, .. }) => {
                liveness.heard_from_master(*attempt, now_ms);
                return Some(state.settings().timers.am_expiry_ms);
            }
            _ => return None,
        };
        liveness.heard_from_node(node.key, now_ms);
        self.vitals.note(node.key, vitals, state);
        Some(state.settings().timers.node_expiry_ms)
    }

    /// Queues the call's proposal. Having none, or a refusal, stands only on a confirmed state.
    pub(super) fn admit(&mut self, pending: PendingCall<C>, applied: &Applied) {
        if pending.call().is_some_and(|call| !call.is_taken_in(applied.state.stage()))
            && let Some(standby) = standing_by(&applied.state)
        {
            return self.answer(pending, Err(standby));
        }
        let admitted = match &pending.work {
            Work::Call(call) => change_for(call, &applied.state),
            Work::Record(change) => Ok(Some(Change::clone(change))),
        };
        match admitted {
            Ok(Some(change)) => self.enqueue(change, pending),
            _ if !pending.is_confirmed => self.unconfirmed.push(pending),
            Ok(None) => self.reply(pending, None, applied),
            Err(refusal) => self.answer(pending, Err(refusal.into())),
        }
    }

    pub(super) fn enqueue(&mut self, change: Change, mut pending: PendingCall<C>) {
        pending.note = change.note.clone().map(Box::new);
        match change.checked_size() {
            Ok(bytes) => self.batcher.push(Queued { bytes, change, call: pending }),
            Err(refusal) => self.answer(pending, Err(refusal.into())),
        }
    }

    /// Takes the result of a call's proposal, which the entry at `index` held.
    pub(super) fn decided(
        &mut self,
        mut pending: PendingCall<C>,
        result: Result<Outcome, Refusal>,
        index: u64,
        applied: &Applied,
    ) {
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(refusal) if refusal.kind == RefusalKind::Outdated => {
                pending.report = None;
                return self.admit(pending, applied);
            }
            Err(refusal) => return self.answer(pending, Err(refusal.into())),
        };
        if let Some(Note { by, what }) = pending.note.take().as_deref() {
            tracing::info!(target: "heddle::audit", by, what, index, "changed");
        }
        match pending.call() {
            // A NodeManager's news can take several proposals, each made once the last is applied.
            Some(Call::NodeManagerHeartbeat(_)) => self.admit(pending, applied),
            _ => self.reply(pending, Some(Written { outcome, index }), applied),
        }
    }

    /// Takes up a long poll for which there is news.
    pub(super) fn wake(&mut self, pending: PendingCall<C>, applied: &Applied) {
        match pending.call() {
            // The heartbeat's own news is recorded already, and a later one may have replaced it.
            Some(Call::Heartbeat(_)) => self.reply(pending, None, applied),
            // An AM's news is delivered through the log.
            _ => self.admit(pending, applied),
        }
    }

    /// Answers or holds a confirmed call. `written` is the result of its proposal, if it had one.
    pub(super) fn reply(
        &mut self,
        mut pending: PendingCall<C>,
        written: Option<Written>,
        applied: &Applied,
    ) {
        match self.next_for(&mut pending, written, applied) {
            Ok(Next::Reply(reply)) => self.answer(pending, Ok(reply)),
            Ok(Next::Hold(subject)) => self.long_polls.hold(subject, pending),
            Ok(Next::Validate) => self.validate(pending, &applied.state),
            Err(refusal) => self.answer(pending, Err(refusal.into())),
        }
    }

    fn next_for(
        &self,
        pending: &mut PendingCall<C>,
        written: Option<Written>,
        Applied { state, at, .. }: &Applied,
    ) -> Result<Next, Refusal> {
        let (may_hold, report) =
            (self.clock.steady_ms() < pending.hold_until_ms, pending.report.take());
        let Some(call) = pending.call() else { return Ok(Next::Reply(Reply::Operated(()))) };
        if let Call::Write { request: Request::Submit(submission), .. } = call {
            state.check_id_is_own(submission.app, &submission.caller.user)?;
        }
        Ok(Next::Reply(match call {
            Call::Write { request_id, .. } => Reply::Written(written.unwrap_or_else(|| Written {
                outcome: earlier_outcome(request_id, state).unwrap_or(Outcome::Done),
                index: at.index,
            })),
            Call::Configure { request_id, .. } => {
                if report.is_none() && earlier_outcome(request_id, state).is_none() {
                    return Ok(Next::Validate);
                }
                Reply::Configured(ConfigReport {
                    version: state.config_version(),
                    ..*report.unwrap_or_default()
                })
            }
            Call::RegisterNode(spec) => {
                Reply::NodeRegistered(state.register_node_reply(&spec.id, spec.boot_id)?)
            }
            Call::Heartbeat(beat) => return self.heartbeat_reply(beat, may_hold, state),
            Call::NodeManagerHeartbeat(beat) => {
                let reply = state.node_manager_reply(beat, self.clock.now_ms())?;
                Reply::NodeManagerHeartbeat(reply.into())
            }
            Call::Vitals(needs) => Reply::Vitals(self.vitals.all(), *needs),
            Call::RegisterMaster { attempt, .. } => {
                Reply::MasterRegistered(state.register_master_reply(*attempt)?.into())
            }
            Call::Allocate(Allocation { attempt, response_id, .. })
            | Call::AllocateByEdits(Allocation { attempt, response_id, .. }) => {
                return allocate_reply(*attempt, *response_id, may_hold, state);
            }
            Call::ReadFiles(..) | Call::Operate { .. } | Call::Roster => {
                return Err(Refusal::invalid(
                    "operations on the replicas do not pass through the log",
                ));
            }
        }))
    }

    fn heartbeat_reply(
        &self,
        beat: &Heartbeat,
        may_hold: bool,
        state: &State,
    ) -> Result<Next, Refusal> {
        let reply = state.heartbeat_reply(beat, self.clock.now_ms())?;
        Ok(match may_hold && reply.is_empty() {
            true => Next::Hold(Subject::Node(state.registered_node(&beat.node, beat.boot_id)?.key)),
            false => Next::Reply(Reply::Heartbeat(reply)),
        })
    }

    pub(super) fn answer(&mut self, pending: PendingCall<C>, answer: Answer) {
        self.actions.push(Action::Answer(pending.caller, answer));
    }
}

fn allocate_reply(
    attempt: AttemptId,
    response_id: u32,
    may_hold: bool,
    state: &State,
) -> Result<Next, Refusal> {
    // An attempt can end in the very entry that holds its call, and then has no news to wait for.
    state.live_attempt(attempt)?;
    Ok(match may_hold && !state.has_delivered(attempt, response_id) {
        true => Next::Hold(Subject::App(attempt.app)),
        false => Next::Reply(Reply::Allocated(state.allocate_reply(attempt, response_id)?.into())),
    })
}

fn earlier_outcome(request_id: &Option<RequestId>, state: &State) -> Option<Outcome> {
    state.outcome_of(request_id.as_ref()?)
}

/// The change that a call makes to this state, if it makes any.
pub(super) fn change_for(call: &Call, state: &State) -> Result<Option<Change>, Refusal> {
    let proposal = match call {
        Call::Write { request_id, .. } if earlier_outcome(request_id, state).is_some() => None,
        Call::Write { request, request_id, by } => {
            let proposal =
                Proposal { request_id: request_id.clone(), ..state.admit(request.clone())? };
            let note = by.as_ref().map(|by| Note::about(by, request));
            return Ok(Some(Change { note, ..proposal.into() }));
        }
        Call::RegisterNode(spec) => Some(state.admit(Request::RegisterNode(spec.clone()))?),
        Call::RegisterMaster { attempt, tracking_url } => {
            let (attempt, tracking_url) = (*attempt, tracking_url.clone());
            Some(state.admit(Request::RegisterMaster { attempt, tracking_url })?)
        }
        Call::Heartbeat(beat) => state.admit_heartbeat(beat)?,
        Call::NodeManagerHeartbeat(beat) => state.admit_node_manager_heartbeat(beat)?,
        Call::Allocate(call) => state.admit_allocate(call)?,
        Call::AllocateByEdits(call) => state.admit_allocate(&state.complete_asks(call)?)?,
        Call::Vitals(_) | Call::ReadFiles(..) | Call::Operate { .. } | Call::Roster => None,
        // A configuration becomes a change only once it has been validated. What a follower could
        // not forward at this level is refused here too, so that every replica answers alike.
        Call::Configure { change, .. } => {
            require_level(lowest_level(change), state.level())?;
            None
        }
    };
    proposal.map(|proposal| state.within_level(proposal).map(Change::from)).transpose()
}
