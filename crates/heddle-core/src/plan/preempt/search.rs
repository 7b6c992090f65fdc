//! Finding the nodes on which an ask's containers cost least, one container at a time.
//!
//! A node has one reservation, so one that is being cleared cannot be cleared again until that is
//! over. If such a node has the cheapest victims, the container waits for them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::{FxHashMap, FxHashSet};

use super::allowance::Allowances;
use super::forecast::{Claim, Forecast};
use super::policy::VictimPolicy;
use super::survey::{PreemptableNode, is_being_cleared};
use super::trial::Trial;
use super::victim::{Loss, Order, Standing, Tier, Victim};
use crate::constraints::TagCounts;
use crate::filter::NodeFilter;
use crate::limits::Limits;
use crate::model::{App, Ask, Locality, Node, NodeKey};
use crate::plan::budget::Budget;
use crate::plan::round::AskRef;
use crate::{ContainerId, Name, QueueIx, Resources, bounds};

/// What room for one container costs on a node, judged by its dearest victim. Lower is cheaper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Price {
    /// `None` if no container is lost.
    pub loss: Option<Loss>,
    pub must_wait: bool,
    standing: Option<Standing>,
    /// Whether the ask would have to reserve one more node.
    opens_node: bool,
    id: Option<Reverse<ContainerId>>,
}

impl Price {
    pub(super) fn of(dearest: Option<Order>, must_wait: bool, opens_node: bool) -> Self {
        Self {
            loss: dearest.map(|order| order.loss),
            must_wait,
            standing: dearest.map(|order| order.standing),
            opens_node,
            id: dearest.map(|order| order.id),
        }
    }

    fn takes_a_master(&self) -> bool {
        self.loss.is_some_and(|loss| loss.tier == Tier::Master)
    }
}

/// All that a search changes. To undo searches, put back a copy from before them and drop their
/// [`Way`]s.
#[derive(Clone)]
pub(super) struct Choices<'s> {
    pub forecast: Forecast<'s>,
    /// The containers alone, by which victims are judged when their warning runs out. `None` if no
    /// preemption was under way, so that the forecast started from just those.
    running: Option<Forecast<'s>>,
    pub allowances: Allowances,
    /// Whether any container of the partition has been warned, or is about to be.
    pub under_way: bool,
    /// The allocation tags of the containers for which way is being made.
    pub tags: TagCounts,
    /// The room that will be left on each node that this round has given out.
    free: FxHashMap<NodeKey, Resources>,
    /// The containers that this round has chosen, or has an ask waiting for.
    taken: FxHashSet<ContainerId>,
}

impl<'s> Choices<'s> {
    pub(super) fn new(
        forecast: Forecast<'s>,
        allowances: Allowances,
        running: Option<Forecast<'s>>,
    ) -> Self {
        let (tags, free, taken) = Default::default();
        Self { forecast, under_way: running.is_some(), running, allowances, tags, free, taken }
    }
}

/// The containers of an ask that one node will hold, and the victims that make way for them.
pub(super) struct Clearing<'s> {
    /// The first ask to be given the node. Those of the same gang that follow it are not counted.
    pub ask: AskRef<'s>,
    pub node: &'s Node,
    pub count: u32,
    pub victims: BTreeSet<ContainerId>,
}

/// What a search found.
#[derive(Default)]
pub(super) struct Way<'s> {
    pub clearings: BTreeMap<NodeKey, Clearing<'s>>,
    /// How many more containers wait for nodes that are being cleared.
    pub waiting: u32,
    /// The price of the next container, if the search ended because the caller declined that.
    pub declined: Option<Price>,
}

impl Way<'_> {
    pub(super) fn is_found(&self) -> bool {
        !self.clearings.is_empty() || self.waiting > 0
    }
}

/// The reservations that have no victims, which the forecast leaves out.
pub(super) struct PlainReservations<'s> {
    /// The limits as the ordinary pass sees them.
    pub present: Limits<'s>,
    /// One holder from each leaf that is not spared.
    pub holders: BTreeMap<QueueIx, &'s App>,
}

/// One policy's search for one ask.
pub(super) struct Search<'a, 's> {
    pub ask: AskRef<'s>,
    pub filter: NodeFilter<'a>,
    pub policy: &'a dyn VictimPolicy,
    pub nodes: &'a [PreemptableNode<'s>],
    pub plain: &'a PlainReservations<'s>,
    pub choices: &'a mut Choices<'s>,
    pub budget: &'a Budget,
    pub gang: Option<ForGang<'a>>,
}

/// Marks a search for a gang, which must hold the nodes with free room too, and can wait for none.
#[derive(Clone, Copy)]
pub(super) struct ForGang<'a> {
    pub rack: Option<&'a Name>,
}

/// The terms on which one node has room for one more container.
struct Quote<'s> {
    price: Price,
    victims: Vec<Victim<'s>>,
    /// The room on the node before the victims'.
    free: Resources,
    locality: Locality,
}

/// Positions in [`Search::nodes`], each with the least that its node could cost.
struct Bidders {
    /// The first node that has not been looked at.
    unseen: usize,
    seen: BinaryHeap<Reverse<(Price, usize)>>,
}

impl<'s> Search<'_, 's> {
    /// Makes way for as much of `unmet` as the policy, the allowances and `accepts` let it.
    /// The search adds to `way`.
    pub(super) fn extend(
        mut self,
        mut way: Way<'s>,
        unmet: &mut Ask,
        accepts: impl Fn(&Price) -> bool,
    ) -> Way<'s> {
        let mut takes_masters = false;
        if self.choices.allowances.is_spent() {
            return way;
        }
        let mut bidders = Bidders { unseen: 0, seen: BinaryHeap::new() };
        while unmet.count > 0
            && way.clearings.len() < bounds::STEPS_PER_ROUND
            && let Some(claim) = self.claim()
            && let Some((position, quote)) = self.cheapest(&mut bidders, claim, unmet, &way)
        {
            if !self.would_be_confirmed(&quote) {
                continue;
            }
            // What is under way may yet spare an AM, whose tasks would be lost with it.
            if quote.price.takes_a_master() && self.choices.under_way && !takes_masters {
                break;
            }
            if !accepts(&quote.price) {
                way.declined = Some(quote.price);
                break;
            }
            takes_masters |= quote.price.takes_a_master();
            let node = self.nodes[position].node;
            unmet.take(node, quote.locality);
            self.accept(node, quote, &mut way);
            // Once nothing more may be taken, only the room that these victims leave over is left.
            if self.choices.allowances.is_spent() {
                bidders = Bidders { unseen: self.nodes.len(), seen: BinaryHeap::new() };
            }
            bidders.seen.push(Reverse((Price::default(), position)));
        }
        way
    }

    fn claim(&mut self) -> Option<Claim<'s>> {
        self.budget.spend(4);
        let forecast = &mut self.choices.forecast;
        let claim = forecast.claim(self.ask, 1);
        self.policy.has_claim(&Trial::new(forecast, claim, Resources::ZERO)).then_some(claim)
    }

    /// Whether a node's first victims must yield even if no other preemption takes place. Otherwise
    /// two could each rest on the other, and be announced and withdrawn in turn for ever.
    fn would_be_confirmed(&mut self, Quote { price, victims, free, .. }: &Quote<'s>) -> bool {
        let is_first = price.opens_node && !price.must_wait && !victims.is_empty();
        let Some(running) = self.choices.running.as_mut().filter(|_| is_first) else { return true };
        let claim = running.claim(self.ask, 1);
        let trial = Trial::new(running, claim, *free);
        self.policy.has_claim(&trial)
            && trial.choose(self.policy, victims.iter().copied(), self.budget).is_some()
    }

    /// Asks nodes for quotes, until one is no dearer than any other node could be.
    fn cheapest(
        &self,
        bidders: &mut Bidders,
        claim: Claim<'s>,
        unmet: &Ask,
        way: &Way<'s>,
    ) -> Option<(usize, Quote<'s>)> {
        loop {
            let (_, position) = bidders.peek(self.nodes)?;
            match position == bidders.unseen {
                true => bidders.unseen += 1,
                false => _ = bidders.seen.pop(),
            }
            self.budget.spend(1);
            let Some(quote) = self.quote(&self.nodes[position], claim, unmet, way) else {
                continue;
            };
            if bidders.peek(self.nodes).is_none_or(|(least, _)| quote.price <= least) {
                return Some((position, quote));
            }
            bidders.seen.push(Reverse((quote.price, position)));
        }
    }

    fn quote(
        &self,
        listed: &PreemptableNode<'s>,
        claim: Claim<'s>,
        unmet: &Ask,
        way: &Way<'s>,
    ) -> Option<Quote<'s>> {
        let (node, Choices { forecast, allowances, tags, free, taken, .. }) =
            (listed.node, &*self.choices);
        // The node must suit the ask now, or it could not be reserved, and also once the containers
        // that come before this one are there.
        let filter = NodeFilter { ask: unmet, ..self.filter }.after(tags);
        let locality = filter.check(node).ok()?;
        if let Some(constraint) = unmet.constraint() {
            self.budget.spend(2 * filter.cost());
            self.filter.around.meets(constraint, node).then_some(())?;
        }
        let opens_node = !way.clearings.contains_key(&node.key);
        let must_wait = opens_node && (is_being_cleared(node) || free.contains_key(&node.key));
        if self.gang.is_some_and(|it| must_wait || it.rack.is_some_and(|it| *it != node.spec.rack))
        {
            return None;
        }
        let free = free.get(&node.key).copied().unwrap_or(listed.free);

        let trial = Trial::new(forecast, claim, free);
        // Room that is free already is for the ordinary pass to give.
        if opens_node && !must_wait && trial.has_way() && !self.is_kept_from(&trial, node) {
            return None;
        }
        self.budget.spend(listed.candidates.len() / 16);
        let candidates = listed.candidates.iter().map(|(_, victim)| *victim).filter(|victim| {
            !allowances.is_spent()
                && !taken.contains(&victim.id)
                && self.policy.has_allowance(allowances, victim)
                && !unmet.constraint().is_some_and(|it| {
                    victim.owner.tagged.get(&victim.id).is_some_and(|tags| it.leans_on(tags))
                })
        });
        let victims = trial.choose(self.policy, candidates, self.budget)?;
        let dearest = victims.last().map(|victim| self.policy.order(&forecast.limits, victim));
        Some(Quote { price: Price::of(dearest, must_wait, opens_node), victims, free, locality })
    }

    /// Whether a reservation that must give way keeps a node's free room from the ask: by holding
    /// the node, or by counting as all that a queue's maximum leaves.
    fn is_kept_from(&self, trial: &Trial<'_, '_>, node: &Node) -> bool {
        let PlainReservations { present, holders } = self.plain;
        let holder = node.reservation.as_deref().map(|held| held.app);
        if self.gang.is_some() && holder.is_none_or(|holder| holder == self.ask.app.id) {
            return true;
        }
        let must_yield = |holder: &App| self.policy.displaces(trial, holder, present);
        match holder.and_then(|holder| present.state.live_app(holder)) {
            Some(holder) => holders.contains_key(&holder.leaf) && must_yield(holder),
            None => {
                present.check_queue(self.ask.app.leaf, self.ask.size).is_err()
                    && holders.values().inspect(|_| self.budget.spend(1)).any(|it| must_yield(it))
            }
        }
    }

    /// Counts a quote as taken. Victims that must wait are counted too, so that no dearer ones are
    /// taken in their place.
    fn accept(&mut self, node: &'s Node, quote: Quote<'s>, way: &mut Way<'s>) {
        let Quote { price, victims, mut free, .. } = quote;
        let choices = &mut *self.choices;
        for victim in &victims {
            choices.forecast.remove(victim.owner, victim.size());
            choices.taken.insert(victim.id);
            free += victim.size();
        }
        choices.forecast.add(self.ask.app, self.ask.size);
        choices.tags.add_for(self.ask.app, self.ask.key, node);
        choices.free.insert(node.key, free - self.ask.size);
        if price.must_wait {
            way.waiting += 1;
            return;
        }
        let empty = || Clearing { ask: self.ask, node, count: 0, victims: BTreeSet::new() };
        let clearing = way.clearings.entry(node.key).or_insert_with(empty);
        clearing.count += u32::from(clearing.ask.key == self.ask.key);
        for victim in victims {
            choices.allowances.charge(&choices.forecast.limits, &victim);
            choices.under_way = true;
            clearing.victims.insert(victim.id);
        }
    }
}

impl Bidders {
    fn peek(&self, nodes: &[PreemptableNode<'_>]) -> Option<(Price, usize)> {
        let unseen = nodes.get(self.unseen).map(|node| (node.floor, self.unseen));
        self.seen.peek().map(|Reverse(bid)| *bid).into_iter().chain(unseen).min()
    }
}
