//! The experiments. Each measures Heddle and what it is compared with, one after the other.

mod console;
mod core;
mod failover;
mod largest;
mod monitors;
mod pauses;
mod peers;
mod rates;
mod reads;
mod secure;
mod sustained;
mod takeover;

use std::time::Duration;

pub(crate) use self::console::console;
pub(crate) use self::core::core;
pub(crate) use self::failover::failover;
pub(crate) use self::largest::largest;
pub(crate) use self::monitors::monitors;
pub(crate) use self::pauses::pauses;
pub(crate) use self::peers::Finalists;
pub(crate) use self::reads::reads;
pub(crate) use self::secure::secure;
pub(crate) use self::sustained::{ceiling, sustained};
pub(crate) use self::takeover::takeover;
use crate::Args;
use crate::load::{Demand, Load};
use crate::workload::Pace;

/// How long a cluster may take to fill.
const FILL_PATIENCE: Duration = Duration::from_secs(900);

/// Fills the cluster. From then on the nodes and AMs only keep in touch.
async fn fill(args: &Args, load: &mut Load) {
    let demand = args.workload(Pace::Slow).demand;
    assert!(load.fill(demand, FILL_PATIENCE).await, "the cluster does not fill");
    load.set_demand(Demand::None);
    load.until_nothing_is_awaited().await;
}

/// By nearest rank, in milliseconds.
fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort_unstable();
    times[(times.len() * percent).div_ceil(100).max(1) - 1].as_secs_f64() * 1e3
}
