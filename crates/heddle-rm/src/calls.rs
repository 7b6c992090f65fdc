//! What a replica asks of the leader. Between replicas these travel in bincode: only ever append
//! variants.

use heddle_core::command::Allocation;
use heddle_core::model::NodeSpec;
use heddle_core::request::{AskRequest, Heartbeat, Request};
use heddle_core::yarn::{AskEdit, ManagerBeat, ManagerOrders};
use heddle_core::{AllocateReply, AttemptId, MasterWelcome, Name, NodeWelcome, Orders};
use serde::{Deserialize, Serialize};

use crate::{ConfigChange, ConfigReport, Written};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    Write { request: Request, request_id: Option<Name> },
    Configure { change: ConfigChange, dry_run: bool, request_id: Option<Name> },
    RegisterNode(Box<NodeSpec>),
    Heartbeat(Heartbeat),
    RegisterMaster { attempt: AttemptId, tracking_url: String },
    Allocate(Allocation<AskRequest>),
    ManagerBeat(ManagerBeat),
    AllocateByEdits(Allocation<AskEdit>),
    HandOver { to: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Written(Written),
    Configured(ConfigReport),
    NodeWelcome(NodeWelcome),
    Orders(Orders),
    MasterWelcome(Box<MasterWelcome>),
    Allocated(Box<AllocateReply>),
    ManagerOrders(ManagerOrders),
    HandedOver(()),
}

/// Unwraps the reply that a call always gets.
macro_rules! expect_reply {
    ($variant:ident, $reply:expr) => {
        match $reply? {
            $crate::calls::Reply::$variant(reply) => Ok(reply),
            _ => Err($crate::Error::Unavailable("the leader answered another kind of call".into())),
        }
    };
}
pub(crate) use expect_reply;
