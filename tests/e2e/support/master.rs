use std::mem::take;

use heddle_client::Client;
use heddle_client::proto::{
    AllocateRequest, AllocateResponse, Ask, Container, ContainerExit, FinalStatus,
    FinishMasterRequest, Launch, LaunchSpec, MasterSpec, NodeUpdate, Outlook,
    RegisterMasterRequest, RegisterMasterResponse, SubmitRequest,
};
use heddle_harness::{eventually, until};

use super::{Rig, gigabytes};

/// A command that runs until it is killed.
pub(crate) const IDLE: &[&str] = &["sleep", "600"];
const WAIT_MS: u32 = 200;

pub(crate) fn launch(argv: &[&str]) -> Option<LaunchSpec> {
    Some(LaunchSpec { argv: argv.iter().map(|&word| word.into()).collect(), ..Default::default() })
}

pub(crate) fn ask(priority: i32, count: u32, gb: u64, label: Option<&str>) -> Ask {
    Ask { priority, count, size: gigabytes(gb), label: label.map(Into::into), ..Ask::default() }
}

/// An AM's container of 1 GB that does nothing, so that a test can speak for it.
pub(crate) fn hosted(label: Option<&str>) -> MasterSpec {
    let (size, label) = (gigabytes(1), label.map(Into::into));
    MasterSpec { size, label, launch: launch(IDLE), ..Default::default() }
}

impl Rig {
    /// Returns the application's id.
    pub(crate) async fn submit(&self, submission: SubmitRequest) -> String {
        let id = self.api.new_application(Default::default()).await.unwrap().application_id;
        let (application_id, user) = (id.clone(), "ann".into());
        self.api.submit(SubmitRequest { application_id, user, ..submission }).await.unwrap();
        id
    }
}

/// An AM that a test drives through the API. It keeps all the news that it has had.
pub(crate) struct Master {
    api: Client,
    pub id: String,
    pub welcome: RegisterMasterResponse,
    /// The next call.
    pub next: AllocateRequest,
    pub granted: Vec<Container>,
    pub exited: Vec<ContainerExit>,
    pub node_updates: Vec<NodeUpdate>,
}

impl Master {
    /// With no container of its own, in the default queue.
    pub(crate) async fn unmanaged(rig: &Rig) -> Self {
        Self::register(rig, SubmitRequest::default()).await
    }

    pub(crate) async fn register(rig: &Rig, submission: SubmitRequest) -> Self {
        let is_unmanaged = submission.master.is_none();
        let id = rig.submit(submission).await;
        let placed = rig.await_app(&id, "the AM's container", |report| {
            is_unmanaged || !report.containers.is_empty()
        });
        let attempt_id = placed.await.application.unwrap().attempt_id;
        let request =
            RegisterMasterRequest { attempt_id: attempt_id.clone(), ..Default::default() };
        let welcome = rig.api.register_master(request).await.unwrap();
        let response_id = welcome.response_id;
        Self {
            api: rig.api.clone(),
            id,
            welcome,
            next: AllocateRequest {
                attempt_id,
                response_id,
                wait_ms: WAIT_MS,
                ..Default::default()
            },
            granted: Vec::new(),
            exited: Vec::new(),
            node_updates: Vec::new(),
        }
    }

    /// Starts a container with the next call.
    pub(crate) fn launch(&mut self, container: &Container, argv: &[&str]) {
        self.next.launches.push(Launch { container_id: container.id.clone(), spec: launch(argv) });
    }

    pub(crate) async fn allocate(&mut self) -> AllocateResponse {
        let call = take(&mut self.next);
        let reply = self.api.allocate(call.clone()).await.unwrap();
        self.next.attempt_id = call.attempt_id;
        (self.next.response_id, self.next.wait_ms) = (reply.response_id, WAIT_MS);
        self.granted.extend(reply.granted.clone());
        self.exited.extend(reply.exited.clone());
        self.node_updates.extend(reply.node_updates.clone());
        reply
    }

    pub(crate) async fn outlook(&mut self) -> Outlook {
        self.allocate().await.outlook.unwrap()
    }

    /// Asks, and waits until it has been granted all.
    pub(crate) async fn obtain(&mut self, ask: Ask) -> Vec<Container> {
        let (before, count) = (self.granted.len(), ask.count as usize);
        self.next.asks.push(ask);
        until("the containers that were asked for", async || {
            self.allocate().await;
            self.granted.len() >= before + count
        })
        .await;
        self.granted[before..].to_vec()
    }

    /// Asks, and starts `argv` in each container.
    pub(crate) async fn run(&mut self, ask: Ask, argv: &[&str]) -> Vec<Container> {
        let containers = self.obtain(ask).await;
        containers.iter().for_each(|container| self.launch(container, argv));
        self.allocate().await;
        containers
    }

    /// Waits to be told how a container ended.
    pub(crate) async fn exit_status(&mut self, container: &Container) -> i32 {
        eventually("a container to end", async || {
            self.allocate().await;
            self.exited.iter().find(|exit| exit.id == container.id).map(|exit| exit.status)
        })
        .await
    }

    pub(crate) async fn finish(self) {
        let (attempt_id, status) = (self.next.attempt_id, FinalStatus::Succeeded.into());
        let request = FinishMasterRequest { attempt_id, status, ..Default::default() };
        self.api.finish_master(request).await.unwrap();
    }
}
