//! The hosts of one run, and the replicas on them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use openraft::RaftMetrics;
use openraft::rt::WatchReceiver;
use parking_lot::Mutex;

use super::clients::WORKERS;
use super::disk::{Disk, Log};
use super::leader::{Seat, lead_when_elected};
use super::machine::{Applied, Machine};
use super::network::{Network, Weather};
use super::referee::Referee;
use super::runtime::Process;
use super::{Types, pause};
use crate::types::DirectoryId;
use crate::{Member, Options, Tuning};

/// A broken assumption, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sabotage {
    UnconfirmedReads,
    LyingDisks,
}

pub(super) struct World {
    /// By directory id. A host whose disk is gone is not here, and its id is never used again.
    pub hosts: Mutex<BTreeMap<DirectoryId, Host>>,
    pub weather: Mutex<Weather>,
    pub referee: Arc<Mutex<Referee>>,
    /// Clients and messages in flight, which no fault stops.
    pub outside: Process,
    pub is_calm: AtomicBool,
    pub sabotage: Option<Sabotage>,
    tuning: Tuning,
}

pub(super) struct Host {
    pub disk: Arc<Mutex<Disk>>,
    /// `None` after a crash.
    pub process: Option<Process>,
    /// `None` until the process has read its disk.
    replica: Option<Arc<Replica>>,
}

pub(super) struct Replica {
    pub id: DirectoryId,
    pub process: Process,
    pub consensus: openraft::Raft<Types, Machine>,
    pub applied: Arc<Mutex<Applied>>,
    pub seat: Mutex<Option<Arc<Seat>>>,
    pub changing: tokio::sync::Mutex<()>,
}

impl Replica {
    pub(super) fn metrics<T>(&self, look: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        look(&self.consensus.metrics().borrow_watched())
    }
}

pub(super) fn member(name: &str) -> Member {
    Member { name: name.into(), peer_address: format!("{name}:1"), ..Member::default() }
}

impl World {
    pub(super) fn new(sabotage: Option<Sabotage>) -> Arc<Self> {
        let (hosts, weather, outside, is_calm) = Default::default();
        let referee = Arc::new(Referee::new().into());
        let (snapshot_every_entries, keep_entries) = (fastrand::u64(5..80), fastrand::u64(..20));
        let tuning = Tuning { snapshot_every_entries, keep_entries, ..Tuning::default() };
        Arc::new(Self { hosts, weather, referee, outside, is_calm, sabotage, tuning })
    }

    pub(super) fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }

    pub(super) fn replica(&self, id: DirectoryId) -> Option<Arc<Replica>> {
        self.hosts.lock().get(&id)?.replica.clone()
    }

    pub(super) fn ids(&self) -> Vec<DirectoryId> {
        self.hosts.lock().keys().copied().collect()
    }

    /// The replica that believes itself the leader of the latest term.
    pub(super) fn leader(&self) -> Option<Arc<Replica>> {
        let replicas = self.ids().into_iter().filter_map(|id| self.replica(id));
        let leaders = replicas.filter(|replica| replica.consensus.is_leader());
        leaders.max_by_key(|replica| replica.metrics(|it| it.current_term))
    }

    pub(super) async fn found(self: &Arc<Self>, replicas: u64) {
        let ids = 1..=replicas;
        ids.clone().for_each(|id| self.add_host(id));
        pause(10..11).await;
        let members = BTreeMap::from_iter(ids.map(|id| (id, member(&format!("rm{id}")))));
        let founder = self.replica(1).unwrap();
        founder.consensus.initialize(members).await.unwrap();
        // Forming a cluster needs every replica, and is not what is under test.
        pause(100..101).await;
    }

    pub(super) fn add_host(self: &Arc<Self>, id: DirectoryId) {
        let mut disk = Disk::default();
        disk.lies = self.sabotage == Some(Sabotage::LyingDisks);
        let host = Host { disk: Arc::new(disk.into()), process: None, replica: None };
        self.hosts.lock().insert(id, host);
        self.revive(id);
    }

    pub(super) fn destroy(&self, id: DirectoryId) {
        self.crash(id);
        self.hosts.lock().remove(&id);
    }

    pub(super) fn crash(&self, id: DirectoryId) {
        if let Some(host) = self.hosts.lock().get_mut(&id)
            && let Some(process) = host.process.take()
        {
            process.freeze();
            host.replica = None;
            host.disk.lock().lose_power();
            self.referee.lock().tally.crashes += 1;
        }
    }

    /// Thaws a frozen replica, and starts a crashed one.
    pub(super) fn revive(self: &Arc<Self>, id: DirectoryId) {
        let mut hosts = self.hosts.lock();
        let Some(host) = hosts.get_mut(&id) else { return };
        if let Some(process) = &host.process {
            return process.thaw();
        }
        let process = host.process.insert(Process::default());
        process.spawn(self.clone().boot(id, process.clone(), host.disk.clone()));
    }

    async fn boot(self: Arc<Self>, id: DirectoryId, process: Process, disk: Arc<Mutex<Disk>>) {
        let options = Options { tuning: self.tuning.clone(), ..Options::default() };
        let config = Arc::new(options.openraft_config().unwrap());
        let (applied, seat, changing): (Arc<Mutex<Applied>>, _, _) = Default::default();
        let machine =
            Machine { applied: applied.clone(), disk: disk.clone(), referee: self.referee.clone() };
        let network = Network { world: self.clone(), from: id };
        let consensus = openraft::Raft::new(id, config, network, Log::on(disk), machine).await;
        let consensus = consensus.expect("a replica cannot start");
        let replica = Arc::new(Replica { id, process, consensus, applied, seat, changing });
        self.hosts.lock().get_mut(&id).unwrap().replica = Some(replica.clone());
        lead_when_elected(replica, self).await;
    }

    pub(super) fn in_touch(&self) -> std::time::Duration {
        self.tuning.in_touch()
    }

    /// Whether every member has applied all that any ever did, and no work is left anywhere.
    pub(super) fn has_recovered(&self) -> bool {
        let Some(leader) = self.leader() else { return false };
        let (membership, referee) =
            (leader.metrics(|it| it.membership_config.clone()), self.referee.lock());
        let is_settled = |replica: Arc<Replica>| {
            let Applied { state, meta, .. } = &*replica.applied.lock();
            meta.last_log_id.map(|id| id.index) == referee.last_index()
                && state.labels().mappings().len() as u64 == referee.tally.writes
                && state.nodes().filter(|node| node.is_active()).count() == WORKERS
                && state.live_apps().next().is_none()
        };
        membership.get_joint_config().len() == 1
            && membership.nodes().all(|(id, _)| self.replica(*id).is_some_and(is_settled))
            && referee.running.is_empty()
    }

    pub(super) fn describe(&self) -> String {
        let replicas = self.ids().into_iter().filter_map(|id| self.replica(id));
        replicas.map(|replica| replica.metrics(|metrics| format!("  {metrics}\n"))).collect()
    }
}
