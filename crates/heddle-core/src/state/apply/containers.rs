//! A container's life: granted, started, ended.

use bytes::Bytes;

use super::asks::count_outstanding;
use crate::command::Placement;
use crate::config::AppOrder;
use crate::model::{
    Ask, AskKey, Attempt, Container, Exit, FailedContainer, Locality, Node, NodeKey, Phase, Terms,
    exit_status,
};
use crate::state::accounting::Sign;
use crate::timeline::{ContainerEnd, ContainerFacts};
use crate::{AppId, AttemptId, ContainerId, State, Stored};

impl State {
    /// Grants a container. The placement has been checked.
    pub(super) fn place(&mut self, placement: &Placement, locality: Locality) {
        let Placement { attempt, key, size, node, .. } = *placement;
        let ask = self.live_app(attempt.app).and_then(|app| app.attempt.asks.get(&key));
        match ask.and_then(Ask::increase) {
            Some(&increase) => self.grant_increase(increase, size),
            None => self.place_on(attempt, key, vec![(node, locality)], |_| true),
        }
    }

    /// Grants an ask a container on each of these nodes that `has_room` when its turn comes. All
    /// else has been checked, and the nodes are of one partition.
    pub(super) fn place_on(
        &mut self,
        attempt: AttemptId,
        key: AskKey,
        mut chosen: Vec<(NodeKey, Locality)>,
        has_room: impl Fn(&Node) -> bool,
    ) {
        let Stored { apps, nodes, yarn, now_ms, totals, .. } = &mut self.stored;
        let Some(app) = apps.get_mut(&attempt.app).map(Box::as_mut) else { return };
        let Some(ask) = app.attempt.asks.get(&key) else { return };
        let (size, label, tags) = (ask.size, ask.label.clone(), ask.tags().cloned());
        let master = app.spec.master.as_ref().filter(|_| app.awaits_master());
        let phase = master.map_or(Phase::Granted, |it| Phase::Starting(it.launch.clone().into()));
        let is_master = master.is_some();
        let label_index = app.label_index(&label).filter(|_| !is_master);
        let terms = app.containers.share(Terms { size, key, label: label_index });

        let Attempt { asks, containers_issued, mailbox, .. } = &mut app.attempt;
        let Some(ask) = asks.get_mut(&key) else { return };
        let id_of = |count| ContainerId::new(attempt, yarn.succession.epoch, count);
        let first_count = *containers_issued + 1;
        chosen.retain(|&(node, locality)| {
            let node = nodes.get_mut(&node).filter(|node| ask.count > 0 && has_room(node));
            let Some(node) = node else { return false };
            ask.take(node, locality);
            *containers_issued += 1;
            let (id, terms, phase) = (id_of(*containers_issued), terms.clone(), phase.clone());
            let container =
                Container { node: node.key, terms, locality, granted_ms: *now_ms, phase };
            app.containers.insert(id, container);
            if !is_master {
                mailbox.granted.insert(id);
            }
            self.accounting.change_room(node, |node| node.used += size);
            node.containers.add(id);
            self.changes.nodes.insert(node.key);
            true
        });
        let Some(node) = chosen.first().and_then(|(node, _)| nodes.get(node)) else { return };
        let (first, count, still_wanted) = (id_of(first_count), chosen.len() as u32, ask.count);
        totals.granted += u64::from(count);
        self.accounting.account_grant(
            app,
            label.first(),
            node.partition(),
            size.times(count.into()),
        );
        count_outstanding(app, count, Sign::Minus, &mut self.accounting, &mut self.changes);

        if is_master {
            self.accounting.account_activation(app, Sign::Minus);
            app.attempt.am_partition = node.partition().clone();
            self.accounting.account_activation(app, Sign::Plus);
            app.attempt.record.master = Some((first, node.id().clone()));
            app.attempt.asks.remove(&key);
            self.changes.orders.insert(node.key);
        } else {
            self.changes.news.insert(app.id);
        }
        let node = node.key;
        if !app.reserved.is_empty() {
            self.trim_reservations(attempt.app, key, still_wanted);
        }
        self.count_container(attempt.app, node, |it| {
            chosen.iter().for_each(|(_, locality)| it.count_grant(*locality));
        });
        if is_master {
            self.note_allocation(attempt.app);
        }
        for (number, (node, _)) in (first.number..).zip(chosen) {
            let id = ContainerId { attempt, number };
            tags.iter().for_each(|tags| self.tag(id, node, tags.clone()));
            self.publish_grant(id);
        }
    }

    /// Orders a granted container started. A repeat, or one for an ended container, does nothing.
    pub(super) fn launch(&mut self, app: AppId, id: ContainerId, launch: Bytes) {
        let Some(app) = self.stored.apps.get_mut(&app).map(Box::as_mut) else { return };
        let Some(container) = app.containers.get_mut(&id) else { return };
        if container.phase == Phase::Granted {
            container.phase = Phase::Starting(launch.into());
            app.launch_bytes += container.launch_bytes();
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
            app.launch_bytes -= container.launch_bytes();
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
        app.visited.add(node);
        // A long job on spot nodes would otherwise list every node that has ever come and gone.
        if *level >= 3 && app.visited.len() > 2 * nodes.len() {
            app.visited.retain(|node| nodes.contains_key(node));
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
        app.launch_bytes -= container.launch_bytes();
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
