use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use heddle_client::proto::{GetStatusRequest, ListLabelsRequest, ReplicaStatus, Role};
use heddle_client::{Client, Credentials};
use tempfile::TempDir;

use crate::{Network, Ports, Process, eventually};

/// What a cluster is founded with.
#[derive(Clone, Debug)]
pub struct Setup {
    pub replicas: u16,
    /// Properties of the queue file, without `yarn.scheduler.capacity.`. Empty for the default.
    pub queues: Vec<(String, String)>,
    /// Lines for `[raft]`.
    pub raft: String,
    /// Lines for `[initial]`, and any tables below it.
    pub initial: String,
    /// The flags of every founding replica.
    pub flags: Vec<&'static str>,
    /// With TLS, the cluster's own clients are the administrator `root`.
    pub tls: bool,
    /// Each replica has a host of this network to itself. Without one, all are on loopback.
    pub network: Option<Arc<Network>>,
}

impl Default for Setup {
    fn default() -> Self {
        let (queues, raft, initial, flags) = Default::default();
        Self { replicas: 3, queues, raft, initial, flags, tls: false, network: None }
    }
}

pub struct Replica {
    pub id: String,
    pub grpc: String,
    pub http: String,
    pub data_dir: PathBuf,
    /// The program that the replica's next start runs.
    pub binary: PathBuf,
    /// The latest process started for the replica, alive or not.
    pub process: Process,
    credentials: Option<Credentials>,
}

impl Replica {
    /// A client that asks this replica alone.
    pub fn client(&self) -> Client {
        Client::with_credentials([&self.grpc], self.credentials.as_ref()).unwrap()
    }

    /// `None` if the replica is dead or frozen.
    pub async fn status(&self) -> Option<ReplicaStatus> {
        let client = self.client().with_patience(Duration::from_millis(300));
        client.get_status(GetStatusRequest {}).await.ok()
    }
}

pub struct Cluster {
    /// Declared first, so that the processes are gone before their directory and ports are freed.
    pub replicas: Vec<Replica>,
    binary: PathBuf,
    setup: Setup,
    dir: TempDir,
    /// The replicas take the first 30 ports.
    pub ports: Ports,
}

impl Cluster {
    /// Starts the replicas, with their files in a new directory under `scratch`, and waits until
    /// they serve.
    pub async fn start(binary: impl AsRef<Path>, scratch: impl AsRef<Path>, setup: &Setup) -> Self {
        let (dir, ports) = (tempfile::tempdir_in(scratch).unwrap(), Ports::claim());
        let (binary, setup) = (binary.as_ref().into(), setup.clone());
        let mut cluster = Self { replicas: Vec::new(), binary, setup, dir, ports };
        let Setup { replicas, queues, flags, tls, .. } = cluster.setup.clone();
        cluster.write_queue_file("queues.xml", &queues);
        cluster.write_file(replicas);
        if tls {
            let made = cluster.heddle().args(["certs", "init"]).env("HEDDLE_USER", "root").output();
            assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        }
        (0..replicas).for_each(|_| cluster.start_next(&flags));
        for replica in &cluster.replicas {
            let serves =
                async || replica.client().list_labels(ListLabelsRequest::default()).await.ok();
            eventually("the cluster to form", serves).await;
        }
        cluster
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Whether the directory, with its logs, is left behind when this is dropped.
    pub fn keep_dir(&mut self, is_kept: bool) {
        self.dir.disable_cleanup(is_kept);
    }

    pub fn file(&self) -> PathBuf {
        self.dir().join("cluster.toml")
    }

    /// Writes a `capacity-scheduler.xml` from keys without `yarn.scheduler.capacity.`.
    pub fn write_queue_file(&self, name: &str, queues: &[(String, String)]) -> PathBuf {
        let properties = queues.iter().map(|(key, value)| {
            format!("<property><name>yarn.scheduler.capacity.{key}</name><value>{value}</value></property>\n")
        });
        let path = self.dir().join(name);
        fs::write(
            &path,
            format!("<configuration>\n{}</configuration>\n", properties.collect::<String>()),
        )
        .unwrap();
        path
    }

    /// The binary, set to use this cluster.
    pub fn heddle(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.env("HEDDLE_CLUSTER", self.file());
        command
    }

    /// A replica's gRPC, peer and HTTP addresses.
    pub fn addresses(&self, replica: u16) -> [String; 3] {
        match &self.setup.network {
            Some(network) => network.addresses(replica.into()),
            None => [0, 1, 2].map(|port| self.ports.address(3 * replica + port)),
        }
    }

    /// Writes the cluster file, with the first so many replicas in it.
    pub fn write_file(&self, replicas: u16) {
        let Setup { queues, raft, initial, tls, network, .. } = &self.setup;
        let mut toml = format!("name = \"test\"\n{}", if *tls { "tls = \"tls\"\n" } else { "" });
        if network.is_some() && !tls {
            toml += "insecure = true\n";
        }
        for n in 0..replicas {
            let ([grpc, peer, http], id) = (self.addresses(n), format!("rm{}", n + 1));
            toml += &format!(
                "[[replica]]\nid = \"{id}\"\ngrpc = \"{grpc}\"\npeer = \"{peer}\"\n\
                 http = \"{http}\"\ndata_dir = \"{id}\"\n"
            );
        }
        toml += &format!("[raft]\n{raft}\n[initial]\n");
        if !queues.is_empty() {
            toml += "queues = \"queues.xml\"\n";
        }
        fs::write(self.file(), toml + initial).unwrap();
    }

    /// Adds a replica to the file and starts it, which does not make it a member.
    pub fn grow(&mut self, flags: &[&str]) {
        self.write_file(self.replicas.len() as u16 + 1);
        self.start_next(flags);
    }

    fn start_next(&mut self, flags: &[&str]) {
        let n = self.replicas.len() as u16;
        let ([grpc, _, http], id) = (self.addresses(n), format!("rm{}", n + 1));
        let (binary, data_dir) = (self.binary.clone(), self.dir().join(&id));
        let process = self.launch(n.into(), &binary, &id, |it| it.args(flags));
        let credentials = self.credentials("admin-root");
        self.replicas.push(Replica { id, grpc, http, data_dir, binary, process, credentials });
    }

    fn launch(
        &self,
        host: usize,
        binary: &Path,
        id: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Process {
        let mut command = match &self.setup.network {
            Some(network) => network.command(host, binary),
            None => Command::new(binary),
        };
        command.env("HEDDLE_CLUSTER", self.file()).args(["server", "--id", id]);
        Process::spawn_with(&mut command, &self.dir().join(format!("{id}.log")), adjust)
    }

    /// Starts a replica again, killing it first if it still runs.
    pub fn restart(&mut self, replica: usize) {
        self.restart_with(replica, |command| command);
    }

    pub fn restart_with(
        &mut self,
        replica: usize,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) {
        self.replicas[replica].process.kill();
        let Replica { binary, id, .. } = &self.replicas[replica];
        self.replicas[replica].process = self.launch(replica, binary, id, adjust);
    }

    /// A client of every replica.
    pub fn client(&self) -> Client {
        self.client_as("admin-root")
    }

    /// A client of every replica which, with TLS, shows the certificate `tls/<holder>.pem`.
    pub fn client_as(&self, holder: &str) -> Client {
        let addresses = self.replicas.iter().map(|replica| &replica.grpc);
        Client::with_credentials(addresses, self.credentials(holder).as_ref()).unwrap()
    }

    pub fn credentials(&self, holder: &str) -> Option<Credentials> {
        self.setup
            .tls
            .then(|| Credentials::read(&self.dir().join(format!("tls/{holder}.pem"))).unwrap())
    }

    /// Waits for a leader that a majority follows, and gives its position in `replicas`.
    pub async fn leader(&self) -> usize {
        eventually("a leader", async || {
            let mut statuses = Vec::new();
            for replica in &self.replicas {
                statuses.push(replica.status().await);
            }
            let is_followed = |leader: &ReplicaStatus| {
                let all = statuses.iter().flatten();
                let following = all.filter(|it| (&it.leader, it.term) == (&leader.id, leader.term));
                let voters = leader.members.iter().filter(|member| !member.learner).count();
                leader.role() == Role::Leader && following.count() > voters / 2
            };
            statuses.iter().position(|status| status.as_ref().is_some_and(is_followed))
        })
        .await
    }
}
