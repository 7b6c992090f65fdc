//! Changing the set of replicas, one at a time, on the leader.
//!
//! A replica enters as a learner, which gets the log but no vote, and is promoted once it has
//! caught up. No change may leave fewer voters in touch than a quorum.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use openraft::{ChangeMembers, Instant as _, LogIdOptionExt};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::greeting::incompatibility;
use crate::replica::Replica;
use crate::types::{DirectoryId, Metrics};
use crate::{Member, Raft, Unavailable};

/// Every replica costs the leader a copy of each entry, and nine survive four failures.
pub const MAX_REPLICAS: usize = 9;
/// A learner this close can vote without holding up a commit for long.
const CAUGHT_UP_ENTRIES: u64 = 64;

/// A member, as the leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub member: Member,
    pub is_voter: bool,
    pub is_leader: bool,
    /// Whether the member has answered within two election timeouts.
    pub is_in_touch: bool,
    /// How many of the leader's entries the member lacks.
    pub lag: u64,
}

/// A change of members. Asking for a change that has already been made succeeds, and does nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Adds a fresh replica as a learner. With `replaces`, its name may be that of a member with
    /// another data directory, which is removed first.
    AddLearner {
        member: Member,
        replaces: bool,
    },
    Promote(String),
    Remove(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("the cluster has no replica {0}")]
    NoSuchMember(String),
    /// Nothing was changed.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub(crate) type MemberStatuses = BTreeMap<DirectoryId, MemberStatus>;
type Step = ChangeMembers<DirectoryId, Member>;

/// A change that has been checked. No other change can be checked until this one is made or dropped.
pub struct Prepared {
    replica: Arc<Replica>,
    steps: Vec<Step>,
    _exclusive: OwnedMutexGuard<()>,
}

impl Prepared {
    /// Whether the cluster is already as the change would leave it.
    pub fn is_done(&self) -> bool {
        self.steps.is_empty()
    }

    pub async fn commit(self) -> Result<(), Unavailable> {
        for step in self.steps {
            self.replica.take_step(step).await?;
        }
        Ok(())
    }
}

impl Raft {
    /// The members in order of name, on the leader only. Their last change may not have committed.
    pub fn members(&self) -> Result<Vec<MemberStatus>, Unavailable> {
        self.replica.member_statuses().map(by_name)
    }

    /// The same, as a linearizable read.
    pub async fn committed_members(&self) -> Result<Vec<MemberStatus>, Unavailable> {
        self.read_barrier().await?;
        self.replica.committed_statuses().map(by_name)
    }

    /// Checks a change, on the leader only. A newcomer must be able to read `level`.
    ///
    /// A leader that is to be removed hands over and fails, so that the next one removes it.
    pub async fn prepare(&self, change: &Change, level: u8) -> Result<Prepared, ChangeError> {
        let replica = &self.replica;
        let _exclusive = replica.membership_change.clone().lock_owned().await;
        replica.finish_joint_change().await?;
        // A leader that was elected a moment ago has yet to hear from anyone.
        self.read_barrier().await?;
        let newcomer = match change {
            Change::AddLearner { member, .. } => Some(replica.check_newcomer(member, level).await?),
            Change::Promote(_) | Change::Remove(_) => None,
        };
        let steps = plan(&replica.committed_statuses()?, change, newcomer)?;
        if steps.iter().any(|step| is_removal_of(step, replica.directory_id)) {
            self.hand_over().await;
            return Err(Unavailable::NotLeader.into());
        }
        Ok(Prepared { replica: replica.clone(), steps, _exclusive })
    }
}

impl Replica {
    pub(crate) fn member_statuses(&self) -> Result<MemberStatuses, Unavailable> {
        let members = self.metrics(|metrics| statuses(metrics, self.options.tuning.in_touch()));
        members.ok_or_else(|| self.not_leading())
    }

    fn committed_statuses(&self) -> Result<MemberStatuses, Unavailable> {
        self.metrics(|metrics| committed_statuses(metrics, self.options.tuning.in_touch()))
    }

    /// The directory id of a replica that may be added.
    async fn check_newcomer(&self, member: &Member, level: u8) -> Result<DirectoryId, ChangeError> {
        let Member { name, peer_address, .. } = member;
        let greeting = self.links.greet(member).await.map_err(|cause| {
            ChangeError::Refused(format!(
                "replica {name} does not answer at {peer_address} ({cause}): start it with \
                 `heddle server --id {name} --join`"
            ))
        })?;
        let is_foreign = |id: u64| Some(&id) != self.links.cluster_id.get();
        let is_former = || {
            let mut ids = self.member_statuses().into_iter().flat_map(MemberStatuses::into_keys);
            !greeting.awaits_admission && !ids.any(|id| id == greeting.directory_id)
        };
        let problem = if let Some(why) = incompatibility(&self.options, member, &greeting) {
            why
        } else if greeting.name != *name {
            format!("the replica at {peer_address} is {}, not {name}", greeting.name)
        } else if greeting.cluster_id.is_some_and(|id| is_foreign(id) || is_former()) {
            format!("replica {name} has been in a cluster before: empty its data directory")
        } else if greeting.level < level.into() {
            let own = greeting.level;
            format!("replica {name} reads format level {own}, but the cluster is at {level}")
        } else {
            return Ok(greeting.directory_id);
        };
        Err(ChangeError::Refused(problem))
    }

    async fn take_step(&self, step: Step) -> Result<(), Unavailable> {
        let changed = self.consensus.change_membership(step, false).await;
        changed.map(drop).map_err(|_| Unavailable::Undecided)
    }

    pub(crate) fn has_joint_membership(&self) -> bool {
        self.metrics(|metrics| metrics.membership_config.get_joint_config().len() > 1)
    }

    /// A change of voters takes two entries. If its leader fell between them, both the old voters
    /// and the new must agree to everything until the next leader writes the second.
    pub(crate) async fn finish_joint_change(&self) -> Result<(), Unavailable> {
        if self.has_joint_membership() && self.consensus.is_leader() {
            self.take_step(Step::AddVoterIds(BTreeSet::new())).await?;
        }
        Ok(())
    }
}

pub(crate) fn is_membership_committed(metrics: &Metrics) -> bool {
    metrics.membership_config.log_id() <= &metrics.last_applied
}

fn by_name(members: MemberStatuses) -> Vec<MemberStatus> {
    let mut members = Vec::from_iter(members.into_values());
    members.sort_by(|a, b| a.member.cmp(&b.member));
    members
}

/// `None` unless the metrics are a leader's.
fn statuses(metrics: &Metrics, in_touch: Duration) -> Option<MemberStatuses> {
    let (matched, heard) = metrics.replication.as_ref().zip(metrics.heartbeat.as_ref())?;
    let membership = &metrics.membership_config;
    let describe = |(&id, member): (&DirectoryId, &Member)| {
        let is_leader = id == metrics.id;
        let heard = heard.get(&id).and_then(Option::as_ref);
        let held = matched.get(&id).map_or(0, LogIdOptionExt::next_index);
        let status = MemberStatus {
            member: member.clone(),
            is_voter: membership.voter_ids().any(|voter| voter == id),
            is_leader,
            is_in_touch: is_leader || heard.is_some_and(|at| at.elapsed() < in_touch),
            lag: metrics.last_log_index.map_or(0, |last| (last + 1).saturating_sub(held)),
        };
        (id, status)
    };
    Some(membership.nodes().map(describe).collect())
}

/// The members, provided that a leader may answer or decide by them.
fn committed_statuses(
    metrics: &Metrics,
    in_touch: Duration,
) -> Result<MemberStatuses, Unavailable> {
    match statuses(metrics, in_touch) {
        // A change is in force once appended, but can be lost, and its caller may have given up on it.
        Some(_) if !is_membership_committed(metrics) => Err(Unavailable::Undecided),
        // A leader that has finished its own removal leads for a moment more. No check of the members
        // would cover it, so it could raise the format level beyond what it can write.
        Some(members) if members.contains_key(&metrics.id) => Ok(members),
        Some(_) | None => Err(Unavailable::NotLeader),
    }
}

/// The steps of a change. `newcomer` is the directory id of a replica to add.
fn plan(
    members: &MemberStatuses,
    change: &Change,
    newcomer: Option<DirectoryId>,
) -> Result<Vec<Step>, ChangeError> {
    let find = |name: &str| members.iter().find(|(_, it)| it.member.name == name);
    let require = |name: &str| find(name).ok_or_else(|| ChangeError::NoSuchMember(name.into()));
    let refuse = |why: String| Err(ChangeError::Refused(why));
    match change {
        Change::Remove(name) => Ok(vec![removal(members, *require(name)?.0)?]),
        Change::Promote(name) => match require(name)? {
            (_, learner) if learner.is_voter => Ok(Vec::new()),
            (_, learner) if !learner.is_in_touch => refuse(format!("{name} does not answer")),
            (_, MemberStatus { lag: lag @ CAUGHT_UP_ENTRIES.., .. }) => {
                refuse(format!("{name} is still {lag} entries behind"))
            }
            (&id, _) => {
                check_quorum(members, |other, it| it.is_voter || other == id)?;
                Ok(vec![Step::AddVoterIds([id].into())])
            }
        },
        Change::AddLearner { member, replaces } => {
            let Member { name, peer_address, .. } = member;
            let mut steps = Vec::new();
            match find(name) {
                Some((&id, _)) if Some(id) == newcomer => return Ok(steps),
                Some((&id, _)) if *replaces => steps.push(removal(members, id)?),
                Some(_) => {
                    return refuse(format!(
                        "the cluster knows {name} by another data directory: if that one is gone \
                         for good, run `heddle replica replace {name}`"
                    ));
                }
                None if members.len() >= MAX_REPLICAS => {
                    return refuse(format!("a cluster has at most {MAX_REPLICAS} replicas"));
                }
                None => {}
            }
            let mut others = members.values().map(|it| &it.member).filter(|it| it.name != *name);
            if let Some(other) = others.find(|other| other.peer_address == *peer_address) {
                return refuse(format!("{peer_address} is the address of {}", other.name));
            }
            steps.extend(newcomer.map(|id| Step::AddNodes([(id, member.clone())].into())));
            Ok(steps)
        }
    }
}

fn is_removal_of(step: &Step, voter: DirectoryId) -> bool {
    matches!(step, Step::RemoveVoters(ids) if ids.contains(&voter))
}

fn removal(members: &MemberStatuses, id: DirectoryId) -> Result<Step, ChangeError> {
    if !members[&id].is_voter {
        return Ok(Step::RemoveNodes([id].into()));
    }
    check_quorum(members, |other, it| it.is_voter && other != id)?;
    Ok(Step::RemoveVoters([id].into()))
}

/// Refuses a set of voters of whom no majority is in touch.
fn check_quorum(
    members: &MemberStatuses,
    would_vote: impl Fn(DirectoryId, &MemberStatus) -> bool,
) -> Result<(), ChangeError> {
    let voters = members.iter().filter(|(id, it)| would_vote(**id, it)).map(|(_, it)| it);
    let (present, silent): (Vec<_>, Vec<_>) = voters.partition(|it| it.is_in_touch);
    let silent: Vec<_> = silent.iter().map(|it| it.member.name.as_str()).collect();
    let voters = present.len() + silent.len();
    Err(ChangeError::Refused(match voters {
        0 => "that is the last replica that votes".into(),
        _ if present.len() > voters / 2 => return Ok(()),
        _ => format!(
            "that would lose the quorum: {} of {voters} voters would be needed, but the leader is \
             out of touch with {}",
            voters / 2 + 1,
            silent.join(" and ")
        ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Membership, log_id};

    /// What a leader reports whose entry 7 made 1 and 2 the voters.
    fn committed_ids(leader: DirectoryId, applied: u64) -> Result<Vec<DirectoryId>, Unavailable> {
        let voters = openraft::Membership::new_with_defaults(vec![[1, 2].into()], []);
        let mut metrics = Metrics::new_initial(leader);
        metrics.membership_config = Membership::new(Some(log_id(1, 7)), voters).into();
        metrics.last_applied = Some(log_id(1, applied));
        (metrics.replication, metrics.heartbeat) = (Some(BTreeMap::new()), Some(BTreeMap::new()));
        Ok(committed_statuses(&metrics, Duration::ZERO)?.into_keys().collect())
    }

    #[test]
    fn a_leader_goes_only_by_a_committed_membership_that_includes_it() {
        assert_eq!(committed_ids(1, 7), Ok(vec![1, 2]));
        assert_eq!(committed_ids(1, 6), Err(Unavailable::Undecided));
        assert_eq!(committed_ids(3, 7), Err(Unavailable::NotLeader));
    }
}
