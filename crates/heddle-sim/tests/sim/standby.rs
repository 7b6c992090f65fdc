//! A planner that has followed the log, as a follower's does, and the timers of a long term.

use heddle_core::command::{Overdue, Step};
use heddle_core::model::AskKey;
use heddle_core::{Changes, LivenessMonitor, Planner, State};

use crate::support::{Cluster, node, tasks};

#[test]
fn a_planner_that_has_followed_reads_only_the_latest_changes_and_misses_none() {
    let mut c = Cluster::logged("");
    let (mut state, mut standby) = (State::default(), Planner::default());
    let follow = |c: &mut Cluster, state: &mut State, standby: &mut Planner| {
        for entry in c.take_log() {
            state.apply(entry.term, entry);
            standby.follow(&state.take_changes());
        }
    };
    (0..200).for_each(|number| c.add(node(&format!("n{number}"), 1)));
    follow(&mut c, &mut state, &mut standby);
    standby.catch_up(&state);

    c.drain("n0", None);
    c.job("bob", "default", tasks(1, 1));
    let app = c.unmanaged("ann", "default");
    c.run();
    let key = AskKey { priority: 1, request_id: 0 };
    c.allocate(app, |call| call.asks.push((key, tasks(1, 1).0))).unwrap();
    follow(&mut c, &mut state, &mut standby);

    let [warm, cold] =
        [standby, Planner::default()].map(|mut it| it.plan(&state, Changes::default(), 0));
    assert!(
        matches!(&warm.steps[..], [Step::Place(it)] if it.node == c.host("n2").key),
        "{warm:?}"
    );
    assert_eq!(warm.steps, cold.steps);
    assert!(warm.work * 10 < cold.work, "{} against {}", warm.work, cold.work);
}

#[test]
fn each_node_expires_on_time_whenever_it_registered_or_was_last_heard() {
    let mut c = Cluster::new("yarn.nm.liveness-monitor.expiry-interval-ms=10000");
    ["inherited", "heard"].into_iter().for_each(|host| c.add(node(host, 1)));
    let (mut liveness, mut expired) = (LivenessMonitor::default(), Vec::new());
    for now in (1_000..40_000).step_by(500) {
        match now {
            4_000 => c.add(node("new", 1)),
            8_000 | 16_000 => liveness.heard_from_node(c.host("heard").key, now),
            _ => {}
        }
        for overdue in liveness.overdue(c.state(), now, |_| false) {
            let Overdue::SilentNode(key) = overdue else { panic!("{overdue:?}") };
            let id = c.state().node(key).unwrap().id().clone();
            c.stop_node(&id).unwrap();
            expired.push(format!("{} {now}", id.host));
        }
    }
    assert_eq!(expired, ["inherited 11000", "new 14000", "heard 26000"]);
}
