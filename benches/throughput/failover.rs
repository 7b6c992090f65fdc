//! From SIGKILL of the leader to the next committed placement.

use std::time::{Duration, Instant};

use heddle_client::Client;
use heddle_client::proto::{ListLabelsRequest, Role};
use heddle_harness::{Cluster, eventually};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use crate::{apart, patient_client, status};

const SAMPLE_EVERY: Duration = Duration::from_millis(2);
/// Lets the backlog of one failover clear before the next.
const SETTLE: Duration = Duration::from_secs(3);

pub(crate) async fn measure(cluster: &mut Cluster, kills: usize) {
    let mut gaps = Vec::new();
    for _ in 0..kills {
        let clients = || Vec::from_iter(cluster.replicas.iter().map(patient_client));
        let (leader, mut survivors) = (apart(find_leader(&clients())), clients());
        survivors.remove(leader);

        let killed = Instant::now();
        cluster.replicas[leader].process.signal(Signal::SIGKILL);
        gaps.push(apart(async {
            next_placement(&survivors).await;
            killed.elapsed()
        }));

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

async fn find_leader(replicas: &[Client]) -> usize {
    loop {
        for (number, replica) in replicas.iter().enumerate() {
            if status(replica).await.role() == Role::Leader {
                return number;
            }
        }
        sleep(SAMPLE_EVERY).await;
    }
}

/// Returns once a new leader has committed a placement of its own.
async fn next_placement(survivors: &[Client]) {
    let leader = &survivors[find_leader(survivors).await];
    // After a linearizable read, whatever the dead leader had in flight has been applied or dropped.
    leader.list_labels(ListLabelsRequest::default()).await.unwrap();
    let granted = async || status(leader).await.totals.unwrap().containers_granted;
    let inherited = granted().await;
    while granted().await == inherited {
        sleep(SAMPLE_EVERY).await;
    }
}
