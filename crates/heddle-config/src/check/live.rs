//! What a change may not do to a running cluster.

use heddle_core::config::{QueueConfig, Settings};

use super::reader::Reader;
use super::tree::{self, Found};
use super::{Live, keys, resources};

const WAIT: &str = "first let its applications finish, or move or kill them";

pub(super) fn check_workers(reader: &Reader, live: Live<'_>, settings: &Settings) {
    if settings.workers != live.config.settings.workers {
        let problem = "the kind of worker is fixed when a cluster is founded";
        reader.error(keys::WORKERS, problem, "leave it as it was, or found another cluster");
    }
}

pub(super) fn check_change(reader: &Reader, live: Live<'_>, root: &QueueConfig) {
    for path in live.busy_queues {
        let Some(before) = tree::find(&live.config.root, path) else { continue };
        let (Found::Declared(old) | Found::Creatable(old)) = before;
        match (before, tree::find(root, path)) {
            (_, Some(Found::Declared(new))) if !new.is_leaf() => {
                let problem = format!("{path} has unfinished applications, so it must stay a leaf");
                reader.error(&keys::queue(path, "queues"), problem, WAIT);
            }
            (_, Some(Found::Declared(new)))
            | (Found::Creatable(_), Some(Found::Creatable(new))) => {
                check_maximum_allocation(reader, live, path, old, new);
            }
            (Found::Declared(_), _) => {
                let problem =
                    format!("{path} has unfinished applications, so it cannot be removed or moved");
                reader.error(&keys::queue(declared_ancestor(root, path), "queues"), problem, WAIT);
            }
            (Found::Creatable(_), None) => {
                let parent = declared_ancestor(&live.config.root, path);
                let switch =
                    match tree::find(&live.config.root, parent) {
                        Some(Found::Declared(QueueConfig {
                            auto_create: Some(creation), ..
                        })) if creation.flexible => "auto-queue-creation-v2.enabled",
                        _ => "auto-create-child-queue.enabled",
                    };
                let problem = format!(
                    "{path} was created automatically and has unfinished applications, so \
                     {parent} must remain able to create it"
                );
                reader.error(&keys::queue(parent, switch), problem, WAIT);
            }
        }
    }
}

/// The nearest queue above `path` that the tree declares.
fn declared_ancestor<'p>(root: &QueueConfig, path: &'p str) -> &'p str {
    let mut ancestors = path.rmatch_indices('.').map(|(end, _)| &path[..end]);
    ancestors
        .find(|above| matches!(tree::find(root, above), Some(Found::Declared(_))))
        .unwrap_or("root")
}

/// Running AMs were told the old maximum, and would go on asking for containers of that size.
fn check_maximum_allocation(
    reader: &Reader,
    live: Live<'_>,
    path: &str,
    old: &QueueConfig,
    new: &QueueConfig,
) {
    let types = &live.config.settings.resource_types;
    let (old, new) =
        (old.maximum_allocation - resources::undeclared(types), new.maximum_allocation);
    if old.fits_in(&new) {
        return;
    }
    let name = if new.memory_mb() < old.memory_mb() {
        "maximum-allocation-mb"
    } else if new.vcores() < old.vcores() {
        "maximum-allocation-vcores"
    } else {
        "maximum-allocation"
    };
    let cluster_key = format!("yarn.scheduler.{name}");
    let candidates =
        [keys::queue(path, name), keys::queue(path, "maximum-allocation"), cluster_key];
    let key = candidates.iter().find(|key| reader.raw(key).is_some()).unwrap_or(&candidates[0]);
    let problem = format!(
        "{path} has unfinished applications, so its maximum allocation cannot go below {}",
        resources::show_limit(types, old)
    );
    reader.error(key, problem, WAIT);
}
