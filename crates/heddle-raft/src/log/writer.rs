//! The one thread that writes the log. Whatever queues up during a flush shares the next.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use openraft::storage::IOFlushed;
use rayon_core::ThreadPoolBuilder;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use super::{Disk, Shared};
use crate::codec::plain;
use crate::types::{Entry, LogId, Types, Vote};

/// Purged entries are deleted a few at a time, so that no append waits for a whole compaction.
const REMOVALS_PER_ROUND: usize = 16;

pub(super) enum Change {
    Append {
        entries: Vec<Entry>,
        number: u64,
        flushed: IOFlushed<Types>,
    },
    Vote(Vote),
    Committed(LogId),
    TruncateFrom(u64),
    Purge(LogId),
    /// Answered once every earlier change is durable.
    Barrier(oneshot::Sender<()>),
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    queue: UnboundedReceiver<Change>,
    /// The indexes of the live entries on disk.
    stored: Range<u64>,
    /// The indexes of the purged entries that are still on disk.
    purged: VecDeque<Range<u64>>,
}

impl Writer {
    pub(super) fn new(
        shared: Arc<Shared>,
        queue: UnboundedReceiver<Change>,
        stored: Range<u64>,
    ) -> Self {
        Self { shared, queue, stored, purged: VecDeque::new() }
    }

    pub(crate) fn start_thread(self) -> io::Result<JoinHandle<()>> {
        let thread = std::thread::Builder::new().name("raft-log".into());
        thread.spawn(|| {
            // sled hands every flush to rayon's threads, which spin before they sleep. A flush is
            // nearly always of one leaf, so this thread is made a pool of its own.
            let _pool = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
            futures::executor::block_on(self.run(|| std::future::ready(())))
        })
    }

    /// Runs until every sender is gone or the disk fails. A failed flush is never retried, since
    /// the kernel may already have dropped the pages.
    ///
    /// A simulated disk cannot block, so it takes its time in `until_synced`, after each round.
    pub(crate) async fn run<F: Future<Output = ()>>(mut self, until_synced: impl Fn() -> F) {
        while let Some(round) = self.next_round().await {
            if let Err(error) = self.write(&round) {
                let cause = format!("cannot write the log: {}", plain(&error));
                self.shared.failure.raise(&cause);
                for change in round {
                    if let Change::Append { flushed, .. } = change {
                        flushed.io_completed(Err(io::Error::other(cause.clone())));
                    }
                }
                // Dropping sled would flush once more, and wait for ever on the flush that failed.
                return std::mem::forget(self.shared);
            }
            until_synced().await;
            round.into_iter().for_each(|change| self.acknowledge(change));
        }
    }

    /// A round is empty if all that is left to do is removing purged entries.
    async fn next_round(&mut self) -> Option<Vec<Change>> {
        let mut round = Vec::new();
        let is_idle = self.queue.is_empty() && !self.queue.is_closed();
        if is_idle && !self.purged.is_empty() {
            return Some(round);
        }
        (self.queue.recv_many(&mut round, usize::MAX).await > 0).then_some(round)
    }

    fn write(&mut self, round: &[Change]) -> io::Result<()> {
        let shared = self.shared.clone();
        let disk = shared.disk.lock();
        let disk = &**disk;
        // Removals are of entries behind a purge point that an earlier round made durable.
        let mut needs_flush = self.remove_some_purged(disk)?;
        let (mut vote, mut committed) = (None, None);
        for change in round {
            match change {
                Change::Append { entries, .. } => self.append(disk, entries)?,
                Change::Vote(cast) => vote = Some(*cast),
                Change::TruncateFrom(index) => self.truncate_from(disk, *index)?,
                Change::Purge(id) => self.purge(disk, id)?,
                Change::Committed(id) => committed = Some(id),
                Change::Barrier(_) => {}
            }
            needs_flush |= matches!(
                change,
                Change::Append { .. } | Change::TruncateFrom(_) | Change::Purge(_)
            );
        }
        if needs_flush {
            disk.flush()?;
        }
        // Nothing can be queued behind a vote, as its caller waits, so this keeps the order.
        if vote.is_some() {
            disk.set_vote(vote)?;
        }
        // The commit point follows the flush, so that it never points past the durable log.
        committed.map_or(Ok(()), |id| disk.set_committed(id))
    }

    fn append(&mut self, disk: &dyn Disk, entries: &[Entry]) -> io::Result<()> {
        for entry in entries {
            disk.insert(entry)?;
            if self.stored.is_empty() {
                self.stored.start = entry.log_id.index;
            }
            self.stored.end = entry.log_id.index + 1;
        }
        Ok(())
    }

    /// Removes from the end backwards, so that a crash leaves no hole.
    fn truncate_from(&mut self, disk: &dyn Disk, index: u64) -> io::Result<()> {
        while self.stored.end > index
            && let Some(last) = self.stored.next_back()
        {
            disk.remove(last)?;
        }
        Ok(())
    }

    fn purge(&mut self, disk: &dyn Disk, through: &LogId) -> io::Result<()> {
        let live_from = (through.index + 1).clamp(self.stored.start, self.stored.end);
        self.purged.push_back(self.stored.start..live_from);
        self.stored.start = live_from;
        disk.set_purged(through)
    }

    /// Returns whether a range was finished. sled frees the space at the next flush.
    fn remove_some_purged(&mut self, disk: &dyn Disk) -> io::Result<bool> {
        let Some(range) = self.purged.front_mut() else { return Ok(false) };
        for index in range.take(REMOVALS_PER_ROUND) {
            disk.remove(index)?;
        }
        Ok(self.purged.pop_front_if(|range| Range::is_empty(range)).is_some())
    }

    fn acknowledge(&self, change: Change) {
        match change {
            Change::Append { number, flushed, .. } => {
                self.shared.view.lock().tail.flushed(number);
                flushed.io_completed(Ok(()));
            }
            Change::Barrier(done) => {
                let _ = done.send(());
            }
            _ => {}
        }
    }
}
