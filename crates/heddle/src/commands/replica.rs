//! `heddle replica`, `heddle leader` and `heddle level`: operations on the replicas themselves.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use heddle_client::Client;
use heddle_client::proto::{
    AddReplicaRequest, ListReplicasRequest, RaiseLevelRequest, Replica, ReplicaRequest,
};
use serde_json::json;

use super::whole;
use crate::context::Context;
use crate::output::{self, Table, json, text};
use crate::parse;

const POLL: Duration = Duration::from_millis(100);
/// A learner that has been silent for this long is not catching up.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the members as the leader sees them, with the format level
    List,
    /// Add a replica that is in the cluster file and runs with --join
    ///
    /// It gets the log as a learner, and a vote once it has caught up. If this command is
    /// interrupted, run it again.
    Add(Newcomer),
    /// Put a replica that runs with --join and an empty directory in place of its former self
    Replace(Newcomer),
    /// Remove a replica, running or not, unless that would lose the quorum
    Remove { id: String },
    /// Wait until another replica can be stopped without stalling a client
    ///
    /// Run it after each start of a rolling restart. Every member must serve reads and, in a
    /// cluster of NodeManagers, go on doing so until clients have closed their idle connections.
    Wait {
        /// Fail if a replica is down after this long
        #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse::duration)]
        timeout: Duration,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Newcomer {
    id: String,
    /// Leave it without a vote
    #[arg(long)]
    learner: bool,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum LeaderCommand {
    /// Pass the lead to another replica
    Transfer {
        /// [default: the one that is furthest ahead]
        id: Option<String>,
    },
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum LevelCommand {
    /// Let the cluster write a newer format. Releases that cannot read it can then no longer run
    Raise { level: u8 },
}

pub(crate) async fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    let done = match command {
        Command::List => String::new(),
        Command::Add(newcomer) => enlist(newcomer, false, &client, context).await?,
        Command::Replace(newcomer) => enlist(newcomer, true, &client, context).await?,
        Command::Remove { id } => {
            client.remove_replica(about(&id)).await?;
            format!("Removed {id}. Take it out of the cluster file.")
        }
        Command::Wait { timeout } => {
            whole::await_lasting(timeout, context).await?;
            "Every replica serves, and one can be stopped.".into()
        }
    };
    show(&done, &client, context).await
}

pub(crate) async fn leader(command: LeaderCommand, context: &Context) -> Result<ExitCode> {
    let (client, LeaderCommand::Transfer { id }) = (context.client()?, command);
    let id = match id {
        Some(id) => id,
        None => successor(&client).await?,
    };
    client.transfer_leader(about(&id)).await?;
    show(&format!("{id} leads."), &client, context).await
}

pub(crate) async fn level(command: LevelCommand, context: &Context) -> Result<ExitCode> {
    let (client, LevelCommand::Raise { level }) = (context.client()?, command);
    client.raise_level(RaiseLevelRequest { level: level.into(), ..Default::default() }).await?;
    show("", &client, context).await
}

pub(crate) fn about(id: &str) -> ReplicaRequest {
    ReplicaRequest { id: id.into(), ..Default::default() }
}

pub(crate) async fn successor(client: &Client) -> Result<String> {
    let replicas = client.list_replicas(ListReplicasRequest {}).await?.replicas;
    let ready = replicas.into_iter().filter(|it| it.voter && it.in_touch && !it.leader);
    Ok(ready.min_by_key(|it| it.lag).context("no other voter is in touch with the leader")?.id)
}

async fn enlist(
    newcomer: Newcomer,
    replace: bool,
    client: &Client,
    context: &Context,
) -> Result<String> {
    let Newcomer { id, learner } = newcomer;
    let heddle_config::Replica { grpc: address, peer: peer_address, .. } =
        context.cluster_file()?.replica(&id)?.clone();
    let request =
        AddReplicaRequest { id: id.clone(), address, peer_address, replace, ..Default::default() };
    client.add_replica(request).await?;
    if learner {
        return Ok(format!("{id} is a member. `heddle replica add {id}` gives it a vote."));
    }
    output::notice(format_args!("waiting for {id} to catch up"));
    let mut heard = Instant::now();
    loop {
        let refusal = match client.promote_replica(about(&id)).await {
            Err(error) if error.code() == Some(tonic::Code::FailedPrecondition) => error,
            promoted => return Ok(promoted.map(|_| format!("{id} is a voter."))?),
        };
        let replicas = client.list_replicas(ListReplicasRequest {}).await?.replicas;
        if replicas.iter().any(|it| it.id == id && it.in_touch && it.lag > 0) {
            heard = Instant::now();
        }
        ensure!(heard.elapsed() < SILENCE, "{id} stays a learner: {refusal}");
        tokio::time::sleep(POLL).await;
    }
}

async fn show(done: &str, client: &Client, context: &Context) -> Result<ExitCode> {
    let roster = client.list_replicas(ListReplicasRequest {}).await?;
    let mut table =
        Table::new(["REPLICA", "ADDRESS", "PEER", "ROLE", "IN TOUCH", "LAG", "READS LEVEL"]);
    for it in &roster.replicas {
        let level = json::nullable(&it.newest_level).map(u32::to_string).unwrap_or_default();
        table.row([
            &it.id,
            &it.address,
            &it.peer_address,
            &role(it),
            &text::yes_no(it.in_touch),
            &it.lag,
            &level,
        ]);
    }
    let replicas = json::list(&roster.replicas, |it| {
        json!({
            "id": it.id,
            "grpc": it.address,
            "peer": it.peer_address,
            "role": role(it),
            "in_touch": it.in_touch,
            "lag": it.lag,
            "newest_level": json::nullable(&it.newest_level),
        })
    });
    let voters = roster.replicas.iter().filter(|it| it.voter);
    let (all, present) = (voters.clone().count(), voters.filter(|it| it.in_touch).count());
    let spare = present.saturating_sub(all / 2 + 1);
    let margin = match spare {
        0 => "cannot lose another voter".into(),
        _ => format!("can lose {}", text::count(spare, "more voter")),
    };
    let summary = format!("Format level {}. The cluster {margin}.", roster.level);
    let text = format!("{}\n\n{table}\n\n{summary}", text::clean(done));
    context.show(
        json!({"level": roster.level, "spare_voters": spare, "replicas": replicas}),
        text.trim_start(),
    )
}

fn role(replica: &Replica) -> &'static str {
    match (replica.leader, replica.voter) {
        (true, _) => "leader",
        (false, true) => "follower",
        (false, false) => "learner",
    }
}
