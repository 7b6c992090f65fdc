//! A client's frames in both directions, wrapped if the connection has a SASL layer.

use std::io;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::Decoder;

use super::{ClientError, closed};
use crate::Exception;
use crate::frame::{self, Frames, Malformed, Parts};
use crate::headers::{ReplyHeader, Sasl, SaslState, Status};
use crate::sasl::{Half, PIECE_BYTES};

/// A call's id and its outcome.
pub(super) type Reply = (i32, Result<Bytes, Exception>);

pub(super) struct Writer {
    pub socket: OwnedWriteHalf,
    pub layer: Option<Half>,
}

impl Writer {
    pub(super) async fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        let Some(layer) = &mut self.layer else { return self.socket.write_all(frame).await };
        for piece in frame.chunks(PIECE_BYTES) {
            let wrapped = Sasl::new(SaslState::Wrap).with(layer.wrap(piece).await?);
            self.socket.write_all(&wrapped.into_request()).await?;
        }
        Ok(())
    }
}

pub(super) struct Reader {
    frames: Frames,
    /// The layer, and what it has unwrapped that is not yet a whole frame.
    layer: Option<(Half, BytesMut)>,
}

impl Reader {
    pub(super) fn new(socket: OwnedReadHalf) -> Self {
        Self { frames: frame::frames(socket), layer: None }
    }

    pub(super) fn protect(&mut self, layer: Half) {
        self.layer = Some((layer, BytesMut::new()));
    }

    pub(super) fn allow(&mut self, frame_bytes: usize) {
        self.frames.decoder_mut().set_max_frame_length(frame_bytes);
    }

    /// A fatal reply is an error of the connection.
    pub(super) async fn next_reply(&mut self) -> Result<Reply, ClientError> {
        let Some((layer, unwrapped)) = &mut self.layer else {
            return next_on_the_wire(&mut self.frames).await;
        };
        // Between two frames the wire's decoder holds nothing but its limit.
        let mut decoder = self.frames.decoder().clone();
        loop {
            if let Some(frame) = decoder.decode(unwrapped)? {
                return parse(frame);
            }
            let (_, outcome) = next_on_the_wire(&mut self.frames).await?;
            let message = outcome.ok().map(Sasl::decode).transpose().map_err(Malformed::from)?;
            let wrapped = message.and_then(Sasl::wrapped);
            let bare =
                || ClientError::Protocol("the server sent a reply that is not wrapped".into());
            unwrapped.extend_from_slice(&layer.unwrap(&wrapped.ok_or_else(bare)?)?);
        }
    }
}

async fn next_on_the_wire(frames: &mut Frames) -> Result<Reply, ClientError> {
    parse(frames.next().await.ok_or_else(closed)??)
}

fn parse(frame: BytesMut) -> Result<Reply, ClientError> {
    let mut parts = Parts(frame.freeze());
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
