//! What must hold of the private parsers whatever bytes they get. Each function panics otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::frame::Parts;
use crate::headers::{MAGIC, ReplyHeader, VERSION};
use crate::sasl::digest::{self, Exchange};
use crate::sasl::digest_layer::{self, Side};
use crate::server::connection;
use crate::server::memory::Rooms;
use crate::server::wrapping::unwrapped;
use crate::{Auth, Call, Exception, Handler, Limits, Protection};

struct Echo {
    auth: Auth,
    calls: AtomicUsize,
}

impl Handler for Echo {
    type Session = ();

    fn auth(&self) -> Auth {
        self.auth.clone()
    }

    fn protection(&self) -> &[Protection] {
        &Protection::ALL
    }

    async fn password(&self, _: Bytes) -> Result<Bytes, Exception> {
        Ok("secret".into())
    }

    async fn call(&self, call: Call, (): &()) -> Result<Bytes, Exception> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        Ok(call.body)
    }
}

/// Takes `input` as all that a client sends, on both kinds of port. The server must answer in whole
/// frames and end, and must let no call past a challenge that the client cannot have seen.
pub fn frames(input: &[u8]) {
    converse(input, Auth::Simple);
    assert_eq!(converse(input, Auth::Token), 0, "a call was served without a token");
}

/// Returns the number of calls that reached the handler.
fn converse(input: &[u8], auth: Auth) -> usize {
    let (handler, mut output) = (Arc::new(Echo { auth, calls: 0.into() }), Vec::new());
    // The client stays a while after its last byte, or its calls would be dropped unanswered.
    let (mut client, reader) = tokio::io::duplex(input.len() + 1);
    let speak = async move {
        client.write_all(input).await.unwrap();
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
    };
    let (peer, limits) = (([127, 0, 0, 1], 1).into(), Limits::default());
    let serve =
        connection::run((reader, &mut output), peer, handler.clone(), limits, Rooms::new(&limits));
    runtime().block_on(futures::future::join(speak, serve));

    // Browsers and clients of older versions are refused in their own formats.
    let speaks_ours = input.starts_with(&MAGIC) && input.get(MAGIC.len()) == Some(&VERSION);
    let mut output = Bytes::from(output);
    while speaks_ours && !output.is_empty() {
        let length = output.get_u32() as usize;
        Parts(output.split_to(length)).message::<ReplyHeader>().unwrap();
    }
    handler.calls.load(Ordering::Relaxed)
}

/// Takes `input` as each message of DIGEST-MD5, and as a user's name.
pub fn sasl(input: &[u8]) {
    let levels = &Protection::ALL[input.len() % 3..];
    let client = |challenge: &[u8], username: &str| {
        Exchange::from_challenge(challenge, username.into(), "/default".into(), "c".into(), levels)
    };
    if let Ok((server, proof)) = Exchange::from_response(input, "n", "/default", &Protection::ALL) {
        assert!(server.verify_client(&proof, "never told").is_err(), "a forged proof passed");
    }
    if let Ok(client) = client(input, "user") {
        client.response("secret");
        assert!(client.verify_server(input, "never told").is_err(), "a forged server passed");
    }

    // Quoting may double a name, and a message has at most 4,096 bytes.
    let Ok(username) = str::from_utf8(&input[..input.len().min(1_900)]) else { return };
    let client = client(digest::challenge("n", levels).as_bytes(), username).unwrap();
    let response = client.response("secret");
    let (server, proof) =
        Exchange::from_response(response.as_bytes(), "n", "/default", levels).unwrap();
    assert_eq!(server.username, username);
    let last = server.verify_client(&proof, "secret").unwrap();
    client.verify_server(last.as_bytes(), "secret").unwrap();
}

/// Takes `input` as a message to wrap, as a wrapped one, and as the bytes under a layer of a client
/// that has authenticated.
pub fn layers(input: &[u8]) {
    for level in [Protection::Integrity, Protection::Privacy] {
        let side = |side| digest_layer::layer(&[7; 16], level, side).unwrap();
        let (mut client, mut server) = (side(Side::Client), side(Side::Server));
        let wrapped = runtime().block_on(client.outgoing.wrap(input)).unwrap();
        assert_eq!(server.incoming.unwrap(&wrapped).unwrap(), input);
        assert!(server.incoming.unwrap(input).is_err(), "a forged message passed");

        let limits = Limits::default();
        let share = Rooms::new(&limits).share_of([127, 0, 0, 1].into());
        let (mut reader, mut read) =
            (unwrapped(input, side(Side::Server).incoming, share, limits), vec![]);
        _ = runtime().block_on(reader.read_to_end(&mut read));
        assert!(read.is_empty(), "a forged frame passed");
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seeds_reach_the_handler_and_the_proof() {
        let call = include_bytes!("../../../fuzz/seeds/frames/call");
        assert_eq!(converse(call, Auth::Simple), 2);
        frames(call);
        frames(include_bytes!("../../../fuzz/seeds/frames/token"));

        let response = include_bytes!("../../../fuzz/seeds/sasl/response");
        assert!(Exchange::from_response(response, "n", "/default", &Protection::ALL).is_ok());
        sasl(response);
        layers(call);
    }
}
