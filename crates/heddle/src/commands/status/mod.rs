//! `heddle status`: each replica's own view of the cluster.

mod files;
mod findings;
mod succession;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;
use heddle_client::Client;
use heddle_client::proto::{GetStatusRequest, ReplicaStatus, Role};
use heddle_config::Replica;
use serde_json::{Value, json};

use self::findings::{LevelAdvice, differences, outsider, wrong_clock};
use crate::context::Context;
use crate::output::{Table, json, text};

/// A frozen replica accepts connections and never answers, so only a deadline reveals it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn ask(client: Client) -> Result<ReplicaStatus> {
    Ok(client.with_patience(PATIENCE).get_status(GetStatusRequest {}).await?)
}

/// The leader as the newest term knows it. A replica that was asked must claim the role itself,
/// since followers go on naming a dead leader until they elect another. One without a quorum leads nobody.
fn leader<'a>(asked: &[&str], views: &[&'a ReplicaStatus]) -> Option<&'a str> {
    let term = views.iter().map(|view| view.term).max()?;
    views.iter().filter(|view| view.term == term && view.has_quorum).find_map(|view| {
        let named = view.leader.as_str();
        match view.role() {
            Role::Leader => Some(view.id.as_str()),
            _ => (!named.is_empty() && !asked.contains(&named)).then_some(named),
        }
    })
}

pub(crate) async fn run(context: &Context) -> Result<ExitCode> {
    let replicas = context.replicas()?;
    let clients = replicas.chunks(1).map(|replica| context.client_of(replica));
    let clients = clients.collect::<Result<Vec<_>>>()?;
    let (answers, folders) = tokio::join!(
        join_all(clients.iter().cloned().map(ask)),
        join_all(clients.iter().cloned().map(files::compare)),
    );
    let views: Vec<_> = answers.iter().flatten().collect();
    let asked: Vec<_> = replicas.iter().map(|replica| replica.id.as_str()).collect();
    let leader = leader(&asked, &views);

    let mut table =
        Table::new(["REPLICA", "ADDRESS", "ROLE", "TERM", "APPLIED", "SNAPSHOT", "VERSION"]);
    let mut shapes = Vec::new();
    for ((replica, answer), folder) in replicas.iter().zip(&answers).zip(&folders) {
        let Replica { id, grpc, .. } = replica;
        match answer {
            Ok(view) => {
                let ReplicaStatus { term, applied_index, snapshot_index, version, .. } = view;
                let alone = if view.has_quorum { "" } else { " (no quorum)" };
                let role = text::word(view.role().as_str_name()) + alone;
                table.row([id, grpc, &role, term, applied_index, snapshot_index, version]);
            }
            Err(_) => table.row([id, grpc, &"unreachable", &"", &"", &"", &""]),
        }
        shapes.push(replica_json(replica, answer, folder.as_ref().map(files::json)));
    }

    let name = context.cluster_file()?.name;
    let headline = match leader {
        Some(leader) => format!("Cluster {name} is led by {leader}."),
        None => format!("Cluster {name} has no leader."),
    };
    let advice = LevelAdvice::of(&views);
    let latest = views.iter().max_by_key(|view| view.applied_index);
    let moving = latest.and_then(|view| view.succession.as_ref());
    let findings = differences(&views)
        .into_iter()
        .chain(moving.map(succession::sentence))
        .chain(views.iter().filter_map(|view| outsider(view, &views)))
        .chain(views.iter().filter_map(|view| wrong_clock(view)))
        .chain(
            asked.iter().zip(&folders).filter_map(|(id, it)| files::difference(id, it.as_ref()?)),
        )
        .chain(files::overrides(folders.iter().flatten()))
        .chain(advice.as_ref().and_then(LevelAdvice::sentence));
    let findings =
        String::from_iter(findings.map(|finding| format!("\n\n{}", text::clean(&finding))));
    let format = advice.as_ref().map(LevelAdvice::json);
    context.show(
        json!({"cluster": name, "leader": leader, "format": format, "succession": moving.map(succession::json), "replicas": shapes}),
        format!("{}\n\n{table}{findings}", text::clean(&headline)),
    )?;
    if let ([], Some(Err(cause))) = (&views[..], answers.first()) {
        bail!("no replica answered: tried {} ({cause})", asked.join(", "));
    }
    Ok(ExitCode::SUCCESS)
}

fn replica_json(replica: &Replica, answer: &Result<ReplicaStatus>, files: Option<Value>) -> Value {
    let view = answer.as_ref().ok();
    json!({
        "id": replica.id,
        "grpc": replica.grpc,
        "role": view.map_or("unreachable".into(), |view| text::word(view.role().as_str_name())),
        "applied_index": view.map(|view| view.applied_index),
        "has_quorum": view.map(|view| view.has_quorum),
        "term": view.map(|view| view.term),
        "leader": view.and_then(|view| json::nullable(&view.leader)),
        "first_log_index": view.map(|view| view.first_log_index),
        "snapshot_index": view.map(|view| view.snapshot_index),
        "snapshots_installed": view.map(|view| view.snapshots_installed),
        "totals": view.and_then(|view| view.totals).map(|totals| json!({
            "containers_granted": totals.containers_granted,
            "containers_started": totals.containers_started,
            "containers_completed": totals.containers_completed,
        })),
        "level": view.map(|view| view.level),
        "newest_level": view.and_then(|view| json::nullable(&view.newest_level)),
        "differs_from": view.map(|view| &view.differs_from),
        "digests_compared": view.map(|view| view.digests_compared),
        "clock_skew_ms": view.and_then(|view| view.clock_skew_ms),
        "files": files,
        "version": view.map(|view| &view.version),
        "error": answer.as_ref().err().map(ToString::to_string),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [&str; 3] = ["rm1", "rm2", "rm3"];

    fn view(id: &str, role: Role, term: u64, leader: &str) -> ReplicaStatus {
        let (id, leader) = (id.into(), leader.into());
        ReplicaStatus {
            id,
            role: role.into(),
            term,
            leader,
            has_quorum: true,
            ..Default::default()
        }
    }

    #[test]
    fn a_dead_leader_is_no_leader() {
        let follower = view("rm2", Role::Follower, 3, "rm1");
        assert_eq!(leader(&ALL, &[&follower]), None);
        assert_eq!(leader(&["rm2"], &[&follower]), Some("rm1"));
    }

    #[test]
    fn a_deposed_leader_yields_to_the_newer_term() {
        let views = [&view("rm1", Role::Leader, 3, "rm1"), &view("rm2", Role::Leader, 4, "rm2")];
        assert_eq!(leader(&ALL, &views), Some("rm2"));
    }
}
