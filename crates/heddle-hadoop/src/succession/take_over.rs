//! Reading stock's store, and committing it.
//!
//! A replica does this as any caller would, through whichever leads. Each request can be repeated,
//! so a crash of either only means starting again, and several replicas may do it at once.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use heddle_core::AppId;
use heddle_core::format::Needs;
use heddle_core::request::Request;
use heddle_core::yarn::{Stage, SuccessionCommand};
use heddle_rm::{Actor, Error, Service};
use heddle_store::Location;
use sha1::{Digest, Sha1};
use tokio::time::sleep;

use super::{Inheritance, TakeoverError};
use crate::Site;

/// Requests that wait together share a log entry.
const APPS_AT_ONCE: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

impl Site {
    /// All that stock has left, unless it has not stopped or a job would be lost. The second part is
    /// how long placement may wait for nodes.
    pub async fn inheritance(
        &self,
        left_behind: &BTreeSet<AppId>,
    ) -> Result<(Inheritance, u64), TakeoverError> {
        let recovery = self.files.recovery(self.initiator.clone())?;
        let location = recovery.store.as_ref().map_err(|why| TakeoverError::Unfit(why.clone()))?;
        require_stopped(location).await?;
        let store = location.read().await?;
        require_stopped(location).await?;
        let inheritance = Inheritance::rehearse(&self.files, &recovery, &store, left_behind)?;
        match inheritance.staying.is_empty() {
            true => Ok((inheritance, recovery.scheduling_wait_ms)),
            false => Err(TakeoverError::Staying(inheritance.staying)),
        }
    }
}

async fn require_stopped(location: &Location) -> Result<(), TakeoverError> {
    location.active_manager().await?.map_or(Ok(()), |name| Err(TakeoverError::Active(name)))
}

/// Returns once the cluster has no import to finish.
///
/// The store is read only after the cluster is founded. That takes every replica, each with the ports
/// that stock had, so stock cannot be running even where it holds no lock.
pub async fn take_over(
    service: &Service,
    site: &Site,
    left_behind: &BTreeSet<AppId>,
) -> Result<(), TakeoverError> {
    if stage(service).await != Stage::Importing {
        return Ok(());
    }
    let (Inheritance { groundwork, apps, moving, finished, notices, .. }, wait_ms) =
        site.inheritance(left_behind).await?;
    notices.iter().for_each(|notice| tracing::warn!("{notice}"));
    tracing::info!(live = moving.len(), finished, "importing");
    for request in groundwork {
        commit_once(service, request).await?;
    }
    let apps = stream::iter(apps).map(|request| commit(service, request, ""));
    apps.buffer_unordered(APPS_AT_ONCE).try_collect::<()>().await?;
    commit_once(service, Request::Succession(Needs, SuccessionCommand::Open { wait_ms })).await?;
    tracing::info!(live = moving.len(), finished, "took over");
    Ok(())
}

async fn stage(service: &Service) -> Stage {
    loop {
        match service.progress(&Actor::REPLICA).await {
            Ok(progress) => return progress.stage,
            Err(_) => sleep(RETRY_PAUSE).await,
        }
    }
}

/// Every importer gives the same request the same id, so that the audit trail has it once.
async fn commit_once(service: &Service, request: Request) -> Result<(), TakeoverError> {
    let id = format!("{:x}", Sha1::digest(format!("{request:?}")));
    commit(service, request, &id).await
}

/// Has a request take effect, unless another replica ends the import first.
async fn commit(service: &Service, request: Request, id: &str) -> Result<(), TakeoverError> {
    while service.stage() == Stage::Importing {
        match service.write(&Actor::REPLICA, request.clone(), id).await {
            Ok(_) => break,
            Err(Error::Refused(why)) if stage(service).await == Stage::Importing => {
                return Err(why.into());
            }
            Err(_) => sleep(RETRY_PAUSE).await,
        }
    }
    Ok(())
}
