//! The hosts of one run, and the replicas on them.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use heddle_core::Label;
use heddle_core::command::Founding;
use heddle_core::config::{Properties, Source};
use heddle_core::format::NEWEST_LEVEL;
use heddle_raft::simulation::{self, Process, SimulatedDisk, SimulatedNetwork, WallClock, pause};
use heddle_raft::{Machine, Member, Options, Position, ProtocolVersions, RaftStatus, Role, Tuning};
use heddle_rm::{Service, Status};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::clients::WORKERS;
use crate::referee::Referee;

const SUSPECT_MARKER: &str = "maybe-old-copy";
const SETTINGS: &str = "yarn.node-labels.enabled=true
    yarn.node-labels.configuration-type=distributed
    yarn.nm.liveness-monitor.expiry-interval-ms=4000
    yarn.resourcemanager.scheduler.monitor.enable=true
    yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval=300
    yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill=300";
const QUEUES: &str =
    "root.queues=a,b,idle root.a.capacity=50 root.b.capacity=50 user-limit-factor=-1
root.idle.capacity=0 root.idle.maximum-applications=1";

/// A broken assumption, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sabotage {
    ForgedHeartbeats,
    LyingDisks,
}

pub(crate) struct Cluster {
    /// By the name of the replica.
    pub hosts: Mutex<BTreeMap<String, Host>>,
    pub network: Arc<SimulatedNetwork>,
    pub referee: Mutex<Referee>,
    /// No replica is started as a release that reads less than this format level.
    pub oldest_release: AtomicU8,
    pub faults_have_ended: AtomicBool,
    sabotage: Option<Sabotage>,
    tuning: Tuning,
}

pub(crate) struct Host {
    pub options: Options,
    pub disk: SimulatedDisk,
    pub clock: WallClock,
    /// `None` after a crash.
    pub process: Option<Process>,
    /// Whether the operator has asked to remove the replica, which may then stop by itself.
    pub is_leaving: bool,
    /// Whether the replica is recovering from a backup of its host.
    pub is_restored: bool,
    /// `None` until the process has read its disk.
    service: Option<Arc<Service>>,
    data_dir: TempDir,
}

pub(crate) fn member(name: &str) -> Member {
    Member { name: name.into(), peer_address: format!("{name}:1"), ..Member::default() }
}

impl Cluster {
    pub(crate) fn new(sabotage: Option<Sabotage>) -> Arc<Self> {
        let (snapshot_every_entries, keep_entries) = (fastrand::u64(5..80), fastrand::u64(..20));
        let network = match sabotage {
            Some(Sabotage::ForgedHeartbeats) => SimulatedNetwork::forging_heartbeat_replies(),
            _ => SimulatedNetwork::new(),
        };
        Arc::new(Self {
            hosts: Mutex::default(),
            network: Arc::new(network),
            referee: Referee::new().into(),
            oldest_release: 1.into(),
            faults_have_ended: false.into(),
            sabotage,
            tuning: Tuning { snapshot_every_entries, keep_entries, ..Tuning::default() },
        })
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.faults_have_ended.load(Ordering::Relaxed)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.hosts.lock().keys().cloned().collect()
    }

    pub(crate) fn replica(&self, name: &str) -> Option<(Process, Arc<Service>)> {
        let hosts = self.hosts.lock();
        hosts.get(name).and_then(|host| host.process.clone().zip(host.service.clone()))
    }

    fn services(&self) -> Vec<Arc<Service>> {
        self.hosts.lock().values().filter_map(|host| host.service.clone()).collect()
    }

    /// The replica that believes itself the leader of the latest term.
    pub(crate) fn leader(&self) -> Option<Arc<Service>> {
        let leaders = self.services().into_iter().filter(|service| service.is_leader());
        leaders.max_by_key(|service| service.raft_status().borrow().term)
    }

    /// Forming a cluster needs every replica, so faults begin only afterwards.
    pub(crate) async fn found(self: &Arc<Self>, replicas: usize) {
        let names = Vec::from_iter((1..=replicas).map(|number| format!("rm{number}")));
        names.iter().for_each(|name| self.add_host(name, &names, false));
        let level = loop {
            pause(10..11).await;
            if let Some(leader) = self.leader().filter(|leader| leader.is_ready()) {
                break leader.status().level;
            }
        };
        self.oldest_release.store(level, Ordering::Relaxed);
    }

    /// Starts a replica with an empty data directory, in place of any other of that name.
    pub(crate) fn add_host(self: &Arc<Self>, name: &str, members: &[String], joins: bool) {
        self.destroy(name);
        let data_dir = temporary_dir();
        let options = Options {
            cluster_name: "simulated".into(),
            name: name.into(),
            members: members.iter().map(|name| member(name)).collect(),
            data_dir: data_dir.path().into(),
            tuning: self.tuning.clone(),
            joins,
            ..Options::default()
        };
        let disk = match self.sabotage {
            Some(Sabotage::LyingDisks) => SimulatedDisk::ignoring_syncs(),
            _ => SimulatedDisk::default(),
        };
        let (clock, process, service) = (WallClock::default(), None, None);
        // No two hosts agree on the time of day.
        clock.set_error_ms(fastrand::i64(-5_000..5_000));
        let host = Host {
            options,
            disk,
            clock,
            process,
            is_leaving: false,
            service,
            is_restored: false,
            data_dir,
        };
        self.hosts.lock().insert(name.into(), host);
        self.revive(name);
    }

    pub(crate) fn destroy(&self, name: &str) {
        self.crash(name);
        self.hosts.lock().remove(name);
    }

    pub(crate) fn crash(&self, name: &str) {
        if let Some(host) = self.hosts.lock().get_mut(name)
            && let Some(process) = host.process.take()
        {
            tracing::info!("{name} crashes");
            process.kill();
            host.service = None;
            host.disk.crash();
            self.referee.lock().tally.crashes += 1;
        }
    }

    /// Crashes every replica at once, and starts them again.
    pub(crate) fn cut_power(self: &Arc<Self>) {
        let names = self.names();
        names.iter().for_each(|name| self.crash(name));
        names.iter().for_each(|name| self.revive(name));
    }

    /// Returns what later puts the replica back as it is now, and starts it.
    pub(crate) fn back_up_host(self: &Arc<Self>, name: &str) -> impl FnOnce() + use<> {
        let (cluster, name, copy) = (self.clone(), name.to_string(), temporary_dir());
        let host = &self.hosts.lock()[&name];
        for file in ["identity", "snapshot"].map(|file| host.data_dir.path().join(file)) {
            if file.exists() {
                fs::copy(&file, copy.path().join(file.file_name().unwrap())).unwrap();
            }
        }
        // A real replica makes this mark on seeing the birth time of its log's files.
        fs::write(copy.path().join(SUSPECT_MARKER), "").unwrap();
        let disk = host.disk.copy();
        move || {
            cluster.crash(&name);
            if let Some(host) = cluster.hosts.lock().get_mut(&name) {
                host.options.data_dir = copy.path().into();
                (host.data_dir, host.disk, host.is_restored) = (copy, disk, true);
            }
            cluster.revive(&name);
        }
    }

    /// Whether the replica believes that its data directory may be an old copy.
    pub(crate) fn is_suspect(&self, name: &str) -> bool {
        self.hosts.lock()[name].data_dir.path().join(SUSPECT_MARKER).exists()
    }

    /// Thaws a frozen replica, and starts a crashed one as any release that is still allowed.
    pub(crate) fn revive(self: &Arc<Self>, name: &str) {
        let mut hosts = self.hosts.lock();
        let Some(host) = hosts.get_mut(name) else { return };
        if let Some(process) = &host.process {
            return process.thaw();
        }
        let level = fastrand::u8(self.oldest_release.load(Ordering::Relaxed)..=NEWEST_LEVEL);
        self.referee.lock().started_as(host.options.level, level);
        host.options.level = level;
        host.options.protocol = ProtocolVersions { oldest: 1, newest: level.into() };
        self.network.faults.lock().powered_off.remove(name);
        let process = host.process.insert(Process::new(name, host.clock.clone()));
        process.spawn(self.clone().run_replica(host.options.clone(), host.disk.clone()));
    }

    async fn run_replica(self: Arc<Self>, options: Options, disk: SimulatedDisk) {
        let name = options.name.clone();
        let (cluster, observed) = (Arc::downgrade(&self), name.clone());
        let observer = Box::new(move |at: Position, machine: &dyn Machine| {
            let cluster = cluster.upgrade().unwrap();
            let service = cluster.replica(&observed).map(|(_, service)| service);
            cluster.referee.lock().reached(at, machine, service.as_deref());
        });
        let host = simulation::Host { network: self.network.clone(), disk, observer };
        let service = Service::start(options, host).await.expect("a replica cannot start");
        self.hosts.lock().get_mut(&name).unwrap().service = Some(service.clone());

        let cause = tokio::select! {
            biased;
            cause = service.run(Ok(founding())) => cause,
            () = self.report_elections(&name, &service) => unreachable!("the service lives"),
            cause = self.report_false_alarm(&name, &service) => cause,
        };
        let is_leaving = self.hosts.lock()[&name].is_leaving;
        assert!(is_leaving && cause.contains("has been removed"), "{name} stopped: {cause}");
        self.crash(&name);
    }

    async fn report_elections(&self, name: &str, service: &Service) {
        let mut raft_status = service.raft_status();
        while raft_status.changed().await.is_ok() {
            let now = raft_status.borrow_and_update();
            if now.role == Role::Leader {
                self.referee.lock().elected(now.term, name);
            }
        }
    }

    /// Resolves if the replica's own checks find a difference of digests, or lost entries, where
    /// there should be neither.
    async fn report_false_alarm(&self, name: &str, service: &Service) -> String {
        let mut counted = 0;
        loop {
            pause(200..201).await;
            if self.is_suspect(name) && !self.hosts.lock()[name].is_restored {
                return "it lacks entries that it acknowledged".into();
            }
            let agreement = service.status().agreement;
            if let Some(peer) = agreement.differs_from().next() {
                return format!("its digests differ from those of {peer}");
            }
            self.referee.lock().tally.digests_compared += agreement.comparisons - counted;
            counted = agreement.comparisons;
        }
    }

    /// Whether every member has applied all that any ever did, and no work is left anywhere.
    pub(crate) fn has_recovered(&self) -> bool {
        let Some(leader) = self.leader().map(|leader| leader.status()) else { return false };
        let (last_index, writes, is_idle) = {
            let referee = self.referee.lock();
            (referee.last_index(), referee.tally.writes, referee.running.is_empty())
        };
        let is_settled = |(_, service): (Process, Arc<Service>)| {
            Some(service.status().applied_index) == last_index
                && service.inspect(|state| {
                    state.labels().mappings().len() as u64 == writes
                        && state.nodes().filter(|node| node.is_active()).count() == WORKERS
                        && state.live_apps().next().is_none()
                })
        };
        let mut members = leader.raft_status.members.iter();
        is_idle
            && !self.network.sees_joint_membership(&leader.id)
            && members.all(|member| self.replica(&member.name).is_some_and(is_settled))
    }

    pub(crate) fn describe(&self) -> String {
        let describe = |name: &String| {
            let Some((_, service)) = self.replica(name) else {
                return format!("  {name} is not running\n");
            };
            let Status { raft_status, log, applied_index, level, .. } = service.status();
            let RaftStatus { role, term, leader, members, learners } = raft_status;
            let members = Vec::from_iter(members.into_iter().map(|member| member.name));
            let (leader, is_suspect) = (leader.map(|it| it.name), self.is_suspect(name));
            format!(
                "  {name}: {role} in term {term} under {leader:?}, members {members:?}, learners \
                 {learners:?}, {log:?}, applied {applied_index}, level {level}, suspect {is_suspect}\n"
            )
        };
        self.names().iter().map(describe).collect()
    }
}

/// A simulation gains nothing from real syncs, and they cost least in memory.
fn temporary_dir() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

fn founding() -> Founding {
    let properties = |prefix: &str, text: &str| -> Properties {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (format!("{prefix}{key}"), value.into())).collect()
    };
    let (settings, queues) =
        (properties("", SETTINGS), properties("yarn.scheduler.capacity.", QUEUES));
    let config = heddle_config::check(Source::new(settings, queues), None).config.unwrap();
    let label = |(name, exclusive): (&str, _)| Label { name: name.parse().unwrap(), exclusive };
    let labels = [("CORE", true), ("TASK", false)].map(label).into();
    Founding { config, labels, mappings: Vec::new(), rules: Vec::new() }
}
