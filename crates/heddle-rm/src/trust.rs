//! Revoking certificates, and the secrets in AMs' tokens.

use heddle_core::format::Needs;
use heddle_core::model::Revocation;
use heddle_core::request::Request;
use heddle_core::{AppId, Refusal};
use heddle_trust::{Identity, RevocationList, Role};
use tokio::sync::watch;

use crate::access::screen;
use crate::{Action, Actor, Error, Freshness, Served, Service, Written};

/// The cluster's time can be this far ahead of a right clock, and a revocation must not reach a
/// certificate that is issued just after it.
const CLOCK_TOLERANCE_MS: u64 = 5_000;
/// A certificate is valid from this long before its issue, so none that works is from later.
const FURTHEST_AHEAD_MS: u64 = 24 * 3_600_000;

impl Service {
    /// Revokes the certificates that `holder` was issued up to `up_to_ms`. With `is_of_all`, the
    /// cluster's own time counts too, so that a caller's slow clock leaves no recent one valid.
    pub async fn revoke(
        &self,
        actor: &Actor,
        holder: &Identity,
        mut up_to_ms: u64,
        is_of_all: bool,
        request_id: &str,
    ) -> Result<Written, Error> {
        screen(actor, Action::Administer)?;
        // No revocation can be taken back, so one from a fast clock would bar its holder for long.
        if up_to_ms > self.now_ms() + FURTHEST_AHEAD_MS {
            let why =
                "that revocation reaches over a day beyond the cluster's time: check the clock";
            return Err(Refusal::invalid(why).into());
        }
        if is_of_all {
            up_to_ms = up_to_ms.max(self.now_ms().saturating_sub(CLOCK_TOLERANCE_MS));
        }
        let is_replica = holder.role == Role::Replica;
        let revocation = Revocation { holder: holder.holder(), up_to_ms, is_replica };
        self.write(actor, Request::Revoke(revocation, Needs), request_id).await
    }

    /// The revocations, as they are and as they grow.
    pub async fn revocations(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<(Served, watch::Receiver<RevocationList>), Error> {
        let list = self.replicated.revocations.watch();
        self.view(actor, Action::ReadCluster, freshness, |_, _| Ok(list)).await
    }

    /// The secret in the tokens of an application's AMs, for a door that signs one.
    pub async fn token_secret(&self, actor: &Actor, app: AppId) -> Result<Vec<u8>, Error> {
        self.find(actor, Action::Authenticate, |state, _| {
            let unknown = || Refusal::not_found(format!("unknown application {app}"));
            state.token_secret(app).map(Vec::from).ok_or_else(unknown)
        })
        .await
    }

    /// The secret in the tokens of an application's AMs, for a door that checks one and cannot wait.
    pub fn known_token_secret(&self, actor: &Actor, app: AppId) -> Result<Vec<u8>, Error> {
        screen(actor, Action::Authenticate)?;
        let secret = self.replicated.read().state.token_secret(app).map(Vec::from);
        secret.ok_or_else(|| Error::Unavailable(format!("{} has yet to hear of {app}", self.id)))
    }
}
