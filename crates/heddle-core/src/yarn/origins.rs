//! Telling a NodeManager's registration or unregistration from a late copy of one.
//!
//! A NodeManager that hedges sends its first call to every replica, and any other repeats a call
//! that has timed out. A replica that was frozen then delivers its copy long afterwards. Neither
//! request says when it was made, but Hadoop's RPC says by which process, and in what order.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Which call of which process carried a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub process: u64,
    /// Rises with each call of the process. Copies that go out together have different numbers.
    pub number: u32,
    /// A digest of the request, which is the same in every copy.
    pub content: u64,
}

/// The last accepted call of each process that has lately been one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origins {
    /// Oldest first.
    calls: VecDeque<Origin>,
    /// Whether the last of all was an unregistration.
    pub has_unregistered: bool,
}

impl Origins {
    const KEPT: usize = 4;

    /// Whether a request has been seen before, or was overtaken by a later one of its process.
    pub(crate) fn is_stale(&self, origin: Origin) -> bool {
        let last = self.calls.iter().find(|call| call.process == origin.process);
        last.is_some_and(|last| origin.content == last.content || origin.number < last.number)
    }

    /// Whether another process has registered since this one did.
    pub(crate) fn is_superseded(&self, origin: Origin) -> bool {
        self.calls.iter().rev().skip(1).any(|call| call.process == origin.process)
    }

    pub(crate) fn record(&mut self, origin: Option<Origin>, is_unregistration: bool) {
        self.has_unregistered = is_unregistration && origin.is_some();
        if let Some(origin) = origin {
            self.calls.retain(|call| call.process != origin.process);
            self.calls.push_back(origin);
            self.calls.drain(..self.calls.len().saturating_sub(Self::KEPT));
        }
    }
}
