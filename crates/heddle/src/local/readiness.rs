//! Waiting for a local cluster to come up.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::join_all;
use heddle_client::Client;
use heddle_client::proto::{ListNodesRequest, NodeState, Role};

use super::process::Process;
use super::{LAUNCH_ATTRIBUTE, LocalCluster};
use crate::commands::status;
use crate::output;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

impl LocalCluster {
    /// The leader's id, if every replica but the `dead` one answers and names the same.
    async fn agreed_leader(&self, dead: Option<&str>) -> Option<String> {
        let live = self.plan().replicas().filter(|replica| Some(replica.id) != dead);
        let asks =
            live.map(|r| async move { status::ask(Client::only(r.grpc.to_string())?).await });
        let views = join_all(asks).await.into_iter().collect::<Result<Vec<_>>>().ok()?;
        let leader = views.iter().find(|view| view.role() == Role::Leader)?;
        views.iter().all(|view| view.leader == leader.id).then(|| leader.id.clone())
    }

    /// Fails at once if a replica other than the `dead` one has ended.
    pub(crate) async fn await_leader(&mut self, dead: Option<&str>) -> Result<String> {
        let began = Instant::now();
        loop {
            let leader = self.agreed_leader(dead).await;
            let mut live = self.replicas.iter_mut().filter(|process| Some(&*process.name) != dead);
            live.try_for_each(Process::ensure_running)?;
            if let Some(leader) = leader {
                return Ok(leader);
            }
            ensure!(began.elapsed() < PATIENCE, "the replicas elected no leader in {PATIENCE:?}");
            tokio::time::sleep(POLL).await;
        }
    }

    pub(super) async fn await_workers(&mut self) -> Result<()> {
        let began = Instant::now();
        let mut awaited: Vec<_> = self.plan().workers().into_iter().enumerate().collect();
        loop {
            let nodes = match self.client.list_nodes(ListNodesRequest::default()).await {
                Err(error) if error.is_unavailable() => Vec::new(),
                reply => reply?.nodes,
            };
            awaited.retain(|(_, worker)| {
                let id = worker.node();
                let Some(node) = nodes.iter().find(|node| node.id == id) else { return true };
                if node.state() == NodeState::Decommissioned {
                    output::notice(format!("{id} was decommissioned, and so cannot join"));
                    return false;
                }
                node.attributes.get(LAUNCH_ATTRIBUTE) != Some(&self.launch)
            });
            let Some((_, late)) = awaited.first() else { return Ok(()) };
            self.replicas.iter_mut().try_for_each(Process::ensure_running)?;
            awaited.iter().try_for_each(|(index, _)| self.workers[*index].ensure_running())?;
            ensure!(began.elapsed() < PATIENCE, "{} did not join in {PATIENCE:?}", late.node());
            tokio::time::sleep(POLL).await;
        }
    }
}
