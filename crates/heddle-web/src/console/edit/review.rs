//! What a change of configuration would do, as `--dry-run` says it. The editor, a way back and a fix
//! all show this before they apply anything.

use heddle_core::config::Source;
use heddle_core::{Allowance, NamedResources, QueueChange, Refusal};
use heddle_rm::Freshness::Stale;
use heddle_rm::trial::Prospect;
use heddle_rm::{ConfigChange, ConfigReport, Proposed, WhatIfReport};
use maud::{Markup, html};
use quick_xml::escape::partial_escape;

use super::difference::{between, difference_table, differences};
use super::findings::findings_table;
use crate::console::act::{Permission, Posted};
use crate::console::parts::{
    app_link, counted, headings, list, memory_apart, number, size, theirs,
};
use crate::console::text::sentence;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::names::partition_name;

/// The rows of the tables of resources and of applications.
const ROWS: usize = 500;

/// A change, and what the validator says of it.
pub(super) struct Review {
    change: ConfigChange,
    pub permission: Permission,
    /// `None` if the visitor may not ask.
    verdict: Option<Result<ConfigReport, Failure>>,
}

impl Review {
    pub(super) async fn of(visit: &Visit, change: ConfigChange) -> Self {
        let permission = visit.may(change.action()).await;
        let mut verdict = None;
        if permission.is_ok() {
            let dry_run = visit.door.service.configure(&visit.actor, change.clone(), true, "");
            verdict = Some(dry_run.await.map_err(Failure::from));
        }
        Self { change, permission, verdict }
    }

    pub(super) fn report(&self) -> Option<&ConfigReport> {
        self.verdict.as_ref()?.as_ref().ok()
    }

    pub(super) fn failure(&self) -> Option<&Failure> {
        self.verdict.as_ref()?.as_ref().err()
    }

    pub(super) fn has_errors(&self) -> bool {
        self.report().is_some_and(|it| !it.errors.is_empty())
    }

    /// Runs the trials too.
    pub(super) async fn sections(&self, visit: &Visit, before: &Source, after: &Source) -> Markup {
        let keys = Vec::from_iter(differences(before, after));
        let mut tried = None;
        if self.report().is_some() && !self.has_errors() {
            let change = Proposed::Configuration(self.change.clone());
            tried = Some(visit.door.service.what_if(&visit.actor, Stale, change).await);
        }
        html! {
            @if let Some(failure) = self.failure() { (refusal("It could not be checked", failure)) }
            @if let Some(report) = self.report().filter(|_| self.has_errors()) {
                section #errors { h2 { "Why it cannot be applied" } (findings_table("Errors", &report.errors)) }
            }
            section #difference { h2 { "The difference" } (difference_table("Difference", &keys)) }
            @if let (Some(report), Some(tried)) = (self.report(), tried) {
                @if !report.warnings.is_empty() {
                    section #warnings {
                        h2 { (counted(report.warnings.len() as u64, "warning")) }
                        (findings_table("Warnings", &report.warnings))
                    }
                }
                section #resources { h2 { "Queues' resources" } (resources(&report.changes)) }
                section #what-if {
                    h2 { "What it would do" }
                    @match tried {
                        Ok((_, report)) => (effects(&report)),
                        // A replica that is too busy for trials has still said that the change is valid.
                        Err(error) => p .empty { "It is valid, but was not tried: " (sentence(&error.to_string())) "." },
                    }
                }
            }
            @if self.verdict.is_none() {
                p .note { "It has not been checked or tried. With " code { "--dry-run" } ", the command does both." }
            }
        }
    }
}

/// Makes a change, and returns the validator's report on it.
pub(super) async fn configure(
    posted: &Posted,
    change: ConfigChange,
    request_id: &str,
) -> Result<ConfigReport, Failure> {
    let service = &posted.visit.door.service;
    let report = service.configure(posted.actor()?, change, false, request_id).await?;
    match report.errors.first() {
        Some(first) => Err(Refusal::invalid(first.to_string().trim_end_matches('.')).into()),
        None => Ok(report),
    }
}

/// Whether `scheduler-conf` is off, because the next refresh from the site's file would undo a change.
pub(super) fn follows_file(visit: &Visit) -> bool {
    !visit.door.setup.web().has_mutable_queues
}

pub(super) fn check_is_mutable(visit: &Visit) -> Result<(), Refusal> {
    let why = "the queues come from `capacity-scheduler.xml`";
    if follows_file(visit) { Err(Refusal::invalid(why)) } else { Ok(()) }
}

/// Stands in for the button where the site's files hold the queues.
pub(super) fn for_the_files(before: &Source, after: &Source, commands: &[String]) -> Markup {
    html! {
        section #files .callout {
            h2 { "Make this change in the site's files" }
            p { "The queues come from " code { "capacity-scheduler.xml" } ", so the next refresh would undo a change that was made here." }
            (properties(before, after))
            p { "Do so on every replica, and then run " code { "yarn rmadmin -refreshQueues" } "." }
            @if !commands.is_empty() {
                details {
                    summary { "From a shell, until the next refresh" }
                    pre .command tabindex="0" { (commands.join("\n")) }
                }
            }
            p .note {
                "With " code { "yarn.scheduler.configuration.store.class" } " set to " code { "memory" }
                ", changes are made here instead."
            }
        }
    }
}

/// The difference, as edits of Hadoop's files.
pub(super) fn properties(before: &Source, after: &Source) -> Markup {
    let files = [
        ("yarn-site.xml", &before.settings, &after.settings),
        ("capacity-scheduler.xml", &before.queues, &after.queues),
    ];
    let property = |key: &str, value: &str| {
        let [key, value] = [key, value].map(partial_escape);
        format!("<property>\n  <name>{key}</name>\n  <value>{value}</value>\n</property>\n")
    };
    html! {
        @for (file, before, after) in files {
            @let (set, unset): (Vec<_>, Vec<_>) = between(before, after).partition(|it| it.after.is_some());
            @if !set.is_empty() {
                p { "In " code { (file) } ", set:" }
                pre .command .properties tabindex="0" { @for it in set { (property(it.key, it.after.unwrap_or_default())) } }
            }
            @if !unset.is_empty() {
                p { "From " code { (file) } ", remove:" }
                pre .command tabindex="0" { @for it in unset { (it.key) "\n" } }
            }
        }
    }
}

pub(super) fn refusal(what: &str, failure: &Failure) -> Markup {
    html! { p .callout .refused role="alert" { b { (what) ": " } (sentence(&failure.message)) "." } }
}

/// The opening of the page that follows a change that failed.
pub(super) fn not_applied(failure: &Failure) -> Markup {
    // A call that lost its leader can have been committed all the same.
    let is_unknown = failure.status.is_server_error();
    refusal(if is_unknown { "It may not have been applied" } else { "It was not applied" }, failure)
}

fn resources(changes: &[QueueChange]) -> Markup {
    let rows = html! {
        @for it in changes.iter().take(ROWS) {
            tr {
                th .name scope="row" { (theirs(&it.queue)) }
                td .name data-label="in" { (partition_name(&it.partition)) }
                td data-label="Guaranteed" { (transition(it, |it| &it.guaranteed)) }
                td data-label="Maximum" { (transition(it, |it| &it.maximum)) }
            }
        }
    };
    html! {
        @if changes.is_empty() {
            p .empty { "No queue's guarantee or maximum changes, on the nodes that the cluster has now." }
        } @else {
            (list("Resources", headings(&["Queue", "Partition", "Guaranteed", "Maximum"]), rows))
            (rest(changes.len().saturating_sub(ROWS), "more change"))
        }
    }
}

fn transition(change: &QueueChange, figure: fn(&Allowance) -> &NamedResources) -> Markup {
    let [before, after] = [&change.before, &change.after].map(|it| it.as_ref().map(figure));
    let memory = memory_apart(&[before, after].map(|it| it.map_or(0, |it| it.memory_mb)));
    let show = |it: &NamedResources| size(it, memory);
    html! {
        @if before != after { (before.map_or("new".into(), show)) " → " }
        (after.map_or("removed".into(), show))
    }
}

fn effects(WhatIfReport { what_if, unlisted }: &WhatIfReport) -> Markup {
    let all = &what_if.effects;
    let rows = html! {
        @for it in all.iter().take(ROWS) {
            tr {
                th scope="row" { (app_link(it.app)) }
                td .name { (theirs(&it.name)) }
                td .name data-label="User" { (theirs(&it.user)) }
                td .name data-label="Queue" { (theirs(&it.queue)) }
                td .name .attention[it.with_change.preempted > it.without_change.preempted] data-label="With the change" { (prospect(it.with_change)) }
                td .name data-label="Without" { @if it.is_changed() { (prospect(it.without_change)) } @else { "the same" } }
            }
        }
    };
    let headings =
        headings(&["Application", "Name", "User", "Queue", "With the change", "Without"]);
    html! {
        @if *unlisted == 0 && !all.iter().any(|it| it.is_changed()) {
            p .empty { "In a trial, it made no difference to any application." }
        } @else {
            @if !all.is_empty() { (list("What if", headings, rows)) }
            (rest(all.len().saturating_sub(ROWS) + unlisted, "more application"))
            p .note { "The figures are containers, in a trial of the scheduler on a copy of the cluster." }
        }
    }
}

fn prospect(Prospect { started, preempted, waiting, loses_master, cause }: Prospect) -> String {
    let master = if loses_master { " with its AM" } else { "" };
    let cause = cause.map(|it| format!(" ({})", it.replace('_', " "))).unwrap_or_default();
    let parts = [
        (started, format!("starts {}", number(started))),
        (preempted, format!("loses {}{master} to preemption", number(preempted))),
        (waiting, format!("waits for {}{cause}", number(waiting))),
    ];
    let parts = Vec::from_iter(parts.into_iter().filter(|(count, _)| *count > 0).map(|it| it.1));
    if parts.is_empty() { "runs on".into() } else { parts.join(", ") }
}

fn rest(count: usize, noun: &str) -> Markup {
    html! { @if count > 0 { p .note { "Not listed: " (counted(count as u64, noun)) "." } } }
}
