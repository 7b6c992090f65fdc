//! What `heddle app show` prints.

use heddle_client::proto::{
    Application, Attempt, Container, FailedContainer, GetApplicationResponse, Outlook,
};
use serde_json::{Value, json};

use super::app;
use crate::output::{Table, json, text};

pub(crate) fn to_text(report: &GetApplicationResponse) -> String {
    let mut fields = report.application.as_ref().map(summary).unwrap_or_default();
    if let Some(outlook) = &report.outlook {
        fields.field("Headroom", text::resources(&outlook.headroom));
        fields.field("Node count", outlook.node_count);
        fields.field("Nodes for its AM", report.am_applicable_nodes);
    }
    fields.field("AM blacklist", report.am_blacklist.join(", "));
    let (failed, shown) = (report.failed_container_count, report.failed_containers.len() as u64);
    if failed > shown {
        let which = format!("{failed}, of which the first and the latest are below");
        fields.field("Failed containers", which);
    }
    let tables = [
        fields,
        report.outlook.as_ref().map(partitions).unwrap_or_default(),
        attempts(&report.attempts),
        failures(&report.failed_containers),
        containers(&report.containers),
    ];
    let shown: Vec<_> = tables.iter().filter(|t| !t.is_empty()).map(Table::to_string).collect();
    shown.join("\n\n")
}

fn summary(app: &Application) -> Table {
    let mut fields = Table::default();
    fields.field("Application", &app.id);
    fields.field("Name", &app.name);
    fields.field("Type", &app.r#type);
    fields.field("Tags", app.tags.join(", "));
    fields.field("User", &app.user);
    fields.field("Queue", &app.queue);
    fields.field("Priority", app.priority);
    fields.field("State", app::state(app));
    fields.field("Progress", text::percent(app.progress.into()));
    if app.restricted {
        fields
            .field("Not shown", "its diagnostics, attempts and containers, which you may not view");
    }
    fields.paragraph("Diagnostics", &app.diagnostics);
    fields.field("Label", app.label.as_deref().map_or("", text::partition));
    fields.field("AM label", text::partition(&app.am_label));
    fields.field("Submitted", text::moment(app.submitted_ms));
    fields.field("Finished", text::moment(app.finished_ms));
    fields.field("Tracking URL", &app.tracking_url);
    for (partition, used) in &app.used_by_partition {
        fields.field(&format!("Used in {}", text::partition(partition)), text::resources(used));
    }
    let preempted = app.preempted_resource_seconds.as_ref().filter(|it| it.memory_mb > 0);
    for (name, total) in [("Consumed", app.resource_seconds.as_ref()), ("Preempted", preempted)] {
        let Some(total) = total else { continue };
        let named =
            String::from_iter(total.named.iter().map(|(it, n)| format!(", {n} {it}-seconds")));
        fields.field(
            name,
            format!("{} MB-seconds, {} vcore-seconds{named}", total.memory_mb, total.vcores),
        );
    }
    fields
}

fn partitions(outlook: &Outlook) -> Table {
    let mut table = Table::new(["PARTITION", "HEADROOM", "ACTIVE NODES"]);
    for (partition, headroom) in &outlook.headroom_by_partition {
        let nodes = outlook.node_count_by_partition.get(partition).map(u32::to_string);
        table.row([
            &text::partition(partition),
            &text::resources(headroom),
            &nodes.unwrap_or_default(),
        ]);
    }
    table
}

fn attempts(attempts: &[Attempt]) -> Table {
    let mut table = Table::new(["ATTEMPT", "AM NODE", "STARTED", "FINISHED", "DIAGNOSTICS"]);
    for attempt in attempts {
        table.row([
            &attempt.id,
            &attempt.am_node,
            &text::moment(attempt.started_ms),
            &text::moment(attempt.finished_ms),
            &text::gist(&attempt.diagnostics),
        ]);
    }
    table
}

fn failures(failures: &[FailedContainer]) -> Table {
    let mut table = Table::new(["FAILED CONTAINER", "NODE", "STATUS", "FINISHED", "DIAGNOSTICS"]);
    for failure in failures {
        table.row([
            &failure.id,
            &failure.node,
            &failure.status,
            &text::moment(failure.finished_ms),
            &text::gist(&failure.diagnostics),
        ]);
    }
    table
}

pub(crate) fn containers(containers: &[Container]) -> Table {
    let mut table = Table::new(["CONTAINER", "NODE", "PARTITION", "SIZE", "STATE"]);
    for container in containers {
        table.row([
            &container.id,
            &container.node,
            &text::partition(&container.partition),
            &text::resources(&container.size),
            &if container.running { "running" } else { "granted" },
        ]);
    }
    table
}

pub(crate) fn container_json(container: &Container) -> Value {
    json!({
        "id": container.id,
        "node": container.node,
        "partition": container.partition,
        "size": json::resources(&container.size),
        "priority": container.priority,
        "request_id": container.request_id,
        "running": container.running,
    })
}

pub(crate) fn to_json(report: &GetApplicationResponse) -> Value {
    json!({
        "application": report.application.as_ref().map(json::application),
        "attempts": json::list(&report.attempts, |attempt| json!({
            "id": attempt.id,
            "am_container": json::nullable(&attempt.am_container),
            "am_node": json::nullable(&attempt.am_node),
            "registered": attempt.registered,
            "started_ms": json::nullable(&attempt.started_ms),
            "finished_ms": json::nullable(&attempt.finished_ms),
            "diagnostics": attempt.diagnostics,
        })),
        "containers": json::list(&report.containers, container_json),
        "failed_containers": json::list(&report.failed_containers, |failure| json!({
            "id": failure.id,
            "node": failure.node,
            "am": failure.am,
            "status": failure.status,
            "diagnostics": failure.diagnostics,
            "granted_ms": failure.granted_ms,
            "finished_ms": failure.finished_ms,
        })),
        "failed_container_count": report.failed_container_count,
        "outlook": report.outlook.as_ref().map(|outlook| json!({
            "headroom": json::resources(&outlook.headroom),
            "headroom_by_partition": json::resources_by_name(&outlook.headroom_by_partition),
            "node_count": outlook.node_count,
            "node_count_by_partition": outlook.node_count_by_partition,
        })),
        "am_blacklist": report.am_blacklist,
        "am_applicable_nodes": report.am_applicable_nodes,
    })
}
