//! The kinds of fault, what each does to a cluster, and which replicas may then answer reads.

use std::time::Duration;

use fastrand::Rng;
use heddle_harness::Cut;

/// A minority is as many replicas as the cluster can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// A partition whose minority has the leader. Of five, it keeps a follower but not a quorum.
    PartitionLeader,
    KillLeader,
    SlowLeader,
    FreezeLeader,
    DropPacketsToLeader,
    PartitionFollowers,
    /// One follower reaches everyone, and the leader reaches no other.
    LeaveLeaderOneLink,
    IsolateLeader,
    DropPacketsFromLeader,
    DropPacketsToFollowers,
    /// The leader can call nobody, so only a witness can confirm a read. Every follower can call it.
    CutCallsFromLeader,
    /// As above, but one follower alone can call it, so it may never hear that it was replaced.
    LeaveLeaderOneWitness,
    KillFollowers,
    KillAll,
    FreezeFollowers,
    SlowFollowers,
    /// The leader dies while its last packets are still on their way.
    KillSlowLeader,
    /// The quorum that is left needs a slow follower.
    PartitionLeaderAndSlowAFollower,
}

/// The first faults are of different sorts, so that a short run has one of each.
const ALL: [Fault; 18] = [
    Fault::PartitionLeader,
    Fault::KillLeader,
    Fault::SlowLeader,
    Fault::FreezeLeader,
    Fault::DropPacketsToLeader,
    Fault::PartitionFollowers,
    Fault::LeaveLeaderOneLink,
    Fault::IsolateLeader,
    Fault::DropPacketsFromLeader,
    Fault::DropPacketsToFollowers,
    Fault::CutCallsFromLeader,
    Fault::LeaveLeaderOneWitness,
    Fault::KillFollowers,
    Fault::KillAll,
    Fault::FreezeFollowers,
    Fault::SlowFollowers,
    Fault::KillSlowLeader,
    Fault::PartitionLeaderAndSlowAFollower,
];

/// Every fault in order, and then all of them again and again, shuffled.
pub(super) fn deal(mut random: Rng) -> impl Iterator<Item = Fault> {
    let shuffled = std::iter::repeat_with(move || {
        let mut faults = ALL;
        random.shuffle(&mut faults);
        faults
    });
    ALL.into_iter().chain(shuffled.flatten())
}

/// In this time a replica that hears no leader stands for election.
const ELECTION: Duration = Duration::from_millis(500);
/// Now and then a fault outlasts the 5 s after which replicas give up their calls and connections.
const OUTAGE: Duration = Duration::from_millis(5_500);
const FAULTS_PER_OUTAGE: u32 = 60;

/// Replicas are named by their positions.
#[derive(Debug, Default)]
pub(super) struct Harm {
    pub leader: usize,
    pub killed: Vec<usize>,
    pub frozen: Vec<usize>,
    pub cuts: Vec<Cut>,
    pub slow: Vec<usize>,
    pub delay: Duration,
    pub lasts_at_least: Duration,
    /// These must go on to take writes and answer reads.
    pub with_quorum: Vec<usize>,
    /// These must answer no read, though clients still reach them.
    pub without_quorum: Vec<usize>,
    /// These can call the leader, which can call nobody.
    pub witnesses: Vec<usize>,
}

impl Fault {
    pub(super) fn harm(self, replicas: usize, leader: usize, random: &mut Rng) -> Harm {
        let mut followers = Vec::from_iter((1..replicas).map(|after| (leader + after) % replicas));
        random.shuffle(&mut followers);
        let all = [&[leader], &followers[..]].concat();
        let (alone, minority) = (&all[..1], replicas / 2);
        let (leaders_minority, followers_majority) = all.split_at(minority);
        let (leaders_majority, followers_minority) = all.split_at(replicas - minority);
        let (one, others) = followers.split_at(1);

        // The longer delay can pass a heartbeat's timeout, and so promises no progress.
        let [short, long] = [4..10, 4..50].map(|ms| Duration::from_millis(random.u64(ms)));
        let served_by =
            |replicas: &[usize]| Harm { leader, with_quorum: replicas.into(), ..Harm::default() };
        let divided = |cuts, few: &[usize], many| Harm {
            cuts,
            without_quorum: few.into(),
            ..served_by(many)
        };
        let partition = |few, many| divided(both_ways(few, many), few, many);
        let witnessed_by = |witnesses: &[usize], others| {
            let calls = witnesses.iter().map(|&to| Cut::Calls { from: leader, to });
            let cuts = calls.chain(both_ways(alone, others)).collect();
            Harm { cuts, witnesses: witnesses.into(), ..served_by(&followers) }
        };
        let harm = match self {
            Self::PartitionLeader => partition(leaders_minority, followers_majority),
            Self::PartitionFollowers => partition(followers_minority, leaders_majority),
            Self::IsolateLeader => partition(alone, &followers),
            Self::LeaveLeaderOneLink => Harm { cuts: both_ways(alone, others), ..served_by(one) },
            Self::DropPacketsToLeader => divided(one_way(&followers, alone), alone, &followers),
            Self::DropPacketsFromLeader => divided(one_way(alone, &followers), alone, &followers),
            Self::DropPacketsToFollowers => {
                let cuts = one_way(leaders_majority, followers_minority);
                divided(cuts, followers_minority, leaders_majority)
            }
            Self::CutCallsFromLeader => witnessed_by(&followers, &[]),
            Self::LeaveLeaderOneWitness => witnessed_by(one, others),
            Self::KillLeader => Harm { killed: alone.into(), ..served_by(&followers) },
            Self::KillFollowers => {
                Harm { killed: followers_minority.into(), ..served_by(leaders_majority) }
            }
            Self::KillAll => Harm { killed: all.clone(), ..served_by(&[]) },
            Self::FreezeLeader => Harm { frozen: alone.into(), ..served_by(&followers) },
            Self::FreezeFollowers => {
                Harm { frozen: followers_minority.into(), ..served_by(leaders_majority) }
            }
            Self::SlowLeader => Harm { slow: alone.into(), delay: long, ..served_by(&[]) },
            Self::SlowFollowers => {
                Harm { slow: followers_minority.into(), delay: long, ..served_by(&[]) }
            }
            Self::KillSlowLeader => {
                let (slow, killed) = (alone.into(), alone.into());
                Harm { slow, delay: long, killed, ..served_by(&followers) }
            }
            Self::PartitionLeaderAndSlowAFollower => Harm {
                slow: followers_majority[..1].into(),
                delay: short,
                ..partition(leaders_minority, followers_majority)
            },
        };
        let lasts_at_least = if random.u32(..FAULTS_PER_OUTAGE) == 0 { OUTAGE } else { ELECTION };
        Harm { lasts_at_least, ..harm }
    }
}

fn one_way(from: &[usize], to: &[usize]) -> Vec<Cut> {
    from.iter().flat_map(|&from| to.iter().map(move |&to| Cut::Packets { from, to })).collect()
}

fn both_ways(one: &[usize], other: &[usize]) -> Vec<Cut> {
    [one_way(one, other), one_way(other, one)].concat()
}
