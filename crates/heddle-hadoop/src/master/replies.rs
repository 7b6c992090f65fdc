//! What an AM is told.

use std::collections::BTreeMap;

use heddle_core::model::{Grant, NodeState, NodeUpdate};
use heddle_core::{AllocateReply, AttemptId, Calculator, ContainerId, RegisterMasterReply};
use heddle_rm::views::{MasterView, NodeView};
use heddle_yarn_proto as pb;
use prost::Message;

use super::asks::ANYWHERE;
use super::constraints;
use super::{NodeTokens, updates};
use crate::containers::{ContainerWriter, container, put_bytes, put_message};
use crate::encode;
use crate::tokens::MasterToken;

/// The numbers of an allocate reply's two long lists.
const ALLOCATED_CONTAINERS: u8 = 3;
const COMPLETED_CONTAINER_STATUSES: u8 = 4;
/// About what an item of each takes.
const CONTAINER_BYTES: usize = 288;
const STATUS_BYTES: usize = 40;

/// A reply that has been encoded already.
pub(crate) struct Encoded(pub(super) Vec<u8>);

impl Encoded {
    pub(crate) fn encode_to_vec(self) -> Vec<u8> {
        self.0
    }
}

pub(super) fn registered(
    master: &MasterView,
    attempt: AttemptId,
    reply: &RegisterMasterReply,
) -> pb::RegisterApplicationMasterResponseProto {
    let launch = pb::ContainerLaunchContextProto::decode(master.launch.clone()).unwrap_or_default();
    let mut counted = vec![pb::SchedulerResourceTypes::Memory.into()];
    if master.calculator == Calculator::Dominant {
        counted.push(pb::SchedulerResourceTypes::Cpu.into());
    }
    let inherited = |grant: &Grant| {
        let version = reply.versions.get(&grant.id).copied().unwrap_or(0);
        container(master, grant, version, pb::ContainerTypeProto::Task)
    };
    pb::RegisterApplicationMasterResponseProto {
        maximum_capability: encode::resources(&master.resource_types, reply.maximum_allocation),
        client_to_am_token_master_key: None,
        application_ac_ls: launch.application_ac_ls,
        containers_from_previous_attempts: reply.inherited.iter().map(inherited).collect(),
        queue: Some(reply.queue.path.to_string()),
        nm_tokens_from_previous_attempts: NodeTokens::default().for_reply(
            master,
            attempt,
            0,
            &reply.inherited,
        ),
        scheduler_resource_types: counted,
        resource_types: encode::resource_types(&master.resource_types),
    }
}

/// `updated` has the node of each of the reply's node updates.
pub(super) fn allocated(
    master: &MasterView,
    token: MasterToken,
    reply: &AllocateReply,
    updated: &[Option<NodeView>],
    node_tokens: &mut NodeTokens,
    collector_info: Option<pb::CollectorInfoProto>,
) -> Encoded {
    let node_updates = reply.node_updates.iter().zip(updated);
    let fresh = |grant| container(master, grant, 0, pb::ContainerTypeProto::Task);
    let rest = pb::AllocateResponseProto {
        response_id: encode::int(reply.response_id),
        containers_from_previous_attempts: reply.kept.iter().map(fresh).collect(),
        updated_containers: reply.updated.iter().map(|it| updates::updated(master, it)).collect(),
        update_errors: reply.update_errors.iter().map(|it| updates::error(master, it)).collect(),
        limit: encode::resources(&master.resource_types, reply.outlook.headroom),
        updated_nodes: node_updates
            .map(|(update, node)| updated_node(update, node.as_ref(), master.now_ms))
            .collect(),
        num_cluster_nodes: encode::int(reply.outlook.node_count),
        preempt: preemption(master, &reply.preemption_warnings),
        nm_tokens: node_tokens.for_reply(master, token.attempt, reply.response_id, reply.grants()),
        am_rm_token: token.renewed(&master.master_key),
        rejected_scheduling_requests: (reply.rejected.iter())
            .map(|it| constraints::rejected(&master.resource_types, it))
            .collect(),
        application_priority: encode::priority(master.priority),
        collector_info,
        ..Default::default()
    };
    let mut encoded = rest.encode_to_vec();
    encoded.reserve(reply.granted.len() * CONTAINER_BYTES + reply.exited.len() * STATUS_BYTES);
    let mut writer = ContainerWriter::new(master, 0, pb::ContainerTypeProto::Task);
    for grant in &reply.granted {
        put_bytes(&mut encoded, ALLOCATED_CONTAINERS, writer.encode(grant));
    }
    for exit in &reply.exited {
        put_message(&mut encoded, COMPLETED_CONTAINER_STATUSES, &encode::exit(exit.clone()));
    }
    Encoded(encoded)
}

fn updated_node(update: &NodeUpdate, node: Option<&NodeView>, now_ms: u64) -> pb::NodeReportProto {
    let kind = match update.state {
        NodeState::Running => pb::NodeUpdateTypeProto::NodeUsable,
        NodeState::Decommissioning => pb::NodeUpdateTypeProto::NodeDecommissioning,
        NodeState::Unhealthy | NodeState::Departed(_) => pb::NodeUpdateTypeProto::NodeUnusable,
    };
    let seconds_left = |deadline_ms: u64| deadline_ms.saturating_sub(now_ms).div_ceil(1000);
    let forgotten = || {
        let (host, port) = (Some(update.node.host.to_string()), Some(update.node.port.into()));
        pb::NodeReportProto { node_id: Some(pb::NodeIdProto { host, port }), ..Default::default() }
    };
    pb::NodeReportProto {
        node_state: Some(encode::node_state(update.state).into()),
        node_update_type: Some(kind.into()),
        decommissioning_timeout: (update.drain_deadline_ms.map(seconds_left))
            .and_then(|seconds| encode::int(seconds).map(i32::cast_unsigned)),
        // As in stock, an AM is not told of utilisation.
        node_utilization: None,
        containers_utilization: None,
        ..node.map_or_else(forgotten, |node| encode::node_report(node, &Default::default()))
    }
}

/// Victims are chosen for the room on their nodes, so no others would do: the contract is strict.
/// Most AMs read only the negotiable one, which names them too.
fn preemption(master: &MasterView, victims: &[ContainerId]) -> Option<pb::PreemptionMessageProto> {
    if victims.is_empty() {
        return None;
    }
    let mut sizes = BTreeMap::<_, i32>::new();
    for victim in &master.victims {
        *sizes.entry(*victim).or_default() += 1;
    }
    let resource = sizes.into_iter().map(|((priority, size), count)| {
        let request = pb::ResourceRequestProto {
            priority: encode::priority(priority),
            resource_name: Some(ANYWHERE.into()),
            capability: encode::resources(&master.resource_types, size),
            num_containers: Some(count),
            ..Default::default()
        };
        pb::PreemptionResourceRequestProto { resource: Some(request) }
    });
    let named =
        |id: &ContainerId| pb::PreemptionContainerProto { id: Some(encode::container(*id)) };
    let container: Vec<_> = victims.iter().map(named).collect();
    Some(pb::PreemptionMessageProto {
        strict_contract: Some(pb::StrictPreemptionContractProto { container: container.clone() }),
        contract: Some(pb::PreemptionContractProto { resource: resource.collect(), container }),
    })
}
