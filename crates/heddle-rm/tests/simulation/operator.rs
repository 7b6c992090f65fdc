//! Two operators, who work at the same time and in the midst of the faults. One changes the
//! replicas, and the other upgrades them. Each sees a change through before the next.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_core::format::NEWEST_LEVEL;
use heddle_raft::Change;
use heddle_raft::runtime::spawn;
use heddle_raft::simulation::pause;
use tokio::task::JoinHandle;

use crate::api::{Client, request_id};
use crate::cluster::{Cluster, member};

pub(crate) fn start(cluster: &Arc<Cluster>) -> [JoinHandle<()>; 2] {
    let operator = || Operator { cluster: cluster.clone(), client: Client::of(cluster) };
    [spawn(operator().change_replicas()), spawn(operator().raise_levels())]
}

struct Operator {
    cluster: Arc<Cluster>,
    client: Client,
}

impl Operator {
    async fn change_replicas(mut self) {
        for fresh in 100.. {
            pause(0..5_000).await;
            if self.cluster.is_calm() {
                return;
            }
            let mut names = self.cluster.names();
            let chosen = fastrand::choice(&names).unwrap().clone();
            match fastrand::u8(..5) {
                0 if names.len() < 6 => {
                    names.push(format!("rm{fresh}"));
                    self.add(&format!("rm{fresh}"), &names).await;
                }
                1 if names.len() > 2 => self.remove(&chosen).await,
                2 if names.len() > 2 => self.add(&chosen, &names).await,
                3 => {
                    self.restore_old_copy(&chosen).await;
                    continue;
                }
                _ => {
                    self.client.try_to_transfer_lead(chosen).await;
                    continue;
                }
            }
            self.cluster.referee.lock().tally.changes_of_members += 1;
        }
    }

    /// Adds a replica, or replaces one whose disk is thereby lost.
    async fn add(&mut self, name: &str, members: &[String]) {
        self.cluster.add_host(name, members, true);
        self.see_through(Change::AddLearner { member: member(name), replaces: true }, name).await;
        self.see_through(Change::Promote(name.into()), name).await;
    }

    async fn restore_old_copy(&self, name: &str) {
        let restore = self.cluster.back_up_host(name);
        pause(0..3_000).await;
        tracing::info!("the operator restores {name} from an old copy");
        restore();
        while self.cluster.is_suspect(name) {
            pause(50..200).await;
        }
        self.cluster.hosts.lock().get_mut(name).unwrap().is_restored = false;
        self.cluster.referee.lock().tally.old_copies += 1;
    }

    async fn remove(&mut self, name: &str) {
        self.cluster.hosts.lock().get_mut(name).unwrap().is_leaving = true;
        self.see_through(Change::Remove(name.into()), name).await;
        // Until the replica is switched off, it may not know that it is out.
        pause(0..3_000).await;
        self.cluster.destroy(name);
    }

    async fn see_through(&mut self, change: Change, name: &str) {
        let id = request_id();
        tracing::info!("the operator asks for {change:?}");
        while let Err(refusal) = self.client.change_replicas(&change, &id).await {
            tracing::info!("the operator is refused: {refusal}");
            if refusal.to_string().contains("reads format level") {
                self.upgrade(name);
            }
            pause(50..200).await;
        }
    }

    /// Asks for each raise before all the replicas are ready for it. A raise that is granted too
    /// soon stops the replicas that cannot read the new level, which fails the seed.
    async fn raise_levels(mut self) {
        loop {
            pause(2_000..12_000).await;
            let level = self.cluster.oldest_release.load(Ordering::Relaxed);
            if level == NEWEST_LEVEL || self.cluster.is_calm() {
                return;
            }
            let (wanted, id) = (fastrand::u8(level + 1..=NEWEST_LEVEL), request_id());
            self.cluster.oldest_release.store(wanted, Ordering::Relaxed);
            while let Err(refusal) = self.client.raise_level(wanted, &id).await {
                let refusal = refusal.to_string();
                let is_too_old = |name: &String| refusal.contains(&format!("{name} reads only"));
                if let Some(name) = self.cluster.names().into_iter().find(is_too_old) {
                    self.cluster.referee.lock().tally.raises_refused += 1;
                    self.upgrade(&name);
                }
                pause(50..500).await;
            }
            self.cluster.referee.lock().tally.raises += 1;
        }
    }

    fn upgrade(&self, name: &str) {
        self.cluster.crash(name);
        self.cluster.revive(name);
    }
}
