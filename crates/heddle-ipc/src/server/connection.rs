//! One client's connection, from its handshake to its end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;
use tokio_util::either::Either;

use super::calls::Calls;
use super::handshake::Handshake;
use super::memory::{Rooms, Share, check_body};
use super::reply::End;
use super::wrapping::{Writer, unwrapped};
use super::{Handler, Identity, Limits};
use crate::frame::{self, Frames, MAX_HANDSHAKE_FRAME_BYTES, Malformed, Parts};
use crate::headers::{CONTEXT_CALL, Context, ErrorCode, RequestHeader};
use crate::sasl::Layer;

/// How long a refused client has to read the reason.
const LINGER: Duration = Duration::from_secs(2);
/// Every node has a connection, and a longer frame is read straight into its own buffer.
const READ_AHEAD_BYTES: usize = 1 << 10;

pub(crate) async fn run(
    (reader, socket): (impl AsyncRead + Unpin + Send, impl AsyncWrite + Unpin),
    peer: SocketAddr,
    handler: Arc<impl Handler>,
    limits: Limits,
    rooms: Rooms,
) {
    let (frames, writer) = (frame::frames(reader), Writer { socket, layer: None });
    let mut connection = Connection { frames, writer, peer, limits };
    let Err(end) = connection.serve_calls(handler, rooms.share_of(peer.ip())).await;
    match &end {
        End::Refused(why) if why.code == ErrorCode::Unauthorized => {
            tracing::warn!(%peer, reason = why.message, "refused a connection");
        }
        _ => tracing::debug!(%peer, reason = %end, "an IPC connection ends"),
    }
    if let Some(words) = end.final_error() {
        // The connection is over, whether or not the client receives the final error.
        let _ = timeout(LINGER, connection.send_final_error(&words)).await;
    }
}

struct Connection<R, W> {
    frames: Frames<R>,
    writer: Writer<W>,
    peer: SocketAddr,
    limits: Limits,
}

impl<R: AsyncRead + Unpin + Send, W: AsyncWrite + Unpin> Connection<R, W> {
    async fn serve_calls(
        &mut self,
        handler: Arc<impl Handler>,
        share: Share,
    ) -> Result<Infallible, End> {
        let Self { frames, writer, peer, limits } = self;
        let (activity, peer, limits) = (handler.activity(), *peer, &*limits);
        let _open = activity.hold(|it| &mut it.open_connections);
        // The handshake is boxed, so that its state is not kept for the life of the connection.
        let opening = Box::pin(open(frames, writer, &*handler, peer, &share, *limits));
        let opened = timeout(limits.handshake, opening).await?;
        activity.count(|it| {
            it.admitted_connections += u64::from(opened.is_ok());
            it.proven_tokens += u64::from(opened.as_ref().is_ok_and(|it| it.is_proven()));
            it.refused_handshakes += u64::from(matches!(opened, Err(End::Refused(_))));
        });
        let Opened { reader, identity, protocol } = opened?;
        let _users = match &identity {
            Identity::User { effective: name, .. }
            | Identity::Principal { acts_for: Some(name), .. }
            | Identity::Principal { principal: name, .. } => Some(activity.hold_for(name)),
            Identity::Token { identifier } => {
                handler.token_holder(identifier).map(|holder| activity.hold_for(&holder))
            }
        };

        let calls = Calls {
            handler: &*handler,
            session: Default::default(),
            activity: &activity,
            identity: Arc::new(identity),
            peer,
            limits,
            share: &share,
            budget: Semaphore::new(limits.frame_bytes as usize),
            writer: Mutex::new(writer),
        };
        calls.serve(reader, protocol).await
    }

    async fn send_final_error(&mut self, words: &[u8]) -> io::Result<u64> {
        self.writer.write(words).await?;
        self.writer.socket.shutdown().await?;
        // Closing a socket that has unread input resets it, which can destroy the final error in
        // transit.
        tokio::io::copy(self.frames.get_mut(), &mut tokio::io::sink()).await
    }
}

/// A connection whose client has been admitted to a protocol.
struct Opened<R> {
    reader: R,
    identity: Identity,
    protocol: String,
}

impl<R> Opened<R> {
    fn is_proven(&self) -> bool {
        !matches!(self.identity, Identity::User { .. })
    }
}

async fn open<'a, R: AsyncRead + Unpin + Send, W: AsyncWrite + Unpin, H: Handler>(
    frames: &'a mut Frames<R>,
    writer: &mut Writer<W>,
    handler: &H,
    peer: SocketAddr,
    share: &Share,
    limits: Limits,
) -> Result<Opened<impl AsyncRead + Unpin + use<'a, R, W, H>>, End> {
    let handshake = Handshake { frames, socket: &mut writer.socket };
    let (proof, layer) = handshake.authenticate(handler).await?;
    let unread = io::Cursor::new(std::mem::take(frames.read_buffer_mut()));
    let reader = BufReader::with_capacity(READ_AHEAD_BYTES, unread.chain(frames.get_mut()));
    let mut reader = match layer {
        None => Either::Left(reader),
        Some(Layer { outgoing, incoming }) => {
            writer.layer = Some(outgoing);
            Either::Right(unwrapped(reader, incoming, share.clone(), limits))
        }
    };

    let short = Limits { frame_bytes: MAX_HANDSHAKE_FRAME_BYTES as u32, ..limits };
    let (frame, _) = share.receive(&mut reader, &short).await?;
    let Context { user, protocol } = Request::of(frame)?.expect(CONTEXT_CALL)?;
    let (identity, protocol) = (proof.with(user)?, protocol.unwrap_or_default());
    handler.admit(&identity, peer, &protocol).await.map_err(End::unauthorized)?;
    Ok(Opened { reader, identity, protocol })
}

/// The next frame of a handshake.
pub(super) async fn next_request(
    frames: &mut Frames<impl AsyncRead + Unpin>,
) -> Result<Request, End> {
    match frames.next().await.ok_or(End::Left)? {
        Ok(frame) => Request::of(Parts(frame.freeze())),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(End::too_long(frames.decoder().max_frame_length()))
        }
        Err(error) => Err(error.into()),
    }
}

/// A frame's header, and the parts after it.
pub(super) struct Request {
    pub header: RequestHeader,
    pub parts: Parts,
}

impl Request {
    pub(super) fn of(mut parts: Parts) -> Result<Self, End> {
        let header: RequestHeader = parts.message()?;
        if !header.is_whole_protobuf_request() {
            let message = "only protobuf requests in a single frame are served";
            return Err(End::violation(ErrorCode::InvalidHeader, message));
        }
        Ok(Self { header, parts })
    }

    /// The message of a frame that is no call, and must have this id.
    pub(super) fn expect<M: Message + Default>(mut self, call_id: i32) -> Result<M, End> {
        if self.header.call_id != call_id {
            let message = format!("call {call_id} is due, not {}", self.header.call_id);
            return Err(End::violation(ErrorCode::InvalidHeader, message));
        }
        let body = self.parts.bytes()?;
        // A wrapped frame may be long, and must not swell into a million offers.
        check_body(&body)?;
        Ok(M::decode(body).map_err(Malformed::from)?)
    }
}
