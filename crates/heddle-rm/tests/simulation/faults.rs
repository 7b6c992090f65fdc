//! The faults. They pile up until they are repaired, so a quorum is often lost for a while.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_raft::runtime::spawn;
use heddle_raft::simulation::{LinkFaults, pause};

use crate::cluster::Cluster;

const DAY_MS: i64 = 86_400_000;

/// Causes one fault, more often than not to the leader, or else repairs them all.
pub(crate) fn inject(cluster: &Arc<Cluster>) {
    let names = cluster.names();
    let anyone = || fastrand::choice(&names).unwrap().clone();
    let leader = cluster.leader().filter(|_| fastrand::bool());
    let victim = &leader.map_or_else(anyone, |leader| leader.status().id);
    let others = || names.iter().filter(|name| *name != victim).cloned();
    let outgoing = || others().map(|other| (victim.clone(), other));
    let incoming = || others().map(|other| (other, victim.clone()));
    let links = || cluster.network.faults.lock();
    let fault = fastrand::u8(..27);
    tracing::info!("fault {fault}, with {victim} as its victim");
    match fault {
        0 => cluster.crash(victim),
        1 => {
            cluster.crash(victim);
            links().powered_off.insert(victim.clone());
        }
        2 | 3 => {
            cluster.crash(victim);
            cluster.revive(victim);
        }
        4 => cluster.cut_power(),
        5 => cluster.hosts.lock()[victim].process.iter().for_each(|process| process.freeze()),
        6 => cluster.hosts.lock()[victim].disk.set_slow(true),
        7 | 8 => links().cuts.extend(outgoing().chain(incoming())),
        9 => links().cuts.extend(outgoing()),
        10 => links().cuts.extend(incoming()),
        11 => links().cuts.extend(names.iter().map(|_| (anyone(), anyone()))),
        12 => links().loss_percent = fastrand::u8(..30),
        13 => links().late_percent = fastrand::u8(..30),
        14 | 15 => {
            for other in others().filter(|_| fastrand::u8(..4) > 0) {
                spawn(feign_death(cluster.clone(), victim.clone(), other));
            }
        }
        16..=18 => step_clock(cluster, victim),
        _ => repair(cluster),
    }
}

/// Has one replica believe that another's process has ended: it falls silent for a moment, and its
/// port seems closed.
async fn feign_death(cluster: Arc<Cluster>, living: String, misled: String) {
    let (faults, link) = (&cluster.network.faults, (living.clone(), misled.clone()));
    faults.lock().rejections.insert((misled, living));
    if faults.lock().cuts.insert(link.clone()) {
        pause(80..200).await;
        faults.lock().cuts.remove(&link);
    }
}

/// No repair puts a clock right: only another step can.
fn step_clock(cluster: &Cluster, name: &str) {
    let reach_ms = *fastrand::choice(&[0, 10_000, 10_000, DAY_MS, 400 * DAY_MS]).unwrap();
    cluster.hosts.lock()[name].clock.set_error_ms(fastrand::i64(-reach_ms..=reach_ms));
    cluster.referee.lock().tally.clock_steps += 1;
}

fn repair(cluster: &Arc<Cluster>) {
    *cluster.network.faults.lock() = LinkFaults::default();
    cluster.hosts.lock().values().for_each(|host| host.disk.set_slow(false));
    cluster.names().iter().for_each(|name| cluster.revive(name));
}

pub(crate) fn end(cluster: &Arc<Cluster>) {
    repair(cluster);
    cluster.faults_have_ended.store(true, Ordering::Relaxed);
}
