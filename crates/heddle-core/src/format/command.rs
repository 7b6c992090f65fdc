//! What the log holds.
//!
//! These types are stored, so they change only in the ways that [`crate::format`] describes.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{FIRST_LEVEL, Needs, Since, abridged, lowest_level};
use crate::config::Config;
use crate::constraints::Registered;
use crate::model::{
    AppSpec, Ask, AskKey, ContainerUpdate, Drawer, Exit, FinalStatus, NodeKey, NodeSpec, Policy,
    Revocation, TokenSecret,
};
use crate::timeline::TimelineCommand;
use crate::yarn::{
    DelegationCommand, HeldTokensCommand, Past, Resize, SuccessionCommand, YarnCommand,
};
use crate::{
    AppId, AttemptId, ContainerId, Label, Name, NodeId, NodeTarget, Partition, Resources, Rule,
};

/// One log entry: the commands that were waiting when the leader last wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The format level of the entry, which raises the cluster's if that is lower.
    pub level: u8,
    /// The term in which the leader checked or planned these. In any other they are void, since
    /// another leader may have acted in between.
    pub term: u64,
    /// The cluster's time, as the leader has counted it on. `apply` knows no other.
    pub now_ms: u64,
    pub proposals: Vec<Proposal>,
}

/// A command, and the conditions under which it still holds when its turn comes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub command: Command,
    /// A repeat of a request that has succeeded has no second effect.
    pub request_id: Option<RequestId>,
    /// The queues' epoch when the command was checked or planned against them, if it was.
    pub epoch: Option<u64>,
}

/// Names a request, so that a repeat of it can be recognised.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId {
    pub id: Name,
    /// Who sent which command, since callers choose their own ids. Empty for a random id.
    pub scope: Since<3, Name>,
}

impl RequestId {
    pub fn unscoped(id: impl Into<Name>) -> Self {
        Self { id: id.into(), scope: Since::default() }
    }
}

impl From<Command> for Proposal {
    fn from(command: Command) -> Self {
        Self { command, request_id: None, epoch: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Found(Box<Founding>),
    Configure {
        config: Arc<Config>,
        summary: String,
        author: Since<3, String>,
    },

    AddLabels(Vec<Label>),
    RemoveLabels(Vec<Partition>),
    MapNodes(Vec<(NodeTarget, Option<Partition>)>),
    PutRule(Rule),
    RemoveRule(Name),

    RegisterNode(Box<NodeSpec>),
    ReportNode(NodeReport),
    UnregisterNode {
        node: NodeId,
        boot_id: u64,
    },
    Drain {
        targets: Vec<NodeTarget>,
        timeout_ms: Option<u64>,
    },
    Recommission(Vec<NodeTarget>),

    NewApplication(Since<3, Drawer>),
    Submit {
        app: AppId,
        spec: Arc<AppSpec>,
        priority: i32,
        slot: QueueSlot,
    },
    Kill {
        app: AppId,
        diagnostics: String,
    },
    Move {
        app: AppId,
        slot: QueueSlot,
    },
    SetPriority {
        app: AppId,
        priority: i32,
    },

    RegisterMaster {
        attempt: AttemptId,
        tracking_url: String,
    },
    Allocate(Box<Allocation<Ask>>),
    FinishMaster {
        attempt: AttemptId,
        status: FinalStatus,
        diagnostics: String,
    },

    /// The planner's decisions. Each step is checked again, and skipped if it no longer holds.
    Round(Vec<Step>),
    /// What the leader's timers found overdue.
    Expire(Vec<Overdue>),

    Yarn(YarnCommand),
    ResizeNodes(Vec<Resize>),
    /// Sets a lifetime, which is counted from the submission.
    SetLifetime {
        app: AppId,
        lifetime_ms: u64,
    },
    /// Does nothing for an attempt that has ended.
    DescribeMaster {
        attempt: AttemptId,
        rpc: Option<NodeId>,
        tracking_url: Option<String>,
    },
    /// Replaces the policy that `apply` follows.
    SetPolicy(Box<Policy>),
    /// Sets the cluster's time, and moves every deadline with it.
    ShiftTime {
        by_ms: i64,
    },
    /// Counts as a failure of the AM. Does nothing for an attempt that has ended.
    FailAttempt {
        attempt: AttemptId,
        why: String,
    },
    Revoke(Revocation),
    /// Gives the applications whose ids are yet to be issued another secret for their AMs' tokens.
    RollTokenSecret(TokenSecret),
    Timeline(TimelineCommand),
    /// Replaces the constraints that the attempt's later asks get by their tags.
    RegisterConstraints {
        attempt: AttemptId,
        constraints: Registered,
    },
    Delegation(DelegationCommand),
    HeldTokens(HeldTokensCommand),
    Succession(SuccessionCommand),
    /// One of stock's applications. `queue` is a full path, unless the application has ended.
    Inherit {
        app: AppId,
        spec: Arc<AppSpec>,
        priority: i32,
        queue: Name,
        past: Box<Past>,
    },
}

impl Command {
    /// The lowest format level that has this kind of command and can hold all of its fields.
    pub fn level(&self) -> u8 {
        let of_kind = match self {
            Self::Found(_)
            | Self::Configure { .. }
            | Self::AddLabels(_)
            | Self::RemoveLabels(_)
            | Self::MapNodes(_)
            | Self::PutRule(_)
            | Self::RemoveRule(_)
            | Self::RegisterNode(_)
            | Self::ReportNode(_)
            | Self::UnregisterNode { .. }
            | Self::Drain { .. }
            | Self::Recommission(_)
            | Self::NewApplication(_)
            | Self::Submit { .. }
            | Self::Kill { .. }
            | Self::Move { .. }
            | Self::SetPriority { .. }
            | Self::RegisterMaster { .. }
            | Self::Allocate(_)
            | Self::FinishMaster { .. }
            | Self::Round(_)
            | Self::Expire(_)
            | Self::Yarn(_)
            | Self::ResizeNodes(_)
            | Self::SetLifetime { .. }
            | Self::DescribeMaster { .. } => FIRST_LEVEL,
            Self::SetPolicy(_) | Self::FailAttempt { .. } | Self::ShiftTime { .. } => 3,
            Self::Revoke(_) | Self::RollTokenSecret(_) | Self::Timeline(_) => 3,
            Self::RegisterConstraints { .. } | Self::Delegation(_) | Self::HeldTokens(_) => 3,
            Self::Succession(_) | Self::Inherit { .. } => 3,
        };
        of_kind.max(lowest_level(self))
    }
}

/// What a new cluster starts with. Only the first one has any effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Founding {
    pub config: Config,
    pub labels: Vec<Label>,
    pub mappings: Vec<(NodeTarget, Partition)>,
    pub rules: Vec<Rule>,
}

/// A place in a leaf queue. The limits travel with it because only `apply` knows the final counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueSlot {
    /// The leaf's full path. It is created if a template allows.
    pub queue: Name,
    pub queue_max_apps: u32,
    pub user_max_apps: u32,
}

/// The news in a heartbeat. A heartbeat without any never reaches the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub node: NodeKey,
    #[serde(with = "abridged")]
    pub started: Vec<ContainerId>,
    #[serde(with = "abridged")]
    pub exited: Vec<Exit>,
    pub health_report: Option<String>,
    pub reported_label: Option<Partition>,
    /// The sizes that the node has given to containers that were increased.
    pub increased: Since<3, Vec<(ContainerId, Resources)>>,
}

/// An allocate call, with its asks as the AM sent them or as the leader resolved them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation<A> {
    pub attempt: AttemptId,
    pub response_id: u32,
    pub asks: Vec<(AskKey, A)>,
    pub launches: Vec<(ContainerId, Bytes)>,
    pub releases: Vec<ContainerId>,
    pub updates: Since<3, Vec<ContainerUpdate>>,
    pub blacklist_add: Vec<Name>,
    pub blacklist_remove: Vec<Name>,
    pub progress_percent: u8,
}

impl<A> Allocation<A> {
    /// A call that changes nothing.
    pub fn poll(attempt: AttemptId, response_id: u32) -> Self {
        Self {
            attempt,
            response_id,
            asks: Vec::new(),
            launches: Vec::new(),
            releases: Vec::new(),
            updates: Since::default(),
            blacklist_add: Vec::new(),
            blacklist_remove: Vec::new(),
            progress_percent: 0,
        }
    }

    /// A copy of this call with other asks.
    pub(crate) fn with_asks<B>(&self, asks: Vec<(AskKey, B)>) -> Allocation<B> {
        Allocation {
            attempt: self.attempt,
            response_id: self.response_id,
            asks,
            launches: self.launches.clone(),
            releases: self.releases.clone(),
            updates: self.updates.clone(),
            blacklist_add: self.blacklist_add.clone(),
            blacklist_remove: self.blacklist_remove.clone(),
            progress_percent: self.progress_percent,
        }
    }

    pub fn has_changes(&self) -> bool {
        !(self.asks.is_empty()
            && self.launches.is_empty()
            && self.releases.is_empty()
            && self.updates.is_empty()
            && self.blacklist_add.is_empty()
            && self.blacklist_remove.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Activate(AttemptId),
    Place(Placement),
    /// Keeps the node for `count` containers of the ask, and warns the victims' AMs.
    Reserve {
        placement: Placement,
        count: u32,
        victims: BTreeSet<ContainerId>,
    },
    /// Lowers the count of the node's reservation. At zero its victims are spared.
    Unreserve {
        node: NodeKey,
        count: u32,
    },
    /// Kills a container, if it is still the victim of a reservation.
    Preempt(ContainerId),
    Group(Box<Group>, Needs<3>),
    /// Whether the attempt's gang keeps later applications' AMs out of its partitions.
    KeepOutMasters(AttemptId, bool, Needs<3>),
    /// Ends another slice of what earlier entries have left to end.
    TearDown(Needs<3>),
    PlaceRun(Run, Needs<3>),
}

/// Decisions that take effect in this order, and only if every one of them still holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// The nodes whose reservations end.
    pub unreserve: Vec<NodeKey>,
    /// The attempts whose AMs, which have had no task, make way at no cost in attempts.
    pub requeue: Vec<AttemptId>,
    /// Every container of a gang. No other step can grant one.
    pub place: Vec<Placement>,
    pub reserve: Vec<Hold>,
}

/// A node to keep for `count` containers of an ask, as by [`Step::Reserve`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub placement: Placement,
    pub count: u32,
    pub victims: BTreeSet<ContainerId>,
}

/// One container for an ask, with the facts on which the planner chose its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub attempt: AttemptId,
    pub key: AskKey,
    pub size: Resources,
    pub node: NodeKey,
    pub partition: Partition,
}

/// A container for one plain ask on each of these nodes that still suits it, has room and is not
/// reserved. A node can recur.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub attempt: AttemptId,
    pub key: AskKey,
    pub size: Resources,
    pub partition: Partition,
    pub nodes: Vec<NodeKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Overdue {
    SilentNode(NodeKey),
    SilentMaster(AttemptId),
    UnstartedContainer(ContainerId),
    Lifetime(AppId),
    DrainedNode(NodeKey),
    IdleQueue(Name),
    /// Ends a node's eviction, by killing as many of these as it takes for the rest to fit.
    Eviction(NodeKey, Vec<ContainerId>, Needs<3>),
    /// Rolls back the increase that gave a container this version.
    UnusedIncrease(ContainerId, i32, Needs<3>),
}

/// The result of a command that took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Issued(AppId),
    /// The number of a new delegation token.
    Delegated(Needs<3>, i32),
}
