//! The HTTP front door: YARN's REST API, the console, metrics, beans, health checks, and the proxy
//! for AMs' own pages. Every replica answers all of them itself.

mod access;
mod agent_logs;
mod console;
mod door;
mod failure;
mod history;
mod https;
mod listener;
mod metrics;
mod names;
mod notices;
mod params;
mod proxy;
mod ration;
mod rest;
mod servlets;
mod spnego;

use std::future::pending;
use std::io;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state, map_request};
use axum::routing::get;
use axum::{Extension, Router};
use futures::FutureExt;
use heddle_rm::Service;
use tokio::net::TcpListener;

use crate::door::Door;
pub use crate::door::Setup;
use crate::listener::{Listener, Remote};
use crate::proxy::Apart;
use crate::ration::rationed;

type Routes = Router<Arc<Door>>;

/// Requests in flight. Each kind has its own, so that a runaway script blinds no operator.
const REST_REQUESTS: usize = 128;
const CONSOLE_REQUESTS: usize = 64;
const SCRAPES: usize = 8;
/// A collector of beans may ask for each kind at once.
const SERVLET_REQUESTS: usize = 32;

/// Serves HTTP until the future is dropped. Only a cluster of NodeManagers has a port for AMs' pages,
/// since only stock AMs have a use for the proxy.
pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    am_pages: Option<TcpListener>,
    setup: Setup,
) -> io::Result<()> {
    let door = Arc::new(Door::new(service.clone(), setup));
    let mut routes = Router::new()
        .route("/health/live", get(async || "alive\n"))
        .route("/health/ready", get(ready))
        .merge(rationed(Router::new().route("/metrics", get(metrics::scrape)), SCRAPES))
        .route("/isActive", get(servlets::is_active))
        .merge(rationed(servlets::routes(), SERVLET_REQUESTS))
        .merge(rationed(rest::routes(), REST_REQUESTS))
        .merge(rationed(console::routes(), CONSOLE_REQUESTS))
        .fallback(console::not_found)
        .with_state(door.clone());
    let (protocol, follow_keystore) = https::protocol(door.setup.site.clone());
    let mut serve_pages = pending().boxed();
    if let Some((site, am_pages)) = door.setup.site.as_ref().zip(am_pages) {
        let [relayed, apart] =
            proxy::routes(&door, site, listener.local_addr()?, am_pages.local_addr()?);
        routes = routes.merge(relayed);
        // Without the cluster's authority, this port asks no browser for its certificate.
        let listener = Listener::new(am_pages, None, protocol.clone())?;
        serve_pages = serve_on(listener, guarded(apart, &door).layer(Extension(Apart))).boxed();
    }
    let listener = Listener::new(listener, door.setup.credentials.clone(), protocol)?;
    tokio::select! {
        ended = serve_on(listener, guarded(routes, &door)) => ended,
        ended = serve_pages => ended,
        never = follow_keystore => match never {},
        never = door.history.record(&service) => match never {},
    }
}

/// Puts the site's authentication in front of `routes`.
fn guarded(routes: Router, door: &Arc<Door>) -> Router {
    let routes = match door.setup.spnego() {
        Some(_) => routes.layer(from_fn_with_state(door.clone(), spnego::authenticate)),
        None => routes.layer(from_fn(access::remember_name)),
    };
    routes.layer(map_request(listener::identify))
}

async fn serve_on(listener: Listener, routes: Router) -> io::Result<()> {
    axum::serve(listener, routes.into_make_service_with_connect_info::<Remote>()).await
}

async fn ready(State(door): State<Arc<Door>>) -> (StatusCode, &'static str) {
    match door.service.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "out of touch with any leader that has a quorum\n")
        }
    }
}
