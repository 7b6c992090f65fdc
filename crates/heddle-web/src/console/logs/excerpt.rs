//! The part of a log that one page shows, as text.

use std::sync::LazyLock;

use heddle_client::LogPart;
use heddle_client::proto::{LogStream, ReadLogRequest};
use heddle_core::Refusal;
use regex_lite::Regex;

use crate::agent_logs::PART_BYTES;
use crate::params::Params;

/// An excerpt gives up this much at most to begin and end with whole lines.
const LONGEST_CUT: usize = 4096;
const BLOCK_BYTES: u64 = 4096;

/// Which part of a log is wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Window {
    Tail,
    From(u64),
    Before(u64),
}

impl Window {
    pub(super) fn of(params: &Params) -> Result<Self, Refusal> {
        // No file is longer, and a seek beyond this fails.
        let offsets = [params.number::<u64>("from")?, params.number("before")?];
        match offsets.map(|offset| offset.map(|it| it.min(1 << 40))).into() {
            (None, None) => Ok(Self::Tail),
            (Some(offset), None) => Ok(Self::From(offset)),
            (None, Some(offset)) if offset <= PART_BYTES => Ok(Self::From(0)),
            (None, Some(offset)) => Ok(Self::Before(offset)),
            (Some(_), Some(_)) => Err(Refusal::invalid("give either from or before, and not both")),
        }
    }

    pub(super) fn request(self, stream: LogStream) -> ReadLogRequest {
        let offset = match self {
            Self::Tail => 0,
            Self::From(offset) => offset,
            Self::Before(end) => end.saturating_sub(PART_BYTES),
        };
        let (stream, tail) = (stream.into(), self == Self::Tail);
        ReadLogRequest { stream, offset, limit: PART_BYTES, tail, ..Default::default() }
    }

    /// Moves the edge that the reader did not choose to the end of a line, or else of a character.
    /// The next window begins at that edge, so paging loses and repeats nothing.
    pub(super) fn trim(self, mut part: LogPart) -> LogPart {
        let (data, is_newline) = (&part.data, |byte: &u8| *byte == b'\n');
        let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
        match self {
            Self::Tail | Self::Before(_) if part.offset > 0 => {
                let line = data.iter().take(LONGEST_CUT).position(is_newline).map(|it| it + 1);
                let character = data.iter().take(4).position(starts_character);
                let cut = line.filter(|it| *it < data.len()).or(character).unwrap_or(0);
                part.data.drain(..cut);
                part.offset = part.offset.saturating_add(cut as u64);
            }
            Self::From(_) if part.end() < part.log_bytes && data.len() > LONGEST_CUT => {
                let line = data.iter().rev().take(LONGEST_CUT).position(is_newline);
                let character = data.iter().rev().take(4).position(starts_character);
                let cut = line.or(character.map(|it| it + 1)).unwrap_or(0);
                part.data.truncate(part.data.len() - cut);
            }
            _ => {}
        }
        part
    }
}

/// The text in blocks of whole lines, each with its offset. Where one begins depends only on the
/// log, so a live page keeps the blocks that it has, and with them the reader's place.
pub(super) fn blocks(part: &LogPart) -> Vec<(u64, String)> {
    let (mut blocks, mut start, mut end) = (Vec::new(), 0, 0);
    let offset = |position: usize| part.offset.saturating_add(position as u64);
    for line in part.data.split_inclusive(|byte| *byte == b'\n') {
        end += line.len();
        if end == part.data.len() || offset(end) / BLOCK_BYTES > offset(start) / BLOCK_BYTES {
            blocks
                .push((offset(start), readable(&String::from_utf8_lossy(&part.data[start..end]))));
            start = end;
        }
    }
    blocks
}

/// A program's output without a terminal's colours, and with a mark for any other control character.
pub(in crate::console) fn readable(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;?]*[A-Za-z]").expect("the pattern is valid"));
    let is_hidden = |it: char| it.is_control() && !matches!(it, '\n' | '\r' | '\t');
    if !text.contains(is_hidden) {
        return text.into();
    }
    ESCAPE.replace_all(text, "").replace(is_hidden, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a page gets from an agent that has `log`.
    fn shown(log: &[u8], window: Window) -> LogPart {
        let request = window.request(LogStream::Stdout);
        let (limit, log_bytes) = (request.limit as usize, log.len() as u64);
        let offset =
            if request.tail { log.len().saturating_sub(limit) } else { request.offset as usize };
        let data = log[offset..log.len().min(offset + limit)].into();
        window.trim(LogPart { offset: offset as u64, data, log_bytes })
    }

    fn text(part: &LogPart) -> String {
        blocks(part).into_iter().map(|(_, text)| text).collect()
    }

    fn lines(count: usize) -> String {
        (0..count).map(|number| format!("línea {number}\n")).collect()
    }

    #[test]
    fn paging_either_way_shows_every_character_once() {
        for log in [lines(30_000), "€".repeat(100_001), "\n".repeat(200_000)] {
            let mut forwards = String::new();
            while forwards.len() < log.len() {
                forwards += &text(&shown(log.as_bytes(), Window::From(forwards.len() as u64)));
            }
            let mut part = shown(log.as_bytes(), Window::Tail);
            let mut backwards = text(&part);
            while part.offset > PART_BYTES {
                part = shown(log.as_bytes(), Window::Before(part.offset));
                backwards.insert_str(0, &text(&part));
            }
            assert!(forwards == log && backwards == log[part.offset as usize..]);
        }
    }

    #[test]
    fn a_tail_begins_with_a_whole_line_and_keeps_its_blocks_as_the_log_grows() {
        let [before, after] = [20_000, 20_500].map(|it| shown(lines(it).as_bytes(), Window::Tail));
        assert!(text(&before).starts_with("línea ") && text(&before).ends_with("línea 19999\n"));
        let (before, after) = (blocks(&before), blocks(&after));
        let kept = after.iter().filter(|block| before.contains(block));
        assert!(kept.count() >= before.len() - 4 && before.len() >= 16);
    }

    #[test]
    fn colours_are_dropped_and_other_controls_and_bad_bytes_are_marked() {
        let data = b"\x1b[1;31mred\x1b[0m\ta\0\x07\xff\r\n".into();
        assert_eq!(
            text(&LogPart { data, ..Default::default() }),
            "red\ta\u{fffd}\u{fffd}\u{fffd}\r\n"
        );
    }

    #[test]
    fn a_window_is_one_of_three_kinds() {
        let of = |query: &str| Window::of(&Params::parse(query.as_bytes())).ok();
        assert_eq!(of("node=a:1"), Some(Window::Tail));
        assert_eq!(of("before=70000"), Some(Window::Before(70_000)));
        assert_eq!(of("before=9"), Some(Window::From(0)));
        assert_eq!([of("from=1&before=70000"), of("from=-1")], [None, None]);
    }
}
