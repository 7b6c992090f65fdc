//! The leader's side of an AM's calls: what needs the log, and what the reply says.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::admit::check_place;
use crate::command::{Allocation, Command, Proposal};
use crate::constraints::Rejection;
use crate::format::Since;
use crate::model::{
    App, Delivery, Exit, Grant, Mailbox, NodeUpdate, UpdateError, UpdatedContainer,
};
use crate::request::AskRequest;
use crate::yarn::Stage;
use crate::{
    AttemptId, ContainerId, LabelExpr, Name, Outlook, Refusal, ResourceTypes, Resources, State,
    bounds,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisterMasterReply {
    pub response_id: u32,
    pub queue: QueueNotice,
    pub application_label: Option<LabelExpr>,
    pub minimum_allocation: Resources,
    pub maximum_allocation: Resources,
    /// Tasks kept from earlier attempts, or those of an unmanaged AM that registers again.
    pub inherited: Vec<Grant>,
    /// The version of each of those that has been resized.
    pub versions: Since<3, BTreeMap<ContainerId, i32>>,
    pub resource_types: ResourceTypes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueNotice {
    pub path: Name,
    pub default_label: Option<LabelExpr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllocateReply {
    pub response_id: u32,
    pub granted: Vec<Grant>,
    pub exited: Vec<Exit>,
    pub updated: Since<3, Vec<UpdatedContainer>>,
    pub update_errors: Since<3, Vec<UpdateError>>,
    pub node_updates: Vec<NodeUpdate>,
    pub preemption_warnings: Vec<ContainerId>,
    pub moved: Option<QueueNotice>,
    pub outlook: Outlook,
    pub resource_types: ResourceTypes,
    pub rejected: Since<3, Vec<Rejection>>,
    /// Tasks of earlier attempts that the reply to the registration did not have.
    pub kept: Since<3, Vec<Grant>>,
}

impl AllocateReply {
    /// Every container that needs a token.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.granted.iter().chain(self.revisited())
    }

    /// Those of them that are not new.
    pub fn revisited(&self) -> impl Iterator<Item = &Grant> {
        self.updated.iter().map(|it| &it.grant).chain(self.kept.iter())
    }
}

impl State {
    pub fn register_master_reply(
        &self,
        attempt: AttemptId,
    ) -> Result<RegisterMasterReply, Refusal> {
        let app = self.registered_attempt(attempt)?;
        let is_held = |id| app.is_resumable() && !app.attempt.mailbox.granted.contains(&id);
        let inherited =
            app.containers.iter().filter(|(id, _)| id.attempt != attempt || is_held(*id));
        Ok(RegisterMasterReply {
            response_id: app.attempt.mailbox.response_id,
            queue: self.queue_notice(app),
            application_label: app.spec.label.clone(),
            minimum_allocation: self.settings().minimum_allocation,
            maximum_allocation: self.queues()[app.leaf].config.maximum_allocation,
            versions: Since(app.revisions.iter().map(|(id, it)| (*id, it.version)).collect()),
            inherited: inherited.filter_map(|(id, container)| self.grant(id, container)).collect(),
            resource_types: self.settings().resource_types.clone(),
        })
    }

    /// The proposal for an allocate call, or `None` if it neither changes nor collects anything.
    pub fn admit_allocate(
        &self,
        call: &Allocation<AskRequest>,
    ) -> Result<Option<Proposal>, Refusal> {
        let (app, is_repeat) = self.turn_of(call.attempt, call.response_id)?;
        let mailbox = &app.attempt.mailbox;
        let needs_entry = match is_repeat {
            true => call.has_changes() && !mailbox.last.had_changes,
            false => {
                call.has_changes()
                    || mailbox.has_news(self.stored().node_updates_so_far)
                    // Only the next delivery records that the AM has had the last.
                    || (self.stage() == Stage::Settling && !mailbox.last.exited.is_empty())
                    || !app.attempt.calls_left.is_empty()
                    || call.progress_percent != app.attempt.progress_percent
            }
        };
        if !needs_entry {
            return Ok(None);
        }

        bounds::at_most(call.asks.len(), bounds::ASKS_PER_ATTEMPT, "asks")?;
        bounds::at_most(call.updates.len(), bounds::ASKS_PER_ATTEMPT, "containers to resize")?;
        if call.asks.iter().any(|(key, _)| key.is_of_increase()) {
            return Err(Refusal::invalid(
                "request ids below -2^62 at the most urgent priority are kept for increases",
            ));
        }
        for (_, launch) in &call.launches {
            bounds::at_most(launch.len(), bounds::LAUNCH_BYTES, "bytes of launch context")?;
        }
        let asks = call.asks.iter().map(|(key, request)| {
            let mut ask = self.resolve_task_ask(app, request)?;
            // Only a stock AM counts on a withdrawn ask's places being kept.
            if ask.count == 0 && app.spec.yarn.is_none() {
                ask.places.clear();
            }
            Ok((*key, ask))
        });
        let mut asks = asks.collect::<Result<Vec<_>, Refusal>>()?;
        self.mark_gangs(app, &mut asks)?;
        let places =
            |names: &[Name]| names.iter().map(|n| check_place(n)).collect::<Result<_, _>>();
        let resolved = Allocation {
            updates: Since(call.updates.iter().map(|it| self.admit_update(app, it)).collect()),
            blacklist_add: places(&call.blacklist_add)?,
            blacklist_remove: places(&call.blacklist_remove)?,
            ..call.with_asks(asks)
        };
        let command = Command::Allocate(Box::new(resolved));
        Ok(Some(if call.asks.is_empty() && call.updates.is_empty() {
            command.into()
        } else {
            self.against_these_queues(command)
        }))
    }

    /// Whether a delivery has been committed for the call with this response id.
    pub fn has_delivered(&self, attempt: AttemptId, response_id: u32) -> bool {
        self.turn_of(attempt, response_id).is_ok_and(|(_, delivered)| delivered)
    }

    /// The reply to the call with this response id: its committed delivery, or else no news.
    pub fn allocate_reply(
        &self,
        attempt: AttemptId,
        response_id: u32,
    ) -> Result<AllocateReply, Refusal> {
        let (app, delivered) = self.turn_of(attempt, response_id)?;
        let mailbox = &app.attempt.mailbox;
        let nothing = Delivery::default();
        let news = if delivered { &mailbox.last } else { &nothing };

        let kept = &self.stored().node_updates;
        let oldest = self.stored().node_updates_so_far - kept.len() as u64;
        let [from, to] = [news.node_updates.start, news.node_updates.end]
            .map(|position| position.saturating_sub(oldest) as usize);
        Ok(AllocateReply {
            response_id: mailbox.response_id,
            granted: news.granted.to_vec(),
            exited: news.exited.clone(),
            rejected: news.rejected.clone(),
            kept: news.kept.clone(),
            updated: news.updated.clone(),
            update_errors: news.update_errors.clone(),
            node_updates: kept.range(from..to).cloned().collect(),
            preemption_warnings: app.doomed.iter().copied().collect(),
            moved: news.moved.then(|| self.queue_notice(app)),
            outlook: self.outlook(app),
            resource_types: self.settings().resource_types.clone(),
        })
    }

    fn queue_notice(&self, app: &App) -> QueueNotice {
        let queue = &self.queues()[app.leaf];
        QueueNotice { path: queue.path.clone(), default_label: queue.default_label.clone() }
    }

    pub(crate) fn registered_attempt(&self, attempt: AttemptId) -> Result<&App, Refusal> {
        let app = self.live_attempt(attempt)?;
        if !app.attempt.record.registered {
            return Err(Refusal::conflict(format!("{attempt} has not registered")));
        }
        Ok(app)
    }

    /// The application, and whether the call with this response id already has its delivery.
    pub(crate) fn turn_of(
        &self,
        attempt: AttemptId,
        response_id: u32,
    ) -> Result<(&App, bool), Refusal> {
        let app = self.registered_attempt(attempt)?;
        let Mailbox { response_id: expected, resumed_at, .. } = app.attempt.mailbox;
        let response_id = if response_id == 0 { *resumed_at } else { response_id };
        if response_id != expected && Mailbox::id_after(response_id) != expected {
            return Err(Refusal::conflict(format!(
                "{attempt} sent response id {response_id}, but the last reply's was {expected}"
            )));
        }
        Ok((app, response_id != expected))
    }
}
