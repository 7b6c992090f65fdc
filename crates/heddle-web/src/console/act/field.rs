//! The labelled controls of a change's form.

use std::fmt::Display;

use heddle_core::{Partition, Refusal};
use heddle_rm::views::PartitionsView;
use maud::{Markup, html};

use crate::console::text::sentence;
use crate::names::partition_name;

pub(super) struct Field {
    pub name: &'static str,
    pub label: &'static str,
    pub hint: String,
    pub value: String,
    pub control: Control,
}

pub(super) enum Control {
    Line,
    Lines,
    /// Each option's value and words.
    Choice(Vec<(String, String)>),
}

/// What is wrong with one field.
pub(super) struct Mistake {
    pub field: &'static str,
    pub why: String,
}

impl Mistake {
    pub(super) fn new(field: &'static str, why: impl Display) -> Self {
        Self { field, why: why.to_string() }
    }
}

impl Field {
    pub(super) fn render(&self, mistake: Option<&Mistake>) -> Markup {
        let Self { name, label, hint, value, control } = self;
        let error = mistake.filter(|it| it.field == *name);
        let (id, is_wrong) = (format!("field-{name}"), error.is_some());
        let (notes, invalid) = (format!("{id}-notes"), is_wrong.then_some("true"));
        html! {
            div .field {
                label for=(id) { (label) }
                @match control {
                    Control::Line => {
                        input id=(id) name=(name) value=(value) autocomplete="off" spellcheck="false"
                            aria-describedby=(notes) aria-invalid=[invalid] autofocus[is_wrong];
                    }
                    Control::Lines => {
                        textarea id=(id) name=(name) rows="4" spellcheck="false"
                            aria-describedby=(notes) aria-invalid=[invalid] autofocus[is_wrong] { (value) }
                    }
                    Control::Choice(options) => {
                        select id=(id) name=(name) aria-describedby=(notes) aria-invalid=[invalid] autofocus[is_wrong] {
                            @if options.iter().all(|(it, _)| it != value) { option value="" { "Choose…" } }
                            @for (it, words) in options { option value=(it) selected[it == value] { (words) } }
                        }
                    }
                }
                div id=(notes) {
                    @if let Some(error) = error { p .error.sentence { (sentence(&error.why)) "." } }
                    @if !hint.is_empty() { p .hint { (sentence(hint)) } }
                }
            }
        }
    }
}

/// Options that are shown as they are sent.
pub(super) fn plain<'a>(values: impl IntoIterator<Item = &'a str>) -> Vec<(String, String)> {
    values.into_iter().map(|it| (it.into(), it.into())).collect()
}

pub(in crate::console) fn partition_options(partitions: &PartitionsView) -> Vec<(String, String)> {
    plain(partitions.all().iter().map(|it| partition_name(&it.name)))
}

/// The partition that one of [`partition_options`] stands for.
pub(super) fn chosen_partition(value: &str) -> Result<Partition, Refusal> {
    match value {
        "" => Err(Refusal::invalid("choose a label")),
        _ if value == partition_name(&Partition::DEFAULT) => Ok(Partition::DEFAULT),
        _ => value.parse(),
    }
}

/// The value, or the word that stands in for an empty one.
pub(super) fn or<'a>(value: &'a str, placeholder: &'a str) -> &'a str {
    if value.is_empty() { placeholder } else { value }
}
