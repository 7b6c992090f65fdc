//! The leader's own decisions. Other entries can commit between deciding and recording, so each is
//! checked again, and skipped if it no longer holds.

use crate::command::{Overdue, Placement, Run, Step};
use crate::constraints::TagCounts;
use crate::filter::NodeFilter;
use crate::model::{Ask, AskKey, Departure, Exit, Locality, Node, Phase, exit_status};
use crate::state::accounting::Sign;
use crate::{AppId, AttemptId, ContainerId, Partition, QueueTree, Resources, State};

impl State {
    pub(super) fn take_step(&mut self, step: Step) {
        match step {
            Step::Activate(attempt) => self.activate(attempt),
            Step::Place(placement) => {
                let Some((node, locality)) = self.recheck(&placement, None) else { return };
                let for_another = node.reservation.as_deref().is_some_and(|reservation| {
                    (reservation.app, reservation.key) != (placement.attempt.app, placement.key)
                });
                let room = if for_another { self.spare_room(node) } else { node.free() };
                if !(for_another && room.is_zero())
                    && self.settings().calculator.fits(placement.size, room)
                {
                    if node.reservation.is_some() && !for_another {
                        self.shrink_reservation(placement.node, 1);
                    }
                    self.place(&placement, locality);
                }
            }
            Step::Reserve { placement, count, victims } => {
                let Some((node, _)) = self.recheck(&placement, None) else { return };
                let (app, key) = (placement.attempt.app, placement.key);
                let wanted = self.live_app(app).and_then(|app| app.attempt.asks.get(&key));
                let reserved = self.reserved_for(app, key).map_or(0, |held| held.containers);
                let unreserved = wanted.map_or(0, |ask| ask.count.saturating_sub(reserved));
                if node.reservation.is_none() && (1..=unreserved).contains(&count) {
                    self.reserve(&placement, count, victims);
                }
            }
            Step::Unreserve { node, count } => self.shrink_reservation(node, count),
            Step::Preempt(victim) => self.preempt(victim),
            Step::Group(group, _) => self.take_group(*group),
            Step::KeepOutMasters(attempt, keeps_out, _) => {
                self.keep_out_masters(attempt, keeps_out)
            }
            Step::TearDown(_) => self.continue_teardowns(),
            Step::PlaceRun(run, _) => self.take_run(run),
        }
    }

    fn take_run(&mut self, Run { attempt, key, size, partition, nodes }: Run) {
        let filter = self.recheck_ask(attempt, key, size, &partition, false);
        let Some(filter) = filter.filter(|_| self.has_plain_ask(attempt.app, key)) else { return };
        let suited = |key| {
            let node = self.node(key).filter(|node| node.reservation.is_none())?;
            Some((key, filter.check(node).ok()?))
        };
        let chosen = nodes.into_iter().filter_map(suited).collect();
        let calculator = self.settings().calculator;
        self.place_on(attempt, key, chosen, |node| calculator.fits(size, node.free()));
    }

    /// Whether the ask is for tasks, and [plain](Ask::is_plain).
    pub(crate) fn has_plain_ask(&self, app: AppId, key: AskKey) -> bool {
        let app = self.live_app(app).filter(|app| !app.awaits_master());
        app.and_then(|app| app.attempt.asks.get(&key)).is_some_and(Ask::is_plain)
    }

    /// The node and its closeness to the ask, if both are still as the planner saw them. Only a
    /// group may serve a gang, and it gives the tags of the containers that it places before this one.
    pub(super) fn recheck(
        &self,
        placement: &Placement,
        group: Option<&TagCounts>,
    ) -> Option<(&Node, Locality)> {
        let Placement { attempt, key, size, node, ref partition } = *placement;
        let filter = self.recheck_ask(attempt, key, size, partition, group.is_some())?;
        let node = self.node(node)?;
        Some((node, group.map_or(filter, |earlier| filter.after(earlier)).check(node).ok()?))
    }

    /// The ask's filter, if the ask still wants a container of this size in the partition.
    fn recheck_ask<'a>(
        &'a self,
        attempt: AttemptId,
        key: AskKey,
        size: Resources,
        partition: &'a Partition,
        may_be_gang: bool,
    ) -> Option<NodeFilter<'a>> {
        let app = self.live_app(attempt.app)?;
        let ask = app.attempt.asks.get(&key)?;
        let may_enter = ask.label.names(partition)
            || (ask.label.is_unlabelled() && self.labels().lends(partition));
        let holds = app.attempt.id() == attempt
            && app.is_asking()
            && ask.count > 0
            && ask.size == size
            && (may_be_gang || app.gang_of(ask).is_none())
            && may_enter;
        holds.then(|| NodeFilter::as_asked(self, app, ask, partition))
    }

    fn activate(&mut self, attempt: AttemptId) {
        let Some(app) = self.stored.apps.get_mut(&attempt.app) else { return };
        if app.attempt.id() == attempt {
            self.accounting.account_activation(app, Sign::Minus);
            app.attempt.activated = true;
            self.accounting.account_activation(app, Sign::Plus);
            self.changes.demand.insert(app.id);
            self.changes.leaves.insert(app.leaf);
        }
    }

    fn preempt(&mut self, container: ContainerId) {
        if self.live_app(container.app()).is_some_and(|app| app.doomed.contains(&container)) {
            self.kill_as_preempted(container, self.wording().container_preempted.text());
        }
    }

    pub(super) fn kill_as_preempted(&mut self, container: ContainerId, diagnostics: String) {
        let Some(app) = self.stored.apps.get_mut(&container.app()) else { return };
        let Some(victim) = app.containers.get(&container) else { return };
        let spent = app.spent_by(container, victim, self.stored.now_ms);
        app.preempted.add(victim, spent);
        let (node, size) = (victim.node, victim.size());
        self.count_container(container.app(), node, |it| it.count_preemption(size, spent));
        self.abort_container(Exit { container, status: exit_status::PREEMPTED, diagnostics });
    }

    pub(super) fn expire(&mut self, overdue: Vec<Overdue>) {
        let automatic = self.stored.auto_queues.len();
        overdue.into_iter().for_each(|item| self.expire_one(item));
        // The tree is made once for all the idle queues, since making it costs a pass over the state.
        if self.stored.auto_queues.len() < automatic {
            self.rebuild_accounting(QueueTree::new(self.config(), &self.stored.auto_queues));
        }
    }

    fn expire_one(&mut self, overdue: Overdue) {
        match overdue {
            Overdue::SilentNode(node) => {
                self.depart(node, Departure::Lost, &self.wording().node_silent.text())
            }
            Overdue::SilentMaster(attempt) => {
                self.fail_attempt(attempt, self.wording().master_silent.text(), true);
            }
            Overdue::UnstartedContainer(container) => {
                if self.container(container).is_some_and(|c| c.phase != Phase::Running) {
                    let diagnostics = self.wording().container_expired.text();
                    let status = exit_status::ABORTED;
                    self.abort_container(Exit { container, status, diagnostics });
                }
            }
            Overdue::Lifetime(app) => {
                self.kill(app, self.wording().lifetime_exceeded.text());
            }
            Overdue::DrainedNode(node) => self.decommission(node),
            Overdue::IdleQueue(path) => {
                if self.is_idle_auto_queue(&path) {
                    self.stored.auto_queues.remove(&path);
                }
            }
            Overdue::UnusedIncrease(id, version, _) => self.roll_back_increase(id, version),
            Overdue::Eviction(node, victims, _) => self.evict(node, victims),
        }
    }
}
