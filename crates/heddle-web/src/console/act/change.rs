//! What the pages of simple changes share. Each only describes its [`Change`], alike from the page's
//! query and from the posted form, so that what is shown and what is done cannot differ.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Request as HttpRequest};
use axum::response::{IntoResponse, Response};
use heddle_core::Refusal;
use heddle_core::request::Request;
use maud::{Markup, html};

use super::field::{Field, Mistake};
use super::form::{Offer, Permission};
use super::posted::Posted;
use crate::console::frame::Section;
use crate::console::parts::{hidden, theirs};
use crate::console::text::sentence;
use crate::console::visit::Visit;
use crate::door::Door;
use crate::failure::Failure;
use crate::params::Params;

pub(super) struct Change {
    pub title: String,
    /// What would happen, and to what.
    pub about: Markup,
    /// Why there is nothing to do, if so. The page then has no form.
    pub moot: Option<String>,
    /// The fields that say what the change is to, which the visitor does not see.
    pub subject: Params,
    pub fields: Vec<Field>,
    pub permission: Permission,
    /// The words on the button.
    pub label: String,
    pub destroys: bool,
    pub command: String,
    /// Where the visitor goes afterwards, or instead.
    pub back: String,
    /// What the fields ask for, and the sentence that says that it has been done.
    pub deed: Result<(Deed, String), Mistake>,
}

pub(super) enum Deed {
    Write(Request),
    TransferLead(String),
}

/// A request for a change's page, or for the change itself.
pub(super) struct Asked {
    /// The application in the address, if there is one.
    pub id: String,
    by: By,
}

enum By {
    Looking(Visit),
    Posting(Posted),
}

impl Asked {
    pub(super) fn visit(&self) -> &Visit {
        match &self.by {
            By::Looking(visit) | By::Posting(Posted { visit, .. }) => visit,
        }
    }

    pub(super) fn fields(&self) -> &Params {
        match &self.by {
            By::Looking(visit) => &visit.params,
            By::Posting(posted) => &posted.fields,
        }
    }

    /// What a field holds, or nothing.
    pub(super) fn text(&self, name: &str) -> &str {
        self.fields().get(name).unwrap_or_default().trim()
    }

    pub(super) fn is_posted(&self) -> bool {
        matches!(self.by, By::Posting(_))
    }

    pub(super) async fn answer(
        &self,
        section: Section,
        change: Result<Change, Failure>,
    ) -> Response {
        let change = match change {
            Ok(change) => change,
            Err(failure) => return self.visit().still_page(section, None, Err(failure)),
        };
        let page = |mistake, failure| {
            let content = self.content(&change, mistake, failure);
            self.visit().still_page(section, Some(&change.title), Ok(content))
        };
        match (&self.by, &change.deed) {
            (By::Looking(_), _) => page(None, None),
            (By::Posting(_), Err(mistake)) => {
                let status = Failure::from(Refusal::invalid(&mistake.why)).status;
                (status, page(Some(mistake), None)).into_response()
            }
            (By::Posting(posted), Ok((deed, done))) => match carry_out(deed, posted).await {
                Ok(()) => posted.done(&change.back, done),
                Err(failure) => (failure.status, page(None, Some(&failure))).into_response(),
            },
        }
    }

    fn content(
        &self,
        change: &Change,
        mistake: Option<&Mistake>,
        failure: Option<&Failure>,
    ) -> Markup {
        // A denial is shown in the button's place, and need not be said twice.
        let failure = failure.filter(|it| change.permission.as_ref().err() != Some(&it.message));
        html! {
            div .deed {
                h1 { (theirs(&change.title)) }
                @if let Some(failure) = failure { (refused(failure)) }
                @if let Some(why) = &change.moot {
                    p { (sentence(why)) }
                    p .actions { a .button href=(change.back) { "Back" } }
                } @else {
                    (change.about)
                    (self.form(change, mistake))
                }
            }
        }
    }

    /// A visitor who may not post the form can still fill it in, and gets the command for their choice.
    fn form(&self, change: &Change, mistake: Option<&Mistake>) -> Markup {
        let (is_allowed, has_fields) = (change.permission.is_ok(), !change.fields.is_empty());
        // Beside a form that is still being filled in, a command would be out of date.
        let has_command = !is_allowed || !has_fields;
        let offer = Offer {
            permission: change.permission.clone(),
            label: change.label.clone(),
            destroys: change.destroys,
            commands: Vec::from_iter(has_command.then(|| change.command.clone())),
            back: change.back.clone(),
        };
        let query = self.visit().params.clone();
        let query = change.fields.iter().fold(query, |query, field| query.without(field.name));
        html! {
            form method=(if is_allowed { "post" } else { "get" }) {
                (hidden(if is_allowed { &change.subject } else { &query }))
                @for field in &change.fields { (field.render(mistake)) }
                @if has_fields && !is_allowed { p .actions { button { "Show the command" } } }
                (offer.button())
            }
        }
    }
}

async fn carry_out(deed: &Deed, posted: &Posted) -> Result<(), Failure> {
    let (service, actor, id) = (&posted.visit.door.service, posted.actor()?, &posted.request_id);
    let outcome = match deed {
        Deed::Write(request) => service.write(actor, request.clone(), id).await.map(drop),
        Deed::TransferLead(to) => service.transfer_lead(actor, to, id).await,
    };
    outcome.map_err(Failure::of_content)
}

fn refused(failure: &Failure) -> Markup {
    // A call that found no leader may still have reached one.
    let verdict = match failure.status.is_server_error() {
        true => "The change may or may not have been made: ",
        false => "Nothing was changed: ",
    };
    html! { p #refused .callout.refused role="alert" { b { (verdict) } (sentence(&failure.message)) "." } }
}

impl FromRequest<Arc<Door>> for Asked {
    type Rejection = Response;

    async fn from_request(request: HttpRequest, door: &Arc<Door>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let id = Path::from_request_parts(&mut parts, door).await;
        let by = match parts.method.is_safe() {
            true => By::Looking(Visit::of(&parts, door).await?),
            false => {
                By::Posting(Posted::from_request(HttpRequest::from_parts(parts, body), door).await?)
            }
        };
        Ok(Self { id: id.map(|Path(id)| id).unwrap_or_default(), by })
    }
}
