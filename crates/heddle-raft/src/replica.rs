//! What the parts of a running replica share. No file is among it, so a handle that outlives
//! shutdown keeps nothing open.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::applier::Progress;
use crate::failure::Failure;
use crate::old_copy::CopyGuard;
use crate::peer::{Links, Recipient};
use crate::reads::ReadRounds;
use crate::types::{Consensus, DirectoryId, Metrics};
use crate::{Machine, Member, Options, RaftStatus, Role, Unavailable};

pub(crate) struct Replica {
    pub(crate) options: Options,
    pub(crate) directory_id: DirectoryId,
    pub(crate) consensus: Consensus,
    pub(crate) machine: Arc<dyn Machine>,
    pub(crate) links: Arc<Links>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) failure: Failure,
    pub(crate) raft_status: watch::Sender<RaftStatus>,
    pub(crate) copy_guard: CopyGuard,
    pub(crate) read_rounds: ReadRounds,
    /// What formation is waiting for.
    pub(crate) formation_status: Mutex<String>,
    pub(crate) leader_contact: Mutex<Option<Instant>>,
    /// When this process first knew the replica to be a member. Until its entry commits, an addition
    /// can be lost with its leader.
    pub(crate) admitted_at: OnceLock<Instant>,
    /// The members that peers' greetings have named. The leader may be newer than this replica's log.
    pub(crate) heard_of: Mutex<BTreeSet<Member>>,
    /// Held across a change of members.
    pub(crate) membership_change: Arc<tokio::sync::Mutex<()>>,
}

impl Replica {
    /// `read` holds up Raft's core, so it must be quick.
    pub(crate) fn metrics<T>(&self, read: impl FnOnce(&Metrics) -> T) -> T {
        read(&self.consensus.metrics().borrow_watched())
    }

    pub(crate) fn recipient(&self, member: &Member) -> Option<Recipient> {
        self.metrics(|metrics| {
            let mut nodes = metrics.membership_config.nodes();
            let (&id, member) = nodes.find(|(_, known)| known.name == member.name)?;
            Some(Recipient { id, member: member.clone() })
        })
    }

    /// The other replicas that the log, the configuration or a peer names.
    pub(crate) fn known_peers(&self) -> Vec<Member> {
        let mut known = self.heard_of.lock().clone();
        known
            .extend(self.raft_status.borrow().members.iter().chain(&self.options.members).cloned());
        known.into_iter().filter(|member| member.name != self.options.name).collect()
    }

    pub(crate) fn note_leader_contact(&self, at: Instant) {
        let mut latest = self.leader_contact.lock();
        *latest = (*latest).max(Some(at));
    }

    pub(crate) fn since_leader_contact(&self) -> Option<Duration> {
        self.leader_contact.lock().map(|at| at.elapsed())
    }

    /// Why this replica cannot do what only a leader can.
    pub(crate) fn not_leading(&self) -> Unavailable {
        match &*self.raft_status.borrow() {
            RaftStatus { role: Role::Forming, .. } => {
                Unavailable::Forming(self.formation_status.lock().clone())
            }
            RaftStatus { leader: None, .. } => Unavailable::NoLeader,
            RaftStatus { .. } => Unavailable::NotLeader,
        }
    }
}
