//! Changes of labels and configuration, which `Admin` makes and `Advice` tries.

use heddle_core::config::FileWarning;
use heddle_core::format::{Needs, Since};
use heddle_core::request::Request;
use heddle_core::{Label, Refusal, Rule};
use heddle_proto::v1 as pb;
use heddle_proto::v1::configure_request::Change;
use heddle_rm::{ConfigChange, QueueEdit};

use crate::decode;

pub(crate) fn add_labels(labels: Vec<pb::LabelDefinition>) -> Result<Request, Refusal> {
    let label = |label: pb::LabelDefinition| {
        Ok(Label { name: label.name.parse()?, exclusive: !label.non_exclusive })
    };
    labels.into_iter().map(label).collect::<Result<_, _>>().map(Request::AddLabels)
}

pub(crate) fn remove_labels(names: &[String]) -> Result<Request, Refusal> {
    decode::all(names).map(Request::RemoveLabels)
}

pub(crate) fn map_nodes(mappings: Vec<pb::Mapping>) -> Result<Request, Refusal> {
    let mapping = |it: pb::Mapping| Ok((it.target.parse()?, decode::optional(&it.label)?));
    mappings.into_iter().map(mapping).collect::<Result<_, _>>().map(Request::MapNodes)
}

pub(crate) fn put_rule(rule: Option<pb::Rule>) -> Result<Request, Refusal> {
    let pb::Rule { name, host_pattern, attributes, label } = rule.unwrap_or_default();
    Ok(Request::PutRule(Rule {
        name: name.into(),
        host_pattern: host_pattern.into(),
        attributes: decode::attributes(attributes),
        label: label.parse()?,
    }))
}

pub(crate) fn remove_rule(name: String) -> Request {
    Request::RemoveRule(name.into())
}

/// `level` is the format level in force.
pub(crate) fn configuration(
    change: Option<Change>,
    file_warnings: Vec<pb::Finding>,
    level: u8,
) -> Result<ConfigChange, Refusal> {
    let warning = |pb::Finding { key, problem, fix, .. }| FileWarning { key, problem, fix };
    Ok(match change.ok_or_else(|| Refusal::invalid("the request has no change"))? {
        Change::Queues(queues) => ConfigChange::Queues(
            queues.values,
            Since::if_at(level, file_warnings.into_iter().map(warning).collect()),
        ),
        Change::Settings(pb::SettingsChange { set, unset }) => {
            ConfigChange::Settings { set, unset }
        }
        Change::RestoreVersion(version) => ConfigChange::Restore { version, based_on: Since(None) },
        Change::QueueKeys(keys) => ConfigChange::EditQueues(
            Needs,
            QueueEdit { global: keys.values, ..QueueEdit::default() },
        ),
    })
}
