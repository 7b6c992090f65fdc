//! Who may read a container's logs, in a cluster that has TLS.

use std::time::Duration;

use heddle_client::proto::GetApplicationRequest;
use heddle_client::{Client, Error};
use heddle_trust::{Identity, Peer, Revocations, Role, token_of};
use tokio::time::timeout;
use tonic::{Code, Request, Status};

use super::revocations;

/// Logs are needed most when no replica answers, so then the revocations already known must do.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);

/// Admits administrators, the application's owner, and its AMs. A replica reads for a visitor of its
/// console, whom it has held to the same rule.
pub(super) async fn check<T>(
    cluster: &Client,
    revoked: &Revocations,
    request: &Request<T>,
    application_id: String,
) -> Result<(), Status> {
    let denial = || {
        Status::permission_denied(format!(
            "the logs of {application_id} are for its owner and administrators"
        ))
    };
    let _ = timeout(REFRESH_TIMEOUT, revocations::learn(cluster, revoked, None)).await;
    let holder = Peer::of(request).identity();
    let holder = holder.map_err(|revoked| Status::unauthenticated(revoked.to_string()))?;
    let (client, user) = match (token_of(request), holder) {
        // Only a replica can check a token, and it shows an AM no application but its own.
        (Some(token), _) => (cluster.clone().with_token(token).map_err(|_| denial())?, None),
        (None, Some(Identity { role: Role::Admin | Role::Replica, .. })) => return Ok(()),
        (None, Some(Identity { role: Role::User, name })) => (cluster.clone(), Some(name)),
        (None, _) => return Err(denial()),
    };
    // A stale read works without a leader, but may be from before the submission.
    let ask = |stale| {
        client.get_application(GetApplicationRequest {
            application_id: application_id.clone(),
            stale,
            page_size: 1,
        })
    };
    let found = match ask(true).await {
        Err(error) if error.code() == Some(Code::NotFound) => ask(false).await,
        other => other,
    };
    match found.map(|found| found.application.unwrap_or_default().user) {
        Ok(owner) if user.is_none_or(|user| *user == owner) => Ok(()),
        Err(Error::Unavailable(why)) => Err(Status::unavailable(why)),
        _ => Err(denial()),
    }
}
