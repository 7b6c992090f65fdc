//! Outgoing connections.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use heddle_trust::{Credentials, Role};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Response, Status};

use super::{
    CONNECTION_WINDOW_BYTES, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT, MAX_MESSAGE_BYTES,
    STREAM_WINDOW_BYTES,
};
use crate::peer::proto::peer_client::PeerClient;
use crate::peer::proto::{Call, GreetRequest, Greeting, Reply};
use crate::peer::{Method, SnapshotParts, Transport};
use crate::{Member, Options};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Each kind of traffic has a connection of its own, so that none queues behind another's bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Connection {
    Control,
    Entries,
    Snapshot,
    Forward,
}

pub(crate) struct GrpcTransport {
    credentials: Option<Credentials>,
    address_overrides: BTreeMap<String, String>,
    raft_runtime: Handle,
    /// Carries forwarded calls, so that clients' load stays off Raft's threads.
    caller_runtime: Handle,
    clients: Mutex<HashMap<(String, Connection), PeerClient<Channel>>>,
}

impl GrpcTransport {
    pub(crate) fn new(options: &Options, raft_runtime: Handle, caller_runtime: Handle) -> Self {
        Self {
            credentials: options.credentials.clone(),
            address_overrides: options.address_overrides.clone(),
            raft_runtime,
            caller_runtime,
            clients: Mutex::default(),
        }
    }

    /// The client connects on first use, and again on the first use after each break.
    fn client(&self, to: &Member, connection: Connection) -> Result<PeerClient<Channel>, Status> {
        let key = (to.peer_address.clone(), connection);
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let endpoint = heddle_trust::endpoint(self.address_of(to))
            .map_err(|error| Status::from_error(error.into()))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(KEEPALIVE_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        // A channel's tasks run on the runtime in which the channel was made.
        let _context = match connection {
            Connection::Forward => self.caller_runtime.enter(),
            _ => self.raft_runtime.enter(),
        };
        let channel = heddle_trust::channel(&endpoint, self.credentials.as_ref(), Role::Replica);
        let client = PeerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        clients.insert(key, client.clone());
        Ok(client)
    }

    fn address_of<'a>(&'a self, member: &'a Member) -> &'a str {
        self.address_overrides.get(&member.name).unwrap_or(&member.peer_address)
    }
}

#[tonic::async_trait]
impl Transport for GrpcTransport {
    async fn greet(&self, to: &Member) -> Result<Greeting, Status> {
        self.client(to, Connection::Control)?.greet(GreetRequest {}).await.map(Response::into_inner)
    }

    async fn call(&self, to: &Member, method: Method, call: Call) -> Result<Reply, Status> {
        let connection = match method {
            Method::Append => Connection::Entries,
            Method::Forward => Connection::Forward,
            _ => Connection::Control,
        };
        let mut client = self.client(to, connection)?;
        let reply = match method {
            Method::Append => client.append(call).await,
            Method::Heartbeat => client.heartbeat(call).await,
            Method::PreVote => client.pre_vote(call).await,
            Method::Vote => client.vote(call).await,
            Method::TransferLeader => client.transfer_leader(call).await,
            Method::ReadIndex => client.read_index(call).await,
            Method::Forward => client.forward(call).await,
        };
        reply.map(Response::into_inner)
    }

    async fn install_snapshot(&self, to: &Member, parts: SnapshotParts) -> Result<Reply, Status> {
        let mut client = self.client(to, Connection::Snapshot)?;
        client.install_snapshot(parts).await.map(Response::into_inner)
    }

    async fn is_refused_by(&self, member: &Member) -> bool {
        let connection =
            timeout(CONNECT_TIMEOUT, TcpStream::connect(self.address_of(member))).await;
        matches!(connection, Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused)
    }
}
