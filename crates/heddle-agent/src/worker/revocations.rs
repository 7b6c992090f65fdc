//! Keeping up with the certificates that the cluster has revoked, also across a restart.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_client::proto::ListRevocationsRequest;
use heddle_client::{Client, Error};
use heddle_trust::Revocations;
use tokio::time::sleep;

use super::work_dir::save_json;

const LONG_POLL_MS: u32 = 5_000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Takes up what is remembered in `path`, so that a revoked replica is not obeyed after a restart.
pub(super) fn recall(known: &Revocations, path: &Path) {
    known.merge(&serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default());
}

/// Asks a replica once, and returns the version of its list. `wait` is for a list that is still at
/// that version.
pub(super) async fn learn(
    cluster: &Client,
    known: &Revocations,
    wait: Option<u64>,
) -> Result<u64, Error> {
    let wait_ms = wait.map_or(0, |_| LONG_POLL_MS);
    let request = ListRevocationsRequest { stale: true, known_version: wait, wait_ms };
    let reply = cluster.list_revocations(request).await?;
    known.merge(&reply.revoked_up_to_ms);
    Ok(reply.version)
}

/// Follows the cluster's revocations, and keeps them in `path`.
pub(super) async fn keep_following(cluster: Client, known: Revocations, path: PathBuf) {
    let follow = async {
        let mut version = None;
        loop {
            match learn(&cluster, &known, version).await {
                Ok(latest) => version = Some(latest),
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    };
    let mut list = known.watch();
    let remember = async {
        while list.changed().await.is_ok() {
            if let Err(error) = save_json(&list.borrow_and_update().clone(), &path) {
                tracing::warn!("cannot note revocations in {}: {error}", path.display());
            }
        }
    };
    tokio::select! {
        never = follow => { let _: Infallible = never; }
        () = remember => {}
    }
}
