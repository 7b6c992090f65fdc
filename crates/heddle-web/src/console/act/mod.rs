//! Changes from the console. Each has a page that shows what would happen, and a `POST` to the same
//! address does it.

mod apps;
mod change;
mod field;
mod form;
mod label_list;
mod labels;
mod leader;
mod mappings;
mod nodes;
mod posted;
mod rules;
mod visitor;

use axum::routing::get;

use self::change::Asked;
pub(super) use self::field::partition_options;
pub(super) use self::form::{Offer, Permission, command};
pub(super) use self::posted::Posted;
use super::frame::Section;
use crate::Routes;

/// The page and the `POST` of the change that the function `$describe` gives.
macro_rules! change {
    ($section:ident, $describe:path) => {{
        let answer =
            async |asked: Asked| asked.answer(Section::$section, $describe(&asked).await).await;
        get(answer).post(answer)
    }};
}

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/cluster/app/{app}/kill", change!(APPS, apps::kill))
        .route("/cluster/app/{app}/move", change!(APPS, apps::move_to_queue))
        .route("/cluster/app/{app}/priority", change!(APPS, apps::set_priority))
        .route("/cluster/nodes/change", change!(NODES, nodes::change))
        .route("/cluster/labels", get(label_list::page))
        .route("/cluster/labels/add", change!(LABELS, labels::add))
        .route("/cluster/labels/remove", change!(LABELS, labels::remove))
        .route("/cluster/labels/map", change!(LABELS, mappings::map))
        .route("/cluster/labels/rule", change!(LABELS, rules::put))
        .route("/cluster/labels/rule/remove", change!(LABELS, rules::remove))
        .route("/cluster/leader", change!(OVERVIEW, leader::transfer))
        .route("/cluster/visitor", get(visitor::page))
}
