//! A NodeManager that does only what a test tells it to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use heddle_harness::eventually;
use heddle_ipc::{Auth, Call, Exception, Handler};
use hmac::{Hmac, Mac};
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Site, TRACKER, pb, size, user};

/// What its container port knows.
#[derive(Default)]
pub(crate) struct Received {
    /// The current key of each kind, and the one before.
    pub node_keys: VecDeque<pb::MasterKeyProto>,
    pub container_keys: VecDeque<pb::MasterKeyProto>,
    pub starts: Vec<pb::StartContainerRequestProto>,
    /// The message with which it refuses every start.
    pub refusal: Option<String>,
}

pub(crate) struct Manager {
    pub registration: pb::RegisterNodeManagerRequestProto,
    pub rm_identifier: i64,
    pub response_id: i32,
    pub containers: Vec<pb::ContainerStatusProto>,
    port: Arc<Port>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Port(Mutex<Received>);

fn signature(keys: &VecDeque<pb::MasterKeyProto>, id: i32, identifier: &[u8]) -> Option<Bytes> {
    let key = keys.iter().find(|key| key.key_id() == id)?;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(key.bytes()).unwrap().chain_update(identifier);
    Some(mac.finalize().into_bytes().to_vec().into())
}

impl Handler for Port {
    type Session = ();

    fn auth(&self) -> Auth {
        Auth::Token
    }

    async fn password(&self, identifier: Bytes) -> Result<Bytes, Exception> {
        let key_id = pb::NmTokenIdentifierProto::decode(&*identifier).unwrap().key_id();
        let signed = signature(&self.0.lock().unwrap().node_keys, key_id, &identifier);
        signed.ok_or_else(|| Exception::new("InvalidToken", "unknown key"))
    }

    async fn call(&self, call: Call, (): &()) -> Result<Bytes, Exception> {
        let request = pb::StartContainersRequestProto::decode(call.body).unwrap();
        let mut received = self.0.lock().unwrap();
        received.starts.extend(request.start_container_request);
        let failure = received.refusal.clone().map(|message| pb::ContainerExceptionMapProto {
            exception: Some(pb::SerializedExceptionProto {
                message: Some(message),
                ..Default::default()
            }),
            ..Default::default()
        });
        let failed_requests = Vec::from_iter(failure);
        Ok(pb::StartContainersResponseProto { failed_requests, ..Default::default() }
            .encode_to_vec()
            .into())
    }
}

impl Manager {
    /// Its host is spelt in mixed case, which its tokens must keep.
    pub(crate) async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let node_id = pb::NodeIdProto {
            host: Some("LocalHost".into()),
            port: Some(listener.local_addr().unwrap().port().into()),
        };
        let port = Arc::<Port>::default();
        let server = tokio::spawn({
            let port = port.clone();
            async move {
                let (_ready, readiness) = tokio::sync::watch::channel(true);
                heddle_ipc::serve(listener, port, readiness).await;
            }
        });
        Self {
            registration: pb::RegisterNodeManagerRequestProto {
                node_id: Some(node_id),
                http_port: Some(8042),
                resource: size(8192),
                ..Default::default()
            },
            rm_identifier: 0,
            response_id: 0,
            containers: Vec::new(),
            port,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub(crate) async fn join(site: &Site) -> Self {
        let mut manager = Self::new().await;
        let reply = manager.register(site).await;
        assert_eq!(reply.node_action(), pb::NodeActionProto::Normal, "{reply:?}");
        manager
    }

    pub(crate) fn received(&self) -> std::sync::MutexGuard<'_, Received> {
        self.port.0.lock().unwrap()
    }

    pub(crate) fn address(&self) -> String {
        let id = self.registration.node_id.as_ref().unwrap();
        format!("{}:{}", id.host(), id.port())
    }

    pub(crate) async fn register(&mut self, site: &Site) -> pb::RegisterNodeManagerResponseProto {
        let recovered = self.containers.iter().map(|it| pb::NmContainerStatusProto {
            container_id: it.container_id,
            container_state: it.state,
            container_exit_status: it.exit_status,
            resource: it.capability.clone(),
            ..Default::default()
        });
        self.registration.container_statuses = recovered.collect();
        let reply = site.call((TRACKER, user("yarn")), "registerNodeManager", &self.registration);
        let reply = reply.await.unwrap();
        self.take_welcome(reply)
    }

    pub(crate) fn take_welcome(
        &mut self,
        reply: pb::RegisterNodeManagerResponseProto,
    ) -> pb::RegisterNodeManagerResponseProto {
        (self.rm_identifier, self.response_id) = (reply.rm_identifier(), 0);
        self.learn(&reply.nm_token_master_key, &reply.container_token_master_key);
        reply
    }

    /// A heartbeat whose reply never arrives, as far as the NodeManager knows.
    pub(crate) async fn beat_unheard(&self, site: &Site) -> pb::NodeHeartbeatResponseProto {
        site.call((TRACKER, user("yarn")), "nodeHeartbeat", &self.heartbeat()).await.unwrap()
    }

    pub(crate) fn heartbeat(&self) -> pb::NodeHeartbeatRequestProto {
        let received = self.received();
        pb::NodeHeartbeatRequestProto {
            node_status: Some(pb::NodeStatusProto {
                node_id: self.registration.node_id.clone(),
                response_id: Some(self.response_id),
                containers_statuses: self.containers.clone(),
                ..Default::default()
            }),
            last_known_nm_token_master_key: received.node_keys.front().cloned(),
            last_known_container_token_master_key: received.container_keys.front().cloned(),
            ..Default::default()
        }
    }

    pub(crate) async fn beat(&mut self, site: &Site) -> pb::NodeHeartbeatResponseProto {
        let reply = self.beat_unheard(site).await;
        self.response_id = reply.response_id();
        self.learn(&reply.nm_token_master_key, &reply.container_token_master_key);
        let forgotten = &reply.containers_to_be_removed_from_nm;
        self.containers.retain(|it| !forgotten.contains(&it.container_id.unwrap()));
        reply
    }

    fn learn(&self, node: &Option<pb::MasterKeyProto>, container: &Option<pb::MasterKeyProto>) {
        let received = &mut *self.received();
        for (keys, key) in
            [(&mut received.node_keys, node), (&mut received.container_keys, container)]
        {
            key.iter().for_each(|key| keys.push_front(key.clone()));
            keys.truncate(2);
        }
    }

    /// Checks a container token as a NodeManager does, and runs the container.
    pub(crate) fn run(
        &mut self,
        token: &Option<pb::TokenProto>,
    ) -> pb::ContainerTokenIdentifierProto {
        let token = token.as_ref().unwrap();
        let claims = pb::ContainerTokenIdentifierProto::decode(&*token.identifier).unwrap();
        let signed =
            signature(&self.received().container_keys, claims.master_key_id(), &token.identifier);
        assert_eq!(signed.as_ref(), Some(&token.password));
        assert_eq!(
            (claims.rm_identifier(), claims.nm_host_addr()),
            (self.rm_identifier, &*self.address())
        );
        self.containers.push(pb::ContainerStatusProto {
            container_id: claims.container_id,
            capability: claims.resource.clone(),
            state: Some(pb::ContainerStateProto::CRunning.into()),
            ..Default::default()
        });
        claims
    }

    pub(crate) fn exit(&mut self, id: Option<pb::ContainerIdProto>, status: i32) {
        let container = self.containers.iter_mut().find(|it| it.container_id == id).unwrap();
        container.set_state(pb::ContainerStateProto::CComplete);
        container.exit_status = Some(status);
    }

    /// Sends heartbeats until it is asked to start the AM of this attempt.
    pub(crate) async fn await_start(
        &mut self,
        site: &Site,
        attempt: i32,
    ) -> pb::StartContainerRequestProto {
        let is_wanted = |start: &&pb::StartContainerRequestProto| {
            let identifier = &*start.container_token.as_ref().unwrap().identifier;
            let claims = pb::ContainerTokenIdentifierProto::decode(identifier).unwrap();
            claims.container_id.unwrap().app_attempt_id.unwrap().attempt_id() == attempt
        };
        eventually("an AM's start", async || {
            self.beat(site).await;
            self.received().starts.iter().find(is_wanted).cloned()
        })
        .await
    }
}
