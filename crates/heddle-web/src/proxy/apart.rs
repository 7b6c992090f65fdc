//! Keeps AMs' pages apart from the console. An AM is any user's code, and a script in the console's
//! origin could read and change whatever its visitor may.
//!
//! So a browser gets those pages from a port that serves nothing else. Tracking URLs and AM filters
//! still name the web port, which sends a browser on, and sandboxes all that it relays itself.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use heddle_core::AppId;

use super::redirect;
use crate::access::{is_forwarded, name_in_cookie};
use crate::params::Params;

/// Without `allow-same-origin`, a page has an origin that it shares with nothing.
const SANDBOX: &str = "sandbox allow-downloads allow-forms allow-modals allow-popups allow-scripts";

/// Marks a request that came to the port of AMs' pages.
#[derive(Clone, Copy)]
pub(crate) struct Apart;

/// Where browsers find the console, and AMs' pages.
pub(super) struct Origins {
    pub scheme: &'static str,
    /// The web port's `host:port`, as the site has it.
    pub web_address: String,
    pub web_port: u16,
    pub pages_port: u16,
    /// The origin of AMs' pages, if the site names one. A `*` in it stands for the application.
    pub pages_url: Option<String>,
}

impl Origins {
    /// The origin for the pages of `app`. `None` if it cannot be told how the visitor would reach it.
    fn of_pages(&self, app: AppId, headers: &HeaderMap) -> Option<String> {
        match &self.pages_url {
            Some(url) => Some(url.replace('*', &app.to_string().replace('_', "-"))),
            None => self.beside(headers, self.web_port, self.pages_port),
        }
    }

    fn of_console(&self, headers: &HeaderMap) -> String {
        let configured = || format!("{}://{}", self.scheme, self.web_address);
        let beside = self.beside(headers, self.pages_port, self.web_port);
        beside.filter(|_| self.pages_url.is_none()).unwrap_or_else(configured)
    }

    /// The origin at port `to` of the host that the visitor named, if they came straight to port
    /// `from`. A gateway or a tunnel may well not lead to another port.
    fn beside(&self, headers: &HeaderMap, from: u16, to: u16) -> Option<String> {
        let named: Authority = host(headers)?.parse().ok()?;
        let port = named.port_u16().unwrap_or(if self.scheme == "https" { 443 } else { 80 });
        (port == from && !is_forwarded(headers))
            .then(|| format!("{}://{}:{to}", self.scheme, named.host()))
    }

    /// The origin of `app`, if each application has its own and the request names another.
    fn if_astray(&self, app: AppId, headers: &HeaderMap) -> Option<String> {
        self.pages_url.as_ref().filter(|url| url.contains('*'))?;
        let own = self.of_pages(app, headers)?;
        (own.split_once("://").map(|(_, it)| it) != host(headers)).then_some(own)
    }
}

fn host(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::HOST)?.to_str().ok()
}

/// Whether a browser is opening a page. A program runs no scripts, and may follow no redirect.
pub(super) fn is_browsing(request: &Request) -> bool {
    request.method() == Method::GET
        && request.headers().contains_key(header::UPGRADE_INSECURE_REQUESTS)
}

fn app_of(request: &Request) -> Option<AppId> {
    super::split(request.uri()).0.parse().ok()
}

fn send_to(origin: &str, request: &Request) -> Response {
    redirect(&format!("{origin}{}", request.uri().path_and_query().map_or("/", |it| it.as_str())))
}

/// Wraps the proxy on the web port. The sandbox does not depend on telling a browser from a program.
pub(super) async fn on_web_port(
    State(origins): State<Arc<Origins>>,
    request: Request,
    next: Next,
) -> Response {
    let app = app_of(&request).filter(|_| is_browsing(&request));
    if let Some(origin) = app.and_then(|app| origins.of_pages(app, request.headers())) {
        // The cookie that holds a visitor's name is for one host, and the site may have named another.
        let params = Params::of(request.uri());
        let name = origins.pages_url.as_ref().and(name_in_cookie(request.headers()));
        return match name.filter(|_| params.get("user.name").is_none()) {
            Some(name) => {
                let (path, query) = (request.uri().path(), request.uri().query());
                let own = query.map(|it| format!("&{it}")).unwrap_or_default();
                redirect(&format!(
                    "{origin}{path}{}{own}",
                    Params::default().link_with("user.name", &name)
                ))
            }
            None => send_to(&origin, &request),
        };
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(SANDBOX));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Wraps the proxy on its own port.
pub(super) async fn on_own_port(
    State(origins): State<Arc<Origins>>,
    request: Request,
    next: Next,
) -> Response {
    match app_of(&request).and_then(|app| origins.if_astray(app, request.headers())) {
        None => next.run(request).await,
        Some(own) if is_browsing(&request) => send_to(&own, &request),
        Some(own) => (StatusCode::FORBIDDEN, format!("these pages are at {own}\n")).into_response(),
    }
}

/// An AM's link to one of the ResourceManager's own pages leads back to the web port.
pub(super) async fn elsewhere(State(origins): State<Arc<Origins>>, request: Request) -> Response {
    match is_browsing(&request) {
        true => send_to(&origins.of_console(request.headers()), &request),
        false => (StatusCode::NOT_FOUND, "this port serves only /proxy/\n").into_response(),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderName;

    use super::*;

    const APP: AppId = AppId { cluster_ms: 1, number: 7 };

    fn origins(pages_url: Option<&str>) -> Origins {
        Origins {
            scheme: "http",
            web_address: "rm1.example:8088".into(),
            web_port: 8088,
            pages_port: 9099,
            pages_url: pages_url.map(String::from),
        }
    }

    fn headers(lines: &[(&'static str, &'static str)]) -> HeaderMap {
        let line =
            |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        lines.iter().map(line).collect()
    }

    #[test]
    fn a_visitor_keeps_their_name_for_the_host() {
        let pages = |host| origins(None).of_pages(APP, &headers(&[("host", host)]));
        assert_eq!(pages("rm1:8088").unwrap(), "http://rm1:9099");
        assert_eq!(pages("[::1]:8088").unwrap(), "http://[::1]:9099");
        assert_eq!(origins(None).of_console(&headers(&[("host", "rm1:9099")])), "http://rm1:8088");
    }

    #[test]
    fn beyond_a_gateway_or_a_tunnel_only_the_site_knows_the_way() {
        let forwarded = [("host", "rm1:8088"), ("x-forwarded-for", "192.0.2.1")];
        for lines in [&forwarded[..], &[("host", "localhost:18088")], &[("host", "gateway")], &[]] {
            let headers = headers(lines);
            assert_eq!(origins(None).of_pages(APP, &headers), None, "{lines:?}");
            let site = origins(Some("https://pages.example"));
            assert_eq!(site.of_pages(APP, &headers).unwrap(), "https://pages.example");
            assert_eq!(site.if_astray(APP, &headers), None);
            assert_eq!(site.of_console(&headers), "http://rm1.example:8088");
        }
    }

    #[test]
    fn a_wildcard_gives_each_application_its_own_origin() {
        let astray =
            |host| origins(Some("http://*.pages:9099")).if_astray(APP, &headers(&[("host", host)]));
        assert_eq!(astray("application-1-0007.pages:9099"), None);
        let own = headers(&[("host", "application-1-0007.pages:9099")]);
        assert_eq!(
            origins(Some("http://*.pages:9099")).of_console(&own),
            "http://rm1.example:8088"
        );
        for other in ["application-1-0008.pages:9099", "rm1:9099"] {
            assert_eq!(astray(other).unwrap(), "http://application-1-0007.pages:9099");
        }
    }
}
