//! The server: one task for each connection.

pub(crate) mod activity;
mod calls;
pub(crate) mod connection;
mod handshake;
pub(crate) mod memory;
mod reply;
pub(crate) mod wrapping;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_kerberos::Acceptor;
use heddle_listen::Callers;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::memory::Rooms;
use crate::{Activity, Exception, Protection};

/// What a port demands of its clients.
#[derive(Clone, Debug)]
pub enum Auth {
    /// A name, which is taken on trust. A client that offers a token is told to send its name.
    Simple,
    /// A token, proved with DIGEST-MD5.
    Token,
    /// A ticket for the acceptor's principal.
    Kerberos(Acceptor),
    TokenOrKerberos(Acceptor),
}

impl Auth {
    fn takes_tokens(&self) -> bool {
        matches!(self, Self::Token | Self::TokenOrKerberos(_))
    }

    fn acceptor(&self) -> Option<&Acceptor> {
        match self {
            Self::Kerberos(acceptor) | Self::TokenOrKerberos(acceptor) => Some(acceptor),
            Self::Simple | Self::Token => None,
        }
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// Whether `real` may act as `effective` is for the handler to decide.
    User { effective: String, real: Option<String> },
    /// The client has proved that it knows this identifier's password.
    Token { identifier: Bytes },
    /// The client has shown a ticket. Whether it may act for another is for the handler to decide.
    Principal { principal: String, acts_for: Option<String> },
}

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    pub identity: Arc<Identity>,
    pub peer: SocketAddr,
    /// A stock process draws one id for all its connections, and numbers its calls across them.
    pub client_id: Bytes,
    pub number: u32,
    /// The Java interface's name, such as `org.apache.hadoop.ha.HAServiceProtocol`.
    pub protocol: String,
    pub method: String,
    /// The encoded request message.
    pub body: Bytes,
}

/// What a port serves. Its futures are dropped if their connection ends first.
pub trait Handler: Send + Sync + 'static {
    /// What the handler remembers of one connection. Its calls may run at the same time.
    type Session: Default + Send + Sync;

    fn auth(&self) -> Auth;

    /// The levels of protection that SASL offers. A client must take one of them.
    fn protection(&self) -> &[Protection] {
        &[Protection::Authentication]
    }

    /// Whether a client may use a protocol. This is asked before the first call, and an exception
    /// ends the connection.
    fn admit(
        &self,
        _identity: &Identity,
        _peer: SocketAddr,
        _protocol: &str,
    ) -> impl Future<Output = Result<(), Exception>> + Send {
        async { Ok(()) }
    }

    /// The password of the token with this identifier. An exception ends the connection.
    fn password(&self, identifier: Bytes) -> impl Future<Output = Result<Bytes, Exception>> + Send;

    /// The name under which the connections of that token's holder are counted, if any.
    fn token_holder(&self, _identifier: &Bytes) -> Option<String> {
        None
    }

    /// Answers a call with its encoded reply message.
    fn call(
        &self,
        call: Call,
        session: &Self::Session,
    ) -> impl Future<Output = Result<Bytes, Exception>> + Send;

    /// Where the port's work is counted. The default is a meter that nobody reads.
    fn activity(&self) -> Arc<Activity> {
        Arc::default()
    }
}

/// The bounds of one port.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A further connection is closed at once.
    pub connections: usize,
    /// A longer frame ends its connection with an error. This also bounds the bytes of all the
    /// calls that one connection has in flight.
    pub frame_bytes: u32,
    /// A connection with this many calls unanswered is not read until a reply has gone out.
    pub calls_per_connection: u32,
    /// The bytes of all long requests in flight, of which one host may have half of what the others
    /// leave. Its next long frame waits.
    pub request_bytes: usize,
    /// The bytes of all long replies in flight, shared likewise. One that has no room becomes an exception that clients retry.
    pub reply_bytes: usize,
    /// The time to send a frame that has begun.
    pub transfer: Duration,
    /// The time to authenticate, which includes [`Handler::password`] and [`Handler::admit`].
    pub handshake: Duration,
    /// A connection is closed after this long with no call in flight and no whole frame.
    pub idle: Duration,
    /// A connection is closed if its client takes this long to accept one reply.
    pub write: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 16_384,
            frame_bytes: 16 << 20,
            calls_per_connection: 64,
            request_bytes: 32 << 20,
            reply_bytes: 128 << 20,
            transfer: Duration::from_secs(30),
            handshake: Duration::from_secs(30),
            idle: Duration::from_secs(300),
            write: Duration::from_secs(60),
        }
    }
}

/// Serves `handler` with the default [`Limits`] until dropped, which ends its connections too.
///
/// Each time `ready` changes to false, every connection open at that moment is closed, so that its
/// client tries another server. New connections are still accepted.
pub async fn serve(
    listener: TcpListener,
    handler: Arc<impl Handler>,
    ready: watch::Receiver<bool>,
) {
    serve_with_limits(listener, handler, ready, Limits::default()).await;
}

/// [`serve`] with other bounds.
pub async fn serve_with_limits(
    listener: TcpListener,
    handler: Arc<impl Handler>,
    mut ready: watch::Receiver<bool>,
    limits: Limits,
) {
    let (mut connections, rooms) = (JoinSet::new(), Rooms::new(&limits));
    let mut was_ready = *ready.borrow_and_update();
    loop {
        tokio::select! {
            // In this order, a new connection meets neither a stale change nor a stale count.
            biased;
            Ok(()) = ready.changed() => {
                let is_ready = *ready.borrow_and_update();
                if was_ready && !is_ready {
                    connections.abort_all();
                }
                was_ready = is_ready;
            }
            Some(_) = connections.join_next() => {}
            (socket, peer) = heddle_listen::accept(&listener, Callers::Clients) => {
                if connections.len() < limits.connections {
                    let (socket, handler) = (socket.into_split(), handler.clone());
                    connections.spawn(connection::run(socket, peer, handler, limits, rooms.clone()));
                } else {
                    handler.activity().count(|it| it.dropped_connections += 1);
                    tracing::warn!(%peer, limit = limits.connections, "too many IPC connections");
                }
            }
        }
    }
}
