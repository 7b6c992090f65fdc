//! The calls of a connection whose client is known.
//!
//! They run side by side within the connection's own task. Every node has a connection, and nearly
//! every one has one call at a time, for which a task and a channel would cost more than the call.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use heddle_listen::Reservation;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::connection::Request;
use super::memory::{Share, check_body};
use super::reply::{self, End};
use super::wrapping::Writer;
use super::{Call, Handler, Identity, Limits};
use crate::Activity;
use crate::frame::Parts;
use crate::headers::{ErrorCode, MethodHeader, PING_CALL, RequestHeader};

/// The length in front of each frame.
const LENGTH_BYTES: u64 = 4;

pub(super) struct Calls<'c, H: Handler, W> {
    pub handler: &'c H,
    pub session: H::Session,
    pub activity: &'c Arc<Activity>,
    pub identity: Arc<Identity>,
    pub peer: SocketAddr,
    pub limits: &'c Limits,
    pub share: &'c Share,
    /// One budget bounds both bytes and calls, since a small call pays for a full share.
    pub budget: Semaphore,
    pub writer: Mutex<&'c mut Writer<W>>,
}

/// A call that has room to run.
struct Accepted<'a> {
    header: RequestHeader,
    call: Call,
    arrived: Instant,
    request_room: Reservation,
    /// Held until the reply has been written, which bounds the replies that wait.
    _budget: SemaphorePermit<'a>,
}

impl<H: Handler, W: AsyncWrite + Unpin> Calls<'_, H, W> {
    /// `protocol` is the one to which the client has been admitted.
    pub(super) async fn serve(
        &self,
        reader: impl AsyncRead + Unpin,
        protocol: String,
    ) -> Result<Infallible, End> {
        // A stream keeps its place in a frame when the loop turns to something else.
        let mut frames = pin!(stream::unfold((reader, protocol), |mut reading| async {
            Some((self.accept(&mut reading.0, &mut reading.1).await, reading))
        }));
        let (mut running, mut idle) = (FuturesUnordered::new(), pin!(sleep(self.limits.idle)));
        let end = loop {
            tokio::select! {
                biased;
                Some(answered) = running.next() => answered?,
                Some(frame) = frames.next() => match frame {
                    // Even an idle connection's set has room for one, so they are boxed.
                    Ok(Some(call)) => running.push(Box::pin(self.answer(call))),
                    Ok(None) => {}
                    Err(end) => break end,
                },
                () = &mut idle, if running.is_empty() => break End::Idle,
            }
            idle.as_mut().reset(Instant::now() + self.limits.idle);
        };

        // The replies that are ready are written whole, so that a final error can follow them.
        let answering = async {
            while let Some(answered) = running.next().await {
                answered?;
            }
            pending().await
        };
        tokio::select! {
            biased;
            _ = self.writer.lock() => Err(end),
            failed = answering => failed,
        }
    }

    /// Reads a frame, and waits until its call has room. `None` for a ping.
    async fn accept(
        &self,
        reader: &mut (impl AsyncRead + Unpin),
        admitted_to: &mut String,
    ) -> Result<Option<Accepted<'_>>, End> {
        let (frame, request_room) = self.share.receive(reader, self.limits).await?;
        self.activity.count(|it| it.received_bytes += LENGTH_BYTES + frame.0.len() as u64);
        let Request { header, parts } = Request::of(frame)?;
        match header.call_id {
            0.. => {}
            PING_CALL => return Ok(None),
            other => {
                let message = format!("Unknown out of band call #{other}");
                return Err(End::violation(ErrorCode::InvalidHeader, message));
            }
        }
        let least_cost = self.limits.frame_bytes / self.limits.calls_per_connection;
        let cost = least_cost.max(parts.0.len() as u32);
        let call = self.parse(&header, parts)?;
        if call.protocol != *admitted_to {
            let admit = self.handler.admit(&self.identity, self.peer, &call.protocol);
            Box::pin(admit).await.map_err(End::unauthorized)?;
            admitted_to.clone_from(&call.protocol);
        }
        let (arrived, _waiting) = (Instant::now(), self.activity.hold(|it| &mut it.waiting_calls));
        let _budget = self.budget.acquire_many(cost).await.expect("the semaphore is never closed");
        Ok(Some(Accepted { header, call, arrived, request_room, _budget }))
    }

    fn parse(&self, header: &RequestHeader, mut parts: Parts) -> Result<Call, End> {
        let MethodHeader { method, protocol, .. } = parts.message()?;
        let body = parts.bytes()?;
        check_body(&body)?;
        let (identity, peer) = (self.identity.clone(), self.peer);
        let (client_id, number) = (header.client_id.clone(), header.call_id.cast_unsigned());
        Ok(Call { identity, peer, client_id, number, protocol, method, body })
    }

    async fn answer(&self, accepted: Accepted<'_>) -> Result<(), End> {
        let Accepted { header, call, arrived, request_room, _budget } = accepted;
        let running = self.activity.hold(|it| &mut it.running_calls);
        let (method, began) = (call.method.clone(), Instant::now());
        let result = self.handler.call(call, &self.session).await;
        self.activity.count_call(method, &result, began - arrived, began.elapsed());
        drop((running, request_room));

        let (result, _reply_room) = self.share.admit_reply(result);
        let reply = reply::to_call(header, result);
        self.activity.count(|it| it.sent_bytes += reply.len() as u64);
        let mut writer = self.writer.lock().await;
        Ok(timeout(self.limits.write, writer.write(&reply)).await??)
    }
}
