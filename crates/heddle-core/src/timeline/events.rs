//! The events of applications, attempts and containers.
//!
//! The end of an application or a container repeats the facts of its start, so that it makes a whole
//! record even if the start found no room in the backlog.

use serde::{Deserialize, Serialize};

use crate::config::Acl;
use crate::model::{App, AppState, Container, FinalStatus, Preempted};
use crate::{AttemptId, ContainerId, LabelExpr, Name, NodeId, Resources, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineEvent {
    pub at_ms: u64,
    pub what: Happening,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Happening {
    Submitted(Box<AppFacts>),
    /// The application's first AM has started.
    Launched,
    Updated {
        queue: Name,
        priority: i32,
    },
    Registered(Box<AttemptFacts>),
    AttemptEnded(Box<AttemptFacts>, AttemptEnd),
    Granted(ContainerFacts),
    ContainerEnded(ContainerFacts, ContainerEnd),
    Ended(Box<AppFacts>, Box<AppEnd>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppFacts {
    pub name: String,
    pub kind: Name,
    pub user: Name,
    pub queue: Name,
    pub priority: i32,
    pub tags: Vec<Name>,
    pub label: Option<LabelExpr>,
    /// `None` for an unmanaged AM.
    pub master_label: Option<LabelExpr>,
    pub viewers: Acl,
    pub submitted_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppEnd {
    pub state: AppState,
    pub status: FinalStatus,
    pub diagnostics: String,
    pub last_attempt: AttemptId,
    pub resource_seconds: Resources,
    pub preempted: Preempted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptFacts {
    pub id: AttemptId,
    pub master: Option<(ContainerId, Whereabouts)>,
    pub rpc: Option<NodeId>,
    pub tracking_url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub state: AppState,
    /// The application's, which is undefined if another attempt follows.
    pub status: FinalStatus,
    pub diagnostics: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerFacts {
    pub id: ContainerId,
    pub is_master: bool,
    pub node: Whereabouts,
    pub memory_mb: u64,
    pub vcores: u64,
    pub priority: i32,
    pub granted_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerEnd {
    Exited {
        status: i32,
        diagnostics: String,
    },
    /// The container's attempt ended under it.
    WithAttempt,
    /// The container's AM has unregistered, and is left to exit.
    Unregistered,
}

/// A node, as its NodeManager spells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub host: Name,
    pub port: u16,
    pub http_port: u16,
}

impl Happening {
    /// Whether the event's container is an AM's. `None` if it is no container's event.
    pub(crate) fn is_of_master(&self) -> Option<bool> {
        match self {
            Self::Granted(it) | Self::ContainerEnded(it, _) => Some(it.is_master),
            _ => None,
        }
    }

    /// The eighths of a backlog that may be full for the event to enter it. Tasks are many, and an
    /// end repeats its start, so the room that is left last goes to the ends of applications.
    pub(super) fn eighths(&self) -> u64 {
        match self {
            Self::Granted(it) if !it.is_master => 4,
            Self::ContainerEnded(it, _) if !it.is_master => 6,
            Self::Submitted(_) | Self::Launched | Self::Updated { .. } | Self::Granted(_) => 7,
            Self::Registered(_) => 7,
            Self::ContainerEnded(..) | Self::AttemptEnded(..) | Self::Ended(..) => 8,
        }
    }

    /// About how much memory the event takes. `apply` drops events by this figure, so it is as fixed
    /// as the stored bytes are.
    pub fn bytes(&self) -> u64 {
        let own = match self {
            Self::Submitted(app) => app.bytes(),
            Self::Launched => 0,
            Self::Updated { queue, .. } => queue.len(),
            Self::Registered(attempt) => attempt.bytes(),
            Self::AttemptEnded(attempt, end) => attempt.bytes() + end.diagnostics.len(),
            Self::ContainerEnded(it, ContainerEnd::Exited { diagnostics, .. }) => {
                it.node.host.len() + diagnostics.len()
            }
            Self::Granted(it) | Self::ContainerEnded(it, _) => it.node.host.len(),
            Self::Ended(app, end) => app.bytes() + 512 + end.diagnostics.len(),
        };
        192 + own as u64
    }
}

impl AppFacts {
    pub(crate) fn of(app: &App) -> Box<Self> {
        let spec = &app.spec;
        Box::new(Self {
            name: spec.name.clone(),
            kind: spec.kind.clone(),
            user: spec.user.clone(),
            queue: app.queue.clone(),
            priority: app.priority,
            tags: spec.tags.clone(),
            label: spec.label.clone(),
            master_label: spec.master.as_ref().map(|master| master.ask.label.clone()),
            viewers: spec.yarn.as_ref().map_or(Acl::NOBODY, |yarn| yarn.viewers.clone()),
            submitted_ms: app.submitted_ms,
        })
    }

    fn bytes(&self) -> usize {
        let viewers = match &self.viewers {
            Acl::Everyone => None,
            Acl::Only { users, groups } => Some(users.iter().chain(groups)),
        };
        let names = [&self.kind, &self.user, &self.queue].into_iter().chain(&self.tags);
        let names = names.chain(viewers.into_iter().flatten()).map(|name| 48 + name.len());
        512 + self.name.len() + names.sum::<usize>()
    }
}

impl AttemptFacts {
    /// Describes the application's latest attempt.
    pub(crate) fn of(state: &State, app: &App) -> Box<Self> {
        let master = app.attempt.record.master.as_ref();
        Box::new(Self {
            id: app.attempt.id(),
            master: master.map(|(container, node)| (*container, Whereabouts::of(state, node))),
            rpc: app.attempt.rpc.clone(),
            tracking_url: app.attempt.tracking_url.clone(),
        })
    }

    fn bytes(&self) -> usize {
        let master = self.master.as_ref().map_or(0, |(_, node)| node.host.len());
        192 + master + self.rpc.as_ref().map_or(0, |rpc| rpc.host.len()) + self.tracking_url.len()
    }
}

impl ContainerFacts {
    pub(crate) fn of(state: &State, id: ContainerId, container: &Container) -> Option<Self> {
        Some(Self {
            id,
            is_master: container.is_master(),
            node: Whereabouts::of(state, state.node(container.node)?.id()),
            memory_mb: container.size().memory_mb(),
            vcores: container.size().vcores(),
            priority: container.key().priority,
            granted_ms: container.granted_ms,
        })
    }
}

impl Whereabouts {
    fn of(state: &State, node: &NodeId) -> Self {
        let manager = state.node_named(node).and_then(|node| state.manager(node.key));
        Self {
            host: manager.map_or(&node.host, |manager| &manager.host).clone(),
            port: node.port,
            http_port: manager.map_or(0, |manager| manager.http_port),
        }
    }
}
