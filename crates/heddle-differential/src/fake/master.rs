use std::collections::BTreeMap;

use heddle_ipc::{Client, ClientError, Login, Token};
use heddle_yarn_proto::*;

const PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";

/// A registered application master, which keeps count of what it holds and what it awaits.
pub struct Master {
    scheduler: Client,
    token: Token,
    /// Whether the scheduler says that it counts vcores.
    counts_vcores: bool,
    last_reply: AllocateResponseProto,
    /// Oldest first.
    tasks: Vec<ContainerProto>,
    /// By priority.
    awaited: BTreeMap<i32, i32>,
    /// The exit status of each task that it has heard the end of.
    pub exits: Vec<i32>,
    pub node_updates: Vec<NodeReportProto>,
}

impl Master {
    pub async fn register(scheduler_address: &str, token: Token) -> Result<Self, ClientError> {
        let scheduler =
            Client::connect(scheduler_address, PROTOCOL, Login::Token(token.clone())).await?;
        let request = RegisterApplicationMasterRequestProto {
            host: Some("localhost".into()),
            rpc_port: Some(-1),
            ..Default::default()
        };
        let reply: RegisterApplicationMasterResponseProto =
            scheduler.call("registerApplicationMaster", &request).await?;
        let counts_vcores =
            reply.scheduler_resource_types().any(|kind| kind == SchedulerResourceTypes::Cpu);
        let mut tasks = reply.containers_from_previous_attempts;
        tasks.sort_by_key(|task| number(task.id));
        let (last_reply, awaited, exits, node_updates) = Default::default();
        Ok(Self {
            scheduler,
            token,
            counts_vcores,
            last_reply,
            tasks,
            awaited,
            exits,
            node_updates,
        })
    }

    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Makes one allocate call, and returns the containers that it grants.
    pub async fn allocate(
        &mut self,
        request: AllocateRequestProto,
    ) -> Result<&[ContainerProto], ClientError> {
        let response_id = Some(self.last_reply.response_id());
        let request = AllocateRequestProto { response_id, ..request };
        self.last_reply = self.scheduler.call("allocate", &request).await?;

        let priority = |priority: Option<PriorityProto>| priority.unwrap_or_default().priority();
        for ask in request.ask.iter().filter(|ask| ask.resource_name() == "*") {
            self.awaited.insert(priority(ask.priority), ask.num_containers());
        }
        let granted = &mut self.last_reply.allocated_containers;
        granted.sort_by_key(|container| number(container.id));
        for container in &*granted {
            *self.awaited.entry(priority(container.priority)).or_default() -= 1;
            self.tasks.push(container.clone());
        }
        for status in &self.last_reply.completed_container_statuses {
            let ended =
                self.tasks.extract_if(.., |task| number(task.id) == number(status.container_id));
            self.exits.extend(ended.map(|_| status.exit_status()));
        }
        self.node_updates.extend(self.last_reply.updated_nodes.iter().cloned());
        Ok(&self.last_reply.allocated_containers)
    }

    /// Reports success. Until this returns true, it has to be called again.
    pub async fn unregister(&self) -> Result<bool, ClientError> {
        let request = FinishApplicationMasterRequestProto {
            final_application_status: Some(FinalApplicationStatusProto::AppSucceeded.into()),
            ..Default::default()
        };
        let reply: FinishApplicationMasterResponseProto =
            self.scheduler.call("finishApplicationMaster", &request).await?;
        Ok(reply.is_unregistered())
    }

    pub fn tasks(&self) -> &[ContainerProto] {
        &self.tasks
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited.values().any(|&count| count > 0)
    }

    pub fn counts_vcores(&self) -> bool {
        self.counts_vcores
    }

    pub fn last_reply(&self) -> &AllocateResponseProto {
        &self.last_reply
    }
}

/// A container's attempt, and its number in that.
fn number(container: Option<ContainerIdProto>) -> (i32, i64) {
    let container = container.unwrap_or_default();
    (container.app_attempt_id.unwrap_or_default().attempt_id(), container.id())
}
