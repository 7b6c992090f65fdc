//! `/metrics`, for Prometheus. `docs/monitoring.md` lists them.

mod advice;
mod exposition;
mod replica;
mod scheduling;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use heddle_rm::{Actor, Freshness};

use crate::door::Door;
use crate::failure::Failure;
use crate::ration::Place;

/// How long a scrape waits for fresh scaling advice.
const ADVICE_WAIT: Duration = Duration::from_millis(200);

pub(crate) async fn scrape(
    State(door): State<Arc<Door>>,
    place: Place,
) -> Result<impl IntoResponse, Failure> {
    let body = place.stream(|mut sink| async move {
        let info = door.service.cluster_info(&Actor::ANONYMOUS, Freshness::Stale).await?;
        sink.extend(replica::lines(&door, info)).await?;
        // The figures of a replica that is cut off would pass for current ones.
        if door.service.is_ready() {
            let metrics = door.service.metrics(&Actor::ANONYMOUS).await?;
            sink.extend(scheduling::lines(&metrics)).await?;
            if let Some((advice, age)) =
                door.service.latest_scaling_advice(&Actor::ANONYMOUS, ADVICE_WAIT).await?
            {
                sink.extend(advice::lines(&advice, age)).await?;
            }
            let tallies = door.service.timeline_tallies(&Actor::ANONYMOUS).await?;
            sink.extend(timeline::lines(&tallies)).await?;
        }
        Ok(sink)
    });
    Ok(([(header::CONTENT_TYPE, exposition::CONTENT_TYPE)], body.await?))
}
