//! Adding, removing and replacing replicas, and moving the lead.

use std::fs;

use heddle_client::proto::Role;
use heddle_harness::{Setup, until};
use nix::sys::signal::{SIGCONT, SIGSTOP, SIGTERM};

use crate::support::{Load, ONE_QUEUE, Rig, assert_mentions, column, setup};

const ALL: [&str; 3] = ["rm1", "rm2", "rm3"];

/// One whose log is compacted all the time, so that a newcomer needs a snapshot.
async fn compacting() -> Rig {
    let mut setup = setup("", ONE_QUEUE);
    setup.raft += "snapshot_every_entries = 40\nkeep_entries = 5\n";
    Rig::with(setup).await
}

async fn members(rig: &Rig) -> Vec<String> {
    let replicas = rig.api.list_replicas(Default::default()).await.unwrap().replicas;
    replicas.into_iter().map(|it| if it.voter { it.id } else { it.id + " learns" }).collect()
}

#[tokio::test]
async fn three_become_five_and_three_again_under_load() {
    let mut rig = compacting().await;
    let load = Load::start(&rig).await;
    for newcomer in [3, 4] {
        rig.grow(&["--join"]);
        rig.await_serving(newcomer).await;
    }
    rig.cli.ok("replica add rm4 --learner").await;
    assert_eq!(members(&rig).await, ["rm1", "rm2", "rm3", "rm4 learns"]);
    assert_mentions(&rig.cli.refused("leader transfer rm4").await, &["rm4 is a learner"]);
    for line in ["replica add rm4", "replica add rm5", "replica add rm5"] {
        rig.cli.ok(line).await;
    }
    assert_eq!(members(&rig).await, ["rm1", "rm2", "rm3", "rm4", "rm5"]);

    // Five survive the loss of two.
    (0..2).for_each(|replica| rig.replicas[replica].process.signal(SIGSTOP));
    load.goes_on().await;
    (0..2).for_each(|replica| rig.replicas[replica].process.signal(SIGCONT));

    rig.await_in_touch(&["rm1", "rm2", "rm3", "rm4", "rm5"]).await;
    rig.cli.ok("leader transfer rm1").await;
    for (replica, id) in ALL.iter().enumerate().take(2) {
        rig.cli.ok(&format!("replica remove {id}")).await;
        let removed = &mut rig.replicas[replica].process;
        assert_eq!(removed.exited().await.code(), Some(1));
        assert_mentions(&removed.log(), &["it has been removed from the cluster"]);
    }
    assert_eq!(members(&rig).await, ["rm3", "rm4", "rm5"]);
    load.lost_nothing(&rig, &[2, 3, 4]).await;

    // A removed replica that is started again stays out.
    rig.restart(0);
    assert_eq!(rig.replicas[0].process.exited().await.code(), Some(1));
    assert_mentions(&rig.cli.refused("replica remove rm1").await, &["no replica rm1"]);
}

#[tokio::test]
async fn a_leader_whose_disk_is_gone_is_replaced_under_load() {
    let mut rig = compacting().await;
    let load = Load::start(&rig).await;
    let lost = rig.kill_leader().await;
    let id = ALL[lost];
    fs::remove_dir_all(&rig.replicas[lost].data_dir).unwrap();
    rig.restart(lost);
    assert_eq!(rig.replicas[lost].process.exited().await.code(), Some(1));
    assert_mentions(&rig.replicas[lost].process.log(), &["may not vote again", "--join"]);

    rig.restart_empty(lost).await;
    assert_mentions(&rig.cli.refused(&format!("replica add {id}")).await, &["replica replace"]);
    rig.cli.ok(&format!("replica replace {id}")).await;
    assert_eq!(members(&rig).await, ALL);

    // Its vote counts.
    let other = (lost + 1) % 3;
    rig.replicas[other].process.kill();
    load.lost_nothing(&rig, &[lost, (lost + 2) % 3]).await;
}

#[tokio::test]
async fn a_wiped_replica_lends_no_vote_while_it_waits() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    rig.restart_empty(2).await;
    rig.replicas[1].process.kill();
    let (write, read) =
        tokio::join!(rig.cli.refused("label add A"), rig.cli.refused("--replica rm3 label list"));
    assert_mentions(&write, &["no quorum"]);
    assert_mentions(&read, &["no quorum", "waiting for `heddle replica replace rm3`"]);
    assert_eq!(rig.replicas[2].status().await.unwrap().role(), Role::Forming);
    let status = rig.cli.json("status").await;
    assert!(status["leader"].is_null());
    assert_eq!(column(&status["replicas"], "role")[1..], ["unreachable", "forming"]);
}

#[tokio::test]
async fn a_change_that_would_lose_the_quorum_is_refused() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    rig.replicas[2].process.kill();
    rig.await_in_touch(&ALL[..2]).await;
    assert_eq!(rig.cli.json("replica list").await["spare_voters"], 0);
    for line in ["replica remove rm1", "replica remove rm2"] {
        assert_mentions(
            &rig.cli.refused(line).await,
            &["lose the quorum", "out of touch with rm3"],
        );
    }
    assert_mentions(&rig.cli.refused("leader transfer rm3").await, &["out of touch with rm3"]);
    assert_mentions(&rig.cli.refused("replica replace rm3").await, &["does not answer", "--join"]);
    assert_eq!(members(&rig).await, ALL);

    rig.cli.ok("replica remove rm3").await;
    rig.cli.ok("replica remove rm1").await;
    assert_mentions(&rig.cli.refused("replica remove rm2").await, &["last replica"]);
    rig.cli.ok("label add A").await;
}

#[tokio::test]
async fn a_newcomer_that_was_not_told_to_join_says_how() {
    let mut rig = Rig::with(Setup { replicas: 1, ..setup("", ONE_QUEUE) }).await;
    rig.grow(&[]);
    assert_eq!(rig.replicas[1].process.exited().await.code(), Some(1));
    assert_mentions(&rig.replicas[1].process.log(), &["--join", "heddle replica add rm2"]);
}

#[tokio::test]
async fn the_lead_goes_where_it_is_sent_and_leaves_before_its_holder_does() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    for id in ALL {
        rig.await_in_touch(&ALL).await;
        rig.cli.ok(&format!("leader transfer {id}")).await;
    }
    let changes = column(&rig.cli.json("audit").await["records"], "what");
    assert_eq!(changes, ALL.map(|id| format!("made {id} the leader")));
    assert_mentions(&rig.cli.refused("leader transfer rm9").await, &["no replica rm9"]);

    rig.await_in_touch(&ALL).await;
    let leader = rig.leader().await;
    let before = rig.replicas[leader].process.log().len();
    rig.replicas[leader].process.signal(SIGTERM);
    assert!(rig.replicas[leader].process.exited().await.success());
    let last_words = &rig.replicas[leader].process.log()[before..];
    let names_a_successor =
        |other: usize| last_words.contains(&format!("leader={:?}", ALL[(leader + other) % 3]));
    assert!(names_a_successor(1) || names_a_successor(2), "{last_words}");
    until("a write", async || rig.cli.outcome("label add A").await.status == Some(0)).await;
}
