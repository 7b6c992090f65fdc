//! The events that one version of the service has yet to take.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Settled, TimelineEvent};
use crate::AppId;

/// An event with its number, which is never used again.
pub type Numbered = (u64, Arc<TimelineEvent>);

/// Each application has a line of its own, so that one whose collector is away holds up no other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// No line is empty.
    lines: BTreeMap<AppId, VecDeque<Numbered>>,
    numbers_issued: u64,
    tally: Tally,
}

/// Why an event will never be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    /// The backlog had no room for it.
    Full,
    /// The server will not take it.
    Refused,
    /// Its application has no collector, and will get none.
    NoCollector,
    /// Publishing was turned off while it waited.
    TurnedOff,
}

impl Loss {
    pub const ALL: [Self; 4] = [Self::Full, Self::Refused, Self::NoCollector, Self::TurnedOff];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub waiting: u64,
    pub waiting_bytes: u64,
    /// Over the cluster's life.
    pub published: u64,
    /// Over the cluster's life, by [`Loss`].
    pub lost: [u64; 4],
}

impl Backlog {
    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn has(&self, app: AppId) -> bool {
        self.lines.contains_key(&app)
    }

    /// An application's events, oldest first.
    pub fn line(&self, app: AppId) -> impl Iterator<Item = &Numbered> {
        self.lines.get(&app).into_iter().flatten()
    }

    /// Every line, by application, starting behind `after` and coming round to it.
    pub fn lines_after(
        &self,
        after: Option<AppId>,
    ) -> impl Iterator<Item = (AppId, &VecDeque<Numbered>)> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let earlier = after.into_iter().flat_map(|after| self.lines.range(..=after));
        self.lines.range((start, Bound::Unbounded)).chain(earlier).map(|(app, line)| (*app, line))
    }

    /// Adds an event, unless the backlog is too full for one of its kind.
    pub(crate) fn push(&mut self, app: AppId, event: &Arc<TimelineEvent>, most_bytes: u64) {
        let bytes = self.tally.waiting_bytes + event.what.bytes();
        if bytes > most_bytes / 8 * event.what.eighths() {
            self.tally.lost[Loss::Full as usize] += 1;
            return;
        }
        self.numbers_issued += 1;
        self.lines.entry(app).or_default().push_back((self.numbers_issued, event.clone()));
        self.tally.waiting += 1;
        self.tally.waiting_bytes = bytes;
    }

    /// A repeat finds its events gone, and counts nothing twice.
    pub(crate) fn settle(&mut self, Settled { app, through, lost }: &Settled) {
        let Some(line) = self.lines.get_mut(app) else { return };
        let count = line.partition_point(|(number, _)| number <= through);
        let bytes: u64 = line.drain(..count).map(|(_, event)| event.what.bytes()).sum();
        if line.is_empty() {
            self.lines.remove(app);
        } else if line.capacity() > 4 * line.len() {
            line.shrink_to_fit();
        }
        let (tally, mut stored) = (&mut self.tally, count as u64);
        tally.waiting = tally.waiting.saturating_sub(stored);
        tally.waiting_bytes = tally.waiting_bytes.saturating_sub(bytes);
        if let Some((loss, at_most)) = *lost {
            let lost = stored.min(at_most.into());
            tally.lost[loss as usize] += lost;
            stored -= lost;
        }
        tally.published += stored;
    }

    pub(crate) fn turn_off(&mut self) {
        self.lines.clear();
        self.tally.lost[Loss::TurnedOff as usize] += std::mem::take(&mut self.tally.waiting);
        self.tally.waiting_bytes = 0;
    }

    /// All but the events, for a digest.
    pub(crate) fn counters(&self) -> (u64, Tally) {
        (self.numbers_issued, self.tally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AppState, FinalStatus};
    use crate::timeline::{
        AttemptEnd, AttemptFacts, ContainerEnd, ContainerFacts, Happening, Whereabouts,
    };

    const ROOM: u64 = 64 * 1024;

    fn app(number: u32) -> AppId {
        AppId { cluster_ms: 1, number }
    }

    fn event(what: Happening) -> Arc<TimelineEvent> {
        TimelineEvent { at_ms: 0, what }.into()
    }

    #[test]
    fn a_flood_of_lesser_events_leaves_room_for_the_ends() {
        let id = app(1).attempt(1);
        let task = ContainerFacts {
            id: crate::ContainerId { attempt: id, number: 2 },
            is_master: false,
            node: Whereabouts { host: "a".into(), port: 1, http_port: 2 },
            memory_mb: 1,
            vcores: 1,
            priority: 0,
            granted_ms: 0,
        };
        let attempt = AttemptFacts { id, master: None, rpc: None, tracking_url: String::new() };
        let (state, status) = (AppState::Failed, FinalStatus::Failed);
        let end = AttemptEnd { state, status, diagnostics: String::new() };
        let mut backlog = Backlog::default();
        for what in [
            Happening::Granted(task.clone()),
            Happening::ContainerEnded(task, ContainerEnd::WithAttempt),
            Happening::Launched,
            Happening::AttemptEnded(attempt.into(), end),
        ] {
            let (event, before) = (event(what), backlog.tally());
            (0..1_000).for_each(|_| backlog.push(app(1), &event, ROOM));
            let after = backlog.tally();
            assert!(after.waiting > before.waiting && after.waiting_bytes <= ROOM, "{event:?}");
        }
        let Tally { waiting, lost, .. } = backlog.tally();
        assert_eq!(waiting + lost[Loss::Full as usize], 4_000);
    }

    #[test]
    fn settling_twice_takes_no_later_event_and_counts_once() {
        let (mut backlog, event) = (Backlog::default(), event(Happening::Launched));
        [1, 2, 1, 1].into_iter().for_each(|number| backlog.push(app(number), &event, ROOM));
        let settled = Settled { app: app(1), through: 4, lost: Some((Loss::Refused, 1)) };
        backlog.settle(&settled);
        assert!(!backlog.has(app(1)));
        backlog.push(app(1), &event, ROOM);
        backlog.settle(&settled);

        let waiting_bytes = 2 * event.what.bytes();
        let expected = Tally { waiting: 2, waiting_bytes, published: 2, lost: [0, 1, 0, 0] };
        assert_eq!(backlog.tally(), expected);
        let order = |after| Vec::from_iter(backlog.lines_after(after).map(|(app, _)| app.number));
        assert_eq!([order(None), order(Some(app(1)))], [[1, 2], [2, 1]]);
    }
}
