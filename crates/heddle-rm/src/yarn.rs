//! The calls of stock NodeManagers and AMs that differ from the native ones.

use std::time::Duration;

use heddle_core::AllocateReply;
use heddle_core::command::Allocation;
use heddle_core::format::Since;
use heddle_core::yarn::{AskEdit, NodeManagerHeartbeat, NodeManagerReply};

use crate::calls::{Call, expect_reply};
use crate::{Action, Actor, Error, Service};

/// These calls are never held for news: a stock caller has one call at a time, and sets its own pace.
impl Service {
    pub async fn node_manager_heartbeat(
        &self,
        actor: &Actor,
        mut beat: NodeManagerHeartbeat,
    ) -> Result<NodeManagerReply, Error> {
        self.authorize(actor, Action::RunNodeManager).await?;
        beat.vitals = Since::if_at(self.replicated.level(), *beat.vitals);
        expect_reply!(
            NodeManagerHeartbeat,
            self.call(Call::NodeManagerHeartbeat(beat), Duration::ZERO).await
        )
    }

    pub async fn allocate_by_edits(
        &self,
        actor: &Actor,
        call: Allocation<AskEdit>,
    ) -> Result<Box<AllocateReply>, Error> {
        self.authorize(actor, Action::RunAttempt(call.attempt)).await?;
        expect_reply!(Allocated, self.call(Call::AllocateByEdits(call), Duration::ZERO).await)
    }
}
