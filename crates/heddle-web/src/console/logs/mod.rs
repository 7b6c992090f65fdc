//! One container's logs: shown and followed if an agent has them, and otherwise linked to.

mod ending;
mod excerpt;
mod links;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::future::join_all;
use heddle_client::LogPart;
use heddle_client::proto::LogStream;
use heddle_core::bounds::quote;
use heddle_core::config::Workers;
use heddle_core::model::NodeState;
use heddle_core::yarn::LogStatus;
use heddle_core::{AppId, ContainerId, NodeId, Refusal};
use heddle_rm::Freshness;
use heddle_rm::views::{ContainerState, Fate, LogSource};
use maud::{Markup, html};

pub(super) use self::ending::{diagnostics, exit};
use self::excerpt::{Window, blocks};
pub(super) use self::links::LogLinks;
use super::act::command;
use super::frame::Section;
use super::parts::{app_link, badge, counted, number, search_link};
use super::text::sentence;
use super::visit::Visit;
use crate::Routes;
use crate::failure::Failure;
use crate::names::node_state;
use crate::params::Params;

/// Errors come first, since they are what most visitors are after.
const STREAMS: [(&str, LogStream); 2] =
    [("stderr", LogStream::Stderr), ("stdout", LogStream::Stdout)];

pub(super) fn routes() -> Routes {
    Routes::new().route("/cluster/app/{app}/logs/{container}", get(page))
}

struct Shown {
    content: Markup,
    /// Whether the page has the end of a log that may grow.
    is_followed: bool,
    /// Why the agent gave nothing.
    trouble: Option<StatusCode>,
}

async fn page(visit: Visit, Path((app, container)): Path<(String, String)>) -> Response {
    let shown = match show(&visit, &app, &container).await {
        Ok(shown) => shown,
        Err(failure) => return visit.still_page(Section::APPS, None, Err(failure)),
    };
    // A page that is fetched again calls the agent again, so only one that can change is live.
    let page = match shown.is_followed {
        true => visit.page(Section::APPS, Some(&container), Ok(shown.content)),
        false => visit.still_page(Section::APPS, Some(&container), Ok(shown.content)),
    };
    match shown.trouble {
        Some(status) => (status, page).into_response(),
        None => page,
    }
}

async fn show(visit: &Visit, app: &str, container: &str) -> Result<Shown, Failure> {
    let (app, id) = (app.parse::<AppId>()?, container.parse::<ContainerId>()?);
    if id.app() != app {
        return Err(Refusal::not_found(format!("{id} does not belong to {app}")).into());
    }
    let node = visit.params.get("node").map(str::parse::<NodeId>).transpose()?;
    let source = visit.door.service.log_source(&visit.actor, Freshness::Stale, id, node.as_ref());
    let source = source.await?;
    let logs = match source.workers {
        Workers::Agents => from_agent(visit, &source).await?,
        Workers::NodeManagers => {
            Shown { content: elsewhere(visit, &source), is_followed: false, trouble: None }
        }
    };
    Ok(Shown { content: html! { (about(&source)) (logs.content) }, ..logs })
}

fn about(source: &LogSource) -> Markup {
    let at = &source.placement;
    html! {
        h1 .name { "Logs of " (at.container) }
        p #container .name {
            (if source.is_master { "An AM of " } else { "A container of " }) (app_link(at.container.app()))
            " on " span .id { (search_link("nodes", "q", &at.node.to_string())) } " · "
            @match &source.fate {
                Fate::Live(state) => (state_badge(*state)),
                Fate::Failed(failure) => (exit(failure)),
                Fate::Forgotten => (badge("ended")),
            }
        }
    }
}

pub(super) fn state_badge(state: ContainerState) -> Markup {
    badge(match state {
        ContainerState::Granted => "granted",
        ContainerState::Starting => "starting",
        ContainerState::Running => "running",
    })
}

async fn from_agent(visit: &Visit, source: &LogSource) -> Result<Shown, Failure> {
    let (window, chosen) = (Window::of(&visit.params)?, visit.params.get("stream"));
    let streams =
        Vec::from_iter(STREAMS.iter().filter(|it| chosen.is_none_or(|name| it.0 == name)));
    if let (Some(name), true) = (chosen, streams.is_empty()) {
        return Err(Refusal::invalid(format!(
            "stream is {}, and not stdout or stderr",
            quote(name)
        ))
        .into());
    }
    let read = |stream| visit.door.agent_logs.read(&visit.actor, source, window.request(stream));
    let parts = join_all(streams.iter().map(|(_, stream)| read(*stream))).await;
    let is_followed = window == Window::Tail && matches!(source.fate, Fate::Live(_));
    if let [Err(failure)] | [Err(failure), Err(_)] = &parts[..] {
        let (content, trouble) = (unread(source, failure), Some(failure.status));
        return Ok(Shown { content, is_followed, trouble });
    }

    let id = source.placement.container;
    let whole = command(["app", "logs", &id.app().to_string(), "--container", &id.to_string()]);
    let own = visit.params.without("stream").without("from").without("before");
    let content = html! {
        p #following .note {
            @if is_followed { "New output appears as it is written. " }
            @if chosen.is_some() { a href={ (visit.path) (own.query()) } { "Show both streams" } ". " }
            "For all of the output, run " code { (whole) } "."
        }
        @for ((name, _), part) in streams.iter().zip(parts) {
            section id=(name) .log.alone[chosen.is_some()] {
                @match part {
                    Ok(part) => (stream(name, &window.trim(part), window, &own)),
                    Err(failure) => { h2 { (name) } (unread(source, &failure)) }
                }
            }
        }
    };
    Ok(Shown { content, is_followed, trouble: None })
}

fn stream(name: &str, part: &LogPart, window: Window, own: &Params) -> Markup {
    let own = own.with("stream", name);
    let link = |key, offset: u64| own.link_with(key, &offset.to_string());
    let has_more = part.end() < part.log_bytes;
    html! {
        div .heading {
            h2 { (name) }
            p .pager {
                @if !part.data.is_empty() {
                    span {
                        @if part.offset > 0 || has_more { (number(part.offset.saturating_add(1))) "–" (number(part.end())) " of " }
                        (counted(part.log_bytes, "byte"))
                    }
                }
                @if part.offset > 0 {
                    a href=(link("from", 0)) { "Start" }
                    a href=(link("before", part.offset)) { "Earlier" }
                }
                @if has_more { a href=(link("from", part.end())) { "Later" } }
                @if window != Window::Tail { a href=(own.query()) { "End" } }
            }
        }
        @if part.data.is_empty() {
            p .empty { (if part.offset == 0 { "Nothing has been written here." } else { "The log is not that long." }) }
        } @else {
            div .output.from-end[!matches!(window, Window::From(_))] tabindex="0" role="region" aria-label=(name) {
                pre { @for (offset, text) in blocks(part) { span data-key=(offset) { (text) } } }
            }
        }
    }
}

fn unread(source: &LogSource, failure: &Failure) -> Markup {
    let is_unstarted = matches!(source.fate, Fate::Live(state) if state != ContainerState::Running);
    html! {
        @if is_unstarted && failure.status == StatusCode::NOT_FOUND {
            p .empty { "It has not started yet." }
        } @else {
            div .callout.refused {
                p { b { "The log cannot be shown: " } (sentence(&failure.message)) "." }
                (departure(source))
            }
        }
        // The last words of a container whose log is gone are all that is left of it.
        @if let Fate::Failed(failed) = &source.fate && !failed.diagnostics.is_empty() {
            h2 { "Its diagnostics" }
            (diagnostics(&failed.diagnostics))
        }
    }
}

fn departure(source: &LogSource) -> Markup {
    html! {
        @match source.node_state {
            Some(state @ NodeState::Departed(_)) => p { "The node has left the cluster: " (badge(node_state(state))) },
            None => p { "The node left the cluster long ago." },
            Some(_) => {}
        }
    }
}

/// A NodeManager's logs are on its own pages, and then on the site's log server.
fn elsewhere(visit: &Visit, source: &LogSource) -> Markup {
    let (at, aggregation) = (&source.placement, source.aggregation);
    let links = LogLinks::new(&visit.door.setup, &source.user, aggregation);
    let (on_node, aggregated) = (links.on_node(at), links.aggregated(at));
    html! {
        div #elsewhere .callout {
            p {
                @match aggregation {
                    LogStatus::Succeeded => "Its logs have been aggregated.",
                    LogStatus::Disabled => "Only its node has its logs, since the cluster does not aggregate them.",
                    _ => "Its logs are on its node until they have been aggregated.",
                }
            }
            (departure(source))
            @if aggregation != LogStatus::Disabled && aggregated.is_none() {
                p { "The console can link to aggregated logs once " code { "yarn.log.server.url" } " is set." }
            }
            @if on_node.is_some() || aggregation != LogStatus::Disabled {
                p { "To print them, run " code { "yarn logs -applicationId " (at.container.app()) " -containerId " (at.container) } "." }
            }
        }
        p .actions {
            @if let Some(url) = on_node { a .button href=(url) { "Open on its NodeManager" } }
            @if let Some(url) = aggregated { a .button href=(url) { "Open the aggregated logs" } }
        }
    }
}
