//! A cluster in one process, and a machine that remembers every entry.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use heddle_raft::{
    BoxError, Change, ForwardHandler, Machine, Member, Options, Position, Prepared, Raft, Role,
    SnapshotWriter, StartError, Tuning,
};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("timed out: {what}"))
}

pub(crate) async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let mut polls = tokio::time::interval(Duration::from_millis(5));
    soon(what, async {
        loop {
            polls.tick().await;
            if let Some(value) = attempt().await {
                return value;
            }
        }
    })
    .await
}

pub(crate) fn compacting_often() -> Tuning {
    Tuning { snapshot_every_entries: 10, keep_entries: 2, ..Tuning::default() }
}

/// The entry that a [`Ledger`] refuses.
pub(crate) const POISON: &str = "poison";

#[derive(Default)]
pub(crate) struct Ledger {
    entries: Mutex<BTreeMap<u64, Bytes>>,
    next_index: Mutex<u64>,
}

impl Ledger {
    pub(crate) fn get(&self, at: Position) -> Option<Bytes> {
        self.entries.lock().get(&at.index).cloned()
    }

    /// No entry can be applied while this is held.
    pub(crate) fn jam(&self) -> impl Sized {
        self.next_index.lock()
    }
}

impl Machine for Ledger {
    fn apply(&self, at: Position, entry: Option<&[u8]>) -> Result<(), BoxError> {
        let expected = std::mem::replace(&mut *self.next_index.lock(), at.index + 1);
        assert_eq!(at.index, expected, "entries are applied once each, in order");
        if entry == Some(POISON.as_bytes()) {
            return Err("it is poison".into());
        }
        self.entries.lock().extend(entry.map(|entry| (at.index, Bytes::copy_from_slice(entry))));
        Ok(())
    }

    fn snapshot(&self) -> SnapshotWriter {
        let view = self.entries.lock().clone();
        Box::new(move |mut out| {
            bincode::serde::encode_into_std_write(view, &mut out, bincode::config::standard())?;
            Ok(())
        })
    }

    fn restore(&self, at: Position, mut from: &mut dyn Read) -> Result<(), BoxError> {
        *self.entries.lock() =
            bincode::serde::decode_from_std_read(&mut from, bincode::config::standard())?;
        *self.next_index.lock() = at.index + 1;
        Ok(())
    }
}

pub(crate) struct Host {
    pub(crate) options: Options,
    pub(crate) ledger: Arc<Ledger>,
    /// A forwarded call takes one of these permits before it is answered.
    pub(crate) gate: Arc<Semaphore>,
    /// Has one more owner for each forwarded call in progress.
    calls: Arc<()>,
    raft: Option<Raft>,
    /// Kept open throughout, so that no other test takes the port.
    listener: TcpListener,
    /// Hangs up on callers while the replica is stopped.
    hanging_up: Option<JoinHandle<()>>,
}

impl Host {
    pub(crate) fn new(options: Options, listener: TcpListener) -> Self {
        let gate = Arc::new(Semaphore::new(0));
        Self {
            options,
            ledger: Arc::default(),
            gate,
            calls: Arc::default(),
            raft: None,
            listener,
            hanging_up: None,
        }
    }

    pub(crate) fn raft(&self) -> &Raft {
        self.raft.as_ref().expect("the replica is running")
    }

    pub(crate) fn member(&self) -> &Member {
        self.options.members.iter().find(|member| member.name == self.options.name).unwrap()
    }

    pub(crate) fn calls_in_progress(&self) -> usize {
        Arc::strong_count(&self.calls) - 1
    }

    pub(crate) async fn try_start(&mut self) -> Result<(), StartError> {
        let (name, gate) = (self.options.name.clone(), self.gate.clone());
        let calls = Arc::downgrade(&self.calls);
        let handler: ForwardHandler = Arc::new(move |call| {
            let (name, gate, in_progress) = (name.clone(), gate.clone(), calls.upgrade());
            async move {
                gate.acquire().await.unwrap().forget();
                drop(in_progress);
                [name.as_bytes(), b":", &call].concat().into()
            }
            .boxed()
        });
        if let Some(hanging_up) = self.hanging_up.take() {
            hanging_up.abort();
            let _ = hanging_up.await;
        }
        self.ledger = Arc::default();
        let listener = self.listener.try_clone().unwrap();
        let started = Raft::start(self.options.clone(), listener, self.ledger.clone(), handler);
        self.raft = Some(soon("a start", started).await?);
        Ok(())
    }

    pub(crate) async fn start(&mut self) {
        self.try_start().await.unwrap();
    }

    pub(crate) async fn refusal(&mut self) -> String {
        self.try_start().await.unwrap_err().to_string()
    }

    /// Stops the replica as if its process had ended.
    pub(crate) async fn stop(&mut self) {
        self.vanish().await;
        self.listener.set_nonblocking(true).unwrap();
        let door = tokio::net::TcpListener::from_std(self.listener.try_clone().unwrap()).unwrap();
        self.hanging_up.get_or_insert_with(|| {
            tokio::spawn(async move { while door.accept().await.is_ok() {} })
        });
    }

    /// Stops the replica for good. Its port refuses connections while the socket is kept.
    pub(crate) async fn close(&mut self) -> TcpSocket {
        self.vanish().await;
        let address = self.listener.local_addr().unwrap();
        self.listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        eventually("its port", async || socket.bind(address).ok()).await;
        socket
    }

    /// Stops the replica as if it had frozen: new calls are never answered.
    pub(crate) async fn vanish(&mut self) {
        if let Some(raft) = self.raft.take() {
            soon("a shutdown", raft.shutdown()).await;
        }
    }

    pub(crate) async fn barrier(&self) {
        eventually("a read barrier", async || self.raft().read_barrier().await.ok()).await;
    }

    pub(crate) async fn assert_holds(&self, written: &[(Position, Bytes)]) {
        self.barrier().await;
        for (at, entry) in written {
            assert!(self.ledger.get(*at).as_ref() == Some(entry), "{at:?} is lost or changed");
        }
    }
}

fn member_at((number, listener): (usize, &TcpListener)) -> Member {
    Member {
        name: format!("r{number}"),
        peer_address: listener.local_addr().unwrap().to_string(),
        client_address: format!("client-{number}"),
    }
}

pub(crate) struct Cluster {
    pub(crate) hosts: Vec<Host>,
    root: TempDir,
}

impl Cluster {
    /// Replicas r0, r1 and so on, not yet started.
    pub(crate) fn plan(size: usize, tuning: Tuning) -> Self {
        let root = TempDir::new().unwrap();
        let listeners: Vec<_> =
            (0..size).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let members: Vec<_> = listeners.iter().enumerate().map(member_at).collect();
        let options = |member: &Member| Options {
            cluster_name: "test".into(),
            name: member.name.clone(),
            members: members.clone(),
            data_dir: root.path().join(&member.name),
            tuning: tuning.clone(),
            ..Options::default()
        };
        let hosts = members.iter().zip(listeners).map(|(it, port)| Host::new(options(it), port));
        Self { hosts: hosts.collect(), root }
    }

    /// Returns once every replica has joined and caught up.
    pub(crate) async fn formed(size: usize, tuning: Tuning) -> Self {
        let mut cluster = Self::plan(size, tuning);
        cluster.start().await;
        for host in &cluster.hosts {
            host.barrier().await;
        }
        cluster
    }

    pub(crate) async fn start(&mut self) {
        futures::future::join_all(self.hosts.iter_mut().map(Host::start)).await;
    }

    pub(crate) async fn stop(&mut self) {
        futures::future::join_all(self.hosts.iter_mut().map(Host::stop)).await;
    }

    pub(crate) async fn leader(&self) -> usize {
        eventually("a leader", async || {
            let term_led = |host: &Host| {
                let raft_status = host.raft.as_ref()?.raft_status().borrow().clone();
                (raft_status.role == Role::Leader).then_some(raft_status.term)
            };
            let leaders =
                self.hosts.iter().enumerate().filter_map(|(i, it)| Some((term_led(it)?, i)));
            leaders.max().map(|(_, i)| i)
        })
        .await
    }

    /// Starts one more replica, which the others' options do not name. Returns the change that adds it.
    pub(crate) async fn start_newcomer(&mut self) -> Change {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let member = member_at((self.hosts.len(), &listener));
        let (name, data_dir) = (member.name.clone(), self.root.path().join(&member.name));
        let mut options = Options { name, data_dir, joins: true, ..self.hosts[0].options.clone() };
        options.members.push(member.clone());
        let mut host = Host::new(options, listener);
        host.start().await;
        self.hosts.push(host);
        Change::AddLearner { member, replaces: false }
    }

    /// Retries, as `write` does. Returns the index of the leader.
    pub(crate) async fn prepare(&self, change: &Change) -> (usize, Prepared) {
        eventually("a leader that accepts the change", async || {
            let leader = self.leader().await;
            Some((leader, self.hosts[leader].raft().prepare(change, 0).await.ok()?))
        })
        .await
    }

    pub(crate) async fn change(&self, change: &Change) {
        eventually("a change", async || self.prepare(change).await.1.commit().await.ok()).await;
    }

    pub(crate) async fn follower(&self) -> usize {
        (self.leader().await + 1) % self.hosts.len()
    }

    /// Retries, since a loaded machine may cause an election at any time.
    pub(crate) async fn write(&self, entry: impl Into<Bytes>) -> (Position, Bytes) {
        let entry = entry.into();
        let propose =
            async || self.hosts[self.leader().await].raft().propose(entry.clone()).await.ok();
        (eventually("a write", propose).await, entry)
    }

    pub(crate) async fn write_many(&self, count: u8, bytes: usize) -> Vec<(Position, Bytes)> {
        futures::future::join_all((0..count).map(|i| self.write(vec![i; bytes]))).await
    }
}
