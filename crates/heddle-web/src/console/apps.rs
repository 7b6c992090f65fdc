//! The applications. Unless they are sorted, unfinished ones come first, and the newest of those.

use std::cmp::Reverse;

use axum::response::Response;
use heddle_core::RefusalKind;
use heddle_core::model::{AppState, FinalStatus};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{AppBrief, AppFilter, AppView, Page};
use heddle_rm::{Error, wall_ms};
use maud::{Markup, html};

use super::filter::{Alias, Filter};
use super::frame::Section;
use super::order::{By, Order, Sort};
use super::parts::{ago, amount, app_link, badge, counted, list, number, theirs};
use super::search::page_of;
use super::visit::Visit;
use crate::failure::Failure;
use crate::rest::words;

const ALIASES: [Alias; 1] = [(("state", "succeeded"), ("outcome", "succeeded"))];
const OUTCOMES: [FinalStatus; 3] =
    [FinalStatus::Succeeded, FinalStatus::Failed, FinalStatus::Killed];

static SORTS: [Sort<AppBrief>; 8] = [
    Sort { name: "name", heading: "Name", by: By::Text(|it| it.name.clone()) },
    Sort { name: "user", heading: "User", by: By::Text(|it| it.user.to_string()) },
    Sort { name: "queue", heading: "Queue", by: By::Text(|it| it.queue.to_string()) },
    Sort {
        name: "state",
        heading: "State",
        by: By::Text(|it| {
            [words::app_state(it.state), words::final_status(it.final_status)].concat()
        }),
    },
    Sort { name: "containers", heading: "Containers", by: By::Number(|it| it.containers) },
    Sort { name: "waiting", heading: "Waiting", by: By::Number(|it| it.waiting_containers) },
    Sort { name: "memory", heading: "Holds", by: By::Number(|it| it.allocated_mb) },
    Sort { name: "submitted", heading: "Submitted", by: By::Number(|it| it.submitted_ms) },
];

const HEADINGS: [&str; 9] = [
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

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::APPS, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, actor) = (&visit.door.service, &visit.actor);
    let mut filter = Filter::of(&visit.params, &ALIASES)?;
    let wanted = wanted(visit, &mut filter).await?;
    let only_waiting = filter.flag("waiting", "waiting for containers");
    let order = Order::of(&mut filter, &SORTS, "Unfinished first");

    let mut found = find(visit, &mut filter, &wanted).await?;
    let restricted = found.iter().filter(|app| app.is_restricted).count();
    found.retain(|app| !only_waiting || app.waiting_containers > 0);
    let sums = sums(&found, restricted);
    found.sort_by_key(|app| {
        (!matches!(app.state, AppState::Accepted | AppState::Running), Reverse(app.id))
    });
    let found = order.arrange(found.iter().map(|app| (order.key(app), app.id)).collect());

    let (ids, pager) = page_of(&filter.params, &found, "application");
    let on_page = AppFilter { ids: Some(ids.to_vec()), ..AppFilter::default() };
    let mut shown = service.apps(actor, Stale, &on_page, Page::first(ids.len()), 0).await?.items;
    shown.sort_by_cached_key(|app| ids.iter().position(|id| *id == app.id));
    let headings = html! { @for it in HEADINGS { (order.heading(&filter, it)) } };
    let misses_failures = wanted.states.is_some_and(|states| {
        states.contains(&AppState::Failed) && !states.contains(&AppState::Finished)
    });
    Ok(html! {
        h1 { "Applications" }
        (filter.form(Section::APPS.path))
        @if misses_failures {
            p #verdicts .note {
                "An application whose AM reported a failure is in the state “finished”. "
                a href=(filter.params.without("state").without("page").link_with("outcome", "failed")) { "List every failure" } "."
            }
        }
        @if filter.refusal().is_none() {
            div #found .heading { (pager) (sums) }
            @if !found.is_empty() {
                (list("Applications", headings, html! { @for app in &shown { (row(&filter, app)) } }))
            } @else if filter.applied().pairs().next().is_some() {
                p .empty { "No application matches." }
            } @else {
                p .empty { "No application has been submitted." }
            }
        }
    })
}

/// The service's own filter, which the CLI and the REST API use too.
async fn wanted(visit: &Visit, filter: &mut Filter) -> Result<AppFilter, Failure> {
    let (_, partitions) = visit.door.service.partitions(&visit.actor, Stale).await?;
    let states = AppFilter::states_where(|_| true);
    Ok(AppFilter {
        words: filter.words("Id, name or any word"),
        users: filter.names("user", "User"),
        queues: filter.names("queue", "Queue"),
        refuses_unknown_queues: true,
        partitions: filter.partitions(&partitions),
        kinds: filter.names("type", "Type"),
        tags: filter.names("tag", "Tag"),
        submitted_ms: Some(filter.period("Submitted since", "Submitted until", wall_ms())),
        states: filter.any_of("state", "State", &states, words::app_state),
        final_statuses: filter.any_of("outcome", "Outcome", &OUTCOMES, words::final_status),
        ..AppFilter::default()
    })
}

async fn find(
    visit: &Visit,
    filter: &mut Filter,
    wanted: &AppFilter,
) -> Result<Vec<AppBrief>, Failure> {
    if filter.refusal().is_some() {
        return Ok(Vec::new());
    }
    match visit.door.service.app_briefs(&visit.actor, Stale, wanted).await {
        // Only an unknown or ambiguous queue is refused in these ways.
        Err(Error::Refused(it))
            if matches!(it.kind, RefusalKind::NotFound | RefusalKind::Invalid) =>
        {
            filter.refuse("queue", it.message);
            Ok(Vec::new())
        }
        found => Ok(found?),
    }
}

fn sums(found: &[AppBrief], restricted: usize) -> Markup {
    let held = found.iter().map(|app| app.containers).sum();
    let waiting = found.iter().map(|app| app.waiting_containers).sum();
    html! {
        p #sums {
            (counted(held, "container")) ", and " (number(waiting)) " waiting"
            @if restricted > 0 { ", without those of " (counted(restricted as u64, "application")) " that you may not view" }
        }
    }
}

/// An application's state, or for one that its AM has finished, the AM's verdict.
pub(super) fn status(state: AppState, verdict: FinalStatus) -> &'static str {
    match state {
        AppState::Finished if verdict != FinalStatus::Undefined => words::final_status(verdict),
        _ => words::app_state(state),
    }
}

fn row(filter: &Filter, app: &AppView) -> Markup {
    let (state, status) = (words::app_state(app.state), status(app.state, app.final_status));
    html! {
        tr data-key=(app.id) {
            th scope="row" { (app_link(app.id)) }
            td .name .title { span .clamped title=(app.name) { (theirs(&app.name)) } }
            td .name data-label="User" { a .clamped href=(filter.link("user", &app.user)) { (theirs(&app.user)) } }
            td .name data-label="Queue" { a .clamped href=(filter.link("queue", &app.queue)) { (theirs(&app.queue)) } }
            td .state { (badge(state)) @if status != state { " " (badge(status)) } }
            @if let Some(details) = app.details.as_ref().filter(|_| !app.has_ended()) {
                @let reserved = details.total(|it| it.reserved);
                td .number data-label="Containers" { (number(details.containers as u64)) }
                td .number .attention[details.waiting_containers > 0] data-label="Waiting" { (number(details.waiting_containers)) }
                td data-label="Holds" {
                    (amount(&app.resource_types, details.total(|it| it.allocated)))
                    @if !reserved.is_zero() { small .below { "and has reserved " (amount(&app.resource_types, reserved)) } }
                }
            } @else {
                td colspan="3" {}
            }
            td data-label="Submitted" { (ago(app.submitted_ms)) }
        }
    }
}
