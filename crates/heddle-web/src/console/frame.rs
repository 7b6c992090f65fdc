//! What surrounds every page.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use futures::{StreamExt, stream};
use heddle_rm::Status;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::parts::span;
use super::text::sentence;
use super::visit::Visit;
use crate::access::Standing;
use crate::failure::Failure;
use crate::ration::Place;

/// A page may load nothing inline or from another host, in case some text escapes its template.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A part of the console. Those in `ALL` are in the navigation.
/// Longer than any trial and its wait for a turn.
const SLOWEST_PAGE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Section {
    pub name: &'static str,
    pub path: &'static str,
}

impl Section {
    pub(super) const OVERVIEW: Self = Self { name: "Overview", path: "/cluster" };
    pub(super) const QUEUES: Self = Self { name: "Queues", path: "/cluster/scheduler" };
    pub(super) const NODES: Self = Self { name: "Nodes", path: "/cluster/nodes" };
    pub(super) const LABELS: Self = Self { name: "Labels", path: "/cluster/labels" };
    pub(super) const ADVICE: Self = Self { name: "Advice", path: "/cluster/advice" };
    pub(super) const APPS: Self = Self { name: "Applications", path: "/cluster/apps" };
    pub(super) const CONFIGURATION: Self =
        Self { name: "Configuration", path: "/cluster/configuration" };
    const ALL: [Self; 7] = [
        Self::OVERVIEW,
        Self::QUEUES,
        Self::NODES,
        Self::LABELS,
        Self::APPS,
        Self::ADVICE,
        Self::CONFIGURATION,
    ];
}

impl Visit {
    /// A page that keeps itself up to date.
    pub(super) fn page(
        &self,
        section: Section,
        title: Option<&str>,
        content: Result<Markup, Failure>,
    ) -> Response {
        respond(self.framed(section, title, content, true))
    }

    /// A page that is never fetched again, because it holds a form or is costly to make.
    pub(super) fn still_page(
        &self,
        section: Section,
        title: Option<&str>,
        content: Result<Markup, Failure>,
    ) -> Response {
        respond(self.framed(section, title, content, false))
    }

    /// A still page that waits for trials. The browser gets `opening` at once, and `rest` once that
    /// is known.
    pub(super) fn slow_page(
        &self,
        place: Place,
        (section, title): (Section, &str),
        opening: Markup,
        rest: impl Future<Output = Result<Markup, Failure>> + Send + 'static,
    ) -> Response {
        const GAP: &str = "<!-- the rest -->";
        let waiting = html! {
            (opening)
            p #trying .empty role="status" { "Trying it on a copy of the cluster…" }
            (PreEscaped(GAP))
        };
        let (status, page) = self.framed(section, Some(title), Ok(waiting), false);
        let (head, tail) = page.split_once(GAP).expect("the page has its content");
        let (head, tail) = (head.to_owned(), tail.to_owned());
        let rest = async move {
            let failed = |it: Failure| html! { p .callout.refused role="alert" { (sentence(&it.message)) "." } };
            html! { div #tried { (rest.await.unwrap_or_else(failed)) } }.into_string() + &tail
        };
        let pieces = stream::iter([head]).chain(stream::once(rest)).map(Ok::<_, Infallible>);
        respond((status, place.relay(Body::from_stream(pieces), SLOWEST_PAGE, ())))
    }

    /// Without a quorum a page has status 503, since clients choose a ResourceManager by `/cluster`.
    fn framed(
        &self,
        section: Section,
        title: Option<&str>,
        content: Result<Markup, Failure>,
        is_live: bool,
    ) -> (StatusCode, String) {
        let status = self.door.service.status();
        let code = match &content {
            _ if !self.is_current => StatusCode::SERVICE_UNAVAILABLE,
            Ok(_) => StatusCode::OK,
            Err(failure) => failure.status,
        };
        let body = html! {
            a .skip href="#content" { "Skip to the content" }
            header {
                a .brand href="/cluster" { img src="/static/icon.svg" alt=""; "Heddle" }
                nav aria-label="Pages" {
                    @for it in Section::ALL {
                        a href=(it.path) aria-current=[(it == section).then_some("page")] { (it.name) }
                    }
                }
                span #replica data-live { (status.cluster) " · " b { (status.id) } " " (self.role(&status)) }
                (self.signed_in())
                @if is_live { button #pause .scripted type="button" aria-pressed="false" { "Pause" } }
            }
            // These stay in sight however far the page is scrolled.
            aside #signs aria-label="State of this page" {
                div role="alert" {
                    p #lost .banner hidden {
                        b { "Lost contact with " (status.id) "." }
                        " This page is as it was at " (age()) "." (self.other_replicas(&status))
                    }
                    div #quorum data-live { @if !self.is_current { (self.why_outdated(&status)) } }
                }
                p #paused .banner hidden { b { "Paused." } " This page is as it was at " (age()) "." }
            }
            main #content data-live[is_live] tabindex="-1" {
                (self.notice())
                (content.unwrap_or_else(|it| complaint(&it)))
            }
        };
        (code, document(&format!("{} · {}", title.unwrap_or(section.name), status.cluster), body))
    }

    /// A cluster that stands by for a move answers no fresh read, though it has a quorum.
    pub(super) fn has_quorum(&self, status: &Status) -> bool {
        self.is_current || (status.progress.stage.stands_by() && self.door.service.is_ready())
    }

    /// A replica that has lost the others keeps its role in Raft, though that no longer means anything.
    pub(super) fn role(&self, status: &Status) -> String {
        if self.has_quorum(status) {
            status.raft_status.role.to_string()
        } else {
            "no quorum".into()
        }
    }

    fn why_outdated(&self, status: &Status) -> Markup {
        if self.has_quorum(status) {
            let stage = status.progress.stage.sentence().unwrap_or_default();
            return html! { p .banner { b { "Standing by." } " " (sentence(stage)) } };
        }
        html! {
            p .banner {
                b { "No quorum." } " "
                @match status.silence {
                    // A screen reader would otherwise never stop announcing the time.
                    Some(silence) => {
                        "These figures are " span aria-live="off" { (span(0, silence.as_millis() as u64)) } " old: "
                        (status.id) " has heard from no majority since."
                    }
                    None => { (status.id) " has not heard from a leader since it started, so these figures may be old." }
                }
                " Containers run on, but it can change nothing." (self.other_replicas(status))
            }
        }
    }

    fn other_replicas(&self, status: &Status) -> Markup {
        let others =
            Vec::from_iter(self.door.setup.addresses.keys().filter(|id| **id != status.id));
        html! {
            @if !others.is_empty() { " Try" @for id in others { " " (self.replica_link(id)) } "." }
        }
    }

    /// A link to this same page on another replica.
    pub(super) fn replica_link(&self, id: &str) -> Markup {
        let scheme = if self.is_encrypted { "https" } else { "http" };
        // The cookie that holds a visitor's name is for one host.
        let params = match self.standing {
            Standing::Named => self.params.with("user.name", self.actor.user()),
            _ => self.params.clone(),
        };
        html! {
            @match self.door.setup.addresses.get(id) {
                Some(address) => a href={ (scheme) "://" (address) (self.path) (params.query()) } { (id) },
                None => (id),
            }
        }
    }
}

/// Where the script says when the page was last fetched.
fn age() -> Markup {
    html! { span .age aria-live="off" {} }
}

/// The page for a visitor who is to learn nothing of the cluster.
pub(super) fn refusal(failure: &Failure) -> Response {
    let body =
        html! { main { (complaint(failure)) p { a href="/cluster" { "Go to the overview" } } } };
    respond((failure.status, document("Heddle", body)))
}

fn complaint(failure: &Failure) -> Markup {
    html! {
        h1 { (failure.status.canonical_reason().unwrap_or_default()) }
        p .sentence { (sentence(&failure.message)) "." }
    }
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="/static/icon.svg";
                link rel="stylesheet" href="/static/console.css";
                script type="module" src="/static/console.js" {}
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn respond((status, page): (StatusCode, impl IntoResponse)) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        // With `no-referrer` a form would name no origin, and be refused.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, Html(page)).into_response()
}
