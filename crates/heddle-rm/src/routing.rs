//! Getting a call to the leader.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use heddle_core::format::{FIRST_LEVEL, lowest_level, require_level};
use heddle_raft::{ForwardHandler, Member, Role, Unavailable};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::calls::{self, Answer, Call, Forwarded};
use crate::files::OwnFiles;
use crate::leadership::CurrentLeadership;
use crate::succession::standing_by;
use crate::{Error, Service, forwarder};

/// How long a call is held while there is no leader: several elections, and yet short enough for a
/// client to try a second replica and still give up within ten seconds.
pub(crate) const HOLD: Duration = Duration::from_secs(4);
/// The longest long poll.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// The pause between two tries of a call, unless the leader changes sooner.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long a forwarded call waits for a replica that has just been elected to be ready.
const WAIT_FOR_NEW_LEADER: Duration = Duration::from_millis(500);

impl Service {
    pub(crate) async fn call(&self, call: Call, wait: Duration) -> Answer {
        let (call, poll_until) = (Arc::new(call), Instant::now() + wait.min(MAX_WAIT));
        let mut cause = None;
        let persist = async {
            let (mut own, mut raft_status) = (self.leadership.subscribe(), self.raft.raft_status());
            loop {
                let wait = poll_until.saturating_duration_since(Instant::now());
                let leadership = own.borrow_and_update().clone();
                let leader = {
                    let now = raft_status.borrow_and_update();
                    now.leader.as_ref().filter(|_| now.role != Role::Leader).cloned()
                };
                let tried = match (leadership, leader) {
                    (Some(leadership), _) => leadership.serve(call.clone(), wait).await,
                    // A frozen leader never answers, so news of another one ends the wait.
                    (None, Some(leader)) => tokio::select! {
                        biased;
                        reply = self.forward(&leader, &call, wait) => reply,
                        Ok(()) = raft_status.changed() => continue,
                    },
                    (None, None) => Err(Unavailable::NoLeader.into()),
                };
                match tried {
                    Err(Error::Unavailable(why)) => cause = Some(why),
                    answered => return answered,
                }
                tokio::select! {
                    biased;
                    Ok(()) = own.changed() => {}
                    Ok(()) = raft_status.changed() => {}
                    () = sleep(RETRY_PAUSE) => {}
                }
            }
        };
        let answered = timeout_at(poll_until + HOLD, persist).await;
        answered.unwrap_or_else(|_| {
            let standby = standing_by(&self.replicated.read().state);
            let cause = cause.unwrap_or_else(|| Unavailable::NoLeader.to_string());
            Err(standby.unwrap_or_else(|| self.no_quorum(&cause)))
        })
    }

    async fn forward(&self, leader: &Member, call: &Call, wait: Duration) -> Answer {
        let encode = || calls::encode(self.replicated.level(), &(call, wait));
        let encoded = match encode() {
            Ok(encoded) => encoded,
            Err(_) => {
                // The call needs a higher level, unless this replica has only missed the raise.
                Box::pin(self.raft.read_barrier()).await?;
                require_level(lowest_level(call), self.replicated.level())?;
                encode().map_err(|cause| Error::Unavailable(cause.to_string()))?
            }
        };
        let answer = match wait.is_zero() && call.is_routine() {
            true => self.forwarder.forward(leader, encoded).await?,
            false => self.forwarder.forward_alone(leader, encoded).await?,
        };
        calls::decode(&answer, self.replicated.newest_level)?.1
    }

    pub(crate) fn no_quorum(&self, cause: &str) -> Error {
        let raft_status = self.raft.raft_status().borrow().clone();
        let (id, members) = (&self.id, raft_status.members.len() - raft_status.learners.len());
        Error::Unavailable(match raft_status.role {
            Role::Forming => format!(
                "no quorum: replica {id} is not in a cluster yet ({})",
                self.raft.formation_status()
            ),
            _ => format!(
                "no quorum: replica {id} found no leader backed by {} of the {members} replicas ({cause})",
                members / 2 + 1
            ),
        })
    }
}

/// Answers the calls that followers forward. No call is passed on again, so none can go in circles.
pub(crate) fn forward_handler(
    leadership: CurrentLeadership,
    files: OwnFiles,
    newest_level: u8,
) -> ForwardHandler {
    Arc::new(move |batch| {
        answer_batch(leadership.clone(), files.clone(), newest_level, batch).boxed()
    })
}

async fn answer_batch(
    leadership: CurrentLeadership,
    files: OwnFiles,
    newest_level: u8,
    batch: Bytes,
) -> Bytes {
    let batch = match forwarder::unpack(&batch) {
        Ok(batch) => batch,
        Err(error) => return forwarder::pack(&[encode_answer(FIRST_LEVEL, Err(error))]),
    };
    let mut leadership = leadership.subscribe();
    let ready = timeout(WAIT_FOR_NEW_LEADER, leadership.wait_for(Option::is_some)).await;
    let leadership = ready.ok().and_then(|leadership| leadership.ok()?.clone());
    let answer = async |encoded: &Bytes| match (
        calls::decode::<Forwarded>(encoded, newest_level),
        &leadership,
    ) {
        (Ok((level, (Call::ReadFiles(_, wanted), _))), _) => {
            encode_answer(level, Box::pin(files.answer(wanted)).await)
        }
        (Ok((level, (call, wait))), Some(leadership)) => {
            encode_answer(level, leadership.serve(call.into(), wait.min(MAX_WAIT)).await)
        }
        (Ok(_), None) => encode_answer(FIRST_LEVEL, Err(Unavailable::NotLeader.into())),
        (Err(error), _) => encode_answer(FIRST_LEVEL, Err(error)),
    };
    let mut answers = Vec::with_capacity(batch.len());
    for encoded in &batch {
        answers.push(answer(encoded));
    }
    forwarder::pack_answers(&join_all(answers).await)
}

/// An answer that the call's level cannot hold makes the follower ask again, once it has caught up.
fn encode_answer(level: u8, answer: Answer) -> Bytes {
    let behind = |_| calls::encode(FIRST_LEVEL, &Answer::Err(Unavailable::Behind.into()));
    calls::encode(level, &answer).or_else(behind).expect("an error encodes at any level")
}
