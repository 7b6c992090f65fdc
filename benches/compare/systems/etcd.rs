//! Three members of etcd at its defaults, and the three calls that are made of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use heddle_harness::{Ports, Process, eventually, until};
use prost::Message;
use tempfile::TempDir;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::{address, scratch};

const MEMBERS: usize = 3;

pub(crate) struct Etcd {
    pub members: Vec<Process>,
    binary: PathBuf,
    dir: TempDir,
    ports: Ports,
}

impl Etcd {
    pub(crate) async fn start(binary: &Path) -> Self {
        let (dir, ports) = (scratch(), Ports::claim());
        let mut etcd = Self { members: Vec::new(), binary: binary.into(), dir, ports };
        etcd.members = (0..MEMBERS).map(|member| etcd.launch(member)).collect();
        until("a write to etcd", async || etcd.client_of(0).put().await.is_ok()).await;
        etcd.until_all_serve().await;
        etcd
    }

    fn url(&self, member: usize, port: u16) -> String {
        format!("http://{}", address(&self.ports, member, port))
    }

    fn launch(&self, member: usize) -> Process {
        let (name, clients, peers) =
            (format!("m{member}"), self.url(member, 0), self.url(member, 1));
        let all = Vec::from_iter((0..MEMBERS).map(|n| format!("m{n}={}", self.url(n, 1))));
        let mut command = Command::new(&self.binary);
        command.args(["--name", &name, "--initial-cluster", &all.join(",")]);
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.arg("--data-dir").arg(self.dir.path().join(&name));
        Process::spawn(&mut command, &self.dir.path().join(format!("{name}.log")))
    }

    pub(crate) async fn restart(&mut self, member: usize) {
        self.members[member].kill();
        self.members[member] = self.launch(member);
        self.until_all_serve().await;
    }

    pub(crate) async fn until_all_serve(&self) {
        for member in 0..MEMBERS {
            until("a read from etcd", async || self.client_of(member).get().await.is_ok()).await;
        }
    }

    pub(crate) async fn leader(&self) -> usize {
        eventually("etcd's leader", async || {
            for member in 0..MEMBERS {
                if self.client_of(member).leads().await {
                    return Some(member);
                }
            }
            None
        })
        .await
    }

    pub(crate) async fn followers(&self) -> [EtcdClient; 2] {
        let leader = self.leader().await;
        [1, 2].map(|step| self.client_of((leader + step) % MEMBERS))
    }

    fn client_of(&self, member: usize) -> EtcdClient {
        EtcdClient(Endpoint::from_shared(self.url(member, 0)).unwrap().connect_lazy())
    }
}

/// Clones share a connection.
#[derive(Clone)]
pub(crate) struct EtcdClient(Channel);

impl EtcdClient {
    pub(crate) async fn put(&self) -> Result<(), Status> {
        let request = PutRequest { key: "nodes".into(), value: "2000".into() };
        self.call("/etcdserverpb.KV/Put", request).await
    }

    /// Linearizable, as a range is unless it asks not to be.
    pub(crate) async fn get(&self) -> Result<(), Status> {
        let request = RangeRequest { key: "nodes".into() };
        let RangeResponse { count } = self.call("/etcdserverpb.KV/Range", request).await?;
        assert_eq!(count, 1);
        Ok(())
    }

    async fn leads(&self) -> bool {
        let status = self.call("/etcdserverpb.Maintenance/Status", ()).await;
        status.is_ok_and(|it: StatusResponse| it.header.is_some_and(|h| h.member_id == it.leader))
    }

    async fn call<R: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<R, Status> {
        let mut grpc = Grpc::new(self.0.clone());
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let reply = grpc.unary(Request::new(request), path.parse().unwrap(), ProstCodec::default());
        Ok(reply.await?.into_inner())
    }
}

#[derive(Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RangeRequest {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(int64, tag = "4")]
    count: i64,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    header: Option<ResponseHeader>,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Message)]
struct ResponseHeader {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}
