//! Real replica processes, for the tests in `tests/` and the benchmarks in `benches/`.
//!
//! Everything here panics on failure, and stops what it started when it is dropped.

mod cluster;
mod namespace;
mod network;
mod ports;
mod process;
mod usage;
mod wait;

pub use cluster::{Cluster, Replica, Setup};
pub use network::{Cut, Network};
pub use ports::Ports;
pub use process::Process;
pub use usage::{Usage, allow_many_connections};
pub use wait::{PATIENCE, eventually, until};
