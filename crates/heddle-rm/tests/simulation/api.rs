//! Every call that the simulation's clients make to a `Service`, over the simulated network.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::command::{Allocation, Outcome};
use heddle_core::model::NodeSpec;
use heddle_core::request::{AskRequest, Heartbeat, Request};
use heddle_core::{AllocateReply, AppId, AttemptId, HeartbeatReply, Refusal};
use heddle_raft::Change;
use heddle_raft::simulation::pause;
use heddle_rm::{Actor, Error, Freshness, Roster, Service};
use tokio::time::timeout;

use crate::cluster::Cluster;

/// The host that clients call from. No link of that host is ever cut.
const CLIENT_HOST: &str = "client";

pub(crate) fn request_id() -> String {
    fastrand::u64(..).to_string()
}

/// A caller of a cluster without TLS, who may do anything.
fn anyone() -> Actor {
    Actor::unchecked(Some("simulated"), None)
}

/// Half of the calls that can be long polls are.
fn poll_time() -> Duration {
    Duration::from_millis(if fastrand::bool() { 0 } else { fastrand::u64(..300) })
}

pub(crate) struct Client {
    cluster: Arc<Cluster>,
    /// The client stays with one replica, leader or not, for as long as that replica answers.
    replica: String,
}

impl Client {
    pub(crate) fn of(cluster: &Arc<Cluster>) -> Self {
        Self { cluster: cluster.clone(), replica: fastrand::choice(cluster.names()).unwrap() }
    }

    /// `None` if the call failed, in which case it may still take effect.
    async fn try_once<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        &mut self,
        call: impl FnOnce(Arc<Service>) -> F + Send + 'static,
    ) -> Option<Result<T, Refusal>> {
        let (cluster, name) = (self.cluster.clone(), self.replica.clone());
        let serve = move || cluster.replica(&name).map(|(at, service)| at.call(call(service)));
        let deadline = Duration::from_millis(fastrand::u64(300..2_000));
        match timeout(deadline, self.cluster.network.call(CLIENT_HOST, &self.replica, serve)).await
        {
            Ok(Some(Ok(answer))) => Some(Ok(answer)),
            Ok(Some(Err(Error::Refused(refusal)))) => Some(Err(refusal)),
            Ok(Some(Err(_)) | None) | Err(_) => None,
        }
    }

    /// Repeats a call until some replica answers it.
    async fn ask<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        &mut self,
        call: impl FnOnce(Arc<Service>) -> F + Clone + Send + 'static,
    ) -> Result<T, Refusal> {
        loop {
            if let Some(answer) = self.try_once(call.clone()).await {
                return answer;
            }
            *self = Self::of(&self.cluster);
            pause(5..30).await;
        }
    }

    pub(crate) async fn write(&mut self, request: Request) -> Result<Outcome, Refusal> {
        let user = match &request {
            Request::Submit(submission) => &submission.caller.user,
            _ => "",
        };
        let (actor, id) = (anyone().acting_as(user), request_id());
        Ok(self.ask(async move |rm| rm.write(&actor, request, &id).await).await?.outcome)
    }

    /// A linearizable read.
    pub(crate) async fn count_mappings(&mut self) -> u64 {
        let count = self.ask(async |rm| {
            // The real listing takes turns with those of every other test in this process.
            rm.cluster_info(&anyone(), Freshness::Linearizable).await?;
            Ok(rm.inspect(|state| state.labels().mappings().len()))
        });
        count.await.unwrap() as u64
    }

    /// The format level in force, and whether an application is live, by a linearizable read.
    pub(crate) async fn level_and_liveness(&mut self, app: AppId) -> (u8, bool) {
        let look = self.ask(async move |rm| {
            rm.cluster_info(&anyone(), Freshness::Linearizable).await?;
            Ok(rm.inspect(|state| (state.level(), state.live_app(app).is_some())))
        });
        look.await.unwrap()
    }

    pub(crate) async fn register_node(&mut self, spec: NodeSpec) -> Result<(), Refusal> {
        self.ask(async move |rm| rm.register_node(&anyone(), spec).await).await.map(drop)
    }

    pub(crate) async fn heartbeat(&mut self, beat: Heartbeat) -> Result<HeartbeatReply, Refusal> {
        self.ask(async move |rm| rm.heartbeat(&anyone(), beat, poll_time()).await).await
    }

    pub(crate) async fn register_master(&mut self, attempt: AttemptId) {
        self.ask(async move |rm| rm.register_master(&anyone(), attempt, String::new()).await)
            .await
            .unwrap();
    }

    pub(crate) async fn allocate(&mut self, call: Allocation<AskRequest>) -> AllocateReply {
        *self.ask(async move |rm| rm.allocate(&anyone(), call, poll_time()).await).await.unwrap()
    }

    pub(crate) async fn change_replicas(
        &mut self,
        change: &Change,
        id: &str,
    ) -> Result<(), Refusal> {
        let (change, id) = (change.clone(), id.to_string());
        self.ask(async move |rm| rm.change_replicas(&anyone(), change, &id).await).await
    }

    pub(crate) async fn roster(&mut self) -> Roster {
        self.ask(async |rm| rm.roster(&anyone()).await).await.unwrap()
    }

    pub(crate) async fn raise_level(&mut self, level: u8, id: &str) -> Result<(), Refusal> {
        let id = id.to_string();
        self.ask(async move |rm| rm.raise_level(&anyone(), level, &id).await).await
    }

    pub(crate) async fn try_to_transfer_lead(&mut self, to: String) {
        self.try_once(async move |rm| rm.transfer_lead(&anyone(), &to, "").await).await;
    }
}
