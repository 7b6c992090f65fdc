//! An application's attempts, and its failed and live containers, each with a link to its logs.

use heddle_rm::views::{
    AppReport, AttemptView, ContainerFilter, ContainerState, FailureView, Page, Placement,
};
use heddle_rm::{Freshness, wall_ms};
use maud::{Markup, html};

use crate::console::logs::{LogLinks, diagnostics, exit, state_badge};
use crate::console::parts::{
    ago, amount, badge, counted, headings, list, partition_link, search_link, span,
};
use crate::console::search::rows_of;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::rest::words;

pub(super) struct Containers<'a> {
    visit: &'a Visit,
    report: &'a AppReport,
    links: LogLinks<'a>,
}

impl<'a> Containers<'a> {
    pub(super) fn of(visit: &'a Visit, report: &'a AppReport) -> Self {
        let links = LogLinks::new(&visit.door.setup, &report.app.user, report.details().log_status);
        Self { visit, report, links }
    }

    pub(super) fn failed(&self) -> Markup {
        let failures = &self.report.failures;
        html! {
            div .heading {
                h2 { "Failed containers" }
                p .pager { (counted(failures.count(), "container")) ", earliest first" }
            }
            ul aria-label="Failed containers" {
                @for it in &failures.first { (self.failure(it)) }
                @if failures.omitted > 0 {
                    li #omitted .note { "Between these, " (counted(failures.omitted, "more container")) " failed." }
                }
                @for it in &failures.latest { (self.failure(it)) }
            }
        }
    }

    fn failure(&self, failure: &FailureView) -> Markup {
        let at = &failure.placement;
        // An AM's diagnostics are part of those of the attempt that it ended.
        let attempt = self.report.attempt(at.container.attempt).ok();
        let is_told = failure.is_master && attempt.is_some_and(|it| !it.diagnostics.is_empty());
        html! {
            li data-key=(at.container) {
                p {
                    span .id { (at.container) }
                    @if failure.is_master { " " (badge("AM")) }
                    " on " (node(at)) " · " (self.logs(at))
                }
                p {
                    (exit(failure))
                    @if is_told { ", which ended " a href="#attempts" { "attempt " (at.container.attempt.number) } }
                }
                @if !is_told { (diagnostics(&failure.diagnostics)) }
            }
        }
    }

    pub(super) fn attempts(&self) -> Markup {
        let columns = ["Attempt", "State", "Started", "Lasted", "AM's node", "Diagnostics"];
        html! {
            h2 { "Attempts" }
            (list("Attempts", headings(&columns), html! {
                @for it in self.report.attempts.iter().rev() { (self.attempt(it)) }
            }))
        }
    }

    fn attempt(&self, attempt: &AttemptView) -> Markup {
        let app = &self.report.app;
        // The attempt that ends with its application has the same diagnostics.
        let is_told =
            attempt.id == app.attempt && app.has_ended() && attempt.finished_ms == app.ended_ms;
        html! {
            tr data-key=(attempt.id) {
                th scope="row" data-label="Attempt" { (attempt.id.number) }
                td .state { (badge(words::attempt_state(attempt.state))) }
                td data-label="Started" { (ago(attempt.started_ms)) }
                td data-label="Lasted" { (span(attempt.started_ms, attempt.finished_ms.unwrap_or_else(wall_ms))) }
                td .node data-label="AM" { @if let Some(at) = &attempt.master { (node(at)) " · " (self.logs(at)) } }
                td .wide {
                    @if !is_told { (diagnostics(&attempt.diagnostics)) }
                    @else if !attempt.diagnostics.is_empty() { a href="#ending" { "See how it ended" } }
                }
            }
        }
    }

    pub(super) async fn live(&self) -> Result<Markup, Failure> {
        let Self { visit, report, .. } = self;
        let (app, count) = (&report.app, report.details().containers);
        let (rows, pager) = rows_of(&visit.params, count, "container");
        let (filter, page) = (ContainerFilter::OfApp(app.id), Page::first(rows.len()));
        let shown =
            visit.door.service.containers(&visit.actor, Freshness::Stale, filter, page, rows.start);
        let rows = html! {
            @for it in shown.await?.items {
                @let at = Placement { container: it.grant.id, node: it.grant.node, address: it.address };
                tr data-key=(at.container) {
                    th scope="row" { span .id { (at.container) } @if it.is_master { " " (badge("AM")) } }
                    td .state { (state_badge(it.state)) }
                    td .node data-label="Node" { (node(&at)) @if it.state != ContainerState::Granted { " · " (self.logs(&at)) } }
                    td data-label="Partition" { (partition_link(&it.grant.partition)) }
                    td data-label="Size" { (amount(&app.resource_types, it.grant.size)) }
                    td data-label="Granted" { (ago(it.granted_ms)) }
                }
            }
        };
        Ok(html! {
            div .heading { h2 { "Containers" } @if count > 0 { (pager) } }
            @if count == 0 {
                p .empty { "It holds no container." }
            } @else {
                (list("Containers", headings(&["Container", "State", "Node", "Partition", "Size", "Granted"]), rows))
            }
        })
    }

    fn logs(&self, at: &Placement) -> Markup {
        html! { a .logs href=(self.links.best(at)) aria-label={ "logs of " (at.container) } { "logs" } }
    }
}

fn node(at: &Placement) -> Markup {
    html! { span .id { (search_link("nodes", "q", &at.node.to_string())) } }
}
