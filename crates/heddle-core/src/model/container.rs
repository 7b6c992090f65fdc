use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{AskKey, Locality, NodeKey};
use crate::{ContainerId, Resources, bounds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub node: NodeKey,
    pub(crate) terms: Arc<Terms>,
    pub(crate) locality: Locality,
    pub granted_ms: u64,
    pub phase: Phase,
}

/// What the containers of one ask have in common.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub size: Resources,
    pub key: AskKey,
    /// Which of the application's label expressions asked for them; `None` for an AM.
    pub label: Option<u8>,
}

impl Container {
    pub fn size(&self) -> Resources {
        self.terms.size
    }

    pub fn key(&self) -> AskKey {
        self.terms.key
    }

    /// The bytes of the launch context that a task holds until it starts.
    pub(crate) fn launch_bytes(&self) -> usize {
        match &self.phase {
            Phase::Starting(launch) if !self.is_master() => launch.len(),
            _ => 0,
        }
    }

    pub fn is_master(&self) -> bool {
        self.terms.label.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Granted,
    /// The node is to start the container with this launch context, which only front doors can read.
    Starting(Box<Bytes>),
    Running,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub container: ContainerId,
    pub status: i32,
    pub diagnostics: String,
}

impl Exit {
    /// This exit, with no more diagnostics than the state keeps.
    pub(crate) fn clipped(&self) -> Self {
        let diagnostics = bounds::ends(&self.diagnostics, bounds::EXIT_DIAGNOSTICS_BYTES);
        Self { diagnostics, ..*self }
    }
}

/// YARN's exit statuses for ends that are not the process's own doing.
pub mod exit_status {
    /// The node refused the container, or could not prepare it.
    pub const NEVER_RAN: i32 = -1000;
    /// Released, expired, or lost with its node.
    pub const ABORTED: i32 = -100;
    pub const DISKS_FAILED: i32 = -101;
    pub const PREEMPTED: i32 = -102;
    pub const KILLED_BY_RESOURCE_MANAGER: i32 = -106;
}
