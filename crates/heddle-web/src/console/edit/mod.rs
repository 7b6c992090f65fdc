//! Changing the configuration: the queue editor, the way back, and the fix for a waiting application.
//! Scaling advice is here too, since it comes from the same trials.

mod advice;
mod difference;
mod draft;
mod editor;
mod fields;
mod findings;
mod fix;
mod keys;
mod outline;
mod restore;
mod review;
mod tree;

use axum::routing::get;

pub(super) use self::difference::{LISTED_KEYS, difference_page, differences};
pub(super) use self::draft::lineage;
pub(super) use self::editor::EDITOR;
pub(super) use self::findings::findings_table;
use crate::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route(EDITOR, get(editor::page).post(editor::post))
        .route("/cluster/configuration/{version}", get(super::configuration::version_page))
        .route("/cluster/configuration/{version}/restore", get(restore::page).post(restore::post))
        .route("/cluster/app/{app}/fix", get(fix::page).post(fix::post))
        .route("/cluster/advice", get(advice::page))
}
