use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use heddle_proto::USER_METADATA;
use heddle_trust::{AUTHORIZATION, BEARER};
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::{Request, Status};

use crate::logs::Agents;
use crate::members::Members;
use crate::{Credentials, Error};

/// Leaves a caller time to report a missing quorum within 10 s.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(8);

/// A connection to a cluster, with one method for each RPC.
///
/// A call goes to the leader if that is known, and to the other replicas in turn while it gets no
/// answer. A replica that is frozen is passed over after 0.5 s, or 0.75 s by a heartbeat. An empty
/// `request_id` is filled in once per call, so these repeats have one effect; to repeat a call after
/// [`Error::Unavailable`], set the id yourself.
///
/// Clones are cheap, and share connections and the choice of replica. Calls need a tokio runtime.
#[derive(Clone)]
pub struct Client {
    pub(crate) members: Arc<Members>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) patience: Duration,
    /// The headers that are sent with every call.
    metadata: MetadataMap,
}

impl Client {
    /// A client of the replicas at `addresses`, each `host:port`. It connects on first use.
    pub fn new(addresses: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::with_credentials(addresses, None)
    }

    /// A client of the replicas at `addresses` that calls over TLS if there are credentials.
    pub fn with_credentials(
        addresses: impl IntoIterator<Item = impl Into<String>>,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        Ok(Self {
            members: Arc::new(Members::new(
                addresses.into_iter().map(Into::into).collect(),
                credentials,
            )?),
            agents: Arc::new(Agents::new(credentials.cloned())),
            patience: DEFAULT_PATIENCE,
            metadata: MetadataMap::new(),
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

    /// Calls as the AM that was given this token, whatever the client's certificate says.
    pub fn with_token(mut self, token: &str) -> Result<Self, Error> {
        let value = MetadataValue::try_from(format!("{BEARER}{token}"));
        let mut value =
            value.map_err(|_| Error::Refused(Status::unauthenticated("that is not a token")))?;
        value.set_sensitive(true);
        self.metadata.insert(AUTHORIZATION, value);
        Ok(self)
    }

    /// Names the caller in the audit trail of a cluster that has no TLS.
    #[must_use]
    pub fn with_user(mut self, name: &str) -> Self {
        self.metadata.insert_bin(USER_METADATA, MetadataValue::from_bytes(name.as_bytes()));
        self
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.metadata.clone(), Default::default(), message)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("replicas", &self.replica_addresses())
            .field("patience", &self.patience)
            .finish()
    }
}
