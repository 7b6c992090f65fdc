//! Today's binary beside the real release, 48d920b, which `.ci/released-binary` builds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use heddle_client::proto::{AddLabelsRequest, LabelDefinition};
use heddle_harness::{PATIENCE, Setup, eventually, until};
use nix::sys::signal::SIGTERM;
use serde_json::Value;

use crate::support::*;

const ALL: [&str; 3] = ["rm1", "rm2", "rm3"];
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../heddle-rm/tests/formats");

#[derive(Clone)]
struct Release {
    binary: PathBuf,
    flags: Vec<&'static str>,
}

impl Release {
    fn today() -> Self {
        Self { binary: HEDDLE.into(), flags: Vec::new() }
    }

    fn earlier(flags: &[&'static str]) -> Self {
        let binary =
            env::var_os("HEDDLE_RELEASED_BIN").expect("HEDDLE_RELEASED_BIN names the binary");
        Self { binary: binary.into(), flags: flags.into() }
    }

    fn cli(&self, dir: &Path) -> Cli {
        Cli { binary: self.binary.clone(), ..Cli::new(dir) }
    }

    fn start(&self, rig: &mut Rig, replica: usize) {
        rig.replicas[replica].binary = self.binary.clone();
        rig.restart_with(replica, |command| command.args(&self.flags));
    }
}

/// A backup's last index and the bytes of its state, read without today's types.
fn state_in(backup: &Path) -> (u64, Vec<u8>) {
    let bytes = fs::read(backup).unwrap();
    let mut rest = &bytes[b"HEDDLEBK".len()..bytes.len() - size_of::<u32>()];
    let header = bincode::serde::decode_from_std_read(&mut rest, bincode::config::standard());
    let (_format, _cluster, _replica, _term, index, _saved_ms): (
        u8,
        String,
        String,
        u64,
        u64,
        u64,
    ) = header.unwrap();
    (index, rest.into())
}

/// Adds a label through each replica, and reads it back through the next.
async fn write_through_each(rig: &Rig) {
    for replica in 0..3 {
        let name = format!("L{:08x}", fastrand::u32(..));
        let labels = vec![LabelDefinition { name: name.clone(), ..Default::default() }];
        let client = rig.replicas[replica].client().with_patience(PATIENCE);
        client.add_labels(AddLabelsRequest { labels, ..Default::default() }).await.unwrap();
        assert!(rig.labels_on((replica + 1) % 3).await.contains(&name));
    }
}

/// Waits until the others have discarded entries that a stopped replica lacks.
async fn leave_behind(rig: &Rig, stopped: usize) {
    let others = Vec::from_iter((0..3).filter(|it| *it != stopped).map(|it| &rig.replicas[it]));
    // A committed entry from after the stop lies beyond all that the stopped replica can share.
    let write = async || rig.api.new_application(Default::default()).await.unwrap();
    write().await;
    let reached = rig.api.list_labels(Default::default()).await.unwrap().served.unwrap();
    for other in others {
        until("the log to be compacted", async || {
            write().await;
            other.status().await.is_some_and(|it| it.first_log_index > reached.applied_index)
        })
        .await;
    }
}

/// Restarts a replica as `release`, and has it follow and then lead. The first replica of a pass
/// is the only one of its release, so the snapshot that it installs is the other release's.
async fn swap(rig: &mut Rig, replica: usize, release: &Release, load: &Load) {
    rig.replicas[replica].process.signal(SIGTERM);
    assert!(rig.replicas[replica].process.exited().await.success());
    if replica == 0 {
        leave_behind(rig, replica).await;
    }
    release.start(rig, replica);
    write_through_each(rig).await;
    if replica == 0 {
        let status = eventually("a status", async || rig.replicas[0].status().await).await;
        assert!(status.snapshots_installed > 0, "{status:?}");
    }
    rig.await_in_touch(&ALL).await;
    // A handover is an election, which a slow disk can make the chosen replica lose.
    let transfer = format!("leader transfer {}", ALL[replica]);
    until("a handover", async || rig.cli.outcome(&transfer).await.status == Some(0)).await;
    write_through_each(rig).await;
    load.goes_on().await;
}

/// Kills an idle cluster, has each replica's own release back up its data directory, and compares
/// the states. A late entry can leave the replicas at different indexes, which takes another try.
async fn assert_same_state(rig: &mut Rig, releases: [&Release; 3]) {
    for attempt in 0..10 {
        until("the replicas to reach one entry", async || {
            let statuses = futures::future::join_all(rig.replicas.iter().map(|it| it.status()));
            let mut applied = statuses.await.into_iter().map(|it| Some(it?.applied_index));
            applied.next().flatten().is_some_and(|first| applied.all(|it| it == Some(first)))
        })
        .await;
        rig.replicas.iter_mut().for_each(|replica| replica.process.kill());
        let mut states = Vec::new();
        for (release, id) in releases.iter().zip(ALL) {
            let file = format!("{id}-{attempt}.backup");
            release.cli(rig.dir()).ok(&format!("backup salvage {file} --id {id}")).await;
            states.push(state_in(&rig.dir().join(file)));
        }
        releases.iter().zip(0..).for_each(|(release, replica)| release.start(rig, replica));
        write_through_each(rig).await;
        if states.iter().all(|(index, _)| *index == states[0].0) {
            return assert!(states.iter().all(|it| *it == states[0]), "the states differ");
        }
    }
    panic!("the replicas never stopped at the same entry");
}

/// Makes a new version of the configuration, and returns the author that its history shows.
async fn author_of_change(rig: &Rig, priority: u8) -> Value {
    rig.cli.ok(&format!("config set yarn.cluster.max-application-priority={priority}")).await;
    let shown = rig.cli.json("config history").await;
    let mut history = shown["history"].as_array().unwrap().iter();
    history.find(|it| it["version"] == shown["version"]).unwrap().get("author").unwrap().clone()
}

async fn upgrade_roll_back_and_raise(earlier: Release, level: u8) {
    let today = Release::today();
    let mut setup = Setup { flags: earlier.flags.clone(), ..setup("", ONE_QUEUE) };
    setup.raft += "snapshot_every_entries = 20\nkeep_entries = 5\n";
    let mut rig = Rig::founded_by(&earlier.binary, setup).await;

    // The agents, the AMs and the users who wait for them stay on the earlier release throughout.
    rig.cli = earlier.cli(rig.dir());
    let _agent = rig.agent("old", "").await;
    let mut job = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    job.started(2).await;
    let load = Load::start(&rig).await;
    rig.cli.ok("label add KEPT").await;
    rig.cli.ok("backup save earlier.backup").await;
    rig.cli = today.cli(rig.dir());

    for (release, priority) in [(&today, 1), (&earlier, 2)] {
        for replica in 0..3 {
            swap(&mut rig, replica, release, &load).await;
        }
        assert_eq!(author_of_change(&rig, priority).await, Value::Null);
    }
    swap(&mut rig, 0, &today, &load).await;
    swap(&mut rig, 1, &today, &load).await;
    assert_mentions(&rig.cli.refused("level raise 3").await, &["rm3", "level 3"]);
    let format = &rig.cli.json("status").await["format"];
    assert_eq!(format["can_raise_to"], Value::Null);
    assert_mentions(&format["obstacles"].to_string(), &["rm3"]);

    let kill_load = format!("app kill {}", load.job.id);
    load.lost_nothing(&rig, &[0, 1, 2]).await;
    rig.cli.ok(&kill_load).await;
    assert_same_state(&mut rig, [&today, &today, &earlier]).await;

    rig.replicas[2].process.terminate();
    today.start(&mut rig, 2);
    write_through_each(&rig).await;
    rig.await_in_touch(&ALL).await;
    assert_eq!(rig.cli.json("replica list").await["level"], level);
    let advice = async || Some(rig.cli.ok("status").await).filter(|it| !it.contains("must wait"));
    assert_mentions(&eventually("advice", advice).await, &["heddle level raise 3", "authors"]);
    assert_eq!(rig.cli.json("level raise 3").await["level"], 3);
    assert_mentions(author_of_change(&rig, 3).await.as_str().unwrap(), &["ann"]);
    write_through_each(&rig).await;
    assert!(!rig.cli.ok("status").await.contains("heddle level raise"));

    earlier.start(&mut rig, 0);
    assert_eq!(rig.replicas[0].process.exited().await.code(), Some(1));
    let refusal = ["format 3", &format!("only up to format {level}")];
    assert_mentions(&rig.replicas[0].process.log(), &refusal);
    today.start(&mut rig, 0);
    write_through_each(&rig).await;
    job.succeeds_running_each_once(2).await;
    assert_eq!(rig.app(&job.id).await.attempts.len(), 1);

    rig.replicas.iter_mut().for_each(|replica| replica.process.kill());
    fs::remove_dir_all(&rig.replicas[0].data_dir).unwrap();
    rig.cli.ok("backup restore earlier.backup --id rm1").await;
    today.start(&mut rig, 0);
    assert_eq!(rig.labels_on(0).await, ["KEPT"]);
    let restored = rig.app(&job.id).await.application.unwrap();
    assert_mentions(&restored.diagnostics, &["restored from a backup"]);
}

#[tokio::test]
#[ignore = "needs the released binary in HEDDLE_RELEASED_BIN"]
async fn a_released_cluster_upgrades_rolls_back_and_is_raised_under_a_job() {
    upgrade_roll_back_and_raise(Release::earlier(&[]), 2).await;
}

#[tokio::test]
#[ignore = "needs the released binary in HEDDLE_RELEASED_BIN"]
async fn a_released_cluster_is_raised_straight_from_level_1() {
    upgrade_roll_back_and_raise(Release::earlier(&["--newest-level", "1"]), 1).await;
}

#[tokio::test]
async fn released_data_directories_and_backups_open_whole() {
    assert_sample_opens_whole(2, [4, 1, 2]).await;
    assert_sample_opens_whole(3, [2, 1, 1]).await;
}

/// The level's release wrote the backup, and was then killed with entries in its log beyond its snapshot.
async fn assert_sample_opens_whole(level: u8, counts: [u8; 3]) {
    let dir = scratch();
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(format!("{SAMPLES}/{level}.directory.tar.gz")).current_dir(&dir);
    assert!(tar.status().unwrap().success());
    let saved = dir.path().join("saved");
    fs::copy(format!("{SAMPLES}/{level}.directory.backup"), &saved).unwrap();
    let file = "name = 'sample'\n[[replica]]\nid = 'rm1'\ndata_dir = 'rm1'\n\
                grpc = '127.0.0.1:27100'\npeer = '127.0.0.1:27101'";
    fs::write(dir.path().join("cluster.toml"), file).unwrap();

    let cli = Cli::new(dir.path());
    cli.ok("backup salvage salvaged --id rm1").await;
    assert!(state_in(&dir.path().join("salvaged")) == state_in(&saved), "the states differ");
    let shown = cli.json("backup restore saved --id rm1 --data-dir restored").await;
    assert_eq!(shown["level"], level);
    let counted = ["labels", "unfinished_applications", "finished_applications"];
    assert_eq!(counted.map(|key| &shown[key]), counts);
}
