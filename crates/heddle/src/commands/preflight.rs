//! `heddle preflight`: what Heddle would make of a site's Hadoop configuration.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use heddle_config::Preflight;
use serde_json::json;

use super::configure;
use super::rehearsal::Rehearsal;
use crate::context::Context;
use crate::local::xml;
use crate::output::{json, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder that has yarn-site.xml
    dir: PathBuf,
    /// Write the settings that NodeManagers, jobs and clients lack to this new file, for
    /// yarn-site.xml to include
    #[arg(long, value_name = "XML")]
    client_config: Option<PathBuf>,
    /// Also read stock's live state store, and say which applications a takeover would bring
    #[arg(long)]
    store: bool,
}

pub(crate) async fn run(
    Args { dir, client_config, store }: Args,
    context: &Context,
) -> Result<ExitCode> {
    let Preflight { honoured, ignored, refused, warnings, for_others, client_settings } =
        Preflight::of(&dir)?;
    if let Some(path) = client_config {
        let settings = xml("For NodeManagers, jobs and clients of Heddle", &client_settings);
        let written =
            File::create_new(&path).and_then(|mut file| file.write_all(settings.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let [refused, warnings] =
        [refused, warnings].map(|it| Vec::from_iter(it.iter().map(configure::finding)));

    let list = |title: &str, lines: &[String]| {
        let text = String::from_iter(lines.iter().map(|line| format!("\n  {}", text::clean(line))));
        (!lines.is_empty()).then(|| format!("{title}:{text}"))
    };
    let lacking =
        Vec::from_iter(client_settings.iter().map(|(key, value)| format!("{key} = {value}")));
    let reasons = Vec::from_iter(ignored.iter().map(|(key, reason)| format!("{key}: {reason}")));
    let mut sections =
        Vec::from_iter(list("Honoured", &honoured).into_iter().chain(list("Ignored", &reasons)));
    sections.extend(configure::findings(&refused, &warnings));
    sections.extend(list(
        "Add for NodeManagers, jobs and clients (--client-config writes them)",
        &lacking,
    ));
    sections.push(format!(
        "{} honoured, {} ignored, {} refused, with {}. {for_others} are for other programs.",
        text::count(honoured.len(), "key"),
        ignored.len(),
        refused.len(),
        text::count(warnings.len(), "warning"),
    ));
    let rehearsal = match store && refused.is_empty() {
        true => Some(Rehearsal::of(&dir).await),
        false => None,
    };
    let rehearsed = rehearsal.iter().flatten().next();
    sections.extend(rehearsed.map(Rehearsal::text));

    let json = json!({
        "store": rehearsed.map(Rehearsal::json),
        "honoured": honoured,
        "ignored": Vec::from_iter(ignored.keys()),
        "why_ignored": ignored,
        "refused": json::list(&refused, json::finding),
        "warnings": json::list(&warnings, json::finding),
        "for_other_programs": for_others,
        "client_settings": client_settings,
    });
    context.show(json, sections.join("\n\n"))?;
    let unread = if store { ", so stock's store has not been read" } else { "" };
    ensure!(refused.is_empty(), "a replica would not start on {}{unread}", dir.display());
    let staying = rehearsal.transpose()?.map_or(0, |it| it.inheritance.staying.len());
    ensure!(staying == 0, "{} would not move", text::count(staying, "application"));
    Ok(ExitCode::SUCCESS)
}
