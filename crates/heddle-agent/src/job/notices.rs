//! Deciding when a job's progress, or its reason for waiting, is worth saying.

use std::time::{Duration, Instant};

/// Every job waits briefly for its containers.
const USUAL_WAIT: Duration = Duration::from_millis(1_500);
const BETWEEN_REASONS: Duration = Duration::from_secs(10);
const BETWEEN_PROGRESS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Notices {
    waiting_since: Option<Instant>,
    last_reason: Option<(String, Instant)>,
    unsaid_progress: Option<String>,
    progress_said_at: Option<Instant>,
}

impl Notices {
    /// Takes the diagnostics of an unfinished application, which are empty unless it is waiting.
    pub(super) fn reason_to_wait(&mut self, diagnostics: &str, now: Instant) -> Option<String> {
        self.waiting_since = (!diagnostics.is_empty()).then(|| self.waiting_since.unwrap_or(now));
        let said =
            |(last, at): &(String, Instant)| last == diagnostics || now - *at < BETWEEN_REASONS;
        if now - self.waiting_since? < USUAL_WAIT || self.last_reason.as_ref().is_some_and(said) {
            return None;
        }
        self.last_reason = Some((diagnostics.to_owned(), now));
        Some(diagnostics.to_owned())
    }

    pub(super) fn note_progress(&mut self, succeeded: u32, failed: u32, tasks: u32) {
        // A job whose tasks keep finishing is not stuck, though others are queued behind them.
        self.waiting_since = None;
        let failures = if failed == 0 { String::new() } else { format!(", and {failed} failed") };
        // The end is for the caller to report.
        self.unsaid_progress = (succeeded.saturating_add(failed) < tasks)
            .then(|| format!("so far {succeeded} of {tasks} tasks have succeeded{failures}"));
    }

    pub(super) fn progress(&mut self, now: Instant) -> Option<String> {
        if self.progress_said_at.is_some_and(|at| now - at < BETWEEN_PROGRESS) {
            return None;
        }
        self.unsaid_progress.take().inspect(|_| self.progress_said_at = Some(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_given_after_a_moment_and_only_once() {
        let (mut notices, start) = (Notices::default(), Instant::now());
        let mut at =
            |seconds, why| notices.reason_to_wait(why, start + Duration::from_secs(seconds));
        assert_eq!(at(0, "full"), None);
        assert_eq!(at(1, ""), None);
        assert_eq!(at(2, "full"), None);
        assert_eq!(at(4, "full").as_deref(), Some("full"));
        assert_eq!(at(60, "full"), None);
        assert_eq!(at(61, "no nodes").as_deref(), Some("no nodes"));
    }
}
