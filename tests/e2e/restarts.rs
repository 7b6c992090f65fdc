//! Every replica dies and starts again.

use std::fs;

use futures::{StreamExt, stream};
use heddle_client::proto::{MapNodesRequest, Mapping};
use heddle_harness::{PATIENCE, Setup};
use serde_json::Value;

use crate::support::*;

const TWO_QUEUES: &str = "
    root.queues = default,etl
    root.default.capacity = 70
    root.etl.capacity = 30
";

/// What the listings show, less who served them.
async fn listings(rig: &Rig) -> Vec<Value> {
    let mut all = Vec::new();
    for (command, field) in [
        ("label list", "labels"),
        ("label rule list", "rules"),
        ("node list", "nodes"),
        ("queue list", "queues"),
        ("config history", "history"),
        ("config show", "settings"),
    ] {
        all.push(rig.cli.json(command).await.get(field).unwrap().clone());
    }
    all
}

#[tokio::test]
async fn sigkill_of_all_three_and_a_restart_bring_back_everything_acknowledged() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    rig.write_queues("two.xml", TWO_QUEUES);
    for change in [
        "label add CORE TASK(exclusive=false)",
        "label rule add cores --host core-* --label CORE",
        "queue apply two.xml",
        "config set heddle.labels.default-expression=CORE",
    ] {
        rig.cli.ok(change).await;
    }
    let _agent = rig.agent("core-1", "").await;
    let mut job = Job::submit(&rig.cli, "-n 3", HELD_TASK).await;
    job.started(3).await;
    let before = listings(&rig).await;

    // The replicas die with more writes on their way, straight after one was acknowledged.
    let api = rig.api.clone();
    let map = async |n| {
        let target = format!("host-{n}");
        let mappings = vec![Mapping { target: target.clone(), label: Some("TASK".into()) }];
        api.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
        target
    };
    let acknowledged: Vec<_> =
        stream::iter(0..).map(map).buffer_unordered(8).take(100).collect().await;
    rig.restart_all().await;

    assert_eq!(listings(&rig).await, before);
    for replica in &rig.replicas {
        let api = replica.client().with_patience(PATIENCE);
        let mappings = api.list_mappings(Default::default()).await.unwrap().mappings;
        for target in &acknowledged {
            assert!(mappings.iter().any(|it| it.target == *target), "{} lost {target}", replica.id);
        }
    }
    job.succeeds_running_each_once(3).await;
    assert!(rig.submit(Default::default()).await > job.id);
}

#[tokio::test]
async fn a_restart_never_reapplies_a_changed_file() {
    let mut rig = Rig::start("labels = ['kept', 'removed']", ONE_QUEUE).await;
    rig.cli.ok("label remove removed").await;
    let before = listings(&rig).await;

    rig.write_queues("queues.xml", TWO_QUEUES);
    let file = fs::read_to_string(rig.file()).unwrap().replace("'kept'", "'added'");
    fs::write(rig.file(), file + "\nsettings.'heddle.labels.hold-unlabelled' = true").unwrap();
    rig.restart_all().await;
    assert_eq!(listings(&rig).await, before);
    rig.replicas[0].process.says("differ from the replicated state, which stays in force").await;

    // Nor does a cluster that exists depend on the file.
    fs::write(rig.dir().join("queues.xml"), "<configuration>").unwrap();
    rig.restart_all().await;
    assert_eq!(listings(&rig).await, before);
}

#[tokio::test]
async fn one_replica_alone_runs_jobs_and_survives_a_restart() {
    let mut rig = Rig::with(Setup { replicas: 1, ..setup("", ONE_QUEUE) }).await;
    rig.cli.ok("label add CORE").await;
    let _agent = rig.agent("n1", "--label CORE").await;
    let mut job = Job::submit(&rig.cli, "--am-label CORE --label CORE -n 2", HELD_TASK).await;
    job.started(2).await;
    rig.restart_all().await;
    job.succeeds_running_each_once(2).await;
}
