//! Callers' proposals, waiting for a place in an entry.

use std::collections::VecDeque;

use heddle_core::command::{Command, Proposal, RequestId};
use heddle_core::format::{self, NEWEST_LEVEL};
use heddle_core::request::Request;
use heddle_core::{Refusal, State};

use super::calls::change_for;
use super::turns::Turns;
use super::{Caller, Leader, PendingCall};
use crate::Note;
use crate::calls::Call;
use crate::machine::Applied;

/// The most that callers' proposals take of one entry. The rest is for the leader's own decisions.
const PROPOSAL_BYTES: usize = heddle_raft::MAX_ENTRY_BYTES / 4 * 3;
/// Keeps an entry's `apply`, during which no read can run, to a few milliseconds.
const PROPOSALS_PER_ENTRY: usize = 2_048;

/// A proposal, with what the entry that holds it must have besides.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub proposal: Proposal,
    /// The change's record for the audit trail.
    pub note: Option<Note>,
    /// A format level that the entry puts in force.
    pub raises_to: Option<u8>,
}

impl From<Proposal> for Change {
    fn from(proposal: Proposal) -> Self {
        Self { proposal, note: None, raises_to: None }
    }
}

impl From<Command> for Change {
    fn from(command: Command) -> Self {
        Proposal::from(command).into()
    }
}

impl Change {
    /// The id by which a repeat of an audited change is known.
    fn audited_id(&self) -> Option<&RequestId> {
        self.note.as_ref().and(self.proposal.request_id.as_ref())
    }

    /// The most that the change takes of an entry, provided that an entry can hold it.
    pub(super) fn checked_size(&self) -> Result<usize, Refusal> {
        match format::encoded_len(NEWEST_LEVEL, &(&self.proposal, &self.note)).unwrap_or(usize::MAX)
        {
            bytes @ ..=PROPOSAL_BYTES => Ok(bytes),
            bytes => Err(Refusal::limit(format!(
                "a change of {bytes} bytes is over the limit of {PROPOSAL_BYTES}"
            ))),
        }
    }
}

pub(super) struct Queued<C> {
    pub bytes: usize,
    pub change: Change,
    pub call: PendingCall<C>,
}

impl<C> Queued<C> {
    /// A repeat waits until its original has been applied, since the audit trail would record both in one entry.
    fn repeats(&self, batch: &[Self], state: &State) -> bool {
        let id = self.change.audited_id().filter(|id| state.outcome_of(id).is_none());
        id.is_some() && batch.iter().any(|earlier| earlier.change.audited_id() == id)
    }
}

/// Each proposal has a caller who waits for it, which bounds the queues.
pub(super) struct ProposalBatcher<C> {
    ordinary: VecDeque<Queued<C>>,
    /// By user, the changes that advance the queues' epoch: moves and configurations. Each would void
    /// what follows it in its entry, so an entry ends with one at most, and users take turns.
    voiding: Turns<Queued<C>>,
}

impl<C> Default for ProposalBatcher<C> {
    fn default() -> Self {
        Self { ordinary: VecDeque::new(), voiding: Turns::default() }
    }
}

impl<C> ProposalBatcher<C> {
    pub(super) fn push(&mut self, queued: Queued<C>) {
        match queued.call.call() {
            Some(Call::Write { request: Request::Move { caller, .. }, .. }) => {
                self.voiding.push(caller.user.clone(), queued)
            }
            Some(Call::Configure { by, .. }) => self.voiding.push(by.into(), queued),
            _ => self.ordinary.push_back(queued),
        }
    }
}

impl<C: Caller> Leader<C> {
    /// The waiting proposals that the next entry holds. No entry may be in flight.
    pub(super) fn take_batch(&mut self, applied: &Applied) -> Vec<Queued<C>> {
        self.memory.begin_entry();
        let last = loop {
            let Some(queued) = self.batcher.voiding.pop() else { break None };
            if let Some(queued) = self.recheck(queued, applied) {
                break Some(queued);
            }
        };
        let (mut batch, mut room) =
            (Vec::new(), PROPOSAL_BYTES - last.as_ref().map_or(0, |it| it.bytes));
        while batch.len() < PROPOSALS_PER_ENTRY
            && let Some(queued) = self
                .batcher
                .ordinary
                .pop_front_if(|it| it.bytes <= room && !it.repeats(&batch, &applied.state))
        {
            room -= queued.bytes;
            batch.extend(self.recheck(queued, applied));
        }
        batch.extend(last);
        batch
    }

    /// Brings a proposal up to date with the state that it will be applied to, so that it keeps its
    /// place rather than being voided. `None` if the call has taken another way.
    fn recheck(&mut self, mut queued: Queued<C>, applied: &Applied) -> Option<Queued<C>> {
        let state = &applied.state;
        // A caller that has given up will ask again.
        if queued.call.caller.has_given_up() {
            return None;
        }
        if queued.change.audited_id().is_some_and(|id| state.outcome_of(id).is_some()) {
            queued.call.note = None;
        }
        if queued.change.proposal.epoch.is_some_and(|epoch| epoch != state.epoch()) {
            let Some(change) = refreshed(queued.change, &queued.call, state) else {
                queued.call.report = None;
                self.admit(queued.call, applied);
                return None;
            };
            queued.change = change;
        }
        let charged =
            self.memory.charge(&queued.change.proposal.command, state, self.clock.steady_ms());
        if let Err(refusal) = charged {
            self.answer(queued.call, Err(refusal.into()));
            return None;
        }
        Some(queued)
    }
}

/// The same change against the present queues, if the call still makes one at no great cost.
fn refreshed<C>(mut change: Change, call: &PendingCall<C>, state: &State) -> Option<Change> {
    match &call.report {
        // A move advances the epoch too, but only another configuration outdates a validated one.
        Some(report) if report.version == state.config_version() => {
            change.proposal.epoch = Some(state.epoch());
            Some(change)
        }
        Some(_) => None,
        None => change_for(call.call()?, state).ok()?,
    }
}
