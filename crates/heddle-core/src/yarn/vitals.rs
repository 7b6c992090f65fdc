//! What a NodeManager says of its software and its machine, which only reports show.

use serde::{Deserialize, Serialize};

use crate::Name;

/// What a NodeManager says as it registers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub version: Name,
    /// The size of the machine, of which the NodeManager may offer more or less.
    pub physical_mb: u64,
    pub physical_cores: u64,
}

/// What changes with every heartbeat. It stays out of the log, so only the leader hears all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// When the node last checked its health, by its own clock.
    pub health_ms: Option<u64>,
    pub node: Utilisation,
    pub containers: Utilisation,
}

/// What is in use, as measured, and not as allocated. A NodeManager gives -1 for what it cannot measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Utilisation {
    pub physical_mb: i32,
    pub virtual_mb: i32,
    pub cores: f32,
}
