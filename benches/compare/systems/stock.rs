//! Hadoop's own ResourceManager: one alone, or two with a ZooKeeper.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use heddle_harness::{Ports, Process, eventually, until};
use nix::sys::signal::Signal::SIGTERM;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{Addresses, Logins, Realm, layout, manager_id, scratch, write_xml};
use crate::shape::{self, Properties, QUEUE_PREFIX, Shape, properties};

const MAIN: &str = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager";
const ZOOKEEPER_MAIN: &str = "org.apache.zookeeper.server.ZooKeeperServerMain";
const ZOOKEEPER_PORT: u16 = 90;
const ACTIVE: &str = "Transitioned to active state";
const STANDBY: &str = "Transitioned to standby state";

/// At Hadoop's usual level it writes several lines for each container, which would slow it.
const LOGGING: &str = "\
log4j.rootLogger=ERROR,out
log4j.logger.org.apache.hadoop.yarn.server.resourcemanager.ResourceManager=INFO
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Release {
    #[value(name = "3.4.2")]
    V3_4_2,
    #[value(name = "3.5.0")]
    V3_5_0,
}

impl Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hadoop {}", self.to_possible_value().unwrap().get_name())
    }
}

/// A release as `tests/hadoop/run` has fetched it.
#[derive(Clone)]
pub(crate) struct Hadoop {
    pub release: Release,
    pub jars: PathBuf,
}

impl Hadoop {
    pub(crate) fn in_cache(cache: &Path, release: Release) -> Self {
        let folder = match release {
            Release::V3_4_2 => "jars",
            Release::V3_5_0 => "benchmark-3.5.0",
        };
        Self { release, jars: cache.join(folder) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Scheduling {
    Defaults,
    /// Up to 100 assignments on each heartbeat, and the throughput collector.
    Batched,
    /// Stock assigns containers from a scheduling thread, which needs no heartbeat.
    Asynchronous,
}

impl Display for Scheduling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Defaults => "with its defaults",
            Self::Batched => "batched",
            Self::Asynchronous => "asynchronous",
        })
    }
}

impl Scheduling {
    fn properties(self) -> Properties {
        let batched = [
            ("per-node-heartbeat.multiple-assignments-enabled", "true"),
            ("per-node-heartbeat.maximum-container-assignments", "100"),
            ("per-node-heartbeat.maximum-offswitch-assignments", "100"),
        ];
        // The releases differ in their default.
        let asynchronous =
            |value| [&batched[..], &[("schedule-asynchronously.enable", value)]].concat();
        let own = match self {
            Self::Defaults => Vec::new(),
            Self::Batched => asynchronous("false"),
            Self::Asynchronous => asynchronous("true"),
        };
        own.into_iter().map(|(key, value)| (format!("{QUEUE_PREFIX}{key}"), value.into())).collect()
    }
}

/// What a failover waits for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Timers {
    /// Ten seconds for ZooKeeper's session to end, and ten more for nodes to report in.
    Defaults,
    /// ZooKeeper's session lasts this long, and stock does not wait for the nodes.
    Short { session_ms: u32 },
}

pub(crate) struct Stock {
    pub managers: Vec<Process>,
    zookeeper: Option<Process>,
    hadoop: Hadoop,
    scheduling: Scheduling,
    heap_mb: u64,
    logins: Logins,
    dir: TempDir,
    pub(super) ports: Arc<Ports>,
}

impl Stock {
    /// With no recovery, which is its cheapest.
    pub(crate) async fn alone(
        hadoop: &Hadoop,
        shape: Shape,
        scheduling: Scheduling,
        heap_mb: u64,
    ) -> Self {
        Self::in_realm(hadoop, shape, scheduling, heap_mb, None).await
    }

    pub(crate) async fn in_realm(
        hadoop: &Hadoop,
        shape: Shape,
        scheduling: Scheduling,
        heap_mb: u64,
        realm: Option<&Realm>,
    ) -> Self {
        let mut stock = Self::prepare(hadoop, shape, scheduling, heap_mb);
        let mut site = Properties::new();
        stock.logins = realm.map_or(Logins::Plain, |it| it.secure(stock.dir.path(), &mut site));
        stock.write_site(1, site);
        stock.managers.push(stock.launch(0));
        stock.managers[0].says(ACTIVE).await;
        stock
    }

    pub(crate) async fn pair(
        hadoop: &Hadoop,
        shape: Shape,
        scheduling: Scheduling,
        heap_mb: u64,
        timers: Timers,
    ) -> Self {
        let mut stock = Self::prepare(hadoop, shape, scheduling, heap_mb);
        let (dir, address) = (stock.dir.path(), stock.ports.address(ZOOKEEPER_PORT));
        // A session lasts at least two ticks, and ends on one.
        let config = format!(
            "tickTime=250\nmaxSessionTimeout=60000\ndataDir={}\nadmin.enableServer=false\n\
             clientPortAddress=127.0.0.1\nclientPort={}\n",
            dir.join("zookeeper").display(),
            stock.ports.base() + ZOOKEEPER_PORT
        );
        fs::write(dir.join("zoo.cfg"), config).unwrap();
        let mut command = stock.java();
        command.args(["-Xmx512m", ZOOKEEPER_MAIN]).arg(dir.join("zoo.cfg"));
        stock.zookeeper = Some(Process::spawn(&mut command, &dir.join("zookeeper.log")));
        until("ZooKeeper", async || TcpStream::connect(&address).await.is_ok()).await;
        stock.restart_both(timers).await;
        stock
    }

    fn prepare(hadoop: &Hadoop, shape: Shape, scheduling: Scheduling, heap_mb: u64) -> Self {
        let dir = scratch();
        let queues = shape.queues().into_iter().chain(scheduling.properties()).collect();
        write_xml(&dir.path().join("capacity-scheduler.xml"), &queues);
        fs::write(dir.path().join("log4j.properties"), LOGGING).unwrap();
        // With a hosts file of its own, a JVM never asks DNS.
        let host = nix::unistd::gethostname().unwrap();
        let hosts = format!("127.0.0.1 localhost {}\n", host.display());
        fs::write(dir.path().join("hosts"), hosts).unwrap();
        let (managers, zookeeper, ports) = (Vec::new(), None, Arc::new(Ports::claim()));
        Self {
            managers,
            zookeeper,
            hadoop: hadoop.clone(),
            scheduling,
            heap_mb,
            logins: Logins::Plain,
            dir,
            ports,
        }
    }

    fn write_site(&self, managers: usize, more: Properties) {
        let mut site = shape::settings();
        site.extend(layout(&self.ports, managers).into_iter().chain(more));
        site.extend(self.stores());
        site.extend(properties([
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping"),
            ("ipc.server.listen.queue.size", "4096"),
        ]));
        write_xml(&self.dir.path().join("yarn-site.xml"), &site);
    }

    /// The keys that say where stock keeps its labels and, with a ZooKeeper, its state.
    pub(super) fn stores(&self) -> Properties {
        let within = |name| format!("file://{}", self.dir.path().join(name).display());
        let mut keys = properties([
            ("yarn.node-labels.fs-store.root-dir", &within("labels")),
            ("yarn.node-attribute.fs-store.root-dir", &within("attributes")),
        ]);
        if self.zookeeper.is_some() {
            let store = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";
            keys.extend(properties([
                ("hadoop.zk.address", &self.ports.address(ZOOKEEPER_PORT)),
                ("yarn.resourcemanager.zk-address", &self.ports.address(ZOOKEEPER_PORT)),
                ("yarn.resourcemanager.recovery.enabled", "true"),
                ("yarn.resourcemanager.store.class", store),
            ]));
        }
        keys
    }

    fn java(&self) -> Command {
        let (dir, jars) = (self.dir.path().display(), self.hadoop.jars.display());
        let mut command = Command::new("java");
        command.args([
            "-cp",
            &format!("{dir}:{jars}/*"),
            &format!("-Djdk.net.hosts.file={dir}/hosts"),
            &format!("-Djava.security.krb5.conf={}", Realm::krb5_conf().display()),
        ]);
        command.args(["-Djava.net.preferIPv4Stack=true", "-XX:+ExitOnOutOfMemoryError"]);
        command.arg("--add-opens=java.base/java.lang=ALL-UNNAMED");
        command
    }

    /// Each start has a log of its own.
    fn launch(&self, manager: usize) -> Process {
        let (id, mut command) = (manager_id(manager), self.java());
        command.arg(format!("-Xmx{}m", self.heap_mb));
        command.args((self.scheduling != Scheduling::Defaults).then_some("-XX:+UseParallelGC"));
        command.arg(MAIN);
        command.args(self.zookeeper.as_ref().map(|_| format!("-Dyarn.resourcemanager.ha.id={id}")));
        let log = self.dir.path().join(format!("{id}.log"));
        fs::write(&log, "").unwrap();
        Process::spawn(&mut command, &log)
    }

    /// The first becomes the active one, and recovers what ZooKeeper and the nodes hold.
    pub(crate) async fn restart_both(&mut self, timers: Timers) {
        self.managers.clear();
        let mut site = Properties::new();
        if let Timers::Short { session_ms } = timers {
            site.extend(properties([
                ("hadoop.zk.timeout-ms", &session_ms.to_string()),
                ("yarn.resourcemanager.zk-timeout-ms", &session_ms.to_string()),
                ("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", "0"),
            ]));
        }
        self.write_site(2, site);
        for (manager, state) in [ACTIVE, STANDBY].into_iter().enumerate() {
            self.managers.push(self.launch(manager));
            self.managers[manager].says(state).await;
        }
    }

    /// Stops the standby and then the active manager, as an operator does before a move.
    pub(crate) async fn stop(&mut self) {
        let active = self.active().await;
        self.managers[1 - active].kill();
        self.managers[active].signal(SIGTERM);
        self.managers[active].exited().await;
    }

    pub(crate) async fn restart_as_standby(&mut self, manager: usize) {
        self.managers[manager].kill();
        self.managers[manager] = self.launch(manager);
        self.managers[manager].says(STANDBY).await;
    }

    pub(crate) async fn active(&self) -> usize {
        let is_active = |manager: &Process| {
            let log = manager.log();
            log.rfind(ACTIVE) > log.rfind(STANDBY)
        };
        eventually("an active manager", async || self.managers.iter().position(is_active)).await
    }

    pub(crate) async fn exit_of(&mut self, manager: usize) -> ExitStatus {
        loop {
            match self.managers[manager].exit_status() {
                Some(status) => return status,
                None => sleep(Duration::from_secs(1)).await,
            }
        }
    }

    /// Returns once the running managers have become active more often than the one time needed.
    pub(crate) async fn fails_over_by_itself(&self) {
        let activations = |manager: &Process| manager.log().matches(ACTIVE).count();
        while self.managers.iter().map(activations).sum::<usize>() <= 1 {
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub(crate) fn addresses(&self) -> Addresses {
        Addresses::of(&self.ports, &Vec::from_iter(0..self.managers.len()), &self.logins)
    }

    pub(crate) fn pids(&self) -> Vec<u32> {
        self.managers.iter().map(Process::id).collect()
    }

    /// What the first manager's heap holds after a full collection.
    pub(crate) fn live_heap_mb(&self) -> u64 {
        let mut jcmd = Command::new("jcmd");
        jcmd.arg(self.managers[0].id().to_string()).arg("GC.class_histogram");
        let histogram = String::from_utf8(jcmd.output().unwrap().stdout).unwrap();
        // The histogram's last line is "Total", the objects and their bytes.
        let bytes = histogram.split_whitespace().last().and_then(|word| word.parse::<u64>().ok());
        bytes.unwrap_or_else(|| panic!("jcmd said: {histogram}")) >> 20
    }
}
