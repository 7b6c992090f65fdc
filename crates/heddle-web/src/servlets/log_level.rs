//! `/logLevel`, which `yarn daemonlog` calls. A level lasts until the replica restarts.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Html;
use heddle_core::Refusal;
use heddle_core::bounds::quote;
use heddle_rm::Action;
use maud::{DOCTYPE, PreEscaped, html};
use tracing::level_filters::LevelFilter;

use crate::access::{Authenticated, Operator};
use crate::door::Door;
use crate::failure::Failure;
use crate::params::Params;

/// The command prints the lines that start with this, without their tags.
const MARKER: PreEscaped<&str> = PreEscaped("\n<!-- OUTPUT -->");
const TARGET_BYTES: usize = 100;

pub(super) async fn page(
    State(door): State<Arc<Door>>,
    Authenticated(reader): Authenticated,
    operator: Result<Operator, Failure>,
    params: Params,
) -> Result<Html<String>, Failure> {
    door.service.authorize(&reader, Action::ReadConfiguration).await?;
    let name = params.get("log").unwrap_or("root").trim();
    let (target, new) = (target(name)?, params.get("level").map(level).transpose()?);
    if let Some(new) = new {
        let Operator(actor) = operator?;
        door.service.authorize(&actor, Action::Administer).await?;
        tracing::warn!("{actor} sets the log level of {target} to {new}");
    }
    let in_force = (door.setup.log_level)(target, new).map_err(Refusal::limit)?;
    let word = |level: LevelFilter| level.to_string().to_uppercase();
    let page = html! {
        (DOCTYPE) title { "Log level" } h1 { "Log level" }
        (MARKER) "Submitted Class Name: " b { (name) } br;
        (MARKER) "Log Class: " b { (target) } br;
        @if let Some(new) = new { (MARKER) "Setting Level to " (word(new)) " ..." br; }
        (MARKER) "Effective Level: " b { (word(in_force)) } br;
        "\n" p { "To change it: " code { "yarn daemonlog -setlevel HOST:PORT heddle DEBUG" } }
    };
    Ok(Html(page.into_string()))
}

/// The part of Heddle that a logger's name stands for. The libraries' own targets cannot be named,
/// since nothing keeps secrets out of their lines.
fn target(name: &str) -> Result<&str, Refusal> {
    let is_path = name.chars().all(|it| it.is_ascii_alphanumeric() || "_:".contains(it));
    match name {
        _ if name.starts_with("heddle") && is_path && name.len() <= TARGET_BYTES => Ok(name),
        _ if name.starts_with("org.apache.hadoop.ipc") => Ok("heddle_ipc"),
        _ if name.starts_with("org.apache") || name.eq_ignore_ascii_case("root") => Ok("heddle"),
        _ => Err(Refusal::invalid(format!(
            "{} is not root, a class of Hadoop's, or a part of Heddle such as heddle_rm::leader",
            quote(name)
        ))),
    }
}

/// log4j has two levels more.
fn level(word: &str) -> Result<LevelFilter, Refusal> {
    match &*word.trim().to_ascii_uppercase() {
        "ALL" => Ok(LevelFilter::TRACE),
        "FATAL" => Ok(LevelFilter::ERROR),
        other => other.parse().map_err(|_| {
            let known = "TRACE, DEBUG, INFO, WARN, ERROR or OFF";
            Refusal::invalid(format!("{} is not {known}", quote(word)))
        }),
    }
}
