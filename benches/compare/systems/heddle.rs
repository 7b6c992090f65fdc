//! Three replicas on a Hadoop configuration folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use heddle_client::Client;
use heddle_client::proto::{GetStatusRequest, ListLabelsRequest, ReplicaStatus, Role};
use heddle_harness::{PATIENCE, Ports, Process, eventually};
use tempfile::TempDir;

use super::{Addresses, Logins, Realm, Stock, address, layout, manager_id, scratch, write_xml};
use crate::shape::{self, Properties, Shape};

const REPLICAS: usize = 3;
const HTTP_PORT: u16 = 4;
const GRPC_PORT: u16 = 5;
const PEER_PORT: u16 = 6;

pub(crate) struct Heddle {
    pub replicas: Vec<Process>,
    binary: PathBuf,
    logins: Logins,
    dir: TempDir,
    ports: Arc<Ports>,
    takes_over: bool,
}

impl Heddle {
    pub(crate) async fn start(binary: &Path, shape: Shape, settings: Properties) -> Self {
        Self::in_realm(binary, shape, settings, None).await
    }

    pub(crate) async fn in_realm(
        binary: &Path,
        shape: Shape,
        settings: Properties,
        realm: Option<&Realm>,
    ) -> Self {
        Self::on((Ports::claim().into(), false), binary, shape, settings, realm).await
    }

    /// Starts on the ports of a stock pair that has stopped, from its store.
    pub(crate) async fn taking_over(binary: &Path, shape: Shape, stock: &Stock) -> Self {
        Self::on((stock.ports.clone(), true), binary, shape, stock.stores(), None).await
    }

    async fn on(
        (ports, takes_over): (Arc<Ports>, bool),
        binary: &Path,
        shape: Shape,
        settings: Properties,
        realm: Option<&Realm>,
    ) -> Self {
        let dir = scratch();
        let mut site = shape::settings();
        let logins = realm.map_or(Logins::Plain, |realm| realm.secure(dir.path(), &mut site));
        site.extend(layout(&ports, REPLICAS).into_iter().chain(settings));
        for replica in 0..REPLICAS {
            for (name, port) in [("grpc", GRPC_PORT), ("peer", PEER_PORT)] {
                let key = format!("heddle.{name}.address.{}", manager_id(replica));
                site.insert(key, address(&ports, replica, port));
            }
        }
        write_xml(&dir.path().join("yarn-site.xml"), &site);
        write_xml(&dir.path().join("capacity-scheduler.xml"), &shape.queues());

        let mut heddle =
            Self { replicas: Vec::new(), binary: binary.into(), logins, dir, ports, takes_over };
        heddle.replicas = (0..REPLICAS).map(|replica| heddle.launch(replica)).collect();
        heddle.until_all_serve().await;
        heddle
    }

    fn launch(&self, replica: usize) -> Process {
        let (dir, id) = (self.dir.path(), manager_id(replica));
        let mut command = Command::new(&self.binary);
        command.args(["server", "--id", &id, "--hadoop-conf"]).arg(dir);
        command.arg("--data-dir").arg(dir.join(&id));
        command.args((self.takes_over && replica == 0).then_some("--take-over"));
        Process::spawn(&mut command, &dir.join(format!("{id}.log")))
    }

    pub(crate) async fn restart(&mut self, replica: usize) {
        self.relaunch(replica);
        self.until_all_serve().await;
    }

    pub(crate) fn relaunch(&mut self, replica: usize) {
        self.replicas[replica].kill();
        self.replicas[replica] = self.launch(replica);
    }

    /// Returns once each replica has caught up with a leader.
    pub(crate) async fn until_all_serve(&self) {
        for replica in 0..REPLICAS {
            self.client_of(replica).list_labels(ListLabelsRequest::default()).await.unwrap();
        }
    }

    /// Hadoop's clients stay with the first replica that answers, whether or not it leads.
    pub(crate) fn addresses_from(&self, first: usize) -> Addresses {
        Addresses::of(&self.ports, &[0, 1, 2].map(|step| (first + step) % REPLICAS), &self.logins)
    }

    pub(crate) fn http_address(&self, replica: usize) -> String {
        address(&self.ports, replica, HTTP_PORT)
    }

    pub(crate) fn client(&self) -> Client {
        self.client_among(0..REPLICAS)
    }

    pub(crate) fn client_of(&self, replica: usize) -> Client {
        self.client_among([replica]).with_patience(PATIENCE)
    }

    fn client_among(&self, replicas: impl IntoIterator<Item = usize>) -> Client {
        let addresses = replicas.into_iter().map(|it| address(&self.ports, it, GRPC_PORT));
        Client::with_credentials(addresses, self.logins.credentials().as_ref()).unwrap()
    }

    pub(crate) async fn status(&self, replica: usize) -> ReplicaStatus {
        self.client_of(replica).get_status(GetStatusRequest {}).await.unwrap()
    }

    /// `None` from a replica that is starting, or too busy.
    pub(crate) async fn status_within(
        &self,
        replica: usize,
        patience: Duration,
    ) -> Option<ReplicaStatus> {
        let client = self.client_of(replica).with_patience(patience);
        client.get_status(GetStatusRequest {}).await.ok()
    }

    /// Every replica has to be running.
    pub(crate) async fn leader(&self) -> usize {
        eventually("a leader", async || {
            for replica in 0..REPLICAS {
                let status = self.status(replica).await;
                if status.role() == Role::Leader && status.has_quorum {
                    return Some(replica);
                }
            }
            None
        })
        .await
    }

    pub(crate) async fn follower(&self) -> usize {
        (self.leader().await + 1) % REPLICAS
    }

    pub(crate) async fn term(&self) -> u64 {
        self.status(self.leader().await).await.term
    }

    pub(crate) fn pids(&self) -> Vec<u32> {
        self.replicas.iter().map(Process::id).collect()
    }
}
