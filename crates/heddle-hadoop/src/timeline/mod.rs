//! Hadoop's timeline service: publishing to it, and passing version 2's collectors around.
//!
//! The events wait in the replicated state, so this door keeps nothing that a new leader needs.

mod collectors;
mod entity;
mod publisher;
mod request;
mod schedule;
mod version_1;
mod version_2;

pub(crate) use self::publisher::publish;
