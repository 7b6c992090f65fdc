//! Bounds the log in bytes. openraft bounds it only in entries, whose size varies a thousandfold.

use std::collections::VecDeque;

// These bound memory as well as disk: whatever the size of its cache, this release of sled does
// not evict a leaf after flushing it, so an entry stays resident until it is purged.
const SNAPSHOT_EVERY_BYTES: usize = 64 << 20;
const KEEP_BYTES: usize = 16 << 20;

/// Follows the sizes of applied entries.
pub(crate) struct Growth {
    keep_entries: u64,
    bytes_since_snapshot: usize,
    /// The index and size of the newest entries that fit both bounds on what is kept.
    kept: VecDeque<(u64, usize)>,
    kept_bytes: usize,
    expendable: Option<u64>,
}

impl Growth {
    pub(crate) fn new(keep_entries: u64) -> Self {
        Self {
            keep_entries,
            bytes_since_snapshot: 0,
            kept: VecDeque::new(),
            kept_bytes: 0,
            expendable: None,
        }
    }

    pub(crate) fn applied(&mut self, index: u64, bytes: usize) {
        self.bytes_since_snapshot += bytes;
        self.kept.push_back((index, bytes));
        self.kept_bytes += bytes;
        while (self.kept_bytes > KEEP_BYTES || self.kept.len() as u64 > self.keep_entries)
            && let Some((index, bytes)) = self.kept.pop_front()
        {
            self.kept_bytes -= bytes;
            self.expendable = Some(index);
        }
    }

    pub(crate) fn snapshot_taken(&mut self) {
        self.bytes_since_snapshot = 0;
    }

    pub(crate) fn wants_snapshot(&self) -> bool {
        self.bytes_since_snapshot >= SNAPSHOT_EVERY_BYTES
    }

    /// The last entry that need not be kept once a snapshot covers it.
    pub(crate) fn expendable(&self) -> Option<u64> {
        self.expendable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_entries_meet_the_byte_bounds_before_the_counts() {
        let mut growth = Growth::new(2_000);
        (1..=7).for_each(|index| growth.applied(index, 8 << 20));
        assert!(!growth.wants_snapshot());
        growth.applied(8, 8 << 20);
        assert!(growth.wants_snapshot());
        assert_eq!(growth.expendable(), Some(6));
        growth.snapshot_taken();
        assert!(!growth.wants_snapshot());
    }

    #[test]
    fn small_entries_are_kept_by_count() {
        let mut growth = Growth::new(10);
        (1..=10).for_each(|index| growth.applied(index, 100));
        assert_eq!(growth.expendable(), None);
        growth.applied(11, 100);
        assert_eq!(growth.expendable(), Some(1));
    }
}
