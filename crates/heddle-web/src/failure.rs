//! A request that could not be met, as stock's REST API reports one.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_core::{Refusal, RefusalKind};
use heddle_rm::Error;
use serde_json::json;

use crate::rest::Json;

const NOT_AUTHORISED: &str = "org.apache.hadoop.security.authorize.AuthorizationException";

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub status: StatusCode,
    pub message: String,
    class: &'static str,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let class = match status {
            StatusCode::UNAUTHORIZED => NOT_AUTHORISED,
            StatusCode::FORBIDDEN => "org.apache.hadoop.yarn.webapp.ForbiddenException",
            StatusCode::NOT_FOUND => "org.apache.hadoop.yarn.webapp.NotFoundException",
            StatusCode::SERVICE_UNAVAILABLE => "org.apache.hadoop.ipc.StandbyException",
            _ => "org.apache.hadoop.yarn.webapp.BadRequestException",
        };
        Self { status, message: message.into(), class }
    }

    pub(crate) fn overloaded() -> Self {
        let message = "the replica is overloaded with requests: try again shortly";
        let class = "org.apache.hadoop.ipc.RetriableException";
        Self { class, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) }
    }

    /// For a caller who may not act as the user whom `doAs` names.
    pub(crate) fn of_impersonation(cause: Error) -> Self {
        match Self::from(cause) {
            it if it.status == StatusCode::FORBIDDEN => Self { class: NOT_AUTHORISED, ..it },
            it => it,
        }
    }

    /// For a request in which what was not found is a queue or a label, and not what its URL names.
    pub(crate) fn of_content(cause: impl Into<Self>) -> Self {
        match cause.into() {
            it if it.status == StatusCode::NOT_FOUND => {
                Self::new(StatusCode::BAD_REQUEST, it.message)
            }
            it => it,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.kind {
            RefusalKind::NotFound => StatusCode::NOT_FOUND,
            RefusalKind::Denied => StatusCode::FORBIDDEN,
            RefusalKind::Outdated => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, refusal.message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Unavailable(why) => Self::new(StatusCode::SERVICE_UNAVAILABLE, why),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = json!({"RemoteException": {
            "exception": self.class.rsplit('.').next(),
            "message": self.message,
            "javaClassName": self.class,
        }});
        (self.status, Json::from(body)).into_response()
    }
}
