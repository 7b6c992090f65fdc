//! What an application is waiting for, and what is in its way.

use heddle_rm::views::{AppReport, AppView, AskView, CauseView, ExplainedAsk, GangView};
use maud::{Markup, html};

use crate::console::parts::{amount, counted, label, number, search_link};
use crate::console::text::sentence;

/// Any more would push the rest of the page out of sight.
pub(super) const EXPLAINED_ASKS: usize = 5;

pub(super) fn why(report: &AppReport) -> Markup {
    let (app, details) = (&report.app, report.details());
    let unexplained = details.waiting_asks.saturating_sub(EXPLAINED_ASKS);
    html! {
        @if details.waiting_asks > 0 {
            section #why .callout {
                h2 { "Why it is waiting" }
                @for it in &report.explained { (ask(report, it)) }
                @if unexplained > 0 {
                    p .note {
                        "For " (counted(unexplained as u64, "more ask")) ", run "
                        code { "heddle explain " (app.id) } "."
                    }
                }
                p { a .button href={ "/cluster/app/" (app.id) "/fix" } { "Find a fix" } }
            }
        } @else if !details.diagnostics.is_empty() {
            section #why .callout { h2 { "Why it is waiting" } p { (sentence(&details.diagnostics)) } }
        }
    }
}

fn ask(report: &AppReport, ExplainedAsk { ask, causes }: &ExplainedAsk) -> Markup {
    html! {
        h3 {
            @if let Some(container) = ask.increase_of { "For " (container) ", an increase" }
            @else if report.awaits_master { "Its AM" }
            @else { (counted(ask.count.into(), "container")) }
            (size_and_label(&report.app, ask))
        }
        ul { @for it in causes { (cause(it)) } }
    }
}

fn size_and_label(app: &AppView, ask: &AskView) -> String {
    format!(" of {} on {}", amount(&app.resource_types, ask.size), label(&ask.label))
}

fn cause(CauseView { wording, census, .. }: &CauseView) -> Markup {
    let filters = census.filters().filter(|(_, removed)| *removed > 0);
    let filters = Vec::from_iter(filters.map(|(filter, removed)| {
        format!("{} ({})", filter.name().replace('_', " "), number(removed.into()))
    }));
    html! {
        li {
            p { (sentence(&wording.summary)) }
            @if !wording.remedy.is_empty() { p { b { "To free it: " } (sentence(&wording.remedy)) } }
            @if !filters.is_empty() {
                p .note { "Ruled out, of " (counted(census.nodes.into(), "node")) ": " (filters.join(", ")) "." }
            }
        }
    }
}

pub(super) fn gang(app: &AppView, gang: &GangView) -> Markup {
    let listed: u32 = gang.asks.iter().map(|ask| ask.count).sum();
    let unlisted = gang.containers.saturating_sub(listed + gang.unasked);
    html! {
        h2 { "Its gang" }
        dl {
            dt { "Needs" }
            dd { (counted(gang.containers.into(), "container")) " at once" @if gang.same_rack { ", on one rack" } }
            dt { "Has asked for" }
            dd {
                @for ask in &gang.asks { div { (number(ask.count.into())) (size_and_label(app, ask)) } }
                @if unlisted > 0 { div { "and " (number(unlisted.into())) " more" } }
            }
            @if gang.unasked > 0 {
                dt { "Not asked for" } dd { (number(gang.unasked.into())) ", and none is granted until its AM has" }
            }
            dt { "Holds" }
            dd {
                @if gang.held.is_empty() { "no node" } @else { (counted(gang.held_count as u64, "node")) ":" }
                @for node in &gang.held { " " span .id { (search_link("nodes", "q", &node.to_string())) } }
                @if gang.held_count > gang.held.len() { " and others" }
            }
        }
    }
}
