//! Kerberos on the web port: SPNEGO, the cookie that stands for it, and delegation tokens.

mod cookie;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_config::Spnego;
use heddle_core::Refusal;
use heddle_ipc::Token;
use heddle_kerberos::{Accepted, Acceptor};
use heddle_rm::{Actor, Channel, Error, Proven};

use self::cookie::Signer;
use crate::door::Door;
use crate::failure::Failure;
use crate::listener::Peer;
use crate::params::Params;
use crate::proxy::Apart;
use crate::rest::delegation;

/// These tell a stranger only how the replica is.
const OPEN_PATHS: [&str; 3] = ["/health/live", "/health/ready", "/isActive"];
const TOKEN_HEADERS: [&str; 2] = ["x-hadoop-delegation-token", "hadoop-yarn-auth-delegation-token"];
pub(crate) const TOKEN_PARAMETER: &str = "delegation";
const SCHEME: &str = "Negotiate";

/// The sender of a request, as Kerberos vouches for them.
#[derive(Clone)]
pub(crate) struct Vouched(pub Actor);

/// Lets no request pass without a ticket, a cookie, a token or one of Heddle's certificates.
pub(crate) async fn authenticate(
    State(door): State<Arc<Door>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let (path, peer) = (parts.uri.path(), Peer::of(&parts).clone());
    let guard =
        door.setup.spnego().filter(|_| !OPEN_PATHS.contains(&path) && peer.identity.is_none());
    let Some((settings, acceptor)) = guard else {
        return next.run(Request::from_parts(parts, body)).await;
    };

    let gate = Gate { door: &door, settings, acceptor, peer: &peer };
    let mut headers = HeaderMap::new();
    match gate.identify(&parts, &mut headers).await {
        Ok(Some(proven)) => {
            let actor = door.service.actor_of(proven, Channel::Http { from: peer.address.ip() });
            parts.extensions.insert(Vouched(actor));
        }
        Ok(None) if settings.open_paths.iter().any(|open| open == path) => {}
        Ok(None) => {
            let why = "this cluster needs a Kerberos ticket: run kinit, and have the client use SPNEGO, as `curl --negotiate -u :` does";
            return (
                [(header::WWW_AUTHENTICATE, SCHEME)],
                Failure::new(StatusCode::UNAUTHORIZED, why),
            )
                .into_response();
        }
        Err(failure) => return failure.into_response(),
    }
    // No token is handed out where an AM's script could read it.
    let token_call = match parts.extensions.get::<Apart>() {
        Some(_) => None,
        None => delegation::by_parameter(&door, &mut parts).await,
    };
    let mut response = match token_call {
        Some(answer) => answer.into_response(),
        None => next.run(Request::from_parts(parts, body)).await,
    };
    for (name, value) in &headers {
        response.headers_mut().append(name, value.clone());
    }
    response
}

struct Gate<'a> {
    door: &'a Door,
    settings: &'a Spnego,
    acceptor: &'a Acceptor,
    peer: &'a Peer,
}

impl Gate<'_> {
    /// `None` if the request offers no proof that is still good. The answer gets `headers`.
    async fn identify(
        &self,
        request: &Parts,
        headers: &mut HeaderMap,
    ) -> Result<Option<Proven>, Failure> {
        let (service, text) =
            (&self.door.service, |name: &str| request.headers.get(name)?.to_str().ok());
        let signer = Signer::of(self.door).await;
        if let Some(principal) = signer.principal_in(&request.headers, service.now_ms()) {
            return Ok(Some(service.ticket_holder(&principal)?));
        }
        let params = Params::of(&request.uri);
        if let Some(token) =
            TOKEN_HEADERS.into_iter().find_map(text).or(params.get(TOKEN_PARAMETER))
        {
            return self.token_holder(token).await.map(Some);
        }

        let offered = text(header::AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        let Some((_, ticket)) = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
        else {
            return Ok(None);
        };
        let ticket = BASE64_STANDARD
            .decode(ticket.trim())
            .map_err(|_| Refusal::denied("the ticket is not in Base64"))?;
        let Accepted { principal, answer, .. } =
            self.acceptor.accept(ticket).await.map_err(|error| {
                tracing::warn!(peer = %self.peer.address, reason = %error, "refused a request");
                Refusal::denied(error.to_string())
            })?;
        let proven = service.ticket_holder(&principal)?;
        let proof = HeaderValue::try_from(format!("{SCHEME} {}", BASE64_STANDARD.encode(&answer)));
        headers.extend(
            proof.ok().filter(|_| !answer.is_empty()).map(|it| (header::WWW_AUTHENTICATE, it)),
        );
        let cookie =
            signer.cookie(&proven, self.settings, service.now_ms(), self.peer.is_encrypted);
        headers.extend(cookie.map(|it| (header::SET_COOKIE, it)));
        Ok(Some(proven))
    }

    /// A token earns no cookie, which would outlast its cancellation.
    async fn token_holder(&self, text: &str) -> Result<Proven, Failure> {
        let token = Token::from_url_text(text).map_err(|why| Refusal::denied(why.to_string()))?;
        self.door.delegations()?.holder(&token).await.map_err(|error| match error {
            Error::Refused(why) => Refusal::denied(why.message).into(),
            unavailable => unavailable.into(),
        })
    }
}
