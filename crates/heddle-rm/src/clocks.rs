//! What a replica knows of the time.
//!
//! The cluster's time is elapsed time: it advances by what the leader's monotonic clock measures.
//! Wall clocks only say what that time should be called, and only a majority of them is believed.

use tokio::time::Instant;

/// A time that was read once, and has advanced with this host's monotonic clock since.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub ms: u64,
    pub at: Instant,
}

impl Reading {
    pub(crate) fn ms_at(self, now: Instant) -> u64 {
        self.ms.saturating_add(now.saturating_duration_since(self.at).as_millis() as u64)
    }
}

/// The times that no majority of wall clocks contradicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plausible {
    pub earliest_ms: u64,
    pub latest_ms: u64,
}

impl Plausible {
    /// `None` unless a majority of the `voters` has given one of the `clocks`.
    fn among(mut clocks: Vec<u64>, voters: usize) -> Option<Self> {
        clocks.sort_unstable();
        let beyond_majority = clocks.len().checked_sub(voters / 2 + 1)?;
        Some(Self { earliest_ms: clocks[beyond_majority], latest_ms: clocks[voters / 2] })
    }

    pub(crate) fn nearest_to(self, ms: u64) -> u64 {
        ms.clamp(self.earliest_ms, self.latest_ms)
    }
}

/// An entry of this term set the state's time to this.
#[derive(Clone, Copy, Default)]
struct TimeChange {
    term: u64,
    ms: u64,
}

#[derive(Default)]
pub(crate) struct Clocks {
    last_change: TimeChange,
    /// The state's time, as of the moment when this replica applied it.
    state: Option<Reading>,
    /// The earliest and the latest plausible time, as of when the voters were last asked.
    plausible: Option<[Reading; 2]>,
}

impl Clocks {
    /// Takes the time of a state that was restored or shifted, of which earlier readings say nothing.
    pub(crate) fn note_leap(&mut self, term: u64, ms: u64) {
        self.last_change = TimeChange { term, ms };
        self.state = Some(Reading { ms, at: Instant::now() });
    }

    /// Takes the state's time after an entry. One that is applied late, as a fallen leader's last is,
    /// tells the time less well than an earlier one of its term.
    pub(crate) fn note_entry(&mut self, term: u64, ms: u64) {
        let (last, now) = (self.last_change, Instant::now());
        // A reading is discounted by a hundredth of its age, so that two hosts' drift cannot add up.
        let is_better = |known: Reading| {
            let age_ms = known.ms_at(now) - known.ms;
            term == last.term && known.ms_at(now) - age_ms.div_ceil(100) > ms
        };
        match self.state {
            Some(_) if ms == last.ms => {}
            Some(known) if is_better(known) => self.last_change = TimeChange { term, ms },
            _ => self.note_leap(term, ms),
        }
    }

    /// Takes the voters' wall clocks. Too few leave the last verdict standing.
    pub(crate) fn note_voters(&mut self, clocks: &[Reading], voters: usize) {
        let at = Instant::now();
        let clocks = clocks.iter().map(|clock| clock.ms_at(at)).collect();
        if let Some(Plausible { earliest_ms, latest_ms }) = Plausible::among(clocks, voters) {
            self.plausible = Some([earliest_ms, latest_ms].map(|ms| Reading { ms, at }));
        }
    }

    /// The cluster's time, or less: an entry is applied some time after it was written.
    pub(crate) fn cluster_ms(&self, now: Instant) -> u64 {
        self.state.map_or(0, |state| state.ms_at(now))
    }

    pub(crate) fn plausible(&self, now: Instant) -> Option<Plausible> {
        let [earliest_ms, latest_ms] = self.plausible?.map(|reading| reading.ms_at(now));
        Some(Plausible { earliest_ms, latest_ms })
    }

    /// The time of day by the voters' wall clocks, if a majority has been heard.
    pub(crate) fn agreed_ms(&self, now: Instant) -> Option<u64> {
        Some(self.plausible(now)?.nearest_to(self.cluster_ms(now)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_entry_that_is_applied_late_loses_no_time_unless_it_is_of_a_new_term() {
        let mut clocks = Clocks::default();
        let mut after = async |wait_ms, term, ms| {
            advance(Duration::from_millis(wait_ms)).await;
            clocks.note_entry(term, ms);
            clocks.cluster_ms(Instant::now())
        };
        assert_eq!(after(0, 1, 1_000).await, 1_000);
        assert_eq!(after(600, 1, 1_100).await, 1_600);
        assert_eq!(after(10, 2, 1_100).await, 1_610);
        assert_eq!(after(10, 2, 1_200).await, 1_200);
        // This host's clock gains a second in an hour.
        assert_eq!(after(3_601_000, 2, 3_601_200).await, 3_601_200);
    }

    #[test]
    fn only_a_majority_of_clocks_moves_the_time() {
        let moved =
            |clocks: &[u64], voters| Some(Plausible::among(clocks.into(), voters)?.nearest_to(50));
        assert_eq!(moved(&[900, 50, 51], 3), Some(51));
        assert_eq!(moved(&[900, 50], 3), Some(50));
        assert_eq!(moved(&[900, 800], 3), Some(800));
        assert_eq!(moved(&[1, 2, 50, 50], 5), Some(50));
        assert_eq!(moved(&[1, 2, 3, 50], 5), Some(3));
        assert_eq!([moved(&[900], 3), moved(&[900], 1)], [None, Some(900)]);
    }
}
