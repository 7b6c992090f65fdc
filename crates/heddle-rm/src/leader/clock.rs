//! The cluster's time, as the leader keeps it.

use heddle_core::State;
use heddle_core::command::Command;

use crate::clocks::Plausible;

/// The cluster's time may be this far from the wall clocks before it is set by them.
const TOLERANCE_MS: u64 = 2_000;
/// The cluster's time catches up this much with a wall clock as if it had passed. A change of leader
/// loses less, so a larger gap is a difference of clocks, which must not count against a deadline.
const SLIP_MS: u64 = 200;
/// While applications run, an entry records the time at least this often. Time that no entry has
/// recorded is lost to deadlines and bills if every replica restarts.
const RECORD_EVERY_MS: u64 = 60_000;

/// The time, as the leader's host tells it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// On the monotonic clock, from any origin.
    pub steady_ms: u64,
    pub wall_ms: u64,
    /// The state's time, plus what has elapsed since this replica applied it.
    pub elapsed_state_ms: u64,
    /// What the voters' wall clocks allow, once a majority of them has been heard.
    pub plausible: Option<Plausible>,
}

pub(super) struct ClusterClock {
    host: Now,
    /// The cluster's time less the monotonic clock's.
    offset_ms: u64,
    /// The state's time when this leader took it over, or last shifted it.
    inherited_ms: u64,
}

impl ClusterClock {
    pub(super) fn new(host: Now) -> Self {
        Self { host, offset_ms: 0, inherited_ms: 0 }
    }

    /// Each change of leader loses a few milliseconds. A wall clock that the others bear out makes
    /// those up, so that timestamps stay what clients expect.
    pub(super) fn advance_to(&mut self, host: Now) {
        self.host = host;
        if let Some(lag_ms @ ..=SLIP_MS) = self.lag_ms() {
            self.offset_ms = self.offset_ms.wrapping_add(lag_ms);
        }
    }

    /// How far the cluster's time is behind this host's wall clock, if the others bear that out.
    fn lag_ms(&self) -> Option<u64> {
        let Now { wall_ms, plausible, .. } = self.host;
        let is_borne_out = plausible?.nearest_to(wall_ms).abs_diff(wall_ms) <= TOLERANCE_MS / 2;
        is_borne_out.then(|| wall_ms.saturating_sub(self.now_ms()))
    }

    pub(super) fn steady_ms(&self) -> u64 {
        self.host.steady_ms
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.host.steady_ms.wrapping_add(self.offset_ms)
    }

    pub(super) fn has_heard_a_majority(&self) -> bool {
        self.host.plausible.is_some()
    }

    /// Counts on from the state's time. Only a leader that has applied every entry may.
    pub(super) fn take_over(&mut self, state: &State) {
        self.offset_ms = self.host.elapsed_state_ms.wrapping_sub(self.host.steady_ms);
        self.inherited_ms = state.now_ms();
        self.advance_to(self.host);
    }

    /// Counts on from this leader's own shift of the time, as of when it proposed that.
    pub(super) fn follow_shift(&mut self, state: &State, proposed_ms: u64) {
        self.offset_ms = state.now_ms().wrapping_sub(proposed_ms);
        self.inherited_ms = state.now_ms();
    }

    /// How far the cluster's time must move to be plausible, if that is beyond the tolerance.
    fn error_ms(&self) -> Option<i64> {
        let agreed_ms = self.host.plausible?.nearest_to(self.now_ms());
        let error_ms = agreed_ms.wrapping_sub(self.now_ms()).cast_signed();
        (error_ms.unsigned_abs() > TOLERANCE_MS).then_some(error_ms)
    }

    /// The command that brings the time into line with the wall clocks, if one is needed.
    ///
    /// A cluster that is not founded, or is below the level of that command, catches up by letting the
    /// time pass instead, and cannot go back.
    pub(super) fn correction(&mut self, state: &State) -> Option<Command> {
        let lag_ms = self.lag_ms().filter(|ms| (SLIP_MS + 1..=TOLERANCE_MS).contains(ms));
        let by_ms = self.error_ms().or(lag_ms.map(u64::cast_signed))?;
        let command = Command::ShiftTime { by_ms };
        if state.is_founded() && command.level() <= state.level() {
            tracing::info!(by_ms, "setting the cluster's time by the wall clocks");
            return Some(command);
        }
        self.offset_ms = self.offset_ms.wrapping_add_signed(by_ms.max(0));
        None
    }

    /// Whether an entry is needed only to record the time.
    pub(super) fn is_unrecorded(&self, state: &State) -> bool {
        state.has_live_apps() && self.now_ms() >= state.now_ms().saturating_add(RECORD_EVERY_MS)
    }

    /// Whether a deadline has come. One that a wrong clock overtook waits for the wall clocks too.
    pub(super) fn has_reached(&self, deadline_ms: u64) -> bool {
        let ahead_ms = if State::is_overtaken(deadline_ms, self.inherited_ms) {
            self.error_ms().unwrap_or(0).min(0)
        } else {
            0
        };
        deadline_ms <= self.now_ms().saturating_add_signed(ahead_ms)
    }
}
