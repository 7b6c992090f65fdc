//! The figures that only reports show: nodes' vitals, launch times and queues' counters.

use heddle_harness::until;

use crate::support::*;

async fn nodes_at(site: &Site, replica: usize) -> Vec<pb::NodeReportProto> {
    let reply = site.call_at(replica, (CLIENT, user(OWNER)), "getClusterNodes", &()).await;
    reply.map(|it: pb::GetClusterNodesResponseProto| it.node_reports).unwrap_or_default()
}

fn used(pmem: i32) -> Option<pb::ResourceUtilizationProto> {
    Some(pb::ResourceUtilizationProto { pmem: Some(pmem), vmem: Some(2 * pmem), cpu: Some(1.5) })
}

/// A heartbeat whose every figure follows from `number`.
async fn report_vitals(site: &Site, manager: &Manager, number: i32) {
    let health = pb::NodeHealthStatusProto {
        is_node_healthy: Some(true),
        health_report: None,
        last_health_report_time: Some(number.into()),
    };
    let status = pb::NodeStatusProto {
        node_id: manager.registration.node_id.clone(),
        response_id: Some(manager.response_id),
        node_health_status: Some(health),
        node_utilization: used(number),
        containers_utilization: used(number / 2),
        ..Default::default()
    };
    let request = pb::NodeHeartbeatRequestProto { node_status: Some(status), ..Default::default() };
    let () = site.call((TRACKER, user("yarn")), "nodeHeartbeat", &request).await.unwrap();
}

async fn await_vitals(site: &Site, replica: usize, number: i32) {
    let has_them = |node: &pb::NodeReportProto| {
        (node.last_health_report_time(), node.node_utilization, node.containers_utilization)
            == (number.into(), used(number), used(number / 2))
    };
    until("the vitals", async || nodes_at(site, replica).await.iter().any(has_them)).await;
}

async fn last_index(site: &Site, replica: usize) -> String {
    let http = Http { address: site.web_address(replica), ..Http::default() };
    let (_, metrics) = http.send("GET", "/metrics", "").await;
    metrics.lines().find(|line| line.starts_with("heddle_raft_last_index")).unwrap().into()
}

#[tokio::test]
async fn every_replica_has_the_vitals_and_the_log_has_none() {
    let mut site = Site::start("").await;
    let manager = Manager::join(&site).await;
    // Until a heartbeat says otherwise, the node was healthy when it registered.
    let registered_ms = site.nodes().await[0].last_health_report_time();
    assert!(registered_ms >= manager.rm_identifier, "{registered_ms}");

    let leader = site.leader().await;
    let before = last_index(&site, leader).await;
    for number in [1000, 2000] {
        report_vitals(&site, &manager, number).await;
        for replica in 0..3 {
            await_vitals(&site, replica, number).await;
        }
    }
    assert_eq!(last_index(&site, leader).await, before);

    // The new leader has heard nothing yet.
    site.fail_over().await;
    await_vitals(&site, (leader + 1) % 3, 2000).await;
    report_vitals(&site, &manager, 3000).await;
    for replica in 0..3 {
        await_vitals(&site, replica, 3000).await;
    }
}

#[tokio::test]
async fn the_launch_time_is_the_first_ams() {
    let site = Site::start("").await;
    let mut manager = Manager::join(&site).await;
    let app = site.submit(managed()).await.unwrap();
    let start = manager.await_start(&site, 1).await;
    assert_eq!(site.report(app).await.launch_time, Some(0));

    let container = manager.run(&start.container_token).container_id;
    manager.beat(&site).await;
    let launched = site.report(app).await;
    assert!(launched.launch_time() >= launched.start_time(), "{launched:?}");

    manager.exit(container, 1);
    let start = manager.await_start(&site, 2).await;
    manager.run(&start.container_token);
    manager.beat(&site).await;
    assert_eq!(site.report(app).await.launch_time, launched.launch_time);

    let unmanaged = site.report(Master::submit(&site).await.app).await;
    assert_eq!(unmanaged.launch_time, unmanaged.start_time);
}

/// The applications of a queue: submitted, running, completed, killed and failed.
async fn counts(site: &Site, queue: &str) -> [i64; 5] {
    let request =
        pb::GetQueueInfoRequestProto { queue_name: Some(queue.into()), ..Default::default() };
    let reply = site.call((CLIENT, user(OWNER)), "getQueueInfo", &request).await;
    let pb::GetQueueInfoResponseProto { queue_info } = reply.unwrap();
    let it = queue_info.unwrap().queue_statistics.unwrap();
    [
        it.num_apps_submitted,
        it.num_apps_running,
        it.num_apps_completed,
        it.num_apps_killed,
        it.num_apps_failed,
    ]
    .map(Option::unwrap)
}

#[tokio::test]
async fn counters_outlast_their_applications_and_the_leader() {
    let mut site = Site::start("yarn.resourcemanager.max-completed-applications=1").await;
    let mut manager = Manager::join(&site).await;
    let once = pb::ApplicationSubmissionContextProto { max_app_attempts: Some(1), ..managed() };
    site.submit(once).await.unwrap();
    let start = manager.await_start(&site, 1).await;
    let container = manager.run(&start.container_token).container_id;
    manager.exit(container, 1);
    manager.beat(&site).await;
    for _ in 0..2 {
        site.kill_as(OWNER, Master::submit(&site).await.app).await.unwrap();
    }
    for _ in 0..3 {
        Master::start(&site).await.finish(&site, "").await;
    }
    Master::start(&site).await;

    site.fail_over().await;
    for queue in ["root", "default"] {
        assert_eq!(counts(&site, queue).await, [7, 1, 3, 2, 1]);
    }
}
