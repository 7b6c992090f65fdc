//! Whether every replica serves, as it must before one is stopped or the lead is moved.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use futures::future::join_all;
use heddle_client::Client;
use heddle_client::proto::{ListLabelsRequest, ListReplicasRequest, Replica};

use crate::context::Context;
use crate::output;

/// How long a replica has to show that it is up, which outlasts an election.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// Allows for a client that is a little late in closing an idle connection.
const IDLE_MARGIN: Duration = Duration::from_secs(1);

/// Waits until a replica can be stopped without stalling a client.
///
/// A Hadoop client retries once at no cost, and then sleeps for 15 to 45 s. It spends that retry on
/// finding out that an idle connection to the last restarted replica is dead. So the cluster must
/// stay whole until clients have closed such connections.
pub(super) async fn await_lasting(patience: Duration, context: &Context) -> Result<()> {
    let idle = context.cluster_file()?.client_idle_time()?;
    let hold = idle.map_or(Duration::ZERO, |idle| idle + IDLE_MARGIN);
    if !hold.is_zero() {
        output::notice(format_args!("waiting until every replica has served for {hold:?}"));
    }
    let (client, began, mut whole_since) = (context.client()?, Instant::now(), None);
    loop {
        let fault = match replicas_down(&client, context).await {
            Ok(down) => down.first().map(|(id, why)| format!("{id} is down: {why}")),
            Err(error) if is_refusal(&error) => return Err(error),
            Err(error) => Some(error.to_string()),
        };
        match fault {
            Some(fault) if began.elapsed() >= patience => bail!("stop no replica yet, as {fault}"),
            Some(_) => whole_since = None,
            None if whole_since.get_or_insert_with(Instant::now).elapsed() >= hold => return Ok(()),
            None => {}
        }
        tokio::time::sleep(CHECK_PAUSE).await;
    }
}

/// Whether waiting is of no use, as when the caller is no administrator.
fn is_refusal(error: &anyhow::Error) -> bool {
    !error.downcast_ref().is_some_and(heddle_client::Error::is_unavailable)
}

/// The members that stay down for [`CHECK_TIMEOUT`], each with the reason.
pub(super) async fn find_replicas_down(
    client: &Client,
    context: &Context,
) -> Result<Vec<(String, String)>> {
    let deadline = Instant::now() + CHECK_TIMEOUT;
    loop {
        let down = replicas_down(client, context).await?;
        if down.is_empty() || Instant::now() >= deadline {
            return Ok(down);
        }
        tokio::time::sleep(CHECK_PAUSE).await;
    }
}

async fn replicas_down(client: &Client, context: &Context) -> Result<Vec<(String, String)>> {
    let members = client.list_replicas(ListReplicasRequest {}).await?.replicas;
    let checks = join_all(members.iter().map(|member| check_member(member, context))).await;
    let failures = members.into_iter().zip(checks);
    Ok(failures.filter_map(|(member, check)| Some((member.id, check.err()?.to_string()))).collect())
}

/// A replica answers a linearizable read only once it has applied all that the leader has
/// committed, so the read also finds one that is in touch but stuck.
async fn check_member(member: &Replica, context: &Context) -> Result<()> {
    ensure!(member.in_touch, "it does not answer the leader");
    let listed = context.cluster_file()?.replica(&member.id).map(|it| it.grpc.clone());
    let client = context.client_at([listed.unwrap_or_else(|_| member.address.clone())])?;
    let client = client.with_patience(CHECK_TIMEOUT);
    let read = client.list_labels(ListLabelsRequest::default()).await;
    read.map(drop).map_err(|error| anyhow!("it does not serve reads ({error})"))
}
