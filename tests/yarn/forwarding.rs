//! A follower that has many nodes' calls at once, which it takes to the leader in batches.

use futures::future::join_all;
use heddle_harness::eventually;
use nix::sys::signal::Signal;

use crate::support::*;

/// More than one batch holds.
const NODES: i32 = 600;

fn node(number: i32) -> Option<pb::NodeIdProto> {
    Some(pb::NodeIdProto { host: Some("127.0.0.1".into()), port: Some(20_000 + number) })
}

async fn call<R: prost::Message + Default>(
    site: &Site,
    replica: usize,
    method: &str,
    request: impl prost::Message,
) -> R {
    let call = async || site.call_at(replica, (TRACKER, user("yarn")), method, &request).await.ok();
    eventually(method, call).await
}

/// Each node runs a container that nobody granted, and must be told to kill that one and no other.
async fn all_beat(site: &Site, replica: usize) {
    let beat = async |number| {
        let app = pb::ApplicationIdProto { id: Some(number), cluster_timestamp: Some(1) };
        let attempt =
            pb::ApplicationAttemptIdProto { application_id: Some(app), attempt_id: Some(1) };
        let stray =
            pb::ContainerIdProto { app_id: None, app_attempt_id: Some(attempt), id: Some(1) };
        let running = pb::ContainerStatusProto {
            container_id: Some(stray),
            state: Some(pb::ContainerStateProto::CRunning.into()),
            ..Default::default()
        };
        let node_status = Some(pb::NodeStatusProto {
            node_id: node(number),
            containers_statuses: vec![running],
            ..Default::default()
        });
        let request = pb::NodeHeartbeatRequestProto { node_status, ..Default::default() };
        let reply: pb::NodeHeartbeatResponseProto =
            call(site, replica, "nodeHeartbeat", request).await;
        assert_eq!(reply.containers_to_cleanup, [stray], "{reply:?}");
    };
    join_all((0..NODES).map(beat)).await;
}

#[tokio::test]
async fn each_node_gets_its_own_answer_even_if_the_leader_freezes() {
    heddle_harness::allow_many_connections();
    let mut site = Site::start("").await;
    let leader = site.leader().await;
    let follower = (leader + 1) % 3;
    let register = async |number| {
        let resource =
            pb::ResourceProto { memory: Some(1024), virtual_cores: Some(1), ..Default::default() };
        let request = pb::RegisterNodeManagerRequestProto {
            node_id: node(number),
            resource: Some(resource),
            ..Default::default()
        };
        let reply: pb::RegisterNodeManagerResponseProto =
            call(&site, follower, "registerNodeManager", request).await;
        assert_eq!(reply.node_action(), pb::NodeActionProto::Normal, "{reply:?}");
    };
    join_all((0..NODES).map(register)).await;
    all_beat(&site, follower).await;

    site.replicas[leader].signal(Signal::SIGSTOP);
    all_beat(&site, follower).await;
}
