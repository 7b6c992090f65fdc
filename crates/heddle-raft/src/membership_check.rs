//! A periodic check for what a change of members can leave behind: a joint membership that nobody
//! is finishing, and a removed replica that nobody has told.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use crate::peer::proto::Greeting;
use crate::replica::Replica;

const INTERVAL: Duration = Duration::from_millis(500);

impl Replica {
    pub(crate) async fn check_membership(self: Arc<Self>) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Ok(_exclusive) = self.membership_change.try_lock() {
                // If this fails, the next check tries again.
                let _ = self.finish_joint_change().await;
            }
            let is_leaderless = self.since_leader_contact().is_none_or(|it| it > 2 * INTERVAL);
            if is_leaderless && self.is_removed().await {
                self.failure.raise(
                    "it has been removed from the cluster: to add it again, empty its data \
                     directory and start it with --join",
                );
                return;
            }
        }
    }

    /// A leader stops talking to a replica as it removes it, so the replica has to ask.
    async fn is_removed(&self) -> bool {
        // A deposed leader claims a quorum for this long, and may not know of the replica's addition.
        let doubt = self.options.tuning.in_touch();
        if self.admitted_at.get().is_none_or(|at| at.elapsed() < doubt) {
            return false;
        }
        let proves_removal = |it: Greeting| {
            it.leads_committed_membership
                && !it.membership.values().any(|id| *id == self.directory_id)
        };
        let peers = self.known_peers();
        let greetings = join_all(peers.iter().map(|member| self.greet_peer(member))).await;
        greetings.into_iter().flatten().any(proves_removal)
    }
}
