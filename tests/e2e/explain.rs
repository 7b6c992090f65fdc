//! `heddle explain`: each cause is followed by the change that it suggests.

use heddle_harness::eventually;
use serde_json::{Value, json};

use crate::support::*;

async fn await_cause(rig: &Rig, job: &Job, limit: &str) -> Value {
    eventually(&format!("the cause {limit}"), async || {
        let explanation = rig.cli.json(&format!("explain {}", job.id)).await;
        Some(explanation["asks"][0]["causes"][0].clone()).filter(|cause| cause["limit"] == limit)
    })
    .await
}

#[tokio::test]
async fn a_job_is_freed_by_following_one_explanation_after_another() {
    let mut queues = "
        root.queues = default,other
        root.default.capacity = 25
        root.default.maximum-capacity = 50
        root.other.capacity = 75"
        .to_owned();
    let rig = Rig::start("labels = ['head']", &queues).await;
    let _agents = tokio::join!(rig.agent("n1", ""), rig.agent("n2", ""));
    let mut job = Job::submit(&rig.cli, "--am-label head -n 4 --memory 2g", HELD_TASK).await;

    let cause = await_cause(&rig, &job, "no_active_nodes").await;
    assert_mentions(&cause["remedy"].to_string(), &["heddle label map"]);
    rig.cli.ok("label map n1=head").await;

    // The default partition is now 8 GB, of which the queue may have 4.
    let mut apply = async |cause: &Value, value: &str| {
        let key = cause["keys"][0].as_str().unwrap().strip_prefix("yarn.scheduler.capacity.");
        queues = queues.replace(&format!("{} = ", key.unwrap()), "replaced = ");
        queues += &format!("\n{} = {value}", key.unwrap());
        rig.write_queues("next.xml", &queues);
        rig.cli.ok("queue apply next.xml").await;
    };
    job.started(2).await;
    let cause = await_cause(&rig, &job, "queue_maximum").await;
    assert_eq!(cause["figures"]["limit"]["memory_mb"], 4096);
    assert_eq!(cause["nodes"], 2);
    let filters = cause["filters"].as_array().unwrap();
    assert!(filters.contains(&json!({"name": "other_partition", "removed": 1})), "{filters:?}");
    let summary = cause["summary"].as_str().unwrap();
    let shown = ["Waiting for 2 containers of 2 GB", summary, "2 known - 1 other partition"];
    assert_mentions(&rig.cli.ok("explain 1").await, &shown);
    assert_mentions(&rig.app(&job.id).await.application.unwrap().diagnostics, &[summary]);
    apply(&cause, "100").await;

    let cause = await_cause(&rig, &job, "user_limit").await;
    assert_eq!(job.starts().len(), 2);
    apply(&cause, "4").await;

    job.started(4).await;
    assert_mentions(&rig.cli.ok("explain 1").await, &["not waiting for any container"]);
    job.succeeds_running_each_once(4).await;
}
