//! NodeManagers and the token keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::command::NodeReport;
use crate::format::Since;
use crate::model::{Departure, Exit, NodeKey, NodeSpec, Phase, exit_status};
use crate::yarn::{Described, HostLists, NodeManagerSpec, Origin, Signal, Turn, YarnCommand};
use crate::{AppId, ContainerId, NodeId, Refusal, State, Stored};

impl State {
    pub(super) fn execute_yarn(&mut self, command: YarnCommand) -> Result<(), Refusal> {
        match command {
            YarnCommand::RollKey { kind, key } => self.stored.yarn.keys[kind as usize].roll(key),
            YarnCommand::RegisterNodeManager(spec) => self.register_manager(*spec)?,
            YarnCommand::ReportNodeManager { node, cleaned, attributes } => {
                if let Some(manager) = self.stored.yarn.managers.get_mut(&node) {
                    let count = manager.clean_ups_until(cleaned);
                    manager.cleaned = manager.cleaned_after(count);
                    manager.cleanup.drain(..count);
                }
                if let Some(attributes) = attributes {
                    self.edit_node(node, |node| node.spec_mut().attributes = attributes);
                    self.settle_label(node);
                    self.begin_turn(node);
                    self.note_description(node, |described| &mut described.attributes);
                }
            }
            YarnCommand::UnregisterNodeManager(id, origin) => self.unregister_manager(&id, *origin),
            YarnCommand::SetHostLists { lists, first } => {
                if !(first && self.host_lists().is_some()) {
                    self.set_host_lists(lists);
                }
            }
            YarnCommand::ReportLogs { node, reports } => {
                for (id, news) in reports {
                    let Stored { apps, finished, .. } = &mut self.stored;
                    let live = apps.get_mut(&id).map(Box::as_mut);
                    if let Some(app) = live.or_else(|| finished.get_mut(&id).map(Arc::make_mut)) {
                        app.logs.record(node, news);
                    }
                }
            }
            YarnCommand::ForgetGroups => self.stored.yarn.groups_epoch += 1,
            YarnCommand::SendSignal(_, signal) => self.send_signal(signal)?,
            YarnCommand::ForgetSignals(_, node, heard) => {
                if let Some(manager) = self.stored.yarn.managers.get_mut(&node) {
                    let count = manager.signals_until(heard);
                    manager.signals.drain(..count);
                }
            }
            YarnCommand::SetNodeSizes { sizes, first, .. } => self.set_node_sizes(sizes, first),
            YarnCommand::MapAttributes(edit, _) => self.map_attributes(edit)?,
        }
        Ok(())
    }

    /// A NodeManager that is still registered keeps its place and the containers that it reports,
    /// whether it restarted, was told to resync, or only lost the reply.
    fn register_manager(&mut self, spec: NodeManagerSpec) -> Result<(), Refusal> {
        let NodeManagerSpec {
            node: mut spec,
            profile,
            host,
            http_port,
            running,
            exited,
            apps,
            address,
            origin,
            survivors,
        } = spec;
        let id = spec.id.clone();
        if let Some(listed) = self.listed_size(&id) {
            spec.capacity = listed.clone();
        }
        let former = self.node_named(&id);
        let verdict = self.host_lists().and_then(|lists| lists.verdict_at(&id, address.as_ref()));
        let mut origins = former.map(|former| former.origins.clone()).unwrap_or_default();
        let is_stale = origin.is_some_and(|origin| origins.is_stale(origin));
        let mut brought = None;
        let key = match former.filter(|former| former.departure.is_none()) {
            Some(_) if is_stale => return Ok(()),
            // It has come back with nothing, so its drain has nothing left to wait for.
            Some(live)
                if self.level() >= 3
                    && live.drain.is_some()
                    && apps.is_empty()
                    && running.is_empty() =>
            {
                self.decommission(live.key);
                return Ok(());
            }
            None if is_stale && origins.has_unregistered => {
                return Err(Refusal::fenced(format!("node {id} has unregistered since this call")));
            }
            Some(live) => {
                let key = live.key;
                self.rejoin(key, spec, running.iter().copied().collect(), exited);
                key
            }
            None if verdict.is_some() => return Err(HostLists::refusal(&id)),
            None => {
                let boot_id = former.map_or(0, |former| former.spec.boot_id.wrapping_add(1));
                brought = former.is_none().then_some((survivors.0, exited));
                self.readmit(&id);
                self.register_node(NodeSpec { boot_id, ..spec })?;
                NodeKey(self.stored.nodes_registered)
            }
        };
        self.note_address(id.host.clone(), address.0);

        let Stored { level, serial, nodes, yarn, .. } = &mut self.stored;
        origins.record(*origin, false);
        nodes.entry(key).and_modify(|node| node.origins = origins);
        let manager = yarn.managers.entry(key).or_default();
        (manager.host, manager.http_port) = (host, http_port);
        if *level < 3 {
            (manager.cleanup, manager.cleaned) = Default::default();
        } else if *manager.turn == Turn::default() {
            *manager.turn = Turn::first(*serial);
        }
        *manager.described = Described::by_registration(*manager.turn);
        let registered_ms = Since::if_at(self.level(), self.stored.now_ms);
        if let Some(node) = self.stored.nodes.get_mut(&key) {
            (node.registered_ms, node.profile) = (registered_ms, profile);
        }
        if let Some((survivors, exited)) = brought {
            self.adopt_from(key, survivors, exited);
        }
        for app in apps {
            if !self.note_visit(app, key) {
                self.order_cleanup(app, [key]);
            }
        }
        Ok(())
    }

    fn unregister_manager(&mut self, id: &NodeId, origin: Option<Origin>) {
        let Some(node) = self.node_named(id).filter(|node| node.departure.is_none()) else {
            return;
        };
        if origin.is_some_and(|it| node.origins.is_stale(it) || node.origins.is_superseded(it)) {
            return;
        }
        let key = node.key;
        self.stored.nodes.entry(key).and_modify(|node| node.origins.record(origin, true));
        self.depart(key, Departure::Shutdown, &self.wording().node_shut_down.text());
    }

    fn send_signal(&mut self, signal: Signal) -> Result<(), Refusal> {
        let id = signal.container;
        let node = self.container(id).map(|container| container.node);
        let node = node
            .filter(|node| self.manager(*node).is_some())
            .ok_or_else(|| Refusal::not_found(format!("{id} is not running on a NodeManager")))?;
        self.begin_turn(node);
        let manager = self.stored.yarn.managers.entry(node);
        manager.and_modify(|manager| manager.signals.push_back((*manager.turn, signal)));
        Ok(())
    }

    fn rejoin(
        &mut self,
        key: NodeKey,
        spec: NodeSpec,
        running: BTreeSet<ContainerId>,
        exited: Vec<Exit>,
    ) {
        self.record_report(NodeReport {
            node: key,
            started: running.iter().copied().collect(),
            exited,
            health_report: None,
            reported_label: None,
            increased: Since::default(),
        });
        // A registration does not show when it was made, so from level 3 on the heartbeats that
        // follow it find what is missing.
        if self.level() < 3 {
            self.end_all_but(&running, key, &spec.id);
        }
        self.edit_node(key, |node| {
            node.spec_mut().attributes = spec.attributes;
            node.spec_mut().reported_label = spec.reported_label;
        });
        self.settle_label(key);
        self.resize(key, spec.capacity);
    }

    fn end_all_but(&mut self, running: &BTreeSet<ContainerId>, key: NodeKey, node: &NodeId) {
        let containers = self.node(key).into_iter().flat_map(|node| node.containers.sorted());
        let containers = containers.filter(|id| !running.contains(id));
        let was_running = |id: &_| self.container(*id).is_some_and(|c| c.phase == Phase::Running);
        for container in containers.filter(was_running).collect::<Vec<_>>() {
            let diagnostics = self.wording().container_lost_in_restart.fill(&[node]);
            self.end_container(Exit { container, status: exit_status::ABORTED, diagnostics });
        }
    }

    /// Outdates every heartbeat that a NodeManager has made so far.
    pub(super) fn begin_turn(&mut self, node: NodeKey) {
        if self.level() >= 3
            && let Some(manager) = self.stored.yarn.managers.get_mut(&node)
        {
            *manager.turn = manager.turn.next();
        }
    }

    /// Records that the present turn began with a new report of that part of a NodeManager.
    pub(super) fn note_description(&mut self, node: NodeKey, of: fn(&mut Described) -> &mut Turn) {
        if let Some(manager) = self.stored.yarn.managers.get_mut(&node) {
            *of(&mut manager.described) = *manager.turn;
        }
    }

    /// Has NodeManagers remove a finished application's files. Agents need no telling.
    pub(super) fn order_cleanup(&mut self, app: AppId, nodes: impl IntoIterator<Item = NodeKey>) {
        for node in nodes {
            let Some(manager) = self.stored.yarn.managers.get_mut(&node) else { continue };
            // Dropping the oldest instead would shift what a response id acknowledges.
            if manager.cleanup.len() < self.stored.policy.bounds.cleanups_per_node {
                manager.cleanup.push_back(app);
            }
        }
    }
}
