use bytes::Bytes;
use heddle_ipc::{Auth, ClientError, Exception, Login, Token};

use crate::support::{STANDBY, Server, call, remote, token};

#[tokio::test]
async fn a_call_carries_its_user_and_its_body() {
    let server = Server::start(Auth::Simple).await;
    let client = server.client().await;
    let who = call(&client, "who", "").await.unwrap();
    assert_eq!(who, r#"Test User { effective: "ann", real: None }"#);
    for text in [String::new(), "x".repeat(1 << 20)] {
        assert_eq!(call(&client, "echo", &text).await.unwrap(), text);
    }
}

#[tokio::test]
async fn an_exception_fails_only_its_own_call() {
    let server = Server::start(Auth::Simple).await;
    let client = server.client().await;
    assert_eq!(
        remote(call(&client, "other", "").await),
        Exception::no_such_method("Test", "other")
    );
    assert_eq!(call(&client, "echo", "still").await.unwrap(), "still");
}

#[tokio::test]
async fn a_later_call_overtakes_a_slow_one() {
    let server = Server::start(Auth::Simple).await;
    let client = server.client().await;
    let (slow, ()) = tokio::join!(call(&client, "hold", "slow"), async {
        server.until_held(1).await;
        assert_eq!(call(&client, "echo", "quick").await.unwrap(), "quick");
        server.service.gate.add_permits(1);
    });
    assert_eq!(slow.unwrap(), "slow");
}

#[tokio::test]
async fn the_reply_to_an_abandoned_call_reaches_no_other() {
    let server = Server::start(Auth::Simple).await;
    let client = server.client().await;
    tokio::select! {
        reply = call(&client, "hold", "abandoned") => panic!("{reply:?}"),
        () = server.until_held(1) => server.service.gate.add_permits(2),
    }
    assert_eq!(call(&client, "hold", "next").await.unwrap(), "next");
}

#[tokio::test]
async fn a_token_proves_its_identifier() {
    let server = Server::start(Auth::Token).await;
    let client = server.login(Login::Token(token())).await.unwrap();
    let who = call(&client, "who", "").await.unwrap();
    assert_eq!(who, r#"Test Token { identifier: b"\xffknown" }"#);
}

#[tokio::test]
async fn a_token_port_refuses_everyone_else() {
    let server = Server::start(Auth::Token).await;
    let wrong = Token { password: Bytes::from_static(b"guess"), ..token() };
    let refusal = remote(server.login(Login::Token(wrong)).await);
    assert_eq!(refusal.class, "javax.security.sasl.SaslException");

    let unknown = Token { identifier: Bytes::from_static(b"other"), ..token() };
    let refusal = remote(server.login(Login::Token(unknown)).await);
    assert_eq!((refusal.class.as_str(), refusal.message.as_str()), (STANDBY, "ask another"));

    let refusal = remote(call(&server.client().await, "echo", "").await);
    assert_eq!(refusal.class, "org.apache.hadoop.security.AccessControlException");
}

#[tokio::test]
async fn a_token_holder_does_not_trust_a_server_that_skips_the_proof() {
    let server = Server::start(Auth::Simple).await;
    assert!(matches!(server.login(Login::Token(token())).await, Err(ClientError::Protocol(_))));
}

#[tokio::test]
async fn losing_readiness_closes_the_connections_of_that_moment() {
    let server = Server::start(Auth::Simple).await;
    let before = server.client().await;
    let (cut, _) = tokio::join!(call(&before, "hold", ""), async {
        server.until_held(1).await;
        server.ready.send_replace(false)
    });
    assert!(matches!(cut, Err(ClientError::Io(_))));
    assert!(before.is_closed());

    let after = server.client().await;
    for ready in [false, true] {
        call(&after, "echo", "").await.unwrap();
        server.ready.send_replace(ready);
    }
    call(&after, "echo", "").await.unwrap();
}

#[tokio::test]
async fn dropping_the_server_ends_its_connections() {
    let server = Server::start(Auth::Simple).await;
    let client = server.client().await;
    let (cut, ()) = tokio::join!(call(&client, "hold", ""), async move {
        server.until_held(1).await;
        drop(server);
    });
    assert!(matches!(cut, Err(ClientError::Io(_))));
}
