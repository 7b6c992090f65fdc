//! What every RPC has in common.

use std::sync::Arc;

use heddle_core::request::Request;
use heddle_core::{Refusal, RefusalKind};
use heddle_proto::{LEADER_METADATA, OVERLOADED_METADATA, v1 as pb};
use heddle_rm::{Actor, Error, Freshness, Served, Service};
use heddle_trust::Credentials;
use tokio::sync::Semaphore;
use tonic::metadata::MetadataValue;
use tonic::{Code, Response, Status};

pub(crate) type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Door {
    pub service: Arc<Service>,
    pub credentials: Option<Credentials>,
    /// How many more calls may be in flight.
    ration: Option<Arc<Semaphore>>,
}

impl Door {
    pub(crate) fn new(service: Arc<Service>, credentials: Option<Credentials>) -> Self {
        Self { service, credentials, ration: None }
    }

    /// A copy of this door that sheds calls beyond `calls` in flight.
    pub(crate) fn rationed(&self, calls: usize) -> Self {
        Self { ration: Some(Semaphore::new(calls).into()), ..self.clone() }
    }

    /// Runs a handler, and gives its result as gRPC has it.
    pub(crate) async fn answer<T>(
        &self,
        handler: impl Future<Output = Result<T, Error>>,
    ) -> Reply<T> {
        let place = self.ration.as_ref().map(|ration| ration.try_acquire()).transpose();
        let _place = place.map_err(|_| overloaded())?;
        Ok(self.respond(handler.await.map_err(status)?))
    }

    pub(crate) fn respond<T>(&self, message: T) -> Response<T> {
        let mut response = Response::new(message);
        if let Some(leader) = self.service.leader_address().and_then(|address| address.parse().ok())
        {
            response.metadata_mut().insert(LEADER_METADATA, leader);
        }
        response
    }

    /// A write whose whole answer is that it took effect.
    pub(crate) async fn change(
        &self,
        actor: &Actor,
        request_id: &str,
        request: impl FnOnce() -> Result<Request, Refusal>,
    ) -> Reply<pb::Changed> {
        self.answer(async {
            let written = self.service.write(actor, request()?, request_id).await?;
            Ok(pb::Changed { applied_index: written.index })
        })
        .await
    }
}

/// The answer to a call that is shed, which its client repeats.
pub(crate) fn overloaded() -> Status {
    let mut shed =
        Status::resource_exhausted("the replica is overloaded with calls: try again shortly");
    shed.metadata_mut().insert(OVERLOADED_METADATA, MetadataValue::from_static("true"));
    shed
}

pub(crate) fn freshness(stale: bool) -> Freshness {
    if stale { Freshness::Stale } else { Freshness::Linearizable }
}

pub(crate) fn served(served: Served) -> Option<pb::Served> {
    Some(pb::Served {
        by: served.by,
        applied_index: served.applied_index,
        stale: served.freshness == Freshness::Stale,
        age_ms: served.age.map(|age| age.as_millis() as u64),
    })
}

pub(crate) fn status(error: Error) -> Status {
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
