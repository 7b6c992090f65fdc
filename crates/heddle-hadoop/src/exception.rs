//! Errors as Java exceptions. A stock client decides what to do next by the class's name alone.
//!
//! None is a plain `IOException`, which a client would take for a broken replica and retry.

use heddle_core::{Refusal, RefusalKind};
use heddle_ipc::Exception;
use heddle_rm::Error;

/// Sends the client to the next replica.
const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
/// Ends an AM, with no try at another replica.
pub(crate) const INVALID_TOKEN: &str =
    "org.apache.hadoop.security.token.SecretManager$InvalidToken";
pub(crate) const SERVICE_FAILED: &str = "org.apache.hadoop.ha.ServiceFailedException";

/// The classes of `org.apache.hadoop.yarn.exceptions`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Yarn,
    /// A client that has just submitted the application submits it again.
    ApplicationNotFound,
    /// An AM shuts down.
    ApplicationAttemptNotFound,
    /// An AM registers again.
    ApplicationMasterNotRegistered,
    ContainerNotFound,
    InvalidApplicationMasterRequest,
    InvalidResourceBlacklistRequest,
    InvalidResourceRequest,
    /// MapReduce kills its job.
    InvalidLabelResourceRequest,
    YARNFeatureNotEnabled,
}

impl Class {
    pub(crate) fn with(self, message: impl ToString) -> Exception {
        let class = format!("org.apache.hadoop.yarn.exceptions.{self:?}Exception");
        Exception::new(class, message.to_string())
    }
}

pub(crate) fn from(refusal: Refusal) -> Exception {
    Class::Yarn.with(refusal)
}

pub(crate) fn from_error(error: Error) -> Exception {
    classify(error, |_| Class::Yarn)
}

/// The exception for an error in a call that names an application.
pub(crate) fn about_app(error: impl Into<Error>) -> Exception {
    classify(error.into(), |kind| match kind {
        RefusalKind::NotFound => Class::ApplicationNotFound,
        _ => Class::Yarn,
    })
}

/// The exception for an error in a client's call that names an attempt.
pub(crate) fn about_attempt(error: Error) -> Exception {
    classify(error, |kind| match kind {
        RefusalKind::NotFound => Class::ApplicationNotFound,
        RefusalKind::Fenced => Class::ApplicationAttemptNotFound,
        _ => Class::Yarn,
    })
}

/// The exception for an error in a call that asks for containers.
pub(crate) fn about_asks(error: impl Into<Error>) -> Exception {
    classify(error.into(), |kind| match kind {
        RefusalKind::Invalid => Class::InvalidResourceRequest,
        RefusalKind::Label => Class::InvalidLabelResourceRequest,
        RefusalKind::Fenced => Class::ApplicationAttemptNotFound,
        _ => Class::Yarn,
    })
}

pub(crate) fn not_supported(what: impl std::fmt::Display) -> Exception {
    Class::YARNFeatureNotEnabled.with(format!("{what} is not supported by Heddle"))
}

fn classify(error: Error, class: impl FnOnce(RefusalKind) -> Class) -> Exception {
    match error {
        Error::Refused(refusal) => class(refusal.kind).with(refusal),
        Error::Unavailable(why) => Exception::new(STANDBY, why),
    }
}
