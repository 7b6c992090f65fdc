//! The room on a reserved node that its reservation will never need.
//!
//! A reservation closes its node. One that waits for a GPU would so idle all of the node's memory and
//! cores, and those are offered to asks that find no other node.

use rustc_hash::FxHashMap;

use super::reserved_nodes::ReservedNodes;
use super::round::{AskRef, Round};
use crate::command::Step;
use crate::model::{Node, NodeKey};
use crate::{Partition, Resources};

/// Reserved nodes, each with the room that is left beside its reservation.
#[derive(Default)]
pub(super) struct SpareRoom<'s>(Vec<(&'s Node, Resources)>);

impl<'s> SpareRoom<'s> {
    pub(super) fn of(round: &Round<'s, '_>, reserved: &ReservedNodes) -> Self {
        let state = round.state;
        let least = round.need(state.settings().minimum_allocation);
        let nodes = reserved.for_named_resources().inspect(|_| round.budget.spend(2));
        let nodes = nodes.filter_map(|key| state.node(key)).filter_map(|node| {
            let reservation = node.reservation.as_deref()?;
            let holder = AskRef::of(state, reservation.app, reservation.key)?;
            // A gang may need more of a node than it has reserved for one of its asks.
            let is_plain = holder.app.gang_of(holder.committed).is_none();
            Some((node, state.spare_room(node))).filter(|(_, it)| is_plain && least.fits_in(it))
        });
        let mut nodes: Vec<_> = nodes.collect();
        if !nodes.is_empty() {
            let mut taken = FxHashMap::<NodeKey, Resources>::default();
            for step in &round.steps {
                if let Step::Place(placement) = step {
                    *taken.entry(placement.node).or_default() += placement.size;
                }
            }
            round.budget.spend(round.steps.len() / 4);
            for (node, spare) in &mut nodes {
                *spare -= taken.get(&node.key).copied().unwrap_or_default();
            }
        }
        Self(nodes)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes room for one container of an ask, on a node that `suits` with so much free.
    pub(super) fn take(
        &mut self,
        round: &mut Round<'s, '_>,
        partition: &Partition,
        ask: AskRef<'_>,
        suits: impl Fn(&Node, &Resources) -> bool,
    ) -> Option<&'s Node> {
        let (state, need) = (round.state, round.need(ask.size));
        let found = round.search(partition, ask, |search, _| {
            self.0.iter_mut().find(|(node, spare)| {
                search.budget.spend(1);
                let free = node.free() - (state.spare_room(node) - *spare);
                need.fits_in(spare) && search.filter.check(node).is_ok() && suits(node, &free)
            })
        });
        let (node, spare) = found??;
        *spare -= ask.size;
        Some(node)
    }
}
