//! The labels, and the rules and mappings that give nodes theirs.

use axum::response::Response;
use heddle_core::{NodeTarget, Partition, Rule};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{Listing, Page, PartitionsView};
use maud::{Markup, html};

use super::field::or;
use super::mappings::UNMAPPED;
use super::rules;
use crate::console::frame::Section;
use crate::console::parts::{amount, headings, list, number, partition_link, theirs};
use crate::console::visit::Visit;
use crate::failure::Failure;
use crate::names::partition_name;
use crate::params::Params;

const MAPPINGS: usize = 100;

pub(super) async fn page(visit: Visit) -> Response {
    visit.page(Section::LABELS, None, content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Failure> {
    let (service, actor) = (&visit.door.service, &visit.actor);
    let (_, partitions) = service.partitions(actor, Stale).await?;
    let rules = service.label_rules(actor, Stale).await?;
    let after = visit.params.get("after").map(str::parse).transpose()?;
    let is_first = after.is_none();
    let mapped = service.page_of_mappings(actor, Stale, Page { after, ..Page::first(MAPPINGS) });
    let mapped = mapped.await?;
    Ok(html! {
        section #labels {
            div .heading { h1 { "Labels" } a .button href="/cluster/labels/add" { "Add a label" } }
            (labels(&partitions))
        }
        section #rules {
            div .heading { h2 { "Rules" } a .button href="/cluster/labels/rule" { "Add a rule" } }
            (rule_table(&rules))
        }
        section #mappings {
            div .heading { h2 { "Mappings" } a .button href="/cluster/labels/map" { "Map hosts" } }
            (mappings(&mapped, is_first))
        }
    })
}

/// A link in a row, whose name says which row for a visitor who does not see it.
fn row_link(verb: &str, subject: &str, page: &str, query: &str) -> Markup {
    html! { a href={ "/cluster/labels/" (page) (query) } aria-label={ (verb) " " (subject) } { (verb) } }
}

fn labels(partitions: &PartitionsView) -> Markup {
    let types = &partitions.resource_types;
    let rows = html! {
        @for it in partitions.all() {
            @let name = partition_name(&it.name);
            tr data-key=(name) {
                th .name scope="row" { (partition_link(&it.name)) }
                td .state { @if !it.name.is_default() { (if it.is_exclusive { "exclusive" } else { "lends" }) } }
                td .number data-label="Active nodes" {
                    a href={ "/cluster/nodes" (Params::default().and("partition", name).link_with("state", "running")) } {
                        (number(it.active_nodes.into()))
                    }
                }
                td data-label="In use" { (amount(types, it.used)) }
                td data-label="Size" { (amount(types, it.total)) }
                td .verbs {
                    @if !it.name.is_default() {
                        (row_link("Remove", &format!("the label {name}"), "remove", &Params::default().link_with("name", name)))
                    }
                }
            }
        }
    };
    list(
        "Labels",
        headings(&["Label", "Sharing", "#Active nodes", "In use", "Size", "Change"]),
        rows,
    )
}

fn rule_table(rules: &[Rule]) -> Markup {
    if rules.is_empty() {
        return html! { p .empty { "There are no rules. A rule labels nodes by their host names or attributes." } };
    }
    let rows = html! {
        @for rule in rules {
            @let subject = format!("the rule {}", rule.name);
            tr data-key=(rule.name) {
                th .name scope="row" { (theirs(&rule.name)) }
                td .name data-label="Hosts" { (theirs(or(&rule.host_pattern, "any"))) }
                td .name data-label="Attributes" { (theirs(or(&rules::attributes(rule, ", "), "any"))) }
                td .name data-label="Label" { (partition_link(&rule.label)) }
                td .verbs {
                    (row_link("Edit", &subject, "rule", &rules::query_of(rule)))
                    (row_link("Remove", &subject, "rule/remove", &Params::default().link_with("name", &rule.name)))
                }
            }
        }
    };
    html! {
        (list("Rules", headings(&["Rule", "Host pattern", "Attributes", "Label", "Change"]), rows))
        p .note { "A node without a mapping gets the label of the first rule that it meets." }
    }
}

fn mappings(mapped: &Listing<NodeTarget, (NodeTarget, Partition)>, is_first: bool) -> Markup {
    if mapped.items.is_empty() && is_first {
        return html! { p .empty { "There are no mappings. A mapping gives one host or node its label." } };
    }
    let rows = html! {
        @for (target, label) in &mapped.items {
            @let (target, subject) = (target.to_string(), format!("the mapping of {target}"));
            @let query = |label| Params::default().and("targets", &target).link_with("label", label);
            tr data-key=(target) {
                th .id.name scope="row" { (target) }
                td .name data-label="Label" { (partition_link(label)) }
                td .verbs {
                    (row_link("Edit", &subject, "map", &query(partition_name(label))))
                    (row_link("Remove", &subject, "map", &query(UNMAPPED)))
                }
            }
        }
    };
    html! {
        (list("Mappings", headings(&["Host or node", "Label", "Change"]), rows))
        @if !is_first || mapped.next.is_some() {
            p .pager {
                @if !is_first { a href="/cluster/labels#mappings" { "First" } }
                @if let Some(last) = &mapped.next {
                    a href={ (Params::default().link_with("after", &last.to_string())) "#mappings" } { "Next" }
                }
            }
        }
    }
}
