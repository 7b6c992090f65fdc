//! `scheduler-conf`, which `yarn schedulerconf` calls. A change here is a version of the
//! configuration like any other: validated, recorded with its author, and open to a restore.

use std::sync::Arc;

use axum::extract::State;
use heddle_config::Refresh;
use heddle_core::config::{Properties, Source};
use heddle_core::format::Needs;
use heddle_core::{ConfigVersion, Refusal};
use heddle_rm::Freshness::Linearizable;
use heddle_rm::{Action, Actor, ConfigChange, ConfigReport, QueueEdit};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::input::{Body, Entries, Loose, Many, pairs};
use super::lists::Shape;
use super::{Answer, At, Json};
use crate::access::{Authenticated, Operator};
use crate::door::Door;
use crate::ration::Place;

/// An entry without a value unsets its key.
type Keys = Option<Entries<Option<Loose<String>>>>;

/// A misspelt part is refused, since passing over it would report a change that was not made.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Update {
    #[serde(default)]
    remove_queue: Many<String>,
    #[serde(default)]
    add_queue: Many<QueueKeys>,
    #[serde(default)]
    update_queue: Many<QueueKeys>,
    global_updates: Keys,
    /// Stock's client sends the global keys under both names.
    global: Keys,
    /// Only a federation's router reads this.
    #[serde(rename = "subClusterId")]
    _sub_cluster: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct QueueKeys {
    queue_name: String,
    params: Keys,
}

impl Update {
    fn into_edit(self) -> Result<QueueEdit, Refusal> {
        let keys = |keys: Keys| {
            pairs(keys).map(|(key, value)| (key.trim().into(), value.unwrap_or_default().0))
        };
        let queues = |queues: Many<QueueKeys>| {
            let queue = |it: QueueKeys| (it.queue_name, Properties::from_iter(keys(it.params)));
            queues.0.into_iter().map(queue).collect()
        };
        let edit = QueueEdit {
            remove: self.remove_queue.0,
            add: queues(self.add_queue),
            update: queues(self.update_queue),
            global: keys(self.global).chain(keys(self.global_updates)).collect(),
            based_on: None,
        };
        edit.bounded()
    }
}

pub(super) async fn show(
    State(door): At,
    Authenticated(actor): Authenticated,
    place: Place,
) -> Answer<Json<axum::body::Body>> {
    send(place, &in_force(&door, &actor).await?.source).await
}

pub(super) async fn version(State(door): At, Authenticated(actor): Authenticated) -> Answer {
    Ok(json!({"versionID": in_force(&door, &actor).await?.version.to_string()}).into())
}

pub(super) async fn change(
    State(door): At,
    Operator(actor): Operator,
    Body(update): Body<Update>,
) -> Answer<&'static str> {
    check_is_mutable(&door)?;
    configure(&door, &actor, ConfigChange::EditQueues(Needs, update.into_edit()?), false).await?;
    Ok("Configuration change successfully applied.")
}

/// Answers with the configuration that the change would lead to.
pub(super) async fn validate(
    State(door): At,
    Operator(actor): Operator,
    place: Place,
    Body(update): Body<Update>,
) -> Answer<Json<axum::body::Body>> {
    check_is_mutable(&door)?;
    let edit = update.into_edit()?;
    let base =
        configure(&door, &actor, ConfigChange::EditQueues(Needs, edit.clone()), true).await?;
    let (_, base) = door.service.config_version(&actor, Linearizable, Some(base)).await?;
    let mut source = base.source.clone();
    edit.apply(&mut source)?;
    send(place, &source).await
}

/// Goes back to the active replica's files.
pub(super) async fn format(State(door): At, Operator(actor): Operator) -> Answer<&'static str> {
    check_is_mutable(&door)?;
    if door.setup.site.is_none() {
        door.service.authorize(&actor, Action::Administer).await?;
        return Err(Refusal::invalid(
            "this cluster has no Hadoop folder: use `heddle queue apply`",
        )
        .into());
    }
    version_after(door.service.refresh(&actor, Refresh::Everything).await?, false)?;
    Ok("Configuration under store successfully formatted.")
}

/// While the file is the store, the next `-refreshQueues` would undo a change that was made here.
fn check_is_mutable(door: &Door) -> Result<(), Refusal> {
    let why = "the queues come from capacity-scheduler.xml: for scheduler-conf, set \
               yarn.scheduler.configuration.store.class to memory";
    door.setup.web().has_mutable_queues.then_some(()).ok_or_else(|| Refusal::invalid(why))
}

async fn in_force(door: &Door, actor: &Actor) -> Answer<Arc<ConfigVersion>> {
    check_is_mutable(door)?;
    Ok(door.service.config_version(actor, Linearizable, None).await?.1)
}

/// Returns the version in force afterwards.
async fn configure(door: &Door, actor: &Actor, change: ConfigChange, dry_run: bool) -> Answer<u64> {
    version_after(door.service.configure(actor, change, dry_run, "").await?, dry_run)
}

fn version_after(report: ConfigReport, dry_run: bool) -> Answer<u64> {
    if !report.errors.is_empty() {
        let errors = Vec::from_iter(report.errors.iter().map(ToString::to_string));
        return Err(Refusal::invalid(format!("nothing was changed: {}", errors.join("; "))).into());
    }
    if !dry_run {
        report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(report.version)
}

async fn send(place: Place, source: &Source) -> Answer<Json<axum::body::Body>> {
    let properties = QueueEdit::scope(source).into_iter();
    let properties = properties.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let render = |(name, value): (String, String)| json!({"name": name, "value": value});
    Shape::Mapped("property").send(place, properties, render).await
}
