//! Publishing to timeline servers that fail on cue, and passing collectors around.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use heddle_harness::until;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::launches::master_of;
use crate::support::*;

const ON: &str = "yarn.timeline-service.enabled=true\nyarn.system-metrics-publisher.enabled=true\n";

/// How a server answers these entities. `None` leaves the request without an answer.
type Behaviour = fn(&[Value]) -> Option<(StatusCode, String)>;

const HEALTHY: Behaviour = |_| Some((StatusCode::OK, r#"{"errors":[]}"#.into()));
const FROZEN: Behaviour = |_| None;
const AWAY: Behaviour = |_| Some((StatusCode::SERVICE_UNAVAILABLE, String::new()));

struct Inner {
    behaviour: Behaviour,
    /// The method and address of each request.
    requests: Vec<String>,
    /// The entities of the requests that were answered with 200.
    stored: Vec<Value>,
}

/// A timeline server, or a collector.
struct Server {
    address: String,
    inner: Arc<Mutex<Inner>>,
    _task: AbortOnDropHandle<()>,
}

async fn answer(State(inner): State<Arc<Mutex<Inner>>>, request: Request) -> (StatusCode, String) {
    let line = format!("{} {}", request.method(), request.uri());
    let Ok(body) = axum::body::to_bytes(request.into_body(), usize::MAX).await else {
        return (StatusCode::BAD_REQUEST, String::new());
    };
    let body: Value = serde_json::from_slice(&body).unwrap();
    let entities = body["entities"].as_array().unwrap();
    {
        let mut inner = inner.lock().unwrap();
        inner.requests.push(line);
        if let Some(answer) = (inner.behaviour)(entities) {
            inner.stored.extend(entities.iter().filter(|_| answer.0 == StatusCode::OK).cloned());
            return answer;
        }
    }
    std::future::pending().await
}

impl Server {
    async fn start(behaviour: Behaviour) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let inner = Arc::new(Mutex::new(Inner { behaviour, requests: vec![], stored: vec![] }));
        let routes = axum::Router::new().fallback(answer).with_state(inner.clone());
        let task = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { address, inner, _task: AbortOnDropHandle::new(task) }
    }

    async fn site(&self, more: &str) -> Site {
        Site::start(&format!("{ON}yarn.timeline-service.webapp.address={}\n{more}", self.address))
            .await
    }

    fn inner(&self) -> std::sync::MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    /// Sets the behaviour, and waits until a request has met it.
    async fn behave(&self, behaviour: Behaviour) {
        let before = {
            let mut inner = self.inner();
            inner.behaviour = behaviour;
            inner.requests.len()
        };
        until("a request", async || self.inner().requests.len() > before).await;
    }

    /// The names of the events of an application and its parts, in the order of their first arrival.
    fn events(&self, app: AppId) -> Vec<String> {
        let (inner, mut names) = (self.inner(), Vec::new());
        let text = |it: &Value, keys: [&str; 2]| {
            keys.iter().find_map(|key| it[key].as_str()).unwrap().to_owned()
        };
        let own =
            inner.stored.iter().filter(|it| text(it, ["entity", "id"]).contains(&digits(app)));
        for event in own.flat_map(|entity| entity["events"].as_array().unwrap()) {
            let name = text(event, ["eventtype", "id"]).replace("YARN_", "");
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    async fn await_event(&self, app: AppId, name: &str) {
        until(name, async || self.events(app).iter().any(|it| it == name)).await;
    }
}

/// The part of an application's id that its attempts' and containers' ids share.
fn digits(app: AppId) -> String {
    format!("_{}_{:04}", app.unwrap().cluster_timestamp(), app.unwrap().id())
}

async fn metric(site: &Site, replica: usize, series: &str) -> Option<u64> {
    let http = Http { address: site.web_address(replica), ..Http::default() };
    let (_, page) = http.send("GET", "/metrics", "").await;
    let start = format!("heddle_timeline_{series} ");
    page.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
}

async fn await_metric(site: &Site, series: &str, value: u64) {
    for replica in 0..3 {
        let what = format!("{series} to be {value} on rm{replica}");
        until(&what, async || metric(site, replica, series).await == Some(value)).await;
    }
}

#[tokio::test]
async fn events_outlast_a_frozen_server_a_new_leader_and_a_restart_of_every_replica() {
    let server = Server::start(FROZEN).await;
    let mut site = server.site("yarn.resourcemanager.max-completed-applications=0").await;
    await_metric(&site, r#"backlog_events{version="1"}"#, 0).await;
    let mut manager = Manager::join(&site).await;
    let mut master = Master::start(&site).await;
    until("a request that hangs", async || !server.inner().requests.is_empty()).await;

    let container = master.get(&site, &[ask("*", 1)]).await;
    manager.run(&container.container_token);
    manager.exit(container.id, 7);
    manager.beat(&site).await;
    site.fail_over().await;
    master.finish(&site, "http://history/job").await;
    site.replicas.iter_mut().for_each(|replica| replica.kill());
    server.inner().behaviour = AWAY;
    let site = site.launch().await;
    let waiting = metric(&site, site.leader().await, r#"backlog_bytes{version="1"}"#).await;
    assert!(waiting > Some(0), "{waiting:?}");

    server.behave(HEALTHY).await;
    await_metric(&site, r#"backlog_bytes{version="1"}"#, 0).await;
    await_metric(&site, r#"events_dropped_total{reason="backlog_full",version="1"}"#, 0).await;
    let mut events = server.events(master.app);
    events.retain(|name| name != "APPLICATION_LAUNCHED");
    assert_eq!(
        events,
        [
            "APPLICATION_CREATED",
            "APPLICATION_ACLS_UPDATED",
            "APPLICATION_ATTEMPT_REGISTERED",
            "APPLICATION_STATE_UPDATED",
            "CONTAINER_CREATED",
            "CONTAINER_FINISHED",
            "APPLICATION_ATTEMPT_FINISHED",
            "APPLICATION_FINISHED",
        ]
    );
    let inner = server.inner();
    let container = inner.stored.iter().rfind(|it| it["entitytype"] == "YARN_CONTAINER").unwrap();
    assert_eq!(container["events"][0]["eventinfo"]["YARN_CONTAINER_EXIT_STATUS"], 7);
    assert_eq!(container["otherinfo"]["YARN_CONTAINER_ALLOCATED_HOST"], "LocalHost");
    assert!(inner.requests[0].starts_with("POST /ws/v1/timeline/?user.name="));
}

/// Fails or refuses entities by the names of their applications.
fn choosy(entities: &[Value]) -> Option<(StatusCode, String)> {
    let named =
        |name: &str| entities.iter().find(|it| it["otherinfo"]["YARN_APPLICATION_NAME"] == name);
    let error = |name, code: u8| {
        let id = &named(name)?["entity"];
        Some(json!({ "entity": id, "entitytype": "YARN_APPLICATION", "errorcode": code }))
    };
    let errors = Vec::from_iter(error("denied", 4).into_iter().chain(error("unstored", 2)));
    Some(match (named("poison"), named("malformed")) {
        (Some(_), _) => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
        (_, Some(_)) => (StatusCode::BAD_REQUEST, String::new()),
        _ => (StatusCode::OK, json!({ "errors": errors }).to_string()),
    })
}

#[tokio::test]
async fn only_what_a_server_refuses_for_good_is_dropped_and_it_holds_up_nothing() {
    let server = Server::start(|_| Some((StatusCode::OK, "<p>Please log in".into()))).await;
    let site = server.site("").await;
    for name in ["poison", "malformed", "denied", "unstored", "sound"] {
        let application_name = Some(name.into());
        let context = pb::ApplicationSubmissionContextProto { application_name, ..managed() };
        site.submit(context).await.unwrap();
    }
    until("a second try", async || server.inner().requests.len() > 1).await;
    await_metric(&site, r#"backlog_events{version="1"}"#, 5).await;

    server.behave(choosy).await;
    await_metric(&site, r#"events_published_total{version="1"}"#, 1).await;
    await_metric(&site, r#"events_dropped_total{reason="refused",version="1"}"#, 2).await;
    await_metric(&site, r#"backlog_events{version="1"}"#, 2).await;
    server.inner().behaviour = HEALTHY;
    await_metric(&site, r#"events_published_total{version="1"}"#, 3).await;
}

#[tokio::test]
async fn applications_that_ran_before_publishing_began_are_published() {
    let server = Server::start(HEALTHY).await;
    let mut site = Site::start("").await;
    let master = Master::start(&site).await;
    assert_eq!(metric(&site, 0, r#"backlog_events{version="1"}"#).await, None);

    site.replicas.iter_mut().for_each(|replica| replica.kill());
    let file = std::fs::read_to_string(site.file("yarn-site.xml")).unwrap();
    let keys = format!("{ON}yarn.timeline-service.webapp.address={}", server.address);
    let keys = keys.lines().filter_map(|line| line.split_once('='));
    let keys =
        keys.map(|(k, v)| format!("<property><name>{k}</name><value>{v}</value></property>"));
    let end = String::from_iter(keys) + "</configuration>";
    std::fs::write(site.file("yarn-site.xml"), file.replace("</configuration>", &end)).unwrap();
    let _site = site.launch().await;
    server.await_event(master.app, "APPLICATION_ATTEMPT_REGISTERED").await;
    assert_eq!(server.events(master.app)[0], "APPLICATION_CREATED");
}

fn collector(app_id: AppId, address: &str) -> pb::AppCollectorDataProto {
    pb::AppCollectorDataProto {
        app_id,
        app_collector_addr: Some(address.into()),
        ..Default::default()
    }
}

/// The collectors that the reply names to a heartbeat that reports these.
async fn exchange(
    site: &Site,
    manager: &Manager,
    reported: &[pb::AppCollectorDataProto],
) -> Vec<pb::AppCollectorDataProto> {
    let request = pb::NodeHeartbeatRequestProto {
        node_status: Some(pb::NodeStatusProto {
            node_id: manager.registration.node_id.clone(),
            response_id: Some(manager.response_id),
            containers_statuses: manager.containers.clone(),
            ..Default::default()
        }),
        registering_collectors: reported.to_vec(),
        ..Default::default()
    };
    let reply = site.call((TRACKER, user("yarn")), "nodeHeartbeat", &request).await;
    let reply: pb::NodeHeartbeatResponseProto = reply.unwrap();
    reply.app_collectors
}

#[tokio::test]
async fn a_collector_reaches_its_am_and_other_nodes_across_a_change_of_leader() {
    let (first, second) = (Server::start(HEALTHY).await, Server::start(AWAY).await);
    let mut site = Site::start(&format!("{ON}yarn.timeline-service.version=2.0f")).await;
    await_metric(&site, r#"backlog_events{version="2"}"#, 0).await;
    let tagged = |tag: &str| pb::ApplicationSubmissionContextProto {
        application_tags: vec![tag.into()],
        ..managed()
    };
    thrown(
        site.submit(tagged("timeline_flow_run_id_tag:x")).await,
        "InvalidResourceRequestException",
        "whole number",
    );
    let mut home = Manager::join(&site).await;
    let app = site.submit(tagged("timeline_flow_name_tag:nightly")).await.unwrap();
    let start = home.await_start(&site, 1).await;
    let environment = &start.container_launch_context.as_ref().unwrap().environment;
    let flow = environment.iter().filter(|it| it.key().starts_with("TIMELINE_FLOW_"));
    let submitted = site.report(app).await.start_time().to_string();
    assert_eq!(Vec::from_iter(flow.map(|it| it.value())), ["nightly", "1", &submitted]);
    home.run(&start.container_token);
    let mut master = master_of(app, &start);
    master.register(&site, "").await.unwrap();

    // Only the AM's node is believed, and only with an address.
    let mut other = Manager::join(&site).await;
    assert_eq!(exchange(&site, &other, &[collector(app, &second.address)]).await, []);
    assert_eq!(
        exchange(&site, &home, &[collector(app, &format!("{}/x", second.address))]).await,
        []
    );
    let known = exchange(&site, &home, &[collector(app, &first.address)]).await;
    assert_eq!(known[0].app_collector_addr(), first.address);
    assert_eq!(exchange(&site, &home, &[collector(app, &first.address)]).await, known);
    first.await_event(app, "APPLICATION_ATTEMPT_REGISTERED").await;
    let request = first.inner().requests[0].clone();
    assert!(request.starts_with("PUT /ws/v2/timeline/entities?user.name="), "{request}");
    assert!(request.ends_with(&format!("&appid=application{}", digits(app))), "{request}");

    // No NodeManager repeats a collector for a new leader.
    site.fail_over().await;
    let told = master.await_news(&site, |reply| reply.collector_info).await;
    assert_eq!(told.collector_addr(), first.address);
    let whole_node = pb::ResourceRequestProto { capability: size(8192), ..ask("*", 1) };
    other.run(&master.get(&site, &[whole_node]).await.container_token);
    until("the other node to hear", async || exchange(&site, &other, &[]).await == known).await;

    // A restarted NodeManager has a new port, which its old knowledge must not displace.
    let moved = exchange(&site, &home, &[collector(app, &second.address)]).await;
    assert!(moved[0].app_collector_addr() == second.address && moved[0].version > known[0].version);
    assert_eq!(exchange(&site, &home, &known).await, moved);

    master.finish(&site, "").await;
    until("a try", async || !second.inner().requests.is_empty()).await;
    site.fail_over().await;
    second.inner().behaviour = HEALTHY;
    second.await_event(app, "APPLICATION_FINISHED").await;
    assert!(!second.events(app).iter().any(|name| name.contains("CONTAINER")));
    until("the collector to be forgotten", async || {
        exchange(&site, &home, &known).await.is_empty()
    })
    .await;

    // An application that is killed before it has a node never gets a collector.
    for manager in [&home, &other] {
        let request =
            pb::UnRegisterNodeManagerRequestProto { node_id: manager.registration.node_id.clone() };
        let () =
            site.call((TRACKER, user("yarn")), "unRegisterNodeManager", &request).await.unwrap();
    }
    let app = site.submit(managed()).await.unwrap();
    site.kill_as(OWNER, app).await.unwrap();
    await_metric(&site, r#"events_dropped_total{reason="no_collector",version="2"}"#, 3).await;
    await_metric(&site, r#"backlog_events{version="2"}"#, 0).await;
}
