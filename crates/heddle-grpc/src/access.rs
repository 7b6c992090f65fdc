//! Who is calling, and what they may do. `docs/security.md` has the same as a table.

use heddle_core::config::Caller;
use heddle_core::{AppId, AttemptId, NodeId, Refusal, State};
use heddle_proto::USER_METADATA;
use heddle_rm::{Error, Freshness};
use heddle_trust::{Credentials, Identity, Role, token_of};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::decode;
use crate::door::Door;

#[derive(Clone, Debug)]
pub(crate) enum Principal {
    /// Without TLS, everyone may do everything.
    Anyone,
    Holder(Identity),
    Master(AttemptId),
}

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

/// The caller's name in the audit trail.
pub(crate) fn audited_name<T>(request: &Request<T>) -> String {
    if let Principal::Holder(identity) = Principal::of(request) {
        return identity.to_string();
    }
    let claimed = request.metadata().get_bin(USER_METADATA).and_then(|name| name.to_bytes().ok());
    let claimed =
        claimed.map_or("someone".into(), |name| String::from_utf8_lossy(&name).into_owned());
    let from = request.remote_addr().map(|address| format!(", from {}", address.ip()));
    format!("{claimed} (unverified{})", from.unwrap_or_default())
}

impl Principal {
    pub(crate) fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get().cloned().expect("every service has a guard")
    }

    fn denial(&self, action: &str) -> Refusal {
        Refusal::denied(match self {
            Self::Anyone => format!("nobody may {action}"),
            Self::Holder(identity) => format!("{identity} may not {action}"),
            Self::Master(attempt) => format!("the AM of {attempt} may not {action}"),
        })
    }

    fn must_be(&self, roles: &[Role], action: &str) -> Result<(), Refusal> {
        match self {
            Self::Anyone => Ok(()),
            Self::Holder(identity) if roles.contains(&identity.role) => Ok(()),
            _ => Err(self.denial(action)),
        }
    }

    /// For a service whose calls are open to every identity, or decide for themselves.
    pub(crate) fn may_enter(&self) -> Result<(), Refusal> {
        Ok(())
    }

    pub(crate) fn may_administer(&self) -> Result<(), Refusal> {
        self.must_be(&[Role::Admin], "administer the cluster")
    }

    pub(crate) fn must_be_a_person(&self) -> Result<(), Refusal> {
        self.must_be(&[Role::Admin, Role::User], "do that, which is for users and administrators")
    }

    pub(crate) fn may_run_node(&self, node: &NodeId) -> Result<(), Refusal> {
        match self {
            Self::Anyone => Ok(()),
            Self::Holder(identity) if identity.may_run_node_on(&node.host) => Ok(()),
            _ => Err(self.denial(&format!("act for node {node}"))),
        }
    }

    pub(crate) fn may_see(&self, app: AppId) -> Result<(), Refusal> {
        match self {
            Self::Master(attempt) if attempt.app != app => Err(self.denial(&format!("see {app}"))),
            _ => Ok(()),
        }
    }

    /// A user is who the certificate says. An administrator may act as anyone.
    pub(crate) fn acting_as(&self, claimed: &str) -> Result<Caller, Refusal> {
        self.must_be_a_person()?;
        Ok(match self {
            Self::Holder(it) if it.role == Role::User || claimed.is_empty() => {
                decode::caller(&it.name)
            }
            _ => decode::caller(claimed),
        })
    }

    fn user(&self) -> Option<&str> {
        match self {
            Self::Holder(Identity { role: Role::User, name }) => Some(name),
            _ => None,
        }
    }
}

impl Door {
    /// An attempt's own AM, or whoever runs an unmanaged one.
    pub(crate) async fn may_drive(
        &self,
        principal: &Principal,
        attempt: AttemptId,
    ) -> Result<(), Error> {
        let denial = || principal.denial(&format!("act for {attempt}"));
        match principal {
            Principal::Master(own) if *own == attempt => return Ok(()),
            Principal::Master(_) => return Err(denial().into()),
            _ => principal.must_be_a_person()?,
        }
        match principal.user() {
            Some(user) if self.ownership(attempt.app).await?.0.user != user => Err(denial().into()),
            _ => Ok(()),
        }
    }

    /// Where stock lets anyone change any application because ACLs are off, a user may change only
    /// their own.
    pub(crate) async fn may_change(&self, principal: &Principal, app: AppId) -> Result<(), Error> {
        let Some(user) = principal.user() else { return Ok(()) };
        match self.ownership(app).await? {
            (owner, false) if owner.user != user => {
                Err(principal.denial(&format!("change {app}")).into())
            }
            _ => Ok(()),
        }
    }

    /// An application's owner, and whether ACLs are on.
    async fn ownership(&self, app: AppId) -> Result<(Caller, bool), Error> {
        let look = |state: &State| {
            Ok::<_, Refusal>((
                decode::caller(state.app(app)?.user()),
                state.settings().acls_enabled,
            ))
        };
        // An owner never changes, so the leader is needed only for an application that is new here.
        match self.service.read(Freshness::Stale, look).await?.1 {
            Ok((owner, false)) => Ok((owner, false)),
            _ => Ok(self.service.read(Freshness::Linearizable, look).await?.1?),
        }
    }
}
