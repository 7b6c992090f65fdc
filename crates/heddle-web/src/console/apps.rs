//! The applications: unfinished ones first, and newest first.

use std::cmp::Reverse;

use axum::response::Response;
use heddle_core::AppId;
use heddle_core::model::{AppState, FinalStatus};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{AppBrief, AppFilter, AppUsage, AppView, Page};
use maud::{Markup, html};

use super::frame::Section;
use super::parts::{ago, amount, app_link, badge, number, table, theirs};
use super::search::{self, Search, page_of};
use super::visit::Visit;
use crate::failure::Failure;
use crate::rest::words;

const STATES: [&str; 6] = ["accepted", "running", "finished", "succeeded", "failed", "killed"];

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::APPS, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, actor, params) = (&visit.door.service, &visit.actor, &visit.params);
    let filter = AppFilter {
        queues: Vec::from_iter(params.get("queue").map(String::from)),
        words: Search::of(params)?.0,
        ..AppFilter::default()
    };
    let has_status = |app: &AppBrief| {
        let own = [status(app.state, app.final_status), words::app_state(app.state)];
        params.get("state").is_none_or(|it| own.iter().any(|own| it.eq_ignore_ascii_case(own)))
    };
    let mut found = service.app_briefs(actor, Stale, &filter).await?;
    found.retain(has_status);
    found.sort_by_key(|app| rank(app.state, app.id));
    let is_empty = found.is_empty()
        && service
            .apps(actor, Stale, &AppFilter::default(), Page::first(1), 0)
            .await?
            .items
            .is_empty();

    let (shown, pager) = page_of(params, &found, "application");
    let ids = Some(shown.iter().map(|app| app.id).collect());
    let filter = AppFilter { ids, ..AppFilter::default() };
    let mut shown = service.apps(actor, Stale, &filter, Page::ALL, 0).await?.items;
    shown.sort_by_key(|app| rank(app.state, app.id));
    let choices = html! {
        (search::choice(params, "state", STATES))
        @if let Some(queue) = params.get("queue") { (search::choice(params, "queue", [queue])) }
    };
    let headings = [
        "Application",
        "Name",
        "User",
        "Queue",
        "State",
        "#Containers",
        "#Waiting",
        "Holds",
        "Submitted",
    ];
    Ok(html! {
        h1 { "Applications" }
        div .heading { (search::form(params, "Id, name, user, queue, type or tag", choices)) (pager) }
        @if is_empty {
            p .empty { "No application has been submitted." }
        } @else if found.is_empty() {
            p .empty { "No application matches." }
        } @else {
            (table("Applications", &headings, html! { @for app in &shown { (row(app)) } }))
        }
    })
}

/// An application's place in the list.
fn rank(state: AppState, id: AppId) -> impl Ord {
    (!matches!(state, AppState::Accepted | AppState::Running), Reverse(id))
}

/// An application's state, or for one that its AM has finished, the AM's verdict.
pub(super) fn status(state: AppState, verdict: FinalStatus) -> &'static str {
    match state {
        AppState::Finished if verdict != FinalStatus::Undefined => words::final_status(verdict),
        _ => words::app_state(state),
    }
}

fn row(app: &AppView) -> Markup {
    html! {
        tr data-key=(app.id) {
            th scope="row" { (app_link(app.id)) }
            td .name { (theirs(&app.name)) }
            td .name { (theirs(&app.user)) }
            td { (theirs(&app.queue)) }
            td { (badge(status(app.state, app.final_status))) }
            @if let Some(details) = app.details.as_ref().filter(|_| !app.has_ended()) {
                td .number { (number(details.containers as u64)) }
                td .number .attention[details.waiting_containers > 0] { (number(details.waiting_containers)) }
                td { (amount(&app.resource_types, details.total(AppUsage::held))) }
            } @else {
                td colspan="3" {}
            }
            td { (ago(app.submitted_ms)) }
        }
    }
}
