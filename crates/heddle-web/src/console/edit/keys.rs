//! The editor's other views: every key of one queue, and the keys that belong to no queue.

use std::collections::BTreeSet;

use heddle_rm::QueueEdit;
use maud::{Markup, html};

use super::draft::owner;
use super::editor::Editor;
use super::fields::{Fields, id, in_partition};
use crate::console::parts::theirs;
use crate::console::text::sentence;
use crate::names::partition_name;

/// Keys that get a field even while they are not set, each with its meaning.
type Keys = &'static [(&'static str, &'static str)];

const IN_A_PARTITION: Keys = &[
    (
        "capacity",
        "A percentage of the parent's, a weight such as `2w`, or `[memory=8Gi,vcores=4]`.",
    ),
    ("maximum-capacity", "A percentage of the parent's maximum, or an amount."),
    ("maximum-am-resource-percent", "The fraction that AMs may hold, such as `0.2`."),
];
const OF_A_QUEUE: [(&str, Keys); 4] = [
    (
        "Limits",
        &[
            (
                "user-limit-factor",
                "The multiple of the guarantee that one user may hold. `-1` is no cap.",
            ),
            (
                "minimum-user-limit-percent",
                "The least that a user is limited to when others compete.",
            ),
            (
                "maximum-applications",
                "Unfinished applications, beyond which submissions are refused.",
            ),
            ("max-parallel-apps", "Applications that run at once."),
            ("maximum-allocation-mb", "The memory of the largest container."),
            ("maximum-allocation-vcores", "The vcores of the largest container."),
            ("maximum-application-lifetime", "In seconds."),
            ("default-application-lifetime", "In seconds."),
        ],
    ),
    (
        "Labels",
        &[
            ("accessible-node-labels", "With commas between, or `*`. A single space is none."),
            ("default-node-label-expression", "For asks without a label, such as `TASK|CORE`."),
        ],
    ),
    (
        "Scheduling",
        &[
            ("state", "A stopped queue takes no new application."),
            (
                "ordering-policy",
                "On a leaf, `fifo` or `fair`. On a parent, `utilization` or `priority-utilization`.",
            ),
            ("priority", "Counts under a parent with `priority-utilization`."),
            ("default-application-priority", "For an application that asks for none."),
            ("disable_preemption", "With `true`, none of its containers is preempted."),
        ],
    ),
    (
        "Access",
        &[
            (
                "acl_submit_applications",
                "`user1,user2 group1,group2`, or `*`. A single space is nobody.",
            ),
            ("acl_administer_queue", "The same. A grant on any queue above it is enough."),
        ],
    ),
];
const OF_THE_SCHEDULER: Keys = &[
    ("maximum-am-resource-percent", "For each queue that has none of its own."),
    ("maximum-applications", "Unfinished applications, shared among the queues by capacity."),
    ("queue-mappings", "With commas between: `u:USER:QUEUE` or `g:GROUP:QUEUE`."),
    ("legacy-queue-mode.enabled", "With `false`, percentages, weights and amounts can be mixed."),
];

impl Editor<'_> {
    pub(super) fn queue_keys(&self, path: &str, fields: &mut Fields<'_>) -> Markup {
        let prefix = QueueEdit::key(path, "");
        html! {
            h2 .name { "Keys of " (theirs(path)) }
            // Adding and removing queues changes this key, which has no field unless it was typed.
            @if !self.draft.keys.contains_key(&QueueEdit::key(path, "queues")) { (fields.errors(&QueueEdit::key(path, "queues"))) }
            (group(&format!("In partition {}", partition_name(&self.partition)), html! {
                @for (name, hint) in IN_A_PARTITION { (field(fields, &prefix, &in_partition(&self.partition, name), hint)) }
            }))
            @for (title, keys) in OF_A_QUEUE {
                (group(title, html! { @for (name, hint) in keys { (field(fields, &prefix, name, hint)) } }))
            }
            (self.other_keys(Some(path), &prefix, "auto-queue-creation-v2.enabled", fields))
        }
    }

    pub(super) fn scheduler_keys(&self, fields: &mut Fields<'_>) -> Markup {
        html! {
            h2 { "Scheduler-wide keys" }
            (group("Common keys", html! {
                @for (name, hint) in OF_THE_SCHEDULER { (field(fields, QueueEdit::PREFIX, name, hint)) }
            }))
            (self.other_keys(None, QueueEdit::PREFIX, "node-locality-delay", fields))
        }
    }

    /// The keys of a queue, or of none, that have no field yet, and the fields for one more.
    fn other_keys(
        &self,
        queue: Option<&str>,
        prefix: &str,
        example: &str,
        fields: &mut Fields<'_>,
    ) -> Markup {
        let children = format!("{prefix}queues");
        let in_force = QueueEdit::scope(&self.in_force.source).into_keys();
        let all = in_force.chain(fields.refused_keys()).filter(|key| *key != children);
        let others = BTreeSet::from_iter(
            all.chain(self.draft.keys.keys().map(String::as_str)).filter(|key| {
                owner(key, |it| self.outline.has(it)).map(|it| it.0) == queue
                    && !fields.made.contains(*key)
            }),
        );
        html! {
            @if !others.is_empty() {
                (group("Other keys", html! {
                    @for key in others {
                        @match key.strip_prefix(prefix) {
                            Some(name) => (field(fields, prefix, name, "")),
                            None => (field(fields, "", key, "")),
                        }
                    }
                }))
            }
            (group("Another key", html! {
                div .field {
                    label for="new-key" { "Key" }
                    input #new-key name="new_key" value=[self.kept("new_key")] placeholder=(example);
                    small .hint { "What follows " code { (theirs(prefix)) } ", or a whole key." }
                    input type="hidden" name="new_key_prefix" value=(prefix);
                }
                div .field {
                    label for="new-value" { "Value" }
                    p .tools { input #new-value name="new_value" value=[self.kept("new_value")]; button { "Add" } }
                }
            }))
        }
    }
}

fn group(title: &str, fields: Markup) -> Markup {
    html! { fieldset { legend { (title) } div .keys { (fields) } } }
}

fn field(fields: &mut Fields<'_>, prefix: &str, name: &str, hint: &str) -> Markup {
    let key = format!("{prefix}{name}");
    html! {
        div .field {
            label for=(id("key", &key)) { code { (theirs(name)) } }
            (fields.control(&key, None, "")) (fields.former(&key)) (fields.errors(&key))
            @if !hint.is_empty() { small .hint { (sentence(hint)) } }
        }
    }
}
