//! Encrypting the long replies of several connections together, which takes half the time.
//!
//! AMs' replies come in bursts, as an entry commits. Each joins a queue and lets the other tasks run, and
//! then whichever task is first works on the queue for all.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::triple_des::{self, TripleDesCbc};

/// Anything shorter costs less than waiting for company would.
const SHORTEST_BYTES: usize = 2 << 10;
/// Keeps one turn at the queue to a few milliseconds.
const JOBS_AT_ONCE: usize = 6;

struct Job {
    cipher: TripleDesCbc,
    bytes: Vec<u8>,
    done: oneshot::Sender<(TripleDesCbc, Vec<u8>)>,
}

static WAITING: Mutex<VecDeque<Job>> = Mutex::new(VecDeque::new());

/// `bytes` are whole blocks. If this is dropped half way, the connection must end.
pub(super) async fn encrypt(cipher: &mut TripleDesCbc, mut bytes: Vec<u8>) -> Vec<u8> {
    if bytes.len() < SHORTEST_BYTES {
        triple_des::encrypt(vec![(cipher, bytes.as_chunks_mut().0)]);
        return bytes;
    }
    let (done, mut result) = oneshot::channel();
    WAITING.lock().push_back(Job { cipher: cipher.clone(), bytes, done });
    (*cipher, bytes) = loop {
        tokio::task::yield_now().await;
        if let Ok(encrypted) = result.try_recv() {
            break encrypted;
        }
        let mut jobs = take_jobs();
        if jobs.is_empty() {
            break result.await.expect("a task finishes the jobs that it takes without a pause");
        }
        let streams = jobs.iter_mut().map(|it| (&mut it.cipher, it.bytes.as_chunks_mut().0));
        triple_des::encrypt(streams.collect());
        jobs.into_iter().for_each(|job| _ = job.done.send((job.cipher, job.bytes)));
    };
    bytes
}

fn take_jobs() -> Vec<Job> {
    let mut waiting = WAITING.lock();
    std::iter::from_fn(|| waiting.pop_front()).take(JOBS_AT_ONCE).collect()
}
