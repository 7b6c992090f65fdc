//! A replica that starts from an earlier copy of its own data directory.
//!
//! Such a replica has forgotten votes and entries that the others count on. So it takes no part in
//! Raft until the others have told it how far it may have got, and then behaves as if it had got
//! that far: it gives no second vote in those terms, and no vote to a candidate with a shorter log.
//!
//! A copy is noticed in two ways. Its files have new birth times, or else a leader's heartbeat
//! names an entry that the replica acknowledged and no longer has.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, VoteRequest, VoteResponse};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tonic::Status;

use crate::Member;
use crate::directory::Directory;
use crate::log::Log;
use crate::peer::proto::Greeting;
use crate::peer::{Method, Recipient};
use crate::replica::Replica;
use crate::runtime::run_blocking;
use crate::types::{DirectoryId, LogId, Types, Vote};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// No directory has this id. A vote for it uses up a term, and elects nobody.
const NOBODY: DirectoryId = 0;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing suggests that the replica has forgotten anything.
    Trusted,
    /// The replica refuses all of Raft's calls while it asks the others.
    Asking,
    /// The replica takes entries. Its forgotten log may have reached this far.
    CatchingUp(Option<LogId>),
}

pub(crate) struct CopyGuard {
    stage: Mutex<Stage>,
    has_checked_a_heartbeat: AtomicBool,
    suspected: Notify,
}

impl CopyGuard {
    pub(crate) fn new(is_suspect: bool) -> Self {
        let stage = Mutex::new(if is_suspect { Stage::Asking } else { Stage::Trusted });
        Self { stage, has_checked_a_heartbeat: false.into(), suspected: Notify::new() }
    }

    pub(crate) fn is_trusted(&self) -> bool {
        *self.stage.lock() == Stage::Trusted
    }

    /// Refuses a leader's call until the replica knows which leaders are out of date.
    pub(crate) fn admit_leader(&self) -> Result<(), Status> {
        (*self.stage.lock() != Stage::Asking).then_some(()).ok_or_else(refusal)
    }

    /// Refuses a candidate that may lack entries which this replica acknowledged and forgot.
    pub(crate) fn admit_candidate(&self, request: &VoteRequest<Types>) -> Result<(), Status> {
        match *self.stage.lock() {
            _ if request.vote == position_query().vote => Ok(()),
            Stage::Trusted => Ok(()),
            Stage::CatchingUp(forgotten) if request.last_log_id >= forgotten => Ok(()),
            Stage::CatchingUp(_) | Stage::Asking => Err(refusal()),
        }
    }
}

pub(crate) fn refusal() -> Status {
    Status::unavailable(
        "the replica there runs from a copy of its data, and is not yet safe to use",
    )
}

/// A pre-vote that nobody can win. Its reply gives the peer's term and the end of the peer's log.
fn position_query() -> VoteRequest<Types> {
    VoteRequest::new(Vote::new(0, NOBODY), None)
}

impl Replica {
    /// A heartbeat names the last entry that its leader knows this replica to have.
    pub(crate) async fn check_heartbeat(
        &self,
        heartbeat: &AppendEntriesRequest<Types>,
    ) -> Result<(), Status> {
        let guard = &self.copy_guard;
        if guard.is_trusted() && self.lacks_previous_entry(heartbeat).await {
            *guard.stage.lock() = Stage::Asking;
            guard.suspected.notify_one();
        }
        guard.has_checked_a_heartbeat.store(true, Ordering::Relaxed);
        guard.admit_leader()
    }

    /// A conflict makes the leader forget what this replica had acknowledged, so none is reported
    /// before a heartbeat has told the replica.
    pub(crate) async fn check_append(
        &self,
        append: &AppendEntriesRequest<Types>,
    ) -> Result<(), Status> {
        let is_checked = self.copy_guard.has_checked_a_heartbeat.load(Ordering::Relaxed);
        if !is_checked && self.lacks_previous_entry(append).await {
            return Err(Status::unavailable("the replica there awaits its first heartbeat"));
        }
        self.copy_guard.admit_leader()
    }

    /// False for a deposed leader, whose entries a later one may rightly have removed.
    async fn lacks_previous_entry(&self, request: &AppendEntriesRequest<Types>) -> bool {
        let (leader, needed) = (request.vote, request.prev_log_id.index());
        // The metrics are cheap to read but may lag, so Raft's core has the last word.
        if self.metrics(|metrics| metrics.last_log_index >= needed) {
            return false;
        }
        let lacks = self.consensus.with_raft_state(move |state| {
            leader >= *state.vote_ref() && state.log_ids.last().map(|id| id.index) < needed
        });
        lacks.await.unwrap_or(false)
    }

    pub(crate) async fn guard_against_old_copy(
        self: Arc<Self>,
        directory: Arc<Directory>,
        log: Log,
    ) {
        loop {
            while self.copy_guard.is_trusted() {
                self.copy_guard.suspected.notified().await;
            }
            if let Err(error) = self.regain_trust(&directory, &log).await {
                self.failure.raise(format!("cannot recover from a copy of the data: {error}"));
                return;
            }
        }
    }

    async fn regain_trust(&self, directory: &Arc<Directory>, log: &Log) -> io::Result<()> {
        let mark = async |is_suspect| {
            let directory = directory.clone();
            run_blocking(move || directory.set_suspect(is_suspect)).await?
        };
        self.consensus.runtime_config().elect(false);
        mark(true).await?;
        tracing::warn!(
            "the data directory is a copy, or lacks entries that this replica acknowledged. The \
             replica will not vote until it has caught up with a leader that the others back, or \
             with all of the others. If every peer that it knows has been removed since, give it the \
             current cluster file. If you are sure that the directory is this replica's latest, \
             stop the replica and delete {}",
            directory.suspect_marker().display()
        );
        // After this time, no leader counts an answer of this replica's towards its quorum.
        sleep(self.options.tuning.in_touch()).await;
        let (term, forgotten) = loop {
            match self.ask_how_far().await {
                Some(furthest) => break furthest,
                None => sleep(RETRY_PAUSE).await,
            }
        };
        while self.metrics(|metrics| metrics.current_term) < term {
            let spent = VoteRequest::new(Vote::new(term, NOBODY), self.last_log_id().await?);
            self.consensus.vote(spent).await.map_err(io::Error::other)?;
            sleep(RETRY_PAUSE).await;
        }

        *self.copy_guard.stage.lock() = Stage::CatchingUp(forgotten);
        while self.last_log_id().await? < forgotten {
            sleep(RETRY_PAUSE).await;
        }
        log.until_durable().await?;
        mark(false).await?;
        *self.copy_guard.stage.lock() = Stage::Trusted;
        self.consensus.runtime_config().elect(true);
        tracing::info!("this replica has caught up with all that it may have forgotten");
        Ok(())
    }

    async fn last_log_id(&self) -> io::Result<Option<LogId>> {
        let last = self.consensus.with_raft_state(|state| state.log_ids.last().copied());
        last.await.map_err(io::Error::other)
    }

    /// The latest term and entry among the peers, if enough of them answer to be sure that this
    /// replica had got no further: a leader that has a quorum without it, or every other member.
    async fn ask_how_far(&self) -> Option<(u64, Option<LogId>)> {
        let peers = self.known_peers();
        let answers = join_all(peers.iter().map(|peer| self.ask_position(peer))).await;
        let own = (self.greeting(), 0, self.last_log_id().await.ok()?);
        let answers = Vec::from_iter(answers.into_iter().flatten().chain([own]));

        let (furthest, _, last) = answers.iter().max_by_key(|(_, _, last)| last)?;
        let answered = BTreeSet::from_iter(answers.iter().map(|(it, ..)| it.directory_id));
        let all_answered = match furthest.membership.is_empty() {
            true => answers.len() > peers.len(),
            false => furthest.membership.values().all(|id| answered.contains(id)),
        };
        let is_enough =
            all_answered || answers.iter().any(|(it, ..)| it.leads_committed_membership);
        is_enough.then_some((answers.iter().map(|(_, term, _)| *term).max()?, *last))
    }

    async fn ask_position(&self, member: &Member) -> Option<(Greeting, u64, Option<LogId>)> {
        let greeting = self.greet_peer(member).await?;
        let to = Recipient { id: greeting.directory_id, member: member.clone() };
        let reply = self.links.call(&to, Method::PreVote, &position_query()).await;
        let VoteResponse::<Types> { vote, last_log_id, .. } = reply.ok()?;
        Some((greeting, vote.leader_id.term, last_log_id))
    }
}
