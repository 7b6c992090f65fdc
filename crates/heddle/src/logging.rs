//! The log on standard error, of commands that run for long.
//!
//! Standard error can stall, as when a log collector hangs. A leader that waited for it would stop
//! scheduling and still keep its office, so only a thread of the log's own ever writes there.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{mem, panic, thread};

use parking_lot::{Condvar, Mutex};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, reload};

use crate::output;

/// Enough for the summaries of 10,000 applications that end at once, several times over.
const BACKLOG_BYTES: usize = 16 << 20;
/// How long a process that is ending waits for its last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The most targets that may each have a level of their own.
const TARGETS: usize = 100;

static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);
static FILTER: OnceLock<reload::Handle<EnvFilter, Registry>> = OnceLock::new();

/// How many lines this process has dropped. While standard error is stalled, only a metric can say.
pub(crate) fn dropped_lines() -> u64 {
    DROPPED_LINES.load(Ordering::Relaxed)
}

/// Gives `target` and what is below it the level `new`, if there is one, until the process ends.
/// Returns the level in force for `target`.
pub(crate) fn level(target: &str, new: Option<LevelFilter>) -> Result<LevelFilter, String> {
    let filter = FILTER.get().ok_or("this process keeps no log")?;
    let mut directives = filter.with_current(ToString::to_string).map_err(|it| it.to_string())?;
    if let Some(new) = new {
        let is_below = |directive: &&str| directive.starts_with(target);
        let mut kept = Vec::from_iter(directives.split(',').filter(|it| !is_below(it)));
        if kept.len() >= TARGETS {
            return Err(format!("at most {TARGETS} targets can have levels of their own"));
        }
        let added = format!("{target}={new}");
        kept.push(&added);
        directives = kept.join(",");
        filter.reload(EnvFilter::new(&directives)).map_err(|it| it.to_string())?;
    }
    // A directive about spans or fields gives no level to a whole target.
    let plain = directives.split(',').filter_map(|it| it.parse::<Targets>().ok());
    let plain = plain.fold(Targets::new(), |all, one| match one.default_level() {
        Some(level) => all.with_default(level),
        None => all.with_targets(one),
    });
    let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
    Ok(levels.into_iter().find(|level| plain.would_enable(target, level)).into())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    /// One object on each line
    Json,
}

#[derive(Clone)]
pub(crate) struct Log {
    backlog: Arc<Backlog>,
    format: Format,
}

impl Log {
    /// `HEDDLE_LOG` replaces `filter`. With neither, the command keeps no log.
    pub(crate) fn start(filter: Option<&str>, format: Format) -> Option<Self> {
        let filter = EnvFilter::try_from_env("HEDDLE_LOG").ok().or(filter.map(EnvFilter::new))?;
        let log = Self { backlog: Arc::new(Backlog::new(BACKLOG_BYTES)), format };
        // The subscriber would report its own errors straight to standard error.
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false);
        let lines = lines.with_writer(log.backlog.clone());
        let (filter, handle) = reload::Layer::new(filter);
        let subscriber = tracing_subscriber::registry().with(filter);
        match format {
            Format::Text => subscriber.with(lines.with_ansi(io::stderr().is_terminal())).init(),
            Format::Json => subscriber.with(lines.json().flatten_event(true)).init(),
        }
        FILTER.get_or_init(|| handle);

        let backlog = log.backlog.clone();
        thread::spawn(move || {
            loop {
                backlog.write_batch(&mut io::stderr(), |lines| {
                    tracing::error!(lines, "dropped log lines while standard error was stalled");
                });
            }
        });
        // The default hook would wait for standard error, with the panicking thread's locks held.
        let for_panics = log.clone();
        panic::set_hook(Box::new(move |panic| {
            for_panics.fatal(panic);
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                backtrace.to_string().lines().for_each(|frame| for_panics.fatal(frame));
            }
            for_panics.flush();
        }));
        Some(log)
    }

    /// Logs why the process is ending, whatever the filter says.
    pub(crate) fn fatal(&self, cause: impl Display) {
        match self.format {
            Format::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{cause}"),
            _ => self.backlog.push(output::notice_line(cause).as_bytes()),
        }
    }

    /// Waits for all that has been logged to be written, unless standard error is stalled.
    pub(crate) fn flush(&self) {
        self.backlog.flush(FLUSH_TIMEOUT);
    }
}

/// The lines that have yet to be written. Once they fill `capacity` bytes, new ones are dropped.
struct Backlog {
    capacity: usize,
    pending: Mutex<Pending>,
    changed: Condvar,
}

#[derive(Default)]
struct Pending {
    lines: Vec<Vec<u8>>,
    bytes: usize,
    dropped: u64,
    /// Whether a batch has been taken and is not yet written.
    is_writing: bool,
}

impl Backlog {
    fn new(capacity: usize) -> Self {
        Self { capacity, pending: Mutex::default(), changed: Condvar::new() }
    }

    fn push(&self, line: &[u8]) {
        let mut pending = self.pending.lock();
        if pending.bytes >= self.capacity {
            pending.dropped += 1;
            DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
            return;
        }
        pending.bytes += line.len();
        pending.lines.push(line.into());
        self.changed.notify_all();
    }

    /// Waits for lines, and writes them. `report_dropped` is told how many were dropped after them.
    fn write_batch(&self, to: &mut impl Write, report_dropped: impl FnOnce(u64)) {
        let mut pending = self.pending.lock();
        self.changed.wait_while(&mut pending, |it| it.lines.is_empty());
        let batch = mem::replace(&mut *pending, Pending { is_writing: true, ..Pending::default() });
        drop(pending);

        if batch.dropped > 0 {
            report_dropped(batch.dropped);
        }
        // One write for each line keeps it whole in a pipe that other processes share.
        for line in batch.lines {
            // There is nowhere left to report a failure of standard error.
            let _ = to.write_all(&line);
        }
        self.pending.lock().is_writing = false;
        self.changed.notify_all();
    }

    fn flush(&self, timeout: Duration) {
        let is_busy = |it: &mut Pending| it.is_writing || !it.lines.is_empty();
        self.changed.wait_while_for(&mut self.pending.lock(), is_busy, timeout);
    }
}

/// The subscriber writes each event in one call.
impl Write for &Backlog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_drops_new_lines_and_counts_them_after_the_old() {
        let (backlog, mut written) = (Backlog::new(6), Vec::new());
        let report = |count| backlog.push(format!("lost {count}\n").as_bytes());
        ["a\n", "b\n", "c\n", "d\n", "e\n"].iter().for_each(|line| backlog.push(line.as_bytes()));
        backlog.write_batch(&mut written, report);
        backlog.write_batch(&mut written, report);
        backlog.push(b"f\n");
        backlog.write_batch(&mut written, report);
        assert_eq!(String::from_utf8(written).unwrap(), "a\nb\nc\nlost 2\nf\n");
        assert_eq!(dropped_lines(), 2);
    }
}
