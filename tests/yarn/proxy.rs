use heddle_harness::eventually;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// The whole answer, in lower case.
async fn get(site: &Site, replica: usize, path: &str) -> String {
    eventually("an answer", async || {
        let mut stream = TcpStream::connect(site.web_address(replica)).await.ok()?;
        let request = format!(
            "GET {path} HTTP/1.0\r\nCookie: proxy-user=root\r\nAuthorization: secret\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        Some(answer.to_lowercase()).filter(|answer| !answer.starts_with("http/1.0 503"))
    })
    .await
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
