//! Read barriers. One round at a time finds a read index; callers who arrive while it is out
//! share the next.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{LinearizableReadError, RaftError};
use openraft::{LinearizerOption, LogIdOptionExt, ReadPolicy};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::peer::Method;
use crate::replica::Replica;
use crate::witness::Witness;
use crate::{Member, RaftStatus, Role, Unavailable};

/// How long a leader waits for a quorum to confirm it.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(1);
/// The deadline of a whole barrier: the rest of the round before, its own round, and the wait for apply.
const BARRIER_TIMEOUT: Duration = Duration::from_secs(3);
/// The pause between rounds that no caller needs immediately. A round costs a call to every
/// follower, so running rounds back to back would take a core.
const BATCHED_SPACING: Duration = Duration::from_millis(5);
/// How long a round on a busy leader waits for an entry's acknowledgements, before it calls the
/// followers itself.
const WAIT_FOR_AN_ENTRY: Duration = Duration::from_millis(15);

type ReadIndex = Result<u64, Unavailable>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    Immediate,
    Batched,
}

#[derive(Default)]
pub(crate) struct ReadRounds {
    waiting: Mutex<Vec<oneshot::Sender<ReadIndex>>>,
    wanted: Notify,
    hurried: Notify,
}

impl ReadRounds {
    async fn join_next(&self, urgency: Urgency) -> ReadIndex {
        let (sender, outcome) = oneshot::channel();
        self.waiting.lock().push(sender);
        self.wanted.notify_one();
        if urgency == Urgency::Immediate {
            self.hurried.notify_one();
        }
        outcome.await.unwrap_or(Err(Unavailable::Stopped))
    }
}

impl Replica {
    pub(crate) async fn read_barrier(&self, urgency: Urgency) -> Result<(), Unavailable> {
        let deadline = Instant::now() + BARRIER_TIMEOUT;
        let round = timeout_at(deadline, self.read_rounds.join_next(urgency));
        let index = round.await.map_err(|_| Unavailable::NoQuorum)??;

        let mut applied = self.progress.applied.subscribe();
        let caught_up = applied.wait_for(|applied| applied.next_index() > index);
        timeout_at(deadline, caught_up).await.map(drop).map_err(|_| Unavailable::Behind)
    }

    /// Answers a follower's round. Anyone but the leader refuses, so that rounds cannot chase each
    /// other in a circle.
    pub(crate) async fn read_index_as_leader(&self, witness: Option<Witness>) -> ReadIndex {
        if !self.consensus.is_leader() {
            return Err(Unavailable::NoLeader);
        }
        if let Some(witness) = witness
            && let Some(index) = self.read_index_confirmed_by(witness).await
        {
            return Ok(index);
        }
        self.read_rounds.join_next(Urgency::Immediate).await
    }

    pub(crate) async fn run_read_rounds(self: Arc<Self>) {
        let mut is_crowded = false;
        loop {
            self.read_rounds.wanted.notified().await;
            // Later callers wait for the next round: this index could miss their writes.
            let callers = std::mem::take(&mut *self.read_rounds.waiting.lock());
            if callers.is_empty() {
                continue;
            }
            let next_round = Instant::now() + BATCHED_SPACING;
            let RaftStatus { role, leader, .. } = self.raft_status.borrow().clone();
            let outcome = match leader {
                _ if role == Role::Leader => self.confirm_leader(is_crowded).await,
                Some(leader) => self.ask_leader(&leader).await,
                None => Err(self.not_leading()),
            };
            is_crowded = !self.read_rounds.waiting.lock().is_empty();
            for caller in callers {
                let _ = caller.send(outcome.clone());
            }
            let _ = timeout_at(next_round, self.read_rounds.hurried.notified()).await;
        }
    }

    /// A quorum's answers to any later message confirm the leader. So where rounds follow each other
    /// without a pause while entries are being written, they send nothing of their own.
    async fn confirm_leader(&self, is_crowded: bool) -> ReadIndex {
        if is_crowded && self.metrics(|it| it.last_log_index > it.last_applied.index()) {
            let listening = LinearizerOption::new(Some(Duration::ZERO), false);
            if let Ok(index) = self.confirm_by(listening.with_wait_timeout(WAIT_FOR_AN_ENTRY)).await
            {
                return Ok(index);
            }
        }
        let calling = LinearizerOption::from(ReadPolicy::ReadIndex);
        self.confirm_by(calling.with_wait_timeout(CONFIRM_TIMEOUT)).await
    }

    async fn confirm_by(&self, option: LinearizerOption) -> ReadIndex {
        match self.consensus.get_read_linearizer(option).await {
            Ok(linearizer) => Ok(linearizer.read_log_id().index()),
            Err(RaftError::APIError(LinearizableReadError::QuorumNotEnough(_))) => {
                Err(Unavailable::NoQuorum)
            }
            Err(RaftError::APIError(LinearizableReadError::ForwardToLeader(_))) => {
                Err(Unavailable::NoLeader)
            }
            Err(RaftError::Fatal(_)) => Err(Unavailable::Stopped),
        }
    }

    async fn ask_leader(&self, leader: &Member) -> ReadIndex {
        if !self.copy_guard.is_trusted() {
            return Err(Unavailable::Behind);
        }
        let to = self.recipient(leader).ok_or(Unavailable::NoLeader)?;
        let mut raft_status = self.raft_status.subscribe();
        let witness = self.witness().await.ok_or(Unavailable::Stopped)?;
        let call = timeout(BARRIER_TIMEOUT, self.links.call(&to, Method::ReadIndex, &witness));
        tokio::select! {
            biased;
            answer = call => match answer {
                Ok(Ok(index)) => index,
                Ok(Err(status)) => Err(to.unreachable(&status)),
                Err(_) => Err(Unavailable::NoQuorum),
            },
            // A frozen leader never answers, and must not hold up reads under its successor.
            _ = raft_status.wait_for(|now| now.leader.as_ref() != Some(leader)) => {
                Err(Unavailable::NoLeader)
            }
        }
    }
}
