//! How each replica's Hadoop configuration folder stands to the configuration in force.

use std::collections::BTreeSet;

use heddle_client::Client;
use heddle_client::proto::{CompareFilesRequest, CompareFilesResponse};
use serde_json::{Value, json};

use super::PATIENCE;

const KEYS_SHOWN: usize = 3;

/// `None` if the replica is down, is of an older release, or does not take the caller for an administrator.
pub(super) async fn compare(client: Client) -> Option<CompareFilesResponse> {
    client.with_patience(PATIENCE).compare_files(CompareFilesRequest {}).await.ok()
}

/// A sentence on a replica's files, unless they are the ones in force.
pub(super) fn difference(id: &str, files: &CompareFilesResponse) -> Option<String> {
    if !files.error.is_empty() {
        return Some(format!("The files of {id} could not be used for a refresh: {}", files.error));
    }
    let keys = (files.differing_count > 0)
        .then(|| some_of(&files.differing_keys, files.differing_count as usize));
    let (what, how) = match (keys, files.host_lists_differ) {
        (None, false) => return None,
        (Some(keys), false) => (keys, "-refreshQueues"),
        (None, true) => ("the include and exclude files".into(), "-refreshNodes"),
        (Some(keys), true) => (
            format!("{keys}, and the include and exclude files"),
            "-refreshQueues and -refreshNodes",
        ),
    };
    Some(format!(
        "The files of {id} differ from the configuration in force: {what}. \
         While {id} is active, `yarn rmadmin` applies them with {how}."
    ))
}

/// A sentence on the settings that were made by hand, if there are any.
pub(super) fn overrides<'a>(all: impl Iterator<Item = &'a CompareFilesResponse>) -> Option<String> {
    let keys = BTreeSet::from_iter(all.flat_map(|files| files.overridden_keys.clone()));
    let keys = Vec::from_iter(keys);
    (!keys.is_empty()).then(|| {
        let keys = some_of(&keys, keys.len());
        format!("Changed with `heddle config`, and kept until the files change them: {keys}.")
    })
}

pub(super) fn json(files: &CompareFilesResponse) -> Value {
    json!({
        "differing_keys": files.differing_keys,
        "differing_count": files.differing_count,
        "host_lists_differ": files.host_lists_differ,
        "overridden_keys": files.overridden_keys,
        "error": crate::output::json::nullable(&files.error),
    })
}

fn some_of(keys: &[String], count: usize) -> String {
    let shown = keys[..keys.len().min(KEYS_SHOWN)].join(", ");
    match count.saturating_sub(KEYS_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
