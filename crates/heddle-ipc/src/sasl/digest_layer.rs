//! DIGEST-MD5's integrity and privacy (RFC 2831, sections 2.3 and 2.4).

use hmac::{Hmac, Mac};
use md5::{Digest, Md5};

use super::triple_des::{BLOCK_BYTES, TripleDesCbc};
use super::{Half, Layer, Protection, lanes};

const MAC_BYTES: usize = 10;
const MESSAGE_TYPE: [u8; 2] = [0, 1];
/// The message's type and number.
const TRAILER_BYTES: usize = 6;

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Client,
    Server,
}

/// The layer of one side. `secret` is the RFC's H(A1).
pub(crate) fn layer(secret: &[u8; 16], level: Protection, side: Side) -> Option<Layer> {
    let [from_client, from_server] = ["client-to-server", "server-to-client"];
    let (outgoing, incoming) = match side {
        Side::Client => (from_client, from_server),
        Side::Server => (from_server, from_client),
    };
    let half = |name| Half::Digest(Direction::new(secret, level, name).into());
    (level != Protection::Authentication)
        .then(|| Layer { outgoing: half(outgoing), incoming: half(incoming) })
}

pub(crate) struct Direction {
    mac: Hmac<Md5>,
    cipher: Option<TripleDesCbc>,
    number: u32,
}

impl Direction {
    fn new(secret: &[u8; 16], level: Protection, name: &str) -> Self {
        let key = |words: String| Md5::new().chain_update(secret).chain_update(words).finalize();
        let signing = key(format!("Digest session key to {name} signing key magic constant"));
        let sealing = key(format!("Digest H(A1) to {name} sealing key magic constant"));
        let bytes = |from, to| sealing[from..to].iter().fold(0, |it, b| it << 8 | u64::from(*b));
        // Each seven bits of a key get a parity bit, which DES ignores.
        let spread = |key: u64| (0..8).map(|at| (key >> (7 * at) & 0x7F) << (8 * at + 1)).sum();
        let cipher = || TripleDesCbc::new([bytes(0, 7), bytes(7, 14)].map(spread), bytes(8, 16));
        Self {
            mac: Hmac::new_from_slice(&signing).expect("HMAC takes a key of any length"),
            cipher: (level == Protection::Privacy).then(cipher),
            number: 0,
        }
    }

    /// The MAC of the next message, and that message's trailer.
    fn next(&mut self, message: &[u8]) -> (Hmac<Md5>, Vec<u8>) {
        let number = self.number.to_be_bytes();
        self.number = self.number.wrapping_add(1);
        let mac = self.mac.clone().chain_update(number).chain_update(message);
        (mac, [&MESSAGE_TYPE[..], &number].concat())
    }

    pub(crate) async fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let (mac, trailer) = self.next(message);
        let mut out = Vec::with_capacity(message.len() + BLOCK_BYTES + MAC_BYTES + TRAILER_BYTES);
        out.extend_from_slice(message);
        if self.cipher.is_some() {
            let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
            out.resize(message.len() + padding, padding as u8);
        }
        out.extend_from_slice(&mac.finalize().into_bytes()[..MAC_BYTES]);
        if let Some(cipher) = &mut self.cipher {
            out = lanes::encrypt(cipher, out).await;
        }
        out.extend(trailer);
        out
    }

    /// `None` if anything is wrong with the message, after which the connection must end.
    pub(crate) fn unwrap(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (body, trailer) = wrapped.split_last_chunk::<TRAILER_BYTES>()?;
        let mut body = body.to_vec();
        if let Some(cipher) = &mut self.cipher {
            let (blocks, []) = body.as_chunks_mut() else { return None };
            cipher.decrypt(blocks);
        }
        let (padded, given_mac) = body.split_last_chunk::<MAC_BYTES>()?;
        let count = match self.cipher {
            Some(_) => usize::from(*padded.last()?).clamp(1, BLOCK_BYTES),
            None => 0,
        };
        let (message, padding) = padded.split_at_checked(padded.len().checked_sub(count)?)?;
        // The MAC is checked even after bad padding, so that the two failures take the same time.
        let (mac, expected_trailer) = self.next(message);
        let is_sound = mac.verify_truncated_left(given_mac).is_ok()
            & padding.iter().all(|byte| usize::from(*byte) == count)
            & (expected_trailer == trailer);
        body.truncate(message.len());
        is_sound.then_some(body)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn pair(level: Protection) -> (Half, Half) {
        pair_with(7, level)
    }

    fn pair_with(secret: u8, level: Protection) -> (Half, Half) {
        let [client, server] =
            [Side::Client, Side::Server].map(|it| layer(&[secret; 16], level, it));
        (client.unwrap().outgoing, server.unwrap().incoming)
    }

    #[tokio::test]
    async fn messages_of_every_length_arrive_and_only_privacy_hides_them() {
        for level in [Protection::Integrity, Protection::Privacy] {
            let (mut sender, mut receiver) = pair(level);
            for length in 0..40 {
                let message = vec![b'x'; length];
                let wrapped = sender.wrap(&message).await.unwrap();
                assert_eq!(receiver.unwrap(&wrapped).unwrap(), message);
                let is_shown = wrapped.windows(8).any(|it| it == b"xxxxxxxx");
                assert_eq!(is_shown, level == Protection::Integrity && length >= 8);
            }
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn long_messages_of_many_connections_arrive_though_others_give_up_meanwhile() {
        let connection = |number: u8| async move {
            let (mut sender, mut receiver) = pair_with(number, Protection::Privacy);
            for length in [3_000, 10, 2_100 + 97 * usize::from(number)] {
                let message = vec![number; length];
                assert!(pair(Protection::Privacy).0.wrap(&[0; 3_000]).now_or_never().is_none());
                assert_eq!(
                    receiver.unwrap(&sender.wrap(&message).await.unwrap()).unwrap(),
                    message
                );
            }
        };
        tokio::task::JoinSet::from_iter((0..20).map(connection)).join_all().await;
    }

    #[tokio::test]
    async fn a_changed_repeated_skipped_or_reflected_message_is_refused() {
        for level in [Protection::Integrity, Protection::Privacy] {
            let mut sender = pair(level).0;
            let first = sender.wrap(b"kill nothing").await.unwrap();
            let second = sender.wrap(b"kill nothing").await.unwrap();
            for at in 0..first.len() {
                let mut changed = first.to_vec();
                changed[at] ^= 1;
                assert!(pair(level).1.unwrap(&changed).is_err(), "{level:?}, byte {at}");
            }
            let mut receiver = pair(level).1;
            assert!(receiver.unwrap(&first).is_ok() && receiver.unwrap(&first).is_err());
            assert!(pair(level).1.unwrap(&second).is_err());
            let mut own = layer(&[7; 16], level, Side::Client).unwrap().incoming;
            assert!(own.unwrap(&first).is_err());
        }
    }
}
