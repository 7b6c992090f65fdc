//! An operator who gives up on a change of members while it is being synced, and asks again.

use std::sync::Arc;
use std::time::Duration;

use heddle_raft::{Change, simulation};
use tokio::time::timeout;

use crate::api::{Client, request_id};
use crate::cluster::{Cluster, member};

const NEWCOMER: &str = "rm4";

async fn insist_on(cluster: &Arc<Cluster>, change: &Change) {
    let (mut client, id) = (Client::of(cluster), request_id());
    loop {
        let patience = Duration::from_millis(fastrand::u64(20..400));
        if let Ok(Ok(())) = timeout(patience, client.change_replicas(change, &id)).await {
            return;
        }
    }
}

/// Cuts the power of every replica as soon as the change is acknowledged. Returns whether the
/// newcomer then votes, if it is a member.
async fn after_a_power_cut(cluster: &Arc<Cluster>, change: Change) -> Option<bool> {
    let set_slow = |slow| cluster.hosts.lock().values().for_each(|host| host.disk.set_slow(slow));
    set_slow(true);
    insist_on(cluster, &change).await;
    cluster.cut_power();
    set_slow(false);
    let mut replicas = Client::of(cluster).roster().await.replicas.into_iter();
    replicas.find(|(it, _)| it.member.name == NEWCOMER).map(|(it, _)| it.is_voter)
}

async fn add_promote_and_remove() {
    let cluster = &Cluster::new(None);
    cluster.found(3).await;
    cluster.add_host(NEWCOMER, &[cluster.names(), vec![NEWCOMER.into()]].concat(), true);

    let addition = Change::AddLearner { member: member(NEWCOMER), replaces: false };
    assert_eq!(after_a_power_cut(cluster, addition).await, Some(false), "the addition is lost");
    let promotion = Change::Promote(NEWCOMER.into());
    assert_eq!(after_a_power_cut(cluster, promotion).await, Some(true), "the promotion is lost");
    cluster.hosts.lock().get_mut(NEWCOMER).unwrap().is_leaving = true;
    let removal = Change::Remove(NEWCOMER.into());
    assert_eq!(after_a_power_cut(cluster, removal).await, None, "the removal is lost");
}

#[test]
fn an_acknowledged_change_of_members_outlasts_a_power_cut() {
    let play = |seed| {
        let run = async { timeout(Duration::from_secs(120), add_promote_and_remove()).await };
        let fault = simulation::run(seed, async { run.await.unwrap() }).err()?;
        Some(format!("seed {seed}, {fault}"))
    };
    assert_eq!(Vec::from_iter((0..30).filter_map(play)), [""; 0]);
}
