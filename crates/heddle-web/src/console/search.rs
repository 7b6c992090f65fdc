//! Showing one page of a long list, so that an answer stays small.

use std::ops::Range;

use maud::{Markup, html};

use super::parts::{counted, number};
use crate::params::Params;

const ROWS: usize = 100;

/// The items of the page that was asked for, and the line that says which they are.
pub(super) fn page_of<'a, T>(params: &Params, items: &'a [T], noun: &str) -> (&'a [T], Markup) {
    let (rows, line) = rows_of(params, items.len(), noun);
    (&items[rows], line)
}

/// Which of `count` rows are on the page that was asked for, and the line that says so.
pub(super) fn rows_of(params: &Params, count: usize, noun: &str) -> (Range<usize>, Markup) {
    let page = params.number("page").ok().flatten().unwrap_or(1);
    paged(page, ROWS, count, noun, |page, word| {
        html! { a id=(word.to_lowercase()) href=(params.link_with("page", &page.to_string())) { (word) } }
    })
}

/// The same for pages of `rows`. `turn` makes the control that leads to a page, with its word.
pub(super) fn paged(
    page: usize,
    rows: usize,
    count: usize,
    noun: &str,
    turn: impl Fn(usize, &str) -> Markup,
) -> (Range<usize>, Markup) {
    let last = count.div_ceil(rows).max(1);
    let page = page.clamp(1, last);
    let shown = (page - 1) * rows..count.min(page * rows);
    let line = html! {
        p .pager {
            span {
                @if last > 1 { (number(shown.start as u64 + 1)) "–" (number(shown.end as u64)) " of " }
                (counted(count as u64, noun))
            }
            @if page > 1 { (turn(page - 1, "Previous")) }
            @if page < last { (turn(page + 1, "Next")) }
        }
    };
    (shown, line)
}
