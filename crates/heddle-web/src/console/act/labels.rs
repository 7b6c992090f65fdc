//! Adding and removing labels.

use heddle_core::request::Request;
use heddle_core::{Label, Partition, Refusal};
use heddle_rm::Action;
use heddle_rm::Freshness::Stale;
use maud::html;

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake, or};
use super::form::command_on;
use crate::console::frame::Section;
use crate::console::parts::{amount, number};
use crate::failure::Failure;
use crate::params::Params;

pub(super) async fn add(asked: &Asked) -> Result<Change, Failure> {
    let (typed, exclusive) = (asked.text("name"), asked.text("exclusive") != "false");
    let deed = |name: Partition| {
        let done = format!("Added the label {name}. Next, give it nodes, and queues access to it.");
        (Deed::Write(Request::AddLabels(vec![Label { name, exclusive }])), done)
    };
    let options = [("true", "Exclusive"), ("false", "Lends its idle room")];
    let suffix = if exclusive { "" } else { "(exclusive=false)" };
    Ok(Change {
        title: "Add a label".into(),
        about: html! { p { "A label sets its nodes apart as a partition. Nodes that already report it join at once." } },
        moot: None,
        subject: Params::default(),
        fields: vec![
            Field {
                name: "name",
                label: "Name",
                hint: "Letters, digits, `_` and `-`.".into(),
                value: typed.into(),
                control: Control::Line,
            },
            Field {
                name: "exclusive",
                label: "Sharing",
                hint: "A label that lends lets tasks without a label use its idle room.".into(),
                value: exclusive.to_string(),
                control: Control::Choice(
                    options.map(|(it, words)| (it.into(), words.into())).into(),
                ),
            },
        ],
        permission: asked.visit().may(Action::Administer).await,
        label: "Add the label".into(),
        destroys: false,
        command: command_on(&["label", "add"], [format!("{}{suffix}", or(typed, "NAME"))]),
        back: Section::LABELS.path.into(),
        deed: named(typed).map(deed).map_err(|why| Mistake::new("name", why)),
    })
}

pub(super) async fn remove(asked: &Asked) -> Result<Change, Failure> {
    let (visit, name) = (asked.visit(), named(asked.text("name"))?);
    let (_, partitions) = visit.door.service.partitions(&visit.actor, Stale).await?;
    let (label, types) = (partitions.get(&name), &partitions.resource_types);
    Ok(Change {
        title: format!("Remove the label {name}"),
        about: html! {
            @if let Some(label) = label {
                dl {
                    dt { "Active nodes" } dd { (number(label.active_nodes.into())) }
                    dt { "In use" } dd { (amount(types, label.used)) }
                    dt { "Waiting" } dd { (amount(types, label.pending)) }
                }
            }
            p { "Its mappings are removed too, and adding the label again does not bring them back. No queue or rule may still name it." }
        },
        moot: label.is_none().then(|| format!("There is no label {name}.")),
        subject: Params::default().and("name", name.as_str()),
        fields: Vec::new(),
        permission: visit.may(Action::Administer).await,
        label: "Remove the label".into(),
        destroys: true,
        command: command_on(&["label", "remove"], [name.as_str()]),
        back: Section::LABELS.path.into(),
        deed: Ok((
            Deed::Write(Request::RemoveLabels(vec![name.clone()])),
            format!("Removed the label {name}."),
        )),
    })
}

fn named(text: &str) -> Result<Partition, Refusal> {
    if text.is_empty() { Err(Refusal::invalid("a label needs a name")) } else { text.parse() }
}
