//! Finding and counting applications.

use std::ops::RangeInclusive;

use axum::extract::{self, Path};
use heddle_core::model::{App, AppState};
use heddle_core::{AppId, Refusal, State};
use serde_json::{Value, json};

use super::app_report::{OPTIONAL_FIELDS, Reporter};
use super::output::Items;
use super::{Answer, At, words};
use crate::access::Reader;
use crate::params::Params;

/// Saying why an application waits takes a look at every node.
const DIAGNOSED_IN_A_LIST: usize = 100;

pub(super) async fn list(extract::State(door): At, reader: Reader, params: Params) -> Answer {
    let filter = Filter::of(&params)?;
    let reporter = Reporter { door: &door, reader, left_out: left_out(&params)? };
    let ids = door.read(|state| filter.select(state)).await?;
    let (mut items, mut diagnosed) = (Items::default(), 0);
    door.each(ids, |state, id| {
        let Ok(app) = state.app(id) else { return };
        if app.state() == AppState::Accepted && diagnosed < DIAGNOSED_IN_A_LIST {
            diagnosed += 1;
            items.push(reporter.diagnosed_report(state, app));
        } else {
            items.push(reporter.report(state, app));
        }
    })
    .await;
    Ok(items.listed("apps", "app"))
}

pub(super) async fn one(
    extract::State(door): At,
    reader: Reader,
    params: Params,
    Path(id): Path<String>,
) -> Answer {
    let reporter = Reporter { door: &door, reader, left_out: left_out(&params)? };
    let app = door.read(|state| Ok(reporter.diagnosed_report(state, state.app(id.parse()?)?)));
    Ok(json!({"app": app.await?}).into())
}

pub(super) async fn statistics(extract::State(door): At, _: Reader, params: Params) -> Answer {
    let states = words::chosen(&params.list("states"), &words::APP_STATES)?;
    let kind = match params.list("applicationTypes")[..] {
        [] => "*".into(),
        [kind] => kind.to_lowercase(),
        _ => return Err(Refusal::invalid("applicationTypes may name only one type here").into()),
    };
    let found = door.read(|state| {
        let apps = state.live_apps().chain(state.finished_apps());
        let apps = apps.filter(|app| kind == "*" || app.spec.kind.eq_ignore_ascii_case(&kind));
        Ok(Vec::from_iter(apps.map(words::app_state)))
    });
    let found = found.await?;
    let items = states.iter().map(|state| {
        json!({"state": state, "type": kind, "count": found.iter().filter(|it| *it == state).count()})
    });
    Ok(json!({"appStatInfo": {"statItem": Value::from_iter(items)}}).into())
}

fn left_out(params: &Params) -> Result<Vec<&'static str>, Refusal> {
    match &params.list("deSelects")[..] {
        [] => Ok(Vec::new()),
        given => words::chosen(given, &OPTIONAL_FIELDS),
    }
}

struct Filter<'a> {
    states: Vec<&'static str>,
    final_statuses: Vec<&'static str>,
    user: Option<&'a str>,
    queue: Option<&'a str>,
    name: Option<&'a str>,
    kinds: Vec<&'a str>,
    tags: Vec<&'a str>,
    started: RangeInclusive<u64>,
    finished: RangeInclusive<u64>,
    limit: usize,
}

impl<'a> Filter<'a> {
    fn of(params: &'a Params) -> Result<Self, Refusal> {
        let period = |what: &str| {
            let (begin, end) = (format!("{what}TimeBegin"), format!("{what}TimeEnd"));
            let period =
                params.number(&begin)?.unwrap_or(0)..=params.number(&end)?.unwrap_or(u64::MAX);
            match period.is_empty() {
                true => Err(Refusal::invalid(format!("{end} is before {begin}"))),
                false => Ok(period),
            }
        };
        let states = [params.list("states"), params.list("state")].concat();
        Ok(Self {
            states: words::chosen(&states, &words::APP_STATES)?,
            final_statuses: words::chosen(&params.list("finalStatus"), &words::FINAL_STATUSES)?,
            user: params.get("user"),
            queue: params.get("queue"),
            name: params.get("name"),
            kinds: params.list("applicationTypes"),
            tags: params.list("applicationTags"),
            started: period("started")?,
            finished: period("finished")?,
            limit: match params.number("limit")? {
                Some(0) => return Err(Refusal::invalid("limit must be at least 1")),
                limit => limit.unwrap_or(usize::MAX),
            },
        })
    }

    /// Oldest first. A limit keeps the newest.
    fn select(&self, state: &State) -> Result<Vec<AppId>, Refusal> {
        let top = state.queues().find(self.queue.unwrap_or("root"));
        let top = top.map_err(|refusal| Refusal::invalid(refusal.message))?;
        let apps = state.live_apps().chain(state.finished_apps());
        let apps = apps.filter(|app| app.is_under(&top.path) && self.passes(app));
        let mut ids = Vec::from_iter(apps.map(|app| app.id));
        ids.sort_unstable();
        Ok(ids.split_off(ids.len().saturating_sub(self.limit)))
    }

    fn passes(&self, app: &App) -> bool {
        let names =
            |wanted: &[&str], own: &str| wanted.iter().any(|it| it.eq_ignore_ascii_case(own));
        self.states.contains(&words::app_state(app))
            && self.final_statuses.contains(&words::final_status(app))
            && self.user.is_none_or(|user| app.user() == user)
            && self.name.is_none_or(|name| app.spec.name == name)
            && (self.kinds.is_empty() || names(&self.kinds, &app.spec.kind))
            && (self.tags.is_empty() || app.spec.tags.iter().any(|tag| names(&self.tags, tag)))
            && self.started.contains(&app.submitted_ms)
            && self.finished.contains(&app.ending.as_ref().map_or(0, |ending| ending.at_ms))
    }
}
