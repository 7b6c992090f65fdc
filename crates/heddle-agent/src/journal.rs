//! The shell AM's stdout: one JSON entry a line, each written before the AM acts on it.
//!
//! The cluster forgets a container once it ends. From the journal a follower learns where to find
//! even the briefest task's output, and a later attempt learns which tasks have succeeded.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Entry {
    Launched { task: u32, container: String, node: String },
    Ended { task: u32, container: String, status: i32 },
    Progress { succeeded: u32, failed: u32, tasks: u32 },
    Notice { text: String },
}

/// The entries in `lines`. Lines of any other kind, as from another release, are skipped.
pub(crate) fn parse(lines: &[u8]) -> impl Iterator<Item = Entry> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

pub(crate) fn write(entries: &[Entry], mut to: impl std::io::Write) -> std::io::Result<()> {
    let mut lines = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut lines, entry)?;
        lines.push(b'\n');
    }
    to.write_all(&lines)?;
    to.flush()
}
