//! When an application asks, and how often it polls.

use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, sleep_until};

use super::master::Master;
use super::{Demand, EAGER_POLL, Stage};

/// MapReduce's interval.
const IDLE_POLL: Duration = Duration::from_secs(1);
const PACED_ASK: u32 = 5;

pub(super) async fn run(stage: Arc<Stage>, mut master: Master, caller: usize) {
    let idle_poll = IDLE_POLL.min(stage.shape.heartbeat);
    sleep(idle_poll.mul_f64(fastrand::f64())).await;
    // When a paced demand's next ask is due, and when the one under way was.
    let (mut next_due, mut was_due) = (None, None);
    loop {
        let (began, demand) = (Instant::now(), stage.ledger.lock().demand);
        let period = match demand {
            Demand::Paced { per_second } => Some(Duration::from_secs_f64(
                f64::from(PACED_ASK * stage.shape.applications) / per_second,
            )),
            _ => None,
        };
        next_due = period.map(|it| next_due.unwrap_or(began + it.mul_f64(fastrand::f64())));
        if master.awaited == 0 {
            // A wait counts from when the ask was due, so one that is late adds to the next.
            was_due = next_due.filter(|due| *due <= began);
            if let Some((due, period)) = was_due.zip(period) {
                master.ask(PACED_ASK);
                next_due = Some(due + period);
            } else if let Demand::Endless { ask, .. } = demand {
                master.ask(ask);
            }
            stage.ledger.lock().awaited += master.awaited;
        }

        let awaited = master.awaited;
        if let Some(reply) = master.poll().await {
            let mut ledger = stage.ledger.lock();
            ledger.awaited -= awaited - master.awaited;
            reply.grants().for_each(|grant| ledger.start(&grant));
            if let Some(due) = was_due {
                ledger.waits.extend(iter::repeat_n(due.elapsed(), reply.grants().len()));
            }
            ledger.counts.completed += reply.completed;
            ledger.counts.lost += reply.failed;
            ledger.counts.polls += 1;
            ledger.served[caller] = Some(began);
        }

        let wake = match (demand, next_due) {
            (Demand::Endless { poll, .. }, _) => began + poll,
            (Demand::Paced { .. }, _) if master.awaited > 0 => began + EAGER_POLL,
            (_, Some(due)) => due.min(began + idle_poll),
            (_, None) => began + idle_poll,
        };
        sleep_until(wake.into()).await;
    }
}
