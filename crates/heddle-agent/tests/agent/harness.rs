use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use heddle_agent::{AgentError, AgentOptions, run_agent};
use heddle_client::Client;
use heddle_client::proto::{
    Container, ContainerExit, LaunchSpec, LogStream, ReadLogRequest, StartOrder,
};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;

pub(crate) const LAUNCHER: &str = env!("CARGO_BIN_EXE_test_launcher");

/// The limit is reached only by a test that has failed.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("timed out")
}

pub(crate) async fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match probe() {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    })
    .await
}

pub(crate) fn is_alive(pid: u32) -> bool {
    let stat = procfs::process::Process::new(pid.cast_signed()).and_then(|process| process.stat());
    stat.is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X'))
}

pub(crate) fn id(number: u32) -> String {
    format!("container_1_0001_01_{number:06}")
}

pub(crate) fn order(id: String, argv: &[&str]) -> StartOrder {
    let argv = argv.iter().map(|&word| word.into()).collect();
    StartOrder {
        token: String::new(),
        container: Some(Container { id, partition: "TASK".into(), ..Default::default() }),
        spec: Some(LaunchSpec { argv, env: BTreeMap::from([("odd.name".into(), "kept".into())]) }),
        application_id: "application_1_0001".into(),
        attempt_id: "appattempt_1_0001_000001".into(),
    }
}

pub(crate) fn options(replica: &str, work_dir: &Path) -> AgentOptions {
    AgentOptions {
        replicas: vec![replica.into()],
        listen: Some("127.0.0.1:0".into()),
        host: Some("made-up.invalid".into()),
        work_dir: work_dir.into(),
        health_interval: Duration::from_millis(20),
        log_retention: Duration::from_secs(3_600),
        launcher: Some(LAUNCHER.into()),
        ..Default::default()
    }
}

pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    pub(crate) directory: TempDir,
    pub(crate) shutdown: CancellationToken,
}

pub(crate) type Agent = JoinHandle<Result<(), AgentError>>;

impl Rig {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { cluster: Cluster::start(), directory, shutdown: CancellationToken::new() }
    }

    pub(crate) async fn with_agent() -> (Self, Agent) {
        let rig = Self::new();
        let agent = rig.start_agent(rig.options()).await;
        (rig, agent)
    }

    pub(crate) fn options(&self) -> AgentOptions {
        options(&self.cluster.address, self.directory.path())
    }

    /// Returns once it has registered.
    pub(crate) async fn start_agent(&self, options: AgentOptions) -> Agent {
        let before = self.cluster.state.borrow().registrations.len();
        let agent = tokio::spawn(run_agent(options, self.shutdown.clone()));
        self.cluster.until(|state| state.registrations.len() > before).await;
        agent
    }

    /// Starts an agent in a process of its own, with its command line as the arguments of `wrapper`.
    pub(crate) fn spawn_agent(&self, mut wrapper: Command) -> Child {
        wrapper.arg(std::env::current_exe().unwrap());
        wrapper.args(["--exact", "lifecycle::agent_process", "--ignored", "--quiet"]);
        wrapper.env("TEST_REPLICA", &self.cluster.address);
        wrapper.env("TEST_WORK_DIR", self.directory.path()).kill_on_drop(true).spawn().unwrap()
    }

    pub(crate) fn client(&self) -> Client {
        Client::only(&self.cluster.address).unwrap().with_patience(Duration::from_secs(60))
    }

    pub(crate) fn node(&self) -> String {
        self.cluster.state.borrow().registrations[0].node.clone()
    }

    pub(crate) fn agent_address(&self) -> String {
        self.cluster.state.borrow().registrations[0].attributes[Client::ADDRESS_ATTRIBUTE].clone()
    }

    pub(crate) fn run(&self, number: u32, script: &str) {
        self.cluster.edit(|state| state.starts.push(order(id(number), &["sh", "-c", script])));
    }

    /// Runs a script that prints one line of pids, and returns them.
    pub(crate) async fn run_for_pids(&self, number: u32, script: &str) -> Vec<u32> {
        self.run(number, script);
        self.pids_printed_by(number).await
    }

    pub(crate) async fn pids_printed_by(&self, number: u32) -> Vec<u32> {
        let log = self.directory.path().join("logs").join(id(number)).join("stdout");
        let line =
            eventually(|| std::fs::read_to_string(&log).ok().filter(|s| s.ends_with('\n'))).await;
        line.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    pub(crate) async fn exit_of(&self, id: &str) -> ContainerExit {
        self.cluster.until(|state| state.exits.iter().any(|exit| exit.id == id)).await;
        self.cluster.state.borrow().exits.iter().find(|exit| exit.id == id).unwrap().clone()
    }

    pub(crate) async fn more_heartbeats(&self, count: usize) {
        let before = self.cluster.state.borrow().heartbeats;
        self.cluster.until(|state| state.heartbeats >= before + count).await;
    }

    pub(crate) async fn log(
        &self,
        id: &str,
        stream: LogStream,
    ) -> Result<String, heddle_client::Error> {
        let request = ReadLogRequest {
            container_id: id.into(),
            stream: stream.into(),
            follow: true,
            ..Default::default()
        };
        let mut reader = self.client().read_log(&self.agent_address(), request).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reader.chunk().await? {
            bytes.extend(chunk);
        }
        Ok(String::from_utf8(bytes).unwrap())
    }
}
