//! The core's state, as the state machine behind the log.

use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use heddle_core::command::Outcome;
use heddle_core::format::{FIRST_LEVEL, Since};
use heddle_core::{Changes, Refusal, State};
use heddle_raft::{BoxError, Digest, Machine, Position, SnapshotWriter};
use heddle_trust::{Credentials, Revocations};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::audit::{Record, Trail};
use crate::clocks::Clocks;
use crate::digests::RecentDigests;
use crate::pauses::Pauses;
use crate::standby::StandbyPlanner;
use crate::stored::{LoggedEntry, Snapshot};
use crate::summary::Summary;

/// The state, and the last entry that it reflects.
#[derive(Default)]
pub(crate) struct Applied {
    pub state: State,
    pub at: Position,
    pub trail: Trail,
}

impl Applied {
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot { stored: self.state.copy_for_snapshot(), trail: Since(self.trail.clone()) }
    }

    pub(crate) fn apply(&mut self, at: Position, logged: LoggedEntry) -> Receipt {
        let LoggedEntry { entry, notes: Since(mut notes) } = logged;
        self.at = at;
        // A repeated request succeeds but changes nothing, so it must not be recorded twice.
        notes.retain(|(position, _)| {
            let proposal = entry.proposals.get(*position as usize);
            let request_id = proposal.and_then(|proposal| proposal.request_id.as_ref());
            request_id.is_none_or(|id| self.state.outcome_of(id).is_none())
        });
        let at_ms = entry.now_ms;
        let results = self.state.apply(at.term, entry);
        for (position, note) in notes {
            if results.get(position as usize).is_some_and(Result::is_ok) {
                self.trail.add(Record { index: at.index, at_ms, note });
            }
        }
        Receipt { at, results, changes: self.state.take_changes() }
    }
}

/// What one entry did.
pub(crate) struct Receipt {
    pub at: Position,
    pub results: Vec<Result<Outcome, Refusal>>,
    pub changes: Changes,
}

pub(crate) struct Replicated {
    /// The newest format level that this replica reads.
    pub newest_level: u8,
    /// False while the replica applies again what it had applied before it restarted.
    has_replayed: AtomicBool,
    applied: RwLock<Applied>,
    /// A copy of the state's level, so that forwarding a call need not wait for `apply`.
    level: AtomicU8,
    /// A leader has one entry in flight at a time, so it only ever needs the latest receipt.
    receipt: Mutex<Option<Receipt>>,
    pub recent_digests: Mutex<RecentDigests>,
    pub clocks: Mutex<Clocks>,
    /// The state's revocations, for this replica's connections.
    pub revocations: Revocations,
    pub pauses: Pauses,
    pub planner: StandbyPlanner,
}

impl Replicated {
    pub(crate) fn new(newest_level: u8) -> Self {
        let (has_replayed, applied, receipt, recent_digests, clocks) = Default::default();
        let level = FIRST_LEVEL.into();
        let revocations = Revocations::default();
        Self {
            newest_level,
            has_replayed,
            applied,
            level,
            receipt,
            recent_digests,
            clocks,
            revocations,
            pauses: Pauses::default(),
            planner: StandbyPlanner::default(),
        }
    }

    /// Has the revocations that are applied take effect on the connections of `credentials`.
    pub(crate) fn enforced_by(self, credentials: Option<&Credentials>) -> Self {
        let revocations = credentials.map(|it| it.revocations().clone()).unwrap_or_default();
        Self { revocations, ..self }
    }

    /// The format level in force, as far as this replica knows.
    pub(crate) fn level(&self) -> u8 {
        self.level.load(Ordering::Relaxed)
    }

    pub(crate) fn finish_replay(&self) {
        self.has_replayed.store(true, Ordering::Relaxed);
    }

    /// The guard holds up `apply`, so it must be dropped soon, and never kept across an await.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Applied> {
        self.applied.read()
    }

    /// What the entry at this position did. `None` if another has been applied since.
    pub(crate) fn take_receipt(&self, at: Position) -> Option<Receipt> {
        self.receipt.lock().take_if(|receipt| receipt.at == at)
    }

    fn apply_entry(&self, at: Position, mut bytes: &[u8]) -> Result<(), BoxError> {
        let entry = LoggedEntry::read(&mut bytes, self.newest_level)?;
        let mut applied = self.applied.write();
        let before_ms = applied.state.now_ms();
        let revoked_before = applied.state.revocations().clone();
        let mut receipt = applied.apply(at, entry);
        if !Arc::ptr_eq(&revoked_before, applied.state.revocations()) {
            self.revocations.merge(applied.state.revocations());
        }
        self.level.store(applied.state.level(), Ordering::Relaxed);
        match receipt.changes.time_shifted {
            true => self.clocks.lock().note_leap(at.term, applied.state.now_ms()),
            false => self.clocks.lock().note_entry(at.term, applied.state.now_ms()),
        }
        let applied = RwLockWriteGuard::downgrade(applied);

        let ended = std::mem::take(&mut receipt.changes.ended);
        self.planner.follow(&receipt.changes);
        *self.receipt.lock() = Some(receipt);
        if self.has_replayed.load(Ordering::Relaxed) {
            let digest = RecentDigests::due_after_entry(before_ms, &applied);
            let summaries =
                Vec::from_iter(ended.into_iter().map(|app| Summary::of(&applied.state, app)));
            drop(applied);
            self.recent_digests.lock().extend(digest);
            // Every replica logs these, since a leader can die between the entry and the line.
            summaries.iter().for_each(Summary::log);
        }
        Ok(())
    }
}

impl Machine for Replicated {
    fn apply(&self, at: Position, entry: Option<&[u8]>) -> Result<(), BoxError> {
        let Some(bytes) = entry else {
            self.applied.write().at = at;
            return Ok(());
        };
        self.pauses.apply.time(|| self.apply_entry(at, bytes))
    }

    fn snapshot(&self) -> SnapshotWriter {
        self.pauses.snapshot.time(|| self.read().snapshot()).into_writer()
    }

    fn restore(&self, at: Position, from: &mut dyn Read) -> Result<(), BoxError> {
        let Snapshot { stored, trail } =
            Snapshot::read(&mut BufReader::new(from), self.newest_level)?;
        self.level.store(stored.level(), Ordering::Relaxed);
        let restored = Applied { state: State::restore(stored), at, trail: trail.0 };
        self.clocks.lock().note_leap(at.term, restored.state.now_ms());
        self.revocations.merge(restored.state.revocations());
        // Freeing a large state takes long, so that happens after the lock is released.
        let _replaced = std::mem::replace(&mut *self.applied.write(), restored);
        self.planner.reset();
        Ok(())
    }

    fn digests(&self) -> Vec<Digest> {
        self.recent_digests.lock().to_vec()
    }
}
