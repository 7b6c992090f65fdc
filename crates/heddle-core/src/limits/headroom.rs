//! What an AM is told of its prospects: headroom and node counts, per partition and in one figure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::limits::Mode;
use crate::model::{App, LabelUse, is_rack};
use crate::{LabelExpr, Name, NodeTarget, Partition, Resources, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// The headroom in the partitions that the application's tasks ask for, plus what they could borrow.
    pub headroom: Resources,
    /// The headroom in each partition that the application has asked for, its AM's included.
    pub headroom_by_partition: BTreeMap<Partition, Resources>,
    /// The smallest non-zero count among the label expressions behind `headroom`.
    pub node_count: u32,
    /// The active nodes of each such partition. The map is empty with labels off.
    pub node_count_by_partition: BTreeMap<Partition, u32>,
}

impl State {
    /// The outlook of an unfinished application.
    pub fn outlook(&self, app: &App) -> Outlook {
        let headroom_in = |partition: &Partition, mode| {
            let limits = self.limits(partition);
            limits.map_or(Resources::ZERO, |mut limits| limits.headroom(app.leaf, app.user(), mode))
        };
        let master = app.spec.master.iter().map(|master| &master.ask.label);
        let ever = partitions_of(app.labels.iter().map(|used| &used.label).chain(master));
        let headroom_by_partition: BTreeMap<_, _> =
            ever.iter().map(|&p| (p.clone(), headroom_in(p, Mode::Own))).collect();

        let current = self.current_labels(app);
        let own = partitions_of(current.iter()).into_iter().map(|partition| {
            let known = headroom_by_partition.get(partition).copied();
            known.unwrap_or_else(|| headroom_in(partition, Mode::Own))
        });
        let borrows = current.iter().any(LabelExpr::is_unlabelled);
        let lenders = self
            .labels()
            .lenders()
            .filter(|lender| borrows && !current.iter().any(|label| label.names(lender)));
        let headroom = own.chain(lenders.map(|lender| headroom_in(lender, Mode::Borrow))).sum();

        let (node_count, node_count_by_partition) = if self.settings().labels.enabled {
            let counts = current.iter().map(|label| self.nodes_for(label));
            let by_partition = ever.iter().map(|&p| (p.clone(), self.active_nodes(p))).collect();
            (counts.filter(|&count| count > 0).min().unwrap_or(0), by_partition)
        } else {
            (self.accounting().active_nodes, BTreeMap::new())
        };
        Outlook { headroom, headroom_by_partition, node_count, node_count_by_partition }
    }

    /// The label expressions of an application's waiting asks and live tasks. An application with
    /// neither keeps its last ones, and starts with the one that an unlabelled ask would get.
    fn current_labels(&self, app: &App) -> Vec<LabelExpr> {
        let recency = |used: &LabelUse| match used.containers {
            0 => used.lowered_at,
            _ => u64::MAX,
        };
        let Some(latest) = app.labels.iter().map(recency).max() else {
            let default =
                app.spec.label.as_ref().or(self.queues()[app.leaf].default_label.as_ref());
            return vec![default.cloned().unwrap_or_default()];
        };
        let current = app.labels.iter().filter(|used| recency(used) == latest);
        current.map(|used| used.label.clone()).collect()
    }

    fn nodes_for(&self, label: &LabelExpr) -> u32 {
        match label.partitions().iter().map(|partition| self.active_nodes(partition)).sum() {
            0 if label.is_unlabelled() => {
                self.labels().lenders().map(|p| self.active_nodes(p)).sum()
            }
            count => count,
        }
    }

    /// The active nodes that match both the places and the label of an application's AM.
    pub fn am_applicable_nodes(&self, app: &App) -> u32 {
        let Some(ask) = app.spec.master.as_ref().map(|master| &master.ask) else { return 0 };
        let open = |place: &Name| ask.places.get(place).is_some_and(|place| !place.strict);
        if !ask.places.keys().any(open) {
            return ask.label.partitions().iter().map(|p| self.active_nodes(p)).sum();
        }
        let partitions = ask.label.partitions().iter();
        let counts = partitions.filter_map(|partition| self.accounting().partition(partition));
        let racks = counts.flat_map(|totals| &totals.nodes.racks);
        let on_racks: u32 = racks.filter(|(rack, _)| open(rack)).map(|(_, nodes)| nodes).sum();

        let hosts = ask.places.keys().filter(|name| !is_rack(name) && open(name));
        let nodes = hosts.flat_map(|host| self.nodes_at(&NodeTarget::Host(host.clone())));
        let on_other_racks = nodes.filter(|node| {
            node.is_active() && ask.label.names(node.partition()) && !open(&node.spec.rack)
        });
        on_racks + on_other_racks.count() as u32
    }

    /// The hosts and racks that the application's next container must avoid.
    pub(crate) fn blacklist<'a>(&self, app: &'a App) -> &'a BTreeSet<Name> {
        let Some(threshold) = self.settings().am_blacklist_threshold else {
            return &app.attempt.blacklist;
        };
        // The whole list is lifted once its hosts are too many of where the AM can run.
        let hosts = app.am_blacklist.len() as u64;
        let applies = app.awaits_master()
            && hosts > 0
            && hosts < threshold.ceil_of(self.am_applicable_nodes(app).into());
        if applies { &app.am_blacklist } else { &app.attempt.blacklist }
    }
}

fn partitions_of<'a>(labels: impl Iterator<Item = &'a LabelExpr>) -> BTreeSet<&'a Partition> {
    labels.flat_map(LabelExpr::partitions).collect()
}
