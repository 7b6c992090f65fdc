//! What must hold of the private parsers whatever bytes they get. Each function panics otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, Bytes};
use tokio::io::AsyncWriteExt;

use crate::digest::Exchange;
use crate::frame::Parts;
use crate::headers::{MAGIC, ReplyHeader, VERSION};
use crate::server::connection;
use crate::server::memory::Rooms;
use crate::{Auth, Call, Exception, Handler, Limits};

struct Echo {
    auth: Auth,
    calls: AtomicUsize,
}

impl Handler for Echo {
    fn auth(&self) -> Auth {
        self.auth
    }

    async fn password(&self, _: Bytes) -> Result<Bytes, Exception> {
        Ok("secret".into())
    }

    async fn call(&self, call: Call) -> Result<Bytes, Exception> {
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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(futures::future::join(speak, serve));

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
    let client = |challenge: &[u8], username: &str| {
        Exchange::from_challenge(challenge, username.into(), "/default".into(), "c".into())
    };
    if let Ok((server, proof)) = Exchange::from_response(input, "n", "/default") {
        assert!(server.verify_client(&proof, "never told").is_err(), "a forged proof passed");
    }
    if let Ok(client) = client(input, "user") {
        client.response("secret");
        assert!(client.verify_server(input, "never told").is_err(), "a forged server passed");
    }

    // Quoting may double a name, and a message has at most 4,096 bytes.
    let Ok(username) = str::from_utf8(&input[..input.len().min(1_900)]) else { return };
    let client = client(crate::digest::challenge("n").as_bytes(), username).unwrap();
    let response = client.response("secret");
    let (server, proof) = Exchange::from_response(response.as_bytes(), "n", "/default").unwrap();
    assert_eq!(server.username, username);
    let last = server.verify_client(&proof, "secret").unwrap();
    client.verify_server(last.as_bytes(), "secret").unwrap();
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
        assert!(Exchange::from_response(response, "n", "/default").is_ok());
        sasl(response);
    }
}
