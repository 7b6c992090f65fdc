//! The core's state, as the state machine behind the log.

use std::io::{BufReader, BufWriter, Read, Write};

use heddle_core::command::Outcome;
use heddle_core::{Changes, Refusal, State};
use heddle_raft::{BoxError, Machine, Position, SnapshotWriter};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::codec;

/// The state, and the last entry that it reflects.
#[derive(Default)]
pub(crate) struct Applied {
    pub state: State,
    pub index: u64,
}

/// What one entry did.
pub(crate) struct Receipt {
    pub index: u64,
    pub results: Vec<Result<Outcome, Refusal>>,
    pub changes: Changes,
}

#[derive(Default)]
pub(crate) struct Replicated {
    applied: RwLock<Applied>,
    /// A leader has one entry in flight at a time, so it only ever needs the latest.
    receipt: Mutex<Option<Receipt>>,
}

impl Replicated {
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
        let entry = entry.map(codec::read).transpose()?;
        let mut applied = self.applied.write();
        applied.index = at.index;
        if let Some(entry) = entry {
            let results = applied.state.apply(at.term, entry);
            let changes = applied.state.take_changes();
            *self.receipt.lock() = Some(Receipt { index: at.index, results, changes });
        }
        Ok(())
    }

    fn snapshot(&self) -> SnapshotWriter {
        let stored = self.read().state.stored().clone();
        Box::new(move |to| {
            let mut to = BufWriter::new(to);
            codec::write(&stored, &mut to)?;
            Ok(to.flush()?)
        })
    }

    fn restore(&self, at: Position, from: &mut dyn Read) -> Result<(), BoxError> {
        let state = State::restore(codec::read(BufReader::new(from))?);
        *self.applied.write() = Applied { state, index: at.index };
        Ok(())
    }
}
