//! The leader's two clocks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How often the leader looks at its timers.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// Unix milliseconds, for timestamps and for deadlines that users set.
pub fn wall_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// The time for which the leader has been listening.
///
/// It counts ticks rather than reading the system's clock. A leader that was frozen or starved then
/// does not wake up to find that every node has been silent for too long.
pub(super) struct Clock(AtomicU64);

impl Clock {
    pub(super) fn start() -> Self {
        Self(AtomicU64::new(0))
    }

    pub(super) fn tick(&self) -> u64 {
        let tick_ms = TICK.as_millis() as u64;
        self.0.fetch_add(tick_ms, Ordering::Relaxed) + tick_ms
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
