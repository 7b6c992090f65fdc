//! Whole replicas, on real disks and loopback sockets.

mod crash;
mod directory;
mod formation;
mod membership;
mod old_copy;
mod replication;
mod support;
