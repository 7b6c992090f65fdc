//! Taking containers back to restore a guarantee.

use heddle_core::AppId;
use heddle_core::model::{AppState, exit_status};

use crate::support::*;

/// With no tolerance, so that guarantees are restored in full.
fn cluster(config: &str) -> Cluster {
    Cluster::new(&format!(
        "{HALVES} {PREEMPTION} rm.monitor.capacity.preemption.max_ignored_over_capacity=0; {config}"
    ))
}

/// Queue b has filled two nodes of 4 GB and wants more.
fn filled(config: &str) -> (Cluster, AppId) {
    let mut c = cluster(config);
    c.add(node("n1", 4));
    c.add(node("n2", 4));
    let hog = c.job("bob", "b", tasks(99, 1));
    (c, hog)
}

fn preempted(c: &Cluster, app: AppId) -> usize {
    let exits = &c.received(app).unwrap().exited;
    exits.iter().filter(|exit| exit.status == exit_status::PREEMPTED).count()
}

fn warned(c: &Cluster, app: AppId) -> usize {
    c.received(app).unwrap().preemption_warnings.len()
}

#[test]
fn a_guarantee_is_restored_and_no_more() {
    let (mut c, hog) = filled("");
    let starved = c.job("ann", "a", tasks(99, 1));
    c.settle().unwrap();
    assert_eq!([c.count(starved), c.count(hog), preempted(&c, hog)], [4, 4, 4]);
}

#[test]
fn nothing_is_taken_while_it_is_off_or_from_a_queue_that_is_spared() {
    for config in ["rm.scheduler.monitor.enable=false", "root.b.disable_preemption=true"] {
        let (mut c, hog) = filled(config);
        c.job("ann", "a", tasks(1, 1));
        c.wait_ms(60_000);
        assert_eq!([c.count(hog), warned(&c, hog)], [8, 0], "{config}");
    }
}

#[test]
fn observing_names_the_victim_and_touches_nothing() {
    let (mut c, hog) = filled("rm.monitor.capacity.preemption.observe_only=true");
    c.job("ann", "a", tasks(1, 1));
    c.wait_ms(60_000);
    assert_eq!(c.would_preempt(), &c.task_ids(hog)[7..]);
    assert_eq!([c.count(hog), warned(&c, hog)], [8, 0]);
}

#[test]
fn a_queue_that_is_barely_over_is_left_alone() {
    let mut c = Cluster::new(&format!("{HALVES} {PREEMPTION}"));
    c.add(node("n1", 40));
    let hog = c.job("bob", "b", tasks(22, 1));
    let starved = c.job("ann", "a", tasks(99, 1));
    c.wait_ms(60_000);
    assert_eq!([c.count(hog), c.count(starved)], [22, 18]);
}

#[test]
fn the_newest_container_is_warned_and_killed_fifteen_seconds_later_under_any_leader() {
    let (mut c, hog) = filled("");
    let newest = c.task_ids(hog)[7];
    let starved = c.job("ann", "a", tasks(1, 1));
    c.wait_ms(3_000);
    assert_eq!(c.received(hog).unwrap().preemption_warnings, [newest]);
    c.change_leader();
    c.wait_ms(14_999);
    assert_eq!([c.count(starved), warned(&c, hog)], [0, 1]);
    c.wait_ms(1);
    assert_eq!([c.count(starved), warned(&c, hog)], [1, 0]);
    assert_eq!(c.received(hog).unwrap().exited[0].container, newest);
}

#[test]
fn a_warning_is_lifted_once_the_ask_is_withdrawn_or_met_elsewhere() {
    let changes: [fn(&mut Cluster, AppId, AppId); 3] = [
        |c, starved, _| c.ask(starved, 1, tasks(0, 1)),
        |c, _, _| c.add(node("n3", 1)),
        |c, _, hog| c.complete(hog, 1),
    ];
    for change in changes {
        let (mut c, hog) = filled("");
        let starved = c.job("ann", "a", tasks(1, 1));
        c.wait_ms(3_000);
        assert_eq!(warned(&c, hog), 1);
        change(&mut c, starved, hog);
        assert_eq!(warned(&c, hog), 0);
        c.wait_ms(60_000);
        assert_eq!(preempted(&c, hog), 0);
    }
}

#[test]
fn a_warning_is_lifted_once_the_victims_queue_is_spared_or_entitled_to_it() {
    for change in ["root.b.disable_preemption=true", "root.a.capacity=0; root.b.capacity=100"] {
        let (mut c, hog) = filled("");
        c.job("ann", "a", tasks(1, 1));
        c.wait_ms(3_000);
        assert_eq!(warned(&c, hog), 1);
        c.set(change);
        c.wait_ms(60_000);
        assert_eq!([preempted(&c, hog), warned(&c, hog)], [0, 0], "{change}");
    }
}

#[test]
fn a_victim_is_spared_if_its_queue_shrinks_to_its_guarantee_meanwhile() {
    let mut c = cluster("");
    c.add(node("n1", 4));
    let hog = c.job("bob", "b", tasks(4, 1));
    c.add(node("n2", 4));
    let other = c.job("bob", "b", tasks(4, 1));
    c.job("ann", "a", tasks(1, 1).only_at(&["n1"]));
    c.wait_ms(3_000);
    assert_eq!(warned(&c, hog), 1);
    c.end(other);
    c.wait_ms(60_000);
    assert_eq!(c.count(hog), 4);
}

#[test]
fn victims_come_from_one_node_and_the_room_is_held_for_the_large_ask() {
    let (mut c, hog) = filled("");
    let starved = c.job("ann", "a", tasks(1, 4));
    c.settle().unwrap();
    assert_eq!([c.count(starved), preempted(&c, hog)], [1, 4]);
}

#[test]
fn nothing_is_killed_for_an_ask_that_would_still_not_be_placed() {
    let hopeless = [
        ("too large for a node", "root.a.capacity=75; root.b.capacity=25", tasks(1, 5)),
        ("over the guarantee", "root.a.capacity=25; root.b.capacity=75", tasks(1, 3)),
        ("confined to an absent host", "", tasks(1, 1).only_at(&["absent"])),
    ];
    for (why, config, want) in hopeless {
        let (mut c, hog) = filled(config);
        c.job("ann", "a", want);
        c.wait_ms(60_000);
        assert_eq!([preempted(&c, hog), warned(&c, hog)], [0, 0], "{why}");
    }
}

#[test]
fn nothing_is_killed_for_a_user_who_is_over_the_user_limit() {
    let (mut c, hog) = filled("root.a.user-limit-factor=0.25");
    let starved = c.job("ann", "a", tasks(99, 1));
    c.settle().unwrap();
    assert_eq!([c.count(starved), preempted(&c, hog)], [2, 2]);
}

#[test]
fn the_least_important_application_loses_first() {
    let mut c = cluster("yarn.cluster.max-application-priority=1");
    c.add(node("n1", 8));
    let old = c.job("bob", "b", tasks(4, 1));
    let urgent = c.try_submit("bob", "b", |app| app.priority = Some(1)).unwrap();
    c.ask(urgent, 1, tasks(4, 1));
    c.job("ann", "a", tasks(2, 1));
    c.settle().unwrap();
    assert_eq!([c.count(old), c.count(urgent)], [2, 4]);
}

#[test]
fn ams_go_last_and_do_not_use_up_an_attempt() {
    let mut c = cluster("rm.am.max-attempts=2; root.b.maximum-am-resource-percent=2");
    c.add(node("n1", 8));
    let old = c.managed("bob", "b", am(3));
    c.ask(old, 1, tasks(2, 1));
    let new = c.managed("bob", "b", am(3));
    // This leaves it one attempt.
    let (first_master, _) = c.app(new).attempt.record.master.clone().unwrap();
    c.exit(first_master, 1).unwrap();
    c.run();
    let starved = c.job("ann", "a", tasks(2, 1));
    c.settle().unwrap();
    assert_eq!((c.count(old), c.app(new).state()), (0, AppState::Running));
    c.ask(starved, 1, tasks(1, 2));
    c.settle().unwrap();
    assert_eq!((c.count(starved), c.app(new).state()), (3, AppState::Accepted));
}

#[test]
fn borrowed_containers_go_first_even_from_a_queue_within_its_guarantee() {
    let mut c =
        cluster("root.queues=a,b,c; root.a.capacity=25; root.b.capacity=25; root.c.capacity=50");
    c.lender("x");
    c.add_in("x", node("n1", 8));
    let borrower = c.job("cat", "c", tasks(2, 1));
    let hog = c.job("bob", "b", tasks(6, 1).on("x"));
    let starved = c.job("ann", "a", tasks(2, 1).on("x"));
    c.settle().unwrap();
    assert_eq!([borrower, hog, starved].map(|app| c.count(app)), [0, 6, 2]);
}

#[test]
fn each_partition_is_judged_by_itself() {
    let mut c = cluster("");
    c.add_in("x", node("n1", 4));
    c.add_in("y", node("n2", 4));
    let hog = c.job("bob", "b", tasks(4, 1).on("x"));
    c.ask(hog, 2, tasks(4, 1).on("y"));
    c.job("ann", "a", tasks(99, 1).on("y"));
    c.settle().unwrap();
    assert_eq!([c.used_gb("b", "x"), c.used_gb("b", "y"), c.used_gb("a", "y")], [4, 2, 2]);
}

#[test]
fn an_any_of_ask_preempts_where_it_prefers_to_run_and_only_once() {
    let mut c = cluster("");
    c.add_in("x", node("n1", 4));
    c.add_in("y", node("n2", 4));
    let hog = c.job("bob", "b", tasks(8, 1).on("x|y"));
    let starved = c.job("ann", "a", tasks(1, 1).on("y|x"));
    c.settle().unwrap();
    assert_eq!((c.hosts(starved), preempted(&c, hog)), (vec!["n2"], 1));
}

#[test]
fn nothing_is_killed_for_an_any_of_ask_that_has_room_elsewhere() {
    let mut c = cluster("");
    c.add_in("x", node("n1", 4));
    c.add_in("y", node("n2", 4));
    let hog = c.job("bob", "b", tasks(4, 1).on("x"));
    let app = c.unmanaged("ann", "a");
    // A cycle is now due, and comes before the round that would place the ask.
    c.wait_ms(60_000);
    c.ask(app, 1, tasks(1, 1).on("x|y"));
    assert_eq!((c.hosts(app), warned(&c, hog)), (vec!["n2"], 0));
}

#[test]
fn only_containers_that_hold_the_lacking_resource_are_taken() {
    let mut c = cluster(DOMINANT);
    c.add(gpu_node("n1", 32, 4));
    let gpus = c.job("bob", "b", tasks(4, 1).gpus(1));
    let plain = c.job("bob", "b", tasks(4, 1));
    let starved = c.job("ann", "a", tasks(9, 1).gpus(1));
    c.settle().unwrap();
    assert_eq!([gpus, plain, starved].map(|app| c.count(app)), [2, 4, 2]);
}

#[test]
fn a_parent_within_its_guarantee_shields_its_children() {
    let mut c = cluster(
        "root.queues=a,b,c; root.a.capacity=25; root.b.capacity=50; root.c.capacity=25;
         root.b.queues=b1,b2; root.b.b1.capacity=25; root.b.b2.capacity=75",
    );
    c.add(node("n1", 8));
    let outsider = c.job("cat", "c", tasks(4, 1));
    let child = c.job("bob", "b1", tasks(4, 1));
    c.job("ann", "a", tasks(2, 1));
    c.settle().unwrap();
    assert_eq!([c.count(outsider), c.count(child)], [2, 4]);
}

#[test]
fn a_sibling_is_preempted_when_only_the_parents_maximum_is_in_the_way() {
    let mut c = cluster(
        "root.a.maximum-capacity=50; root.a.queues=a1,a2;
         root.a.a1.capacity=50; root.a.a2.capacity=50",
    );
    c.add(node("n1", 8));
    let hog = c.job("bob", "a1", tasks(99, 1));
    let starved = c.job("ann", "a2", tasks(99, 1));
    c.settle().unwrap();
    assert_eq!([c.count(hog), c.count(starved)], [2, 2]);
}

#[test]
fn a_reservation_beyond_a_guarantee_gives_way_with_nothing_killed() {
    // It holds the only node with room, counts as all that is left, or both.
    for (large, small) in [(1, 5), (2, 0), (1, 2)] {
        let mut c = cluster("");
        (0..large).for_each(|n| c.add(node(&format!("large{n}"), 8)));
        (0..small).for_each(|n| c.add(node(&format!("small{n}"), 1)));
        let hog = c.job("bob", "b", tasks(large + 1, 5));
        assert_eq!(c.reserved_hosts().len(), 1);
        let starved = c.job("ann", "a", tasks(1, 3));
        c.settle().unwrap();
        assert_eq!([c.count(starved), preempted(&c, hog)], [1, 0], "{large} and {small}");
    }
}

#[test]
fn one_cycle_takes_no_more_than_its_share() {
    for (limit, first_cycle) in [
        (
            "natural_termination_factor=1; rm.monitor.capacity.preemption.total_preemption_per_round=0.1",
            10,
        ),
        ("natural_termination_factor=0.1", 5),
    ] {
        let mut c = cluster(&format!("rm.monitor.capacity.preemption.{limit}"));
        (0..10).for_each(|n| c.add(node(&format!("n{n}"), 10)));
        let hog = c.job("bob", "b", tasks(100, 1));
        c.job("ann", "a", tasks(50, 1));
        c.wait_ms(3_000);
        assert_eq!(warned(&c, hog), first_cycle, "{limit}");
    }
}

#[test]
fn a_large_victim_is_killed_though_it_frees_more_than_is_owed() {
    let mut c = cluster("root.a.capacity=25; root.b.capacity=75");
    c.add(node("n1", 8));
    let hog = c.job("bob", "b", tasks(1, 8));
    let starved = c.job("ann", "a", tasks(4, 1));
    c.settle().unwrap();
    assert_eq!([c.count(starved), preempted(&c, hog)], [4, 1]);
}
