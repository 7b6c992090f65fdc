//! Reading containers' logs from agents, a bounded part at a time.

use std::time::Duration;

use axum::http::StatusCode;
use heddle_client::proto::ReadLogRequest;
use heddle_client::{Agents, Client, LogPart};
use heddle_listen::Room;
use heddle_rm::Actor;
use heddle_rm::views::LogSource;
use heddle_trust::Credentials;
use tokio::time::timeout;
use tonic::Code;

use crate::failure::Failure;

/// The most of a log that one read takes.
pub(crate) const PART_BYTES: u64 = 64 * 1024;
/// Room for 32 reads. A page makes two, so frozen agents hold few of the console's places.
const ROOM_BYTES: usize = 32 * PART_BYTES as usize;
/// Shorter than the console's script waits for a page.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct AgentLogs {
    agents: Agents,
    room: Room,
}

impl AgentLogs {
    pub(crate) fn new(credentials: Option<Credentials>) -> Self {
        Self { agents: Agents::new(credentials), room: Room::new(ROOM_BYTES) }
    }

    /// Reads as the replica. `source` shows that the service has let `reader` see these logs.
    pub(crate) async fn read(
        &self,
        reader: &Actor,
        source: &LogSource,
        request: ReadLogRequest,
    ) -> Result<LogPart, Failure> {
        let mut held = self.room.open(reader.user().to_owned());
        if !held.try_grow_to(PART_BYTES as usize) {
            return Err(Failure::overloaded());
        }
        let node = source.placement.node.to_string();
        let address = source.node_attributes.get(Client::ADDRESS_ATTRIBUTE);
        let request = ReadLogRequest {
            container_id: source.placement.container.to_string(),
            limit: request.limit.clamp(1, PART_BYTES),
            ..request
        };
        // A node that the cluster has forgotten is still tried by its id, as the commands do.
        let read = self.agents.read_part(address.map_or(&*node, |it| it.as_str()), request);
        let failure = |status, why| Failure::new(status, format!("the agent of {node} {why}"));
        match timeout(PATIENCE, read).await {
            Ok(Ok(part)) => Ok(part),
            Ok(Err(error)) => Err(match error.code() {
                Some(Code::NotFound | Code::DataLoss) => {
                    failure(StatusCode::NOT_FOUND, format!("says that {error}"))
                }
                Some(_) => {
                    failure(StatusCode::BAD_GATEWAY, format!("refused this replica: {error}"))
                }
                None => Failure::new(StatusCode::BAD_GATEWAY, error.to_string()),
            }),
            Err(_) => Err(failure(StatusCode::BAD_GATEWAY, "did not answer in time".into())),
        }
    }
}
