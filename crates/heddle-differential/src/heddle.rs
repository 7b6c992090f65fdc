//! Playing a scenario against one Heddle replica.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use heddle_harness::Process;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Look};
use crate::observation::{Figure, Observation, Transcript};
use crate::scenario::{Action, Scenario, Step};
use crate::site::{HEARTBEAT_MS, Site};

const POLL: Duration = Duration::from_millis(HEARTBEAT_MS);
/// While anything waits for room, a state has to last this long, which outlasts Heddle's delays.
const QUIET: Duration = Duration::from_millis(4 * HEARTBEAT_MS);
/// A state that is not the wanted one has to last this long to count as a difference.
const PATIENCE: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(120);

/// Heddle schedules by itself, and nothing on the wire says when it has finished. So each step
/// waits for the state in `wanted` to hold, and reports another only when that one has lasted.
pub async fn play_heddle(
    binary: &Path,
    scenario: &Scenario,
    site: &Site,
    wanted: &Transcript,
) -> Result<Transcript> {
    site.configure(&scenario.properties)?;
    site.exclude(&[])?;
    let mut command = Command::new(binary);
    command.arg("server").arg("--hadoop-conf").arg(site.dir());
    command.arg("--data-dir").arg(site.dir().join("data"));
    let mut server = Process::spawn(&mut command, &site.dir().join("heddle.log"));

    let started = timeout(TIMEOUT, connect(&mut server, site, scenario));
    let cluster = started.await.context("Heddle does not start")??;
    let state = if cluster.is_some() { "accepted" } else { "refused" };
    let mut transcript = vec![Observation::from([(Figure::configuration(), state.into())])];
    let Some(cluster) = cluster else { return Ok(transcript) };

    let mut player = Player { scenario, cluster, look: Look::default(), patience: PATIENCE };
    for ((step, wanted), number) in scenario.steps.iter().zip(&wanted[1..]).zip(1..) {
        let taken = timeout(TIMEOUT, player.take(step, wanted)).await;
        let taken = taken.context("it does not settle").flatten();
        transcript.push(taken.with_context(|| format!("Heddle, step {number}"))?);
    }
    Ok(transcript)
}

/// Returns nothing if the server refuses a configuration that it should.
async fn connect<'a>(
    server: &mut Process,
    site: &'a Site,
    scenario: &Scenario,
) -> Result<Option<Cluster<'a>>> {
    loop {
        match server.exit_status() {
            // A refusal names its key, which tells it from any other failure.
            Some(_) if scenario.config_refused && server.log().contains("capacity.root") => {
                return Ok(None);
            }
            Some(status) => bail!("Heddle ended with {status}:\n{}", server.log()),
            None => match Cluster::connect(site, scenario).await {
                Ok(cluster) => return Ok(Some(cluster)),
                Err(_) => sleep(POLL).await,
            },
        }
    }
}

struct Player<'a> {
    scenario: &'a Scenario,
    cluster: Cluster<'a>,
    look: Look,
    patience: Duration,
}

impl Player<'_> {
    async fn take(&mut self, step: &Step, wanted: &Observation) -> Result<Observation> {
        let Action::Expect(expect) = &step.action else {
            let refusal = self.cluster.act(&step.action).await?;
            let observation = self.settle(refusal, wanted).await?;
            let refused = observation.contains_key(&Figure::refusal());
            ensure!(refused || !step.refused, "it was accepted, but `refused` is true");
            return Ok(observation);
        };
        let mut observation = self.look.observation(self.scenario, None);
        for (name, figure, expected) in expect.each() {
            // `cargo test` holds the scheduler to the figures that no protocol reports.
            if let Some(found) = self.cluster.reported(&self.look, expect, (name, &figure)).await? {
                ensure!(found == expected, "{figure} is {found}, not {expected}");
            }
            observation.insert(figure, expected);
        }
        Ok(observation)
    }

    async fn settle(
        &mut self,
        refusal: Option<String>,
        wanted: &Observation,
    ) -> Result<Observation> {
        let mut since = Instant::now();
        loop {
            for node in self.cluster.busy_nodes() {
                node.heartbeat().await?;
            }
            let look = self.cluster.look().await?;
            if look != self.look || look.is_launching || look.is_moving {
                (self.look, since) = (look, Instant::now());
                continue;
            }
            let observation = look.observation(self.scenario, refusal.clone());
            if observation == *wanted && (since.elapsed() >= QUIET || !self.cluster.has_demand()) {
                return Ok(observation);
            }
            if since.elapsed() >= self.patience {
                // The scenario has failed, and the remaining steps only show how.
                self.patience = 10 * QUIET;
                return Ok(observation);
            }
            sleep(POLL).await;
        }
    }
}
