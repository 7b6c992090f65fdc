//! Starting, killing and reporting containers.

use heddle_client::Agents;
use heddle_client::proto::LogStream::{Stderr, Stdout};
use heddle_client::proto::ReadLogRequest;
use tonic::Code;

use crate::harness::{Rig, id, is_alive, order};

#[tokio::test]
async fn a_container_gets_its_environment_and_keeps_its_output() {
    let (rig, _agent) = Rig::with_agent().await;
    rig.cluster.edit(|state| state.starts.push(order(id(1), &["env"])));
    rig.run(2, "echo one >&2; echo two >/dev/stderr; exit 3");
    assert_eq!(rig.exit_of(&id(1)).await.status, 0);
    let environment = rig.log(&id(1), Stdout).await.unwrap();
    for line in [
        format!("HEDDLE_CONTAINER_ID={}", id(1)),
        format!("HEDDLE_NODE={}", rig.node()),
        format!("HEDDLE_REPLICAS={}", rig.cluster.address),
        format!("HEDDLE_BIN={}", std::env::current_exe().unwrap().display()),
        "HEDDLE_PARTITION=TASK".into(),
        "HEDDLE_APPLICATION_ID=application_1_0001".into(),
        "HEDDLE_ATTEMPT_ID=appattempt_1_0001_000001".into(),
        "odd.name=kept".into(),
    ] {
        assert!(environment.lines().any(|found| found == line), "{line}");
    }
    let exit = rig.exit_of(&id(2)).await;
    assert_eq!((exit.status, exit.diagnostics.as_str()), (3, "two"));
    assert_eq!(rig.log(&id(2), Stderr).await.unwrap(), "one\ntwo\n");
}

#[tokio::test]
async fn a_reader_may_ask_for_a_part_of_a_log_or_for_its_tail() {
    let (rig, _agent) = Rig::with_agent().await;
    rig.run(1, "printf 0123456789");
    rig.exit_of(&id(1)).await;
    let (agents, address) = (Agents::new(None), rig.agent_address());
    for ((offset, limit, tail), (begins, data)) in [
        ((2, 3, false), (2, "234")),
        ((2, 0, false), (2, "23456789")),
        ((0, 4, true), (6, "6789")),
        ((8, 4, true), (8, "89")),
        ((0, 99, true), (0, "0123456789")),
    ] {
        let (container_id, stream) = (id(1), Stdout.into());
        let request = ReadLogRequest { container_id, stream, offset, limit, tail, follow: false };
        let mut sent = rig.client().read_log(&address, request.clone()).await.unwrap();
        assert_eq!(sent.chunk().await.unwrap().unwrap(), data.as_bytes());
        assert_eq!(sent.chunk().await.unwrap(), None);
        let part = agents.read_part(&address, request).await.unwrap();
        assert_eq!((part.offset, &part.data[..], part.log_bytes), (begins, data.as_bytes(), 10));
    }
}

#[tokio::test]
async fn a_repeated_order_starts_nothing_even_after_the_exit() {
    let (rig, _agent) = Rig::with_agent().await;
    let script = "echo ran >>../../runs";
    rig.run(1, script);
    rig.exit_of(&id(1)).await;
    rig.run(1, script);
    rig.cluster.until(|state| state.starts.is_empty()).await;
    assert_eq!(std::fs::read_to_string(rig.directory.path().join("runs")).unwrap(), "ran\n");
}

#[tokio::test]
async fn bad_orders_and_log_requests_are_refused() {
    let (rig, _agent) = Rig::with_agent().await;
    let bad = [(id(1), &["no-such-program"][..]), (id(2), &[]), ("../stray".into(), &["true"])];
    for (id, argv) in bad {
        rig.cluster.edit(|state| state.starts.push(order(id.clone(), argv)));
        assert_eq!(rig.exit_of(&id).await.status, -1000);
    }
    assert!(rig.exit_of(&id(1)).await.diagnostics.contains("no-such-program"));
    assert!(!rig.directory.path().join("stray").exists());
    assert_eq!(rig.log("../stray", Stdout).await.unwrap_err().code(), Some(Code::InvalidArgument));
    assert_eq!(rig.log(&id(9), Stdout).await.unwrap_err().code(), Some(Code::NotFound));
}

#[tokio::test]
async fn a_kill_ends_every_process_even_if_it_ignores_term() {
    let (rig, _agent) = Rig::with_agent().await;
    let pids = rig.run_for_pids(1, "trap '' TERM; sleep 300 & echo $$ $!; wait").await;
    rig.cluster.until(|state| state.running == [id(1)]).await;
    rig.cluster.edit(|state| state.kills.push(id(1)));
    assert_eq!(rig.exit_of(&id(1)).await.status, -106);
    assert!(!pids.into_iter().any(is_alive));
}

#[tokio::test]
async fn a_container_ends_with_its_main_process() {
    let (rig, _agent) = Rig::with_agent().await;
    let pids = rig.run_for_pids(1, "sleep 300 & echo $!; kill -USR1 $$").await;
    assert_eq!(rig.exit_of(&id(1)).await.status, 128 + nix::sys::signal::SIGUSR1 as i32);
    assert!(!is_alive(pids[0]));
}

#[tokio::test]
async fn a_late_reply_is_not_obeyed() {
    let (rig, _agent) = Rig::with_agent().await;
    rig.cluster.edit(|state| state.late_start = Some(order(id(1), &["true"])));
    rig.more_heartbeats(4).await;
    let state = rig.cluster.state.borrow();
    assert!(state.running.is_empty() && state.exits.is_empty());
}
