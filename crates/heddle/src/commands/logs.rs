//! `heddle app logs`: containers' output, read from the agents that ran them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt, stream};
use heddle_agent::{JobEvent, follow_job};
use heddle_client::Client;
use heddle_client::proto::{
    GetApplicationRequest, GetApplicationResponse, ListNodesRequest, LogStream, ReadLogRequest,
};
use heddle_core::{AttemptId, ContainerId};

use super::app::AppRef;
use crate::context::{Read, Usage};
use crate::output;

/// How many agents are asked at once for a container whose node is not known.
const SEARCH_WIDTH: usize = 64;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppRef,
    /// One container, live or ended, by id or by its number in the latest attempt; the AM's is 1
    #[arg(long, value_name = "ID")]
    container: Option<String>,
    /// Go on until the job, or the one container, ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    read: Read,
}

pub(crate) async fn run(args: Args, client: &Client) -> Result<ExitCode> {
    let stale = args.read.stale;
    let application_id = args.app.resolve(client, stale).await?;
    let report = client.get_application(GetApplicationRequest { application_id, stale }).await?;
    let app = report.application.clone().unwrap_or_default();
    if args.container.is_none() {
        if app.r#type == "shell" && (args.follow || app.finished_ms > 0) {
            return replay(client, &app.id).await;
        }
        ensure!(
            !args.follow,
            Usage("this is no job of `heddle run`: --follow needs --container".into())
        );
    }

    let nodes = client.list_nodes(ListNodesRequest { stale, targets: Vec::new() }).await?.nodes;
    let addresses = nodes
        .into_iter()
        .filter_map(|mut node| Some((node.id, node.attributes.remove(Client::ADDRESS_ATTRIBUTE)?)));
    let agents = Agents { client, addresses: addresses.collect() };

    let masters = report.attempts.iter().map(|attempt| (&attempt.am_container, &attempt.am_node));
    let live = report.containers.iter().filter(|c| c.running).map(|c| (&c.id, &c.node));
    let located: BTreeMap<_, _> = masters.chain(live).filter(|(id, _)| !id.is_empty()).collect();

    if let Some(name) = &args.container {
        let container = container_id(name, &report)?;
        let node = match located.get(&container) {
            Some(node) => node,
            None => agents.search(&container).await?,
        };
        agents.copy(node, &container, args.follow).await?;
        return Ok(ExitCode::SUCCESS);
    }

    ensure!(!located.is_empty(), "none of the application's containers has started");
    let mut status = ExitCode::SUCCESS;
    for (container, node) in located {
        output::notice(format_args!("{container} on {node}"));
        match agents.copy(node, container, false).await {
            Err(error) if error.is::<heddle_client::Error>() => {
                output::notice(error);
                status = ExitCode::FAILURE;
            }
            outcome => outcome?,
        }
    }
    Ok(status)
}

/// Every task's output from the start, as `heddle run` shows it.
async fn replay(client: &Client, id: &str) -> Result<ExitCode> {
    let (report_failure, mut failures) = tokio::sync::mpsc::channel(1);
    let relay = |event| match event {
        JobEvent::Stdout(bytes) => {
            if let Err(error) = output::write(&bytes) {
                // Only the first matters.
                let _ = report_failure.try_send(error);
            }
        }
        JobEvent::Stderr(bytes) => output::write_stderr(&bytes),
        JobEvent::Notice(text) => output::notice(text),
    };
    tokio::select! {
        Some(error) = failures.recv() => return Err(error),
        outcome = follow_job(client, id, relay) => outcome?,
    };
    failures.try_recv().map_or(Ok(ExitCode::SUCCESS), Err)
}

fn container_id(name: &str, report: &GetApplicationResponse) -> Result<String> {
    let attempt = report.attempts.last().context("the application has made no attempt yet")?;
    let attempt: AttemptId = attempt.id.parse()?;
    let id = match name.parse() {
        Ok(number) => ContainerId { attempt, number },
        Err(_) => name.parse::<ContainerId>().map_err(|error| Usage(error.to_string()))?,
    };
    ensure!(id.app() == attempt.app, "{id} does not belong to {}", attempt.app);
    Ok(id.to_string())
}

struct Agents<'a> {
    client: &'a Client,
    /// By node id.
    addresses: BTreeMap<String, String>,
}

impl Agents<'_> {
    /// The cluster forgets where an ended container ran, but its agent does not.
    async fn search(&self, container: &str) -> Result<&String> {
        let ask = |(node, address): (_, &String)| {
            let (request, address) =
                (request(container, LogStream::Stdout, false), address.clone());
            async move { (node, self.client.read_log(&address, request).await) }
        };
        let mut answers = stream::iter(&self.addresses).map(ask).buffer_unordered(SEARCH_WIDTH);
        let mut silent = BTreeSet::new();
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(_) => return Ok(node),
                Err(error) => silent.extend(error.is_unavailable().then_some(node)),
            }
        }
        let doubt = silent
            .first()
            .map(|node| format!(" ({} did not answer, such as {node})", silent.len()));
        anyhow::bail!("no worker has the logs of {container}{}", doubt.unwrap_or_default())
    }

    /// Sends the container's stdout and stderr to ours.
    async fn copy(&self, node: &str, container: &str, follow: bool) -> Result<()> {
        let address = self.addresses.get(node).map_or(node, String::as_str);
        let copy = async |stream| {
            let mut log = self.client.read_log(address, request(container, stream, follow)).await?;
            while let Some(bytes) = log.chunk().await? {
                match stream {
                    LogStream::Stderr => output::write_stderr(&bytes),
                    _ => output::write(&bytes)?,
                }
            }
            anyhow::Ok(())
        };
        tokio::try_join!(copy(LogStream::Stdout), copy(LogStream::Stderr))?;
        Ok(())
    }
}

fn request(container: &str, stream: LogStream, follow: bool) -> ReadLogRequest {
    ReadLogRequest { container_id: container.into(), stream: stream.into(), offset: 0, follow }
}
