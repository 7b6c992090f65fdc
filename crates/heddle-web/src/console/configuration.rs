//! The configuration: what is doubtful in it, and how it came to be.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use heddle_config::Finding;
use heddle_core::bounds::quote;
use heddle_core::config::Source;
use heddle_core::{ConfigVersion, Refusal};
use heddle_rm::Freshness::Stale;
use maud::{Markup, html};

use super::edit::{EDITOR, LISTED_KEYS, difference_page, differences, findings_table};
use super::frame::Section;
use super::parts::{ago, badge, counted, headings, list, theirs};
use super::visit::Visit;
use crate::failure::Failure;

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::CONFIGURATION, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, actor) = (&visit.door.service, &visit.actor);
    let findings = service.config_warnings(actor).await?;
    let versions = service.config_history(actor, Stale).await?;
    Ok(html! {
        div .heading { h1 { "Configuration" } a .button href=(EDITOR) { "Edit queues" } }
        (warnings(&findings))
        section #history {
            h2 { "History" }
            (history(&versions))
            @if service.status().level < 3 {
                p .note { "Authors, and an applied file's own warnings, are kept from format level 3: see " code { "heddle level raise" } "." }
            }
        }
        p .note { "The rules that give nodes their labels are under " a href=(Section::LABELS.path) { (Section::LABELS.name) } "." }
    })
}

fn warnings(findings: &[Finding]) -> Markup {
    html! {
        section #warnings {
            @if findings.is_empty() {
                h2 { "Warnings" }
                p .empty { "The configuration in force draws no warning on the cluster as it is now." }
            } @else {
                h2 { (counted(findings.len() as u64, "warning")) }
                (findings_table("Warnings", findings))
            }
        }
    }
}

fn history(versions: &[Arc<ConfigVersion>]) -> Markup {
    let rows = html! {
        @for (position, it) in versions.iter().enumerate().rev() {
            tr data-key=(it.version) {
                th scope="row" {
                    a href=(version_address(it.version)) { "Version " (it.version) }
                    @if position + 1 == versions.len() { " " (badge("in force")) }
                }
                td { (ago(it.applied_ms)) }
                td .words { (theirs(&it.author)) }
                td .words { (theirs(&it.summary)) }
                td {
                    @if let Some(before) = position.checked_sub(1) {
                        @let changed = differences(&versions[before].source, &it.source).count();
                        a href=(version_address(it.version)) { (counted(changed as u64, "key")) }
                    }
                }
                td { @if position + 1 < versions.len() { a href=(way_back(it.version)) { "Go back to " (it.version) "…" } } }
            }
        }
    };
    list("History", headings(&["Version", "Applied", "By", "Summary", "Changed", "Way back"]), rows)
}

/// One version: who made it, and all that it changed.
pub(super) async fn version_page(visit: Visit, Path(version): Path<String>) -> Response {
    let content = version_content(&visit, &version).await;
    let title = content.is_ok().then(|| format!("Version {version}"));
    visit.page(Section::CONFIGURATION, title.as_deref(), content)
}

async fn version_content(visit: &Visit, version: &str) -> Result<Markup, Failure> {
    let (service, shown) = (&visit.door.service, kept_version(visit, version).await?);
    let versions = service.config_history(&visit.actor, Stale).await?;
    let before = versions.iter().find(|it| it.version + 1 == shown.version);
    let is_in_force = versions.last().is_some_and(|it| it.version == shown.version);
    let findings = if is_in_force { service.config_warnings(&visit.actor).await? } else { vec![] };

    let nothing = Source::default();
    let keys = Vec::from_iter(differences(before.map_or(&nothing, |it| &it.source), &shown.source));
    let skipped = visit.params.number("from")?.unwrap_or(0).min(keys.len());
    let back_to = if is_in_force { before.map(|it| it.version) } else { Some(shown.version) };
    Ok(html! {
        div .heading {
            h1 { "Version " (shown.version) @if is_in_force { " " (badge("in force")) } }
            @if let Some(version) = back_to { a .button href=(way_back(version)) { "Go back to version " (version) "…" } }
        }
        p .change { (made(&shown)) }
        @if !findings.is_empty() { (warnings(&findings)) }
        section #difference {
            h2 {
                (counted(keys.len() as u64, "key"))
                @match before { Some(it) => { " changed since version " (it.version) }, None => " in all" }
            }
            @if !keys.is_empty() { (difference_page("Difference", &keys, skipped)) }
            @if keys.len() - skipped > LISTED_KEYS {
                p .pager { a #next href=(visit.params.link_with("from", &(skipped + LISTED_KEYS).to_string())) { "The next keys" } }
            }
        }
    })
}

/// The version that a part of an address names.
pub(super) async fn kept_version(visit: &Visit, text: &str) -> Result<Arc<ConfigVersion>, Failure> {
    let unknown =
        |_| Refusal::not_found(format!("there is no configuration version {}", quote(text)));
    let version = text.parse().map_err(unknown)?;
    Ok(visit.door.service.config_version(&visit.actor, Stale, Some(version)).await?.1)
}

/// What made a version, when, and by whom.
pub(super) fn made(version: &ConfigVersion) -> Markup {
    html! {
        (theirs(&version.summary)) ", " (ago(version.applied_ms))
        @if !version.author.is_empty() { ", by " (theirs(&version.author)) } "."
    }
}

pub(super) fn version_address(version: u64) -> String {
    format!("{}/{version}", Section::CONFIGURATION.path)
}

fn way_back(version: u64) -> String {
    format!("{}/restore", version_address(version))
}
