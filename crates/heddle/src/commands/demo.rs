//! `heddle demo`: a narrated tour. The tour checks each thing that it narrates, and fails if that
//! did not happen.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use heddle_agent::{Job, JobEvent, Output, follow_job, submit_job};
use heddle_client::Client;
use heddle_client::proto::{
    FinalStatus, GetApplicationRequest, GetApplicationResponse, ListLabelsRequest, LogStream,
};
use nix::sys::signal::Signal;

use super::app;
use crate::local::{Directory, LocalCluster, Plan, PlanFlags};
use crate::output::{self, Table, text};
use crate::signals::StopSignals;

const TIME_LIMIT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(5);
const TASKS: usize = 4;
/// Each task notes that it started, and waits for the file that the tour makes after the failover.
const TASK: &str = r#"
    echo "$HEDDLE_TASK_INDEX" >> "$DEMO_DIR/starts"
    until [ -e "$DEMO_DIR/finish" ]; do sleep 0.1; done
    echo "task $HEDDLE_TASK_INDEX finished on $HEDDLE_NODE"
"#;

pub(crate) async fn run() -> Result<ExitCode> {
    let mut signals = StopSignals::catch()?;
    let scratch = tempfile::Builder::new().prefix("heddle-demo-").tempdir();
    let scratch = scratch.context("cannot make a temporary directory")?;
    let flags = PlanFlags { base_port: Some(Plan::free_base_port()?), ..PlanFlags::default() };
    let mut cluster = LocalCluster::new(Directory::open(scratch.path(), &flags)?)?;
    let outcome = tokio::select! {
        outcome = tokio::time::timeout(TIME_LIMIT, tour(&mut cluster, scratch.path())) => {
            outcome.unwrap_or_else(|_| Err(anyhow!("the tour did not end in {TIME_LIMIT:?}")))
        }
        () = signals.next() => Err(anyhow!("interrupted")),
    };
    cluster.stop().await;
    outcome?;
    scratch.close().context("cannot remove the temporary directory")?;
    output::print("\nAll stopped and removed. For a cluster that stays up: heddle dev --dir DIR")?;
    Ok(ExitCode::SUCCESS)
}

async fn tour(cluster: &mut LocalCluster, scratch: &Path) -> Result<()> {
    start(cluster).await?;
    let job = start_job(&cluster.client, scratch).await?;
    ask_a_follower(cluster).await?;
    kill_the_leader(cluster).await?;
    finish_job(&cluster.client, &job, scratch).await
}

fn say(line: impl Display) -> Result<()> {
    output::print(format_args!("   {line}"))
}

fn since(began: Instant) -> String {
    text::duration(began.elapsed().as_millis() as u64)
}

async fn start(cluster: &mut LocalCluster) -> Result<()> {
    output::print("1. Start three replicas and four workers, each a process of its own.")?;
    let began = Instant::now();
    cluster.start().await?;
    let leader = cluster.await_leader(None).await?;
    let mut table = Table::default().indented(5);
    for replica in cluster.plan().replicas() {
        let role = if replica.id == leader { "leader" } else { "follower" };
        table.row([&"replica", &replica.id, &role]);
    }
    for worker in cluster.plan().workers() {
        table.row([&"worker", &worker.node(), &worker.label]);
    }
    output::print(table)?;
    say(format_args!("Ready in {}.", since(began)))
}

async fn start_job(client: &Client, scratch: &Path) -> Result<String> {
    output::print(format_args!("\n2. Run a job with its AM on CORE and {TASKS} tasks on TASK."))?;
    let job = Job {
        name: "tour".into(),
        user: "demo".into(),
        am_label: Some("CORE".into()),
        label: Some("TASK".into()),
        tasks: TASKS as u32,
        argv: ["/bin/sh", "-c", TASK].map(String::from).into(),
        env: [("DEMO_DIR".into(), scratch.display().to_string())].into(),
        ..Job::default()
    };
    let began = Instant::now();
    let id = submit_job(client, &job).await?;
    let all_run = |report: &GetApplicationResponse| {
        report.containers.iter().filter(|container| container.running).count() == 1 + TASKS
    };
    let report = watch(client, &id, all_run).await?;
    let took = since(began);

    let mut table = Table::default().indented(5);
    for container in &report.containers {
        let is_master = report.attempts.iter().any(|attempt| attempt.am_container == container.id);
        let (role, wanted) = if is_master { ("AM", "CORE") } else { ("task", "TASK") };
        ensure!(container.partition == wanted, "{} is not on {wanted}", container.id);
        table.row([&role, &container.id, &container.node, &container.partition]);
    }
    output::print(table)?;
    say(format_args!("All running {took} after the submission."))?;
    Ok(id)
}

async fn ask_a_follower(cluster: &mut LocalCluster) -> Result<()> {
    let leader = cluster.await_leader(None).await?;
    let follower = cluster.plan().replicas().find(|replica| replica.id != leader);
    let follower = follower.context("there is no follower")?;
    output::print(format_args!("\n3. Ask a follower, {}, for each label's nodes.", follower.id))?;
    let client = Client::only(follower.grpc.to_string())?;
    let reply = client.list_labels(ListLabelsRequest::default()).await?;
    let served = reply.served.unwrap_or_default();
    ensure!(served.by == follower.id, "{} answered instead of {}", served.by, follower.id);

    let counted: u32 = reply.labels.iter().map(|label| label.active_nodes).sum();
    ensure!(counted as usize == cluster.plan().workers().len(), "it counted {counted} nodes");
    let mut table = Table::new(["LABEL", "ACTIVE NODES", "USED"]).indented(5);
    for label in &reply.labels {
        table.row([&label.name, &label.active_nodes, &text::resources(&label.used)]);
    }
    output::print(table)?;
    say(text::served(&served))
}

async fn kill_the_leader(cluster: &mut LocalCluster) -> Result<()> {
    let leader = cluster.await_leader(None).await?;
    output::print(format_args!(
        "\n4. Kill the leader, {leader}, and at once submit a second job."
    ))?;
    let argv = ["/bin/sh", "-c", ":"].map(String::from).into();
    let probe = Job { name: "probe".into(), user: "demo".into(), argv, ..Job::default() };

    let killed = Instant::now();
    let pid = cluster.signal(&leader, Signal::SIGKILL)?;
    let id = submit_job(&cluster.client, &probe).await?;
    let is_placed = |report: &GetApplicationResponse| {
        report.attempts.iter().any(|attempt| !attempt.am_container.is_empty())
    };
    watch(&cluster.client, &id, is_placed).await?;
    let gap = since(killed);

    let successor = cluster.await_leader(Some(&leader)).await?;
    say(format_args!("Sent SIGKILL to process {pid}; {successor} took over."))?;
    say(format_args!("From SIGKILL to the next committed placement: {gap}."))
}

async fn finish_job(client: &Client, id: &str, scratch: &Path) -> Result<()> {
    output::print("\n5. Let the first job, which ran on throughout, finish.")?;
    fs::write(scratch.join("finish"), "")?;
    let mut printed = Vec::new();
    let collect = |event| {
        if let JobEvent::Output(Output { stream: LogStream::Stdout, lines, .. }) = event {
            printed.extend(lines);
        }
    };
    let app = follow_job(client, id, collect).await?;
    let succeeded = app.final_status() == FinalStatus::Succeeded;
    ensure!(succeeded, "{id} {}: {}", app::state(&app), app.diagnostics);

    let printed = String::from_utf8_lossy(&printed);
    let mut lines: Vec<_> = printed.lines().collect();
    lines.sort_unstable();
    lines.iter().try_for_each(|line| say(format_args!("  {line}")))?;
    ensure!(lines.len() == TASKS, "{} of the {TASKS} tasks' lines arrived", lines.len());
    let starts = fs::read_to_string(scratch.join("starts"))?.lines().count();
    ensure!(starts == TASKS, "{TASKS} tasks were started {starts} times");
    say(format_args!("{id} succeeded, and each task ran exactly once."))
}

/// The first report on an application that meets `condition`.
async fn watch(
    client: &Client,
    id: &str,
    condition: impl Fn(&GetApplicationResponse) -> bool,
) -> Result<GetApplicationResponse> {
    loop {
        let request =
            GetApplicationRequest { application_id: id.into(), stale: false, page_size: 0 };
        let report = client.get_application(request).await?;
        if condition(&report) {
            return Ok(report);
        }
        let app = report.application.unwrap_or_default();
        ensure!(app.finished_ms == 0, "{id} {}: {}", app::state(&app), app.diagnostics);
        tokio::time::sleep(POLL).await;
    }
}
