//! A client for Heddle's gRPC API that fails over by itself.
//!
//! ```no_run
//! use heddle_client::{Client, proto};
//!
//! # async fn example() -> Result<(), heddle_client::Error> {
//! let client = Client::new(["127.0.0.1:7401", "127.0.0.1:7402", "127.0.0.1:7403"])?;
//! for label in client.list_labels(proto::ListLabelsRequest::default()).await?.labels {
//!     println!("{} has {} nodes", label.name, label.active_nodes);
//! }
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod advice;
mod calls;
mod client;
mod error;
mod failover;
mod logs;
mod members;
mod pages;
mod replica;
mod transport;

pub use client::Client;
pub use error::Error;
/// The API's messages, with their generated stubs.
pub use heddle_proto::v1 as proto;
/// What a client of a cluster with TLS trusts, and shows.
pub use heddle_trust::Credentials;
pub use logs::{Agents, LogPart, LogReader};
