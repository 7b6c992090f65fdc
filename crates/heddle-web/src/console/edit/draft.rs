//! What a visitor has changed in the editor and not yet applied.
//!
//! It lives in the form and nowhere else, so it needs no session and cannot expire. Beside each value
//! the form holds the one that it showed, which tells the visitor's changes from anyone else's.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::Refusal;
use heddle_core::bounds::QUEUE_DEPTH;
use heddle_core::config::{Properties, Source};
use heddle_rm::QueueEdit;
use maud::{Markup, html};

/// What the names of a key's two fields start with.
pub(super) const TYPED: &str = "set.";
pub(super) const SHOWN: &str = "was.";
/// More than one edit may have, so that a visitor who passes that limit can take some back.
const MOST_CHANGES: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Draft {
    /// The version that was in force when the form was made.
    pub base: u64,
    /// The full paths of new queues, each after its parent.
    pub added: Vec<String>,
    pub removed: BTreeSet<String>,
    /// Whole keys. An empty value unsets its key.
    pub keys: Properties,
    /// What the form showed for those keys.
    shown: Properties,
}

/// A key that both the visitor and someone else have changed.
#[derive(Debug, PartialEq)]
pub(super) struct Clash {
    pub key: String,
    pub shown: String,
}

impl Draft {
    pub(super) fn read(form: impl Iterator<Item = (String, String)>) -> Result<Self, Refusal> {
        let mut draft = Self::default();
        for (name, value) in form {
            let value = from_browser(&value);
            if let Some(key) = name.strip_prefix(TYPED) {
                draft.keys.insert(key.into(), value);
            } else if let Some(key) = name.strip_prefix(SHOWN) {
                draft.shown.insert(key.into(), value);
            } else if name == "added" {
                draft.added.push(value);
            } else if name == "removed" {
                draft.removed.insert(value);
            } else if name == "base" {
                draft.base = value.parse().unwrap_or_default();
            }
        }
        draft.keys.retain(|key, value| value != draft.shown.get(key).map_or("", String::as_str));
        draft.added.iter().chain(&draft.removed).try_for_each(|path| check_depth(path))?;
        match draft.len() {
            ..=MOST_CHANGES => Ok(draft),
            _ => Err(Refusal::limit(format!("a draft has at most {MOST_CHANGES} changes"))),
        }
    }

    /// How many queues and keys it names.
    pub(super) fn len(&self) -> usize {
        self.added.len() + self.removed.len() + self.keys.len()
    }

    /// Makes it a draft for the version in force, without what that version already has.
    pub(super) fn rebase(
        &mut self,
        version: u64,
        source: &Source,
        is_declared: impl Fn(&str) -> bool,
    ) -> Vec<Clash> {
        self.base = version;
        self.added.retain(|path| !is_declared(path));
        self.removed.retain(|path| is_declared(path));
        self.keys.retain(|key, value| *value != from_browser(QueueEdit::value_in(source, key)));
        let clash = |key: &String| {
            let shown = self.shown.remove(key).unwrap_or_default();
            (shown != from_browser(QueueEdit::value_in(source, key)))
                .then(|| Clash { key: key.clone(), shown })
        };
        self.keys.keys().filter_map(clash).collect()
    }

    pub(super) fn set(&mut self, key: String, value: String, source: &Source) {
        match value == QueueEdit::value_in(source, &key) {
            true => self.keys.remove(&key),
            false => self.keys.insert(key, value),
        };
    }

    /// A new queue is forgotten. Any other keeps what was typed for it, in case it is to stay after all.
    pub(super) fn remove(&mut self, path: &str) {
        if self.added.iter().any(|it| it == path) {
            let keys = QueueEdit::key(path, "");
            self.added.retain(|it| !lineage(it).any(|above| above == path));
            self.keys.retain(|key, _| !key.starts_with(&keys));
        } else {
            self.removed.insert(path.into());
        }
    }

    /// Whether the queue goes, by itself or with one above it.
    pub(super) fn removes(&self, path: &str) -> bool {
        lineage(path).any(|it| self.removed.contains(it))
    }

    /// `is_queue` knows the queues in force and those that the draft adds.
    pub(super) fn edit(&self, is_queue: impl Fn(&str) -> bool) -> QueueEdit {
        let (mut of_queues, mut global) = (BTreeMap::<_, Properties>::new(), Properties::new());
        for (key, value) in &self.keys {
            match owner(key, &is_queue) {
                Some((path, _)) if self.removes(path) => None,
                Some((path, name)) => {
                    of_queues.entry(path).or_default().insert(name.into(), value.clone())
                }
                None => global.insert(key.clone(), value.clone()),
            };
        }
        let is_topmost =
            |path: &&String| !lineage(path).skip(1).any(|it| self.removed.contains(it));
        let added = self.added.iter().filter(|path| !self.removes(path));
        QueueEdit {
            remove: self.removed.iter().filter(is_topmost).cloned().collect(),
            add: added
                .map(|it| (it.clone(), of_queues.remove(&**it).unwrap_or_default()))
                .collect(),
            update: of_queues.into_iter().map(|(path, keys)| (path.into(), keys)).collect(),
            global,
            based_on: Some(self.base),
        }
    }

    /// Carries the draft to the next page, but for the keys that have a field of their own.
    pub(super) fn hidden(&self, source: &Source, with_fields: &BTreeSet<String>) -> Markup {
        html! {
            input type="hidden" name="base" value=(self.base);
            @for path in &self.added { input type="hidden" name="added" value=(path); }
            @for path in &self.removed { input type="hidden" name="removed" value=(path); }
            @for (key, value) in self.keys.iter().filter(|(key, _)| !with_fields.contains(*key)) {
                input type="hidden" name={ (TYPED) (key) } value=(value);
                input type="hidden" name={ (SHOWN) (key) } value=(QueueEdit::value_in(source, key));
            }
        }
    }
}

pub(super) fn check_depth(path: &str) -> Result<(), Refusal> {
    match path.split('.').nth(QUEUE_DEPTH) {
        Some(_) => Err(Refusal::limit(format!("queues nest at most {QUEUE_DEPTH} deep"))),
        None => Ok(()),
    }
}

/// A browser sends each end of a line as two characters.
fn from_browser(value: &str) -> String {
    value.replace("\r\n", "\n").replace('\r', "\n")
}

/// The queue that a key is of, and the rest of the key.
pub(super) fn owner(key: &str, is_queue: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
    let rest = key.strip_prefix(QueueEdit::PREFIX)?;
    let paths = rest.match_indices('.').map(|(end, _)| &rest[..end]);
    let path = paths.take_while(|it| is_queue(it)).last()?;
    Some((path, &rest[path.len() + 1..]))
}

/// A path, and then those above it.
pub(in crate::console) fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |it| Some(it.rsplit_once('.')?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `~` stands for the scheduler's prefix.
    fn draft(form: &str) -> Draft {
        let form = form.replace('~', QueueEdit::PREFIX);
        Draft::read(form_urlencoded::parse(form.as_bytes()).into_owned()).unwrap()
    }

    fn properties(prefix: &str, pairs: &[(&str, &str)]) -> Properties {
        pairs.iter().map(|(key, value)| (format!("{prefix}{key}"), (*value).into())).collect()
    }

    #[test]
    fn only_a_field_that_was_changed_counts_and_a_space_is_a_value() {
        let draft =
            draft("set.a=1&was.a=1&set.b=&was.b=2&set.c=+&set.d=&set.e=x%0D%0Ay&was.e=x%0Ay");
        assert_eq!(draft.keys, properties("", &[("b", ""), ("c", " ")]));
    }

    #[test]
    fn another_change_costs_nothing_that_was_typed() {
        let mut draft = draft(
            "base=1&set.mine=2&was.mine=1&set.both=2&was.both=1&set.same=2&was.same=1\
             &set.theirs=1&was.theirs=1&added=root.a&added=root.b&removed=root.c",
        );
        let now = [("mine", "1"), ("both", "3"), ("same", "2"), ("theirs", "3")];
        let source = Source::new(Properties::new(), properties("", &now));
        let clashes = draft.rebase(2, &source, |path| path == "root.a");
        assert_eq!(clashes, [Clash { key: "both".into(), shown: "1".into() }]);
        assert_eq!(draft.keys, properties("", &[("mine", "2"), ("both", "2")]));
        assert_eq!((draft.base, draft.added, draft.removed.len()), (2, vec!["root.b".into()], 0));
    }

    #[test]
    fn a_removed_queue_takes_all_below_it_out_of_the_edit() {
        let draft = draft(
            "base=4&removed=root.a&removed=root.a.x&added=root.a.y&added=root.b\
             &set.~root.a.x.capacity=1&set.~root.b.capacity=2&set.~root.state=STOPPED&set.~k=3",
        );
        let edit = draft.edit(|it| ["root", "root.a", "root.a.x", "root.b"].contains(&it));
        assert_eq!(edit.remove, ["root.a"]);
        assert_eq!(edit.add, [("root.b".into(), properties("", &[("capacity", "2")]))]);
        assert_eq!(edit.update, [("root".into(), properties("", &[("state", "STOPPED")]))]);
        assert_eq!(edit.global, properties(QueueEdit::PREFIX, &[("k", "3")]));
        assert_eq!(edit.based_on, Some(4));
    }
}
