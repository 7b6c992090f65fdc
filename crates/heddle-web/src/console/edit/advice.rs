//! Scaling advice, as `heddle advise` gives it.

use std::time::Duration;

use axum::response::Response;
use heddle_core::units::memory;
use heddle_rm::Freshness::Stale;
use heddle_rm::trial::{PartitionAdvice, SizeSource};
use heddle_rm::views::PartitionsView;
use heddle_rm::wall_ms;
use maud::{Markup, html};

use crate::console::frame::Section;
use crate::console::parts::{ago, counted, headings, list, number, partition_link, size, theirs};
use crate::console::search::page_of;
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;

/// How long the live page waits for a trial. A slower one shows at a later refresh.
const TRIAL_WAIT: Duration = Duration::from_millis(50);
/// The nodes that one link drains, which must fit in an address.
const DRAINED_AT_ONCE: usize = 100;

pub(super) async fn page(visit: Visit) -> Response {
    // A page that waits for a trial of its own must not ask for one at every refresh.
    match visit.params.get("fresh") {
        Some(_) => visit.still_page(Section::ADVICE, None, content(&visit, true).await),
        None => visit.page(Section::ADVICE, None, content(&visit, false).await),
    }
}

async fn content(visit: &Visit, is_fresh: bool) -> Result<Markup, Failure> {
    let (service, actor) = (&visit.door.service, &visit.actor);
    // This also authorises the visitor, since anyone may have the latest advice as metrics.
    let (_, partitions) = service.partitions(actor, Stale).await?;
    let advice = match is_fresh {
        true => Some((service.scaling_advice(actor, Stale).await?.1, Duration::ZERO)),
        false => service.latest_scaling_advice(actor, TRIAL_WAIT).await?,
    };
    let fresh = html! { a href=(visit.params.link_with("fresh", "yes")) { "Run a trial now" } };
    Ok(html! {
        h1 { "Scaling advice" }
        @match advice {
            None => p .empty {
                "This replica has no recent advice. It is working some out, unless it leads a large cluster and leaves that to its followers. "
                (fresh)
            },
            Some((advice, age)) => {
                @let (shown, pager) = page_of(&visit.params, &advice.partitions, "partition");
                p .note {
                    "From trials of the scheduler on a copy of the cluster"
                    @if age.is_zero() && !is_fresh { " as it is now." }
                    @else { ", taken " (ago(wall_ms().saturating_sub(age.as_millis() as u64))) ". " (fresh) }
                }
                div .advice {
                    (list("Scaling advice", headings(&["Partition", "#Active nodes", "Advice"]), html! { @for it in shown { (row(it, &partitions)) } }))
                }
                (pager)
            }
        }
    })
}

fn row(advice: &PartitionAdvice, partitions: &PartitionsView) -> Markup {
    let name = partition_name(&advice.partition);
    let active = partitions.get(&advice.partition).map_or(0, |it| it.active_nodes);
    let within = Params::default().and("partition", name);
    let blocked: u64 = advice.containers_blocked.values().sum();
    let outgrowing = advice.nodes_to_outgrow_limits.filter(|it| *it > advice.nodes_to_add);
    html! {
        tr data-key=(name) {
            th .name scope="row" { (partition_link(&advice.partition)) }
            td .number data-label="Active nodes" { a href={ "/cluster/nodes" (within.link_with("state", "running")) } { (number(active.into())) } }
            td .wide {
                @if advice.nodes_to_add > 0 { (growth(advice)) }
                @else if advice.nodes_to_drain.is_empty() { p .change { "Add none, and drain none." } }
                @if !advice.nodes_to_drain.is_empty() { (idle(advice)) }
                @if blocked > 0 {
                    @let causes = advice.containers_blocked.iter().map(|(cause, count)| format!("{} on {}", number(*count), cause.replace('_', " ")));
                    p .change {
                        (counted(blocked, "container")) " would still wait: " (Vec::from_iter(causes).join(", ")) ". "
                        @if let Some(nodes) = outgrowing {
                            "It would take " (counted(nodes.into(), "new node")) " for the limits to grow enough. "
                        }
                        a href={ "/cluster/apps" (within.query()) } { "Its applications" } " say why."
                    }
                }
            }
        }
    }
}

fn growth(advice: &PartitionAdvice) -> Markup {
    html! {
        p .change {
            b { "Add " (counted(advice.nodes_to_add.into(), "node")) } " of " (size(&advice.node.size, memory))
            @match advice.size_source {
                SizeSource::Active => {}
                SizeSource::Former => " (as it has had)",
                SizeSource::Assumed => " (an assumed size)",
            }
            ", to place " (counted(advice.containers_placed, "container")) "."
            @if !advice.is_least { " The search was cut short, so fewer might do." }
        }
    }
}

fn idle(advice: &PartitionAdvice) -> Markup {
    let nodes = Vec::from_iter(advice.nodes_to_drain.iter().map(ToString::to_string));
    let first = &nodes[..nodes.len().min(DRAINED_AT_ONCE)];
    let drain = first.iter().fold(Params::default(), |all, node| all.and("node", node));
    html! {
        details {
            summary { b { (counted(nodes.len() as u64, "node")) " could be drained." } " No application needs " @if nodes.len() == 1 { "it." } @else { "them." } }
            p .change .id { (theirs(&nodes.join(" "))) }
        }
        p .change {
            a href={ "/cluster/nodes/change" (drain.link_with("action", "drain")) } {
                "Drain " @if first.len() < nodes.len() { "the first " } (counted(first.len() as u64, "node")) "…"
            }
        }
    }
}
