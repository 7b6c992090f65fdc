//! The first page: the replicas, and each partition.

use axum::response::Response;
use heddle_core::model::{Departure, NodeState};
use heddle_core::yarn::{Progress, Stage};
use heddle_raft::MemberStatus;
use heddle_rm::Freshness::Stale;
use heddle_rm::Status;
use heddle_rm::views::{ClusterView, Figures, PartitionView, in_slices};
use maud::{Markup, html};

use super::chart::chart;
use super::frame::Section;
use super::parts::{
    Resource, ago, app_link, badge, counted, meter, number, partition_link, plural, table,
};
use super::text::sentence;
use super::visit::{PATIENCE, Visit};
use crate::failure::Failure;
use crate::history::Sample;
use crate::names::{node_state, partition_name};
use crate::params::Params;

const AILING: [NodeState; 2] = [NodeState::Unhealthy, NodeState::Departed(Departure::Lost)];
/// So many of the nodes and AMs that a move waits for are named.
const NAMED: usize = 10;

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::OVERVIEW, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let cluster = visit.door.service.cluster(&visit.actor, Stale).await?;
    // A cluster whose nodes all have labels has no use for the default partition.
    let is_unused = |it: &Figures| it.nodes.all() == 0 && it.pending.is_zero();
    let partitions = &cluster.partitions;
    let hides_default = !partitions.labels().is_empty()
        && is_unused(&cluster.figures_by_partition[&partitions.default_partition().name]);
    let shown = if hides_default { partitions.labels() } else { partitions.all() };
    let cards = in_slices(shown.to_vec(), |partition| card(visit, &cluster, &partition)).await;
    let (roster, status) = (roster(visit).await, visit.door.service.status());
    Ok(html! {
        h1 .unseen { "Overview" }
        (succession(&status.progress))
        (totals(&cluster))
        div .columns {
            section { h2 { "Replicas" } (replicas(visit, &status, roster)) }
            section { h2 { "Leaders" } (leaders(visit)) }
        }
        div .heading {
            h2 { "Partitions" }
            p .legend { span .used { "used" } span .waiting { "waiting" } span .size { "size" } a href=(Section::ADVICE.path) { "Scaling advice" } }
        }
        div .cards { @for card in cards { (card) } }
    })
}

/// Each count leads to a list that has as many, or whose sum it is.
fn totals(cluster: &ClusterView) -> Markup {
    let (all, workload) = (&cluster.figures, cluster.workload);
    let (running, ailing) =
        (all.nodes.in_state(NodeState::Running), AILING.map(|it| all.nodes.in_state(it)));
    let totals = [
        (running, "Running ", "node", "", "/cluster/nodes?state=running"),
        (
            ailing.iter().sum(),
            "Unhealthy or lost ",
            "node",
            "",
            "/cluster/nodes?state=unhealthy&state=lost",
        ),
        (workload.running, "Running ", "application", "", "/cluster/apps?state=running"),
        (
            workload.accepted,
            "",
            "Application",
            " waiting for an AM",
            "/cluster/apps?state=accepted",
        ),
        (all.containers.allocated, "", "Container", "", "/cluster/nodes?sort=-containers"),
        (
            all.containers.pending,
            "",
            "Container",
            " waiting",
            "/cluster/apps?waiting=true&sort=-waiting",
        ),
    ];
    html! {
        div .totals {
            @for (count, before, noun, after, link) in totals {
                a href=(link) { b { (number(count)) } " " (before) (plural(count, noun)) (after) }
            }
        }
    }
}

/// How far a move from or to a stock ResourceManager has come, if one is under way.
fn succession(Progress { stage, missing_nodes, missing_masters }: &Progress) -> Markup {
    let Some(meaning) = stage.sentence() else { return Markup::default() };
    let missing = |count: usize, noun: &str, named: Vec<Markup>| {
        html! {
            @if count > 0 {
                p {
                    "It waits for " (counted(count as u64, noun)) ": "
                    @for (position, it) in named.iter().enumerate() { @if position > 0 { ", " } (it) }
                    @if count > named.len() { " and " (number((count - named.len()) as u64)) " more" } "."
                }
            }
        }
    };
    let nodes = missing_nodes.iter().take(NAMED).map(|it| html! { span .id { (it) } });
    let masters = missing_masters.iter().take(NAMED).map(|it| app_link(*it));
    let is_leaving = matches!(stage, Stage::Settling | Stage::HandedBack);
    html! {
        section #move .callout {
            h2 { @if is_leaving { "Handing back to stock" } @else { "Taking over from stock" } }
            p { (sentence(meaning)) }
            (missing(missing_nodes.len(), "node", nodes.collect()))
            (missing(missing_masters.len(), "AM", masters.collect()))
        }
    }
}

/// The replicas as the leader sees them, if the leader answers in time.
async fn roster(visit: &Visit) -> Option<Vec<MemberStatus>> {
    if !visit.is_current {
        return None;
    }
    tokio::time::timeout(PATIENCE, visit.door.service.replicas(&visit.actor)).await.ok()?.ok()
}

fn replicas(visit: &Visit, status: &Status, roster: Option<Vec<MemberStatus>>) -> Markup {
    let differing = Vec::from_iter(status.agreement.differs_from());
    let rows = html! {
        @for member in &status.raft_status.members {
            @let known = roster.iter().flatten().find(|it| it.member.name == member.name);
            @let is_self = member.name == status.id;
            tr data-key=(member.name) {
                th scope="row" { (visit.replica_link(&member.name)) @if is_self { " " small { "this one" } } }
                td {
                    @match known {
                        Some(it) if it.is_leader => (badge("leader")),
                        Some(it) if !it.is_in_touch => (badge("out of touch")),
                        Some(it) => (badge(if it.is_voter { "follower" } else { "learner" })),
                        None if is_self => (badge(&visit.role(status))),
                        None => (badge("unknown")),
                    }
                    @if differing.contains(&&*member.name) { " " (badge("state differs")) }
                    @if known.is_some_and(|it| it.is_voter && it.is_in_touch && !it.is_leader) {
                        @let link = Params::default().link_with("to", &member.name);
                        " " small { a href={ "/cluster/leader" (link) } aria-label={ "Make leader: " (member.name) } { "Make leader" } }
                    }
                }
                td .number { (known.map_or("unknown".into(), |it| number(it.lag))) }
                td .id { (member.client_address) }
            }
        }
    };
    html! {
        (table("Replicas", &["Replica", "Role", "#Entries behind", "Address"], rows))
        @if !differing.is_empty() {
            p .note {
                "A marked replica holds a different state from this one after the same entries. "
                code { "heddle status" } " names the odd one."
            }
        }
    }
}

fn leaders(visit: &Visit) -> Markup {
    let history = &visit.door.history;
    let rows = html! {
        @for it in history.terms() {
            tr data-key=(it.term) {
                th scope="row" { (it.leader) }
                td .number { (number(it.term)) }
                td { (ago(it.seen_ms)) }
            }
        }
    };
    html! {
        (table("Leaders", &["Leader", "#Term", "First seen"], rows))
        p .note { "As this replica has seen them since it started, " (ago(history.started_ms)) "." }
    }
}

fn card(visit: &Visit, cluster: &ClusterView, partition: &PartitionView) -> Markup {
    let now = Sample::of(partition);
    let mut samples = visit.door.history.samples(&partition.name);
    samples.extend(visit.is_current.then_some(now));
    let name = partition_name(&partition.name);
    let nodes = cluster.figures_by_partition[&partition.name].nodes;
    let in_state = |state: &str| format!("/cluster/nodes?partition={name}&state={state}");
    html! {
        article .card data-key=(name) {
            div .heading {
                h3 { (partition_link(&partition.name)) @if !partition.is_exclusive { " " (badge("shared")) } }
                span .counts {
                    a href=(in_state("running")) { (counted(partition.active_nodes.into(), "active node")) }
                    @for state in AILING {
                        @let (count, word) = (nodes.unheld_in_state(state), node_state(state).to_lowercase());
                        @if count > 0 { " " a .bad href=(in_state(&word)) { (number(count)) " " (word) } }
                    }
                    @if nodes.held_running > 0 {
                        " " a .wary href="/cluster/nodes?held=true&state=running" { (number(nodes.held_running)) " held" }
                    }
                }
            }
            table aria-label={ "Resources of " (name) } {
                thead { tr { td colspan="2" {} @for it in ["Used", "Size", "Waiting"] { th .number scope="col" { (it) } } } }
                tbody {
                    @for it in Resource::present_in(&cluster.partitions.resource_types, now.total + now.pending) {
                        @let [used, size] = it.show_apart([it.of(now.used), it.of(now.total)]);
                        tr {
                            th .name scope="row" { (it.title()) }
                            td .wide { (meter(it.of(now.used), it.of(now.total))) }
                            td .number { (used) }
                            td .number { (size) }
                            td .number .attention[it.of(now.pending) > 0] { (it.text(now.pending)) }
                        }
                    }
                }
            }
            (chart(&samples, Resource::tightest(&cluster.partitions, now.used + now.pending, now.total)))
        }
    }
}
