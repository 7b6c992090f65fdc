//! The order in which sibling queues are served.

use std::cmp::Reverse;

use crate::config::QueueOrder;
use crate::limits::Limits;
use crate::{QueueIx, Resources};

/// A queue's place among its siblings. Lower goes first, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueRank {
    lacks_access: bool,
    lacks_share: bool,
    /// Under `priority-utilization`: whether the queue has its guarantee, then its priority.
    precedence: (bool, Reverse<i32>),
    /// The bits of a float, which order as the float does since it is not negative.
    utilisation: u64,
    share: Reverse<u64>,
    pub queue: QueueIx,
}

impl QueueRank {
    pub(super) fn of(limits: &Limits<'_>, parent: QueueIx, queue: QueueIx) -> Self {
        Self::after(limits, parent, queue, Resources::ZERO)
    }

    /// The rank that the queue would have with `taken` more. Taking more never lowers it.
    pub(super) fn after(
        limits: &Limits<'_>,
        parent: QueueIx,
        queue: QueueIx,
        taken: Resources,
    ) -> Self {
        let state = limits.state;
        let (settings, tree) = (state.settings(), state.queues());
        let entitlement = limits.entitlement(queue);
        let lacks_share = entitlement.share.is_zero();
        let basis = match lacks_share {
            true => limits.total,
            false => entitlement.guaranteed.most(settings.minimum_allocation),
        };
        let utilisation =
            settings.calculator.dominant_share(limits.queue(queue).used + taken, basis);
        Self {
            lacks_access: !tree[queue].config.access.allows(&limits.partition),
            lacks_share,
            precedence: match tree[parent].config.queue_order {
                QueueOrder::Utilization => (false, Reverse(0)),
                QueueOrder::PriorityUtilization => {
                    (utilisation >= 1.0, Reverse(tree[queue].config.priority))
                }
            },
            utilisation: utilisation.to_bits(),
            share: Reverse(entitlement.share.to_f64().to_bits()),
            queue,
        }
    }
}
