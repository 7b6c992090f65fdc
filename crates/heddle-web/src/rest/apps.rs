//! Finding and counting applications.

use axum::body::Body;
use axum::extract::{Path, State};
use heddle_core::Refusal;
use heddle_rm::Freshness::Linearizable;
use heddle_rm::views::{AppFilter, AppScope, Page};
use serde_json::{Value, json};

use super::app_report::{OPTIONAL_FIELDS, report};
use super::lists::Shape;
use super::{Answer, At, Json, words};
use crate::access::Authenticated;
use crate::failure::Failure;
use crate::params::Params;
use crate::ration::Place;

/// Each application's reason to wait adds about a kilobyte to a list.
const DIAGNOSED_IN_A_LIST: usize = 100;

/// Oldest first. A limit keeps the newest.
pub(super) async fn list(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
    params: Params,
) -> Answer<Json<Body>> {
    let (filter, left_out) = (filter(&params)?, left_out(&params)?);
    let page = match params.number("limit")? {
        Some(0) => return Err(Refusal::invalid("limit must be at least 1").into()),
        Some(limit) => Page::last(limit),
        None => Page::ALL,
    };
    let listing = door.service.apps(&actor, Linearizable, &filter, page, DIAGNOSED_IN_A_LIST).await;
    let mut apps = listing.map_err(Failure::of_content)?.items;
    apps.sort_by_key(|app| app.id);
    let shape = Shape::Natural { plural: "apps", singular: "app" };
    shape.send(place, apps, move |app| report(&door, &app, &left_out)).await
}

pub(super) async fn one(
    State(door): At,
    Authenticated(actor): Authenticated,
    params: Params,
    Path(id): Path<String>,
) -> Answer {
    let left_out = left_out(&params)?;
    let (_, app) = door.service.app(&actor, Linearizable, id.parse()?).await?;
    Ok(json!({"app": report(&door, &app, &left_out)}).into())
}

pub(super) async fn statistics(
    State(door): At,
    Authenticated(actor): Authenticated,
    params: Params,
) -> Answer {
    let states = words::chosen(&params.list("states"), &words::APP_STATES)?;
    let kind = match params.list("applicationTypes")[..] {
        [] => "*".into(),
        [kind] => kind.to_lowercase(),
        _ => return Err(Refusal::invalid("applicationTypes may name only one type here").into()),
    };
    let kinds = Vec::from_iter((kind != "*").then(|| kind.clone()));
    let filter = AppFilter { kinds, scope: AppScope::Counted, ..AppFilter::default() };
    let found = door.service.app_briefs(&actor, Linearizable, &filter).await?;
    let items = states.iter().map(|state| {
        let count = found.iter().filter(|app| words::app_state(app.state) == *state).count();
        json!({"state": state, "type": kind, "count": count})
    });
    Ok(json!({"appStatInfo": {"statItem": Value::from_iter(items)}}).into())
}

fn left_out(params: &Params) -> Result<Vec<&'static str>, Refusal> {
    match &params.list("deSelects")[..] {
        [] => Ok(Vec::new()),
        given => words::chosen(given, &OPTIONAL_FIELDS),
    }
}

fn filter(params: &Params) -> Result<AppFilter, Refusal> {
    let period = |what: &str| {
        let (begin, end) = (format!("{what}TimeBegin"), format!("{what}TimeEnd"));
        let period = params.number(&begin)?.unwrap_or(0)..=params.number(&end)?.unwrap_or(u64::MAX);
        match period.is_empty() {
            true => Err(Refusal::invalid(format!("{end} is before {begin}"))),
            false => Ok(Some(period)),
        }
    };
    let one = |key| Vec::from_iter(params.get(key).map(String::from));
    let many = |key| Vec::from_iter(params.list(key).into_iter().map(String::from));
    let states = [params.list("states"), params.list("state")].concat();
    let states = words::chosen(&states, &words::APP_STATES)?;
    let statuses = words::chosen(&params.list("finalStatus"), &words::FINAL_STATUSES)?;
    Ok(AppFilter {
        states: Some(AppFilter::states_where(|it| states.contains(&words::app_state(*it)))),
        final_statuses: Some(AppFilter::final_statuses_where(|it| {
            statuses.contains(&words::final_status(*it))
        })),
        users: one("user"),
        queues: one("queue"),
        refuses_unknown_queues: true,
        name: params.get("name").map(String::from),
        kinds: many("applicationTypes"),
        tags: many("applicationTags"),
        submitted_ms: period("started")?,
        ended_ms: period("finished")?,
        ..AppFilter::default()
    })
}
