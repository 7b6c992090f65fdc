//! The one drill that is safe on a cluster in use: handing over the lead.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heddle_client::Client;

use super::report::{Report, Writes, longest_gap};
use crate::commands::replica::{about, successor};
use crate::commands::whole::find_replicas_down;
use crate::context::{Context, Usage};
use crate::output;

/// How many probes are sent before the handover, and again after it.
const PROBES: usize = 25;
const PROBE_PAUSE: Duration = Duration::from_millis(10);

/// A probe draws an application id and submits nothing. That is a write which leaves no trace, and
/// if it is lost, its id is drawn again.
#[derive(Default)]
struct Probes {
    ids: HashSet<String>,
    answers: Vec<Instant>,
}

impl Probes {
    async fn send(&mut self, client: &Client) -> Result<()> {
        self.ids.insert(client.new_application(Default::default()).await?.application_id);
        self.answers.push(Instant::now());
        tokio::time::sleep(PROBE_PAUSE).await;
        Ok(())
    }
}

pub(super) async fn run(is_confirmed: bool, context: &Context) -> Result<Report> {
    let (client, name) = (context.client()?, context.cluster_file()?.name);
    let replicas_down = find_replicas_down(&client, context).await?;
    if !replicas_down.is_empty() {
        output::notice("the lead stays where it is, since the cluster is not whole");
        return Ok(Report { replicas_down, ..Report::default() });
    }
    let target = successor(&client).await?;
    if !is_confirmed {
        ensure!(io::stdin().is_terminal(), Usage("confirm a live drill with --yes".into()));
        output::notice(format_args!(
            "this passes the lead of cluster {name} to {target}. Type its name to go on:"
        ));
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim() == name, "that is not {name}, so nothing was done");
    }

    let mut probes = Probes::default();
    for _ in 0..PROBES {
        probes.send(&client).await?;
    }
    output::notice(format_args!("passing the lead to {target}"));
    let (began, operator, request) = (Instant::now(), client.clone(), about(&target));
    let transfer = tokio::spawn(async move { operator.transfer_leader(request).await });
    while !transfer.is_finished() {
        probes.send(&client).await?;
    }
    transfer.await??;
    for _ in 0..PROBES {
        probes.send(&client).await?;
    }

    let Probes { ids, answers } = probes;
    let gaps = vec![("hand-over".into(), target, longest_gap(&answers, began))];
    let writes = Writes { acknowledged: answers.len(), lost: answers.len() - ids.len() };
    let replicas_down = find_replicas_down(&client, context).await?;
    Ok(Report { gaps, writes, containers: None, replicas_down })
}
