//! Small things that several pages show.

use std::collections::BTreeSet;

use chrono::DateTime;
use heddle_core::units::{duration, memory};
use heddle_core::{AppId, LabelExpr, NamedResources, Partition, ResourceTypes, Resources};
use heddle_rm::views::PartitionsView;
use heddle_rm::wall_ms;
use maud::{Markup, html};

use crate::names::partition_name;
use crate::params::Params;

/// One of the cluster's resource types.
#[derive(Clone, Copy)]
pub(super) struct Resource<'s> {
    types: &'s ResourceTypes,
    pub name: &'s str,
}

impl<'s> Resource<'s> {
    /// Every resource type, memory first.
    pub(super) fn all(types: &'s ResourceTypes) -> impl Iterator<Item = Self> {
        types.each(Resources::ZERO).map(move |(name, _)| Self { types, name })
    }

    /// Memory and vcores, and any other of which there is some in `amount`.
    pub(super) fn present_in(
        types: &'s ResourceTypes,
        amount: Resources,
    ) -> impl Iterator<Item = Self> {
        Self::all(types).filter(move |it| it.of(amount) > 0 || it.of(Resources::new(1, 1)) > 0)
    }

    /// Of the resources that the scheduler counts, the one that is nearest to running out.
    pub(super) fn tightest(
        partitions: &'s PartitionsView,
        wanted: Resources,
        total: Resources,
    ) -> Self {
        let wanted = partitions.calculator.counted(wanted);
        let pressure = |it: &Self| it.of(wanted) as f64 / it.of(total).max(1) as f64;
        let tighter =
            |best: Self, next: Self| if pressure(&next) > pressure(&best) { next } else { best };
        Self::all(&partitions.resource_types).reduce(tighter).expect("there is always memory")
    }

    pub(super) fn of(self, resources: Resources) -> u64 {
        self.types.each(resources).find(|(name, _)| *name == self.name).map_or(0, |(_, it)| it)
    }

    pub(super) fn title(self) -> &'s str {
        if self.name == ResourceTypes::MEMORY { "memory" } else { self.name }
    }

    pub(super) fn heading(self) -> &'s str {
        match self.name {
            ResourceTypes::MEMORY => "Memory",
            ResourceTypes::VCORES => "Vcores",
            name => name,
        }
    }

    pub(super) fn show(self, amount: u64) -> String {
        if self.name == ResourceTypes::MEMORY { memory(amount) } else { number(amount) }
    }

    /// The amounts, with as many digits as it takes for those that differ to read differently.
    pub(super) fn show_apart<const N: usize>(self, amounts: [u64; N]) -> [String; N] {
        amounts.map(if self.name == ResourceTypes::MEMORY {
            memory_apart(&amounts)
        } else {
            number
        })
    }

    pub(super) fn text(self, resources: Resources) -> String {
        self.show(self.of(resources))
    }
}

/// The number, with commas between its thousands.
pub(super) fn number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// The shortest way to show memory in which no two different `amounts` read the same.
pub(super) fn memory_apart(amounts: &[u64]) -> fn(u64) -> String {
    let in_gb = |mb: u64| match mb {
        ..1_048_576 => memory(mb),
        _ => format!("{} GB", number(mb.saturating_add(512) / 1024)),
    };
    let in_mb = |mb| format!("{} MB", number(mb));
    let amounts = BTreeSet::from_iter(amounts);
    let tells_apart = |show: &fn(u64) -> String| {
        BTreeSet::from_iter(amounts.iter().map(|it| show(**it))).len() == amounts.len()
    };
    [memory, in_gb].into_iter().find(tells_apart).unwrap_or(in_mb)
}

/// The count and its noun, such as `1 entry` or `1,200 entries`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {}", number(count), plural(count, noun))
}

/// The noun as it stands after `count`.
pub(super) fn plural(count: u64, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if count == 1 => noun.into(),
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|it| noun.ends_with(it)) => format!("{noun}es"),
        _ => format!("{noun}s"),
    }
}

/// An amount in words, such as `2 GB, 1 vcore, 1 yarn.io/gpu`.
pub(super) fn amount(types: &ResourceTypes, resources: Resources) -> String {
    if resources.is_zero() { "none".into() } else { size(&types.name(resources), memory) }
}

/// The same, with the memory as `memory` writes it.
pub(super) fn size(size: &NamedResources, memory: fn(u64) -> String) -> String {
    let NamedResources { memory_mb, vcores, named } = size;
    let named = named.iter().map(|(name, amount)| format!(", {} {name}", number(*amount)));
    format!("{}, {}{}", memory(*memory_mb), counted(*vcores, "vcore"), String::from_iter(named))
}

/// A share of a bar's length. Lengths are attributes, since the page's policy allows no inline style.
pub(super) fn length(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100.0 * part.min(whole) as f64 / whole.max(1) as f64)
}

/// A bar. Its figures always stand beside it, so it is hidden from screen readers.
pub(super) fn meter(part: u64, whole: u64) -> Markup {
    html! {
        svg .meter aria-hidden="true" {
            rect .track width="100%" height="100%" {}
            rect .used width=(length(part, whole)) height="100%" {}
        }
    }
}

pub(super) fn ago(unix_ms: u64) -> Markup {
    let time = DateTime::from_timestamp_millis(unix_ms.cast_signed()).unwrap_or_default();
    html! {
        time datetime=(time.to_rfc3339()) title=(time.format("%Y-%m-%d %H:%M:%S UTC")) {
            (span(unix_ms, wall_ms())) " ago"
        }
    }
}

/// The time between two moments, in whole seconds.
pub(super) fn span(from_ms: u64, to_ms: u64) -> String {
    duration((to_ms.saturating_sub(from_ms) / 1000).max(1) * 1000).replace(" 0 s", "")
}

/// A state, which has a colour beside its word.
pub(super) fn badge(word: &str) -> Markup {
    let word = if word == "AM" { word.into() } else { word.to_lowercase() };
    let tone = match word.as_str() {
        "running" | "leader" | "succeeded" => "good",
        "accepted" | "decommissioning" | "held" | "candidate" | "stopped" | "starting" => "wary",
        "failed" | "lost" | "unhealthy" | "out of touch" | "no quorum" | "state differs" => "bad",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (word) } }
}

/// Text from a user, which must not turn the writing direction of what follows it.
pub(super) fn theirs(text: &str) -> Markup {
    html! { bdi { (text) } }
}

pub(super) fn app_link(id: AppId) -> Markup {
    html! { a .id href={ "/cluster/app/" (id) } { (id) } }
}

pub(super) fn partition_link(partition: &Partition) -> Markup {
    let name = partition_name(partition);
    html! { a .label href={ "/cluster/scheduler?partition=" (name) } title=(name) { (name) } }
}

pub(super) fn label(label: &LabelExpr) -> String {
    Vec::from_iter(label.partitions().iter().map(partition_name)).join(" or ")
}

/// A link to a page's search for `text`.
pub(super) fn search_link(page: &str, key: &str, text: &str) -> Markup {
    let query = Params::default().link_with(key, text);
    html! { a href={ "/cluster/" (page) (query) } { (theirs(text)) } }
}

/// The fields with which a form sends these values unseen.
pub(super) fn hidden(values: &Params) -> Markup {
    html! { @for (name, value) in values.pairs() { input type="hidden" name=(name) value=(value); } }
}

/// Columns' headings. One that starts with `#` is of numbers.
pub(super) fn headings(names: &[&str]) -> Markup {
    html! {
        @for name in names {
            th .number[name.starts_with('#')] scope="col" { (name.trim_start_matches('#')) }
        }
    }
}

/// A table with these [`headings`], which scrolls by itself on a narrow screen.
pub(super) fn table(name: &str, columns: &[&str], rows: Markup) -> Markup {
    scrolling(
        name,
        html! { table aria-label=(name) { thead { tr { (headings(columns)) } } tbody { (rows) } } },
    )
}

/// A table whose rows become cards on a phone, in which each cell follows its `data-label`.
pub(super) fn list(name: &str, headings: Markup, rows: Markup) -> Markup {
    scrolling(
        name,
        html! { table .list aria-label=(name) { thead { tr { (headings) } } tbody { (rows) } } },
    )
}

/// The frame can have the focus, so that the keyboard can scroll it.
fn scrolling(name: &str, table: Markup) -> Markup {
    html! { div .scroll data-key=(name) tabindex="0" { (table) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_stand_apart() {
        assert_eq!([999, 1000, 1_002_030].map(number), ["999", "1,000", "1,002,030"]);
    }

    #[test]
    fn a_noun_agrees_with_its_count() {
        let counts = [(1, "entry"), (2, "entry"), (0, "key"), (1000, "match")];
        let expected = ["1 entry", "2 entries", "0 keys", "1,000 matches"];
        assert_eq!(counts.map(|(count, noun)| counted(count, noun)), expected);
    }

    #[test]
    fn close_amounts_read_differently() {
        let shown = |amounts: [u64; 2]| amounts.map(memory_apart(&amounts));
        assert_eq!(shown([1536 << 10, 1536 << 10]), ["1.5 TB", "1.5 TB"]);
        assert_eq!(shown([1536 << 10, 1576 << 10]), ["1,536 GB", "1,576 GB"]);
        assert_eq!(shown([4096, 4097]), ["4,096 MB", "4,097 MB"]);
    }

    #[test]
    fn a_bar_stays_within_its_track() {
        assert_eq!([length(1, 4), length(9, 4), length(3, 0)], ["25.00%", "100.00%", "0.00%"]);
    }
}
