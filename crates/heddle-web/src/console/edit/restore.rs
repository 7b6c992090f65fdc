//! The way back to an earlier version of the configuration.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use heddle_core::format::Since;
use heddle_core::{ConfigVersion, Refusal};
use heddle_rm::Freshness::Stale;
use heddle_rm::{ConfigChange, QueueEdit};
use maud::{Markup, html};

use super::difference::differences;
use super::review::{
    Review, check_is_mutable, configure, follows_file, for_the_files, not_applied,
};
use crate::console::act::{Offer, Posted, command};
use crate::console::configuration::{kept_version, made, version_address};
use crate::console::frame::Section;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::ration::Place;

pub(super) async fn page(visit: Visit, place: Place, Path(version): Path<String>) -> Response {
    show(&visit, place, &version, None).await
}

pub(super) async fn post(place: Place, Path(version): Path<String>, posted: Posted) -> Response {
    match restore(&posted, &version).await {
        Ok(response) => response,
        Err(it) => {
            (it.status, show(&posted.visit, place, &version, Some(&it)).await).into_response()
        }
    }
}

async fn restore(posted: &Posted, version: &str) -> Result<Response, Failure> {
    let (visit, base) = (&posted.visit, posted.fields.number("base")?);
    let wanted = kept_version(visit, version).await?;
    let (_, in_force) = visit.door.service.config_version(&visit.actor, Stale, None).await?;
    if changes_queues(&in_force, &wanted) {
        check_is_mutable(visit)?;
    }
    // Below level 3 the leader cannot be told which version the visitor saw, so it is compared here.
    let based_on = Since::if_at(visit.door.service.status().level, base);
    // After a first click, the version that has come between is the wanted one.
    if based_on.is_none() && base != Some(in_force.version) && in_force.source != wanted.source {
        return Err(Refusal::conflict("the configuration has changed meanwhile").into());
    }
    let change = ConfigChange::Restore { version: wanted.version, based_on };
    let now = configure(posted, change, &posted.request_id).await?.version;
    let what = format!("Version {now} is now in force. It is the same as {}.", wanted.version);
    Ok(posted.done(&version_address(now), what))
}

fn changes_queues(before: &ConfigVersion, after: &ConfigVersion) -> bool {
    QueueEdit::scope(&before.source) != QueueEdit::scope(&after.source)
}

async fn show(visit: &Visit, place: Place, version: &str, failure: Option<&Failure>) -> Response {
    let (section, title) = (Section::CONFIGURATION, "Go back");
    let versions = async {
        let (_, in_force) = visit.door.service.config_version(&visit.actor, Stale, None).await?;
        Ok((kept_version(visit, version).await?, in_force))
    };
    let (wanted, in_force) = match versions.await {
        Ok(both) => both,
        Err(failure) => return visit.still_page(section, Some(title), Err(failure)),
    };
    let opening = html! {
        h1 { "Go back to version " (wanted.version) }
        @if let Some(failure) = failure { (not_applied(failure)) }
        p { "Version " (wanted.version) ": " (made(&wanted)) }
        p { "Version " (in_force.version) ", in force: " (made(&in_force)) }
    };
    visit.slow_page(place, (section, title), opening, offer(visit.clone(), wanted, in_force))
}

async fn offer(
    visit: Visit,
    wanted: Arc<ConfigVersion>,
    in_force: Arc<ConfigVersion>,
) -> Result<Markup, Failure> {
    let (visit, before, after, version) =
        (&visit, &in_force.source, &wanted.source, wanted.version);
    if differences(before, after).next().is_none() {
        return Ok(html! { p .empty { "Every key is already as that version has it." } });
    }
    let review = Review::of(visit, ConfigChange::Restore { version, based_on: Since(None) }).await;
    let sections = review.sections(visit, before, after).await;
    let offer = Offer {
        permission: review.permission.clone(),
        label: format!("Go back to version {version}"),
        destroys: false,
        commands: vec![command(["config", "restore", &version.to_string()])],
        back: Section::CONFIGURATION.path.into(),
    };
    Ok(html! {
        (sections)
        @if !review.has_errors() {
            @if follows_file(visit) && changes_queues(&in_force, &wanted) {
                (for_the_files(before, after, &offer.commands))
            } @else {
                (offer.form(html! { input type="hidden" name="base" value=(in_force.version); }))
            }
        }
    })
}
