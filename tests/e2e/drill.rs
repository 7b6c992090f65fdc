//! `heddle drill`.

use std::fs;

use crate::support::{Cli, ONE_QUEUE, Rig, assert_mentions, column, scratch};

#[tokio::test]
async fn every_fault_is_survived_with_nothing_lost_or_granted_twice() {
    let temporary = scratch();
    let mut command = Cli::new(temporary.path()).command("drill --json");
    command.env("TMPDIR", temporary.path());
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_mentions(
        &String::from_utf8_lossy(&output.stderr),
        &["1/13 kill-leader", "7/13 cut-link", "13/13 lose-spot"],
    );

    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(column(&report["faults"], "gap_ms").iter().filter(|gap| **gap != 0).count(), 13);
    // The links are cut for a second, in which only the grants that were on their way can arrive.
    let without_quorum = &report["faults"][9];
    assert_eq!(without_quorum["fault"], "isolate-all");
    assert!(without_quorum["gap_ms"].as_u64() > Some(500), "{report}");
    for harm in ["writes_lost", "containers_lost", "containers_granted_twice"] {
        assert_eq!(report[harm], 0, "{report}");
    }
    for work in ["writes_acknowledged", "containers_granted", "containers_ended_with_their_nodes"] {
        assert!(report[work].as_u64() > Some(0), "{report}");
    }
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_live_drill_needs_a_confirmation_and_only_hands_over() {
    let rig = Rig::start("", ONE_QUEUE).await;
    rig.await_in_touch(&["rm1", "rm2", "rm3"]).await;
    assert_mentions(&rig.cli.exits(2, "drill --live").await.stderr, &["--yes"]);
    for (fault, reason) in [("kill-leader", "signals only"), ("cut-link", "relays of its own")] {
        let refusal = rig.cli.exits(2, &format!("drill --live --yes --faults {fault}")).await;
        assert_mentions(&refusal.stderr, &[fault, "live cluster", reason]);
    }

    let report = rig.cli.json("drill --live --yes").await;
    assert!(report["writes_lost"] == 0 && report["containers_lost"].is_null(), "{report}");
    let target = report["faults"][0]["target"].as_str().unwrap();
    let changes = column(&rig.cli.json("audit").await["records"], "what");
    assert_eq!(changes, [format!("made {target} the leader")]);
    assert_eq!(column(&rig.cli.json("app list").await["applications"], "id"), [""; 0]);
}

#[tokio::test]
async fn a_live_drill_fails_and_moves_nothing_while_a_replica_is_down() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    rig.await_in_touch(&["rm1", "rm2", "rm3"]).await;
    let follower = (rig.leader().await + 1) % 3;
    let id = rig.replicas[follower].id.clone();

    // The leader is in touch with the follower, but its clients cannot reach it.
    let file = fs::read_to_string(rig.file()).unwrap();
    let file = file.replace(&rig.replicas[follower].grpc, &rig.ports.address(99));
    fs::write(rig.dir().join("cut.toml"), file).unwrap();
    let report = rig.cli.exits(1, "drill --live --yes --cluster cut.toml --json").await.json();
    assert_eq!(report["passed"], false);
    assert_eq!(column(&report["replicas_down"], "id"), [id.as_str()]);

    rig.replicas[follower].process.kill();
    let said = rig.cli.exits(1, "drill --live --yes").await.stdout;
    assert_mentions(&said, &[&format!("Replica {id} is down"), "FAILED."]);
    assert_eq!(column(&rig.cli.json("audit").await["records"], "what"), [""; 0]);
}
