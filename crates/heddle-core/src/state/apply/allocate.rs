//! An AM's calls.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use super::asks::check_bounds;
use crate::command::Allocation;
use crate::format::Since;
use crate::model::{App, AppState, Ask, AskKey, Delivery, FinalStatus, Mailbox};
use crate::{AppId, AttemptId, ContainerId, NodeId, Refusal, State, bounds};

impl State {
    pub(super) fn register_master(
        &mut self,
        attempt: AttemptId,
        tracking_url: String,
    ) -> Result<(), Refusal> {
        if self.live_attempt(attempt)?.awaits_master() {
            return Err(Refusal::conflict(format!("{attempt} has no AM container yet")));
        }
        let (level, so_far) = (self.level(), self.stored.node_updates_so_far);
        let Some(app) = self.stored.apps.get_mut(&attempt.app) else { return Ok(()) };
        if !app.attempt.record.registered {
            app.attempt.record.registered = true;
            app.attempt.tracking_url = tracking_url;
            app.attempt.mailbox.last_mut().node_updates = so_far..so_far;
            self.mark_master_running(attempt.app);
            self.note_registration(attempt.app);
            self.publish_registration(attempt.app);
        } else if level >= 3 && app.is_resumable() {
            *app.attempt.mailbox.resumed_at = app.attempt.mailbox.response_id;
        }
        Ok(())
    }

    /// An AM that has registered has started, so it must never be started again, even if its
    /// NodeManager restarts before it has reported the container.
    fn mark_master_running(&mut self, id: AppId) {
        let master = self.live_app(id).and_then(|app| app.attempt.record.master.as_ref());
        if let Some(&(container, _)) = master
            && let Some(node) = self.container(container).map(|container| container.node)
            && self.level() >= 3
            && self.manager(node).is_some()
        {
            self.mark_running(container, node, None);
            self.begin_turn(node);
        }
    }

    pub(super) fn describe_master(
        &mut self,
        attempt: AttemptId,
        rpc: Option<NodeId>,
        tracking_url: Option<String>,
    ) {
        let app = self.stored.apps.get_mut(&attempt.app);
        let Some(live) = app.map(|app| &mut app.attempt).filter(|live| live.id() == attempt) else {
            return;
        };
        live.rpc = rpc.or(live.rpc.take());
        live.tracking_url = tracking_url.unwrap_or(take(&mut live.tracking_url));
    }

    pub(super) fn allocate(&mut self, call: Allocation<Ask>) -> Result<(), Refusal> {
        let (app, is_repeat) = self.turn_of(call.attempt, call.response_id)?;
        // A late copy of an empty poll can take a response id first. The AM's real call with that id
        // then looks like a repeat, but its changes have yet to be made.
        if is_repeat && (app.attempt.mailbox.last.had_changes || !call.has_changes()) {
            return Ok(());
        }
        let most = &self.policy().bounds;
        check_bounds(app, &call.asks, most)?;
        let blacklisted = app.attempt.blacklist.len() + call.blacklist_add.len();
        bounds::at_most(blacklisted, most.blacklist_per_attempt, "blacklisted places")?;

        let id = app.id;
        // As in stock, a decrease and an error are answered in the reply to their own call.
        self.update_containers(id, &call.updates, call.asks.len());
        if !is_repeat {
            self.deliver(id);
        }
        self.make_changes(id, call);
        if !is_repeat {
            self.reject_overdue_asks(id);
        }
        Ok(())
    }

    /// Moves the oldest of the waiting news into a new delivery. The previous one has been
    /// acknowledged.
    fn deliver(&mut self, id: AppId) {
        let Some(app) = self.live_app(id) else { return };
        let most = self.policy().bounds;
        // Each grant becomes an exit, so those would pile up if grants always came faster.
        let most_grants = match app.attempt.mailbox.exited.len() > most.exits_per_delivery {
            true => most.exits_per_delivery,
            false => most.grants_per_delivery,
        };
        let fresh = app.attempt.mailbox.granted.iter().take(most_grants);
        let granted = fresh.filter_map(|id| self.grant(id, app.containers.get(&id)?)).collect();

        let kept = app.attempt.mailbox.kept.iter();
        let kept = Since(kept.filter_map(|id| self.grant(*id, app.containers.get(id)?)).collect());

        let updated = Since(self.take_updated(id, most.exits_per_delivery));
        let so_far = self.stored.node_updates_so_far;
        let Some(app) = self.stored.apps.get_mut(&id) else { return };
        let mailbox = &mut app.attempt.mailbox;
        let later_exits =
            mailbox.exited.split_off(mailbox.exited.len().min(most.exits_per_delivery));
        mailbox.last = Arc::new(Delivery {
            granted,
            exited: replace(&mut mailbox.exited, later_exits),
            moved: take(&mut mailbox.moved),
            node_updates: mailbox.last.node_updates.end..so_far,
            had_changes: false,
            rejected: Default::default(),
            kept,
            updated,
            update_errors: take(&mut mailbox.update_errors),
        });
        mailbox.granted.remove_first(most_grants);
        mailbox.kept.clear();
        mailbox.warnings_changed = false;
        mailbox.response_id = Mailbox::id_after(mailbox.response_id);
        if mailbox.response_id == 0 {
            *mailbox.resumed_at = 0;
        }
        if mailbox.granted.is_empty() {
            forget_satisfied_asks(app, most.dormant_asks_per_attempt);
        }
    }

    fn make_changes(&mut self, id: AppId, call: Allocation<Ask>) {
        let Some(app) = self.stored.apps.get_mut(&id) else { return };
        let attempt = &mut app.attempt;
        attempt.mailbox.last_mut().had_changes = call.has_changes();
        attempt.progress_percent = call.progress_percent;
        if !call.blacklist_add.is_empty() || !call.blacklist_remove.is_empty() {
            attempt.blacklist.extend(call.blacklist_add);
            call.blacklist_remove.iter().for_each(|place| _ = attempt.blacklist.remove(place));
            self.changes.demand.insert(id);
        }

        for (key, ask) in &call.asks {
            match ask.constraints.as_ref().and_then(|it| it.calls_allowed) {
                Some(calls) => attempt.calls_left.insert(*key, calls),
                None => attempt.calls_left.remove(key),
            };
        }

        // The AM counted its wants before it could know of these grants, which meet some of them.
        let crossing = if call.asks.is_empty() { BTreeMap::new() } else { app.unseen_grants(true) };
        for (key, mut ask) in call.asks {
            for container in crossing.get(&key).into_iter().flatten() {
                self.count_against(&mut ask, *container);
            }
            self.set_ask(id, key, Some(ask));
        }

        for (container, launch) in call.launches {
            self.launch(id, container, launch);
        }
        self.release(id, call.releases);
    }

    /// Counts a container as granted for `ask`, if that ask could have been given it.
    fn count_against(&self, ask: &mut Ask, id: ContainerId) {
        let Some((app, container)) = self.live_app(id.app()).zip(self.container(id)) else {
            return;
        };
        if (container.size(), container.terms.label) != (ask.size, app.label_index(&ask.label))
            || app.tagged.get(&id) != ask.tags()
        {
            return;
        }
        if self.level() < 3 {
            ask.count = ask.count.saturating_sub(1);
        } else if let Some(node) = self.node(container.node)
            && let Some(locality) = ask.locality(node)
            && ask.count > 0
            && !node.is_in(&app.attempt.blacklist)
        {
            ask.take(node, locality);
        }
    }

    pub(super) fn finish_master(
        &mut self,
        attempt: AttemptId,
        status: FinalStatus,
        diagnostics: String,
    ) -> Result<(), Refusal> {
        let is_repeat = self
            .app(attempt.app)
            .is_ok_and(|app| app.attempt.id() == attempt && app.state() == AppState::Finished);
        if !is_repeat {
            self.registered_attempt(attempt)?;
            self.end_app(attempt.app, AppState::Finished, status, diagnostics);
        }
        Ok(())
    }
}

/// Leaves up to `most_dormant` of a stock AM's that still name places. Request ids tend to rise,
/// so those with the highest keys stay.
fn forget_satisfied_asks(app: &mut App, most_dormant: usize) {
    let is_stock = app.spec.yarn.is_some();
    let is_dormant =
        |ask: &Ask| is_stock && ask.count == 0 && ask.places.values().any(|place| place.count > 0);
    let dormant = app.attempt.asks.iter().rev().filter(|(_, ask)| is_dormant(ask));
    let lowest: Option<AskKey> = dormant.take(most_dormant).map(|(key, _)| *key).last();
    app.attempt.asks.retain(|key, ask| {
        ask.count > 0 || (is_dormant(ask) && lowest.is_some_and(|lowest| *key >= lowest))
    });
}
