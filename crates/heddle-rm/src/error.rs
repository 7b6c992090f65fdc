use heddle_core::Refusal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// Nothing was changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No leader with a quorum was found. The call may have taken effect, and can be repeated.
    #[error("{0}")]
    Unavailable(String),
}

impl From<heddle_raft::Unavailable> for Error {
    fn from(cause: heddle_raft::Unavailable) -> Self {
        match cause {
            heddle_raft::Unavailable::TooLarge { .. } => Refusal::limit(cause.to_string()).into(),
            _ => Self::Unavailable(cause.to_string()),
        }
    }
}
