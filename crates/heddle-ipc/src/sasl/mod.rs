//! SASL: DIGEST-MD5 for tokens, GSSAPI for Kerberos, and the protection that either can give to all
//! that follows.

pub(crate) mod digest;
pub(crate) mod digest_layer;
pub(crate) mod gssapi;
mod lanes;
mod triple_des;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use heddle_kerberos::Context;
use parking_lot::Mutex;

use self::digest_layer::Direction;

/// The most that is wrapped at once. It keeps within the buffer of 64 KiB that Java announces, and
/// takes about a millisecond.
pub(crate) const PIECE_BYTES: usize = 60 << 10;

/// A level of `hadoop.rpc.protection`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    /// Hadoop's word for the level.
    pub fn word(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }

    /// DIGEST-MD5's word for the level.
    fn qop(self) -> &'static str {
        ["auth", "auth-int", "auth-conf"][self as usize]
    }

    /// GSSAPI's bit for the level.
    fn bit(self) -> u8 {
        1 << self as u8
    }

    /// The first of the client's levels that the server has.
    fn agree(wanted: &[Self], is_offered: impl Fn(Self) -> bool) -> Result<Self, NoCommonLevel> {
        let offered = Vec::from_iter(Self::ALL.into_iter().filter(|it| is_offered(*it)));
        let agreed = wanted.iter().copied().find(|it| offered.contains(it));
        agreed.ok_or_else(|| NoCommonLevel { client: words(wanted), server: words(&offered) })
    }
}

fn words(levels: &[Protection]) -> String {
    Vec::from_iter(levels.iter().map(|it| it.word())).join(",")
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("hadoop.rpc.protection is '{client}' for the client, and '{server}' for the server")]
pub(crate) struct NoCommonLevel {
    client: String,
    server: String,
}

/// What protects a connection's two directions.
pub(crate) struct Layer {
    pub outgoing: Half,
    pub incoming: Half,
}

/// One direction of a [`Layer`]. It numbers its messages, so they must keep their order.
pub(crate) enum Half {
    Digest(Box<Direction>),
    Kerberos { context: Arc<Mutex<Context>>, is_private: bool },
}

impl Half {
    pub(crate) async fn wrap(&mut self, message: &[u8]) -> io::Result<Bytes> {
        Ok(match self {
            Self::Digest(direction) => direction.wrap(message).await.into(),
            Self::Kerberos { context, is_private } => {
                context.lock().wrap(message, *is_private).map_err(io::Error::other)?.into()
            }
        })
    }

    pub(crate) fn unwrap(&mut self, wrapped: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Digest(direction) => direction.unwrap(wrapped).ok_or_else(|| {
                io::Error::other("DIGEST-MD5: a message is damaged, repeated or out of order")
            }),
            Self::Kerberos { context, is_private } => {
                context.lock().unwrap(wrapped, *is_private).map_err(io::Error::other)
            }
        }
    }

    /// Unwraps a message of any length. Java wraps even megabytes in one piece, for which no other
    /// connection must wait.
    pub(crate) async fn unwrap_any(mut self, wrapped: Bytes) -> io::Result<(Vec<u8>, Self)> {
        let is_short = wrapped.len() <= 2 * PIECE_BYTES;
        let unwrap = move || Ok((self.unwrap(&wrapped)?, self));
        if is_short { unwrap() } else { tokio::task::spawn_blocking(unwrap).await? }
    }
}
