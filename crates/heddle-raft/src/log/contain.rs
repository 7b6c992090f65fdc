//! Turns a panic inside sled's `open` into an error.
//!
//! sled unwraps the checksum of the first leaf that it reads, and then deadlocks while unwinding,
//! so `catch_unwind` would never return; a release build would abort without naming the directory.
//! Only a panic hook runs before either.

use std::cell::Cell;
use std::io;
use std::sync::{Once, mpsc};
use std::{panic, thread};

use crate::codec::damaged;

type Report = Box<dyn FnOnce()>;

thread_local! {
    static ON_PANIC: Cell<Option<Report>> = const { Cell::new(None) };
}

/// Runs `open` on a thread of its own, which is abandoned if it panics. Panics on
/// other threads are handled as before.
pub(super) fn contain<T: Send + 'static>(
    open: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let Ok(Some(report)) = ON_PANIC.try_with(Cell::take) else { return earlier(panic) };
            tracing::debug!("sled {panic}");
            report();
            // Returning would abort the process. Otherwise the hook must return, since whoever
            // next sets one waits for it.
            if cfg!(panic = "abort") {
                loop {
                    thread::park();
                }
            }
        }));
    });

    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().name("raft-open".into()).spawn(move || {
        let on_panic = sender.clone();
        ON_PANIC.set(Some(Box::new(move || {
            let _ = on_panic.send(Err(damaged("its files fail sled's checks")));
        })));
        let _ = sender.send(open());
    })?;
    outcome.recv().map_err(io::Error::other)?
}
