//! The stored format, and how it grows.
//!
//! Entries, snapshots and calls between replicas are bincode, which does not describe itself. Each
//! therefore starts with a *format level*, and the level decides which fields and variants exist.
//! A cluster writes everything at the level in force, which only an operator raises, so replicas of
//! two releases can read each other until then.
//!
//! - A struct gains a field by wrapping it in [`Since`].
//! - An enum gains a variant at its end. [`command::Command::level`] gives the level of a new
//!   command, and a new variant of any other enum holds a [`Needs`].

mod abridged;
mod codec;
pub mod command;
mod since;

pub(crate) use abridged::is_abridged;
pub use codec::{
    CodecError, decode, encode, encoded_len, leading_level, lowest_level, read, write,
};
pub use since::{Needs, Since, at_level};

use crate::Refusal;

/// Every cluster's first entry is written at this level.
pub const FIRST_LEVEL: u8 = 1;
/// The newest level that this release reads and writes.
pub const NEWEST_LEVEL: u8 = 3;

/// What a level adds, for an operator who has yet to raise a cluster to it.
pub fn additions(level: u8) -> &'static [&'static str] {
    match level {
        2 => &["the audit trail"],
        3 => &[
            "authors in the configuration's history",
            "application and request ids that belong to one caller",
            "revoking certificates",
            "delegation tokens, the renewal of applications' tokens, and hadoop-policy.xml",
            "handing back to a stock ResourceManager",
            "the timeline service",
            "resizing a running container",
            "gangs, and ending a large application in steps",
            "setting its time by the wall clocks without moving a deadline",
            "stock's rules for single attempts, vanished containers, unhealthy drains and edited asks",
            "ignoring late copies of NodeManagers' calls",
            "remembering failed containers",
            "signalling a container and failing an attempt",
            "queues' counters, launch times, and nodes' versions and utilisation",
            "dynamic-resources.xml, overcommit timeouts, and attributes that are mapped to hosts",
            "addresses in host files, JSON mapping rules, and settings that outlast a refresh",
            "preemption inside a queue, workflow priorities, and mixed capacities and units",
            "changing single keys of the queues",
            "placement constraints, and packing or spreading containers",
            "a shorter log for each container",
        ],
        _ => &[],
    }
}

/// Refuses a request that `needed` a higher level than the one `in_force`.
pub fn require_level(needed: u8, in_force: u8) -> Result<(), Refusal> {
    if needed > in_force {
        return Err(Refusal::conflict(format!(
            "this needs format level {needed}, and the cluster is at level {in_force}: upgrade \
             every replica, then run `heddle level raise {needed}`"
        )));
    }
    Ok(())
}
