//! Generated types of the YARN messages that Heddle reads and writes.
//!
//! The sources are in `proto/hadoop`. They have the names and numbers of Hadoop 3.4, and leave out
//! what Heddle does not use. An optional field's method of the same name applies Hadoop's default.

include!(concat!(env!("OUT_DIR"), "/hadoop.yarn.rs"));
