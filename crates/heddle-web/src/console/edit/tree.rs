//! The editor's first view: the queues in a tree, with their commonest keys in one partition.

use std::collections::HashMap;

use heddle_core::Fraction;
use heddle_core::units::memory;
use heddle_rm::QueueEdit;
use maud::{Markup, html};

use super::difference;
use super::draft::owner;
use super::editor::Editor;
use super::fields::{Fields, id, in_partition};
use super::outline::{Entry, InForce};
use crate::console::parts::{badge, table, theirs};
use crate::console::search::paged;

const ROWS: usize = 200;
const HEADINGS: [&str; 8] = [
    "Queue",
    "Capacity",
    "Maximum",
    "AM share",
    "User limit factor",
    "State",
    "#Guaranteed now",
    "Actions",
];

impl Editor<'_> {
    /// The queues whose paths have the text that the visitor looks for.
    fn found(&self) -> Vec<&Entry> {
        let text = self.filter.to_lowercase();
        self.outline.queues.iter().filter(|it| it.path.to_lowercase().contains(&text)).collect()
    }

    /// Turns to the page of the tree that has a queue.
    pub(super) fn turn_to(&mut self, path: &str) {
        if !self.found().iter().any(|it| it.path == path) {
            self.filter.clear();
        }
        self.page = self.found().iter().position(|it| it.path == path).unwrap_or(0) / ROWS + 1;
    }

    pub(super) fn tree(&self, fields: &mut Fields<'_>) -> Markup {
        let found = self.found();
        let (shown, pager) = paged(self.page, ROWS, found.len(), "queue", |page, word| {
            html! { button formaction=(self.address(&self.place().with("page", &page.to_string()))) { (word) } }
        });
        let mut refused = HashMap::<_, Vec<_>>::new();
        for key in fields.refused_keys() {
            if let Some((path, _)) = owner(key, |it| self.outline.has(it)) {
                refused.entry(path).or_default().push(key);
            }
        }
        let rows = html! {
            @for queue in &found[shown] {
                (self.row(queue, fields))
                @if let Some(keys) = refused.get(&*queue.path) {
                    tr .refusals { td colspan=(HEADINGS.len()) { @for key in keys { (difference::key(key)) (fields.errors(key)) } } }
                }
            }
        };
        html! {
            div .heading {
                p .tools {
                    label for="q" { "Find" }
                    input #q type="search" name="q" value=(self.filter) placeholder="Part of a path";
                    button { "Find" }
                }
                p .tools {
                    label for="new-queue" { "New queue" }
                    input #new-queue name="new_queue" value=[self.kept("new_queue")] placeholder="root.etl.night";
                    button { "Add" }
                }
            }
            @if found.is_empty() {
                p .empty { "No queue's path has that text." }
            } @else {
                div .tree { (table("Queues", &HEADINGS, rows)) }
            }
            (pager)
            p .note {
                "A capacity is a percentage of the parent's, such as " code { "30" } ", a weight, such as " code { "2w" }
                ", or an amount, such as " code { "[memory=8Gi,vcores=4]" } ". An empty field sets nothing, and shows in italics what the queue has instead."
                @if !self.partition.is_default() { " Once any queue has a capacity for a label, only those that have one get any of it." }
            }
        }
    }

    fn row(&self, queue: &Entry, fields: &mut Fields<'_>) -> Markup {
        let Entry { path, is_leaf, now } = queue;
        let (is_root, is_removed) = (path == "root", self.draft.removes(path));
        let here = format!("{}#{}", self.address(&self.place()), id("queue", path));
        let default = |figure: fn(&InForce) -> String| now.as_ref().map(figure).unwrap_or_default();
        let own = |name: &str| in_partition(&self.partition, name);
        let cells = [
            (!is_root, own("capacity"), default(|it| decimal(it.capacity, 100.0))),
            (!is_root, own("maximum-capacity"), default(|it| decimal(it.max_capacity, 100.0))),
            (
                *is_leaf,
                own("maximum-am-resource-percent"),
                default(|it| decimal(it.am_fraction, 1.0)),
            ),
            (
                *is_leaf,
                "user-limit-factor".into(),
                default(|it| it.user_limit_factor.map_or("-1".into(), |it| decimal(it, 1.0))),
            ),
            (true, "state".into(), String::new()),
        ];
        html! {
            tr id=(id("queue", path)) {
                th .queue scope="row" .parent[!is_leaf] {
                    div .branch {
                        @if self.filter.is_empty() { @for _ in path.matches('.') { span .indent {} } }
                        span .clamped title=(path) {
                            (theirs(if self.filter.is_empty() { path.rsplit('.').next().unwrap_or(path) } else { path }))
                        }
                        span .marks {
                            @match now {
                                None => { " " (badge("new")) }
                                Some(now) => {
                                    @if now.is_stopped { " " (badge("stopped")) }
                                    @if !now.is_accessible { " " (badge("no access")) }
                                }
                            }
                        }
                    }
                }
                @if is_removed {
                    td .removed colspan=(cells.len()) { "To be removed" }
                } @else {
                    @for ((applies, name, default), heading) in cells.iter().zip(&HEADINGS[1..]) {
                        @let key = QueueEdit::key(path, name);
                        td data-name=[applies.then_some(heading)] {
                            @if *applies { (fields.control(&key, Some(&format!("{heading} of {path}")), default)) (fields.former(&key)) }
                        }
                    }
                }
                td .number data-name=[now.as_ref().map(|_| "Guaranteed now")] { (default(|it| memory(it.guaranteed.memory_mb()))) }
                td .buttons {
                    @if self.draft.removed.contains(path) {
                        button name="keep" value=(path) formaction=(here) aria-label={ "Keep " (path) } { "Keep" }
                    } @else if !is_removed {
                        button formaction=(self.address(&self.place().with("queue", path))) aria-label={ "All keys of " (path) } { "All keys" }
                        @if !is_root { " " button name="remove" value=(path) formaction=(here) aria-label={ "Remove " (path) } { "Remove" } }
                    }
                }
            }
        }
    }
}

/// With at most three decimals.
fn decimal(fraction: Fraction, scale: f64) -> String {
    ((fraction.to_f64() * scale * 1000.0).round() / 1000.0).to_string()
}
