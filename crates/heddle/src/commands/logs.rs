//! `heddle app logs`: containers' output, read from the agents that ran them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt, stream};
use heddle_agent::{JobEvent, LaunchedTask, Output, WholeLines, follow_job, launched_tasks};
use heddle_client::Client;
use heddle_client::proto::{
    Attempt, GetApplicationRequest, GetApplicationResponse, LogStream, ReadLogRequest,
};
use heddle_core::{AttemptId, ContainerId};
use serde_json::json;

use super::app::AppRef;
use crate::context::{Context, Read, Usage};
use crate::output::{self, text};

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

pub(crate) async fn run(args: Args, client: &Client, context: &Context) -> Result<ExitCode> {
    let stale = args.read.stale;
    let application_id = args.app.resolve(client, stale).await?;
    let report = client
        .get_application(GetApplicationRequest { application_id, stale, page_size: 0 })
        .await?;
    let app = report.application.clone().unwrap_or_default();
    ensure!(!app.restricted, "the logs of {} are for its owner and administrators", app.id);
    let is_job = app.r#type == "shell";
    if args.follow && args.container.is_none() {
        ensure!(is_job, Usage("this is no job of `heddle run`: --follow needs --container".into()));
        return follow(client, &app.id, context).await;
    }

    let nodes = super::node::all_pages(client, stale, Vec::new(), |_| true).await?.nodes;
    let addresses = nodes
        .into_iter()
        .filter_map(|mut node| Some((node.id, node.attributes.remove(Client::ADDRESS_ATTRIBUTE)?)));
    let agents = Agents { client, context, addresses: addresses.collect() };

    let mut sources = known_containers(&report);
    if let Some(name) = &args.container {
        let container = container_id(name, &report)?;
        let node = match sources.get(&container) {
            Some(source) => &source.node,
            None => agents.search(&container).await?,
        };
        agents.copy(node, &container, args.follow).await?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut is_whole = true;
    if is_job {
        for attempt in &report.attempts {
            // An AM's output is only its journal.
            sources.remove(&attempt.am_container);
            is_whole &= add_tasks(client, attempt, &mut sources).await;
        }
    }
    if sources.is_empty() && is_whole {
        output::notice(format_args!("{} has started nothing that has a log", app.id));
    }
    for (container, Source { node, role }) in sources {
        output::notice(format_args!("{role}{container} on {node}"));
        if let Err(error) = agents.copy(&node, &container, false).await {
            let error = error.downcast::<heddle_client::Error>()?;
            // An agent that answers has nothing to show of a task that it has yet to start.
            is_whole &= !error.is_unavailable() && app.finished_ms == 0;
            output::notice(error);
        }
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Where a container's logs are, and the words that introduce its id.
struct Source {
    node: String,
    role: String,
}

/// The AMs, and the other containers that are running or are remembered to have failed, by id.
fn known_containers(report: &GetApplicationResponse) -> BTreeMap<String, Source> {
    let live = report.containers.iter().filter(|c| c.running).map(|c| (&c.id, &c.node, ""));
    let masters = report.attempts.iter().map(|it| (&it.am_container, &it.am_node, "the AM, "));
    let failed = report.failed_containers.iter().map(|it| (&it.id, &it.node, ""));
    let all = live.chain(failed).chain(masters).filter(|(id, ..)| !id.is_empty());
    all.map(|(id, node, role)| (id.clone(), Source { node: node.clone(), role: role.into() }))
        .collect()
}

/// Returns whether the attempt's tasks are all known.
async fn add_tasks(client: &Client, attempt: &Attempt, to: &mut BTreeMap<String, Source>) -> bool {
    if !attempt.registered {
        return true;
    }
    let tasks = launched_tasks(client, attempt).await.inspect_err(|error| {
        output::notice(format_args!("cannot list the ended tasks of {}: {error}", attempt.id));
    });
    let Ok(tasks) = tasks else { return false };
    to.extend(tasks.into_iter().map(|LaunchedTask { index, container, node }| {
        (container, Source { node, role: format!("task {index}, ") })
    }));
    true
}

/// Every task's output from the start, as `heddle run` shows it.
async fn follow(client: &Client, id: &str, context: &Context) -> Result<ExitCode> {
    let (report_failure, mut failures) = tokio::sync::mpsc::channel(1);
    let relay = |event| match event {
        JobEvent::Output(output) => {
            if let Err(error) = print(output, context) {
                // Only the first failure matters.
                let _ = report_failure.try_send(error);
            }
        }
        JobEvent::Notice(text) => output::notice(text),
    };
    tokio::select! {
        Some(error) = failures.recv() => return Err(error),
        outcome = follow_job(client, id, relay) => outcome?,
    };
    failures.try_recv().map_or(Ok(ExitCode::SUCCESS), Err)
}

/// Sends a container's stdout and stderr to ours, or both as lines of JSON to stdout.
fn print(Output { container, stream, lines }: Output, context: &Context) -> Result<()> {
    if context.json {
        let stream = text::word(stream.as_str_name());
        let record = |line| json!({"container": container, "stream": stream, "line": line});
        let lines = String::from_utf8_lossy(&lines);
        let records = lines.split_terminator('\n').map(|line| record(line).to_string() + "\n");
        return output::write(records.collect::<String>().as_bytes());
    }
    if stream == LogStream::Stderr {
        output::write_stderr(&lines);
        return Ok(());
    }
    output::write(&lines)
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
    context: &'a Context,
    /// The agents' addresses, by node id.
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

    async fn copy(&self, node: &str, container: &str, follow: bool) -> Result<()> {
        let address = self.addresses.get(node).map_or(node, String::as_str);
        let copy = async |stream| {
            let mut log = self.client.read_log(address, request(container, stream, follow)).await?;
            let print =
                |lines| print(Output { container: container.into(), stream, lines }, self.context);
            let mut lines = WholeLines::default();
            while let Some(chunk) = log.chunk().await? {
                lines.push(&chunk).map_or(Ok(()), print)?;
            }
            lines.finish().map_or(Ok(()), print)
        };
        tokio::try_join!(copy(LogStream::Stdout), copy(LogStream::Stderr))?;
        Ok(())
    }
}

fn request(container: &str, stream: LogStream, follow: bool) -> ReadLogRequest {
    let (container_id, stream) = (container.into(), stream.into());
    ReadLogRequest { container_id, stream, follow, ..Default::default() }
}
