//! A change of configuration: the validator runs outside the leader, and then one entry commits.

use std::sync::Arc;

use heddle_config::Report;
use heddle_core::State;
use heddle_core::command::{Command, Proposal};
use heddle_core::config::Source;
use heddle_core::format::Since;

use super::{Action, Caller, Change, Leader, PendingCall};
use crate::calls::{Call, Reply};
use crate::configure::ValidationContext;
use crate::machine::Applied;
use crate::{ConfigReport, Note};

/// A configuration to be validated, with all that the validator needs.
pub(crate) struct Validation {
    context: ValidationContext,
    source: Source,
    summary: String,
    version: u64,
}

pub(crate) struct Validated {
    report: Report,
    summary: String,
    /// The version of the configuration that was edited, and validated against.
    version: u64,
}

impl Validation {
    /// Runs the validator, which blocks.
    pub(crate) fn run(self) -> Validated {
        Validated {
            report: self.context.validate(self.source),
            summary: self.summary,
            version: self.version,
        }
    }
}

impl<C: Caller> Leader<C> {
    pub(super) fn validate(&mut self, pending: PendingCall<C>, state: &State) {
        let Some(Call::Configure { change, .. }) = pending.call() else { return };
        match change.source(state) {
            Ok((source, summary)) => {
                let context = ValidationContext::of(state);
                let validation =
                    Validation { context, source, summary, version: state.config_version() };
                self.actions.push(Action::Validate(pending, validation.into()));
            }
            Err(refusal) => self.answer(pending, Err(refusal.into())),
        }
    }

    pub(super) fn validated(
        &mut self,
        mut pending: PendingCall<C>,
        validated: Validated,
        applied: &Applied,
    ) {
        let Some(Call::Configure { dry_run, request_id, by, .. }) = pending.call() else { return };
        let Validated { report: Report { mut config, errors, warnings, .. }, summary, version } =
            validated;
        let state = &applied.state;
        if version != state.config_version() {
            return self.admit(pending, applied);
        }
        let changes = config.as_ref().map(|config| state.queue_changes(config)).unwrap_or_default();
        let report = ConfigReport { errors, warnings, changes, version };
        // A site may have had this key all along, so it must not hold up a refresh before the raise.
        if let Some(counts) = config.as_mut().map(|config| &mut config.settings.counts_by_user) {
            *counts = Since::if_at(state.level(), **counts);
        }
        let Some(config) = config.filter(|config| **state.config() != *config) else {
            return self.answer(pending, Ok(Reply::Configured(report)));
        };

        let note = Note::new(by, format_args!("made configuration {}: {summary}", version + 1));
        let author = Since::if_at(state.level(), note.by.clone());
        let command = Command::Configure { config: Arc::new(config), summary, author };
        let proposal =
            Proposal { command, request_id: request_id.clone(), epoch: Some(state.epoch()) };
        match state.within_level(proposal) {
            Err(refusal) => self.answer(pending, Err(refusal.into())),
            Ok(_) if *dry_run => self.answer(pending, Ok(Reply::Configured(report))),
            Ok(proposal) => {
                pending.report = Some(report.into());
                self.enqueue(Change { note: Some(note), ..proposal.into() }, pending);
            }
        }
    }
}
