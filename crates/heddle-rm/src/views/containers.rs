//! Live containers. As in stock YARN, no listing has a container that has ended.

use heddle_core::model::{AttemptRecord, Container, Grant, Phase};
use heddle_core::{AppId, AttemptId, ContainerId, NodeId, State};

use super::{Listing, NodeAddress, Page};
use crate::{Action, Actor, Error, Freshness, Service};

#[derive(Clone, Debug)]
pub struct ContainerView {
    pub grant: Grant,
    pub address: NodeAddress,
    pub is_master: bool,
    pub state: ContainerState,
    pub granted_ms: u64,
    /// The time since the grant.
    pub held_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerState {
    Granted,
    /// The container's node has been told to start it.
    Starting,
    Running,
}

/// Where a container is or was.
#[derive(Clone, Debug)]
pub struct Placement {
    pub container: ContainerId,
    pub node: NodeId,
    pub address: NodeAddress,
}

/// Which of an application's containers to list.
#[derive(Clone, Copy, Debug)]
pub enum ContainerFilter {
    OfApp(AppId),
    /// Containers that outlive their attempt belong to the latest one, so an earlier one has none.
    OfAttempt(AttemptId),
    Only(ContainerId),
}

impl Placement {
    pub(super) fn of_master(state: &State, attempt: &AttemptRecord) -> Option<Self> {
        let (container, node) = attempt.master.clone()?;
        Some(Self { container, address: NodeAddress::of(state, &node), node })
    }
}

impl ContainerState {
    pub(super) fn of(container: &Container) -> Self {
        match container.phase {
            Phase::Granted => Self::Granted,
            Phase::Starting(_) => Self::Starting,
            Phase::Running => Self::Running,
        }
    }
}

impl ContainerView {
    fn of(state: &State, id: ContainerId, now_ms: u64) -> Option<Self> {
        let container = state.container(id)?;
        let grant = state.grant(id, container)?;
        Some(Self {
            address: NodeAddress::of(state, &grant.node),
            grant,
            is_master: container.is_master(),
            state: ContainerState::of(container),
            granted_ms: container.granted_ms,
            held_ms: now_ms.saturating_sub(container.granted_ms),
        })
    }
}

impl Service {
    /// A page of the containers that pass `filter`, by id, less the first `skipped` of them.
    pub async fn containers(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: ContainerFilter,
        page: Page<ContainerId>,
        skipped: usize,
    ) -> Result<Listing<ContainerId, ContainerView>, Error> {
        let app = match filter {
            ContainerFilter::OfApp(app) => app,
            ContainerFilter::OfAttempt(attempt) => attempt.app,
            ContainerFilter::Only(id) => id.app(),
        };
        let ids = |state: &State| {
            let app = state.app(app)?;
            Ok(match filter {
                ContainerFilter::Only(id) => vec![id],
                ContainerFilter::OfAttempt(attempt) if attempt != app.attempt.id() => Vec::new(),
                ContainerFilter::OfApp(_) | ContainerFilter::OfAttempt(_) => {
                    app.containers.ids().skip(skipped).collect()
                }
            })
        };
        let action = Action::ReadAppDetails(app);
        self.list(actor, action, freshness, page, ids, |state, viewer, id| {
            ContainerView::of(state, *id, viewer.now_ms)
        })
        .await
    }
}
