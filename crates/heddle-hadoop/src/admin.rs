//! `yarn rmadmin`: labels, queues and nodes.

use heddle_config::Refresh;
use heddle_core::format::Since;
use heddle_core::model::NodeState;
use heddle_core::request::Request;
use heddle_core::{Label, Partition, Refusal};
use heddle_rm::views::NodeFilter;
use heddle_rm::{Actor, Removal};
use heddle_yarn_proto as pb;

use crate::door::{Answer, Door};
use crate::exception::{self, Class};
use crate::{decode, encode};

impl Door {
    pub(crate) async fn add_labels(
        &self,
        actor: &Actor,
        request: pb::AddToClusterNodeLabelsRequestProto,
    ) -> Answer<()> {
        // A client sends each label twice, unless it is too old to know of exclusivity.
        let labels: Result<_, Refusal> = match &request.node_labels[..] {
            [] => request.deprecated_node_labels.iter().map(|name| label(name, true)).collect(),
            labels => labels.iter().map(|it| label(it.name(), it.is_exclusive())).collect(),
        };
        self.administer(actor, labels.map(Request::AddLabels)).await
    }

    pub(crate) async fn remove_labels(
        &self,
        actor: &Actor,
        request: pb::RemoveFromClusterNodeLabelsRequestProto,
    ) -> Answer<()> {
        let names: Result<_, _> = request.node_labels.iter().map(|name| name.parse()).collect();
        self.administer(actor, names.map(Request::RemoveLabels)).await
    }

    pub(crate) async fn replace_labels(
        &self,
        actor: &Actor,
        request: pb::ReplaceLabelsOnNodeRequestProto,
    ) -> Answer<()> {
        let mappings = request.node_to_labels.iter().map(|mapping| {
            let target = decode::target(&mapping.node_id)?;
            match &mapping.node_labels[..] {
                [] => Ok((target, None)),
                [name] => Ok((target, Some(name.parse()?).filter(|p: &Partition| !p.is_default()))),
                _ => Err(Refusal::label(format!("{target} can have only one label"))),
            }
        });
        let mappings: Vec<_> = mappings.collect::<Result<_, _>>().map_err(exception::from)?;
        if request.fail_on_unknown_nodes() {
            let targets = mappings.iter().map(|(target, _)| target.clone()).collect();
            self.each_node(actor, &NodeFilter { targets, ..NodeFilter::default() }, drop).await?;
        }
        self.administer(actor, Ok(Request::MapNodes(mappings))).await
    }

    pub(crate) async fn resize_nodes(
        &self,
        actor: &Actor,
        request: pb::UpdateNodeResourceRequestProto,
    ) -> Answer<()> {
        let sizes = request.node_resource_map.into_iter().map(|change| {
            let option = change.resource_option.unwrap_or_default();
            // A negative timeout is for ever.
            let timeout_ms = option.over_commit_timeout.and_then(|ms| ms.try_into().ok());
            Ok((
                decode::node(&change.node_id)?,
                decode::resources(&option.resource)?,
                Since(timeout_ms),
            ))
        });
        self.administer(actor, sizes.collect::<Result<_, _>>().map(Request::ResizeNodes)).await
    }

    pub(crate) async fn refresh_node_sizes(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.service.refresh_node_sizes(actor).await.map_err(exception::from_error)
    }

    pub(crate) async fn refresh_queues(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.require_admin(actor).await?;
        if self.site.files.web.has_mutable_queues {
            return Err(Class::Yarn.with(
                "the scheduler's configuration is mutable, and reading the file would undo its \
                 changes: use `yarn schedulerconf`, whose -format does that on purpose",
            ));
        }
        self.refresh(actor, Refresh::Everything).await
    }

    pub(crate) async fn refresh(&self, actor: &Actor, refresh: Refresh) -> Answer<()> {
        let report = self.service.refresh(actor, refresh).await.map_err(exception::from_error)?;
        report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if report.errors.is_empty() {
            return Ok(());
        }
        let errors: Vec<_> = report.errors.iter().map(ToString::to_string).collect();
        Err(Class::Yarn.with(format!("nothing was changed:\n{}", errors.join("\n"))))
    }

    pub(crate) async fn refresh_nodes(
        &self,
        actor: &Actor,
        request: pb::RefreshNodesRequestProto,
    ) -> Answer<()> {
        // A negative timeout is for ever.
        let in_ms = |seconds: i32| u64::try_from(seconds).map_or(u64::MAX, |it| it * 1000);
        let removal = match request.decommission_type() {
            pb::DecommissionTypeProto::Normal => Removal::AtOnce,
            pb::DecommissionTypeProto::Graceful => {
                Removal::Graceful { timeout_ms: request.decommission_timeout.map(in_ms) }
            }
            pb::DecommissionTypeProto::Forceful => Removal::EndDrains,
        };
        self.service.refresh_nodes(actor, removal).await.map_err(exception::from_error)
    }

    pub(crate) async fn draining_nodes(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::CheckForDecommissioningNodesResponseProto> {
        self.require_admin(actor).await?;
        let states = Some(vec![NodeState::Decommissioning]);
        let filter = NodeFilter { states, ..NodeFilter::default() };
        let draining = self.each_node(actor, &filter, |node| encode::node_id(&node.address));
        Ok(pb::CheckForDecommissioningNodesResponseProto { decommissioning_nodes: draining.await? })
    }

    pub(crate) async fn administer(
        &self,
        actor: &Actor,
        request: Result<Request, Refusal>,
    ) -> Answer<()> {
        self.write(actor, request.map_err(exception::from)?).await.map(drop)
    }
}

fn label(name: &str, exclusive: bool) -> Result<Label, Refusal> {
    Ok(Label { name: name.parse()?, exclusive })
}
