//! Queue mappings, and whether the queues that they and the default queue name exist.

use std::collections::BTreeMap;

use heddle_core::bounds::quote;
use heddle_core::config::{MappingSubject, QueueConfig, QueueMapping, Settings};

use super::keys::{DEFAULT_QUEUE, QUEUE_MAPPINGS};
use super::reader::Reader;
use super::tree::{self, Found};
use super::values::{self, Invalid};
use crate::finding::some_of;

const PLACEHOLDERS: [&str; 3] = ["%user", "%primary_group", "%secondary_group"];

pub(super) fn read(reader: &Reader) -> Vec<QueueMapping> {
    let text = reader.text(QUEUE_MAPPINGS).unwrap_or_default();
    values::list(&text).filter_map(|entry| reader.accept(QUEUE_MAPPINGS, parse(entry))).collect()
}

fn parse(entry: &str) -> Result<QueueMapping, Invalid> {
    let invalid = |fix: String| Invalid::new(format!("{} is not a mapping", quote(entry)), fix);
    let parts: Vec<_> = entry.split(':').map(str::trim).collect();
    let is_name = |name: &str| !name.is_empty() && !name.starts_with('%');
    let (subject, target) = match parts[..] {
        ["u", "%user", target] => (MappingSubject::AnyUser, target),
        ["u", user, target] if is_name(user) => (MappingSubject::User(user.into()), target),
        ["g", group, target] if is_name(group) => (MappingSubject::Group(group.into()), target),
        _ => {
            return Err(invalid("write u:USER:QUEUE or g:GROUP:QUEUE, with commas between".into()));
        }
    };
    if !target.split('.').all(|part| is_name(part) || PLACEHOLDERS.contains(&part)) {
        let fix = format!("make each part of the queue a name or {}", PLACEHOLDERS.join(" or "));
        return Err(invalid(fix));
    }
    Ok(QueueMapping { subject, target: target.into() })
}

pub(super) fn check_targets(reader: &Reader, settings: &Settings, root: &QueueConfig) {
    let mut paths_by_name: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (path, queue) in tree::declared(root) {
        paths_by_name.entry(&queue.name).or_default().push(path);
    }
    let queues = Queues { root, paths_by_name };
    for mapping in &settings.queue_mappings {
        reader.accept(QUEUE_MAPPINGS, queues.check(&mapping.target));
    }
    // A file need not have a queue named `default`; one that is named on purpose must exist.
    if reader.raw(DEFAULT_QUEUE).is_some() {
        reader.accept(DEFAULT_QUEUE, queues.check(&settings.default_queue));
    }
}

struct Queues<'a> {
    root: &'a QueueConfig,
    paths_by_name: BTreeMap<&'a str, Vec<String>>,
}

impl Queues<'_> {
    fn check(&self, target: &str) -> Result<(), Invalid> {
        let invalid =
            |why: &str, fix: &str| Err(Invalid::new(format!("{} {why}", quote(target)), fix));
        let missing = || {
            let fix = "name a leaf queue, or turn on automatic creation in its parent";
            invalid("leads to no queue, and none can be created there", fix)
        };
        let first = target.split('.').next().unwrap_or_default();
        let path = match self.paths_by_name.get(first).map(Vec::as_slice) {
            _ if PLACEHOLDERS.contains(&first) => return Ok(()),
            _ if first == "root" => target.to_owned(),
            Some([path]) => format!("{path}{}", &target[first.len()..]),
            Some(paths) => {
                return invalid(
                    &format!("could start at {}", some_of(paths)),
                    "write the full path",
                );
            }
            None => return missing(),
        };
        // What a placeholder stands for is known only at submission, so only its parent is checked.
        let (fixed, wants_leaf) = path.split_once(".%").map_or((&*path, true), |(p, _)| (p, false));
        match tree::find(self.root, fixed) {
            None => missing(),
            Some(Found::Declared(queue)) if wants_leaf && !queue.is_leaf() => {
                invalid("is a parent queue, which takes no applications", "name a leaf under it")
            }
            Some(Found::Declared(queue)) if !wants_leaf && queue.is_leaf() => missing(),
            Some(_) => Ok(()),
        }
    }
}
