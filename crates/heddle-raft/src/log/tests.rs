use std::io::Read;
use std::thread::JoinHandle;

use openraft::storage::RaftLogStorageExt;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError};
use tempfile::TempDir;

use super::*;
use crate::applier::{Applier, Progress};
use crate::directory::Identity;
use crate::snapshot::Snapshots;
use crate::types::{Data, log_id};
use crate::{BoxError, Machine, Position, SnapshotWriter};

fn open_disk(dir: &TempDir) -> SledDisk {
    let identity =
        Identity { cluster_name: "c".into(), name: "a".into(), directory_id: 1, cluster_id: None };
    SledDisk::open(dir.path(), &identity).unwrap()
}

fn open(dir: &TempDir) -> (Log, JoinHandle<()>) {
    let (log, writer) = Log::open(open_disk(dir), Failure::default()).unwrap();
    (log, writer.start_thread().unwrap())
}

fn reopen(dir: &TempDir, log: Log, writer: JoinHandle<()>) -> (Log, JoinHandle<()>) {
    drop(log);
    writer.join().unwrap();
    open(dir)
}

fn entries(term: u64, indexes: Range<u64>, bytes: usize) -> Vec<Entry> {
    let payload = |index| EntryPayload::Normal(Data(vec![index as u8; bytes].into()));
    indexes.map(|index| Entry { log_id: log_id(term, index), payload: payload(index) }).collect()
}

struct Stateless;

impl Machine for Stateless {
    fn apply(&self, _: Position, _: Option<&[u8]>) -> Result<(), BoxError> {
        Ok(())
    }

    fn snapshot(&self) -> SnapshotWriter {
        Box::new(|_| Ok(()))
    }

    fn restore(&self, _: Position, _: &mut dyn Read) -> Result<(), BoxError> {
        Ok(())
    }
}

struct FreshStores;

impl StoreBuilder<Types, Log, Applier, TempDir> for FreshStores {
    async fn build(&self) -> Result<(TempDir, Log, Applier), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, _writer) = open(&dir);
        let applier = Applier {
            thread: Default::default(),
            machine: Arc::new(Stateless),
            snapshots: Arc::new(Snapshots::open(dir.path()).unwrap()),
            progress: Arc::new(Progress::new(0, Default::default())),
            failure: Failure::default(),
        };
        Ok((dir, log, applier))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Suite::test_all(FreshStores).await.unwrap();
}

#[tokio::test]
async fn every_kind_of_change_survives_reopening() {
    let dir = TempDir::new().unwrap();
    let (mut log, writer) = open(&dir);
    log.save_vote(&Vote::new(2, 7)).await.unwrap();
    log.blocking_append(entries(1, 0..200, 100)).await.unwrap();
    log.truncate_after(Some(log_id(1, 179))).await.unwrap();
    log.blocking_append(entries(2, 180..190, 100)).await.unwrap();
    log.save_committed(Some(log_id(2, 185))).await.unwrap();
    // Closing at once leaves most of the purged entries on disk, as a crash would.
    log.purge(log_id(1, 169)).await.unwrap();

    let (mut log, _writer) = reopen(&dir, log, writer);
    let expected = [entries(1, 170..180, 100), entries(2, 180..190, 100)].concat();
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), expected);
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(2, 7)));
    assert_eq!(log.read_committed().await.unwrap(), Some(log_id(2, 185)));
    assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(log_id(1, 169)));
    assert_eq!(log.shared.disk.lock().entry(169).unwrap(), None);

    log.check_continues(Some(log_id(1, 169))).unwrap();
    let gap = log.check_continues(Some(log_id(1, 99))).unwrap_err().to_string();
    assert_eq!(gap, "entries 100 to 169 are in neither the snapshot nor the log");
}

#[tokio::test]
async fn reads_span_disk_and_memory_and_appends_are_bounded_by_bytes() {
    let dir = TempDir::new().unwrap();
    let (mut log, _writer) = open(&dir);
    let written = entries(1, 0..60, 400 << 10);
    log.blocking_append(written.clone()).await.unwrap();

    assert!(log.shared.view.lock().tail.get(0).is_none());
    assert!(log.shared.view.lock().tail.get(59).is_some());
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), written);
    assert_eq!(log.limited_get_log_entries(0, 60).await.unwrap(), written[..3]);
    assert_eq!(log.limited_get_log_entries(55, 60).await.unwrap(), written[55..58]);
}

#[tokio::test]
async fn entries_for_an_append_begin_where_they_were_asked_to_or_are_none() {
    let dir = TempDir::new().unwrap();
    let (mut log, writer) = open(&dir);
    let written = entries(1, 0..10, 100);
    log.blocking_append(written.clone()).await.unwrap();
    log.purge(log_id(1, 4)).await.unwrap();

    let check = async |log: &mut Log| {
        assert_eq!(log.limited_get_log_entries(4, 10).await.unwrap(), []);
        assert_eq!(log.limited_get_log_entries(5, 10).await.unwrap(), written[5..]);
        assert_eq!([4, 5].map(|index| log.purged_count().includes(index)), [true, false]);
    };
    check(&mut log).await;
    check(&mut reopen(&dir, log, writer).0).await;
}

#[tokio::test]
async fn a_damaged_or_missing_entry_is_named_and_never_served() {
    let dir = TempDir::new().unwrap();
    let disk = open_disk(&dir);
    entries(1, 0..10, 100).iter().for_each(|entry| disk.insert(entry).unwrap());
    disk.flip_a_bit(4);
    disk.remove(7).unwrap();
    drop(disk);

    let (mut log, _writer) = open(&dir);
    let cause = "log entry 4 is damaged: its checksum does not match";
    assert_eq!(log.try_get_log_entries(..).await.unwrap_err().to_string(), cause);
    assert_eq!(log.shared.failure.cause().unwrap(), cause);
    let missing = log.try_get_log_entries(5..).await.unwrap_err();
    assert_eq!(missing.to_string(), "log entry 7 is missing");
}
