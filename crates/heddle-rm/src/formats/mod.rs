//! What pins each format level: its schema, and samples that every release must read alike.
//!
//! A released level's files in `tests/formats/` are never written again. If a test of one fails, a
//! stored type or `apply` has changed, and replicas of two releases would disagree.
//! `docs/architecture.md` tells how to make such a change safely.
//!
//! The newest level's files are written by running these tests with `HEDDLE_WRITE_FORMATS=1`, for as
//! long as that level is not released.

mod calls;
mod histories;
mod sample;
mod schema;

use std::fs;

use heddle_core::DIGEST_PARTS;
use heddle_core::format::{FIRST_LEVEL, NEWEST_LEVEL, Since};
use heddle_raft::{Machine, Position};

pub(crate) use self::schema::allocation_by_edits;
use crate::audit::Note;
use crate::machine::Replicated;
use crate::stored::{AUDIT_LEVEL, LoggedEntry, Snapshot};
use crate::{Backup, BackupError};

/// The newest level that a release has written.
const RELEASED_LEVEL: u8 = 3;

fn path(level: u8, kind: &str) -> String {
    format!("{}/tests/formats/{level}.{kind}", env!("CARGO_MANIFEST_DIR"))
}

/// A level's stored file. `make` writes it first if that was asked for and is allowed.
fn pinned(level: u8, kind: &str, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let path = path(level, kind);
    let may_write = level > RELEASED_LEVEL || !fs::exists(&path).unwrap();
    if may_write && std::env::var_os("HEDDLE_WRITE_FORMATS").is_some() {
        let bytes = make();
        fs::write(&path, &bytes).unwrap();
        return bytes;
    }
    fs::read(&path).unwrap_or_else(|cause| panic!("{path}: {cause}"))
}

fn sample_log(level: u8) -> Vec<u8> {
    let encode = |(position, entry)| {
        let notes = Vec::from_iter((position == 0).then(|| (0, Note::new("ann", "founded"))));
        LoggedEntry { entry, notes: Since::if_at(level, notes) }.encode().unwrap()
    };
    pinned(level, "log", || {
        sample::record(level).into_iter().enumerate().flat_map(encode).collect()
    })
}

fn replay(log: &[u8]) -> Replicated {
    let (machine, mut rest, mut index) = (Replicated::new(NEWEST_LEVEL), log, 0);
    while !rest.is_empty() {
        let before = rest;
        let logged = LoggedEntry::read(&mut rest, NEWEST_LEVEL).unwrap();
        let bytes = &before[..before.len() - rest.len()];
        assert!(logged.encode().unwrap() == bytes, "entries are written differently");
        index += 1;
        let at = Position { term: logged.entry.term, index };
        machine.apply(at, Some(bytes)).unwrap();
        for result in machine.take_receipt(at).unwrap().results {
            result.unwrap();
        }
    }
    machine
}

fn snapshot_of(machine: &Replicated) -> Vec<u8> {
    let mut bytes = Vec::new();
    machine.snapshot()(&mut bytes).unwrap();
    bytes
}

#[test]
fn each_level_replays_to_its_snapshot_and_digests() {
    for level in FIRST_LEVEL..=NEWEST_LEVEL {
        let (replayed, restored) = (replay(&sample_log(level)), Replicated::new(NEWEST_LEVEL));
        let snapshot = pinned(level, "snapshot", || snapshot_of(&replayed));
        restored.restore(Position::default(), &mut &snapshot[..]).unwrap();
        assert_eq!(replayed.read().snapshot(), restored.read().snapshot());
        assert!(snapshot_of(&replayed) == snapshot, "snapshots are written differently");

        let digests = |machine: &Replicated| {
            let digest = |part| format!("{:x}\n", machine.read().digest(part).value);
            String::from_iter((0..DIGEST_PARTS).map(digest)).into_bytes()
        };
        let expected = pinned(level, "digests", || digests(&replayed));
        assert!(digests(&replayed) == expected && digests(&restored) == expected, "level {level}");

        let applied = restored.read();
        assert_eq!(applied.state.level(), level);
        assert_eq!(applied.trail.latest(9).len(), usize::from(level >= AUDIT_LEVEL));
        assert_eq!(applied.state.broken_invariants(), [""; 0]);
        let names: Vec<_> = applied.state.live_apps().map(|app| &*app.spec.name).collect();
        assert_eq!(names, ["holder", "claimant"]);
        assert_eq!(applied.state.finished_apps().count(), 3);
    }
}

#[test]
fn every_entry_of_a_history_changes_some_digest() {
    let (mut applied, mut seen) = (crate::machine::Applied::default(), Vec::new());
    for (entry, index) in sample::record(NEWEST_LEVEL).into_iter().zip(1..) {
        applied.apply(Position { term: 1, index }, LoggedEntry { entry, notes: Since::default() });
        // Part 0 holds the time, which every entry changes.
        seen.push(Vec::from_iter((1..DIGEST_PARTS).map(|part| applied.digest(part).value)));
    }
    // The exception is the one that only sets the policy, which is in part 0.
    assert_eq!(seen.windows(2).filter(|pair| pair[0] == pair[1]).count(), 1);
}

#[test]
fn a_newer_level_is_refused_by_name() {
    let [log, snapshot] = ["log", "snapshot"].map(|kind| fs::read(path(2, kind)).unwrap());
    let entry = LoggedEntry::read(&mut &log[..], 1).unwrap_err();
    for error in [entry, Snapshot::read(&mut &snapshot[..], 1).unwrap_err()] {
        assert_eq!(
            error.to_string(),
            "it has format 2, but this release reads only up to format 1"
        );
    }
}

#[test]
fn a_backup_opens_whole_and_any_damage_is_noticed() {
    let bytes = fs::read(path(2, "backup")).unwrap();
    let backup = Backup::decode(&bytes).unwrap();
    assert_eq!((&*backup.origin.cluster, backup.state().live_apps().count()), ("sample", 2));
    assert!(backup.encode() == bytes, "backups are written differently");
    for position in (8..bytes.len()).step_by(97) {
        let mut flipped = bytes.clone();
        flipped[position] ^= 4;
        assert!(matches!(Backup::decode(&flipped), Err(BackupError::Damaged)));
        assert!(matches!(Backup::decode(&bytes[..position]), Err(BackupError::Damaged)));
    }
}
