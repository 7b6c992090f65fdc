//! The leader's decisions, as a state machine without I/O.
//!
//! [`Leader::step`] takes events, the applied state and the time, and returns actions. The module
//! `leadership` carries them out, on real replicas and in the simulation alike.
//!
//! One entry is in flight at a time. It holds a round of placements, whatever has expired, and every
//! proposal that arrived while the entry before it was being committed, so a busier cluster shares
//! more in each flush. The round goes first, so it is applied to the state that it was planned on.

mod batcher;
mod calls;
mod clock;
mod configure;
mod long_polls;
mod memory;
mod scheduler;
#[cfg(test)]
mod tests;
mod turns;
mod vitals;

use std::mem::take;

use heddle_core::command::{Command, Entry, Founding};
use heddle_core::format::{Since, require_level};
use heddle_core::model::Policy;
use heddle_core::yarn::SuccessionCommand;
use heddle_core::{LivenessMonitor, Planner, Refusal, State};

pub(crate) use self::batcher::Change;
use self::batcher::ProposalBatcher;
pub(crate) use self::calls::{Caller, PendingCall, Work};
use self::clock::ClusterClock;
pub(crate) use self::clock::Now;
pub(crate) use self::configure::Validation;
use self::long_polls::LongPolls;
use self::memory::MemoryShares;
use self::scheduler::Scheduler;
use self::turns::Turns;
use self::vitals::HeardVitals;
use crate::calls::{Answer, Call};
use crate::machine::{Applied, Receipt};
use crate::stored::LoggedEntry;

/// For how long an entry in flight may keep calls from a read barrier. A barrier needs no disk, so a slow
/// flush delays writes alone.
const BARRIER_DELAY_MS: u64 = 50;

pub(crate) enum Event<C> {
    Called(PendingCall<C>),
    /// The entry of the last [`Action::Propose`] has been applied.
    Committed(Box<Receipt>),
    /// A quorum has confirmed the leader since these calls arrived.
    Confirmed(Vec<PendingCall<C>>),
    Validated(PendingCall<C>, Box<configure::Validated>),
    /// The newest format level that every replica reads, and whether any is to import stock's store.
    CommonLevel {
        level: u8,
        expects_import: bool,
    },
}

pub(crate) enum Action<C> {
    /// Append this entry. If that fails, the entry's fate is unknown and this `Leader` is finished.
    Propose(LoggedEntry),
    /// Run a read barrier for these calls.
    Confirm(Vec<PendingCall<C>>),
    /// Run the configuration's validator, which can take long.
    Validate(PendingCall<C>, Box<Validation>),
    AskForCommonLevel,
    /// Start to pass calls on. This comes once.
    Serve,
    Answer(C, Answer),
    /// Stop the replica, for this cause.
    Fail(String),
}

/// What a leader needs besides the state.
pub(crate) struct Setup {
    pub term: u64,
    /// Used only if the cluster turns out to be new, and so is its error.
    pub founding: Result<Founding, String>,
    pub policy: Policy,
    pub random: fn() -> [u8; 24],
    /// How much of the state all users' applications may take.
    pub memory_bytes: usize,
}

/// How far a new leader has come. A stage that has an entry ends when that is applied.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Elected,
    /// Once an entry of its own is applied, so is everything that any earlier leader committed.
    CatchingUp,
    /// The state's time is stale after an outage, so nothing is decided before it can be checked.
    HearingClocks,
    Founding,
    /// Token keys must exist before the first NodeManager registers.
    Preparing,
    Serving,
}

/// One term as leader. The next leader needs nothing of it. `C` is where a call's answer goes.
pub(crate) struct Leader<C> {
    setup: Setup,
    stage: Stage,
    scheduler: Scheduler,
    /// The calls that are too costly to check as they arrive.
    heavy: Turns<PendingCall<C>>,
    batcher: ProposalBatcher<C>,
    /// For each proposal of the entry in flight, the call that waits for it, if any.
    in_flight: Option<Vec<Option<PendingCall<C>>>>,
    /// The calls that need a quorum to confirm the leader, but no proposal. The next entry does that
    /// for them, or else a read barrier.
    unconfirmed: Vec<PendingCall<C>>,
    /// Those of them that the entry in flight will confirm.
    riding: Vec<PendingCall<C>>,
    /// When, on the steady clock, the entry in flight was proposed.
    proposed_ms: u64,
    long_polls: LongPolls<C>,
    clock: ClusterClock,
    memory: MemoryShares,
    vitals: HeardVitals,
    actions: Vec<Action<C>>,
}

impl<C: Caller> Leader<C> {
    pub(crate) fn new(setup: Setup, now: Now) -> Self {
        Self {
            memory: MemoryShares::new(setup.memory_bytes),
            setup,
            stage: Stage::Elected,
            scheduler: Scheduler::new(now.steady_ms),
            heavy: Turns::default(),
            batcher: ProposalBatcher::default(),
            in_flight: None,
            unconfirmed: Vec::new(),
            riding: Vec::new(),
            proposed_ms: 0,
            long_polls: LongPolls::default(),
            vitals: HeardVitals::default(),
            clock: ClusterClock::new(now),
            actions: Vec::new(),
        }
    }

    /// Takes a planner that has planned no round, and has [followed](Planner::follow) every entry.
    pub(crate) fn take_over_planner(&mut self, planner: Planner) {
        self.scheduler.planner = planner;
    }

    /// Must be called at the start, after any event, and by [`Self::next_step_ms`].
    pub(crate) fn step(
        &mut self,
        events: impl IntoIterator<Item = Event<C>>,
        applied: &Applied,
        now: Now,
    ) -> Vec<Action<C>> {
        self.clock.advance_to(now);
        self.scheduler.advance_to(now.steady_ms);
        for event in events {
            match event {
                Event::Called(call) => self.arrive(call, applied),
                Event::Committed(receipt) => self.committed(*receipt, applied),
                Event::Confirmed(calls) => {
                    calls.into_iter().for_each(|call| self.admit(call.confirmed(), applied))
                }
                Event::Validated(call, validated) => self.validated(call, *validated, applied),
                Event::CommonLevel { level, expects_import } => {
                    self.found(level, expects_import, &applied.state)
                }
            }
        }
        while let Some(call) = self.long_polls.take_expired(now.steady_ms) {
            self.reply(call, None, applied);
        }
        match self.stage {
            Stage::Elected => self.begin(Stage::CatchingUp, Vec::new(), &applied.state),
            Stage::HearingClocks if self.clock.has_heard_a_majority() => {
                self.prepare(&applied.state)
            }
            Stage::Serving if self.in_flight.is_none() => self.propose_next(applied),
            _ => {}
        }
        if self.next_barrier_ms().is_some_and(|at_ms| at_ms <= now.steady_ms) {
            let calls = self.riding.drain(..).chain(self.unconfirmed.drain(..));
            self.actions.push(Action::Confirm(calls.collect()));
        }
        take(&mut self.actions)
    }

    /// When, on the steady clock, the next step is due if no event comes first.
    pub(crate) fn next_step_ms(&self) -> u64 {
        let is_free = self.stage == Stage::Serving && self.in_flight.is_none();
        let round_ms = self.scheduler.next_round_ms().filter(|_| is_free);
        let turn_ms = (is_free && !self.heavy.is_empty()).then(|| self.clock.steady_ms());
        let deadlines =
            [round_ms, turn_ms, self.long_polls.next_expiry_ms(), self.next_barrier_ms()]
                .into_iter()
                .flatten();
        deadlines.fold(self.scheduler.next_tick_ms(), u64::min)
    }

    fn next_barrier_ms(&self) -> Option<u64> {
        let wait_ms = if self.in_flight.is_some() { BARRIER_DELAY_MS } else { 0 };
        (!self.riding.is_empty() || !self.unconfirmed.is_empty())
            .then_some(self.proposed_ms + wait_ms)
    }

    fn propose_next(&mut self, applied: &Applied) {
        let state = &applied.state;
        let mut decisions = Vec::from_iter(self.scheduler.plan_round(state, &self.clock));
        let mut upkeep = Vec::new();
        if state.stage().stands_by() {
            // Nobody is listened to, so nobody's time runs.
            self.scheduler.liveness = LivenessMonitor::default();
        } else if self.scheduler.take_sweep(state) {
            decisions.extend(self.scheduler.expire(state, &self.clock));
            upkeep = self.upkeep(state);
        }
        self.take_turns(applied);
        let own = |changes: Vec<Change>| changes.into_iter().map(|change| (change, None));
        let called = self.take_batch(applied).into_iter().map(|it| (it.change, Some(it.call)));
        let (changes, calls): (Vec<_>, _) = own(decisions).chain(called).chain(own(upkeep)).unzip();
        if !changes.is_empty() || self.clock.is_unrecorded(state) {
            self.propose(changes, calls, state);
        }
    }

    /// The token keys that are due, this release's policy if the state has another, the end of a wait
    /// for nodes, and a correction of the time. That comes last in its entry, so that it moves all that the entry records.
    fn upkeep(&mut self, state: &State) -> Vec<Change> {
        let correction = self.clock.correction(state);
        let keys =
            state.keys_due(self.clock.now_ms(), self.setup.random).into_iter().map(Command::Yarn);
        let due = [state.token_secret_due(self.setup.random), state.policy_due(&self.setup.policy)];
        let due = due.into_iter().flatten().map(|proposal| proposal.command);
        let resumption = state.wait_is_over(self.clock.now_ms()).map(Command::Succession);
        keys.chain(due).chain(resumption).chain(correction).map(Change::from).collect()
    }

    fn propose(&mut self, changes: Vec<Change>, calls: Vec<Option<PendingCall<C>>>, state: &State) {
        let level =
            changes.iter().filter_map(|change| change.raises_to).fold(state.level(), u8::max);
        let (mut proposals, mut notes) = (Vec::with_capacity(changes.len()), Vec::new());
        for (Change { proposal, note, .. }, position) in changes.into_iter().zip(0..) {
            proposals.push(proposal);
            notes.extend(note.map(|note| (position, note)));
        }
        // A leader that has yet to catch up may not know the time, and zero leaves it as it is.
        let now_ms = if self.stage == Stage::CatchingUp { 0 } else { self.clock.now_ms() };
        let entry = Entry { level, term: self.setup.term, now_ms, proposals };
        self.in_flight = Some(calls);
        (self.riding, self.proposed_ms) = (take(&mut self.unconfirmed), self.clock.steady_ms());
        self.actions
            .push(Action::Propose(LoggedEntry { entry, notes: Since::if_at(level, notes) }));
    }

    /// Enters a stage of the term's start, by proposing its entry.
    fn begin(&mut self, stage: Stage, changes: Vec<Change>, state: &State) {
        self.stage = stage;
        self.propose(changes, Vec::new(), state);
    }

    fn committed(&mut self, Receipt { at, results, changes }: Receipt, applied: &Applied) {
        let calls = self.in_flight.take().unwrap_or_default();
        let woken = self.long_polls.take_concerned(&changes);
        if self.stage == Stage::CatchingUp {
            self.clock.take_over(&applied.state);
        } else if changes.time_shifted {
            self.clock.follow_shift(&applied.state, self.proposed_ms);
        }
        self.scheduler.note(changes);
        if self.stage != Stage::Serving {
            return self.continue_start(results.into_iter().find_map(Result::err), &applied.state);
        }
        for (call, result) in calls.into_iter().zip(results) {
            if let Some(call) = call {
                self.decided(call.confirmed(), result, at.index, applied);
            }
        }
        woken.into_iter().for_each(|call| self.wake(call, applied));
        take(&mut self.riding).into_iter().for_each(|call| self.admit(call.confirmed(), applied));
        // An AM for which this entry has made news collects that in the next.
        let is_poll = |pending: &mut PendingCall<C>| pending.call().is_some_and(Call::is_allocate);
        for poll in Vec::from_iter(self.unconfirmed.extract_if(.., is_poll)) {
            self.admit(poll, applied);
        }
    }

    /// Goes on from a stage whose entry has been applied, perhaps with a refusal.
    fn continue_start(&mut self, refusal: Option<Refusal>, state: &State) {
        match (self.stage, refusal) {
            (Stage::CatchingUp, _) => self.stage = Stage::HearingClocks,
            (Stage::Founding, Some(refusal)) => self.fail_to_found(refusal),
            (Stage::Founding, None) => {
                tracing::info!("founded the cluster");
                self.prepare(state);
            }
            _ => self.serve(),
        }
    }

    /// Has the cluster founded if it is new, and otherwise commits whatever upkeep is due.
    fn prepare(&mut self, state: &State) {
        let upkeep = self.upkeep(state);
        if !state.is_founded() {
            self.stage = Stage::Founding;
            self.actions.push(Action::AskForCommonLevel);
        } else if upkeep.is_empty() {
            self.serve();
        } else {
            // What is overdue goes first, or a correction of the time could take it for overtaken.
            let expiry =
                self.scheduler.expire(state, &self.clock).filter(|_| !state.stage().stands_by());
            self.begin(Stage::Preparing, expiry.into_iter().chain(upkeep).collect(), state);
        }
    }

    fn serve(&mut self) {
        self.stage = Stage::Serving;
        self.actions.push(Action::Serve);
    }

    /// A new cluster starts at the newest level that all of its replicas read.
    fn found(&mut self, level: u8, expects_import: bool, state: &State) {
        let command = match self.setup.founding.clone() {
            Ok(founding) => Command::Found(founding.into()),
            Err(cause) => return self.fail_to_found(cause),
        };
        let expect = expects_import.then_some(Command::Succession(SuccessionCommand::Expect));
        let needed = expect.iter().map(Command::level).fold(command.level(), u8::max);
        match require_level(needed, level) {
            Ok(()) => {
                let change = Change { raises_to: Some(level), ..command.into() };
                let changes = [change].into_iter().chain(expect.map(Change::from)).collect();
                self.begin(Stage::Founding, changes, state);
            }
            Err(refusal) => self.fail_to_found(refusal),
        }
    }

    fn fail_to_found(&mut self, cause: impl std::fmt::Display) {
        self.actions.push(Action::Fail(format!("cannot found the cluster: {cause}")));
    }
}
