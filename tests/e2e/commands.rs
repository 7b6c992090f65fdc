//! Managing applications and reading their logs from the command line.

use heddle_harness::{Process, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// What `app logs --json` prints, as sorted `container number, stream, line`.
fn records(stdout: &str) -> Vec<String> {
    let mut records = Vec::from_iter(stdout.lines().map(|line| {
        let record: Value = serde_json::from_str(line).unwrap();
        let [container, stream, line] =
            ["container", "stream", "line"].map(|it| record[it].as_str().unwrap());
        format!("{} {stream} {line}", container.chars().last().unwrap())
    }));
    records.sort();
    records
}

#[tokio::test]
async fn logs_show_ended_and_live_tasks_as_text_or_json() {
    let rig = Rig::start("", ONE_QUEUE).await;
    let agent = rig.agent("n1", "").await;
    // Only one task fits at a time, so the first has ended when the second starts.
    let task = format!(
        r#"echo out $HEDDLE_TASK_INDEX; printf 'caf\303\251 \377' >&2
        [ $HEDDLE_TASK_INDEX = 0 ] && exit{HELD_TASK}"#
    );
    let mut job = Job::submit(&rig.cli, "-n 2 --memory 4g", &task).await;
    job.started(1).await;
    let mut expected = vec![
        "2 stderr café \u{fffd}",
        "2 stdout out 0",
        "3 stderr café \u{fffd}",
        "3 stdout out 1",
    ];
    let so_far =
        async || Some(records(&rig.cli.ok("app logs 1 --json").await)).filter(|it| it.len() >= 4);
    assert_eq!(eventually("the output so far", so_far).await, expected);
    let text = rig.cli.exits(0, "app logs 1").await;
    assert_eq!(text.stdout, "out 0\nout 1\n");
    assert_mentions(&text.stderr, &["task 0, container_", "task 1, container_", &agent.id, "café"]);

    let log = rig.dir().join("follower.log");
    let mut follower = Process::spawn(&mut rig.cli.command("app logs 1 --follow"), &log);
    follower.says("out 1").await;
    job.succeeds().await;
    assert!(follower.exited().await.success());
    assert_mentions(&follower.log(), &["out 0", "task 1 done"]);

    expected.push("3 stdout task 1 done");
    for flags in ["", "--follow"] {
        assert_eq!(records(&rig.cli.ok(&format!("app logs 1 --json {flags}")).await), expected);
    }
    assert_eq!(records(&rig.cli.ok("app logs 1 --json --container 2").await), expected[..2]);
    assert_mentions(&rig.cli.refused("app logs 1 --container 9").await, &["no worker has"]);

    drop(agent);
    assert_mentions(&rig.cli.refused("app logs 1").await, &["did not answer"]);
}

#[tokio::test]
async fn an_application_is_listed_reprioritised_moved_and_killed() {
    let queues = "root.queues = default,etl\nroot.default.capacity = 50\nroot.etl.capacity = 50";
    let rig = Rig::start("settings.'yarn.cluster.max-application-priority' = 5", queues).await;
    let _agent = rig.agent("n1", "").await;
    rig.cli.exits(1, "run --retries 0 -n 2 false").await;
    let id = rig.cli.ok("run --detach --name nap sleep 600").await.trim().to_owned();
    rig.await_app(&id, "its task", |report| report.containers.len() == 2).await;

    assert_eq!(rig.cli.json("app priority 2 3").await["priority"], 3);
    assert_mentions(
        &rig.cli.ok("app priority 2 9").await,
        &["priority 5", "max-application-priority"],
    );
    rig.cli.ok("app move 2 etl").await;
    let used = &rig.cli.json("queue show etl").await["queue"]["partitions"][0]["used"];
    assert_eq!(used["memory_mb"], 2048);
    for (filter, names) in [
        ("", json!(["false", "nap"])),
        ("--state running", json!(["nap"])),
        ("--queue default --user ann", json!(["false"])),
        ("--user bob", json!([])),
    ] {
        let listing = rig.cli.json(&format!("app list {filter}")).await;
        assert_eq!(json!(column(&listing["applications"], "name")), names, "{filter}");
    }
    assert_mentions(&rig.cli.ok("app list").await, &["finished (failed)", &id, "root.etl"]);
    assert_mentions(&rig.cli.ok("app show 2").await, &["nap", "root.etl", "_01_000002"]);
    let failure = rig.cli.ok("app show 1").await;
    assert_eq!(failure.lines().filter(|line| line.trim().starts_with("task ")).count(), 2);

    assert_mentions(&rig.cli.ok("app kill 1").await, &["had already finished (failed)"]);
    assert_mentions(&rig.cli.ok(&format!("app kill {id}")).await, &["Killed"]);
    let app = &rig.cli.json("app show 2").await["application"];
    assert_eq!(json!([app["state"], app["containers"]]), json!(["killed", 0]));
    assert_mentions(&rig.cli.refused("app move 2 default").await, &["already ended"]);
}
