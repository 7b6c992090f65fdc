//! The tokens with which an AM calls NodeManagers. As in stock, it is sent each only once.
//!
//! What it has is remembered by its connection alone, so a new one only means sending them again.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use heddle_core::AttemptId;
use heddle_core::model::Grant;
use heddle_rm::views::{MasterView, NodeAddress};
use heddle_yarn_proto as pb;
use rustc_hash::FxHashSet;

use crate::{encode, tokens};

/// Keeps a connection's memory to about that of its buffers.
const REMEMBERED_NODES: usize = 1_024;

/// A keyed hash of a node's name as the node spells it, which is how an AM files its token.
type Address = u64;

/// The nodes for which the AM at the other end of a connection has a token.
#[derive(Default)]
pub(crate) struct NodeTokens {
    /// The key that signed them.
    key_id: i32,
    hasher: RandomState,
    received: FxHashSet<Address>,
    /// Those in the latest reply, which may have been lost, and that reply's id.
    sent: Vec<Address>,
    sent_in: u32,
}

impl NodeTokens {
    /// Takes note of the response id in an AM's call, which is that of the last reply that it had.
    pub(super) fn acknowledge(&mut self, response_id: u32) {
        let sent = std::mem::take(&mut self.sent);
        if response_id == self.sent_in {
            let room = REMEMBERED_NODES - self.received.len();
            self.received.extend(sent.into_iter().take(room));
        }
    }

    /// The tokens that must go with `grants` in the reply with this id.
    pub(super) fn for_reply<'a>(
        &mut self,
        master: &MasterView,
        attempt: AttemptId,
        response_id: u32,
        grants: impl IntoIterator<Item = &'a Grant>,
    ) -> Vec<pb::NmTokenProto> {
        if self.key_id != master.node_key.id {
            *self = Self { key_id: master.node_key.id, ..Self::default() };
        }
        let nodes = grants.into_iter().map(|grant| master.address_of(grant));
        let address = |node: &NodeAddress| self.hasher.hash_one((&node.host, node.port));
        let nodes = nodes.map(|node| (address(node), node));
        let nodes = BTreeMap::from_iter(nodes.filter(|(it, _)| !self.received.contains(it)));
        (self.sent, self.sent_in) = (nodes.keys().copied().collect(), response_id);
        let token = |node| pb::NmTokenProto {
            node_id: Some(encode::node_id(node)),
            token: Some(tokens::node_token(master, attempt, node)),
        };
        nodes.into_values().map(token).collect()
    }
}
