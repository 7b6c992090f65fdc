//! Who may act as whom, and the calls of `yarn rmadmin` about users.

use std::net::IpAddr;

use heddle_config::Refresh;
use heddle_core::bounds::quote;
use heddle_core::request::Request;
use heddle_core::{Name, Refusal, RefusalKind};
use heddle_ipc::Exception;
use heddle_rm::{Actor, Error, Service};
use heddle_yarn_proto as pb;
use ipnet::IpNet;

use crate::door::{Answer, Door};
use crate::exception;

const NOT_AUTHORISED: &str = "org.apache.hadoop.security.authorize.AuthorizationException";

impl Door {
    /// The user whom a call is from. `real` is the proxy user who sent it, if one did.
    pub(crate) async fn authenticate(
        &self,
        effective: &str,
        real: Option<&str>,
        from: IpAddr,
    ) -> Answer<Name> {
        let user = self.short_name(effective)?;
        if let Some(real) = real {
            let allowed = check_proxy(&self.service, &self.short_name(real)?, &user, from).await;
            allowed.map_err(|error| match error {
                Error::Refused(why) if why.kind == RefusalKind::Denied => {
                    Exception::new(NOT_AUTHORISED, why.message)
                }
                other => exception::from_error(other),
            })?;
        }
        Ok(user)
    }

    fn short_name(&self, name: &str) -> Answer<Name> {
        self.site.short_name(name).map_err(|why| Exception::new(NOT_AUTHORISED, why.message))
    }

    pub(crate) async fn refresh_proxies(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.refresh(actor, Refresh::Proxies).await
    }

    pub(crate) async fn refresh_admin_acl(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.refresh(actor, Refresh::AdminAcl).await
    }

    pub(crate) async fn refresh_max_priority(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.refresh(actor, Refresh::MaxPriority).await
    }

    pub(crate) async fn refresh_groups(&self, actor: &Actor, _: ()) -> Answer<()> {
        self.refresh(actor, Refresh::Groups).await?;
        self.administer(actor, Ok(Request::ForgetGroups)).await
    }

    pub(crate) async fn groups(
        &self,
        actor: &Actor,
        request: pb::GetGroupsForUserRequestProto,
    ) -> Answer<pb::GetGroupsForUserResponseProto> {
        let user = self.short_name(&request.user)?;
        let groups = self.service.groups_of(actor, &user).await.map_err(exception::from_error)?;
        Ok(pb::GetGroupsForUserResponseProto {
            groups: groups.into_iter().map(Into::into).collect(),
        })
    }
}

/// Authenticates a proxy user at each call, so a rule that is withdrawn also stops connections that are open.
pub async fn check_proxy(
    service: &Service,
    real: &str,
    effective: &str,
    from: IpAddr,
) -> Result<(), Error> {
    let (shown, from) = (real.escape_debug(), from.to_canonical());
    let why = match service.proxy_hosts(&Actor::REPLICA, real, effective).await? {
        None => format!("User: {shown} is not allowed to impersonate {}", effective.escape_debug()),
        Some(hosts) if is_among(&hosts, from).await => return Ok(()),
        Some(_) => format!("Unauthorized connection for super-user: {shown} from IP {from}"),
    };
    Err(Refusal::denied(why).into())
}

/// Host names are tried last, since each costs a look-up.
async fn is_among(hosts: &[String], address: IpAddr) -> bool {
    let network = |host: &str| host.parse().or(host.parse::<IpAddr>().map(IpNet::from)).ok();
    if hosts.iter().any(|host| host == "*" || network(host).is_some_and(|it| it.contains(&address)))
    {
        return true;
    }
    for name in hosts.iter().filter(|host| network(host).is_none()) {
        match tokio::net::lookup_host((name.as_str(), 0)).await {
            Ok(found) => {
                if found.map(|it| it.ip()).any(|it| it == address) {
                    return true;
                }
            }
            Err(cause) => tracing::warn!("cannot resolve the proxy host {}: {cause}", quote(name)),
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_host_is_a_wildcard_an_address_a_network_or_a_name() {
        let here = IpAddr::from([127, 0, 0, 1]);
        for host in ["*", "127.0.0.1", "127.0.0.0/8", "localhost"] {
            assert!(is_among(&["192.0.2.1".into(), host.into()], here).await, "{host}");
        }
        assert!(!is_among(&["127.0.0.2".into(), "127.1.0.0/16".into()], here).await);
        assert!(!is_among(&[], here).await);
    }
}
