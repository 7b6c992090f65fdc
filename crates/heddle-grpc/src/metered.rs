//! Bounds on the bytes of the requests and replies that are in flight.
//!
//! tonic limits one message, and a client can have thousands of them half sent or unread.

use std::convert::Infallible;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use heddle_listen::{Reservation, Room, check_items};
use heddle_rm::Actor;
use heddle_trust::Peer;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{Request, Response};
use tonic::server::NamedService;

use crate::door::overloaded;

const MESSAGE_BYTES: usize = 4 << 20;
const PREFIX_BYTES: usize = 5;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_ROOM_BYTES: usize = 32 << 20;
const REPLY_ROOM_BYTES: usize = 256 << 20;
/// A reply this short is not counted, so no backlog of listings sheds a write's answer.
const SHORT_REPLY_BYTES: usize = 16 << 10;

/// The room for the messages of some services, and what a request counts for in it.
#[derive(Clone)]
pub(crate) struct Meter {
    requests: Room,
    replies: Room,
    /// What any call counts for, which bounds the number of one caller's.
    call_bytes: usize,
    /// How much of a request comes at no further charge.
    free_bytes: usize,
    /// Whether callers are told apart by their proof, and not only by their connection.
    is_by_actor: bool,
}

impl Meter {
    pub(crate) fn for_people_and_masters() -> Self {
        Self { call_bytes: 512, free_bytes: 4 << 10, is_by_actor: true, ..Self::for_agents() }
    }

    /// Agents may all have one certificate, and each holds a heartbeat at all times.
    pub(crate) fn for_agents() -> Self {
        let (requests, replies) = (Room::new(REQUEST_ROOM_BYTES), Room::new(REPLY_ROOM_BYTES));
        Self { requests, replies, call_bytes: 0, free_bytes: 64 << 10, is_by_actor: false }
    }

    /// `service`, for calls that have been authenticated and that each send one message.
    pub(crate) fn around<S>(&self, service: S) -> Metered<S> {
        Metered { meter: self.clone(), service }
    }

    fn caller_of(&self, request: &Request<Body>) -> String {
        match (request.extensions().get::<Peer>(), request.extensions().get::<Actor>()) {
            (Some(peer), Some(actor)) if self.is_by_actor && peer.is_encrypted => actor.to_string(),
            (peer, _) => peer.map(|peer| peer.address.to_string()).unwrap_or_default(),
        }
    }

    async fn receive(&self, mut body: Body, held: &mut Reservation) -> Result<Body, Status> {
        let mut message = BytesMut::new();
        loop {
            if !held.try_grow_to(self.call_bytes + message.len().saturating_sub(self.free_bytes)) {
                return Err(overloaded());
            }
            let Some(frame) = body.frame().await.transpose()? else {
                let counted = check_items(message.get(PREFIX_BYTES..).unwrap_or_default());
                counted.map_err(|why| Status::resource_exhausted(why.to_string()))?;
                return Ok(Body::new(Full::new(message.freeze())));
            };
            message.extend_from_slice(&frame.into_data().unwrap_or_default());
            if message.len() > PREFIX_BYTES + MESSAGE_BYTES {
                return Err(Status::out_of_range(format!(
                    "a request is over the limit of {MESSAGE_BYTES} bytes"
                )));
            }
        }
    }
}

/// Encodes a reply's first message now, and holds its bytes in `held` until they have been sent.
async fn send(mut body: Body, mut held: Reservation) -> Result<Body, Status> {
    if body.is_end_stream() {
        return Ok(body);
    }
    let mut first = body.frame().await.transpose()?;
    if let Some(data) = first.as_mut().and_then(Frame::data_mut)
        && data.len() > SHORT_REPLY_BYTES
    {
        if !held.try_grow_to(data.len()) {
            return Err(overloaded());
        }
        *data = Bytes::from_owner(Unsent { data: std::mem::take(data), _held: held });
    }
    Ok(Body::new(StreamBody::new(stream::iter(first.map(Ok)).chain(BodyStream::new(body)))))
}

struct Unsent {
    data: Bytes,
    _held: Reservation,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

#[derive(Clone)]
pub(crate) struct Metered<S> {
    meter: Meter,
    service: S,
}

impl<S: NamedService> NamedService for Metered<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Metered<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    /// tonic's generated services are always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { meter, mut service } = self.clone();
        let answer = async move {
            let caller: std::sync::Arc<str> = meter.caller_of(&request).into();
            let (mut held, (parts, body)) =
                (meter.requests.open(caller.clone()), request.into_parts());
            let body = timeout(REQUEST_TIMEOUT, meter.receive(body, &mut held)).await;
            let late = |_| Status::deadline_exceeded("the request did not arrive within 30 s");
            let Ok(reply) = service.call(Request::from_parts(parts, body.map_err(late)??)).await;
            let (parts, body) = reply.into_parts();
            Ok(Response::from_parts(parts, send(body, meter.replies.open(caller)).await?))
        };
        Box::pin(async { Ok(answer.await.unwrap_or_else(Status::into_http)) })
    }
}
