//! `heddle simulate`: the real scheduler on a scenario file, offline.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use heddle_client::proto::{Finding, Resources};
use heddle_core::NamedResources;
use heddle_sim::{Failure, Run, Scenario};
use serde_json::{Value, json};

use super::configure;
use crate::context::Context;
use crate::output::{Table, json, text};

/// Waiting applications that are explained. Each explanation costs a look at every node.
const EXPLAINED: usize = 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A JSON file of properties and steps
    scenario: PathBuf,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let run = Scenario::read(&args.scenario)?.run();
    // A failed step still shows the cluster as it then stood.
    if !matches!(run.failure, Some(Failure::ConfigRefused(_) | Failure::ConfigAccepted)) {
        match context.json {
            true => context.show(as_json(&run), "")?,
            false => context.show(Value::Null, as_text(&run))?,
        };
    }
    let verdict = run.failure.map_or(Ok(ExitCode::SUCCESS), Err);
    verdict.with_context(|| args.scenario.display().to_string())
}

fn as_json(run: &Run) -> Value {
    let containers = run.containers().map(|container| {
        json!({
            "app": container.app,
            "node": container.node.to_string(),
            "partition": container.partition,
            "memory_mb": container.size.memory_mb,
            "vcores": container.size.vcores,
            "resources": container.size.named,
        })
    });
    let queues = run.queue_use().into_iter().map(|row| {
        json!({
            "queue": row.queue,
            "partition": row.partition,
            "guaranteed": amount(&row.guaranteed),
            "maximum": amount(&row.maximum),
            "used": amount(&row.used),
            "pending": amount(&row.pending),
        })
    });
    let waiting = run.waiting().take(EXPLAINED);
    let waiting = waiting.map(|(app, why)| json!({"app": app, "diagnostics": why}));
    let [errors, warnings] = findings(run);
    json!({
        "containers": Value::from_iter(containers),
        "queues": Value::from_iter(queues),
        "waiting_apps": run.waiting().len(),
        "waiting": Value::from_iter(waiting),
        "errors": json::list(&errors, json::finding),
        "warnings": json::list(&warnings, json::finding),
    })
}

fn amount(size: &NamedResources) -> Value {
    json!({"memory_mb": size.memory_mb, "vcores": size.vcores, "resources": size.named})
}

fn findings(run: &Run) -> [Vec<Finding>; 2] {
    [&run.errors, &run.warnings].map(|list| list.iter().map(configure::finding).collect())
}

fn as_text(run: &Run) -> String {
    let [errors, warnings] = findings(run);
    let mut sections = configure::findings(&errors, &warnings);
    if !errors.is_empty() {
        sections.push("The configuration is refused, as the scenario expects.".into());
        return sections.join("\n\n");
    }
    sections.push(format!(
        "After {}: {} running, {} waiting for more.",
        text::count(run.steps, "step"),
        text::count(run.containers().count(), "container"),
        text::count(run.waiting().len(), "application"),
    ));
    let waiting = run.waiting().take(EXPLAINED);
    sections.extend(waiting.map(|(app, why)| text::clean(&format!("{app}: {why}"))));

    let mut table = Table::new(["PARTITION", "QUEUE", "GUARANTEED", "MAXIMUM", "USED", "PENDING"]);
    for row in run.queue_use() {
        let [guaranteed, maximum, used, pending] =
            [row.guaranteed, row.maximum, row.used, row.pending].map(in_words);
        let partition = text::partition(row.partition.as_str());
        table.row([&partition, &row.queue, &guaranteed, &maximum, &used, &pending]);
    }
    sections.push(table.or("The cluster has no nodes."));
    sections.join("\n\n")
}

fn in_words(NamedResources { memory_mb, vcores, named }: NamedResources) -> String {
    let named = named.into_iter().map(|(name, amount)| (name.into(), amount)).collect();
    text::resources(&Resources { memory_mb, vcores, named })
}
