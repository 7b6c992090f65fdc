//! The HTTP front door: health checks, and the proxy for AMs' own pages.

mod listeners;
mod proxy;
mod upstream;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use heddle_rm::Service;
use heddle_trust::Credentials;
use tokio::net::TcpListener;

use crate::listeners::{HttpListener, HttpsListener};

/// Serves until it is dropped. Only a cluster that runs stock AMs has a use for the proxy.
pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    with_proxy: bool,
    credentials: Option<&Credentials>,
) -> io::Result<()> {
    let mut routes = Router::new()
        .route("/health/live", get(async || "alive\n"))
        .route("/health/ready", get(ready))
        .with_state(service.clone());
    if with_proxy {
        routes = routes.merge(proxy::routes(service, listener.local_addr()?.ip()));
    }
    match credentials.map(Credentials::serving_https).transpose().map_err(io::Error::other)? {
        Some(acceptor) => axum::serve(HttpsListener::new(listener, acceptor), routes).await,
        None => axum::serve(HttpListener(listener), routes).await,
    }
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    match service.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "out of touch with any leader that has a quorum\n")
        }
    }
}
