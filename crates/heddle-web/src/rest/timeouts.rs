//! An application's timeouts, of which its lifetime is the only kind.

use axum::extract::{Path, State};
use heddle_core::config::Caller;
use heddle_core::request::Request;
use heddle_hadoop::shared;
use heddle_rm::views::AppView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::app_changes::summary;
use super::input::Body;
use super::{Answer, At, words};
use crate::access::Authenticated;

const LIFETIME: &str = "LIFETIME";

pub(super) async fn all(
    State(door): At,
    Authenticated(actor): Authenticated,
    Path(id): Path<String>,
) -> Answer {
    Ok(json!({"timeouts": {"timeout": [lifetime(&summary(&door, &actor, &id).await?)]}}).into())
}

pub(super) async fn one(
    State(door): At,
    Authenticated(actor): Authenticated,
    Path((id, kind)): Path<(String, String)>,
) -> Answer {
    let app = summary(&door, &actor, &id).await?;
    words::chosen(&[kind.trim()], &[LIFETIME])?;
    Ok(json!({"timeout": lifetime(&app)}).into())
}

/// Stock's JSON for this body keeps the root element's name, where most others leave it out.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a timeout with a type and an expiryTime")]
pub(super) enum Change {
    Wrapped { timeout: NewTimeout },
    Bare(NewTimeout),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewTimeout {
    #[serde(rename = "type")]
    kind: String,
    expiry_time: String,
}

pub(super) async fn set(
    State(door): At,
    Authenticated(actor): Authenticated,
    Path(id): Path<String>,
    Body(Change::Wrapped { timeout } | Change::Bare(timeout)): Body<Change>,
) -> Answer {
    words::chosen(&[&timeout.kind], &[LIFETIME])?;
    let ends_ms = shared::deadline(&timeout.expiry_time, door.service.now_ms())?;
    let request = Request::SetDeadline { app: id.parse()?, caller: Caller::default(), ends_ms };
    door.service.write(&actor, request, "").await?;
    // The queue's maximum may have brought the deadline forward.
    Ok(json!({"timeout": lifetime(&summary(&door, &actor, &id).await?)}).into())
}

pub(super) fn lifetime(app: &AppView) -> Value {
    let lifetime = shared::lifetime(app);
    json!({
        "type": LIFETIME,
        "expiryTime": lifetime.expire_time,
        "remainingTimeInSeconds": lifetime.remaining_time,
    })
}
