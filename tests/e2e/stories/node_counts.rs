//! YARN-6148: an AM measures its blacklist against the whole cluster, and so bans its whole label.

use std::collections::BTreeMap;

use futures::future::join_all;
use heddle_client::proto::{QueueMove, RegisterNodeRequest, SubmitRequest};

use crate::support::*;

fn counts<const N: usize>(pairs: [(&str, u32); N]) -> BTreeMap<String, u32> {
    pairs.map(|(label, count)| (label.into(), count)).into()
}

/// Unlabelled nodes that add to the counts, but are too small for the tests' tasks.
async fn small_nodes(rig: &Rig, count: u32) -> Vec<SimulatedNode> {
    let spec = |n| RegisterNodeRequest { total: gigabytes(1), ..node_spec(&format!("n{n}"), "") };
    join_all((0..count).map(|n| SimulatedNode::join(rig.api.clone(), spec(n)))).await
}

#[tokio::test]
async fn a_job_whose_tasks_fail_on_both_gpu_nodes_of_100_still_ends() {
    let rig = Rig::start("labels = ['gpu']", ONE_QUEUE).await;
    let _nodes = tokio::join!(
        rig.agent("gpu-1", "--label gpu"),
        rig.agent("gpu-2", "--label gpu"),
        rig.agent("head", ""),
        small_nodes(&rig, 97),
    );
    assert_eq!(column(&rig.cli.json("node list").await["nodes"], "id").len(), 100);

    // Three failures make a host a suspect, and no task gets further until both hosts are.
    let task = r#"
        for host in gpu-1 gpu-2; do
            [ "$(grep -cs $host "$DIR/failures")" -ge 3 ] && continue
            echo $HEDDLE_NODE >> "$DIR/failures"
            exit 1
        done 2>/dev/null"#;
    let flags = "--am-place head --am-strict --label gpu -n 2 --memory 8g --retries 1000";
    let mut job = Job::submit(&rig.cli, flags, &format!("{task}{HELD_TASK}")).await;
    let starts = job.started(2).await;
    assert_ne!(starts[0].node, starts[1].node);
    assert!(job.notes("failures").len() >= 6);
    let outlook = rig.app(&job.id).await.outlook.unwrap();
    assert_eq!((outlook.node_count, outlook.node_count_by_partition["gpu"]), (2, 2));

    // One host is already half of the label, so the blacklist is lifted before it bans anything.
    let output = job.succeeds().await;
    assert!(!output.contains("blacklisting"), "{output}");
}

#[tokio::test]
async fn the_shell_am_lifts_its_blacklist_at_a_third_of_the_label_not_counting_borrowed_nodes() {
    let rig = Rig::start("labels = ['head', 'spare(exclusive=false)']", ONE_QUEUE).await;
    let _nodes = tokio::join!(
        rig.agent("head", "--label head"),
        rig.agent("own-1", ""),
        rig.agent("spare", "--label spare"),
        small_nodes(&rig, 3),
    );
    let task = r#"echo ${HEDDLE_NODE%:*} >> "$DIR/tries"; [ $(wc -l < "$DIR/tries") -gt 9 ]"#;
    let mut job = Job::submit(&rig.cli, "--am-label head --memory 8g --retries 9", task).await;

    // One of the partition's four nodes is banned. The borrowed one would make it two.
    job.process.says("blacklisting own-1,").await;
    job.process.says("blacklisting spare,").await;
    assert!(!job.process.log().contains("lifting"));

    let _fifth = rig.agent("own-2", "").await;
    assert_mentions(&job.succeeds().await, &["lifting the blacklist on own-1, as"]);
    let tries = job.notes("tries");
    assert_eq!(tries[..9], [["own-1"; 3], ["spare"; 3], ["own-2"; 3]].concat());
    assert!(tries[9].starts_with("own-"), "{tries:?}");
}

#[tokio::test]
async fn the_reply_counts_the_active_nodes_of_each_label_that_was_asked_for() {
    let rig = Rig::start("labels = ['gpu', 'ssd', 'spare(exclusive=false)']", ONE_QUEUE).await;
    let (plain, spare, ..) = &tokio::join!(
        rig.agent("plain", ""),
        rig.agent("spare", "--label spare"),
        rig.agent("gpu-1", "--label gpu"),
        rig.agent("gpu-2", "--label gpu"),
        rig.agent("ssd", "--label ssd"),
    );
    let mut master = Master::unmanaged(&rig).await;
    master.obtain(ask(1, 1, 1, Some("gpu"))).await;
    assert_eq!(master.outlook().await.node_count_by_partition, counts([("gpu", 2)]));

    // A container says which partition it is on. Borrowing one does not add it to the map.
    let granted = master.obtain(ask(2, 3, 4, None)).await;
    let places: Vec<_> = granted.iter().map(|it| (&it.node, &*it.partition)).collect();
    assert_eq!(places, [(&plain.id, ""), (&plain.id, ""), (&spare.id, "spare")]);
    assert_eq!(master.outlook().await.node_count_by_partition, counts([("", 1), ("gpu", 2)]));

    master.obtain(ask(3, 1, 1, Some("spare"))).await;
    rig.cli.ok("node drain gpu-2").await;
    let expected = counts([("", 1), ("gpu", 1), ("spare", 1)]);
    assert_eq!(master.outlook().await.node_count_by_partition, expected);
}

#[tokio::test]
async fn with_labels_off_the_map_is_empty_and_the_count_is_the_clusters() {
    let rig = Rig::start("settings.'yarn.node-labels.enabled' = false", ONE_QUEUE).await;
    let _agents = tokio::join!(rig.agent("n1", ""), rig.agent("n2", "--label gpu"));
    let mut master = Master::unmanaged(&rig).await;
    master.obtain(ask(1, 1, 1, None)).await;
    let outlook = master.outlook().await;
    assert_eq!((outlook.node_count, outlook.node_count_by_partition), (2, counts([])));
}

#[tokio::test]
async fn an_am_is_told_the_default_labels_at_registration_and_after_a_move() {
    let queues = "
        root.queues = train,serve
        root.train.capacity = 50
        root.train.default-node-label-expression = gpu
        root.serve.capacity = 50
        root.serve.default-node-label-expression = ssd
    ";
    let rig = Rig::start("labels = ['gpu', 'ssd', 'own']", queues).await;
    let (queue, label) = ("train".into(), Some("own".into()));
    let mut master =
        Master::register(&rig, SubmitRequest { queue, label, ..Default::default() }).await;
    assert_eq!(master.welcome.queue_default_label(), "gpu");
    assert_eq!(master.welcome.application_label(), "own");

    rig.cli.ok(&format!("app move {} serve", master.id)).await;
    let moved = QueueMove { queue: "root.serve".into(), default_label: Some("ssd".into()) };
    assert_eq!(master.allocate().await.moved, Some(moved));
    assert_eq!(master.allocate().await.moved, None);
}
