//! Ways to walk the state a part at a time, for readers that let `apply` run between the parts.

use std::ops::Bound::{Excluded, Unbounded};

use super::accounting::Usage;
use crate::model::{App, Node, Reservation};
use crate::{AppId, NodeId, Partition, QueueIx, Resources, State};

impl State {
    /// The node that follows `after` in order of id, or in the reverse order. Recently departed
    /// nodes count.
    pub fn next_node(&self, after: Option<&NodeId>, descending: bool) -> Option<&Node> {
        let (ids, after) = (&self.node_keys.in_order, after.map_or(Unbounded, Excluded));
        let (_, key) = match descending {
            false => ids.range((after, Unbounded)).next()?,
            true => ids.range((Unbounded, after)).next_back()?,
        };
        self.node(*key)
    }

    /// The ids of all nodes, in order. Recently departed ones count.
    pub fn node_ids(&self) -> impl Iterator<Item = &NodeId> {
        self.node_keys.in_order.keys()
    }

    /// An application's reservations, each with the partition that it is in.
    pub fn reservations_by_partition(
        &self,
        app: &App,
    ) -> impl Iterator<Item = (&Partition, &Reservation)> {
        let nodes =
            app.reserved.values().flat_map(|held| &held.nodes).filter_map(|key| self.node(*key));
        nodes.filter_map(|node| Some((node.partition(), node.reservation.as_deref()?)))
    }

    /// The ids of the unfinished applications, unsorted so that the caller can sort without a lock.
    pub fn live_app_ids(&self) -> Vec<AppId> {
        self.stored.apps.in_any_order().map(|(id, _)| *id).collect()
    }

    /// The ids of the finished applications that are still remembered.
    pub fn finished_app_ids(&self) -> impl Iterator<Item = AppId> {
        self.stored.finished.keys().copied()
    }

    /// The remembered finished applications that follow `after` in order of id.
    pub fn finished_apps_after(&self, after: Option<AppId>) -> impl Iterator<Item = &App> {
        let rest = self.stored.finished.range((after.map_or(Unbounded, Excluded), Unbounded));
        rest.map(|(_, app)| app.as_ref())
    }

    /// What the partition's nodes offer. Unlike `queue_figures`, this works out no entitlements.
    pub fn partition_total(&self, partition: &Partition) -> Resources {
        self.accounting.partition(partition).map_or(Resources::ZERO, |usage| usage.total)
    }

    /// What a queue holds and wants in a partition. This too works out no entitlements.
    pub fn queue_usage(&self, queue: QueueIx, partition: &Partition) -> Usage {
        self.accounting.partition(partition).map(|usage| *usage.queue(queue)).unwrap_or_default()
    }
}
