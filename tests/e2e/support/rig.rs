use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::atomic::{AtomicU16, Ordering};

use heddle_client::Client;
use heddle_client::proto::{
    GetApplicationRequest, GetApplicationResponse, ListNodesRequest, Node, NodeState,
};
use heddle_harness::{Cluster, PATIENCE, Process, Setup, eventually, until};

use super::{Cli, HEDDLE, SCRATCH};

/// A queue that has everything, and no limit on AMs.
pub(crate) const ONE_QUEUE: &str = "
    root.queues = default
    root.default.capacity = 100
    maximum-am-resource-percent = 1
";
/// Slower than the defaults, so that a busy machine seldom holds an election of its own accord.
const TIMERS: &str = "heartbeat_ms = 150\nelection_min_ms = 400\nelection_max_ms = 600\n";
const FIRST_AGENT_PORT: u16 = 30;

/// `initial` is TOML for `[initial]`. `queues` has a `KEY = VALUE` on each line, with keys that lack
/// `yarn.scheduler.capacity.`.
pub(crate) fn setup(initial: &str, queues: &str) -> Setup {
    let (queues, initial) = (properties(queues), initial.into());
    Setup { queues, initial, raft: TIMERS.into(), ..Setup::default() }
}

fn properties(lines: &str) -> Vec<(String, String)> {
    let pairs = lines.lines().map(str::trim).filter(|line| !line.is_empty());
    let pairs = pairs.map(|line| line.split_once(" = ").unwrap());
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}

/// A cluster, with a client and a command line for it.
pub(crate) struct Rig {
    cluster: Cluster,
    /// It outwaits any election.
    pub api: Client,
    pub cli: Cli,
    next_port: AtomicU16,
}

impl Rig {
    /// Three replicas. The arguments are those of [`setup`].
    pub(crate) async fn start(initial: &str, queues: &str) -> Self {
        Self::with(setup(initial, queues)).await
    }

    pub(crate) async fn with(setup: Setup) -> Self {
        Self::founded_by(HEDDLE.as_ref(), setup).await
    }

    /// The replicas run `binary`. The command line is still today's.
    pub(crate) async fn founded_by(binary: &Path, setup: Setup) -> Self {
        let cluster = Cluster::start(binary, SCRATCH, &setup).await;
        let (api, cli) = (cluster.client().with_patience(PATIENCE), Cli::new(cluster.dir()));
        Self { cluster, api, cli, next_port: FIRST_AGENT_PORT.into() }
    }

    /// Writes a queue file into the command line's directory.
    pub(crate) fn write_queues(&self, name: &str, queues: &str) {
        self.write_queue_file(name, &properties(queues));
    }

    /// Sends it SIGKILL, and returns its position.
    pub(crate) async fn kill_leader(&mut self) -> usize {
        let leader = self.leader().await;
        self.replicas[leader].process.kill();
        leader
    }

    /// Sends SIGKILL to every replica before it starts any again, and waits for a leader.
    pub(crate) async fn restart_all(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.process.kill());
        (0..self.replicas.len()).for_each(|replica| self.restart(replica));
        self.leader().await;
    }

    /// Empties a replica's directory, and starts it so that it waits to be added.
    pub(crate) async fn restart_empty(&mut self, replica: usize) {
        self.replicas[replica].process.kill();
        fs::remove_dir_all(&self.replicas[replica].data_dir).unwrap();
        self.restart_with(replica, |command| command.arg("--join"));
        self.await_serving(replica).await;
    }

    /// Compiles one of the C files in this folder, for `LD_PRELOAD`.
    pub(crate) fn preload_library(&self, name: &str) -> std::path::PathBuf {
        let source = format!("{}/../../tests/e2e/support/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let library = self.dir().join(format!("{name}.so"));
        let mut cc = std::process::Command::new("cc");
        assert!(
            cc.args(["-shared", "-fPIC", &source, "-o"]).arg(&library).status().unwrap().success()
        );
        library
    }

    /// Waits until a replica answers at all.
    pub(crate) async fn await_serving(&self, replica: usize) {
        eventually("a replica to answer", async || self.replicas[replica].status().await).await;
    }

    /// A replica's labels, once it has caught up.
    pub(crate) async fn labels_on(&self, replica: usize) -> Vec<String> {
        let client = self.replicas[replica].client().with_patience(PATIENCE);
        let labels = client.list_labels(Default::default()).await.unwrap().labels;
        labels.into_iter().map(|label| label.name).collect()
    }

    /// Waits until the leader is in touch with just these members.
    pub(crate) async fn await_in_touch(&self, ids: &[&str]) {
        until(&format!("{ids:?} to be in touch"), async || {
            let replicas = self.api.list_replicas(Default::default()).await.unwrap().replicas;
            replicas.iter().filter(|it| it.in_touch).map(|it| &it.id).eq(ids)
        })
        .await;
    }

    /// Starts a real worker of 8 GB, and waits until it has registered.
    pub(crate) async fn agent(&self, host: &str, flags: &str) -> Agent {
        let offset = self.next_port.fetch_add(1, Ordering::Relaxed);
        let (listen, port) = (self.ports.address(offset), self.ports.base() + offset);
        let mut line = format!("agent --host {host} --listen {listen} --dir {host}-{port} {flags}");
        if self.dir().join("tls").exists() && nix::unistd::Uid::effective().is_root() {
            // Tasks write to the tests' directories, which `nobody` may not.
            line += " --default-user root";
        }
        let process = self.spawn_agent(&line).await;
        Agent { id: format!("{host}:{port}"), line, process }
    }

    /// Starts an agent again on its port and directory.
    pub(crate) async fn restart_agent(&self, agent: &mut Agent) {
        agent.process.kill();
        agent.process = self.spawn_agent(&agent.line).await;
    }

    async fn spawn_agent(&self, line: &str) -> Process {
        let log = self.dir().join(format!("agent-{:08x}.log", fastrand::u32(..)));
        let mut process = Process::spawn(&mut self.cli.command(line), &log);
        process.says("registered as").await;
        process
    }

    pub(crate) async fn node(&self, id: &str) -> Node {
        let request =
            ListNodesRequest { stale: false, targets: vec![id.into()], ..Default::default() };
        self.api.list_nodes(request).await.unwrap().nodes.remove(0)
    }

    pub(crate) async fn await_node(&self, id: &str, state: NodeState) {
        let probe = async || (self.node(id).await.state() == state).then_some(());
        eventually(&format!("{id} to be {state:?}"), probe).await;
    }

    /// Waits for a silent node to be declared lost. The expiry is short only meanwhile, but a busy
    /// machine could lose another node to it: start those afterwards.
    pub(crate) async fn lose(&self, id: &str) {
        let key = "yarn.nm.liveness-monitor.expiry-interval-ms";
        self.cli.ok(&format!("config set {key}=2000")).await;
        self.await_node(id, NodeState::Lost).await;
        self.cli.ok(&format!("config unset {key}")).await;
    }

    pub(crate) async fn app(&self, id: &str) -> GetApplicationResponse {
        let request =
            GetApplicationRequest { application_id: id.into(), stale: false, page_size: 0 };
        self.api.get_application(request).await.unwrap()
    }

    /// The first report on an application that meets `condition`.
    pub(crate) async fn await_app(
        &self,
        id: &str,
        what: &str,
        condition: impl Fn(&GetApplicationResponse) -> bool,
    ) -> GetApplicationResponse {
        eventually(what, async || Some(self.app(id).await).filter(&condition)).await
    }
}

impl Deref for Rig {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

pub(crate) struct Agent {
    /// `host:port`.
    pub id: String,
    pub process: Process,
    line: String,
}

impl Drop for Agent {
    fn drop(&mut self) {
        // After SIGKILL the agent's containers would die only a moment later.
        self.process.terminate();
    }
}
