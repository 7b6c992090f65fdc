//! Reading a container's output from its agent.

use std::collections::HashMap;
use std::time::Duration;

use heddle_trust::{Credentials, Role};
use parking_lot::Mutex;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use crate::proto::logs_client::LogsClient;
use crate::proto::{LogChunk, ReadLogRequest};
use crate::transport::{self, Failure};
use crate::{Client, Error};

/// A false alarm costs little, since a reader can resume from its offset.
const AGENT_DEAD_AFTER: Duration = Duration::from_secs(4);
const MAX_KEPT_CONNECTIONS: usize = 256;

/// Connections to agents, by address.
pub(crate) struct Agents {
    channels: Mutex<HashMap<String, Channel>>,
    credentials: Option<Credentials>,
}

impl Agents {
    pub(crate) fn new(credentials: Option<Credentials>) -> Self {
        Self { channels: Mutex::default(), credentials }
    }

    fn channel(&self, address: &str) -> Result<Channel, Error> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(address) {
            return Ok(channel.clone());
        }
        let endpoint = transport::endpoint(address, AGENT_DEAD_AFTER)?;
        let channel = heddle_trust::channel(&endpoint, self.credentials.as_ref(), Role::Agent);
        if channels.len() >= MAX_KEPT_CONNECTIONS {
            // Open readers keep theirs alive.
            channels.clear();
        }
        channels.insert(address.to_owned(), channel.clone());
        Ok(channel)
    }
}

impl Client {
    /// The node attribute in which an agent reports the `host:port` that it listens on.
    pub const ADDRESS_ATTRIBUTE: &str = "heddle.address";

    /// Opens a container's log on the agent at `node`: the node's [`Self::ADDRESS_ATTRIBUTE`], or
    /// its id if that resolves.
    ///
    /// Only that agent has the log, so this tries once. An agent that is silent for about 4 s is
    /// [`Error::Unavailable`]; call again with the offset reached.
    pub async fn read_log(&self, node: &str, request: ReadLogRequest) -> Result<LogReader, Error> {
        let mut logs = LogsClient::new(self.agents.channel(node)?)
            .max_decoding_message_size(transport::MAX_REPLY_BYTES);
        let chunks =
            logs.read(self.request(request)).await.map_err(|status| agent_error(node, status))?;
        Ok(LogReader { node: node.to_owned(), chunks: chunks.into_inner() })
    }
}

/// A log that is being read.
#[derive(Debug)]
pub struct LogReader {
    node: String,
    chunks: Streaming<LogChunk>,
}

impl LogReader {
    /// The next bytes, or `None` at the end. Cancelling it loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        match self.chunks.message().await {
            Ok(chunk) => Ok(chunk.map(|chunk| chunk.data)),
            Err(status) => Err(agent_error(&self.node, status)),
        }
    }
}

fn agent_error(node: &str, status: Status) -> Error {
    match status.into() {
        Failure::Refused(status) => Error::Refused(status),
        Failure::NotServing(why) | Failure::Unreachable(why) => {
            Error::Unavailable(format!("the agent at {node} did not answer: {why}"))
        }
    }
}
