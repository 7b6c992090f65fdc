//! Setting and removing the rules that label nodes.

use heddle_core::bounds::quote;
use heddle_core::request::Request;
use heddle_core::{Attributes, Rule};
use heddle_rm::Action;
use heddle_rm::Freshness::Stale;
use maud::html;

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake, chosen_partition, or, partition_options};
use super::form::command_on;
use crate::console::frame::Section;
use crate::console::parts::{partition_link, theirs};
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;

/// The query that fills the form with a rule.
pub(super) fn query_of(rule: &Rule) -> String {
    let fields = [
        ("name", rule.name.as_str()),
        ("host", &rule.host_pattern),
        ("attributes", &attributes(rule, "\n")),
        ("label", partition_name(&rule.label)),
    ];
    fields.iter().fold(Params::default(), |query, (name, value)| query.and(name, value)).query()
}

pub(super) fn attributes(rule: &Rule, between: &str) -> String {
    let pairs = rule.attributes.iter().map(|(key, value)| format!("{key}={value}"));
    Vec::from_iter(pairs).join(between)
}

pub(super) async fn put(asked: &Asked) -> Result<Change, Failure> {
    let (visit, name, host) = (asked.visit(), asked.text("name"), asked.text("host"));
    let (_, partitions) = visit.door.service.partitions(&visit.actor, Stale).await?;
    let field = |name, label, hint: &str, control| Field {
        name,
        label,
        hint: hint.into(),
        value: asked.text(name).into(),
        control,
    };
    let mut flags = vec![format!("--label={}", or(asked.text("label"), "LABEL"))];
    flags.extend((!host.is_empty()).then(|| format!("--host={host}")));
    flags.extend(attribute_lines(asked).map(|it| format!("--attribute={it}")));
    let verb = ["label", "rule", "add"].into_iter().chain(flags.iter().map(String::as_str));
    let deed = |rule: Rule| {
        let done = format!("The rule {} gives {}.", quote(name), partition_name(&rule.label));
        (Deed::Write(Request::PutRule(rule)), done)
    };
    Ok(Change {
        title: "Set a rule".into(),
        about: html! { p { "A node without a mapping gets the label of the first rule whose conditions it meets. Nodes that are running change at once." } },
        moot: None,
        subject: Params::default(),
        fields: vec![
            field(
                "name",
                "Name",
                "A rule of this name is replaced in its place. A new one comes last.",
                Control::Line,
            ),
            field("host", "Host pattern", "`*` stands for any text, as in `gpu-*`.", Control::Line),
            field(
                "attributes",
                "Attributes",
                "`KEY=VALUE`, one a line. A node must have them all.",
                Control::Lines,
            ),
            field("label", "Label", "", Control::Choice(partition_options(&partitions))),
        ],
        permission: visit.may(Action::Administer).await,
        label: "Set the rule".into(),
        destroys: false,
        command: command_on(&Vec::from_iter(verb), [or(name, "NAME")]),
        back: Section::LABELS.path.into(),
        deed: typed_rule(asked).map(deed),
    })
}

fn attribute_lines(asked: &Asked) -> impl Iterator<Item = &str> {
    asked.text("attributes").lines().map(str::trim).filter(|line| !line.is_empty())
}

fn typed_rule(asked: &Asked) -> Result<Rule, Mistake> {
    if asked.text("name").is_empty() {
        return Err(Mistake::new("name", "a rule needs a name"));
    }
    let pair = |line: &str| match line.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.trim().into(), value.trim().into())),
        _ => Err(Mistake::new("attributes", format!("{} is not KEY=VALUE", quote(line)))),
    };
    Ok(Rule {
        name: asked.text("name").into(),
        host_pattern: asked.text("host").into(),
        attributes: attribute_lines(asked).map(pair).collect::<Result<Attributes, _>>()?,
        label: chosen_partition(asked.text("label")).map_err(|why| Mistake::new("label", why))?,
    })
}

pub(super) async fn remove(asked: &Asked) -> Result<Change, Failure> {
    let (visit, name) = (asked.visit(), asked.fields().get("name").unwrap_or_default());
    let rules = visit.door.service.label_rules(&visit.actor, Stale).await?;
    let (rule, shown) = (rules.iter().find(|it| it.name == name), quote(name));
    Ok(Change {
        title: format!("Remove the rule {shown}"),
        about: html! {
            @if let Some(rule) = rule {
                dl {
                    dt { "Host pattern" } dd { (theirs(or(&rule.host_pattern, "any"))) }
                    dt { "Attributes" } dd { (theirs(or(&attributes(rule, ", "), "any"))) }
                    dt { "Label" } dd { (partition_link(&rule.label)) }
                }
            }
            p { "The nodes that have their label from this rule lose it at once. Their containers run on." }
        },
        moot: rule.is_none().then(|| format!("There is no rule {shown}.")),
        subject: Params::default().and("name", name),
        fields: Vec::new(),
        permission: visit.may(Action::Administer).await,
        label: "Remove the rule".into(),
        destroys: true,
        command: command_on(&["label", "rule", "remove"], [name]),
        back: Section::LABELS.path.into(),
        deed: Ok((
            Deed::Write(Request::RemoveRule(name.into())),
            format!("Removed the rule {shown}."),
        )),
    })
}
