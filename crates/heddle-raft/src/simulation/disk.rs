//! A log that waits for its disk exactly where the real one does, and loses the rest in a crash.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::rt::AsyncRuntime;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;

use super::machine::Snapshot;
use super::runtime::Runtime;
use super::{Types, pause};

type Change = Box<dyn Fn(&mut Contents) + Send>;

#[derive(Clone, Default)]
struct Contents {
    vote: Option<VoteOf<Types>>,
    committed: Option<LogIdOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: BTreeMap<u64, EntryOf<Types>>,
}

#[derive(Default)]
pub(super) struct Disk {
    durable: Contents,
    unsynced: VecDeque<Change>,
    /// What is durable, with the unsynced changes made.
    view: Contents,
    pub snapshot: Option<Snapshot>,
    pub is_slow: bool,
    pub lies: bool,
}

impl Disk {
    fn persist(&mut self, changes: usize) {
        self.unsynced.drain(..changes).for_each(|change| change(&mut self.durable));
    }

    pub(super) fn lose_power(&mut self) {
        self.persist(fastrand::usize(..=self.unsynced.len()));
        self.unsynced.clear();
        // Its file is never synced, and is ignored if torn.
        self.durable.committed.take_if(|_| fastrand::bool());
        self.view = self.durable.clone();
    }
}

#[derive(Clone)]
pub(super) struct Log {
    disk: Arc<Mutex<Disk>>,
    syncing: Arc<tokio::sync::Mutex<()>>,
}

impl Log {
    pub(super) fn on(disk: Arc<Mutex<Disk>>) -> Self {
        Self { disk, syncing: Arc::default() }
    }

    fn change(&self, change: impl Fn(&mut Contents) + Send + 'static) {
        let mut disk = self.disk.lock();
        change(&mut disk.view);
        disk.unsynced.push_back(Box::new(change));
    }

    async fn sync(&self) -> io::Result<()> {
        let _turn = self.syncing.lock().await;
        let (changes, slowest) = {
            let disk = self.disk.lock();
            (if disk.lies { 0 } else { disk.unsynced.len() }, if disk.is_slow { 300 } else { 8 })
        };
        if changes > 0 {
            pause(0..slowest).await;
            self.disk.lock().persist(changes);
        }
        Ok(())
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let entries = &self.disk.lock().view.entries;
        Ok(entries.values().filter(|entry| range.contains(&entry.log_id.index)).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.disk.lock().view.vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Contents { purged, entries, .. } = &self.disk.lock().view;
        let last = entries.values().next_back().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id: *purged, last_log_id: last.or(*purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &VoteOf<Types>) -> io::Result<()> {
        self.change(move |it| it.vote = Some(vote));
        self.sync().await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.change(move |it| it.committed = committed);
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.disk.lock().view.committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        for entry in entries {
            self.change(move |it| _ = it.entries.insert(entry.log_id.index, entry.clone()));
        }
        let this = self.clone();
        Runtime::spawn(async move { flushed.io_completed(this.sync().await) });
        Ok(())
    }

    async fn truncate_after(&mut self, kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.change(move |it| it.entries.retain(|index, _| *index < kept.next_index()));
        self.sync().await
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        self.change(move |it| {
            it.purged = Some(through);
            it.entries.retain(|index, _| *index > through.index);
        });
        Ok(())
    }
}
