//! Waiting asks, kept in the order in which they are served.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use rustc_hash::FxHashSet;

use crate::config::AppOrder;
use crate::model::{App, AskKey};
use crate::{AppId, Name, QueueIx, Resources};

/// An application's place in its leaf's order. Lower goes first, and ties go to the older.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(i64);

impl Rank {
    pub(super) fn by_priority(app: &App) -> Self {
        Self(-i64::from(app.priority))
    }

    /// The rank of an application as the state has it.
    pub(super) fn of_app(app: &App, order: AppOrder) -> Self {
        let used_mb = app.used.values().map(Resources::memory_mb).sum();
        let pending_mb = match order {
            AppOrder::Fair { size_based_weight: true } => {
                app.attempt.waiting().map(|(_, ask)| ask.pending()).sum::<Resources>().memory_mb()
            }
            _ => 0,
        };
        Self::of(app, order, used_mb, pending_mb.saturating_add(used_mb))
    }

    pub(super) fn of(app: &App, order: AppOrder, used_mb: u64, wanted_mb: u64) -> Self {
        match order {
            AppOrder::Fifo => Self::by_priority(app),
            AppOrder::Fair { size_based_weight } => {
                let weight =
                    if size_based_weight { (wanted_mb.max(1) as f64).ln_1p() } else { 1.0 };
                Self((used_mb as f64 * 1024.0 / weight) as i64)
            }
        }
    }
}

/// An ask's place in its leaf's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub rank: Rank,
    pub app: AppId,
    pub key: AskKey,
}

/// Asks of one user that a pass can skip all at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    pub user: Name,
    pub members: Members,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Members {
    /// Every limit treats asks of one size alike. When the first is blocked, the rest are not looked
    /// at, so ten thousand blocked applications cost no more than one.
    OfSize(Resources),
    /// The asks of one application that has many. They are stored without the application's rank,
    /// which each grant changes in a fair leaf, so that a grant does not have to move them all.
    OfApp(AppId),
}

impl Group {
    fn stored(&self, position: Position) -> Position {
        match self.members {
            Members::OfSize(_) => position,
            Members::OfApp(_) => Position { rank: Rank::default(), ..position },
        }
    }

    /// The first of the group's `positions` from `start` on. `ranks` knows each application's rank.
    fn first(
        &self,
        positions: &BTreeSet<Position>,
        start: Bound<Position>,
        ranks: &impl Fn(AppId) -> Rank,
    ) -> Option<Position> {
        let first = *positions.range((start.map(|it| self.stored(it)), Unbounded)).next()?;
        Some(match self.members {
            Members::OfSize(_) => first,
            Members::OfApp(app) => Position { rank: ranks(app), ..first },
        })
    }
}

/// The asks for one partition, by leaf and group.
#[derive(Debug, Default)]
pub(super) struct AskIndex {
    leaves: BTreeMap<QueueIx, BTreeMap<Group, BTreeSet<Position>>>,
    /// Counts changes, so that a cursor can tell that there has been none.
    edits: u64,
}

impl AskIndex {
    pub(super) fn insert(&mut self, leaf: QueueIx, group: Group, position: Position) {
        let position = group.stored(position);
        self.edits += 1;
        self.leaves.entry(leaf).or_default().entry(group).or_default().insert(position);
    }

    pub(super) fn remove(&mut self, leaf: QueueIx, group: &Group, position: Position) {
        let Some(groups) = self.leaves.get_mut(&leaf) else { return };
        let Some(positions) = groups.get_mut(group) else { return };
        positions.remove(&group.stored(position));
        self.edits += 1;
        if positions.is_empty() {
            groups.remove(group);
            if groups.is_empty() {
                self.leaves.remove(&leaf);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub(super) fn has_any(&self, leaves: &FxHashSet<QueueIx>) -> bool {
        match self.leaves.len() < leaves.len() {
            true => self.leaves.keys().any(|leaf| leaves.contains(leaf)),
            false => leaves.iter().any(|leaf| self.leaves.contains_key(leaf)),
        }
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = QueueIx> {
        self.leaves.keys().copied()
    }

    /// A cursor over a leaf's asks, at the first of them or at `resume_at`.
    pub(super) fn cursor(
        &self,
        leaf: QueueIx,
        resume_at: Option<Position>,
        ranks: impl Fn(AppId) -> Rank,
    ) -> LeafCursor {
        let heads =
            self.leaves.get(&leaf).into_iter().flatten().filter_map(|(group, positions)| {
                let start = match (resume_at, group.members) {
                    (None, _) => Unbounded,
                    (Some(at), Members::OfSize(_)) => Included(at),
                    (Some(at), Members::OfApp(app)) => {
                        match (ranks(app), app).cmp(&(at.rank, at.app)) {
                            Ordering::Less => return None,
                            Ordering::Equal => Included(at),
                            Ordering::Greater => Unbounded,
                        }
                    }
                };
                Some(Reverse((group.first(positions, start, &ranks)?, group.clone())))
            });
        LeafCursor { leaf, heads: heads.collect(), last_given: None }
    }

    fn positions(&self, leaf: QueueIx, group: &Group) -> Option<&BTreeSet<Position>> {
        self.leaves.get(&leaf)?.get(group)
    }
}

/// How far a pass has come in each group of one leaf.
pub(super) struct LeafCursor {
    leaf: QueueIx,
    heads: BinaryHeap<Reverse<(Position, Group)>>,
    /// The latest ask and the index's edits then. Most often the same ask is next again.
    last_given: Option<(Position, u64)>,
}

impl LeafCursor {
    /// Takes out the group whose ask is next. The group is skipped for good unless it is put back.
    ///
    /// Within a round asks only leave the index or move back in it. So a head that is out of date is
    /// too early, and can be corrected when it comes up.
    pub(super) fn next(
        &mut self,
        index: &AskIndex,
        ranks: impl Fn(AppId) -> Rank,
    ) -> Option<(Position, Group)> {
        while let Some(Reverse((head, group))) = self.heads.pop() {
            if self.last_given == Some((head, index.edits)) && ranks(head.app) == head.rank {
                return Some((head, group));
            }
            let positions = index.positions(self.leaf, &group);
            match positions.and_then(|positions| group.first(positions, Included(head), &ranks)) {
                Some(first) if first == head => {
                    self.last_given = Some((head, index.edits));
                    return Some((head, group));
                }
                Some(first) => self.put_back(first, group),
                None => {}
            }
        }
        None
    }

    /// Has the group go on from `position`.
    pub(super) fn put_back(&mut self, position: Position, group: Group) {
        self.heads.push(Reverse((position, group)));
    }

    /// Has the group go on from the ask that follows `position`.
    pub(super) fn skip_ask(&mut self, index: &AskIndex, position: Position, group: Group) {
        let positions = index.positions(self.leaf, &group);
        let rank = |_| position.rank;
        if let Some(next) = positions.and_then(|all| group.first(all, Excluded(position), &rank)) {
            self.put_back(next, group);
        }
    }

    /// No ask that the cursor has yet to give comes before this position.
    pub(super) fn front(&self) -> Option<Position> {
        self.heads.peek().map(|Reverse((position, _))| *position)
    }

    pub(super) fn groups(&self) -> usize {
        self.heads.len()
    }
}
