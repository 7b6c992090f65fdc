//! The leader's part in changes to the replicas themselves.

use std::time::Duration;

use futures::future::join_all;
use heddle_core::Refusal;
use heddle_core::command::{Command, Proposal, RequestId};
use heddle_raft::{Change, ChangeError, MemberStatus};

use super::Leadership;
use crate::audit::Note;
use crate::calls::Operation;
use crate::leader::{self, Work};
use crate::{Error, Roster};

impl Leadership {
    pub(super) async fn roster(&self) -> Result<Roster, Error> {
        let members = self.raft.committed_members().await?;
        let with_level = async |it: MemberStatus| {
            let level = if it.is_in_touch {
                self.raft.ask_peer(&it.member).await.ok().map(|it| it.level)
            } else {
                None
            };
            (it, level)
        };
        let replicas = join_all(members.into_iter().map(with_level)).await;
        Ok(Roster { level: self.replicated.level(), replicas })
    }

    pub(super) async fn operate(
        &self,
        operation: &Operation,
        by: &str,
        request_id: &RequestId,
    ) -> Result<(), Error> {
        // Operations take turns, or a replica could be added between a check of levels and the raise.
        let _turn = self.operating.lock().await;
        let level = self.replicated.level();
        let record = async |what: &str, raises_to| {
            let proposal = Proposal { request_id: Some(request_id.clone()), ..nothing() };
            let change = leader::Change { proposal, note: Some(Note::new(by, what)), raises_to };
            self.submit(Work::Record(change.into()), Duration::ZERO).await.map(drop)
        };
        match operation {
            Operation::Note(what) => record(what, None).await,
            Operation::TransferLead(to) => {
                self.hand_over(to).await?;
                record(&format!("made {to} the leader"), None).await
            }
            Operation::RaiseLevel(wanted) if *wanted == level => {
                Ok(self.raft.read_barrier().await?)
            }
            Operation::RaiseLevel(wanted) => {
                check_level(&self.roster().await?, *wanted)?;
                record(&format!("raised the format level to {wanted}"), Some(*wanted)).await
            }
            Operation::Change(change) => match self.raft.prepare(change, level).await {
                Ok(prepared) if prepared.is_done() => Ok(()),
                Ok(prepared) => {
                    // The record comes first, so that no change can be made without one.
                    record(&describe(change), None).await?;
                    Ok(prepared.commit().await?)
                }
                Err(ChangeError::NoSuchMember(_)) if self.has_answered(request_id) => Ok(()),
                Err(error @ ChangeError::NoSuchMember(_)) => {
                    Err(Refusal::not_found(error.to_string()).into())
                }
                Err(ChangeError::Refused(why)) => Err(Refusal::conflict(why).into()),
                Err(ChangeError::Unavailable(cause)) => Err(cause.into()),
            },
        }
    }

    fn has_answered(&self, request_id: &RequestId) -> bool {
        self.replicated.read().state.outcome_of(request_id).is_some()
    }

    /// Transfers the lead to `to`. This succeeds only on `to` itself, once it leads: the old leader
    /// starts the transfer and returns "unavailable", so that the call is retried on the new one.
    async fn hand_over(&self, to: &str) -> Result<(), Error> {
        match self.raft.committed_members().await?.into_iter().find(|it| it.member.name == to) {
            None => {
                Err(Refusal::not_found(ChangeError::NoSuchMember(to.into()).to_string()).into())
            }
            Some(it) if it.is_leader => Ok(()),
            Some(it) if !it.is_voter => Err(Refusal::conflict(format!("{to} is a learner")).into()),
            Some(it) if !it.is_in_touch => {
                Err(Refusal::conflict(format!("the leader is out of touch with {to}")).into())
            }
            Some(it) => {
                self.raft.hand_over_to(&it.member).await;
                Err(Error::Unavailable(format!("replica {to} has not taken the lead")))
            }
        }
    }
}

/// A proposal with no effect on the state, to carry a note.
fn nothing() -> Proposal {
    Command::Expire(Vec::new()).into()
}

fn describe(change: &Change) -> String {
    match change {
        Change::AddLearner { member, replaces: true } => format!("replaced replica {member}"),
        Change::AddLearner { member, replaces: false } => format!("added replica {member}"),
        Change::Promote(name) => format!("gave replica {name} a vote"),
        Change::Remove(name) => format!("removed replica {name}"),
    }
}

fn check_level(roster: &Roster, wanted: u8) -> Result<(), Refusal> {
    if wanted < roster.level {
        let level = roster.level;
        return Err(Refusal::conflict(format!(
            "the format level is {level}, and cannot be lowered"
        )));
    }
    let obstacle = |(replica, level): &(MemberStatus, Option<u8>)| match level {
        None => Some(format!("{} does not answer", replica.member.name)),
        Some(level) if *level < wanted => {
            Some(format!("{} reads only up to level {level}", replica.member.name))
        }
        Some(_) => None,
    };
    match Vec::from_iter(roster.replicas.iter().filter_map(obstacle)) {
        obstacles if obstacles.is_empty() => Ok(()),
        obstacles => Err(Refusal::conflict(format!(
            "every replica must be able to read level {wanted}, but {}",
            obstacles.join(", and ")
        ))),
    }
}
