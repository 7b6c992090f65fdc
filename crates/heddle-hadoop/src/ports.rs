//! Which protocols each port has, and which handler answers each method.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use heddle_core::bounds::quote;
use heddle_core::config::HadoopProtocol;
use heddle_ipc::{Activity, Auth, Call, Exception, Handler, Identity, Protection};
use heddle_rm::Actor;
use parking_lot::Mutex;
use prost::Message;

use crate::delegation;
use crate::door::{Answer, Door};
use crate::exception::{self, Class};
use crate::master::NodeTokens;
use crate::tokens::MasterToken;

pub(crate) const CLIENT: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
const MASTER: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
const TRACKER: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";
const ADMIN: &str = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB";
const HA: &str = "org.apache.hadoop.ha.HAServiceProtocol";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Client,
    Scheduler,
    Tracker,
    Admin,
}

impl Port {
    pub(crate) fn of(self, door: &Arc<Door>) -> Arc<impl Handler + use<>> {
        Arc::new(PortHandler { port: self, door: door.clone() })
    }

    fn protocol(self, name: &str) -> Answer<HadoopProtocol> {
        Ok(match (self, name) {
            (Self::Client, CLIENT) => HadoopProtocol::Client,
            (Self::Scheduler, MASTER) => HadoopProtocol::Master,
            (Self::Tracker, TRACKER) => HadoopProtocol::Tracker,
            (Self::Admin, ADMIN) => HadoopProtocol::Admin,
            (Self::Admin, HA) => HadoopProtocol::Ha,
            _ => {
                return Err(exception::not_supported(format!(
                    "protocol {} on the {self:?} port",
                    quote(name)
                )));
            }
        })
    }
}

struct PortHandler {
    port: Port,
    door: Arc<Door>,
}

/// Decodes the call's body, passes it and `$who` to the method's handler, and encodes the answer.
/// `after` names a step that the request takes first.
macro_rules! route {
    ($door:expr, $call:expr, $who:expr; $($method:literal => $handler:ident $(after $step:ident)?,)*) => {
        match $call.method.as_str() {
            // The future is boxed, or every call would carry the state of the largest handler.
            $($method => {
                let request = body($call)?;
                $(let request = Box::pin($door.$step(request)).await?;)?
                Box::pin($door.$handler($who, request)).await?.encode_to_vec()
            })*
            other => return Err(exception::not_supported(format_args!("method {}", quote(other)))),
        }
    };
}

impl Handler for PortHandler {
    type Session = Mutex<NodeTokens>;

    fn auth(&self) -> Auth {
        match (self.port, self.door.site.secrets.acceptor.clone()) {
            (Port::Scheduler, _) => Auth::Token,
            (_, None) => Auth::Simple,
            (Port::Client, Some(acceptor)) => Auth::TokenOrKerberos(acceptor),
            (Port::Tracker | Port::Admin, Some(acceptor)) => Auth::Kerberos(acceptor),
        }
    }

    fn protection(&self) -> &[Protection] {
        &self.door.site.files.security.protection
    }

    async fn admit(&self, identity: &Identity, peer: SocketAddr, protocol: &str) -> Answer<()> {
        match self.port.protocol(protocol) {
            Ok(protocol) => self.door.admit(identity, peer.ip(), protocol).await,
            // Each of its calls is refused.
            Err(_) => Ok(()),
        }
    }

    fn activity(&self) -> Arc<Activity> {
        self.door.site.activity(self.port).clone()
    }

    async fn password(&self, identifier: Bytes) -> Answer<Bytes> {
        match self.port {
            Port::Scheduler => {
                MasterToken::read(&identifier)?.password(&self.door.service, &identifier).await
            }
            _ => self.door.delegation_password(&identifier).await,
        }
    }

    fn token_holder(&self, identifier: &Bytes) -> Option<String> {
        match self.port {
            Port::Scheduler => Some(MasterToken::read(identifier).ok()?.attempt.to_string()),
            _ => Some(delegation::named_in(identifier).ok()?.owner),
        }
    }

    async fn call(&self, call: Call, node_tokens: &Self::Session) -> Answer<Bytes> {
        let (door, call) = (&self.door, &call);
        if matches!(self.port, Port::Client | Port::Admin) && is_change(&call.method) {
            door.service.check_not_late().map_err(exception::from_error)?;
        }
        let person = &match (self.port, &*call.identity) {
            // An AM's or a NodeManager's own name plays no part once it has been admitted.
            (Port::Scheduler, _)
            | (Port::Tracker, Identity::User { real: None, .. } | Identity::Principal { .. }) => {
                Actor::ANONYMOUS
            }
            (_, identity) => Box::pin(door.person(identity, call.peer.ip())).await?,
        };
        let answer = match self.port.protocol(&call.protocol)? {
            HadoopProtocol::Client => route! { door, call, person;
                "getNewApplication" => new_application,
                "submitApplication" => submit after in_own_units,
                "forceKillApplication" => kill,
                "failApplicationAttempt" => fail_attempt,
                "signalToContainer" => signal,
                "moveApplicationAcrossQueues" => move_application,
                "updateApplicationPriority" => set_priority,
                "updateApplicationTimeouts" => set_timeouts,
                "getApplicationReport" => application,
                "getApplications" => applications,
                "getApplicationAttemptReport" => attempt,
                "getApplicationAttempts" => attempts,
                "getContainerReport" => container,
                "getContainers" => containers,
                "getClusterMetrics" => metrics,
                "getClusterNodes" => nodes,
                "getClusterNodeLabels" => labels,
                "getNodeToLabels" => labels_of_nodes,
                "getLabelsToNodes" => nodes_of_labels,
                "getResourceTypeInfo" => resource_types,
                "getClusterNodeAttributes" => attributes,
                "getNodesToAttributes" => attributes_of_hosts,
                "getAttributesToNodes" => hosts_of_attributes,
                "getQueueInfo" => queue,
                "getQueueUserAcls" => queue_rights,
                "getDelegationToken" => get_token,
                "renewDelegationToken" => renew_token,
                "cancelDelegationToken" => cancel_token,
            },
            HadoopProtocol::Master => route! { door, call, (master(call)?, node_tokens);
                "registerApplicationMaster" => register_master,
                "allocate" => allocate after in_own_units,
                "finishApplicationMaster" => finish_master,
            },
            HadoopProtocol::Tracker => route! { door, call, (&Actor::NODE_MANAGER, call);
                "registerNodeManager" => register_manager after in_own_units,
                "nodeHeartbeat" => heartbeat,
                "unRegisterNodeManager" => unregister_manager,
            },
            HadoopProtocol::Admin => route! { door, call, person;
                "addToClusterNodeLabels" => add_labels,
                "removeFromClusterNodeLabels" => remove_labels,
                "replaceLabelsOnNodes" => replace_labels,
                "refreshQueues" => refresh_queues,
                "refreshNodes" => refresh_nodes,
                "refreshSuperUserGroupsConfiguration" => refresh_proxies,
                "refreshUserToGroupsMappings" => refresh_groups,
                "refreshServiceAcls" => refresh_service_acls,
                "refreshAdminAcls" => refresh_admin_acl,
                "refreshClusterMaxPriority" => refresh_max_priority,
                "getGroupsForUser" => groups,
                "checkForDecommissioningNodes" => draining_nodes,
                "updateNodeResource" => resize_nodes after in_own_units,
                "refreshNodesResources" => refresh_node_sizes,
                "mapAttributesToNodes" => map_attributes,
            },
            HadoopProtocol::Ha => route! { door, call, person;
                "getServiceStatus" => service_status,
                "monitorHealth" => monitor_health,
                "transitionToActive" => become_active,
                "transitionToStandby" => become_standby,
            },
        };
        Ok(answer.into())
    }
}

/// Whether a client's or an administrator's method changes anything that a later call could.
fn is_change(method: &str) -> bool {
    !["get", "check", "monitor"].iter().any(|verb| method.starts_with(verb))
}

fn body<M: Message + Default>(call: &Call) -> Answer<M> {
    M::decode(call.body.clone())
        .map_err(|cause| Class::Yarn.with(format!("malformed {} request: {cause}", call.method)))
}

fn master(call: &Call) -> Answer<MasterToken> {
    match &*call.identity {
        Identity::Token { identifier } => MasterToken::read(identifier),
        Identity::User { .. } | Identity::Principal { .. } => {
            Err(Exception::new(exception::INVALID_TOKEN, "no AM token"))
        }
    }
}
