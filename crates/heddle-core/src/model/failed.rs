//! What is remembered of an application's containers that failed.

use serde::{Deserialize, Serialize};

use super::{Exit, FailurePolicy};
use crate::{NodeId, bounds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedContainer {
    pub exit: Exit,
    pub node: NodeId,
    pub is_master: bool,
    pub granted_ms: u64,
    pub ended_ms: u64,
}

/// The first failures, which are usually the cause of the others, and the latest, which are what
/// the owner of a long-running service is looking for. Those between are only counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailedContainers {
    pub first: Vec<FailedContainer>,
    pub omitted: u64,
    pub latest: Vec<FailedContainer>,
}

impl FailedContainers {
    /// In the order in which they ended.
    pub fn kept(&self) -> impl Iterator<Item = &FailedContainer> {
        self.first.iter().chain(&self.latest)
    }

    pub(crate) fn add(&mut self, mut failed: FailedContainer, policy: &FailurePolicy) {
        failed.exit.diagnostics = bounds::ends(&failed.exit.diagnostics, policy.diagnostics_bytes);
        if self.latest.is_empty() && self.first.len() < policy.first_kept {
            return self.first.push(failed);
        }
        self.latest.push(failed);
        let excess = self.latest.len().saturating_sub(policy.latest_kept);
        self.latest.drain(..excess);
        self.omitted = self.omitted.saturating_add(excess as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Policy;

    #[test]
    fn however_many_fail_with_whatever_words_the_record_stays_small() {
        let (mut record, policy) = (FailedContainers::default(), Policy::current().failures);
        let diagnostics = format!("Exit code 1. {} disk full", "é".repeat(2_000));
        let container = "container_1_0001_01_000002".parse().unwrap();
        let exit = Exit { container, status: 1, diagnostics };
        let node = NodeId { host: "h".repeat(bounds::NAME_BYTES).as_str().into(), port: 8041 };
        let failed = FailedContainer { exit, node, is_master: false, granted_ms: 0, ended_ms: 0 };
        (0..1_000).for_each(|_| record.add(failed.clone(), &policy));

        let stored = bincode::serde::encode_to_vec(&record, bincode::config::standard()).unwrap();
        assert!(stored.len() <= 26 * 1024, "{}", stored.len());
        assert_eq!((record.kept().count(), record.omitted), (20, 980));
        let kept = &record.latest[0].exit.diagnostics;
        assert!(kept.starts_with("Exit code 1.") && kept.ends_with("disk full"));
    }
}
