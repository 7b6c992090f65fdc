//! The planner's copy of one application's waiting asks.

use std::collections::BTreeMap;

use super::ask_index::{Group, Members, Position, Rank};
use super::gang::PendingGang;
use crate::model::{App, Ask, AskKey, Locality, Node};
use crate::{AppId, AttemptId, LabelExpr, Name, Partition, QueueIx, Resources, State};

/// An application with more asks than this has them indexed as [`Members::OfApp`].
const FEW_ASKS: usize = 16;

/// An ask, less what the round under way has given it.
#[derive(Clone, Debug)]
pub(super) struct PendingAsk {
    pub size: Resources,
    pub label: LabelExpr,
    pub count: u32,
    /// The whole ask, once a grant has made it differ from the state's. An ask can name 20,000 hosts,
    /// so it is copied no sooner.
    edited: Option<Box<Ask>>,
    /// How many of the ask's containers have room reserved, all of it in `reserved_in`.
    pub reserved: u32,
    pub reserved_in: Partition,
    /// Since when the ask has waited for a node on one of its hosts or racks.
    pub local_since: u64,
    /// Since when the ask has waited for a node of the default partition.
    default_since: u64,
    pub may_borrow: bool,
}

impl PendingAsk {
    /// The ask with its hosts and racks, given the state's copy of it.
    pub(super) fn current<'a>(&'a self, committed: &'a Ask) -> &'a Ask {
        self.edited.as_deref().unwrap_or(committed)
    }

    /// How many containers the ask could take in a partition beyond those reserved there.
    pub(super) fn wants_in(&self, partition: &Partition) -> u32 {
        let reserved = if *partition == self.reserved_in { self.reserved } else { 0 };
        self.count.saturating_sub(reserved)
    }

    /// Everything that decides which indexes list the ask.
    pub(super) fn listing(&self) -> (bool, bool, bool) {
        (self.count > 0, self.count > self.reserved, self.may_borrow)
    }

    /// Counts one container on `node` as granted. Returns how many hosts and racks were copied.
    pub(super) fn take(&mut self, state: &State, committed: &Ask, node: &Node, now: u64) -> usize {
        let locality = self.current(committed).locality(node).unwrap_or(Locality::OffSwitch);
        let copied = if self.edited.is_none() { committed.places.len() } else { 0 };
        self.take_in(node.partition(), 1, now);
        if !committed.places.is_empty() {
            self.edited.get_or_insert_with(|| Box::new(committed.clone())).take(node, locality);
        }
        if locality == Locality::NodeLocal
            || (locality == Locality::RackLocal && state.settings().locality.rack_full_reset)
        {
            self.local_since = now;
        }
        copied
    }

    /// Counts containers as granted, and leaves the ask's hosts and racks alone.
    pub(super) fn take_in(&mut self, partition: &Partition, count: u32, now: u64) {
        self.count = self.count.saturating_sub(count);
        if partition.is_default() {
            (self.default_since, self.may_borrow) = (now, false);
        }
    }
}

/// An activated attempt that wants containers.
#[derive(Debug)]
pub(super) struct PendingApp {
    pub attempt: AttemptId,
    pub leaf: QueueIx,
    user: Name,
    pub rank: Rank,
    pub asks: BTreeMap<AskKey, PendingAsk>,
    /// The distinct label expressions of `asks`.
    pub labels: Vec<LabelExpr>,
    pub outstanding: u64,
    pub used_mb: u64,
    /// Used and pending memory together, which no placement changes.
    pub wanted_mb: u64,
    /// The hosts and racks at which a change to a node wakes the application.
    pub parked: Vec<(Partition, Name)>,
    /// When a delay of one of the asks runs out.
    pub alarm: Option<u64>,
    pub gang: Option<Box<PendingGang>>,
}

/// An ask as it was at a checkpoint, with the figures of its application that a grant changes.
pub(super) struct SavedAsk {
    pub app: AppId,
    pub key: AskKey,
    pub ask: PendingAsk,
    pub outstanding: u64,
    pub used_mb: u64,
    pub rank: Rank,
}

impl SavedAsk {
    pub(super) fn is_of(&self, app: AppId, key: AskKey) -> bool {
        (self.app, self.key) == (app, key)
    }
}

impl PendingApp {
    /// Reads an application from the state. Its asks keep the waiting times that they had in `former`,
    /// and any others have waited from `since`.
    pub(super) fn read(
        state: &State,
        app: &App,
        former: Option<&Self>,
        since: u64,
        now: u64,
    ) -> Self {
        let used_mb = app.used.values().map(|used| used.memory_mb()).sum();
        let pending: Resources = app.attempt.waiting().map(|(_, ask)| ask.pending()).sum();
        let wanted_mb = pending.memory_mb().saturating_add(used_mb);
        let former = former.filter(|former| former.attempt == app.attempt.id());
        let borrow_delay = borrow_delay(state, app);

        let (mut labels, mut alarm) = (Vec::new(), None);
        let asks = app.attempt.waiting().map(|(key, ask)| {
            let before = former.and_then(|former| former.asks.get(&key));
            let before = before.filter(|before| before.count > 0);
            let default_since = before.map_or(since, |before| before.default_since);
            let delay = borrow_delay.filter(|_| ask.label.is_unlabelled());
            let borrows_at = delay.map(|delay| default_since + delay);
            alarm = [alarm, borrows_at.filter(|at| *at > now)].into_iter().flatten().min();
            if !labels.contains(&ask.label) {
                labels.push(ask.label.clone());
            }
            let (reserved, reserved_in) = reserved_for(state, app, key);
            let pending = PendingAsk {
                size: ask.size,
                label: ask.label.clone(),
                count: ask.count,
                edited: None,
                reserved,
                reserved_in,
                local_since: before.map_or(since, |before| before.local_since),
                default_since,
                may_borrow: borrows_at.is_some_and(|at| at <= now),
            };
            (key, pending)
        });
        let asks: BTreeMap<_, _> = asks.collect();
        let former_gang = former.and_then(|former| former.gang.as_deref());
        Self {
            gang: PendingGang::read(app, former_gang),
            attempt: app.attempt.id(),
            leaf: app.leaf,
            user: app.user().clone(),
            rank: Rank::of(app, state.queues()[app.leaf].config.app_order, used_mb, wanted_mb),
            asks,
            labels,
            outstanding: app.outstanding,
            used_mb,
            wanted_mb,
            parked: Vec::new(),
            alarm,
        }
    }

    /// Whether the indexes store the application's rank with each of its asks.
    pub(super) fn is_indexed_by_rank(&self) -> bool {
        self.asks.len() <= FEW_ASKS
    }

    /// Where an index lists one of the application's asks.
    pub(super) fn entry(&self, key: AskKey, pending: &PendingAsk) -> (Group, Position) {
        let members = match self.is_indexed_by_rank() {
            true => Members::OfSize(pending.size),
            false => Members::OfApp(self.attempt.app),
        };
        let position = Position { rank: self.rank, app: self.attempt.app, key };
        (Group { user: self.user.clone(), members }, position)
    }
}

/// How many containers of an ask have room reserved, and in which partition.
pub(super) fn reserved_for(state: &State, app: &App, key: AskKey) -> (u32, Partition) {
    let Some(reserved) = app.reserved.get(&key) else { return (0, Partition::DEFAULT) };
    let node = reserved.nodes.last().and_then(|node| state.node(*node));
    (reserved.containers, node.map(Node::partition).cloned().unwrap_or_default())
}

/// How long the application's unlabelled asks wait before borrowing; `None` if they cannot borrow.
/// Stock waits for one offer from every node, which takes one heartbeat interval.
pub(crate) fn borrow_delay(state: &State, app: &App) -> Option<u64> {
    let settings = state.settings();
    state.labels().lenders().next()?;
    let has_own_nodes = state.active_nodes(&Partition::DEFAULT) > 0;
    let delay = if has_own_nodes { settings.timers.node_heartbeat_ms } else { 0 };
    (!app.awaits_master() || settings.labels.am_may_borrow).then_some(delay)
}
