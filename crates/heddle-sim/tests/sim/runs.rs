//! Large rounds: a run of placements is checked again as each of them would be, and partitions take turns.

use heddle_core::command::{Command, Entry, Run, Step};
use heddle_core::format::{NEWEST_LEVEL, Needs};
use heddle_core::model::AskKey;
use heddle_core::{AppId, Changes, Partition, Planner, State, bounds};

use crate::support::{Cluster, Want, node, tasks};

const KEY: AskKey = AskKey { priority: 1, request_id: 0 };

/// An application whose ask has not been planned for, among nodes of 4 GB.
fn asking(want: Want) -> (Cluster, AppId) {
    let mut c = Cluster::new("");
    ["a", "b", "draining"].into_iter().for_each(|host| c.add(node(host, 4)));
    c.add_in("x", node("labelled", 4));
    c.drain("draining", None);
    let app = c.unmanaged("ann", "default");
    c.allocate(app, |call| call.asks.push((KEY, want.0))).unwrap();
    (c, app)
}

/// The hosts of the application's containers after a run over `hosts`.
fn after_run(want: Want, hosts: &[&str], forge: impl FnOnce(&mut Run)) -> Vec<String> {
    let (c, app) = asking(want);
    let (attempt, nodes) = (&c.app(app).attempt, hosts.iter().map(|it| c.host(it).key).collect());
    let size = attempt.asks[&KEY].size;
    let mut run =
        Run { attempt: attempt.id(), key: KEY, size, partition: Partition::DEFAULT, nodes };
    forge(&mut run);

    let mut state = State::clone(c.state());
    let steps = vec![Step::Activate(attempt.id()), Step::PlaceRun(run, Needs)];
    apply(&mut state, Command::Round(steps));
    assert_eq!(state.broken_invariants(), [""; 0]);
    let containers = state.app(app).unwrap().containers.values();
    containers.map(|it| state.node(it.node).unwrap().host().to_string()).collect()
}

#[test]
fn it_skips_the_nodes_that_do_not_suit_or_have_filled() {
    let hosts = ["a", "draining", "a", "labelled", "a", "b"];
    assert_eq!(after_run(tasks(9, 2), &hosts, |_| {}), ["a", "a", "b"]);
}

#[test]
fn it_stops_when_the_ask_is_met() {
    assert_eq!(after_run(tasks(3, 1), &["a", "b", "a", "b"], |_| {}), ["a", "b", "a"]);
}

#[test]
fn it_does_nothing_for_an_ask_that_has_changed() {
    let forgeries: [fn(&mut Run); 3] = [
        |run| run.size = run.size.times(2),
        |run| run.attempt.number += 1,
        |run| run.key.priority += 1,
    ];
    for forge in forgeries {
        assert_eq!(after_run(tasks(2, 1), &["a", "b"], forge), [""; 0]);
    }
    assert_eq!(after_run(tasks(2, 1).near(&["a"]), &["a", "b"], |_| {}), [""; 0]);
}

#[test]
fn it_follows_a_reservation_for_another_ask_in_the_same_round() {
    let mut c = Cluster::new("");
    ["a", "b"].into_iter().for_each(|host| c.add(node(host, 8)));
    c.job("bob", "default", tasks(2, 4));
    let app = c.unmanaged("ann", "default");
    let asks = [(KEY, tasks(1, 5).0), (AskKey { priority: 2, ..KEY }, tasks(3, 1).0)];
    c.allocate(app, |call| call.asks.extend(asks)).unwrap();

    let mut state = State::clone(c.state());
    let steps = Planner::default().plan(&state, Changes::default(), 0).steps;
    let round = state.round_of(steps);
    let Command::Round(steps) = &round else { unreachable!() };
    assert!(matches!(steps[..], [.., Step::Reserve { .. }, Step::PlaceRun(..)]), "{steps:?}");
    apply(&mut state, round);
    assert_eq!(state.app(app).unwrap().containers.len(), 3);
    assert_eq!(state.broken_invariants(), [""; 0]);
}

#[test]
fn partitions_take_turns_when_each_could_fill_a_round() {
    let mut c = Cluster::new("");
    let labels = ["", "x", "y"];
    for (label, host) in labels.into_iter().zip(["a", "b", "c"]) {
        let mut large = node(host, 20_000);
        large.capacity.vcores = 20_000;
        if label.is_empty() { c.add(large) } else { c.add_in(label, large) }
    }
    let apps = labels.map(|_| c.unmanaged("ann", "default"));
    for (app, label) in apps.into_iter().zip(labels) {
        c.allocate(app, |call| call.asks.push((KEY, tasks(20_000, 1).on(label).0))).unwrap();
    }

    let (mut state, mut planner) = (State::clone(c.state()), Planner::default());
    let held = |state: &State| apps.map(|app| state.app(app).unwrap().containers.len());
    for _ in 0..2 {
        let before = held(&state);
        for _ in labels {
            let changes = state.take_changes();
            let round = state.round_of(planner.plan(&state, changes, 0).steps);
            apply(&mut state, round);
        }
        assert_eq!(held(&state), before.map(|count| count + bounds::STEPS_PER_ROUND));
    }
}

fn apply(state: &mut State, command: Command) {
    let proposals = vec![command.into()];
    state.apply(0, Entry { level: NEWEST_LEVEL, term: 0, now_ms: 0, proposals });
}
