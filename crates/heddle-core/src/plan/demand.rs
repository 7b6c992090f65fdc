//! The planner's copy of every waiting ask, and the reasons for which some of them sleep.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::lane::{Class, Lane, Rank, Turn};
use crate::limits::Mode;
use crate::model::{App, Ask, AskKey, Level, Node};
use crate::{AppId, AttemptId, Name, Partition, QueueIx, Resources, State};

/// The place that stands for every node of a partition.
pub(super) const ANYWHERE: Name = Name::new_static("*");

/// An ask, less what the round under way has given it.
#[derive(Debug)]
pub(super) struct Wish {
    pub ask: Ask,
    /// How many of its containers have room reserved, all of it in `reserved_in`.
    pub reserved: u32,
    pub reserved_in: Partition,
    /// Since when it has waited for a node on one of its hosts or racks.
    pub local_since: u64,
    /// Since when it has waited for a node of the default partition.
    default_since: u64,
    may_borrow: bool,
}

impl Wish {
    /// How many containers it could take in a partition beyond those reserved there.
    fn wants_in(&self, partition: &Partition) -> u32 {
        let reserved = if *partition == self.reserved_in { self.reserved } else { 0 };
        self.ask.count.saturating_sub(reserved)
    }

    /// Everything that decides in which lanes it stands.
    fn standing(&self) -> (bool, bool, bool) {
        (self.ask.count > 0, self.ask.count > self.reserved, self.may_borrow)
    }
}

/// An activated attempt that wants containers.
#[derive(Debug)]
pub(super) struct Waiter {
    pub attempt: AttemptId,
    pub leaf: QueueIx,
    pub user: Name,
    pub rank: Rank,
    pub wishes: BTreeMap<AskKey, Wish>,
    outstanding: u64,
    used_mb: u64,
    /// Used and pending together, which no placement changes.
    wanted_mb: u64,
    parked: Vec<(Partition, Name)>,
    alarm: Option<u64>,
}

#[derive(Debug, Default)]
struct Lanes {
    own: FxHashMap<Partition, Lane>,
    /// Unlabelled asks that have waited long enough to look beyond the default partition.
    borrowers: Lane,
}

impl Lanes {
    fn list(&mut self, waiter: &Waiter, key: AskKey, wish: &Wish) {
        let (class, turn) = waiter.ticket(key, wish);
        for partition in wish.ask.label.partitions().iter().filter(|p| wish.wants_in(p) > 0) {
            self.own.entry(partition.clone()).or_default().insert(waiter.leaf, class.clone(), turn);
        }
        if wish.may_borrow && wish.ask.count > 0 {
            self.borrowers.insert(waiter.leaf, class, turn);
        }
    }

    fn unlist(&mut self, waiter: &Waiter, key: AskKey, wish: &Wish) {
        let (class, turn) = waiter.ticket(key, wish);
        for partition in wish.ask.label.partitions() {
            self.own
                .entry(partition.clone())
                .and_modify(|lane| lane.remove(waiter.leaf, &class, turn));
        }
        self.borrowers.remove(waiter.leaf, &class, turn);
    }
}

impl Waiter {
    fn ticket(&self, key: AskKey, wish: &Wish) -> (Class, Turn) {
        let class = Class { user: self.user.clone(), size: wish.ask.size };
        (class, Turn { rank: self.rank, app: self.attempt.app, key })
    }
}

#[derive(Debug, Default)]
pub(super) struct Demand {
    waiters: FxHashMap<AppId, Waiter>,
    lanes: Lanes,
    /// Applications with an ask that sleeps until a node at this place changes.
    parked: FxHashMap<(Partition, Name), FxHashSet<AppId>>,
    alarms: BTreeSet<(u64, AppId)>,
    /// The latest position at which any ask has named each partition.
    fallback_depth: FxHashMap<Partition, usize>,
}

impl Demand {
    /// Copies an application's asks afresh, and marks the partitions that they could go to.
    pub(super) fn refresh(&mut self, state: &State, id: AppId, now: u64, awake: &mut Awake) {
        let former = self.forget(id);
        let former_labels =
            former.iter().flat_map(|w| w.wishes.values().map(|wish| &wish.ask.label));
        // An ask that goes may have been holding others up.
        former_labels.for_each(|label| awake.own.extend(label.partitions().iter().cloned()));
        let Some(app) = state.live_app(id).filter(|app| app.is_asking()) else { return };

        let former = former.filter(|former| former.attempt == app.attempt.id());
        let mut waiter = new_waiter(state, app);
        let borrow_delay = borrow_delay(state, app);
        for (key, ask) in app.attempt.waiting() {
            let before = former.as_ref().and_then(|former| former.wishes.get(&key));
            let before = before.filter(|before| before.ask.count > 0);
            let mut wish = Wish {
                ask: ask.clone(),
                reserved: 0,
                reserved_in: Partition::DEFAULT,
                local_since: before.map_or(now, |before| before.local_since),
                default_since: before.map_or(now, |before| before.default_since),
                may_borrow: false,
            };
            for (node, count) in state.reservations_of(id, key) {
                wish.reserved += count;
                wish.reserved_in =
                    state.node(node).map(Node::partition).cloned().unwrap_or_default();
            }
            if let Some(delay) = borrow_delay.filter(|_| ask.label.is_unlabelled()) {
                let ripe_at = wish.default_since + delay;
                wish.may_borrow = ripe_at <= now;
                awake.borrowers |= wish.may_borrow;
                if !wish.may_borrow {
                    waiter.alarm = Some(waiter.alarm.map_or(ripe_at, |at| at.min(ripe_at)));
                }
            }
            for (position, partition) in ask.label.partitions().iter().enumerate() {
                let depth = self.fallback_depth.entry(partition.clone()).or_default();
                *depth = position.max(*depth);
                awake.own.insert(partition.clone());
            }
            self.lanes.list(&waiter, key, &wish);
            waiter.wishes.insert(key, wish);
        }
        self.alarms.extend(waiter.alarm.map(|at| (at, id)));
        self.waiters.insert(id, waiter);
    }

    fn forget(&mut self, id: AppId) -> Option<Waiter> {
        let waiter = self.waiters.remove(&id)?;
        for (key, wish) in &waiter.wishes {
            self.lanes.unlist(&waiter, *key, wish);
        }
        for place in &waiter.parked {
            if self.parked.get_mut(place).is_some_and(|apps| apps.remove(&id) && apps.is_empty()) {
                self.parked.remove(place);
            }
        }
        waiter.alarm.inspect(|at| _ = self.alarms.remove(&(*at, id)));
        Some(waiter)
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.waiters.values()
    }

    pub(super) fn wish(&self, app: AppId, key: AskKey) -> Option<&Wish> {
        self.waiters.get(&app)?.wishes.get(&key)
    }

    pub(super) fn lane(&self, partition: &Partition, mode: Mode) -> Option<&Lane> {
        match mode {
            Mode::Own => self.lanes.own.get(partition),
            Mode::Borrow => Some(&self.lanes.borrowers),
        }
        .filter(|lane| !lane.is_empty())
    }

    /// Marks the partitions in which a leaf has demand.
    pub(super) fn wake_leaf(&self, leaf: QueueIx, awake: &mut Awake) {
        let lanes = self.lanes.own.iter().filter(|(_, lane)| lane.has(leaf));
        awake.own.extend(lanes.map(|(partition, _)| partition.clone()));
        awake.borrowers |= self.lanes.borrowers.has(leaf);
    }

    pub(super) fn fallback_depth(&self, partition: &Partition) -> usize {
        self.fallback_depth.get(partition).copied().unwrap_or(0)
    }

    /// Changes a wish, and moves it between lanes if it has to.
    pub(super) fn edit(&mut self, app: AppId, key: AskKey, edit: impl FnOnce(&mut Wish)) {
        let Some(waiter) = self.waiters.get_mut(&app) else { return };
        let Some(wish) = waiter.wishes.get_mut(&key) else { return };
        let before = wish.standing();
        edit(wish);
        if wish.standing() != before {
            let wish = &waiter.wishes[&key];
            self.lanes.unlist(waiter, key, wish);
            self.lanes.list(waiter, key, wish);
        }
    }

    /// Counts a container on `node` as granted. True if the application now wants nothing more.
    pub(super) fn grant(
        &mut self,
        state: &State,
        app: &App,
        key: AskKey,
        node: &Node,
        now: u64,
    ) -> bool {
        let mut size_mb = 0;
        self.edit(app.id, key, |wish| {
            let level = wish.ask.level(node).unwrap_or(Level::Anywhere);
            wish.ask.take(node, level);
            size_mb = wish.ask.size.memory_mb();
            if level == Level::Host
                || (level == Level::Rack && state.settings().locality.rack_full_reset)
            {
                wish.local_since = now;
            }
            if node.partition().is_default() {
                (wish.default_since, wish.may_borrow) = (now, false);
            }
        });

        let Some(waiter) = self.waiters.get_mut(&app.id) else { return false };
        waiter.outstanding = waiter.outstanding.saturating_sub(1);
        waiter.used_mb += size_mb;
        let order = state.queues()[app.leaf].config.app_order;
        let rank = Rank::of(app, order, waiter.used_mb, waiter.wanted_mb);
        if rank != waiter.rank {
            waiter.wishes.iter().for_each(|(key, wish)| self.lanes.unlist(waiter, *key, wish));
            waiter.rank = rank;
            waiter.wishes.iter().for_each(|(key, wish)| self.lanes.list(waiter, *key, wish));
        }
        waiter.outstanding == 0
    }

    /// Takes a turn out of one lane, until [`Self::relist`] or a refresh.
    pub(super) fn set_aside(
        &mut self,
        partition: &Partition,
        mode: Mode,
        turn: Turn,
        class: &Class,
    ) {
        let Some(waiter) = self.waiters.get(&turn.app) else { return };
        let lane = match mode {
            Mode::Own => self.lanes.own.get_mut(partition),
            Mode::Borrow => Some(&mut self.lanes.borrowers),
        };
        if let Some(lane) = lane {
            lane.remove(waiter.leaf, class, turn);
        }
    }

    pub(super) fn relist(&mut self, app: AppId, key: AskKey) {
        if let Some(waiter) = self.waiters.get(&app)
            && let Some(wish) = waiter.wishes.get(&key)
        {
            self.lanes.list(waiter, key, wish);
        }
    }

    /// Has the application refreshed when a node that this ask could use changes.
    pub(super) fn park(&mut self, partition: &Partition, app: AppId, key: AskKey) {
        let Some(waiter) = self.waiters.get_mut(&app) else { return };
        let Some(ask) = waiter.wishes.get(&key).map(|wish| &wish.ask) else { return };
        let places = if ask.strict { ask.places.keys().cloned().collect() } else { vec![ANYWHERE] };
        for place in places.into_iter().map(|place| (partition.clone(), place)) {
            if self.parked.entry(place.clone()).or_default().insert(app) {
                waiter.parked.push(place);
            }
        }
    }

    /// Adds the applications that were waiting for a change to this node.
    pub(super) fn wake_parked(
        &self,
        partition: &Partition,
        node: &Node,
        woken: &mut FxHashSet<AppId>,
    ) {
        if self.parked.is_empty() {
            return;
        }
        for place in [&ANYWHERE, node.host(), &node.spec.rack] {
            woken
                .extend(self.parked.get(&(partition.clone(), place.clone())).into_iter().flatten());
        }
    }

    /// Has the application refreshed at `at`, unless it is due sooner.
    pub(super) fn set_alarm(&mut self, app: AppId, at: u64) {
        let Some(waiter) = self.waiters.get_mut(&app) else { return };
        if waiter.alarm.is_none_or(|due| at < due) {
            waiter.alarm.replace(at).inspect(|due| _ = self.alarms.remove(&(*due, app)));
            self.alarms.insert((at, app));
        }
    }

    pub(super) fn next_alarm(&self) -> Option<u64> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub(super) fn due(&self, now: u64) -> impl Iterator<Item = AppId> {
        self.alarms.iter().take_while(move |(at, _)| *at <= now).map(|(_, app)| *app)
    }
}

/// Where something has changed that could let a waiting ask be placed.
#[derive(Debug, Default)]
pub(super) struct Awake {
    pub own: FxHashSet<Partition>,
    /// Whether borrowers should try every lender, and not only those in `own`.
    pub borrowers: bool,
}

fn new_waiter(state: &State, app: &App) -> Waiter {
    let used_mb = app.used.values().map(|used| used.memory_mb()).sum();
    let pending: Resources = app.attempt.waiting().map(|(_, ask)| ask.pending()).sum();
    let wanted_mb = pending.memory_mb().saturating_add(used_mb);
    Waiter {
        attempt: app.attempt.id(),
        leaf: app.leaf,
        user: app.user().clone(),
        rank: Rank::of(app, state.queues()[app.leaf].config.app_order, used_mb, wanted_mb),
        wishes: BTreeMap::new(),
        outstanding: app.outstanding,
        used_mb,
        wanted_mb,
        parked: Vec::new(),
        alarm: None,
    }
}

/// How long the application's unlabelled asks wait before borrowing; `None` if they cannot borrow.
/// Stock waits for one offer from every node, which takes one heartbeat interval.
pub(crate) fn borrow_delay(state: &State, app: &App) -> Option<u64> {
    let settings = state.settings();
    state.labels().lenders().next()?;
    let has_own_nodes = state.active_nodes(&Partition::DEFAULT) > 0;
    (!app.awaits_master() || settings.labels.am_may_borrow).then_some(if has_own_nodes {
        settings.timers.node_heartbeat_ms
    } else {
        0
    })
}
