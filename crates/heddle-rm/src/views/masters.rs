//! What a front door needs to answer and to start stock AMs: their application's facts, and the keys
//! that sign their tokens.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

use bytes::Bytes;
use heddle_core::constraints::Tags;
use heddle_core::model::{App, Grant, NodeUpdate};
use heddle_core::yarn::{KeyKind, MasterKey};
use heddle_core::{
    AllocateReply, AppId, AttemptId, Calculator, ContainerId, Name, NodeId, Refusal,
    RegisterMasterReply, ResourceTypes, Resources, State,
};
use rustc_hash::FxHashMap;

use super::{NodeAddress, NodeView};
use crate::{Action, Actor, Error, Freshness, Service};

#[derive(Clone)]
pub struct MasterView {
    pub user: Name,
    pub priority: i32,
    pub submitted_ms: u64,
    /// The AM's launch context. Empty for an unmanaged AM.
    pub launch: Bytes,
    pub log_context: Option<Bytes>,
    /// The priority and size of each container that the AM is warned it will lose.
    pub victims: Vec<(i32, Resources)>,
    /// The nodes of the grants that the view was made for.
    addresses: FxHashMap<NodeId, NodeAddress>,
    /// The allocation tags of those grants that have any.
    tags: BTreeMap<ContainerId, Tags>,

    /// The time at which tokens are issued from this view.
    pub now_ms: u64,
    pub founded_ms: u64,
    pub container_expiry_ms: u64,
    pub calculator: Calculator,
    pub resource_types: ResourceTypes,
    /// The latest key, since only replicas check AM tokens and they know it once it is announced.
    pub master_key: MasterKey,
    pub node_key: MasterKey,
    pub container_key: MasterKey,
}

/// Leaves out the launch context, which holds the user's secrets.
impl fmt::Debug for MasterView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterView").field("user", &self.user).finish_non_exhaustive()
    }
}

impl MasterView {
    fn of<'a>(
        state: &State,
        app: &App,
        grants: impl IntoIterator<Item = &'a Grant>,
        victims: &[ContainerId],
        now_ms: u64,
    ) -> Result<Self, Refusal> {
        let settings = state.settings();
        let signing = |kind| state.keyring(kind).signing(now_ms).cloned().ok_or_else(no_keys);
        let victims = victims.iter().filter_map(|id| app.containers.get(id));
        let grants = Vec::from_iter(grants);
        let tags = |grant: &&Grant| Some((grant.id, app.tagged.get(&grant.id)?.clone()));
        let address = |grant: &Grant| (grant.node.clone(), NodeAddress::of(state, &grant.node));
        Ok(Self {
            user: app.user().clone(),
            priority: app.priority,
            submitted_ms: app.submitted_ms,
            launch: app.spec.master.as_ref().map(|it| it.launch.clone()).unwrap_or_default(),
            log_context: app.spec.yarn.as_ref().and_then(|yarn| yarn.log_context.clone()),
            victims: victims.map(|it| (it.key().priority, it.size())).collect(),
            tags: grants.iter().filter_map(tags).collect(),
            addresses: grants.into_iter().map(address).collect(),
            now_ms,
            founded_ms: state.founded_ms(),
            container_expiry_ms: settings.timers.container_expiry_ms,
            calculator: settings.calculator,
            resource_types: settings.resource_types.clone(),
            master_key: announced_master_key(state)?,
            node_key: signing(KeyKind::Node)?,
            container_key: signing(KeyKind::Container)?,
        })
    }

    /// The address of the node of one of the grants that this view was made for.
    pub fn address_of(&self, grant: &Grant) -> &NodeAddress {
        &self.addresses[&grant.node]
    }

    pub fn tags_of(&self, grant: &Grant) -> impl Iterator<Item = &Name> {
        self.tags.get(&grant.id).into_iter().flat_map(|tags| tags.iter())
    }
}

fn announced_master_key(state: &State) -> Result<MasterKey, Refusal> {
    state.keyring(KeyKind::Master).announced().cloned().ok_or_else(no_keys)
}

fn no_keys() -> Refusal {
    Refusal::conflict("this cluster has no token keys, since its workers are not NodeManagers")
}

impl Service {
    /// The view with which to start the AM that has `grant`.
    pub async fn master_to_launch(
        &self,
        actor: &Actor,
        grant: &Grant,
    ) -> Result<MasterView, Error> {
        let attempt = grant.id.attempt;
        self.find(actor, Action::RunAttempt(attempt), |state, _| {
            let app = state.live_attempt(attempt)?;
            // A replica that is behind may have the attempt, but not yet its node.
            let container = state.container(grant.id);
            let container = container.ok_or_else(|| Refusal::fenced("its container has ended"))?;
            let mut view = MasterView::of(state, app, [grant], &[], self.now_ms())?;
            // A NodeManager knows a second start by its token's expiry, so every try must have the
            // same. A container outlives that token only if a new leader has restarted its clock.
            if container.granted_ms.saturating_add(view.container_expiry_ms) > view.now_ms {
                view.now_ms = container.granted_ms;
            }
            Ok(view)
        })
        .await
    }

    /// The view with which to sign the new size of a container for its NodeManager.
    pub async fn master_of(&self, actor: &Actor, grant: &Grant) -> Result<MasterView, Error> {
        self.find(actor, Action::RunAttempt(grant.id.attempt), |state, _| {
            // A replica that is behind may have the application, but not yet the container's node.
            state.container(grant.id).ok_or_else(|| Refusal::not_found("it has ended"))?;
            MasterView::of(state, state.app(grant.id.app())?, [grant], &[], self.now_ms())
        })
        .await
    }

    /// The view with which to send an AM the reply to its registration.
    pub async fn master_registered(
        &self,
        actor: &Actor,
        attempt: AttemptId,
        reply: &RegisterMasterReply,
    ) -> Result<MasterView, Error> {
        let action = Action::RunAttempt(attempt);
        let view = self.view(actor, action, Freshness::Linearizable, |state, _| {
            MasterView::of(
                state,
                state.live_attempt(attempt)?,
                &reply.inherited,
                &[],
                self.now_ms(),
            )
        });
        Ok(view.await?.1)
    }

    /// The view with which to send an AM the reply to its allocate call.
    pub async fn master_allocated(
        &self,
        actor: &Actor,
        attempt: AttemptId,
        reply: &AllocateReply,
    ) -> Result<MasterView, Error> {
        let action = Action::RunAttempt(attempt);
        let of = |state: &State| {
            let app = state.app(attempt.app)?;
            MasterView::of(state, app, reply.grants(), &reply.preemption_warnings, self.now_ms())
        };
        // A follower may not have heard yet of the nodes that the reply names. It has, if it knows
        // of the last grant, and of each container that is not new.
        let at_once = self.view(actor, action, Freshness::Stale, |state, _| {
            let mut last = reply.granted.last().into_iter().chain(reply.revisited());
            let knows = last.all(|grant| state.container(grant.id).is_some());
            Ok(knows.then(|| of(state).ok()).flatten())
        });
        match at_once.await? {
            (_, Some(view)) => Ok(view),
            (_, None) => {
                Ok(self.view(actor, action, Freshness::Linearizable, |it, _| of(it)).await?.1)
            }
        }
    }

    /// The node of each of a reply's node updates, unless the cluster has forgotten it.
    pub async fn updated_nodes(
        &self,
        actor: &Actor,
        updates: &[NodeUpdate],
    ) -> Result<Vec<Option<NodeView>>, Error> {
        if updates.is_empty() {
            return Ok(Vec::new());
        }
        // This is no listing, since an AM must not wait for a place behind other users' listings.
        self.view(actor, Action::ReadCluster, Freshness::Linearizable, |_, _| Ok(())).await?;
        let mut nodes = Vec::with_capacity(updates.len());
        self.in_steps(|state| {
            let Some(update) = updates.get(nodes.len()) else { return ControlFlow::Break(()) };
            nodes.push(state.node_named(&update.node).map(|it| NodeView::of(state, it)));
            ControlFlow::Continue(())
        })
        .await;
        Ok(nodes)
    }

    /// The key with which to sign the token that the owner of an unmanaged AM collects.
    pub async fn unmanaged_master_key(
        &self,
        actor: &Actor,
        app: AppId,
    ) -> Result<MasterKey, Error> {
        let action = Action::TakeMasterToken(app);
        let key = self.view(actor, action, Freshness::Stale, |state, _| {
            let app = state.app(app)?;
            match app.spec.master.is_none() && app.ending.is_none() {
                true => announced_master_key(state),
                false => Err(Refusal::conflict(format!("{} has no unmanaged AM to run", app.id))),
            }
        });
        Ok(key.await?.1)
    }

    /// The key that an AM's token names, with which to check that token.
    pub async fn master_key(&self, actor: &Actor, id: i32) -> Result<MasterKey, Error> {
        self.find(actor, Action::Authenticate, |state, _| {
            let key = state.keyring(KeyKind::Master).find(id).cloned();
            key.ok_or_else(|| Refusal::not_found("the key has expired, or is foreign"))
        })
        .await
    }
}
