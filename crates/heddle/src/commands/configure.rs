//! What `queue apply` and the changes of `config` share: one call, and the report of its effect.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use heddle_client::Client;
use heddle_client::proto::configure_request::Change;
use heddle_client::proto::{
    ConfigureRequest, Entitlement, Finding, QueueChange, Resources, WhatIfRequest, what_if_request,
};
use serde_json::{Value, json};

use super::what_if;
pub(crate) use super::what_if::DryRun;
use crate::context::Context;
use crate::output::{self, Table, json, text};

/// `file_warnings` are those that only the reader of a file can see, such as duplicate keys.
pub(crate) async fn run(
    change: Change,
    file_warnings: Vec<Finding>,
    DryRun { dry_run }: DryRun,
    client: &Client,
    context: &Context,
) -> Result<ExitCode> {
    let request = ConfigureRequest {
        change: Some(change),
        dry_run,
        file_warnings: file_warnings.clone(),
        ..Default::default()
    };
    let reply = client.configure(request.clone()).await?;
    let warnings = [file_warnings, reply.warnings].concat();
    let valid = reply.errors.is_empty();

    let mut sections = findings(&reply.errors, &warnings);
    if valid {
        sections.push(changes(&reply.changes).or("No queue's resources change."));
    }
    let mut tried = None;
    if valid && dry_run {
        let change = Some(what_if_request::Change::Configure(request));
        // A replica that is too busy for trials has still said that the change is valid.
        match client.what_if(WhatIfRequest { change, stale: false }).await {
            Ok(reply) => sections.extend(what_if::sections(tried.insert(reply))),
            Err(error) => output::notice(format_args!("the change was not tried: {error}")),
        }
    }
    sections.push(match (valid, dry_run) {
        (true, false) => format!("Version {} is now in force.", reply.version),
        (true, true) => format!("Dry run: valid. Version {} stays in force.", reply.version),
        (false, _) => format!("Version {} stays in force.", reply.version),
    });
    let json = json!({
        "applied": valid && !dry_run,
        "version": reply.version,
        "errors": json::list(&reply.errors, json::finding),
        "warnings": json::list(&warnings, json::finding),
        "changes": json::list(&reply.changes, change_json),
        "what_if": tried.as_ref().map(what_if::as_json),
    });
    context.show(json, sections.join("\n\n"))?;
    ensure!(valid, "nothing was changed: {}", summary(&reply.errors));
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn finding(finding: &heddle_config::Finding) -> Finding {
    let heddle_config::Finding { key, value, problem, fix } = finding.clone();
    Finding { key, value, problem, fix }
}

/// The first error, and how many follow it.
pub(crate) fn summary(errors: &[Finding]) -> String {
    let Some(Finding { key, problem, .. }) = errors.first() else { return String::new() };
    let first = if key.is_empty() { problem.clone() } else { format!("{key}: {problem}") };
    match errors.len() - 1 {
        0 => first,
        more => format!("{first} (and {})", text::count(more, "more error")),
    }
}

/// A paragraph for each finding.
pub(crate) fn findings(errors: &[Finding], warnings: &[Finding]) -> Vec<String> {
    let paragraph = |severity: &str, finding: &Finding| {
        let mut fields = Table::default().indented(2);
        let Finding { key, value, problem, fix } = finding;
        // The subject of many a problem is its key or value, so those come first.
        let headline = match value {
            _ if key.is_empty() => problem.clone(),
            Some(value) => format!("{key} = '{value}'"),
            None => key.clone(),
        };
        fields.field("problem", if key.is_empty() { "" } else { problem });
        fields.field("fix", fix);
        format!("{severity}: {}\n{fields}", text::clean(&headline)).trim_end().to_owned()
    };
    let errors = errors.iter().map(|finding| paragraph("error", finding));
    errors.chain(warnings.iter().map(|finding| paragraph("warning", finding))).collect()
}

fn changes(changes: &[QueueChange]) -> Table {
    let mut table = Table::new(["QUEUE", "PARTITION", "GUARANTEED", "MAXIMUM"]);
    for change in changes {
        table.row([
            &change.queue,
            &text::partition(&change.partition),
            &transition(change, |entitlement| &entitlement.guaranteed),
            &transition(change, |entitlement| &entitlement.maximum),
        ]);
    }
    table
}

fn transition(change: &QueueChange, figure: fn(&Entitlement) -> &Option<Resources>) -> String {
    let (before, after) = (change.before.as_ref().map(figure), change.after.as_ref().map(figure));
    let shown_after = after.map_or("removed".into(), text::resources);
    if before == after {
        return shown_after;
    }
    format!("{} -> {shown_after}", before.map_or("new".into(), text::resources))
}

fn change_json(change: &QueueChange) -> Value {
    let entitlement = |entitlement: &Entitlement| {
        json!({
            "guaranteed": json::resources(&entitlement.guaranteed),
            "maximum": json::resources(&entitlement.maximum),
        })
    };
    json!({
        "queue": change.queue,
        "partition": change.partition,
        "before": change.before.as_ref().map(entitlement),
        "after": change.after.as_ref().map(entitlement),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_figure_that_changes_has_an_arrow() {
        let gigabytes =
            |n: u64| Some(Resources { memory_mb: n * 1024, vcores: n, ..Default::default() });
        let entitlement = |n| Some(Entitlement { guaranteed: gigabytes(n), maximum: gigabytes(8) });
        let mut change =
            QueueChange { before: entitlement(2), after: entitlement(4), ..Default::default() };
        assert_eq!(transition(&change, |e| &e.guaranteed), "2 GB, 2 vcores -> 4 GB, 4 vcores");
        assert_eq!(transition(&change, |e| &e.maximum), "8 GB, 8 vcores");
        change.after = None;
        assert_eq!(transition(&change, |e| &e.maximum), "8 GB, 8 vcores -> removed");
    }
}
