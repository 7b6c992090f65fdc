//! Histories recorded by the release of a format level, which every later release must replay to the
//! same bytes after every entry. Otherwise replicas of two releases would diverge in silence.
//!
//! A level's `histories` file is a list of them in bincode, each a byte string of [`Event`]s, and each
//! event is followed by the CRC-32 of the snapshot after it.

use std::collections::HashSet;
use std::fs;

use heddle_core::State;
use heddle_core::format::{self, FIRST_LEVEL, NEWEST_LEVEL};
use heddle_raft::{Machine, Position};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{path, snapshot_of};
use crate::machine::Replicated;
use crate::stored::{LoggedEntry, Snapshot};

#[derive(Deserialize)]
enum Event {
    /// An entry, and the term in which it was committed.
    Entry { term: u64, bytes: Vec<u8> },
    /// The cluster was restored from a backup of its state.
    Reopen { now_ms: u64 },
}

/// Every kind of command, step and expiry of level 2, as `Debug` writes it.
const COMMANDS: &str = "Found(|Configure {|AddLabels(|RemoveLabels(|MapNodes(|PutRule(|\
    RemoveRule(|RegisterNode(|ReportNode(|UnregisterNode {|Drain {|Recommission(|NewApplication|\
    Submit {|Kill {|Move {|SetPriority {|RegisterMaster {|Allocate(|FinishMaster {|Round(|Expire(|\
    ResizeNodes(|SetLifetime {|DescribeMaster {|\
    RollKey {|RegisterNodeManager(|ReportNodeManager {|UnregisterNodeManager(|SetHostLists {|\
    ReportLogs {|ForgetGroups|\
    Activate(|Place(Placement|Reserve {|Unreserve {|Preempt(|\
    SilentNode(|SilentMaster(|UnstartedContainer(|[Lifetime(|DrainedNode(|IdleQueue(|\
    keep_containers: true|failure_validity_ms: Some";
/// The kinds that level 3 adds.
const LEVEL_3_COMMANDS: &str = "SetPolicy(|ShiftTime {|FailAttempt {|Revoke(|RollTokenSecret(|\
    Timeline(Configure(|Timeline(Settle(|SetCollectors(|RegisterConstraints {|\
    Issue {|Renew {|Cancel {|Confirm {|Reject {|KeepAlive(|Release(|\
    Succession(Expect|InheritKeys {|InheritTokens(|Inherit {|Open {|StopWaiting(|\
    Succession(Settle|HandBack|Succession(Reopen|\
    SendSignal(|ForgetSignals(|SetNodeSizes {|MapAttributes(|\
    Group(|KeepOutMasters(|TearDown(|PlaceRun(|Eviction(|UnusedIncrease(";
/// Every text that `apply` stores at level 2, and each class of an AM's exit status.
const TEXTS: &str = "cluster founded|Container released by application|\
    Container preempted by scheduler|Container expired since it was unused|\
    Container was lost when NodeManager|Container ended with node|because its worker restarted|\
    because it is unhealthy: |because it shut down|because it was decommissioned|\
    because it stopped answering|Application was killed for exceeding its lifetime|\
    The attempt failed because|was the last, and|its AM stopped answering|without finishing: oops|\
    The cluster was restored from a backup|\n[...]\n|\
    status 0 w|status 1 w|status -100|status -101|status -102|status -104|status -106|\
    status -107|status -108";
/// Each source of a node's label, and each state of a node.
const NODES: &str = "NodeMapping|HostMapping|Rule(|Reported|source: None|held: true|\
    Unhealthy|Decommissioning|Departed(Lost|Departed(Shutdown|Departed(Decommissioned";
const REFUSALS: &str = "Invalid|NotFound|Conflict|Denied|Limit|Label|Outdated";

/// The words that the histories have yet to show.
struct Unseen<'a>(Vec<&'a str>);

impl<'a> Unseen<'a> {
    fn of(words: &'a str) -> Self {
        Self(words.split_terminator('|').collect())
    }

    fn look_in(&mut self, text: impl FnOnce() -> String) {
        if !self.0.is_empty() {
            let text = text();
            self.0.retain(|word| !text.contains(word));
        }
    }
}

fn take<T: DeserializeOwned>(from: &mut &[u8]) -> T {
    format::decode(FIRST_LEVEL, from).unwrap()
}

fn reopen(machine: &Replicated, now_ms: u64) {
    let (at, snapshot) = (machine.read().at, machine.read().snapshot());
    let mut state = State::restore(snapshot.stored.clone());
    state.reopen(now_ms, now_ms.max(state.now_ms() + 1));
    let mut bytes = Vec::new();
    Snapshot { stored: state.stored().clone(), ..snapshot }.write(&mut bytes).unwrap();
    machine.restore(at, &mut &bytes[..]).unwrap();
}

/// Sixteen of these are seeded and random. The last three walk through the rules for retrying an AM,
/// and up to the bounds that `apply` enforces.
#[test]
fn level_2_replays_to_the_states_of_48d920b() {
    let repeats = replay(2, [COMMANDS, TEXTS, NODES, REFUSALS]);
    assert!(repeats > 10, "only {repeats} proposals were repeated");
}

/// These are logs of the scheduler's and the protocols' tests, chosen for the variety of their
/// entries. Texts show nothing here, since every snapshot's policy holds them all.
#[test]
fn level_3_replays_to_the_recorded_states() {
    replay(3, [&format!("{COMMANDS}|{LEVEL_3_COMMANDS}"), "", NODES, REFUSALS]);
}

/// Replays a level's histories, which must show all of the words. Returns the count of repeated requests.
fn replay(level: u8, words: [&str; 4]) -> usize {
    let histories: Vec<Vec<u8>> = take(&mut &fs::read(path(level, "histories")).unwrap()[..]);
    let [mut commands, mut texts, mut nodes, mut refusals] = words.map(Unseen::of);
    let mut repeats = 0;

    for (number, history) in histories.iter().enumerate() {
        let (machine, mut rest, mut index) = (Replicated::new(NEWEST_LEVEL), &history[..], 0);
        let mut request_ids = HashSet::new();
        while !rest.is_empty() {
            let ((event, released), mut proposals) = (take(&mut rest), Vec::new());
            match event {
                Event::Entry { term, bytes } => {
                    index += 1;
                    machine.apply(Position { term, index }, Some(&bytes)).unwrap();
                    let logged = LoggedEntry::read(&mut &bytes[..], NEWEST_LEVEL).unwrap();
                    proposals = logged.entry.proposals;
                    let results = machine.take_receipt(Position { term, index }).unwrap().results;
                    for (proposal, result) in proposals.iter().zip(results) {
                        match result {
                            Ok(_) => commands.look_in(|| format!("{:?}", proposal.command)),
                            Err(refusal) => refusals.look_in(|| format!("{:?}", refusal.kind)),
                        }
                        let id = proposal.request_id.clone();
                        repeats += usize::from(id.is_some_and(|id| !request_ids.insert(id)));
                    }
                }
                Event::Reopen { now_ms } => reopen(&machine, now_ms),
            }

            let snapshot = snapshot_of(&machine);
            assert!(
                crc32fast::hash(&snapshot) == u32::from_le_bytes(released),
                "history {number} departs from the released state at entry {index}, which holds \
                 {:#?} (nothing, if the cluster was restored after it)",
                &proposals[..proposals.len().min(8)]
            );
            texts.look_in(|| String::from_utf8_lossy(&snapshot).into());
            for node in machine.read().state.nodes() {
                nodes.look_in(|| format!("{:?} {:?}", node.label, node.state()));
            }
        }
        assert_eq!(machine.read().state.broken_invariants(), [""; 0], "history {number}");
    }

    assert_eq!([commands.0, texts.0, nodes.0, refusals.0].concat(), [""; 0], "never seen");
    repeats
}
