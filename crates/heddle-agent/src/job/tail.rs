//! Following one log to its end, in whole lines, across broken connections.

use std::pin::pin;
use std::time::{Duration, Instant};

use heddle_client::Error;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::logs::{LogFinder, LogLocation};

/// A longer line is passed on in pieces.
const MAX_LINE_BYTES: usize = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long to keep calling the agent of a container that has ended.
const PATIENCE_AFTER_END: Duration = Duration::from_secs(3);
/// An agent that is cut off from the cluster may keep a written-off container running for ever.
const FOLLOW_AFTER_END: Duration = Duration::from_secs(10);

pub(super) struct Tail<F> {
    finder: LogFinder,
    log: LogLocation,
    /// Cancelled once the cluster counts the container as ended.
    ended: CancellationToken,
    emit: F,
    offset: u64,
    unfinished_line: Vec<u8>,
}

impl<F: Fn(Vec<u8>) -> Sent, Sent: Future<Output = ()>> Tail<F> {
    pub(super) fn new(
        finder: LogFinder,
        log: LogLocation,
        ended: CancellationToken,
        emit: F,
    ) -> Self {
        Self { finder, log, ended, emit, offset: 0, unfinished_line: Vec::new() }
    }

    /// An error means that the end of the log may be missing.
    pub(super) async fn run(mut self) -> Result<(), Error> {
        let mut pause = FIRST_PAUSE;
        let mut failing_since = None;
        let outcome = loop {
            let (had_ended, offset) = (self.ended.is_cancelled(), self.offset);
            let Err(error) = self.read().await else { break Ok(()) };
            if self.offset > offset {
                (pause, failing_since) = (FIRST_PAUSE, None);
            } else if had_ended && error.code() == Some(Code::NotFound) {
                // It never started, unless its log expired halfway through.
                break if offset == 0 { Ok(()) } else { Err(error) };
            } else if had_ended
                && failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AFTER_END
            {
                break Err(error);
            }
            if had_ended {
                sleep(pause).await;
            } else {
                self.ended.run_until_cancelled(sleep(pause)).await;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        };
        if !self.unfinished_line.is_empty() {
            (self.emit)(std::mem::take(&mut self.unfinished_line)).await;
        }
        outcome
    }

    async fn read(&mut self) -> Result<(), Error> {
        let mut reader = self.finder.open(&self.log, self.offset, true).await?;
        let mut following = true;
        let ended = self.ended.clone();
        let mut overdue = pin!(async {
            ended.cancelled().await;
            sleep(FOLLOW_AFTER_END).await;
        });
        loop {
            let chunk = tokio::select! {
                chunk = reader.chunk() => chunk?,
                () = &mut overdue, if following => {
                    following = false;
                    reader = self.finder.open(&self.log, self.offset, following).await?;
                    continue;
                }
            };
            let Some(chunk) = chunk else { return Ok(()) };
            self.offset += chunk.len() as u64;
            if let Some(lines) = complete_lines(&mut self.unfinished_line, &chunk) {
                (self.emit)(lines).await;
            }
        }
    }
}

/// Adds `chunk` to `unfinished`, and takes out the lines that are now whole.
fn complete_lines(unfinished: &mut Vec<u8>, chunk: &[u8]) -> Option<Vec<u8>> {
    let after_last_newline = chunk.iter().rev().position(|&byte| byte == b'\n');
    unfinished.extend_from_slice(chunk);
    let kept = after_last_newline.or((unfinished.len() >= MAX_LINE_BYTES).then_some(0))?;
    let rest = unfinished.split_off(unfinished.len() - kept);
    Some(std::mem::replace(unfinished, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_are_passed_on() {
        let mut unfinished = Vec::new();
        assert_eq!(complete_lines(&mut unfinished, b"on"), None);
        assert_eq!(complete_lines(&mut unfinished, b"e\n\xff\ntw").unwrap(), b"one\n\xff\n");
        assert_eq!(complete_lines(&mut unfinished, b"o\n").unwrap(), b"two\n");
        assert!(complete_lines(&mut unfinished, &vec![b'x'; MAX_LINE_BYTES]).is_some());
        assert!(unfinished.is_empty());
    }
}
