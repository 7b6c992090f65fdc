//! What is shipped for people to copy.

use heddle_client::proto::{FinalStatus, GetStatusRequest};

use crate::support::{Cli, ONE_QUEUE, Rig, scratch};

#[path = "../../crates/heddle-client/examples/master.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod master;

#[tokio::test]
async fn the_example_master_runs_its_tasks() {
    let rig = Rig::start("", ONE_QUEUE).await;
    let _agent = rig.agent("n1", "").await;
    assert_eq!(master::run(&rig.api).await.unwrap(), FinalStatus::Succeeded);
    // A replica's status is its own view, so it must catch up first.
    rig.labels_on(0).await;
    let totals =
        rig.replicas[0].client().get_status(GetStatusRequest {}).await.unwrap().totals.unwrap();
    assert_eq!((totals.containers_granted, totals.containers_completed), (3, 3));
}

#[tokio::test]
async fn bash_completes_a_subcommand() {
    let dir = scratch();
    let script = Cli::new(dir.path()).ok("completions bash").await;
    std::fs::write(dir.path().join("heddle.bash"), script).unwrap();
    let typed = "source heddle.bash; COMP_WORDS=(heddle node dr) COMP_CWORD=2; \
                 _heddle heddle dr node; echo ${COMPREPLY[@]}";
    let bash = std::process::Command::new("bash").args(["-c", typed]).current_dir(&dir).output();
    assert_eq!(String::from_utf8_lossy(&bash.unwrap().stdout), "drain\n");
}
