//! Configurations written as `key=value` words.

use heddle_config::{FileError, Finding, HadoopSite, Report, check};
use heddle_core::config::{Config, QueueConfig, Source};
use heddle_core::{Fraction, Partition};
use tempfile::TempDir;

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

/// A Hadoop configuration folder with one queue.
pub(crate) struct Folder(pub TempDir);

impl Folder {
    pub(crate) fn new(yarn_site: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.xml("yarn-site.xml", yarn_site);
        folder.xml("capacity-scheduler.xml", "cs.root.queues=a cs.root.a.capacity=100");
        folder
    }

    /// Keys are whole, but for `rm.` and `cs.`.
    pub(crate) fn xml(&self, name: &str, words: &str) {
        let property = |word: &str| {
            let (name, value) = word.split_once('=').unwrap();
            let (name, value) = (site_key(name), value.replace('~', " "));
            format!("<property><name>{name}</name><value>{value}</value></property>\n")
        };
        let properties: String = words.split_whitespace().map(property).collect();
        self.write(name, &format!("<configuration>\n{properties}</configuration>"));
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    #[track_caller]
    pub(crate) fn site(&self) -> HadoopSite {
        HadoopSite::load(self.0.path()).unwrap()
    }

    #[track_caller]
    pub(crate) fn errors(&self) -> Vec<Finding> {
        match HadoopSite::load(self.0.path()) {
            Err(FileError::Invalid { errors, .. }) => errors,
            other => panic!("expected findings, not {other:#?}"),
        }
    }

    /// Expects exactly one error, on this key and with this text in its line.
    #[track_caller]
    pub(crate) fn refused(&self, short_key: &str, text: &str) {
        let errors = self.errors();
        let [error] = &errors[..] else { panic!("expected one error, not {errors:#?}") };
        assert_eq!(error.key, site_key(short_key), "{error}");
        assert!(error.to_string().contains(text), "{error}");
    }
}

pub(crate) fn site_key(short: &str) -> String {
    match short.split_once('.') {
        Some(("rm", rest)) => format!("yarn.resourcemanager.{rest}"),
        Some(("cs", rest)) => format!("yarn.scheduler.capacity.{rest}"),
        _ => short.into(),
    }
}
