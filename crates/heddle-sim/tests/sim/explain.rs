//! Each cause of waiting: its numbers, and that the change which it suggests frees the ask.

use heddle_core::AppId;
use heddle_core::request::Request;

use crate::support::*;

/// Checks the cause and that the diagnostics give it, makes a change, and sees the ask placed.
#[track_caller]
fn frees(c: &mut Cluster, app: AppId, limit: &str, change: impl FnOnce(&mut Cluster, Vec<String>)) {
    let why = c.why(app);
    assert_eq!(why.limit, limit, "{}", why.summary);
    assert_has(&c.diagnostics(app), &why.summary);
    assert_has(&c.diagnostics(app), &why.remedy);
    why.keys.iter().for_each(|key| assert_has(&why.remedy, key));
    let before = c.app(app).containers.len();
    change(c, why.keys);
    assert!(c.app(app).containers.len() > before, "still waiting: {}", c.diagnostics(app));
}

/// The change is to set every key that the remedy names.
#[track_caller]
fn setting_frees(c: &mut Cluster, app: AppId, limit: &str, value: &str) {
    frees(c, app, limit, |c, keys| {
        c.set(&keys.iter().map(|key| format!("{key}={value};")).collect::<String>());
    });
}

/// The change is to set the first of the keys that the remedy offers, which must end so.
#[track_caller]
fn key_frees(c: &mut Cluster, app: AppId, limit: &str, key: &str, value: &str) {
    frees(c, app, limit, |c, keys| {
        assert!(keys[0].ends_with(key), "{keys:?}");
        c.set(&format!("{}={value}", keys[0]));
    });
}

fn figures_gb(c: &Cluster, app: AppId) -> Vec<(&'static str, u64)> {
    c.why(app).figures.into_iter().map(|(name, size)| (name, size.memory_mb / GB)).collect()
}

fn one_node(config: &str) -> Cluster {
    let mut c = Cluster::new(config);
    c.add(node("n1", 8));
    c
}

#[test]
fn an_empty_cluster() {
    let mut c = Cluster::new("");
    let app = c.managed("ann", "default", am(1));
    assert_has(&c.diagnostics(app), "Skipping AM assignment as cluster resource is empty.");
    frees(&mut c, app, "empty_cluster", |c, _| c.add(node("n1", 8)));
}

#[test]
fn limits_on_parallel_applications() {
    for (config, limit) in [
        ("root.max-parallel-apps=1", "queue_parallel_apps"),
        ("max-parallel-apps=1", "queue_parallel_apps"),
        ("user.max-parallel-apps=1", "user_parallel_apps"),
    ] {
        let mut c = one_node(config);
        let [_, app] = [(); 2].map(|()| c.managed("ann", "default", am(1)));
        setting_frees(&mut c, app, limit, "2");
    }
}

#[test]
fn the_queues_am_limit() {
    let own = "root.default.accessible-node-labels.x.maximum-am-resource-percent=0.25";
    for (config, label) in [("", ""), ("", "x"), (own, "x")] {
        let mut c = one_node(&format!("maximum-am-resource-percent=0.25; {config}"));
        c.add_in("x", node("n2", 8));
        let [_, app] = [(); 2].map(|()| c.managed("ann", "default", am(2).on(label)));
        assert_eq!(figures_gb(&c, app), [("limit", 2), ("used", 2), ("ask", 2)]);
        setting_frees(&mut c, app, "queue_am_limit", "0.5");
    }
}

#[test]
fn the_users_am_limit() {
    let mut c = one_node(&format!("{HALVES} user-limit-factor=1; maximum-am-resource-percent=0.5"));
    let [_, app] = [(); 2].map(|()| c.managed("ann", "a", am(2)));
    assert_has(&c.diagnostics(app), "User's AM resource limit exceeded.");
    key_frees(&mut c, app, "user_am_limit", "root.a.user-limit-factor", "2");
}

#[test]
fn an_am_limit_that_is_a_share_of_no_guarantee() {
    for (label, limit) in [("", "user_am_limit"), ("x", "queue_am_limit")] {
        let mut c = one_node(
            "root.queues=a,b; root.a.capacity=0w; root.b.capacity=1w; root.a.maximum-applications=9;
             root.a.accessible-node-labels.x.capacity=0w; root.b.accessible-node-labels.x.capacity=1w",
        );
        c.add_in("x", node("n2", 8));
        let [_, app] = [(); 2].map(|()| c.managed("ann", "a", am(1).on(label)));
        key_frees(&mut c, app, limit, ".capacity", "1w");
    }
}

#[test]
fn a_label_that_was_removed() {
    let mut c = one_node("");
    c.label("x");
    let app = c.job("ann", "default", tasks(1, 1).on("x"));
    c.send(Request::RemoveLabels(vec!["x".parse().unwrap()]));
    frees(&mut c, app, "unknown_label", |c, _| c.map("n1", "x"));
}

#[test]
fn access_that_was_withdrawn() {
    let mut c = one_node(&format!(
        "{HALVES} root.a.queues=a1; root.a.a1.capacity=100; root.a.accessible-node-labels=x"
    ));
    c.label("x");
    let app = c.job("ann", "a1", tasks(1, 1).on("x"));
    c.set("root.a.accessible-node-labels=y");
    c.map("n1", "x");
    setting_frees(&mut c, app, "no_access", "x,y");
}

#[test]
fn a_partition_without_nodes_is_named_to_every_am_that_waits_for_it() {
    let mut c = one_node("");
    c.label("x");
    let [first, second] = [(); 2].map(|()| c.managed("ann", "default", am(1).on("x")));
    assert_eq!(c.why(first).limit, "no_active_nodes");
    frees(&mut c, second, "no_active_nodes", |c, _| c.map("n1", "x"));
}

#[test]
fn an_unlabelled_am_that_may_not_borrow() {
    let mut c = Cluster::new("");
    c.lender("x");
    c.add_in("x", node("n1", 8));
    let app = c.managed("ann", "default", am(1));
    key_frees(&mut c, app, "no_active_nodes", "am.allow-non-exclusive-allocation", "true");
}

#[test]
fn a_share_of_zero_on_two_levels() {
    let mut c = Cluster::new(
        "root.queues=a; root.a.capacity=100; root.a.queues=a1; root.a.a1.capacity=100;
         heddle.labels.inherit-capacity=false",
    );
    c.add_in("x", node("n1", 8));
    let app = c.managed("ann", "a1", am(1).on("x"));
    assert_eq!(c.why(app).keys.len(), 2);
    setting_frees(&mut c, app, "zero_share", "100");
}

#[test]
fn a_size_that_fits_only_another_partitions_nodes() {
    let mut c = one_node("");
    c.add_in("x", node("n2", 32));
    let app = c.job("ann", "default", tasks(1, 16));
    assert_eq!(figures_gb(&c, app), [("largest_node", 8), ("ask", 16)]);
    frees(&mut c, app, "too_large", |c, _| c.add(node("n3", 16)));
}

#[test]
fn a_host_that_is_not_there() {
    let mut c = one_node("");
    let app = c.job("ann", "default", tasks(1, 1).only_at(&["n2"]));
    frees(&mut c, app, "places", |c, _| c.add(node("n2", 8)));
}

#[test]
fn a_blacklist() {
    let mut c = one_node("");
    let app = c.unmanaged("ann", "default");
    c.blacklist(app, &["n1"]);
    c.ask(app, 1, tasks(1, 1));
    frees(&mut c, app, "blacklist", |c, _| {
        c.allocate(app, |call| call.blacklist_remove.push("n1".into())).unwrap();
        c.run();
    });
}

#[test]
fn the_maximum_of_the_leaf_or_of_a_queue_above_it() {
    for queue in ["root.a", "root.a.a1"] {
        let mut c = one_node(&format!(
            "{HALVES} root.a.queues=a1; root.a.a1.capacity=100; {queue}.maximum-capacity=50"
        ));
        let app = c.job("ann", "a1", tasks(5, 1));
        assert_eq!(figures_gb(&c, app), [("limit", 4), ("used", 4), ("ask", 1)]);
        key_frees(&mut c, app, "queue_maximum", &format!("{queue}.maximum-capacity"), "100");
    }
}

#[test]
fn a_maximum_that_is_below_one_am() {
    let mut c =
        Cluster::new(&format!("{HALVES} root.a.accessible-node-labels.x.maximum-capacity=50"));
    c.add_in("x", node("n1", 8));
    let app = c.managed("ann", "a", am(6).on("x"));
    setting_frees(&mut c, app, "queue_maximum", "100");
}

#[test]
fn the_user_limit_names_whichever_key_makes_it() {
    for (config, key, value) in [
        ("root.a.user-limit-factor=1", "user-limit-factor", "2"),
        ("root.a.minimum-user-limit-percent=25", "minimum-user-limit-percent", "100"),
        ("root.a.user-settings.ann.weight=0.5", "user-settings.ann.weight", "1"),
    ] {
        let mut c = one_node(&format!("{HALVES} {config}"));
        c.job("bob", "a", tasks(1, 16));
        let app = c.job("ann", "a", tasks(99, 1));
        key_frees(&mut c, app, "user_limit", key, value);
    }
}

#[test]
fn a_created_queue_is_freed_through_its_template() {
    let legacy = "root.queues=p; root.p.capacity=100; root.p.auto-create-child-queue.enabled=true;
        root.p.leaf-queue-template.capacity=50; queue-mappings=u:%user:p.%user";
    let flexible = |path: &str| {
        format!(
            "root.queues=a; root.a.capacity=1w; root.auto-queue-creation-v2.enabled=true;
             {path}.maximum-capacity=50"
        )
    };
    for (config, queue, limit) in [
        (legacy.into(), "", "user_limit"),
        (flexible("root.auto-queue-creation-v2.template"), "root.x", "queue_maximum"),
        (flexible("root.auto-queue-creation-v2.parent-template"), "root.p.x", "queue_maximum"),
        (flexible("root.*.auto-queue-creation-v2.template"), "root.p.x", "queue_maximum"),
    ] {
        let mut c = one_node(&config);
        let app = c.job("ann", queue, tasks(99, 1));
        setting_frees(&mut c, app, limit, "100");
    }
}

#[test]
fn a_full_partition() {
    let mut c = one_node(HALVES);
    c.job("bob", "b", tasks(7, 1));
    let app = c.job("ann", "a", tasks(1, 2));
    assert_eq!(figures_gb(&c, app), [("limit", 8), ("used", 7), ("ask", 2)]);
    frees(&mut c, app, "partition_full", |c, _| c.add(node("n2", 2)));
}

#[test]
fn room_that_is_all_on_other_nodes() {
    let mut c = one_node("");
    let holder = c.job("ann", "default", tasks(8, 1));
    c.add(node("n2", 8));
    let app = c.job("ann", "default", tasks(1, 1).only_at(&["n1"]));
    frees(&mut c, app, "no_node_has_room", |c, _| c.complete(holder, 1));
}

#[test]
fn a_reservation() {
    let mut c = one_node("");
    c.add(node("n2", 8));
    let holder = c.job("ann", "default", tasks(2, 5));
    let app = c.job("ann", "default", tasks(1, 4));
    assert_eq!(figures_gb(&c, app), [("free", 3), ("ask", 4)]);
    frees(&mut c, app, "reserved", |c, _| c.complete(holder, 1));
}

#[test]
fn a_preemption_under_way() {
    let mut c = one_node(&format!("{HALVES} {PREEMPTION}"));
    c.job("bob", "b", tasks(8, 1));
    let app = c.job("ann", "a", tasks(1, 1));
    c.wait_ms(3_000);
    frees(&mut c, app, "preempting", |c, _| c.wait_ms(15_000));
}

#[test]
fn a_larger_ask_ahead_in_the_queue() {
    let mut c = one_node("");
    let ahead = c.job("ann", "default", tasks(2, 5));
    let app = c.job("bob", "default", tasks(1, 1));
    assert_has(&c.why(app).remedy, &format!("heddle explain {ahead}"));
    frees(&mut c, app, "behind_another_ask", |c, _| c.add(node("n2", 5)));
}

#[test]
fn room_that_is_kept_for_another_queue() {
    let mut c = one_node(HALVES);
    let app = c.job("bob", "b", tasks(5, 1));
    let first = c.job("ann", "a", tasks(1, 4));
    c.ask(app, 1, tasks(1, 1));
    assert_has(&c.why(app).remedy, &format!("heddle explain {first}"));
    frees(&mut c, app, "withheld", |c, _| c.add(node("n2", 4)));
}

#[test]
fn a_wait_for_locality() {
    for (config, places) in [
        ("", &["absent"][..]),
        ("rack-locality-additional-delay=5", &["absent"]),
        ("rack-locality-additional-delay=5", &["absent", "/default-rack"]),
    ] {
        let mut c = one_node(config);
        let app = c.job("ann", "default", tasks(1, 1).near(places));
        setting_frees(&mut c, app, "locality_delay", "0");
    }
}

#[test]
fn a_wait_before_borrowing() {
    let mut c = one_node("");
    c.lender("x");
    c.add_in("x", node("n2", 8));
    let app = c.job("ann", "default", tasks(9, 1));
    assert_eq!(c.causes(app)[1].limit, "borrow_delay");
    frees(&mut c, app, "partition_full", |c, _| c.wait_ms(1_000));
}

#[test]
fn nothing_is_said_of_an_ask_that_the_next_round_will_place() {
    let mut c = one_node("");
    let app = c.job("ann", "default", tasks(9, 1));
    c.start_node(node("n2", 8)).unwrap();
    assert_eq!((c.why(app).limit, c.diagnostics(app)), ("none", String::new()));
}

#[test]
fn every_node_is_counted_under_the_first_filter_that_removes_it() {
    let mut c = Cluster::new("heddle.labels.hold-unlabelled=true");
    c.add(node("held", 8));
    c.add_in("y", node("other", 8));
    let hosts = ["gone", "sick", "draining", "unasked", "shunned", "reserved", "full"];
    hosts.into_iter().for_each(|host| c.add_in("x", node(host, 8)));
    c.add_in("x", node("small", 1));
    c.stop_node(&id("gone")).unwrap();
    c.report_health(&id("sick"), "disk full").unwrap();
    c.drain("draining", None);
    let app = c.job("ann", "default", tasks(1, 8).on("x").only_at(&["full"]));
    c.ask(app, 2, tasks(2, 5).on("x").only_at(&["reserved"]));
    c.blacklist(app, &["shunned"]);
    c.ask(app, 0, tasks(1, 2).on("x").only_at(&["shunned", "reserved", "full"]));

    let census = &c.state().explain(c.app(app)).next().unwrap().causes[0].census;
    assert_eq!(census.nodes, 10);
    assert_eq!(census.filters().map(|(_, removed)| removed).collect::<Vec<_>>(), [1; 10]);
}

#[test]
fn the_diagnostics_follow_the_cause_as_it_changes() {
    let mut c = Cluster::new(&format!("{HALVES} root.a.maximum-capacity=50"));
    let app = c.managed("ann", "a", am(4));
    let mut limits = vec![c.why(app).limit];
    for (host, gb) in [("n1", 2), ("n2", 4)] {
        c.add(node(host, gb));
        assert_has(&c.diagnostics(app), &c.why(app).summary);
        limits.push(c.why(app).limit);
    }
    assert_eq!(limits, ["empty_cluster", "too_large", "queue_maximum"]);
    c.add(node("n3", 2));
    assert_eq!(c.diagnostics(app), "");
}
