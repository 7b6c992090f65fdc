//! Taking clients in without running out of descriptors or [memory](Room).
//!
//! A replica that cannot open a file has to stop, so a crowd of clients on any port must not be
//! able to take them all. The kernel gives out the lowest free number, so refusing a connection
//! whose number is high keeps the highest free, with no count to share between ports.

mod protobuf;
mod room;

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use futures::{Stream, stream};
use nix::sys::resource::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};

pub use self::protobuf::{TooManyItems, check_items};
pub use self::room::{Reservation, Room};

/// How many descriptors are kept from clients, unless a quarter of the limit is less.
const RESERVED: u64 = 1_024;
/// How long to wait when `accept` fails, as it does while the system is out of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub enum Callers {
    Clients,
    /// Other replicas may take half of the descriptors that are kept from clients.
    Replicas,
}

/// The next connection that there is room for. Any other is closed at once, so that its client
/// tries another replica. Cancelling the call loses no connection.
pub async fn accept(listener: &TcpListener, callers: Callers) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) if has_room(&stream, callers) => {
                // Setting the option fails only if the connection has failed, which its first read
                // will show.
                let _ = stream.set_nodelay(true);
                return (stream, peer);
            }
            Ok((_, peer)) => tracing::debug!(%peer, "refused a connection: too many are open"),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// The accepted connections, as a stream that never ends.
pub fn incoming(listener: TcpListener, callers: Callers) -> impl Stream<Item = TcpStream> {
    stream::unfold(listener, move |listener| async move {
        Some((accept(&listener, callers).await.0, listener))
    })
}

fn has_room(stream: &TcpStream, callers: Callers) -> bool {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let reserved = match (callers, RESERVED.min(limit / 4)) {
        (Callers::Clients, reserved) => reserved,
        (Callers::Replicas, reserved) => reserved / 2,
    };
    (stream.as_raw_fd() as u64) < limit - reserved
}
