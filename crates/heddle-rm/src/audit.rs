//! The record of administrative changes: who, what and when.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use heddle_core::request::Request;
use heddle_core::yarn::{AttributeVerb, NodeSize, SuccessionCommand};
use serde::{Deserialize, Serialize};

const KEPT: usize = 10_000;
const TEXT_BYTES: usize = 1024;

/// A change, before it is known to have taken effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub by: String,
    pub what: String,
}

impl Note {
    pub(crate) fn new(by: &str, what: impl Display) -> Self {
        Self { by: cut(by.into()), what: cut(what.to_string()) }
    }

    pub(crate) fn about(by: &str, request: &Request) -> Self {
        let what = match request {
            Request::AddLabels(labels) => {
                list("added labels", labels, |label| match label.exclusive {
                    true => label.name.to_string(),
                    false => format!("{}(exclusive=false)", label.name),
                })
            }
            Request::RemoveLabels(names) => list("removed labels", names, ToString::to_string),
            Request::MapNodes(changes) => list("mapped", changes, |(target, label)| match label {
                Some(label) => format!("{target}={}", label.as_str()),
                None => format!("{target} (mapping removed)"),
            }),
            Request::PutRule(rule) => format!("set rule {} for label {}", rule.name, rule.label),
            Request::RemoveRule(name) => format!("removed rule {name}"),
            Request::Drain { targets, .. } => list("drained", targets, ToString::to_string),
            Request::Recommission(targets) => list("recommissioned", targets, ToString::to_string),
            Request::ResizeNodes(sizes) => list("resized", sizes, size),
            Request::SetNodeSizes { sizes, read_by, .. } => {
                list(&format!("applied the dynamic-resources.xml of {read_by}:"), sizes, size)
            }
            Request::MapAttributes { edit, .. } => {
                let verb = match edit.verb {
                    AttributeVerb::Add => "added attributes",
                    AttributeVerb::Remove => "removed attributes",
                    AttributeVerb::Replace => "replaced attributes",
                };
                list(verb, &edit.hosts, |(host, attributes)| format!("{host} {attributes:?}"))
            }
            Request::SetHostLists { lists, .. } => match lists.read_by.as_str() {
                "" => "applied the include and exclude files".into(),
                replica => format!("applied the include and exclude files of {replica}"),
            },
            Request::Revoke(it, _) => format!("revoked certificates of {}", it.holder),
            Request::Succession(_, SuccessionCommand::Open { .. }) => "took over from stock".into(),
            Request::Succession(_, SuccessionCommand::Settle) => "began to hand back".into(),
            Request::Succession(_, SuccessionCommand::HandBack) => "handed back to stock".into(),
            Request::Succession(_, SuccessionCommand::Reopen) => "cancelled a hand-back".into(),
            Request::ForgetGroups => "had users' groups looked up afresh".into(),
            Request::Kill { app, .. } => format!("killed {app}"),
            Request::Move { app, queue, .. } => format!("moved {app} to {queue}"),
            Request::SetPriority { app, priority, .. } => {
                format!("asked for priority {priority} for {app}")
            }
            _ => "made a change".into(),
        };
        Self::new(by, what)
    }
}

fn size((node, to, timeout_ms): &NodeSize) -> String {
    let within = timeout_ms.map(|ms| format!(" within {ms} ms")).unwrap_or_default();
    format!("{node} to {to}{within}")
}

fn list<T>(verb: &str, items: &[T], word: impl Fn(&T) -> String) -> String {
    const NAMED: usize = 20;
    let named = Vec::from_iter(items.iter().take(NAMED).map(word)).join(", ");
    match items.len().saturating_sub(NAMED) {
        0 => format!("{verb} {named}"),
        more => format!("{verb} {named} and {more} more"),
    }
}

fn cut(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(TEXT_BYTES));
    text
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The entry that made the change.
    pub index: u64,
    pub at_ms: u64,
    pub note: Note,
}

/// The latest records, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trail(VecDeque<Arc<Record>>);

impl Trail {
    pub(crate) fn add(&mut self, record: Record) {
        if self.0.len() >= KEPT {
            self.0.pop_front();
        }
        self.0.push_back(record.into());
    }

    pub(crate) fn latest(&self, count: usize) -> Vec<Record> {
        let older = self.0.len().saturating_sub(count);
        self.0.iter().skip(older).map(|record| Record::clone(record)).collect()
    }
}
