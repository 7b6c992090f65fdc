//! The keys that a stock ResourceManager reads and Heddle does not, each with what that costs.
//!
//! A key belongs here only if ignoring it changes neither who may do what, nor where and at what
//! priority an application runs. The others are refused. `tests/hadoop/test_keys.py` holds these
//! tables to the keys in Hadoop's jars.
//!
//! Each pattern is the start of a key. `rm.` and `cs.` stand for the ResourceManager's and the
//! scheduler's prefix, and `queue.` for the scheduler's prefix with a queue's path.

use super::keys::SCHEDULER;

/// Why a key has no effect.
#[derive(Clone, Copy)]
pub(crate) struct Ignored {
    pub reason: &'static str,
    /// Whether this value asks for something that the site will go without.
    pub is_missed: bool,
}

/// Each key, the value with which it asks for nothing, and what is lost with any other.
#[rustfmt::skip]
const LOST: &[(&str, &str, &str)] = &[
    ("cs.lazy-preemption-enabled", "false", "a preempted container is killed when its time is up, not when its room is next wanted"),
    ("cs.ordering-policy.priority-utilization.underutilized-preemption.enabled", "false", "a queue's priority never preempts a queue that is within its guarantee"),
    ("hadoop.caller.context.enabled", "false", "callers' contexts are not logged"),
    ("hadoop.prometheus.endpoint.enabled", "false", "Prometheus is served at /metrics, not at /prom"),
    ("queue.auto-create-child-queue.fail-on-exceeding-parent-capacity", "false", "a leaf that its parent has no share left for is created, and waits"),
    ("queue.auto-create-child-queue.management-policy", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.queuemanagement.GuaranteedOrZeroCapacityOverTimePolicy", "created leaves get their template's share in turn, as under the default policy"),
    ("queue.reservable", "false", "there is no reservation system"),
    ("rm.application.max-tag.length", "100", "a tag may have up to 255 bytes"),
    ("rm.application.max-tags", "10", "an application may have up to 32 tags"),
    ("rm.enable-node-untracked-without-include-path", "false", "a departed node stays listed until 10,000 others have departed"),
    ("rm.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.enabled", "false", "preemption only restores guarantees, and does not share out the rest"),
    ("rm.node-removal-untracked.node-selective-states-to-remove", "", "a departed node stays listed until 10,000 others have departed"),
    ("rm.node-removal-untracked.timeout-ms", "60000", "a departed node stays listed until 10,000 others have departed"),
    ("rm.nodemanagers.heartbeat-interval-scaling-enable", "false", "every NodeManager has the same heartbeat interval, whatever its load"),
    ("rm.placement-constraints.algorithm.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.constraint.algorithm.DefaultPlacementAlgorithm", "scheduling requests are placed by Heddle's own scheduler"),
    ("rm.placement-constraints.algorithm.iterator", "SERIAL", "scheduling requests are placed in order of priority and request id"),
    ("rm.proxy.connection.timeout", "60000", "the application proxy has timeouts of its own"),
    ("rm.proxy.timeout.enabled", "true", "the application proxy has timeouts of its own"),
    ("rm.scheduler.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler", "queues are scheduled as the CapacityScheduler does it"),
    ("rm.system-metrics-publisher.enabled", "false", "it counts only in a Hadoop folder, as a replica starts"),
    ("rm.webapp.cross-origin.enabled", "false", "pages of other origins cannot call the REST API"),
    ("rm.webapp.xfs-filter.xframe-options", "SAMEORIGIN", "the console can never be shown in a frame"),
    ("yarn.app.attempt.diagnostics.limit.kc", "64", "diagnostics are cut at 64 KiB"),
    ("yarn.http.rmwebapp.", "", "no Java class is added to the web server"),
    ("yarn.nodemanager.csi-driver-adaptor.addresses", "", "CSI volumes are not provisioned"),
    ("yarn.scheduler.configuration.mutation.acl-policy.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.DefaultConfigurationMutationACLPolicy", "only administrators can change queues"),
    ("yarn.scheduler.increment-allocation-", "", "sizes are rounded up to a multiple of the minimum allocation, as by the CapacityScheduler"),
    ("yarn.system-metrics-publisher.enabled", "false", "it counts only in a Hadoop folder, as a replica starts"),
    ("yarn.timeline-service.generic-application-history.store-class", "org.apache.hadoop.yarn.server.applicationhistoryservice.NullApplicationHistoryStore", "nothing is written to the history store that the timeline service replaced"),
    ("yarn.tracking.url.generator", "", "the proxy has no page for an application that has been forgotten"),
    ("yarn.webapp.api-service.enable", "false", "there is no API for YARN services at /app/v1, so `yarn app -launch` fails"),
    ("yarn.webapp.custom.webservice.class", "", "no Java class is added to the web server"),
    ("yarn.webapp.ui2.enable", "false", "there is no /ui2, and Heddle's console takes its place"),
    ("yarn.webapp.xfs-filter.enabled", "true", "the console can never be shown in a frame"),
];

/// Each reason why nothing is lost, and its keys. [`LOST`] is searched first.
#[rustfmt::skip]
const UNNEEDED: &[(&str, &[&str])] = &[
    ("the replicas keep the state and elect the leader themselves", &[
        "cs.application.fail-fast", "ha.failover-controller.", "ha.zookeeper.", "hadoop.zk.", "rm.epoch", "rm.fail-fast",
        "rm.fs.state-store.", "rm.ha.", "rm.leveldb-state-store.", "rm.nodestore-rootdir.", "rm.recovery.enabled",
        "rm.state-store.", "rm.store.class", "rm.work-preserving-recovery.", "rm.zk-", "yarn.fail-fast",
        "yarn.fs-store.file.replication", "yarn.intermediate-data-encryption.enable", "yarn.node-attribute.fs-store.",
        "yarn.scheduler.configuration.",
    ]),
    ("labels are in the replicated log, and `--take-over` or `heddle label import` brings them over", &[
        "yarn.node-labels.fs-store.", "yarn.node-labels.manager-class",
    ]),
    ("it tunes threads, queues or caches that Heddle does not have", &[
        "hadoop.security.group.mapping.ldap.directory.search.timeout", "hadoop.security.group.mapping.ldap.num.attempts",
        "hadoop.security.groups.cache.", "hadoop.security.groups.shell.", "ipc.maximum.data.length", "ipc.server.",
        "rm.activities-manager.", "rm.admin.client.thread-count", "rm.amlauncher.", "rm.client.thread-count",
        "rm.history-writer.", "rm.max-log-aggregation-diagnostics-in-memory",
        "rm.node-ip-cache.", "rm.placement-constraints.", "rm.nodemanager-connect-retries", "rm.resource-tracker.client.thread-count",
        "rm.scheduler.client.thread-count", "rm.system-metrics-publisher.", "yarn.apps.cache.", "yarn.dispatcher.",
        "yarn.ipc.", "yarn.is.minicluster",
    ]),
    ("Heddle acts on each change or deadline, and does not poll", &[
        "cs.multi-node-sorting.", "cs.per-node-heartbeat.", "cs.schedule-asynchronously.",
        "cs.skip-allocate-on-nodes-with-reserved-containers", "rm.amliveliness-monitor.", "rm.application-timeouts.monitor.",
        "rm.container.liveness-monitor.", "rm.decommissioning-nodes-watcher.poll-interval-secs",
        "rm.monitor.capacity.queue-management.", "rm.nm.liveness-monitor.", "yarn.scheduler.skip.node.multiplier",
    ]),
    ("only the FairScheduler reads it, and `yarn fs2cs` converts what it can", &["yarn.scheduler.fair."]),
    ("the leader retries each renewal until its token expires, and cancels once the logs are saved", &[
        "rm.delayed.delegation-token.", "rm.delegation-token-renewer.", "rm.delegation.token.remove-scan-interval",
    ]),
    ("clients read it, so keep it", &["rm.principal.pattern"]),
    ("the limit on all that is renewed for an application takes its place", &["rm.delegation-token.max-conf-size-bytes"]),
    ("hadoop.http.authentication's keys guard the whole web port, which takes delegation tokens too", &[
        "rm.webapp.delegation-token-auth-filter.", "rm.webapp.spnego-",
    ]),
    ("it has an effect only with Kerberos or HTTPS", &[
        "rm.delegation", "rm.keytab", "rm.principal", "rm.proxy-user-privileges.", "rm.system-credentials.",
        "rm.webapp.https.address",
    ]),
    ("it is for another daemon's protocol, or hadoop.security.authorization is off", &["security."]),
    ("it tunes a feature that is off, or is refused or warned of under its own key", &[
        "cs.mapping-rule-json", "cs.ordering-policy.priority-utilization.",
        "hadoop.http.cross-origin.", "hadoop.security.group.mapping.", "queue.acl_administer_reservations",
        "queue.acl_list_reservations", "queue.acl_submit_reservations", "queue.average-capacity",
        "queue.instantaneous-max-capacity", "queue.reservation-",
        "queue.show-reservations-as-queues", "rm.application-tag-based-placement.",
        "rm.configuration.file-system-based-store",
        "rm.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.", "rm.nm-container-queuing.",
        "rm.node-labels.provider", "rm.nodemanagers.heartbeat-interval-m", "rm.nodemanagers.heartbeat-interval-s",
        "rm.opportunistic", "rm.reservation-system.", "rm.resource-profiles.",
        "rm.submission-preprocessor.", "yarn.acl.reservation-enable", "yarn.federation.state-store.",
        "yarn.rm.system-metrics-publisher.", "yarn.timeline-service.generic-application-history.",
        "yarn.webapp.ui2.war-file-path",
    ]),
    ("preemption always kills only what lets a waiting ask fit", &[
        "rm.monitor.capacity.preemption.additional_res_balance_based_on_reserved_containers",
        "rm.monitor.capacity.preemption.intra-queue-preemption.conservative-drf",
        "rm.monitor.capacity.preemption.conservative-drf", "rm.monitor.capacity.preemption.select_based_on_reserved_containers",
    ]),
    ("the console's pages are Heddle's own, and no other page can frame them or change anything", &[
        "rm.webapp.rest-csrf.", "rm.webapp.xfs-filter.", "yarn.webapp.filter-invalid-xml-chars",
        "yarn.webapp.ui1.",
    ]),
    ("clients and NodeManagers read it, so keep it", &[
        "rm.address", "rm.admin.address", "rm.cluster-id", "rm.connect.", "rm.hostname", "rm.resource-tracker.address",
        "rm.scheduler.address", "rm.webapp.address", "yarn.log.server.url",
    ]),
];

/// The verdict on a key that nothing read. `None` if the tables do not have it.
pub(crate) fn ignored(key: &str, value: &str) -> Option<Ignored> {
    match (key.strip_prefix(SCHEDULER), key.strip_prefix("yarn.resourcemanager.")) {
        (Some(rest), _) if rest.starts_with("root.") => {
            let mut tails = rest.match_indices('.').map(|(dot, _)| &rest[dot..]);
            tails.find_map(|tail| look_up(&format!("queue{tail}"), value))
        }
        (Some(rest), _) => look_up(&format!("cs.{rest}"), value),
        (_, Some(rest)) => look_up(&format!("rm.{rest}"), value),
        (None, None) => look_up(key, value),
    }
}

/// The verdict on what follows a queue's path or a template's prefix.
pub(super) fn on_a_queue(name: &str, value: &str) -> Option<Ignored> {
    look_up(&format!("queue.{name}"), value)
}

fn look_up(key: &str, value: &str) -> Option<Ignored> {
    if let Some((_, quiet, loss)) = LOST.iter().find(|(start, ..)| key.starts_with(start)) {
        return Some(Ignored {
            reason: loss,
            is_missed: !quiet.eq_ignore_ascii_case(value.trim()),
        });
    }
    let has_key = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
    let (reason, _) = UNNEEDED.iter().find(|(_, starts)| has_key(starts))?;
    Some(Ignored { reason, is_missed: false })
}
