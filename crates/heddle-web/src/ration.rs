//! Limits on the requests in flight, and replies that are sent as they are made.
//!
//! A long reply is never held whole. A task makes it a piece at a time, no faster than the client
//! reads, and keeps the request's place in the ration until it ends.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use bytes::Bytes;
use futures::{StreamExt, stream};
use heddle_listen::{Reservation, Room};
use heddle_rm::views::in_turn;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::failure::Failure;
use crate::listener::Peer;

/// The longest body that any route reads.
pub(crate) const BODY_BYTES: usize = 4 << 20;
const BODY_ROOM_BYTES: usize = 32 << 20;
/// Making a piece of this size takes about a millisecond.
const PIECE_BYTES: usize = 64 * 1024;
/// A client that reads nothing for this long loses its reply, and so its place.
const STALLED_CLIENT: Duration = Duration::from_secs(30);

/// Sheds the requests beyond `limit`, and those whose bodies pass their sender's share.
pub(crate) fn rationed<S: Clone + Send + Sync + 'static>(
    routes: Router<S>,
    limit: usize,
) -> Router<S> {
    let (places, bodies) = (Arc::new(Semaphore::new(limit)), Room::new(BODY_ROOM_BYTES));
    let admit = async |State((places, bodies)): State<(Arc<Semaphore>, Room)>,
                       mut request: Request,
                       next: Next| {
        let (Ok(permit), Some(_body)) = (places.try_acquire_owned(), room_for(&request, &bodies))
        else {
            return ([(header::RETRY_AFTER, "1")], Failure::overloaded()).into_response();
        };
        let place = Place { _permit: Arc::new(permit) };
        request.extensions_mut().insert(place.clone());
        next.run(request).await
    };
    routes.route_layer(middleware::from_fn_with_state((places, bodies), admit))
}

/// Reserves the most that a request's body can take, as its sender's.
fn room_for(request: &Request, bodies: &Room) -> Option<Reservation> {
    let ConnectInfo(peer) = request.extensions().get::<ConnectInfo<Peer>>()?;
    let sender = peer.identity.as_ref().map_or(peer.address.ip().to_string(), |it| it.holder());
    let declared = request.body().size_hint().upper().unwrap_or(u64::MAX);
    let mut held = bodies.open(sender);
    held.try_grow_to(declared.min(BODY_BYTES as u64) as usize).then_some(held)
}

/// One request's place in its ration.
#[derive(Clone)]
pub(crate) struct Place {
    _permit: Arc<OwnedSemaphorePermit>,
}

impl<S: Sync> FromRequestParts<S> for Place {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.remove().expect("every route that streams is rationed"))
    }
}

enum Piece {
    More(Bytes),
    Last(Bytes),
    Failed(Failure),
}

impl Place {
    /// The body that `write` makes. A failure before the first piece is the reply's own, and a later
    /// one breaks the connection. A reply of one piece has a length, as any other does.
    pub(crate) async fn stream<F>(self, write: impl FnOnce(Sink) -> F) -> Result<Body, Failure>
    where
        F: Future<Output = Result<Sink, Failure>> + Send + 'static,
    {
        let mut pieces = self.spawn(write);
        match pieces.recv().await {
            Some(Piece::Last(whole)) => Ok(whole.into()),
            Some(Piece::More(first)) => Ok(body(Some(first), pieces)),
            Some(Piece::Failed(failure)) => Err(failure),
            None => Err(cut_short()),
        }
    }

    /// Passes on another server's body as it arrives, unless that server is silent for `patience`.
    /// `held` is dropped when the body ends.
    pub(crate) fn relay(self, source: Body, patience: Duration, held: impl Send + 'static) -> Body {
        let copy = |sink: Sink| async move {
            let (_held, mut source) = (held, source.into_data_stream());
            while let Some(bytes) =
                timeout(patience, source.next()).await.map_err(|_| cut_short())?
            {
                sink.send(bytes.map_err(|_| cut_short())?).await?;
            }
            Ok(sink)
        };
        body(None, self.spawn(copy))
    }

    fn spawn<F>(self, write: impl FnOnce(Sink) -> F) -> mpsc::Receiver<Piece>
    where
        F: Future<Output = Result<Sink, Failure>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(1);
        let writing = write(Sink { pieces: sender.clone(), buffer: String::new() });
        tokio::spawn(async move {
            let _place = self;
            let end = tokio::select! {
                written = writing => written.map_or_else(Piece::Failed, |sink| Piece::Last(sink.buffer.into())),
                () = sender.closed() => return,
            };
            match end {
                Piece::Failed(_) => drop(sender.try_send(end)),
                _ => drop(sender.send_timeout(end, STALLED_CLIENT).await),
            }
        });
        receiver
    }
}

/// Only the last piece ends the body well, so that no client takes a part for the whole.
fn body(first: Option<Bytes>, pieces: mpsc::Receiver<Piece>) -> Body {
    Body::from_stream(stream::unfold(Some((first, pieces)), async |rest| {
        let (first, mut pieces) = rest?;
        let piece = match first {
            Some(first) => Some(Piece::More(first)),
            None => pieces.recv().await,
        };
        Some(match piece {
            Some(Piece::More(bytes)) => (Ok(bytes), Some((None, pieces))),
            Some(Piece::Last(bytes)) => (Ok(bytes), None),
            Some(Piece::Failed(_)) | None => (Err(io::Error::other(cut_short().message)), None),
        })
    }))
}

fn cut_short() -> Failure {
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the reply was cut short")
}

/// Where a streamed reply is written.
pub(crate) struct Sink {
    pieces: mpsc::Sender<Piece>,
    buffer: String,
}

impl Sink {
    /// Adds a short text.
    pub(crate) fn push(&mut self, text: &str) {
        self.buffer.push_str(text);
    }

    /// Adds texts that are made only as the client has room for them, taking turns with listings.
    pub(crate) async fn extend(
        &mut self,
        mut texts: impl Iterator<Item = String>,
    ) -> Result<(), Failure> {
        loop {
            let fill = || {
                texts.any(|text| {
                    self.buffer.push_str(&text);
                    self.buffer.len() >= PIECE_BYTES
                })
            };
            if !in_turn(fill).await {
                return Ok(());
            }
            let full = mem::take(&mut self.buffer);
            self.send(full.into()).await?;
        }
    }

    async fn send(&self, bytes: Bytes) -> Result<(), Failure> {
        self.pieces.send_timeout(Piece::More(bytes), STALLED_CLIENT).await.map_err(|_| cut_short())
    }
}

#[cfg(test)]
mod tests {
    use std::iter::{repeat_n, repeat_with};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::body::to_bytes;

    use super::*;

    fn place(places: &Arc<Semaphore>) -> Place {
        Place { _permit: Arc::new(places.clone().try_acquire_owned().unwrap()) }
    }

    async fn reply(kilobytes: usize, end: Result<(), Failure>) -> Result<Body, Failure> {
        let write = |mut sink: Sink| async move {
            sink.extend(repeat_n("x".repeat(1024), kilobytes)).await?;
            end.map(|()| sink)
        };
        place(&Arc::new(Semaphore::new(1))).stream(write).await
    }

    #[tokio::test]
    async fn a_short_reply_has_a_length_and_a_long_one_arrives_whole() {
        assert_eq!(reply(3, Ok(())).await.unwrap().size_hint().exact(), Some(3 * 1024));
        let long = reply(1000, Ok(())).await.unwrap();
        assert_eq!(to_bytes(long, usize::MAX).await.unwrap().len(), 1000 * 1024);
    }

    #[tokio::test]
    async fn a_failure_never_passes_for_the_end() {
        assert_eq!(reply(3, Err(Failure::overloaded())).await.unwrap_err().status, 503);
        let broken = reply(1000, Err(Failure::overloaded())).await.unwrap();
        assert!(to_bytes(broken, usize::MAX).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_reading_costs_a_few_pieces_and_then_loses_its_place() {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let places = Arc::new(Semaphore::new(1));
        let endless = |mut sink: Sink| async move {
            let texts = repeat_with(|| {
                MADE.fetch_add(1024, Ordering::Relaxed);
                "x".repeat(1024)
            });
            sink.extend(texts).await.map(|()| sink)
        };
        let unread = place(&places).stream(endless).await.unwrap();
        assert_eq!(places.available_permits(), 0);
        drop(places.acquire().await);
        assert!(MADE.load(Ordering::Relaxed) <= 3 * PIECE_BYTES);
        assert!(to_bytes(unread, usize::MAX).await.is_err());
    }
}
