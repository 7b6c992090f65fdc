//! A Dataproc user's question: a job with an AM label stays ACCEPTED beside idle labelled nodes.

use futures::future::join_all;
use heddle_client::proto::ApplicationState;

use crate::support::*;

/// What Hadoop's own `capacity-scheduler.xml` sets.
const STOCK: &str = "
    maximum-applications = 10000
    maximum-am-resource-percent = 0.1
    resource-calculator = org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator
    root.queues = default
    root.default.capacity = 100
    root.default.user-limit-factor = 1
    root.default.maximum-capacity = 100
    root.default.state = RUNNING
    root.default.acl_submit_applications = *
    root.default.acl_administer_queue = *
    root.default.acl_application_max_priority = *
    node-locality-delay = 40
    queue-mappings-override.enable = false
    per-node-heartbeat.maximum-offswitch-assignments = 1
";
const LEAF_KEY: &str = "root.default.accessible-node-labels.my-label.capacity";

/// The user's steps: a non-exclusive label, on two of four nodes.
async fn label_two_of_four(rig: &Rig) -> Vec<Agent> {
    let agents = join_all((0..4).map(async |n| rig.agent(&format!("w-{n}"), "").await)).await;
    rig.cli.ok("label add my-label(exclusive=false)").await;
    rig.cli.ok("label map w-0=my-label w-1=my-label").await;
    agents
}

async fn assert_succeeds_from_the_label(rig: &Rig, job: &mut Job) {
    job.succeeds().await;
    let attempts = rig.app(&job.id).await.attempts;
    assert_eq!(attempts.len(), 1);
    assert!(["w-0", "w-1"].contains(&host_of(&attempts[0].am_node)), "{attempts:?}");
}

#[tokio::test]
async fn the_job_starts_with_the_stock_file_with_the_leafs_capacity_and_with_the_published_cure() {
    let rig = Rig::start("", STOCK).await;
    let _agents = label_two_of_four(&rig).await;
    let run = async || {
        let mut job = Job::submit(&rig.cli, "--am-label my-label", "true").await;
        assert_succeeds_from_the_label(&rig, &mut job).await;
    };
    run().await;

    let leaf_alone = format!("{STOCK}{LEAF_KEY} = 100");
    let cure = format!(
        "{leaf_alone}
        root.accessible-node-labels = my-label
        root.accessible-node-labels.my-label.capacity = 100
        root.default.accessible-node-labels = my-label"
    );
    for queues in [leaf_alone, cure] {
        rig.write_queues("next.xml", &queues);
        rig.cli.ok("queue apply next.xml").await;
        run().await;
    }
}

#[tokio::test]
async fn a_share_that_really_is_zero_is_explained_and_cured_without_a_restart() {
    let others_share = "
        root.queues = default,other
        root.default.capacity = 50
        root.other.capacity = 50
        root.other.accessible-node-labels.my-label.capacity = ";
    let rig = Rig::start("", &format!("{others_share}100")).await;
    let _agents = label_two_of_four(&rig).await;
    let key = format!("yarn.scheduler.capacity.{LEAF_KEY}");

    let mut job = Job::submit(&rig.cli, "--am-label my-label", "true").await;
    job.process.says(&key).await;
    let app = rig.app(&job.id).await.application.unwrap();
    assert_eq!(app.state(), ApplicationState::Accepted);
    let fields = [
        "AM Partition = my-label",
        "Partition Resource = <memory:16384, vCores:16>",
        "Queue's Absolute capacity = 0.0 %",
        "Queue's Absolute used capacity = 0.0 %",
        "Queue's Absolute max capacity = 0.0 %",
        "root.default has no share of partition my-label",
        &key,
    ];
    assert_mentions(&app.diagnostics, &fields);
    let warnings = &rig.cli.json("config check queues.xml").await["warnings"];
    assert_eq!(column(warnings, "key"), [key]);
    assert_mentions(&warnings[0]["problem"].to_string(), &["zero", "waits for ever"]);

    rig.write_queues("fixed.xml", &format!("{others_share}50\n{LEAF_KEY} = 50"));
    assert!(column(&rig.cli.json("config check fixed.xml").await["warnings"], "key").is_empty());
    rig.cli.ok("queue apply fixed.xml").await;
    assert_succeeds_from_the_label(&rig, &mut job).await;
}
