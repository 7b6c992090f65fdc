//! What the tests share: a cluster, and the workers, AMs and users around it.

mod cli;
mod job;
mod load;
mod master;
mod node;
mod register;
mod rig;
mod writes;

use std::fs;

pub(crate) use cli::Cli;
use heddle_client::proto::Resources;
pub(crate) use job::{HELD_TASK, Job};
pub(crate) use load::Load;
pub(crate) use master::{IDLE, Master, ask, hosted, launch};
pub(crate) use node::{SimulatedNode, node_spec};
pub(crate) use register::{Access, Call, Register, is_linearizable};
pub(crate) use rig::{Agent, ONE_QUEUE, Rig, setup};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
pub(crate) use writes::Writes;

pub(crate) const HEDDLE: &str = env!("CARGO_BIN_EXE_heddle");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub(crate) fn scratch() -> TempDir {
    tempfile::tempdir_in(SCRATCH).unwrap()
}

pub(crate) fn gigabytes(count: u64) -> Option<Resources> {
    Some(Resources { memory_mb: count * 1024, vcores: 1, ..Default::default() })
}

pub(crate) fn host_of(node: &str) -> &str {
    node.split_once(':').unwrap().0
}

/// The whole response to a GET, with its status line and headers.
pub(crate) async fn http_get(address: &str, path: &str) -> String {
    let mut connection = TcpStream::connect(address).await.unwrap();
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).await.unwrap();
    response
}

/// One field of each object in a JSON array.
pub(crate) fn column(rows: &Value, field: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// A zombie is not: nothing may ever reap an orphan.
pub(crate) fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
