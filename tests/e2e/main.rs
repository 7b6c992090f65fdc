//! End-to-end tests against real processes.
//!
//! Any test may meet an election that it did not cause, so each waits on conditions and none
//! assumes that a leader stays one.

mod agents;
mod bad_input;
mod commands;
mod configuration;
mod explain;
mod failover;
mod interface;
mod node_updates;
mod preemption;
mod reads;
mod restarts;
mod stories;
mod support;
