//! The core's state, as the state machine behind the log.

use std::io::{BufReader, BufWriter, Read, Write};

use heddle_core::command::Outcome;
use heddle_core::{Changes, Refusal, State};
use heddle_raft::{BoxError, Machine, Position, SnapshotWriter};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::audit::{Record, Trail};
use crate::levels::{FIRST_LEVEL, Image, LoggedEntry};
use crate::{summary, wall_ms};

/// The state, and the last entry that it reflects.
pub(crate) struct Applied {
    pub state: State,
    pub at: Position,
    pub level: u8,
    pub trail: Trail,
}

impl Applied {
    pub(crate) fn image(&self) -> Image {
        Image { level: self.level, stored: self.state.stored().clone(), trail: self.trail.clone() }
    }

    fn apply(&mut self, logged: LoggedEntry) -> Vec<Result<Outcome, Refusal>> {
        let LoggedEntry { level, entry, mut notes } = logged;
        self.level = self.level.max(level);
        // A repeat succeeds, but changes nothing.
        notes.retain(|(position, _)| {
            let proposal = entry.proposals.get(*position as usize);
            let request_id = proposal.and_then(|proposal| proposal.request_id.as_ref());
            request_id.is_none_or(|id| self.state.outcome_of(id).is_none())
        });
        let at_ms = entry.now_ms;
        let results = self.state.apply(self.at.term, entry);
        for (position, note) in notes {
            if results.get(position as usize).is_some_and(Result::is_ok) {
                self.trail.add(Record { index: self.at.index, at_ms, note });
            }
        }
        results
    }
}

/// What one entry did.
pub(crate) struct Receipt {
    pub index: u64,
    pub results: Vec<Result<Outcome, Refusal>>,
    pub changes: Changes,
}

pub(crate) struct Replicated {
    /// The newest format level that it reads.
    newest_level: u8,
    started_ms: u64,
    applied: RwLock<Applied>,
    /// A leader has one entry in flight at a time, so it only ever needs the latest.
    receipt: Mutex<Option<Receipt>>,
}

impl Replicated {
    pub(crate) fn new(newest_level: u8) -> Self {
        let (state, at, trail) = Default::default();
        let applied = Applied { state, at, level: FIRST_LEVEL, trail }.into();
        Self { newest_level, started_ms: wall_ms(), applied, receipt: Mutex::default() }
    }

    /// Holds up `apply`, so it must never be kept across an await.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Applied> {
        self.applied.read()
    }

    /// `None` if another leader's entry has been applied since.
    pub(crate) fn take_receipt(&self, index: u64) -> Option<Receipt> {
        self.receipt.lock().take_if(|receipt| receipt.index == index)
    }
}

impl Machine for Replicated {
    fn apply(&self, at: Position, entry: Option<&[u8]>) -> Result<(), BoxError> {
        let read = |mut bytes| LoggedEntry::read(&mut bytes, self.newest_level);
        let entry = entry.map(read).transpose()?;
        let mut applied = self.applied.write();
        applied.at = at;
        if let Some(entry) = entry {
            let is_replayed = entry.entry.now_ms < self.started_ms;
            let results = applied.apply(entry);
            let mut changes = applied.state.take_changes();
            // Every replica does, since a leader can die between the entry and the line.
            for app in changes.ended.drain(..).filter(|_| !is_replayed) {
                summary::log(&applied.state, &app);
            }
            *self.receipt.lock() = Some(Receipt { index: at.index, results, changes });
        }
        Ok(())
    }

    fn snapshot(&self) -> SnapshotWriter {
        self.read().image().into_writer()
    }

    fn restore(&self, at: Position, from: &mut dyn Read) -> Result<(), BoxError> {
        let image = Image::read(&mut BufReader::new(from), self.newest_level)?;
        let Image { level, stored, trail } = image;
        let state = State::restore(stored);
        *self.applied.write() = Applied { state, at, level, trail };
        Ok(())
    }
}

impl Image {
    pub(crate) fn into_writer(self) -> SnapshotWriter {
        Box::new(move |to| {
            let mut to = BufWriter::new(to);
            self.write(&mut to)?;
            Ok(to.flush()?)
        })
    }
}
