//! Authentication: the [`Actor`] behind a request. The service layer decides what it may do.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use heddle_config::{NameRules, WebSettings};
use heddle_core::{Name, Refusal};
use heddle_rm::{Actor, Channel, Proof};
use heddle_trust::{Identity, Role};

use crate::door::{Door, Setup};
use crate::failure::Failure;
use crate::listener::Peer;
use crate::params::Params;
use crate::spnego::Vouched;

/// Marks what the application proxy sends, since an AM can name a replica as its own address.
pub(crate) const VIA_PROXY: &str = "1.1 heddle-proxy";

pub(crate) const COOKIE: &str = "hadoop.auth";

/// What a request shows of its sender.
struct Sender {
    peer: Peer,
    vouched: Option<Actor>,
    /// Stock's `user.name`, or the cookie that stands for it.
    claimed: Option<String>,
    /// Stock's `doAs`.
    acts_for: Option<String>,
    headers: HeaderMap,
}

impl Sender {
    fn of(parts: &Parts) -> Self {
        let (params, headers) = (Params::of(&parts.uri), parts.headers.clone());
        let claimed =
            params.get("user.name").map(String::from).or_else(|| name_in_cookie(&headers));
        let acts_for = params.get_in_any_case("doAs").map(String::from);
        let vouched = parts.extensions.get().map(|Vouched(actor)| actor.clone());
        Self { peer: Peer::of(parts).clone(), vouched, claimed, acts_for, headers }
    }

    /// The name that is claimed, unless the site takes no notice of names.
    fn name(&self, setup: &Setup) -> Option<&str> {
        self.claimed.as_deref().filter(|_| setup.takes_names())
    }

    fn is_named(&self, setup: &Setup) -> bool {
        self.name(setup).is_some_and(|name| name != WebSettings::NOBODY)
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.headers.contains_key(*name))
    }

    /// Whether the request started on this machine. A proxy here passes on requests from anywhere, and so does
    /// a browser for a site whose name has been pointed at loopback.
    fn is_local(&self, setup: &Setup) -> bool {
        self.peer.address.ip().to_canonical().is_loopback()
            && !is_forwarded(&self.headers)
            && self.names_a_replica(setup)
    }

    /// Whether the request's `Host` is one that no stranger's DNS can point here.
    fn names_a_replica(&self, setup: &Setup) -> bool {
        let host_of =
            |address: &str| Some(address.parse::<Authority>().ok()?.host().to_lowercase());
        let is_own = |host: String| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || setup.addresses.values().any(|own| host_of(own).as_ref() == Some(&host))
        };
        let named = self.headers.get(header::HOST);
        named.is_none_or(|host| host.to_str().ok().and_then(host_of).is_some_and(is_own))
    }

    /// The holder of a certificate. Without one, the name that is claimed if `is_believed` and the
    /// cluster has no TLS.
    fn actor(&self, setup: &Setup, is_believed: bool) -> Result<Actor, Failure> {
        let why = match (&self.peer.identity, &setup.credentials) {
            (Some(identity), _) if matches!(identity.role, Role::Admin | Role::User) => {
                let claimed = self.claimed.as_deref().unwrap_or_default();
                return Ok(Actor::certified(identity.clone()).acting_as(claimed));
            }
            (Some(identity), _) => {
                let why =
                    format!("{identity} may not use HTTP, which is for users and administrators");
                return Err(Refusal::denied(why).into());
            }
            (None, None) if is_believed => return self.believed(setup),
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

    fn believed(&self, setup: &Setup) -> Result<Actor, Failure> {
        let web = setup.web();
        let user = match self.name(setup) {
            Some(name) => short_name(setup, name)?,
            None if web.allows_anonymous || setup.spnego().is_some() => {
                web.static_user.as_deref().unwrap_or(WebSettings::NOBODY).into()
            }
            None => return Err(unnamed("this cluster serves nobody without a user.name")),
        };
        Ok(self.simple(setup, &user))
    }

    fn simple(&self, setup: &Setup, user: &str) -> Actor {
        Actor::simple(user, setup.owner.as_deref(), Channel::Http { from: self.peer.address.ip() })
    }

    fn reader(&self, setup: &Setup) -> Result<Actor, Failure> {
        if let Some(actor) = &self.vouched {
            return Ok(actor.clone());
        }
        // Hadoop's own ports would tell anyone the same, or else the site has left this route open.
        if setup.site.is_some() && self.peer.identity.is_none() {
            return self.believed(setup);
        }
        self.actor(setup, setup.insecure || self.is_local(setup))
    }

    /// A page may write only through the console's forms.
    fn refuse_pages(&self) -> Result<(), Failure> {
        let mut hops = self.headers.get_all(header::VIA).iter();
        if self.has_any(&["origin", "sec-fetch-site"]) || hops.any(|hop| hop == VIA_PROXY) {
            return Err(Refusal::denied("a web page may not change the cluster").into());
        }
        Ok(())
    }

    fn writer(&self, setup: &Setup) -> Result<Actor, Failure> {
        self.refuse_pages()?;
        self.author(setup)
    }

    /// The actor of a change from one of the console's forms. Any site can point a name of its own at
    /// a replica, and so share an origin with it, but it gets no ticket or certificate that way.
    fn poster(&self, setup: &Setup) -> Result<Actor, Failure> {
        if !setup.web().has_ui_actions {
            let why =
                "yarn.resourcemanager.webapp.ui-actions.enabled is off, so the console only reads";
            return Err(Refusal::denied(why).into());
        }
        let actor = self.author(setup)?;
        if self.vouched.is_none() && !self.peer.is_encrypted && !self.names_a_replica(setup) {
            let why = "without HTTPS or Kerberos, the console takes changes only at a replica's own address";
            return Err(Refusal::denied(why).into());
        }
        Ok(actor)
    }

    /// The actor of a change, by whichever route.
    fn author(&self, setup: &Setup) -> Result<Actor, Failure> {
        if setup.has_kerberos() && self.peer.identity.is_none() {
            let why = "on a site with Kerberos a change needs SPNEGO: see hadoop.http.authentication.type";
            return self.vouched.clone().ok_or_else(|| Refusal::denied(why).into());
        }
        let is_somebody = self.peer.identity.is_some() || self.name(setup).is_some();
        if !is_somebody && setup.web().static_user.is_none() {
            return Err(unnamed("a change needs a user, and this site has no static one"));
        }
        self.actor(setup, self.is_local(setup) || (setup.insecure && self.is_named(setup)))
    }

    /// Hadoop's own commands have no certificate, so a name counts as it does at `rmadmin`'s port.
    fn operator(&self, setup: &Setup) -> Result<Actor, Failure> {
        let is_open = setup.site.is_some() && !setup.has_kerberos();
        if is_open && self.peer.identity.is_none() && self.is_named(setup) {
            self.refuse_pages()?;
            return self.believed(setup);
        }
        self.writer(setup)
    }

    /// The user for whom `actor` asks to act, if the proxy rules allow it. As in stock, a caller
    /// without a name stays the static user.
    async fn on_behalf(&self, door: &Door, actor: Actor) -> Result<Actor, Failure> {
        let (setup, from) = (&door.setup, self.peer.address.ip());
        if let Some(own) = actor.as_proven() {
            // As in stock, a token stands for its owner alone.
            let Some(other) = self.acts_for.as_ref().filter(|_| own.proof == Proof::Ticket) else {
                return Ok(actor);
            };
            let other = door.service.proxied(own, other)?;
            door.service
                .check_proxy(&own.user, &other.user, from)
                .await
                .map_err(Failure::of_impersonation)?;
            return Ok(door.service.actor_of(other, Channel::Http { from }));
        }
        let Some(other) = self.acts_for.as_ref().filter(|_| setup.web().takes_proxy_users) else {
            return Ok(actor);
        };
        let other = short_name(setup, other)?;
        let proxied = match self.peer.identity.as_ref().map(|identity| identity.role) {
            Some(Role::Admin) => return Ok(actor.acting_as(&other)),
            _ if other == actor.user() => return Ok(actor),
            Some(_) => {
                let identity = Identity::new(Role::User, &other);
                Actor::certified(identity.map_err(|why| Refusal::invalid(why.to_string()))?)
            }
            None if self.name(setup).is_none() => return Ok(actor),
            None => self.simple(setup, &other),
        };
        let allowed = door.service.check_proxy(actor.user(), &other, from);
        allowed.await.map_err(Failure::of_impersonation)?;
        Ok(proxied)
    }
}

/// Whether a gateway or a proxy has passed the request on, by its own word.
pub(crate) fn is_forwarded(headers: &HeaderMap) -> bool {
    ["via", "forwarded", "x-forwarded-for"].iter().any(|name| headers.contains_key(*name))
}

pub(crate) fn short_name(setup: &Setup, name: &str) -> Result<Name, Refusal> {
    match &setup.site {
        Some(site) => site.short_name(name),
        None => NameRules::default().short_name(name),
    }
}

fn unnamed(why: &str) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, why)
}

/// Browsers and Hadoop's Java clients give their name once, and after that only this cookie. Like
/// the name itself it proves nothing, so it is not signed.
pub(crate) async fn remember_name(params: Params, request: Request, next: Next) -> Response {
    let cookie = params.get("user.name").map(|name| {
        let name = String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()));
        // Hadoop's clients parse the cookie, and insist on a principal, a type and an expiry.
        let fields = format!("u={name}&p={name}&t=simple&e=-1");
        (header::SET_COOKIE, format!("{COOKIE}=\"{fields}\"; Path=/; HttpOnly"))
    });
    (AppendHeaders(cookie), next.run(request).await).into_response()
}

/// Answers the `OPTIONS` with which Hadoop's Java clients ask for that cookie.
pub(crate) async fn greet() {}

/// The values of a request's cookies of this name, without their quotes.
pub(crate) fn cookies<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let pairs = lines.flat_map(|line| line.split(';')).filter_map(|it| it.trim().split_once('='));
    pairs.filter(move |(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
}

pub(crate) fn name_in_cookie(headers: &HeaderMap) -> Option<String> {
    let mut fields = form_urlencoded::parse(cookies(headers, COOKIE).next()?.as_bytes());
    fields.find(|(key, name)| key == "u" && !name.is_empty()).map(|(_, name)| name.into())
}

/// What a visitor's name rests on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Certified,
    Vouched,
    Named,
    Unnamed,
}

impl Standing {
    pub(crate) fn of(parts: &Parts, setup: &Setup) -> Self {
        match Sender::of(parts) {
            Sender { vouched: Some(_), .. } => Self::Vouched,
            Sender { peer: Peer { identity: Some(_), .. }, .. } => Self::Certified,
            sender if sender.is_named(setup) => Self::Named,
            _ => Self::Unnamed,
        }
    }
}

/// Extracts a request's actor. A name is believed less readily for a request that changes something.
pub(crate) struct Authenticated(pub Actor);

impl FromRequestParts<Arc<Door>> for Authenticated {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let sender = Sender::of(parts);
        let actor = match parts.method.is_safe() {
            true => sender.reader(&door.setup)?,
            false => {
                door.service.check_not_late()?;
                sender.writer(&door.setup)?
            }
        };
        sender.on_behalf(door, actor).await.map(Self)
    }
}

/// Extracts the actor of a change that `yarn schedulerconf` or `yarn daemonlog` asks for, whatever
/// its method, since both change things with `GET`.
pub(crate) struct Operator(pub Actor);

impl FromRequestParts<Arc<Door>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        door.service.check_not_late()?;
        let sender = Sender::of(parts);
        // Over plain HTTP a page's GET has no header that marks it, but for this one, which no
        // script can remove. A browser would add its ticket, and Java and curl send no such header.
        let may_be_page = parts.method == Method::GET
            && !sender.peer.is_encrypted
            && sender.has_any(&["accept-encoding"]);
        if may_be_page && sender.vouched.is_some() {
            let why = "this could be a web page's request: use HTTPS, or send no Accept-Encoding";
            return Err(Refusal::denied(why).into());
        }
        sender.on_behalf(door, sender.operator(&door.setup)?).await.map(Self)
    }
}

/// Refuses a form that no page of this very origin has sent. Cookies, tickets and certificates prove
/// nothing of that, since a browser adds them to every page's requests, and over plain HTTP it sends
/// no `Sec-Fetch-Site`.
pub(crate) fn check_origin(parts: &Parts) -> Result<(), Failure> {
    let text = |name| parts.headers.get(name).and_then(|it| it.to_str().ok());
    let scheme = if Peer::of(parts).is_encrypted { "https" } else { "http" };
    let own = text(header::HOST).map(|host| format!("{scheme}://{host}"));
    if own.is_some() && own.as_deref() == text(header::ORIGIN) {
        return Ok(());
    }
    let why = "only the console's own pages may send this form. If a gateway is in front of it, \
               open the console at a replica's own address";
    Err(Refusal::denied(why).into())
}

/// Whether the sender of a request would be believed if they posted a form.
pub(crate) fn may_post(parts: &Parts, setup: &Setup) -> Result<(), Failure> {
    Sender::of(parts).poster(setup).map(drop)
}

/// The actor of a form that has passed [`check_origin`].
pub(crate) async fn poster(parts: &Parts, door: &Door) -> Result<Actor, Failure> {
    door.service.check_not_late()?;
    let sender = Sender::of(parts);
    Ok(sender.on_behalf(door, sender.poster(&door.setup)?).await?.through_console())
}

/// The actor of a visit to the console's or an AM's pages, which anyone may make who may read.
pub(crate) async fn visitor(parts: &Parts, door: &Door) -> Result<Actor, Failure> {
    let sender = Sender::of(parts);
    sender.on_behalf(door, sender.reader(&door.setup)?).await
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    type Header = (&'static str, &'static str);

    /// A request to a cluster of agents without TLS.
    fn request(insecure: bool, from: &str, user: &str, header: Header) -> (Sender, Setup) {
        let addresses = [("rm1".into(), "rm1.example.com:8088".into())].into();
        let setup = Setup {
            credentials: None,
            insecure,
            owner: None,
            site: None,
            addresses,
            listening: Vec::new(),
            dropped_log_lines: || 0,
            log_level: |_, _| Err(String::new()),
        };
        let address = (from.parse::<IpAddr>().unwrap(), 50_000).into();
        let header = (HeaderName::from_static(header.0), HeaderValue::from_static(header.1));
        let sender = Sender {
            peer: Peer { address, is_encrypted: false, identity: None },
            vouched: None,
            claimed: Some(user.to_owned()).filter(|user| !user.is_empty()),
            acts_for: None,
            headers: HeaderMap::from_iter([header]),
        };
        (sender, setup)
    }

    fn status(verdict: Result<Actor, Failure>) -> u16 {
        verdict.map_or_else(|failure| failure.status.as_u16(), |_| 200)
    }

    /// The statuses of a read and of a write.
    fn verdicts(insecure: bool, from: &str, user: &str, header: Header) -> [u16; 2] {
        let (sender, setup) = request(insecure, from, user, header);
        [sender.reader(&setup), sender.writer(&setup)].map(status)
    }

    const PLAIN: Header = ("host", "rm1.example.com:8088");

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
        assert_eq!(verdicts(true, "192.0.2.1", WebSettings::NOBODY, PLAIN), [200, 401]);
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
    fn a_form_needs_a_name_as_any_change_does_and_a_host_that_is_a_replicas() {
        let posted = |user, host| {
            let (sender, setup) = request(true, "192.0.2.1", user, ("host", host));
            status(sender.poster(&setup))
        };
        assert_eq!(posted("ann", "rm1.example.com:8088"), 200);
        assert_eq!(posted("ann", "192.0.2.9:8088"), 200);
        assert_eq!(posted("", "rm1.example.com:8088"), 401);
        assert_eq!(posted("ann", "rebound.example:8088"), 403);
    }

    #[test]
    fn no_page_may_write_through_rest() {
        for header in [("origin", "null"), ("sec-fetch-site", "same-origin"), ("via", VIA_PROXY)] {
            assert_eq!(verdicts(true, "127.0.0.1", "ann", header), [200, 403], "{header:?}");
        }
    }
}
