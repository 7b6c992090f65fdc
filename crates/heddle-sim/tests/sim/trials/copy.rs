use std::time::Instant;

use heddle_core::model::{AskKey, Place};
use heddle_core::{Held, Holdings, RefusalKind, Resources, bounds};
use heddle_sim::trial::{Goal, Ration, advise, fix};

use super::copy;
use crate::support::*;

#[test]
fn a_copy_has_no_launch_context_and_no_history() {
    let mut cluster = Cluster::new("");
    cluster.add(node("n1", 8));
    let ended = cluster.unmanaged("ann", "default");
    cluster.end(ended);
    // Its node has yet to hear of the AM, so the container has the launch context too.
    cluster.crash_node(&id("n1")).unwrap();
    let launch =
        |it: &mut heddle_core::request::Submission| it.master = Some((am(1).0, "hunter2".into()));
    let app = cluster.try_submit("ann", "default", launch).unwrap();
    assert_eq!(format!("{:?}", cluster.state().stored()).matches("hunter2").count(), 2);

    let copy = copy(&cluster);
    assert_eq!(format!("{:?}", cluster.state().stored()).matches("hunter2").count(), 2);
    assert!(!format!("{:?}", copy.stored()).contains("hunter2"));
    assert!(copy.app(ended).is_err());
    assert_eq!(copy.app(app).unwrap().used, cluster.app(app).used);
}

#[test]
fn a_copy_has_finished_what_was_ending() {
    let mut cluster = Cluster::new("");
    cluster.add(node("n1", 200));
    cluster.set_teardown_allowance(10);
    let app = cluster.job("ann", "default", tasks(200, 1));
    cluster.finish(app).unwrap();
    assert!(!cluster.app(app).containers.is_empty());
    assert!(copy(&cluster).live_app(app).is_none());
}

#[test]
fn a_state_that_would_take_too_long_to_copy_is_refused() {
    let mut cluster = Cluster::new("");
    let app = cluster.unmanaged("ann", "default");
    let mut want = tasks(1, 1);
    let hosts = (0..bounds::PLACES_PER_ASK).map(|it| format!("h{it}").into());
    want.0.places = hosts.map(|host| (host, Place { count: 1, strict: false })).collect();
    let before = cluster.state().trial_weight();
    cluster.ask(app, 1, want);
    let (state, added) = (cluster.state(), cluster.state().trial_weight() - before);
    assert!(added > bounds::PLACES_PER_ASK as u64, "{added}");
    assert!(state.copy_within(before + added).is_ok());
    assert_eq!(state.copy_within(before + added - 1).err().unwrap().kind, RefusalKind::Limit);
}

#[test]
fn a_question_stops_when_its_ration_is_spent_or_its_caller_has_gone() {
    let mut cluster = Cluster::new("");
    cluster.add(node("n1", 8));
    let app = cluster.job("ann", "default", tasks(100, 1));
    let state = copy(&cluster);
    for ration in [Ration::of(50), Ration::default().until(|| true)] {
        assert_eq!(advise(&state, &ration).unwrap_err().kind, RefusalKind::Limit);
        assert_eq!(fix(&state, app, Goal::WholeAsk, &ration).unwrap_err().kind, RefusalKind::Limit);
    }
}

/// Prints how long each part takes. Only an optimised build says anything of a replica.
#[test]
#[ignore = "takes a large state"]
fn the_largest_cluster_can_be_copied_and_advised() {
    let mut cluster = Cluster::new("");
    let apps = cluster.at_once(|cluster| {
        (0..10_000).for_each(|n| cluster.start_node(node(&format!("n{n}"), 100)).unwrap());
        Vec::from_iter((0..1_000).map(|_| cluster.submit(caller("ann"), |_| {}).unwrap()))
    });
    let nodes = Vec::from_iter(cluster.state().nodes().map(|node| node.key));
    let (key, size) = (AskKey { priority: 1, request_id: 0 }, Resources::new(GB, 1));
    let holdings = apps.iter().zip(nodes.chunks(1_000).cycle()).map(|(app, nodes)| {
        let (label, tags) = (Some(Default::default()), Default::default());
        let task = Held { node: nodes[0], key, size, label, tags, age_ms: 0, increase: None };
        let containers = nodes.iter().map(|&node| Held { node, ..task.clone() }).collect();
        let asks = [(key, heddle_core::model::Ask::new(size, Default::default(), 10))].into();
        (*app, Holdings { activated: true, containers, asks, ..Holdings::default() })
    });
    let state = cluster.state().clone().seeded(holdings.collect()).unwrap();

    fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        println!("{what}: {:.0?}", began.elapsed());
        result
    }
    let _snapshot = timed("a snapshot's copy", || state.copy_for_snapshot());
    let copy = timed("a trial's copy", || state.copy_for_trial()).unwrap();
    let copy = timed("restoring it", || copy.into_state());
    let advice = timed("advice", || advise(&copy, &Ration::default())).unwrap();
    assert_eq!((advice[0].nodes_to_add, advice[0].is_least), (100, true));
}
