//! The standard workload with Kerberos and `privacy`, and without, for both systems.

use super::peers::AMPLE_HEAP_MB;
use super::rates::{measure, warmed_up};
use crate::Args;
use crate::report::{Report, Target};
use crate::shape::Properties;
use crate::systems::{Addresses, Heddle, Realm, Scheduling, Stock};
use crate::workload::Pace;

/// Stock's best in the sustained trial.
const SCHEDULING: Scheduling = Scheduling::Batched;

pub(crate) async fn secure(args: &Args, report: &mut Report) {
    let (shape, realm) =
        (args.workload(Pace::Fast).shape, Realm::start(&args.kdc_programs()).await);
    let mut ratios = Vec::new();
    for (site, realm) in [("without Kerberos", None), ("with `privacy`", Some(&realm))] {
        let heddle = Heddle::in_realm(&args.heddle, shape, Properties::new(), realm).await;
        let addresses = heddle.addresses_from(heddle.leader().await);
        let own = grants(args, &format!("Heddle {site}"), &addresses, &heddle.pids(), report).await;
        drop(heddle);

        let mut baseline = None;
        if let Some(hadoop) = args.first_hadoop() {
            let stock = Stock::in_realm(&hadoop, shape, SCHEDULING, AMPLE_HEAP_MB, realm).await;
            let name = format!("Stock {site}");
            let grants = grants(args, &name, &stock.addresses(), &stock.pids(), report).await;
            baseline = Some((hadoop.release, grants));
        }
        let row = report.row(format!("Grants a second {site}"), own, "");
        if let Some((release, baseline)) = baseline {
            row.against(format!("{release} {SCHEDULING}"), baseline);
            ratios.push(own / baseline);
        }
    }
    if let [plain, secure] = ratios[..] {
        let row = report.row("The ratio to stock with `privacy`", secure, "");
        row.against("without Kerberos", plain).target(Target::AtLeast(0.667));
    }
}

async fn grants(
    args: &Args,
    name: &str,
    addresses: &Addresses,
    pids: &[u32],
    report: &mut Report,
) -> f64 {
    let mut load = warmed_up(args, args.workload(Pace::Fast), addresses).await;
    measure(name, &mut load, pids, args.span(), report).await.grants
}
