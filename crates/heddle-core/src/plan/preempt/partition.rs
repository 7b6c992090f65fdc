//! One round's part of a preemption cycle in one partition.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Indexes;
use super::allowance::Allowances;
use super::beginning::has_yet_to_begin;
use super::forecast::Forecast;
use super::policy::POLICIES;
use super::scan::Scan;
use super::search::{Choices, Clearing, PlainReservations, Price, Search, Way};
use super::survey::{Exposed, Survey, is_being_cleared};
use super::trial::Trial;
use super::victim::Victim;
use crate::command::Step;
use crate::config::Preemption;
use crate::filter::NodeFilter;
use crate::model::{Ask, AskKey, NodeKey};
use crate::plan::budget::Budget;
use crate::plan::node_index::NodeIndex;
use crate::plan::pending::PendingApp;
use crate::plan::round::AskRef;
use crate::{AppId, Partition, Resources, State, bounds};

pub(super) struct PartitionCycle<'s> {
    pub state: &'s State,
    index: &'s NodeIndex,
    pub budget: &'s Budget,
    pub plain: PlainReservations<'s>,
    pub survey: Survey<'s>,
    /// Whether the survey has only some of the partition's nodes.
    pub is_partial: bool,
    pub choices: Choices<'s>,
    pub steps: Vec<Step>,
    now: u64,
    /// The applications whose gangs have been tried.
    gangs: FxHashSet<AppId>,
}

impl<'s> PartitionCycle<'s> {
    /// `left` is what the cycle's earlier rounds have left of its allowances here.
    pub(super) fn new(
        state: &'s State,
        settings: &Preemption,
        indexes: Indexes<'s>,
        partition: &Partition,
        (scan, left): (&Scan, Option<Allowances>),
        budget: &'s Budget,
    ) -> Option<Self> {
        let present = state.limits(partition)?;
        let mut forecast = Forecast::new(present.clone());
        let (mut holders, mut warned, mut running) = (BTreeMap::new(), FxHashMap::default(), None);
        let mut setup = 2 * present.committed.queues_in_use().count();

        // The forecast counts neither the victims of reservations, nor reservations without victims.
        if let Some(reserved) = indexes.reserved.get(partition) {
            let plain = reserved.by_app().filter(|(_, held)| !held.without_victims.is_zero());
            for (app, held) in plain.filter_map(|(id, held)| Some((state.live_app(id)?, held))) {
                forecast.remove(app, held.without_victims);
                if state.queues()[app.leaf].config.preemptable {
                    holders.insert(app.leaf, app);
                }
            }
            if reserved.preempting().next().is_some() {
                let running = running.insert(forecast.clone());
                for (id, held) in reserved.by_app() {
                    state.live_app(id).inspect(|app| running.remove(app, held.with_victims));
                }
            }
            let reservations =
                reserved.preempting().filter_map(|n| state.node(n)?.reservation.as_deref());
            let victims = reservations.flat_map(|reservation| &reservation.victims);
            for victim in victims.filter_map(|id| Victim::of(state, *id)) {
                forecast.remove(victim.owner, victim.size());
                *warned.entry(victim.owner.leaf).or_default() += victim.size();
                setup += 2;
            }
            setup += reserved.by_app().len();
        }

        let allowances =
            left.unwrap_or_else(|| Allowances::new(settings, &forecast.limits, &warned));
        let mut cycle = Self {
            state,
            index: indexes.nodes,
            budget,
            plain: PlainReservations { present, holders },
            survey: Survey::default(),
            is_partial: false,
            choices: Choices::new(forecast, allowances, running),
            steps: Vec::new(),
            now: indexes.now,
            gangs: FxHashSet::default(),
        };
        for key in indexes.reserved.get(partition).into_iter().flat_map(|it| it.preempting()) {
            setup += cycle.foresee_tags(key).unwrap_or(0);
        }
        let mut exposed = cycle.exposed(&mut setup);
        let gangs =
            indexes.demand.gangs_from(None).filter(|it| indexes.demand.asks_in(it.1, partition));
        exposed.of_gangs = gangs.filter_map(|(_, app)| Some(state.live_app(app)?.leaf)).collect();
        if !exposed.is_nothing() && !cycle.choices.allowances.is_spent() {
            let keys = indexes.nodes.keys_in(partition, scan.first_node);
            cycle.survey = Survey::take(&cycle.plain.present, keys, &exposed, budget.limit());
        }
        cycle.survey.work += setup;
        cycle.is_partial = scan.first_node.is_some() || cycle.survey.next.is_some();
        Some(cycle)
    }

    /// Counts the tags of the containers for which a node is being cleared. Returns the work that
    /// this took, if they have any.
    fn foresee_tags(&mut self, key: NodeKey) -> Option<usize> {
        let node = self.state.node(key)?;
        let reservation = node.reservation.as_deref()?;
        let tags = AskRef::of(self.state, reservation.app, reservation.key)?.committed.tags()?;
        (0..reservation.count).for_each(|_| self.choices.tags.add(reservation.app, tags, node));
        Some(reservation.count as usize * tags.len())
    }

    /// The containers that some policy could take. Mostly there are none, and nothing is surveyed.
    fn exposed(&mut self, work: &mut usize) -> Exposed {
        let (state, Choices { forecast, allowances, .. }) = (self.state, &mut self.choices);
        let mut exposed = Exposed {
            borrowed: state.labels().lends(&forecast.limits.partition),
            free_room: !self.plain.holders.is_empty(),
            ..Exposed::default()
        };
        let mut is_any_beginning = false;
        for leaf in state.accounting().asking_leaves() {
            let limits = &forecast.limits;
            is_any_beginning |= has_yet_to_begin(limits, leaf, limits.queue(leaf).used);
            *work += 1;
            if allowances.may_rebalance(leaf) {
                exposed.within.extend(forecast.may_be_unbalanced(leaf).then_some(leaf));
                *work += 3 * state.accounting().leaf_users(leaf).len();
            }
        }
        let limits = &forecast.limits;
        let is_over = |leaf| {
            let (used, guaranteed) = (limits.queue(leaf).used, limits.entitlement(leaf).guaranteed);
            !state.settings().calculator.fits(used, guaranteed)
        };
        let leaves = limits.committed.queues_in_use().filter(|it| state.queues()[*it].is_leaf);
        exposed.to_others = leaves
            .filter(|&leaf| {
                allowances.may_reclaim_from(leaf) || (is_any_beginning && is_over(leaf))
            })
            .collect();
        exposed
    }

    /// Makes way for the asks that have this partition as their `choice`th, the neediest queue's
    /// first. `provided_for` has the choice at which each ask was. False if another round must go
    /// on from `scan`.
    pub(super) fn serve(
        &mut self,
        mut apps: Vec<&PendingApp>,
        choice: usize,
        scan: &mut Scan,
        provided_for: &mut FxHashMap<(AppId, AskKey), usize>,
    ) -> bool {
        let (calculator, limits) =
            (self.state.settings().calculator, &self.choices.forecast.limits);
        apps.sort_by_cached_key(|app| {
            let guaranteed = limits.entitlement(app.leaf).guaranteed;
            let utilisation = calculator.dominant_share(limits.queue(app.leaf).used, guaranteed);
            (utilisation.to_bits(), app.leaf, app.rank, app.attempt)
        });
        let last = scan.last_ask.take();
        let asks = apps.iter().enumerate().skip(last.map_or(0, |(place, _)| place));
        let asks = asks.flat_map(|(place, app)| {
            let start = last.filter(|(at, _)| *at == place).map_or(Unbounded, |(_, k)| Excluded(k));
            app.asks
                .range((start, Unbounded))
                .map(move |(key, pending)| (place, app, *key, pending))
        });
        let mut asks = asks.peekable();
        while let Some((place, app, key, pending)) = asks.next() {
            let id = (app.attempt.app, key);
            if pending.label.partitions().get(choice) == Some(self.partition())
                && provided_for.get(&id).is_none_or(|at| *at == choice)
                && let Some(ask) = AskRef::of(self.state, app.attempt.app, key)
                && self.provide_for_any(app, ask, scan)
            {
                provided_for.insert(id, choice);
            }
            self.budget.spend(1);
            if self.budget.is_spent() && asks.peek().is_some() {
                scan.last_ask = Some((place, key));
                break;
            }
        }
        // The setup is charged last, or it could leave the budget for only one ask in each round.
        self.budget.spend(take(&mut self.survey.work) + apps.len());
        scan.last_ask.is_none() && (!self.is_partial || scan.leave_part(self.survey.next))
    }

    pub(super) fn partition(&self) -> &Partition {
        &self.plain.present.partition
    }

    /// A gang is provided for as a whole, at the first of its asks that names the partition.
    fn provide_for_any(&mut self, app: &PendingApp, ask: AskRef<'s>, scan: &mut Scan) -> bool {
        if ask.app.gang_of(ask.committed).is_none() {
            return self.provide_for(ask, scan);
        }
        app.gang.as_ref().is_some_and(|gang| {
            gang.waiting.has(ask.key)
                && gang.wait.may_warn(self.now)
                && self.may_preempt_for(ask)
                && self.gangs.insert(ask.app.id)
                && self.provide_for_gang(ask.app, &gang.waiting)
        })
    }

    /// True if the ask needs no victims here, or now has some.
    fn provide_for(&mut self, ask: AskRef<'s>, scan: &mut Scan) -> bool {
        let (state, app) = (self.state, ask.app);
        if scan.is_hopeless(ask) {
            self.note_bid(scan, ask, None);
            return false;
        }
        self.budget.spend(4 + app.reserved.get(&ask.key).map_or(0, |held| held.nodes.len()));
        if !self.may_preempt_for(ask) {
            return false;
        }
        let partition = self.partition().clone();
        let filter = NodeFilter::new(state, app, ask.committed, &partition);
        if filter.takes_any_node() && self.has_room_for(ask) {
            return true;
        }

        let (backed, unbacked): (Vec<_>, Vec<_>) = state
            .reservations_of(app.id, ask.key)
            .partition(|(node, _)| state.node(*node).is_some_and(is_being_cleared));
        let (mut policy, mut way) = (0, Way::default());
        if !self.survey.is_empty() && self.steps.len() < bounds::STEPS_PER_ROUND {
            self.budget.spend(ask.committed.places.len() / 4);
            let mut unmet = ask.committed.clone();
            unmet.count = unmet.count.saturating_sub(backed.iter().map(|(_, count)| count).sum());
            (policy, way) = self.find_way(ask, filter, &mut unmet, scan);
        }
        self.note_bid(scan, ask, way.declined.map(|price| (policy, price)));
        let is_provided_for = way.is_found() || !backed.is_empty();
        if filter.takes_any_node() && !is_provided_for && way.declined.is_none() {
            scan.give_up(ask);
        }
        self.reserve(ask, way, unbacked.into_iter().map(|(node, _)| node));
        is_provided_for
    }

    fn note_bid(&self, scan: &mut Scan, ask: AskRef<'_>, cheapest: Option<(usize, Price)>) {
        if self.is_partial {
            scan.note(ask, cheapest);
        }
    }

    fn may_preempt_for(&self, ask: AskRef<'_>) -> bool {
        let (state, partition) = (self.state, self.partition());
        let reserved = state.reservations_of(ask.app.id, ask.key);
        let mut nodes = reserved.filter_map(|(node, _)| state.node(node));
        !nodes.any(|node| is_being_cleared(node) && node.partition() != partition)
            && state.queues()[ask.app.leaf].config.access.allows(partition)
            && self.choices.forecast.limits.check_fallback(ask.app).is_ok()
    }

    /// Whether the ordinary pass can place an ask that takes any node.
    fn has_room_for(&mut self, ask: AskRef<'s>) -> bool {
        let need = self.state.settings().calculator.counted(ask.size);
        let has_room = self.index.has_room_for(self.partition(), need, self.budget)
            && self.plain.present.check_queue(ask.app.leaf, ask.size).is_ok();
        // Only preemption inside the queue can help a user who is over the limit.
        if !has_room || !self.survey.has_victims_within(ask.app.leaf) {
            return has_room;
        }
        let claim = self.choices.forecast.claim(ask, 1);
        !Trial::new(&self.choices.forecast, claim, Resources::ZERO).is_over_user_limit()
    }

    /// Makes way for as much of `unmet` as the first policy that has victims for it allows. Returns
    /// that policy's position too.
    fn find_way(
        &mut self,
        ask: AskRef<'s>,
        filter: NodeFilter<'_>,
        unmet: &mut Ask,
        scan: &Scan,
    ) -> (usize, Way<'s>) {
        for (position, policy) in POLICIES.into_iter().enumerate() {
            let nodes = self.survey.nodes(policy, ask.app.leaf);
            if nodes.is_empty() {
                continue;
            }
            let (plain, choices, budget) = (&self.plain, &mut self.choices, self.budget);
            let search = Search { ask, filter, policy, nodes, plain, choices, budget, gang: None };
            let is_whole = !self.is_partial;
            let way = search.extend(Way::default(), unmet, |price| {
                is_whole || scan.is_cheapest(ask, position, price)
            });
            if way.is_found() || way.declined.is_some() {
                return (position, way);
            }
        }
        Default::default()
    }

    /// Reserves a way's nodes. Reservations without victims give way: the ask's own, which are
    /// `unbacked`, and any other on those nodes.
    fn reserve(
        &mut self,
        ask: AskRef<'_>,
        way: Way<'_>,
        mut unbacked: impl Iterator<Item = NodeKey>,
    ) {
        for Clearing { node, count, victims, .. } in way.clearings.into_values() {
            let displaced = unbacked.by_ref().chain(node.reservation.as_deref().map(|_| node.key));
            self.steps.extend(displaced.map(|node| Step::Unreserve { node, count: u32::MAX }));
            self.steps.push(Step::Reserve { placement: ask.on(node), count, victims });
        }
    }
}
