//! Publishing to timeline servers that fail on cue, and passing collectors around.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use heddle_harness::until;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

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
