//! Applications and their attempts, from submission to being forgotten.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use crate::command::QueueSlot;
use crate::format::Since;
use crate::model::{
    App, AppSpec, AppState, AskKey, Attempt, Containers, Ending, Exit, FinalStatus, Mailbox,
    Policy, Preempted,
};
use crate::state::accounting::Sign;
use crate::yarn::Aggregation;
use crate::{AppId, AttemptId, Name, QueueIx, Refusal, Resources, State, bounds};

impl State {
    pub(super) fn submit(
        &mut self,
        id: AppId,
        mut spec: Arc<AppSpec>,
        priority: i32,
        slot: &QueueSlot,
    ) -> Result<(), Refusal> {
        if self.app(id).is_ok() {
            return Ok(());
        }
        self.check_unused(id)?;
        let limit = self.settings().max_applications;
        if self.stored.apps.len() >= limit as usize {
            return Err(Refusal::limit(format!(
                "the cluster already has {limit} applications, which is \
                 yarn.scheduler.capacity.maximum-applications"
            )));
        }
        let leaf = self.take_slot(slot, &spec.user)?;
        let is_unmanaged = spec.master.is_none();
        let awaits_tokens = Since(self.hold_tokens(id, &mut spec));

        let app = new_app(id, spec, (slot.queue.clone(), leaf), priority, self.stored.now_ms);
        if id.cluster_ms == self.founded_ms() {
            self.stored.drawn_ids.take(id.number);
        }
        self.stored.apps.insert(id, Box::new(App { awaits_tokens, ..app }));
        self.count_app(id, |counters| counters.count_submission(is_unmanaged));
        self.publish_submission(id);
        if is_unmanaged {
            self.note_launch(id);
        }
        self.begin_attempt(id);
        Ok(())
    }

    /// The leaf that `slot` names, created if need be, provided that it has room for one more.
    pub(super) fn take_slot(&mut self, slot: &QueueSlot, user: &Name) -> Result<QueueIx, Refusal> {
        let QueueSlot { queue: path, queue_max_apps, user_max_apps } = slot;
        let existing = self.queues().at(path).map(|queue| queue.ix);
        let in_queue = existing.map_or(0, |leaf| self.app_counts(leaf).total());
        let of_user = existing.and_then(|leaf| self.accounting.leaf_users(leaf).get(user));
        let key = match existing {
            Some(leaf) => self.queues().key(leaf, "maximum-applications"),
            None => "maximum-applications in its template".into(),
        };
        if in_queue >= *queue_max_apps {
            return Err(Refusal::limit(format!(
                "queue {path} already has {in_queue} applications, which is its limit: raise {key}"
            )));
        }
        if of_user.map_or(0, |counts| counts.total()) >= *user_max_apps {
            return Err(Refusal::limit(format!(
                "user {user} already has {user_max_apps} applications in queue {path}, which is \
                 the limit for one user: raise {key} or the queue's user-limit-factor"
            )));
        }
        if existing.is_none() {
            let (automatic, tree) = self.grown_to(path)?;
            self.stored.auto_queues = automatic;
            self.rebuild_accounting(tree);
        }
        let leaf = self.queues().at(path).filter(|queue| queue.is_leaf);
        leaf.map(|leaf| leaf.ix).ok_or_else(|| Refusal::conflict(format!("{path} is not a leaf")))
    }

    /// Enters an application's attempt in the accounting, and asks for its AM if it has none.
    pub(super) fn begin_attempt(&mut self, id: AppId) {
        let Some(app) = self.stored.apps.get(&id) else { return };
        self.accounting.account_activation(app, Sign::Plus);
        self.changes.demand.insert(id);
        self.changes.leaves.insert(app.leaf);
        if let Some(master) = app.spec.master.as_ref().filter(|_| app.awaits_master()) {
            self.set_ask(id, AskKey::MASTER, Some(master.ask.clone()));
        }
    }

    /// Fences the current attempt, and begins to end its asks and containers.
    fn close_attempt(&mut self, id: AppId, diagnostics: &str) {
        let Some(app) = self.stored.apps.get_mut(&id) else { return };
        if !app.attempt.is_closed() {
            self.accounting.account_activation(app, Sign::Minus);
            app.attempt.record.finished_ms = Some(self.stored.now_ms);
            self.accounting.account_activation(app, Sign::Plus);
            let kept_bytes = self.stored.policy.bounds.attempt_diagnostics_bytes;
            app.attempt.record.diagnostics = bounds::ends(diagnostics, kept_bytes);
            app.attempt.mailbox.granted.clear();
        }
        self.changes.demand.insert(id);
        self.changes.news.insert(id);
        self.forget_awaited_master(id);
        self.tear_down(id);
    }

    /// Takes a closed attempt, whose asks and containers have ended, out of the accounting.
    pub(super) fn retire_attempt(&mut self, id: AppId, state: AppState, status: FinalStatus) {
        let Some(app) = self.stored.apps.get(&id) else { return };
        self.accounting.account_activation(app, Sign::Minus);
        self.changes.demand.insert(id);
        self.changes.news.insert(id);
        self.changes.leaves.insert(app.leaf);
        self.stored.keepers.remove(&id);
        self.publish_attempt_end(id, state, status);
    }

    pub(super) fn master_exited(&mut self, exit: &Exit) {
        let Exit { container, status, diagnostics } = exit;
        let Some(app) = self.stored.apps.get_mut(&container.app()) else { return };
        let Some((_, node)) = app.attempt.record.master.clone() else { return };
        let Policy { retries, diagnostics: wording, .. } = &**self.stored.policy;
        let why = match diagnostics.is_empty() {
            true => wording.master_exited.fill(&[&node, status]),
            false => wording.master_exited_saying.fill(&[&node, status, diagnostics]),
        };
        if !retries.blameless_exits.contains(status) {
            app.am_blacklist.insert(node.host);
        }
        let counts = !retries.uncounted_exits.contains(status)
            || (retries.single_attempt_is_final && app.spec.max_attempts == 1);
        self.fail_attempt(container.attempt, why, counts);
    }

    /// Ends an attempt, and starts the next one or fails the application.
    pub(super) fn fail_attempt(&mut self, attempt: AttemptId, why: String, counts: bool) {
        let Ok(app) = self.live_attempt(attempt) else { return };
        let (id, spec) = (app.id, app.spec.clone());
        let (now_ms, mut failures_ms) = (self.stored.now_ms, app.failures_ms.clone());
        if let Some(validity_ms) = spec.yarn.as_ref().and_then(|yarn| yarn.failure_validity_ms) {
            failures_ms.retain(|at_ms| now_ms.saturating_sub(*at_ms) <= validity_ms);
        }
        failures_ms.extend(counts.then_some(now_ms));
        if failures_ms.len() >= spec.max_attempts as usize {
            let diagnostics = self.wording().last_attempt_failed.fill(&[&attempt.number, &why]);
            return self.end_app(id, AppState::Failed, FinalStatus::Failed, diagnostics);
        }

        self.stored.apps.entry(id).and_modify(|app| app.failures_ms = failures_ms);
        self.close_attempt(id, &self.wording().attempt_failed.fill(&[&why]));
    }

    pub(super) fn begin_next_attempt(&mut self, id: AppId) {
        let Some(app) = self.stored.apps.get_mut(&id) else { return };
        let next = id.attempt(app.attempt.id().number.saturating_add(1));
        let next = new_attempt(next, &app.spec, self.stored.now_ms);
        let ended = std::mem::replace(&mut app.attempt, next);
        if app.spec.keep_containers {
            // The last delivery may never have arrived.
            app.attempt.mailbox.exited = ended.mailbox.uncollected_exits().cloned().collect();
        }
        app.earlier_attempts.push(ended.record);
        let kept = self.stored.policy.bounds.attempts_kept;
        app.earlier_attempts.drain(..app.earlier_attempts.len().saturating_sub(kept));
        self.begin_attempt(id);
    }

    pub(super) fn kill(&mut self, id: AppId, diagnostics: String) {
        self.end_app(id, AppState::Killed, FinalStatus::Killed, diagnostics);
    }

    pub(super) fn end_app(
        &mut self,
        id: AppId,
        state: AppState,
        status: FinalStatus,
        diagnostics: String,
    ) {
        let Some(app) = self.stored.apps.get_mut(&id).filter(|app| app.ending.is_none()) else {
            return;
        };
        let at_ms = self.stored.now_ms;
        app.ending = Some(Ending { state, status, diagnostics: diagnostics.clone(), at_ms });
        self.close_attempt(id, &diagnostics);
    }

    /// Moves an application that has nothing left to the finished ones.
    pub(super) fn retire_app(&mut self, id: AppId, state: AppState) {
        let is_unmanaged = self.live_app(id).is_some_and(|app| app.spec.master.is_none());
        self.count_app(id, |counters| counters.count_ending(state, is_unmanaged));
        let Some(mut app) = self.stored.apps.remove(&id) else { return };
        self.touch_queue(&app.queue);
        self.forget_inheritance(id);
        self.end_need_for_tokens(id, !std::mem::take(&mut *app.awaits_tokens));
        if state == AppState::Finished {
            app.attempt.progress_percent = 100;
        }
        // Keep only what reports show.
        app.attempt.mailbox = Mailbox::default();
        app.attempt.blacklist.clear();
        if self.settings().log_aggregation_ms.is_some() {
            app.logs.awaited = app.visited.nodes().collect();
        }
        self.order_cleanup(id, std::mem::take(&mut app.visited).nodes());
        app.leaf = QueueIx::default();
        if let Some(master) = &mut Arc::make_mut(&mut app.spec).master {
            master.launch = Bytes::new();
        }
        if self.level() >= 3 {
            app.shrink_for_history(&self.policy().bounds);
        }
        let app = Arc::<App>::from(app);
        self.changes.ended.push(app.clone());
        self.stored.finished.insert(id, app);
        self.stored.finish_order.push_back(id);
        self.publish_end(id);
        self.forget_old_apps();
    }

    pub(super) fn forget_old_apps(&mut self) {
        let keep = self.settings().max_completed_applications as usize;
        let excess = self.stored.finish_order.len().saturating_sub(keep);
        for id in self.stored.finish_order.drain(..excess) {
            self.stored.finished.remove(&id);
        }
    }

    pub(super) fn move_app(&mut self, id: AppId, slot: &QueueSlot) -> Result<(), Refusal> {
        let app = self.unfinished_app(id)?;
        if app.queue == slot.queue {
            return Ok(());
        }
        let (user, from) = (app.user().clone(), app.queue.clone());
        let leaf = self.take_slot(slot, &user)?;
        self.touch_queue(&from);
        self.count_move(id, &slot.queue);

        let Some(app) = self.stored.apps.get_mut(&id) else { return Ok(()) };
        self.accounting.account_app(app, Sign::Minus);
        self.changes.leaves.extend([app.leaf, leaf]);
        (app.queue, app.leaf) = (slot.queue.clone(), leaf);
        // An AM that has yet to start must pass its new queue's limits.
        let must_qualify = app.awaits_master();
        app.attempt.activated &= !must_qualify;
        app.attempt.mailbox.moved = app.attempt.record.registered;
        self.accounting.account_app(app, Sign::Plus);
        self.changes.demand.insert(id);
        self.changes.news.insert(id);
        // The application's use now counts elsewhere, in any number of partitions.
        self.changes.everything = true;
        self.stored.epoch += 1;
        if must_qualify {
            self.trim_reservations(id, AskKey::MASTER, 0);
        }
        self.publish_update(id);
        Ok(())
    }

    pub(super) fn set_lifetime(&mut self, id: AppId, lifetime_ms: u64) -> Result<(), Refusal> {
        self.unfinished_app(id)?;
        if let Some(app) = self.stored.apps.get_mut(&id) {
            Arc::make_mut(&mut app.spec).lifetime_ms = Some(lifetime_ms);
        }
        Ok(())
    }

    pub(super) fn set_priority(&mut self, id: AppId, priority: i32) -> Result<(), Refusal> {
        self.unfinished_app(id)?;
        let Some(app) = self.stored.apps.get_mut(&id) else { return Ok(()) };
        self.accounting.account_activation(app, Sign::Minus);
        app.priority = priority;
        self.accounting.account_activation(app, Sign::Plus);
        self.changes.demand.insert(id);
        self.publish_update(id);
        Ok(())
    }
}

pub(super) fn new_app(
    id: AppId,
    spec: Arc<AppSpec>,
    (queue, leaf): (Name, QueueIx),
    priority: i32,
    submitted_ms: u64,
) -> App {
    App {
        id,
        attempt: new_attempt(id.attempt(1), &spec, submitted_ms),
        spec,
        queue,
        priority,
        submitted_ms,
        launched_ms: Since::default(),
        ending: None,
        earlier_attempts: Vec::new(),
        failures_ms: Vec::new(),
        am_blacklist: BTreeSet::new(),
        containers: Containers::default(),
        failed_containers: Since::default(),
        revisions: Since::default(),
        labels: Vec::new(),
        visited: Default::default(),
        spent: Resources::ZERO,
        preempted: Preempted::default(),
        has_gang: Since::default(),
        logs: Aggregation::default(),
        tagged: Since::default(),
        awaits_tokens: Since::default(),
        leaf,
        used: BTreeMap::new(),
        outstanding: 0,
        launch_bytes: 0,
        reserved: BTreeMap::new(),
        doomed: BTreeSet::new(),
    }
}

pub(super) fn new_attempt(id: AttemptId, spec: &AppSpec, now_ms: u64) -> Attempt {
    let am_partition = spec.master.as_ref().map(|master| master.ask.label.first().clone());
    Attempt::new(id, am_partition.unwrap_or_default(), now_ms)
}
