//! Each user's share of the memory that applications may take, and the nodes' own.

use std::hash::Hash;

use heddle_core::command::Command;
use heddle_core::units::memory;
use heddle_core::{Name, Refusal, State};
use rustc_hash::FxHashMap;

/// Measuring costs a pass over applications or nodes, so refusals within this time share one.
const MEASURE_EVERY_MS: u64 = 100;
/// Exits and failed attempts gather without being charged, so no measurement is trusted for longer.
const TRUSTED_FOR_MS: u64 = 10_000;

pub(super) struct MemoryShares {
    users: Ledger<Name>,
    /// Nodes have memory apart, in one account, so that no user can keep one from joining.
    nodes: Ledger<()>,
}

impl MemoryShares {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self { users: Ledger::new(limit_bytes), nodes: Ledger::new(limit_bytes) }
    }

    /// Says that every command allowed so far has been applied.
    pub(super) fn begin_entry(&mut self) {
        self.users.unapplied.clear();
        self.nodes.unapplied.clear();
    }

    /// Charges a command to its user or to the nodes, or refuses it.
    pub(super) fn charge(
        &mut self,
        command: &Command,
        state: &State,
        now_ms: u64,
    ) -> Result<(), Refusal> {
        match (state.growth_by(command), state.growth_of_nodes_by(command)) {
            (Some((user, bytes)), _) => self.charge_user(user, bytes, state, now_ms),
            (None, 0) => Ok(()),
            (None, bytes) => self.charge_nodes(bytes, state, now_ms),
        }
    }

    fn charge_user(
        &mut self,
        user: &Name,
        bytes: usize,
        state: &State,
        now_ms: u64,
    ) -> Result<(), Refusal> {
        let measure = || state.footprints().map(|(user, bytes)| (user.clone(), bytes));
        self.users.charge(user, bytes, now_ms, measure).map_err(|Excess { wanted, share }| {
            Refusal::limit(format!(
                "the asks and launch contexts of user {user} would take {wanted} of each replica's \
                 memory, which is over that user's share of {share}: half of what other users leave \
                 of {}",
                in_words(self.users.limit_bytes)
            ))
        })
    }

    fn charge_nodes(&mut self, bytes: usize, state: &State, now_ms: u64) -> Result<(), Refusal> {
        let measure = || [((), state.footprint_of_nodes())];
        self.nodes.charge(&(), bytes, now_ms, measure).map_err(|Excess { wanted, share }| {
            Refusal::limit(format!(
                "the nodes and their attributes would take {wanted} of each replica's memory, which \
                 is over their share of {share}"
            ))
        })
    }
}

/// Upper bounds on footprints: what was last measured, and all that was allowed since. They are
/// measured again when they would lead to a refusal, so most calls cost one addition.
struct Ledger<Account> {
    limit_bytes: usize,
    held: FxHashMap<Account, usize>,
    total_bytes: usize,
    /// What the entry being made adds, which no measurement of the state shows yet.
    unapplied: FxHashMap<Account, usize>,
    measured_ms: Option<u64>,
}

/// What an account would hold, and what it may.
struct Excess {
    wanted: String,
    share: String,
}

impl<Account: Clone + Eq + Hash> Ledger<Account> {
    fn new(limit_bytes: usize) -> Self {
        let (held, unapplied) = Default::default();
        Self { limit_bytes, held, total_bytes: 0, unapplied, measured_ms: None }
    }

    fn charge<Footprints: IntoIterator<Item = (Account, usize)>>(
        &mut self,
        account: &Account,
        bytes: usize,
        now_ms: u64,
        measure: impl FnOnce() -> Footprints,
    ) -> Result<(), Excess> {
        let age_ms = self.measured_ms.map_or(u64::MAX, |at_ms| now_ms.saturating_sub(at_ms));
        if age_ms >= TRUSTED_FOR_MS
            || (age_ms >= MEASURE_EVERY_MS && self.check(account, bytes).is_err())
        {
            self.held.clone_from(&self.unapplied);
            for (account, bytes) in measure() {
                *self.held.entry(account).or_default() += bytes;
            }
            self.total_bytes = self.held.values().sum();
            self.measured_ms = Some(now_ms);
        }
        self.check(account, bytes)?;
        self.total_bytes += bytes;
        for tally in [&mut self.held, &mut self.unapplied] {
            *tally.entry(account.clone()).or_default() += bytes;
        }
        Ok(())
    }

    /// An account may hold half of what the others leave, so some is always left for the next one.
    fn check(&self, account: &Account, bytes: usize) -> Result<(), Excess> {
        let held = self.held.get(account).copied().unwrap_or(0);
        let share = self.limit_bytes.saturating_sub(self.total_bytes - held) / 2;
        match held + bytes <= share {
            true => Ok(()),
            false => Err(Excess { wanted: in_words(held + bytes), share: in_words(share) }),
        }
    }
}

fn in_words(bytes: usize) -> String {
    memory(bytes.div_ceil(1 << 20) as u64)
}
