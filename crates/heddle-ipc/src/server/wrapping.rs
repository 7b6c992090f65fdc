//! A connection's bytes under a SASL layer. Each wrapped piece travels in a frame of its own, and
//! the pieces together are a stream of ordinary frames.

use std::io;

use bytes::Bytes;
use futures::stream;
use heddle_listen::Reservation;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::StreamReader;

use super::Limits;
use super::connection::Request;
use super::memory::Share;
use super::reply::{self, End};
use crate::headers::{SASL_CALL, Sasl, SaslState};
use crate::sasl::{Half, PIECE_BYTES};

/// The writing side of a connection.
pub(super) struct Writer<W> {
    pub socket: W,
    pub layer: Option<Half>,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub(super) async fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        let Some(layer) = &mut self.layer else { return self.socket.write_all(frame).await };
        for piece in frame.chunks(PIECE_BYTES) {
            let wrapped = Sasl::new(SaslState::Wrap).with(layer.wrap(piece).await?);
            self.socket.write_all(&reply::sasl(&wrapped)).await?;
            if piece.len() == PIECE_BYTES {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

/// What a client has wrapped, as it was before.
pub(crate) fn unwrapped<'a>(
    reader: impl AsyncRead + Unpin + Send + 'a,
    layer: Half,
    share: Share,
    limits: Limits,
) -> impl AsyncRead + Unpin + Send + 'a {
    let pieces =
        stream::try_unfold((reader, layer, share), move |(mut reader, layer, share)| async move {
            let (token, room) = match receive(&mut reader, &share, &limits).await {
                Ok(received) => received,
                Err(End::Left) => return Ok(None),
                Err(end) => return Err(io::Error::other(end)),
            };
            let (bytes, layer) = layer.unwrap_any(token).await?;
            Ok(Some((Bytes::from_owner(Piece { bytes, _room: room }), (reader, layer, share))))
        });
    StreamReader::new(Box::pin(pieces))
}

async fn receive(
    reader: &mut (impl AsyncRead + Unpin),
    share: &Share,
    limits: &Limits,
) -> Result<(Bytes, Reservation), End> {
    let (frame, room) = share.receive_wrapped(reader, limits).await?;
    let message: Sasl = Request::of(frame)?.expect(SASL_CALL)?;
    let token = message.wrapped().ok_or_else(|| io::Error::other("a frame is not wrapped"))?;
    Ok((token, room))
}

/// A piece keeps its room until it has been read.
struct Piece {
    bytes: Vec<u8>,
    _room: Reservation,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
