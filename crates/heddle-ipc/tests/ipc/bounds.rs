use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use heddle_ipc::{Auth, ClientError, Limits};

use crate::support::{Server, call, opening, remote, request, rest};

const SHORT: Duration = Duration::from_millis(50);

#[tokio::test]
async fn a_frame_past_the_limit_is_refused_with_the_limit() {
    let limits = Limits { frame_bytes: 1000, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let client = server.client().await;
    call(&client, "echo", &"x".repeat(900)).await.unwrap();
    let refusal = remote(call(&client, "echo", &"x".repeat(1 << 20)).await);
    assert_eq!(refusal.message, "the request is longer than the limit of 1000 bytes");
}

#[tokio::test]
async fn a_connection_past_the_limit_is_closed_until_another_ends() {
    let limits = Limits { connections: 1, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let first = server.client().await;
    call(&first, "echo", "").await.unwrap();
    assert!(matches!(call(&server.client().await, "echo", "").await, Err(ClientError::Io(_))));
    drop(first);
    while call(&server.client().await, "echo", "").await.is_err() {}
}

/// How many of ten calls of `size` bytes run at once, while another client is still served.
async fn calls_at_once(limits: Limits, size: usize, at_least: usize) -> usize {
    let server = Server::with_limits(Auth::Simple, limits).await;
    let (client, text) = (server.client().await, "x".repeat(size));
    let calls = join_all((0..10).map(|_| call(&client, "hold", &text)));
    let (replies, running) = tokio::join!(calls, async {
        server.until_held(at_least).await;
        call(&server.client().await, "echo", "").await.unwrap();
        let running = *server.service.held.borrow();
        server.service.gate.add_permits(10);
        running
    });
    assert!(replies.into_iter().all(|reply| reply.unwrap() == text));
    running
}

#[tokio::test]
async fn calls_in_flight_are_bounded_by_count_and_by_bytes() {
    let limits = Limits { calls_per_connection: 4, frame_bytes: 1000, ..Limits::default() };
    assert_eq!(calls_at_once(limits, 1, 4).await, 4);
    assert_eq!(calls_at_once(limits, 400, 2).await, 2);
}

#[tokio::test]
async fn long_requests_wait_at_their_hosts_share_over_any_number_of_connections() {
    let limits = Limits { request_bytes: 500_000, ..Limits::default() };
    let (server, text) = (Server::with_limits(Auth::Simple, limits).await, "x".repeat(100_000));
    let calls = join_all((0..6).map(async |_| call(&server.client().await, "hold", &text).await));
    let (replies, running) = tokio::join!(calls, async {
        server.until_held(2).await;
        call(&server.client().await, "echo", "").await.unwrap();
        let running = *server.service.held.borrow();
        server.service.gate.add_permits(6);
        running
    });
    assert_eq!(running, 2);
    assert!(replies.into_iter().all(|reply| reply.unwrap() == text));
}

#[tokio::test]
async fn a_frame_that_stops_half_way_is_cut_off() {
    let limits = Limits { transfer: SHORT, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let begun = [opening(), request(0, "hold", b""), 1_000_000_u32.to_be_bytes().into()].concat();
    let socket = server.raw(&begun).await;
    assert_eq!(rest(socket).await, b"");
}

#[tokio::test]
async fn unread_replies_stop_at_their_hosts_share_with_an_exception_that_is_retried() {
    let limits = Limits { reply_bytes: 18 << 20, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let stalled = server.raw(&greedy()).await;
    while server.service.calls.load(Ordering::Relaxed) < 9 {
        tokio::task::yield_now().await;
    }
    let refusal = remote(call(&server.client().await, "large", "").await);
    assert_eq!(refusal.class, "org.apache.hadoop.ipc.RetriableException");
    drop(stalled);
    while call(&server.client().await, "large", "").await.is_err() {}
}

#[tokio::test]
async fn an_unfinished_handshake_is_cut_off() {
    let limits = Limits { handshake: SHORT, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    for sent in [0, 3, 7, 12] {
        assert_eq!(rest(server.raw(&opening()[..sent]).await).await, b"");
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_a_waiting_one_is_not() {
    let limits = Limits { idle: SHORT, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let waiting = server.raw(&[opening(), request(0, "hold", b"late")].concat()).await;
    server.until_held(1).await;
    assert_eq!(rest(server.raw(&opening()).await).await, b"");
    server.service.gate.add_permits(1);
    assert!(rest(waiting).await.ends_with(b"late"));
}

/// A client that asks for far more than its socket can hold, after one call that never ends.
fn greedy() -> Vec<u8> {
    let large = (1..9).flat_map(|id| request(id, "large", b""));
    [opening(), request(0, "hold", b""), large.collect()].concat()
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_nobody() {
    let server = Server::start(Auth::Simple).await;
    let _stalled = server.raw(&greedy()).await;
    server.until_held(1).await;
    assert_eq!(call(&server.client().await, "large", "").await.unwrap().len(), 4 << 20);
}

#[tokio::test]
async fn a_client_that_does_not_read_is_cut_off_with_its_calls() {
    let limits = Limits { write: SHORT, ..Limits::default() };
    let server = Server::with_limits(Auth::Simple, limits).await;
    let stalled = server.raw(&greedy()).await;
    server.until_held(1).await;
    // In the end only this test and the accepting loop refer to the service.
    while Arc::strong_count(&server.service) > 2 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(rest(stalled).await.len() < 8 * (4 << 20));
}
