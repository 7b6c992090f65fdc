//! Starting AMs on NodeManagers.
//!
//! The order to start one is in the log, and comes with every heartbeat of its node until the node
//! reports the container. Whichever replica has that heartbeat makes the call. A NodeManager refuses
//! to start a container twice, so it does no harm if two replicas try.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use heddle_core::model::{Exit, Grant, exit_status};
use heddle_core::{ContainerId, NodeId};
use heddle_ipc::{Client, ClientError, Credentials, Login, Protection, Token};
use heddle_rm::views::MasterView;
use heddle_yarn_proto as pb;
use parking_lot::Mutex;
use prost::Message;

use crate::containers::container;
use crate::door::{Site, proxy_base};
use crate::tokens::{self, credential};

const PROTOCOL: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A node that sends heartbeats but takes no call for this long fails the attempt.
const PATIENCE: Duration = Duration::from_secs(60);
/// A launch whose node has gone to another replica is forgotten after this long.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// Only their messages tell these refusals from others.
const ALREADY_STARTED: [&str; 2] = ["Attempt to relaunch", "already is running on this node"];
const NOT_YET_READY: &str = "org.apache.hadoop.yarn.exceptions.NMNotYetReadyException";

#[derive(Default)]
pub(crate) struct Launcher(Mutex<HashMap<ContainerId, Launch>>);

struct Launch {
    node: NodeId,
    since: Instant,
    progress: Progress,
}

#[derive(PartialEq)]
enum Progress {
    UnderWay,
    Idle,
    Failed(String),
}

enum LaunchError {
    Refused(String),
    Transient(String),
}

impl Launcher {
    /// The AMs that could not be started, as exits for the node's heartbeat to carry to the log.
    pub(super) fn failures(&self, node: &NodeId, running: &[ContainerId]) -> Vec<Exit> {
        let launches = self.0.lock();
        let failures = launches.iter().filter_map(|(id, launch)| match &launch.progress {
            Progress::Failed(why) if launch.node == *node && !running.contains(id) => Some(Exit {
                container: *id,
                status: exit_status::NEVER_RAN,
                diagnostics: format!("the NodeManager did not start it: {why}"),
            }),
            _ => None,
        });
        failures.collect()
    }

    /// The node's start orders that are not yet under way.
    pub(super) fn due(
        &self,
        node: &NodeId,
        mut orders: Vec<(Grant, Bytes)>,
    ) -> Vec<(Grant, Bytes)> {
        let mut launches = self.0.lock();
        launches.retain(|id, launch| match launch.node == *node {
            true => orders.iter().any(|(grant, _)| grant.id == *id),
            false => launch.since.elapsed() < FORGOTTEN_AFTER,
        });
        orders.retain(|(grant, _)| {
            launches.get(&grant.id).is_none_or(|launch| launch.progress == Progress::Idle)
        });
        orders
    }

    pub(super) fn spawn(self: &Arc<Self>, id: ContainerId, node: &NodeId, start: Start) {
        let (node, since) = (node.clone(), Instant::now());
        let fresh = Launch { node, since, progress: Progress::Idle };
        self.0.lock().entry(id).or_insert(fresh).progress = Progress::UnderWay;

        let launcher = self.clone();
        tokio::spawn(async move {
            let too_slow = || LaunchError::Transient(format!("no answer in {CALL_TIMEOUT:?}"));
            let outcome = tokio::time::timeout(CALL_TIMEOUT, start.call()).await;
            launcher.record(id, outcome.unwrap_or_else(|_| Err(too_slow())));
        });
    }

    fn record(&self, container: ContainerId, outcome: Result<(), LaunchError>) {
        let mut launches = self.0.lock();
        let Some(launch) = launches.get_mut(&container) else { return };
        let node = &launch.node;
        launch.progress = match outcome {
            Ok(()) => {
                tracing::info!(%container, %node, "AM started");
                Progress::Idle
            }
            Err(LaunchError::Transient(why)) if launch.since.elapsed() < PATIENCE => {
                tracing::warn!(%container, %node, "cannot start the AM yet: {why}");
                Progress::Idle
            }
            Err(LaunchError::Transient(why) | LaunchError::Refused(why)) => {
                tracing::warn!(%container, %node, "cannot start the AM: {why}");
                Progress::Failed(why)
            }
        };
    }
}

/// The call that starts one AM.
pub(super) struct Start {
    address: String,
    login: Token,
    protection: Vec<Protection>,
    request: pb::StartContainersRequestProto,
}

impl Start {
    /// Adds what the ResourceManager owes an AM to the launch context that was submitted.
    pub(super) fn prepare(
        site: &Site,
        master: &MasterView,
        grant: &Grant,
        launch: &Bytes,
    ) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let attempt = grant.id.attempt;
        let node = master.address_of(grant);

        let mut context = pb::ContainerLaunchContextProto::decode(launch.clone())?;
        let mut credentials = Credentials::decode(context.tokens())?;
        credentials.add_token("", credential(tokens::master_token(&master.master_key, attempt)));
        context.tokens = Some(credentials.encode());
        // The NodeManager keeps the last value of each variable.
        let variables = [
            ("APPLICATION_WEB_PROXY_BASE", proxy_base(attempt.app)),
            ("APP_SUBMIT_TIME_ENV", master.submitted_ms.to_string()),
        ];
        context.environment.extend(variables.map(|(key, value)| pb::StringStringMapProto {
            key: Some(key.into()),
            value: Some(value),
        }));

        let start = pb::StartContainerRequestProto {
            container_launch_context: Some(context),
            container_token: container(master, grant, 0, pb::ContainerTypeProto::ApplicationMaster)
                .container_token,
        };
        Ok(Self {
            address: node.address(),
            login: credential(tokens::node_token(master, attempt, node)),
            protection: site.files.security.protection.clone(),
            request: pb::StartContainersRequestProto { start_container_request: vec![start] },
        })
    }

    async fn call(self) -> Result<(), LaunchError> {
        let call = async {
            let login = Login::Token(self.login);
            let client =
                Client::connect_at(&self.address, PROTOCOL, login, &self.protection).await?;
            client
                .call::<_, pb::StartContainersResponseProto>("startContainers", &self.request)
                .await
        };
        let refusal = match call.await {
            Ok(reply) => match reply.failed_requests.into_iter().next() {
                None => return Ok(()),
                Some(failure) => failure.exception.unwrap_or_default().message().to_owned(),
            },
            Err(ClientError::Remote(thrown)) if thrown.class != NOT_YET_READY => thrown.message,
            Err(error) => return Err(LaunchError::Transient(error.to_string())),
        };
        match ALREADY_STARTED.iter().any(|sign| refusal.contains(sign)) {
            true => Ok(()),
            false => Err(LaunchError::Refused(refusal)),
        }
    }
}
