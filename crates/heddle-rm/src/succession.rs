//! Planned changes of leader. Calls are served meanwhile.

use std::time::Duration;

use heddle_raft::Role;

use crate::calls::{Call, expect_reply};
use crate::{Error, Service};

impl Service {
    /// Passes on the lead, if this replica has it and a peer is in touch.
    pub async fn hand_over(&self) {
        self.raft.hand_over().await;
    }

    /// Has the leader pass the lead to this replica, and returns once it leads.
    pub async fn take_over(&self) -> Result<(), Error> {
        expect_reply!(
            HandedOver,
            self.call(Call::HandOver { to: self.id.clone() }, Duration::ZERO).await
        )
    }

    pub fn is_leader(&self) -> bool {
        self.raft.standing().borrow().role == Role::Leader
    }
}
