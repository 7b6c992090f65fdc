//! One thread, a paused clock, and tasks that belong to processes which can be frozen.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures::FutureExt;
use openraft::impls::TokioRuntime as Tokio;
use openraft::rt::deterministic_rng::DeterministicRng;
use openraft::rt::watch::{RecvError, SendError};
use openraft::rt::{AsyncRuntime, Watch, WatchReceiver, WatchSender};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;

pub(super) type Runtime = DeterministicRng<Repeatable>;

tokio::task_local!(static PROCESS: Process);
thread_local!(static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) });

pub(super) fn run<T>(seed: u64, main: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    take_panic();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(main)
}

pub(super) fn take_panic() -> Option<String> {
    FIRST_PANIC.take()
}

fn note_panic(payload: &(dyn Any + Send)) {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    FIRST_PANIC.with_borrow_mut(|first| _ = first.get_or_insert(text.into()));
}

/// While it is frozen it holds the wakers of its tasks. A crash is a freeze that never ends.
#[derive(Clone, Default)]
pub(super) struct Process(Arc<Mutex<Option<Vec<Waker>>>>);

impl Process {
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.adopt(Runtime::scope(fastrand::u64(..), task))
    }

    fn adopt<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let (this, mut task) = (self.clone(), Box::pin(PROCESS.scope(self.clone(), task)));
        tokio::spawn(poll_fn(move |context| {
            if let Some(parked) = &mut *this.0.lock() {
                parked.push(context.waker().clone());
                return Poll::Pending;
            }
            catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(context))).unwrap_or_else(|panic| {
                note_panic(&*panic);
                this.freeze();
                Poll::Pending
            })
        }))
    }

    pub(super) fn freeze(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub(super) fn thaw(&self) {
        self.0.lock().take().into_iter().flatten().for_each(Waker::wake);
    }
}

/// tokio, but a task joins the process that spawned it, and watchers wake in order.
#[derive(Debug)]
pub(super) struct Repeatable;

impl AsyncRuntime for Repeatable {
    type JoinError = tokio::task::JoinError;
    type JoinHandle<T: Send + 'static> = JoinHandle<T>;
    type Sleep = tokio::time::Sleep;
    type Instant = <Tokio as AsyncRuntime>::Instant;
    type TimeoutError = tokio::time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = tokio::time::Timeout<T>;
    type ThreadLocalRng = <Tokio as AsyncRuntime>::ThreadLocalRng;
    type Mpsc = <Tokio as AsyncRuntime>::Mpsc;
    type Watch = Orderly;
    type Oneshot = <Tokio as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <Tokio as AsyncRuntime>::Mutex<T>;

    fn spawn<T: Future<Output: Send + 'static> + Send + 'static>(task: T) -> JoinHandle<T::Output> {
        PROCESS.get().adopt(task)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        Tokio::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        Tokio::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(limit: Duration, task: F) -> Self::Timeout<R, F> {
        Tokio::timeout(limit, task)
    }

    fn timeout_at<R, F>(deadline: Self::Instant, task: F) -> Self::Timeout<R, F>
    where
        F: Future<Output = R> + Send,
    {
        Tokio::timeout_at(deadline, task)
    }

    fn is_panic(error: &Self::JoinError) -> bool {
        error.is_panic()
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        unreachable!("DeterministicRng has its own")
    }

    fn new(_threads: usize) -> Self {
        unreachable!("`run` makes the runtime")
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, _: F) -> T {
        unreachable!("`run` drives the runtime")
    }
}

/// tokio's watch spreads its waiters over eight lists at random, so these wait on one bell instead.
pub(super) struct Orderly;

pub(super) struct Sender<T>(watch::Sender<T>, Arc<Notify>);
pub(super) struct Receiver<T>(watch::Receiver<T>, Arc<Notify>);

impl Watch for Orderly {
    type Sender<T: Send + Sync> = Sender<T>;
    type Receiver<T: Send + Sync> = Receiver<T>;
    type Ref<'a, T: Send + 'a> = watch::Ref<'a, T>;

    fn channel<T: Send + Sync>(value: T) -> (Sender<T>, Receiver<T>) {
        let ((sender, receiver), bell) = (watch::channel(value), Arc::new(Notify::new()));
        (Sender(sender, bell.clone()), Receiver(receiver, bell))
    }
}

impl<T: Send + Sync> WatchSender<Orderly, T> for Sender<T> {
    fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.1.notify_waiters();
        self.0.send(value).map_err(|error| SendError(error.0))
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        self.0.send_if_modified(modify).then(|| self.1.notify_waiters()).is_some()
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn subscribe(&self) -> Receiver<T> {
        Receiver(self.0.subscribe(), self.1.clone())
    }
}

impl<T: Send + Sync> WatchReceiver<Orderly, T> for Receiver<T> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        loop {
            match unconstrained(self.0.changed()).now_or_never() {
                Some(changed) => return changed.map_err(|_| RecvError(())),
                None => self.1.notified().await,
            }
        }
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn borrow_and_update(&mut self) -> watch::Ref<'_, T> {
        self.0.borrow_and_update()
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.1.notify_waiters();
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}
