//! The tokens that are held for applications, and the secrets that a door signs with.

use std::sync::Arc;

use heddle_core::model::{ClientSecret, TokenSecret};
use heddle_core::yarn::{FetchedTokens, HeldTokens};
use heddle_core::{AppId, AttemptId, Refusal, State};

use crate::{Action, Actor, Error, Freshness, Service};

/// One application's tokens, and how it stands.
#[derive(Clone, Debug)]
pub struct HeldView {
    pub tokens: Arc<HeldTokens>,
    pub is_awaited: bool,
    /// Whether the application began under a stock ResourceManager.
    pub is_inherited: bool,
    /// Whether the application has ended, and nothing can need its tokens any more.
    pub is_over: bool,
}

impl HeldView {
    fn of(state: &State, app: AppId, tokens: &Arc<HeldTokens>, now_ms: u64) -> Self {
        // A NodeManager that is still saving logs says so within this time. Reports of saved logs do
        // not end the wait, since a node may run a container that it has yet to mention.
        let settings = state.settings();
        let patience_ms = settings.log_aggregation_ms.map_or(0, |_| settings.timers.node_expiry_ms);
        let is_over = |needed_ms: u64| {
            // MapReduce's AM removes its files from HDFS after it has finished.
            !state.app(app).is_ok_and(|app| app.spec.master.is_some() && app.is_tidying_up(now_ms))
                && now_ms.saturating_sub(needed_ms) >= patience_ms
        };
        Self {
            tokens: tokens.clone(),
            is_awaited: state.live_app(app).is_some_and(|app| *app.awaits_tokens),
            is_inherited: state.began_under_stock(app),
            is_over: tokens.last_needed_ms.is_some_and(is_over),
        }
    }
}

impl Service {
    /// Every application's tokens as of one moment, and their version. `None` if that is still `known`.
    pub async fn held_tokens(
        &self,
        actor: &Actor,
        known: Option<u64>,
    ) -> Result<Option<(u64, Vec<(AppId, HeldView)>)>, Error> {
        let now_ms = self.now_ms();
        let found = self.view(actor, Action::KeepTokens, Freshness::Stale, |state, _| {
            let (version, all) = (state.held_tokens_version(), state.held_tokens().iter());
            let views = all.map(|(app, it)| (*app, HeldView::of(state, *app, it, now_ms)));
            Ok((known != Some(version)).then(|| (version, views.collect())))
        });
        Ok(found.await?.1)
    }

    /// The version of the tokens that were fetched for NodeManagers and, unless that is `known`, all
    /// of them.
    pub async fn fetched_tokens(
        &self,
        actor: &Actor,
        known: Option<u64>,
    ) -> Result<(u64, Option<Vec<(AppId, FetchedTokens)>>), Error> {
        let found = self.view(actor, Action::RunNodeManager, Freshness::Stale, |state, _| {
            let (version, all) = (state.fetched_version(), state.held_tokens().iter());
            let fetched = all.filter_map(|(app, held)| Some((*app, held.fetched.clone()?)));
            Ok((version, (known != Some(version)).then(|| fetched.collect())))
        });
        Ok(found.await?.1)
    }

    /// Those of `apps` that have ended, and whose tokens are still held.
    pub async fn lingering(
        &self,
        actor: &Actor,
        mut apps: Vec<AppId>,
    ) -> Result<Vec<AppId>, Error> {
        let found = self.view(actor, Action::RunNodeManager, Freshness::Stale, |state, _| {
            apps.retain(|app| {
                state.held_tokens().get(app).is_some_and(|it| it.last_needed_ms.is_some())
            });
            Ok(apps)
        });
        Ok(found.await?.1)
    }

    pub async fn client_secret(
        &self,
        actor: &Actor,
        attempt: AttemptId,
    ) -> Result<ClientSecret, Error> {
        self.find(actor, Action::Authenticate, |state, _| {
            state.app(attempt.app)?;
            state.client_secret(attempt).ok_or_else(no_secret)
        })
        .await
    }

    /// The secret from which every replica derives the one for its cookies.
    pub async fn cookie_secret(&self, actor: &Actor) -> Result<TokenSecret, Error> {
        let found = self.view(actor, Action::Authenticate, Freshness::Stale, |state, _| {
            state.latest_token_secret().copied().ok_or_else(no_secret)
        });
        Ok(found.await?.1)
    }
}

fn no_secret() -> Refusal {
    Refusal::conflict("the cluster has no secret yet: if this lasts, run `heddle level raise 3`")
}
