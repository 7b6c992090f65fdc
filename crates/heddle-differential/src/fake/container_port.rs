//! The port on which a NodeManager starts and stops containers.

use anyhow::{Result, ensure};
use bytes::Bytes;
use heddle_ipc::{Auth, Call, Credentials, Exception, Handler, Token};
use heddle_yarn_proto::*;
use hmac::{Hmac, Mac};
use parking_lot::Mutex;
use prost::Message;
use sha1::Sha1;

const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
const YARN_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
pub(super) const EXIT_KILLED_BY_RESOURCE_MANAGER: i32 = -106;

/// An application master that the ResourceManager has started on a node.
pub struct Launch {
    pub container: ContainerIdProto,
    /// The token with which it calls the ResourceManager.
    pub token: Token,
}

pub(super) struct ContainerPort(pub Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    pub address: String,
    pub rm_identifier: i64,
    pub container_key: MasterKeyProto,
    pub node_key: MasterKeyProto,
    pub running: Vec<ContainerIdProto>,
    /// With their exit codes, until a heartbeat has reported them.
    pub ended: Vec<(ContainerIdProto, i32)>,
    /// The applications that have run here, until the order to clean up after them.
    pub apps: Vec<ApplicationIdProto>,
    pub launches: Vec<Launch>,
}

fn sign(key: &MasterKeyProto, identifier: &[u8]) -> Bytes {
    let mac = Hmac::<Sha1>::new_from_slice(key.bytes()).expect("HMAC takes any key");
    Bytes::copy_from_slice(&mac.chain_update(identifier).finalize().into_bytes())
}

/// Stock writes a container's application twice in some places and once in others.
pub(super) fn same_container(a: &ContainerIdProto, b: &ContainerIdProto) -> bool {
    (a.app_attempt_id, a.id) == (b.app_attempt_id, b.id)
}

impl State {
    pub(super) fn report(&mut self) -> Vec<ContainerStatusProto> {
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

    pub(super) fn start(&mut self, token: &TokenProto) -> Result<ContainerIdProto> {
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
        let app = id.app_attempt_id.and_then(|attempt| attempt.application_id);
        self.apps.extend(app.filter(|app| !self.apps.contains(app)));
        Ok(id)
    }

    pub(super) fn end(&mut self, container: &ContainerIdProto, code: i32) {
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
    type Session = ();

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

    async fn call(&self, call: Call, (): &()) -> Result<Bytes, Exception> {
        let reply = match call.method.as_str() {
            "startContainers" => self.0.lock().start_masters(call.body),
            "stopContainers" => self.0.lock().stop_masters(call.body),
            other => return Err(Exception::no_such_method(&call.protocol, other)),
        };
        reply.map(Bytes::from).map_err(|error| Exception::new(YARN_EXCEPTION, error.to_string()))
    }
}
