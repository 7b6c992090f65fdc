//! YARN-796: a job confined to one label is told the whole cluster's headroom, and deadlocks.

use std::fs;

use futures::future::join_all;
use heddle_client::proto::{Container, FinalStatus, Outlook, SubmitRequest};
use heddle_harness::eventually;

use crate::support::*;

/// Ten nodes of 8 GB, one of them labelled `a`, and a queue that can use them all.
async fn ten_nodes() -> (Rig, Vec<Agent>) {
    let rig = Rig::start("labels = ['a']\nmappings.n0 = 'a'", ONE_QUEUE).await;
    let agents = join_all((0..10).map(async |n| rig.agent(&format!("n{n}"), "").await)).await;
    (rig, agents)
}

async fn master_in_default_partition(rig: &Rig, label: Option<&str>) -> Master {
    let (master, label) = (Some(hosted(Some(""))), label.map(Into::into));
    Master::register(rig, SubmitRequest { master, label, ..Default::default() }).await
}

#[tokio::test]
async fn headroom_is_that_of_the_label_whatever_named_it() {
    let (rig, _agents) = ten_nodes().await;
    let check = async |of_application, of_ask| {
        let mut master = master_in_default_partition(&rig, of_application).await;
        master.run(ask(1, 3, 2, of_ask), IDLE).await;
        master.next.asks.push(ask(2, 1, 4, of_ask));
        master.allocate().await;
        let waits = rig.await_app(&master.id, "the ask to wait", |report| {
            !report.application.as_ref().unwrap().diagnostics.is_empty()
        });
        assert_eq!(waits.await.containers.len(), 4);

        let outlook = master.outlook().await;
        assert_eq!(outlook.headroom.unwrap().memory_mb, 2 * 1024);
        assert_eq!(outlook.headroom_by_partition["a"].memory_mb, 2 * 1024);
        assert_eq!(outlook.headroom_by_partition[""].memory_mb, (9 * 8 - 1) * 1024);
        master.finish().await;
    };
    check(None, Some("a")).await;
    check(Some("a"), None).await;
    rig.write_queues(
        "a.xml",
        &format!("{ONE_QUEUE}root.default.default-node-label-expression = a"),
    );
    rig.cli.ok("queue apply a.xml").await;
    check(None, None).await;
}

#[tokio::test]
async fn mapreduce_finishes_on_a_full_label_and_stalls_on_the_cluster_wide_figure() {
    let (rig, _agents) = ten_nodes().await;

    let mut job = MapReduce::new(&rig, |outlook| outlook.headroom.unwrap().memory_mb).await;
    assert_eq!(job.run().await, End::Finished);
    assert!(job.preempted > 0);
    let id = job.master.id.clone();
    job.master.finish().await;
    assert_eq!(rig.app(&id).await.application.unwrap().final_status(), FinalStatus::Succeeded);

    let cluster_wide =
        |outlook: Outlook| outlook.headroom_by_partition.values().map(|room| room.memory_mb).sum();
    let mut job = MapReduce::new(&rig, cluster_wide).await;
    assert_eq!(job.run().await, End::Stalled);
    assert_eq!(job.preempted, 0);
    let asks = &rig.cli.json(&format!("explain {}", job.master.id)).await["asks"];
    assert_eq!(column(asks, "priority"), [MAP]);
    assert_eq!(asks[0]["causes"][0]["partition"], "a");
    assert_eq!(rig.cli.json("label list").await["labels"][0]["used"]["memory_mb"], 8 * 1024);
}

/// MapReduce's own priorities: reducers are served first.
const REDUCE: i32 = 10;
const MAP: i32 = 20;
const MAPS: u32 = 12;
/// Every task takes 2 GB, so these fill `a`.
const REDUCERS: u32 = 4;

#[derive(Debug, PartialEq)]
enum End {
    Finished,
    /// Reducers fill the label and wait for maps, and the AM sees no reason to give one back.
    Stalled,
}

/// An AM with MapReduce's policy. Once the reducers all run, one map's output is lost.
struct MapReduce {
    master: Master,
    headroom_mb: fn(Outlook) -> u64,
    mappers: Vec<Container>,
    reducers: Vec<Container>,
    maps_done: u32,
    reducers_done: u32,
    has_lost_output: bool,
    preempted: u32,
    /// Reducers run while this file exists.
    shuffling: String,
}

impl MapReduce {
    async fn new(rig: &Rig, headroom_mb: fn(Outlook) -> u64) -> Self {
        let shuffling = rig.dir().join("shuffling").to_str().unwrap().to_owned();
        fs::write(&shuffling, "").unwrap();
        Self {
            master: master_in_default_partition(rig, Some("a")).await,
            headroom_mb,
            mappers: Vec::new(),
            reducers: Vec::new(),
            maps_done: 0,
            reducers_done: 0,
            has_lost_output: false,
            preempted: 0,
            shuffling,
        }
    }

    async fn run(&mut self) -> End {
        let end = eventually("the job to finish or stall", async || {
            let free_slots = self.collect_news().await;
            self.decide(free_slots)
        });
        let end = end.await;
        self.master.allocate().await;
        end
    }

    /// Returns how many more tasks the AM believes that there is room for.
    async fn collect_news(&mut self) -> u32 {
        let news = self.master.allocate().await;
        for container in news.granted {
            if container.priority == MAP {
                self.master.launch(&container, &["true"]);
                self.mappers.push(container);
            } else {
                let script = r#"while [ -e "$0" ]; do sleep 0.1; done"#;
                self.master.launch(&container, &["sh", "-c", script, &self.shuffling]);
                self.reducers.push(container);
            }
        }
        let take_finished = |tasks: &mut Vec<Container>| {
            let succeeded = |id| news.exited.iter().any(|exit| exit.id == id && exit.status == 0);
            tasks.extract_if(.., |task| succeeded(task.id.clone())).count() as u32
        };
        self.maps_done += take_finished(&mut self.mappers);
        self.reducers_done += take_finished(&mut self.reducers);
        ((self.headroom_mb)(news.outlook.unwrap()) / 2048) as u32
    }

    fn decide(&mut self, free_slots: u32) -> Option<End> {
        let (mappers, reducers) = (self.mappers.len() as u32, self.reducers.len() as u32);
        if self.maps_done == MAPS && reducers == REDUCERS {
            if std::mem::replace(&mut self.has_lost_output, true) {
                _ = fs::remove_file(&self.shuffling);
            } else {
                self.maps_done -= 1;
            }
        }
        let maps_left = MAPS - self.maps_done;

        // Reducers ramp up with the maps' progress to half of the room, and get what maps leave.
        let slots = free_slots + mappers + reducers;
        let ramp = (slots * self.maps_done / MAPS).min(slots / 2);
        let spare = if self.maps_done > 0 { slots.saturating_sub(maps_left) } else { 0 };
        let mut wanted =
            ramp.max(spare).min(REDUCERS - self.reducers_done).saturating_sub(reducers);

        let maps_starve = maps_left > 0 && mappers == 0;
        if maps_starve && free_slots == 0 {
            wanted = 0;
            if let Some(victim) = self.reducers.pop() {
                self.master.next.releases.push(victim.id);
                self.preempted += 1;
            }
        }
        self.master.next.asks =
            vec![ask(MAP, maps_left - mappers, 2, None), ask(REDUCE, wanted, 2, None)];

        if maps_starve && self.reducers.len() as u32 == REDUCERS {
            return Some(End::Stalled);
        }
        (self.reducers_done == REDUCERS).then_some(End::Finished)
    }
}
