//! Which asks hold up others, worked out without a planner so that any replica can report it.
//!
//! A pass stops serving a leaf at the first ask for which the leaf has no room, unless others may
//! [pass](super::backfill) that ask. This module walks the same order with the same checks, but places
//! nothing. It agrees with the planner whenever the planner has nothing left to place.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::ask_index::{Position, Rank};
use super::backfill::Backfill;
use super::pending::reserved_for;
use super::queue_order::QueueRank;
use crate::config::AppOrder;
use crate::limits::{Limits, Mode};
use crate::model::{App, Ask, AskKey};
use crate::{AppId, QueueIx, Resources, State};

/// How many asks one search may look at. A report holds the lock that `apply` needs.
const ASKS_EXAMINED: usize = 10_000;

/// The first ask in a leaf's order for which the leaf has no room.
#[derive(Clone, Debug)]
pub(crate) struct BlockingAsk {
    pub app: AppId,
    pub key: AskKey,
    pub size: Resources,
    /// Whether room is being kept from other leaves for this ask.
    pub withholds: bool,
    /// `Some` if later asks may pass it.
    pub backfill: Option<Box<Backfill>>,
    /// The first of those for which that leaves no room, and which none may pass in turn.
    end: Option<(Position, Resources)>,
}

impl BlockingAsk {
    /// The application, key and size of the ask at which passing stops, unless this one is before it.
    pub(crate) fn end_before(
        &self,
        state: &State,
        app: &App,
        key: AskKey,
    ) -> Option<(AppId, AskKey, Resources)> {
        let (end, size) = self.end?;
        (end <= position(state, app, key)).then_some((end.app, end.key, size))
    }
}

fn position(state: &State, app: &App, key: AskKey) -> Position {
    let rank = Rank::of_app(app, state.queues()[app.leaf].config.app_order);
    Position { rank, app: app.id, key }
}

/// The blocking ask of each leaf that has one, among the first [`ASKS_EXAMINED`] of the partition.
pub(crate) fn blocking_asks(mut limits: Limits<'_>) -> BTreeMap<QueueIx, BlockingAsk> {
    let (state, partition) = (limits.state, limits.partition.clone());
    let leaves = state.accounting().asking_leaves();
    let mut leaves: Vec<_> =
        leaves.filter(|leaf| state.queues()[*leaf].config.access.allows(&partition)).collect();
    if !may_lack_room(&limits, &leaves) {
        return BTreeMap::new();
    }
    leaves.sort_by_cached_key(|leaf| {
        let lineage = state.queues().lineage(*leaf);
        let ranks =
            lineage.filter_map(|queue| Some(QueueRank::of(&limits, queue.parent?, queue.ix)));
        let mut from_the_top: Vec<_> = ranks.collect();
        from_the_top.reverse();
        from_the_top
    });

    let (mut blocking, mut budget) = (BTreeMap::new(), ASKS_EXAMINED);
    for leaf in leaves {
        let (calculator, room) = (state.settings().calculator, limits.room(leaf));
        let lacks_room = |_: &Limits<'_>, _: &App, _, ask: &Ask| !calculator.fits(ask.size, room);
        let Some((app, key, ask)) = first_that(&mut limits, leaf, &mut budget, lacks_room) else {
            continue;
        };
        let (size, first) = (ask.size, position(state, app, key));
        let backfill = Backfill::behind(&limits, app, size, ask.count);
        let withholds = reserved_in(&limits, app, key) == 0 && limits.withhold(leaf, size);
        let end = backfill.as_ref().and_then(|backfill| {
            let blocks = |limits: &Limits<'_>, app: &App, key, ask: &Ask| {
                !ask.size.has_named()
                    && !backfill.leaves_room_in(limits, leaf, ask.size)
                    && position(state, app, key) > first
            };
            let (app, key, ask) = first_that(&mut limits, leaf, &mut budget, blocks)?;
            Some((position(state, app, key), ask.size))
        });
        blocking.insert(leaf, BlockingAsk { app: app.id, key, size, withholds, backfill, end });
    }
    blocking
}

/// Whether any of the leaves may have an ask that it has no room for. Room is withheld only for such
/// an ask, so without one nothing blocks, and the leaves need not be ranked.
fn may_lack_room(limits: &Limits<'_>, leaves: &[QueueIx]) -> bool {
    let (state, mut examined) = (limits.state, 0);
    leaves.iter().any(|leaf| {
        let room = LazyCell::new(|| limits.room(*leaf));
        let apps = state.accounting().asking_apps(*leaf).filter_map(|id| state.live_app(id));
        apps.flat_map(|app| app.attempt.asks.values()).any(|ask| {
            examined += 1;
            examined > ASKS_EXAMINED
                || (ask.count > 0
                    && ask.label.names(&limits.partition)
                    && !state.settings().calculator.fits(ask.size, *room))
        })
    })
}

fn reserved_in(limits: &Limits<'_>, app: &App, key: AskKey) -> u32 {
    match reserved_for(limits.state, app, key) {
        (count, partition) if partition == limits.partition => count,
        _ => 0,
    }
}

/// The leaf's first ask that a pass would try to find room for, and that `lacks_room`.
fn first_that<'s>(
    limits: &mut Limits<'s>,
    leaf: QueueIx,
    budget: &mut usize,
    lacks_room: impl Fn(&Limits<'s>, &App, AskKey, &Ask) -> bool,
) -> Option<(&'s App, AskKey, &'s Ask)> {
    let (state, base_limit) = (limits.state, limits.base_user_limit(leaf, Mode::Own));
    let (calculator, order) = (state.settings().calculator, state.queues()[leaf].config.app_order);
    let blocks = |app: &App, key: AskKey, ask: &Ask| {
        lacks_room(limits, app, key, ask)
            && ask.label.names(&limits.partition)
            && app.gang_of(ask).is_none()
            && state.keeper(app, &limits.partition, &[]).is_none()
            && !state.cannot_grow(app, ask, &limits.partition)
            && ask.count > reserved_in(limits, app, key)
            && limits.committed.nodes.any_could_hold(calculator.counted(ask.size))
            && limits.check_user(leaf, app.user(), base_limit).is_ok()
            && limits.check_fallback(app).is_ok()
    };

    let apps = state.accounting().asking_apps(leaf).filter_map(|id| state.live_app(id));
    let apps = apps.map_while(|app| {
        *budget = budget.checked_sub(1)?;
        let mut asks = app.attempt.asks.iter().take(*budget + 1).enumerate();
        let found = asks.find(|(_, (key, ask))| ask.count > 0 && blocks(app, **key, ask));
        let examined = found.map_or(app.attempt.asks.len(), |(position, _)| position + 1);
        *budget = budget.saturating_sub(examined.saturating_sub(1));
        Some(found.map(|(_, (key, ask))| (app, *key, ask)))
    });
    let mut candidates = apps.flatten();
    match order {
        // The accounting keeps a leaf's applications in this order.
        AppOrder::Fifo => candidates.next(),
        AppOrder::Fair { .. } => {
            candidates.min_by_key(|(app, ..)| (Rank::of_app(app, order), app.id))
        }
    }
}
