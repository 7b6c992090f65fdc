//! The beans of queues. As in stock, `QueueMetrics` has the resources of the default partition, and
//! `PartitionQueueMetrics` those of each partition that a queue uses or has a key for.

use std::iter::once;

use heddle_core::{Fraction, Resources};
use heddle_rm::Actor;
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{QueueDetail, QueueFilter, QueueLoad, QueuePartition, QueueView};
use serde_json::{Map, Value, json};

use super::writer::{Writer, amounts};
use crate::door::Door;
use crate::failure::Failure;
use crate::rest::object;

const OF_QUEUE: &str = "QueueMetrics";
const OF_PARTITION: &str = "PartitionQueueMetrics";

pub(super) async fn all(out: &mut Writer, door: &Door, actor: &Actor) -> Result<(), Failure> {
    if ![OF_QUEUE, OF_PARTITION].iter().any(|kind| out.query.pattern.may_match(kind)) {
        return Ok(());
    }
    let minutes = &door.setup.web().runtime_buckets;
    let ages_ms = Vec::from_iter(minutes.iter().map(|it| u64::from(*it) * 60_000));
    let mut loads = door.service.queue_loads(actor, Stale, &ages_ms).await?;
    let step = door.service.submission_terms(actor).await?.minimum_allocation;
    let filter = QueueFilter { detail: QueueDetail::Workload, ..QueueFilter::default() };
    let mut queues = door.service.queues(actor, Stale, filter).await?.abridged();
    while let Some(queue) = queues.next().await {
        let report = Report { load: &loads.remove(&queue.path).unwrap_or_default(), queue: &queue };
        let levels = queue.path.split('.').enumerate();
        let keys = String::from_iter(levels.map(|(level, name)| format!(",q{level}={name}")));
        let tag = json!({"tag.Queue": queue.path});
        let whole = || {
            let own = &queue.partitions[0];
            let figures = report.holdings(own);
            object([
                tag.clone(),
                report.ages(minutes),
                report.apps(),
                report.shares(own, step),
                figures,
            ])
        };
        out.metrics(&format!("{OF_QUEUE}{keys}"), "yarn", whole).await?;

        for within in &queue.partitions {
            let partition = within.partition.as_str();
            let name = format!("{OF_PARTITION},partition={partition}");
            let part =
                |tag| object([json!({"tag.Partition": partition}), tag, report.holdings(within)]);
            if queue.depth == 0 {
                out.metrics(&name, "yarn", || part(Value::Null)).await?;
            }
            out.metrics(&(name + &keys), "yarn", || part(tag.clone())).await?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Report<'a> {
    queue: &'a QueueView,
    load: &'a QueueLoad,
}

impl Report<'_> {
    fn amounts(self, stem: &str, prefix: &str, amount: Resources) -> Value {
        let names = [&*format!("{stem}MB"), &format!("{stem}VCores"), prefix];
        amounts(&self.queue.resource_types, names, amount)
    }

    fn ages(self, minutes: &[u32]) -> Value {
        let buckets = once(&0).chain(minutes).enumerate().map(|(position, from)| {
            let count = self.load.running_by_age.get(&position).copied().unwrap_or(0);
            (format!("running_{from}"), count.into())
        });
        Map::from_iter(buckets).into()
    }

    fn apps(self) -> Value {
        let (workload, counters) = (&self.queue.workload, self.queue.workload.counters);
        json!({
            "AppsPending": workload.awaiting_master,
            "AppsRunning": workload.unfinished() - workload.awaiting_master,
            "ActiveApplications": self.load.asking_apps,
            "ActiveUsers": workload.active_users,
            "AppsSubmitted": counters.apps_submitted,
            "AppsCompleted": counters.apps_completed,
            "AppsFailed": counters.apps_failed,
            "AppsKilled": counters.apps_killed,
            "UnmanagedAppsPending": self.load.unmanaged_pending,
            "UnmanagedAppsRunning": self.load.unmanaged_running,
            "UnmanagedAppsSubmitted": counters.unmanaged_submitted,
            "UnmanagedAppsCompleted": counters.unmanaged_completed,
            "UnmanagedAppsFailed": counters.unmanaged_failed,
            "UnmanagedAppsKilled": counters.unmanaged_killed,
        })
    }

    /// Stock gives the guarantee and the maximum in whole `step`s.
    fn shares(self, own: &QueuePartition, step: Resources) -> Value {
        let (due, usage) = (own.figures.entitlement, own.figures.usage);
        let used_of = |whole| self.queue.calculator.dominant_share(usage.used, whole);
        // Stock counts AMs in leaves alone.
        let am_used = if self.queue.is_leaf { usage.am_used } else { Resources::ZERO };
        let am_limit = own.figures.am_limit.unwrap_or(Resources::ZERO);
        let share = Fraction::to_f64;
        object([
            json!({
                "UsedCapacity": used_of(due.guaranteed),
                "AbsoluteUsedCapacity": used_of(own.total),
                "GuaranteedCapacity": share(own.capacity),
                "GuaranteedAbsoluteCapacity": share(due.share),
                "MaxCapacity": share(own.max_capacity),
                "MaxAbsoluteCapacity": share(due.max_share),
                "AMResourceLimitMB": am_limit.memory_mb(),
                "AMResourceLimitVCores": am_limit.vcores(),
                "UsedAMResourceMB": am_used.memory_mb(),
                "UsedAMResourceVCores": am_used.vcores(),
            }),
            self.amounts("Guaranteed", "GuaranteedCapacity", due.guaranteed.round_down(step)),
            self.amounts("MaxCapacity", "MaxCapacity", due.maximum.round_down(step)),
        ])
    }

    /// What is available to a queue is the part of its guarantee that it does not use.
    fn holdings(self, within: &QueuePartition) -> Value {
        let (due, usage) = (within.figures.entitlement, within.figures.usage);
        let counters = within.counters;
        let containers = self.load.containers.get(&within.partition).copied().unwrap_or_default();
        object([
            self.amounts("Allocated", "AllocatedResource", usage.used - within.reserved),
            self.amounts("Available", "AvailableResource", due.guaranteed - usage.used),
            self.amounts("Pending", "PendingResource", usage.pending),
            self.amounts("Reserved", "ReservedResource", within.reserved),
            json!({
                "AllocatedContainers": containers.allocated,
                "PendingContainers": containers.pending,
                "ReservedContainers": containers.reserved,
                "AggregateContainersAllocated": counters.containers_allocated,
                "AggregateContainersReleased": counters.containers_released,
                "AggregateContainersPreempted": counters.containers_preempted,
                "AggregateMemoryMBPreempted": counters.preempted.memory_mb(),
                "AggregateVcoresPreempted": counters.preempted.vcores(),
                "AggregateMemoryMBSecondsPreempted": counters.preempted_seconds.memory_mb(),
                "AggregateVcoreSecondsPreempted": counters.preempted_seconds.vcores(),
                "AggregateNodeLocalContainersAllocated": counters.node_local,
                "AggregateRackLocalContainersAllocated": counters.rack_local,
                "AggregateOffSwitchContainersAllocated": counters.off_switch,
            }),
        ])
    }
}
