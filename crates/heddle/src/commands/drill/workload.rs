//! A drill's clients: an AM that keeps short tasks running, and an operator who keeps mapping
//! hosts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use heddle_client::Client;
use heddle_client::proto::{
    AllocateRequest, Ask, GetApplicationRequest, Launch, LaunchSpec, ListMappingsRequest,
    MapNodesRequest, Mapping, RegisterMasterRequest, Resources, SubmitRequest,
};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::report::{Writes, longest_gap};
use super::tracker::{ContainerTracker, Containers};

pub(super) const WORKERS: &str = "CORE=2,SPOT=3";
pub(super) const SPOT: &str = "SPOT";
/// The tasks are fewer than the core nodes hold, so that work can go on without the spot nodes.
const TASKS: usize = 12;
const TASK: &str = r#"echo "$HEDDLE_CONTAINER_ID" >> "$0"; exec sleep "$1""#;
/// Tasks vary in length, so that grants come evenly and not in waves.
const TASK_MS: std::ops::Range<u32> = 50..250;
const WRITE_PAUSE: Duration = Duration::from_millis(40);
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Seen {
    tracker: ContainerTracker,
    /// When each container reached the AM.
    grants: Vec<Instant>,
    /// The hosts whose mapping was acknowledged.
    acknowledged: Vec<String>,
    is_ending: bool,
}

pub(super) struct Workload {
    seen: Arc<Mutex<Seen>>,
    clients: JoinSet<Result<()>>,
    ran: PathBuf,
}

impl Workload {
    /// Each task adds a line to the file `ran`.
    pub(super) async fn start(client: Client, ran: PathBuf) -> Result<Self> {
        let (client, seen) = (client.with_patience(PATIENCE).with_user("drill"), Arc::default());
        let first_call = register(&client).await?;
        let mut clients = JoinSet::new();
        clients.spawn(run_tasks(client.clone(), first_call, ran.clone(), Arc::clone(&seen)));
        clients.spawn(map_hosts(client, Arc::clone(&seen)));
        Ok(Self { seen, clients, ran })
    }

    /// Containers on these nodes may fail from now on.
    pub(super) fn expect_loss_of(&self, nodes: Vec<String>) {
        self.seen.lock().tracker.stopping_nodes = nodes;
    }

    /// Waits until the present tasks have ended, as many have followed them, and a write has been
    /// taken.
    pub(super) async fn await_work(&mut self) -> Result<()> {
        let (began, present, grants, writes) = {
            let seen = self.seen.lock();
            let present = Vec::from_iter(seen.tracker.live.keys().cloned());
            (Instant::now(), present, seen.grants.len(), seen.acknowledged.len())
        };
        let has_gone_on = |seen: &Seen| {
            !present.iter().any(|id| seen.tracker.live.contains_key(id))
                && seen.grants.len() > grants + TASKS
                && seen.acknowledged.len() > writes + 1
        };
        while !has_gone_on(&self.seen.lock()) {
            if let Some(ended) = self.clients.try_join_next() {
                ended??;
                bail!("the workload has ended");
            }
            ensure!(began.elapsed() < PATIENCE, "work did not go on within {PATIENCE:?}");
            sleep(POLL).await;
        }
        Ok(())
    }

    pub(super) fn longest_gap_since(&self, began: Instant) -> Duration {
        longest_gap(&self.seen.lock().grants, began)
    }

    /// Lets the last tasks end, and looks for every acknowledged write on each replica.
    pub(super) async fn finish(
        mut self,
        replicas: impl Iterator<Item = String>,
    ) -> Result<(Writes, Containers)> {
        self.seen.lock().is_ending = true;
        // A container that never ends is counted as lost.
        while let Ok(Some(ended)) = tokio::time::timeout(PATIENCE, self.clients.join_next()).await {
            ended??;
        }
        let acknowledged = self.seen.lock().acknowledged.clone();
        let mut lost = HashSet::new();
        for address in replicas {
            let client = Client::only(address)?.with_patience(PATIENCE);
            let held = client.list_mappings(ListMappingsRequest::default()).await?.mappings;
            let held: HashSet<_> = held.into_iter().map(|mapping| mapping.target).collect();
            lost.extend(acknowledged.iter().filter(|host| !held.contains(*host)));
        }
        let containers = self.seen.lock().tracker.close(&std::fs::read_to_string(&self.ran)?);
        Ok((Writes { acknowledged: acknowledged.len(), lost: lost.len() }, containers))
    }
}

/// Submits an unmanaged application, and returns its AM's first call.
async fn register(client: &Client) -> Result<AllocateRequest> {
    let application_id = client.new_application(Default::default()).await?.application_id;
    let (name, user) = ("drill".into(), "drill".into());
    client
        .submit(SubmitRequest {
            application_id: application_id.clone(),
            name,
            user,
            ..Default::default()
        })
        .await?;
    let report = client
        .get_application(GetApplicationRequest { application_id, stale: false, page_size: 0 })
        .await?;
    let attempt_id = report.application.unwrap_or_default().attempt_id;
    let request = RegisterMasterRequest { attempt_id: attempt_id.clone(), ..Default::default() };
    let response_id = client.register_master(request).await?.response_id;
    Ok(AllocateRequest { attempt_id, response_id, wait_ms: 1_000, ..Default::default() })
}

async fn run_tasks(
    client: Client,
    mut call: AllocateRequest,
    ran: PathBuf,
    seen: Arc<Mutex<Seen>>,
) -> Result<()> {
    loop {
        {
            let Seen { tracker, is_ending, .. } = &mut *seen.lock();
            let wanted =
                if *is_ending { tracker.asked } else { TASKS.saturating_sub(tracker.live.len()) };
            if wanted + tracker.live.len() == 0 {
                return Ok(());
            }
            call.asks = Vec::from_iter((wanted > tracker.asked).then(|| ask(wanted)));
            tracker.asked = tracker.asked.max(wanted);
        }
        let reply = client.allocate(call.clone()).await?;
        let mut seen = seen.lock();
        for container in &reply.granted {
            seen.tracker.grant(container);
            seen.grants.push(Instant::now());
        }
        reply.exited.iter().for_each(|exit| seen.tracker.exit(exit));
        call.response_id = reply.response_id;
        call.launches = reply.granted.into_iter().map(|it| launch(it.id, &ran)).collect();
    }
}

fn ask(count: usize) -> Ask {
    let size = Some(Resources { memory_mb: 1024, vcores: 1, ..Default::default() });
    Ask { count: count as u32, size, label: Some(format!("{SPOT}|CORE")), ..Default::default() }
}

fn launch(container_id: String, ran: &Path) -> Launch {
    let seconds = format!("0.{:03}", fastrand::u32(TASK_MS));
    let argv = ["sh", "-c", TASK, &ran.to_string_lossy(), &seconds].map(String::from).into();
    Launch { container_id, spec: Some(LaunchSpec { argv, ..Default::default() }) }
}

async fn map_hosts(client: Client, seen: Arc<Mutex<Seen>>) -> Result<()> {
    for host in (1..).map(|number: u64| format!("probe-{number}")) {
        if seen.lock().is_ending {
            break;
        }
        let mappings = vec![Mapping { target: host.clone(), label: Some(SPOT.into()) }];
        client.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await?;
        seen.lock().acknowledged.push(host);
        sleep(WRITE_PAUSE).await;
    }
    Ok(())
}
