//! The life of a replica, from opening its data directory to closing it.
//!
//! A real replica has a thread and a runtime of its own. Client load on the caller's runtime thus
//! cannot hold up a heartbeat, and dropping the runtime at the end closes every connection and file.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};

use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::applier::{Applier, Progress};
use crate::codec::is_damage;
use crate::directory::{Directory, Identity};
use crate::failure::Failure;
use crate::formation::Formation;
use crate::log::{COMMITTED_FILE, Disk, Log, SledDisk, Writer};
use crate::monitor::Monitor;
use crate::old_copy::CopyGuard;
use crate::peer::grpc::{self, GrpcTransport};
use crate::peer::{Links, Network, PeerHandler, Transport};
use crate::reads::ReadRounds;
use crate::replica::Replica;
use crate::runtime::{OwnThread, spawn};
use crate::snapshot::Snapshots;
use crate::types::Consensus;
use crate::{ForwardHandler, Machine, Options, RaftStatus, Role, StartError};

/// Two threads, so that encoding a large entry on one leaves the other for heartbeats.
const WORKER_THREADS: usize = 2;

/// Where a replica runs.
#[non_exhaustive]
pub enum Environment {
    /// On this host's disk, with its peers calling at the listener.
    Real(TcpListener),
    #[cfg(feature = "simulation")]
    Simulated(crate::simulation::Host),
}

impl From<TcpListener> for Environment {
    fn from(peer_listener: TcpListener) -> Self {
        Self::Real(peer_listener)
    }
}

/// An opened data directory.
pub(crate) struct Storage {
    identity: Identity,
    pub(crate) log: Log,
    pub(crate) snapshots: Arc<Snapshots>,
    failure: Failure,
    /// The last field, so that the lock is released after the files are closed.
    directory: Arc<Directory>,
}

impl Storage {
    /// Blocks. Nothing is written to the log until the caller runs the returned writer.
    pub(crate) fn open(options: &Options) -> Result<(Self, Writer), StartError> {
        Self::open_with(options, |identity| SledDisk::open(&options.data_dir, identity))
    }

    pub(crate) fn open_with<D: Disk>(
        options: &Options,
        open_disk: impl FnOnce(&Identity) -> io::Result<D>,
    ) -> Result<(Self, Writer), StartError> {
        let dir = &options.data_dir;
        let broken = |cause: io::Error| match is_damage(&cause) {
            true => StartError::Recovery { dir: dir.clone(), cause: cause.to_string() },
            false => StartError::Directory { dir: dir.clone(), cause },
        };
        let (directory, identity) = Directory::open(options)?;
        let failure = Failure::default();
        let snapshots = Arc::new(Snapshots::open(dir).map_err(broken)?);
        let disk = open_disk(&identity).map_err(broken)?;
        let (log, writer) = Log::open(disk, failure.clone()).map_err(broken)?;
        let snapshot_end = snapshots.current().and_then(|it| it.meta.last_log_id);
        log.check_continues(snapshot_end).map_err(broken)?;
        Ok((Self { directory: Arc::new(directory), identity, log, snapshots, failure }, writer))
    }
}

/// A replica that is about to start.
pub(crate) struct Startup {
    pub(crate) options: Options,
    pub(crate) machine: Arc<dyn Machine>,
    pub(crate) forwarded: ForwardHandler,
    /// Asks the replica to stop; the replica also cancels this token when it fails.
    pub(crate) stop: CancellationToken,
    /// Cancelled once the data directory and the peer port are free.
    pub(crate) stopped: CancellationToken,
}

impl Startup {
    pub(crate) async fn start(self, environment: Environment) -> Result<Arc<Replica>, StartError> {
        match environment {
            Environment::Real(listener) => self.start_thread(listener).await,
            #[cfg(feature = "simulation")]
            Environment::Simulated(host) => host.start(self).await,
        }
    }

    async fn start_thread(self, listener: TcpListener) -> Result<Arc<Replica>, StartError> {
        let (dir, caller_runtime) = (self.options.data_dir.clone(), Handle::current());
        let (report, started) = oneshot::channel();
        let thread = std::thread::Builder::new().name("raft-main".into()).spawn(move || {
            let _stopped = self.stopped.clone().drop_guard();
            let mut report = Some(report);
            let on_start = |replica| drop(report.take().map(|it| it.send(Ok(replica))));
            let outcome = self.run_thread(listener, caller_runtime, on_start);
            // An error is sent only now, so that a caller who tries again finds the directory free.
            if let (Err(error), Some(report)) = (outcome, report) {
                let _ = report.send(Err(error));
            }
        });
        thread.map_err(StartError::System)?;
        let panicked = |_| StartError::Recovery { dir, cause: "reading it caused a panic".into() };
        started.await.map_err(panicked)?
    }

    fn run_thread(
        self,
        listener: TcpListener,
        caller_runtime: Handle,
        on_start: impl FnOnce(Arc<Replica>),
    ) -> Result<(), StartError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(WORKER_THREADS)
            .thread_name("raft")
            .enable_all()
            .build()
            .map_err(StartError::System)?;
        let (storage, writer) = Storage::open(&self.options)?;
        let dir = self.options.data_dir.clone();
        let checked = storage.directory.check_birth(&dir.join(COMMITTED_FILE));
        checked.map_err(|cause| StartError::Directory { dir, cause })?;
        let _locked_until_the_end = storage.directory.clone();
        let writer = writer.start_thread().map_err(StartError::System)?;
        let (machines_thread, applier) =
            OwnThread::start("raft-apply").map_err(StartError::System)?;

        let outcome = runtime.block_on(async {
            listener.set_nonblocking(true).map_err(StartError::System)?;
            let listener = listener.try_into().map_err(StartError::System)?;
            let transport =
                GrpcTransport::new(&self.options, Handle::current(), caller_runtime.clone());
            let stop = self.stop.clone();
            let handler = self.boot(storage, Box::new(transport), machines_thread).await?;
            let replica = handler.replica.clone();
            spawn(grpc::serve(handler, listener, caller_runtime));
            replica.run_until_stopped(stop, on_start).await;
            Ok(())
        });
        drop(runtime);
        let _ = (applier.join(), writer.join());
        outcome
    }

    /// Replays what is stored, starts the replica's tasks, and returns what answers its peers.
    pub(crate) async fn boot(
        self,
        storage: Storage,
        transport: Box<dyn Transport>,
        machines_thread: OwnThread,
    ) -> Result<PeerHandler, StartError> {
        let Self { options, machine, forwarded, .. } = self;
        let Storage { directory, identity, log, snapshots, failure } = storage;

        let links = Arc::new(Links::new(transport, options.protocol, identity.cluster_id));
        let progress = Arc::new(Progress::new(options.tuning.keep_entries, options.stagger()));
        let network =
            Network { links: links.clone(), purged: log.purged_count(), failure: failure.clone() };
        let applier = Applier {
            thread: machines_thread,
            machine: machine.clone(),
            snapshots: snapshots.clone(),
            progress: progress.clone(),
            failure: failure.clone(),
        };
        let is_suspect = directory.suspect_marker().exists();
        let config = openraft::Config { enable_elect: !is_suspect, ..options.openraft_config()? };
        let config = Arc::new(config);
        let consensus =
            Consensus::new(identity.directory_id, config, network, log.clone(), applier);
        let consensus = consensus.await.map_err(|error| StartError::Recovery {
            dir: options.data_dir.clone(),
            cause: failure.cause().unwrap_or_else(|| error.to_string()),
        })?;
        // Until the core's first report, the metrics show an empty log.
        let _ = consensus.metrics().changed().await;

        let members = options.members.clone();
        let raft_status = RaftStatus {
            role: Role::Forming,
            term: 0,
            leader: None,
            members,
            learners: Vec::new(),
        };
        let admitted_at = if options.joins { OnceLock::new() } else { Instant::now().into() };
        let replica = Arc::new(Replica {
            options,
            directory_id: identity.directory_id,
            consensus,
            machine,
            links,
            progress,
            failure,
            raft_status: watch::Sender::new(raft_status),
            copy_guard: CopyGuard::new(is_suspect),
            read_rounds: ReadRounds::default(),
            formation_status: Mutex::new("waiting for the other replicas".into()),
            leader_contact: Mutex::new(None),
            admitted_at,
            heard_of: Mutex::default(),
            membership_change: Arc::default(),
        });
        spawn(replica.clone().guard_against_old_copy(directory.clone(), log));
        spawn(Formation { replica: replica.clone(), directory, identity }.run());
        spawn(replica.clone().run_read_rounds());
        spawn(replica.clone().check_membership());
        spawn(replica.clone().watch_for_dead_leader());
        Ok(PeerHandler { replica, snapshots, forwarded })
    }
}

impl Replica {
    /// Calls `on_start` once the first status is published. Returns when Raft has shut down.
    pub(crate) async fn run_until_stopped(
        self: Arc<Self>,
        stop: CancellationToken,
        on_start: impl FnOnce(Arc<Self>),
    ) {
        let monitor = spawn(Monitor::new(self.clone()).run());
        on_start(self.clone());
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            cause = self.failure.raised() => tracing::error!("replication stops: {cause}"),
        }
        stop.cancel();
        // The monitor ends first, or it would take the core's orderly end for a failure.
        monitor.abort();
        let _ = monitor.await;
        let _ = self.consensus.shutdown().await;
        let last = self.raft_status.borrow().clone();
        self.set_status(RaftStatus { role: Role::Follower, leader: None, ..last });
    }
}
