use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Ask, AskKey, Exit, Grant, Grants, UpdateError, UpdatedContainer, Versioned};
use crate::constraints::{Registered, Rejection};
use crate::format::Since;
use crate::types::number_set::NumberSet;
use crate::{AttemptId, ContainerId, Name, NodeId, Partition};

/// What is remembered of an attempt, running or over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub id: AttemptId,
    pub started_ms: u64,
    pub finished_ms: Option<u64>,
    /// Where the attempt's AM was placed.
    pub master: Option<(ContainerId, NodeId)>,
    pub registered: bool,
    pub diagnostics: String,
}

/// An application's current attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub record: AttemptRecord,
    /// Whether the attempt has passed the AM limits. Only then is it scheduled, and its AM charged.
    pub activated: bool,
    /// The partition in which the AM is charged.
    pub am_partition: Partition,
    /// A satisfied ask stays until its grants are delivered, in case one has to be asked for again.
    /// A stock AM's then lies dormant if it still names places, since those are not sent again.
    pub asks: BTreeMap<AskKey, Ask>,
    pub blacklist: BTreeSet<Name>,
    pub progress_percent: u8,
    pub tracking_url: String,
    /// Where the AM's own clients reach it, if it has said.
    pub rpc: Option<NodeId>,
    /// When the AM was first known to have started.
    pub(crate) launched_ms: Since<3, Option<u64>>,
    pub(crate) containers_issued: u64,
    pub(crate) mailbox: Mailbox,
    pub(crate) registered_constraints: Since<3, Registered>,
    /// For each ask that may wait only for so long, how many more of its AM's calls that is.
    pub(crate) calls_left: Since<3, BTreeMap<AskKey, u32>>,
}

/// News for an AM, kept until the AM has shown that it has it.
///
/// The response id advances only through the log, and a reply without news repeats its request's id.
/// An id therefore names one committed delivery, and no late or repeated call can make an AM
/// acknowledge a delivery that it never saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// The id of `last`, and so the one expected in the next request.
    pub response_id: u32,
    /// A snapshot shares it, since it seldom changes before it is replaced.
    pub last: Arc<Delivery>,
    pub granted: NumberSet<ContainerId>,
    pub exited: Vec<Exit>,
    pub moved: bool,
    pub warnings_changed: bool,
    /// The id that was expected when an unmanaged AM last registered again. A stock client then
    /// counts from zero, which therefore stands for this id.
    pub resumed_at: Since<3, u32>,
    /// The containers that have been resized, each as the AM still knows it.
    pub updated: Since<3, BTreeMap<ContainerId, Versioned>>,
    pub update_errors: Since<3, Vec<UpdateError>>,
    /// The containers of earlier attempts whose nodes have returned from stock since the AM registered.
    pub kept: Since<3, Vec<ContainerId>>,
}

/// The part of an allocate reply that a repeated request gets again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub granted: Grants,
    pub exited: Vec<Exit>,
    pub moved: bool,
    /// Positions in the cluster's list of node updates, which all attempts share.
    pub node_updates: Range<u64>,
    /// Whether the request that this delivery answers changed anything.
    pub had_changes: bool,
    pub updated: Since<3, Vec<UpdatedContainer>>,
    pub update_errors: Since<3, Vec<UpdateError>>,
    pub rejected: Since<3, Vec<Rejection>>,
    pub kept: Since<3, Vec<Grant>>,
}

impl Mailbox {
    /// Ids wrap at 2^31, since stock clients keep them in a signed 32-bit integer.
    pub(crate) fn id_after(response_id: u32) -> u32 {
        response_id.wrapping_add(1) & 0x7fff_ffff
    }

    pub(crate) fn last_mut(&mut self) -> &mut Delivery {
        Arc::make_mut(&mut self.last)
    }

    /// The exits that the AM has not shown that it has, oldest first.
    pub(crate) fn uncollected_exits(&self) -> impl DoubleEndedIterator<Item = &Exit> {
        self.last.exited.iter().chain(&self.exited)
    }

    pub(crate) fn has_news(&self, node_updates_so_far: u64) -> bool {
        !self.granted.is_empty()
            || !self.exited.is_empty()
            || !self.updated.is_empty()
            || !self.update_errors.is_empty()
            || !self.kept.is_empty()
            || self.moved
            || self.warnings_changed
            || self.last.node_updates.end < node_updates_so_far
    }
}

impl Attempt {
    pub(crate) fn new(id: AttemptId, am_partition: Partition, now_ms: u64) -> Self {
        Self {
            record: AttemptRecord {
                id,
                started_ms: now_ms,
                finished_ms: None,
                master: None,
                registered: false,
                diagnostics: String::new(),
            },
            activated: false,
            am_partition,
            asks: BTreeMap::new(),
            blacklist: BTreeSet::new(),
            progress_percent: 0,
            tracking_url: String::new(),
            rpc: None,
            launched_ms: Since::default(),
            containers_issued: 0,
            mailbox: Mailbox::default(),
            registered_constraints: Since::default(),
            calls_left: Since::default(),
        }
    }

    pub fn id(&self) -> AttemptId {
        self.record.id
    }

    /// Whether the attempt has ended. A large one stays current until its containers have too.
    pub fn is_closed(&self) -> bool {
        self.record.finished_ms.is_some()
    }

    /// The asks that still want containers.
    pub fn waiting(&self) -> impl Iterator<Item = (AskKey, &Ask)> {
        self.asks.iter().filter(|(_, ask)| ask.count > 0).map(|(key, ask)| (*key, ask))
    }
}
