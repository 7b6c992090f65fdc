//! What every RPC has in common.

use std::sync::Arc;

use heddle_core::request::Request;
use heddle_core::{Refusal, RefusalKind, State};
use heddle_proto::{LEADER_METADATA, v1 as pb};
use heddle_rm::{Error, Freshness, Service};
use tonic::{Code, Response, Status};

pub(crate) type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Door {
    pub service: Arc<Service>,
}

impl Door {
    pub(crate) fn new(service: Arc<Service>) -> Self {
        Self { service }
    }

    /// Runs a handler, and gives its result as gRPC has it.
    pub(crate) async fn answer<T>(
        &self,
        handler: impl Future<Output = Result<T, Error>>,
    ) -> Reply<T> {
        let mut response = Response::new(handler.await.map_err(status)?);
        if let Some(leader) = self.service.leader_address().and_then(|address| address.parse().ok())
        {
            response.metadata_mut().insert(LEADER_METADATA, leader);
        }
        Ok(response)
    }

    /// A write whose whole answer is that it took effect.
    pub(crate) async fn change(
        &self,
        request_id: &str,
        request: impl FnOnce() -> Result<Request, Refusal>,
    ) -> Reply<pb::Changed> {
        self.answer(async {
            let written = self.service.write(request()?, request_id).await?;
            Ok(pb::Changed { applied_index: written.index })
        })
        .await
    }

    pub(crate) async fn read<T>(
        &self,
        stale: bool,
        look: impl FnOnce(&State) -> Result<T, Refusal>,
    ) -> Result<(Option<pb::Served>, T), Error> {
        let freshness = if stale { Freshness::Stale } else { Freshness::Linearizable };
        let (served, found) = self.service.read(freshness, look).await?;
        let served = pb::Served {
            by: served.by,
            applied_index: served.applied_index,
            stale,
            age_ms: served.age.map(|age| age.as_millis() as u64),
        };
        Ok((Some(served), found?))
    }
}

fn status(error: Error) -> Status {
    let code = match &error {
        Error::Unavailable(_) => Code::Unavailable,
        Error::Refused(refusal) => match refusal.kind {
            RefusalKind::Invalid | RefusalKind::Label => Code::InvalidArgument,
            RefusalKind::NotFound => Code::NotFound,
            RefusalKind::Conflict => Code::FailedPrecondition,
            RefusalKind::Denied => Code::PermissionDenied,
            RefusalKind::Limit => Code::ResourceExhausted,
            RefusalKind::Fenced => Code::Aborted,
            RefusalKind::Outdated => Code::Unavailable,
        },
    };
    Status::new(code, error.to_string())
}
