//! The client: one connection, on which any number of calls can wait.

mod handshake;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::handshake::Handshake;
use crate::frame::{Frame, Frames, Malformed, Parts};
use crate::headers::{MethodHeader, PING_CALL, ReplyHeader, RequestHeader, Status};
use crate::{Exception, Token, digest};

// These limits are the stock client's defaults.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PING_INTERVAL: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 128 << 20;

/// With this many requests unwritten, a further call waits.
const MAX_QUEUED_REQUESTS: usize = 64;

/// Who a client says it is.
#[derive(Clone, Debug)]
pub enum Login {
    User(String),
    Token(Token),
}

/// Why a call has no reply message.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server refused the call or the connection.
    #[error(transparent)]
    Remote(Exception),
    /// The connection failed. A call that was under way may or may not have run.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The server sent something that this client cannot read or accept.
    #[error("{0}")]
    Protocol(String),
}

impl Clone for ClientError {
    fn clone(&self) -> Self {
        match self {
            Self::Remote(exception) => Self::Remote(exception.clone()),
            Self::Io(error) => Self::Io(io::Error::new(error.kind(), error.to_string())),
            Self::Protocol(message) => Self::Protocol(message.clone()),
        }
    }
}

impl From<Malformed> for ClientError {
    fn from(malformed: Malformed) -> Self {
        Self::Protocol(format!("the server's reply is malformed: {malformed}"))
    }
}

/// A connection to one protocol of one server. It closes when dropped, and never reconnects.
pub struct Client {
    id: Bytes,
    next_call: Arc<AtomicI32>,
    protocol: String,
    requests: mpsc::Sender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

#[derive(Default)]
struct Calls {
    waiting: HashMap<i32, oneshot::Sender<Result<Bytes, ClientError>>>,
    /// Why the connection ended, once it has.
    ended: Option<ClientError>,
}

impl Client {
    /// Connects to `host:port` and logs in, within 20 seconds.
    ///
    /// A server does not answer a plain user's login, so its refusal comes with the first call.
    pub async fn connect(address: &str, protocol: &str, login: Login) -> Result<Self, ClientError> {
        let id = Bytes::copy_from_slice(&digest::random_bytes());
        Self::open(address, protocol, login, id, Arc::default()).await
    }

    /// Connects to another server as the same process, whose id and numbering of calls both share.
    pub async fn connect_beside(&self, address: &str, login: Login) -> Result<Self, ClientError> {
        Self::open(address, &self.protocol, login, self.id.clone(), self.next_call.clone()).await
    }

    async fn open(
        address: &str,
        protocol: &str,
        login: Login,
        id: Bytes,
        next_call: Arc<AtomicI32>,
    ) -> Result<Self, ClientError> {
        let opening = timeout(CONNECT_TIMEOUT, Handshake::open(address, protocol, login, &id));
        let Handshake { mut frames, socket } = opening.await.map_err(io::Error::from)??;
        frames.decoder_mut().set_max_frame_length(MAX_REPLY_BYTES);

        let calls = Arc::<Mutex<Calls>>::default();
        let (requests, outbox) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let ping = Frame::new(&RequestHeader::new(PING_CALL, id.clone())).finish();
        let tasks = [
            tokio::spawn(write_requests(socket, outbox, ping)),
            tokio::spawn(read_until_end(frames, calls.clone())),
        ];
        let _tasks = tasks.map(AbortOnDropHandle::new);
        Ok(Self { id, next_call, protocol: protocol.into(), requests, calls, _tasks })
    }

    /// Calls `method` and waits for as long as the connection lasts.
    ///
    /// To set a deadline, drop the future: the connection stays usable.
    pub async fn call<Q: Message, R: Message + Default>(
        &self,
        method: &str,
        request: &Q,
    ) -> Result<R, ClientError> {
        let call_id = self.next_call.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let (waiting, reply) = Waiting::register(&self.calls, call_id)?;
        let method = MethodHeader {
            method: method.into(),
            protocol: self.protocol.clone(),
            protocol_version: 1,
        };
        let header = RequestHeader::new(waiting.call_id, self.id.clone());
        let frame = Frame::new(&header).message(&method).message(request).finish();
        // If the writer has failed, the reader is about to report why.
        let _ = self.requests.send(frame).await;
        let body = reply.await.map_err(|_| closed())??;
        Ok(R::decode(body).map_err(Malformed::from)?)
    }

    /// Whether the connection has ended, so that every call will fail.
    pub fn is_closed(&self) -> bool {
        self.calls.lock().ended.is_some()
    }
}

/// A call's place among those that wait, which it gives up when dropped.
struct Waiting<'a> {
    calls: &'a Mutex<Calls>,
    call_id: i32,
}

type PendingReply = oneshot::Receiver<Result<Bytes, ClientError>>;

impl<'a> Waiting<'a> {
    fn register(
        calls: &'a Mutex<Calls>,
        call_id: i32,
    ) -> Result<(Self, PendingReply), ClientError> {
        let mut locked = calls.lock();
        if let Some(error) = &locked.ended {
            return Err(error.clone());
        }
        let (sender, reply) = oneshot::channel();
        locked.waiting.insert(call_id, sender);
        Ok((Self { calls, call_id }, reply))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.calls.lock().waiting.remove(&self.call_id);
    }
}

async fn write_requests(
    mut socket: OwnedWriteHalf,
    mut outbox: mpsc::Receiver<Vec<u8>>,
    ping: Vec<u8>,
) {
    while let Some(frame) =
        timeout(PING_INTERVAL, outbox.recv()).await.unwrap_or_else(|_| Some(ping.clone()))
    {
        if socket.write_all(&frame).await.is_err() {
            return;
        }
    }
}

async fn read_until_end(mut frames: Frames, calls: Arc<Mutex<Calls>>) {
    let Err(error) = deliver_replies(&mut frames, &calls).await;
    let mut calls = calls.lock();
    for (_, caller) in calls.waiting.drain() {
        let _ = caller.send(Err(error.clone()));
    }
    calls.ended = Some(error);
}

async fn deliver_replies(
    frames: &mut Frames,
    calls: &Mutex<Calls>,
) -> Result<Infallible, ClientError> {
    loop {
        let (call_id, result) = next_reply(frames).await?;
        // A caller that has given up is no longer there.
        if let Some(caller) = calls.lock().waiting.remove(&call_id) {
            let _ = caller.send(result.map_err(ClientError::Remote));
        }
    }
}

/// A call's id and its outcome. A fatal reply is an error of the connection.
async fn next_reply(frames: &mut Frames) -> Result<(i32, Result<Bytes, Exception>), ClientError> {
    let mut parts = Parts(frames.next().await.ok_or_else(closed)??.freeze());
    let header: ReplyHeader = parts.message()?;
    let exception = || Exception::new(header.class(), header.message()).with_code(header.code());
    let outcome = match Status::try_from(header.status) {
        Ok(Status::Success) => Ok(parts.bytes()?),
        Ok(Status::Error) => Err(exception()),
        Ok(Status::Fatal) => return Err(ClientError::Remote(exception())),
        Err(unknown) => return Err(ClientError::Protocol(format!("a reply's status: {unknown}"))),
    };
    Ok((header.call_id.cast_signed(), outcome))
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection")
}
