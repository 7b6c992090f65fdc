//! Who is calling.

use heddle_core::Refusal;
use heddle_proto::USER_METADATA;
use heddle_rm::Principal;
use heddle_trust::{Credentials, Identity, token_of};
use tonic::service::Interceptor;
use tonic::{Request, Status};

/// Lets a service's calls through if they come from someone whom it `admits`.
#[derive(Clone)]
pub(crate) struct Guard {
    pub credentials: Option<Credentials>,
    pub admits: fn(&Principal) -> Result<(), Refusal>,
}

impl Interceptor for Guard {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let principal = match (&self.credentials, token_of(&request)) {
            (None, _) => Principal::Anyone,
            // Before the certificate, so that an agent can have a reader's token tried.
            (Some(credentials), Some(token)) => {
                let attempt = credentials.verify(token).and_then(|subject| subject.parse().ok());
                Principal::Master(
                    attempt.ok_or_else(|| {
                        Status::unauthenticated("the token is not this cluster's")
                    })?,
                )
            }
            (Some(_), None) => {
                Principal::Holder(Identity::of_caller(&request).ok_or_else(|| {
                    Status::unauthenticated(
                        "this cluster needs a certificate from `heddle certs issue`",
                    )
                })?)
            }
        };
        (self.admits)(&principal).map_err(|refusal| Status::permission_denied(refusal.message))?;
        request.extensions_mut().insert(principal);
        Ok(request)
    }
}

pub(crate) fn principal_of<T>(request: &Request<T>) -> Principal {
    request.extensions().get().cloned().expect("every service has a guard")
}

/// The caller's name in the audit trail.
pub(crate) fn audited_name<T>(request: &Request<T>) -> String {
    if let Principal::Holder(identity) = principal_of(request) {
        return identity.to_string();
    }
    let claimed = request.metadata().get_bin(USER_METADATA).and_then(|name| name.to_bytes().ok());
    let claimed =
        claimed.map_or("someone".into(), |name| String::from_utf8_lossy(&name).into_owned());
    let from = request.remote_addr().map(|address| format!(", from {}", address.ip()));
    format!("{claimed} (unverified{})", from.unwrap_or_default())
}
