//! Handing back to a store, and taking over from that store. `tests/hadoop/takeover` has stock itself
//! at the other end.

use std::fs;

use heddle_harness::until;
use serde_json::Value;

use crate::launches::master_of;
use crate::support::*;
use crate::web::fetch;

const STORES: &str = "yarn.resourcemanager.recovery.enabled=true
    yarn.resourcemanager.fs.state-store.uri=file://$DIR/store
    yarn.node-labels.fs-store.root-dir=file://$DIR/kept/labels
    yarn.node-attribute.fs-store.root-dir=file://$DIR/kept/attributes";

fn json(site: &Site, args: &[&str]) -> Value {
    let output = site.heddle(&[args, &["--json"]].concat());
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn hand_back(site: &Site, more: &[&str]) -> Value {
    let [to, labels] = ["store", "kept"].map(|name| site.file(name).display().to_string());
    json(site, &[&["hand-back", "--to", &to, "--labels", &labels], more].concat())
}

fn forget_cluster(site: &mut Site) {
    site.replicas.clear();
    (0..3).for_each(|n| fs::remove_dir_all(site.file(&format!("rm{n}"))).unwrap());
}

/// Only the last replica is told to take over, whichever leads.
fn take_over(site: &mut Site, more: &[&str]) {
    let flags = [&["--take-over"], more].concat();
    site.replicas = vec![site.spawn(0), site.spawn(1), site.spawn_with(2, &flags)];
}

async fn overview(site: &Site) -> (String, String) {
    fetch(site, "/cluster", "Accept: text/html").await
}

fn name(app: AppId) -> String {
    let app = app.unwrap();
    format!("application_{}_{:04}", app.cluster_timestamp(), app.id())
}

#[tokio::test]
async fn a_job_goes_on_through_a_store_with_its_containers_and_their_exits() {
    let mut site = Site::start(STORES).await;
    json(&site, &["label", "add", "GPU"]);
    json(&site, &["label", "map", "far=GPU"]);
    let mut manager = Manager::join(&site).await;
    let ended = Master::start(&site).await;
    ended.finish(&site, "history").await;
    let app = site.submit(managed()).await.unwrap();
    let start = manager.await_start(&site, 1).await;
    manager.run(&start.container_token);
    let mut master = master_of(app, &start);
    master.register(&site, "").await.unwrap();
    let [lasting, brief] =
        [master.get(&site, &[ask("*", 1)]).await, master.get(&site, &[ask("*", 1)]).await];
    [&lasting, &brief].into_iter().for_each(|it| _ = manager.run(&it.container_token));
    manager.beat(&site).await;

    let written = hand_back(&site, &[]);
    assert_eq!((&written["live"], &written["unsettled"]), (&1.into(), &Value::Array(vec![])));
    assert_eq!(json(&site, &["status"])["succession"]["stage"], "handed-back");
    let (head, page) = overview(&site).await;
    assert!(head.contains(" 503 ") && page.contains("has been handed back"), "{head}{page}");
    assert!(!page.to_lowercase().contains("no quorum"), "{page}");
    let read = site.call_at::<()>(0, (CLIENT, user(OWNER)), "getClusterMetrics", &()).await;
    thrown(read, "StandbyException", "handed back");
    let request =
        pb::GetApplicationAttemptsRequestProto { application_id: Some(Default::default()) };
    let read =
        site.call_at::<()>(0, (CLIENT, user(OWNER)), "getApplicationAttempts", &request).await;
    thrown(read, "StandbyException", "handed back");
    forget_cluster(&mut site);
    manager.exit(brief.id, 7);
    assert_eq!(
        json(&site, &["preflight", site.dir().to_str().unwrap(), "--store"])["store"]["moving"][0],
        name(app)
    );

    take_over(&mut site, &[]);
    assert_eq!(
        site.report(ended.app).await.final_application_status(),
        pb::FinalApplicationStatusProto::AppSucceeded
    );
    assert_eq!(json(&site, &["label", "mappings"]).to_string().matches("GPU").count(), 1);
    thrown(master.allocate_unheard(&site, &[]).await, "NotRegisteredException", "");
    assert_eq!(
        json(&site, &["status"])["succession"]["missing_nodes"][0],
        manager.address().to_lowercase()
    );
    let (_, page) = overview(&site).await;
    let node =
        format!(r#"waits for 1 node: <span class="id">{}<"#, manager.address().to_lowercase());
    for part in ["Taking over from stock", &node, "waits for 1 AM", &name(app)] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    site.fail_over().await;
    assert_eq!(manager.beat(&site).await.node_action(), pb::NodeActionProto::Resync);
    manager.register(&site).await;
    assert_eq!(master.register(&site, "").await.unwrap().containers_from_previous_attempts, []);
    master.response_id = 0;

    let exit = master.await_news(&site, |mut reply| reply.completed_container_statuses.pop()).await;
    assert_eq!((exit.container_id, exit.exit_status()), (brief.id, 7));
    let fresh = master.get(&site, &[ask("*", 1)]).await;
    assert_eq!(manager.run(&fresh.container_token).container_id.unwrap().id(), 1 << 40 | 1);
    assert_eq!(manager.beat(&site).await.containers_to_cleanup, []);
    assert_eq!(site.nodes().await[0].num_containers(), 3);
    assert_eq!(manager.received().starts.iter().filter(|it| **it != start).count(), 0);
}

#[tokio::test]
async fn no_job_is_lost_unless_it_is_named() {
    let mut site = Site::prepare(STORES);
    site.write_queues("root.queues=default,etl\nroot.etl.capacity=50\nroot.default.capacity=50");
    site = site.launch().await;
    let in_etl = pb::ApplicationSubmissionContextProto { queue: Some("etl".into()), ..unmanaged() };
    let (homeless, moving) = (site.submit(in_etl).await.unwrap(), Master::start(&site).await);
    let leader = site.leader().await;
    site.replicas.clear();
    let (id, data) = (format!("rm{leader}"), site.file(&format!("rm{leader}")));
    assert_eq!(
        hand_back(&site, &["--salvage", "--id", &id, "--data-dir", data.to_str().unwrap()])["live"],
        2
    );
    forget_cluster(&mut site);

    site.write_queues("");
    let mut refusing = site.spawn_with(2, &["--take-over"]);
    assert_eq!(refusing.exited().await.code(), Some(1));
    assert!(
        refusing.log().contains(&format!("{} cannot move", name(homeless))),
        "{}",
        refusing.log()
    );
    assert!(!site.file("rm2").exists());

    take_over(&mut site, &["--leave-behind", &name(homeless)]);
    assert_eq!(
        site.report(homeless).await.yarn_application_state(),
        pb::YarnApplicationStateProto::Killed
    );
    moving.register(&site, "").await.unwrap();
}

#[tokio::test]
async fn a_hand_back_can_be_cancelled_and_never_replaces_a_store() {
    let site = Site::start(STORES).await;
    let (_manager, mut master) = (Manager::join(&site).await, Master::start(&site).await);
    master.get(&site, &[ask("*", 1)]).await;
    assert_eq!(hand_back(&site, &["--timeout", "0s"])["unsettled"][0], name(master.app));

    json(&site, &["hand-back", "--cancel"]);
    master.get(&site, &[ask("*", 1)]).await;
    until("the end of the move", async || json(&site, &["status"])["succession"].is_null()).await;
    let [to, labels] = ["store", "other"].map(|name| site.file(name).display().to_string());
    assert!(!site.heddle(&["hand-back", "--to", &to, "--labels", &labels]).status.success());
    assert!(json(&site, &["status"])["succession"].is_null());
}
