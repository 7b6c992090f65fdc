//! Containers that have failed, and where any container's logs are.

use heddle_core::config::Workers;
use heddle_core::model::{App, FailedContainer, NodeState};
use heddle_core::yarn::LogStatus;
use heddle_core::{Attributes, ContainerId, Name, NodeId, Refusal, State};

use super::{ContainerState, NodeAddress, Placement};
use crate::{Action, Actor, Error, Freshness, Service};

/// The failures that the state keeps of one application, each list in the order of their ends.
#[derive(Clone, Debug)]
pub struct Failures {
    pub first: Vec<FailureView>,
    /// How many came between the two lists.
    pub omitted: u64,
    pub latest: Vec<FailureView>,
}

#[derive(Clone, Debug)]
pub struct FailureView {
    pub placement: Placement,
    pub is_master: bool,
    pub status: i32,
    pub diagnostics: String,
    pub granted_ms: u64,
    pub ended_ms: u64,
}

/// A container, live or ended, with all that is needed to fetch its logs.
#[derive(Clone, Debug)]
pub struct LogSource {
    pub placement: Placement,
    pub fate: Fate,
    pub is_master: bool,
    /// The application's owner.
    pub user: Name,
    pub aggregation: LogStatus,
    pub workers: Workers,
    /// `None` if the cluster has forgotten the node.
    pub node_state: Option<NodeState>,
    /// Those that the node reports itself.
    pub node_attributes: Attributes,
}

#[derive(Clone, Debug)]
pub enum Fate {
    Live(ContainerState),
    Failed(FailureView),
    /// The state has no such container, nor a record of its failure.
    Forgotten,
}

impl Failures {
    pub(super) fn of(state: &State, app: &App) -> Self {
        let views = |kept: &[_]| kept.iter().map(|it| FailureView::of(state, it)).collect();
        let failed = &app.failed_containers;
        Self { first: views(&failed.first), omitted: failed.omitted, latest: views(&failed.latest) }
    }

    pub fn kept(&self) -> impl Iterator<Item = &FailureView> {
        self.first.iter().chain(&self.latest)
    }

    /// How many containers have failed, whether or not they are kept.
    pub fn count(&self) -> u64 {
        self.omitted.saturating_add(self.kept().count() as u64)
    }
}

impl FailureView {
    fn of(state: &State, failed: &FailedContainer) -> Self {
        let FailedContainer { exit, node, is_master, granted_ms, ended_ms } = failed.clone();
        let address = NodeAddress::of(state, &node);
        let placement = Placement { container: exit.container, node, address };
        let (status, diagnostics) = (exit.status, exit.diagnostics);
        Self { placement, is_master, status, diagnostics, granted_ms, ended_ms }
    }
}

impl Service {
    /// Where a container's logs are, for an actor who may read them. The state forgets most
    /// containers as they end, and then the caller's word for the node is taken.
    pub async fn log_source(
        &self,
        actor: &Actor,
        freshness: Freshness,
        id: ContainerId,
        said_node: Option<&NodeId>,
    ) -> Result<LogSource, Error> {
        let source = self.view(actor, Action::ReadLogs(id.app()), freshness, |state, viewer| {
            let app = state.app(id.app())?;
            let live = app.containers.get(&id);
            let failed = app.failed_containers.kept().find(|it| it.exit.container == id);
            let master = app.attempts().filter_map(|it| it.master.as_ref()).find(|it| it.0 == id);
            let node = (live.and_then(|it| state.node(it.node)).map(|node| node.id()))
                .or(failed.map(|it| &it.node))
                .or(master.map(|(_, node)| node))
                .or(said_node.filter(|node| state.node_named(node).is_some()))
                .ok_or_else(|| {
                    Refusal::not_found(format!("the cluster does not know where {id} ran"))
                })?;
            let (known, address) = (state.node_named(node), NodeAddress::of(state, node));
            Ok(LogSource {
                placement: Placement { container: id, node: node.clone(), address },
                fate: match (live, failed) {
                    (Some(live), _) => Fate::Live(ContainerState::of(live)),
                    (None, Some(failed)) => Fate::Failed(FailureView::of(state, failed)),
                    (None, None) => Fate::Forgotten,
                },
                is_master: master.is_some(),
                user: app.user().clone(),
                aggregation: state.log_status(app, viewer.now_ms),
                workers: state.settings().workers,
                node_state: known.map(|node| node.state()),
                node_attributes: known.map(|it| it.spec.attributes.clone()).unwrap_or_default(),
            })
        });
        Ok(source.await?.1)
    }
}
