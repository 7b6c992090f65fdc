//! Stored samples of each format, which every release must read to the same state.
//!
//! A sample is never written again. If this fails, a stored type has changed, or `apply` has, and
//! replicas of two releases would disagree: undo that, or add a format and a migration.

mod sample;

use std::fs::{self, File};
use std::io::Write;

use heddle_core::State;
use heddle_core::command::Entry;

use crate::codec;

fn path(format: u8, kind: &str) -> String {
    format!("{}/tests/formats/{format}.{kind}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn format_1_replays_to_its_snapshot() {
    let [log, snapshot] = ["log", "snapshot"].map(|kind| fs::read(path(1, kind)).unwrap());
    let (mut state, mut rest, mut again) = (State::default(), &log[..], Vec::new());
    while !rest.is_empty() {
        let entry: Entry = codec::read(&mut rest).unwrap();
        again.extend(codec::encode(&entry));
        for result in state.apply(entry.term, entry) {
            result.unwrap();
        }
    }
    assert!(again == log, "entries are written differently");
    assert_eq!(*state.stored(), *State::restore(codec::read(&snapshot[..]).unwrap()).stored());
    assert!(codec::encode(state.stored()) == snapshot, "snapshots are written differently");
}

#[test]
fn format_1_restores_to_a_sound_state() {
    let state = State::restore(codec::read(File::open(path(1, "snapshot")).unwrap()).unwrap());
    assert_eq!(state.audit(), [""; 0]);
    let names: Vec<_> = state.live_apps().map(|app| &*app.spec.name).collect();
    assert_eq!(names, ["holder", "claimant"]);
    assert_eq!(state.finished_apps().count(), 3);
}

#[test]
#[ignore = "writes the samples of a new format"]
fn write_samples() {
    let (log, state) = sample::record();
    let write = |kind: &str, bytes: &[u8]| {
        File::create_new(path(codec::FORMAT, kind)).unwrap().write_all(bytes).unwrap();
    };
    write("log", &log.iter().flat_map(codec::encode).collect::<Vec<_>>());
    write("snapshot", &codec::encode(state.stored()));
}
