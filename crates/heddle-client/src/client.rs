use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::failover::Replicas;
use crate::logs::Agents;

/// Leaves a caller time to report a missing quorum within 10 s.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(8);

/// A connection to a cluster, with one method for each RPC.
///
/// A call goes to the leader if that is known, and to the other replicas in turn while it gets no
/// answer. A replica that is frozen is passed over after about a second. An empty `request_id` is
/// filled in once per call, so these repeats have one effect; to repeat a call safely after
/// [`Error::Unavailable`], set the id yourself.
///
/// Clones are cheap, and share connections and the choice of replica. Calls need a tokio runtime.
#[derive(Clone)]
pub struct Client {
    pub(crate) replicas: Arc<Replicas>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) patience: Duration,
}

impl Client {
    /// A client of the replicas at `addresses`, each `host:port`. It connects on first use.
    pub fn new(addresses: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Ok(Self {
            replicas: Arc::new(Replicas::new(addresses.into_iter().map(Into::into))?),
            agents: Arc::default(),
            patience: DEFAULT_PATIENCE,
        })
    }

    /// A client that asks one replica and no other.
    pub fn only(address: impl Into<String>) -> Result<Self, Error> {
        Self::new([address])
    }

    /// Sets how long a call keeps trying before it fails as [`Error::Unavailable`]; 8 s by default.
    ///
    /// A long poll gets its `wait_ms` on top, unless a replica has said that it cannot serve.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("replicas", &self.replicas.addresses().collect::<Vec<_>>())
            .field("patience", &self.patience)
            .finish()
    }
}
