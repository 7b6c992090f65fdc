//! Gangs among the other events, and what must hold of the steps that serve them.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::command::Group;
use heddle_core::model::{AskKey, Gang, GangMembers};
use heddle_core::{Refusal, Resources, State};

use super::events::World;
use super::inspector::Verdict;

/// Counts of the groups that were judged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Groups {
    pub started: usize,
    pub held: usize,
    pub preempting: usize,
}

impl World {
    pub(super) fn happen_among_gangs(&mut self) -> &'static str {
        if !self.one_in(7) {
            return self.happen();
        }
        let _refused = self.ask_for_a_gang();
        "ask for a gang"
    }

    pub(super) fn ask_for_a_gang(&mut self) -> Result<(), Refusal> {
        let (app, count) = (self.app()?, self.random.u32(1..7));
        let key = AskKey { priority: self.random.i32(1..=3), request_id: 0 };
        let mut ask = self.want(count, 4);
        let members = if self.one_in(3) { GangMembers::Joint } else { GangMembers::ThisAsk };
        *ask.gang = Some(Gang { members, same_rack: self.one_in(4) });
        self.cluster.allocate(app, |call| call.asks.push((key, ask)))
    }
}

/// Judges a group by the states before and after it.
pub(super) fn judge_group(
    before: &State,
    after: &State,
    group: &Group,
    seen: &mut Groups,
) -> Verdict {
    for hold in &group.reserve {
        let held = after.node(hold.placement.node).and_then(|node| node.reservation.as_deref());
        require!(held.is_some_and(|it| it.app == hold.placement.attempt.app), "was void");
    }
    seen.held += usize::from(!group.reserve.is_empty());
    seen.preempting += usize::from(group.reserve.iter().any(|hold| !hold.victims.is_empty()));
    let Some(first) = group.place.first() else { return Ok(()) };
    seen.started += 1;

    let [was, is] = [before, after].map(|state| state.live_app(first.attempt.app).unwrap());
    require!(is.containers.len() == was.containers.len() + group.place.len(), "was void");
    let gang = was.attempt.asks[&first.key].gang.ok_or("serves no gang")?;
    let placed = BTreeSet::from_iter(group.place.iter().map(|placement| placement.key));
    for (key, ask) in is.attempt.waiting() {
        let is_joint = |it: Gang| it.members == GangMembers::Joint;
        let is_member = placed.contains(&key) || (is_joint(gang) && ask.gang.is_some_and(is_joint));
        require!(!is_member, "leaves part of the gang waiting");
    }

    let nodes = || group.place.iter().map(|placement| after.node(placement.node).unwrap());
    let racks = BTreeSet::from_iter(nodes().map(|node| &node.spec.rack));
    let shares_rack = placed.iter().any(|key| was.attempt.asks[key].gang.unwrap().same_rack);
    require!(racks.len() == 1 || !shares_rack, "spreads over {racks:?}");

    let (calculator, mut own) = (after.settings().calculator, BTreeMap::<_, Resources>::new());
    for (placement, node) in group.place.iter().zip(nodes()) {
        require!(calculator.fits(node.used, node.total), "overfills {}", node.id());
        if was.attempt.asks[&placement.key].label.names(node.partition()) {
            *own.entry(node.partition()).or_default() += placement.size;
        }
    }
    for (partition, taken) in own {
        for queue in after.queues().lineage(after.queues().at(&is.queue).unwrap().ix) {
            let maximum = after.queue_figures(queue.ix, partition).entitlement.maximum;
            let others = super::inspector::running(after, queue, partition) - taken;
            require!(
                calculator.fits(taken, maximum - others),
                "takes {} past its maximum",
                queue.path
            );
        }
    }
    Ok(())
}
