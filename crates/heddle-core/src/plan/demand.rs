//! The planner's indexes of every waiting ask, and the reasons for which some asks sleep.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use rustc_hash::{FxHashMap, FxHashSet};

use super::ask_index::{AskIndex, Group, Position, Rank};
use super::budget::Budget;
use super::gang::{PendingGang, Wait};
use super::pending::{PendingApp, PendingAsk, SavedAsk};
use super::round::AskRef;
use super::watches::Watches;
use crate::constraints::Constraint;
use crate::limits::Mode;
use crate::model::{App, AskKey, Node, Seniority};
use crate::{AppId, LabelExpr, Name, Partition, QueueIx, State, bounds};

/// The place that stands for every node of a partition.
const ANYWHERE: Name = Name::new_static("*");

/// Where something has changed that could let a waiting ask be placed.
#[derive(Clone, Debug, Default)]
pub(super) struct Dirty {
    pub partitions: FxHashSet<Partition>,
    /// Whether borrowers should try every lender, and not only those in `partitions`.
    pub borrowers: bool,
}

impl Dirty {
    pub(super) fn mark(&mut self, partition: &Partition) {
        if !self.partitions.contains(partition) {
            self.partitions.insert(partition.clone());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty() && !self.borrowers
    }
}

#[derive(Debug, Default)]
struct Indexes {
    own: FxHashMap<Partition, AskIndex>,
    /// Unlabelled asks that have waited long enough to look beyond the default partition.
    borrowers: AskIndex,
}

impl Indexes {
    fn list(&mut self, app: &PendingApp, key: AskKey, pending: &PendingAsk) {
        let (group, position) = app.entry(key, pending);
        for partition in pending.label.partitions().iter().filter(|p| pending.wants_in(p) > 0) {
            let index = self.own.entry(partition.clone()).or_default();
            index.insert(app.leaf, group.clone(), position);
        }
        if pending.may_borrow && pending.count > 0 {
            self.borrowers.insert(app.leaf, group, position);
        }
    }

    fn unlist(&mut self, app: &PendingApp, key: AskKey, pending: &PendingAsk) {
        let (group, position) = app.entry(key, pending);
        for partition in pending.label.partitions() {
            if let Some(index) = self.own.get_mut(partition) {
                index.remove(app.leaf, &group, position);
            }
        }
        self.borrowers.remove(app.leaf, &group, position);
    }

    fn set_rank(&mut self, app: &mut PendingApp, rank: Rank) {
        let is_moved = rank != app.rank && app.is_indexed_by_rank();
        is_moved.then(|| self.unlist_all(app));
        app.rank = rank;
        is_moved.then(|| self.list_all(app));
    }

    fn list_all(&mut self, app: &PendingApp) {
        app.asks.iter().for_each(|(key, pending)| self.list(app, *key, pending));
    }

    fn unlist_all(&mut self, app: &PendingApp) {
        app.asks.iter().for_each(|(key, pending)| self.unlist(app, *key, pending));
    }
}

#[derive(Debug, Default)]
pub(super) struct Demand {
    apps: FxHashMap<AppId, PendingApp>,
    indexes: Indexes,
    /// The applications that must be read from the state again, each with the number of the
    /// [`Self::refresh`] that first had it to do. None of them is served until it has been read.
    stale: FxHashMap<AppId, u64>,
    refreshes: u64,
    /// Applications with an ask that sleeps until a node at this place changes.
    parked: FxHashMap<(Partition, Name), FxHashSet<AppId>>,
    pub watches: Watches,
    alarms: BTreeSet<(u64, AppId)>,
    /// The applications that wait for a gang.
    gangs: BTreeSet<Seniority>,
    /// The applications with an increase that is less than the minimum allocation in some resource.
    with_slight_increases: FxHashSet<AppId>,
    /// The latest position at which any label expression has named each partition.
    fallback_depth: FxHashMap<Partition, usize>,
}

impl Demand {
    pub(super) fn mark_stale(&mut self, app: AppId) {
        self.stale.entry(app).or_insert(self.refreshes);
    }

    pub(super) fn is_stale(&self, app: AppId) -> bool {
        self.stale.contains_key(&app)
    }

    /// Whether a partition that has no room for a new container may still have something to give.
    pub(super) fn has_slight_increases(&self) -> bool {
        !self.with_slight_increases.is_empty()
    }

    pub(super) fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Reads stale applications from the state, and marks the partitions that their asks concern.
    ///
    /// If the budget cannot cover all of them, half of it goes to the smallest, so that one user's
    /// large applications do not delay the rest, and half to those that have been stale longest.
    pub(super) fn refresh(&mut self, state: &State, now: u64, budget: &Budget, dirty: &mut Dirty) {
        self.refreshes += 1;
        let stale = self.stale.iter().map(|(id, since)| (self.cost(state, *id), *since, *id));
        let mut stale: Vec<_> = stale.collect();
        if stale.iter().map(|(cost, ..)| *cost as u64).sum::<u64>() > budget.limit() {
            stale.sort_unstable();
            let mut left = budget.limit() / 2;
            let is_covered = |(cost, ..): &&(usize, u64, AppId)| {
                left.checked_sub(*cost as u64).inspect(|rest| left = *rest).is_some()
            };
            let smallest = stale.iter().take_while(is_covered).count();
            stale[smallest..].sort_unstable_by_key(|(_, since, id)| (*since, *id));
        }
        for (cost, _, id) in stale {
            self.refresh_app(state, id, now, dirty);
            budget.spend(cost);
            if budget.is_spent() {
                break;
            }
        }
    }

    /// The work of reading an application again.
    fn cost(&self, state: &State, id: AppId) -> usize {
        let widest = |labels: &mut dyn Iterator<Item = &LabelExpr>| {
            labels.map(|label| label.partitions().len()).max().unwrap_or(1)
        };
        let old = self
            .apps
            .get(&id)
            .map_or(0, |old| old.asks.len() * widest(&mut old.labels.iter()) + old.parked.len());
        let new = state.live_app(id).filter(|app| app.is_asking()).map_or(0, |app| {
            app.attempt.asks.len() * widest(&mut app.labels.iter().map(|used| &used.label))
        });
        1 + old + new
    }

    fn refresh_app(&mut self, state: &State, id: AppId, now: u64, dirty: &mut Dirty) {
        let is_inherited = self.stale.remove(&id) == Some(0);
        let former = self.forget(id);
        // An ask that goes may have been holding others up.
        let former_labels = former.iter().flat_map(|former| &former.labels);
        former_labels.flat_map(|label| label.partitions()).for_each(|p| dirty.mark(p));
        let Some(app) = state.live_app(id).filter(|app| app.is_asking()) else { return };

        self.with_slight_increases.extend(state.has_slight_increase(app).then_some(id));
        self.watches.read(app);
        // The state does not say since when an ask has waited. Delays last a heartbeat at most, so the
        // asks that a planner finds in its first round are taken to have waited them out. Otherwise a
        // new leader, or a trial, would give later asks the room that these are due.
        let since = if is_inherited { 0 } else { now };
        let app = PendingApp::read(state, app, former.as_ref(), since, now);
        for label in &app.labels {
            for (position, partition) in label.partitions().iter().enumerate() {
                let depth = self.fallback_depth.entry(partition.clone()).or_default();
                *depth = position.max(*depth);
                dirty.mark(partition);
            }
        }
        dirty.borrowers |= app.asks.values().any(|pending| pending.may_borrow);
        self.indexes.list_all(&app);
        self.gangs.extend(app.gang.as_ref().map(|gang| gang.seniority));
        self.alarms.extend(app.alarm.map(|at| (at, id)));
        self.apps.insert(id, app);
    }

    fn forget(&mut self, id: AppId) -> Option<PendingApp> {
        let app = self.apps.remove(&id)?;
        self.with_slight_increases.remove(&id);
        self.indexes.unlist_all(&app);
        self.watches.forget(id);
        app.gang.as_ref().inspect(|gang| _ = self.gangs.remove(&gang.seniority));
        for place in &app.parked {
            if self.parked.get_mut(place).is_some_and(|apps| apps.remove(&id) && apps.is_empty()) {
                self.parked.remove(place);
            }
        }
        app.alarm.inspect(|at| _ = self.alarms.remove(&(*at, id)));
        Some(app)
    }

    pub(super) fn apps(&self) -> impl Iterator<Item = &PendingApp> {
        self.apps.values()
    }

    pub(super) fn ranks(&self) -> impl Fn(AppId) -> Rank {
        |id| self.apps.get(&id).map(|app| app.rank).unwrap_or_default()
    }

    pub(super) fn pending(&self, app: AppId, key: AskKey) -> Option<&PendingAsk> {
        self.apps.get(&app)?.asks.get(&key)
    }

    pub(super) fn index(&self, partition: &Partition, mode: Mode) -> Option<&AskIndex> {
        match mode {
            Mode::Own => self.indexes.own.get(partition),
            Mode::Borrow => Some(&self.indexes.borrowers),
        }
        .filter(|index| !index.is_empty())
    }

    /// Marks the partitions in which any of `leaves` has an ask.
    pub(super) fn mark_partitions_of(&self, leaves: &FxHashSet<QueueIx>, dirty: &mut Dirty) {
        if leaves.is_empty() {
            return;
        }
        let concerned = self.indexes.own.iter().filter(|(_, index)| index.has_any(leaves));
        concerned.for_each(|(partition, _)| dirty.mark(partition));
        dirty.borrowers |= self.indexes.borrowers.has_any(leaves);
    }

    pub(super) fn fallback_depth(&self, partition: &Partition) -> usize {
        self.fallback_depth.get(partition).copied().unwrap_or(0)
    }

    /// Lists an ask again in every index that it belongs in, which wakes it wherever it was parked.
    pub(super) fn relist(&mut self, app: AppId, key: AskKey) {
        if let Some(app) = self.apps.get(&app)
            && let Some(pending) = app.asks.get(&key)
        {
            self.indexes.list(app, key, pending);
        }
    }

    /// Changes an ask, and moves it between indexes if the change calls for that.
    pub(super) fn edit(&mut self, app: AppId, key: AskKey, edit: impl FnOnce(&mut PendingAsk)) {
        let Some(app) = self.apps.get_mut(&app) else { return };
        let Some(pending) = app.asks.get_mut(&key) else { return };
        let before = pending.listing();
        edit(pending);
        if pending.listing() != before {
            let pending = &app.asks[&key];
            self.indexes.unlist(app, key, pending);
            self.indexes.list(app, key, pending);
        }
    }

    /// Counts a container on `node` as granted. True if the application now wants nothing more.
    pub(super) fn grant(
        &mut self,
        state: &State,
        ask: AskRef<'_>,
        node: &Node,
        now: u64,
        budget: &Budget,
    ) -> bool {
        self.edit(ask.app.id, ask.key, |pending| {
            budget.spend(pending.take(state, ask.committed, node, now) / 4);
        });
        self.count_grants(state, ask, 1, budget)
    }

    /// Counts containers that have been taken from an ask for their application, with the same result.
    pub(super) fn count_grants(
        &mut self,
        state: &State,
        ask: AskRef<'_>,
        count: u32,
        budget: &Budget,
    ) -> bool {
        let Some(app) = self.apps.get_mut(&ask.app.id) else { return false };
        app.outstanding = app.outstanding.saturating_sub(count.into());
        app.used_mb += ask.size.memory_mb() * u64::from(count);
        let order = state.queues()[app.leaf].config.app_order;
        let rank = Rank::of(ask.app, order, app.used_mb, app.wanted_mb);
        if rank != app.rank && app.is_indexed_by_rank() {
            budget.spend(app.asks.values().map(|ask| ask.label.partitions().len()).sum());
        }
        self.indexes.set_rank(app, rank);
        app.outstanding == 0
    }

    pub(super) fn save(&self, app: AppId, key: AskKey) -> Option<SavedAsk> {
        let &PendingApp { outstanding, used_mb, rank, ref asks, .. } = self.apps.get(&app)?;
        Some(SavedAsk { app, key, ask: asks.get(&key)?.clone(), outstanding, used_mb, rank })
    }

    /// Undoes the grants of an ask since it was saved.
    pub(super) fn restore(&mut self, saved: SavedAsk) {
        self.edit(saved.app, saved.key, |pending| *pending = saved.ask);
        let Some(app) = self.apps.get_mut(&saved.app) else { return };
        (app.outstanding, app.used_mb) = (saved.outstanding, saved.used_mb);
        self.indexes.set_rank(app, saved.rank);
    }

    /// Takes an ask out of a partition's index until a node that the ask could use changes.
    pub(super) fn park(
        &mut self,
        partition: &Partition,
        ask: AskRef<'_>,
        (group, position): (&Group, Position),
        budget: &Budget,
    ) {
        let Some(app) = self.apps.get_mut(&ask.app.id) else { return };
        if let Some(index) = self.indexes.own.get_mut(partition) {
            index.remove(app.leaf, group, position);
        }
        if self.watches.sleep(ask.app.id, ask.committed, partition) {
            return budget.spend(ask.committed.constraint().map_or(0, Constraint::terms));
        }
        // Waking for any node is always safe, and bounds what one application can cost here.
        let places = &ask.committed.places;
        let is_exact = ask.committed.strict && app.parked.len() < bounds::PLACES_PER_ASK;
        let places = if is_exact { places.keys().cloned().collect() } else { vec![ANYWHERE] };
        budget.spend(places.len());
        for place in places.into_iter().map(|place| (partition.clone(), place)) {
            if self.parked.entry(place.clone()).or_default().insert(ask.app.id) {
                app.parked.push(place);
            }
        }
    }

    /// Marks as stale the applications that were waiting for a change to this node.
    pub(super) fn wake_parked(&mut self, partition: &Partition, node: &Node) {
        if self.parked.is_empty() {
            return;
        }
        for place in [&ANYWHERE, node.host(), &node.spec.rack] {
            let woken = self.parked.remove(&(partition.clone(), place.clone()));
            woken.into_iter().flatten().for_each(|app| self.mark_stale(app));
        }
    }

    /// Has the application read again at `at`, unless it is due sooner.
    pub(super) fn set_alarm(&mut self, id: AppId, at: u64) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if app.alarm.is_none_or(|due| at < due) {
            app.alarm.replace(at).inspect(|due| _ = self.alarms.remove(&(*due, id)));
            self.alarms.insert((at, id));
        }
    }

    pub(super) fn next_alarm(&self) -> Option<u64> {
        self.alarms.first().map(|(at, _)| *at)
    }

    /// Marks as stale the applications whose alarms are due.
    pub(super) fn wake_due(&mut self, now: u64) {
        for (_, app) in self.alarms.iter().take_while(|(at, _)| *at <= now) {
            self.stale.entry(*app).or_insert(self.refreshes);
        }
    }
}

impl Demand {
    /// The applications that wait for a gang, from `first` on.
    pub(super) fn gangs_from(
        &self,
        first: Option<Seniority>,
    ) -> impl DoubleEndedIterator<Item = Seniority> {
        self.gangs.range((first.map_or(Unbounded, Included), Unbounded)).copied()
    }

    pub(super) fn gang(&self, app: AppId) -> Option<&PendingGang> {
        self.apps.get(&app)?.gang.as_deref()
    }

    pub(super) fn set_wait(&mut self, app: AppId, wait: Wait) {
        if let Some(gang) = self.apps.get_mut(&app).and_then(|app| app.gang.as_mut()) {
            gang.wait = wait;
        }
    }

    /// Forgets a gang that has started. True if its application now wants nothing more.
    pub(super) fn end_gang(&mut self, app: AppId) -> bool {
        let Some(app) = self.apps.get_mut(&app) else { return false };
        app.gang.take().inspect(|gang| _ = self.gangs.remove(&gang.seniority));
        app.outstanding == 0
    }

    pub(super) fn asks_in(&self, app: AppId, partition: &Partition) -> bool {
        self.apps.get(&app).is_some_and(|app| app.labels.iter().any(|it| it.names(partition)))
    }

    /// Whether the round under way has given the application nothing.
    pub(super) fn has_had_no_grant(&self, app: &App) -> bool {
        !self.is_stale(app.id)
            && self.apps.get(&app.id).is_some_and(|it| it.outstanding == app.outstanding)
    }
}
