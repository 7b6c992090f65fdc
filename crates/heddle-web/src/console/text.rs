//! The service's sentences, which are written for a terminal, as a page shows them.

use std::sync::LazyLock;

use heddle_core::Partition;
use maud::{Markup, html};
use regex_lite::{Captures, Regex};

use super::parts::{counted, memory_apart, theirs};
use crate::names::partition_name;

/// A command, a user's text as `quote` gives it, the default partition, or an amount.
static NOTATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        `(?<code>[^`\n]+)`
        | (?<quoted>\B'(?:\\.|[^'\\])*'\B)
        | <DEFAULT_PARTITION>
        | <memory:(?<memory>\d{1,18}),\ vCores:(?<vcores>\d{1,18})(?<others>[^<>]*)>";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Shows backticks as code, and stock's notations for the default partition and for amounts in the
/// console's words. What the sentence quotes stays as it is, and everything is escaped.
pub(super) fn sentence(text: &str) -> Markup {
    let found = Vec::from_iter(NOTATION.captures_iter(text));
    let figure = |it: &Captures<'_>, name| it.name(name)?.as_str().parse::<u64>().ok();
    let show = memory_apart(&Vec::from_iter(found.iter().filter_map(|it| figure(it, "memory"))));
    let mut end = 0;
    html! {
        @for it in &found {
            @let whole = it.get(0).expect("a match has a text");
            (text[std::mem::replace(&mut end, whole.end())..whole.start()])
            @if let Some(code) = it.name("code") {
                code { (code.as_str()) }
            } @else if let Some(quoted) = it.name("quoted") {
                (theirs(quoted.as_str()))
            } @else if let (Some(mb), Some(vcores)) = (figure(it, "memory"), figure(it, "vcores")) {
                "(" (show(mb)) ", " (counted(vcores, "vcore")) (it["others"]) ")"
            } @else {
                (partition_name(&Partition::DEFAULT))
            }
        }
        (text[end..])
    }
}

#[cfg(test)]
mod tests {
    use heddle_core::bounds::quote;

    use super::*;

    fn shown(text: &str) -> String {
        sentence(text).into_string()
    }

    #[test]
    fn commands_partitions_and_amounts_lose_their_notation() {
        assert_eq!(
            shown("Add <memory:8192, vCores:1> to <DEFAULT_PARTITION>: see `heddle advise`."),
            "Add (8 GB, 1 vcore) to (default): see <code>heddle advise</code>."
        );
        assert_eq!(
            shown("<memory:2049, vCores:2, gpu: 1> is over <memory:2048, vCores:2>"),
            "(2,049 MB, 2 vcores, gpu: 1) is over (2,048 MB, 2 vcores)"
        );
    }

    #[test]
    fn a_users_text_stays_as_it_is() {
        let text =
            format!("the queue's name {} isn't `<b>`", quote("`a` it's <DEFAULT_PARTITION>"));
        assert_eq!(
            shown(&text),
            r"the queue's name <bdi>'`a` it\'s &lt;DEFAULT_PARTITION&gt;'</bdi> isn't <code>&lt;b&gt;</code>"
        );
        assert_eq!(shown("one ` <i>"), "one ` &lt;i&gt;");
    }
}
