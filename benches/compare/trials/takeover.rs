//! The time from stock's stop to Heddle's first grant, beside stock's own failover in the same state.

use std::time::Instant;

use super::failover::{StockPair, kill_stock, settle, time_to_grant};
use crate::Args;
use crate::report::{Report, Target};
use crate::systems::Heddle;

pub(crate) async fn takeover(args: &Args, report: &mut Report) {
    let Some(hadoop) = args.first_hadoop() else { return };
    let StockPair { shape, mut stock, mut load, mut probe } =
        StockPair::filled(args, &hadoop, report).await;
    settle(&mut load, &mut probe).await;
    let failover = kill_stock(&mut stock, &mut probe).await;
    settle(&mut load, &mut probe).await;

    let (running, began) = (load.counts().running, Instant::now());
    stock.stop().await;
    let stopped = began.elapsed();
    let heddle = Heddle::taking_over(&args.heddle, shape, &stock).await;
    let imported = began.elapsed();
    let granted = time_to_grant(began, &mut probe).await;
    load.until_all_are_served().await;

    let adopted = heddle.status(heddle.leader().await).await.totals.unwrap().containers_started;
    assert_eq!((adopted, load.counts().lost), (running, 0), "the takeover lost containers");
    let figures = [
        ("seconds until stock had stopped", stopped.as_secs_f64()),
        ("until Heddle served", imported.as_secs_f64()),
        ("until every node and AM was back", began.elapsed().as_secs_f64()),
        ("containers adopted", adopted as f64),
    ];
    report.detail("The takeover", &figures);
    let row = report.row("Stock's stop to Heddle's first grant", granted.as_secs_f64(), "s");
    row.against("stock's own failover", failover.as_secs_f64()).target(Target::AtMost(0.25));
}
