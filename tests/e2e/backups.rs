//! Backups, and the way back from a lost quorum.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use heddle_client::proto::{ApplicationState, NodeState};
use heddle_harness::until;

use crate::support::{HELD_TASK, Job, ONE_QUEUE, Rig, assert_mentions, column, is_alive, setup};

/// Founds the cluster anew on its first replica, and adds the others.
async fn restore(rig: &mut Rig, file: &str) {
    rig.replicas.iter_mut().for_each(|replica| replica.process.kill());
    let line = format!("backup restore {file} --id rm1");
    assert_mentions(&rig.cli.refused(&line).await, &["already holds a cluster's state"]);
    fs::remove_dir_all(&rig.replicas[0].data_dir).unwrap();
    rig.cli.ok(&line).await;
    rig.restart(0);
    for replica in 1..3 {
        rig.restart_empty(replica).await;
        rig.labels_on(0).await;
        rig.cli.ok(&format!("replica add rm{}", replica + 1)).await;
    }
}

#[tokio::test]
async fn a_restore_reissues_no_id_and_ends_the_containers_started_since() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let agent = rig.agent("w", "").await;
    rig.cli.ok("label add KEPT").await;
    let before = Job::submit(&rig.cli, "-n 1", HELD_TASK).await;
    let mut tasks = before.started(1).await;
    let saved = rig.cli.json("backup save one.backup").await;
    assert_eq!((&saved["labels"], &saved["unfinished_applications"]), (&1.into(), &1.into()));
    assert_eq!(rig.cli.json("backup inspect one.backup").await, saved);
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(rig.dir().join("one.backup")), 0o600);
    assert_eq!(mode(rig.replicas[0].data_dir.clone()), 0o700);

    rig.cli.ok("label add FORGOTTEN").await;
    let since = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    tasks.extend(since.started(2).await);
    let mut ids = vec![before.id.clone(), since.id.clone()];

    // Twice from the same file, which must not give the same ids either.
    for _ in 0..2 {
        restore(&mut rig, "one.backup").await;
        until("the old tasks to be killed", async || !tasks.iter().any(|it| is_alive(it.pid)))
            .await;
        rig.await_node(&agent.id, NodeState::Running).await;
        assert_eq!(rig.labels_on(2).await, ["KEPT"]);
        let failed = rig.app(&before.id).await.application.unwrap();
        assert_eq!(failed.state(), ApplicationState::Failed);
        assert_mentions(&failed.diagnostics, &["restored from a backup"]);

        let mut after = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
        after.succeeds_running_each_once(2).await;
        // A container's id starts with its application's.
        assert!(!ids.contains(&after.id), "{} again", after.id);
        ids.push(after.id.clone());
    }
    assert_eq!((before.starts().len(), since.starts().len()), (1, 2));
    let changes = column(&rig.cli.json("audit").await["records"], "what");
    assert_eq!(changes[..2], ["added labels KEPT", "saved a backup"]);
    assert_mentions(changes[2].as_str().unwrap(), &["restored cluster test"]);
}

#[tokio::test]
async fn a_lone_survivor_brings_back_all_that_it_holds() {
    let mut setup = setup("", ONE_QUEUE);
    setup.raft += "snapshot_every_entries = 8\nkeep_entries = 2\n";
    let mut rig = Rig::with(setup).await;
    // With the third down, the first must hold every acknowledged write.
    rig.replicas[2].process.kill();
    let labels = Vec::from_iter((10..30).map(|number| format!("L{number}")));
    for label in &labels {
        rig.cli.ok(&format!("label add {label}")).await;
    }
    rig.replicas[1].process.kill();

    let salvage = "backup salvage last.backup --id rm1";
    assert_mentions(&rig.cli.refused(salvage).await, &["in use by a running process"]);
    rig.replicas[0].process.kill();
    rig.cli.ok(salvage).await;
    let old_directory = rig.dir().join("old");
    fs::rename(&rig.replicas[2].data_dir, &old_directory).unwrap();
    fs::create_dir(&rig.replicas[2].data_dir).unwrap();
    restore(&mut rig, "last.backup").await;
    assert_eq!(rig.labels_on(2).await, labels);

    // A replica of the old cluster has no part in the new.
    rig.restart_with(2, |command| command.arg("--data-dir").arg(&old_directory));
    assert_eq!(rig.replicas[2].process.exited().await.code(), Some(1));
    assert_mentions(&rig.replicas[2].process.log(), &["is from another cluster"]);
    rig.cli.ok("label add NEW").await;
}

#[tokio::test]
async fn a_bad_file_is_named_and_nothing_is_written() {
    let rig = Rig::start("", ONE_QUEUE).await;
    rig.cli.ok("backup save good").await;
    let good = fs::read(rig.dir().join("good")).unwrap();
    fs::write(rig.dir().join("short"), &good[..good.len() / 2]).unwrap();
    let other = fs::read_to_string(rig.file()).unwrap().replace("\"test\"", "\"other\"");
    fs::write(rig.dir().join("other.toml"), other).unwrap();
    for (line, cause) in [
        ("backup save good", "never replaces a file"),
        ("backup save nowhere/file", "cannot write"),
        ("backup inspect short", "damaged or cut short"),
        ("backup inspect cluster.toml", "not a Heddle backup"),
        ("backup restore short --id rm1 --data-dir new", "damaged or cut short"),
        ("backup restore good --id rm1 --data-dir new --cluster other.toml", "of cluster test"),
        ("backup restore good --id rm1", "in use by a running process"),
        ("backup salvage file --id rm1 --data-dir new", "no replica has run there"),
    ] {
        assert_mentions(&rig.cli.refused(line).await, &[cause]);
    }
    assert_eq!(fs::read(rig.dir().join("good")).unwrap(), good);
    assert!(!rig.dir().join("new").exists() && !rig.dir().join("file").exists());
}
