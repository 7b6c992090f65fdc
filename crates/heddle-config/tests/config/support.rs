//! Configurations written as `key=value` words.

use heddle_config::{Finding, Report, check};
use heddle_core::config::{Config, QueueConfig, Source};
use heddle_core::{Fraction, Partition};

pub(crate) const ONE_LEAF: &str = "root.queues=a root.a.capacity=100";
pub(crate) const TWO_LEAVES: &str = "root.queues=a,b root.a.capacity=60 root.b.capacity=40";
pub(crate) const NESTED: &str =
    "root.queues=p root.p.capacity=100 root.p.queues=a,b root.p.a.capacity=60 root.p.b.capacity=40";

/// Adds the scheduler's prefix where a key has none; `.L` stands for `.accessible-node-labels`.
pub(crate) fn key(short: &str) -> String {
    let key = short.replace(".L", ".accessible-node-labels");
    let whole = ["yarn.", "heddle.", "hadoop."].iter().any(|start| key.starts_with(start));
    if whole { key } else { format!("yarn.scheduler.capacity.{key}") }
}

/// Later words replace earlier ones, and `~` in a value is a space.
pub(crate) fn source(base: &str, more: &str) -> Source {
    let pairs = base.split_whitespace().chain(more.split_whitespace()).map(|word| {
        let (name, value) = word.split_once('=').unwrap();
        (key(name), value.replace('~', " "))
    });
    Source { queues: pairs.collect(), ..Source::default() }
}

pub(crate) fn report(base: &str, more: &str) -> Report {
    check(source(base, more), None)
}

/// A configuration that has neither errors nor warnings.
#[track_caller]
pub(crate) fn clean(base: &str, more: &str) -> Config {
    let report = report(base, more);
    assert_eq!((report.errors, report.warnings), (vec![], vec![]));
    report.config.unwrap()
}

/// Expects exactly one finding, on this key and with this text in its line.
#[track_caller]
pub(crate) fn only(findings: &[Finding], short_key: &str, text: &str) {
    let [finding] = findings else { panic!("expected one finding, not {findings:#?}") };
    assert_eq!(finding.key, key(short_key), "{finding}");
    assert!(finding.to_string().contains(text), "{finding}");
}

#[track_caller]
pub(crate) fn refused(base: &str, more: &str, short_key: &str, text: &str) {
    let report = report(base, more);
    only(&report.errors, short_key, text);
    assert!(report.config.is_none());
}

#[track_caller]
pub(crate) fn warned(base: &str, more: &str, short_key: &str, text: &str) -> Config {
    let report = report(base, more);
    assert_eq!(report.errors, []);
    only(&report.warnings, short_key, text);
    report.config.unwrap()
}

/// The queue at a path below root.
pub(crate) fn queue<'a>(config: &'a Config, path: &str) -> &'a QueueConfig {
    path.split('.')
        .fold(&config.root, |queue, name| queue.children.iter().find(|c| c.name == name).unwrap())
}

pub(crate) fn label(name: &str) -> Partition {
    name.parse().unwrap()
}

pub(crate) fn number(text: &str) -> Fraction {
    text.parse().unwrap()
}
