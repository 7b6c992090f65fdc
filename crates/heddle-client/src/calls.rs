//! One method for each RPC. `proto/heddle/v1` documents them in full.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::proto::admin_client::AdminClient;
use crate::proto::applications_client::ApplicationsClient;
use crate::proto::masters_client::MastersClient;
use crate::proto::nodes_client::NodesClient;
use crate::proto::operations_client::OperationsClient;
use crate::proto::query_client::QueryClient;
use crate::replica::{PROBE_AFTER, PROBE_NODES_CALL_AFTER};
use crate::transport::MAX_REPLY_BYTES;
use crate::{Client, Error, proto};

/// The longest that a replica holds a long poll.
const MAX_WAIT_MS: u32 = 5_000;

/// `fills` names a request's id field, `waits` its long-poll field, and `probes after` a longer
/// silence than other calls allow.
macro_rules! calls {
    ($stub:ident: $(
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident = $rpc:ident($request:ident) -> $reply:ident
        $(, fills $id:ident)? $(, waits $wait:ident)? $(, probes after $probe_after:ident)?;
    )*) => {
        impl Client {$(
            $(#[$doc])*
            $visibility async fn $name(&self, request: proto::$request) -> Result<proto::$reply, Error> {
                $(
                    let mut request = request;
                    request.$id = or_fresh(request.$id);
                )?
                let wait_ms = MAX_WAIT_MS.min(0 $(+ request.$wait)?);
                let send = |channel| {
                    let mut stub = $stub::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
                    let request = self.request(request.clone());
                    async move { stub.$rpc(request).await }
                };
                let long_poll = Duration::from_millis(wait_ms.into());
                let probe_after = PROBE_AFTER$(.max($probe_after))?;
                self.members.current().call(self, long_poll, probe_after, send).await
            }
        )*}
    };
}

fn or_fresh(request_id: String) -> String {
    if !request_id.is_empty() {
        return request_id;
    }
    // The operating system seeds the hasher, so processes that start together still differ.
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

calls! { AdminClient:
    /// Adds labels. One that exists is no error unless its exclusivity differs.
    pub fn add_labels = add_labels(AddLabelsRequest) -> Changed, fills request_id;
    /// Removes labels, with their mappings.
    pub fn remove_labels = remove_labels(RemoveLabelsRequest) -> Changed, fills request_id;
    /// Sets or clears the labels of hosts and nodes.
    pub fn map_nodes = map_nodes(MapNodesRequest) -> Changed, fills request_id;
    /// Appends a labelling rule, or replaces the one with its name.
    pub fn put_rule = put_rule(PutRuleRequest) -> Changed, fills request_id;
    /// Removes a labelling rule.
    pub fn remove_rule = remove_rule(RemoveRuleRequest) -> Changed, fills request_id;
    /// Validates and installs a configuration. An invalid one is reported in the reply's `errors`.
    pub fn configure = configure(ConfigureRequest) -> ConfigureResponse, fills request_id;
    /// Stops placing on nodes, and decommissions each once its work is done.
    pub fn drain_nodes = drain_nodes(DrainNodesRequest) -> Changed, fills request_id;
    /// Returns draining or decommissioned nodes to service.
    pub fn recommission_nodes = recommission_nodes(RecommissionNodesRequest)
        -> Changed, fills request_id;
    /// Revokes a holder's certificates, and ends their connections.
    pub fn revoke = revoke(RevokeRequest) -> Changed, fills request_id;
}

calls! { OperationsClient:
    /// The members, as the leader sees them.
    pub fn list_replicas = list_replicas(ListReplicasRequest) -> ListReplicasResponse;
    /// Adds a running, fresh replica as a learner.
    pub fn add_replica = add_replica(AddReplicaRequest) -> Operated, fills request_id;
    /// Gives a learner that has caught up a vote.
    pub fn promote_replica = promote_replica(ReplicaRequest) -> Operated, fills request_id;
    /// Removes a replica, unless that would lose the quorum.
    pub fn remove_replica = remove_replica(ReplicaRequest) -> Operated, fills request_id;
    /// Passes the lead to a replica.
    pub fn transfer_leader = transfer_leader(ReplicaRequest) -> Operated, fills request_id;
    /// Lets the cluster write a newer format. This cannot be undone.
    pub fn raise_level = raise_level(RaiseLevelRequest) -> Operated, fills request_id;
    /// How the answering replica's Hadoop folder stands to the configuration in force.
    pub fn compare_files = compare_files(CompareFilesRequest) -> CompareFilesResponse;
    /// Takes one step of handing back to a stock ResourceManager.
    pub fn hand_back = hand_back(HandBackRequest) -> Succession;
    /// The latest administrative changes.
    pub fn get_audit_trail = get_audit_trail(GetAuditTrailRequest) -> GetAuditTrailResponse;
}

impl Client {
    /// The bytes of a backup file. They hold the cluster's token keys and every launch context.
    pub async fn save_backup(&self) -> Result<Vec<u8>, Error> {
        let request = proto::SaveBackupRequest { request_id: or_fresh(String::new()) };
        let send = |channel| {
            let request = self.request(request.clone());
            async move { OperationsClient::new(channel).save_backup(request).await }
        };
        let (mut chunks, mut file) = (
            self.members.current().call(self, Duration::ZERO, PROBE_AFTER, send).await?,
            Vec::new(),
        );
        let broken = |status: tonic::Status| {
            Error::Unavailable(format!("the backup broke off: {}", status.message()))
        };
        while let Some(chunk) = chunks.message().await.map_err(broken)? {
            file.extend(chunk.data);
        }
        Ok(file)
    }
}

calls! { QueryClient:
    /// The answering replica's own view of the cluster. Use [`Client::only`] to choose the replica.
    pub fn get_status = get_status(GetStatusRequest) -> ReplicaStatus;
    /// Labels, with their counts of active nodes.
    pub fn list_labels = list_labels(ListLabelsRequest) -> ListLabelsResponse;
    /// The active nodes of each label.
    pub fn get_label_nodes = get_label_nodes(GetLabelNodesRequest) -> GetLabelNodesResponse;
    pub(crate) fn page_of_nodes = list_nodes(ListNodesRequest) -> ListNodesResponse;
    pub(crate) fn page_of_mappings = list_mappings(ListMappingsRequest) -> ListMappingsResponse;
    pub(crate) fn page_of_queues = list_queues(ListQueuesRequest) -> ListQueuesResponse;
    /// The configuration in force, or an earlier version.
    pub fn get_configuration = get_configuration(GetConfigurationRequest)
        -> GetConfigurationResponse;
    /// The certificates that are revoked.
    pub fn list_revocations = list_revocations(ListRevocationsRequest) -> ListRevocationsResponse,
        waits wait_ms;
}

calls! { ApplicationsClient:
    /// Issues an application id.
    pub fn new_application = new_application(NewApplicationRequest) -> NewApplicationResponse,
        fills request_id;
    /// Submits an application. Submitting an id again has no second effect.
    pub fn submit = submit(SubmitRequest) -> Changed;
    pub(crate) fn start_of_application = get_application(GetApplicationRequest)
        -> GetApplicationResponse;
    pub(crate) fn page_of_applications = list_applications(ListApplicationsRequest)
        -> ListApplicationsResponse;
    pub(crate) fn page_of_containers = list_containers(ListContainersRequest)
        -> ListContainersResponse;
    /// Says why each of an application's asks is waiting.
    pub fn explain = explain(ExplainRequest) -> ExplainResponse;
    /// Kills an application. One that has finished is no error.
    pub fn kill = kill(KillRequest) -> Changed;
    /// Moves an application to another leaf queue.
    pub fn move_application = r#move(MoveRequest) -> Changed, fills request_id;
    /// Changes an application's priority.
    pub fn set_priority = set_priority(SetPriorityRequest) -> Changed, fills request_id;
}

calls! { MastersClient:
    /// Registers an attempt's ApplicationMaster.
    pub fn register_master = register(RegisterMasterRequest) -> RegisterMasterResponse;
    /// Changes an attempt's asks and collects its news. After [`Error::Unavailable`], repeat the
    /// request unchanged.
    pub fn allocate = allocate(AllocateRequest) -> AllocateResponse, waits wait_ms;
    /// Ends the attempt's application.
    pub fn finish_master = finish(FinishMasterRequest) -> FinishMasterResponse;
}

calls! { NodesClient:
    /// Joins a worker to the cluster.
    pub fn register_node = register(RegisterNodeRequest) -> RegisterNodeResponse;
    /// Reports a worker's containers and collects its orders.
    pub fn heartbeat = heartbeat(HeartbeatRequest) -> HeartbeatResponse, waits wait_ms,
        probes after PROBE_NODES_CALL_AFTER;
    /// Takes a worker out of the cluster at once.
    pub fn unregister_node = unregister(UnregisterNodeRequest) -> UnregisterNodeResponse;
}
