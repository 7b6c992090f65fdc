//! Playing a scenario against Hadoop's own ResourceManager.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, Look};
use crate::observation::{Figure, Observation, Transcript};
use crate::scenario::{Action, Expect, Scenario, Step};
use crate::site::Site;

const STEP_TIMEOUT: Duration = Duration::from_secs(120);

/// The JVM of `tests/hadoop/java/StockResourceManagers.java`, which is killed when this is dropped.
pub struct Stock {
    commands: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    _jvm: Child,
}

impl Stock {
    pub fn spawn(command: &[String], log: &Path) -> Result<Self> {
        let (program, arguments) = command.split_first().context("the command is empty")?;
        let mut jvm = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(log)?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        let commands = jvm.stdin.take().expect("it is piped");
        let replies = BufReader::new(jvm.stdout.take().expect("it is piped")).lines();
        Ok(Self { commands, replies, _jvm: jvm })
    }

    pub async fn play(&mut self, scenario: &Scenario, site: &Site) -> Result<Transcript> {
        site.configure(&scenario.properties)?;
        let started = self.ask(&["start", &site.dir().to_string_lossy()]).await?;
        let state = if started == "ok" { "accepted" } else { "refused" };
        let mut transcript = vec![Observation::from([(Figure::configuration(), state.into())])];
        if started != "ok" {
            ensure!(scenario.config_refused, "stock {started}");
            return Ok(transcript);
        }
        let mut cluster = Cluster::connect(site, scenario).await?;
        let mut look = Look::default();
        for (step, number) in scenario.steps.iter().zip(1..) {
            let taken = timeout(STEP_TIMEOUT, self.take(step, scenario, &mut cluster, &mut look));
            let taken = taken.await.context("it does not settle").flatten();
            transcript.push(taken.with_context(|| format!("stock, step {number}"))?);
        }
        self.ask(&["stop"]).await?;
        Ok(transcript)
    }

    async fn take(
        &mut self,
        step: &Step,
        scenario: &Scenario,
        cluster: &mut Cluster<'_>,
        look: &mut Look,
    ) -> Result<Observation> {
        if let Action::Expect(expect) = &step.action {
            let mut observation = look.observation(scenario, None);
            for (name, figure, _) in expect.each() {
                let value = match cluster.reported(look, expect, (name, &figure)).await? {
                    Some(value) => value,
                    None => self.inspect(cluster, expect, name).await?,
                };
                observation.insert(figure, value);
            }
            return Ok(observation);
        }
        let refusal = cluster.act(&step.action).await?;
        *look = self.settle(cluster).await?;
        if scenario.fresh {
            *look = self.settle_afresh(cluster).await?;
        }
        Ok(look.observation(scenario, refusal))
    }

    /// Stock schedules only on a heartbeat, so this plays them one at a time until nothing changes.
    async fn settle(&mut self, cluster: &mut Cluster<'_>) -> Result<Look> {
        let (mut last, mut quiet_rounds) = (self.look(cluster).await?, 0);
        // A node takes one heartbeat to hear of a container to stop, and another to report it.
        while quiet_rounds < 2 + if cluster.has_demand() { 2 * last.patience } else { 0 } {
            for node in cluster.busy_nodes() {
                node.heartbeat().await?;
                self.ask(&["drain"]).await?;
            }
            let look = self.look(cluster).await?;
            quiet_rounds = if look == last && !look.is_moving { quiet_rounds + 1 } else { 0 };
            last = look;
        }
        Ok(last)
    }

    /// Settles until working out the limits again admits nothing more.
    async fn settle_afresh(&mut self, cluster: &mut Cluster<'_>) -> Result<Look> {
        let mut last = None;
        loop {
            cluster.touch_a_node().await?;
            // This look comes before any heartbeat, which would leave another partition's limit in the cache.
            let look = self.look(cluster).await?;
            if last.as_ref() == Some(&look) || !cluster.has_demand() {
                return Ok(look);
            }
            last = Some(look);
            self.settle(cluster).await?;
        }
    }

    /// Launching a master is the one thing that stock does outside its event queues.
    async fn look(&mut self, cluster: &mut Cluster<'_>) -> Result<Look> {
        loop {
            self.ask(&["drain"]).await?;
            let look = cluster.look().await?;
            if !look.is_launching {
                return Ok(look);
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Reads a figure that no protocol reports from the scheduler itself.
    async fn inspect(&mut self, cluster: &Cluster<'_>, of: &Expect, name: &str) -> Result<String> {
        if let Some(queue) = &of.queue {
            let partition = of.partition.as_deref().unwrap_or_default();
            return self.ask(&["queue", name, queue, partition]).await;
        }
        let id = cluster.app_id(of.app.as_deref().unwrap_or_default())?;
        let id = format!("application_{}_{:04}", id.cluster_timestamp(), id.id());
        self.ask(&["app", name, &id]).await
    }

    /// Sends the JVM one command, and returns its reply.
    pub async fn ask(&mut self, words: &[&str]) -> Result<String> {
        self.commands.write_all(format!("{}\n", words.join("\t")).as_bytes()).await?;
        self.replies.next_line().await?.context("the JVM has exited: see stock.log")
    }
}
