//! The nodes, and the choice of some of them to change.

use axum::response::Response;
use heddle_config::nearest;
use heddle_core::bounds::quote;
use heddle_core::model::NodeState;
use heddle_core::{LabelSource, NodeId, Refusal, Resources};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{NODE_STATES, NodeFilter, NodeView, Page, PartitionsView};
use heddle_rm::wall_ms;
use maud::{Markup, html};

use super::filter::{Alias, Filter};
use super::frame::Section;
use super::order::{By, Order, Sort};
use super::parts::{
    Resource, app_link, badge, counted, list, meter, number, partition_link, span, theirs,
};
use super::search::page_of;
use super::text::sentence;
use super::visit::Visit;
use crate::failure::Failure;
use crate::names::{node_state, partition_name};
use crate::params::Params;

const ALIASES: [Alias; 2] =
    [(("state", "draining"), ("state", "decommissioning")), (("state", "held"), ("held", "true"))];

static SORTS: [Sort<NodeView>; 6] = [
    Sort { name: "state", heading: "State", by: By::Text(|it| node_state(it.state).into()) },
    Sort { name: "partition", heading: "Label", by: By::Text(|it| it.partition().as_str().into()) },
    Sort { name: "rack", heading: "Rack", by: By::Text(|it| it.rack.to_string()) },
    Sort { name: "containers", heading: "Containers", by: By::Number(|it| it.containers as u64) },
    Sort { name: "memory", heading: "Memory", by: By::Number(|it| it.used.memory_mb()) },
    Sort { name: "vcores", heading: "Vcores", by: By::Number(|it| it.used.vcores()) },
];

/// The nodes that an address asks for.
struct Wanted {
    nodes: NodeFilter,
    words: Vec<String>,
    racks: Vec<String>,
    only_held: bool,
}

impl Wanted {
    fn of(filter: &mut Filter, known: &PartitionsView) -> Self {
        let words = filter.words("Host, attribute or any word");
        let partitions = filter.partitions(known);
        let nodes = NodeFilter {
            partitions: (!partitions.is_empty()).then(|| partitions.into_iter().collect()),
            states: filter.any_of("state", "State", &NODE_STATES, node_state),
            ..NodeFilter::default()
        };
        let only_held = filter.flag("held", "held for want of a label");
        Self { nodes, words, racks: filter.names("rack", "Rack"), only_held }
    }

    /// What `keep` makes of each of them, in order of id.
    async fn find<T>(
        &self,
        visit: &Visit,
        mut keep: impl FnMut(NodeView) -> T,
    ) -> Result<Vec<T>, Failure> {
        let keep = |node: NodeView| self.admits(&node).then(|| keep(node));
        let found = visit.door.service.map_nodes(&visit.actor, Stale, &self.nodes, Page::ALL, keep);
        Ok(found.await?.items)
    }

    /// As for the CLI, a held node is in no partition.
    fn admits(&self, node: &NodeView) -> bool {
        let has_words = || {
            let text = searchable(node).to_lowercase();
            self.words.iter().all(|word| text.contains(word))
        };
        (if node.label.held { self.nodes.partitions.is_none() } else { !self.only_held })
            && (self.racks.is_empty() || self.racks.iter().any(|rack| *rack == node.rack))
            && (self.words.is_empty() || has_words())
    }
}

/// The nodes that the list has under `query`. Any part of it that the list would not apply is refused.
pub(super) async fn matching(visit: &Visit, query: &str) -> Result<Vec<NodeId>, Failure> {
    let (_, partitions) = visit.door.service.partitions(&visit.actor, Stale).await?;
    let params = Params::parse(query.trim_start_matches('?').as_bytes());
    let mut filter = Filter::of(&params, &ALIASES)?;
    let wanted = Wanted::of(&mut filter, &partitions);
    let unknown = filter.unknown().map(|name| format!("nodes have no filter {}", quote(name)));
    match filter.refusal().map(String::from).or(unknown) {
        Some(why) => Err(Refusal::invalid(why).into()),
        None => wanted.find(visit, |node| node.id).await,
    }
}

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::NODES, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, actor) = (&visit.door.service, &visit.actor);
    let (_, partitions) = service.partitions(actor, Stale).await?;
    let mut filter = Filter::of(&visit.params, &ALIASES)?;
    let wanted = Wanted::of(&mut filter, &partitions);
    let order = Order::of(&mut filter, &SORTS, "By name");

    // The search keeps only ids, and the one page that is shown is then read in full.
    let (mut present, mut containers) = (Resources::ZERO, 0);
    let keep = |node: NodeView| {
        present = present.most(node.total);
        containers += node.containers as u64;
        (order.key(&node), node.id)
    };
    let found = match filter.refusal() {
        Some(_) => Vec::new(),
        None => order.arrange(wanted.find(visit, keep).await?),
    };
    let (ids, pager) = page_of(&filter.params, &found, "node");
    let mut shown = service.nodes_with_ids(actor, Stale, ids.to_vec()).await?;
    shown.sort_by_cached_key(|node| ids.iter().position(|id| *id == node.id));

    let resources = Vec::from_iter(Resource::present_in(&partitions.resource_types, present));
    let headings = ["Node", "State", "Label", "Label from", "Rack", "#Containers"];
    let headings = headings.into_iter().chain(resources.iter().map(|it| it.heading()));
    let headings = html! { @for it in headings { (order.heading(&filter, it)) } };
    let rows = html! { @for node in &shown { (row(visit, node, &partitions, &resources)) } };
    Ok(html! {
        div .heading { h1 { "Nodes" } a href=(Section::ADVICE.path) { "Scaling advice" } }
        (filter.form(Section::NODES.path))
        @if filter.refusal().is_none() {
            div #found .heading { (pager) p #sums { (counted(containers, "container")) } }
            @if !found.is_empty() {
                form #chosen action="/cluster/nodes/change" {
                    (actions(&filter, found.len()))
                    (list("Nodes", headings, rows))
                }
            } @else if filter.applied().pairs().next().is_some() {
                p .empty { "No node matches." }
            } @else {
                p .empty { "No node has registered. Start a NodeManager, or " code { "heddle agent" } "." }
            }
        }
    })
}

/// An address has no room for thousands of names, so all that match are sent as their filter.
fn actions(filter: &Filter, found: usize) -> Markup {
    let query = filter.applied().query();
    let query = if query.is_empty() { "?" } else { &query };
    html! {
        div .actions {
            // The key has the script untick the box when the filter changes what it stands for.
            label data-key=(query) {
                input type="checkbox" name="matching" value=(query);
                @if found == 1 { "The one that matches" } @else { "All " (number(found as u64)) " that match" }
            }
            @for action in ["Drain", "Recommission", "Relabel"] {
                button name="action" value=(action.to_lowercase()) { (action) "…" }
            }
        }
    }
}

fn label_source(node: &NodeView) -> String {
    match &node.label.source {
        LabelSource::NodeMapping => "node mapping".into(),
        LabelSource::HostMapping => "host mapping".into(),
        LabelSource::Rule(name) => format!("rule {name}"),
        LabelSource::Reported => "the node".into(),
        LabelSource::None => String::new(),
    }
}

fn attributes(node: &NodeView) -> String {
    Vec::from_iter(node.attributes.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
}

fn searchable(node: &NodeView) -> String {
    let described = [
        node_state(node.state),
        if node.state == NodeState::Decommissioning { "draining" } else { "" },
        if node.label.held { "held" } else { partition_name(node.partition()) },
        node.reported_label.as_str(),
        &label_source(node),
        &node.rack,
        &attributes(node),
        &node.health_report,
    ];
    format!("{} {}", node.id, described.join(" "))
}

/// Why the node does not have the label that it claims, and the label that it may have meant.
fn refused_claim(node: &NodeView, partitions: &PartitionsView) -> Markup {
    let Some(notice) = &node.label_notice else { return Markup::default() };
    let labels = partitions.labels().iter().map(|it| it.name.as_str());
    let is_unknown = partitions.get(&node.reported_label).is_none();
    let meant = is_unknown.then(|| nearest(node.reported_label.as_str(), labels)).flatten();
    html! {
        small .below .sentence .wary {
            (sentence(notice)) "." @if let Some(label) = meant { " Did it mean " (label) "?" }
        }
    }
}

fn row(
    visit: &Visit,
    node: &NodeView,
    partitions: &PartitionsView,
    resources: &[Resource<'_>],
) -> Markup {
    let source = label_source(node);
    html! {
        tr data-key=(node.id) {
            th .name scope="row" {
                div .choosable {
                    input type="checkbox" name="node" value=(node.id) aria-label={ "Choose " (node.id) };
                    @if node.address.has_pages() {
                        a .id href={ (visit.door.setup.scheme()) "://" (node.address.http_address()) "/node" } { (node.id) }
                    } @else {
                        span .id { (node.id) }
                    }
                }
                @if !node.attributes.is_empty() { small .below .clamped title=(attributes(node)) { (theirs(&attributes(node))) } }
            }
            td .state {
                (badge(node_state(node.state)))
                @if node.label.held { " " (badge("held")) }
                @if !node.health_report.is_empty() { small .below { (theirs(&node.health_report)) } }
                @if let Some(at_ms) = node.drain_deadline_ms { small .below { (span(wall_ms(), at_ms)) " left" } }
                @if let Some(app) = node.reserved_for { small .below { "reserved for " (app_link(app)) } }
            }
            td .name data-label="Label" { @if node.label.held { "none" } @else { (partition_link(node.partition())) } }
            td .name data-label=[(!source.is_empty()).then_some("From")] {
                @if !source.is_empty() { (theirs(&source)) }
                (refused_claim(node, partitions))
            }
            td .name data-label="Rack" { (theirs(&node.rack)) }
            td .number data-label="Containers" { (number(node.containers as u64)) }
            @for it in resources {
                td .gauge data-label=(it.heading()) {
                    @if it.of(node.total) > 0 {
                        @let [used, total] = it.show_apart([it.of(node.used), it.of(node.total)]);
                        (meter(it.of(node.used), it.of(node.total))) (used) " of " (total)
                    }
                }
            }
        }
    }
}
