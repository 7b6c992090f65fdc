//! Who is asking, and whether they may. `docs/security.md` has the same as a table.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use heddle_core::bounds::quote;
use heddle_core::config::Caller;
use heddle_core::model::App;
use heddle_core::{Refusal, State};
use heddle_rm::Principal;
use heddle_trust::Role;

use crate::door::{Door, Setup};
use crate::failure::Failure;
use crate::listener::Peer;
use crate::params::Params;

/// Stock's name for a visitor who has not given one.
pub(crate) const NOBODY: &str = "dr.who";
/// Marks what the application proxy sends, since an AM can name a replica as its own address.
pub(crate) const VIA_PROXY: &str = "1.1 heddle-proxy";

const COOKIE: &str = "hadoop.auth=";

/// What a request shows of its sender.
struct Visitor {
    peer: Peer,
    /// Stock's `user.name`, or the cookie that stands for it.
    claimed: Option<String>,
    headers: HeaderMap,
}

impl Visitor {
    fn of(parts: &Parts) -> Self {
        let named = Params::of(&parts.uri).get("user.name").map(String::from);
        let claimed = named.or_else(|| name_in_cookie(&parts.headers));
        Self { peer: Peer::of(parts).clone(), claimed, headers: parts.headers.clone() }
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.headers.contains_key(*name))
    }

    /// Whether it started on this machine. A proxy here passes on requests from anywhere, and so does
    /// a browser for a site whose name has been pointed at loopback.
    fn is_local(&self, setup: &Setup) -> bool {
        let host_of =
            |address: &str| Some(address.parse::<Authority>().ok()?.host().to_lowercase());
        let is_own = |host: String| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || setup.addresses.values().any(|own| host_of(own).as_ref() == Some(&host))
        };
        let named = self.headers.get(header::HOST);
        self.peer.address.ip().to_canonical().is_loopback()
            && !self.has_any(&["via", "forwarded", "x-forwarded-for"])
            && named.is_none_or(|host| host.to_str().ok().and_then(host_of).is_some_and(is_own))
    }

    /// The holder of a certificate. Without one, `Anyone` if `is_trusted` and the cluster has no TLS.
    fn principal(&self, setup: &Setup, is_trusted: bool) -> Result<Principal, Failure> {
        let why = match (&self.peer.identity, &setup.credentials) {
            (Some(identity), _) => {
                let principal = Principal::Holder(identity.clone());
                principal.must_be_a_person()?;
                return Ok(principal);
            }
            (None, None) if is_trusted => return Ok(Principal::Anyone),
            (None, Some(_)) => {
                "this cluster needs HTTPS, and a certificate from `heddle certs issue`"
            }
            (None, None) if setup.insecure => "from beyond loopback, a change needs a user.name",
            (None, None) => {
                "this is open only on loopback, until the cluster has `tls` or `insecure`"
            }
        };
        Err(Failure::new(StatusCode::UNAUTHORIZED, why))
    }

    fn may_read(&self, setup: &Setup) -> Result<Principal, Failure> {
        // Hadoop's own ports would tell anyone the same.
        if setup.site.is_some() && self.peer.identity.is_none() {
            return Ok(Principal::Anyone);
        }
        self.principal(setup, setup.insecure || self.is_local(setup))
    }

    fn may_write(&self, setup: &Setup) -> Result<Principal, Failure> {
        // Not even from this origin: the proxy serves AMs' pages here, and the console only reads.
        let mut hops = self.headers.get_all(header::VIA).iter();
        if self.has_any(&["origin", "sec-fetch-site"]) || hops.any(|hop| hop == VIA_PROXY) {
            return Err(Refusal::denied("a web page may not change the cluster").into());
        }
        let is_named = self.claimed.as_deref().is_some_and(|name| name != NOBODY);
        self.principal(setup, self.is_local(setup) || (setup.insecure && is_named))
    }

    fn caller(&self, principal: &Principal) -> Result<Caller, Refusal> {
        let unnamed = if matches!(principal, Principal::Anyone) { NOBODY } else { "" };
        principal.acting_as(self.claimed.as_deref().unwrap_or(unnamed))
    }
}

/// Hadoop's Java clients give their name once, with `OPTIONS`, and after that only this cookie. Like
/// the name itself it proves nothing, so it is not signed.
pub(crate) async fn greet(params: Params) -> impl IntoResponse {
    let cookie = params.get("user.name").map(|name| {
        let name = String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()));
        [(header::SET_COOKIE, format!("{COOKIE}\"u={name}\"; Path=/ws; HttpOnly"))]
    });
    (cookie, ())
}

fn name_in_cookie(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let cookie =
        lines.flat_map(|line| line.split(';')).find_map(|it| it.trim().strip_prefix(COOKIE))?;
    let mut fields = form_urlencoded::parse(cookie.trim_matches('"').as_bytes());
    fields.find(|(key, name)| key == "u" && !name.is_empty()).map(|(_, name)| name.into())
}

/// Someone who may read.
pub(crate) struct Reader {
    /// `None` for an administrator's certificate.
    viewer: Option<Caller>,
}

impl Reader {
    /// Whether they may see more of an application than a listing shows to anyone.
    pub(crate) fn may_view(&self, state: &State, app: &App) -> bool {
        self.viewer.as_ref().is_none_or(|viewer| state.may_view(app, viewer))
    }

    pub(crate) fn must_view(&self, state: &State, app: &App) -> Result<(), Refusal> {
        match &self.viewer {
            Some(viewer) if !state.may_view(app, viewer) => Err(Refusal::denied(format!(
                "user {} may not view {}",
                quote(&viewer.user),
                app.id
            ))),
            _ => Ok(()),
        }
    }
}

impl FromRequestParts<Arc<Door>> for Reader {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let visitor = Visitor::of(parts);
        let principal = visitor.may_read(&door.setup)?;
        if matches!(&principal, Principal::Holder(identity) if identity.role == Role::Admin) {
            return Ok(Self { viewer: None });
        }
        let mut viewer = visitor.caller(&principal)?;
        if door.service.glance(|state| state.settings().acls_enabled) {
            viewer = door.service.caller(&viewer.user).await;
        }
        Ok(Self { viewer: Some(viewer) })
    }
}

/// Someone who may ask for changes.
pub(crate) struct Writer {
    pub principal: Principal,
    pub caller: Caller,
    from: IpAddr,
}

impl Writer {
    /// Their name for the audit trail, if they may administer the cluster.
    pub(crate) async fn as_administrator(&self, door: &Door) -> Result<String, Failure> {
        self.principal.may_administer()?;
        if let Principal::Holder(identity) = &self.principal {
            return Ok(identity.to_string());
        }
        let caller = door.service.caller(&self.caller.user).await;
        let is_listed = door.read(|state| Ok(state.settings().admin_acl.allows(&caller))).await?;
        if !is_listed && door.setup.owner.as_deref() != Some(&caller.user) {
            let why = format!("user {} is not in yarn.admin.acl", quote(&caller.user));
            return Err(Refusal::denied(why).into());
        }
        Ok(format!("{} (unverified, through REST from {})", caller.user, self.from))
    }
}

impl FromRequestParts<Arc<Door>> for Writer {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let visitor = Visitor::of(parts);
        let principal = visitor.may_write(&door.setup)?;
        Ok(Self { caller: visitor.caller(&principal)?, principal, from: visitor.peer.address.ip() })
    }
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    /// The statuses of a read and of a write, in a cluster of agents without TLS.
    fn verdicts(
        insecure: bool,
        from: &str,
        user: &str,
        header: (&'static str, &'static str),
    ) -> [u16; 2] {
        let addresses = [("rm1".into(), "rm1.example.com:8088".into())].into();
        let setup = Setup { credentials: None, insecure, owner: None, site: None, addresses };
        let address = (from.parse::<IpAddr>().unwrap(), 50_000).into();
        let header = (HeaderName::from_static(header.0), HeaderValue::from_static(header.1));
        let visitor = Visitor {
            peer: Peer { address, is_encrypted: false, identity: None },
            claimed: Some(user.to_owned()).filter(|user| !user.is_empty()),
            headers: HeaderMap::from_iter([header]),
        };
        let verdicts = [visitor.may_read(&setup), visitor.may_write(&setup)];
        verdicts.map(|verdict| verdict.map_or_else(|failure| failure.status.as_u16(), |_| 200))
    }

    const PLAIN: (&str, &str) = ("host", "rm1.example.com:8088");

    #[test]
    fn loopback_is_open() {
        for from in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            for host in ["localhost:8088", "[::1]:8088", "127.0.0.1", "RM1.example.com:9000"] {
                assert_eq!(verdicts(false, from, "", ("host", host)), [200, 200], "{from} {host}");
            }
        }
    }

    #[test]
    fn beyond_loopback_a_change_needs_insecure_and_a_name() {
        assert_eq!(verdicts(false, "192.0.2.1", "ann", PLAIN), [401, 401]);
        assert_eq!(verdicts(true, "192.0.2.1", "", PLAIN), [200, 401]);
        assert_eq!(verdicts(true, "192.0.2.1", NOBODY, PLAIN), [200, 401]);
        assert_eq!(verdicts(true, "192.0.2.1", "ann", PLAIN), [200, 200]);
    }

    #[test]
    fn what_is_only_passed_on_through_loopback_is_not_local() {
        for header in
            [("host", "other.example"), ("x-forwarded-for", "192.0.2.1"), ("via", "1.1 lb")]
        {
            assert_eq!(verdicts(false, "127.0.0.1", "ann", header), [401, 401], "{header:?}");
        }
    }

    #[test]
    fn no_page_may_write() {
        for header in [("origin", "null"), ("sec-fetch-site", "same-origin"), ("via", VIA_PROXY)] {
            assert_eq!(verdicts(true, "127.0.0.1", "ann", header), [200, 403], "{header:?}");
        }
    }
}
