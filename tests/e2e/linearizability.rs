//! Histories of label writes and reads under faults, judged by the Porcupine checker.
//!
//! One host's mapping is the register. Each write gives it a label that no other write does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use heddle_client::Client;
use heddle_client::proto::{
    AddLabelsRequest, LabelDefinition, ListMappingsRequest, MapNodesRequest, Mapping,
};
use heddle_harness::{PATIENCE, until};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use porcupine_rs::{Model, Operation, check_operations};
use tokio::task::JoinSet;

use crate::support::{ONE_QUEUE, Rig};

/// The most that a cluster can have. Writers go round them, far apart in time.
const LABELS: usize = 1_000;

#[derive(Clone)]
struct Register;

#[derive(Clone, Debug)]
enum Access {
    Write(String),
    Read(String),
}

impl Model for Register {
    type State = String;
    type Op = Access;
    type Metadata = ();

    fn init() -> String {
        String::new()
    }

    fn step(held: &String, access: &Access) -> (bool, String) {
        match access {
            Access::Write(label) => (true, label.clone()),
            Access::Read(label) => (label == held, held.clone()),
        }
    }
}

type History = Vec<Operation<Register>>;

struct Recorder {
    began: Instant,
    writes: AtomicUsize,
    is_over: AtomicBool,
}

impl Recorder {
    /// A call that gives nothing has failed, and is left out.
    async fn time(
        &self,
        call: impl Future<Output = Option<Access>>,
    ) -> Option<Operation<Register>> {
        let now = || self.began.elapsed().as_nanos() as i64;
        let (call_time, op) = (now(), call.await?);
        Some(Operation { client_id: None, call_time, return_time: now(), op, metadata: None })
    }

    /// The client repeats a write until it is acknowledged, so none is left in doubt.
    async fn write(&self, api: &Client) -> Option<Operation<Register>> {
        let label = format!("L{}", self.writes.fetch_add(1, Relaxed) % LABELS);
        let mappings = vec![Mapping { target: "host".into(), label: Some(label.clone()) }];
        self.time(async {
            api.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
            Some(Access::Write(label))
        })
        .await
    }

    async fn read(&self, replica: &Client, stale: bool) -> Option<Operation<Register>> {
        self.time(async {
            let mut held = replica
                .list_mappings(ListMappingsRequest { stale, ..Default::default() })
                .await
                .ok()?
                .mappings;
            Some(Access::Read(held.pop().and_then(|it| it.label).unwrap_or_default()))
        })
        .await
    }
}

async fn start() -> (Rig, Arc<Recorder>) {
    let rig = Rig::start("", ONE_QUEUE).await;
    let label = |n| LabelDefinition { name: format!("L{n}"), ..Default::default() };
    let labels = (0..LABELS).map(label).collect();
    rig.api.add_labels(AddLabelsRequest { labels, ..Default::default() }).await.unwrap();
    (rig, Recorder { began: Instant::now(), writes: 0.into(), is_over: false.into() }.into())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_and_reads_on_every_replica_are_linearizable_under_faults() {
    let (mut rig, recorder) = start().await;
    let mut clients = JoinSet::new();
    let readers = rig.replicas.iter().map(|replica| (replica.client(), false));
    for (client, writes) in
        readers.chain([(rig.api.clone(), true), (rig.client().with_patience(PATIENCE), true)])
    {
        let recorder = recorder.clone();
        clients.spawn(async move {
            let mut history = History::new();
            while !recorder.is_over.load(Relaxed) {
                let done = if writes {
                    recorder.write(&client).await
                } else {
                    recorder.read(&client, false).await
                };
                history.extend(done);
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            history
        });
    }

    let more_writes = async || {
        let enough = recorder.writes.load(Relaxed) + 20;
        until("more writes", async || recorder.writes.load(Relaxed) > enough).await;
    };
    for (offset, freezes) in [(0, true), (0, false), (1, true), (0, true), (2, false), (0, false)] {
        let victim = (rig.leader().await + offset) % 3;
        match freezes {
            true => rig.replicas[victim].process.signal(SIGSTOP),
            false => rig.replicas[victim].process.kill(),
        }
        more_writes().await;
        match freezes {
            true => rig.replicas[victim].process.signal(SIGCONT),
            false => rig.restart(victim),
        }
        rig.labels_on(victim).await;
        more_writes().await;
    }
    recorder.is_over.store(true, Relaxed);
    let histories = clients.join_all().await;
    assert!(histories.iter().all(|history| history.len() > 10));
    assert!(check_operations(&histories.concat()));
}

#[tokio::test]
async fn the_same_check_catches_stale_reads() {
    let (mut rig, recorder) = start().await;
    let mut history = History::from_iter(recorder.write(&rig.api).await);
    rig.labels_on(2).await;
    rig.replicas[2].process.kill();
    history.extend(recorder.write(&rig.api).await);
    assert!(check_operations(&history));

    // It comes back to find nobody who could tell it of the second write.
    (0..2).for_each(|replica| rig.replicas[replica].process.kill());
    rig.restart(2);
    let client = rig.replicas[2].client().with_patience(PATIENCE);
    history.push(recorder.read(&client, true).await.unwrap());
    assert!(!check_operations(&history));
}
