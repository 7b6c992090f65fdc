//! Mapping hosts and nodes to labels.

use heddle_core::request::Request;
use heddle_core::{NodeTarget, Partition};
use heddle_rm::Action;
use heddle_rm::Freshness::Stale;
use maud::html;

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake, chosen_partition, or, partition_options};
use super::form::command_on;
use crate::console::frame::Section;
use crate::console::parts::counted;
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;

/// The choice that removes a mapping. No label can be spelt so.
pub(super) const UNMAPPED: &str = "(unmapped)";

/// The choice of a label for some targets.
pub(super) struct Relabelling {
    pub field: Field,
}

impl Relabelling {
    pub(super) async fn of(asked: &Asked) -> Result<Self, Failure> {
        let visit = asked.visit();
        let (_, partitions) = visit.door.service.partitions(&visit.actor, Stale).await?;
        let mut options = partition_options(&partitions);
        options.push((UNMAPPED.into(), "Remove the mapping".into()));
        let field = Field {
            name: "label",
            label: "Label",
            hint: "Without a mapping, rules and the label that a node reports apply.".into(),
            value: asked.text("label").into(),
            control: Control::Choice(options),
        };
        Ok(Self { field })
    }

    pub(super) fn command(&self, targets: Vec<String>) -> String {
        let label = match self.field.value.as_str() {
            UNMAPPED => return command_on(&["label", "unmap"], targets),
            default if default == partition_name(&Partition::DEFAULT) => "",
            label => or(label, "LABEL"),
        };
        command_on(&["label", "map"], targets.iter().map(|target| format!("{target}={label}")))
    }

    /// `name` stands for the targets in a sentence.
    pub(super) fn deed(
        &self,
        targets: Vec<NodeTarget>,
        name: &str,
    ) -> Result<(Deed, String), Mistake> {
        let (label, done) = match self.field.value.as_str() {
            UNMAPPED => (None, format!("Removed the mapping of {name}.")),
            value => {
                let label = chosen_partition(value).map_err(|why| Mistake::new("label", why))?;
                (Some(label), format!("Mapped {name} to {value}."))
            }
        };
        let changes = targets.into_iter().map(|target| (target, label.clone()));
        Ok((Deed::Write(Request::MapNodes(changes.collect())), done))
    }
}

/// For targets that are typed, and need not have registered.
pub(super) async fn map(asked: &Asked) -> Result<Change, Failure> {
    let (relabelling, typed) = (Relabelling::of(asked).await?, asked.text("targets"));
    let words = or(typed, "HOST").split([',', ' ', '\t', '\r', '\n']).filter(|it| !it.is_empty());
    let words = Vec::from_iter(words.map(String::from));
    let name = match words.as_slice() {
        [one] => one.clone(),
        several => counted(several.len() as u64, "target"),
    };
    let targets = match typed.is_empty() || words.is_empty() {
        true => Err(Mistake::new("targets", "name at least one host")),
        false => (words.iter().map(|it| it.parse()).collect::<Result<_, _>>())
            .map_err(|why| Mistake::new("targets", why)),
    };
    let deed = targets.and_then(|targets| relabelling.deed(targets, &name));
    let typed = Field {
        name: "targets",
        label: "Hosts or nodes",
        hint: "`HOST` for every worker on it, or `HOST:PORT`, one a line. They need not exist yet."
            .into(),
        value: typed.into(),
        control: Control::Lines,
    };
    Ok(Change {
        title: "Map hosts to a label".into(),
        about: html! { p { "Containers run on, and count against the new partition from then on. Giving a host another label removes the mappings of its ports." } },
        moot: None,
        subject: Params::default(),
        permission: asked.visit().may(Action::Administer).await,
        label: "Apply".into(),
        destroys: false,
        command: relabelling.command(words),
        fields: vec![typed, relabelling.field],
        back: Section::LABELS.path.into(),
        deed,
    })
}
