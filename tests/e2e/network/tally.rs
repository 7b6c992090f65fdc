//! What a run has met, so that its report shows what was put to the test.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::faults::Fault;
use crate::support::{Access, Call};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reads {
    pub made: usize,
    pub answered: usize,
}

impl Reads {
    pub(super) fn of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Self {
        let mut reads = Self::default();
        for call in calls.into_iter().filter(|call| !matches!(call.access, Access::Write(_))) {
            reads.made += 1;
            reads.answered += usize::from(call.access != Access::Unanswered);
        }
        reads
    }
}

impl std::ops::AddAssign for Reads {
    fn add_assign(&mut self, more: Self) {
        self.made += more.made;
        self.answered += more.answered;
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// For each fault, the time from its repair until the cluster was whole again.
    pub recoveries: BTreeMap<Fault, Vec<Duration>>,
    /// How often a replica came back by a snapshot.
    pub snapshots_installed: u64,
    /// These reads, and the next three, began and ended while links were cut.
    pub at_followers_with_quorum: Reads,
    pub at_followers_without_quorum: Reads,
    pub at_leaders_without_quorum: Reads,
    pub with_only_a_witness: Reads,
    /// The number of calls in each piece of the history.
    pub pieces: Vec<usize>,
    pub checking: Duration,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = "Faults, and ms from repair to full service";
        writeln!(f, "{faults:<52}{:>8}{:>10}{:>10}", "times", "mean", "longest")?;
        for (fault, recoveries) in &self.recoveries {
            let (name, times) = (format!("{fault:?}"), recoveries.len());
            let ms = recoveries.iter().map(Duration::as_millis);
            let (mean, longest) = (ms.clone().sum::<u128>() / times as u128, ms.max().unwrap());
            writeln!(f, "  {name:<50}{times:>8}{mean:>10}{longest:>10}")?;
        }
        writeln!(f, "{:<52}{:>8}{:>10}", "Reads while links were cut", "made", "answered")?;
        for (place, Reads { made, answered }) in [
            ("at a follower, on the side with a quorum", self.at_followers_with_quorum),
            ("at a follower, on the side without", self.at_followers_without_quorum),
            ("at the leader, on the side without", self.at_leaders_without_quorum),
            ("at a witness of a leader that could call nobody", self.with_only_a_witness),
        ] {
            writeln!(f, "  {place:<50}{made:>8}{answered:>10}")?;
        }
        writeln!(f, "Replicas caught up by a snapshot {} times", self.snapshots_installed)?;
        write!(
            f,
            "Linearizable: {} calls, in {} pieces of at most {}, checked in {:.1?}",
            self.pieces.iter().sum::<usize>(),
            self.pieces.len(),
            self.pieces.iter().max().unwrap_or(&0),
            self.checking
        )
    }
}
