//! One thread, a paused clock, and tasks that belong to processes, which can be frozen and killed.
//!
//! tokio keeps the timers, but does not run the tasks, because some of its channels wake their
//! waiters in an order that no seed controls. The scheduler here gathers the tasks that are ready
//! into a set, and lets the seed pick the next, which also tries many interleavings.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::pause;

/// The true time at the start of every run, in Unix milliseconds.
const START_MS: u64 = 1_700_000_000_000;

type TaskId = u64;

thread_local!(static CURRENT: RefCell<Option<Process>> = const { RefCell::new(None) });

/// Runs `main` in a process of its own. The first panic in any task ends the run, as the error.
pub fn run<T: Send + 'static>(
    seed: u64,
    main: impl Future<Output = T> + Send + 'static,
) -> Result<T, String> {
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().map_err(|it| it.to_string())?;
    runtime.block_on(unconstrained(async {
        let (tasks, next_id, ready) = Default::default();
        let scheduler = Arc::new(Scheduler { tasks, next_id, ready, began: Instant::now() });
        let mut main =
            pin!(Process::on(scheduler.clone(), "main", WallClock::default()).call(main));
        let outcome = poll_fn(|context| {
            scheduler.ready.scheduler.register(context.waker());
            scheduler.run_ready_tasks()?;
            main.as_mut().poll(context).map(|it| it.ok_or("the main process was killed".into()))
        })
        .await;
        while let Some(process) = scheduler.any_process() {
            process.kill();
        }
        outcome.map_err(|fault: String| format!("after {:?}: {fault}", scheduler.began.elapsed()))
    }))
}

struct Scheduler {
    /// Every task but the one that is being polled.
    tasks: Mutex<FxHashMap<TaskId, Task>>,
    next_id: AtomicU64,
    ready: Arc<ReadyTasks>,
    began: Instant,
}

struct Task {
    process: Process,
    future: BoxFuture<'static, ()>,
    waker: Waker,
}

#[derive(Default)]
struct ReadyTasks {
    ids: Mutex<BTreeSet<TaskId>>,
    scheduler: AtomicWaker,
}

struct TaskWaker(TaskId, Arc<ReadyTasks>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let Self(id, ready) = &*self;
        ready.ids.lock().insert(*id);
        ready.scheduler.wake();
    }
}

impl Scheduler {
    fn run_ready_tasks(&self) -> Result<(), String> {
        while let Some(id) = self.pick() {
            let Some(mut task) = self.tasks.lock().remove(&id) else { continue };
            task.process.clone().enter(|| {
                let is_done = !task.process.defer_if_frozen(&task.waker) && task.poll()?;
                match is_done || task.process.is_killed() {
                    true => drop(task),
                    false => drop(self.tasks.lock().insert(id, task)),
                }
                Ok::<_, String>(())
            })?;
        }
        Ok(())
    }

    fn pick(&self) -> Option<TaskId> {
        let mut ready = self.ready.ids.lock();
        let id = *fastrand::choice(ready.iter())?;
        ready.take(&id)
    }

    fn any_process(&self) -> Option<Process> {
        self.tasks.lock().values().next().map(|task| task.process.clone())
    }
}

impl Task {
    /// Returns whether the task has finished, or the message of its panic.
    fn poll(&mut self) -> Result<bool, String> {
        let poll = || self.future.poll_unpin(&mut Context::from_waker(&self.waker));
        catch_unwind(AssertUnwindSafe(poll)).map(|it| Poll::is_ready(&it)).map_err(message_of)
    }
}

fn message_of(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").into()
}

/// A host's time of day, which outlives the host's processes.
#[derive(Clone, Default)]
pub struct WallClock {
    error_ms: Arc<AtomicI64>,
}

impl WallClock {
    /// Steps the clock to be this far ahead of the true time, or behind it.
    pub fn set_error_ms(&self, error_ms: i64) {
        self.error_ms.store(error_ms, Ordering::Relaxed);
    }
}

/// A group of tasks. A task that one of them spawns joins the group.
#[derive(Clone)]
pub struct Process(Arc<Group>);

struct Group {
    name: String,
    scheduler: Arc<Scheduler>,
    clock: WallClock,
    state: Mutex<State>,
}

enum State {
    Running,
    /// Holds the wakers of the tasks that would have run.
    Frozen(Vec<Waker>),
    Killed,
}

impl Process {
    /// Panics outside [`run`].
    pub fn new(name: &str, clock: WallClock) -> Self {
        Self::on(Self::current().expect("a simulation is running").0.scheduler.clone(), name, clock)
    }

    fn on(scheduler: Arc<Scheduler>, name: &str, clock: WallClock) -> Self {
        Self(Arc::new(Group {
            name: name.into(),
            scheduler,
            clock,
            state: Mutex::new(State::Running),
        }))
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The time since the run began and the name of the current process, for a line of a log.
    pub fn stamp() -> String {
        let stamp = |Self(it)| format!("{:.3?} {}", it.scheduler.began.elapsed(), it.name);
        Self::current().map(stamp).unwrap_or_default()
    }

    /// Starts a task, which is cancelled if the returned future is dropped. That future gives `None`
    /// if the process is killed first.
    pub fn call<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let (mut done, outcome) = oneshot::channel();
        let future = Box::pin(async move {
            tokio::select! {
                biased;
                () = done.closed() => {}
                value = task => drop(done.send(value)),
            }
        });
        if !self.is_killed() {
            let id = self.0.scheduler.next_id.fetch_add(1, Ordering::Relaxed);
            let waker = Waker::from(Arc::new(TaskWaker(id, self.0.scheduler.ready.clone())));
            waker.wake_by_ref();
            self.0.scheduler.tasks.lock().insert(id, Task { process: self.clone(), future, waker });
        }
        outcome.map(Result::ok)
    }

    /// Starts a task that runs on by itself. If the process is killed, the handle never resolves.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        // tokio's task only waits for the real one, so that callers get tokio's kind of handle.
        let outcome = self.call(task);
        tokio::spawn(async {
            match outcome.await {
                Some(value) => value,
                None => pending().await,
            }
        })
    }

    /// A blocking thread is sometimes slow to get its turn.
    pub(crate) fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawn(async {
            if fastrand::u8(..16) == 0 {
                pause(0..50).await;
            }
            work()
        })
    }

    pub(crate) fn wall_ms(&self) -> u64 {
        let true_ms = START_MS + self.0.scheduler.began.elapsed().as_millis() as u64;
        true_ms.saturating_add_signed(self.0.clock.error_ms.load(Ordering::Relaxed))
    }

    /// Stops the process's tasks, but not its clocks, as SIGSTOP does.
    pub fn freeze(&self) {
        let mut state = self.0.state.lock();
        if let State::Running = *state {
            *state = State::Frozen(Vec::new());
        }
    }

    pub fn thaw(&self) {
        let mut state = self.0.state.lock();
        if let State::Frozen(wakers) = &mut *state {
            wakers.drain(..).for_each(Waker::wake);
            *state = State::Running;
        }
    }

    /// Drops the process's tasks, and so closes its files.
    pub fn kill(&self) {
        *self.0.state.lock() = State::Killed;
        let is_own = |_: &TaskId, task: &mut Task| Arc::ptr_eq(&task.process.0, &self.0);
        let tasks = BTreeMap::from_iter(self.0.scheduler.tasks.lock().extract_if(is_own));
        self.clone().enter(|| drop(tasks));
    }

    pub(super) fn is_frozen(&self) -> bool {
        matches!(*self.0.state.lock(), State::Frozen(_))
    }

    fn is_killed(&self) -> bool {
        matches!(*self.0.state.lock(), State::Killed)
    }

    fn defer_if_frozen(&self, waker: &Waker) -> bool {
        let State::Frozen(wakers) = &mut *self.0.state.lock() else { return false };
        wakers.push(waker.clone());
        true
    }

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let outcome = work();
        CURRENT.set(outer);
        outcome
    }
}
