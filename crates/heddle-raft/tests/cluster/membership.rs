//! Changes of members that meet a change of leader.

use std::time::Duration;

use heddle_raft::{Change, Role, Tuning};
use tokio::time::timeout;

use crate::support::{Cluster, eventually, soon};

/// Adds r3, and has it lead.
pub(crate) async fn put_a_newcomer_in_the_lead(cluster: &mut Cluster) {
    let addition = cluster.start_newcomer().await;
    cluster.change(&addition).await;
    cluster.change(&Change::Promote("r3".into())).await;
    eventually("r3 to lead", async || {
        cluster.hosts[cluster.leader().await].raft().hand_over_to(cluster.hosts[3].member()).await;
        (cluster.leader().await == 3).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_newcomer_whose_addition_was_lost_with_the_leader_is_added_by_the_next() {
    let mut cluster = Cluster::formed(3, Tuning::default()).await;
    let addition = cluster.start_newcomer().await;
    let (leader, prepared) = cluster.prepare(&addition).await;
    let followers = [1, 2].map(|step| (leader + step) % 3);
    for follower in followers {
        cluster.hosts[follower].stop().await;
    }
    let committing = tokio::spawn(prepared.commit());
    let role = || cluster.hosts[3].raft().raft_status().borrow().role;
    eventually("the entry to reach r3", async || (role() == Role::Learner).then_some(())).await;
    cluster.hosts[leader].stop().await;
    assert!(committing.await.unwrap().is_err());

    for follower in followers {
        cluster.hosts[follower].start().await;
    }
    let written = [cluster.write("without the newcomer").await];
    let stopped = timeout(Duration::from_secs(3), cluster.hosts[3].raft().failed()).await;
    assert!(stopped.is_err(), "r3 stopped: {stopped:?}");
    cluster.change(&addition).await;
    cluster.hosts[3].assert_holds(&written).await;
}

#[tokio::test]
async fn a_removed_replica_finds_out_from_a_leader_that_it_never_knew() {
    let mut cluster = Cluster::formed(3, Tuning::default()).await;
    cluster.hosts[0].stop().await;
    put_a_newcomer_in_the_lead(&mut cluster).await;
    cluster.change(&Change::Remove("r0".into())).await;

    cluster.hosts[0].start().await;
    let cause = soon("r0 to stop", cluster.hosts[0].raft().failed()).await;
    assert!(cause.contains("has been removed"), "{cause}");
}
