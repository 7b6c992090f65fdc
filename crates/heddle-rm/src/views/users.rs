//! What concerns users: their groups, whom they may act as, and the terms on which they submit.

use heddle_core::config::Workers;
use heddle_core::{Name, ResourceTypes, Resources};

use crate::{Action, Actor, Error, Freshness, Service};

/// What a client has to know to write a submission.
#[derive(Clone, Debug)]
pub struct SubmissionTerms {
    pub workers: Workers,
    pub minimum_allocation: Resources,
    pub maximum_allocation: Resources,
    pub resource_types: ResourceTypes,
}

impl Service {
    pub async fn submission_terms(&self, actor: &Actor) -> Result<SubmissionTerms, Error> {
        let terms = self.view(actor, Action::Submit, Freshness::Linearizable, |state, _| {
            let settings = state.settings();
            Ok(SubmissionTerms {
                workers: settings.workers,
                minimum_allocation: settings.minimum_allocation,
                maximum_allocation: settings.maximum_allocation,
                resource_types: settings.resource_types.clone(),
            })
        });
        Ok(terms.await?.1)
    }

    /// The groups of `user`, the primary one first.
    pub async fn groups_of(&self, actor: &Actor, user: &str) -> Result<Vec<Name>, Error> {
        // The read makes a refresh that went through another replica show here.
        self.view(actor, Action::ReadGroups, Freshness::Linearizable, |_, _| Ok(())).await?;
        Ok(self.caller(&user.into()).await.groups)
    }

    /// The hosts from which `real` may act as `effective`. `None` if no proxy rule allows it.
    pub async fn proxy_hosts(
        &self,
        actor: &Actor,
        real: &str,
        effective: &str,
    ) -> Result<Option<Vec<String>>, Error> {
        let rule = self.view(actor, Action::Authenticate, Freshness::Linearizable, |state, _| {
            Ok(state.settings().users.proxies.get(real).cloned())
        });
        let Some(rule) = rule.await?.1 else { return Ok(None) };
        Ok(rule.may_act_as.allows(&self.caller(&effective.into()).await).then_some(rule.hosts))
    }
}
