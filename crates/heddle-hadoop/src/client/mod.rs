//! The calls of clients: `spark-submit`, MapReduce jobs and the `yarn` CLI.

mod changes;
mod cluster;
mod lookups;
mod queues;
mod reports;
mod submission;
mod times;
