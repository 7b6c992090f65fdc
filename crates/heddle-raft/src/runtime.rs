//! What a replica's code must do through this module, so that a simulation can control it.
//!
//! Outside a simulation each function is the plain call that it wraps. Code that a simulation runs
//! also takes `Instant` from tokio, draws from `fastrand`, and writes `biased;` in every `select!`.
//! tokio's timers, channels and locks need no care.

use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use openraft::AsyncRuntime;
use openraft::impls::TokioRuntime as Tokio;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

#[cfg(feature = "simulation")]
use crate::simulation::Process;

/// Starts a task. In a simulation, the task freezes and crashes with the process that started it.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    #[cfg(feature = "simulation")]
    if let Some(process) = Process::current() {
        return process.spawn(task);
    }
    tokio::spawn(task)
}

/// Starts `work` on a thread that may block. A simulation runs it on its only thread.
pub fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    #[cfg(feature = "simulation")]
    if let Some(process) = Process::current() {
        return process.run_blocking(work);
    }
    tokio::task::spawn_blocking(work)
}

/// One thread that may block, for work that comes all the time and touches the same memory.
///
/// The allocator gives each thread pages of its own. A state that a pool's threads change in turn is
/// spread over all of theirs, and what one thread frees stays resident until its owner next runs.
///
/// The default, which a simulation takes, has no thread and uses [`run_blocking`].
#[derive(Clone, Default)]
pub(crate) struct OwnThread(Option<mpsc::Sender<Job>>);

type Job = Box<dyn FnOnce() + Send>;

impl OwnThread {
    /// The thread ends once every clone has been dropped.
    pub(crate) fn start(name: &str) -> io::Result<(Self, thread::JoinHandle<()>)> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = || jobs.into_iter().for_each(|job| job());
        Ok((Self(Some(sender)), thread::Builder::new().name(name.into()).spawn(work)?))
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let Some(jobs) = &self.0 else { return Ok(run_blocking(work).await?) };
        let (done, outcome) = oneshot::channel();
        // A job that cannot be sent drops `done`.
        _ = jobs.send(Box::new(|| _ = done.send(work())));
        outcome.await.map_err(|_| io::Error::other("its thread has panicked"))
    }
}

/// This host's wall clock in Unix milliseconds. The clock may be wrong, and may jump either way.
pub fn wall_ms() -> u64 {
    #[cfg(feature = "simulation")]
    if let Some(process) = Process::current() {
        return process.wall_ms();
    }
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// Bytes from the operating system that are fit for a secret. A simulation draws them from its seed.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    #[cfg(feature = "simulation")]
    if Process::current().is_some() {
        return std::array::from_fn(|_| fastrand::u8(..));
    }
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// openraft's own tokio runtime, except that it spawns tasks and draws timeouts by the rules above.
#[derive(Debug)]
pub(crate) struct RaftRuntime(Tokio);

impl AsyncRuntime for RaftRuntime {
    type JoinError = tokio::task::JoinError;
    type JoinHandle<T: Send + 'static> = JoinHandle<T>;
    type Sleep = tokio::time::Sleep;
    type Instant = <Tokio as AsyncRuntime>::Instant;
    type TimeoutError = tokio::time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = tokio::time::Timeout<T>;
    type ThreadLocalRng = SmallRng;
    type Mpsc = <Tokio as AsyncRuntime>::Mpsc;
    type Watch = <Tokio as AsyncRuntime>::Watch;
    type Oneshot = <Tokio as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <Tokio as AsyncRuntime>::Mutex<T>;

    fn spawn<T: Future<Output: Send + 'static> + Send + 'static>(task: T) -> JoinHandle<T::Output> {
        spawn(task)
    }

    fn thread_rng() -> SmallRng {
        SmallRng::seed_from_u64(u64::from_le_bytes(random_bytes()))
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

    fn new(threads: usize) -> Self {
        Self(Tokio::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, task: F) -> T {
        self.0.block_on(task)
    }
}
