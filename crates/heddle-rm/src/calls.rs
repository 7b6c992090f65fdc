//! What a replica asks of the leader, and how that travels between replicas.
//!
//! A forwarded call is written at the format level in force, like everything else that another
//! replica reads, and its answer at the level of the call. So these types grow as stored ones do:
//! see [`heddle_core::format`].

use std::time::Duration;

use bytes::Bytes;
use heddle_core::command::{Allocation, RequestId};
use heddle_core::format::{self, CodecError, FIRST_LEVEL, Needs};
use heddle_core::model::{NodeKey, NodeSpec};
use heddle_core::request::{AskRequest, Heartbeat, Request};
use heddle_core::yarn::{AskEdit, NodeManagerHeartbeat, NodeManagerReply, Vitals};
use heddle_core::{
    AllocateReply, AttemptId, HeartbeatReply, RegisterMasterReply, RegisterNodeReply,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{Contents, Wanted};
use crate::{ConfigChange, ConfigReport, Error, Roster, Written};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// `by` names whoever asked for an administrative change.
    Write {
        request: Request,
        request_id: Option<RequestId>,
        by: Option<String>,
    },
    Configure {
        change: ConfigChange,
        dry_run: bool,
        request_id: Option<RequestId>,
        by: String,
    },
    RegisterNode(Box<NodeSpec>),
    Heartbeat(Heartbeat),
    RegisterMaster {
        attempt: AttemptId,
        tracking_url: String,
    },
    Allocate(Allocation<AskRequest>),
    NodeManagerHeartbeat(NodeManagerHeartbeat),
    AllocateByEdits(
        #[cfg_attr(test, serde(deserialize_with = "crate::formats::allocation_by_edits"))]
        Allocation<AskEdit>,
    ),
    Operate {
        operation: Operation,
        by: String,
        request_id: RequestId,
    },
    Roster,
    /// Asks for what the leader has heard in heartbeats, and kept out of the log.
    Vitals(Needs<3>),
    /// Goes to the active replica, which need not lead.
    ReadFiles(Needs<3>, Wanted),
}

impl Call {
    /// Whether such calls come in great numbers, and wait for nothing but the log.
    pub(crate) fn is_routine(&self) -> bool {
        self.is_of_a_node() || self.is_allocate()
    }

    pub(crate) fn is_of_a_node(&self) -> bool {
        matches!(
            self,
            Self::Heartbeat(_)
                | Self::NodeManagerHeartbeat(_)
                | Self::RegisterNode(_)
                | Self::Write { request: Request::RegisterNodeManager(_), .. }
        )
    }

    pub(crate) fn is_allocate(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::AllocateByEdits(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    Change(heddle_raft::Change),
    TransferLead(String),
    RaiseLevel(u8),
    /// Only adds a record to the audit trail.
    Note(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Written(Written),
    Configured(ConfigReport),
    NodeRegistered(RegisterNodeReply),
    Heartbeat(HeartbeatReply),
    MasterRegistered(Box<RegisterMasterReply>),
    Allocated(Box<AllocateReply>),
    NodeManagerHeartbeat(Box<NodeManagerReply>),
    Operated(()),
    Roster(Roster),
    Vitals(Vec<(NodeKey, Vitals)>, Needs<3>),
    Files(Needs<3>, Contents),
}

/// A call, and how long the leader may hold it for news.
pub(crate) type Forwarded = (Call, Duration);
pub(crate) type Answer = Result<Reply, Error>;

/// Writes a forwarded call or its answer at `level`, with the level in front.
pub(crate) fn encode(level: u8, message: &impl Serialize) -> Result<Bytes, CodecError> {
    // Level 2 changed no call, and the release that has only levels 1 and 2 reads only a 1 here.
    let level = if level == 2 { FIRST_LEVEL } else { level };
    format::encode(level, &(level, message)).map(Bytes::from)
}

/// Reads what [`encode`] wrote, and returns its level too.
pub(crate) fn decode<T: DeserializeOwned>(
    mut bytes: &[u8],
    newest_level: u8,
) -> Result<(u8, T), Error> {
    let decoded = format::leading_level(bytes, newest_level)
        .and_then(|level| format::decode(level, &mut bytes));
    decoded.map_err(|cause| {
        Error::Unavailable(format!("another replica's message cannot be read: {cause}"))
    })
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
