//! Choosing containers to preempt.
//!
//! Victims are chosen for one ask on one node, and only if they make room for it there. The node is
//! reserved for that ask in the same step, so the room cannot go back to the queue that lost it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::{Add, Sub};

use rustc_hash::{FxHashMap, FxHashSet};

use super::demand::{Demand, Waiter};
use super::fit::NodeIndex;
use super::round::Claim;
use crate::command::Step;
use crate::config::Preemption;
use crate::limits::{Mode, Tally};
use crate::model::{App, Ask, Container, Node, NodeKey};
use crate::{ContainerId, Fraction, Partition, Queue, QueueIx, Resources, State, bounds};

/// What is lost with a container, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Borrowed,
    Task,
    Master,
}

#[derive(Clone, Copy)]
struct Victim<'s> {
    id: ContainerId,
    owner: &'s App,
    container: &'s Container,
    tier: Tier,
}

/// A node on which no preemption is under way, with its candidates in order of choice.
struct Ground<'s> {
    node: &'s Node,
    candidates: Vec<Victim<'s>>,
}

/// One preemption cycle in one partition.
struct Cycle<'s> {
    state: &'s State,
    /// As it will be once every preemption decided so far has run its course.
    tally: Tally<'s>,
    /// For each leaf well over its guarantee, the share of the partition that it may still lose.
    allowance: FxHashMap<QueueIx, f64>,
    /// The same for the whole partition.
    budget: f64,
    under_way: bool,
    steps: Vec<Step>,
}

pub(super) fn preempt(
    state: &State,
    settings: &Preemption,
    demand: &Demand,
    index: &NodeIndex,
    partition: &Partition,
) -> Vec<Step> {
    let wants_it = |waiter: &&Waiter| waiter.wishes.values().any(|w| w.ask.label.names(partition));
    let mut waiters: Vec<_> = demand.waiters().filter(wants_it).collect();
    let Some(tally) = state.tally(partition).filter(|_| !waiters.is_empty()) else {
        return Vec::new();
    };
    let nodes = state.stored.nodes.values().map(Box::as_ref);
    let nodes: Vec<_> =
        nodes.filter(|node| node.is_active() && node.partition() == partition).collect();
    let mut cycle = Cycle::new(state, settings, tally, &nodes);
    let mut grounds: Vec<_> = nodes.into_iter().filter_map(|node| cycle.survey(node)).collect();

    waiters.sort_by_cached_key(|waiter| {
        let guaranteed = cycle.tally.entitlement(waiter.leaf).guaranteed;
        let used = cycle.tally.queue(waiter.leaf).used;
        let utilisation = state.settings().calculator.shares(used, guaranteed).dominant();
        (utilisation.to_bits(), waiter.leaf, waiter.rank, waiter.attempt)
    });
    let mut hopeless = FxHashSet::default();
    for app in waiters.iter().filter_map(|waiter| state.live_app(waiter.attempt.app)) {
        for (key, ask) in app.attempt.waiting().filter(|(_, ask)| ask.label.names(partition)) {
            let claim = Claim { app, key, size: ask.size };
            let is_plain = ask.places.is_empty() && !ask.strict && state.blacklist(app).is_empty();
            let class = (app.leaf, app.user(), ask.size);
            let needs_no_victim = is_plain
                && index.has_room_for(partition, state.settings().calculator.counted(ask.size))
                && cycle.tally.check_queue(app.leaf, ask.size).is_ok();
            if cycle.is_over() || needs_no_victim || hopeless.contains(&class) {
                continue;
            }
            if !cycle.make_way(claim, ask, &mut grounds) && is_plain {
                hopeless.insert(class);
            }
        }
    }
    cycle.steps
}

impl<'s> Cycle<'s> {
    fn new(state: &'s State, settings: &Preemption, mut tally: Tally<'s>, nodes: &[&Node]) -> Self {
        let mut under_way = false;
        for reservation in nodes.iter().filter_map(|node| node.reservation.as_ref()) {
            under_way |= !reservation.victims.is_empty();
            if reservation.victims.is_empty() {
                tally.discount(state, reservation);
            }
            for id in &reservation.victims {
                if let Some((owner, container)) = state.live_app(id.app()).zip(state.container(*id))
                {
                    tally.pencil(owner.leaf, owner.user(), |usage| usage.used -= container.size);
                }
            }
        }

        let tolerated = Fraction::ONE.plus(settings.ignored_over_capacity);
        let leaves = state.queues().iter().filter(|queue| queue.is_leaf);
        let allowance = leaves.filter_map(|leaf| {
            let (used, guaranteed) =
                (tally.queue(leaf.ix).used, tally.entitlement(leaf.ix).guaranteed);
            let is_over = !state.settings().calculator.fits(used, guaranteed.scaled(tolerated));
            let excess = tally.dominant_share(used - guaranteed);
            is_over.then(|| (leaf.ix, excess * settings.natural_termination_factor.to_f64()))
        });
        let allowance = allowance.collect();
        Self {
            state,
            tally,
            allowance,
            budget: settings.per_round.to_f64(),
            under_way,
            steps: Vec::new(),
        }
    }

    fn is_over(&self) -> bool {
        self.budget <= 0.0 || self.steps.len() >= bounds::STEPS_PER_ROUND
    }

    fn survey(&self, node: &'s Node) -> Option<Ground<'s>> {
        if node.reservation.as_ref().is_some_and(|reservation| !reservation.victims.is_empty()) {
            return None;
        }
        let candidates = node.containers.iter().filter_map(|&id| {
            let (owner, container) = self.state.live_app(id.app()).zip(self.state.container(id))?;
            let is_borrowed = owner.label_of(container)?.is_unlabelled()
                && self.state.labels().lends(node.partition());
            let tier = match (container.is_master(), is_borrowed) {
                (true, _) => Tier::Master,
                (false, true) => Tier::Borrowed,
                (false, false) => Tier::Task,
            };
            let is_exposed = self.state.queues()[owner.leaf].config.preemptable
                && (tier == Tier::Borrowed || self.allowance.contains_key(&owner.leaf));
            is_exposed.then_some(Victim { id, owner, container, tier })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(Victim::order);
        (!candidates.is_empty()).then_some(Ground { node, candidates })
    }

    /// Claims nodes for as much of the ask as it is entitled to. False if it got none.
    fn make_way(&mut self, claim: Claim<'s>, ask: &Ask, grounds: &mut Vec<Ground<'s>>) -> bool {
        let state = self.state;
        let has_victims = |key: NodeKey| {
            state
                .node(key)
                .and_then(|n| n.reservation.as_ref())
                .is_some_and(|r| !r.victims.is_empty())
        };
        let (backed, mut unbacked): (Vec<_>, Vec<_>) = state
            .reservations_of(claim.app.id, claim.key)
            .partition(|(node, _)| has_victims(*node));
        let claimed_elsewhere = backed.iter().any(|(key, _)| {
            state.node(*key).is_some_and(|n| *n.partition() != self.tally.partition)
        });
        if claimed_elsewhere
            || !state.queues()[claim.app.leaf].config.access.allows(&self.tally.partition)
        {
            return true;
        }
        let mut ask = ask.clone();
        ask.count = ask.count.saturating_sub(backed.iter().map(|(_, count)| count).sum());
        let mut got_any = ask.count == 0;
        let blacklist = state.blacklist(claim.app);

        for tier in [Tier::Borrowed, Tier::Task, Tier::Master] {
            // Tasks on a node that is being cleared may yet spare an AM.
            if tier == Tier::Master && self.under_way {
                break;
            }
            grounds.sort_by_key(|ground| ground.candidates.first().map(Victim::order));
            grounds.retain(|ground| {
                let node = ground.node;
                let (mut count, mut victims, mut free) = (0, BTreeSet::new(), node.free());
                while !self.is_over()
                    && let Some(level) =
                        ask.level(node).filter(|_| ask.count > 0 && !node.is_in(blacklist))
                    && let Some(chosen) = self.choose(claim, ground, tier, &victims, free)
                {
                    free =
                        free + chosen.iter().map(|victim| victim.container.size).sum() - claim.size;
                    victims.extend(chosen.iter().map(|victim| victim.id));
                    self.commit(claim, &chosen);
                    ask.take(node, level);
                    count += 1;
                }
                if count == 0 {
                    return true;
                }
                // Reservations without victims give way: the ask's own, and any other on this node.
                let displaced = unbacked.drain(..).map(|(node, _)| node).chain([node.key]);
                self.steps.extend(displaced.map(|node| Step::Unreserve { node, count: u32::MAX }));
                self.steps.push(Step::Reserve { placement: claim.on(node), count, victims });
                (got_any, self.under_way) = (true, true);
                false
            });
        }
        got_any
    }

    /// The victims, up to `tier`, that make way for one more container on a node. They are left
    /// pencilled out of the tally.
    fn choose(
        &mut self,
        claim: Claim<'s>,
        ground: &Ground<'s>,
        tier: Tier,
        already: &BTreeSet<ContainerId>,
        mut free: Resources,
    ) -> Option<Vec<Victim<'s>>> {
        let (leaf, user) = (claim.app.leaf, claim.app.user());
        let base_limit = self.tally.base_user_limit(leaf, Mode::Own);
        self.tally.check_user(leaf, user, base_limit).ok()?;
        // Room that is free already is for the ordinary pass to give, unless victims made it.
        if already.is_empty() && self.lack(claim, free).is_zero() {
            return None;
        }

        let mut chosen = Vec::new();
        for victim in
            ground.candidates.iter().filter(|v| v.tier <= tier && !already.contains(&v.id))
        {
            if self.may_take(claim, victim, self.lack(claim, free)) {
                self.pencil(victim, Resources::sub);
                free += victim.container.size;
                chosen.push(*victim);
            }
        }
        let made_way = self.lack(claim, free).is_zero();
        // Spare whatever the later choices have made needless, or all of them if they fall short.
        for i in (0..chosen.len()).rev() {
            let victim = chosen[i];
            self.pencil(&victim, Resources::add);
            if !made_way || self.lack(claim, free - victim.container.size).is_zero() {
                free -= chosen.remove(i).container.size;
            } else {
                self.pencil(&victim, Resources::sub);
            }
        }
        made_way.then_some(chosen)
    }

    fn commit(&mut self, claim: Claim<'_>, victims: &[Victim<'_>]) {
        for victim in victims {
            let share = self.tally.dominant_share(victim.container.size);
            self.budget -= share;
            self.allowance.entry(victim.owner.leaf).and_modify(|left| *left -= share);
        }
        self.tally.pencil(claim.app.leaf, claim.app.user(), |usage| usage.used += claim.size);
    }

    fn pencil(&mut self, victim: &Victim<'_>, operation: fn(Resources, Resources) -> Resources) {
        let (owner, size) = (victim.owner, victim.container.size);
        self.tally
            .pencil(owner.leaf, owner.user(), |usage| usage.used = operation(usage.used, size));
    }

    /// What one more container still lacks, on the node or under its queues' maximums.
    fn lack(&self, claim: Claim<'_>, free: Resources) -> Resources {
        let on_node = self.state.settings().calculator.counted(claim.size) - free;
        on_node.most(self.tally.beyond_maximum(self.state, claim.app.leaf, claim.size))
    }

    /// A borrowed container yields to any labelled ask. Any other yields only if, below their common
    /// ancestor, the claimant's queues stay within their guarantees and the victim's are over theirs
    /// in a resource that is lacking.
    fn may_take(&self, claim: Claim<'_>, victim: &Victim<'_>, lack: Resources) -> bool {
        let useful = lack.least(victim.container.size);
        if useful.is_zero() || victim.owner.id == claim.app.id {
            return false;
        }
        if victim.tier == Tier::Borrowed {
            return true;
        }
        let tree = self.state.queues();
        let apart_from = |other: QueueIx| {
            move |queue: &&Queue| tree.lineage(other).all(|shared| shared.ix != queue.ix)
        };
        let (ours, theirs) = (claim.app.leaf, victim.owner.leaf);
        let figures = |queue: &Queue| {
            (self.tally.queue(queue.ix).used, self.tally.entitlement(queue.ix).guaranteed)
        };
        let calculator = self.state.settings().calculator;
        ours != theirs
            && self.allowance.get(&theirs).is_some_and(|left| *left > 0.0)
            && (tree.lineage(ours).take_while(apart_from(theirs)).map(figures))
                .all(|(used, guaranteed)| calculator.fits(claim.size, guaranteed - used))
            && (tree.lineage(theirs).take_while(apart_from(ours)).map(figures))
                .all(|(used, guaranteed)| !useful.least(used - guaranteed).is_zero())
    }
}

impl Victim<'_> {
    /// The least important application first, then its least urgent and newest container.
    fn order(&self) -> impl Ord + use<> {
        let Self { id, owner, container, tier } = *self;
        (tier, owner.priority, Reverse((owner.id, container.key.priority, id)))
    }
}
