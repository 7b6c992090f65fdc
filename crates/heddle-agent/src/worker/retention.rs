//! Deleting the logs of ended containers.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::work_dir::WorkDir;

const MAX_KEPT_CONTAINERS: usize = 10_000;
const MAX_KEPT_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) age: Duration,
    pub(super) containers: usize,
    pub(super) bytes: u64,
}

pub(super) async fn keep_expiring(work_dir: Arc<WorkDir>, age: Duration) {
    let limits = Limits { age, containers: MAX_KEPT_CONTAINERS, bytes: MAX_KEPT_BYTES };
    loop {
        let work_dir = work_dir.clone();
        let expiry = tokio::task::spawn_blocking(move || expire(&work_dir, limits));
        if let Ok(Err(error)) = expiry.await {
            tracing::warn!("cannot look for old logs: {error}");
        }
        tokio::time::sleep(age.clamp(Duration::from_secs(1), Duration::from_secs(30))).await;
    }
}

/// Keeps the newest logs that fit within all of the limits.
pub(super) fn expire(work_dir: &WorkDir, limits: Limits) -> io::Result<()> {
    let directories = work_dir.ended()?.into_iter().map(|id| work_dir.logs(&id));
    let mut logs: Vec<_> = directories.filter_map(|path| Some((measure(&path)?, path))).collect();
    logs.sort_unstable();
    let mut total_bytes = 0;
    for (newer, ((ended, bytes), path)) in logs.into_iter().rev().enumerate() {
        total_bytes = bytes.saturating_add(total_bytes);
        let is_old = ended.elapsed().is_ok_and(|age| age >= limits.age);
        if (is_old || newer >= limits.containers || total_bytes > limits.bytes)
            && let Err(error) = fs::remove_dir_all(&path)
        {
            tracing::warn!("cannot delete {}: {error}", path.display());
        }
    }
    Ok(())
}

/// When the container ended, and the size of its logs.
fn measure(directory: &Path) -> Option<(SystemTime, u64)> {
    let files = fs::read_dir(directory).ok()?.flatten().filter_map(|file| file.metadata().ok());
    Some((directory.metadata().ok()?.modified().ok()?, files.map(|file| file.len()).sum()))
}
