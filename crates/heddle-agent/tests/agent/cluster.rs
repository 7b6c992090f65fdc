//! A stand-in for the replicas, whose state a test reads and writes.

use std::time::Duration;

use heddle_client::proto::applications_server::{Applications, ApplicationsServer};
use heddle_client::proto::nodes_server::{Nodes, NodesServer};
use heddle_client::proto::query_server::{Query, QueryServer};
use heddle_client::proto::*;
use tokio::sync::watch;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) registrations: Vec<RegisterNodeRequest>,
    pub(crate) heartbeats: usize,
    pub(crate) running: Vec<String>,
    pub(crate) exits: Vec<ContainerExit>,
    pub(crate) health: String,
    pub(crate) left: bool,
    /// Repeated until the container is reported ended, as a test of idempotence.
    pub(crate) starts: Vec<StartOrder>,
    pub(crate) kills: Vec<String>,
    /// Given once, in a reply that is held back for too long.
    pub(crate) late_start: Option<StartOrder>,
    pub(crate) fenced_boot: u64,
    pub(crate) decommissioned: bool,
    pub(crate) leaderless: bool,
    pub(crate) turned_away: usize,
    pub(crate) application: GetApplicationResponse,
    pub(crate) submitted: Option<SubmitRequest>,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) address: String,
    pub(crate) state: watch::Sender<State>,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = incoming.local_addr().unwrap().to_string();
        let cluster = Self { address, state: watch::Sender::default() };
        let server = Server::builder()
            .add_service(NodesServer::new(cluster.clone()))
            .add_service(QueryServer::new(cluster.clone()))
            .add_service(ApplicationsServer::new(cluster.clone()));
        tokio::spawn(server.serve_with_incoming(incoming.with_nodelay(Some(true))));
        cluster
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut State)) {
        self.state.send_modify(edit);
    }

    pub(crate) async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let mut state = self.state.subscribe();
        crate::harness::soon(state.wait_for(holds)).await.unwrap();
    }

    fn check_leader(&self) -> Result<(), Status> {
        if self.state.borrow().leaderless {
            self.edit(|state| state.turned_away += 1);
            return Err(Status::unavailable("no quorum"));
        }
        Ok(())
    }

    async fn register(&self, request: RegisterNodeRequest) -> Result<RegisterNodeResponse, Status> {
        if self.state.borrow().decommissioned {
            return Err(Status::permission_denied("recommission it first"));
        }
        self.edit(|state| state.registrations.push(request));
        Ok(RegisterNodeResponse { heartbeat_interval_ms: 50, ..Default::default() })
    }

    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatResponse, Status> {
        if self.state.borrow().fenced_boot == request.boot_id {
            return Err(Status::aborted("it was declared lost"));
        }
        let mut reply = HeartbeatResponse { heartbeat_interval_ms: 50, ..Default::default() };
        let mut late_start = None;
        self.edit(|state| {
            for exit in request.exited {
                state.starts.retain(|order| order.container.as_ref().unwrap().id != exit.id);
                state.kills.retain(|id| *id != exit.id);
                state.exits.push(exit);
            }
            (state.running, state.health) = (request.running, request.health_report);
            state.heartbeats += 1;
            (reply.start, reply.kill) = (state.starts.clone(), state.kills.clone());
            late_start = state.late_start.take();
        });
        if let Some(order) = late_start {
            tokio::time::sleep(Duration::from_millis(700)).await;
            reply.start.push(order);
        }
        Ok(reply)
    }

    async fn unregister(&self, _: UnregisterNodeRequest) -> Result<UnregisterNodeResponse, Status> {
        self.edit(|state| state.left = true);
        Ok(UnregisterNodeResponse {})
    }

    async fn list_nodes(&self, request: ListNodesRequest) -> Result<ListNodesResponse, Status> {
        let state = self.state.borrow();
        let known = state.registrations.iter().filter(|node| request.targets.contains(&node.node));
        let nodes =
            known.map(|node| Node { attributes: node.attributes.clone(), ..Default::default() });
        Ok(ListNodesResponse { nodes: nodes.collect(), ..Default::default() })
    }

    async fn get_label_nodes(
        &self,
        request: GetLabelNodesRequest,
    ) -> Result<GetLabelNodesResponse, Status> {
        match request.labels.iter().find(|label| *label != "TASK") {
            Some(label) => Err(Status::invalid_argument(format!("there is no label {label}"))),
            None => Ok(GetLabelNodesResponse::default()),
        }
    }

    async fn new_application(
        &self,
        _: NewApplicationRequest,
    ) -> Result<NewApplicationResponse, Status> {
        Ok(NewApplicationResponse { application_id: "application_1_0001".into() })
    }

    async fn submit(&self, request: SubmitRequest) -> Result<Changed, Status> {
        self.edit(|state| state.submitted = Some(request));
        Ok(Changed::default())
    }

    async fn get_application(
        &self,
        _: GetApplicationRequest,
    ) -> Result<GetApplicationResponse, Status> {
        Ok(self.state.borrow().application.clone())
    }
}

/// Serves the first list of RPCs by the methods above, and refuses the second.
macro_rules! serve {
    ($service:ident: $($rpc:ident($in:ty) -> $out:ty),*; $($unused:ident($u_in:ty) -> $u_out:ty),*) => {
        #[tonic::async_trait]
        impl $service for Cluster {
            $(async fn $rpc(&self, request: Request<$in>) -> Result<Response<$out>, Status> {
                self.check_leader()?;
                Cluster::$rpc(self, request.into_inner()).await.map(Response::new)
            })*
            $(async fn $unused(&self, _: Request<$u_in>) -> Result<Response<$u_out>, Status> {
                Err(Status::unimplemented(stringify!($unused)))
            })*
        }
    };
}

serve! { Nodes:
    register(RegisterNodeRequest) -> RegisterNodeResponse,
    heartbeat(HeartbeatRequest) -> HeartbeatResponse,
    unregister(UnregisterNodeRequest) -> UnregisterNodeResponse;
}

serve! { Query:
    list_nodes(ListNodesRequest) -> ListNodesResponse,
    get_label_nodes(GetLabelNodesRequest) -> GetLabelNodesResponse;
    get_status(GetStatusRequest) -> ReplicaStatus,
    list_labels(ListLabelsRequest) -> ListLabelsResponse,
    list_mappings(ListMappingsRequest) -> ListMappingsResponse,
    list_queues(ListQueuesRequest) -> ListQueuesResponse,
    list_revocations(ListRevocationsRequest) -> ListRevocationsResponse,
    get_configuration(GetConfigurationRequest) -> GetConfigurationResponse
}

serve! { Applications:
    new_application(NewApplicationRequest) -> NewApplicationResponse,
    submit(SubmitRequest) -> Changed,
    get_application(GetApplicationRequest) -> GetApplicationResponse;
    list_applications(ListApplicationsRequest) -> ListApplicationsResponse,
    list_containers(ListContainersRequest) -> ListContainersResponse,
    explain(ExplainRequest) -> ExplainResponse,
    kill(KillRequest) -> Changed,
    r#move(MoveRequest) -> Changed,
    set_priority(SetPriorityRequest) -> Changed
}
