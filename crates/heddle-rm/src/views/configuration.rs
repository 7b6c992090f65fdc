//! The configuration, and its earlier versions.

use std::sync::Arc;

use heddle_config::Finding;
use heddle_core::ConfigVersion;
use heddle_core::config::FileWarning;

use crate::configure::{ValidationContext, kept_version};
use crate::{Action, Actor, Error, Freshness, Served, Service};

impl Service {
    /// The versions that the cluster remembers, oldest first. The last is in force.
    pub async fn config_history(
        &self,
        actor: &Actor,
        freshness: Freshness,
    ) -> Result<Vec<Arc<ConfigVersion>>, Error> {
        let history = self.view(actor, Action::ReadConfiguration, freshness, |state, _| {
            Ok(state.config_versions().cloned().collect())
        });
        Ok(history.await?.1)
    }

    /// The configuration of one version, or the one in force.
    pub async fn config_version(
        &self,
        actor: &Actor,
        freshness: Freshness,
        version: Option<u64>,
    ) -> Result<(Served, Arc<ConfigVersion>), Error> {
        self.view(actor, Action::ReadConfiguration, freshness, |state, _| {
            kept_version(state, version.unwrap_or(state.config_version())).cloned()
        })
        .await
    }

    /// What the reader of the queue file said of it, and what the validator says of the configuration
    /// in force, on the cluster as it is now.
    pub async fn config_warnings(&self, actor: &Actor) -> Result<Vec<Finding>, Error> {
        let copied = self.view(actor, Action::ReadConfiguration, Freshness::Stale, |state, _| {
            Ok((ValidationContext::of(state), state.config().clone()))
        });
        let (_, (context, config)) = copied.await?;
        let finding =
            |FileWarning { key, problem, fix }| Finding { key, value: None, problem, fix };
        let of_file = config.source.file_warnings.iter().cloned().map(finding);
        Ok(of_file.chain(context.check(config.source.clone()).await.warnings).collect())
    }
}
