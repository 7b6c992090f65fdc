//! One request for a page.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Response;
use heddle_core::State;
use heddle_rm::Freshness;

use super::frame;
use crate::access::Reader;
use crate::door::Door;
use crate::listener::Peer;
use crate::params::Params;

/// How long a page waits for the leader. An operator needs it most when there is none.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Visit {
    pub door: Arc<Door>,
    pub reader: Reader,
    pub params: Params,
    /// Whether the replica has every write that was acknowledged before the request.
    pub is_current: bool,
    pub is_encrypted: bool,
}

impl Visit {
    pub(super) fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        self.door.service.glance(look)
    }
}

impl FromRequestParts<Arc<Door>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Response> {
        let reader = Reader::from_request_parts(parts, door).await;
        let reader = reader.map_err(|failure| frame::refusal(&failure))?;
        let catch_up =
            tokio::time::timeout(PATIENCE, door.service.read(Freshness::Linearizable, |_| ()));
        Ok(Self {
            is_current: door.service.is_ready() && matches!(catch_up.await, Ok(Ok(_))),
            is_encrypted: Peer::of(parts).is_encrypted,
            params: Params::of(&parts.uri),
            door: door.clone(),
            reader,
        })
    }
}
