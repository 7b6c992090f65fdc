//! Nodes joining, reporting, moving between partitions and leaving.

use super::push_bounded;
use crate::command::NodeReport;
use crate::format::Since;
use crate::model::{
    Departure, Drain, Exit, Node, NodeContainers, NodeKey, NodeSpec, NodeState, exit_status,
};
use crate::state::accounting::Sign;
use crate::{NodeId, NodeTarget, Refusal, Resources, State, bounds};

impl State {
    pub(super) fn register_node(&mut self, spec: NodeSpec) -> Result<(), Refusal> {
        let mut drain = None;
        let former = self.node_named(&spec.id);
        let returning = former.is_some();
        if let Some(former) = former {
            if former.departure == Some(Departure::Decommissioned) {
                return Err(Refusal::denied(format!(
                    "node {} is decommissioned: recommission it before it registers again",
                    spec.id
                )));
            }
            if former.spec.boot_id == spec.boot_id {
                return self.registered_node(&spec.id, spec.boot_id).map(drop);
            }
            drain = former.drain;
            let key = former.key;
            self.depart(key, Departure::Shutdown, &self.wording().node_restarted.text());
            self.stored.departed.retain(|departed| *departed != key);
            self.forget_node(key);
        } else {
            bounds::at_most(self.stored.nodes.len() + 1, self.policy().bounds.nodes, "nodes")?;
        }

        self.stored.nodes_registered += 1;
        let settings = self.settings();
        let node = Node {
            key: NodeKey(self.stored.nodes_registered),
            total: settings.resource_types.resolve(&spec.capacity),
            // Settled here, so that no placement and no query ever sees another label.
            label: self.label_for(&spec),
            spec: spec.into(),
            drain,
            departure: None,
            reservation: None,
            departed_as: Since::default(),
            origins: Since::default(),
            registered_ms: Since::if_at(self.level(), self.stored.now_ms),
            profile: Since::default(),
            resized: Since::default(),
            used: Resources::ZERO,
            containers: NodeContainers::default(),
            revised: Default::default(),
        };
        let key = node.key;
        self.accounting.account_node(&node, Sign::Plus);
        self.node_keys.insert(&node);
        self.stored.nodes.insert(key, Box::new(node));
        self.changes.nodes.insert(key);
        if returning {
            self.announce(key);
        }
        Ok(())
    }

    pub(super) fn record_report(&mut self, mut report: NodeReport) {
        let key = report.node;
        if self.node(key).is_none_or(|node| node.departure.is_some()) {
            return;
        }
        self.begin_turn(key);
        // Finding a container misses the cache several times. In a pass that does nothing else the
        // processor waits for many at once, and the changes below then find them in the cache.
        let is_here = |id| self.container(id).is_some_and(|container| container.node == key);
        report.started.retain(|id| is_here(*id));
        report.exited.retain(|exit| is_here(exit.container));
        for id in report.started {
            self.mark_running(id, key, None);
        }
        for (id, size) in report.increased.0 {
            self.confirm_size(key, id, size);
        }
        for exit in report.exited {
            // A short container may be over before it was ever reported running.
            if self.mark_running(exit.container, key, Some(&exit)) {
                self.stored.totals.completed += 1;
                self.end_container(exit);
            }
        }
        if let Some(label) = report.reported_label {
            self.edit_node(key, |node| node.spec_mut().reported_label = label);
            self.settle_label(key);
            self.note_description(key, |described| &mut described.label);
        }
        if let Some(health_report) = report.health_report {
            if self.level() < 3 || self.node(key).is_some_and(|node| node.drain.is_none()) {
                self.write_off_if_unhealthy(key, &health_report);
            }
            self.edit_node(key, |node| node.spec_mut().health_report = health_report);
        }
    }

    pub(super) fn unregister_node(&mut self, id: &NodeId, boot_id: u64) {
        if let Ok(node) = self.registered_node(id, boot_id) {
            self.depart(node.key, Departure::Shutdown, &self.wording().node_shut_down.text());
        }
    }

    pub(super) fn drain(
        &mut self,
        targets: &[NodeTarget],
        timeout_ms: Option<u64>,
    ) -> Result<(), Refusal> {
        let deadline_ms = timeout_ms.map(|timeout| self.stored.now_ms.saturating_add(timeout));
        for key in self.keys_at(targets)? {
            self.edit_node(key, |node| node.drain = Some(Drain { deadline_ms }));
            if timeout_ms == Some(0) {
                self.decommission(key);
            }
        }
        Ok(())
    }

    pub(super) fn recommission(&mut self, targets: &[NodeTarget]) -> Result<(), Refusal> {
        for key in self.keys_at(targets)? {
            let health_report = self.node(key).map(|node| node.spec.health_report.clone());
            self.write_off_if_unhealthy(key, &health_report.unwrap_or_default());
            self.edit_node(key, |node| {
                node.drain = None;
                if node.departure == Some(Departure::Decommissioned) {
                    node.departure = Some(Departure::Shutdown);
                }
            });
        }
        Ok(())
    }

    fn keys_at(&self, targets: &[NodeTarget]) -> Result<Vec<NodeKey>, Refusal> {
        Ok(self.find_nodes(targets)?.iter().map(|node| node.key).collect())
    }

    pub(super) fn decommission(&mut self, key: NodeKey) {
        if self.node(key).is_some_and(|node| node.drain.is_some()) {
            self.depart(key, Departure::Decommissioned, &self.wording().node_decommissioned.text());
        }
    }

    pub(super) fn depart(&mut self, key: NodeKey, departure: Departure, why: &str) {
        let Some(had_left) = self.node(key).map(|node| node.departure.is_some()) else { return };
        if had_left && departure != Departure::Decommissioned {
            return;
        }
        self.write_off(key, why);
        let manager = self.stored.yarn.managers.remove(&key).filter(|_| self.level() >= 3);
        self.edit_node(key, |node| {
            node.departure = Some(departure);
            *node.departed_as = manager.map(|manager| manager.host).or(node.departed_as.take());
        });
        self.changes.orders.insert(key);
        if !had_left {
            let kept = self.policy().bounds.departed_nodes;
            for oldest in push_bounded(&mut self.stored.departed, key, kept) {
                self.forget_node(oldest);
            }
        }
    }

    /// Drops the record of a departed node, which offers no resources.
    fn forget_node(&mut self, key: NodeKey) {
        if let Some(node) = self.stored.nodes.remove(&key) {
            self.accounting.account_node(&node, Sign::Minus);
            self.node_keys.remove(node.id());
        }
    }

    pub(super) fn write_off_if_unhealthy(&mut self, key: NodeKey, health_report: &str) {
        if !health_report.is_empty() {
            self.write_off(key, &self.wording().node_unhealthy.fill(&[&health_report]));
        }
    }

    fn write_off(&mut self, key: NodeKey, why: &str) {
        let Some(node) = self.node(key) else { return };
        let diagnostics = self.wording().container_lost_with_node.fill(&[node.id(), &why]);
        for container in node.containers.sorted() {
            let diagnostics = diagnostics.clone();
            self.abort_container(Exit { container, status: exit_status::ABORTED, diagnostics });
        }
    }

    /// Changes a node, with everything that follows from a change of its state.
    pub(super) fn edit_node(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        let Some(node) = self.stored.nodes.get_mut(&key) else { return };
        let before = node.as_update();
        self.accounting.account_node(node, Sign::Minus);
        edit(node);
        self.accounting.account_node(node, Sign::Plus);
        self.changes.nodes.insert(key);

        let (after, is_active) = (node.as_update(), node.is_active());
        if !is_active {
            self.unreserve(key);
        }
        let has_left = |state| matches!(state, NodeState::Departed(_));
        if after != before && !has_left(before.state) {
            self.announce(key);
        }
    }

    fn announce(&mut self, key: NodeKey) {
        let Some(update) = self.node(key).map(Node::as_update) else { return };
        let kept = self.policy().bounds.node_updates;
        push_bounded(&mut self.stored.node_updates, update, kept);
        self.stored.node_updates_so_far += 1;
        self.changes.node_updates = true;
    }
}
