//! Long listings: pages, and queues that multiply with labels.

use futures::future::join_all;
use heddle_client::proto::{
    FinalStatus, FinishMasterRequest, ListApplicationsRequest, ListNodesRequest, ListQueuesRequest,
    MapNodesRequest, Mapping, Queue, RegisterNodeRequest,
};
use heddle_harness::{Setup, eventually};
use serde_json::Value;
use tonic::Code;

use crate::support::{
    Job, Master, ONE_QUEUE, Rig, SimulatedNode, ask, assert_mentions, column, gigabytes, http_get,
    node_spec, setup,
};

async fn one_replica() -> Rig {
    Rig::with(Setup { replicas: 1, ..setup("", ONE_QUEUE) }).await
}

/// The body of a reply. HTTP/1.0 has no chunks, so a streamed body ends with its connection.
async fn get(rig: &Rig, path: &str) -> String {
    let answer = http_get(&rig.replicas[0].http, path).await;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.0 200"), "{head}");
    body.into()
}

async fn rest(rig: &Rig, path: &str) -> Value {
    serde_json::from_str(&get(rig, &format!("/ws/v1/cluster/{path}")).await).unwrap()
}

#[tokio::test]
async fn every_door_lists_each_node_once_however_many_pages_that_takes() {
    let rig = one_replica().await;
    rig.cli.ok("label add CORE").await;
    let hosts = Vec::from_iter((0..1_100).map(|n| format!("n{n:04}")));
    for hosts in hosts.chunks(200) {
        let joined = hosts.iter().map(|host| rig.api.register_node(node_spec(host, "CORE")));
        join_all(joined).await.into_iter().for_each(|joined| drop(joined.unwrap()));
    }
    let ids = Vec::from_iter(hosts.iter().map(|host| format!("{host}:8041")));

    let page = async |page_size, page_token: &str, targets: &[String]| {
        let (page_token, targets) = (page_token.into(), targets.into());
        let request = ListNodesRequest { stale: false, targets, page_size, page_token };
        let reply = rig.api.list_nodes(request).await.unwrap();
        (Vec::from_iter(reply.nodes.into_iter().map(|node| node.id)), reply.next_page_token)
    };
    assert_eq!(page(0, "", &[]).await, (ids.clone(), String::new()));
    for (targets, count) in [(&[][..], 1_100), (&hosts[..4], 4)] {
        let size = count / 2;
        let (first, token) = page(size as u32, "", targets).await;
        assert_eq!(first, ids[..size]);
        assert_eq!(
            page(size as u32, &token, targets).await,
            (ids[size..count].into(), String::new())
        );
    }
    let garbled = ListNodesRequest { page_token: "no such token".into(), ..Default::default() };
    assert_eq!(rig.api.list_nodes(garbled).await.unwrap_err().code(), Some(Code::InvalidArgument));

    assert_eq!(column(&rig.cli.json("node list").await["nodes"], "id"), ids);
    assert_eq!(column(&rest(&rig, "nodes").await["nodes"]["node"], "id"), ids);
    let by_node = rest(&rig, "get-node-to-labels").await;
    assert_eq!(column(&by_node["nodeToLabels"]["entry"], "key"), ids);
    let by_label = rest(&rig, "label-mappings").await;
    assert_eq!(by_label["labelsToNodes"]["entry"]["value"]["nodes"], Value::from(ids));
    assert_eq!(rest(&rig, "metrics").await["clusterMetrics"]["activeNodes"], 1_100);
    let second = get(&rig, "/cluster/nodes?page=2").await;
    assert_mentions(&second, &["n0100:8041", "n0199:8041", "of 1,100 nodes"]);
    assert!(!second.contains("n0099:8041") && !second.contains("n0200:8041"));
}

#[tokio::test]
async fn a_listing_of_very_many_pairs_keeps_those_that_are_configured_or_in_use() {
    let names = Vec::from_iter((0..110).map(|n| format!("q{n}")));
    let shares =
        String::from_iter(names.iter().map(|name| format!("root.a.{name}.capacity = 1w\n")));
    let rig = one_replica().await;
    let labels = Vec::from_iter((0..100).map(|n| format!("L{n}")));
    rig.cli.ok(&format!("label add {}", labels.join(" "))).await;
    let queues = format!(
        "root.queues = a,default
         root.a.capacity = 50
         root.default.capacity = 50
         root.a.q1.accessible-node-labels.L1.maximum-capacity = 50
         root.a.queues = {}\n{shares}",
        names.join(",")
    );
    rig.write_queues("queues.xml", &queues);
    rig.cli.ok("queue apply queues.xml").await;
    for label in ["L1", "L2", "L3"] {
        rig.api.register_node(node_spec(label, label)).await.unwrap();
    }
    let _waiting = Job::submit(&rig.cli, "--queue q2 --am-label L2 --label L2", "true").await;

    let list = async |queue: &str, partition: Option<&str>| {
        let (queue, partition) = (queue.into(), partition.map(Into::into));
        rig.api
            .list_queues(ListQueuesRequest { stale: false, queue, partition, ..Default::default() })
            .await
            .unwrap()
    };
    let partitions = |queues: &[Queue], path: &str| {
        let queue = queues.iter().find(|queue| queue.path == path).unwrap();
        Vec::from_iter(queue.partitions.iter().map(|it| it.partition.clone()))
    };
    let all = eventually("the job's queue to use its label", async || {
        Some(list("", None).await).filter(|all| partitions(&all.queues, "root.a.q2") == ["", "L2"])
    })
    .await;
    assert!(all.abridged);
    assert_eq!(partitions(&all.queues, "root").len(), 101);
    assert_eq!(partitions(&all.queues, "root.a"), ["", "L2"]);
    assert_eq!(partitions(&all.queues, "root.a.q1"), ["", "L1"]);
    assert_eq!(partitions(&all.queues, "root.a.q3"), [""]);

    let (one_queue, one_label) = (list("q3", None).await, list("", Some("L3")).await);
    assert!(!one_queue.abridged && !one_label.abridged);
    assert_eq!(partitions(&one_queue.queues, "root.a.q3").len(), 101);
    assert_eq!(partitions(&one_label.queues, "root.a.q3"), ["L3"]);
    assert_mentions(&rig.cli.ok("queue list").await, &["add --label"]);
    assert_mentions(
        &get(&rig, "/cluster/scheduler?partition=L3").await,
        &["root.a.q3", "113 queues"],
    );

    let metrics = get(&rig, "/metrics").await;
    let series =
        |pair: &str| format!("heddle_queue_maximum{{partition={pair},resource=\"vcores\"}}");
    assert_mentions(
        &metrics,
        &[&series(r#""L1",queue="root.a.q1""#), &series(r#""L2",queue="root.a.q2""#)],
    );
    assert!(!metrics.contains(&series(r#""L3",queue="root.a.q3""#)));

    let tree = rest(&rig, "scheduler").await;
    let children = &tree["scheduler"]["schedulerInfo"]["queues"]["queue"];
    assert_eq!(column(children, "queueName"), ["a", "default"]);
    let leaves = &children[0]["queues"]["queue"];
    assert_eq!(column(leaves, "queueName"), names);
    assert_eq!(
        column(&leaves[2]["capacities"]["queueCapacitiesByPartition"], "partitionName"),
        ["", "L2"]
    );
    assert_eq!(column(&leaves[2]["users"]["user"], "username"), ["ann"]);
}

#[tokio::test]
async fn a_page_ends_at_its_bytes_and_the_client_joins_the_pages_of_every_listing() {
    let rig = one_replica().await;
    for _ in 0..50 {
        let attempt_id = Master::unmanaged(&rig).await.next.attempt_id;
        let (status, diagnostics) = (FinalStatus::Failed.into(), "x".repeat(64 << 10));
        let finish = FinishMasterRequest { attempt_id, status, diagnostics };
        rig.api.finish_master(finish).await.unwrap();
    }
    let request = ListApplicationsRequest { page_size: 1_000, ..Default::default() };
    let page = rig.api.list_applications(request).await.unwrap();
    assert_eq!((page.applications.len(), &page.next_page_token), (47, &page.applications[46].id));
    assert_eq!(rig.cli.json("app list").await["applications"].as_array().unwrap().len(), 50);

    let hosts = Vec::from_iter((0..4_500).map(|n| format!("n{n:04}")));
    let mapping = |host: &String| Mapping { target: host.clone(), label: Some(String::new()) };
    let mappings = Vec::from_iter(hosts.iter().map(mapping));
    rig.api
        .map_nodes(MapNodesRequest { mappings: mappings.clone(), ..Default::default() })
        .await
        .unwrap();
    assert_eq!(rig.api.list_mappings(Default::default()).await.unwrap().mappings, mappings);

    let queues = async |page_token: &str| {
        let page_token = page_token.into();
        rig.api
            .list_queues(ListQueuesRequest { page_size: 1, page_token, ..Default::default() })
            .await
    };
    for (token, path, next) in [("", "root", "root"), ("root", "root.default", "")] {
        let page = queues(token).await.unwrap();
        assert_eq!((page.queues.len(), &*page.queues[0].path), (1, path));
        assert_eq!(page.next_page_token, next);
    }
    assert_eq!(queues("root.gone").await.unwrap_err().code(), Some(Code::FailedPrecondition));

    let node = RegisterNodeRequest { total: gigabytes(2_100), ..node_spec("big", "") };
    let _node = SimulatedNode::join(rig.api.clone(), node).await;
    let mut master = Master::unmanaged(&rig).await;
    let granted = master.obtain(ask(1, 2_100, 1, None)).await;
    let shown = rig.cli.json(&format!("app show {}", master.id)).await;
    assert_eq!(
        column(&shown["containers"], "id"),
        Vec::from_iter(granted.into_iter().map(|it| it.id))
    );
}
