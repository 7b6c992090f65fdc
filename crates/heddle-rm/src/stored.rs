//! What a log entry and a snapshot hold: the core's part, and the audit trail's.
//!
//! Both start with their format level, which is the first field of the core's part.

use std::io::{BufRead, BufWriter, Write};

use bytes::Bytes;
use heddle_core::Stored;
use heddle_core::command::Entry;
use heddle_core::format::{self, CodecError, Since};
use heddle_raft::SnapshotWriter;
use serde::{Deserialize, Serialize};

use crate::audit::{Note, Trail};

/// The first format level that stores the audit trail.
pub(crate) const AUDIT_LEVEL: u8 = 2;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoggedEntry {
    pub entry: Entry,
    /// Each note has the position of the proposal that it describes.
    pub notes: Since<AUDIT_LEVEL, Vec<(u32, Note)>>,
}

impl LoggedEntry {
    pub(crate) fn encode(&self) -> Result<Bytes, CodecError> {
        format::encode(self.entry.level, self).map(Bytes::from)
    }

    pub(crate) fn read(from: &mut &[u8], newest_level: u8) -> Result<Self, CodecError> {
        format::decode(format::leading_level(from, newest_level)?, from)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub stored: Stored,
    pub trail: Since<AUDIT_LEVEL, Trail>,
}

impl Snapshot {
    pub(crate) fn write(&self, to: &mut impl Write) -> Result<(), CodecError> {
        format::write(self.stored.level(), self, to)
    }

    pub(crate) fn read(from: &mut impl BufRead, newest_level: u8) -> Result<Self, CodecError> {
        format::read(format::leading_level(from.fill_buf()?, newest_level)?, from)
    }

    pub(crate) fn into_writer(self) -> SnapshotWriter {
        Box::new(move |to| {
            let mut to = BufWriter::new(to);
            self.write(&mut to)?;
            Ok(to.flush()?)
        })
    }
}
