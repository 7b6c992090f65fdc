//! Listing the containers that a cycle could preempt, node by node.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::intra_queue::IntraQueue;
use super::policy::VictimPolicy;
use super::search::Price;
use super::victim::{Order, Tier, Victim};
use crate::limits::Limits;
use crate::model::{Node, NodeKey};
use crate::{QueueIx, Resources, State};

/// What is worth listing.
#[derive(Default)]
pub(super) struct Exposed {
    /// The leaves that may lose containers to other queues.
    pub to_others: FxHashSet<QueueIx>,
    /// The leaves whose applications may lose containers to each other.
    pub within: FxHashSet<QueueIx>,
    pub borrowed: bool,
    /// Whether reservations may be keeping free room from those who are owed it.
    pub free_room: bool,
    /// The leaves in which a gang waits, for which free room must be held too.
    pub of_gangs: FxHashSet<QueueIx>,
}

impl Exposed {
    pub(super) fn is_nothing(&self) -> bool {
        self.to_others.is_empty() && self.within.is_empty() && !self.borrowed && !self.free_room
    }
}

/// A node with its candidates in order of choice.
pub(super) struct PreemptableNode<'s> {
    pub node: &'s Node,
    pub candidates: Vec<(Order, Victim<'s>)>,
    /// The room that is free, or will be once a preemption that is under way there has ended.
    pub free: Resources,
    /// No container can be given room here for less.
    pub floor: Price,
}

/// As many of a partition's nodes as one round can look at. Each list is in the order of its floors.
#[derive(Default)]
pub(super) struct Survey<'s> {
    between_queues: Vec<PreemptableNode<'s>>,
    within: FxHashMap<QueueIx, Vec<PreemptableNode<'s>>>,
    /// The first node that was left for another round.
    pub next: Option<NodeKey>,
    pub work: usize,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        limits: &Limits<'s>,
        mut keys: impl Iterator<Item = NodeKey>,
        exposed: &Exposed,
        most_work: u64,
    ) -> Self {
        let mut survey = Self::default();
        for node in keys.by_ref().filter_map(|key| limits.state.node(key)) {
            survey.list(limits, node, exposed);
            survey.work += 1 + node.containers.len();
            if survey.work as u64 >= most_work {
                break;
            }
        }
        survey.next = keys.next();
        for nodes in survey.within.values_mut().chain([&mut survey.between_queues]) {
            nodes.sort_by_key(|node| node.floor);
        }
        survey
    }

    fn list(&mut self, limits: &Limits<'s>, node: &'s Node, exposed: &Exposed) {
        let (state, reservation) = (limits.state, node.reservation.as_deref());
        let (mut between_queues, mut within) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let containers = node.containers.in_any_order().iter();
        let unwarned = containers.filter(|id| !node.has_doomed(id));
        for victim in unwarned.filter_map(|id| Victim::of(state, *id)) {
            let leaf = victim.owner.leaf;
            if victim.tier == Tier::Borrowed || exposed.to_others.contains(&leaf) {
                between_queues.push((victim.order(), victim));
            }
            if victim.tier != Tier::Master && exposed.within.contains(&leaf) {
                within.entry(leaf).or_default().push((IntraQueue.order(limits, &victim), victim));
            }
        }

        let (free, must_wait) = (free_in_the_end(state, node), is_being_cleared(node));
        let may_need_no_victim = free.memory_mb() > 0
            && (exposed.free_room || must_wait || !exposed.of_gangs.is_empty());
        let listing = |mut candidates: Vec<(Order, Victim<'s>)>| {
            candidates.sort_by_key(|(order, _)| *order);
            let first = candidates.first().filter(|_| !may_need_no_victim);
            let floor = Price::of(first.map(|(order, _)| *order), must_wait, true);
            PreemptableNode { node, candidates, free, floor }
        };
        if may_need_no_victim || !between_queues.is_empty() {
            self.between_queues.push(listing(between_queues));
        }
        if let Some(holder) = reservation.and_then(|held| state.live_app(held.app))
            && may_need_no_victim
            && exposed.within.contains(&holder.leaf)
        {
            within.entry(holder.leaf).or_default();
        }
        for leaf in exposed.of_gangs.intersection(&exposed.within).filter(|_| may_need_no_victim) {
            within.entry(*leaf).or_default();
        }
        for (leaf, candidates) in within {
            self.within.entry(leaf).or_default().push(listing(candidates));
        }
    }

    /// The nodes on which a policy may find victims for an ask of `leaf`.
    pub(super) fn nodes(&self, policy: &dyn VictimPolicy, leaf: QueueIx) -> &[PreemptableNode<'s>] {
        match policy.stays_in_leaf() {
            true => self.within.get(&leaf).map_or(&[], Vec::as_slice),
            false => &self.between_queues,
        }
    }

    pub(super) fn has_victims_within(&self, leaf: QueueIx) -> bool {
        self.within.contains_key(&leaf)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.between_queues.is_empty() && self.within.is_empty()
    }
}

/// Whether the node has containers that are about to be preempted.
pub(super) fn is_being_cleared(node: &Node) -> bool {
    node.reservation.as_deref().is_some_and(|reservation| !reservation.victims.is_empty())
}

fn free_in_the_end(state: &State, node: &Node) -> Resources {
    let Some(reservation) = node.reservation.as_deref().filter(|_| is_being_cleared(node)) else {
        return node.free();
    };
    let victims = reservation.victims.iter().filter_map(|id| state.container(*id));
    node.free() + victims.map(|victim| victim.size()).sum() - reservation.held()
}
