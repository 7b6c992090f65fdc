//! `heddle queue`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use heddle_client::proto::configure_request::Change;
use heddle_client::proto::{ListQueuesRequest, Properties, Queue, QueuePartition, Resources};
use heddle_rm::QueueEdit;
use serde_json::{Value, json};

use super::configure::{self, DryRun};
use crate::context::{Context, Read};
use crate::output::{Table, json, text};
use crate::parse;

const ABRIDGED: &str = "\n\nQueues are shown only under the labels that they configure or use. \
                        For every queue under one label, add --label.";
const NAMESPACES: [&str; 3] = ["yarn.", "hadoop.", "heddle."];

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show the queue tree of each partition that has nodes or demand
    List {
        /// Only this queue and those below it
        queue: Option<String>,
        /// Only this partition; '' is the default one
        #[arg(long, value_parser = parse::partition)]
        label: Option<String>,
        #[command(flatten)]
        read: Read,
    },
    /// Show one queue in full
    Show {
        /// A full path, or an unambiguous short name
        queue: String,
        #[command(flatten)]
        read: Read,
    },
    /// Replace the queue configuration with a capacity-scheduler.xml, in one step
    Apply {
        #[arg(value_name = "XML")]
        file: PathBuf,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Set some keys of the queue file, in one step
    Set {
        /// A whole key, such as yarn.scheduler.capacity.root.a.capacity; an empty VALUE removes it
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = whole_key)]
        keys: Vec<(String, String)>,
        #[command(flatten)]
        dry_run: DryRun,
    },
}

pub(crate) async fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    match command {
        Command::List { queue, label, read: Read { stale } } => {
            let request = ListQueuesRequest {
                stale,
                queue: queue.unwrap_or_default(),
                partition: label.clone(),
                ..Default::default()
            };
            let mut reply = client.list_queues(request).await?;
            if let Some(label) = &label {
                reply.queues.retain(|queue| !queue.partitions.is_empty());
                anyhow::ensure!(!reply.queues.is_empty(), "no such queue can access '{label}'");
            }
            let json = json!({"queues": json::list(&reply.queues, queue_json), "abridged": reply.abridged});
            let note = if reply.abridged { ABRIDGED } else { "" };
            context.show_read(reply.served, json, format!("{}{note}", trees(&reply.queues)))
        }
        Command::Show { queue: name, read: Read { stale } } => {
            let request = ListQueuesRequest {
                stale,
                queue: name.clone(),
                partition: None,
                ..Default::default()
            };
            let reply = client.list_queues(request).await?;
            let queue =
                reply.queues.first().with_context(|| format!("there is no queue '{name}'"))?;
            context.show_read(reply.served, json!({"queue": queue_json(queue)}), details(queue))
        }
        Command::Set { keys, dry_run } => {
            let change = Change::QueueKeys(Properties { values: keys.into_iter().collect() });
            configure::run(change, Vec::new(), dry_run, &client, context).await
        }
        Command::Apply { file, dry_run } => {
            let read = heddle_config::read_queue_file(&file)?;
            let change = Change::Queues(Properties { values: read.properties });
            let warnings = read.warnings.iter().map(configure::finding).collect();
            configure::run(change, warnings, dry_run, &client, context).await
        }
    }
}

/// A queue file may hold any key, so the cluster would store a shortened one and never read it.
/// One that is stored can still be removed.
fn whole_key(text: &str) -> Result<(String, String), String> {
    let (key, value) = parse::key_value(text)?;
    if value.is_empty() || NAMESPACES.iter().any(|it| key.starts_with(it)) {
        return Ok((key, value));
    }
    Err(format!("give the whole key, such as {}{key}", QueueEdit::PREFIX))
}

/// The queue's name, indented by its depth below `top`.
fn branch(path: &str, top: &str) -> String {
    match (path.strip_prefix(top), path.rsplit_once('.')) {
        (Some(below), Some((_, name))) if !below.is_empty() => {
            format!("{}{name}", "  ".repeat(below.matches('.').count()))
        }
        _ => path.into(),
    }
}

/// Partitions with neither nodes nor demand would only add rows of zeros, unless all are so.
fn partitions_worth_showing(queues: &[Queue]) -> Vec<&str> {
    let is_some = |amount: &Option<Resources>| amount.as_ref().is_some_and(|a| a.memory_mb > 0);
    let all = || queues.iter().flat_map(|queue| &queue.partitions);
    let live = all().filter(|f| [&f.maximum, &f.used, &f.pending].into_iter().any(is_some));
    let mut names: Vec<_> = live.map(|figures| figures.partition.as_str()).collect();
    if names.is_empty() {
        names.extend(all().map(|figures| figures.partition.as_str()));
    }
    names.sort_unstable();
    names.dedup();
    names
}

fn trees(queues: &[Queue]) -> Table {
    let top = queues.first().map_or("", |queue| &queue.path);
    let mut table = Table::new([
        "PARTITION",
        "QUEUE",
        "STATE",
        "APPS",
        "CAPACITY",
        "MAX",
        "GUARANTEED",
        "USED",
        "PENDING",
    ]);
    for partition in partitions_worth_showing(queues) {
        for queue in queues {
            let Some(figures) = queue.partitions.iter().find(|f| f.partition == partition) else {
                continue;
            };
            table.row([
                &text::partition(partition),
                &branch(&queue.path, top),
                &text::word(queue.state().as_str_name()),
                &(queue.active_applications + queue.pending_applications),
                &text::percent(figures.absolute_capacity),
                &text::percent(figures.absolute_max_capacity),
                &text::resources(&figures.guaranteed),
                &text::resources(&figures.used),
                &text::resources(&figures.pending),
            ]);
        }
    }
    table
}

fn details(queue: &Queue) -> String {
    let mut fields = Table::default();
    fields.field("Queue", &queue.path);
    let origin = if queue.automatic { ", created on demand" } else { "" };
    fields.field("Kind", format!("{}{origin}", if queue.leaf { "leaf" } else { "parent" }));
    fields.field("State", text::word(queue.state().as_str_name()));
    fields.field("Accessible labels", queue.accessible_labels.join(", "));
    fields.field("Default label", &queue.default_label);
    fields.field("Active applications", queue.active_applications);
    fields.field("Pending applications", queue.pending_applications);

    let mut sections = vec![fields.to_string()];
    for figures in &queue.partitions {
        let share = |amount, fraction| {
            format!("{} ({} of the partition)", text::resources(amount), text::percent(fraction))
        };
        let mut fields = Table::default().indented(2);
        fields.field("Guaranteed", share(&figures.guaranteed, figures.absolute_capacity));
        fields.field("Maximum", share(&figures.maximum, figures.absolute_max_capacity));
        fields.field("Used", text::resources(&figures.used));
        fields.field("Pending", text::resources(&figures.pending));
        fields.field("Used by AMs", text::resources(&figures.am_used));
        fields.field("AM limit", text::resources(&figures.am_limit));
        sections.push(format!("Partition {}\n{fields}", text::partition(&figures.partition)));
    }
    sections.join("\n\n")
}

fn queue_json(queue: &Queue) -> Value {
    json!({
        "path": queue.path,
        "leaf": queue.leaf,
        "state": text::word(queue.state().as_str_name()),
        "automatic": queue.automatic,
        "accessible_labels": queue.accessible_labels,
        "default_label": queue.default_label,
        "active_applications": queue.active_applications,
        "pending_applications": queue.pending_applications,
        "partitions": json::list(&queue.partitions, partition_json),
    })
}

fn partition_json(figures: &QueuePartition) -> Value {
    json!({
        "partition": figures.partition,
        "absolute_capacity": figures.absolute_capacity,
        "absolute_max_capacity": figures.absolute_max_capacity,
        "guaranteed": json::resources(&figures.guaranteed),
        "maximum": json::resources(&figures.maximum),
        "used": json::resources(&figures.used),
        "pending": json::resources(&figures.pending),
        "am_used": json::resources(&figures.am_used),
        "am_limit": json::resources(&figures.am_limit),
    })
}

#[cfg(test)]
mod tests {
    use super::{branch, whole_key};

    #[test]
    fn a_key_without_its_prefix_can_be_removed_but_not_set() {
        for key in ["root.a.capacity", "maximum-applications"] {
            let whole = format!("yarn.scheduler.capacity.{key}");
            assert!(whole_key(&format!("{key}=5")).unwrap_err().ends_with(&whole));
            assert_eq!(whole_key(&format!("{whole}=5")), Ok((whole, "5".into())));
            assert_eq!(whole_key(&format!("{key}=")), Ok((key.into(), String::new())));
        }
    }

    #[test]
    fn a_tree_is_indented_from_its_top() {
        let paths = ["root.a", "root.a.b", "root.a.b.c"];
        assert_eq!(paths.map(|path| branch(path, "root.a")), ["root.a", "  b", "    c"]);
    }
}
