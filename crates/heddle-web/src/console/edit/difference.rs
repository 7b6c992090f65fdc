//! How one configuration differs from another.

use std::cmp::Ordering;
use std::iter::from_fn;

use heddle_core::config::{Properties, Source};
use heddle_rm::QueueEdit;
use maud::{Markup, html};

use crate::console::parts::{headings, list, number, theirs};

/// The most keys in one table. A version's own page has the rest.
pub(in crate::console) const LISTED_KEYS: usize = 2_000;

/// A key whose value is not the same.
pub(in crate::console) struct Difference<'a> {
    pub key: &'a str,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
}

/// The settings that differ, and then the keys of the queue file.
pub(in crate::console) fn differences<'a>(
    before: &'a Source,
    after: &'a Source,
) -> impl Iterator<Item = Difference<'a>> {
    between(&before.settings, &after.settings).chain(between(&before.queues, &after.queues))
}

/// Walks both in step, since the history compares every version with the next.
pub(super) fn between<'a>(
    before: &'a Properties,
    after: &'a Properties,
) -> impl Iterator<Item = Difference<'a>> {
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    let every_key = from_fn(move || {
        let order = match (before.peek(), after.peek()) {
            (Some((old, _)), Some((new, _))) => old.cmp(new),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (old, new) = (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge()));
        let [before, after] = [old, new].map(|it| it.map(|(_, value)| value.as_str()));
        Some(Difference { key: old.or(new)?.0, before, after })
    });
    every_key.filter(|it| it.before != it.after)
}

pub(super) fn difference_table(name: &str, all: &[Difference<'_>]) -> Markup {
    difference_page(name, all, 0)
}

pub(in crate::console) fn difference_page(
    name: &str,
    all: &[Difference<'_>],
    skipped: usize,
) -> Markup {
    let last = all.len().min(skipped + LISTED_KEYS);
    let rows = html! {
        @for it in &all[skipped..last] {
            tr {
                th .name scope="row" { (key(it.key)) }
                td .name data-label="Before" { @match it.before { Some(it) => del { (value(it)) }, None => (value("")) } }
                td .name data-label="After" { @match it.after { Some(it) => ins { (value(it)) }, None => (value("")) } }
            }
        }
    };
    html! {
        div .difference { (list(name, headings(&["Key", "Before", "After"]), rows)) }
        p .note {
            @if all.len() > LISTED_KEYS {
                "These are keys " (number(skipped as u64 + 1)) "–" (number(last as u64)) " of " (number(all.len() as u64)) ". "
            }
            @if all.iter().any(|it| it.key.starts_with(QueueEdit::PREFIX)) {
                "The scheduler's keys are shown without " code { (QueueEdit::PREFIX) }
            }
        }
    }
}

/// A key, without the prefix that nearly all have.
pub(super) fn key(key: &str) -> Markup {
    html! { code title=(key) { (theirs(key.strip_prefix(QueueEdit::PREFIX).unwrap_or(key))) } }
}

/// To Hadoop a space is a value: as an ACL it means nobody.
pub(super) fn value(value: &str) -> Markup {
    html! {
        @if value.is_empty() {
            small { "not set" }
        } @else if value.trim().is_empty() {
            i { "a space" }
        } @else {
            span .value { (theirs(value)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_come_go_and_change_are_listed_in_order() {
        let properties = |pairs: &[(&str, &str)]| {
            Properties::from_iter(pairs.iter().map(|&(key, value)| (key.into(), value.into())))
        };
        let before = properties(&[("a", "1"), ("b", "2"), ("d", "4")]);
        let after = properties(&[("b", "2"), ("c", "3"), ("d", "5"), ("e", "6")]);
        assert_eq!(
            Vec::from_iter(between(&before, &after).map(|it| (it.key, it.before, it.after))),
            [
                ("a", Some("1"), None),
                ("c", None, Some("3")),
                ("d", Some("4"), Some("5")),
                ("e", None, Some("6"))
            ]
        );
    }
}
