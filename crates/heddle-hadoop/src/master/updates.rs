//! Stock's requests to update containers, and their answers.

use heddle_core::Refusal;
use heddle_core::model::{ContainerUpdate, UpdateError, UpdateFault, UpdateKind, UpdatedContainer};
use heddle_rm::views::MasterView;
use heddle_yarn_proto as pb;
use pb::ContainerUpdateTypeProto as Stock;
use pb::ExecutionTypeProto::{Guaranteed, Opportunistic};

use crate::containers::container;
use crate::{decode, encode};

pub(super) fn read(
    requests: &[pb::UpdateContainerRequestProto],
    auto_updates: bool,
) -> Result<Vec<ContainerUpdate>, Refusal> {
    let update = |request: &pb::UpdateContainerRequestProto| {
        let kind = match (request.update_type(), request.execution_type()) {
            (Stock::IncreaseResource, _) => UpdateKind::Increase,
            (Stock::DecreaseResource, _) => UpdateKind::Decrease,
            // Stock goes by the type that is asked for, whatever the request calls itself.
            (_, Guaranteed) => UpdateKind::Promotion,
            (_, Opportunistic) => UpdateKind::Demotion,
        };
        let size = decode::resources(&request.capability).ok();
        Ok(ContainerUpdate {
            container: decode::container(&Some(request.container_id))?,
            version: Some(request.container_version),
            kind,
            fault: (size.is_none() && has_size(kind)).then_some(UpdateFault::Malformed),
            size: size.unwrap_or_default(),
            is_pushed: auto_updates,
        })
    };
    requests.iter().map(update).collect()
}

fn has_size(kind: UpdateKind) -> bool {
    !matches!(kind, UpdateKind::Promotion | UpdateKind::Demotion)
}

pub(crate) fn updated(master: &MasterView, it: &UpdatedContainer) -> pb::UpdatedContainerProto {
    // A NodeManager keeps the latest token, and reads from it whether to aggregate an AM's logs.
    let kind = match it.is_master {
        true => pb::ContainerTypeProto::ApplicationMaster,
        false => pb::ContainerTypeProto::Task,
    };
    let direction = if it.is_increase { Stock::IncreaseResource } else { Stock::DecreaseResource };
    pb::UpdatedContainerProto {
        update_type: direction.into(),
        container: container(master, &it.grant, it.version, kind),
    }
}

pub(super) fn error(master: &MasterView, error: &UpdateError) -> pb::UpdateContainerErrorProto {
    let UpdateError { update, fault, current_version } = error;
    let why = fault.describe(&master.resource_types);
    tracing::debug!(container = %update.container, "refused an update: {why}");
    // AMs compare a reason with stock's constants, so it can say no more than those.
    let reason = match fault {
        UpdateFault::UnknownContainer => "INVALID_CONTAINER_ID",
        UpdateFault::WrongVersion => "INCORRECT_CONTAINER_VERSION_ERROR",
        UpdateFault::Repeated | UpdateFault::TooManyAsks => "UPDATE_OUTSTANDING_ERROR",
        UpdateFault::Malformed
        | UpdateFault::OverMaximum(_)
        | UpdateFault::OverNode(_)
        | UpdateFault::NamedResource
        | UpdateFault::NotADecrease(_) => "RESOURCE_OUTSIDE_ALLOWED_RANGE",
        UpdateFault::Opportunistic | UpdateFault::Level => &why,
    };
    let (update_type, execution_type) = match update.kind {
        UpdateKind::Increase | UpdateKind::Either => (Stock::IncreaseResource, None),
        UpdateKind::Decrease => (Stock::DecreaseResource, None),
        UpdateKind::Promotion => (Stock::PromoteExecutionType, Some(Guaranteed)),
        UpdateKind::Demotion => (Stock::DemoteExecutionType, Some(Opportunistic)),
    };
    pb::UpdateContainerErrorProto {
        reason: Some(reason.into()),
        update_request: Some(pb::UpdateContainerRequestProto {
            container_version: update.version.unwrap_or(0),
            container_id: encode::container(update.container),
            update_type: update_type.into(),
            capability: has_size(update.kind).then(|| encode::named_resources(&update.size)),
            execution_type: execution_type.map(Into::into),
        }),
        current_container_version: Some(current_version.unwrap_or(-1)),
    }
}
