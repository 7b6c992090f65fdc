//! The tokens of other services that the cluster keeps alive for applications.
//!
//! They are opaque here. The leader renews and cancels them, and the log has only what another
//! leader would need: which there are, which were fetched, and which still have to be cancelled.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{AppId, Name, Refusal, State, bounds};

/// Bytes that no log line may show.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub Bytes);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What a submission says of its tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubmittedTokens {
    /// Those of a kind that can be renewed.
    pub credentials: Secret,
    /// Where their services are, if the site's own files do not say.
    pub configuration: Secret,
    pub cancels_at_end: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldTokens {
    pub user: Name,
    pub submitted: SubmittedTokens,
    pub fetched: Option<FetchedTokens>,
    /// When the application ended, or a NodeManager last asked for more time with its logs.
    pub last_needed_ms: Option<u64>,
}

/// Tokens that the cluster has got as the user's proxy, for NodeManagers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchedTokens {
    pub credentials: Secret,
    /// The first [`State::fetched_version`] that has them.
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HeldTokensCommand {
    /// The tokens are good, so the application may start. Any that were `fetched` replace the last.
    Confirm { app: AppId, fetched: Option<Secret> },
    /// Fails an application that has yet to be confirmed.
    Reject { app: AppId, why: String },
    /// Has the tokens of these applications, which have ended, kept for a while longer.
    KeepAlive(Vec<AppId>),
    /// Forgets the tokens of an application that has ended.
    Release(AppId),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holdings {
    pub apps: BTreeMap<AppId, Arc<HeldTokens>>,
    /// Counts the changes to `apps`.
    pub changes: u64,
    /// Counts the times that tokens were fetched.
    pub fetches: u64,
}

impl SubmittedTokens {
    pub(crate) fn bytes(&self) -> usize {
        self.credentials.0.len() + self.configuration.0.len()
    }
}

impl HeldTokens {
    pub(crate) fn bytes(&self) -> usize {
        self.submitted.bytes() + self.fetched.as_ref().map_or(0, |it| it.credentials.0.len())
    }
}

impl HeldTokensCommand {
    pub(crate) fn checked(mut self) -> Result<Self, Refusal> {
        match &mut self {
            Self::Confirm { fetched: Some(Secret(fetched)), .. } => {
                bounds::at_most(fetched.len(), bounds::HELD_TOKENS_BYTES, "bytes of tokens")?;
            }
            Self::Reject { why, .. } => *why = bounds::ends(why, bounds::EXIT_DIAGNOSTICS_BYTES),
            Self::Confirm { .. } | Self::KeepAlive(_) | Self::Release(_) => {}
        }
        Ok(self)
    }
}

impl State {
    pub fn held_tokens(&self) -> &BTreeMap<AppId, Arc<HeldTokens>> {
        &self.stored().yarn.holdings.apps
    }

    /// A number that differs whenever [`Self::held_tokens`] has changed.
    pub fn held_tokens_version(&self) -> u64 {
        self.stored().yarn.holdings.changes
    }

    /// A number that grows whenever tokens are fetched. It starts above any that a NodeManager can
    /// have had from a stock ResourceManager.
    pub fn fetched_version(&self) -> u64 {
        self.founded_ms().saturating_add(self.stored().yarn.holdings.fetches)
    }
}
