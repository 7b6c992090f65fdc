use std::mem;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use heddle_ipc::{Auth, Call, Client, Credentials, Exception, Handler, Login, Token};
use heddle_yarn_proto::*;
use hmac::{Hmac, Mac};
use parking_lot::Mutex;
use prost::Message;
use sha1::Sha1;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const TRACKER: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";
const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
const YARN_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
const EXIT_KILLED_BY_RESOURCE_MANAGER: i32 = -106;

/// An application master that the ResourceManager has started on a node.
pub struct Launch {
    pub container: ContainerIdProto,
    /// The token with which it calls the ResourceManager.
    pub token: Token,
}

/// A registered NodeManager. It checks tokens as a real one does, and heartbeats only when told.
pub struct NodeManager {
    id: NodeIdProto,
    tracker: Client,
    response_id: i32,
    port: Arc<ContainerPort>,
    _server: AbortOnDropHandle<()>,
}

struct ContainerPort(Mutex<State>);

#[derive(Default)]
struct State {
    address: String,
    rm_identifier: i64,
    container_key: MasterKeyProto,
    node_key: MasterKeyProto,
    running: Vec<ContainerIdProto>,
    /// With their exit codes, until a heartbeat has reported them.
    ended: Vec<(ContainerIdProto, i32)>,
    launches: Vec<Launch>,
}

impl NodeManager {
    /// Registers under the address of `listener`, where it then accepts containers.
    pub async fn register(
        tracker_address: &str,
        listener: TcpListener,
        capacity: ResourceProto,
    ) -> Result<Self> {
        let address = listener.local_addr()?;
        let id =
            NodeIdProto { host: Some(address.ip().to_string()), port: Some(address.port().into()) };
        let tracker = Client::connect(tracker_address, TRACKER, Login::User("yarn".into())).await?;
        let request = RegisterNodeManagerRequestProto {
            node_id: Some(id.clone()),
            http_port: id.port,
            resource: Some(capacity),
            nm_version: Some("3.4.2".into()),
            node_status: Some(healthy(&id, 0, Vec::new())),
            ..Default::default()
        };
        let reply: RegisterNodeManagerResponseProto =
            tracker.call("registerNodeManager", &request).await?;
        let action = reply.node_action();
        ensure!(action == NodeActionProto::Normal, "{action:?}: {}", reply.diagnostics_message());

        let port = Arc::new(ContainerPort(Mutex::new(State {
            address: address.to_string(),
            rm_identifier: reply.rm_identifier(),
            container_key: reply.container_token_master_key.unwrap_or_default(),
            node_key: reply.nm_token_master_key.unwrap_or_default(),
            ..State::default()
        })));
        let (_, always_ready) = watch::channel(true);
        let server = tokio::spawn(heddle_ipc::serve(listener, port.clone(), always_ready));
        Ok(Self { id, tracker, response_id: 0, port, _server: AbortOnDropHandle::new(server) })
    }

    pub fn id(&self) -> &NodeIdProto {
        &self.id
    }

    /// Reports the containers, and ends those that the reply says to.
    pub async fn heartbeat(&mut self) -> Result<()> {
        let request = {
            let mut state = self.port.0.lock();
            NodeHeartbeatRequestProto {
                node_status: Some(healthy(&self.id, self.response_id, state.report())),
                last_known_container_token_master_key: Some(state.container_key.clone()),
                last_known_nm_token_master_key: Some(state.node_key.clone()),
                ..Default::default()
            }
        };
        let reply: NodeHeartbeatResponseProto =
            self.tracker.call("nodeHeartbeat", &request).await?;
        let action = reply.node_action();
        ensure!(action == NodeActionProto::Normal, "{action:?}: {}", reply.diagnostics_message());
        self.response_id = reply.response_id();
        for container in &reply.containers_to_cleanup {
            self.exit(container, EXIT_KILLED_BY_RESOURCE_MANAGER);
        }
        Ok(())
    }

    pub async fn unregister(self) -> Result<()> {
        let request = UnRegisterNodeManagerRequestProto { node_id: Some(self.id.clone()) };
        let UnRegisterNodeManagerResponseProto {} =
            self.tracker.call("unRegisterNodeManager", &request).await?;
        Ok(())
    }

    /// Starts a task, if its container token is good for this node.
    pub fn start(&self, token: &TokenProto) -> Result<()> {
        self.port.0.lock().start(token).map(drop)
    }

    /// Ends a container, if it is running. The next heartbeat reports it.
    pub fn exit(&self, container: &ContainerIdProto, code: i32) {
        self.port.0.lock().end(container, code);
    }

    /// The masters that have been started since this was last called.
    pub fn take_launches(&self) -> Vec<Launch> {
        mem::take(&mut self.port.0.lock().launches)
    }
}

fn healthy(
    id: &NodeIdProto,
    response_id: i32,
    containers_statuses: Vec<ContainerStatusProto>,
) -> NodeStatusProto {
    NodeStatusProto {
        node_id: Some(id.clone()),
        response_id: Some(response_id),
        containers_statuses,
        node_health_status: Some(NodeHealthStatusProto {
            is_node_healthy: Some(true),
            health_report: Some(String::new()),
            last_health_report_time: Some(0),
        }),
        ..Default::default()
    }
}

fn sign(key: &MasterKeyProto, identifier: &[u8]) -> Bytes {
    let mac = Hmac::<Sha1>::new_from_slice(key.bytes()).expect("HMAC takes any key");
    Bytes::copy_from_slice(&mac.chain_update(identifier).finalize().into_bytes())
}

/// Stock writes a container's application twice in some places and once in others.
fn same_container(a: &ContainerIdProto, b: &ContainerIdProto) -> bool {
    (a.app_attempt_id, a.id) == (b.app_attempt_id, b.id)
}

impl State {
    fn report(&mut self) -> Vec<ContainerStatusProto> {
        let status = |id, state: ContainerStateProto, exit_status| ContainerStatusProto {
            container_id: Some(id),
            state: Some(state.into()),
            exit_status,
            ..Default::default()
        };
        let running =
            self.running.iter().map(|&id| status(id, ContainerStateProto::CRunning, None));
        let ended = self.ended.drain(..);
        running
            .chain(ended.map(|(id, code)| status(id, ContainerStateProto::CComplete, Some(code))))
            .collect()
    }

    fn start(&mut self, token: &TokenProto) -> Result<ContainerIdProto> {
        let claims = ContainerTokenIdentifierProto::decode(token.identifier.clone())?;
        ensure!(
            claims.master_key_id() == self.container_key.key_id()
                && token.password == sign(&self.container_key, &token.identifier),
            "a container token is not signed with this node's key"
        );
        ensure!(claims.nm_host_addr() == self.address, "a container token names another node");
        ensure!(claims.rm_identifier() == self.rm_identifier, "a container token names another RM");
        let id = claims.container_id.unwrap_or_default();
        self.running.push(id);
        Ok(id)
    }

    fn end(&mut self, container: &ContainerIdProto, code: i32) {
        let ended = self.running.extract_if(.., |running| same_container(running, container));
        self.ended.extend(ended.map(|id| (id, code)));
    }

    fn start_masters(&mut self, body: Bytes) -> Result<Vec<u8>> {
        let mut reply = StartContainersResponseProto::default();
        for request in StartContainersRequestProto::decode(body)?.start_container_request {
            let container = self.start(&request.container_token.unwrap_or_default())?;
            let context = request.container_launch_context.unwrap_or_default();
            let credentials = Credentials::decode(context.tokens())?;
            let token = credentials.tokens().find(|(_, token)| token.kind == "YARN_AM_RM_TOKEN");
            self.launches
                .extend(token.map(|(_, token)| Launch { container, token: token.clone() }));
            reply.succeeded_requests.push(container);
        }
        Ok(reply.encode_to_vec())
    }

    fn stop_masters(&mut self, body: Bytes) -> Result<Vec<u8>> {
        let succeeded_requests = StopContainersRequestProto::decode(body)?.container_id;
        for container in &succeeded_requests {
            self.end(container, EXIT_KILLED_BY_RESOURCE_MANAGER);
        }
        let reply = StopContainersResponseProto { succeeded_requests, failed_requests: Vec::new() };
        Ok(reply.encode_to_vec())
    }
}

impl Handler for ContainerPort {
    fn auth(&self) -> Auth {
        Auth::Token
    }

    async fn password(&self, identifier: Bytes) -> Result<Bytes, Exception> {
        let key = &self.0.lock().node_key;
        match NmTokenIdentifierProto::decode(identifier.clone()) {
            Ok(claims) if claims.key_id() == key.key_id() => Ok(sign(key, &identifier)),
            _ => Err(Exception::new(INVALID_TOKEN, "not an NMToken of the current key")),
        }
    }

    async fn call(&self, call: Call) -> Result<Bytes, Exception> {
        let reply = match call.method.as_str() {
            "startContainers" => self.0.lock().start_masters(call.body),
            "stopContainers" => self.0.lock().stop_masters(call.body),
            other => return Err(Exception::no_such_method(&call.protocol, other)),
        };
        reply.map(Bytes::from).map_err(|error| Exception::new(YARN_EXCEPTION, error.to_string()))
    }
}
