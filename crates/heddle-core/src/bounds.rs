//! The size of everything that the replicated state keeps. `docs/limits.md` lists the same figures.
//!
//! `apply` reads none of them directly. Those that it enforces reach it through the log, in
//! [`crate::model::Policy::current`].

use crate::Refusal;

/// A label, host, rack, user, rule, tag or attribute.
pub const NAME_BYTES: usize = 255;
/// An application's name or tracking URL, or a node's health report.
pub const TEXT_BYTES: usize = 1024;
pub const APP_DIAGNOSTICS_BYTES: usize = 64 * 1024;
pub const EXIT_DIAGNOSTICS_BYTES: usize = 4 * 1024;
/// The diagnostics of all earlier attempts of a finished application. The latest are kept.
pub const PAST_ATTEMPTS_BYTES: usize = 32 * 1024;
/// The diagnostics of a failed container that is remembered.
pub const FAILURE_DIAGNOSTICS_BYTES: usize = 1024;
pub const LAUNCH_BYTES: usize = 512 * 1024;
/// The ACLs and log settings of an application that came through Hadoop's protocols.
pub const APP_EXTRAS_BYTES: usize = 16 * 1024;
/// The tokens that are renewed for one application, and again those that are fetched for it.
pub const HELD_TOKENS_BYTES: usize = 128 * 1024;
/// The cluster's own delegation tokens, of which one caller may have half of what the others leave.
pub const DELEGATION_TOKENS: usize = 200_000;
/// A delegation token's owner, renewer and proxy user together.
pub const DELEGATION_NAMES_BYTES: usize = 512;

pub const LABELS: usize = 1_000;
pub const LABELS_PER_EXPRESSION: usize = 16;
pub const MAPPINGS: usize = 200_000;
pub const RULES: usize = 1_000;

pub const NODES: usize = 200_000;
pub const DEPARTED_NODES: usize = 10_000;
/// An AM that falls further behind than this misses the oldest.
pub const NODE_UPDATES: usize = 10_000;
/// Finished applications that a NodeManager has yet to hear of.
pub const CLEANUPS_PER_NODE: usize = 10_000;
/// Signals that a NodeManager has yet to hear of.
pub const SIGNALS_PER_NODE: usize = 256;
pub const ATTRIBUTES_PER_NODE: usize = 64;
/// The attributes that are mapped to hosts, with an allowance for what holds them.
pub const MAPPED_ATTRIBUTE_BYTES: usize = 32 << 20;
/// The most of any one resource on a node. Sums over every node then stay far from overflow.
pub const NODE_RESOURCE: u64 = 1 << 40;

pub const QUEUES: usize = 10_000;
pub const QUEUE_DEPTH: usize = 16;
/// The pairs of queue and partition that have counters, beyond one pair for each queue.
pub const COUNTERS: usize = 20_000;
pub const CONFIG_VERSIONS: usize = 20;

/// Application ids that have been issued and not submitted. The oldest lapse.
pub const UNUSED_IDS: usize = 100_000;
pub const UNUSED_IDS_PER_CALLER: usize = 10_000;
/// Stock's ZooKeeper store holds half of this.
pub const INHERITED_LAUNCH_BYTES: usize = 2 << 20;
/// The containers that one AM can release before their nodes have returned from stock.
pub const EARLY_RELEASES: usize = 20_000;
pub const TAGS_PER_APP: usize = 32;
pub const ATTEMPTS_KEPT: usize = 100;
/// An application's first so many failed containers are remembered, and its latest so many.
pub const FIRST_FAILURES_KEPT: usize = 10;
pub const LATEST_FAILURES_KEPT: usize = 10;
pub const ASKS_PER_ATTEMPT: usize = 10_000;
/// Those of the asks that are satisfied, and stay for the hosts and racks that they still name.
pub const DORMANT_ASKS_PER_ATTEMPT: usize = 1_000;
pub const CONTAINERS_PER_ASK: u32 = 1_000_000;
pub const PLACES_PER_ASK: usize = 20_000;
pub const TAGS_PER_ASK: usize = 8;
/// Each tag, attribute value, partition and operator is a term.
pub const TERMS_PER_CONSTRAINT: usize = 32;
/// The placement constraints that an AM gives as it registers.
pub const CONSTRAINTS_PER_ATTEMPT: usize = 256;
pub const BLACKLIST_PER_ATTEMPT: usize = 20_000;
/// What one allocate reply holds, so that any client can take it. The next reply has the rest.
pub const GRANTS_PER_DELIVERY: usize = 10_000;
pub const EXITS_PER_DELIVERY: usize = 2_000;
pub const LABEL_EXPRESSIONS_PER_APP: usize = 64;

/// The holders who have a revoked certificate, and each revocation of a replica's besides.
pub const REVOCATIONS: usize = 10_000;
/// The events that one version of the timeline service has yet to take.
pub const TIMELINE_BACKLOG_BYTES: u64 = 32 * 1024 * 1024;

/// How many request ids are remembered, so that a repeat has no second effect.
pub const REMEMBERED_REQUESTS: usize = 10_000;
/// The largest state that is copied for a trial, in the units of [`crate::State::trial_weight`].
pub const TRIAL_WEIGHT: u64 = 1_600_000;
pub const STEPS_PER_ROUND: usize = 4_096;
/// A gang is placed by one round.
pub const CONTAINERS_PER_GANG: u32 = STEPS_PER_ROUND as u32;
/// The containers and asks that the calls of one entry end at once. Later entries end the rest.
pub const TEARDOWN_PER_ENTRY: usize = 5_000;

pub(crate) fn at_most(count: usize, limit: usize, what: &str) -> Result<(), Refusal> {
    if count > limit {
        return Err(Refusal::limit(format!("{count} {what} are over the limit of {limit}")));
    }
    Ok(())
}

/// The start of `text`, cut at a character boundary.
pub(crate) fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// `text` without its middle. Diagnostics open with what happened, and close with the error itself.
pub(crate) fn ends(text: &str, max_bytes: usize) -> String {
    const GAP: &str = "\n[...]\n";
    if text.len() <= max_bytes {
        return text.into();
    }
    let start = head(text, max_bytes / 4);
    let room = max_bytes.saturating_sub(start.len() + GAP.len());
    format!("{start}{GAP}{}", &text[text.ceil_char_boundary(text.len() - room)..])
}

/// A user's text, made short and harmless enough to stand in a message.
pub fn quote(text: &str) -> String {
    let shown = head(text, 80);
    format!("'{}{}'", shown.escape_debug(), if shown.len() < text.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_diagnostics_keep_both_ends() {
        let cut = ends(&format!("Exit code 1. {} Caused by: disk full", "é".repeat(9_000)), 101);
        assert!(cut.len() <= 101 && cut.starts_with("Exit code 1.") && cut.ends_with("disk full"));
        assert_eq!(ends("short", 5), "short");
    }
}
