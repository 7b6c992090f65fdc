//! Getting into a queue, being activated, and staying there.

use heddle_core::RefusalKind;
use heddle_core::model::AppState;
use heddle_core::request::Request;

use crate::support::*;

const ACLS: &str = "yarn.acl.enable=true; yarn.admin.acl=boss;
    root.acl_submit_applications=; root.acl_administer_queue=;";

fn refusal(c: &mut Cluster, user: &str, queue: &str) -> Option<RefusalKind> {
    c.try_submit(user, queue, |_| {}).err().map(|refusal| refusal.kind)
}

#[test]
fn only_an_existing_unambiguous_leaf_takes_applications() {
    let mut c = Cluster::new(&format!(
        "{HALVES} root.a.queues=etl; root.a.etl.capacity=100;
         root.b.queues=etl; root.b.etl.capacity=100"
    ));
    for (queue, problem) in [("c", "unknown queue"), ("a", "parent queue"), ("etl", "ambiguous")] {
        assert_has(&c.try_submit("ann", queue, |_| {}).unwrap_err().message, problem);
    }
    let apps = ["root.a.etl", "b.etl"].map(|queue| c.unmanaged("ann", queue));
    assert_eq!(apps.map(|app| c.app(app).queue.clone()), ["root.a.etl", "root.b.etl"]);
}

#[test]
fn a_stopped_queue_takes_nothing_new_and_finishes_what_it_has() {
    let mut c = Cluster::new(HALVES);
    c.add(node("n1", 8));
    let app = c.unmanaged("ann", "a");
    c.set("root.a.state=STOPPED");
    assert_has(&c.try_submit("ann", "a", |_| {}).unwrap_err().message, "root.a.state");
    c.ask(app, 1, tasks(2, 1));
    assert_eq!(c.count(app), 2);
    c.set("root.a.state=RUNNING");
    assert_eq!(refusal(&mut c, "ann", "a"), None);
}

#[test]
fn either_acl_on_the_queue_or_above_it_lets_a_user_submit() {
    let mut c = Cluster::new(&format!(
        "{HALVES} {ACLS} root.a.queues=a1; root.a.a1.capacity=100;
         root.a.acl_submit_applications=ann data; root.a.a1.acl_administer_queue=ops"
    ));
    for user in ["ann", "bob:staff,data", "ops"] {
        assert_eq!(refusal(&mut c, user, "a1"), None, "{user}");
        assert_eq!(refusal(&mut c, user, "b"), Some(RefusalKind::Denied), "{user}");
    }
    assert_eq!(refusal(&mut c, "bob:staff", "a1"), Some(RefusalKind::Denied));
    c.set("yarn.acl.enable=false");
    assert_eq!(refusal(&mut c, "bob:staff", "a1"), None);
}

#[test]
fn a_leafs_acl_restricts_nothing_while_root_admits_everyone() {
    let mut c =
        Cluster::new(&format!("{HALVES} yarn.acl.enable=true; root.a.acl_submit_applications=ann"));
    assert_eq!(refusal(&mut c, "bob", "a"), None);
}

#[test]
fn only_its_owner_or_an_administrator_may_kill_an_application() {
    let mut c = Cluster::new(&format!(
        "{HALVES} {ACLS} root.a.acl_submit_applications=*; root.a.acl_administer_queue=ops"
    ));
    for (user, state) in [
        ("bob", AppState::Running),
        ("ann", AppState::Killed),
        ("ops", AppState::Killed),
        ("boss", AppState::Killed),
    ] {
        let app = c.unmanaged("ann", "a");
        let killed = c.request(Request::Kill { app, caller: caller(user) }).is_ok();
        assert_eq!((killed, c.app(app).state()), (state == AppState::Killed, state), "{user}");
    }
}

#[test]
fn a_priority_acl_caps_each_user_and_gives_a_default() {
    let mut c = Cluster::new(
        "yarn.acl.enable=true; yarn.cluster.max-application-priority=9;
         root.default.acl_application_max_priority=[user=ann max_priority=5 default_priority=2]",
    );
    let mut submit = |user, priority| {
        let app = c.try_submit(user, "default", |app| app.priority = priority);
        app.map(|app| c.app(app).priority).map_err(|refusal| refusal.kind)
    };
    assert_eq!([submit("ann", None), submit("ann", Some(5))], [Ok(2), Ok(5)]);
    assert_eq!([submit("ann", Some(6)), submit("bob", Some(1))], [Err(RefusalKind::Denied); 2]);
}

#[test]
fn the_application_limit_follows_a_queues_largest_share() {
    let mut c = Cluster::new(
        "root.queues=a,b; root.a.capacity=0; root.b.capacity=100; maximum-applications=10;
         root.a.accessible-node-labels.x.capacity=20; root.b.accessible-node-labels.x.capacity=80",
    );
    c.label("x");
    let verdicts = [(); 3].map(|()| refusal(&mut c, "ann", "a"));
    assert_eq!(verdicts, [None, None, Some(RefusalKind::Limit)]);
}

#[test]
fn a_parents_parallel_limit_covers_its_subtree() {
    let mut c = Cluster::new(&format!("{HALVES} root.max-parallel-apps=1"));
    c.add(node("n1", 8));
    let apps = ["a", "b"].map(|queue| c.managed("ann", queue, am(1)));
    assert_eq!(apps.map(|app| c.app(app).state()), [AppState::Running, AppState::Accepted]);
    c.end(apps[0]);
    assert_eq!(c.app(apps[1]).state(), AppState::Running);
}

#[test]
fn a_named_users_parallel_limit_outranks_the_general_one() {
    let mut c = Cluster::new("user.max-parallel-apps=1; user.bob.max-parallel-apps=2");
    c.add(node("n1", 8));
    let apps = ["ann", "ann", "bob", "bob", "bob"].map(|user| c.managed(user, "default", am(1)));
    assert_eq!(apps.map(|app| c.am_host(app).is_some()), [true, false, true, true, false]);
}

#[test]
fn a_freed_parallel_slot_goes_to_the_oldest_application_in_any_queue() {
    let mut c = Cluster::new(&format!("{HALVES} user.max-parallel-apps=1"));
    c.add(node("n1", 8));
    let apps = ["a", "b", "a"].map(|queue| c.managed("ann", queue, am(1)));
    c.end(apps[0]);
    assert_eq!([c.am_host(apps[1]), c.am_host(apps[2])], [Some("n1"), None]);
}

#[test]
fn a_small_am_overtakes_one_that_is_over_the_limit() {
    let mut c = Cluster::new("maximum-am-resource-percent=0.25");
    c.add(node("n1", 16));
    let apps = [2, 3, 2].map(|gb| c.managed("ann", "default", am(gb)));
    assert_eq!(apps.map(|app| c.am_host(app).is_some()), [true, false, true]);
}

#[test]
fn the_first_node_activates_applications_whatever_its_label() {
    let mut c = Cluster::new("");
    c.label("x");
    let app = c.job("ann", "default", tasks(1, 1).on("x"));
    c.add_in("x", node("n1", 8));
    assert_eq!(c.count(app), 1);
}

#[test]
fn a_lifetime_is_the_queues_default_or_the_applications_own_up_to_the_maximum() {
    let mut c = Cluster::new(
        "root.default.maximum-application-lifetime=60; root.default.default-application-lifetime=10",
    );
    let apps = [None, Some(30_000), Some(999_000)]
        .map(|asked| c.try_submit("ann", "default", |app| app.lifetime_ms = asked).unwrap());
    let killed = |c: &Cluster| apps.iter().filter(|app| c.app(**app).ending.is_some()).count();
    for (wait_ms, expected) in [(9_500, 0), (500, 1), (19_500, 1), (500, 2), (29_500, 2), (500, 3)]
    {
        c.change_leader();
        c.wait_ms(wait_ms);
        assert_eq!(killed(&c), expected);
    }
    assert_eq!(c.app(apps[2]).state(), AppState::Killed);
    assert_has(&c.diagnostics(apps[2]), "lifetime");
}

#[test]
fn a_moved_application_takes_its_use_with_it() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-capacity=50"));
    c.add(node("n1", 8));
    let app = c.job("ann", "a", tasks(6, 1));
    assert_eq!(c.count(app), 4);
    c.send(Request::Move { app, caller: caller("ann"), queue: "b".into() });
    assert_eq!([c.used_gb("a", ""), c.used_gb("b", "")], [0, 6]);
}

#[test]
fn an_application_cannot_move_out_of_reach_of_its_label() {
    let mut c = Cluster::new(&format!("{HALVES} root.b.accessible-node-labels="));
    c.add_in("x", node("n1", 8));
    let app = c.job("ann", "a", tasks(1, 1).on("x"));
    let moved = c.request(Request::Move { app, caller: caller("ann"), queue: "b".into() });
    assert_eq!(moved.unwrap_err().kind, RefusalKind::Label);
}

#[test]
fn a_failing_am_is_tried_twice_but_the_loss_of_its_node_is_free() {
    let mut c = Cluster::new("");
    c.add(node("n1", 8));
    let app = c.managed("ann", "default", am(1));
    c.add(node("n1", 8));
    for state in [AppState::Running, AppState::Failed] {
        let (master, _) = c.app(app).attempt.record.master.clone().unwrap();
        c.exit(master, 1).unwrap();
        c.run();
        assert_eq!(c.app(app).state(), state);
    }
    assert_eq!(c.app(app).attempt.id().number, 3);
}

#[test]
fn a_hung_am_is_replaced_and_its_tasks_are_freed() {
    let mut c = Cluster::new("yarn.am.liveness-monitor.expiry-interval-ms=10000");
    c.add(node("n1", 8));
    let app = c.managed("ann", "default", am(1));
    c.ask(app, 1, tasks(3, 1));
    c.wait_ms(60_000);
    c.hang_master(app);
    assert_eq!(c.count(app), 3);
    c.wait_ms(10_000);
    assert_eq!((c.app(app).attempt.id().number, c.used_gb("root", "")), (2, 1));
}
