//! How a container failed, in words.

use heddle_rm::views::FailureView;
use maud::{Markup, html};

use super::excerpt::readable;
use crate::console::parts::{ago, span};

/// The status, what it means, and when it came.
pub(in crate::console) fn exit(failure: &FailureView) -> Markup {
    html! {
        span .badge.bad { "exit status " (failure.status) }
        @if let Some(meaning) = meaning(failure.status) { " " (meaning) " ·" }
        " " (ago(failure.ended_ms)) ", after " (span(failure.granted_ms, failure.ended_ms))
    }
}

/// A program's or a node's own words. They can scroll, so the keyboard must reach them.
pub(in crate::console) fn diagnostics(text: &str) -> Markup {
    html! { @if !text.trim().is_empty() { pre .diagnostics tabindex="0" { (readable(text.trim())) } } }
}

/// YARN's own statuses, and those that shells agree on.
fn meaning(status: i32) -> Option<&'static str> {
    Some(match status {
        -1000 => "failed to start",
        -101 => "its node's disks failed",
        -103 => "over its virtual memory",
        -104 => "over its memory",
        -109 => "too much output",
        126 => "command cannot be run",
        127 => "command not found",
        134 => "SIGABRT",
        137 => "SIGKILL",
        139 => "SIGSEGV",
        143 => "SIGTERM",
        _ => return None,
    })
}
