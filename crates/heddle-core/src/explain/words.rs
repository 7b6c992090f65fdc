//! A cause in words: what binds, and the change that would free it.

use super::{Blocker, Cause, Census, NodeFilter};
use crate::limits::Mode;
use crate::model::App;
use crate::{Fraction, NamedResources, Partition, Resources, State};

const PREFIX: &str = "yarn.scheduler.capacity";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wording {
    /// A stable name for the limit. Part of the API.
    pub limit: &'static str,
    pub summary: String,
    pub figures: Vec<(&'static str, NamedResources)>,
    /// Empty if there is nothing to do but wait.
    pub remedy: String,
    /// The configuration keys that the remedy names.
    pub keys: Vec<String>,
}

impl Wording {
    fn new(limit: &'static str, summary: String) -> Self {
        Self { limit, summary, ..Self::default() }
    }

    fn fix(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    fn raise(self, key: String, otherwise: &str) -> Self {
        Self { remedy: format!("Raise {key}, or {otherwise}."), keys: vec![key], ..self }
    }
}

/// A queue's key for one partition.
fn partition_key(queue: &str, partition: &Partition, key: &str) -> String {
    match partition.is_default() {
        true => format!("{PREFIX}.{queue}.{key}"),
        false => format!("{PREFIX}.{queue}.accessible-node-labels.{partition}.{key}"),
    }
}

impl State {
    /// Words for one cause of an ask of this size.
    pub fn word(&self, app: &App, size: Resources, cause: &Cause) -> Wording {
        let name = |resources: &Resources| self.settings().resource_types.name(*resources);
        let (queue, user, partition, asked) =
            (&app.queue, app.user(), &cause.partition, name(&size));
        let wording = match &cause.blocker {
            Blocker::EmptyCluster => {
                Wording::new("empty_cluster", format!("The cluster has no active node{}.", absentees(&cause.census)))
                    .fix(summon(partition, &cause.census))
            }
            Blocker::QueueParallelApps { queue, limit } => Wording::new(
                "queue_parallel_apps",
                format!("Queue {queue} may run {limit} applications at once, and does."),
            )
            .raise(format!("{PREFIX}.{queue}.max-parallel-apps"), "wait for one to finish"),
            Blocker::UserParallelApps { limit } => Wording::new(
                "user_parallel_apps",
                format!("User {user} may run {limit} applications at once, and does."),
            )
            .raise(format!("{PREFIX}.user.{user}.max-parallel-apps"), "wait for one to finish"),
            Blocker::QueueAmLimit { limit, used } => Wording::new(
                "queue_am_limit",
                format!(
                    "AMs of queue {queue} hold {} of their limit of {} in {partition}, and this one needs {}.",
                    name(used), name(limit), name(&app.spec.am_charge)
                ),
            )
            .raise(self.am_key(app, partition), "wait for an application to finish"),
            Blocker::UserAmLimit { limit, used } => {
                let summary = format!(
                    "AMs of user {user} in queue {queue} hold {} of their limit of {} in {partition}, and this one needs {}.",
                    name(used), name(limit), name(&app.spec.am_charge)
                );
                let keys = vec![format!("{PREFIX}.{queue}.user-limit-factor"), self.am_key(app, partition)];
                let remedy = format!("Raise {}, or wait for an application to finish.", keys.join(" or "));
                Wording { keys, ..Wording::new("user_am_limit", summary).fix(remedy) }
            }

            Blocker::UnknownLabel => Wording::new("unknown_label", format!("Label {partition} no longer exists."))
                .fix(format!("Add it again with `heddle label add {partition}`, and give it nodes.")),
            Blocker::NoAccess => {
                let key = format!("{PREFIX}.{queue}.accessible-node-labels");
                let remedy = format!("Add {partition} to {key}, or move the application.");
                let summary = format!("Queue {queue} can no longer access label {partition}.");
                Wording { keys: vec![key], ..Wording::new("no_access", summary).fix(remedy) }
            }
            Blocker::NoActiveNodes => Wording::new(
                "no_active_nodes",
                format!("Partition {partition} has no active node{}.", absentees(&cause.census)),
            )
            .fix(summon(partition, &cause.census)),
            Blocker::ZeroShare { queues } => {
                let keys: Vec<_> = queues.iter().filter_map(|path| self.share_key(path, partition)).collect();
                let summary = format!("Queue {queue} has no share of partition {partition}: its maximum there is 0%.");
                let remedy = format!(
                    "Set {} above 0, keeping the capacities of siblings at 100 in all, and run `heddle queue apply`.",
                    keys.join(" and ")
                );
                Wording { keys, ..Wording::new("zero_share", summary).fix(remedy) }
            }
            Blocker::TooLarge { largest } => Wording::new(
                "too_large",
                format!("No node of {partition} could hold {asked}: none has more than {}.", name(largest)),
            )
            .fix("Ask for smaller containers, or add a larger node to the partition."),
            Blocker::Places => Wording::new(
                "places",
                format!("The ask is confined to hosts and racks that have no active node of {partition} large enough."),
            )
            .fix("Start a node there, or let the ask go elsewhere."),
            Blocker::Blacklist => Wording::new(
                "blacklist",
                format!("The application has blacklisted every node of {partition} that could hold the ask."),
            )
            .fix("Add a node to the partition, or have the application lift its blacklist."),

            Blocker::QueueMaximum { queue, maximum, used } => Wording::new(
                "queue_maximum",
                format!(
                    "Queue {queue} uses {} of its maximum of {} in {partition}, which leaves no room for {asked}.",
                    name(used), name(maximum)
                ),
            )
            .raise(partition_key(queue, partition, "maximum-capacity"), "wait for its containers to end"),
            Blocker::UserLimit { limit, used } => Wording::new(
                "user_limit",
                format!(
                    "User {user} holds {} in queue {queue}, over the user limit of {} in {partition}.",
                    name(used), name(limit)
                ),
            )
            .raise(self.user_limit_key(app, cause), "wait for the user's containers to end"),
            Blocker::PartitionFull { total, used } => Wording::new(
                "partition_full",
                format!(
                    "Partition {partition} has {} of {} in use, which leaves no room for {asked}.",
                    name(used), name(total)
                ),
            )
            .fix("Wait for containers to end, or add nodes to the partition."),
            Blocker::NoNodeHasRoom { most_free } => Wording::new(
                "no_node_has_room",
                format!(
                    "No node of {partition} that the ask could use has {asked} free: none has more than {}.",
                    name(most_free)
                ),
            )
            .fix("Wait for containers to end, or add nodes to the partition."),
            Blocker::Reserved { node, free, victims: 0 } => Wording::new(
                "reserved",
                format!("Node {node} is reserved for it, and has {} of {asked} free so far.", name(free)),
            )
            .fix("Wait for containers to end, or add nodes to the partition."),
            Blocker::Reserved { node, victims, .. } => Wording::new(
                "preempting",
                format!("Node {node} is reserved for it, and {victims} containers there are about to be preempted."),
            ),
            Blocker::Behind { app, size } => Wording::new(
                "behind_another_ask",
                format!(
                    "An ask of {app} for {} is ahead of it in queue {queue}, which has no room for that in {partition}.",
                    name(size)
                ),
            )
            .fix(format!("Free that ask first: see `heddle explain {app}`.")),
            Blocker::Withheld { queue, app, size } => Wording::new(
                "withheld",
                format!(
                    "The free room in {partition} is being kept for an ask of {app} for {} in queue {queue}, which comes first.",
                    name(size)
                ),
            )
            .fix(format!("Free that ask first: see `heddle explain {app}`.")),

            Blocker::LocalityDelay => {
                let key = format!("{PREFIX}.node-locality-delay");
                let summary = "It is holding out for its own hosts or racks, for at most one heartbeat interval.";
                let remedy = format!("Wait, or lower {key}.");
                Wording { keys: vec![key], ..Wording::new("locality_delay", summary.into()).fix(remedy) }
            }
            Blocker::BorrowDelay => Wording::new(
                "borrow_delay",
                format!("It will borrow {partition} once it has waited one heartbeat interval for the default partition."),
            ),
            Blocker::Nothing => Wording::new("none", format!("Nothing holds it back in {partition}: it is next in line.")),
        };
        let figures = cause.blocker.figures().into_iter().chain([("ask", size)]);
        Wording {
            figures: figures.map(|(label, amount)| (label, name(&amount))).collect(),
            ..wording
        }
    }

    /// The key that sets the AM share that is in force.
    fn am_key(&self, app: &App, partition: &Partition) -> String {
        let own =
            self.queues()[app.leaf].config.partitions.get(partition).and_then(|p| p.am_fraction);
        let partition = if own.is_some() { partition } else { &Partition::DEFAULT };
        partition_key(&app.queue, partition, "maximum-am-resource-percent")
    }

    /// The key that a queue needs for a share of its own, unless it only lacks its parent's.
    fn share_key(&self, path: &str, partition: &Partition) -> Option<String> {
        let queue = self.queues().at(path)?;
        match queue.config.partitions.get(partition) {
            None => Some(partition_key(path, partition, "capacity")),
            Some(config) => {
                config.maximum.is_zero().then(|| partition_key(path, partition, "maximum-capacity"))
            }
        }
    }

    /// The user limit is either a cap on any one user, or an even split between several.
    fn user_limit_key(&self, app: &App, cause: &Cause) -> String {
        let is_capped = self.tally(&cause.partition).is_some_and(|mut tally| {
            let uncapped = tally.base_user_limit(app.leaf, Mode::Borrow);
            !cause.borrowing && tally.check_user(app.leaf, app.user(), uncapped).is_ok()
        });
        let config = &self.queues()[app.leaf].config;
        let key = if config.user_weight(app.user()) < Fraction::ONE {
            format!("user-settings.{}.weight", app.user())
        } else if is_capped {
            "user-limit-factor".into()
        } else {
            "minimum-user-limit-percent".into()
        };
        format!("{PREFIX}.{}.{key}", app.queue)
    }
}

impl Blocker {
    fn figures(&self) -> Vec<(&'static str, Resources)> {
        match *self {
            Self::QueueAmLimit { limit, used }
            | Self::UserAmLimit { limit, used }
            | Self::UserLimit { limit, used }
            | Self::QueueMaximum { maximum: limit, used, .. }
            | Self::PartitionFull { total: limit, used } => vec![("limit", limit), ("used", used)],
            Self::TooLarge { largest } => vec![("largest_node", largest)],
            Self::NoNodeHasRoom { most_free: free } | Self::Reserved { free, .. } => {
                vec![("free", free)]
            }
            Self::Behind { size, .. } | Self::Withheld { size, .. } => vec![("ahead", size)],
            _ => Vec::new(),
        }
    }
}

/// The nodes that would be active but for their state, as the end of a sentence.
fn absentees(census: &Census) -> String {
    let report = census.a_health_report.as_deref().unwrap_or_default();
    let kinds = [
        (NodeFilter::Unhealthy, format!("unhealthy ({report})")),
        (NodeFilter::Draining, "draining".into()),
        (NodeFilter::Departed, "lost or shut down".into()),
        (NodeFilter::Held, "held for want of a label".into()),
    ];
    let present = kinds.into_iter().filter(|(filter, _)| census.removed_by(*filter) > 0);
    let parts: Vec<_> =
        present.map(|(filter, kind)| format!("{} {kind}", census.removed_by(filter))).collect();
    if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) }
}

fn summon(partition: &Partition, census: &Census) -> String {
    let repair = if census.removed_by(NodeFilter::Unhealthy) > 0 {
        "Repair the unhealthy nodes, start"
    } else {
        "Start"
    };
    match partition.is_default() {
        true => format!("{repair} a node without a label, or ask for a label that has nodes."),
        false => format!(
            "{repair} a node with label {partition}, or map one to it with `heddle label map`."
        ),
    }
}
