//! From configured capacities to resources, one partition at a time.

use super::{Queue, QueueTree};
use crate::config::{Capacity, Maximum, Settings};
use crate::{Fraction, Partition, Resources};

/// What a queue is due in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entitlement {
    pub guaranteed: Resources,
    pub maximum: Resources,
    /// Stock's absolute capacity: the guarantee as a share of the partition.
    pub share: Fraction,
    pub max_share: Fraction,
    /// Whether `maximum` is `max_share` of every resource, with no absolute maximum above it.
    pub(crate) proportional: bool,
}

impl QueueTree {
    /// Every queue's entitlement in a partition that has `total` resources, in tree order.
    /// `is_busy` says whether the leaf at a path has applications.
    pub(crate) fn entitlements(
        &self,
        settings: &Settings,
        partition: &Partition,
        total: Resources,
        is_busy: impl Fn(&str) -> bool,
    ) -> Vec<Entitlement> {
        let root = Entitlement {
            guaranteed: total,
            maximum: total,
            share: Fraction::ONE,
            max_share: Fraction::ONE,
            proportional: true,
        };
        let users = self.inherits(settings, partition).then(|| self.queues_that_can_use(partition));
        let mut all = vec![root; self.queues.len()];
        for parent in self.iter().filter(|queue| !queue.children.is_empty()) {
            let children: Vec<_> = parent.children.iter().map(|&ix| &self[ix]).collect();
            let claims = match &users {
                Some(users) => inherited_claims(&children, partition, users),
                None => configured_claims(parent, &children, partition, &is_busy),
            };
            let family = Family::new(all[parent.ix.index()], &claims, total);
            for (child, claim) in children.iter().zip(claims) {
                all[child.ix.index()] = family.entitle(claim);
            }
        }
        all
    }

    /// Whether the partition is shared out as the default one is, because no queue says otherwise.
    pub(crate) fn inherits(&self, settings: &Settings, partition: &Partition) -> bool {
        settings.labels.inherit_capacity
            && !partition.is_default()
            && !self.apportioned.contains(partition)
    }

    /// For each queue, whether an application in it or below it could ask for the partition.
    fn queues_that_can_use(&self, partition: &Partition) -> Vec<bool> {
        let mut can_use = vec![false; self.queues.len()];
        for queue in self.iter().rev() {
            let takes_apps = queue.is_leaf || queue.config.auto_create.is_some();
            can_use[queue.ix.index()] = queue.config.access.allows(partition)
                && (takes_apps || queue.children.iter().any(|child| can_use[child.index()]));
        }
        can_use
    }
}

/// What one child asks of its parent.
#[derive(Clone, Copy)]
struct Claim {
    capacity: Capacity,
    maximum: Maximum,
}

const NO_SHARE: Capacity = Capacity::Share(Fraction::ZERO);
const NO_CLAIM: Claim = Claim { capacity: NO_SHARE, maximum: Maximum::Share(Fraction::ZERO) };

fn configured_claims(
    parent: &Queue,
    children: &[&Queue],
    partition: &Partition,
    is_busy: impl Fn(&str) -> bool,
) -> Vec<Claim> {
    let claim = |child: &&Queue| {
        let Some(config) = child.config.partitions.get(partition) else { return NO_CLAIM };
        Claim { capacity: config.capacity.unwrap_or(NO_SHARE), maximum: config.maximum }
    };
    let mut claims: Vec<_> = children.iter().map(claim).collect();
    if parent.rations() {
        let mut unassigned = Fraction::ONE;
        for (child, claim) in children.iter().zip(&mut claims) {
            match claim.capacity {
                _ if !is_busy(&child.path) => claim.capacity = NO_SHARE,
                Capacity::Share(share) if share > unassigned => claim.capacity = NO_SHARE,
                Capacity::Share(share) => unassigned = unassigned.minus(share),
                Capacity::Weight(_) | Capacity::Absolute(_) => {}
            }
        }
    }
    claims
}

fn inherited_claims(children: &[&Queue], partition: &Partition, can_use: &[bool]) -> Vec<Claim> {
    let weight = |child: &Queue| match child.config.capacity_in(&Partition::DEFAULT) {
        Some(Capacity::Share(weight) | Capacity::Weight(weight)) => weight,
        Some(Capacity::Absolute(minimum)) => Fraction::new(minimum.memory_mb(), 1),
        None => Fraction::ZERO,
    };
    let can_use = |child: &Queue| can_use[child.ix.index()];
    let all_zero = children.iter().all(|child| !can_use(child) || weight(child).is_zero());
    let claim = |child: &&Queue| {
        if !can_use(child) {
            return NO_CLAIM;
        }
        let configured = child.config.partitions.get(partition).map(|config| config.maximum);
        Claim {
            capacity: Capacity::Weight(if all_zero { Fraction::ONE } else { weight(child) }),
            maximum: configured.unwrap_or(Maximum::Share(Fraction::ONE)),
        }
    };
    children.iter().map(claim).collect()
}

/// A parent and the sums of its children's claims.
struct Family {
    parent: Entitlement,
    total: Resources,
    weights: Fraction,
    minimums: Resources,
}

impl Family {
    fn new(parent: Entitlement, claims: &[Claim], total: Resources) -> Self {
        let mut family = Self { parent, total, weights: Fraction::ZERO, minimums: Resources::ZERO };
        for claim in claims {
            match claim.capacity {
                Capacity::Share(_) => {}
                Capacity::Weight(weight) => family.weights = family.weights.plus(weight),
                Capacity::Absolute(minimum) => family.minimums += minimum,
            }
        }
        family
    }

    fn entitle(&self, claim: Claim) -> Entitlement {
        let (guaranteed, share) = match claim.capacity {
            Capacity::Share(share) => self.part(share),
            Capacity::Weight(weight) => self.part(weight.over(self.weights)),
            Capacity::Absolute(minimum) => self.scaled(minimum),
        };
        let parent = &self.parent;
        let (maximum, max_share, proportional) = match claim.maximum {
            Maximum::Share(share) => {
                let max_share = share.times(parent.max_share);
                let maximum = match parent.proportional {
                    true => self.total.scaled(max_share),
                    false => parent.maximum.scaled(share),
                };
                (maximum, max_share, parent.proportional)
            }
            Maximum::Absolute(configured) => {
                let cap = |own: u64, parent: u64| if own == 0 { parent } else { own.min(parent) };
                let maximum = configured.zip(parent.maximum, cap);
                (maximum, Fraction::new(maximum.memory_mb(), self.total.memory_mb()), false)
            }
        };
        Entitlement { guaranteed, maximum, share, max_share, proportional }
    }

    fn part(&self, of_parent: Fraction) -> (Resources, Fraction) {
        let share = of_parent.times(self.parent.share);
        (self.total.scaled(share), share)
    }

    /// Absolute minimums shrink together, resource by resource, when the parent has less.
    fn scaled(&self, minimum: Resources) -> (Resources, Fraction) {
        let (has, promised) = (self.parent.guaranteed.amounts(), self.minimums.amounts());
        let guaranteed = Resources::from_fn(|i| {
            Fraction::new(has[i], promised[i]).min(Fraction::ONE).floor_of(minimum.amounts()[i])
        });
        // An empty partition still needs shares, since application limits derive from them.
        let share = match self.total.memory_mb() {
            0 => Fraction::new(minimum.memory_mb(), promised[0]).times(self.parent.share),
            total => Fraction::new(guaranteed.memory_mb(), total),
        };
        (guaranteed, share)
    }
}
