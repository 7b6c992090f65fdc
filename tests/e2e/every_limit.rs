//! Every stated limit together, under a cap on memory. `docs/limits.md` has the command and figures.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use heddle_client::proto::configure_request::Change;
use heddle_client::proto::*;
use heddle_client::{Client, Error};
use heddle_core::bounds;
use heddle_harness::{Setup, Usage, allow_many_connections};
use tonic::Code;

use crate::in_flight::{half_send, raw, unread_listing};
use crate::support::{ONE_QUEUE, Rig, ask, gigabytes, hosted, http_get, node_spec, setup};

const CAP_MB: u64 = 4_096;
const CONTAINERS: u32 = 1_000_000;
const GREEDY_USERS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(300);
/// Nothing here sends heartbeats, and nothing may expire meanwhile.
const SETTINGS: [&str; 3] = [
    "yarn.nm.liveness-monitor.expiry-interval-ms",
    "yarn.am.liveness-monitor.expiry-interval-ms",
    "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms",
];

/// The longest name that there may be.
fn name(prefix: &str, number: usize) -> String {
    format!("{prefix}{number:0>width$}", width = 250 - prefix.len())
}

fn attributes() -> BTreeMap<String, String> {
    (0..bounds::ATTRIBUTES_PER_NODE).map(|n| (name("k", n), name("v", n))).collect()
}

/// Makes up to `count` calls, many at a time, and returns how many succeeded before a limit was met.
async fn fill<T>(count: usize, call: impl AsyncFn(usize) -> Result<T, Error>) -> usize {
    let (mut answers, mut done) = (stream::iter(0..count).map(|n| call(n)).buffered(64), 0);
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(_) => done += 1,
            Err(error) if error.code() == Some(Code::ResourceExhausted) => break,
            Err(error) => panic!("{error}"),
        }
    }
    done
}

async fn configure(api: &Client, change: Change) {
    let request = ConfigureRequest { change: Some(change), ..Default::default() };
    assert_eq!(api.configure(request).await.unwrap().errors, []);
}

async fn submit(api: &Client, user: &str, submission: SubmitRequest) -> Result<String, Error> {
    let id = api.new_application(Default::default()).await?.application_id;
    let tags = (0..bounds::TAGS_PER_APP).map(|n| name("t", n)).collect();
    let (application_id, user, queue) = (id.clone(), user.into(), "default".into());
    api.submit(SubmitRequest { application_id, user, queue, tags, ..submission }).await?;
    Ok(id.replace("application", "appattempt") + "_000001")
}

async fn register(api: &Client, user: &str, submission: SubmitRequest) -> Result<String, Error> {
    let attempt_id = submit(api, user, submission).await?;
    let request = RegisterMasterRequest { attempt_id: attempt_id.clone(), ..Default::default() };
    api.register_master(request).await.map(|_| attempt_id)
}

fn most_places() -> Vec<Place> {
    let place = |n| Place { name: format!("h{n}"), count: 1, ..Default::default() };
    (0..bounds::PLACES_PER_ASK).map(place).collect()
}

async fn fill_labels_and_queues(api: &Client) {
    let label = |n| LabelDefinition { name: name("L", n), non_exclusive: true };
    let labels = (0..bounds::LABELS).map(label).collect();
    api.add_labels(AddLabelsRequest { labels, ..Default::default() }).await.unwrap();
    for first in (0..bounds::MAPPINGS).step_by(5_000) {
        let mapping = |n| Mapping { target: name("m", n), label: Some(name("L", n % 1_000)) };
        let mappings = (first..first + 5_000).map(mapping).collect();
        api.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
    }
    let put_rule = async |n| {
        let (name, host_pattern, label) = (name("r", n), name("p", n), name("L", n));
        let rule = Some(Rule { name, host_pattern, attributes: attributes(), label });
        api.put_rule(PutRuleRequest { rule, ..Default::default() }).await
    };
    assert_eq!(fill(bounds::RULES, put_rule).await, bounds::RULES);

    let mut leaves = Vec::from_iter((2..bounds::QUEUES).map(|n| format!("q{n}")));
    leaves.push("default".into());
    for version in 0..bounds::CONFIG_VERSIONS {
        let keys = leaves.iter().map(|leaf| (format!("root.{leaf}.capacity"), "0.01w".into()));
        let others = [
            ("root.queues".into(), leaves.join(",")),
            ("root.default.capacity".into(), format!("{}w", 10_000 - version)),
            ("root.default.user-limit-factor".into(), "-1".into()),
            ("root.default.maximum-applications".into(), "10000".into()),
            ("maximum-am-resource-percent".into(), "1".into()),
        ];
        let values =
            keys.chain(others).map(|(key, to)| (format!("yarn.scheduler.capacity.{key}"), to));
        configure(api, Change::Queues(Properties { values: values.collect() })).await;
    }
}

async fn fill_history(api: &Client) {
    let remove = async |n| {
        let mappings = (0..4).map(|m| Mapping { target: name("x", m), label: None }).collect();
        let caller = api.clone().with_user(&name("a", n));
        caller.map_nodes(MapNodesRequest { request_id: name("i", n), mappings }).await
    };
    assert_eq!(fill(bounds::REMEMBERED_REQUESTS, remove).await, bounds::REMEMBERED_REQUESTS);
    let draw = async |n: usize| {
        let caller = api.clone().with_user(&name("d", n % 100));
        caller.new_application(NewApplicationRequest { request_id: name("i", n) }).await
    };
    assert_eq!(fill(bounds::UNUSED_IDS, draw).await, bounds::UNUSED_IDS);

    for n in 0..500 {
        let attempt_id = register(api, "past", SubmitRequest::default()).await.unwrap();
        let diagnostics = "x".repeat(bounds::APP_DIAGNOSTICS_BYTES);
        let status = FinalStatus::Failed.into();
        api.finish_master(FinishMasterRequest { attempt_id, status, diagnostics }).await.unwrap();

        let master = Some(MasterSpec { places: most_places(), strict: true, ..hosted(None) });
        let submission = SubmitRequest { name: name("n", n), master, ..Default::default() };
        let attempt_id = submit(api, "past", submission).await.unwrap();
        let application_id = attempt_id.replace("appattempt", "application").replace("_000001", "");
        api.kill(KillRequest { application_id, user: "past".into() }).await.unwrap();
    }
}

async fn fill_nodes(api: &Client) -> usize {
    let large = async |n| {
        let total = gigabytes(100);
        api.register_node(RegisterNodeRequest { total, ..node_spec(&format!("n{n}"), "") }).await
    };
    let wordy = async |n| {
        let (attributes, health_report) = (attributes(), "x".repeat(bounds::TEXT_BYTES));
        let spec = node_spec(&name("w", n), "");
        api.register_node(RegisterNodeRequest { attributes, health_report, ..spec }).await
    };
    fill(bounds::NODES / 2, large).await + fill(bounds::NODES / 2, wordy).await
}

async fn fill_containers(api: &Client) {
    let attempt_id = register(api, "large", SubmitRequest::default()).await.unwrap();
    let asks = vec![ask(1, CONTAINERS, 1, None)];
    let mut call = AllocateRequest { attempt_id, asks, wait_ms: 1_000, ..Default::default() };
    let mut granted = 0;
    while granted < CONTAINERS as usize {
        let reply = api.allocate(call.clone()).await.unwrap();
        (call.response_id, call.asks) = (reply.response_id, Vec::new());
        granted += reply.granted.len();
    }
}

/// Has users take their shares in turn: with hosts in asks, then with launch contexts.
async fn fill_shares(api: &Client) -> usize {
    let mut apps = 0;
    for user in (0..GREEDY_USERS).map(|n| format!("greedy{n}")) {
        let with_asks = async |_| {
            let attempt_id = register(api, &user, SubmitRequest::default()).await?;
            let asks = vec![Ask { places: most_places(), strict: true, ..ask(1, 1, 1, None) }];
            api.allocate(AllocateRequest { attempt_id, asks, ..Default::default() }).await
        };
        let with_launch = async |_| {
            let launch = Some(LaunchSpec { argv: vec!["x".repeat(500_000)], ..Default::default() });
            let master = Some(MasterSpec { launch, ..hosted(None) });
            submit(api, &user, SubmitRequest { master, ..Default::default() }).await
        };
        apps += fill(64, with_asks).await + fill(10_000, with_launch).await;
    }
    apps
}

/// Holds as many requests and replies as the replica will take, and reads every listing meanwhile.
async fn crowd(rig: &Rig, api: &Client) {
    let mut unread = Vec::new();
    for _ in 0..8 {
        unread.push(unread_listing(raw(rig, "").await).await);
    }
    let stalled = join_all((0..100).map(async |_| half_send(raw(rig, "").await, 3 << 20).await));
    let paths = ["/metrics", "/ws/v1/cluster/apps", "/ws/v1/cluster/nodes", "/cluster/scheduler"];
    let pages = join_all(paths.repeat(2).into_iter().map(async |path| {
        let page = http_get(&rig.replicas[0].http, path).await;
        assert!(page.starts_with("HTTP/1.0 200"), "{path}: {page}");
    }));
    // An empty ask takes two bytes to send, and far more once it is read.
    let asks = vec![Ask::default(); 2_000_000];
    let bloated = join_all((0..8).map(async |_| {
        let attempt_id = "appattempt_1_0001_000001".into();
        let call = AllocateRequest { attempt_id, asks: asks.clone(), ..Default::default() };
        assert_eq!(api.allocate(call).await.unwrap_err().code(), Some(Code::ResourceExhausted));
    }));
    tokio::join!(stalled, pages, bloated);
    drop(unread);

    assert_eq!(
        api.list_mappings(Default::default()).await.unwrap().mappings.len(),
        bounds::MAPPINGS
    );
    assert_eq!(api.list_queues(Default::default()).await.unwrap().queues.len(), bounds::QUEUES);
    let apps = api.list_applications(Default::default()).await.unwrap().applications;
    let application_id = apps.into_iter().find(|app| app.user == "large").unwrap().id;
    let report =
        api.get_application(GetApplicationRequest { application_id, ..Default::default() });
    assert_eq!(report.await.unwrap().containers.len(), CONTAINERS as usize);
}

fn restart_capped(rig: &mut Rig) {
    rig.restart_with(0, |command| {
        let mut capped = std::process::Command::new("sh");
        capped.args(["-c", &format!("ulimit -d {}; exec \"$@\"", CAP_MB * 1024), "sh"]);
        capped.arg(command.get_program()).args(command.get_args());
        capped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        *command = capped;
        command
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes, and a release build"]
async fn a_replica_holds_every_limit_at_once_within_its_cap_and_restarts() {
    allow_many_connections();
    let mut rig = Rig::with(Setup { replicas: 1, ..setup("", ONE_QUEUE) }).await;
    restart_capped(&mut rig);
    let (api, began) = (rig.client().with_patience(PATIENCE), Instant::now());
    let report = |rig: &Rig, stage: &str| {
        let usage = Usage::of(rig.replicas[0].process.id()).expect("the replica is alive");
        let (now, peak, seconds) = (usage.resident_mb, usage.peak_mb, began.elapsed().as_secs());
        println!("{seconds:>4} s {now:>5} MB, at most {peak:>5} MB  {stage}");
    };
    let set = SETTINGS.map(|key| (key.into(), "86400000".into())).into();
    configure(&api, Change::Settings(SettingsChange { set, unset: Vec::new() })).await;

    fill_history(&api).await;
    report(&rig, "the audit trail, ids and finished applications");
    fill_labels_and_queues(&api).await;
    report(&rig, "labels, mappings, rules, queues and their history");
    let nodes = fill_nodes(&api).await;
    report(&rig, &format!("{nodes} nodes"));
    fill_containers(&api).await;
    report(&rig, &format!("{CONTAINERS} containers"));
    let apps = fill_shares(&api).await;
    report(&rig, &format!("{apps} applications of {GREEDY_USERS} greedy users"));
    crowd(&rig, &api).await;
    report(&rig, "requests, replies and listings");

    restart_capped(&mut rig);
    register(&api, "modest", SubmitRequest::default()).await.unwrap();
    report(&rig, "a restart");
}
