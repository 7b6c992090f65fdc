//! `heddle drill`: rehearsing failures, and counting what they cost.

mod faults;
mod live;
mod relay;
mod report;
mod tracker;
mod workload;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow, bail};
use clap::ValueEnum;

use self::faults::{Fault, FaultInjector};
use self::relay::Relays;
use self::report::Report;
use self::workload::Workload;
use crate::context::{Context, Usage};
use crate::local::{Directory, LocalCluster, Plan, PlanFlags};
use crate::output;
use crate::signals::StopSignals;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The faults to cause, in order [default: each once]
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',')]
    faults: Vec<Fault>,
    /// Draw this many from the list, at random moments
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=2_000))]
    random: Option<u32>,
    /// Makes the draw repeatable
    #[arg(long, value_name = "N", requires = "random")]
    seed: Option<u64>,
    /// Start no cluster, but hand over the lead of the one in --cluster while probing it
    #[arg(long, conflicts_with = "random")]
    live: bool,
    /// With --live, do not ask first
    #[arg(long, requires = "live")]
    yes: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if let Some(fault) = args.faults.first().filter(|_| args.live) {
        bail!(Usage(format!(
            "{fault} cannot be caused on a live cluster: {}. Leave out --live to rehearse it on a \
             temporary cluster, or --faults to hand over the lead",
            fault.why_not_live()
        )));
    }
    let report =
        if args.live { live::run(args.yes, context).await? } else { run_locally(args).await? };
    context.show(report.json(), &report)?;
    Ok(if report.has_passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run_locally(args: Args) -> Result<Report> {
    let mut signals = StopSignals::catch()?;
    let scratch = tempfile::Builder::new().prefix("heddle-drill-").tempdir();
    let mut scratch = scratch.context("cannot make a temporary directory")?;
    let workers = Some(workload::WORKERS.parse().map_err(anyhow::Error::msg)?);
    let flags =
        PlanFlags { base_port: Some(Plan::free_base_port()?), workers, ..PlanFlags::default() };
    let mut cluster = LocalCluster::new(Directory::open(scratch.path(), &flags)?)?;

    let outcome = tokio::select! {
        outcome = rehearse(args, &mut cluster, scratch.path()) => Some(outcome),
        () = signals.next() => None,
    };
    cluster.stop().await;
    let outcome = outcome.ok_or_else(|| anyhow!("interrupted"))?;
    if !outcome.as_ref().is_ok_and(Report::has_passed) {
        scratch.disable_cleanup(true);
        output::notice(format_args!("the logs are kept in {}", scratch.path().display()));
    }
    outcome
}

async fn rehearse(args: Args, cluster: &mut LocalCluster, scratch: &Path) -> Result<Report> {
    let mut random = args.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    let mut faults =
        if args.faults.is_empty() { Fault::value_variants().into() } else { args.faults };
    if let Some(count) = args.random {
        output::notice(format_args!("drawing with --seed {}", random.get_seed()));
        faults = (0..count).map(|_| faults[random.usize(..faults.len())]).collect();
    }

    output::notice("starting three replicas, five workers and a workload");
    let relays = Relays::open(cluster).await?;
    cluster.start().await?;
    let workload = Workload::start(cluster.client.clone(), scratch.join("ran")).await?;
    let mut injector = FaultInjector { cluster, relays, workload, random };
    let mut gaps = Vec::new();
    for (fault, number) in faults.iter().zip(1..) {
        let (target, gap) = injector.inject(*fault).await.with_context(|| format!("in {fault}"))?;
        let total = faults.len();
        output::notice(format_args!("{number}/{total} {fault} ({target}): {} ms", gap.as_millis()));
        gaps.push((fault.to_string(), target, gap));
    }
    let replicas = injector.cluster.plan().replicas().map(|replica| replica.grpc.to_string());
    let (writes, containers) = injector.workload.finish(replicas).await?;
    Ok(Report { gaps, writes, containers: Some(containers), replicas_down: Vec::new() })
}
