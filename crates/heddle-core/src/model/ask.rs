use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Gang, Increase, Node};
use crate::constraints::{Constraint, Constraints, Tags};
use crate::format::Since;
use crate::{LabelExpr, Name, Resources};

/// Names an ask within its attempt. Lower keys are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskKey {
    pub priority: i32,
    pub request_id: i64,
}

impl AskKey {
    /// The ask for an AM's own container, numbered as in stock YARN.
    pub const MASTER: Self = Self { priority: 0, request_id: -1 };
}

/// Containers that an attempt still wants. `count` and `strict` are stock's `*` request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub size: Resources,
    pub label: LabelExpr,
    pub count: u32,
    /// Whether containers may go only to `places`.
    pub strict: bool,
    /// Hosts, and racks, whose names start with `/`.
    pub places: BTreeMap<Name, Place>,
    /// Present if the ask is for more room for a container, and not for a new one.
    pub(crate) increase: Since<3, Option<Box<Increase>>>,
    pub gang: Since<3, Option<Gang>>,
    pub constraints: Since<3, Option<Arc<Constraints>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub count: u32,
    /// Forbids placing on this host or rack: stock's `relaxLocality=false`.
    pub strict: bool,
}

impl Place {
    pub(crate) fn is_open(&self) -> bool {
        self.count > 0 && !self.strict
    }
}

pub fn is_rack(place: &str) -> bool {
    place.starts_with('/')
}

/// How closely a node matches an ask, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Locality {
    NodeLocal,
    RackLocal,
    OffSwitch,
}

impl Ask {
    pub(crate) fn pending(&self) -> Resources {
        self.size.times(self.count.into())
    }

    /// Whether the ask is for new containers, and no grant changes which nodes suit the next one.
    pub(crate) fn is_plain(&self) -> bool {
        self.places.is_empty() && self.constraints.is_none() && self.increase().is_none()
    }

    pub fn constraint(&self) -> Option<&Constraint> {
        self.constraints.as_ref()?.constraint.as_ref()
    }

    /// The allocation tags of the ask's containers, if they have any.
    pub fn tags(&self) -> Option<&Tags> {
        self.constraints.as_ref().map(|it| &it.tags).filter(|tags| !tags.is_empty())
    }

    /// `None` if the ask's hosts and racks rule the node out.
    pub(crate) fn locality(&self, node: &Node) -> Option<Locality> {
        if self.places.get(node.host()).is_some_and(Place::is_open) {
            // A host may have several nodes, and a container can grow only on its own.
            let is_own = self.increase().is_none_or(|increase| increase.node == node.key);
            return is_own.then_some(Locality::NodeLocal);
        }
        self.rack_locality(&node.spec.rack)
    }

    /// The locality of a node on this rack whose host the ask does not want.
    pub(crate) fn rack_locality(&self, rack: &str) -> Option<Locality> {
        match self.places.get(rack) {
            Some(rack) if rack.strict => None,
            Some(rack) if rack.count > 0 => Some(Locality::RackLocal),
            _ => (!self.strict).then_some(Locality::OffSwitch),
        }
    }

    /// Counts one container on `node` as granted.
    pub(crate) fn take(&mut self, node: &Node, locality: Locality) {
        self.adjust(node, locality, -1);
    }

    /// Undoes [`Self::take`].
    pub(crate) fn give_back(&mut self, node: &Node, locality: Locality) {
        self.adjust(node, locality, 1);
    }

    fn adjust(&mut self, node: &Node, locality: Locality, by: i32) {
        self.count = self.count.saturating_add_signed(by);
        for (name, up_to) in
            [(node.host(), Locality::NodeLocal), (&node.spec.rack, Locality::RackLocal)]
        {
            if locality <= up_to
                && let Some(place) = self.places.get_mut(name)
            {
                place.count = place.count.saturating_add_signed(by);
            }
        }
    }
}
