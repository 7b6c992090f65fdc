//! Copies of the state: all that is stored, for a snapshot, and the part on which a trial can run,
//! which is all that scheduling reads, and no secret.
//!
//! A copy is taken under the lock that `apply` needs, so it leaves out the nodes' lists of
//! containers, and a trial's also histories and mailboxes. It shares the containers and the
//! applications' visits with the state, until either changes them. Everything else about it happens
//! after the lock has been released.

use std::sync::Arc;

use bytes::Bytes;

use super::{State, Stored};
use crate::command::{Command, Entry, Step};
use crate::format::{Needs, Since};
use crate::model::{App, Attempt, AttemptRecord, Container, Node, Phase};
use crate::yarn::{HostLists, Succession, YarnState};
use crate::{NodeTarget, Refusal, bounds};

// What each thing costs to copy and restore, in containers.
const NODE: u64 = 8;
const APP: u64 = 12;
const ASK: u64 = 4;
const NAME: u64 = 1;
const VISITS_PER_CONTAINER: u64 = 8;

/// A copy that has yet to be made a [`State`].
pub struct TrialCopy(Stored);

impl TrialCopy {
    /// Drops the launch contexts, works out what is derived, and ends what was already ending.
    pub fn into_state(self) -> State {
        let Self(mut stored) = self;
        for app in stored.apps.values_mut() {
            if let Some(master) = &mut Arc::make_mut(&mut app.spec).master {
                master.launch = Bytes::new();
            }
            let is_starting = |it: &Container| matches!(it.phase, Phase::Starting(_));
            app.containers.edit(is_starting, |it| it.phase = Phase::Starting(Box::default()));
        }
        let mut state = State::restore(stored);
        while state.has_teardowns() {
            let proposals = vec![Command::Round(vec![Step::TearDown(Needs)]).into()];
            state.apply(0, Entry { level: state.level(), term: 0, now_ms: 0, proposals });
        }
        state
    }
}

impl State {
    /// What is stored, to be written out or [restored](Self::restore).
    pub fn copy_for_snapshot(&self) -> Stored {
        let from = &self.stored;
        Stored {
            nodes: from.nodes.map_values(|node| Box::new(node.without_containers())),
            config: from.config.clone(),
            versions: from.versions.clone(),
            auto_queues: from.auto_queues.clone(),
            labels: from.labels.clone(),
            departed: from.departed.clone(),
            node_updates: from.node_updates.clone(),
            apps: from.apps.clone(),
            finished: from.finished.clone(),
            finish_order: from.finish_order.clone(),
            answered: from.answered.clone(),
            yarn: from.yarn.clone(),
            policy: from.policy.clone(),
            drawn_ids: from.drawn_ids.clone(),
            trust: from.trust.clone(),
            timeline: from.timeline.clone(),
            counters: from.counters.clone(),
            keepers: from.keepers.clone(),
            teardowns: from.teardowns.clone(),
            ..*from
        }
    }

    /// What a trial's copy costs in time and memory, counted in containers. The count stops soon
    /// after [`bounds::TRIAL_WEIGHT`], so that it is itself bounded.
    pub fn trial_weight(&self) -> u64 {
        let names = |count: usize| NAME * count as u64;
        let nodes = self.stored.nodes.in_any_order();
        let nodes = nodes.map(|(_, node)| NODE + names(node.spec.attributes.len()));
        let hosts = self.mapped_attributes().values().map(|mapped| NODE + names(mapped.len()));
        let apps = self.stored.apps.in_any_order().map(|(_, app)| {
            let asks = app.attempt.asks.values().map(|ask| ASK + names(ask.places.len()));
            APP + asks.sum::<u64>()
                + app.containers.len() as u64
                + app.visited.len() as u64 / VISITS_PER_CONTAINER
                + ASK * app.revisions.len() as u64
                + names(app.tagged.len())
                + names(app.attempt.blacklist.len() + app.am_blacklist.len())
        });
        let ending = self.stored.teardowns.values().map(|it| names(it.released.len()));
        let mut weight = NODE * self.queues().iter().len() as u64;
        for part in nodes.chain(hosts).chain(apps).chain(ending) {
            weight += part;
            if weight > bounds::TRIAL_WEIGHT {
                break;
            }
        }
        weight
    }

    /// Refuses if a trial would take too much time or memory.
    pub fn copy_for_trial(&self) -> Result<TrialCopy, Refusal> {
        self.copy_within(bounds::TRIAL_WEIGHT)
    }

    /// A copy, unless its [`Self::trial_weight`] is over `most`.
    pub fn copy_within(&self, most: u64) -> Result<TrialCopy, Refusal> {
        if self.trial_weight() > most {
            return Err(Refusal::limit(format!(
                "the state is too large for a trial: its nodes, asks and containers count for over \
                 {most} containers"
            )));
        }
        let from = &self.stored;
        let shut_out = from.nodes.in_any_order().map(|(_, node)| node);
        let shut_out = shut_out.filter(|node| !node.is_active() && self.is_shut_out(node));
        let exclude = shut_out.map(|node| (NodeTarget::Node(node.id().clone()), None)).collect();
        // No `..` here, so that whoever adds a field must decide whether scheduling reads it.
        Ok(TrialCopy(Stored {
            level: from.level,
            founded_ms: from.founded_ms,
            now_ms: from.now_ms,
            serial: from.serial,
            epoch: from.epoch,
            config: from.config.clone(),
            versions: from.versions.clone(),
            auto_queues: from.auto_queues.clone(),
            labels: from.labels.clone(),
            nodes: from.nodes.map_values(|node| Box::new(node.for_trial())),
            nodes_registered: from.nodes_registered,
            departed: from.departed.clone(),
            apps_issued: from.apps_issued,
            apps: from.apps.map_values(|app| Box::new(app.for_trial())),
            totals: from.totals,
            policy: from.policy.clone(),
            keepers: from.keepers.clone(),
            teardowns: from.teardowns.clone(),
            yarn: YarnState {
                host_lists: Some(HostLists { exclude, ..HostLists::default() }),
                attributes: from.yarn.attributes.clone(),
                // A trial says what happens once no move holds the planner back.
                succession: Since(Succession {
                    epoch: from.yarn.succession.epoch,
                    awaited: from.yarn.succession.awaited.clone(),
                    ..Succession::default()
                }),
                ..YarnState::default()
            },

            node_updates: Default::default(),
            node_updates_so_far: 0,
            finished: Default::default(),
            finish_order: Default::default(),
            answered: Default::default(),
            drawn_ids: Default::default(),
            trust: Default::default(),
            timeline: Default::default(),
            counters: Default::default(),
        }))
    }

    /// Whether the include and exclude files keep the node out, so that only they can let it back.
    pub fn is_shut_out(&self, node: &Node) -> bool {
        self.host_lists().is_some_and(|lists| lists.verdict(node.id()).is_some())
    }
}

impl Node {
    fn without_containers(&self) -> Self {
        Self {
            spec: self.spec.clone(),
            label: self.label.clone(),
            reservation: self.reservation.clone(),
            departed_as: self.departed_as.clone(),
            origins: self.origins.clone(),
            profile: self.profile.clone(),
            resized: self.resized.clone(),

            containers: Default::default(),
            revised: Default::default(),
            ..*self
        }
    }

    fn for_trial(&self) -> Self {
        Self {
            spec: self.spec.clone(),
            label: self.label.clone(),
            reservation: self.reservation.clone(),
            resized: self.resized.clone(),

            departed_as: Default::default(),
            origins: Default::default(),
            profile: Default::default(),
            containers: Default::default(),
            revised: Default::default(),
            ..*self
        }
    }
}

impl App {
    fn for_trial(&self) -> Self {
        let Self { attempt, .. } = self;
        let record = AttemptRecord {
            master: attempt.record.master.clone(),
            diagnostics: String::new(),
            ..attempt.record
        };
        let attempt = Attempt {
            record,
            am_partition: attempt.am_partition.clone(),
            asks: attempt.asks.clone(),
            blacklist: attempt.blacklist.clone(),

            tracking_url: String::new(),
            rpc: None,
            mailbox: Default::default(),
            registered_constraints: Default::default(),
            calls_left: Default::default(),
            ..*attempt
        };
        Self {
            attempt,
            spec: self.spec.clone(),
            queue: self.queue.clone(),
            failures_ms: self.failures_ms.clone(),
            am_blacklist: self.am_blacklist.clone(),
            containers: self.containers.clone(),
            labels: self.labels.clone(),
            visited: self.visited.clone(),
            revisions: self.revisions.clone(),
            tagged: self.tagged.clone(),
            ending: self.ending.clone(),

            earlier_attempts: Vec::new(),
            failed_containers: Default::default(),
            logs: Default::default(),
            used: Default::default(),
            reserved: Default::default(),
            doomed: Default::default(),
            ..*self
        }
    }
}
