//! Replicas that read different format levels. `--newest-level 1` stands for the earlier release.

use heddle_harness::Setup;
use nix::sys::signal::SIGTERM;

use crate::support::{Load, ONE_QUEUE, Rig, assert_mentions, column, setup};

const EARLIER: &[&str] = &["--newest-level", "1"];
const LATER: &[&str] = &[];
const ALL: [&str; 3] = ["rm1", "rm2", "rm3"];

/// Restarts a replica as another release, and has it lead for a while.
async fn swap(rig: &mut Rig, replica: usize, release: &[&str], load: &Load) {
    rig.replicas[replica].process.signal(SIGTERM);
    assert!(rig.replicas[replica].process.exited().await.success());
    rig.restart_with(replica, |command| command.args(release));
    rig.labels_on(replica).await;
    rig.await_in_touch(&ALL).await;
    rig.cli.ok(&format!("leader transfer {}", ALL[replica])).await;
    load.goes_on().await;
}

#[tokio::test]
async fn an_upgrade_can_be_rolled_back_until_the_operator_raises_the_level() {
    let mut setup = Setup { flags: EARLIER.into(), ..setup("", ONE_QUEUE) };
    // So that the earlier release also has to read the later one's snapshots.
    setup.raft += "snapshot_every_entries = 20\nkeep_entries = 5\n";
    let mut rig = Rig::with(setup).await;
    let load = Load::start(&rig).await;

    swap(&mut rig, 0, LATER, &load).await;
    assert_mentions(&rig.cli.refused("level raise 2").await, &["rm2", "rm3", "level 2"]);
    for (replica, release) in [(1, LATER), (2, LATER)] {
        swap(&mut rig, replica, release, &load).await;
    }
    assert_eq!(rig.cli.json("replica list").await["level"], 1);
    assert_mentions(&rig.cli.refused("audit").await, &["heddle level raise 2"]);

    for release in [EARLIER, LATER] {
        for replica in 0..3 {
            swap(&mut rig, replica, release, &load).await;
        }
    }
    rig.await_in_touch(&ALL).await;
    assert_eq!(rig.cli.json("level raise 2").await["level"], 2);
    let changes = column(&rig.cli.json("audit -n 0").await["records"], "what");
    assert!(changes.contains(&"raised the format level to 2".into()), "{changes:?}");
    assert_mentions(&rig.cli.refused("level raise 1").await, &["cannot be lowered"]);
    assert_mentions(&rig.cli.refused("level raise 99").await, &["level 99"]);
    load.lost_nothing(&rig, &[0, 1, 2]).await;

    rig.restart_with(0, |command| command.args(EARLIER));
    assert_eq!(rig.replicas[0].process.exited().await.code(), Some(1));
    assert_mentions(&rig.replicas[0].process.log(), &["format 2", "only up to format 1"]);
    rig.restart(0);
    rig.labels_on(0).await;

    rig.grow(&["--join", EARLIER[0], EARLIER[1]]);
    rig.await_serving(3).await;
    assert_mentions(&rig.cli.refused("replica add rm4").await, &["reads format level 1"]);
}

#[tokio::test]
async fn below_level_3_a_files_warnings_hold_up_nothing_and_the_levels_own_stay() {
    let rig = Rig::with(Setup { flags: EARLIER.into(), ..setup("", ONE_QUEUE) }).await;
    let twice = [("root.queues", "a"), ("root.a.capacity", "50"), ("root.a.capacity", "100")];
    rig.write_queue_file("twice.xml", &twice.map(|(key, value)| (key.into(), value.into())));
    assert_mentions(&rig.cli.ok("queue apply twice.xml").await, &["is set twice", "now in force"]);
    for command in ["config set heddle.node-order=pack", "config show"] {
        assert_mentions(&rig.cli.ok(command).await, &["no effect below format level 3"]);
    }
}
