//! YARN-6050: an AM cannot be pinned to a rack or a host, and a mapping is counted as a node.

use futures::future::join_all;
use heddle_client::proto::{
    ApplicationState, Ask, MasterSpec, Place, RegisterNodeRequest, SubmitRequest,
};
use serde_json::json;

use crate::support::*;

fn places(names: &[&str], count: u32) -> Vec<Place> {
    names.iter().map(|&name| Place { name: name.into(), count, strict: false }).collect()
}

async fn submit(rig: &Rig, master: MasterSpec) -> String {
    rig.submit(SubmitRequest { master: Some(master), ..Default::default() }).await
}

/// Ten nodes `ax-N` are in rack A with label `x`. Twenty have just the rack, twenty just the label.
async fn hundred_nodes(rig: &Rig) -> Vec<SimulatedNode> {
    let kinds =
        [("ax", "/A", "x", 10), ("a", "/A", "", 20), ("bx", "/B", "x", 20), ("b", "/B", "", 50)];
    let specs = kinds.into_iter().flat_map(|(kind, rack, label, count)| {
        let spec = move |n| node_spec(&format!("{kind}-{n}"), label);
        (0..count).map(move |n| RegisterNodeRequest { rack: rack.into(), ..spec(n) })
    });
    join_all(specs.map(|spec| SimulatedNode::join(rig.api.clone(), spec))).await
}

#[tokio::test]
async fn a_pinned_am_avoids_the_host_where_it_failed_until_it_has_failed_on_two_of_ten() {
    let initial = "labels = ['x']
        [initial.settings]
        'yarn.resourcemanager.am-scheduling.node-blacklisting-enabled' = true
        'yarn.resourcemanager.am.max-attempts' = 3";
    let rig = Rig::start(initial, ONE_QUEUE).await;
    let _nodes = hundred_nodes(&rig).await;

    // Another job fills the ten, and frees them one by one. That leaves the AM no choice, so each
    // placement shows the blacklist rather than the scheduler's taste.
    let mut other = Master::unmanaged(&rig).await;
    let ten = Ask { places: places(&["/A"], 10), strict: true, ..ask(1, 10, 8, Some("x")) };
    let mut held = other.run(ten, IDLE).await;
    let mut free_one = async || {
        let container = held.pop().unwrap();
        other.next.releases.push(container.id);
        other.allocate().await;
        assert!(container.node.starts_with("ax-"));
        container.node
    };

    let first = free_one().await;
    let (places, launch) = (places(&["/A"], 1), launch(&["false"]));
    let id = submit(&rig, MasterSpec { places, strict: true, launch, ..hosted(Some("x")) }).await;
    let report = rig.await_app(&id, "a second attempt", |report| report.attempts.len() > 1).await;
    assert_eq!(report.am_blacklist, [host_of(&first)]);
    assert_eq!(report.am_applicable_nodes, 10);
    let explanation = rig.cli.json(&format!("explain {id}")).await;
    let filters = explanation["asks"][0]["causes"][0]["filters"].as_array().unwrap();
    assert!(filters.contains(&json!({"name": "blacklisted", "removed": 1})), "{filters:?}");

    let second = free_one().await;
    let report = rig.await_app(&id, "the last attempt to fail", |report| {
        report.application.as_ref().unwrap().state() == ApplicationState::Failed
    });
    let nodes: Vec<_> = report.await.attempts.into_iter().map(|attempt| attempt.am_node).collect();
    assert_eq!(nodes.len(), 3);
    assert_eq!(nodes[..2], [first, second]);
    assert!(nodes[..2].contains(&nodes[2]), "{nodes:?}");
}

#[tokio::test]
async fn an_ams_hosts_and_racks_are_strict_or_preferred_and_meet_its_label() {
    let rig = Rig::start("labels = ['x']", ONE_QUEUE).await;
    let _nodes = hundred_nodes(&rig).await;
    let pinned = async |names: &[&str], strict| {
        submit(&rig, MasterSpec { places: places(names, 1), strict, ..hosted(Some("x")) }).await
    };
    let host = async |id: &str| {
        let report = rig.await_app(id, "the AM", |report| !report.containers.is_empty()).await;
        host_of(&report.containers[0].node).to_owned()
    };

    // `b-0` lacks the label.
    let nowhere = pinned(&["b-0"], true).await;
    assert!(host(&pinned(&["b-0"], false).await).await.contains("x-"));
    assert_eq!(host(&pinned(&["b-0", "bx-7"], true).await).await, "bx-7");
    assert_eq!(host(&pinned(&["bx-13"], false).await).await, "bx-13");
    assert!(host(&pinned(&["/A"], false).await).await.starts_with("ax-"));
    let report = rig.app(&nowhere).await;
    assert_eq!((report.containers.len(), report.am_applicable_nodes), (0, 0));

    let id = pinned(&["/A", "bx-7", "b-0"], true).await;
    assert_eq!(rig.app(&id).await.am_applicable_nodes, 11);
    rig.cli.ok("node drain bx-7").await;
    assert_eq!(rig.app(&id).await.am_applicable_nodes, 10);
}

#[tokio::test]
async fn a_host_mapping_is_not_a_node() {
    let rig = Rig::start("labels = ['x']", ONE_QUEUE).await;
    rig.cli.ok("label map n1=x absent=x").await;
    let agent = rig.agent("n1", "").await;
    for replica in ["rm1", "rm2", "rm3"] {
        let read = async |what| rig.cli.json(&format!("--replica {replica} label {what}")).await;
        assert_eq!(read("nodes").await["labels"], json!([{"name": "x", "nodes": [agent.id]}]));
        assert_eq!(read("list").await["labels"][0]["active_nodes"], 1);
        assert_eq!(column(&read("mappings").await["mappings"], "target"), ["absent", "n1"]);
    }
    let id = submit(&rig, hosted(Some("x"))).await;
    assert_eq!(rig.app(&id).await.am_applicable_nodes, 1);
}
