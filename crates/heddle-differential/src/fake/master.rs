use std::collections::BTreeMap;

use heddle_ipc::{Client, ClientError, Login, Token};
use heddle_yarn_proto::*;

const PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";

/// A registered application master, which keeps count of what it holds and what it awaits.
pub struct Master {
    scheduler: Client,
    /// Whether the scheduler says that it counts vcores.
    counts_vcores: bool,
    last_reply: AllocateResponseProto,
    /// Oldest first.
    tasks: Vec<ContainerProto>,
    /// By priority.
    awaited: BTreeMap<i32, i32>,
}

impl Master {
    pub async fn register(scheduler_address: &str, token: Token) -> Result<Self, ClientError> {
        let scheduler = Client::connect(scheduler_address, PROTOCOL, Login::Token(token)).await?;
        let request = RegisterApplicationMasterRequestProto {
            host: Some("localhost".into()),
            rpc_port: Some(-1),
            ..Default::default()
        };
        let reply: RegisterApplicationMasterResponseProto =
            scheduler.call("registerApplicationMaster", &request).await?;
        let counts_vcores =
            reply.scheduler_resource_types().any(|kind| kind == SchedulerResourceTypes::Cpu);
        let (last_reply, tasks, awaited) = Default::default();
        Ok(Self { scheduler, counts_vcores, last_reply, tasks, awaited })
    }

    /// Makes one allocate call, and returns the containers that it grants.
    pub async fn allocate(
        &mut self,
        ask: Vec<ResourceRequestProto>,
        release: Vec<ContainerIdProto>,
    ) -> Result<&[ContainerProto], ClientError> {
        let response_id = Some(self.last_reply.response_id());
        let request = AllocateRequestProto { ask, release, response_id, ..Default::default() };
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
            self.tasks.retain(|task| number(task.id) != number(status.container_id));
        }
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

fn number(container: Option<ContainerIdProto>) -> i64 {
    container.unwrap_or_default().id()
}
