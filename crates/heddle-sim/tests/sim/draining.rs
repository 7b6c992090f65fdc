//! Nodes that drain, fail or vanish, and what AMs hear of it.

use heddle_core::model::{Departure, NodeState, exit_status};
use heddle_core::request::Request;
use heddle_core::{AppId, RefusalKind};

use crate::support::*;

const DECOMMISSIONED: NodeState = NodeState::Departed(Departure::Decommissioned);

/// An application with one task on n1, and an idle n2.
fn one_task(config: &str) -> (Cluster, AppId) {
    let mut c = Cluster::new(config);
    c.add(node("n1", 4));
    let app = c.job("ann", "default", tasks(1, 1));
    c.add(node("n2", 4));
    (c, app)
}

fn states_heard(c: &Cluster, app: AppId) -> Vec<NodeState> {
    c.received(app).unwrap().node_updates.iter().map(|update| update.state).collect()
}

fn exits_heard(c: &Cluster, app: AppId) -> Vec<i32> {
    c.received(app).unwrap().exited.iter().map(|exit| exit.status).collect()
}

#[test]
fn an_unused_node_is_decommissioned_without_waiting() {
    let (mut c, _) = one_task("");
    c.drain("n2", None);
    c.wait_ms(500);
    assert_eq!(c.state_of("n2"), DECOMMISSIONED);
}

#[test]
fn a_drain_waits_for_containers_and_then_for_their_shuffle_data() {
    let (mut c, app) = one_task("");
    c.drain("n1", None);
    c.wait_ms(10_000);
    c.complete(app, 1);
    c.change_leader();
    c.wait_ms(10_000);
    assert_eq!(c.state_of("n1"), NodeState::Decommissioning);
    c.end(app);
    c.wait_ms(500);
    assert_eq!(c.state_of("n1"), DECOMMISSIONED);
}

#[test]
fn a_drain_without_a_timeout_takes_the_configured_one() {
    let (mut c, app) = one_task("rm.nodemanager-graceful-decommission-timeout-secs=20");
    c.drain("n1", None);
    c.wait_ms(19_500);
    assert_eq!(c.count(app), 1);
    c.wait_ms(500);
    assert_eq!(exits_heard(&c, app), [exit_status::ABORTED]);
}

#[test]
fn a_draining_node_offers_only_what_is_in_use() {
    let (mut c, app) = one_task("");
    c.drain("n1", None);
    assert_eq!(c.guaranteed_gb("root", ""), 5);
    c.ask(app, 1, tasks(99, 1));
    assert_eq!(c.hosts(app), ["n1", "n2", "n2", "n2", "n2"]);
}

#[test]
fn a_recommissioned_node_takes_work_again() {
    let (mut c, app) = one_task("");
    c.drain("n1", Some(5_000));
    c.ask(app, 1, tasks(99, 1));
    c.send(Request::Recommission(vec!["n1".parse().unwrap()]));
    c.wait_ms(10_000);
    assert_eq!(c.count(app), 8);
    assert_eq!(states_heard(&c, app), [NodeState::Decommissioning, NodeState::Running]);
}

#[test]
fn restarting_does_not_get_a_node_out_of_a_drain() {
    let (mut c, _) = one_task("");
    c.drain("n1", None);
    c.add(node("n1", 4));
    assert_eq!(c.state_of("n1"), NodeState::Decommissioning);
    c.drain("n1", Some(0));
    assert_eq!(c.start_node(node("n1", 4)).unwrap_err().kind, RefusalKind::Denied);
    c.send(Request::Recommission(vec!["n1".parse().unwrap()]));
    c.add(node("n1", 4));
    assert_eq!(c.state_of("n1"), NodeState::Running);
}

#[test]
fn an_unhealthy_node_loses_its_containers_until_it_recovers() {
    let (mut c, app) = one_task("");
    c.report_health(&id("n1"), "disk full").unwrap();
    c.run();
    assert_eq!((exits_heard(&c, app), c.guaranteed_gb("root", "")), (vec![-100], 4));
    c.report_health(&id("n1"), "").unwrap();
    c.ask(app, 1, tasks(99, 1));
    assert_eq!(c.count(app), 8);
    assert_eq!(states_heard(&c, app), [NodeState::Unhealthy, NodeState::Running]);
}

#[test]
fn a_draining_node_keeps_its_containers_while_unhealthy_unless_it_is_recommissioned() {
    let (mut c, app) = one_task("");
    c.drain("n1", None);
    c.report_health(&id("n1"), "disk full").unwrap();
    c.run();
    assert_eq!((c.count(app), c.state_of("n1")), (1, NodeState::Decommissioning));
    c.send(Request::Recommission(vec!["n1".parse().unwrap()]));
    assert_eq!((exits_heard(&c, app), c.state_of("n1")), (vec![-100], NodeState::Unhealthy));
}

#[test]
fn a_new_leader_gives_a_silent_node_its_whole_expiry_again() {
    let (mut c, app) = one_task("yarn.nm.liveness-monitor.expiry-interval-ms=10000");
    c.crash_node(&id("n1")).unwrap();
    c.wait_ms(9_000);
    c.change_leader();
    c.wait_ms(10_000);
    assert_eq!(c.state_of("n1"), NodeState::Running);
    c.wait_ms(500);
    assert_eq!(states_heard(&c, app), [NodeState::Departed(Departure::Lost)]);
    assert_eq!(exits_heard(&c, app), [exit_status::ABORTED]);
}

#[test]
fn news_that_one_leader_did_not_deliver_comes_once_from_the_next() {
    let (mut c, app) = one_task("");
    c.request(Request::Drain { targets: vec!["n2".parse().unwrap()], timeout_ms: None }).unwrap();
    c.report_health(&id("n1"), "disk full").unwrap();
    assert_eq!(states_heard(&c, app), []);
    for _ in 0..2 {
        c.change_leader();
        c.allocate(app, |_| {}).unwrap();
        assert_eq!(states_heard(&c, app), [NodeState::Decommissioning, NodeState::Unhealthy]);
        assert_eq!(exits_heard(&c, app), [exit_status::ABORTED]);
    }
}

#[test]
fn a_grant_that_is_lost_before_its_am_hears_of_it_is_made_again() {
    let mut c = Cluster::new("");
    let app = c.job("ann", "default", tasks(1, 1));
    c.hang_master(app);
    c.add(node("n1", 4));
    c.add(node("n2", 4));
    assert_eq!(c.hosts(app), ["n1"]);
    c.stop_node(&id("n1")).unwrap();
    c.run();
    assert_eq!(c.hosts(app), ["n2"]);
}

#[test]
fn a_lost_grant_does_not_revive_an_ask_that_was_withdrawn() {
    let mut c = Cluster::new("");
    c.add(node("n0", 1));
    let app = c.unmanaged("ann", "default");
    c.ask(app, 1, tasks(2, 1));
    c.start_node(node("n1", 1)).unwrap();
    // A late poll takes the response id, so the withdrawal counts as its repeat and collects nothing.
    let (mut response_id, key) = (0, *c.app(app).attempt.asks.keys().next().unwrap());
    c.stop_node(&id("n1")).unwrap();
    c.allocate(app, |call| response_id = call.response_id).unwrap();
    c.start_node(node("n2", 1)).unwrap();
    c.allocate(app, |call| {
        call.response_id = response_id;
        call.asks.push((key, tasks(0, 1).0));
    })
    .unwrap();
    assert_eq!(c.hosts(app), ["n0", "n2"]);
    c.stop_node(&id("n2")).unwrap();
    assert_eq!(c.app(app).attempt.waiting().count(), 0);
}

#[test]
fn relabelling_a_draining_node_frees_the_limits_that_its_containers_filled() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-capacity=50"));
    c.label("x");
    c.add(node("n1", 8));
    let app = c.job("ann", "a", tasks(6, 1));
    c.drain("n1", None);
    c.add(node("n2", 4));
    assert_eq!(c.count(app), 4);
    c.map("n1", "x");
    assert_eq!(c.count(app), 6);
}
