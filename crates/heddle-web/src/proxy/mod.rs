//! `/proxy/<application>/`: an AM's own pages, which it serves only to the ResourceManager's hosts.

mod apart;
mod client;
mod reach;
mod upstream;
mod warning;

use std::collections::HashMap;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{any, get};
use axum::{BoxError, Extension, Router};
use heddle_core::model::AppState;
use heddle_core::{AppId, Name};
use heddle_hadoop::Site;
use heddle_rm::views::AppView;
use heddle_rm::{Actor, Error, Freshness};
use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::apart::Apart;
use self::apart::{Origins, is_browsing};
use self::client::{ANSWER_TIMEOUT, MasterClient};
use self::reach::{MasterHost, Reach, Replica, is_on_this_machine};
use self::upstream::Upstream;
use crate::access::{COOKIE, VIA_PROXY, visitor};
use crate::door::Door;
use crate::listener::Peer;
use crate::ration::{Place, rationed};
use crate::rest::words;
use crate::spnego::TOKEN_PARAMETER;

/// Requests in flight: in all, and for the applications of one user, whose AMs may never answer.
const REQUESTS: usize = 256;
const REQUESTS_PER_OWNER: usize = 64;

/// No cookie and no credential of the visitor's reaches an AM, which is any user's code.
const PASSED_ON: [HeaderName; 6] = [
    header::ACCEPT,
    header::ACCEPT_CHARSET,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_TYPE,
    header::USER_AGENT,
];
/// Those after the first four would have a browser send its ticket, or would reach beyond the AM's
/// own pages, to the whole origin or host.
const HELD_BACK: [&str; 11] = [
    "connection",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "www-authenticate",
    "service-worker-allowed",
    "alt-svc",
    "clear-site-data",
    "nel",
    "report-to",
    "strict-transport-security",
];

type Failure = (StatusCode, String);

struct Proxy {
    door: Arc<Door>,
    replica: Replica,
    /// The address of the HTTP port, unless that listens on all.
    own_address: Option<IpAddr>,
    /// The places of each user whose applications have a request in flight.
    owners: Mutex<HashMap<Name, Weak<Semaphore>>>,
}

/// The proxy's routes on the web port, and all routes of the port of AMs' pages.
pub(crate) fn routes(
    door: &Arc<Door>,
    site: &Site,
    web: SocketAddr,
    pages: SocketAddr,
) -> [Router; 2] {
    let origins = Arc::new(Origins {
        scheme: door.setup.scheme(),
        web_address: site.addresses().web.clone(),
        web_port: web.port(),
        pages_port: pages.port(),
        pages_url: site.files().am_pages_url.clone(),
    });
    let proxy = Proxy {
        door: door.clone(),
        replica: Replica { listening: door.setup.listening.clone(), is_here: is_on_this_machine },
        own_address: Some(web.ip()).filter(|address| !address.is_unspecified()),
        owners: Mutex::default(),
    };
    let routes = Router::new()
        .route("/proxy/redirect/{*rest}", get(come_back))
        .route("/proxy/{*rest}", get(visit).put(visit));
    let routes = rationed(routes, REQUESTS).with_state(Arc::new(proxy));
    [
        routes.clone().route_layer(from_fn_with_state(origins.clone(), apart::on_web_port)),
        routes
            .route_layer(from_fn_with_state(origins.clone(), apart::on_own_port))
            .fallback_service(any(apart::elsewhere).with_state(origins)),
    ]
}

/// The application's id in an address of the proxy, and the path below it.
fn split(uri: &Uri) -> (&str, &str) {
    let rest = uri.path().trim_start_matches("/proxy/");
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

/// Where an AM sends a visitor who came to it directly.
async fn come_back(uri: Uri) -> Response {
    let whole = uri.path_and_query().map_or("", |whole| whole.as_str());
    redirect(&whole.replacen("/redirect", "", 1))
}

async fn visit(
    State(proxy): State<Arc<Proxy>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    apart: Option<Extension<Apart>>,
    place: Place,
    request: Request,
) -> Result<Response, Failure> {
    // An AM's scripts must not share an origin with pages to which a browser shows its certificate.
    let setup = &proxy.door.setup;
    if peer.is_encrypted && setup.scheme() == "http" {
        return Err(failed(StatusCode::FORBIDDEN)("the proxy serves plain HTTP only"));
    }
    if peer.identity.is_some() {
        return Err(failed(StatusCode::FORBIDDEN)(
            "the proxy serves no visitor who shows a certificate",
        ));
    }
    if has_been_proxied(request.headers()) {
        return Err(failed(StatusCode::LOOP_DETECTED)("the AM's URL leads back to the proxy"));
    }
    // A worker would stay in the browser, and in the origin, after its AM has gone.
    if request.headers().contains_key("service-worker") {
        return Err(failed(StatusCode::FORBIDDEN)("the proxy serves no service worker"));
    }
    let (parts, body) = request.into_parts();
    let actor = visitor(&parts, &proxy.door).await.map_err(|it| failed(it.status)(it.message))?;
    let request = Request::from_parts(parts, body);
    let (id, path) = split(request.uri());
    let id: AppId = id.parse().map_err(failed(StatusCode::BAD_REQUEST))?;
    let (_, app) =
        proxy.door.service.app(&actor, Freshness::Linearizable, id).await.map_err(not_read)?;

    let has_pages = matches!(app.state, AppState::Running | AppState::Finished)
        && !["", "N/A"].contains(&app.tracking_url.as_str());
    if !has_pages {
        return Ok(without_pages(app, apart.is_some()));
    }
    let must_agree = setup.has_kerberos() && actor.user() != app.user && is_browsing(&request);
    if must_agree
        && let Some(page) = warning::unless_approved(&app, request.uri(), request.headers())
    {
        return Ok(page);
    }
    let upstream = Upstream::new(id, &app.tracking_url, setup.scheme());
    let (upstream, query) =
        (upstream.map_err(failed(StatusCode::BAD_GATEWAY))?, passed_on(request.uri()));
    let target = upstream.page(path, query.as_deref()).map_err(failed(StatusCode::BAD_REQUEST))?;
    let onward = redirect(&upstream.location(path, query.as_deref()));
    if app.has_ended() {
        return Ok(onward);
    }

    let owners_place = proxy.place_for(&app.user).ok_or_else(|| {
        let why =
            "the applications of this user have too many requests in flight: try again shortly";
        failed(StatusCode::SERVICE_UNAVAILABLE)(why)
    })?;
    let Some(client) = proxy.client_for(&actor, &app, &upstream, &target).await? else {
        return Ok(onward);
    };
    let answer = fetch(&client, &upstream, target, request).await.map_err(unreachable(id))?;
    let agreed = must_agree.then(|| (header::SET_COOKIE, warning::cookie(&app, true)));
    Ok((AppendHeaders(agreed), answer.map(|body| place.relay(body, ANSWER_TIMEOUT, owners_place)))
        .into_response())
}

/// A visitor's query, without the token with which they may have logged in.
fn passed_on(uri: &Uri) -> Option<String> {
    let is_ours = |pair: &str| {
        form_urlencoded::parse(pair.as_bytes())
            .any(|(name, _)| name == TOKEN_PARAMETER || name == warning::APPROVAL)
    };
    let pairs = Vec::from_iter(uri.query()?.split('&').filter(|pair| !is_ours(pair)));
    (!pairs.is_empty()).then(|| pairs.join("&"))
}

fn has_been_proxied(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::VIA).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|hop| hop.trim() == VIA_PROXY)
}

/// The application's page in the console stands in, or a text for one that has yet to end. The text
/// is kept from the origin in which other AMs' scripts could read it.
fn without_pages(app: AppView, is_apart: bool) -> Response {
    let (id, state) = (app.id, words::app_state(app.state));
    if app.has_ended() || is_apart {
        return redirect(&format!("/cluster/app/{id}"));
    }
    let why = app.details.map(|details| details.diagnostics).unwrap_or_default();
    format!("{id} is {state}, and has no page to show.\n{why}\n").into_response()
}

impl Proxy {
    fn place_for(&self, owner: &Name) -> Option<OwnedSemaphorePermit> {
        let mut owners = self.owners.lock();
        owners.retain(|_, places| places.strong_count() > 0);
        let places = owners.get(owner).and_then(Weak::upgrade);
        let places = places.unwrap_or_else(|| Semaphore::new(REQUESTS_PER_OWNER).into());
        owners.insert(owner.clone(), Arc::downgrade(&places));
        places.try_acquire_owned().ok()
    }

    /// A client for the addresses of `target` that the proxy may call. `None` for an unmanaged AM on
    /// another host, to which visitors go directly.
    async fn client_for(
        &self,
        actor: &Actor,
        app: &AppView,
        upstream: &Upstream,
        target: &Uri,
    ) -> Result<Option<MasterClient>, Failure> {
        let Some(site) = &self.door.setup.site else { return Ok(None) };
        let master = match self.door.service.master_node(actor, app.id).await.map_err(not_read)? {
            Some(node) => {
                let addresses = resolve(&node.host, 0).await.unwrap_or_default();
                MasterHost::Node(addresses.iter().map(SocketAddr::ip).collect())
            }
            None if app.master.is_none() => MasterHost::Unmanaged,
            None => return Err(unreachable(app.id)("it has just stopped")),
        };
        let host = target.host().unwrap_or_default();
        let port = target.port_u16().unwrap_or(if target.scheme_str() == Some("https") {
            443
        } else {
            80
        });
        let addresses = resolve(host, port).await.map_err(unreachable(app.id))?;
        let judged =
            Vec::from_iter(addresses.into_iter().map(|it| (it, self.replica.reach(&master, it))));
        let client = |wanted: Reach| {
            let addresses =
                Vec::from_iter(judged.iter().filter(|it| it.1 == wanted).map(|it| it.0));
            (!addresses.is_empty()).then(|| MasterClient {
                from: self.own_address,
                addresses,
                visitor: actor.user().into(),
                tls: site.secrets().client_tls.clone(),
            })
        };

        if let Some(client) = client(Reach::OwnHost) {
            return Ok(Some(client));
        }
        if let Some(client) = client(Reach::OtherHost) {
            let is_spark = app.kind.eq_ignore_ascii_case("SPARK");
            if is_spark && client.reaches_spark_driver(upstream.origin(), app.id).await {
                return Ok(Some(client));
            }
            if app.master.is_none() {
                return Ok(None);
            }
        }
        let place = match judged.first() {
            Some((_, Reach::Forbidden(place))) => *place,
            _ => "a host that is neither its AM's node nor its Spark driver",
        };
        let why = format!("the proxy does not call the URL of {}, which leads to {place}", app.id);
        Err(failed(StatusCode::FORBIDDEN)(why))
    }
}

async fn resolve(host: &str, port: u16) -> std::io::Result<Vec<SocketAddr>> {
    Ok(lookup_host((host.trim_matches(['[', ']']), port)).await?.collect())
}

async fn fetch(
    client: &MasterClient,
    upstream: &Upstream,
    target: Uri,
    visit: Request,
) -> Result<Response, BoxError> {
    let mut request = Request::builder().method(visit.method()).uri(target);
    for (name, value) in visit.headers().iter().filter(|(name, _)| PASSED_ON.contains(name)) {
        request = request.header(name, value);
    }
    let mut response = client.send(request.body(visit.into_body())?).await?;

    let headers = response.headers_mut();
    HELD_BACK.into_iter().for_each(|name| _ = headers.remove(name));
    // An AM must not log its visitor in as somebody else, nor answer the warning for them.
    let is_ours = |text: &str| text.contains(COOKIE) || text.contains(warning::COOKIE_PREFIX);
    let mut cookies = Vec::from_iter(headers.get_all(header::SET_COOKIE).iter().cloned());
    cookies.retain(|it| !is_ours(&String::from_utf8_lossy(it.as_bytes())));
    headers.remove(header::SET_COOKIE);
    cookies.into_iter().for_each(|cookie| _ = headers.append(header::SET_COOKIE, cookie));
    let location = headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
    if let Some(location) = location.and_then(|location| upstream.through_proxy(location)) {
        headers.insert(header::LOCATION, HeaderValue::try_from(location)?);
    }
    Ok(response)
}

fn failed<E: Display>(status: StatusCode) -> impl Fn(E) -> Failure {
    move |why| (status, format!("{why}\n"))
}

fn unreachable<E: Display>(app: AppId) -> impl Fn(E) -> Failure {
    move |why| (StatusCode::BAD_GATEWAY, format!("cannot reach the AM of {app}: {why}\n"))
}

fn not_read(error: Error) -> Failure {
    match error {
        Error::Refused(_) => failed(StatusCode::NOT_FOUND)(error),
        Error::Unavailable(_) => failed(StatusCode::SERVICE_UNAVAILABLE)(error),
    }
}

/// Stock's status, which axum has no name for. Older clients follow no other.
fn redirect(to: &str) -> Response {
    let mut response = Redirect::temporary(to).into_response();
    if response.status().is_redirection() {
        *response.status_mut() = StatusCode::FOUND;
    }
    response
}
