//! The fix for an application that waits, as `heddle explain` gives it.
//!
//! The form holds the changes themselves. What is applied is what the visitor saw, whatever another
//! trial would find by then.

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use heddle_core::config::Properties;
use heddle_core::format::Needs;
use heddle_core::request::Request;
use heddle_core::{AppId, ConfigVersion, Label, Refusal};
use heddle_rm::Freshness::Stale;
use heddle_rm::trial::{Change, Fix, Goal, Remedy, commands};
use heddle_rm::{Action, ConfigChange, Proposed, QueueEdit};
use maud::{Markup, html};

use super::review::{
    Review, check_is_mutable, configure, follows_file, for_the_files, not_applied,
};
use crate::console::act::{Offer, Posted};
use crate::console::frame::Section;
use crate::console::parts::{app_link, counted, hidden, number};
use crate::console::text::sentence;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::params::Params;
use crate::ration::Place;

pub(super) async fn page(visit: Visit, place: Place, Path(app): Path<String>) -> Response {
    show(&visit, place, &app, html! {}).await
}

pub(super) async fn post(place: Place, Path(app): Path<String>, posted: Posted) -> Response {
    let mut steps_taken = 0;
    match apply(&posted, &app, &mut steps_taken).await {
        Ok(response) => response,
        Err(failure) => {
            let news = html! {
                (not_applied(&failure))
                p {
                    @if steps_taken > 0 { "Its first " (counted(steps_taken, "command")) " took effect. " }
                    "This is what a trial finds now."
                }
            };
            (failure.status, show(&posted.visit, place, &app, news).await).into_response()
        }
    }
}

async fn apply(posted: &Posted, app: &str, steps_taken: &mut u64) -> Result<Response, Failure> {
    let (app, steps): (AppId, _) = (app.parse()?, steps(&posted.fields)?);
    if steps.is_empty() {
        return Err(Refusal::invalid("the form has no change").into());
    }
    if posted.fields.get("queue_key").is_some() {
        check_is_mutable(&posted.visit)?;
    }
    for step in steps {
        let id = Some(&posted.request_id).filter(|it| !it.is_empty());
        let id = id.map(|it| format!("{it}.{steps_taken}")).unwrap_or_default();
        match step {
            Proposed::Configuration(change) => _ = configure(posted, change, &id).await?,
            Proposed::Labels(request) => {
                posted.visit.door.service.write(posted.actor()?, request, &id).await?;
            }
        }
        *steps_taken += 1;
    }
    Ok(posted.done(&format!("/cluster/app/{app}"), "The fix has been applied."))
}

/// A change as a field of the form, unless it has to be made on a machine or in the host files.
fn field(change: &Change) -> Option<(&'static str, String)> {
    Some(match change {
        Change::AddLabel(label) => ("label", label.as_str().into()),
        Change::Set(it) if it.is_of_queues => ("queue_key", format!("{}={}", it.key, it.needed)),
        Change::Set(it) => ("setting", format!("{}={}", it.key, it.needed)),
        Change::Map(node, label) => ("map", format!("{node}={}", label.as_str())),
        Change::Recommission { node, is_shut_out: false, .. } => ("recommission", node.to_string()),
        Change::Recommission { .. }
        | Change::Start(_)
        | Change::Repair(_)
        | Change::AddNodes { .. } => return None,
    })
}

/// The calls that make a form's changes, in the order in which the trial made them.
fn steps(fields: &Params) -> Result<Vec<Proposed>, Refusal> {
    let pairs = |name| fields.all(name).map(|it| it.split_once('=').unwrap_or((it, "")));
    let keys = |name| Properties::from_iter(pairs(name).map(|(key, it)| (key.into(), it.into())));
    let mut steps = Vec::new();
    if fields.get("label").is_some() {
        let label = |name: &str| Ok::<_, Refusal>(Label { name: name.parse()?, exclusive: true });
        let labels = fields.all("label").map(label).collect::<Result<_, _>>()?;
        steps.push(Proposed::Labels(Request::AddLabels(labels)));
    }
    if fields.get("queue_key").is_some() {
        let (global, based_on) = (keys("queue_key"), fields.number("base")?);
        let edit = QueueEdit { global, based_on, ..QueueEdit::default() }.bounded()?;
        steps.push(Proposed::Configuration(ConfigChange::EditQueues(Needs, edit)));
    }
    if fields.get("setting").is_some() {
        let change = ConfigChange::Settings { set: keys("setting"), unset: Vec::new() };
        steps.push(Proposed::Configuration(change));
    }
    if fields.get("map").is_some() {
        let mapping = |(node, label): (&str, &str)| Ok((node.parse()?, Some(label.parse()?)));
        let mappings = pairs("map").map(mapping).collect::<Result<_, Refusal>>()?;
        steps.push(Proposed::Labels(Request::MapNodes(mappings)));
    }
    if fields.get("recommission").is_some() {
        let nodes = fields.all("recommission").map(str::parse).collect::<Result<_, _>>()?;
        steps.push(Proposed::Labels(Request::Recommission(nodes)));
    }
    Ok(steps)
}

async fn show(visit: &Visit, place: Place, app: &str, news: Markup) -> Response {
    let app = match viewable(visit, app).await {
        Ok(app) => app,
        Err(failure) => return visit.still_page(Section::APPS, Some("Fix"), Err(failure)),
    };
    let goal = if visit.params.get("all").is_some() { Goal::WholeAsk } else { Goal::OneContainer };
    let goals =
        [("", "One container", Goal::OneContainer), ("?all=yes", "The whole ask", Goal::WholeAsk)];
    let opening = html! {
        h1 .name { "A fix for " (app_link(app)) }
        (news)
        nav .tabs aria-label="To start" {
            span { "To start" }
            @for (query, name, it) in goals {
                a href={ "/cluster/app/" (app) "/fix" (query) } aria-current=[(it == goal).then_some("true")] { (name) }
            }
        }
    };
    visit.slow_page(place, (Section::APPS, "Fix"), opening, found(visit.clone(), app, goal))
}

async fn viewable(visit: &Visit, app: &str) -> Result<AppId, Failure> {
    let (service, app) = (&visit.door.service, app.parse()?);
    service.app_summary(&visit.actor, Stale, app).await?;
    service.authorize(&visit.actor, Action::ReadAppDetails(app)).await?;
    Ok(app)
}

async fn found(visit: Visit, app: AppId, goal: Goal) -> Result<Markup, Failure> {
    let service = &visit.door.service;
    // This is read first, so that the guard also catches a change that is made during the trials.
    let (_, in_force) = service.config_version(&visit.actor, Stale, None).await?;
    Ok(match service.fix(&visit.actor, Stale, app, goal).await?.1 {
        Fix::Found(_, remedy) => offer(&visit, app, &remedy, &in_force).await?,
        Fix::NotNeeded => html! {
            p .empty { "It needs no fix: it waits for nothing that does not start by itself." }
        },
        Fix::NotFound(_) => html! {
            p .empty { "In trials, no change of limits, labels or nodes started it. It has to ask for something else." }
        },
    })
}

async fn offer(
    visit: &Visit,
    app: AppId,
    remedy: &Remedy,
    in_force: &ConfigVersion,
) -> Result<Markup, Failure> {
    let base = Params::default().and("base", &in_force.version.to_string());
    let fields = remedy.changes.iter().filter_map(field).fold(base, |all, it| all.and(it.0, &it.1));
    let (steps, before) = (steps(&fields)?, &in_force.source);
    let mut after = before.clone();
    for change in &remedy.changes {
        if let Change::Set(setting) = change {
            setting.apply(&mut after);
        }
    }
    let mut permission = Ok(());
    for step in &steps {
        let action = match step {
            Proposed::Configuration(change) => change.action(),
            Proposed::Labels(_) => Action::Administer,
        };
        permission = permission.and(visit.may(action).await);
    }
    let is_whole = remedy.changes.iter().all(is_done_by_the_form);
    // A what-if tries one call, so it would mislead about a fix that needs more.
    let sections = match &steps[..] {
        [Proposed::Configuration(change)] if is_whole => {
            Review::of(visit, change.clone()).await.sections(visit, before, &after).await
        }
        _ => html! {},
    };
    let offer = Offer {
        permission,
        label: if is_whole { "Apply the fix" } else { "Apply the rest" }.into(),
        destroys: remedy.preempted > 0,
        commands: commands(&remedy.changes),
        back: format!("/cluster/app/{app}"),
    };
    Ok(html! {
        (summary(remedy)) (sections)
        @if follows_file(visit) && fields.get("queue_key").is_some() {
            (for_the_files(before, &after, &offer.commands))
        } @else if !steps.is_empty() {
            (offer.form(hidden(&fields)))
        } @else if !offer.commands.is_empty() {
            p { "Then run " code { (offer.commands.join("; ")) } "." }
        }
    })
}

fn is_done_by_the_form(change: &Change) -> bool {
    field(change).is_some() && !matches!(change, Change::Recommission { has_left: true, .. })
}

fn summary(remedy: &Remedy) -> Markup {
    let waiting = counted(remedy.waiting.into(), "waiting container");
    html! {
        section #fix .callout {
            h2 {
                "In a trial, this started " (number(remedy.started.into())) " of " (waiting)
                @if remedy.preempted > 0 { ", and preempted " (counted(remedy.preempted, "container")) }
            }
            ul {
                @for change in &remedy.changes {
                    li {
                        (sentence(&change.summary()))
                        @if !is_done_by_the_form(change) { " " b { "This needs work outside the console." } }
                        @if let Change::AddNodes { .. } = change { " " a href=(Section::ADVICE.path) { "Advice for all that waits" } }
                    }
                }
            }
            p .note {
                @if remedy.is_smallest { "Nothing less would do." } @else { "The search was cut short, so less might do." }
            }
        }
    }
}
