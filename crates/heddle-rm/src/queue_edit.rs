//! A change to some queues, as stock's `scheduler-conf` takes it.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::Refusal;
use heddle_core::bounds::quote;
use heddle_core::config::{Properties, Source};
use serde::{Deserialize, Serialize};

const PREFIX: &str = QueueEdit::PREFIX;
/// The leader applies an edit itself, between rounds of scheduling.
const MOST_NAMED: usize = 2_000;
/// The history names this many of the queues that an edit touches.
const NAMED_IN_SUMMARY: usize = 3;

/// The leader applies the parts in this order to the configuration then in force, so edits that
/// cross each other both take effect. An empty value unsets its key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueueEdit {
    /// Full paths. Each queue goes with all the keys below it.
    pub remove: Vec<String>,
    /// Full paths, each with keys that lack the queue's prefix.
    pub add: Vec<(String, Properties)>,
    pub update: Vec<(String, Properties)>,
    /// Whole keys.
    pub global: Properties,
    /// The version that the edit was made for. With one, it is refused if another is in force.
    pub based_on: Option<u64>,
}

impl QueueEdit {
    /// What each of the scheduler's keys starts with.
    pub const PREFIX: &str = "yarn.scheduler.capacity.";

    /// The whole key of a queue's `name`.
    pub fn key(path: &str, name: &str) -> String {
        format!("{PREFIX}{path}.{name}")
    }

    /// A key's value as it was written, or nothing if it is not set.
    pub fn value_in<'a>(source: &'a Source, key: &str) -> &'a str {
        source.queues.get(key).or(source.settings.get(key)).map_or("", |it| it)
    }

    /// What `scheduler-conf` shows: the queue file, and the scheduler's keys among the settings.
    pub fn scope(source: &Source) -> BTreeMap<&str, &str> {
        let settings = source.settings.iter().filter(|(key, _)| key.starts_with(PREFIX));
        settings.chain(&source.queues).map(|(key, value)| (&**key, &**value)).collect()
    }

    /// Edits the properties, and leaves it to the validator to judge the result.
    pub fn apply(&self, source: &mut Source) -> Result<(), Refusal> {
        for (parent, names) in by_parent(&self.remove)? {
            let mut siblings = children(source, parent);
            let mut staying = BTreeSet::from_iter(siblings.clone());
            if let Some(name) = names.iter().find(|name| !staying.remove(**name)) {
                let path = format!("{parent}.{name}");
                return Err(Refusal::invalid(format!("there is no queue {}", quote(&path))));
            }
            siblings.retain(|name| staying.contains(name));
            set_children(source, parent, &siblings);
        }
        for path in &self.remove {
            let below = Self::key(path, "");
            for properties in [&mut source.queues, &mut source.settings] {
                let own = properties.range(below.clone()..).map(|(key, _)| key);
                for key in Vec::from_iter(own.take_while(|it| it.starts_with(&below)).cloned()) {
                    properties.remove(&key);
                }
            }
            source.file_warnings.retain(|warning| !warning.key.starts_with(&below));
        }
        for (path, keys) in &self.add {
            keys.iter().for_each(|(name, value)| set(source, Self::key(path, name), value));
        }
        let added = BTreeSet::from_iter(self.add.iter().map(|(path, _)| path.as_str()));
        for (parent, names) in by_parent(self.add.iter().map(|(path, _)| path))? {
            let mut siblings = children(source, parent);
            let mut taken = BTreeSet::from_iter(siblings.clone());
            if let Some(name) = names.iter().find(|name| !taken.insert(name.to_string())) {
                let path = format!("{parent}.{name}");
                return Err(Refusal::conflict(format!("queue {} already exists", quote(&path))));
            }
            siblings.extend(names.into_iter().map(String::from));
            match added.contains(parent) {
                // A new queue was never a leaf, so all the keys that it came with are a parent's.
                true => set(source, Self::key(parent, "queues"), &siblings.join(",")),
                false => set_children(source, parent, &siblings),
            }
        }
        for (path, keys) in &self.update {
            keys.iter().for_each(|(name, value)| set(source, Self::key(path, name), value));
        }
        self.global.iter().for_each(|(key, value)| set(source, key.clone(), value));
        Ok(())
    }

    /// Refuses an edit that names too many queues and keys.
    pub fn bounded(self) -> Result<Self, Refusal> {
        let queues = self.add.iter().chain(&self.update).map(|(_, keys)| 1 + keys.len());
        match self.remove.len() + queues.sum::<usize>() + self.global.len() {
            ..=MOST_NAMED => Ok(self),
            _ => {
                Err(Refusal::limit(format!("a change names at most {MOST_NAMED} queues and keys")))
            }
        }
    }

    /// A line for the history.
    pub(crate) fn summary(&self) -> String {
        let removed = self.remove.iter().map(|path| (path, "removed"));
        let added = self.add.iter().map(|(path, _)| (path, "added"));
        let changed = self.update.iter().map(|(path, _)| path).chain(self.global.keys());
        let mut all = removed.chain(added).chain(changed.map(|name| (name, "changed")));
        let named = all.by_ref().take(NAMED_IN_SUMMARY);
        let named = Vec::from_iter(named.map(|(name, verb)| format!("{} {verb}", quote(name))));
        match all.count() {
            0 => format!("queues edited: {}", named.join(", ")),
            more => format!("queues edited: {}, and {more} more", named.join(", ")),
        }
    }
}

/// The queues' names under each parent, whose list then has to be rewritten only once.
fn by_parent<'a>(
    paths: impl IntoIterator<Item = &'a String>,
) -> Result<BTreeMap<&'a str, Vec<&'a str>>, Refusal> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        let (parent, name) = split(path)?;
        families.entry(parent).or_default().push(name);
    }
    Ok(families)
}

fn split(path: &str) -> Result<(&str, &str), Refusal> {
    let parts = path.rsplit_once('.').filter(|(_, name)| !name.is_empty() && !name.contains(','));
    parts.filter(|_| path.starts_with("root.")).ok_or_else(|| {
        Refusal::invalid(format!("{} is not the full path of a queue below root", quote(path)))
    })
}

fn children(source: &Source, parent: &str) -> Vec<String> {
    let list = QueueEdit::value_in(source, &QueueEdit::key(parent, "queues"));
    list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect()
}

/// A queue that turns from a leaf into a parent, or back, loses its ordering policy, since the two
/// kinds have none in common.
fn set_children(source: &mut Source, parent: &str, names: &[String]) {
    if children(source, parent).is_empty() != names.is_empty() {
        set(source, QueueEdit::key(parent, "ordering-policy"), "");
    }
    set(source, QueueEdit::key(parent, "queues"), &names.join(","));
}

/// A key stays among the settings if it is there. Unset, it must not show through from there.
fn set(source: &mut Source, key: String, value: &str) {
    source.file_warnings.retain(|warning| warning.key != key);
    let is_setting = source.settings.contains_key(&key) && !source.queues.contains_key(&key);
    if value.is_empty() {
        source.settings.remove(&key);
        source.queues.remove(&key);
    } else if is_setting {
        source.settings.insert(key, value.into());
    } else {
        source.queues.insert(key, value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(before: &[(&str, &str)], edit: QueueEdit) -> Result<Vec<String>, Refusal> {
        let queues = before.iter().map(|(name, it)| (format!("{PREFIX}{name}"), it.to_string()));
        let mut source = Source::new(Properties::new(), queues.collect());
        edit.apply(&mut source)?;
        Ok(source.queues.iter().map(|(key, it)| format!("{}={it}", &key[PREFIX.len()..])).collect())
    }

    #[test]
    fn a_new_parent_keeps_the_policy_that_it_came_with_and_an_old_leaf_loses_its_own() {
        let policy = [("ordering-policy".into(), "priority-utilization".into())].into();
        let mut add = vec![("root.b".to_owned(), policy)];
        add.extend(["root.b.d", "root.b.c", "root.a.e"].map(|it| (it.into(), Properties::new())));
        let before = [("root.queues", "a"), ("root.a.ordering-policy", "fair")];
        assert_eq!(
            edited(&before, QueueEdit { add, ..QueueEdit::default() }).unwrap(),
            [
                "root.a.queues=e",
                "root.b.ordering-policy=priority-utilization",
                "root.b.queues=d,c",
                "root.queues=a,b"
            ]
        );
    }

    #[test]
    fn a_queue_goes_with_all_below_it_and_only_once() {
        let before = [("root.queues", "a,b"), ("root.a.queues", "c,d"), ("root.a.d.capacity", "9")];
        let without = |paths: [&str; 2]| {
            let remove = paths.map(String::from).into();
            edited(&before, QueueEdit { remove, ..QueueEdit::default() })
        };
        assert_eq!(without(["root.a.c", "root.a"]).unwrap(), ["root.queues=b"]);
        assert_eq!(without(["root.b"; 2]).unwrap_err().message, "there is no queue 'root.b'");
    }
}
