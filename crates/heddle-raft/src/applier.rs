//! Drives the caller's [`Machine`] for openraft, always from a thread that may block.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::compaction::{LogGrowth, Stagger};
use crate::failure::Failure;
use crate::runtime::{OwnThread, run_blocking};
use crate::snapshot::{SnapshotFile, Snapshots};
use crate::types::{self, LogId, Membership, Snapshot, SnapshotMeta, Types};
use crate::{Machine, SnapshotWriter};

/// How many waiting entries share one trip to the machine's thread.
const ENTRIES_PER_TRIP: usize = 64;

/// How far the machine has come.
pub(crate) struct Progress {
    pub(crate) applied: watch::Sender<Option<LogId>>,
    pub(crate) growth: Mutex<LogGrowth>,
    pub(crate) snapshots_installed: AtomicU64,
    membership: Mutex<Membership>,
}

impl Progress {
    pub(crate) fn new(keep_entries: u64, stagger: Stagger) -> Self {
        Self {
            applied: watch::Sender::new(None),
            growth: Mutex::new(LogGrowth::new(keep_entries, stagger)),
            snapshots_installed: AtomicU64::new(0),
            membership: Mutex::default(),
        }
    }

    fn meta(&self) -> SnapshotMeta {
        let last_log_id = *self.applied.borrow();
        SnapshotMeta { last_log_id, last_membership: self.membership.lock().clone() }
    }
}

#[derive(Clone)]
pub(crate) struct Applier {
    pub(crate) machine: Arc<dyn Machine>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) failure: Failure,
    pub(crate) thread: OwnThread,
}

impl Applier {
    fn apply_one(&self, (entry, responder): EntryResponder<Types>) -> io::Result<()> {
        let at = types::position(&entry.log_id);
        self.machine.apply(at, types::data(&entry)).map_err(|error| {
            self.failure.raise(format!("cannot apply log entry {}: {error}", at.index))
        })?;
        self.progress.growth.lock().applied(at.index, types::weight(&entry));
        if let EntryPayload::Membership(members) = entry.payload {
            *self.progress.membership.lock() = Membership::new(Some(entry.log_id), members);
        }
        self.progress.applied.send_replace(Some(entry.log_id));
        if let Some(responder) = responder {
            responder.send(());
        }
        Ok(())
    }

    /// Installs either a snapshot from the leader, which is still a draft, or the stored one at start.
    fn install(&self, meta: SnapshotMeta, mut file: SnapshotFile) -> io::Result<()> {
        let at = meta.last_log_id.as_ref().map(types::position).unwrap_or_default();
        let fail = |verb: &str, error: &dyn std::fmt::Display| {
            self.failure.raise(format!("cannot {verb} the snapshot at entry {}: {error}", at.index))
        };
        let is_from_leader = file.is_draft();
        self.snapshots.publish(&meta, &mut file).map_err(|error| fail("store", &error))?;
        self.machine.restore(at, &mut file.body()).map_err(|error| fail("restore", &error))?;

        if is_from_leader {
            self.progress.snapshots_installed.fetch_add(1, Ordering::Relaxed);
            tracing::info!("installed the leader's snapshot at entry {}", at.index);
        }
        self.progress.growth.lock().snapshot_taken();
        self.progress.growth.lock().snapshot_stored(file.bytes());
        *self.progress.membership.lock() = meta.last_membership;
        self.progress.applied.send_replace(meta.last_log_id);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = PendingSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        let meta = self.progress.meta();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut trips = entries.ready_chunks(ENTRIES_PER_TRIP);
        while let Some(trip) = trips.next().await {
            let this = self.clone();
            let apply = move || trip.into_iter().try_for_each(|it| this.apply_one(it?));
            self.thread.run(apply).await??;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> PendingSnapshot {
        self.progress.growth.lock().snapshot_taken();
        let machine = self.machine.clone();
        let view = self.thread.run(move || machine.snapshot()).await.ok();
        PendingSnapshot {
            applier: self.clone(),
            meta: self.progress.meta(),
            view: Mutex::new(view),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        file: SnapshotFile,
    ) -> io::Result<()> {
        let (this, meta) = (self.clone(), meta.clone());
        self.thread.run(move || this.install(meta, file)).await?
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshots.current())
    }
}

/// A view of the machine that has yet to be written.
pub(crate) struct PendingSnapshot {
    applier: Applier,
    meta: SnapshotMeta,
    /// The view is in a mutex only because openraft wants the builder to be `Sync`.
    view: Mutex<Option<SnapshotWriter>>,
}

impl RaftSnapshotBuilder<Types> for PendingSnapshot {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let Applier { snapshots, progress, failure, .. } = self.applier.clone();
        let view = self.view.get_mut().take();
        let view = view.ok_or_else(|| failure.raise("cannot take a view of the state"))?;
        let meta = self.meta.clone();
        let written = run_blocking(move || snapshots.write(&meta, view)).await?;
        let written =
            written.map_err(|error| failure.raise(format!("cannot write a snapshot: {error}")))?;
        progress.growth.lock().snapshot_stored(written.snapshot.bytes());
        Ok(written)
    }
}
