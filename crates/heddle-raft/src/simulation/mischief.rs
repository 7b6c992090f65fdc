//! The faults. They pile up until they are repaired, so a quorum is often lost for a while.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::network::Weather;
use super::pause;
use super::world::World;
use crate::succession::give_up_lease;
use crate::types::DirectoryId;

pub(super) fn strike(world: &Arc<World>) {
    let ids = world.ids();
    let anyone = || *fastrand::choice(&ids).unwrap();
    let victim = world.leader().filter(|_| fastrand::bool()).map_or_else(anyone, |it| it.id);
    let others = || ids.iter().copied().filter(|id| *id != victim);
    let cut = |links: &mut dyn Iterator<Item = _>| world.weather.lock().cuts.extend(links);
    match fastrand::u8(..22) {
        0 | 1 => world.crash(victim),
        2 => {
            world.crash(victim);
            world.revive(victim);
        }
        3 => {
            ids.iter().for_each(|id| world.crash(*id));
            ids.iter().for_each(|id| world.revive(*id));
        }
        4 => world.hosts.lock()[&victim].process.iter().for_each(|process| process.freeze()),
        5 => world.hosts.lock()[&victim].disk.lock().is_slow = true,
        6 | 7 => cut(&mut others().flat_map(|other| [(victim, other), (other, victim)])),
        8 => cut(&mut others().map(|other| (victim, other))),
        9 => cut(&mut others().map(|other| (other, victim))),
        10 => cut(&mut ids.iter().map(|_| (anyone(), anyone()))),
        11 => world.weather.lock().loss_percent = fastrand::u8(..30),
        12 => world.weather.lock().late_percent = fastrand::u8(..30),
        13 | 14 => others().filter(|_| fastrand::u8(..4) > 0).for_each(|id| mislead(world, id)),
        _ => repair(world),
    }
}

/// Has a replica believe that its leader's process has ended, whether or not it has.
fn mislead(world: &World, id: DirectoryId) {
    let Some(replica) = world.replica(id) else { return };
    let (vote, leader) = replica.metrics(|metrics| (metrics.vote, metrics.current_leader));
    let Some(leader) = leader.filter(|leader| *leader != id) else { return };
    let consensus = replica.consensus.clone();
    replica.process.spawn(async move {
        give_up_lease(&consensus, vote, leader).await?;
        pause(0..100).await;
        consensus.trigger().elect(true).await
    });
}

fn repair(world: &Arc<World>) {
    *world.weather.lock() = Weather::default();
    world.hosts.lock().values().for_each(|host| host.disk.lock().is_slow = false);
    world.ids().into_iter().for_each(|id| world.revive(id));
}

pub(super) fn relent(world: &Arc<World>) {
    repair(world);
    world.is_calm.store(true, Ordering::Relaxed);
}
