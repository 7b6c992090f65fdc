//! Each fault: its harm, the wait for work to go on in spite of it, and its repair.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::relay::Relays;
use super::workload::{SPOT, Workload};
use crate::local::LocalCluster;

/// A fault comes at a random moment within this time, so that it meets every stage of a write.
const JITTER_MS: u64 = 200;
/// Links stay cut for at least this long, in which a replica that hears no leader stands twice.
const SHORTEST_CUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Fault {
    /// SIGKILL to the leader
    KillLeader,
    /// SIGSTOP to the leader, and SIGCONT once it has been replaced
    FreezeLeader,
    /// Cut the leader off from the other replicas, but not from clients
    IsolateLeader,
    /// SIGKILL to a follower
    KillFollower,
    /// SIGSTOP to a follower, and later SIGCONT
    FreezeFollower,
    /// Cut a follower off from the other replicas, but not from clients
    IsolateFollower,
    /// Cut the link between the leader and one follower; the other follower reaches both
    CutLink,
    /// Stall the leader's calls to the followers, while theirs to it go through
    CutCallsFromLeader,
    /// Stall the followers' calls to the leader, while its own go through
    CutCallsToLeader,
    /// Cut every link between replicas, so that there is no quorum
    IsolateAll,
    /// SIGKILL to every replica at once
    RestartAll,
    /// SIGTERM to each replica in turn
    RollingRestart,
    /// Shut down every spot node at once
    LoseSpotNodes,
}

impl Fault {
    /// Why a drill can cause this only on a cluster that it has started itself.
    pub(super) fn why_not_live(self) -> &'static str {
        match self {
            Self::IsolateLeader
            | Self::IsolateFollower
            | Self::CutLink
            | Self::CutCallsFromLeader
            | Self::CutCallsToLeader
            | Self::IsolateAll => {
                "a drill cuts links in relays of its own, and your replicas call each other directly"
            }
            Self::KillLeader
            | Self::FreezeLeader
            | Self::KillFollower
            | Self::FreezeFollower
            | Self::RestartAll
            | Self::RollingRestart
            | Self::LoseSpotNodes => "a drill signals only the processes that it has started",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

pub(super) struct FaultInjector<'a> {
    pub cluster: &'a mut LocalCluster,
    pub relays: Relays,
    pub workload: Workload,
    pub random: fastrand::Rng,
}

impl FaultInjector<'_> {
    /// Causes and repairs a fault. Returns its target, and the longest time without a grant until
    /// the cluster was whole again.
    pub(super) async fn inject(&mut self, fault: Fault) -> Result<(String, Duration)> {
        let leader = self.recover().await?;
        tokio::time::sleep(Duration::from_millis(self.random.u64(..JITTER_MS))).await;
        let replicas = Vec::from_iter(self.cluster.plan().replicas().map(|replica| replica.id));
        let followers = Vec::from_iter(replicas.iter().filter(|id| **id != leader));
        let follower = self.random.choice(followers).context("there is no follower")?;

        let began = Instant::now();
        let target = match fault {
            Fault::KillLeader => self.kill(&leader).await?,
            Fault::KillFollower => self.kill(follower).await?,
            Fault::FreezeLeader => self.freeze(&leader).await?,
            Fault::FreezeFollower => self.freeze(follower).await?,
            Fault::IsolateLeader => self.isolate(&leader).await?,
            Fault::IsolateFollower => self.isolate(follower).await?,
            Fault::CutLink => {
                let ends = [leader.as_str(), follower];
                self.cut(|from, to| ends.contains(&from) && ends.contains(&to), None).await?;
                ends.join(", ")
            }
            Fault::CutCallsFromLeader => {
                self.cut(|from, _| from == leader, Some(&leader)).await?;
                leader
            }
            Fault::CutCallsToLeader => {
                self.cut(|_, to| to == leader, None).await?;
                leader
            }
            Fault::IsolateAll => {
                self.relays.cut(|_, _| true);
                tokio::time::sleep(SHORTEST_CUT).await;
                self.relays.mend();
                replicas.join(", ")
            }
            Fault::RestartAll => {
                replicas.iter().try_for_each(|id| self.cluster.signal(id, SIGKILL).map(drop))?;
                for id in &replicas {
                    self.cluster.restart(id).await?;
                }
                replicas.join(", ")
            }
            Fault::RollingRestart => {
                for id in &replicas {
                    self.cluster.signal(id, SIGTERM)?;
                    self.cluster.restart(id).await?;
                    self.recover().await?;
                }
                replicas.join(", ")
            }
            Fault::LoseSpotNodes => self.lose_spot_nodes().await?,
        };
        self.recover().await?;
        Ok((target, self.workload.longest_gap_since(began)))
    }

    async fn kill(&mut self, id: &str) -> Result<String> {
        self.cluster.signal(id, SIGKILL)?;
        self.go_on_without(id).await?;
        self.cluster.restart(id).await?;
        Ok(id.into())
    }

    async fn freeze(&mut self, id: &str) -> Result<String> {
        self.cluster.signal(id, SIGSTOP)?;
        self.go_on_without(id).await?;
        self.cluster.signal(id, SIGCONT)?;
        Ok(id.into())
    }

    async fn isolate(&mut self, id: &str) -> Result<String> {
        self.cut(|from, to| from == id || to == id, Some(id)).await?;
        Ok(id.into())
    }

    /// Mends the links once work has gone on, under a leader other than the replica `left_out`.
    async fn cut(
        &mut self,
        is_cut: impl Fn(&str, &str) -> bool,
        left_out: Option<&str>,
    ) -> Result<()> {
        self.relays.cut(is_cut);
        tokio::time::sleep(SHORTEST_CUT).await;
        match left_out {
            Some(id) => self.go_on_without(id).await?,
            None => self.workload.await_work().await?,
        }
        self.relays.mend();
        Ok(())
    }

    async fn lose_spot_nodes(&mut self) -> Result<String> {
        let mut spot = self.cluster.plan().workers();
        spot.retain(|worker| worker.label == SPOT);
        self.workload.expect_loss_of(spot.iter().map(|worker| worker.node()).collect());
        spot.iter().try_for_each(|worker| self.cluster.signal(&worker.host, SIGTERM).map(drop))?;
        for worker in &spot {
            self.cluster.reap(&worker.host).await?;
        }
        self.workload.await_work().await?;
        self.workload.expect_loss_of(Vec::new());
        for worker in &spot {
            self.cluster.restart(&worker.host).await?;
        }
        Ok(Vec::from_iter(spot.into_iter().map(|worker| worker.host)).join(", "))
    }

    async fn go_on_without(&mut self, id: &str) -> Result<()> {
        self.cluster.await_leader(Some(id)).await?;
        self.workload.await_work().await
    }

    /// Waits until every replica follows one leader and work goes on. Returns the leader.
    async fn recover(&mut self) -> Result<String> {
        self.cluster.await_leader(None).await?;
        self.workload.await_work().await?;
        self.cluster.await_leader(None).await
    }
}
