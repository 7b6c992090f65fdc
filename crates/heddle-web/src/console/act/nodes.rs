//! Draining, recommissioning and relabelling one node or many.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_config::parse_duration;
use heddle_core::model::{Departure, NodeState};
use heddle_core::request::Request;
use heddle_core::{NodeId, NodeTarget, Partition, Refusal};
use heddle_rm::Action;
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{NodeFilter, NodeView, Page};
use maud::{Markup, html};

use super::change::{Asked, Change, Deed};
use super::field::{Control, Field, Mistake};
use super::form::{Permission, command_on};
use super::mappings::Relabelling;
use crate::console::nodes::matching;
use crate::console::parts::{badge, counted, headings, list, number, partition_link};
use crate::failure::Failure;
use crate::names::node_state;
use crate::params::Params;

const LIST: &str = "/cluster/nodes";
const ROWS: usize = 100;
/// How many nodes are looked up under one lock.
const STEP: usize = 500;

/// The nodes that a change is to.
struct Chosen {
    nodes: BTreeMap<NodeId, Node>,
    permission: Permission,
}

struct Node {
    state: NodeState,
    partition: Partition,
    containers: usize,
}

pub(super) async fn change(asked: &Asked) -> Result<Change, Failure> {
    let chosen = Chosen::of(asked).await?;
    match asked.text("action") {
        "drain" => Ok(drain(asked, &chosen)),
        "recommission" => Ok(recommission(&chosen)),
        "relabel" => relabel(asked, &chosen).await,
        _ => Err(Refusal::invalid("the action must be drain, recommission or relabel").into()),
    }
}

fn drain(asked: &Asked, chosen: &Chosen) -> Change {
    let typed = asked.text("timeout");
    let timeout = (!typed.is_empty()).then(|| {
        let time = parse_duration(typed, Duration::from_secs(1));
        let why = "give a time such as 90s, 10m or 2h";
        time.map(|it| it.as_millis() as u64).ok_or_else(|| Mistake::new("timeout", why))
    });
    let deed = |timeout_ms| {
        let verb = if timeout_ms == Some(0) { "Decommissioned" } else { "Began to drain" };
        let request = Request::Drain { targets: chosen.targets(), timeout_ms };
        (Deed::Write(request), format!("{verb} {}.", chosen.name()))
    };
    let flag = format!("--timeout={typed}");
    let verb = if typed.is_empty() { &["node", "drain"][..] } else { &["node", "drain", &flag] };
    let effect = "A draining node gets no new container, and is decommissioned once its work is \
                  done. Whatever still runs at the timeout is killed.";
    Change {
        fields: vec![Field {
            name: "timeout",
            label: "Timeout",
            hint: "Such as 10m or 2h. 0 kills at once. If empty, the cluster's default holds."
                .into(),
            value: typed.into(),
            control: Control::Line,
        }],
        destroys: true,
        ..chosen.change(
            "Drain",
            effect,
            command_on(verb, chosen.ids()),
            timeout.transpose().map(deed),
        )
    }
}

fn recommission(chosen: &Chosen) -> Change {
    let (request, name) = (Request::Recommission(chosen.targets()), chosen.name());
    let effect = "A draining node takes work again at once. A decommissioned one may register \
                  again, once its worker has been started.";
    let command = command_on(&["node", "recommission"], chosen.ids());
    let deed = Ok((Deed::Write(request), format!("Recommissioned {name}.")));
    let change = chosen.change("Recommission", effect, command, deed);
    let is_out = |node: &Node| {
        use NodeState::{Decommissioning, Departed};
        matches!(node.state, Decommissioning | Departed(Departure::Decommissioned))
    };
    let needless = !chosen.nodes.values().any(is_out);
    let why = || "No node that you chose is draining or decommissioned.".into();
    Change { moot: change.moot.clone().or(needless.then(why)), ..change }
}

async fn relabel(asked: &Asked, chosen: &Chosen) -> Result<Change, Failure> {
    let relabelling = Relabelling::of(asked).await?;
    let effect = "Containers run on, and count against the new partition from then on. A mapping \
                  is for one host and port: to label a whole host, map it on the Labels page.";
    let command = relabelling.command(chosen.ids());
    let deed = relabelling.deed(chosen.targets(), &chosen.name());
    Ok(Change {
        fields: vec![relabelling.field],
        ..chosen.change("Relabel", effect, command, deed)
    })
}

impl Chosen {
    /// A form names each node that its page showed, so a filter that matches more by now changes no more.
    async fn of(asked: &Asked) -> Result<Self, Failure> {
        let visit = asked.visit();
        let named = asked.fields().all("node").flat_map(str::split_whitespace);
        let mut targets = named.map(str::parse).collect::<Result<BTreeSet<NodeTarget>, _>>()?;
        if let Some(filter) = asked.fields().get("matching").filter(|_| !asked.is_posted()) {
            targets.extend(matching(visit, filter).await?.into_iter().map(NodeTarget::Node));
        }
        let keep = |it: NodeView| {
            let partition = it.partition().clone();
            Some((it.id, Node { state: it.state, partition, containers: it.containers }))
        };
        let mut nodes = BTreeMap::new();
        for targets in Vec::from_iter(targets).chunks(STEP) {
            let filter = NodeFilter { targets: targets.into(), ..NodeFilter::default() };
            let found = visit.door.service.map_nodes(&visit.actor, Stale, &filter, Page::ALL, keep);
            nodes.extend(found.await?.items);
        }
        Ok(Self { nodes, permission: visit.may(Action::Administer).await })
    }

    fn ids(&self) -> Vec<String> {
        self.nodes.keys().map(NodeId::to_string).collect()
    }

    fn targets(&self) -> Vec<NodeTarget> {
        self.nodes.keys().cloned().map(NodeTarget::Node).collect()
    }

    fn only(&self) -> Option<String> {
        self.nodes.keys().next().filter(|_| self.nodes.len() == 1).map(NodeId::to_string)
    }

    fn name(&self) -> String {
        self.only().unwrap_or_else(|| counted(self.nodes.len() as u64, "node"))
    }

    fn change(
        &self,
        verb: &str,
        effect: &str,
        command: String,
        deed: Result<(Deed, String), Mistake>,
    ) -> Change {
        let none = "Tick at least one node in the list";
        let subject = Params::default().and("action", &verb.to_lowercase());
        let found_by = self.only().map(|id| Params::default().link_with("q", &id));
        Change {
            title: format!("{verb} {}", self.name()),
            about: html! { (self.table()) p { (effect) } },
            moot: self.nodes.is_empty().then(|| format!("{none}.")),
            subject: subject.and("node", &self.ids().join(" ")),
            fields: Vec::new(),
            permission: self.permission.clone(),
            label: format!("{verb} {}", counted(self.nodes.len() as u64, "node")),
            destroys: false,
            command,
            back: format!("{LIST}{}", found_by.unwrap_or_default()),
            deed: if self.nodes.is_empty() { Err(Mistake::new("node", none)) } else { deed },
        }
    }

    fn table(&self) -> Markup {
        let containers = self.nodes.values().map(|it| it.containers as u64).sum();
        let rows = html! {
            @for (id, node) in self.nodes.iter().take(ROWS) {
                tr {
                    th .id.name scope="row" { (id) }
                    td .state { (badge(node_state(node.state))) }
                    td .name data-label="Label" { (partition_link(&node.partition)) }
                    td .number data-label="Containers" { (number(node.containers as u64)) }
                }
            }
        };
        html! {
            (list("Chosen nodes", headings(&["Node", "State", "Label", "#Containers"]), rows))
            @if self.nodes.len() > 1 {
                p .note {
                    @if self.nodes.len() > ROWS { "These are the first " (ROWS) ". " }
                    "In all: " (self.name()) ", with " (counted(containers, "container")) "."
                }
            }
        }
    }
}
