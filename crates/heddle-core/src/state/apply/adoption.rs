//! Taking on the containers that stock granted, as their nodes return.

use crate::constraints::Tags;
use crate::model::{App, Container, Exit, Locality, NodeKey, Phase, Revision, Terms, exit_status};
use crate::state::accounting::Sign;
use crate::yarn::{Stage, Survivor};
use crate::{AppId, ContainerId, NodeId, State};

impl State {
    /// Takes what a NodeManager that is new to the cluster has run for stock. What is not adopted is
    /// killed, as any unknown container is.
    pub(super) fn adopt_from(&mut self, key: NodeKey, survivors: Vec<Survivor>, exits: Vec<Exit>) {
        let Some(node) = self.node(key) else { return };
        let (id, health_report) = (node.id().clone(), node.spec.health_report.clone());
        let succession = &mut *self.stored.yarn.succession;
        if succession.inherited.is_empty() || succession.returned.contains(&id) {
            return;
        }
        if succession.stage != Stage::Open {
            succession.last_return_ms = Some(self.stored.now_ms);
        }
        succession.returned.extend((!survivors.is_empty()).then(|| id.clone()));

        survivors.into_iter().for_each(|survivor| self.adopt(key, survivor));
        exits.into_iter().for_each(|exit| self.pass_on(exit));
        self.give_up_masters_on(&id);
        // Stock places by sizes that it may have been given at run time.
        let is_overfilled = self.node(key).is_some_and(|it| !it.used.fits_in(&it.total));
        self.stored.yarn.managers.entry(key).and_modify(|it| it.shrunk |= is_overfilled);
        self.write_off_if_unhealthy(key, &health_report);
    }

    /// The application that still wants a container of stock's, which the cluster does not know yet.
    fn heir_of(&self, id: ContainerId) -> Option<&App> {
        let app = self.live_app(id.app()).filter(|app| app.ending.is_none())?;
        // A count of 1 is no sign of an AM, since stock counts again in each epoch.
        let is_master = app.attempts().any(|it| it.master.as_ref().is_some_and(|it| it.0 == id));
        let is_wanted = (id.attempt == app.attempt.id() && !app.attempt.is_closed())
            || (app.spec.keep_containers && !is_master);
        (is_wanted && self.is_inherited(id) && app.containers.get(&id).is_none()).then_some(app)
    }

    fn adopt(&mut self, node: NodeKey, survivor: Survivor) {
        let Survivor { id, size, key, label, version, tags, granted_ms } = survivor;
        if self.heir_of(id).is_none() {
            return;
        }
        if self.was_released(id) {
            let diagnostics = self.wording().container_released.text();
            return self.pass_on(Exit { container: id, status: exit_status::ABORTED, diagnostics });
        }
        let size = self.settings().resource_types.resolve(&size);
        let label = Some(label).filter(|label| self.labels().exists(label));
        let most_labels = self.policy().bounds.label_expressions_per_app;
        let Some(app) = self.stored.apps.get_mut(&id.app()) else { return };
        let Some(host) = self.stored.nodes.get_mut(&node) else { return };

        let mut terms = Terms { size, key, label: None };
        match app.attempt.record.master.take_if(|(master, _)| *master == id) {
            Some((_, expected)) => {
                self.stored.yarn.succession.awaited.remove(&(expected, app.id));
                app.attempt.record.master = Some((id, host.id().clone()));
                self.accounting.account_activation(app, Sign::Minus);
                app.attempt.am_partition = host.partition().clone();
                self.accounting.account_activation(app, Sign::Plus);
            }
            None => {
                let label = label.unwrap_or_else(|| host.partition().clone()).into();
                let Ok(index) = app.count_under(&label, 1, most_labels) else { return };
                terms.label = Some(index);
            }
        }
        let container = Container {
            node,
            terms: app.containers.share(terms),
            locality: Locality::OffSwitch,
            granted_ms: granted_ms.min(self.stored.now_ms),
            phase: Phase::Running,
        };
        app.containers.insert(id, container);
        app.visited.add(node);
        self.accounting.account_used(app, host.partition(), size, Sign::Plus);
        self.accounting.change_room(host, |host| host.used += size);
        host.containers.add(id);
        host.containers.mark_started(&id);
        if version > 0 && terms.label.is_some() {
            app.revisions.insert(id, Revision { version, ..Revision::first(size) });
            host.revised.insert(id);
        }
        // An AM that has yet to register hears of it in that reply.
        if id.attempt != app.attempt.id() && app.attempt.record.registered {
            app.attempt.mailbox.kept.push(id);
            self.changes.news.insert(app.id);
        }
        self.changes.demand.insert(app.id);
        self.changes.leaves.insert(app.leaf);
        self.stored.totals.granted += 1;
        self.stored.totals.started += 1;
        self.count_container(id.app(), node, |it| it.containers_allocated += 1);
        if tags != Tags::default() {
            self.tag(id, node, tags);
        }
    }

    /// Tells an application of the end of one of stock's containers.
    fn pass_on(&mut self, exit: Exit) {
        let id = exit.container;
        let Some(app) = self.heir_of(id) else { return };
        if app.attempt.record.master.as_ref().is_some_and(|(master, _)| *master == id) {
            return self.master_exited(&exit);
        }
        self.stored.apps.entry(id.app()).and_modify(|app| app.attempt.mailbox.exited.push(exit));
        self.changes.news.insert(id.app());
    }

    /// Ends the attempts whose AMs this node should have brought. Stock would wait for their expiry.
    fn give_up_masters_on(&mut self, node: &NodeId) {
        let [first, last] = [(0, 0), (u64::MAX, u32::MAX)]
            .map(|(cluster_ms, number)| (node.clone(), AppId { cluster_ms, number }));
        for (_, id) in Vec::from_iter(self.succession().awaited.range(first..=last).cloned()) {
            let Some(app) = self.live_app(id) else { continue };
            let Some((container, _)) = app.attempt.record.master else { continue };
            let diagnostics = self.wording().container_lost_in_restart.fill(&[node]);
            // Stock stores an attempt before it starts the AM, and one that never ran costs nothing.
            match app.launched_ms.is_some() || app.attempt.record.registered {
                true => self.master_exited(&Exit {
                    container,
                    status: exit_status::ABORTED,
                    diagnostics,
                }),
                false => self.fail_attempt(container.attempt, diagnostics, false),
            }
        }
    }

    /// Remembers an AM's release of a container whose node has yet to return.
    pub(super) fn release_early(&mut self, id: ContainerId) {
        let most = self.policy().bounds.early_releases;
        if self.is_inherited(id)
            && let Some(inherited) = self.stored.yarn.succession.inherited.get_mut(&id.app())
            && inherited.released.len() < most
        {
            inherited.released.insert(id);
        }
    }

    fn was_released(&mut self, id: ContainerId) -> bool {
        let inherited = self.stored.yarn.succession.inherited.get_mut(&id.app());
        inherited.is_some_and(|it| it.released.remove(&id))
    }

    /// Stops waiting for the AM of an attempt that has ended.
    pub(super) fn forget_awaited_master(&mut self, id: AppId) {
        if let Some((_, node)) = self.live_app(id).and_then(|app| app.attempt.record.master.clone())
        {
            self.stored.yarn.succession.awaited.remove(&(node, id));
        }
    }

    pub(super) fn forget_inheritance(&mut self, id: AppId) {
        let succession = &mut *self.stored.yarn.succession;
        succession.owed.remove(&id);
        if succession.inherited.remove(&id).is_some() && succession.inherited.is_empty() {
            succession.returned.clear();
        }
    }
}
