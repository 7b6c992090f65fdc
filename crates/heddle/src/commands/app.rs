//! `heddle app`.

use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use heddle_client::Client;
use heddle_client::proto::{
    Application, ApplicationState, GetApplicationRequest, KillRequest, ListApplicationsRequest,
    ListContainersRequest, MoveRequest, SetPriorityRequest,
};
use heddle_core::AppId;
use serde_json::json;

use super::{app_report, logs};
use crate::context::{Context, Read, user_name};
use crate::output::{Table, json, text};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List applications, recently finished ones included
    List(Listing),
    /// Show an application with its attempts, containers and headroom
    Show {
        #[command(flatten)]
        app: AppRef,
        #[command(flatten)]
        read: Read,
    },
    /// List an application's live containers
    Containers {
        #[command(flatten)]
        app: AppRef,
        #[command(flatten)]
        read: Read,
    },
    /// Kill an application
    Kill(AppRef),
    /// Move an application to another leaf queue, with its containers
    Move {
        #[command(flatten)]
        app: AppRef,
        /// A full path, or an unambiguous leaf name
        queue: String,
    },
    /// Change an application's priority
    Priority {
        #[command(flatten)]
        app: AppRef,
        /// Higher runs first
        #[arg(allow_negative_numbers = true)]
        priority: i32,
    },
    /// Print what an application's containers wrote
    ///
    /// For a job of `heddle run` this is every try of every task; for any other application, its AMs
    /// and its live and failed containers. With --json, each line of output becomes one line of JSON.
    Logs(logs::Args),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Listing {
    /// Only applications in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    states: Vec<State>,
    /// Only those in this queue or below it
    #[arg(long)]
    queue: Option<String>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    #[command(flatten)]
    read: Read,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum State {
    Accepted,
    Running,
    Finished,
    Failed,
    Killed,
}

impl From<State> for ApplicationState {
    fn from(state: State) -> Self {
        match state {
            State::Accepted => Self::Accepted,
            State::Running => Self::Running,
            State::Finished => Self::Finished,
            State::Failed => Self::Failed,
            State::Killed => Self::Killed,
        }
    }
}

/// The argument that names an application.
#[derive(Debug, clap::Args)]
pub(crate) struct AppRef {
    /// The application's id, or just its number
    app: AppName,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum AppName {
    Id(AppId),
    Number(u32),
}

impl FromStr for AppName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.parse().map(Self::Number).or_else(|_| text.parse().map(Self::Id));
        name.map_err(|_| "expected an id such as application_1735000000000_0007, or its number, 7")
    }
}

impl AppRef {
    /// The full id.
    pub(crate) async fn resolve(&self, client: &Client, stale: bool) -> Result<String> {
        let number = match self.app {
            AppName::Id(id) => return Ok(id.to_string()),
            AppName::Number(number) => number,
        };
        let request = ListApplicationsRequest { stale, ..Default::default() };
        let known = client.list_applications(request).await?.applications;
        let ids = known.into_iter().map(|app| app.id);
        let mut ids =
            Vec::from_iter(ids.filter(|id| id.parse().is_ok_and(|id: AppId| id.number == number)));
        // A cluster that has taken over from stock, or been restored, has ids of several timestamps.
        ensure!(
            ids.len() <= 1,
            "several applications have the number {number}: name one of {}",
            ids.join(", ")
        );
        ids.pop().with_context(|| format!("there is no application with the number {number}"))
    }
}

pub(crate) async fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    match command {
        Command::List(listing) => list(listing, &client, context).await,
        Command::Show { app, read: Read { stale } } => {
            let application_id = app.resolve(&client, stale).await?;
            let reply = client
                .get_application(GetApplicationRequest { application_id, stale, page_size: 0 })
                .await?;
            let (json, text) = (app_report::to_json(&reply), app_report::to_text(&reply));
            context.show_read(reply.served, json, text)
        }
        Command::Containers { app, read: Read { stale } } => {
            containers(app.resolve(&client, stale).await?, stale, &client, context).await
        }
        Command::Kill(app) => kill(app.resolve(&client, false).await?, &client, context).await,
        Command::Move { app, queue } => {
            let application_id = app.resolve(&client, false).await?;
            let what = format!("Moved {application_id} to {queue}");
            let user = user_name()?;
            let request = MoveRequest { application_id, user, queue, ..Default::default() };
            context.show_change(client.move_application(request).await?, what)
        }
        Command::Priority { app, priority } => {
            set_priority(app.resolve(&client, false).await?, priority, &client, context).await
        }
        Command::Logs(args) => logs::run(args, &client, context).await,
    }
}

async fn kill(id: String, client: &Client, context: &Context) -> Result<ExitCode> {
    let changed =
        client.kill(KillRequest { application_id: id.clone(), user: user_name()? }).await?;

    // An application that has ended is left as it is. One that is forgotten at once has no report.
    let request = GetApplicationRequest { application_id: id.clone(), stale: false, page_size: 1 };
    let what = match client.get_application(request).await.ok().and_then(|it| it.application) {
        Some(app) if app.state() != ApplicationState::Killed => {
            format!("{id} had already {}", state(&app))
        }
        _ => format!("Killed {id}"),
    };
    context.show_change(changed, what)
}

async fn set_priority(
    id: String,
    priority: i32,
    client: &Client,
    context: &Context,
) -> Result<ExitCode> {
    let (application_id, user) = (id.clone(), user_name()?);
    let request = SetPriorityRequest { application_id, user, priority, ..Default::default() };
    let changed = client.set_priority(request).await?;

    // The cluster's maximum caps a priority without refusing it, so report what was really set.
    let request = GetApplicationRequest { application_id: id.clone(), stale: false, page_size: 1 };
    let now = client.get_application(request).await?.application.unwrap_or_default().priority;
    let capped = if now < priority {
        ", the highest that yarn.cluster.max-application-priority allows"
    } else {
        ""
    };
    context.show(
        json!({"applied_index": changed.applied_index, "priority": now}),
        format!("{id} has priority {now}{capped} (index {}).", changed.applied_index),
    )
}

async fn containers(
    application_id: String,
    stale: bool,
    client: &Client,
    context: &Context,
) -> Result<ExitCode> {
    let request = ListContainersRequest { application_id, stale, ..Default::default() };
    let all = client.list_containers(request).await?;
    let json = json!({"containers": json::list(&all.containers, app_report::container_json)});
    context.show_read(
        all.served,
        json,
        app_report::containers(&all.containers).or("No containers."),
    )
}

async fn list(listing: Listing, client: &Client, context: &Context) -> Result<ExitCode> {
    let request = ListApplicationsRequest {
        stale: listing.read.stale,
        states: listing.states.iter().map(|&state| ApplicationState::from(state).into()).collect(),
        queue: listing.queue.unwrap_or_default(),
        user: listing.user.unwrap_or_default(),
        ..Default::default()
    };
    let reply = client.list_applications(request).await?;
    let mut table = Table::new([
        "APPLICATION",
        "NAME",
        "USER",
        "QUEUE",
        "STATE",
        "PROGRESS",
        "CONTAINERS",
        "SUBMITTED",
    ]);
    for app in &reply.applications {
        table.row([
            &app.id,
            &text::shorten(&app.name, 32),
            &text::shorten(&app.user, 24),
            &app.queue,
            &state(app),
            &text::percent(app.progress.into()),
            &if app.restricted { "-".into() } else { app.containers.to_string() },
            &text::moment(app.submitted_ms),
        ]);
    }
    let json = json!({"applications": json::list(&reply.applications, json::application)});
    context.show_read(reply.served, json, table.or("No applications."))
}

/// "Finished" alone would hide whether it worked.
pub(crate) fn state(app: &Application) -> String {
    match app.state() {
        ApplicationState::Finished => {
            format!("finished ({})", text::word(app.final_status().as_str_name()))
        }
        state => text::word(state.as_str_name()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_application_is_named_by_id_or_number() {
        assert_eq!("0007".parse(), Ok(AppName::Number(7)));
        assert_eq!(
            "application_5_0007".parse(),
            Ok(AppName::Id(AppId { cluster_ms: 5, number: 7 }))
        );
        assert!("app7".parse::<AppName>().is_err());
    }
}
