//! Making way for a gang: for all of it, or for none.

use std::collections::BTreeSet;

use super::partition::PartitionCycle;
use super::policy::{POLICIES, VictimPolicy};
use super::search::{Clearing, ForGang, Search, Way};
use super::victim::Victim;
use crate::Name;
use crate::command::{Group, Hold, Step};
use crate::filter::NodeFilter;
use crate::format::Needs;
use crate::limits::Mode;
use crate::model::{App, WaitingGang};
use crate::plan::round::AskRef;

impl<'s> PartitionCycle<'s> {
    /// Reserves a node for every container that the gang wants here, if that takes any victim.
    /// True if it does.
    pub(super) fn provide_for_gang(&mut self, app: &'s App, gang: &WaitingGang) -> bool {
        let Some(asks) = self.asks_here(app, gang) else { return false };
        let limits = &mut self.choices.forecast.limits;
        let base_limit = limits.base_user_limit(app.leaf, Mode::Own);
        if limits.check_user(app.leaf, app.user(), base_limit).is_err() {
            return false;
        }
        // The search is one item of the cycle's work, and may take a few times the budget.
        let most_work = self.budget.spent() + 4 * self.budget.limit().max(10_000);
        for policy in POLICIES {
            for rack in self.racks_for(app, gang, policy) {
                let before = self.choices.clone();
                self.choices.allowances.lift();
                match self.clear_for(&asks, policy, rack) {
                    Some(way) if displaces_any(&way, app) => {
                        self.choices.allowances = before.allowances;
                        self.reserve_for_gang(app, way);
                        return true;
                    }
                    // The gang fits as things are, and the ordinary pass will start it.
                    Some(_) => {
                        self.choices = before;
                        return false;
                    }
                    None => self.choices = before,
                }
                if self.budget.spent() > most_work {
                    return false;
                }
            }
        }
        false
    }

    /// The gang's asks for this partition with their counts, the largest first. `None` if the gang is
    /// not complete, is having way made already, or lacks free room in another partition.
    fn asks_here(&self, app: &'s App, gang: &WaitingGang) -> Option<Vec<(AskRef<'s>, u32)>> {
        let (state, mut asks) = (self.state, Vec::new());
        if gang.unasked > 0 || state.victims_of_gang(app).next().is_some() {
            return None;
        }
        for &(key, count) in &gang.asks {
            let ask = AskRef::of(state, app.id, key)?;
            self.budget.spend(4);
            if ask.committed.label.names(self.partition()) {
                asks.push((ask, count));
            } else if state.room_for_gang(app, ask.committed) < count {
                return None;
            }
        }
        asks.sort_by_key(|(ask, _)| std::cmp::Reverse(ask.size));
        Some(asks)
    }

    /// The racks to try, the one with the cheapest victim first. `None` stands for all at once.
    fn racks_for(
        &self,
        app: &'s App,
        gang: &WaitingGang,
        policy: &dyn VictimPolicy,
    ) -> Vec<Option<&'s Name>> {
        if !gang.same_rack {
            return vec![None];
        }
        let (only, mut seen) = (self.state.rack_of_members(app, gang), BTreeSet::new());
        let racks = self.survey.nodes(policy, app.leaf).iter().map(|it| &it.node.spec.rack);
        let racks =
            racks.filter(|rack| only.is_none_or(|only| only == *rack) && seen.insert(*rack));
        racks.map(Some).collect()
    }

    fn clear_for(
        &mut self,
        asks: &[(AskRef<'s>, u32)],
        policy: &dyn VictimPolicy,
        rack: Option<&Name>,
    ) -> Option<Way<'s>> {
        let (mut way, partition) = (Way::default(), self.partition().clone());
        for &(ask, count) in asks {
            let filter = NodeFilter::new(self.state, ask.app, ask.committed, &partition);
            let nodes = self.survey.nodes(policy, ask.app.leaf);
            let (plain, choices, budget) = (&self.plain, &mut self.choices, self.budget);
            let gang = Some(ForGang { rack });
            let mut unmet = ask.committed.clone();
            unmet.count = count;
            budget.spend(4 + unmet.places.len() / 4);
            let search = Search { ask, filter, policy, nodes, plain, choices, budget, gang };
            way = search.extend(way, &mut unmet, |_| true);
            if unmet.count > 0 {
                return None;
            }
        }
        Some(way)
    }

    /// A gang may take more than the cycle's allowances, which then have that much less for others.
    fn reserve_for_gang(&mut self, app: &'s App, way: Way<'s>) {
        let held = self.state.held_for_gang(app);
        let cleared = way.clearings.values().map(|clearing| clearing.node);
        let reserved = held.chain(cleared).filter(|node| node.reservation.is_some());
        let unreserve = Vec::from_iter(BTreeSet::from_iter(reserved.map(|node| node.key)));
        let mut reserve = Vec::new();
        for Clearing { ask, node, count, victims } in way.clearings.into_values() {
            for victim in victims.iter().filter_map(|id| Victim::of(self.state, *id)) {
                self.choices.allowances.charge(&self.choices.forecast.limits, &victim);
            }
            reserve.push(Hold { placement: ask.on(node), count, victims });
        }
        let group = Group { unreserve, reserve, ..Group::default() };
        self.steps.push(Step::Group(group.into(), Needs));
    }
}

/// Whether a way takes any container, or another application's reservation.
fn displaces_any(way: &Way<'_>, app: &App) -> bool {
    way.clearings.values().any(|Clearing { node, victims, .. }| {
        !victims.is_empty() || node.reservation.as_deref().is_some_and(|held| held.app != app.id)
    })
}
