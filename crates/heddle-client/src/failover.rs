//! Taking one call from replica to replica until one answers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use heddle_proto::LEADER_METADATA;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::replica::Replica;
use crate::transport::Failure;
use crate::{Client, Credentials, Error};

/// The pause after every replica has failed. It doubles with each further round.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Replicas {
    all: Vec<Arc<Replica>>,
    /// Where the next call starts.
    preferred: AtomicUsize,
    /// Calls notify this when they see a sign that the cluster's members have changed.
    signs_of_change: Arc<Notify>,
}

impl Replicas {
    pub(crate) fn new(
        addresses: impl Iterator<Item = String>,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        let all = addresses
            .map(|it| Replica::new(it, credentials).map(Arc::new))
            .collect::<Result<Vec<_>, _>>()?;
        if all.is_empty() {
            return Err(Error::Address("no replica's address was given".to_owned()));
        }
        Ok(Self { all, preferred: AtomicUsize::new(0), signs_of_change: Arc::default() })
    }

    /// The replicas at `addresses`, of which one must be valid. Those that stay keep their
    /// connections, and the preferred one its place.
    pub(crate) fn replaced_by<'a>(
        &self,
        addresses: impl Iterator<Item = &'a String>,
        credentials: Option<&Credentials>,
    ) -> Self {
        let mut all: Vec<Arc<Replica>> = Vec::new();
        for address in addresses {
            if all.iter().all(|replica| replica.address != *address) {
                let kept = self.all.iter().find(|replica| replica.address == *address).cloned();
                all.extend(
                    kept.or_else(|| Replica::new(address.clone(), credentials).ok().map(Arc::new)),
                );
            }
        }
        let preferred = &self.all[self.preferred.load(Ordering::Relaxed)];
        let preferred = all.iter().position(|replica| Arc::ptr_eq(replica, preferred)).unwrap_or(0);
        Self { all, preferred: preferred.into(), signs_of_change: self.signs_of_change.clone() }
    }

    pub(crate) fn preferred_channel(&self) -> Channel {
        self.all[self.preferred.load(Ordering::Relaxed)].channel()
    }

    /// Waits until a replica has failed a call, or has named a leader that is not known here.
    pub(crate) async fn suspects_change(&self) {
        self.signs_of_change.notified().await;
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|replica| replica.address.as_str())
    }

    /// Calls `send` on one replica after another. `long_poll` is how long a healthy replica may
    /// hold the call, and `probe_after` how long it may be silent before it is probed.
    ///
    /// A call to a replica that seems frozen stays open while the next is tried, and the first
    /// answer wins. A replica that was merely slow therefore costs one repeated request.
    pub(crate) async fn call<T, F>(
        &self,
        client: &Client,
        long_poll: Duration,
        probe_after: Duration,
        send: impl Fn(Channel) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (began, patience) = (Instant::now(), client.patience);
        let mut rotation = Rotation::new(self.all.len(), self.preferred.load(Ordering::Relaxed));
        let mut open = FuturesUnordered::new();
        // The latest try and its start, until it fails or seems frozen.
        let mut watched = None;
        loop {
            if watched.is_none()
                && let Some((index, pause)) = rotation.next_try()
            {
                let start = Instant::now() + pause;
                let send = &send;
                open.push(async move {
                    if !pause.is_zero() {
                        sleep_until(start).await;
                    }
                    (index, send(self.all[index].channel()).await)
                });
                watched = Some((index, start));
            }
            let frozen = async move {
                match watched {
                    Some((index, start)) if self.all.len() > 1 => {
                        self.all[index].until_stuck(client, start, probe_after).await;
                        index
                    }
                    _ => std::future::pending().await,
                }
            };
            let limit = match rotation.not_serving {
                Some(_) => patience,
                None => patience.saturating_add(long_poll),
            };
            let failed = tokio::select! {
                biased;
                Some((index, outcome)) = open.next() => {
                    match outcome.map_err(Failure::from) {
                        Ok(response) => {
                            self.note_answer(index, response.metadata());
                            return Ok(response.into_inner());
                        }
                        Err(Failure::Refused(status)) => {
                            self.note_answer(index, status.metadata());
                            return Err(Error::Refused(status));
                        }
                        Err(Failure::NotServing(why)) => rotation.not_serving = Some(why),
                        Err(Failure::Unreachable(why)) => {
                            self.all[index].note_failure();
                            rotation.tries[index].unreachable = Some(why);
                        }
                    }
                    rotation.tries[index].open = false;
                    index
                }
                index = frozen => {
                    self.all[index].note_failure();
                    index
                }
                () = sleep(limit.saturating_sub(began.elapsed())) => break,
            };
            self.move_on_from(failed);
            watched = watched.filter(|&(index, _)| index != failed);
            if began.elapsed() >= limit {
                break;
            }
        }
        Err(Error::Unavailable(self.explain(rotation, began.elapsed())))
    }

    fn note_answer(&self, index: usize, metadata: &MetadataMap) {
        self.all[index].note_answer();
        let named = metadata.get(LEADER_METADATA).and_then(|value| value.to_str().ok());
        let leader = self.all.iter().position(|replica| {
            Some(replica.address.as_str()) == named && !replica.failed_recently()
        });
        if named.is_some_and(|named| self.addresses().all(|address| address != named)) {
            self.signs_of_change.notify_one();
        }
        self.preferred.store(leader.unwrap_or(index), Ordering::Relaxed);
    }

    /// Spares later calls the failed replica, unless another call has already made a choice.
    fn move_on_from(&self, failed: usize) {
        tracing::debug!(replica = self.all[failed].address, "no answer; trying the next replica");
        let next = (failed + 1) % self.all.len();
        let _ = self.preferred.compare_exchange(failed, next, Ordering::Relaxed, Ordering::Relaxed);
        self.signs_of_change.notify_one();
    }

    fn explain(&self, rotation: Rotation, waited: Duration) -> String {
        // A live replica's account, such as "no quorum", says more than a dead one's silence.
        rotation.not_serving.unwrap_or_else(|| {
            let each = self.addresses().zip(&rotation.tries).map(|(address, tried)| {
                format!("{address}: {}", tried.unreachable.as_deref().unwrap_or("no answer"))
            });
            let each = each.collect::<Vec<_>>().join("; ");
            format!("no replica answered in {:.1} s ({each})", waited.as_secs_f64())
        })
    }
}

/// One call's way round the replicas.
struct Rotation {
    tries: Vec<Try>,
    first: usize,
    steps: usize,
    pause: Duration,
    /// The latest reason that a replica gave for not serving.
    not_serving: Option<String>,
}

#[derive(Clone, Default)]
struct Try {
    open: bool,
    unreachable: Option<String>,
}

impl Rotation {
    fn new(replicas: usize, first: usize) -> Self {
        let tries = vec![Try::default(); replicas];
        Self { tries, first, steps: 0, pause: FIRST_PAUSE, not_serving: None }
    }

    /// The next replica with no call open, and how long to wait before calling it.
    fn next_try(&mut self) -> Option<(usize, Duration)> {
        let replicas = self.tries.len();
        let mut pause = Duration::ZERO;
        for _ in 0..replicas {
            if self.steps > 0 && self.steps.is_multiple_of(replicas) {
                pause = self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
                self.pause = LONGEST_PAUSE.min(self.pause * 2);
            }
            let index = (self.first + self.steps) % replicas;
            self.steps += 1;
            if !std::mem::replace(&mut self.tries[index].open, true) {
                return Some((index, pause));
            }
        }
        None
    }
}
