//! The invariants that hold after every entry, whatever was in it.

use std::collections::BTreeMap;

use crate::model::{App, Counters, Node};
use crate::yarn::Succession;
use crate::{NodeId, State};

impl State {
    /// Describes each broken invariant. The accounting is rebuilt, so this takes as long as a restore.
    pub fn broken_invariants(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let rebuilt = Self::restore(self.stored.clone());
        if let Some(figure) = self.accounting.difference(&rebuilt.accounting) {
            faults.push(format!("the accounting does not add up for {figure}"));
        }
        if self.labels().partitions().any(|it| self.node_groups(&it) != rebuilt.node_groups(&it)) {
            faults.push("the groups of like nodes do not add up to the nodes".into());
        }
        if (&self.node_keys, &self.outcomes) != (&rebuilt.node_keys, &rebuilt.outcomes) {
            faults.push("an index of nodes or requests is out of step".into());
        }
        if self.tag_counts != rebuilt.tag_counts {
            faults.push("the counts of allocation tags do not add up to the containers".into());
        }
        for node in self.stored.nodes.values() {
            let checks = self.node_invariants(node, rebuilt.node(node.key));
            let broken = checks.into_iter().filter(|(holds, _)| !holds);
            faults.extend(broken.map(|(_, fault)| format!("node {} {fault}", node.id())));
        }
        for app in self.live_apps() {
            let mut checks = self.app_invariants(app, rebuilt.live_app(app.id));
            checks.extend(self.update_invariants(app));
            let broken = checks.into_iter().filter(|(holds, _)| !holds);
            faults.extend(broken.map(|(_, fault)| format!("{} {fault}", app.id)));
        }
        if self.stored.keepers.iter().any(|app| self.live_app(*app).is_none()) {
            faults.push("an application that has ended keeps AMs out".into());
        }
        let Succession { inherited, awaited, .. } = self.succession();
        if inherited
            .keys()
            .chain(awaited.iter().map(|(_, app)| app))
            .any(|it| self.live_app(*it).is_none())
        {
            faults.push("an application that has ended still waits for what stock granted".into());
        }
        if !self.counters_add_up() {
            faults.push("the counters do not add up to the applications and containers".into());
        }
        faults
    }

    fn counters_add_up(&self) -> bool {
        let Some(all) = self.counters() else { return true };
        let mut sum = Counters::default();
        all.values().for_each(|counters| sum += *counters);
        let containers: u64 = self.live_apps().map(|app| app.containers.len() as u64).sum();
        sum.apps_submitted == sum.apps_ended() + self.stored.apps.len() as u64
            && sum.containers_allocated == sum.containers_released + containers
    }

    fn node_invariants(&self, node: &Node, rebuilt: Option<&Node>) -> Vec<(bool, &'static str)> {
        let label = self.label_for(&node.spec);
        let reservation_is_wanted = node.reservation.as_deref().is_none_or(|reservation| {
            let ask = self
                .live_app(reservation.app)
                .and_then(|app| app.attempt.asks.get(&reservation.key));
            let reserved: u32 =
                self.reservations_of(reservation.app, reservation.key).map(|(_, n)| n).sum();
            ask.is_some_and(|ask| {
                ask.size == reservation.size && (1..=ask.count).contains(&reserved)
            }) && reservation.victims.iter().all(|victim| node.containers.contains(victim))
                && node.is_active()
        });
        let was_shrunk = self.manager(node.key).is_some_and(|manager| manager.shrunk);
        let may_run = node.may_run_containers();
        vec![
            (rebuilt == Some(node), "has totals that its containers do not add up to"),
            // Vcores and named resources may be over after a change of calculator; memory never.
            (node.used.memory_mb() <= node.total.memory_mb() || was_shrunk, "is overfilled"),
            (may_run || node.containers.is_empty(), "is out of service but has containers"),
            (node.label == label, "has a label that its sources do not give"),
            (reservation_is_wanted, "has a reservation that no ask accounts for"),
            (
                node.reservation.iter().all(|it| it.victims.iter().all(|id| id.app() != it.app)),
                "would preempt an application for its own ask",
            ),
        ]
    }

    fn app_invariants(&self, app: &App, rebuilt: Option<&App>) -> Vec<(bool, &'static str)> {
        let mut by_label = BTreeMap::<_, u64>::new();
        let for_tasks = app.attempt.waiting().filter(|(_, ask)| ask.increase().is_none());
        for (_, ask) in for_tasks.filter(|_| !app.awaits_master()) {
            *by_label.entry(app.label_index(&ask.label)).or_default() += u64::from(ask.count);
        }
        for container in app.containers.values().filter(|container| !container.is_master()) {
            *by_label.entry(container.terms.label).or_default() += 1;
        }
        let counted = (0..).zip(&app.labels).filter(|(_, used)| used.containers > 0);
        let counted: BTreeMap<_, _> = counted.map(|(i, used)| (Some(i), used.containers)).collect();

        let masters = app.containers.iter().filter(|(_, container)| container.is_master());
        let is_awaited =
            |node: &NodeId| self.succession().awaited.contains(&(node.clone(), app.id));
        let master = app.attempt.record.master.as_ref().filter(|(_, node)| !is_awaited(node));
        let master = master.map(|(id, _)| *id);
        let undelivered = &app.attempt.mailbox.granted;
        vec![
            (rebuilt == Some(app), "has totals that its containers and asks do not add up to"),
            (self.queues().at(&app.queue).is_some_and(|queue| queue.is_leaf), "is not in a leaf"),
            (
                app.containers.values().all(|c| self.node(c.node).is_some()),
                "has a container on no node",
            ),
            (
                masters.map(|(id, _)| id).eq(master) || app.attempt.is_closed(),
                "has an AM other than its attempt's",
            ),
            (
                !app.attempt.is_closed() || self.stored.teardowns.contains_key(&app.id),
                "has a closed attempt that nothing will clear",
            ),
            (
                undelivered.iter().all(|id| app.containers.get(&id).is_some()),
                "would be told of an ended grant",
            ),
            (
                app.tagged
                    .iter()
                    .all(|(id, tags)| !tags.is_empty() && app.containers.get(id).is_some()),
                "has allocation tags for no container",
            ),
            (by_label == counted, "miscounts its containers by label"),
        ]
    }
}
