//! Under Kerberos, a visitor agrees before another user's pages run where they are logged in.

use axum::http::{HeaderMap, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use heddle_rm::views::AppView;
use maud::{DOCTYPE, html};

use crate::access::cookies;
use crate::params::Params;

/// Stock's name, which scripts know.
pub(super) const APPROVAL: &str = "proxyapproved";
pub(super) const COOKIE_PREFIX: &str = "checked_";
const REMEMBERED_S: u32 = 2 * 3_600;

/// The page that asks, unless the visitor has been asked and has agreed. The parameter alone does not
/// do, since anyone can put it in a link.
pub(super) fn unless_approved(app: &AppView, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
    let params = Params::of(uri);
    let answer = cookies(headers, &name(app)).next().map(|it| it == "true");
    if answer.is_some_and(|has_agreed| has_agreed || params.get(APPROVAL) == Some("true")) {
        return None;
    }
    let page = html! {
        (DOCTYPE)
        title { "Another user's page" }
        h1 { "WARNING: The following page may not be safe!" }
        p { (app.id) " belongs to " (app.user) ". Its pages can run scripts, which can use other applications' pages in your name." }
        p { a href={ (uri.path()) (params.link_with(APPROVAL, "true")) } { "Go on to the page" } }
    };
    let headers =
        [(header::SET_COOKIE, cookie(app, false)), (header::X_FRAME_OPTIONS, "DENY".into())];
    Some((headers, Html(page.into_string())).into_response())
}

/// The value of `Set-Cookie` that says whether the visitor has agreed.
pub(super) fn cookie(app: &AppView, has_agreed: bool) -> String {
    format!("{}={has_agreed}; Path=/proxy/{}; Max-Age={REMEMBERED_S}; HttpOnly", name(app), app.id)
}

fn name(app: &AppView) -> String {
    format!("{COOKIE_PREFIX}{}", app.id)
}
