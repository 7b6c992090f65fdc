//! AMs that run short tasks on real agents, and account for every container.

use std::collections::BTreeSet;
use std::fs;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use heddle_harness::PATIENCE;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::support::{Agent, Master, Rig, ask, scratch};

const AGENTS: usize = 2;
const MASTERS: usize = 4;
/// Each AM runs this many tasks at a time.
const TASKS: u32 = 2;
const TASK: &str = r#"echo "$HEDDLE_CONTAINER_ID" >> "$0""#;

#[derive(Default)]
struct Progress {
    ended: AtomicUsize,
    is_over: AtomicBool,
}

pub(super) struct Containers {
    /// Each returns the ids of all its containers.
    masters: JoinSet<Vec<String>>,
    progress: Arc<Progress>,
    _agents: Vec<Agent>,
    /// Each task adds its container's id to the file `ran` in here.
    dir: TempDir,
}

impl Containers {
    pub(super) async fn start(rig: &Rig) -> Self {
        let (dir, progress) = (scratch(), Arc::<Progress>::default());
        let gb = MASTERS * TASKS as usize / AGENTS;
        let flags = format!("--memory {gb}g --default-user root --log-retention 10s");
        let (mut agents, mut masters) = (Vec::new(), JoinSet::new());
        for number in 0..AGENTS {
            agents.push(rig.agent(&format!("n{number}"), &flags).await);
        }
        for _ in 0..MASTERS {
            let ran = dir.path().join("ran").display().to_string();
            masters.spawn(run_tasks(Master::unmanaged(rig).await, ran, progress.clone()));
        }
        Self { masters, progress, _agents: agents, dir }
    }

    /// How many have ended so far.
    pub(super) fn ended(&mut self) -> usize {
        assert!(self.masters.try_join_next().is_none(), "an AM has failed");
        self.progress.ended.load(Relaxed)
    }

    /// Lets the last tasks end. Each container must have been granted once, and have run once.
    pub(super) async fn finish(self) -> usize {
        self.progress.is_over.store(true, Relaxed);
        let granted = self.masters.join_all().await.concat();
        let ran = fs::read_to_string(self.dir.path().join("ran")).unwrap();
        let granted = distinct(granted.iter().map(String::as_str), "was granted");
        let ran = distinct(ran.lines(), "ran");
        assert_eq!(granted.difference(&ran).next(), None, "a container never ran");
        assert_eq!(ran.difference(&granted).next(), None, "no AM was told of a container");
        granted.len()
    }
}

fn distinct<'a>(ids: impl Iterator<Item = &'a str>, verb: &str) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    ids.for_each(|id| assert!(seen.insert(id), "{id} {verb} twice"));
    seen
}

async fn run_tasks(mut master: Master, ran: String, progress: Arc<Progress>) -> Vec<String> {
    let mut all = Vec::new();
    while !progress.is_over.load(Relaxed) {
        master.next.asks.push(ask(0, TASKS, 1, None));
        let asked = Instant::now();
        while master.exited.len() < TASKS as usize {
            assert!(asked.elapsed() < PATIENCE, "a task never ended, of {:?}", master.granted);
            for container in master.allocate().await.granted {
                master.launch(&container, &["sh", "-c", TASK, &ran]);
            }
        }

        let mut granted = Vec::from_iter(take(&mut master.granted).into_iter().map(|it| it.id));
        let mut exited = take(&mut master.exited);
        assert_eq!(granted.len(), TASKS as usize, "more were granted than asked for: {granted:?}");
        granted.sort();
        exited.sort_by(|a, b| a.id.cmp(&b.id));
        assert!(exited.iter().map(|exit| &exit.id).eq(&granted), "{granted:?} ended as {exited:?}");
        assert!(exited.iter().all(|exit| exit.status == 0), "a container was lost: {exited:?}");
        progress.ended.fetch_add(granted.len(), Relaxed);
        all.extend(granted);
    }
    let last = master.allocate().await;
    assert!(last.granted.is_empty() && last.exited.is_empty(), "nothing was due, but: {last:?}");
    all
}
