//! The web port, where stock has nothing to compare or a test needs to count exactly.

use futures::future::join_all;
use heddle_harness::eventually;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const MUTABLE: &str = "yarn.scheduler.configuration.store.class=zk";
const SCHEDULER_CONF: &str = "/ws/v1/cluster/scheduler-conf";

fn http(site: &Site, replica: usize, user: &str) -> Http {
    Http { address: site.web_address(replica), user: Some(user.into()), ..Http::default() }
}

async fn get(http: &Http, path: &str) -> Value {
    let (status, body) = http.send("GET", path, "").await;
    assert_eq!(status, 200, "{path}: {body}");
    serde_json::from_str(&body).unwrap()
}

/// The beans of a replica that is in touch with its leader, since no other has those of queues.
async fn beans(http: &Http, keys: &str) -> Vec<Value> {
    get(http, "/ws/v1/cluster/metrics").await;
    serde_json::from_value(get(http, &format!("/jmx?qry=Hadoop:{keys},*")).await["beans"].take())
        .unwrap()
}

/// The head and the body of the answer to a request with one more header.
pub(crate) async fn fetch(site: &Site, path: &str, header: &str) -> (String, String) {
    let mut stream = TcpStream::connect(site.web_address(0)).await.unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{header}\r\n\r\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (format!("{head}\r\n"), body.into())
}

#[test]
fn what_could_be_guarding_the_port_and_cannot_be_run_stops_the_start() {
    let policy = "yarn.scheduler.configuration.mutation.acl-policy.class";
    for (settings, words) in [
        ("hadoop.http.filter.initializers=com.example.SsoFilter".into(), "com.example.SsoFilter"),
        (format!("{MUTABLE}\n{policy}=a.QueueAdminConfigurationMutationACLPolicy"), policy),
    ] {
        let site = Site::prepare(&settings);
        let (dir, data) = (site.dir().to_str().unwrap(), site.file("data"));
        let flags = ["--hadoop-conf", dir, "--data-dir", data.to_str().unwrap()];
        let ended = site.heddle(&[&["server", "--id", "rm0"], &flags[..]].concat());
        let complaint = String::from_utf8_lossy(&ended.stderr);
        assert!(!ended.status.success() && complaint.contains(words), "{complaint}");
        assert!(!data.exists());
    }
}

#[tokio::test]
async fn edits_that_cross_each_other_all_take_effect() {
    let site = Site::start(MUTABLE).await;
    let add = async |number: usize| {
        let params = json!({"entry": {"key": "capacity", "value": 0}});
        let edit =
            json!({"add-queue": {"queue-name": format!("root.q{number}"), "params": params}});
        http(&site, number % 3, "admin").send("PUT", SCHEDULER_CONF, &edit.to_string()).await
    };
    for answer in join_all((0..9).map(add)).await {
        assert_eq!(answer.0, 200, "{answer:?}");
    }
    assert_eq!(beans(&http(&site, 0, "ann"), "name=QueueMetrics,q1=q*").await.len(), 9);
}

#[tokio::test]
async fn a_queue_that_becomes_a_parent_loses_its_order_and_a_removal_spares_its_namesakes() {
    let site = Site::prepare(MUTABLE);
    site.write_queues(
        "root.queues=default,a,ab\nroot.a.capacity=0\nroot.ab.capacity=0
         root.default.ordering-policy=fair",
    );
    let site = site.launch().await;
    let admin = http(&site, 0, "admin");
    let params = json!({"entry": {"key": "capacity", "value": "100"}});
    let edit = json!({
        "remove-queue": "root.a",
        "add-queue": {"queue-name": "root.default.x", "params": params},
    });
    assert_eq!(admin.send("PUT", SCHEDULER_CONF, &edit.to_string()).await.0, 200);
    let shown = get(&admin, SCHEDULER_CONF).await;
    let keys = shown["property"].as_array().unwrap().iter();
    let keys = keys.filter_map(|it| it["name"].as_str()?.split_once(".root.").map(|it| it.1));
    let left =
        ["ab.capacity", "default.capacity", "default.queues", "default.x.capacity", "queues"];
    assert_eq!(Vec::from_iter(keys), left);
}

#[tokio::test]
async fn beans_follow_the_pairs_of_queue_and_label_that_are_in_use() {
    let site = Site::start("").await;
    let admin = http(&site, 0, "admin");
    let labels = (0..50).map(|n| json!({"name": format!("L{n}"), "exclusivity": true}));
    let labels = json!({"nodeLabelInfo": Value::from_iter(labels)}).to_string();
    assert_eq!(admin.send("POST", "/ws/v1/cluster/add-node-labels", &labels).await.0, 200);
    let partitions = async || {
        let beans = beans(&admin, "name=PartitionQueueMetrics,q1=default").await;
        let figures =
            |it: &Value| json!([it["tag.Partition"], it["PendingContainers"], it["PendingMB"]]);
        Value::from_iter(beans.iter().map(figures))
    };
    assert_eq!(partitions().await, json!([["", 0, 0]]));

    let label = Some("L7".to_owned());
    let context =
        pb::ApplicationSubmissionContextProto { node_label_expression: label, ..managed() };
    site.submit(context).await.unwrap();
    assert_eq!(partitions().await, json!([["", 0, 0], ["L7", 1, 1024]]));
}

#[tokio::test]
async fn a_user_has_beans_in_each_queue_above_whatever_the_name() {
    let site = Site::prepare("");
    site.write_queues("user-metrics.enable=true");
    let site = site.launch().await;
    let app = site.submit_as("ann,q1=x", managed()).await.unwrap();
    site.kill_as("ann,q1=x", app).await.unwrap();
    let reader = http(&site, site.leader().await, "bob");
    let found = beans(&reader, "name=QueueMetrics,user=*").await;
    let names = found.iter().map(|it| it["modelerType"].as_str().unwrap());
    let expected =
        ["", ",q1=default"].map(|it| format!("QueueMetrics,q0=root{it},user=ann%2Cq1%3Dx"));
    assert_eq!(Vec::from_iter(names), expected);
    assert!(found.iter().all(|it| it["tag.User"] == "ann,q1=x" && it["AppsKilled"] == 1));
}

#[tokio::test]
async fn a_reply_of_many_pieces_is_whole_in_xml() {
    let site = Site::start("").await;
    let admin = http(&site, 0, "admin");
    let labels = Value::from_iter((0..500).map(|n| json!({"name": format!("L{n}")})));
    let labels = json!({"nodeLabelInfo": labels}).to_string();
    assert_eq!(admin.send("POST", "/ws/v1/cluster/add-node-labels", &labels).await.0, 200);
    let (head, xml) =
        fetch(&site, "/ws/v1/cluster/get-node-labels", "Accept: application/xml").await;
    assert!(head.contains("application/xml") && !head.contains("content-length"), "{head}");
    assert_eq!(xml.matches("</nodeLabelInfo>").count(), 500);
    assert!(xml.ends_with("</nodeLabelInfo></nodeLabelsInfo>"));
}

#[tokio::test]
async fn a_port_counts_its_connections_and_calls_but_not_unknown_methods() {
    let site = Site::start("").await;
    let reader = http(&site, 0, "ann");
    let port = site.rpc_address(0, CLIENT).rsplit_once(':').unwrap().1.to_owned();
    let bean =
        async |kind: &str| beans(&reader, &format!("name={kind}ForPort{port}")).await.remove(0);
    assert_eq!(bean("RpcActivity").await["ReceivedBytes"], 0);

    let client = site.connect(0, CLIENT, user("ann")).await.unwrap();
    for method in ["getClusterNodes", "getClusterNodes", "madeUp"] {
        let answer: Result<(), _> = client.call(method, &()).await;
        assert_eq!(answer.is_ok(), method != "madeUp");
    }
    let totals = bean("RpcActivity").await;
    let names =
        ["NumOpenConnections", "RpcProcessingTimeNumOps", "RpcCallSuccesses", "CallQueueLength"];
    assert_eq!(names.map(|name| totals[name].clone()), [1, 3, 2, 0]);
    assert_eq!(totals["tag.NumOpenConnectionsPerUser"], r#"{"ann":1}"#);
    assert!(totals["RpcProcessingTimeAvgTime"].as_f64() > Some(0.0), "{totals}");
    let by_method = bean("RpcDetailedActivity").await;
    assert_eq!(by_method["GetClusterNodesNumOps"], 2);
    assert_eq!(by_method.get("MadeUpNumOps"), None);

    drop(client);
    let is_closed = async || (bean("RpcActivity").await["NumOpenConnections"] == 0).then_some(());
    eventually("the connection to close", is_closed).await;
    assert_eq!(bean("RpcActivity").await["tag.NumOpenConnectionsPerUser"], "{}");
}

#[tokio::test]
async fn only_an_administrator_sets_a_log_level_and_it_takes_effect() {
    let site = Site::start("yarn.admin.acl=admin").await;
    let (path, line) = ("/logLevel?log=heddle_ipc&level=debug", "an IPC connection ends");
    assert_eq!(http(&site, 0, "bob").send("GET", path, "").await.0, 403);
    let (from_a_page, _) =
        fetch(&site, &format!("{path}&user.name=admin"), "Sec-Fetch-Site: none").await;
    assert!(from_a_page.contains(" 403 "), "{from_a_page}");
    let admin = http(&site, 0, "admin");
    for bad in ["/logLevel?log=h2&level=trace", "/logLevel?log=heddle&level=loud"] {
        assert_eq!(admin.send("GET", bad, "").await.0, 400);
    }
    let log = || std::fs::read_to_string(site.file("rm0.log")).unwrap();
    assert!(!log().contains(line));

    let (_, page) = admin.send("GET", path, "").await;
    assert!(page.contains("Effective Level: <b>DEBUG</b>"), "{page}");
    site.is_active(0).await;
    eventually("a line of the new level", async || log().contains(line).then_some(())).await;
    let (_, other) = admin.send("GET", "/logLevel?log=heddle_rm", "").await;
    assert!(other.contains("Effective Level: <b>INFO</b>"), "{other}");
}

#[tokio::test]
async fn no_secret_reaches_conf_through_a_variable_an_option_or_the_environment() {
    let site = Site::start(
        "hadoop.security.sensitive-config-keys=^site\\.private
         site.private.word=sesame
         javax.jdo.option.ConnectionPassword=${site.part}
         site.part=sesame
         site.uses=a ${site.part} b
         site.opts=-Djavax.net.ssl.keyStorePassword=sesame
         site.url=jdbc:mysql://ann:sesame@db/hive
         site.home=${env.HEDDLE_UNSET-sesame}",
    )
    .await;
    let (status, xml) = http(&site, 0, "ann").send("GET", "/conf", "").await;
    assert_eq!((status, xml.matches("******").count()), (200, 6), "{xml}");
    assert_eq!(xml.matches("sesame").count(), 1, "{xml}");
    assert!(xml.contains("<value>${env.HEDDLE_UNSET-sesame}</value>"), "{xml}");
}

#[tokio::test]
async fn stocks_addresses_lead_to_the_consoles_pages() {
    let site = Site::start("").await;
    let id = site.submit(unmanaged()).await.unwrap().unwrap();
    let number = format!("{}_{:04}", id.cluster_timestamp(), id.id());
    let app = format!("/cluster/app/application_{number}");
    for (stock, own) in [
        ("/ui2/".into(), "/cluster".into()),
        ("/cluster/nodelabels".into(), "/cluster/labels".into()),
        ("/cluster/apps/NEW_SAVING".into(), "/cluster/apps?state=accepted".into()),
        ("/cluster/nodes/lost".into(), "/cluster/nodes?state=lost".into()),
        ("/cluster/nodes/?node.label=A".into(), "/cluster/nodes?node.label=A&partition=A".into()),
        ("/cluster/queue/a&b".into(), "/cluster/apps?queue=a%26b".into()),
        (format!("/cluster/appattempt/appattempt_{number}_000001"), format!("{app}#attempts")),
        (format!("/cluster/container/container_{number}_01_000002"), format!("{app}#containers")),
        (format!("/cluster/logaggregationstatus/application_{number}"), app.clone()),
    ] {
        let (head, _) = fetch(&site, &stock, "Accept: text/html").await;
        assert!(head.contains(&format!("location: {own}\r\n")), "{stock}: {head}");
        let page = own.split('#').next().unwrap();
        assert_eq!(http(&site, 0, OWNER).send("GET", page, "").await.0, 200, "{page}");
    }
    assert_eq!(http(&site, 0, OWNER).send("GET", "/cluster/container/seven", "").await.0, 400);
}
