//! From SIGKILL of the leader to the next committed placement.

use std::time::{Duration, Instant};

use heddle_client::Client;
use heddle_client::proto::{GetStatusRequest, ListLabelsRequest, Role};
use heddle_harness::{Cluster, eventually};
use nix::sys::signal::Signal;
use tokio::time::sleep;

const SAMPLE_EVERY: Duration = Duration::from_millis(2);
/// Lets the backlog of one failover clear before the next.
const SETTLE: Duration = Duration::from_secs(3);

pub(crate) async fn measure(cluster: &mut Cluster, kills: usize) {
    let mut gaps = Vec::new();
    for _ in 0..kills {
        let leader = cluster.leader().await;
        let survivors = cluster.replicas.iter().enumerate().filter(|(n, _)| *n != leader);
        let survivors: Vec<_> = survivors.map(|(_, replica)| replica.client()).collect();

        let killed = Instant::now();
        cluster.replicas[leader].process.signal(Signal::SIGKILL);
        // On a thread of its own, or it would queue behind every simulated client.
        let watch = tokio::task::spawn_blocking(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(next_placement(&survivors));
            killed.elapsed()
        });
        gaps.push(watch.await.unwrap());

        cluster.restart(leader);
        let restarted = cluster.replicas[leader].client();
        eventually("it to catch up", async || {
            restarted.list_labels(ListLabelsRequest::default()).await.ok()
        })
        .await;
        sleep(SETTLE).await;
    }
    gaps.sort();
    if let [best, .., worst] | [best @ worst] = gaps[..] {
        println!(
            "\nSIGKILL of the leader to the next committed placement, {kills} times: \
             median {:.0?}, best {best:.0?}, worst {worst:.0?}",
            gaps[kills / 2]
        );
    }
}

/// Returns once a new leader has committed a placement of its own.
async fn next_placement(survivors: &[Client]) {
    let status = async |replica: &Client| replica.get_status(GetStatusRequest {}).await.unwrap();
    let leader = 'election: loop {
        for replica in survivors {
            if status(replica).await.role() == Role::Leader {
                break 'election replica;
            }
        }
        sleep(SAMPLE_EVERY).await;
    };
    // After a linearizable read, whatever the dead leader had in flight has been applied or dropped.
    leader.list_labels(ListLabelsRequest::default()).await.unwrap();
    let granted = async || status(leader).await.totals.unwrap().containers_granted;
    let inherited = granted().await;
    while granted().await == inherited {
        sleep(SAMPLE_EVERY).await;
    }
}
