//! Changing the configuration: one validator, then one entry.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_config::{Finding, Live, Refresh, Report};
use heddle_core::config::{Config, FileWarning, Properties, Source, Workers};
use heddle_core::format::{Needs, Since};
use heddle_core::{ConfigVersion, Name, Partition, QueueChange, Refusal, State};
use serde::{Deserialize, Serialize};

use crate::{Action, QueueEdit};

/// Every version keeps its file's warnings, so only this many, and this much of each of their texts.
const FILE_WARNINGS: usize = 100;
const WARNING_BYTES: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ConfigChange {
    /// Replaces the queue file.
    Queues(Properties, Since<3, Vec<FileWarning>>),
    Settings {
        set: Properties,
        unset: Vec<String>,
    },
    Restore {
        version: u64,
        /// As [`QueueEdit::based_on`].
        based_on: Since<3, Option<u64>>,
    },
    /// Replaces the settings and the queue file together.
    Files(Source),
    EditQueues(Needs<3>, QueueEdit),
    /// Takes what `refresh` names from the `files` of `replica`.
    Refresh {
        needs: Needs<3>,
        refresh: Refresh,
        replica: Name,
        files: Source,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConfigReport {
    /// If there are any, nothing was changed.
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub changes: Vec<QueueChange>,
    /// The version in force after the call.
    pub version: u64,
}

impl ConfigChange {
    /// A key beyond the scheduler's own can say who may act as whom, even in the queue file.
    pub fn action(&self) -> Action<'static> {
        fn are_schedulers<'a>(mut keys: impl Iterator<Item = &'a String>) -> bool {
            keys.all(|key| key.starts_with("yarn.scheduler."))
        }
        let is_of_queues_or_files = match self {
            Self::Queues(queues, _) => are_schedulers(queues.keys()),
            Self::Settings { set, unset } => are_schedulers(set.keys().chain(unset)),
            Self::EditQueues(_, edit) => are_schedulers(edit.global.keys()),
            Self::Restore { .. } => false,
            Self::Files(_) | Self::Refresh { .. } => true,
        };
        if is_of_queues_or_files { Action::Administer } else { Action::Operate }
    }

    /// The properties that the change leads to, and a line for the history.
    pub(crate) fn source(&self, state: &State) -> Result<(Source, String), Refusal> {
        let mut source = state.config().source.clone();
        let summary = match self {
            Self::Queues(queues, warnings) => {
                source.queues.clone_from(queues);
                *source.file_warnings = warnings.iter().take(FILE_WARNINGS).map(cut).collect();
                "queue file applied".into()
            }
            Self::Settings { set, unset } => {
                if let Some(key) =
                    set.keys().chain(unset).find(|key| source.queues.contains_key(*key))
                {
                    return Err(Refusal::conflict(format!(
                        "{key} is set by the queue file, which outranks settings: change it there"
                    )));
                }
                for key in unset {
                    if !source.settings.contains_key(key) {
                        return Err(Refusal::not_found(format!("{key} is not set")));
                    }
                    source.override_setting(key, None);
                }
                set.iter()
                    .for_each(|(key, value)| source.override_setting(key, Some(value.clone())));
                // Only a Hadoop folder is ever read again.
                if state.level() < 3 || state.settings().workers == Workers::Agents {
                    source.overridden.clear();
                }
                match Vec::from_iter(set.keys().chain(unset))[..] {
                    [key] => format!("{key} changed"),
                    ref keys => format!("{} settings changed", keys.len()),
                }
            }
            Self::Restore { version, based_on } => {
                require_in_force(state, **based_on)?;
                source = kept_version(state, *version)?.source.clone();
                format!("version {version} restored")
            }
            Self::Refresh { refresh, replica, files, .. } => {
                let by_hand = source.overridden.clone();
                source = refresh.apply(&source, files);
                let replaced = by_hand.keys().filter(|key| !source.overridden.contains_key(*key));
                match Vec::from_iter(replaced)[..] {
                    [] => format!("{replica}'s files reread"),
                    [key] => format!("{replica}'s files reread, in place of the {key} set by hand"),
                    ref keys => format!(
                        "{replica}'s files reread, in place of {} settings made by hand",
                        keys.len()
                    ),
                }
            }
            Self::Files(files) => {
                source.clone_from(files);
                "Hadoop's files reread".into()
            }
            Self::EditQueues(_, edit) => {
                require_in_force(state, edit.based_on)?;
                edit.apply(&mut source)?;
                edit.summary()
            }
        };
        Ok((source, summary))
    }
}

fn cut(FileWarning { key, problem, fix }: &FileWarning) -> FileWarning {
    let [key, problem, fix] =
        [key, problem, fix].map(|text| text[..text.floor_char_boundary(WARNING_BYTES)].into());
    FileWarning { key, problem, fix }
}

fn require_in_force(state: &State, based_on: Option<u64>) -> Result<(), Refusal> {
    match (based_on, state.config_version()) {
        (Some(seen), now) if seen != now => Err(Refusal::conflict(format!(
            "the change was made for version {seen} of the configuration, and {now} is in force"
        ))),
        _ => Ok(()),
    }
}

/// One of the configurations that the cluster still remembers.
pub(crate) fn kept_version(state: &State, version: u64) -> Result<&Arc<ConfigVersion>, Refusal> {
    state.config_versions().find(|kept| kept.version == version).ok_or_else(|| {
        let oldest = state.config_versions().next().map_or(0, |kept| kept.version);
        Refusal::not_found(format!(
            "there is no configuration version {version}: versions {oldest} to {} are kept",
            state.config_version()
        ))
    })
}

/// What the validator needs of the running cluster, copied so that it can run without the lock.
pub(crate) struct ValidationContext {
    config: Arc<Config>,
    labels: Vec<Partition>,
    busy_queues: BTreeSet<String>,
    level: u8,
}

impl ValidationContext {
    pub(crate) fn of(state: &State) -> Self {
        Self {
            config: state.config().clone(),
            labels: state.labels().iter().map(|label| label.name).collect(),
            busy_queues: state.busy_queues(),
            level: state.level(),
        }
    }

    /// Runs the validator, which blocks.
    pub(crate) fn validate(&self, source: Source) -> Report {
        let Self { config, labels, busy_queues, level } = self;
        let mut report = heddle_config::check(source, Some(Live { config, labels, busy_queues }));
        // The files of a site that has yet to raise its level must still be taken, as they were before.
        if let Some(config) = report.config.as_mut().filter(|_| *level < 3) {
            if config.drop_intra_queue_preemption() {
                report.warnings.push(intra_queue_preemption_is_off());
            }
            if config.drop_node_orders() {
                report.warnings.push(node_orders_are_off());
            }
        }
        report
    }

    pub(crate) async fn check(self, source: Source) -> Report {
        let report = heddle_raft::runtime::run_blocking(move || self.validate(source));
        report.await.expect("the validator does not panic")
    }
}

fn intra_queue_preemption_is_off() -> Finding {
    Finding {
        key: "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.enabled"
            .into(),
        value: Some("true".into()),
        problem: "has no effect below format level 3".into(),
        fix: "run `heddle level raise 3`, and then apply the queues again".into(),
    }
}

fn node_orders_are_off() -> Finding {
    Finding {
        key: "heddle.node-order".into(),
        value: None,
        problem: "it and multi-node policies have no effect below format level 3".into(),
        fix: "run `heddle level raise 3`, and apply the configuration again".into(),
    }
}
