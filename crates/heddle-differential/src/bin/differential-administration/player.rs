//! Taking a sequence's steps against one ResourceManager, and putting what it says into words.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use heddle_differential::fake::resource;
use heddle_ipc::{Client, ClientError};
use heddle_yarn_proto::*;

use crate::script::{OPERATOR, Step};
use crate::site::{ADMIN, CLIENT, Site, TRACKER};

const DONE: &str = "done";
const REFUSED: &str = "refused";
/// Nothing connects to it, since no container is started.
const NODE_PORT: i32 = 1;

pub(crate) struct Player {
    site: Site,
    client: Client,
    tracker: Client,
    admin: Client,
    /// The next heartbeat of each NodeManager that is running.
    running: BTreeMap<&'static str, NodeHeartbeatRequestProto>,
}

impl Player {
    pub(crate) async fn connect(site: Site) -> Result<Self> {
        Ok(Self {
            client: site.connect(CLIENT, OPERATOR).await?,
            tracker: site.connect(TRACKER, OPERATOR).await?,
            admin: site.connect(ADMIN, OPERATOR).await?,
            running: BTreeMap::new(),
            site,
        })
    }

    /// The answer. Each ResourceManager words a refusal in its own way, so only the fact counts.
    /// Stock refuses a user's name by closing the connection.
    pub(crate) async fn take(&mut self, step: &Step) -> Result<String> {
        match self.act(step).await {
            Err(error) if error.is::<ClientError>() => Ok(REFUSED.into()),
            answer => answer,
        }
    }

    async fn act(&mut self, step: &Step) -> Result<String> {
        let () = match *step {
            Step::Register(host) => return self.register(host).await,
            Step::Submit { user, queue, name, priority } => {
                return self.submit(user, queue, name, priority).await;
            }
            Step::GetGroups(user) => {
                let request = GetGroupsForUserRequestProto { user: user.into() };
                let reply: GetGroupsForUserResponseProto =
                    self.admin.call("getGroupsForUser", &request).await?;
                return Ok(format!("{:?}", reply.groups));
            }
            Step::Unregister(host) if self.running.remove(host).is_some() => {
                let request = UnRegisterNodeManagerRequestProto { node_id: node(host, NODE_PORT) };
                self.tracker.call("unRegisterNodeManager", &request).await?
            }
            Step::Unregister(_) => {}
            Step::RefreshNodes { ref include, ref exclude, graceful } => {
                self.site.write_lists(include, exclude)?;
                let mut request = RefreshNodesRequestProto::default();
                request.set_decommission_type(match graceful {
                    true => DecommissionTypeProto::Graceful,
                    false => DecommissionTypeProto::Normal,
                });
                self.admin.call("refreshNodes", &request).await?
            }
            Step::RefreshMappings(ref keys) => {
                self.site.write_queues(keys)?;
                self.admin.call("refreshQueues", &()).await?
            }
            Step::RefreshMaxPriority(most) => {
                self.site.set("yarn.cluster.max-application-priority", &most.to_string())?;
                self.admin.call("refreshClusterMaxPriority", &()).await?
            }
            Step::RefreshAdmins(acl) => {
                self.site.set("yarn.admin.acl", acl)?;
                self.admin.call("refreshAdminAcls", &()).await?
            }
            Step::Administer { by } => {
                self.site.connect(ADMIN, by).await?.call("refreshAdminAcls", &()).await?
            }
            Step::AddLabel { name, exclusive } => {
                let label =
                    NodeLabelProto { name: Some(name.into()), is_exclusive: Some(exclusive) };
                let request = AddToClusterNodeLabelsRequestProto {
                    node_labels: vec![label],
                    ..Default::default()
                };
                self.admin.call("addToClusterNodeLabels", &request).await?
            }
            Step::RemoveLabel(name) => {
                let request =
                    RemoveFromClusterNodeLabelsRequestProto { node_labels: vec![name.into()] };
                self.admin.call("removeFromClusterNodeLabels", &request).await?
            }
            Step::SetLabel { host, label } => {
                let node_labels = Vec::from_iter((!label.is_empty()).then(|| label.into()));
                let request = ReplaceLabelsOnNodeRequestProto {
                    node_to_labels: vec![NodeIdToLabelsProto {
                        node_id: node(host, 0),
                        node_labels,
                    }],
                    ..Default::default()
                };
                self.admin.call("replaceLabelsOnNodes", &request).await?
            }
        };
        Ok(DONE.into())
    }

    async fn register(&mut self, host: &'static str) -> Result<String> {
        let node_status = Some(NodeStatusProto {
            node_id: node(host, NODE_PORT),
            response_id: Some(0),
            node_health_status: Some(NodeHealthStatusProto {
                is_node_healthy: Some(true),
                ..Default::default()
            }),
            ..Default::default()
        });
        let request = RegisterNodeManagerRequestProto {
            node_id: node(host, NODE_PORT),
            http_port: Some(NODE_PORT),
            resource: Some(resource(8192, 8)),
            node_status: node_status.clone(),
            ..Default::default()
        };
        let reply: RegisterNodeManagerResponseProto =
            self.tracker.call("registerNodeManager", &request).await?;
        self.running.remove(host);
        let action = reply.node_action();
        if action == NodeActionProto::Normal {
            let heartbeat = NodeHeartbeatRequestProto {
                node_status,
                last_known_container_token_master_key: reply.container_token_master_key,
                last_known_nm_token_master_key: reply.nm_token_master_key,
                ..Default::default()
            };
            self.running.insert(host, heartbeat);
        }
        Ok(format!("{action:?}"))
    }

    /// Each running NodeManager reports once, and does as it is told.
    pub(crate) async fn heartbeats(&mut self) -> Result<()> {
        for (host, mut heartbeat) in std::mem::take(&mut self.running) {
            let reply: NodeHeartbeatResponseProto =
                self.tracker.call("nodeHeartbeat", &heartbeat).await?;
            match reply.node_action() {
                NodeActionProto::Normal => {
                    heartbeat.node_status.get_or_insert_default().response_id = reply.response_id;
                    self.running.insert(host, heartbeat);
                }
                NodeActionProto::Resync => drop(self.register(host).await?),
                NodeActionProto::Shutdown => {}
            }
        }
        Ok(())
    }

    /// Every node's state, the label of each that runs, and which NodeManagers were left running.
    pub(crate) async fn nodes(&self) -> Result<String> {
        use NodeStateProto::*;
        let states = [NsRunning, NsDecommissioning, NsDecommissioned, NsShutdown, NsLost];
        let request = GetClusterNodesRequestProto { node_states: states.map(Into::into).into() };
        let reply: GetClusterNodesResponseProto =
            self.client.call("getClusterNodes", &request).await?;
        let nodes = BTreeSet::from_iter(reply.node_reports.iter().map(|report| {
            let (host, state) = (report.node_id.clone().unwrap_or_default(), report.node_state());
            let label = if state == NsRunning { report.node_labels.concat() } else { "".into() };
            format!("{}={state:?}({label})", host.host())
        }));
        Ok(format!("{nodes:?}, with {:?} running", self.running.keys()))
    }

    /// The owner, queue and priority that an application gets. It is killed at once.
    async fn submit(&self, user: &str, queue: &str, name: &str, priority: i32) -> Result<String> {
        let client = self.site.connect(CLIENT, user).await?;
        let new: GetNewApplicationResponseProto = client.call("getNewApplication", &()).await?;
        let application_id = new.application_id;
        let application_submission_context = Some(ApplicationSubmissionContextProto {
            application_id,
            application_name: Some(name.into()),
            queue: Some(queue.into()),
            priority: Some(PriorityProto { priority: Some(priority) }),
            unmanaged_am: Some(true),
            am_container_spec: Some(ContainerLaunchContextProto::default()),
            ..Default::default()
        });
        let request = SubmitApplicationRequestProto { application_submission_context };
        let () = client.call("submitApplication", &request).await?;
        loop {
            use YarnApplicationStateProto::{Failed, New, NewSaving, Submitted};
            let request = GetApplicationReportRequestProto { application_id };
            let reply: GetApplicationReportResponseProto =
                client.call("getApplicationReport", &request).await?;
            let report = reply.application_report.context("there is no report")?;
            match report.yarn_application_state() {
                New | NewSaving | Submitted => continue,
                // `YarnClient` makes an exception of this.
                Failed => return Ok(REFUSED.into()),
                _ => {}
            }
            let request = KillApplicationRequestProto { application_id, diagnostics: None };
            let () = client.call("forceKillApplication", &request).await?;
            let priority = report.priority.unwrap_or_default().priority();
            return Ok(format!("{} in {} at {priority}", report.user(), report.queue()));
        }
    }
}

fn node(host: &str, port: i32) -> Option<NodeIdProto> {
    Some(NodeIdProto { host: Some(host.into()), port: Some(port) })
}
