//! A cluster under load, to which faults are done one after another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;
use heddle_client::proto::{ReplicaStatus, Role};
use heddle_harness::{Network, PATIENCE, Replica, eventually, until};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::containers::Containers;
use super::faults::{Fault, Harm};
use super::tally::{Reads, Tally};
use crate::support::{Access, Call, Register, Rig, Writes, is_linearizable};

const READ_PAUSE: Duration = Duration::from_millis(5);
const WRITE_PAUSE: Duration = Duration::from_millis(25);
/// A replica without a quorum holds a read for seconds. A reader gives up sooner, since only a read
/// that begins after the other side's writes could be seen to be stale.
const READ_PATIENCE: Duration = Duration::from_millis(200);
/// A fault comes at a random moment within this time, so that it meets every stage of a write.
const JITTER_MS: u64 = 50;

pub(super) struct Trial {
    clients: JoinSet<()>,
    register: Arc<Register>,
    writes: Writes,
    containers: Containers,
    rig: Rig,
    network: Arc<Network>,
    /// What each replica last said that it has installed since its start.
    snapshots: Vec<u64>,
    pub tally: Tally,
}

impl Trial {
    /// Gives each replica a reader and a writer that ask no other, and adds a writer that moves on.
    pub(super) async fn start(mut rig: Rig, network: Arc<Network>) -> Self {
        rig.keep_dir(true);
        println!("Logs and data are in {}, and stay if the run fails", rig.dir().display());
        let register = Arc::new(Register::new(rig.api.clone()).await);
        let callers = |patience| {
            let caller = |(at, it): (_, &Replica)| (it.client().with_patience(patience), Some(at));
            Vec::from_iter(rig.replicas.iter().enumerate().map(caller))
        };
        let mut clients = JoinSet::new();
        for reader in callers(READ_PATIENCE) {
            let register = register.clone();
            clients.spawn(async move {
                loop {
                    register.read(&reader).await;
                    sleep(READ_PAUSE).await;
                }
            });
        }
        for writer in callers(PATIENCE).into_iter().chain([(rig.api.clone(), None)]) {
            let register = register.clone();
            clients.spawn(async move {
                loop {
                    register.write(&writer).await;
                    sleep(WRITE_PAUSE).await;
                }
            });
        }
        let (writes, containers) = (Writes::start(&rig), Containers::start(&rig).await);
        let (snapshots, tally) = (vec![0; rig.replicas.len()], Tally::default());
        Self { clients, register, writes, containers, rig, network, snapshots, tally }
    }

    /// Causes a fault, repairs it, and checks the history up to then.
    pub(super) async fn survive(&mut self, fault: Fault, random: &mut Rng) {
        let harm = self.cause(fault, random).await;
        self.hold(&harm).await;
        let recovery = self.repair(&harm).await;
        self.tally.recoveries.entry(fault).or_default().push(recovery);
        self.check_states().await;
        self.check_piece(&harm).await;
    }

    /// Shows that the checker can fail, by a `--stale` read at each replica of a minority.
    pub(super) async fn catch_stale_reads(&mut self, random: &mut Rng) {
        let harm = self.cause(Fault::PartitionLeader, random).await;
        self.hold(&harm).await;
        let mut stale = Vec::new();
        for &at in &harm.without_quorum {
            let client = self.rig.replicas[at].client().with_patience(PATIENCE);
            stale.push(Register::stale_read(&(client, Some(at))).await);
        }
        self.repair(&harm).await;
        let piece = self.check_piece(&harm).await;
        for read in stale {
            assert!(!is_linearizable(&[&piece[..], &[read]].concat()), "{read:?} was accepted");
        }
    }

    /// Ends the load, checks that none of it was lost, and reports.
    pub(super) async fn finish(mut self) -> String {
        let (all, writes) =
            (Vec::from_iter(0..self.rig.replicas.len()), self.writes.acknowledged());
        self.clients.shutdown().await;
        self.writes.assert_all_on(&self.rig, &all).await;
        let containers = self.containers.finish().await;
        self.rig.keep_dir(false);
        format!(
            "{}\nNone lost of {writes} other writes. None lost or granted twice of {containers} containers",
            self.tally
        )
    }

    async fn cause(&mut self, fault: Fault, random: &mut Rng) -> Harm {
        sleep(Duration::from_millis(random.u64(..JITTER_MS))).await;
        let leader = self.rig.leader().await;
        let harm = fault.harm(self.rig.replicas.len(), leader, random);
        if !harm.slow.is_empty() {
            self.network.slow_down(&harm.slow, harm.delay);
            self.await_delay(&harm).await;
        }
        if !harm.cuts.is_empty() {
            self.network.cut(&harm.cuts);
        }
        harm.frozen.iter().for_each(|&at| self.rig.replicas[at].process.signal(SIGSTOP));
        harm.killed.iter().for_each(|&at| self.rig.replicas[at].process.kill());
        harm
    }

    /// Waits until a round trip shows the delay, which it meets once in each direction.
    async fn await_delay(&self, harm: &Harm) {
        until("packets to be delayed", async || {
            let began = Instant::now();
            let connection = TcpStream::connect(&self.rig.replicas[harm.slow[0]].grpc);
            let is_made = timeout(READ_PATIENCE, connection).await.is_ok_and(|it| it.is_ok());
            is_made && began.elapsed() > harm.delay
        })
        .await;
    }

    /// Keeps the harm until a stale read would have shown: the side with a quorum has written and
    /// read, and each replica on the other side has been asked since that write.
    async fn hold(&mut self, harm: &Harm) {
        let began = Instant::now();
        let followed_until = self.await_desertion(harm).await;
        if !harm.with_quorum.is_empty() {
            let written = self.await_write(began, &harm.with_quorum).await;
            self.await_reads(written, &harm.with_quorum, |reads| reads.answered > 1).await;
            self.await_reads(written, &harm.without_quorum, |reads| reads.made > 0).await;
        }
        sleep(harm.lasts_at_least.saturating_sub(began.elapsed())).await;
        if !harm.cuts.is_empty() {
            self.judge_reads(harm, began, &followed_until).await;
        }
    }

    /// Waits until no witness follows the leader. Gives the last moment at which each still did.
    async fn await_desertion(&self, harm: &Harm) -> Vec<(usize, Instant)> {
        let leader = &self.rig.replicas[harm.leader].id;
        let watch = async |&at: &usize| {
            let mut followed_until = Instant::now();
            until("a witness to leave its leader", async || {
                let asked = Instant::now();
                let Some(status) = self.rig.replicas[at].status().await else { return false };
                if status.leader == *leader {
                    followed_until = asked;
                }
                status.leader != *leader
            })
            .await;
            (at, followed_until)
        };
        join_all(harm.witnesses.iter().map(watch)).await
    }

    /// Counts the reads since the links were cut. None may have been answered without a quorum.
    async fn judge_reads(&mut self, harm: &Harm, cut: Instant, followed: &[(usize, Instant)]) {
        let statuses = self.statuses().await;
        let calls = self.register.calls_since(cut);
        let reads_at = |at| Reads::of(calls.iter().filter(|call| call.replica == Some(at)));
        for &at in harm.with_quorum.iter().filter(|&&at| at != harm.leader) {
            if statuses[at].as_ref().is_some_and(|it| it.role() == Role::Follower) {
                self.tally.at_followers_with_quorum += reads_at(at);
            }
        }
        for &at in &harm.without_quorum {
            assert_eq!(reads_at(at).answered, 0, "replica {at} answered in spite of {harm:?}");
            match at == harm.leader {
                true => self.tally.at_leaders_without_quorum += reads_at(at),
                false => self.tally.at_followers_without_quorum += reads_at(at),
            }
        }
        for &(at, until) in followed {
            let reads =
                Reads::of(calls.iter().filter(|it| it.replica == Some(at) && it.ended < until));
            let are_a_quorum = self.rig.replicas.len() == 3;
            assert!(are_a_quorum || reads.answered == 0, "witness {at} sufficed in {harm:?}");
            self.tally.with_only_a_witness += reads;
        }
    }

    /// Undoes the harm, and waits until every replica serves and all of the load goes on. Returns
    /// how long that took.
    async fn repair(&mut self, harm: &Harm) -> Duration {
        if !harm.cuts.is_empty() {
            self.network.cut(&[]);
        }
        if !harm.slow.is_empty() {
            self.network.speed_up(&harm.slow);
        }
        harm.frozen.iter().for_each(|&at| self.rig.replicas[at].process.signal(SIGCONT));
        for &at in &harm.killed {
            self.rig.restart(at);
            self.snapshots[at] = 0;
        }

        let (repaired, all) = (Instant::now(), Vec::from_iter(0..self.rig.replicas.len()));
        let (writes, containers) = (self.writes.acknowledged(), self.containers.ended());
        self.await_reads(repaired, &all, |reads| reads.answered > 0).await;
        until("more writes and containers", async || {
            self.writes.acknowledged() > writes && self.containers.ended() > containers
        })
        .await;
        repaired.elapsed()
    }

    /// Replicas compare digests of their states by themselves, and must have found no difference.
    async fn check_states(&mut self) {
        for (status, known) in self.statuses().await.into_iter().zip(&mut self.snapshots) {
            let Some(status) = status else { continue };
            assert_eq!(status.differs_from, [""; 0], "the state of {} differs", status.id);
            self.tally.snapshots_installed += status.snapshots_installed - *known;
            *known = status.snapshots_installed;
        }
    }

    async fn check_piece(&mut self, harm: &Harm) -> Vec<Call> {
        let piece = self.register.end_piece().await;
        let began = Instant::now();
        if !is_linearizable(&piece) {
            let start = piece[0].began;
            for Call { replica, began, ended, access } in piece {
                eprintln!("{:?} to {:?} at {replica:?}: {access:?}", began - start, ended - start);
            }
            panic!("these calls are not linearizable, after {harm:?}");
        }
        self.tally.checking += began.elapsed();
        self.tally.pieces.push(piece.iter().filter(|it| it.access != Access::Unanswered).count());
        piece
    }

    /// Returns when one of the replicas first acknowledged a write that began after `since`.
    async fn await_write(&mut self, since: Instant, replicas: &[usize]) -> Instant {
        eventually(&format!("a write at one of {replicas:?}"), async || {
            let mut calls = self.calls_since(since).into_iter();
            let write = calls.find(|call| {
                matches!(call.access, Access::Write(_))
                    && call.replica.is_some_and(|at| replicas.contains(&at))
            });
            write.map(|call| call.ended)
        })
        .await
    }

    async fn await_reads(&mut self, since: Instant, replicas: &[usize], enough: fn(Reads) -> bool) {
        until(&format!("reads at each of {replicas:?}"), async || {
            let calls = self.calls_since(since);
            let reads_at = |&at| Reads::of(calls.iter().filter(|call| call.replica == Some(at)));
            replicas.iter().map(reads_at).all(enough)
        })
        .await;
    }

    fn calls_since(&mut self, moment: Instant) -> Vec<Call> {
        assert!(self.clients.try_join_next().is_none(), "a reader or a writer has failed");
        self.register.calls_since(moment)
    }

    async fn statuses(&self) -> Vec<Option<ReplicaStatus>> {
        join_all(self.rig.replicas.iter().map(Replica::status)).await
    }
}
