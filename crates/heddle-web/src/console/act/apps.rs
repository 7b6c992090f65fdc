//! Killing, moving and reprioritising an application.

use heddle_core::config::Caller;
use heddle_core::request::Request;
use heddle_rm::Freshness::Stale;
use heddle_rm::views::AppView;
use maud::{Markup, html};

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake, or, plain};
use super::form::command_on;
use crate::console::parts::{ago, app_link, number, theirs};
use crate::failure::Failure;
use crate::params::Params;

pub(super) async fn kill(asked: &Asked) -> Result<Change, Failure> {
    let app = app(asked).await?;
    let (id, request) =
        (app.id.to_string(), Request::Kill { app: app.id, caller: Caller::default() });
    let done = match app.has_ended() {
        true => format!("{id} has ended."),
        false => format!("Killed {id}."),
    };
    Ok(Change {
        title: format!("Kill {id}"),
        about: about(
            &app,
            "Its AM and all of its containers are killed, and it is not tried again. This cannot be undone.",
        ),
        moot: moot(&app),
        subject: Params::default(),
        fields: Vec::new(),
        permission: asked.visit().may_request(request.clone()).await,
        label: "Kill the application".into(),
        destroys: true,
        command: command_on(&["app", "kill"], [&id]),
        back: page(&app),
        deed: Ok((Deed::Write(request), done)),
    })
}

pub(super) async fn move_to_queue(asked: &Asked) -> Result<Change, Failure> {
    let (visit, app, queue) = (asked.visit(), app(asked).await?, asked.text("queue"));
    let id = app.id.to_string();
    let queues = visit.door.service.queue_rights(&visit.actor, Stale).await?;
    let others = queues.iter().filter(|it| it.is_leaf && it.path != app.queue);
    let others = plain(others.map(|it| it.path.as_str()));
    let alone = others.is_empty().then(|| "The cluster has no other leaf queue.".into());
    let request = Request::Move { app: app.id, caller: Caller::default(), queue: queue.into() };
    Ok(Change {
        title: format!("Move {id}"),
        about: about(&app, "Its containers run on, and count against the new queue from then on."),
        moot: moot(&app).or(alone),
        subject: Params::default(),
        fields: vec![Field {
            name: "queue",
            label: "New queue",
            hint: "The queue must have access to each label that the application uses.".into(),
            value: queue.into(),
            control: Control::Choice(others),
        }],
        permission: visit.may_request(request.clone()).await,
        label: "Move".into(),
        destroys: false,
        command: command_on(&["app", "move"], [&id, or(queue, "QUEUE")]),
        back: page(&app),
        deed: match queue {
            "" => Err(Mistake::new("queue", "choose a queue")),
            _ => Ok((Deed::Write(request), format!("Moved {id} to {queue}."))),
        },
    })
}

pub(super) async fn set_priority(asked: &Asked) -> Result<Change, Failure> {
    const CAP: &str = "`yarn.cluster.max-application-priority`";
    let (visit, app, typed) = (asked.visit(), app(asked).await?, asked.text("priority"));
    let id = app.id.to_string();
    let highest = match visit.is_current {
        true => Some(visit.door.service.submission_terms(&visit.actor).await?.max_priority),
        false => None,
    };
    let request =
        |priority| Request::SetPriority { app: app.id, caller: Caller::default(), priority };
    let deed = |priority| {
        let done = match highest.filter(|highest| priority > *highest) {
            Some(highest) => format!("{id} has priority {highest}, the highest that {CAP} allows."),
            None => format!("{id} has priority {priority}."),
        };
        (Deed::Write(request(priority)), done)
    };
    let cap = highest.map(|it| format!(" {CAP} allows up to {it}.")).unwrap_or_default();
    Ok(Change {
        title: format!("Change the priority of {id}"),
        about: about(&app, "A queue that orders by priority serves the higher first."),
        moot: moot(&app),
        subject: Params::default(),
        fields: vec![Field {
            name: "priority",
            label: "New priority",
            hint: format!("A whole number.{cap}"),
            value: typed.into(),
            control: Control::Line,
        }],
        permission: visit.may_request(request(typed.parse().unwrap_or(i32::MIN))).await,
        label: "Set the priority".into(),
        destroys: false,
        command: command_on(&["app", "priority"], [&id, or(typed, "PRIORITY")]),
        back: page(&app),
        deed: typed.parse().map(deed).map_err(|_| Mistake::new("priority", "give a whole number")),
    })
}

async fn app(asked: &Asked) -> Result<AppView, Failure> {
    let visit = asked.visit();
    Ok(visit.door.service.app(&visit.actor, Stale, asked.id.parse()?).await?.1)
}

fn page(app: &AppView) -> String {
    format!("/cluster/app/{}", app.id)
}

fn moot(app: &AppView) -> Option<String> {
    app.has_ended().then(|| format!("{} has already ended.", app.id))
}

fn about(app: &AppView, effect: &str) -> Markup {
    html! {
        dl {
            dt { "Application" } dd { (app_link(app.id)) }
            dt { "Name" } dd { (theirs(&app.name)) }
            dt { "User" } dd { (theirs(&app.user)) }
            dt { "Queue" } dd { (theirs(&app.queue)) }
            dt { "Priority" } dd { (app.priority) }
            dt { "Submitted" } dd { (ago(app.submitted_ms)) }
            @if let Some(details) = &app.details { dt { "Containers" } dd { (number(details.containers as u64)) } }
        }
        p { (effect) }
    }
}
