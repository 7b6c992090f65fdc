//! Workers, AMs, a writer and readers, each of which checks all that it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_core::command::{Allocation, Outcome};
use heddle_core::config::Caller;
use heddle_core::model::{AskKey, Exit, FinalStatus, NodeSpec};
use heddle_core::request::{AskRequest, Heartbeat, Request, Submission};
use heddle_core::{
    AppId, AttemptId, ContainerId, Name, NamedResources, NodeId, NodeTarget, Partition, RefusalKind,
};
use heddle_raft::runtime::spawn;
use heddle_raft::simulation::pause;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::api::Client;
use crate::cluster::Cluster;

pub(crate) const WORKERS: usize = 4;
const WORKER_MB: u64 = 4_096;

/// Returns the clients that end once the faults have.
pub(crate) fn start(cluster: &Arc<Cluster>) -> Vec<JoinHandle<()>> {
    let workload = || Workload { cluster: cluster.clone(), client: Client::of(cluster) };
    for number in 0..WORKERS {
        spawn(workload().work(number));
    }
    let mut busy = Vec::from(["a", "a", "b"].map(|queue| spawn(workload().run_jobs(queue))));
    busy.extend([spawn(workload().write()), spawn(workload().read()), spawn(workload().read())]);
    busy.push(spawn(workload().outlive_lifetimes()));
    busy
}

struct Workload {
    cluster: Arc<Cluster>,
    client: Client,
}

impl Workload {
    async fn write(mut self) {
        while !self.cluster.is_calm() {
            let host = format!("written-{}", self.cluster.referee.lock().tally.writes);
            let mapping = (NodeTarget::Host(host.into()), Some(Partition::DEFAULT));
            self.client.write(Request::MapNodes(vec![mapping])).await.unwrap();
            self.cluster.referee.lock().tally.writes += 1;
            pause(0..300).await;
        }
    }

    async fn read(self) {
        while !self.cluster.is_calm() {
            let acknowledged = self.cluster.referee.lock().tally.writes;
            let read = Client::of(&self.cluster).count_mappings().await;
            assert!(read >= acknowledged, "a read misses an acknowledged write");
            self.cluster.referee.lock().tally.reads += 1;
            pause(0..200).await;
        }
    }

    async fn work(mut self, number: usize) {
        for boot_id in 0.. {
            let spec = NodeSpec {
                id: NodeId { host: format!("worker-{number}").into(), port: 1 },
                boot_id,
                capacity: NamedResources::new(WORKER_MB, 4),
                rack: Name::default(),
                attributes: BTreeMap::new(),
                reported_label: ["CORE", "TASK"][number % 2].parse().unwrap(),
                health_report: String::new(),
            };
            match self.client.register_node(spec.clone()).await {
                // An earlier try took effect, and the node was lost before any answer came.
                Err(refusal) if refusal.kind == RefusalKind::Fenced => continue,
                registered => registered.unwrap(),
            }
            let survivors = self.work_until_fenced(spec).await;
            self.cluster.referee.lock().running.retain(|id| !survivors.contains(id));
        }
    }

    /// Returns the containers that the worker was running.
    async fn work_until_fenced(&mut self, spec: NodeSpec) -> Vec<ContainerId> {
        let NodeSpec { id: node, boot_id, reported_label, health_report, .. } = spec;
        let (running, exited, sizes) = Default::default();
        let mut beat =
            Heartbeat { node, boot_id, running, exited, health_report, reported_label, sizes };
        let mut tasks = BTreeMap::<ContainerId, (u64, Instant)>::new();
        loop {
            let stalls = !self.cluster.is_calm() && fastrand::u8(..100) == 0;
            pause(if stalls { 2_000..8_000 } else { 50..300 }).await;
            let ended = tasks.extract_if(.., |_, (_, end)| *end <= Instant::now());
            let exit = |(container, _)| Exit { container, status: 0, diagnostics: String::new() };
            beat.exited = ended.map(exit).collect();
            beat.running = tasks.keys().copied().collect();
            for exit in &beat.exited {
                self.cluster.referee.lock().running.remove(&exit.container);
            }

            let orders = match self.client.heartbeat(beat.clone()).await {
                Ok(orders) => orders,
                Err(refusal) if refusal.kind == RefusalKind::Fenced => return beat.running,
                Err(refusal) => panic!("a heartbeat was refused: {refusal}"),
            };
            let mut referee = self.cluster.referee.lock();
            for container in orders.kill {
                tasks.remove(&container);
                referee.running.remove(&container);
            }
            for (grant, _) in orders.start {
                referee.started(grant.id);
                let end = Instant::now() + Duration::from_millis(fastrand::u64(..2_000));
                tasks.insert(grant.id, (grant.size.memory_mb(), end));
            }
            let used_mb: u64 = tasks.values().map(|(memory_mb, _)| memory_mb).sum();
            assert!(used_mb <= WORKER_MB, "{} runs {used_mb} MB", beat.node);
        }
    }

    async fn new_application(&mut self) -> AppId {
        let issued = self.client.write(Request::NewApplication(Default::default())).await;
        let Ok(Outcome::Issued(app)) = issued else { panic!("{issued:?}") };
        self.cluster.referee.lock().issued(app);
        app
    }

    /// Submits applications that only their lifetimes end. One that a clock stalls keeps the cluster
    /// from recovering.
    async fn outlive_lifetimes(mut self) {
        while !self.cluster.is_calm() {
            let app = self.new_application().await;
            let ((level, _), began) = (self.client.level_and_liveness(app).await, Instant::now());
            let (queue, lifetime_ms) = ("idle".into(), Some(8_000));
            let submission =
                Submission { queue, lifetime_ms, ..Submission::new(app, Caller::named("b")) };
            self.client.write(Request::Submit(submission.into())).await.unwrap();
            while self.client.level_and_liveness(app).await.1 {
                pause(200..600).await;
            }
            // A step of up to 200 ms counts as time, and so does any below level 3.
            let lived = began.elapsed();
            assert!(level < 3 || lived >= Duration::from_secs(7), "{app} ended after {lived:?}");
        }
    }

    async fn run_jobs(mut self, queue: &'static str) {
        while !self.cluster.is_calm() {
            let app = self.new_application().await;
            let caller = Caller { user: queue.into(), groups: Vec::new() };
            let submission = Submission { queue: queue.into(), ..Submission::new(app, caller) };
            self.client.write(Request::Submit(submission.into())).await.unwrap();

            let (attempt, status) = (app.attempt(1), FinalStatus::Succeeded);
            let diagnostics = String::new();
            self.client.register_master(attempt).await;
            self.run_tasks(attempt, fastrand::usize(1..10)).await;
            self.client
                .write(Request::FinishMaster { attempt, status, diagnostics })
                .await
                .unwrap();
        }
    }

    async fn run_tasks(&mut self, attempt: AttemptId, mut unfinished: usize) {
        let label = fastrand::choice(["CORE", "TASK|CORE", ""]).unwrap().parse().ok();
        let size = NamedResources::new(fastrand::u64(1..=3) * 1_024, 1);
        let (mut call, mut live, mut must_ask) =
            (Allocation::poll(attempt, 0), BTreeSet::new(), true);
        while unfinished > 0 {
            if must_ask {
                let (size, label, count) =
                    (size.clone(), label.clone(), (unfinished - live.len()) as u32);
                let ask = AskRequest { size, label, count, ..AskRequest::default() };
                call.asks.push((AskKey { priority: 1, request_id: 0 }, ask));
            }
            let reply = self.client.allocate(call).await;
            call = Allocation::poll(attempt, reply.response_id);
            must_ask = reply.exited.iter().any(|exit| exit.status != 0);
            {
                let mut referee = self.cluster.referee.lock();
                for grant in reply.granted {
                    referee.granted(grant.id);
                    live.insert(grant.id);
                    call.launches.push((grant.id, Default::default()));
                }
                assert!(live.len() <= unfinished, "{attempt} was granted more than it asked for");
                for Exit { container, status, .. } in reply.exited {
                    assert!(live.remove(&container), "{container} ended twice, or unannounced");
                    if status == 0 {
                        referee.succeeded(container);
                        unfinished -= 1;
                    } else {
                        referee.tally.containers_cut_short += 1;
                    }
                }
            }
            pause(20..300).await;
        }
    }
}
