//! What AMs are told of nodes.

use std::fs;

use heddle_client::proto::{Ask, Container, NodeState, Place};
use heddle_harness::until;
use nix::sys::signal::SIGSTOP;

use crate::support::*;

async fn run_on(master: &mut Master, host: &str) -> Container {
    let places = vec![Place { name: host.into(), count: 1, strict: false }];
    master.run(Ask { places, strict: true, ..ask(1, 1, 1, None) }, IDLE).await.remove(0)
}

#[tokio::test]
async fn ams_hear_of_draining_unhealthy_and_lost_nodes_across_a_change_of_leader() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let mut attentive = Master::unmanaged(&rig).await;
    // This one makes no call until the leader that saw it all is dead.
    let mut absent = Master::unmanaged(&rig).await;

    let mut lost = rig.agent("lost", "").await;
    let on_lost = run_on(&mut attentive, "lost").await;
    lost.process.signal(SIGSTOP);
    rig.lose(&lost.id).await;

    let (health, fault) = (rig.dir().join("health.sh"), rig.dir().join("fault"));
    fs::write(&health, format!("! cat '{}' 2>/dev/null", fault.display())).unwrap();
    // The agent's shell splits this word; ours must not.
    let check = "--health-command sh${IFS}health.sh --health-interval 100ms";
    let (sick, draining) = tokio::join!(rig.agent("sick", check), rig.agent("draining", ""));
    let on_sick = run_on(&mut attentive, "sick").await;
    run_on(&mut attentive, "draining").await;
    fs::write(&fault, "ERROR disk full").unwrap();
    rig.await_node(&sick.id, NodeState::Unhealthy).await;
    rig.cli.ok("node drain draining --timeout 1h").await;
    let deadline = rig.node(&draining.id).await.drain_deadline_ms;

    rig.kill_leader().await;
    let heard = |master: &Master| {
        Vec::from_iter(master.node_updates.iter().map(|it| (it.node.clone(), it.state())))
    };
    let mut expected = vec![
        (lost.id.clone(), NodeState::Lost),
        (sick.id.clone(), NodeState::Unhealthy),
        (draining.id.clone(), NodeState::Decommissioning),
    ];
    for master in [&mut absent, &mut attentive] {
        master.allocate().await;
        assert_eq!(heard(master), expected);
        assert!(deadline > 0 && master.node_updates[2].drain_deadline_ms == deadline);
    }
    assert_eq!(attentive.exit_status(&on_lost).await, -100);
    assert_eq!(attentive.exit_status(&on_sick).await, -100);
    assert_eq!(attentive.exited.len(), 2);

    // The new leader carries on from there, and repeats nothing.
    fs::remove_file(&fault).unwrap();
    rig.await_node(&sick.id, NodeState::Running).await;
    attentive.finish().await;
    expected.push((sick.id.clone(), NodeState::Running));
    expected.push((draining.id.clone(), NodeState::Decommissioned));
    until("the end of the drain", async || {
        absent.allocate().await;
        absent.node_updates.len() >= expected.len()
    })
    .await;
    assert_eq!(heard(&absent), expected);
}

#[tokio::test]
async fn a_draining_node_finishes_its_task_takes_no_other_and_can_be_recommissioned() {
    let rig = Rig::start("labels = ['head']", ONE_QUEUE).await;
    let (_head, mut old) = tokio::join!(rig.agent("head", "--label head"), rig.agent("old", ""));
    let mut job = Job::submit(&rig.cli, "--am-label head -n 2 --memory 8g", HELD_TASK).await;
    job.started(1).await;
    rig.cli.ok("node drain old").await;
    job.release();
    job.process.says("1 draining").await;

    let new = rig.agent("new", "").await;
    job.succeeds_running_each_once(2).await;
    assert_eq!(job.starts()[1].node, new.id);
    assert_eq!(old.process.exited().await.code(), Some(1));
    assert_eq!(rig.node(&old.id).await.state(), NodeState::Decommissioned);

    rig.cli.ok("node recommission old").await;
    rig.restart_agent(&mut old).await;
    assert_eq!(rig.node(&old.id).await.state(), NodeState::Running);
}
