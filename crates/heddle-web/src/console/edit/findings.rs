//! The validator's errors and warnings. One mistake can draw the same from every queue, so those
//! that are alike take one row.

use std::collections::HashMap;

use heddle_config::Finding;
use maud::{Markup, html};

use super::difference::{key, value};
use crate::console::parts::{number, table};
use crate::console::text::sentence;

pub(in crate::console) fn findings_table(name: &str, findings: &[Finding]) -> Markup {
    let rows = html! {
        @for group in grouped(findings) {
            @let (first, others) = (group[0], &group[1..]);
            tr data-key=(first.key) {
                th .name scope="row" { (subject(first)) }
                td .wide {
                    (words(first))
                    @if !others.is_empty() {
                        details {
                            summary { (number(others.len() as u64)) " more like it" }
                            ul { @for it in others { li { (subject(it)) (words(it)) } } }
                        }
                    }
                }
            }
        }
    };
    html! { div .findings { (table(name, &["Key", "Problem and fix"], rows)) } }
}

fn subject(finding: &Finding) -> Markup {
    html! { (key(&finding.key)) @if let Some(it) = &finding.value { " = " (value(it)) } }
}

/// No letter is made a capital, since many a problem starts with a queue's path.
pub(super) fn words(finding: &Finding) -> Markup {
    html! { p .change { (sentence(&finding.problem)) ". " b { "Fix: " } (sentence(&finding.fix)) "." } }
}

/// In the order in which each group's first was found.
fn grouped(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for finding in findings {
        let place = *places.entry(pattern(&finding.problem)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(finding);
    }
    groups
}

/// A problem without its queues, figures and quotations.
fn pattern(problem: &str) -> Vec<&str> {
    let is_particular = |word: &str| {
        word.contains("root.") || word.starts_with(|it: char| it == '\'' || it.is_ascii_digit())
    };
    problem.split(' ').filter(|word| !is_particular(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn problems_that_differ_only_in_their_queues_and_figures_go_together() {
        let problems = [
            "root.a can access GPU but its share of it is zero",
            "caps root.a at 5% of the partition",
            "root.a can access SSD but its share of it is zero",
            "root.b.c can access GPU but its share of it is zero",
            "caps root.b at 12.5% of the partition",
        ];
        let findings = problems.map(|problem| Finding {
            key: String::new(),
            value: None,
            problem: problem.into(),
            fix: String::new(),
        });
        assert_eq!(Vec::from_iter(grouped(&findings).iter().map(Vec::len)), [2, 2, 1]);
    }
}
