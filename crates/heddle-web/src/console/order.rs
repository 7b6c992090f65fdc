//! The order of a list, which its filter's menu and its columns' headings both set.

use heddle_core::bounds::quote;
use maud::{Markup, html};

use super::filter::Filter;

/// One way to sort rows of `T`.
pub(super) struct Sort<T> {
    /// In the address. With `-` before it, the list descends.
    pub name: &'static str,
    /// Of the column that it sorts by.
    pub heading: &'static str,
    pub by: By<T>,
}

pub(super) enum By<T> {
    Text(fn(&T) -> String),
    Number(fn(&T) -> u64),
}

/// What a row is sorted by, which is all that a long list has to keep of it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    None,
    Text(String),
    Number(u64),
}

pub(super) struct Order<T: 'static> {
    sorts: &'static [Sort<T>],
    chosen: Option<&'static Sort<T>>,
    descends: bool,
}

impl<T> Order<T> {
    /// `usual` describes the order of a list for which none is chosen.
    pub(super) fn of(filter: &mut Filter, sorts: &'static [Sort<T>], usual: &str) -> Self {
        let mut options = vec![(String::new(), usual.to_owned())];
        for Sort { name, heading, .. } in sorts {
            options.push((name.to_string(), format!("{heading}, ascending")));
            options.push((format!("-{name}"), format!("{heading}, descending")));
        }
        let given = filter.menu("sort", "Order", options).join(",");
        let name = given.strip_prefix('-').unwrap_or(&given);
        let chosen = sorts.iter().find(|it| it.name == name);
        if chosen.is_none() && !given.is_empty() {
            let names = Vec::from_iter(sorts.iter().map(|it| it.name)).join(", ");
            filter.refuse("sort", format!("{} is not one of {names}", quote(name)));
        }
        Self { sorts, chosen, descends: given.starts_with('-') }
    }

    pub(super) fn key(&self, row: &T) -> Key {
        match self.chosen.map(|it| &it.by) {
            Some(By::Text(text)) => Key::Text(text(row).to_lowercase()),
            Some(By::Number(number)) => Key::Number(number(row)),
            None => Key::None,
        }
    }

    /// Rows with equal keys keep the order that they came in.
    pub(super) fn arrange<R>(&self, mut rows: Vec<(Key, R)>) -> Vec<R> {
        rows.sort_by(|(a, _), (b, _)| if self.descends { b.cmp(a) } else { a.cmp(b) });
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// A column's heading, which is a link if the list can be sorted by it. As for `table`, one that
    /// starts with `#` is of numbers.
    pub(super) fn heading(&self, filter: &Filter, heading: &str) -> Markup {
        let (is_of_numbers, heading) = (heading.starts_with('#'), heading.trim_start_matches('#'));
        let Some(sort) = self.sorts.iter().find(|it| it.heading == heading) else {
            return html! { th .number[is_of_numbers] scope="col" { (heading) } };
        };
        let is_chosen = self.chosen.is_some_and(|it| it.name == sort.name);
        // Whoever sorts by a figure is looking for the largest.
        let will_descend =
            if is_chosen { !self.descends } else { matches!(sort.by, By::Number(_)) };
        let link =
            filter.link("sort", &format!("{}{}", if will_descend { "-" } else { "" }, sort.name));
        let direction = is_chosen.then_some(if self.descends { "descending" } else { "ascending" });
        html! { th .number[is_of_numbers] scope="col" aria-sort=[direction] { a href=(link) { (heading) } } }
    }
}
