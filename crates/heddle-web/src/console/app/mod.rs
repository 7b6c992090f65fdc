//! One application. Why it is waiting, or why it failed, comes first.

mod containers;
mod waiting;

use axum::extract::Path;
use axum::response::Response;
use heddle_core::yarn::LogStatus;
use heddle_core::{AppId, Resources};
use heddle_rm::Freshness;
use heddle_rm::views::{AppReport, AppView, Headroom};
use maud::{Markup, html};

use self::containers::Containers;
use super::apps::status;
use super::frame::Section;
use super::logs::diagnostics;
use super::parts::{
    ago, amount, badge, counted, headings, label, list, number, partition_link, search_link, span,
    theirs,
};
use super::visit::Visit;
use crate::failure::Failure;

pub(super) async fn page(visit: Visit, Path(id): Path<String>) -> Response {
    let content = async { content(&visit, id.parse()?).await }.await;
    visit.page(Section::APPS, content.is_ok().then_some(&id), content)
}

async fn content(visit: &Visit, id: AppId) -> Result<Markup, Failure> {
    let service = &visit.door.service;
    let (_, report) =
        service.app_report(&visit.actor, Freshness::Stale, id, waiting::EXPLAINED_ASKS).await?;
    let (app, ending) = (&report.app, &report.details().diagnostics);
    let containers = Containers::of(visit, &report);
    let live = if app.has_ended() { None } else { Some(containers.live().await?) };
    Ok(html! {
        div #application .heading {
            h1 .name {
                @if app.name.is_empty() { (app.id) } @else { (theirs(&app.name)) }
                " " (badge(status(app.state, app.final_status)))
            }
            (actions(visit, app))
        }
        @if !app.has_ended() {
            (waiting::why(&report))
        } @else if !ending.is_empty() {
            section #ending { h2 { "How it ended" } (diagnostics(ending)) }
        }
        @if let Some(gang) = &report.gang { section #gang { (waiting::gang(app, gang)) } }
        @if report.failures.count() > 0 { section #failures { (containers.failed()) } }
        div #about .columns {
            section { h2 { "About" } (facts(&report)) }
            @if let Some(it) = &report.headroom { section { h2 { "Headroom" } (headroom(&report, it)) } }
        }
        section #attempts { (containers.attempts()) }
        @if let Some(live) = live { section #containers { (live) } }
    })
}

/// Each change has a page of its own, which tells a visitor who may not make it why not.
fn actions(visit: &Visit, app: &AppView) -> Markup {
    let changes = [("move", "Move"), ("priority", "Set priority"), ("kill", "Kill")];
    html! {
        p .actions {
            @if let Some(url) = visit.door.tracking_url(app) { a #tracking .button href=(url) { "Open its own pages" } }
            @if !app.has_ended() {
                @for (page, words) in changes {
                    a .button data-key=(page) href={ "/cluster/app/" (app.id) "/" (page) } { (words) }
                }
            }
        }
    }
}

fn facts(report: &AppReport) -> Markup {
    let (app, details) = (&report.app, report.details());
    let types = &app.resource_types;
    let lost = details.preempted.tasks + details.preempted.masters;
    let reserved = details.total(|it| it.reserved);
    html! {
        dl {
            dt { "Id" } dd .id { (app.id) }
            dt { "User" } dd { (search_link("apps", "user", &app.user)) }
            dt { "Queue" } dd { (search_link("apps", "queue", &app.queue)) ", at priority " (app.priority) }
            @if !app.kind.is_empty() { dt { "Type" } dd { (search_link("apps", "type", &app.kind)) } }
            @if !app.tags.is_empty() {
                dt { "Tags" } dd { @for tag in &app.tags { span .tag { (search_link("apps", "tag", tag)) } " " } }
            }
            @if let Some(own) = &app.label { dt { "Label" } dd { (label(own)) } }
            dt { "AM" }
            dd {
                @match &app.master {
                    Some((size, on)) => { (amount(types, *size)) " on " (label(on)) }
                    None => "unmanaged",
                }
            }
            @if report.has_had_gang { dt { "Gang" } dd { "granted all at once" } }
            dt { "Submitted" } dd { (ago(app.submitted_ms)) }
            @match app.ended_ms {
                Some(at_ms) => { dt { "Ended" } dd { (ago(at_ms)) ", after " (span(app.submitted_ms, at_ms)) } }
                None => {
                    dt { "Progress" } dd { (app.progress_percent) "%" }
                    dt { "Allocated" } dd { (amount(types, details.total(|it| it.allocated))) }
                    @if !reserved.is_zero() {
                        dt { "Reserved" } dd { (amount(types, reserved)) ", kept for containers that do not fit yet" }
                    }
                }
            }
            dt { "Has used" } dd { (resource_seconds(app, details.resource_seconds)) }
            @if lost > 0 {
                dt { "Preempted" }
                dd { (counted(lost, "container")) ", after " (resource_seconds(app, details.preempted.resource_seconds())) }
            }
            @if let Some(word) = aggregation(details.log_status) { dt { "Log aggregation" } dd { (badge(word)) } }
        }
    }
}

fn aggregation(status: LogStatus) -> Option<&'static str> {
    Some(match status {
        LogStatus::Disabled => return None,
        LogStatus::NotStarted => "not started",
        LogStatus::Running => "running",
        LogStatus::RunningWithFailure => "running with a failure",
        LogStatus::Succeeded => "succeeded",
        LogStatus::Failed => "failed",
        LogStatus::TimedOut => "timed out",
    })
}

fn resource_seconds(app: &AppView, seconds: Resources) -> Markup {
    let seconds = app.resource_types.name(seconds);
    html! {
        (counted(seconds.memory_mb, "MB-second")) ", " (counted(seconds.vcores, "vcore-second"))
        @for (name, amount) in &seconds.named { ", " (counted(*amount, &format!("{name}-second"))) }
    }
}

fn headroom(report: &AppReport, Headroom { outlook, partitions }: &Headroom) -> Markup {
    let (types, usage) = (&report.app.resource_types, &report.details().usage);
    let rows = html! {
        @for it in partitions {
            @let own = usage.get(&it.partition).copied().unwrap_or_default();
            tr {
                th .title scope="row" { (partition_link(&it.partition)) }
                td data-label="Allocated" {
                    (amount(types, own.allocated))
                    @if !own.reserved.is_zero() { small .below { "and " (amount(types, own.reserved)) " reserved" } }
                }
                td data-label="Could add" { (amount(types, it.could_add)) }
                td .number data-label="Active nodes" { (number(it.active_nodes.into())) }
            }
        }
    };
    html! {
        @if !partitions.is_empty() {
            (list("Headroom", headings(&["Partition", "Allocated", "Could add", "#Active nodes"]), rows))
        }
        p .note {
            "The one figure that its AM is given is " (amount(types, outlook.headroom)) ", with "
            (counted(outlook.node_count.into(), "node")) "."
        }
    }
}
