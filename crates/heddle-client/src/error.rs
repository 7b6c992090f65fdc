use tonic::{Code, Status};

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client was given no address, or one that is not `host:port`.
    #[error("{0}")]
    Address(String),
    /// The server said no, and changed nothing.
    #[error("{}", .0.message())]
    Refused(Status),
    /// No answer came in time. The call may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// The status code of a refusal; `None` for any other error.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(status) => Some(status.code()),
            Self::Address(_) | Self::Unavailable(_) => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}
