//! The choices that `apply` has to make, as data in the log.
//!
//! A rule compiled into `apply` could never change, because replicas of two releases would then
//! reach two states. So `apply` follows the [`Policy`] in the state, and a leader that has another
//! commits its own.

use serde::{Deserialize, Serialize};

use crate::bounds;
use crate::model::exit_status::{ABORTED, DISKS_FAILED, KILLED_BY_RESOURCE_MANAGER, PREEMPTED};
use crate::model::labels::LabelSourceKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub retries: RetryPolicy,
    pub failures: FailurePolicy,
    /// The sources of a node's label, strongest first.
    pub label_precedence: Vec<LabelSourceKind>,
    pub bounds: StateBounds,
    pub diagnostics: Diagnostics,
}

/// What an AM's exit status means for its application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryPolicy {
    /// The statuses that do not count towards the application's maximum of attempts.
    pub uncounted_exits: Vec<i32>,
    /// The statuses that do not put the host on the AM blacklist.
    pub blameless_exits: Vec<i32>,
    /// Whether every status counts against a maximum of one, which is how a user says that the job
    /// is not safe to run twice.
    pub single_attempt_is_final: bool,
}

/// Which ended containers an application remembers as failed, from format level 3.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailurePolicy {
    /// The statuses other than 0 that are no failure of the container's.
    pub harmless_exits: Vec<i32>,
    pub first_kept: usize,
    pub latest_kept: usize,
    pub diagnostics_bytes: usize,
}

/// The bounds that `apply` enforces. [`bounds`] describes each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateBounds {
    pub labels: usize,
    pub mappings: usize,
    pub rules: usize,
    pub nodes: usize,
    pub departed_nodes: usize,
    pub node_updates: usize,
    pub cleanups_per_node: usize,
    pub queues: usize,
    pub config_versions: usize,
    pub attempts_kept: usize,
    pub attempt_diagnostics_bytes: usize,
    pub past_attempts_bytes: usize,
    pub asks_per_attempt: usize,
    pub dormant_asks_per_attempt: usize,
    pub blacklist_per_attempt: usize,
    pub label_expressions_per_app: usize,
    pub remembered_requests: usize,
    pub grants_per_delivery: usize,
    pub exits_per_delivery: usize,
    pub unused_ids: usize,
    pub unused_ids_per_caller: usize,
    pub counters: usize,
    pub attributes_per_host: usize,
    pub mapped_attribute_bytes: usize,
    pub teardown_per_entry: usize,
    pub early_releases: usize,
}

/// The text that `apply` stores. A refusal's text is not stored, and may change freely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostics {
    pub cluster_founded: Template,
    pub container_released: Template,
    pub container_preempted: Template,
    pub container_evicted: Template,
    pub container_expired: Template,
    /// Takes the node.
    pub container_lost_in_restart: Template,
    /// Takes the node, and one of the `node_` reasons.
    pub container_lost_with_node: Template,
    pub node_restarted: Template,
    pub node_shut_down: Template,
    pub node_silent: Template,
    pub node_decommissioned: Template,
    /// Takes the health report.
    pub node_unhealthy: Template,
    /// Takes one of the `master_` reasons.
    pub attempt_failed: Template,
    /// Takes the attempt's number, and one of the `master_` reasons.
    pub last_attempt_failed: Template,
    pub master_silent: Template,
    pub master_requeued: Template,
    /// Takes the node and the exit status.
    pub master_exited: Template,
    /// Takes the node, the exit status and the container's diagnostics.
    pub master_exited_saying: Template,
    pub lifetime_exceeded: Template,
}

/// Text in which each `{}` stands for the next argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template(String);

impl Template {
    pub(crate) fn text(&self) -> String {
        self.0.clone()
    }

    pub(crate) fn fill(&self, arguments: &[&dyn ToString]) -> String {
        let mut arguments = arguments.iter().map(|argument| argument.to_string());
        let mut pieces = self.0.split("{}");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, piece| text + &arguments.next().unwrap_or_default() + piece)
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Policy {
    /// What this release's leader wants `apply` to follow. A change of policy goes here.
    pub fn current() -> Self {
        let bounds = StateBounds {
            labels: bounds::LABELS,
            mappings: bounds::MAPPINGS,
            rules: bounds::RULES,
            nodes: bounds::NODES,
            departed_nodes: bounds::DEPARTED_NODES,
            node_updates: bounds::NODE_UPDATES,
            cleanups_per_node: bounds::CLEANUPS_PER_NODE,
            queues: bounds::QUEUES,
            config_versions: bounds::CONFIG_VERSIONS,
            attempts_kept: bounds::ATTEMPTS_KEPT,
            attempt_diagnostics_bytes: bounds::EXIT_DIAGNOSTICS_BYTES,
            past_attempts_bytes: bounds::PAST_ATTEMPTS_BYTES,
            asks_per_attempt: bounds::ASKS_PER_ATTEMPT,
            dormant_asks_per_attempt: bounds::DORMANT_ASKS_PER_ATTEMPT,
            blacklist_per_attempt: bounds::BLACKLIST_PER_ATTEMPT,
            label_expressions_per_app: bounds::LABEL_EXPRESSIONS_PER_APP,
            remembered_requests: bounds::REMEMBERED_REQUESTS,
            grants_per_delivery: bounds::GRANTS_PER_DELIVERY,
            exits_per_delivery: bounds::EXITS_PER_DELIVERY,
            unused_ids: bounds::UNUSED_IDS,
            unused_ids_per_caller: bounds::UNUSED_IDS_PER_CALLER,
            counters: bounds::COUNTERS,
            attributes_per_host: bounds::ATTRIBUTES_PER_NODE,
            mapped_attribute_bytes: bounds::MAPPED_ATTRIBUTE_BYTES,
            teardown_per_entry: bounds::TEARDOWN_PER_ENTRY,
            early_releases: bounds::EARLY_RELEASES,
        };
        let released = Self::default();
        let retries = RetryPolicy { single_attempt_is_final: true, ..released.retries };
        let failures = FailurePolicy {
            first_kept: bounds::FIRST_FAILURES_KEPT,
            latest_kept: bounds::LATEST_FAILURES_KEPT,
            diagnostics_bytes: bounds::FAILURE_DIAGNOSTICS_BYTES,
            ..released.failures
        };
        Self { retries, failures, bounds, ..released }
    }
}

/// The policy of format levels 1 and 2, and of any cluster until a leader commits another. It is
/// part of those formats: changing a value here changes what their logs mean.
impl Default for Policy {
    fn default() -> Self {
        use LabelSourceKind::{HostMapping, NodeMapping, Reported, Rule};
        Self {
            retries: RetryPolicy {
                uncounted_exits: vec![ABORTED, DISKS_FAILED, PREEMPTED, KILLED_BY_RESOURCE_MANAGER],
                // Success, and every way in which YARN itself ends a container.
                blameless_exits: vec![0, -100, -101, -102, -103, -104, -105, -106, -107],
                single_attempt_is_final: false,
            },
            failures: FailurePolicy {
                // Released or lost with its node, preempted, and killed by its AM, by the
                // ResourceManager, after its application's end, or to make room on its node.
                harmless_exits: vec![-100, -102, -105, -106, -107, -108],
                first_kept: 10,
                latest_kept: 10,
                diagnostics_bytes: 1_024,
            },
            label_precedence: vec![NodeMapping, HostMapping, Rule, Reported],
            bounds: StateBounds {
                labels: 1_000,
                mappings: 200_000,
                rules: 1_000,
                nodes: 200_000,
                departed_nodes: 10_000,
                node_updates: 10_000,
                cleanups_per_node: 10_000,
                queues: 10_000,
                config_versions: 20,
                attempts_kept: 100,
                attempt_diagnostics_bytes: 4_096,
                past_attempts_bytes: usize::MAX,
                asks_per_attempt: 10_000,
                dormant_asks_per_attempt: 0,
                blacklist_per_attempt: 20_000,
                label_expressions_per_app: 64,
                remembered_requests: 10_000,
                grants_per_delivery: usize::MAX,
                exits_per_delivery: usize::MAX,
                unused_ids: 100_000,
                unused_ids_per_caller: 10_000,
                counters: 20_000,
                attributes_per_host: 64,
                mapped_attribute_bytes: 32 << 20,
                teardown_per_entry: usize::MAX,
                early_releases: 0,
            },
            diagnostics: Diagnostics {
                cluster_founded: "cluster founded".into(),
                container_released: "Container released by application".into(),
                container_preempted: "Container preempted by scheduler".into(),
                container_evicted: "Container preempted because its node was made smaller".into(),
                container_expired: "Container expired since it was unused".into(),
                container_lost_in_restart: "Container was lost when NodeManager {} restarted"
                    .into(),
                container_lost_with_node: "Container ended with node {}, because {}".into(),
                node_restarted: "its worker restarted".into(),
                node_shut_down: "it shut down".into(),
                node_silent: "it stopped answering".into(),
                node_decommissioned: "it was decommissioned".into(),
                node_unhealthy: "it is unhealthy: {}".into(),
                attempt_failed: "The attempt failed because {}".into(),
                last_attempt_failed: "Attempt {} was the last, and {}".into(),
                master_silent: "its AM stopped answering".into(),
                master_requeued: "its AM made way for an earlier gang, and will be started again"
                    .into(),
                master_exited: "its AM on {} exited with status {} without finishing".into(),
                master_exited_saying: "its AM on {} exited with status {} without finishing: {}"
                    .into(),
                lifetime_exceeded: "Application was killed for exceeding its lifetime".into(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_never_taken_for_part_of_the_template() {
        assert_eq!(Template::from("{} and {}.").fill(&[&"{}", &2]), "{} and 2.");
        assert_eq!(Template::from("{}, {}").fill(&[&1]), "1, ");
    }
}
