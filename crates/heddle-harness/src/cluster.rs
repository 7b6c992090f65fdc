use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use heddle_client::Client;
use heddle_client::proto::{GetStatusRequest, ListLabelsRequest, ReplicaStatus, Role};
use tempfile::TempDir;

use crate::{Ports, Process, eventually};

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
}

impl Default for Setup {
    fn default() -> Self {
        Self { replicas: 3, queues: Vec::new(), raft: String::new(), initial: String::new() }
    }
}

pub struct Replica {
    pub id: String,
    pub grpc: String,
    pub http: String,
    pub data_dir: PathBuf,
    /// The latest process started for it, alive or not.
    pub process: Process,
}

impl Replica {
    /// A client that asks this replica alone.
    pub fn client(&self) -> Client {
        Client::only(&self.grpc).unwrap()
    }

    /// `None` if it is dead or frozen.
    pub async fn status(&self) -> Option<ReplicaStatus> {
        let client = self.client().with_patience(Duration::from_millis(300));
        client.get_status(GetStatusRequest {}).await.ok()
    }
}

pub struct Cluster {
    /// Before the directory and the ports, so that the processes are gone before those are freed.
    pub replicas: Vec<Replica>,
    binary: PathBuf,
    dir: TempDir,
    /// The replicas take the first 30.
    pub ports: Ports,
}

impl Cluster {
    /// Starts the replicas, with their files in a new directory under `scratch`, and waits until
    /// they serve.
    pub async fn start(binary: impl AsRef<Path>, scratch: impl AsRef<Path>, setup: &Setup) -> Self {
        let (dir, ports) = (tempfile::tempdir_in(scratch).unwrap(), Ports::claim());
        let mut cluster = Self { replicas: Vec::new(), binary: binary.as_ref().into(), dir, ports };
        let addresses = |n: u16| [0, 1, 2].map(|port| cluster.ports.address(3 * n + port));

        let mut toml = "name = \"test\"\n".to_owned();
        for n in 0..setup.replicas {
            let ([grpc, peer, http], id) = (addresses(n), format!("rm{}", n + 1));
            toml += &format!(
                "[[replica]]\nid = \"{id}\"\ngrpc = \"{grpc}\"\npeer = \"{peer}\"\n\
                 http = \"{http}\"\ndata_dir = \"{id}\"\n"
            );
        }
        toml += &format!("[raft]\n{}\n[initial]\n", setup.raft);
        if !setup.queues.is_empty() {
            cluster.write_queue_file("queues.xml", &setup.queues);
            toml += "queues = \"queues.xml\"\n";
        }
        fs::write(cluster.file(), toml + &setup.initial).unwrap();

        let replicas = (0..setup.replicas).map(|n| {
            let ([grpc, _, http], id) = (addresses(n), format!("rm{}", n + 1));
            Replica {
                process: cluster.launch(&id),
                data_dir: cluster.dir().join(&id),
                id,
                grpc,
                http,
            }
        });
        cluster.replicas = replicas.collect();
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

    fn launch(&self, id: &str) -> Process {
        Process::spawn(
            self.heddle().args(["server", "--id", id]),
            &self.dir().join(format!("{id}.log")),
        )
    }

    /// Starts a replica again, killing it first if it still runs.
    pub fn restart(&mut self, replica: usize) {
        self.replicas[replica].process.kill();
        self.replicas[replica].process = self.launch(&self.replicas[replica].id);
    }

    /// A client of every replica.
    pub fn client(&self) -> Client {
        Client::new(self.replicas.iter().map(|replica| &replica.grpc)).unwrap()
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
                leader.role() == Role::Leader && following.count() > self.replicas.len() / 2
            };
            statuses.iter().position(|status| status.as_ref().is_some_and(is_followed))
        })
        .await
    }
}
