//! One request for a page.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Response;
use heddle_rm::{Actor, Freshness};
use maud::{Markup, html};
use tokio::time::timeout;

use super::frame;
use super::text::sentence;
use crate::access::{Standing, may_post, visitor};
use crate::door::Door;
use crate::listener::Peer;
use crate::notices::DONE;
use crate::params::Params;

/// How long a page waits for the leader. An operator needs it most when there is none.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Visit {
    pub door: Arc<Door>,
    pub actor: Actor,
    pub standing: Standing,
    pub params: Params,
    /// Whether the replica has every write that was acknowledged before the request.
    pub is_current: bool,
    pub is_encrypted: bool,
    /// The address of the page, without its query.
    pub path: String,
    /// Whether the visitor is known well enough to change anything, or why not.
    pub may_write: Result<(), String>,
    /// What the visitor has just done, if a change led to this page.
    done: Option<String>,
}

impl Visit {
    pub(super) async fn of(parts: &Parts, door: &Arc<Door>) -> Result<Self, Response> {
        let actor = visitor(parts, door).await.map_err(|failure| frame::refusal(&failure))?;
        let catch_up =
            || timeout(PATIENCE, door.service.cluster_info(&actor, Freshness::Linearizable));
        let is_current = door.service.is_ready() && matches!(catch_up().await, Ok(Ok(_)));
        let params = Params::of(&parts.uri);
        Ok(Self {
            is_current,
            standing: Standing::of(parts, &door.setup),
            is_encrypted: Peer::of(parts).is_encrypted,
            path: parts.uri.path().into(),
            may_write: may_post(parts, &door.setup).map_err(|failure| failure.message),
            done: params.get(DONE).and_then(|id| door.notices.find(id, actor.user())),
            params: params.without(DONE),
            door: door.clone(),
            actor,
        })
    }

    pub(super) fn notice(&self) -> Markup {
        html! { @if let Some(text) = &self.done { p #done .callout.done role="status" { (sentence(text)) } } }
    }
}

impl FromRequestParts<Arc<Door>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Response> {
        Self::of(parts, door).await
    }
}
