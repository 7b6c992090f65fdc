//! The Raft log and the vote.
//!
//! A change takes effect at once in an in-memory view, which readers use, and is queued for the
//! writer thread, which makes changes durable in the same order.

mod contain;
mod disk;
mod sled_disk;
mod sled_files;
mod tail;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub(crate) use self::disk::{Disk, Recovered};
pub(crate) use self::sled_disk::{COMMITTED_FILE, SledDisk};
use self::tail::Tail;
use self::writer::Change;
pub(crate) use self::writer::Writer;
use crate::codec::damaged;
use crate::failure::Failure;
use crate::types::{Entry, LogId, Types, Vote, weight};

/// An append call takes entries until it has this much, so it carries at most one entry more.
const APPEND_CALL_BYTES: usize = 1 << 20;
/// With this much in memory, appends wait for the disk.
const BACKLOG_BYTES: usize = 128 << 20;
/// If storing a vote is slower than this, elections at the default timers begin to fail.
const SLOW_VOTE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Log {
    shared: Arc<Shared>,
    changes: mpsc::UnboundedSender<Change>,
    purged: PurgedCount,
}

/// How many entries have been purged. Unlike a clone of the log, this does not keep the disk open.
#[derive(Clone)]
pub(crate) struct PurgedCount(Arc<AtomicU64>);

impl PurgedCount {
    pub(crate) fn of(entries: u64) -> Self {
        Self(Arc::new(entries.into()))
    }

    pub(crate) fn includes(&self, index: u64) -> bool {
        index < self.0.load(Ordering::Relaxed)
    }
}

struct Shared {
    /// The disk is locked before `view`, and only on threads that may block.
    disk: Mutex<Box<dyn Disk>>,
    view: Mutex<View>,
    failure: Failure,
}

struct View {
    vote: Option<Vote>,
    committed: Option<LogId>,
    purged: Option<LogId>,
    /// The last entry, or the purge point if the log is empty.
    last: Option<LogId>,
    /// The indexes of the entries in the log.
    live: Range<u64>,
    tail: Tail,
}

impl Log {
    /// Blocks. The returned writer ends, closing the disk, once every clone of the log is dropped.
    pub(crate) fn open(disk: impl Disk, failure: Failure) -> io::Result<(Self, Writer)> {
        let Recovered { vote, committed, purged, last, stored } = disk.recover()?;
        let view =
            View { vote, committed, purged, last, live: stored.clone(), tail: Tail::default() };
        let disk = Mutex::new(Box::new(disk) as _);
        let shared = Arc::new(Shared { disk, view: Mutex::new(view), failure });

        let (changes, queue) = mpsc::unbounded_channel();
        let writer = Writer::new(shared.clone(), queue, stored);
        let purged = PurgedCount::of(purged.next_index());
        Ok((Self { shared, changes, purged }, writer))
    }

    pub(crate) fn purged_count(&self) -> PurgedCount {
        self.purged.clone()
    }

    /// Checks that this log and a snapshot together hold all that was committed.
    pub(crate) fn check_continues(&self, snapshot: Option<LogId>) -> io::Result<()> {
        let view = self.shared.view.lock();
        let needed_from = snapshot.next_index();
        if view.live.start > needed_from {
            let last = view.live.start - 1;
            return Err(damaged(format!(
                "entries {needed_from} to {last} are in neither the snapshot nor the log"
            )));
        }
        match view.committed {
            Some(id) if id.index >= view.live.end.max(needed_from) => Err(damaged(format!(
                "the log has lost its end: entry {} was committed but is not in it",
                id.index
            ))),
            _ => Ok(()),
        }
    }

    /// Some of the entries from `index` on; none only if there are none.
    pub(crate) fn read_blocking(&self, index: u64) -> io::Result<Vec<Entry>> {
        self.shared.read(index..u64::MAX, APPEND_CALL_BYTES)
    }

    fn queue(&self, change: Change) -> io::Result<()> {
        self.changes.send(change).map_err(|_| self.writer_is_gone())
    }

    pub(crate) async fn until_durable(&self) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.queue(Change::Barrier(done))?;
        durable.await.map_err(|_| self.writer_is_gone())
    }

    fn writer_is_gone(&self) -> io::Error {
        self.shared.failure.raise("the thread that writes the log has stopped")
    }

    async fn read(&self, wanted: Range<u64>, byte_budget: usize) -> io::Result<Vec<Entry>> {
        {
            let view = self.shared.view.lock();
            let wanted = overlap(&wanted, &view.live);
            if view.tail.holds(&wanted) {
                return gather(wanted, byte_budget, |index| Ok(view.tail.get(index).cloned()));
            }
        }
        let shared = self.shared.clone();
        let read = crate::runtime::run_blocking(move || shared.read(wanted, byte_budget));
        read.await?.map_err(|error| self.shared.failure.raise(error))
    }
}

impl Shared {
    /// Blocks. An entry that is purged or truncated meanwhile is left out.
    fn read(&self, wanted: Range<u64>, byte_budget: usize) -> io::Result<Vec<Entry>> {
        let disk = self.disk.lock();
        let wanted = overlap(&wanted, &self.view.lock().live);
        gather(wanted, byte_budget, |index| {
            {
                let view = self.view.lock();
                let in_memory = view.tail.get(index);
                if in_memory.is_some() || !view.live.contains(&index) {
                    return Ok(in_memory.cloned());
                }
            }
            let missing = || damaged(format!("log entry {index} is missing"));
            disk.entry(index)?.ok_or_else(missing).map(Some)
        })
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Collects consecutive entries until the budget is spent or one has vanished.
fn gather(
    indexes: Range<u64>,
    byte_budget: usize,
    get: impl Fn(u64) -> io::Result<Option<Entry>>,
) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut bytes = 0;
    for index in indexes {
        match get(index)? {
            Some(entry) => {
                bytes += weight(&entry);
                entries.push(entry);
            }
            None if entries.is_empty() => {}
            None => break,
        }
        if bytes >= byte_budget {
            break;
        }
    }
    Ok(entries)
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    /// None if `start` has been purged, since openraft sends whatever it gets as if it began there.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let entries = self.read(start..end, APPEND_CALL_BYTES).await?;
        let begins_there = entries.first().is_some_and(|first| first.log_id.index == start);
        Ok(if begins_there { entries } else { Vec::new() })
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.shared.view.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let view = self.shared.view.lock();
        Ok(LogState { last_purged_log_id: view.purged, last_log_id: view.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.shared.view.lock().vote = Some(*vote);
        let began = Instant::now();
        self.queue(Change::Vote(*vote))?;
        self.until_durable().await?;
        if began.elapsed() > SLOW_VOTE {
            tracing::warn!(
                "storing a vote took {:?}: elections need two such writes within one election \
                 timeout, so use a faster disk or longer timers",
                began.elapsed()
            );
        }
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.shared.view.lock().committed = committed;
        committed.map_or(Ok(()), |id| self.queue(Change::Committed(id)))
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.shared.view.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        let (number, backlog) = {
            let mut view = self.shared.view.lock();
            if let Some((first, last)) = entries.first().zip(entries.last()) {
                let start = if view.live.is_empty() { first.log_id.index } else { view.live.start };
                view.live = start..last.log_id.index + 1;
                view.last = Some(last.log_id);
            }
            (view.tail.append(&entries), view.tail.bytes())
        };
        self.queue(Change::Append { entries, number, flushed })?;
        if backlog > BACKLOG_BYTES {
            self.until_durable().await?;
        }
        Ok(())
    }

    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        let from = kept.next_index();
        {
            let mut view = self.shared.view.lock();
            if from >= view.live.end {
                return Ok(());
            }
            view.live.end = from.max(view.live.start);
            view.last = if view.live.is_empty() { view.purged } else { kept };
            view.tail.drop_from(from);
        }
        self.queue(Change::TruncateFrom(from))?;
        // A snapshot may be stored next, and must never be found beside entries that contradict it.
        self.until_durable().await
    }

    /// A purge does not wait for the disk: if a crash undoes a purge, the log is merely longer.
    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        {
            let mut view = self.shared.view.lock();
            let live_from = view.live.start.max(through.index + 1);
            view.live = live_from..view.live.end.max(live_from);
            view.purged = Some(through);
            self.purged.0.store(through.index + 1, Ordering::Relaxed);
            if view.live.is_empty() {
                view.last = Some(through);
            }
            view.tail.drop_through(through.index);
        }
        self.queue(Change::Purge(through))
    }
}
