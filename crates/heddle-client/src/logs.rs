//! Reading a container's output from its agent.

use std::collections::HashMap;
use std::time::Duration;

use heddle_trust::{Credentials, Role};
use parking_lot::Mutex;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};

use crate::proto::logs_client::LogsClient;
use crate::proto::{LogChunk, ReadLogRequest};
use crate::transport::{self, Failure};
use crate::{Client, Error};

/// A false alarm costs little, since a reader can resume from its offset.
const AGENT_DEAD_AFTER: Duration = Duration::from_secs(4);
const MAX_KEPT_CONNECTIONS: usize = 256;

/// Connections to agents, by address. A [`Client`] has its own, so this is for a program that knows
/// the agents' addresses without asking a replica.
pub struct Agents {
    channels: Mutex<HashMap<String, Channel>>,
    credentials: Option<Credentials>,
}

impl Agents {
    /// Calls over TLS if there are credentials.
    pub fn new(credentials: Option<Credentials>) -> Self {
        Self { channels: Mutex::default(), credentials }
    }

    /// Reads part of a log from the agent at `address`. It returns at most the request's `limit`,
    /// whatever the agent sends.
    pub async fn read_part(
        &self,
        address: &str,
        request: ReadLogRequest,
    ) -> Result<LogPart, Error> {
        let limit = usize::try_from(request.limit).ok().filter(|it| *it > 0).unwrap_or(usize::MAX);
        let mut part = LogPart { offset: request.offset, data: Vec::new(), log_bytes: 0 };
        let mut reader = self.open(address, Request::new(request)).await?;
        while part.data.len() < limit
            && let Some(chunk) = reader.next().await?
        {
            if part.data.is_empty() {
                part.offset = part.offset.max(chunk.offset);
            }
            part.data.extend(chunk.data);
            // An agent of an earlier release gives no size, and sends a log's start for its end.
            if chunk.log_bytes == 0 && part.data.len() >= limit {
                let why = "it has to be upgraded before it can send a part of a long log";
                return Err(Error::Refused(Status::unimplemented(why)));
            }
            // The log may have grown since it was measured.
            part.log_bytes = chunk.log_bytes.max(part.end());
        }
        part.data.truncate(limit);
        Ok(part)
    }

    async fn open(&self, node: &str, request: Request<ReadLogRequest>) -> Result<LogReader, Error> {
        let mut logs = LogsClient::new(self.channel(node)?)
            .max_decoding_message_size(transport::MAX_REPLY_BYTES);
        let chunks = logs.read(request).await.map_err(|status| agent_error(node, status))?;
        Ok(LogReader { node: node.to_owned(), chunks: chunks.into_inner() })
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
        self.agents.open(node, self.request(request)).await
    }
}

/// Some consecutive bytes of a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogPart {
    /// Where in the log they begin.
    pub offset: u64,
    /// The bytes as the container wrote them.
    pub data: Vec<u8>,
    /// The size of the whole log. Zero if there were no bytes to read.
    pub log_bytes: u64,
}

impl LogPart {
    /// The offset of the first byte after these.
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.data.len() as u64)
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
        Ok(self.next().await?.map(|chunk| chunk.data))
    }

    async fn next(&mut self) -> Result<Option<LogChunk>, Error> {
        self.chunks.message().await.map_err(|status| agent_error(&self.node, status))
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
