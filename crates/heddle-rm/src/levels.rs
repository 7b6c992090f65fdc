//! The layout of entries and snapshots at each format level.
//!
//! | Level | An entry | A snapshot |
//! |---|---|---|
//! | 1 | The core's entry | The core's state |
//! | 2 | Also notes for the audit trail | Also the trail |
//!
//! A cluster is at the level of the newest entry in its log, and writes everything at that level.
//! So until an operator raises it, an earlier release can read all that a later one writes.

use std::io::{Read, Write};

use bytes::Bytes;
use heddle_core::Stored;
use heddle_core::command::Entry;

use crate::audit::{Note, Trail};
use crate::codec::{self, CodecError};

/// The newest format level that this release reads and writes.
pub const NEWEST_LEVEL: u8 = 2;
pub(crate) const FIRST_LEVEL: u8 = 1;
pub(crate) const AUDIT_LEVEL: u8 = 2;

#[derive(Debug, PartialEq)]
pub(crate) struct LoggedEntry {
    pub level: u8,
    pub entry: Entry,
    /// Each with the position of the proposal that it is about.
    pub notes: Vec<(u32, Note)>,
}

impl LoggedEntry {
    pub(crate) fn encode(&self) -> Bytes {
        let Self { level, entry, notes } = self;
        match *level {
            ..AUDIT_LEVEL => codec::to_bytes(&(level, entry)),
            AUDIT_LEVEL.. => codec::to_bytes(&(level, entry, notes)),
        }
    }

    pub(crate) fn read(from: &mut &[u8], newest: u8) -> Result<Self, CodecError> {
        let level = codec::take_format(from, newest)?;
        let entry = codec::take_from_slice(from)?;
        let notes = if level >= AUDIT_LEVEL { codec::take(from)? } else { Vec::new() };
        Ok(Self { level, entry, notes })
    }
}

/// All that a snapshot holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub level: u8,
    pub stored: Stored,
    pub trail: Trail,
}

impl Image {
    pub(crate) fn write(&self, to: &mut dyn Write) -> Result<(), CodecError> {
        let Self { level, stored, trail } = self;
        match *level {
            ..AUDIT_LEVEL => codec::put(&(level, stored), to),
            AUDIT_LEVEL.. => codec::put(&(level, stored, trail), to),
        }
    }

    pub(crate) fn read(from: &mut impl Read, newest: u8) -> Result<Self, CodecError> {
        let level = codec::take_format(from, newest)?;
        let stored = codec::take(from)?;
        let trail = if level >= AUDIT_LEVEL { codec::take(from)? } else { Trail::default() };
        Ok(Self { level, stored, trail })
    }
}
