//! The HTTP front door: health checks for load balancers and supervisors.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use heddle_rm::Service;
use tokio::net::TcpListener;

/// Serves until it is dropped.
pub async fn serve(service: Arc<Service>, listener: TcpListener) -> io::Result<()> {
    let routes = Router::new()
        .route("/health/live", get(async || "alive\n"))
        .route("/health/ready", get(ready));
    axum::serve(listener, routes.with_state(service)).await
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    match service.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "out of touch with any leader that has a quorum\n")
        }
    }
}
