//! The service layer that every front door calls, on every replica.
//!
//! Reads are answered from this replica's own state. Everything else goes to the leader, here or
//! over the peer transport, and is held for a moment while there is none.

mod access;
mod audit;
mod backup;
mod calls;
mod clocks;
mod configure;
mod delegation;
mod digests;
mod error;
mod files;
#[cfg(test)]
mod formats;
mod forwarder;
mod freezes;
mod groups;
#[cfg(feature = "simulation")]
mod inspect;
mod leader;
mod leadership;
mod machine;
mod operations;
mod pauses;
mod peers;
mod queue_edit;
mod reads;
mod routing;
mod service;
mod standby;
mod stored;
mod succession;
mod summary;
mod trials;
mod trust;
pub mod views;
mod writes;
mod yarn;

pub use access::{Action, Actor, Channel, Proof, Proven};
pub use audit::{Note, Record};
pub use backup::{Backup, BackupError, Origin};
pub use configure::{ConfigChange, ConfigReport};
pub use delegation::IssuedToken;
pub use digests::Agreement;
pub use error::Error;
pub use files::{FileComparison, Removal, address_of};
pub use heddle_raft::runtime::wall_ms;
pub use heddle_sim::trial;
pub use operations::Roster;
pub use pauses::Histogram;
pub use queue_edit::QueueEdit;
pub use reads::{Freshness, Served};
pub use service::{Service, Status, Written};
pub use trials::{Proposed, ScalingAdvice, WhatIfReport};
