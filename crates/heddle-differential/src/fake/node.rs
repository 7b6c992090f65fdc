use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use heddle_ipc::{Client, Login};
use heddle_yarn_proto::*;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::container_port::{
    ContainerPort, EXIT_KILLED_BY_RESOURCE_MANAGER, Launch, State, same_container,
};

const TRACKER: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";

/// A NodeManager. It checks tokens as a real one does, and heartbeats only when told.
pub struct NodeManager {
    id: NodeIdProto,
    capacity: ResourceProto,
    tracker_address: String,
    /// `None` while its process is not running.
    tracker: Option<Client>,
    response_id: i32,
    pub is_healthy: bool,
    /// Every signal that it has been told to send.
    pub signals: Vec<SignalContainerRequestProto>,
    port: Arc<ContainerPort>,
    _server: AbortOnDropHandle<()>,
}

impl NodeManager {
    /// One that has yet to register, and accepts containers on `listener`.
    pub fn new(
        tracker_address: String,
        host: String,
        listener: TcpListener,
        capacity: ResourceProto,
    ) -> Result<Self> {
        let number = listener.local_addr()?.port();
        let state = State { address: format!("{host}:{number}"), ..State::default() };
        let port = Arc::new(ContainerPort(Mutex::new(state)));
        let (_, always_ready) = watch::channel(true);
        let server = tokio::spawn(heddle_ipc::serve(listener, port.clone(), always_ready));
        Ok(Self {
            id: NodeIdProto { host: Some(host), port: Some(number.into()) },
            capacity,
            tracker_address,
            tracker: None,
            response_id: 0,
            is_healthy: true,
            signals: Vec::new(),
            port,
            _server: AbortOnDropHandle::new(server),
        })
    }

    pub fn id(&self) -> &NodeIdProto {
        &self.id
    }

    pub fn capacity(&self) -> &ResourceProto {
        &self.capacity
    }

    pub fn is_up(&self) -> bool {
        self.tracker.is_some()
    }

    pub fn running(&self) -> Vec<ContainerIdProto> {
        self.port.0.lock().running.clone()
    }

    /// The applications whose files it holds.
    pub fn apps(&self) -> Vec<ApplicationIdProto> {
        self.port.0.lock().apps.clone()
    }

    /// Starts a new process, which registers with whatever containers the last one left.
    pub async fn register(&mut self) -> Result<()> {
        let login = Login::User("yarn".into());
        let tracker = Client::connect(&self.tracker_address, TRACKER, login).await?;
        self.response_id = 0;
        let statuses = self.port.0.lock().report();
        let recovered = statuses.iter().map(|status| NmContainerStatusProto {
            container_id: status.container_id,
            container_state: status.state,
            container_exit_status: status.exit_status,
            ..Default::default()
        });
        let request = RegisterNodeManagerRequestProto {
            node_id: Some(self.id.clone()),
            http_port: self.id.port,
            resource: Some(self.capacity.clone()),
            nm_version: Some("3.4.2".into()),
            container_statuses: recovered.collect(),
            running_applications: self.apps(),
            node_status: Some(self.status(statuses)),
            ..Default::default()
        };
        let reply: RegisterNodeManagerResponseProto =
            tracker.call("registerNodeManager", &request).await?;
        if reply.node_action() != NodeActionProto::Normal {
            self.crash();
            return Ok(());
        }
        self.tracker = Some(tracker);
        let mut state = self.port.0.lock();
        state.rm_identifier = reply.rm_identifier();
        state.container_key = reply.container_token_master_key.unwrap_or_default();
        state.node_key = reply.nm_token_master_key.unwrap_or_default();
        Ok(())
    }

    /// Reports the containers, and does what the reply says.
    pub async fn heartbeat(&mut self) -> Result<()> {
        let Some(tracker) = &self.tracker else { return Ok(()) };
        let request = {
            let mut state = self.port.0.lock();
            NodeHeartbeatRequestProto {
                node_status: Some(self.status(state.report())),
                last_known_container_token_master_key: Some(state.container_key.clone()),
                last_known_nm_token_master_key: Some(state.node_key.clone()),
                ..Default::default()
            }
        };
        let reply: NodeHeartbeatResponseProto = tracker.call("nodeHeartbeat", &request).await?;
        match reply.node_action() {
            NodeActionProto::Normal => self.obey(reply),
            NodeActionProto::Shutdown => self.crash(),
            NodeActionProto::Resync => bail!("told to resync: {}", reply.diagnostics_message()),
        }
        Ok(())
    }

    fn obey(&mut self, reply: NodeHeartbeatResponseProto) {
        self.response_id = reply.response_id();
        self.signals.extend(reply.containers_to_signal);
        let mut state = self.port.0.lock();
        let is_over = |app: &ApplicationIdProto| reply.applications_to_cleanup.contains(app);
        state.apps.retain(|app| !is_over(app));
        let orphans = state.running.iter().copied().filter(|container| {
            container.app_attempt_id.and_then(|it| it.application_id).as_ref().is_some_and(is_over)
        });
        for container in Vec::from_iter(orphans).iter().chain(&reply.containers_to_cleanup) {
            state.end(container, EXIT_KILLED_BY_RESOURCE_MANAGER);
        }
    }

    pub async fn unregister(&mut self) -> Result<()> {
        let request = UnRegisterNodeManagerRequestProto { node_id: Some(self.id.clone()) };
        let tracker = self.tracker.as_ref().context("the NodeManager is not running")?;
        let UnRegisterNodeManagerResponseProto {} =
            tracker.call("unRegisterNodeManager", &request).await?;
        self.crash();
        Ok(())
    }

    /// Ends its process and all that it knows, and tells nobody.
    pub fn crash(&mut self) {
        self.tracker = None;
        let state = &mut *self.port.0.lock();
        (state.running, state.ended, state.apps) = Default::default();
    }

    /// Starts a task, if its container token is good for this node.
    pub fn start(&self, token: &TokenProto) -> Result<()> {
        self.port.0.lock().start(token).map(drop)
    }

    /// Ends a container, if it is running. The next heartbeat reports it.
    pub fn exit(&self, container: &ContainerIdProto, code: i32) {
        self.port.0.lock().end(container, code);
    }

    /// Loses a container, which no heartbeat then mentions.
    pub fn forget(&self, container: &ContainerIdProto) {
        self.port.0.lock().running.retain(|running| !same_container(running, container));
    }

    /// The masters that have been started since this was last called.
    pub fn take_launches(&self) -> Vec<Launch> {
        mem::take(&mut self.port.0.lock().launches)
    }

    fn status(&self, containers_statuses: Vec<ContainerStatusProto>) -> NodeStatusProto {
        NodeStatusProto {
            node_id: Some(self.id.clone()),
            response_id: Some(self.response_id),
            containers_statuses,
            node_health_status: Some(NodeHealthStatusProto {
                is_node_healthy: Some(self.is_healthy),
                health_report: Some(if self.is_healthy { "" } else { "a disk is full" }.into()),
                last_health_report_time: Some(0),
            }),
            ..Default::default()
        }
    }
}
