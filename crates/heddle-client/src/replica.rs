//! One replica's connection, and whether the replica is alive.

use std::sync::OnceLock;
use std::time::Duration;

use heddle_trust::{Credentials, Role};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tonic::transport::{Channel, Endpoint};

use crate::proto::GetStatusRequest;
use crate::proto::query_client::QueryClient;
use crate::{Client, Error, transport};

/// How long a call waits in silence before the replica is probed. With the probe's own time, a frozen
/// leader is passed over as the others replace it.
pub(crate) const PROBE_AFTER: Duration = Duration::from_millis(250);
/// Nodes far outnumber AMs, each has a silent heartbeat open, and all their probes fall on the leader.
pub(crate) const PROBE_NODES_CALL_AFTER: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_millis(250);
/// After a silence this long, the other replicas are about to elect a new leader.
const CUT_OFF_AFTER_MS: u64 = 400;
/// This time is long, because dropping a connection fails every call on it. Probes detect failures
/// sooner.
const CONNECTION_DEAD_AFTER: Duration = Duration::from_secs(20);
/// How long a failure outweighs word that the replica leads: its peers may reach it when we cannot.
const AVOID_AFTER_FAILURE: Duration = Duration::from_secs(3);

pub(crate) struct Replica {
    pub(crate) address: String,
    endpoint: Endpoint,
    credentials: Option<Credentials>,
    /// The channel is made on first use, since making one needs a runtime.
    channel: OnceLock<Channel>,
    last_heard: Mutex<Instant>,
    last_failed: Mutex<Option<Instant>>,
    /// This lock is held while probing, so that concurrent calls share one probe.
    probing: tokio::sync::Mutex<()>,
}

impl Replica {
    pub(crate) fn new(address: String, credentials: Option<&Credentials>) -> Result<Self, Error> {
        Ok(Self {
            endpoint: transport::endpoint(&address, CONNECTION_DEAD_AFTER)?,
            credentials: credentials.cloned(),
            address,
            channel: OnceLock::new(),
            last_heard: Mutex::new(Instant::now()),
            last_failed: Mutex::new(None),
            probing: tokio::sync::Mutex::new(()),
        })
    }

    pub(crate) fn channel(&self) -> Channel {
        let connect =
            || heddle_trust::channel(&self.endpoint, self.credentials.as_ref(), Role::Replica);
        self.channel.get_or_init(connect).clone()
    }

    pub(crate) fn note_answer(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    pub(crate) fn note_failure(&self) {
        *self.last_failed.lock() = Some(Instant::now());
    }

    pub(crate) fn failed_recently(&self) -> bool {
        self.last_failed.lock().is_some_and(|failed| failed.elapsed() < AVOID_AFTER_FAILURE)
    }

    /// Returns once the replica seems frozen, or cut off from its leader. A long poll is silent too,
    /// so only a probe can tell.
    pub(crate) async fn until_stuck(&self, client: &Client, since: Instant, probe_after: Duration) {
        loop {
            let quiet_since = since.max(*self.last_heard.lock());
            sleep_until(quiet_since + probe_after).await;
            let heard = || *self.last_heard.lock() > quiet_since;
            let probe = async {
                let _turn = self.probing.lock().await;
                if heard() {
                    return;
                }
                let probe = client.request(GetStatusRequest {});
                // An error will do: a broken connection fails the watched call by itself.
                let status = QueryClient::new(self.channel()).get_status(probe).await;
                if !status.is_ok_and(|it| it.get_ref().leader_silence_ms > CUT_OFF_AFTER_MS) {
                    self.note_answer();
                }
            };
            let _ = timeout(PROBE_TIMEOUT, probe).await;
            if !heard() {
                return;
            }
        }
    }
}
