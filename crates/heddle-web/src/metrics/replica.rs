//! The metrics of this replica and its log, which it reports with or without a quorum.

use heddle_raft::Role;
use heddle_rm::views::ClusterInfo;

use super::exposition::{Lines, counter, gauge, gauges, histograms, series};
use crate::door::Door;

#[rustfmt::skip]
pub(super) fn lines(door: &Door, info: ClusterInfo) -> Lines<'static> {
    let (status, peers) = (door.service.status(), door.service.own_roster());
    let (raft, log, totals) = (&status.raft_status, status.log, status.totals);
    let about = [("cluster", &*status.cluster), ("replica", &status.id), ("version", env!("CARGO_PKG_VERSION"))];
    let by_peer = |value: fn(&_) -> f64| {
        Vec::from_iter(peers.iter().map(|peer| series(&[("peer", &peer.member.name)], value(peer))))
    };
    let whole = |name, help, value: u64| gauge(name, help, value as f64);
    let families = [
        gauges("replica_info", "The replica's cluster, name and version.", [series(&about, 1.0)]),
        whole("replica_ready", "Whether the replica is in touch with a leader that has a quorum.", door.service.is_ready().into()),
        whole("replica_start_time_seconds", "When the replica started, in Unix time.", door.history.started_ms / 1000),
        whole("format_level", "The format level in force.", status.level.into()),
        whole("format_level_newest", "The newest format level that the replica reads.", status.newest_level.into()),
        whole("state_differing_peers", "Replicas whose state digests are not this one's.", status.agreement.differs_from().count() as u64),
        counter("state_digests_compared_total", "Pairs of digests compared since the replica started.", status.agreement.comparisons),
        gauges("clock_skew_seconds", "How far the replica's wall clock is ahead of the majority's.", status.clock_skew_ms.map(|ms| series(&[], ms as f64 / 1000.0))),
        histograms("pause_seconds", "Work on the state during which no write can commit.", &door.service.pauses()),
        whole("config_version", "The version of the configuration in force.", info.config_version),
        whole("raft_is_leader", "Whether the replica is the leader.", (raft.role == Role::Leader).into()),
        whole("raft_term", "The replica's term.", raft.term),
        whole("raft_voters", "Replicas that have a vote.", (raft.members.len() - raft.learners.len()) as u64),
        whole("raft_applied_index", "The last entry that the replica has applied.", status.applied_index),
        whole("raft_first_index", "The first entry in the replica's log.", log.first_index),
        whole("raft_last_index", "The last entry in the replica's log.", log.last_index),
        whole("raft_snapshot_index", "The last entry in the replica's snapshot.", log.snapshot_index.unwrap_or(0)),
        gauges("raft_leader_silence_seconds", "The time since the replica heard from a leader with a quorum.", status.silence.map(|it| series(&[], it.as_secs_f64()))),
        gauges("raft_peer_lag_entries", "The leader's entries that a replica lacks.", by_peer(|peer| peer.lag as f64)),
        gauges("raft_peer_in_touch", "Whether a replica answers the leader.", by_peer(|peer| peer.is_in_touch.into())),
        counter("raft_leader_changes_total", "New leaders seen since the replica started.", door.history.leader_changes()),
        counter("raft_snapshots_installed_total", "Snapshots received since the replica started.", log.snapshots_installed),
        counter("log_lines_dropped_total", "Log lines dropped while standard error was stalled.", (door.setup.dropped_log_lines)()),
        counter("containers_granted_total", "Containers granted in the cluster's life.", totals.granted),
        counter("containers_started_total", "Containers started in the cluster's life.", totals.started),
        counter("containers_completed_total", "Containers whose node reported their end, in the cluster's life.", totals.completed),
    ];
    Box::new(families.into_iter().flatten())
}
