//! Real replicas on simulated hosts, in virtual time, where one seed decides all that happens.
//!
//! Inside [`run`], a [`Process`] starts a replica with a [`Host`] as its environment. Only the log's
//! disk, the links and the clocks are simulated. The identity and snapshot files are real.

mod disk;
mod network;
mod process;

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

pub use self::disk::SimulatedDisk;
pub use self::network::{LinkFaults, SimulatedNetwork, Traffic};
pub use self::process::{Process, WallClock, run};
use crate::replica::Replica;
use crate::runtime::spawn;
use crate::startup::{Startup, Storage};
use crate::{BoxError, Digest, Environment, Machine, Position, SnapshotWriter, StartError};

/// Sleeps for a random number of milliseconds.
pub async fn pause(millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(millis))).await;
}

/// Is shown a replica's machine after each entry that it applies and each snapshot that it restores.
pub type Observer = Box<dyn Fn(Position, &dyn Machine) + Send + Sync>;

/// What a simulated replica runs on. The network knows the host by the replica's name.
pub struct Host {
    pub network: Arc<SimulatedNetwork>,
    pub disk: SimulatedDisk,
    pub observer: Observer,
}

impl From<Host> for Environment {
    fn from(host: Host) -> Self {
        Self::Simulated(host)
    }
}

impl Host {
    pub(crate) async fn start(self, startup: Startup) -> Result<Arc<Replica>, StartError> {
        let Self { network, disk, observer } = self;
        let (storage, writer) = Storage::open_with(&startup.options, |_| Ok(disk.clone()))?;
        spawn(writer.run(move || disk.clone().finish_syncing()));

        let name = startup.options.name.clone();
        let (stop, stopped) = (startup.stop.clone(), startup.stopped.clone().drop_guard());
        let machine = Arc::new(Observed { machine: startup.machine.clone(), observer });
        let transport = Box::new(network.transport_of(&name));
        let handler = Arc::new(
            Startup { machine, ..startup }.boot(storage, transport, Default::default()).await?,
        );
        network.listen(name, &handler);

        let (report, started) = oneshot::channel();
        spawn(async move {
            handler.replica.clone().run_until_stopped(stop, |it| _ = report.send(it)).await;
            drop((handler, stopped));
        });
        Ok(started.await.expect("a process's tasks end together"))
    }
}

struct Observed {
    machine: Arc<dyn Machine>,
    observer: Observer,
}

impl Machine for Observed {
    fn apply(&self, at: Position, entry: Option<&[u8]>) -> Result<(), BoxError> {
        self.machine.apply(at, entry).inspect(|()| (self.observer)(at, &*self.machine))
    }

    fn snapshot(&self) -> SnapshotWriter {
        self.machine.snapshot()
    }

    fn restore(&self, at: Position, from: &mut dyn Read) -> Result<(), BoxError> {
        self.machine.restore(at, from).inspect(|()| (self.observer)(at, &*self.machine))
    }

    fn digests(&self) -> Vec<Digest> {
        self.machine.digests()
    }
}
