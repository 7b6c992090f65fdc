//! A form that a page of the console has posted: the only way in which a browser changes anything.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use heddle_rm::Actor;
use ring::digest::{SHA256, digest};

use crate::access::{check_origin, poster};
use crate::console::frame;
use crate::console::visit::Visit;
use crate::door::Door;
use crate::failure::Failure;
use crate::notices::DONE;
use crate::params::Params;
use crate::ration::BODY_BYTES;

/// The field that tells one showing of a form from the next.
pub(super) const NONCE: &str = "nonce";
const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// It is extracted only if the request comes from the console's own origin.
pub(in crate::console) struct Posted {
    /// For reading, and for showing the page again.
    pub visit: Visit,
    pub fields: Params,
    /// The same for a repeat of this request, so that a second click or a reload has no effect.
    pub request_id: String,
    body: Bytes,
    writer: Result<Actor, Failure>,
}

impl Posted {
    /// The fields in their order, with the empty ones that `fields` leaves out.
    pub(in crate::console) fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(&self.body).into_owned()
    }

    /// The actor of every change that the form makes.
    pub(in crate::console) fn actor(&self) -> Result<&Actor, Failure> {
        self.writer.as_ref().map_err(Failure::clone)
    }

    /// Sends the visitor to the console's page at `address`, which then shows `what` was done.
    pub(in crate::console) fn done(&self, address: &str, what: impl Into<String>) -> Response {
        let id = self.visit.door.notices.add(self.visit.actor.user(), what.into());
        let joint = if address.contains('?') { '&' } else { '?' };
        Redirect::to(&format!("{address}{joint}{DONE}={id}")).into_response()
    }
}

impl FromRequest<Arc<Door>> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, door: &Arc<Door>) -> Result<Self, Response> {
        let refused = |status, why: &str| frame::refusal(&Failure::new(status, why));
        let (parts, body) = request.into_parts();
        check_origin(&parts).map_err(|failure| frame::refusal(&failure))?;
        let (visit, writer) = (Visit::of(&parts, door).await?, poster(&parts, door).await);
        let kind = parts.headers.get(header::CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(FORM_TYPE.as_bytes())) {
            let why = format!("a form is sent as {FORM_TYPE}");
            return Err(refused(StatusCode::UNSUPPORTED_MEDIA_TYPE, &why));
        }
        let body = to_bytes(body, BODY_BYTES).await.map_err(|_| {
            let why = format!("a form has at most {} MB", BODY_BYTES >> 20);
            refused(StatusCode::PAYLOAD_TOO_LARGE, &why)
        })?;
        let fields = Params::parse(&body);
        // A form that is sent again with other values, after "Back", is another request.
        let request_id = fields.get(NONCE).map_or_else(String::new, |_| {
            let whole = [parts.uri.to_string().as_bytes(), b" ", &body].concat();
            BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, &whole).as_ref()[..18])
        });
        Ok(Self { visit, fields, request_id, body, writer })
    }
}
