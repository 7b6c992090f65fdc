//! Hadoop's protocols on real replicas, played by small stand-ins that need no Java.
//!
//! These cover what the real components of `tests/hadoop` cannot be made to do on cue: lose a reply,
//! forge a token, or refuse a start.

mod access;
mod attributes;
mod constraints;
mod failover;
mod forwarding;
mod late_copies;
mod launches;
mod listings;
mod matrix;
mod node_tokens;
mod nodes;
mod proxy;
mod refreshes;
mod refusals;
mod signals;
mod sizes;
mod statistics;
mod succession;
mod support;
mod timeline;
mod updates;
mod web;
