use std::fs;
use std::os::unix::fs::PermissionsExt;

use heddle_harness::until;

use crate::support::*;

#[tokio::test]
async fn a_restarted_nodemanager_keeps_the_containers_that_it_recovered() {
    let site = Site::start("").await;
    let mut manager = Manager::join(&site).await;
    let mut master = Master::start(&site).await;
    let kept = master.get(&site, &[ask("*", 1)]).await;
    let lost = master.get(&site, &[ask("*", 1)]).await;
    manager.run(&kept.container_token);
    manager.run(&lost.container_token);
    manager.beat(&site).await;

    // In place of the second, one that a stock ResourceManager granted in its third epoch.
    let foreign = manager.containers[1].container_id.as_mut().unwrap();
    foreign.id = Some(3 << 40 | 2);
    let foreign = *foreign;
    manager.register(&site).await;
    // The second is the first that is known to be later than all that the replicas have heard.
    manager.beat(&site).await;
    manager.beat(&site).await;
    let exits = master.allocate(&site, &[]).await.completed_container_statuses;
    assert_eq!(
        Vec::from_iter(exits.iter().map(|it| (it.container_id, it.exit_status()))),
        [(lost.id, -100)]
    );
    assert_eq!(manager.beat(&site).await.containers_to_cleanup, [foreign]);
}

#[tokio::test]
async fn a_stranger_is_told_to_register() {
    let site = Site::start("").await;
    let reply = Manager::new().await.beat(&site).await;
    assert_eq!(reply.node_action(), pb::NodeActionProto::Resync);
}

#[tokio::test]
async fn an_excluded_node_drains_and_then_stays_out() {
    let site = Site::prepare("yarn.resourcemanager.nodes.exclude-path=$DIR/exclude");
    fs::write(site.file("exclude"), "").unwrap();
    let site = site.launch().await;
    let mut manager = Manager::join(&site).await;
    let mut master = Master::start(&site).await;
    let container = master.get(&site, &[ask("*", 1)]).await;
    manager.run(&container.container_token);
    manager.beat(&site).await;

    fs::write(site.file("exclude"), "localhost\n").unwrap();
    let graceful = pb::RefreshNodesRequestProto {
        decommission_type: Some(pb::DecommissionTypeProto::Graceful.into()),
        decommission_timeout: Some(3600),
    };
    site.admin("refreshNodes", &graceful).await.unwrap();
    let update = master.await_news(&site, |mut reply| reply.updated_nodes.pop()).await;
    assert_eq!(update.node_update_type(), pb::NodeUpdateTypeProto::NodeDecommissioning);
    assert!((3400..=3600).contains(&update.decommissioning_timeout()), "{update:?}");
    assert_eq!(manager.beat(&site).await.node_action(), pb::NodeActionProto::Normal);

    master.finish(&site, "").await;
    until("the order to shut down", async || {
        manager.beat(&site).await.node_action() == pb::NodeActionProto::Shutdown
    })
    .await;
    assert_eq!(manager.register(&site).await.node_action(), pb::NodeActionProto::Shutdown);

    fs::write(site.file("exclude"), "").unwrap();
    site.admin("refreshNodes", &()).await.unwrap();
    assert_eq!(manager.register(&site).await.node_action(), pb::NodeActionProto::Normal);
}

#[tokio::test]
async fn a_drain_can_be_set_to_wait_for_containers_alone() {
    let site = Site::start(
        "yarn.resourcemanager.decommissioning-nodes-watcher.wait-for-applications=false",
    )
    .await;
    let mut manager = Manager::join(&site).await;
    let mut master = Master::start(&site).await;
    let container = master.get(&site, &[ask("*", 1)]).await;
    manager.run(&container.container_token);
    assert!(site.heddle(&["node", "drain", "localhost"]).status.success());
    assert_eq!(manager.beat(&site).await.node_action(), pb::NodeActionProto::Normal);

    manager.exit(container.id, 0);
    until("the order to shut down", async || {
        manager.beat(&site).await.node_action() == pb::NodeActionProto::Shutdown
    })
    .await;
    let exit = master.await_news(&site, |mut it| it.completed_container_statuses.pop()).await;
    assert_eq!(exit.exit_status(), 0);
}

#[tokio::test]
async fn a_new_cluster_obeys_its_include_file_from_the_first_node() {
    let site = Site::prepare("yarn.resourcemanager.nodes.include-path=$DIR/include");
    fs::write(site.file("include"), "elsewhere\n").unwrap();
    let reply = Manager::new().await.register(&site.launch().await).await;
    assert_eq!(reply.node_action(), pb::NodeActionProto::Shutdown);
    assert!(reply.diagnostics_message().contains("include and exclude files"), "{reply:?}");
}

#[tokio::test]
async fn a_rack_comes_from_the_script_and_asks_are_edited_place_by_place() {
    let site = Site::prepare("net.topology.script.file.name=$DIR/racks");
    fs::write(site.file("racks"), "#!/bin/sh\necho /rack-of-$1\n").unwrap();
    fs::set_permissions(site.file("racks"), fs::Permissions::from_mode(0o755)).unwrap();
    let site = site.launch().await;
    let _manager = Manager::join(&site).await;
    let rack = "/rack-of-127.0.0.1";
    assert_eq!(site.nodes().await[0].rack_name(), rack);

    let mut master = Master::start(&site).await;
    let strict = pb::ResourceRequestProto { relax_locality: Some(false), ..ask("*", 1) };
    master.allocate(&site, &[strict, ask("/elsewhere", 1)]).await;
    until("the ask to be found unplaceable", async || {
        site.report(master.app).await.diagnostics().contains("confined to hosts and racks")
    })
    .await;
    // The request for `*` has not changed, so a stock client does not send it again.
    let container = master.get(&site, &[ask("/elsewhere", 0), ask(rack, 1)]).await;
    assert_eq!(container.node_http_address(), "LocalHost:8042");
}

#[tokio::test]
async fn agents_and_native_jobs_are_refused() {
    let site = Site::start("").await;
    let dir = site.file("agent");
    for args in [&["run", "--", "true"][..], &["agent", "--dir", dir.to_str().unwrap()]] {
        let output = site.heddle(args);
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(said.contains("this cluster's workers are NodeManagers"), "{said}");
    }
}
