//! The queue tree in one partition.

use std::cmp::Reverse;
use std::collections::HashMap;

use axum::response::Response;
use heddle_core::bounds::quote;
use heddle_core::model::AppState;
use heddle_core::{Fraction, Name, Partition, QueueFigures, Refusal};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{
    AppFilter, PartitionView, PartitionsView, QueueFilter, QueueListing, QueueState,
};
use maud::{Markup, html};

use super::edit::{EDITOR, lineage};
use super::frame::Section;
use super::parts::{Resource, badge, headings, length, list, number, theirs};
use super::search::page_of;
use super::visit::Visit;
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;

/// What the page shows of one queue.
struct Row {
    path: Name,
    depth: usize,
    is_leaf: bool,
    is_stopped: bool,
    figures: QueueFigures,
}

/// The states of an unfinished application, each with its heading.
const STATES: [(AppState, &str); 2] =
    [(AppState::Running, "Running"), (AppState::Accepted, "Accepted")];

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::QUEUES, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, params) = (&visit.door.service, &visit.params);
    let (_, partitions) = service.partitions(&visit.actor, Stale).await?;
    let partition = chosen_partition(&partitions, params)?;
    let filter = QueueFilter { partition: Some(partition.name.clone()), ..QueueFilter::default() };
    let queues = taking_part(service.queues(&visit.actor, Stale, filter).await?).await;

    let types = &partitions.resource_types;
    let (total, wanted) = (partition.total, partition.used + partition.pending);
    let resource = Resource::all(types).find(|it| Some(it.name) == params.get("resource"));
    let resource = resource.unwrap_or_else(|| Resource::tightest(&partitions, wanted, total));
    let (shown, pager) = page_of(params, &queues, "queue");
    let within = Params::default().and("partition", partition_name(&partition.name));
    let counts = app_counts(visit, &partition.name).await;
    let rows = html! {
        @for queue in shown {
            @let counts = counts.as_ref().map(|all| all.get(&*queue.path).copied().unwrap_or_default());
            (row(queue, resource, resource.of(total), counts, &within))
        }
    };
    let headings = headings(&[
        "Queue",
        "Share of the partition",
        "#Used",
        "#Guaranteed",
        "#Maximum",
        "#Waiting",
        "#AMs, of limit",
        "#Running",
        "#Accepted",
    ]);
    let here = params.with("partition", partition_name(&partition.name));
    Ok(html! {
        // The address keeps what was chosen for the visitor, or a refresh could choose otherwise.
        div .heading data-pin=(here.link_with("resource", resource.name)) {
            h1 { "Queues" }
            a .button href={ (EDITOR) (within.query()) } { "Edit queues" }
        }
        nav .tabs aria-label="Partition" {
            span { "Partition" }
            @for it in partitions.all() {
                @let name = partition_name(&it.name);
                a href=(within.link_with("partition", name)) aria-current=[(it.name == partition.name).then_some("true")] { (name) }
            }
        }
        div .heading {
            nav .tabs aria-label="Resource" {
                span { "Resource" }
                @for it in Resource::present_in(types, total + wanted) {
                    a href=(here.link_with("resource", it.name)) aria-current=[(it.name == resource.name).then_some("true")] { (it.title()) }
                }
            }
            p .legend {
                span .used { "used" } span .over { "beyond the guarantee" }
                span .guarantee { "guaranteed" } span .track { "maximum" }
            }
        }
        @if total.is_zero() { p .note { "This partition has no active node, so no queue can be given anything in it." } }
        div .queues { (list("Queues", headings, rows)) }
        (pager)
        p .note { "Running and accepted are the applications that have or want room in this partition." }
    })
}

/// Each queue's applications in the partition, for each of `STATES`. They are counted from the list
/// that the counts link to, so there are none for a visitor who may not have that.
async fn app_counts(visit: &Visit, partition: &Partition) -> Option<HashMap<String, [u64; 2]>> {
    let filter = AppFilter {
        states: Some(STATES.map(|it| it.0).into()),
        partitions: vec![partition.clone()],
        ..AppFilter::default()
    };
    let apps = visit.door.service.app_briefs(&visit.actor, Stale, &filter).await.ok()?;
    let mut counts = HashMap::<&str, [u64; 2]>::new();
    for app in &apps {
        let column = STATES.iter().position(|it| it.0 == app.state)?;
        lineage(&app.queue).for_each(|path| counts.entry(path).or_default()[column] += 1);
    }
    Some(counts.into_iter().map(|(path, counts)| (path.into(), counts)).collect())
}

/// The partition that the visitor named, or else the one with the most nodes.
pub(super) fn chosen_partition<'a>(
    partitions: &'a PartitionsView,
    params: &Params,
) -> Result<&'a PartitionView, Refusal> {
    let mut all = partitions.all().iter();
    match params.get("partition") {
        Some(name) => (all.find(|it| partition_name(&it.name) == name))
            .ok_or_else(|| Refusal::not_found(format!("there is no partition {}", quote(name)))),
        None => Ok(all
            .min_by_key(|it| Reverse(it.active_nodes))
            .unwrap_or(partitions.default_partition())),
    }
}

/// The queues that can use the listing's partition or do, and the queues above those.
async fn taking_part(mut listing: QueueListing<'_>) -> Vec<Row> {
    // The ancestors of the current queue that nothing has yet given a reason to show.
    let (mut rows, mut undecided) = (Vec::new(), Vec::<Row>::new());
    while let Some(queue) = listing.next().await {
        let within = &queue.partitions[0];
        undecided.retain(|it| it.depth < queue.depth);
        undecided.push(Row {
            path: queue.path.clone(),
            depth: queue.depth,
            is_leaf: queue.is_leaf,
            is_stopped: queue.state != QueueState::Running,
            figures: within.figures,
        });
        if within.is_accessible || within.is_in_use() {
            rows.append(&mut undecided);
        }
    }
    rows
}

fn row(
    queue: &Row,
    resource: Resource<'_>,
    total: u64,
    apps: Option<[u64; 2]>,
    within: &Params,
) -> Markup {
    let QueueFigures { entitlement, usage, am_limit } = queue.figures;
    let [used, guaranteed, maximum] =
        [usage.used, entitlement.guaranteed, entitlement.maximum].map(|it| resource.of(it));
    // A partition without nodes still shows how it will be shared.
    let bar = |amount: u64, share: Fraction| match total {
        0 => length(share.round_of(1000), 1000),
        _ => length(amount, total),
    };
    let name = queue.path.rsplit('.').next().unwrap_or_default();
    let apps_link =
        |params: Params| format!("/cluster/apps{}", params.and("queue", &queue.path).query());
    let [used_text, guaranteed_text, maximum_text] =
        resource.show_apart([used, guaranteed, maximum]);
    html! {
        tr data-key=(queue.path) {
            th .queue scope="row" .parent[!queue.is_leaf] {
                div .branch {
                    @for _ in 0..queue.depth { span .indent {} }
                    a .clamped href=(apps_link(Params::default())) title=(queue.path) { (theirs(name)) }
                    @if queue.is_stopped { span .marks { (badge("stopped")) } }
                }
            }
            td .wide {
                svg .shares aria-hidden="true" {
                    rect .track width=(bar(maximum, entitlement.max_share)) height="100%" {}
                    rect .over y="20%" width=(length(used, total)) height="60%" {}
                    rect .used y="20%" width=(length(used.min(guaranteed), total)) height="60%" {}
                    @if !entitlement.share.is_zero() { rect .guarantee width=(bar(guaranteed, entitlement.share)) height="100%" {} }
                }
            }
            td .number data-label="Used" {
                (used_text)
                @if used > guaranteed { " " small .excess { b { (resource.show(used - guaranteed)) " over" } " its guarantee" } }
            }
            td .number data-label="Guaranteed" { (guaranteed_text) }
            td .number data-label="Maximum" { (maximum_text) }
            td .number .attention[resource.of(usage.pending) > 0] data-label="Waiting" { (resource.text(usage.pending)) }
            td .number data-label="AMs" { @if let Some(limit) = am_limit { (resource.text(usage.am_used)) " of " (resource.text(limit)) } }
            @for (column, (_, state)) in STATES.iter().enumerate() {
                td .number data-label=(state) {
                    @match apps.map(|it| it[column]) {
                        None => {}
                        Some(0) => "0",
                        Some(count) => a href=(apps_link(within.with("state", &state.to_lowercase()))) { (number(count)) },
                    }
                }
            }
        }
    }
}
