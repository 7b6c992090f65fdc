//! The calls on their way to the leader.

use std::iter::from_fn;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

/// The state is locked for a whole step, so a step takes no more than this from each line.
const CALLS_PER_STEP: usize = 256;
/// Nodes' calls wake the leader no more often than this, unless a step's worth is waiting.
const NODES_SPACING: Duration = Duration::from_millis(2);

/// Nodes make most calls, and nobody waits on any one of those. So they have a line of their own,
/// where they gather, and no other call stands behind them. Callers wait for their answers, which
/// bounds both lines.
pub(super) struct Lines<T> {
    pub nodes: UnboundedSender<T>,
    pub others: UnboundedSender<T>,
}

pub(super) struct Inbox<T> {
    nodes: UnboundedReceiver<T>,
    others: UnboundedReceiver<T>,
    nodes_due: Instant,
}

impl<T> Inbox<T> {
    pub(super) fn open() -> (Self, Lines<T>) {
        let ((to_nodes, nodes), (to_others, others)) = (unbounded_channel(), unbounded_channel());
        (
            Self { nodes, others, nodes_due: Instant::now() },
            Lines { nodes: to_nodes, others: to_others },
        )
    }

    /// Waits for the first call of a step. None is lost if the future is dropped.
    pub(super) async fn first(&mut self) -> Option<T> {
        let of_a_node = async {
            if self.nodes.len() < CALLS_PER_STEP && Instant::now() < self.nodes_due {
                sleep_until(self.nodes_due).await;
            }
            self.nodes.recv().await.inspect(|_| self.nodes_due = Instant::now() + NODES_SPACING)
        };
        tokio::select! {
            biased;
            call = self.others.recv() => call,
            call = of_a_node => call,
        }
    }

    /// The calls that are waiting, as many as a step takes.
    pub(super) fn waiting(&mut self) -> impl Iterator<Item = T> {
        let others = from_fn(|| self.others.try_recv().ok()).take(CALLS_PER_STEP);
        others.chain(from_fn(|| self.nodes.try_recv().ok()).take(CALLS_PER_STEP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn nodes_calls_gather_and_no_other_waits_behind_them() {
        let ((mut inbox, lines), began) = (Inbox::open(), Instant::now());
        let beat = |count| (0..count).for_each(|_| lines.nodes.send("node").unwrap());
        beat(2);
        assert_eq!((inbox.first().await, began.elapsed()), (Some("node"), Duration::ZERO));
        assert_eq!((inbox.first().await, began.elapsed()), (Some("node"), NODES_SPACING));

        beat(10 * CALLS_PER_STEP);
        lines.others.send("am").unwrap();
        assert_eq!(inbox.first().await, Some("am"));
        assert_eq!(inbox.waiting().count(), CALLS_PER_STEP);
        assert_eq!((inbox.first().await, began.elapsed()), (Some("node"), NODES_SPACING));
    }
}
