use heddle_harness::{eventually, until};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::launches::master_of;
use crate::support::*;

async fn send(site: &Site, replica: usize, path: &str) -> Option<TcpStream> {
    let mut stream = TcpStream::connect(site.web_address(replica)).await.ok()?;
    let request =
        format!("GET {path} HTTP/1.0\r\nCookie: proxy-user=root\r\nAuthorization: secret\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    Some(stream)
}

/// The whole answer, in lower case.
async fn answer(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer.to_lowercase()
}

/// The first answer that is not 503.
async fn get(site: &Site, replica: usize, path: &str) -> String {
    eventually("an answer", async || {
        let answer = answer(send(site, replica, path).await?).await;
        Some(answer).filter(|answer| !answer.starts_with("http/1.0 503"))
    })
    .await
}

/// The path of an application's pages, with no slash at its end.
async fn base_of(site: &Site, app: AppId) -> String {
    let url = site.report(app).await.tracking_url.unwrap();
    url[url.find("/proxy/").unwrap()..].trim_end_matches('/').into()
}

/// Answers each request with a redirect to one of its own pages, and the request as the body.
async fn echo(listener: TcpListener) {
    let address = listener.local_addr().unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let answer =
            format!("HTTP/1.0 302 Found\r\nLocation: http://{address}/ui/next\r\n\r\n{head}");
        stream.write_all(answer.as_bytes()).await.unwrap();
    }
}

#[tokio::test]
async fn every_replica_proxies_to_the_registered_url_alone() {
    let site = Site::start("").await;
    let master = Master::submit(&site).await;
    let url = site.report(master.app).await.tracking_url.unwrap();
    let base = url[url.find("/proxy/").unwrap()..].trim_end_matches('/');
    assert!(get(&site, 0, base).await.contains("is accepted, and has no page"));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    master.register(&site, &format!("{}/ui", listener.local_addr().unwrap())).await.unwrap();
    let am = tokio::spawn(echo(listener));
    for replica in 0..3 {
        let answer = get(&site, replica, &format!("{base}/jobs?id=1")).await;
        for part in ["get /ui/jobs?id=1 ", "proxy-user=dr.who", &format!("location: {base}/next")] {
            assert!(answer.contains(part), "no {part} in {answer}");
        }
        assert!(!answer.contains("secret") && !answer.contains("=root"), "{answer}");
    }
    let named = get(&site, 0, &format!("{base}/?user.name=a%3Bb")).await;
    assert!(named.contains("cookie: proxy-user=a%3bb\r\n"), "{named}");
    assert!(get(&site, 0, &format!("{base}/../x")).await.starts_with("http/1.0 400"));
    assert!(get(&site, 0, "/proxy/application_1_0001/").await.starts_with("http/1.0 404"));
    let direct = get(&site, 1, &base.replace("/proxy/", "/proxy/redirect/")).await;
    assert!(direct.contains(&format!("location: {base}\r\n")), "{direct}");

    am.abort();
    am.await.unwrap_err();
    assert!(get(&site, 2, base).await.contains("cannot reach the am"));
    master.finish(&site, "history.example:19888/job").await;
    assert!(get(&site, 2, base).await.contains("location: http://history.example:19888/job\r\n"));

    let master = Master::submit(&site).await;
    let url = site.report(master.app).await.tracking_url.unwrap();
    master.register(&site, "").await.unwrap();
    master.finish(&site, "").await;
    let without_history = get(&site, 0, &url[url.find("/proxy/").unwrap()..]).await;
    assert!(without_history.contains("location: /cluster/app/application_"), "{without_history}");
}

#[tokio::test]
async fn a_tracking_url_keeps_its_query_and_fragment() {
    let site = Site::start("").await;
    let master = Master::submit(&site).await;
    let front_page = base_of(&site, master.app).await + "/";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("{}/ui?dag=1#top", listener.local_addr().unwrap());
    master.register(&site, &url).await.unwrap();
    tokio::spawn(echo(listener));
    let answer = get(&site, 0, &format!("{front_page}?tab=2")).await;
    assert!(answer.contains("get /ui?dag=1&tab=2 "), "{answer}");

    let history = "http://history.example/tez-ui?a=1#/tez-app/1";
    master.finish(&site, history).await;
    let answer = get(&site, 1, &front_page).await;
    assert!(answer.contains(&format!("location: {history}\r\n")), "{answer}");
}

#[tokio::test]
async fn a_managed_am_is_reached_on_its_node() {
    let site = Site::start("").await;
    let mut manager = Manager::join(&site).await;
    let app = site.submit(managed()).await.unwrap();
    let master = master_of(app, &manager.await_start(&site, 1).await);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://localhost:{}/ui", listener.local_addr().unwrap().port());
    master.register(&site, &url).await.unwrap();
    tokio::spawn(echo(listener));
    let answer = get(&site, 0, &format!("{}/jobs", base_of(&site, app).await)).await;
    assert!(answer.contains("get /ui/jobs ") && answer.contains("host: localhost:"), "{answer}");
}

#[tokio::test]
async fn a_url_that_leads_to_a_replica_is_refused_at_the_first_hop() {
    let site = Site::start("").await;
    let master = Master::submit(&site).await;
    let base = base_of(&site, master.app).await;
    master.register(&site, &format!("{}{base}", site.web_address(0))).await.unwrap();
    let (at_itself, through_a_peer) = (get(&site, 0, &base).await, get(&site, 1, &base).await);
    assert!(
        at_itself.starts_with("http/1.0 403") && at_itself.contains("own ports"),
        "{at_itself}"
    );
    assert!(through_a_peer.starts_with("http/1.0 508"), "{through_a_peer}");

    let master = Master::submit(&site).await;
    master.register(&site, &site.rpc_address(0, ADMIN)).await.unwrap();
    let at_rpc = get(&site, 0, &base_of(&site, master.app).await).await;
    assert!(at_rpc.starts_with("http/1.0 403") && at_rpc.contains("own ports"), "{at_rpc}");
}

#[tokio::test]
async fn an_am_that_never_ends_its_answers_holds_only_its_owners_places() {
    let site = Site::start("").await;
    let master = Master::submit(&site).await;
    let base = base_of(&site, master.app).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    master.register(&site, &listener.local_addr().unwrap().to_string()).await.unwrap();

    let mut held = Vec::new();
    for _ in 0..64 {
        let visitor = send(&site, 0, &base).await.unwrap();
        let mut am = BufReader::new(listener.accept().await.unwrap().0);
        while am.read_line(&mut String::new()).await.unwrap() > 2 {}
        am.write_all(b"HTTP/1.0 200 OK\r\n\r\nthe start").await.unwrap();
        held.push((visitor, am));
    }
    let shed = answer(send(&site, 0, &base).await.unwrap()).await;
    assert!(shed.starts_with("http/1.0 503") && shed.contains("of this user"), "{shed}");
    let waiting = base_of(&site, Master::submit(&site).await.app).await;
    assert!(get(&site, 0, &waiting).await.contains("has no page"));

    let (visitor, am) = held.pop().unwrap();
    drop(am);
    assert!(answer(visitor).await.ends_with("the start"));
    tokio::spawn(echo(listener));
    until("the place to be free", async || {
        answer(send(&site, 0, &base).await.unwrap()).await.contains("302 found")
    })
    .await;
}
