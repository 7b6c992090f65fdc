//! Taking over from a stock ResourceManager, and handing back to one.
//!
//! Stock stores its applications, but not their containers. So the import brings the applications,
//! and each node brings its containers when it first registers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{DelegationToken, MasterKey, Secret};
use crate::constraints::Tags;
use crate::model::{App, AskKey, AttemptRecord, Ending};
use crate::{AppId, AttemptId, ContainerId, NamedResources, NodeId, Partition, Resources, State};

/// How long after the last node's return preemption still waits. By default a NodeManager tries
/// again every 30 s.
const QUIET_BEFORE_PREEMPTION_MS: u64 = 60_000;
/// How long a client may still submit under an id that it drew from stock.
const STOCK_IDS_LAST_MS: u64 = 3_600_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// No move is under way.
    #[default]
    Open,
    /// Stock's store is being committed. A half of it would have jobs killed, so nobody is answered.
    Importing,
    /// Nothing is placed, since limits would be worked out from a part of the cluster.
    AwaitingNodes,
    /// Nothing is preempted, since a queue's containers may be on nodes that have yet to return.
    Adopting,
    /// Nothing is placed, and NodeManagers keep their exits for stock to learn of.
    Settling,
    /// The state is final, for stock to go on from.
    HandedBack,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Succession {
    pub stage: Stage,
    /// Stock's next epoch, which is in the id of each container that this cluster grants. Zero if it
    /// has taken over from nobody.
    pub epoch: u64,
    /// The latest timestamp in the ids of stock's applications.
    pub stock_ms: u64,
    /// When the import ended.
    pub opened_ms: u64,
    /// The longest that placement waits for nodes.
    pub wait_ms: u64,
    pub last_return_ms: Option<u64>,
    /// The live applications that began under stock.
    pub inherited: BTreeMap<AppId, Inherited>,
    /// The nodes that have yet to bring an AM that stock placed.
    pub awaited: BTreeSet<(NodeId, AppId)>,
    /// The nodes that have brought containers. Any of those that is unknown later has been written off.
    pub returned: BTreeSet<NodeId>,
    /// For each application, the last exit that only the cluster knew of when it began to settle.
    pub owed: BTreeMap<AppId, ContainerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inherited {
    /// The last attempt that stock began.
    pub attempt: u32,
    /// The secret that this attempt's AM shares with its clients.
    pub client_secret: Option<Secret>,
    /// The containers that the AM has released before their nodes returned.
    pub released: BTreeSet<ContainerId>,
}

/// What has become of an application under stock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub submitted_ms: u64,
    pub launched_ms: Option<u64>,
    /// Oldest first.
    pub attempts: Vec<AttemptRecord>,
    /// When each attempt that counts against the maximum failed.
    pub failures_ms: Vec<u64>,
    pub ending: Option<Ending>,
    pub tracking_url: String,
    /// In resource-milliseconds.
    pub spent: Resources,
    pub client_secret: Option<Secret>,
}

/// A running container, as a NodeManager describes it when it registers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survivor {
    pub id: ContainerId,
    pub size: NamedResources,
    pub key: AskKey,
    pub label: Partition,
    pub version: i32,
    pub tags: Tags,
    pub granted_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SuccessionCommand {
    /// Comes in the entry that founds the cluster.
    Expect,
    /// `master_keys` are the current one and any next.
    InheritKeys {
        epoch: u64,
        master_keys: Vec<MasterKey>,
        delegation_keys: Vec<MasterKey>,
        last_token_number: i32,
    },
    InheritTokens(Vec<(i32, DelegationToken)>),
    /// Ends the import.
    Open {
        wait_ms: u64,
    },
    /// Goes on from this stage of waiting, if the cluster is still in it.
    StopWaiting(Stage),
    Settle,
    HandBack,
    /// Undoes `Settle` or `HandBack`.
    Reopen,
}

/// What a move still waits for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub stage: Stage,
    /// The nodes of stock's AMs that have not returned. Stock's store names no others.
    pub missing_nodes: BTreeSet<NodeId>,
    /// The applications whose AMs have yet to register again or, when handing back, to collect their
    /// exits and start their grants.
    pub missing_masters: BTreeSet<AppId>,
}

impl Stage {
    /// What the stage means to an operator. `None` unless a move is under way.
    pub fn sentence(self) -> Option<&'static str> {
        Some(match self {
            Self::Open => return None,
            Self::Importing => {
                "The cluster serves nobody until a replica with --take-over has imported stock's store."
            }
            Self::AwaitingNodes => {
                "The cluster has taken over, and places nothing while nodes return."
            }
            Self::Adopting => {
                "The cluster has taken over, and preempts nothing while nodes return."
            }
            Self::Settling => {
                "The cluster is being handed back, and places nothing. `heddle hand-back --cancel` ends that."
            }
            Self::HandedBack => {
                "The cluster has been handed back, and serves nobody. Stop it, and start stock."
            }
        })
    }

    /// Whether nodes, AMs and clients are told to try another ResourceManager.
    pub fn stands_by(self) -> bool {
        matches!(self, Self::Importing | Self::HandedBack)
    }

    pub(crate) fn places(self) -> bool {
        matches!(self, Self::Open | Self::Adopting)
    }
}

impl App {
    /// When each attempt that counts against the maximum failed.
    pub fn failures_ms(&self) -> &[u64] {
        &self.failures_ms
    }
}

impl State {
    pub(crate) fn succession(&self) -> &Succession {
        &self.stored().yarn.succession
    }

    pub fn stage(&self) -> Stage {
        self.succession().stage
    }

    /// The epoch in the ids of the containers that this cluster grants.
    pub fn container_epoch(&self) -> u64 {
        self.succession().epoch
    }

    /// Whether the application is live, and came from stock's store.
    pub fn began_under_stock(&self, app: AppId) -> bool {
        self.succession().inherited.contains_key(&app)
    }

    /// The secret that stock gave an attempt's AM to share with its clients.
    pub(crate) fn inherited_client_secret(&self, attempt: AttemptId) -> Option<&Secret> {
        let inherited = self.succession().inherited.get(&attempt.app)?;
        inherited.client_secret.as_ref().filter(|_| inherited.attempt == attempt.number)
    }

    /// Whether stock can have granted this container to an application that is still live.
    pub(crate) fn is_inherited(&self, id: ContainerId) -> bool {
        let Succession { inherited, epoch, .. } = self.succession();
        inherited.get(&id.app()).is_some_and(|it| id.attempt.number <= it.attempt)
            && id.epoch() != *epoch
    }

    /// Whether a client can have drawn this id from stock, and been about to submit it at the move.
    pub(crate) fn is_drawn_from_stock(&self, id: AppId) -> bool {
        let Succession { epoch, stock_ms, opened_ms, .. } = *self.succession();
        epoch > 0
            && (stock_ms..self.founded_ms()).contains(&id.cluster_ms)
            && self.now_ms() < opened_ms.saturating_add(STOCK_IDS_LAST_MS)
    }

    pub fn progress(&self) -> Progress {
        let Succession { stage, inherited, awaited, owed, .. } = self.succession();
        let mut progress = Progress { stage: *stage, ..Progress::default() };
        match stage {
            Stage::AwaitingNodes | Stage::Adopting => {
                let is_silent = |(id, it): &(&AppId, &Inherited)| {
                    self.live_attempt(id.attempt(it.attempt))
                        .is_ok_and(|app| !app.awaits_master() && !app.attempt.record.registered)
                };
                progress.missing_masters.extend(inherited.iter().filter(is_silent).map(|it| *it.0));
                progress.missing_nodes.extend(awaited.iter().map(|(node, _)| node.clone()));
            }
            Stage::Settling => {
                let is_owed = |(id, last): &(&AppId, &ContainerId)| {
                    let mailbox = self.live_app(**id).map(|app| &app.attempt.mailbox);
                    let mut exits = mailbox.into_iter().flat_map(|it| it.uncollected_exits());
                    exits.any(|exit| exit.container == **last)
                };
                progress.missing_masters.extend(owed.iter().filter(is_owed).map(|it| *it.0));
                let nodes = self.stored().nodes.in_any_order().map(|(_, node)| node);
                let unstarted = nodes.flat_map(|node| node.containers.unstarted());
                progress.missing_masters.extend(unstarted.map(|id| id.app()));
            }
            Stage::Open | Stage::Importing | Stage::HandedBack => {}
        }
        progress
    }

    /// The command that ends the present wait for nodes, once they are back or have had their time.
    ///
    /// Nothing says how many there were. So they count as back when those of the AMs are, and no
    /// other has come for a while.
    pub fn wait_is_over(&self, now_ms: u64) -> Option<SuccessionCommand> {
        let (succession, timers) = (self.succession(), &self.settings().timers);
        let Succession { stage, opened_ms, last_return_ms, .. } = *succession;
        let (longest_ms, quiet_ms) = match stage {
            Stage::AwaitingNodes => (succession.wait_ms, 2 * timers.node_heartbeat_ms),
            Stage::Adopting => (timers.node_expiry_ms, QUIET_BEFORE_PREEMPTION_MS),
            _ => return None,
        };
        let has_passed = |since_ms: u64, span_ms| since_ms.saturating_add(span_ms) <= now_ms;
        let are_back = || {
            last_return_ms.is_some_and(|at_ms| has_passed(at_ms, quiet_ms))
                && succession.awaited.is_empty()
        };
        let is_over =
            succession.inherited.is_empty() || has_passed(opened_ms, longest_ms) || are_back();
        is_over.then_some(SuccessionCommand::StopWaiting(stage))
    }
}
