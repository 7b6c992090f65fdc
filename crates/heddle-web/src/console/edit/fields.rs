//! The editor's fields, each with what the validator says of its key.

use std::collections::{BTreeSet, HashMap};

use heddle_config::Finding;
use heddle_core::Partition;
use heddle_core::config::Source;
use heddle_rm::QueueEdit;
use maud::{Markup, html};

use super::difference;
use super::draft::{Draft, SHOWN, TYPED};
use super::findings::words;

/// Makes one page's fields, and remembers which keys have one.
pub(super) struct Fields<'a> {
    source: &'a Source,
    draft: &'a Draft,
    errors: HashMap<&'a str, Vec<&'a Finding>>,
    /// The key whose field gets the focus.
    focus: Option<&'a str>,
    pub made: BTreeSet<String>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(
        source: &'a Source,
        draft: &'a Draft,
        errors: &'a [Finding],
        focus: Option<&'a str>,
    ) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        errors.iter().for_each(|it| by_key.entry(it.key.as_str()).or_default().push(it));
        Self { source, draft, errors: by_key, focus, made: BTreeSet::new() }
    }

    /// `label` is for a field that has no label of its own. `default` is what an unset key comes to.
    pub(super) fn control(&mut self, key: &str, label: Option<&str>, default: &str) -> Markup {
        self.made.insert(key.into());
        let shown = QueueEdit::value_in(self.source, key);
        let typed = self.draft.keys.get(key);
        let value = typed.map_or(shown, |it| it);
        let (id, name) = (id("key", key), format!("{TYPED}{key}"));
        let (class, has_focus) = (typed.map(|_| "changed"), self.focus == Some(key));
        let invalid = self.errors.contains_key(key).then_some("true");
        let notes = (invalid.is_some() || typed.is_some()).then(|| self::id("notes", key));
        // What a key comes to says nothing of its default while it is set.
        let default = Some(default).filter(|it| !it.is_empty() && shown.is_empty());
        html! {
            @if key.ends_with(".state") && ["", "RUNNING", "STOPPED"].contains(&value) {
                select id=(id) name=(name) class=[class] autofocus[has_focus] aria-label=[label] aria-invalid=[invalid] aria-describedby=[notes] {
                    option value="" { "not set" }
                    @for it in ["RUNNING", "STOPPED"] { option selected[it == value] { (it) } }
                }
            } @else if value.contains(['\n', '\r']) {
                // An input would lose the ends of lines, and a parser drops the first that a textarea has.
                textarea id=(id) name=(name) class=[class] autofocus[has_focus] aria-label=[label] aria-invalid=[invalid] aria-describedby=[notes] rows="4" { "\n" (value) }
            } @else {
                input id=(id) name=(name) value=(value) placeholder=[default] class=[class] autofocus[has_focus] aria-label=[label] aria-invalid=[invalid] aria-describedby=[notes];
            }
            @if !shown.is_empty() { input type="hidden" name={ (SHOWN) (key) } value=(shown); }
            @if !value.is_empty() && value.trim().is_empty() { small .hint { "a space" } }
        }
    }

    /// What a changed key is in force, in words, since the mark on its field is only a colour.
    pub(super) fn former(&self, key: &str) -> Markup {
        html! {
            @if self.draft.keys.contains_key(key) {
                small .hint id=[(!self.errors.contains_key(key)).then(|| id("notes", key))] {
                    "was " (difference::value(QueueEdit::value_in(self.source, key)))
                }
            }
        }
    }

    pub(super) fn errors(&self, key: &str) -> Markup {
        html! {
            @if let Some(errors) = self.errors.get(key) {
                div .error id=(id("notes", key)) { @for it in errors { (words(it)) } }
            }
        }
    }

    /// The keys that have an error, in order.
    pub(super) fn refused_keys(&self) -> BTreeSet<&'a str> {
        self.errors.keys().copied().collect()
    }
}

/// A key can have spaces, and an id cannot.
pub(super) fn id(kind: &str, key: &str) -> String {
    format!("{kind}-{}", String::from_iter(form_urlencoded::byte_serialize(key.as_bytes())))
}

/// The end of a queue's key for `name` in one partition.
pub(super) fn in_partition(partition: &Partition, name: &str) -> String {
    match partition.is_default() {
        true => name.into(),
        false => format!("accessible-node-labels.{partition}.{name}"),
    }
}
