//! Each user's share of the memory that applications may take, and the nodes' own.

use std::mem::discriminant;

use heddle_core::command::Command;
use heddle_core::units::memory;
use heddle_core::{Name, Refusal, State};
use rustc_hash::FxHashMap;

/// Measuring costs a pass over applications or nodes, so refusals within this time share one.
const MEASURE_EVERY_MS: u64 = 100;
/// Exits and failed attempts gather without being charged, so no measurement is trusted for longer.
const TRUSTED_FOR_MS: u64 = 10_000;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Account {
    User(Name),
    /// Nodes have memory apart, so that no user can keep one from joining.
    Nodes,
}

/// Upper bounds on footprints: what was last measured, and all that was allowed since. They are
/// measured again when they would lead to a refusal, so most calls cost one addition.
pub(super) struct MemoryShares {
    limit_bytes: usize,
    held: FxHashMap<Account, usize>,
    total_bytes: usize,
    /// What the entry being made adds, which no measurement of the state shows yet.
    unapplied: FxHashMap<Account, usize>,
    /// When the users' footprints were last measured, and when the nodes'.
    measured_ms: [Option<u64>; 2],
}

impl MemoryShares {
    pub(super) fn new(limit_bytes: usize) -> Self {
        let (held, unapplied) = Default::default();
        Self { limit_bytes, held, total_bytes: 0, unapplied, measured_ms: [None; 2] }
    }

    /// Says that every command allowed so far has been applied.
    pub(super) fn begin_entry(&mut self) {
        self.unapplied.clear();
    }

    /// Charges a command to its user or to the nodes, or refuses it.
    pub(super) fn charge(
        &mut self,
        command: &Command,
        state: &State,
        now_ms: u64,
    ) -> Result<(), Refusal> {
        let (account, bytes) = match (state.growth_by(command), state.growth_of_nodes_by(command)) {
            (Some((user, bytes)), _) => (Account::User(user.clone()), bytes),
            (None, 0) => return Ok(()),
            (None, bytes) => (Account::Nodes, bytes),
        };
        let kind = usize::from(account == Account::Nodes);
        let age_ms = self.measured_ms[kind].map_or(u64::MAX, |at_ms| now_ms.saturating_sub(at_ms));
        if age_ms >= TRUSTED_FOR_MS
            || (age_ms >= MEASURE_EVERY_MS && self.check(&account, bytes).is_err())
        {
            self.measure_all_like(&account, state);
            self.measured_ms[kind] = Some(now_ms);
        }
        self.check(&account, bytes)?;
        self.total_bytes += bytes;
        for tally in [&mut self.held, &mut self.unapplied] {
            *tally.entry(account.clone()).or_default() += bytes;
        }
        Ok(())
    }

    /// A user may hold half of what the others leave, so some is always left for the next one.
    fn check(&self, account: &Account, bytes: usize) -> Result<(), Refusal> {
        let held_by = |account| self.held.get(account).copied().unwrap_or(0);
        let held = held_by(account);
        let others = match account {
            Account::User(_) => self.total_bytes - held - held_by(&Account::Nodes),
            Account::Nodes => 0,
        };
        let share = self.limit_bytes.saturating_sub(others) / 2;
        if held + bytes <= share {
            return Ok(());
        }
        let [wanted, share, limit] =
            [held + bytes, share, self.limit_bytes].map(|it| memory(it.div_ceil(1 << 20) as u64));
        Err(Refusal::limit(match account {
            Account::User(user) => format!(
                "the asks and launch contexts of user {user} would take {wanted} of each replica's \
                 memory, which is over that user's share of {share}: half of what other users leave \
                 of {limit}"
            ),
            Account::Nodes => format!(
                "the nodes and their attributes would take {wanted} of each replica's memory, which \
                 is over their share of {share}"
            ),
        }))
    }

    /// Measures every user, or the nodes. Neither's share depends on the other.
    fn measure_all_like(&mut self, like: &Account, state: &State) {
        let is_like = |account: &Account| discriminant(account) == discriminant(like);
        self.held.retain(|account, _| !is_like(account));
        let unapplied = self.unapplied.iter().filter(|(account, _)| is_like(account));
        self.held.extend(unapplied.map(|(account, bytes)| (account.clone(), *bytes)));
        let mut add = |account, bytes| *self.held.entry(account).or_default() += bytes;
        match like {
            Account::Nodes => add(Account::Nodes, state.footprint_of_nodes()),
            Account::User(_) => {
                state.footprints().for_each(|(user, bytes)| add(Account::User(user.clone()), bytes))
            }
        }
        self.total_bytes = self.held.values().sum();
    }
}
