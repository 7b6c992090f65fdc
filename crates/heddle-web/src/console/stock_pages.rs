//! Stock's pages that the console has at another address. Each leads to the nearest page here.

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use heddle_core::{AppId, AttemptId, ContainerId, Partition, Refusal};

use super::frame;
use crate::Routes;
use crate::names::partition_name;
use crate::params::Params;

pub(super) fn routes() -> Routes {
    let moved = [
        ("/", "/cluster"),
        ("/cluster/", "/cluster"),
        ("/cluster/cluster/", "/cluster"),
        ("/cluster/nodelabels", "/cluster/labels"),
        ("/cluster/apps/", "/cluster/apps"),
        ("/cluster/scheduler/", "/cluster/scheduler"),
        ("/cluster/errors-and-warnings", "/cluster/configuration"),
        // The newer interface keeps its place in the fragment, which the console's script reads.
        ("/ui2", "/cluster"),
        ("/ui2/", "/cluster"),
        ("/ui2/index.html", "/cluster"),
    ];
    let routes = moved.into_iter().fold(Router::new(), |routes, (from, to)| {
        routes.route(from, get(async move |params: Params| lead(to, &params)))
    });
    routes
        .route("/cluster/nodes/", get(async |params| nodes(params)))
        .route("/cluster/nodes/{state}", get(nodes_in_state))
        .route("/cluster/apps/{state}", get(apps_in_state))
        .route("/cluster/queue/{queue}", get(apps_in_queue))
        .route("/cluster/app/{id}/", app_page(str::parse, ""))
        .route("/cluster/failure/{id}", app_page(str::parse, ""))
        .route("/cluster/logaggregationstatus/{id}", app_page(str::parse, ""))
        .route(
            "/cluster/appattempt/{id}",
            app_page(|id| Ok(id.parse::<AttemptId>()?.app), "#attempts"),
        )
        .route(
            "/cluster/container/{id}",
            app_page(|id| Ok(id.parse::<ContainerId>()?.app()), "#containers"),
        )
}

fn lead(to: &str, params: &Params) -> Redirect {
    Redirect::temporary(&format!("{to}{}", params.query()))
}

/// Stock's page of labels links to their nodes with `node.label`, in which `*` is any.
fn nodes(params: Params) -> Redirect {
    let params = match params.get("node.label") {
        None | Some("*") => params,
        Some("<DEFAULT_PARTITION>") => {
            params.with("partition", partition_name(&Partition::DEFAULT))
        }
        Some(label) => params.with("partition", label),
    };
    lead("/cluster/nodes", &params)
}

async fn nodes_in_state(Path(state): Path<String>, params: Params) -> Redirect {
    nodes(params.with("state", &state.to_lowercase()))
}

/// An application is accepted here as soon as it exists.
async fn apps_in_state(Path(state): Path<String>, params: Params) -> Redirect {
    let state = state.to_lowercase();
    let is_earlier = ["new", "new_saving", "submitted"].contains(&&*state);
    lead("/cluster/apps", &params.with("state", if is_earlier { "accepted" } else { &state }))
}

async fn apps_in_queue(Path(queue): Path<String>, params: Params) -> Redirect {
    lead("/cluster/apps", &params.with("queue", &queue))
}

fn app_page<S: Clone + Send + Sync + 'static>(
    app_of: fn(&str) -> Result<AppId, Refusal>,
    section: &'static str,
) -> MethodRouter<S> {
    get(async move |Path(id): Path<String>, params: Params| -> Response {
        match app_of(&id) {
            Ok(app) => {
                Redirect::temporary(&format!("/cluster/app/{app}{}{section}", params.query()))
                    .into_response()
            }
            Err(refusal) => frame::refusal(&refusal.into()),
        }
    })
}
