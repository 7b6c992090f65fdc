//! Replicas that start from an earlier copy of their own data directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use heddle_raft::{MemberStatus, Role, Tuning};

use crate::directory::contents;
use crate::membership::put_a_newcomer_in_the_lead;
use crate::support::{Cluster, Host, eventually};

type Files = BTreeMap<PathBuf, Vec<u8>>;

async fn back_up(host: &mut Host) -> Files {
    host.stop().await;
    let files = contents(&host.options.data_dir);
    host.start().await;
    files
}

/// Makes every file anew, as `cp` or `tar` does.
fn restore_files(host: &Host, files: &Files) {
    fs::remove_dir_all(&host.options.data_dir).unwrap();
    write(files);
}

/// Keeps the files' birth times, as a snapshot of a volume or of a machine does.
fn restore_volume(host: &Host, files: &Files) {
    fs::remove_dir_all(host.options.data_dir.join("log")).unwrap();
    write(files);
}

fn write(files: &Files) {
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn is_suspect(host: &Host) -> bool {
    host.options.data_dir.join("maybe-old-copy").exists()
}

/// Fails if the replica comes to lead within the time of several elections.
async fn outlast_elections(host: &Host) {
    let began = tokio::time::Instant::now();
    eventually("several election timeouts", async || {
        assert_ne!(host.raft().raft_status().borrow().role, Role::Leader);
        (began.elapsed() > host.options.tuning.election_max * 8).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_old_copy_elects_no_leader_that_lacks_what_it_acknowledged() {
    let mut cluster = Cluster::formed(3, Tuning::default()).await;
    let backup = back_up(&mut cluster.hosts[0]).await;
    cluster.hosts[1].stop().await;
    let written = cluster.write_many(5, 10).await;
    cluster.stop().await;

    // r0 and r1 are a quorum, but only r2 still has the writes.
    restore_files(&cluster.hosts[0], &backup);
    cluster.hosts[0].start().await;
    cluster.hosts[0].stop().await;
    cluster.hosts[0].start().await;
    cluster.hosts[1].start().await;
    assert!(is_suspect(&cluster.hosts[0]), "a restart must not clear the suspicion");
    tokio::join!(outlast_elections(&cluster.hosts[0]), outlast_elections(&cluster.hosts[1]));

    cluster.hosts[2].start().await;
    for host in &cluster.hosts {
        host.assert_holds(&written).await;
    }
    assert!(!is_suspect(&cluster.hosts[0]));
}

#[tokio::test]
async fn a_leader_exposes_a_restored_volume_and_counts_on_it_once_it_has_caught_up() {
    // Long timers, so that no election makes the leader forget what the follower had.
    let (election_min, election_max) = [700, 800].map(std::time::Duration::from_millis).into();
    let tuning = Tuning { election_min, election_max, ..Tuning::default() };
    let mut cluster = Cluster::formed(3, tuning).await;
    let (leader, restored) = (cluster.leader().await, cluster.follower().await);
    let backup = back_up(&mut cluster.hosts[restored]).await;
    let mut written = cluster.write_many(5, 10).await;
    let as_the_leader_sees_it =
        async |cluster: &Cluster, what, holds: fn(&MemberStatus) -> bool| {
            let status = || cluster.hosts[leader].raft().members().unwrap().remove(restored);
            eventually(what, async || holds(&status()).then_some(())).await;
        };
    as_the_leader_sees_it(&cluster, "no lag", |it| it.lag == 0).await;

    cluster.hosts[restored].stop().await;
    restore_volume(&cluster.hosts[restored], &backup);
    cluster.hosts[restored].start().await;
    eventually("suspicion", async || is_suspect(&cluster.hosts[restored]).then_some(())).await;
    assert_eq!(cluster.hosts[restored].raft().since_leader_contact(), None);

    cluster.hosts[restored].assert_holds(&written).await;
    as_the_leader_sees_it(&cluster, "health", |it| it.is_in_touch && it.lag == 0).await;
    cluster.hosts[3 - leader - restored].stop().await;
    written.push(cluster.write("with the restored replica's help").await);
    cluster.hosts[restored].assert_holds(&written).await;
}

#[tokio::test]
async fn an_old_copy_catches_up_with_a_leader_that_was_added_since() {
    let mut cluster = Cluster::formed(3, Tuning::default()).await;
    let backup = back_up(&mut cluster.hosts[0]).await;
    put_a_newcomer_in_the_lead(&mut cluster).await;
    let written = cluster.write_many(5, 10).await;

    cluster.hosts[0].stop().await;
    restore_files(&cluster.hosts[0], &backup);
    cluster.hosts[0].start().await;
    cluster.hosts[0].assert_holds(&written).await;
}

#[tokio::test]
async fn a_cluster_that_was_copied_whole_carries_on() {
    for size in [1, 3] {
        let mut cluster = Cluster::formed(size, Tuning::default()).await;
        let mut written = cluster.write_many(5, 10).await;
        cluster.stop().await;
        cluster.hosts.iter().for_each(|it| restore_files(it, &contents(&it.options.data_dir)));
        cluster.start().await;
        written.push(cluster.write("after the move").await);
        for host in &cluster.hosts {
            host.assert_holds(&written).await;
        }
    }
}
