//! The web console. Pages are made here in full, with every text escaped by the template, and a
//! small script fetches the current page again to keep it live.

mod act;
mod app;
mod apps;
mod chart;
mod configuration;
mod edit;
mod filter;
mod frame;
mod logs;
mod nodes;
mod order;
mod overview;
mod parts;
mod queues;
mod search;
mod stock_pages;
mod text;
mod visit;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::get;

use crate::Routes;
use crate::failure::Failure;

const STYLE: &str = concat!(
    include_str!("console.css"),
    include_str!("act/act.css"),
    include_str!("edit/edit.css"),
    include_str!("logs/logs.css"),
);

/// The paths are those of stock's pages, so bookmarks and tracking URLs still work.
pub(crate) fn routes() -> Routes {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || {
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], text)
        })
    };
    Router::new()
        .merge(stock_pages::routes())
        .merge(act::routes())
        .merge(edit::routes())
        .merge(logs::routes())
        .route("/cluster", get(overview::page))
        .route("/cluster/cluster", get(overview::page))
        .route("/cluster/scheduler", get(queues::page))
        .route("/cluster/nodes", get(nodes::page))
        .route("/cluster/apps", get(apps::page))
        .route("/cluster/app/{app}", get(app::page))
        .route("/cluster/configuration", get(configuration::page))
        .route("/static/console.css", asset("text/css", STYLE))
        .route("/static/console.js", asset("text/javascript", include_str!("console.js")))
        .route("/static/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
}

pub(crate) async fn not_found() -> Response {
    frame::refusal(&Failure::new(StatusCode::NOT_FOUND, "there is no such page"))
}
