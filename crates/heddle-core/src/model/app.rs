use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Ask, AskKey, Attempt, AttemptRecord, Container, Containers, FailedContainers, NodeKey,
    Revision, Visits,
};
use crate::constraints::Tags;
use crate::format::Since;
use crate::yarn::{Aggregation, YarnSpec};
use crate::{AppId, ContainerId, LabelExpr, Name, Partition, QueueIx, Refusal, Resources, bounds};

/// The parts of a submission that never change, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppSpec {
    pub name: String,
    pub user: Name,
    pub kind: Name,
    pub tags: Vec<Name>,
    pub label: Option<LabelExpr>,
    /// `None` for an unmanaged AM.
    pub master: Option<MasterSpec>,
    /// What the application's AM counts for against AM limits.
    pub am_charge: Resources,
    pub max_attempts: u32,
    pub lifetime_ms: Option<u64>,
    pub keep_containers: bool,
    /// `None` for a native application.
    pub yarn: Option<YarnSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MasterSpec {
    pub ask: Ask,
    pub launch: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct App {
    pub id: AppId,
    pub spec: Arc<AppSpec>,
    /// The full path.
    pub queue: Name,
    pub priority: i32,
    pub submitted_ms: u64,
    /// When its first AM started. An unmanaged one is taken to run from the submission.
    pub launched_ms: Since<3, Option<u64>>,
    pub ending: Option<Ending>,
    pub attempt: Attempt,
    pub earlier_attempts: Vec<AttemptRecord>,
    /// When each attempt that still counts against `max_attempts` failed.
    pub(crate) failures_ms: Vec<u64>,
    /// The hosts on which the application's AM has failed.
    pub am_blacklist: BTreeSet<Name>,
    pub containers: Containers,
    /// Those of all its attempts. The record outlives the application's end.
    pub failed_containers: Since<3, FailedContainers>,
    /// Only a container that its AM has asked to resize has one.
    pub(crate) revisions: Since<3, BTreeMap<ContainerId, Revision>>,
    /// Every label expression with which the application has asked for tasks.
    pub(crate) labels: Vec<LabelUse>,
    pub(crate) visited: Visits,
    /// The resource-milliseconds of the containers that have ended.
    pub(crate) spent: Resources,
    pub preempted: Preempted,
    /// Whether it has been granted a gang, whose containers are of no use without each other.
    pub has_gang: Since<3, bool>,
    pub(crate) logs: Aggregation,
    /// The allocation tags of the live containers that have any.
    pub tagged: Since<3, BTreeMap<ContainerId, Tags>>,
    /// Whether its tokens have yet to be renewed for the first time, before which it is not activated.
    pub awaits_tokens: Since<3, bool>,

    #[serde(skip)]
    pub(crate) leaf: QueueIx,
    /// Reservations included.
    #[serde(skip)]
    pub used: BTreeMap<Partition, Resources>,
    /// The sum of the asks' counts.
    #[serde(skip)]
    pub(crate) outstanding: u64,
    /// The sum of the containers' [`Container::launch_bytes`].
    #[serde(skip)]
    pub(crate) launch_bytes: usize,
    /// The room that is reserved for each of its asks.
    #[serde(skip)]
    pub(crate) reserved: BTreeMap<AskKey, Reserved>,
    /// The containers that some reservation is going to preempt.
    #[serde(skip)]
    pub(crate) doomed: BTreeSet<ContainerId>,
}

/// The reservations of one ask.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reserved {
    /// The sum of the reservations' counts.
    pub containers: u32,
    pub nodes: BTreeSet<NodeKey>,
}

impl Reserved {
    pub(crate) fn add(&mut self, node: NodeKey, containers: u32) {
        self.containers = self.containers.saturating_add(containers);
        self.nodes.insert(node);
    }
}

/// What an application has lost to preemption, in all its attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preempted {
    pub tasks: u64,
    pub masters: u64,
    /// The sum of their sizes.
    pub resources: Resources,
    resource_ms: Resources,
}

impl Preempted {
    pub(crate) fn add(&mut self, container: &Container, resource_ms: Resources) {
        *if container.is_master() { &mut self.masters } else { &mut self.tasks } += 1;
        self.resources += container.size();
        self.resource_ms += resource_ms;
    }

    /// The part of [`App::resource_seconds`] that went into those containers.
    pub fn resource_seconds(&self) -> Resources {
        self.resource_ms.map(|resource_ms| resource_ms / 1000)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LabelUse {
    pub label: LabelExpr,
    /// Containers awaited or live.
    pub containers: u64,
    /// The serial of the command that last lowered `containers`.
    pub lowered_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppState {
    Accepted,
    Running,
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FinalStatus {
    Succeeded,
    Failed,
    Killed,
    /// A service that was stopped. This and the next come only from stock AMs.
    Ended,
    Undefined,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub state: AppState,
    pub status: FinalStatus,
    pub diagnostics: String,
    pub at_ms: u64,
}

impl App {
    pub fn state(&self) -> AppState {
        match &self.ending {
            Some(ending) => ending.state,
            None if self.attempt.record.registered => AppState::Running,
            None => AppState::Accepted,
        }
    }

    pub fn user(&self) -> &Name {
        &self.spec.user
    }

    /// Whether the application is in the queue with this full path, or in one below that.
    pub fn is_under(&self, path: &str) -> bool {
        self.queue.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Oldest first, up to the current one.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &AttemptRecord> {
        self.earlier_attempts.iter().chain([&self.attempt.record])
    }

    /// Whether the application's one ask is for its AM's container.
    pub fn awaits_master(&self) -> bool {
        self.spec.master.is_some() && self.attempt.record.master.is_none()
    }

    /// Whether another process may register for the running attempt, and take over its containers.
    pub(crate) fn is_resumable(&self) -> bool {
        self.spec.master.is_none() && self.spec.keep_containers
    }

    /// The live containers that the AM has yet to hear of, by ask. `with_last` adds those of the
    /// last delivery.
    pub(crate) fn unseen_grants(&self, with_last: bool) -> BTreeMap<AskKey, Vec<ContainerId>> {
        let mailbox = &self.attempt.mailbox;
        let last = mailbox.last.granted.ids().filter(|_| with_last);
        let mut unseen = BTreeMap::<_, Vec<_>>::new();
        for id in last.chain(mailbox.granted.iter()) {
            if let Some(container) = self.containers.get(&id) {
                unseen.entry(container.key()).or_default().push(id);
            }
        }
        unseen
    }

    /// Whether the application makes its user one of its queue's active users.
    pub(crate) fn is_asking(&self) -> bool {
        self.attempt.activated && self.outstanding > 0 && !self.attempt.is_closed()
    }

    /// Each resource multiplied by the seconds for which it was held, up to `now_ms`.
    pub fn resource_seconds(&self, now_ms: u64) -> Resources {
        let live =
            self.containers.iter().map(|(id, container)| self.spent_by(id, container, now_ms));
        (self.spent + live.sum()).map(|resource_ms| resource_ms / 1000)
    }

    pub(crate) fn label_index(&self, label: &LabelExpr) -> Option<u8> {
        self.labels.iter().position(|used| used.label == *label)?.try_into().ok()
    }

    /// The number of a label expression, with `containers` more counted under it. The application
    /// may have `most` expressions.
    pub(crate) fn count_under(
        &mut self,
        label: &LabelExpr,
        containers: u64,
        most: usize,
    ) -> Result<u8, Refusal> {
        let known = self.label_index(label).map(usize::from);
        let index = known.unwrap_or(self.labels.len());
        bounds::at_most(index + 1, most, "label expressions")?;
        if known.is_none() {
            self.labels.push(LabelUse { label: label.clone(), containers: 0, lowered_at: 0 });
        }
        self.labels[index].containers += containers;
        Ok(index as u8)
    }

    /// The expression that asked for a container.
    pub(crate) fn label_of(&self, container: &Container) -> Option<&LabelExpr> {
        match container.terms.label {
            Some(index) => Some(&self.labels.get(usize::from(index))?.label),
            None => Some(&self.spec.master.as_ref()?.ask.label),
        }
    }
}

impl LabelUse {
    pub(crate) fn lower(&mut self, count: u32, serial: u64) {
        self.containers = self.containers.saturating_sub(count.into());
        self.lowered_at = serial;
    }
}
