//! The calls of clients: `spark-submit`, MapReduce jobs and the `yarn` CLI.

mod changes;
mod cluster;
mod lookups;
mod queues;
pub(crate) mod reports;
pub(crate) mod submission;
pub(crate) mod times;
