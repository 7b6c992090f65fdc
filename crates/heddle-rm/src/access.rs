//! What each kind of caller may do. `docs/security.md` has the same as a table.

use heddle_core::config::Caller;
use heddle_core::{AppId, AttemptId, NodeId, Refusal, State};
use heddle_trust::{Identity, Role};

use crate::{Error, Freshness, Service};

#[derive(Clone, Debug)]
pub enum Principal {
    /// Without TLS, everyone may do everything.
    Anyone,
    Holder(Identity),
    Master(AttemptId),
}

impl Principal {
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
    pub fn may_enter(&self) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn may_administer(&self) -> Result<(), Refusal> {
        self.must_be(&[Role::Admin], "administer the cluster")
    }

    pub fn must_be_a_person(&self) -> Result<(), Refusal> {
        self.must_be(&[Role::Admin, Role::User], "do that, which is for users and administrators")
    }

    pub fn may_run_node(&self, node: &NodeId) -> Result<(), Refusal> {
        match self {
            Self::Anyone => Ok(()),
            Self::Holder(identity) if identity.may_run_node_on(&node.host) => Ok(()),
            _ => Err(self.denial(&format!("act for node {node}"))),
        }
    }

    pub fn may_see(&self, app: AppId) -> Result<(), Refusal> {
        match self {
            Self::Master(attempt) if attempt.app != app => Err(self.denial(&format!("see {app}"))),
            _ => Ok(()),
        }
    }

    /// A user is who the certificate says. An administrator may act as anyone.
    pub fn acting_as(&self, claimed: &str) -> Result<Caller, Refusal> {
        self.must_be_a_person()?;
        Ok(match self {
            Self::Holder(it) if it.role == Role::User || claimed.is_empty() => {
                Caller::named(&it.name)
            }
            _ => Caller::named(claimed),
        })
    }

    fn user(&self) -> Option<&str> {
        match self {
            Self::Holder(Identity { role: Role::User, name }) => Some(name),
            _ => None,
        }
    }
}

impl Service {
    /// An attempt's own AM, or whoever runs an unmanaged one.
    pub async fn may_drive(&self, principal: &Principal, attempt: AttemptId) -> Result<(), Error> {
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
    pub async fn may_change(&self, principal: &Principal, app: AppId) -> Result<(), Error> {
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
            Ok::<_, Refusal>((Caller::named(state.app(app)?.user()), state.settings().acls_enabled))
        };
        // An owner never changes, so the leader is needed only for an application that is new here.
        match self.read(Freshness::Stale, look).await?.1 {
            Ok((owner, false)) => Ok((owner, false)),
            _ => Ok(self.read(Freshness::Linearizable, look).await?.1?),
        }
    }
}
