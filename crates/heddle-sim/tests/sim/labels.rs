//! Any-of labels, borrowing, and what AMs are told of each partition.

use crate::support::*;

fn spot_and_core(config: &str) -> Cluster {
    let mut c = Cluster::new(config);
    c.add(node("plain", 8));
    c.add_in("CORE", node("core", 8));
    c.add_in("TASK", node("spot", 4));
    c
}

#[test]
fn an_any_of_ask_fills_its_first_choice_and_is_charged_where_it_lands() {
    for (label, on_spot, on_core) in [("TASK|CORE", 4, 2), ("CORE|TASK", 0, 6)] {
        let mut c = spot_and_core("");
        c.job("ann", "default", tasks(6, 1).on(label));
        let used = ["TASK", "CORE", ""].map(|partition| c.used_gb("default", partition));
        assert_eq!(used, [on_spot, on_core, 0], "{label}");
    }
}

#[test]
fn asks_with_opposite_preferences_each_get_their_own_first() {
    let mut c = Cluster::new("");
    c.add(node("plain", 8));
    ["CORE", "TASK"].into_iter().for_each(|label| c.label(label));
    c.map("core", "CORE");
    c.map("spot", "TASK");
    let apps = ["TASK|CORE", "CORE|TASK"].map(|l| c.job("ann", "default", tasks(2, 1).on(l)));
    // Both join before the next round.
    c.start_node(node("core", 8)).unwrap();
    c.start_node(node("spot", 8)).unwrap();
    c.run();
    assert_eq!(c.hosts(apps[1]), ["core"; 2]);
    let later = ["TASK|CORE", "CORE|TASK"].map(|l| c.job("ann", "default", tasks(1, 1).on(l)));
    assert_eq!(later.map(|app| c.hosts(app)), [["spot"], ["core"]]);
}

#[test]
fn an_any_of_ask_falls_back_when_its_queue_is_at_its_maximum() {
    let mut c =
        spot_and_core(&format!("{HALVES} root.a.accessible-node-labels.TASK.maximum-capacity=50"));
    let app = c.job("ann", "a", tasks(3, 1).on("TASK|CORE"));
    assert_eq!(c.hosts(app), ["spot", "spot", "core"]);
}

#[test]
fn an_any_of_ask_needs_access_to_every_label() {
    let mut c = spot_and_core("root.default.accessible-node-labels=TASK");
    let app = c.unmanaged("ann", "default");
    assert_has(&c.try_ask(app, 1, tasks(1, 1).on("TASK|CORE")).unwrap_err().message, "'CORE'");
}

#[test]
fn an_am_that_falls_back_is_held_to_the_am_limit_where_it_lands() {
    let mut c = Cluster::new("maximum-am-resource-percent=0.25");
    c.label("TASK");
    c.add_in("CORE", node("core", 8));
    let apps = [(); 3].map(|()| c.managed("ann", "default", am(1).on("TASK|CORE")));
    assert_eq!(apps.map(|app| c.am_host(app)), [Some("core"), Some("core"), None]);
    assert_eq!(c.causes(apps[2])[1].limit, "queue_am_limit");
    c.end(apps[0]);
    assert_eq!(c.am_host(apps[2]), Some("core"));
}

#[test]
fn headroom_and_node_counts_cover_each_named_partition() {
    let mut c = spot_and_core("");
    let app = c.job("ann", "default", tasks(1, 1).on("TASK|CORE"));
    let outlook = c.state().outlook(c.app(app));
    let rooms = outlook.headroom_by_partition.iter().map(|(p, r)| (p.as_str(), r.memory_mb() / GB));
    assert_eq!(rooms.collect::<Vec<_>>(), [("CORE", 8), ("TASK", 3)]);
    assert_eq!((outlook.headroom.memory_mb() / GB, outlook.node_count), (11, 2));
    assert_eq!(outlook.node_count_by_partition.into_values().collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_label_comes_from_the_ask_then_the_application_then_the_queue() {
    let mut c = spot_and_core("root.default.default-node-label-expression=TASK");
    let plain = c.job("ann", "default", tasks(1, 1));
    let app = c.try_submit("ann", "default", |app| app.label = "CORE".parse().ok()).unwrap();
    c.ask(app, 1, tasks(1, 1));
    c.ask(app, 2, tasks(1, 1).on(""));
    assert_eq!((c.hosts(plain), c.hosts(app)), (vec!["spot"], vec!["core", "plain"]));
}

#[test]
fn the_default_for_ams_leaves_tasks_alone() {
    let mut c = spot_and_core("yarn.node-labels.am.default-node-label-expression=CORE");
    let app = c.managed("ann", "default", am(1));
    c.ask(app, 1, tasks(1, 1));
    assert_eq!((c.am_host(app), c.hosts(app)), (Some("core"), vec!["plain"]));
}

#[test]
fn unlabelled_tasks_borrow_after_one_heartbeat_and_past_their_maximum() {
    let mut c =
        Cluster::new(&format!("{HALVES} root.a.accessible-node-labels.x.maximum-capacity=50"));
    c.lender("x");
    c.add(node("plain", 2));
    c.add_in("x", node("lent", 4));
    c.add_in("y", node("exclusive", 4));
    let app = c.job("ann", "a", tasks(99, 1));
    c.wait_ms(999);
    assert_eq!(c.count(app), 2);
    c.wait_ms(1);
    assert_eq!(["", "x", "y"].map(|partition| c.used_gb("a", partition)), [2, 4, 0]);
}

#[test]
fn a_labelled_ask_never_borrows() {
    let mut c = spot_and_core("");
    c.lender("x");
    c.add_in("x", node("lent", 8));
    let app = c.job("ann", "default", tasks(99, 1).on("TASK"));
    c.wait_ms(5_000);
    assert_eq!(c.hosts(app), ["spot"; 4]);
}

#[test]
fn headroom_includes_what_unlabelled_asks_could_borrow() {
    let mut c = Cluster::new("");
    c.lender("x");
    c.add(node("plain", 2));
    c.add_in("x", node("lent", 4));
    let app = c.job("ann", "default", tasks(1, 1));
    let outlook = c.state().outlook(c.app(app));
    assert_eq!((outlook.headroom.memory_mb() / GB, outlook.node_count), (5, 1));
}

#[test]
fn relabelling_a_node_serves_the_asks_of_its_new_partition() {
    let mut c = spot_and_core("");
    let app = c.job("ann", "default", tasks(6, 1).on("TASK"));
    c.map("plain", "TASK");
    assert_eq!(c.hosts(app), ["spot", "spot", "spot", "spot", "plain", "plain"]);
}
