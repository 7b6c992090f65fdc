//! Handing over the lead.

use heddle_rm::Action;
use maud::html;
use tokio::time::timeout;

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake, or};
use super::form::command_on;
use crate::console::frame::Section;
use crate::console::parts::counted;
use crate::console::visit::PATIENCE;
use crate::failure::Failure;
use crate::params::Params;

pub(super) async fn transfer(asked: &Asked) -> Result<Change, Failure> {
    let (visit, to) = (asked.visit(), asked.text("to"));
    let roster = timeout(PATIENCE, visit.door.service.replicas(&visit.actor)).await;
    let roster = roster.ok().and_then(Result::ok).unwrap_or_default();
    let leader = roster.iter().find(|it| it.is_leader).map(|it| &it.member.name);
    let heirs = roster.iter().filter(|it| it.is_voter && it.is_in_touch && !it.is_leader);
    let heirs = Vec::from_iter(heirs.map(|it| {
        let name = &it.member.name;
        match it.lag {
            0 => (name.clone(), name.clone()),
            lag => (name.clone(), format!("{name}, {} behind", counted(lag, "entry"))),
        }
    }));
    let moot = match leader {
        None => Some("No leader answers, so there is no lead to hand over.".into()),
        Some(leader) if heirs.is_empty() => {
            Some(format!("No other voter is in touch with {leader}."))
        }
        Some(_) => None,
    };
    Ok(Change {
        title: "Hand over the lead".into(),
        about: html! {
            p {
                @if let Some(leader) = leader { b { (leader) } " leads now. " }
                "Containers run on, and calls wait for the moment that the change takes."
            }
        },
        moot,
        subject: Params::default(),
        fields: vec![Field {
            name: "to",
            label: "New leader",
            hint: "These are the voters that are in touch with the leader.".into(),
            value: to.into(),
            control: Control::Choice(heirs),
        }],
        permission: visit.may(Action::Administer).await,
        label: "Hand over the lead".into(),
        destroys: false,
        command: command_on(&["leader", "transfer"], [or(to, "ID")]),
        back: Section::OVERVIEW.path.into(),
        deed: match to {
            "" => Err(Mistake::new("to", "choose a replica")),
            _ => Ok((Deed::TransferLead(to.into()), format!("Handed the lead to {to}."))),
        },
    })
}
