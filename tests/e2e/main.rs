//! End-to-end tests against real processes.
//!
//! Any test may meet an election that it did not cause, so each waits on conditions and none
//! assumes that a leader stays one.

mod advice;
mod agents;
mod applications;
mod backups;
mod bad_input;
mod clocks;
mod commands;
mod configuration;
mod digests;
mod disks;
mod drill;
mod every_limit;
mod example;
mod explain;
mod failover;
mod gangs;
mod in_flight;
mod interface;
mod linearizability;
mod listings;
mod logging;
mod membership;
mod network;
mod node_updates;
mod overload;
mod preemption;
mod reads;
mod released;
mod resizing;
mod restarts;
mod revocation;
mod security;
mod stories;
mod support;
mod upgrade;
