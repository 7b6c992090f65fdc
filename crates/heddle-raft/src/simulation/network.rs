//! Calls that are delayed, reordered, lost, or delivered after their caller has given up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use futures::{FutureExt, StreamExt, stream};
use openraft::raft::AppendEntriesResponse;
use parking_lot::Mutex;
use tonic::Status;

use super::{Process, WallClock, pause};
use crate::peer::proto::{Call, Greeting, Reply};
use crate::peer::{Method, PeerHandler, SnapshotParts, Transport};
use crate::types::Types;
use crate::{Member, codec};

/// What is wrong with the network. Hosts go by name.
#[derive(Default)]
pub struct LinkFaults {
    /// From the first host to the second, nothing gets through.
    pub cuts: BTreeSet<(String, String)>,
    /// A firewall refuses the first host's new connections to the second, as a closed port would.
    pub rejections: BTreeSet<(String, String)>,
    /// These hosts do not even refuse a connection.
    pub powered_off: BTreeSet<String>,
    pub loss_percent: u8,
    pub late_percent: u8,
}

/// Counts of the calls between replicas that were answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub forwarded_calls: u64,
    pub read_index_calls: u64,
    pub snapshots: u64,
}

pub struct SimulatedNetwork {
    pub faults: Mutex<LinkFaults>,
    traffic: Mutex<Traffic>,
    listeners: Mutex<BTreeMap<String, (Process, Weak<PeerHandler>)>>,
    /// Runs the messages in flight, which no crash stops.
    wire: Process,
    forges_heartbeat_replies: bool,
}

impl SimulatedNetwork {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let (faults, traffic, listeners) = Default::default();
        let wire = Process::new("wire", WallClock::default());
        Self { faults, traffic, listeners, wire, forges_heartbeat_replies: false }
    }

    /// A network that acknowledges every heartbeat itself, so that a deposed leader believes that a
    /// quorum confirms its reads. Raft cannot survive it.
    pub fn forging_heartbeat_replies() -> Self {
        Self { forges_heartbeat_replies: true, ..Self::new() }
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    /// Whether the replica that listens on a host is in the middle of a change of voters.
    pub fn sees_joint_membership(&self, host: &str) -> bool {
        self.listener(host).is_some_and(|(_, handler)| handler.replica.has_joint_membership())
    }

    /// Carries a call to a host, where `serve` starts the work on the answer, and carries the answer
    /// back. A failure, which is `None`, says nothing of whether the work was done, or will be.
    pub async fn call<T, F>(
        self: &Arc<Self>,
        from: &str,
        to: &str,
        serve: impl FnOnce() -> Option<F> + Send + 'static,
    ) -> Option<T>
    where
        T: Send + 'static,
        F: Future<Output = Option<T>> + Send + 'static,
    {
        let (network, caller, callee) = (self.clone(), from.to_string(), to.to_string());
        let trip = async move {
            network.carry(&caller, &callee).await?;
            let answer = match serve() {
                Some(work) => work.await,
                None => None,
            };
            network.carry(&callee, &caller).await?;
            answer
        };
        // If the caller gives up, the callee hears of that only some of the time.
        let trip = match fastrand::bool() {
            true => self.wire.call(trip).left_future(),
            false => self.wire.spawn(trip).map(Result::ok).right_future(),
        };
        tokio::select! {
            biased;
            answer = trip => answer.flatten(),
            () = self.keepalive_fails(to) => None,
        }
    }

    /// Takes as long as a message does. For a lost one, takes as long as noticing the loss does.
    async fn carry(&self, from: &str, to: &str) -> Option<()> {
        let is_late = fastrand::u8(..100) < self.faults.lock().late_percent;
        pause(if is_late { 0..1_500 } else { 0..4 }).await;
        let is_lost = {
            let faults = self.faults.lock();
            faults.separate(from, to) || fastrand::u8(..100) < faults.loss_percent
        };
        if is_lost {
            pause(100..1_000).await;
        }
        (!is_lost).then_some(())
    }

    async fn keepalive_fails(&self, callee: &str) {
        loop {
            pause(100..1_000).await;
            if self.listeners.lock().get(callee).is_some_and(|(process, _)| process.is_frozen()) {
                return;
            }
        }
    }

    /// Opens a host's peer port, in the current process, for as long as the handler lives.
    pub(super) fn listen(&self, host: String, handler: &Arc<PeerHandler>) {
        let process = Process::current().expect("a simulation is running");
        self.listeners.lock().insert(host, (process, Arc::downgrade(handler)));
    }

    fn listener(&self, host: &str) -> Option<(Process, Arc<PeerHandler>)> {
        let (process, handler) = self.listeners.lock().get(host)?.clone();
        Some((process, handler.upgrade()?))
    }

    pub(super) fn transport_of(self: &Arc<Self>, host: &str) -> SimulatedTransport {
        SimulatedTransport { network: self.clone(), host: host.into() }
    }
}

impl LinkFaults {
    fn separate(&self, from: &str, to: &str) -> bool {
        self.powered_off.contains(to) || self.cuts.iter().any(|cut| cut.0 == from && cut.1 == to)
    }
}

pub(super) struct SimulatedTransport {
    network: Arc<SimulatedNetwork>,
    host: String,
}

impl SimulatedTransport {
    async fn deliver<T, F>(
        &self,
        to: &Member,
        answer: impl FnOnce(Arc<PeerHandler>) -> F + Send + 'static,
    ) -> Result<T, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let (network, callee) = (self.network.clone(), to.name.clone());
        let serve = move || network.listener(&callee).map(|(at, handler)| at.call(answer(handler)));
        let answer = self.network.call(&self.host, &to.name, serve).await;
        answer.unwrap_or_else(|| Err(Status::unavailable("the connection failed")))
    }
}

#[tonic::async_trait]
impl Transport for SimulatedTransport {
    async fn greet(&self, to: &Member) -> Result<Greeting, Status> {
        self.deliver(to, async |callee| Ok(callee.replica.greeting())).await
    }

    async fn call(&self, to: &Member, method: Method, call: Call) -> Result<Reply, Status> {
        let answer = self.deliver(to, async move |callee| callee.answer(method, call).await);
        if method == Method::Heartbeat && self.network.forges_heartbeat_replies {
            let _ = tokio::time::timeout(std::time::Duration::from_millis(10), answer).await;
            let body = codec::encode(&AppendEntriesResponse::<Types>::Success)?.into();
            return Ok(Reply { body });
        }
        let reply = answer.await?;
        let mut traffic = self.network.traffic.lock();
        traffic.forwarded_calls += u64::from(method == Method::Forward);
        traffic.read_index_calls += u64::from(method == Method::ReadIndex);
        Ok(reply)
    }

    async fn install_snapshot(&self, to: &Member, parts: SnapshotParts) -> Result<Reply, Status> {
        let parts = Vec::from_iter(parts.collect::<Vec<_>>().await.into_iter().map(Ok));
        let install = async |to: Arc<PeerHandler>| to.install_snapshot(stream::iter(parts)).await;
        self.deliver(to, install).await.inspect(|_| self.network.traffic.lock().snapshots += 1)
    }

    async fn is_refused_by(&self, member: &Member) -> bool {
        let (network, name) = (self.network.clone(), member.name.clone());
        if network.faults.lock().rejections.contains(&(self.host.clone(), name.clone())) {
            return true;
        }
        let is_closed = move || Some(std::future::ready(Some(network.listener(&name).is_none())));
        self.network.call(&self.host, &member.name, is_closed).await == Some(true)
    }
}
