//! The nodes of one partition, counted by state, size and rack.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Sign, edit};
use crate::model::{Departure, Node, NodeKey, NodeState};
use crate::{Name, Resources};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeCounts {
    pub active: u32,
    /// Running, but held for want of a label.
    pub held: u32,
    pub draining: u32,
    pub departed: u32,
    /// Those of `departed` that may not register until they are recommissioned.
    pub decommissioned: u32,
    pub unhealthy: BTreeSet<NodeKey>,
    /// The nodes that are draining or have been resized, which alone can have a deadline.
    pub on_notice: BTreeSet<NodeKey>,
    /// The part of the reservations that their nodes have yet to free. It counts as used, though
    /// other containers still hold it.
    pub overhang: Resources,
    /// How many active nodes there are of each size.
    sizes: FxHashMap<Resources, u32>,
    /// How many active nodes each rack has.
    pub racks: FxHashMap<Name, u32>,
}

impl NodeCounts {
    /// Whether any active node could hold `need` if it were empty.
    pub(crate) fn any_could_hold(&self, need: Resources) -> bool {
        self.sizes.keys().any(|size| need.fits_in(size))
    }

    pub(crate) fn distinct_sizes(&self) -> usize {
        self.sizes.len()
    }

    /// The most of each resource that any active node has.
    pub(crate) fn largest(&self) -> Resources {
        self.sizes.keys().copied().fold(Resources::ZERO, Resources::most)
    }

    pub(super) fn count(&mut self, node: &Node, sign: Sign) {
        if node.is_draining() || node.resized.is_some() {
            sign.list(&mut self.on_notice, node.key);
        }
        match node.state() {
            NodeState::Running if node.label.held => sign.count(&mut self.held, true),
            NodeState::Running => {
                sign.count(&mut self.active, true);
                edit(&mut self.sizes, node.total, |count| sign.count(count, true));
                edit(&mut self.racks, node.spec.rack.clone(), |count| sign.count(count, true));
                self.count_overhang(node, sign);
            }
            NodeState::Decommissioning => sign.count(&mut self.draining, true),
            NodeState::Departed(how) => {
                sign.count(&mut self.departed, true);
                sign.count(&mut self.decommissioned, how == Departure::Decommissioned);
            }
            NodeState::Unhealthy => sign.list(&mut self.unhealthy, node.key),
        }
    }

    pub(super) fn count_overhang(&mut self, node: &Node, sign: Sign) {
        if let Some(reservation) = &node.reservation {
            sign.shift(&mut self.overhang, reservation.held() - node.free());
        }
    }
}
