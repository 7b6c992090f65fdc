//! Disks that fill up, fail and rot.

use std::fs;
use std::path::PathBuf;

use heddle_harness::until;

use crate::support::{ONE_QUEUE, Rig, assert_mentions, setup};

async fn a_failing_leader_stops_and_comes_back(kind: &str, cause: &str) {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let (library, fault) = (rig.preload_library("failing_disk"), rig.dir().join("fault"));
    let restart_on_failing_disk = |rig: &mut Rig| {
        rig.restart_with(0, |it| {
            it.env("LD_PRELOAD", &library).env("FAULT", &fault).env("FAULT_KIND", kind)
        });
    };
    restart_on_failing_disk(&mut rig);
    rig.labels_on(0).await;
    rig.await_in_touch(&["rm1", "rm2", "rm3"]).await;
    rig.cli.ok("leader transfer rm1").await;
    rig.cli.ok("label add BEFORE").await;

    fs::write(&fault, "").unwrap();
    rig.cli.ok("label add DURING").await;
    assert_eq!(rig.replicas[0].process.exited().await.code(), Some(1));
    let log = rig.replicas[0].process.log();
    assert_mentions(log.lines().last().unwrap(), &["replica rm1 stopped", cause]);
    assert!(!log.contains("panicked"), "{log}");

    // While the fault lasts, a start must blame the disk and not the data.
    restart_on_failing_disk(&mut rig);
    assert_eq!(rig.replicas[0].process.exited().await.code(), Some(1));
    let log = rig.replicas[0].process.log();
    assert_mentions(log.lines().last().unwrap(), &["cannot use the data directory", cause]);
    assert!(!log.contains("damaged"), "{log}");

    rig.restart(0);
    assert_eq!(rig.labels_on(0).await, ["BEFORE", "DURING"]);
}

#[tokio::test]
async fn a_full_disk_stops_its_replica_cleanly() {
    a_failing_leader_stops_and_comes_back("full", "No space left on device").await;
}

#[tokio::test]
async fn a_failed_sync_stops_its_replica_cleanly() {
    a_failing_leader_stops_and_comes_back("sync", "Input/output error").await;
}

#[tokio::test]
async fn a_damaged_snapshot_is_named_and_its_replica_rebuilt_from_its_peers() {
    let mut setup = setup("labels = ['A']", ONE_QUEUE);
    setup.raft += "snapshot_every_entries = 5\nkeep_entries = 1\n";
    let mut rig = Rig::with(setup).await;
    let snapshot = rig.replicas[1].data_dir.join("snapshot");
    until("a snapshot", async || {
        rig.api.new_application(Default::default()).await.unwrap();
        snapshot.exists()
    })
    .await;
    rig.replicas[1].process.kill();
    let whole = fs::read(&snapshot).unwrap();
    fs::write(&snapshot, &whole[..whole.len() - 9]).unwrap();

    for line in ["server --id rm2", "backup salvage file --id rm2"] {
        assert_mentions(&rig.cli.refused(line).await, &["rm2", "the snapshot is damaged"]);
    }
    rig.restart_empty(1).await;
    rig.cli.ok("replica replace rm2").await;
    assert_eq!(rig.labels_on(1).await, ["A"]);
}

#[tokio::test]
async fn damage_to_sleds_metadata_stops_the_start_and_never_hangs_it() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    // With rm3 gone, each write waits for a flush of rm2's, however slow the disk.
    rig.replicas[2].process.kill();
    for _ in 0..60 {
        rig.api.new_application(Default::default()).await.unwrap();
    }
    rig.labels_on(1).await;
    rig.replicas[1].process.kill();
    let files = fs::read_dir(rig.replicas[1].data_dir.join("log/metadata")).unwrap();
    let is_log = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("log_");
    let log = files.map(|file| file.unwrap().path()).filter(is_log).max().unwrap();
    let mut bytes = fs::read(&log).unwrap();
    let middle = bytes.len() / 2;

    bytes[middle] ^= 1;
    fs::write(&log, &bytes).unwrap();
    let name = log.file_name().unwrap().to_str().unwrap();
    assert_mentions(&rig.cli.refused("server --id rm2").await, &["the log is damaged", name]);
    assert_eq!(fs::read(&log).unwrap(), bytes, "the evidence was changed");

    // This looks like a torn write, and leaves sled with the addresses of leaves that have moved.
    fs::write(&log, &bytes[..middle]).unwrap();
    assert_mentions(&rig.cli.refused("server --id rm2").await, &["cannot recover", "log"]);
}
