//! A container's life: granted, started, ended.

use std::sync::Arc;

use bytes::Bytes;

use super::asks::count_outstanding;
use crate::command::Placement;
use crate::config::AppOrder;
use crate::model::{
    Container, Exit, FailedContainer, Locality, NodeKey, Phase, Terms, exit_status,
};
use crate::state::accounting::Sign;
use crate::timeline::{ContainerEnd, ContainerFacts};
use crate::{AppId, ContainerId, State, Stored};

impl State {
    /// Grants a container. The placement has been checked.
    pub(super) fn place(&mut self, placement: &Placement, locality: Locality) {
        let Placement { attempt, key, size, .. } = *placement;
        let Some(app) = self.stored.apps.get_mut(&attempt.app) else { return };
        let Some(node) = self.stored.nodes.get_mut(&placement.node) else { return };
        let Some(ask) = app.attempt.asks.get_mut(&key) else { return };
        if let Some(&increase) = ask.increase() {
            return self.grant_increase(increase, size);
        }
        ask.take(node, locality);
        let (label, still_wanted, tags) = (ask.label.clone(), ask.count, ask.tags().cloned());
        self.accounting.account_grant(app, label.first(), node.partition(), size);
        count_outstanding(app, 1, Sign::Minus, &mut self.accounting, &mut self.changes);

        app.attempt.containers_issued += 1;
        let id = ContainerId::new(
            attempt,
            self.stored.yarn.succession.epoch,
            app.attempt.containers_issued,
        );
        let (mut phase, mut terms) = (Phase::Granted, Terms { size, key, label: None });
        if let Some(master) = app.spec.master.as_ref().filter(|_| app.awaits_master()) {
            phase = Phase::Starting(master.launch.clone().into());
            self.accounting.account_activation(app, Sign::Minus);
            app.attempt.am_partition = node.partition().clone();
            self.accounting.account_activation(app, Sign::Plus);
            app.attempt.record.master = Some((id, node.id().clone()));
            app.attempt.asks.remove(&key);
            self.changes.orders.insert(node.key);
        } else {
            terms.label = app.label_index(&label);
            app.attempt.mailbox.granted.insert(id);
            self.changes.news.insert(app.id);
        }
        let is_master = terms.label.is_none();
        let (terms, granted_ms) = (app.containers.share(terms), self.stored.now_ms);
        app.containers.insert(id, Container { node: node.key, terms, locality, granted_ms, phase });
        self.accounting.change_room(node, |node| node.used += size);
        node.containers.add(id);
        self.changes.nodes.insert(node.key);
        self.stored.totals.granted += 1;
        if !app.reserved.is_empty() {
            self.trim_reservations(attempt.app, key, still_wanted);
        }
        if let Some(tags) = tags {
            self.tag(id, placement.node, tags);
        }
        self.count_container(attempt.app, placement.node, |it| it.count_grant(locality));
        if is_master {
            self.note_allocation(attempt.app);
        }
        self.publish_grant(id);
    }

    /// Orders a granted container started. A repeat, or one for an ended container, does nothing.
    pub(super) fn launch(&mut self, app: AppId, id: ContainerId, launch: Bytes) {
        let app = self.stored.apps.get_mut(&app);
        let Some(container) = app.and_then(|app| app.containers.get_mut(&id)) else { return };
        if container.phase == Phase::Granted {
            container.phase = Phase::Starting(launch.into());
            self.changes.orders.insert(container.node);
        }
    }

    /// Records that a node has taken up a container, which may have had its `exit` already. False if
    /// it is not a live one of that node.
    pub(super) fn mark_running(
        &mut self,
        id: ContainerId,
        node: NodeKey,
        exit: Option<&Exit>,
    ) -> bool {
        let Some(app) = self.stored.apps.get_mut(&id.app()) else { return false };
        let Some(container) = app.containers.get_mut(&id).filter(|c| c.node == node) else {
            return false;
        };
        if container.phase != Phase::Running {
            container.phase = Phase::Running;
            let (is_master, granted_ms) = (container.is_master(), container.granted_ms);
            self.stored.nodes.entry(node).and_modify(|node| node.containers.mark_started(&id));
            self.stored.totals.started += 1;
            self.note_visit(id.app(), node);
            if is_master && exit.is_none_or(|exit| exit.status != exit_status::NEVER_RAN) {
                self.note_managed_launch(id.app(), granted_ms);
            }
        }
        true
    }

    /// Records that an application has run on a node. False if the application is not live.
    pub(super) fn note_visit(&mut self, app: AppId, node: NodeKey) -> bool {
        let Stored { level, apps, nodes, .. } = &mut self.stored;
        let Some(app) = apps.get_mut(&app) else { return false };
        app.visit(node);
        // A long job on spot nodes would otherwise list every node that has ever come and gone.
        if *level >= 3 && app.visited.len() > 2 * nodes.len() {
            Arc::make_mut(&mut app.visited).retain(|node| nodes.contains_key(node));
        }
        true
    }

    /// Ends a container that its node may still be running.
    pub(super) fn abort_container(&mut self, exit: Exit) {
        if let Some(container) = self.container(exit.container) {
            self.changes.orders.insert(container.node);
            self.end_container(exit);
        }
    }

    /// Ends a container, and lets its application know.
    pub(super) fn end_container(&mut self, exit: Exit) {
        let id = exit.container;
        let (status, why) = (exit.status, &exit.diagnostics);
        let end = |_: &_| ContainerEnd::Exited { status, diagnostics: why.clone() };
        let Some(container) = self.remove_container(id, end) else { return };
        if exit.status != 0 {
            self.remember_if_failed(&exit, &container);
        }
        if container.is_master() {
            return self.master_exited(&exit);
        }
        let Some(app) = self.stored.apps.get_mut(&id.app()) else { return };
        if !app.attempt.mailbox.granted.remove(&id) {
            app.attempt.mailbox.exited.push(exit);
            self.changes.news.insert(app.id);
        } else if let Some(ask) = app.attempt.asks.get(&container.key())
            && (ask.size, Some(&ask.label)) == (container.size(), app.label_of(&container))
            && let Some(node) = self.stored.nodes.get(&container.node)
        {
            // The AM never heard of it and is still waiting, so ask again on its behalf.
            let mut ask = ask.clone();
            ask.give_back(node, container.locality);
            self.set_ask(id.app(), container.key(), Some(ask));
        }
    }

    fn remember_if_failed(&mut self, exit: &Exit, container: &Container) {
        let Stored { level, now_ms, policy, apps, nodes, .. } = &mut self.stored;
        if *level < 3 || policy.failures.harmless_exits.contains(&exit.status) {
            return;
        }
        // What dies while an ended application is torn down is no cause of anything.
        let app = apps.get_mut(&exit.container.app()).filter(|app| app.ending.is_none());
        let Some((app, node)) = app.zip(nodes.get(&container.node)) else { return };
        let failed = FailedContainer {
            exit: exit.clone(),
            node: node.id().clone(),
            is_master: container.is_master(),
            granted_ms: container.granted_ms,
            ended_ms: *now_ms,
        };
        app.failed_containers.add(failed, &policy.failures);
    }

    /// Takes a container out of the accounting, and tells only the timeline service.
    pub(super) fn remove_container(
        &mut self,
        id: ContainerId,
        end: impl FnOnce(&ContainerFacts) -> ContainerEnd,
    ) -> Option<Container> {
        self.publish_container_end(id, end);
        let app = self.stored.apps.get_mut(&id.app())?;
        let container = app.containers.remove(&id)?;
        app.spent += app.spent_by(id, &container, self.stored.now_ms);
        app.doomed.remove(&id);
        if let Some(used) = container.terms.label.and_then(|i| app.labels.get_mut(usize::from(i))) {
            used.lower(1, self.stored.serial);
        }
        // An application's place in a fair order depends on what it uses.
        if self.accounting.tree[app.leaf].config.app_order != AppOrder::Fifo {
            self.changes.demand.insert(app.id);
        }

        let node = self.stored.nodes.get_mut(&container.node)?;
        self.accounting.account_used(app, node.partition(), container.size(), Sign::Minus);
        self.accounting.change_room(node, |node| node.used -= container.size());
        node.containers.remove(&id);
        if let Some(reservation) = &mut node.reservation {
            reservation.victims.remove(&id);
        }
        self.changes.nodes.insert(node.key);
        let has_tags = !app.tagged.is_empty();
        if app.revisions.contains_key(&id) {
            self.forget_updates(id, container.node);
        }
        if has_tags {
            self.untag(id, container.node);
        }
        self.count_container(id.app(), container.node, |it| it.containers_released += 1);
        Some(container)
    }
}
