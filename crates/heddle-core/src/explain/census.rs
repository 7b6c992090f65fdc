//! Counting nodes by the first reason for which an ask cannot have them.
//!
//! Reports are made under the lock that `apply` needs, so a census reads the accounting's groups of
//! like nodes, and corrects them for the hosts that the ask names. Only a placement constraint has it
//! visit the other nodes, and only so many.

use rustc_hash::FxHashMap;

use crate::filter::{NodeFilter, RuledOut, Verdict};
use crate::model::{Locality, Node, is_rack};
use crate::state::accounting::{NodeCounts, NodeGroups, NodeShape};
use crate::{Name, NodeTarget, Partition, Resources, State};

/// How many lookups the census of one ask may spend on its constraint. The nodes that this leaves
/// untested are taken to meet it.
const CONSTRAINT_LOOKUPS: usize = 100_000;

/// How many of the cluster's nodes each filter removes for one ask in one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    pub nodes: u32,
    removed: [u32; RuledOut::ALL.len()],
    /// How many of the departed nodes were decommissioned.
    pub(super) decommissioned: u32,
    /// The report of one of the unhealthy nodes.
    pub(super) a_health_report: Option<String>,
    /// The most of each resource that is free on any node which is merely full.
    pub(super) most_free: Resources,
    /// The best match among the nodes that passed every test.
    pub(super) closest: Option<Locality>,
}

impl Census {
    /// Applies the filters up to [`RuledOut::Draining`], which are the same for every ask.
    pub(super) fn of_inactive_nodes(state: &State, partition: &Partition) -> Self {
        let none = NodeCounts::default();
        let counts_of = |partition| state.accounting().partition(partition).map(|p| &p.nodes);
        let counts = counts_of(partition).unwrap_or(&none);
        let mut census = Self { nodes: state.stored().nodes.len() as u32, ..Self::default() };
        // A held node has no label, so the default partition has all of them.
        let held = counts_of(&Partition::DEFAULT).map_or(0, |counts| counts.held);
        for (filter, count) in [
            (RuledOut::Held, held),
            (RuledOut::Departed, counts.departed),
            (RuledOut::Unhealthy, counts.unhealthy.len() as u32),
            (RuledOut::Draining, counts.draining),
        ] {
            census.removed[filter as usize] = count;
        }
        census.removed[RuledOut::OtherPartition as usize] =
            census.left_after(RuledOut::Draining) - counts.active;
        census.decommissioned = counts.decommissioned;
        let unhealthy = counts.unhealthy.first().and_then(|key| state.node(*key));
        census.a_health_report =
            unhealthy.map(|node| format!("{}: {}", node.id(), node.spec.health_report));
        census
    }

    /// Applies the other filters to a partition's active nodes.
    pub(super) fn add_active_nodes(
        &mut self,
        groups: &NodeGroups,
        filter: &NodeFilter<'_>,
        need: Resources,
        singled_out: &[&Node],
    ) {
        let mut judged_singly = FxHashMap::<_, Vec<&Name>>::default();
        for node in singled_out {
            let shape = NodeShape::of(node);
            self.add(&shape, need, filter.check(node), 1);
            judged_singly.entry(shape).or_default().push(&node.spec.rack);
        }

        let racks = || Name::new_static("/")..Name::new_static("0");
        let names_racks = filter.ask.places.range(racks()).next().is_some()
            || filter.blacklist.range(racks()).next().is_some();
        for (shape, group) in groups {
            let singles = judged_singly.get_mut(shape).map_or(&mut [][..], Vec::as_mut_slice);
            if !names_racks {
                self.add(shape, need, filter.check_rack(""), group.nodes - singles.len() as u32);
                continue;
            }
            singles.sort_unstable();
            for (rack, nodes) in &group.by_rack {
                let judged = singles.partition_point(|other| *other <= rack)
                    - singles.partition_point(|other| *other < rack);
                self.add(shape, need, filter.check_rack(rack), nodes - judged as u32);
            }
        }
    }

    fn add(&mut self, shape: &NodeShape, need: Resources, verdict: Verdict, nodes: u32) {
        match shape.check_room(need, verdict) {
            _ if nodes == 0 => {}
            Ok(locality) => self.closest = self.closest.into_iter().chain([locality]).min(),
            Err(reason) => {
                if reason == RuledOut::Full {
                    self.most_free = self.most_free.most(shape.free.unwrap_or_default());
                }
                self.removed[reason as usize] += nodes;
            }
        }
    }

    pub fn removed_by(&self, filter: RuledOut) -> u32 {
        self.removed[filter as usize]
    }

    /// The filters that removed any node, in order, with their counts.
    pub fn filters(&self) -> impl Iterator<Item = (RuledOut, u32)> {
        RuledOut::ALL.into_iter().zip(self.removed).filter(|(_, removed)| *removed > 0)
    }

    /// How many nodes pass every filter up to and including `last`.
    pub(super) fn left_after(&self, last: RuledOut) -> u32 {
        self.nodes - self.removed[..=last as usize].iter().sum::<u32>()
    }
}

/// The active nodes that their racks do not speak for, by partition: those on the hosts that an ask
/// or its blacklist names, and those that fail its constraint.
pub(super) fn singled_out<'s>(
    state: &'s State,
    filter @ NodeFilter { ask, blacklist, .. }: &NodeFilter<'_>,
) -> FxHashMap<&'s Partition, Vec<&'s Node>> {
    let only_blacklisted = blacklist.iter().filter(|name| !ask.places.contains_key(*name));
    let hosts = ask.places.keys().chain(only_blacklisted).filter(|name| !is_rack(name));
    let nodes = hosts.flat_map(|host| state.nodes_at(&NodeTarget::Host(host.clone())));
    let mut by_partition = FxHashMap::<_, Vec<_>>::default();
    let failing = ask.constraint().into_iter().flat_map(|constraint| {
        let all = state.stored().nodes.in_any_order().map(|(_, node)| &**node);
        let is_named = |host| ask.places.contains_key(host) || blacklist.contains(host);
        all.take(CONSTRAINT_LOOKUPS / filter.cost().max(1))
            .filter(move |node| !is_named(node.host()) && !filter.around.meets(constraint, node))
    });
    for node in nodes.chain(failing).filter(|node| node.is_active()) {
        by_partition.entry(node.partition()).or_default().push(node);
    }
    by_partition
}
