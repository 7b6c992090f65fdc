//! Finding the agent that has a container's logs.

use std::collections::HashMap;
use std::sync::Arc;

use heddle_client::proto::{Attempt, ListNodesRequest, LogStream, ReadLogRequest};
use heddle_client::{Client, Error, LogReader};

#[derive(Clone)]
pub(crate) struct LogLocation {
    pub(crate) node: String,
    pub(crate) container: String,
    pub(crate) stream: LogStream,
}

#[derive(Clone)]
pub(crate) struct LogFinder {
    client: Client,
    /// Agents' addresses by node id. The lock is held during a lookup, so that a burst of readers makes one.
    addresses: Arc<tokio::sync::Mutex<HashMap<String, String>>>,
}

impl LogFinder {
    pub(crate) fn new(client: &Client) -> Self {
        Self { client: client.clone(), addresses: Arc::default() }
    }

    pub(crate) async fn open(
        &self,
        log: &LogLocation,
        offset: u64,
        follow: bool,
    ) -> Result<LogReader, Error> {
        let container_id = log.container.clone();
        let stream = log.stream.into();
        let request = ReadLogRequest { container_id, stream, offset, follow, ..Default::default() };
        self.client.read_log(&self.address(&log.node).await?, request).await
    }

    /// What the attempt's AM has written to its journal so far.
    pub(crate) async fn read_journal(&self, attempt: &Attempt) -> Result<Vec<u8>, Error> {
        let (node, container) = (attempt.am_node.clone(), attempt.am_container.clone());
        let log = LogLocation { node, container, stream: LogStream::Stdout };
        let (mut reader, mut lines) = (self.open(&log, 0, false).await?, Vec::new());
        while let Some(chunk) = reader.chunk().await? {
            lines.extend(chunk);
        }
        Ok(lines)
    }

    async fn address(&self, node: &str) -> Result<String, Error> {
        let mut addresses = self.addresses.lock().await;
        if let Some(address) = addresses.get(node) {
            return Ok(address.clone());
        }
        // A stale read works without a leader, but may be from before the node joined.
        let request = |stale| ListNodesRequest {
            stale,
            targets: vec![node.to_owned()],
            ..Default::default()
        };
        let listing = match self.client.list_nodes(request(true)).await {
            Err(Error::Refused(_)) => self.client.list_nodes(request(false)).await,
            other => other,
        };
        let reported = match listing {
            Ok(listing) => listing
                .nodes
                .into_iter()
                .find_map(|mut node| node.attributes.remove(Client::ADDRESS_ATTRIBUTE)),
            Err(Error::Refused(_)) => None,
            Err(error) => return Err(error),
        };
        let address = reported.unwrap_or_else(|| node.to_owned());
        addresses.insert(node.to_owned(), address.clone());
        Ok(address)
    }
}
