//! How long a follower takes to send each page of the console, while nodes and AMs go on calling.

use std::time::{Duration, Instant};

use heddle_client::Client;
use heddle_client::proto::configure_request::Change;
use heddle_client::proto::{
    AddLabelsRequest, ApplicationState, ConfigureRequest, LabelDefinition, ListApplicationsRequest,
    ListContainersRequest, Properties, PutRuleRequest, Rule,
};

use super::{fill, percentile};
use crate::load::{Load, host};
use crate::report::{Report, Target};
use crate::shape::{QUEUE_PREFIX, Shape, leaf, properties};
use crate::systems::Heddle;
use crate::{Args, http};

const APPLICATIONS: u32 = 10_000;
const REQUESTS: usize = 15;
/// Fewer of a page that waits for trials, which take seconds.
const TRIALS: usize = 3;
/// Where such a page stops until they end.
const TRYING: &str = "id=\"trying\"";
const TARGET_MS: f64 = 100.0;
/// The label of the applications that wait. No node has it.
const EMPTY: &str = "EMPTY";

/// Every page, and each list under its costliest filters. Capitals in braces stand for names.
const PAGES: &[&str] = &[
    "/cluster",
    "/cluster/scheduler",
    "/cluster/scheduler?partition=EMPTY",
    "/cluster/scheduler/edit",
    "/cluster/nodes",
    "/cluster/nodes?q=running+127+default-rack&sort=-memory&page=50",
    "/cluster/nodes/change?action=drain&node={NODE}",
    "/cluster/nodes/change?action=relabel&matching=%3Fpartition%3DL1",
    "/cluster/nodes/change?action=drain&matching=%3F",
    "/cluster/labels",
    "/cluster/labels/add",
    "/cluster/labels/remove?name=L1",
    "/cluster/labels/map",
    "/cluster/labels/rule",
    "/cluster/labels/rule/remove?name=spot",
    "/cluster/leader",
    "/cluster/visitor",
    "/cluster/apps",
    "/cluster/apps?q=nightly+report&queue=root&partition=EMPTY&tag=nightly&since=1d&sort=name",
    "/cluster/app/{RUNNING}",
    "/cluster/app/{RUNNING}/kill",
    "/cluster/app/{RUNNING}/move",
    "/cluster/app/{RUNNING}/priority",
    "/cluster/app/{RUNNING}/logs/{CONTAINER}",
    "/cluster/app/{WAITING}",
    "/cluster/configuration",
    "/cluster/configuration/1",
    // These run the scheduler on a copy of the state.
    "/cluster/advice",
    "/cluster/app/{WAITING}/fix",
    "/cluster/configuration/1/restore",
];
const EDITOR: &str = "/cluster/scheduler/edit";

pub(crate) async fn console(args: &Args, report: &mut Report) {
    let shape = args.shape(Shape::LARGE);
    let (applications, requests) = if args.bench { (APPLICATIONS, REQUESTS) } else { (20, 1) };
    let settings = properties([("yarn.scheduler.configuration.store.class", "memory")]);
    let heddle = Heddle::start(&args.heddle, shape, settings).await;
    let mut load = Load::start(shape, &heddle.addresses_from(heddle.leader().await)).await;
    fill(args, &mut load).await;
    let version = administer(&heddle.client()).await;
    load.add_backlog(applications - shape.applications, EMPTY).await;

    let (address, names) = (heddle.http_address(heddle.follower().await), names(&heddle).await);
    let listed = visit(&address, "/cluster/apps", None).await.text;
    let count = if args.bench { "10,000 applications" } else { "20 applications" };
    assert!(listed.contains(count), "the list does not have {count}");
    let size = [
        ("nodes", shape.nodes.into()),
        ("applications", applications.into()),
        ("containers", load.counts().running as f64),
    ];
    report.detail("The console's cluster", &size);

    for page in PAGES {
        let path =
            names.iter().fold(page.to_string(), |path, (mark, name)| path.replace(mark, name));
        time(&format!("`{page}`"), requests, async || visit(&address, &path, None).await, report)
            .await;
    }
    // The editor's form as its "Review" button posts it, with a lower maximum for a busy queue.
    let queue = leaf(shape.partitions);
    let form = format!("base={version}&set.{QUEUE_PREFIX}{queue}.maximum-capacity=10&review=yes");
    let review = async || {
        let page = visit(&address, EDITOR, Some(&form)).await;
        assert!(page.opened.is_some(), "the editor ran no trial: {}", page.text);
        page
    };
    time(&format!("The review of `{EDITOR}`"), requests, review, report).await;
}

/// A page with trials counts until it opens, and has a second row for their end.
async fn time(name: &str, requests: usize, visit: impl AsyncFn() -> Fetched, report: &mut Report) {
    let (mut times, mut trials, mut bytes) = (Vec::new(), Vec::new(), 0);
    while times.len() < requests && trials.len() < TRIALS {
        let Fetched { opened, ended, text } = visit().await;
        times.push(opened.unwrap_or(ended));
        trials.extend(opened.map(|_| ended));
        bytes = text.len();
    }
    if !trials.is_empty() {
        report.row(format!("{name}, until its trials end"), percentile(&mut trials, 50), "ms");
    }
    let slowest = percentile(&mut times, 100);
    report.detail(name, &[("slowest, ms", slowest), ("kB", (bytes / 1000) as f64)]);
    let row = report.row(format!("{name}, median"), percentile(&mut times, 50), "ms");
    row.target(Target::AtMost(TARGET_MS));
}

/// Gives the pages a label without nodes, a rule, and a version to go back from, which it returns.
async fn administer(client: &Client) -> u64 {
    let labels = vec![LabelDefinition { name: EMPTY.into(), non_exclusive: false }];
    client.add_labels(AddLabelsRequest { labels, ..Default::default() }).await.unwrap();
    let rule = Rule { name: "spot".into(), host_pattern: "spot-*".into(), ..Default::default() };
    client.put_rule(PutRuleRequest { rule: Some(rule), ..Default::default() }).await.unwrap();
    let key = format!("{QUEUE_PREFIX}{}.maximum-capacity", leaf(0));
    let change = Some(Change::QueueKeys(Properties { values: [(key, "50".into())].into() }));
    client.configure(ConfigureRequest { change, ..Default::default() }).await.unwrap().version
}

/// What each mark in [`PAGES`] stands for.
async fn names(heddle: &Heddle) -> [(&'static str, String); 4] {
    let client = heddle.client();
    let listed = async |state: ApplicationState| {
        let request = ListApplicationsRequest { states: vec![state.into()], ..Default::default() };
        client.list_applications(request).await.unwrap().applications.into_iter()
    };
    let running =
        listed(ApplicationState::Running).await.max_by_key(|it| it.containers).unwrap().id;
    let waiting = listed(ApplicationState::Accepted).await.next_back().unwrap().id;
    let request = ListContainersRequest { application_id: running.clone(), ..Default::default() };
    let container = client.list_containers(request).await.unwrap().containers.remove(0).id;
    [
        ("{NODE}", host(0)),
        ("{RUNNING}", running),
        ("{WAITING}", waiting),
        ("{CONTAINER}", container),
    ]
}

/// The times count from connecting.
struct Fetched {
    /// When all that comes before a page's trials had arrived, if it has any.
    opened: Option<Duration>,
    ended: Duration,
    text: String,
}

/// A page that shows a refusal would be quick, and so does not count.
async fn visit(address: &str, path: &str, form: Option<&str>) -> Fetched {
    let (began, mut response, mut opened) = (Instant::now(), Vec::new(), None);
    let on_piece = |piece: &[u8]| {
        response.extend_from_slice(piece);
        if opened.is_none() && String::from_utf8_lossy(&response).contains(TRYING) {
            opened = Some(began.elapsed());
        }
    };
    http::fetch(address, path, form, on_piece).await;
    let (ended, text) = (began.elapsed(), String::from_utf8(response).unwrap());
    assert!(!text.contains("refused\""), "{path}: {text}");
    Fetched { opened, ended, text }
}
