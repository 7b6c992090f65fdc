//! Containers' allocation tags, and the asks that may wait only for so long.

use crate::constraints::{Registered, Rejection, Tags};
use crate::model::{Ask, AskKey, NodeKey};
use crate::{AppId, AttemptId, ContainerId, Refusal, State};

impl State {
    pub(super) fn register_constraints(
        &mut self,
        attempt: AttemptId,
        constraints: Registered,
    ) -> Result<(), Refusal> {
        self.live_attempt(attempt)?;
        if let Some(app) = self.stored.apps.get_mut(&attempt.app) {
            *app.attempt.registered_constraints = constraints;
        }
        Ok(())
    }

    pub(super) fn tag(&mut self, id: ContainerId, node: NodeKey, tags: Tags) {
        let Some(app) = self.stored.apps.get_mut(&id.app()) else { return };
        let Some(node) = self.stored.nodes.get(&node) else { return };
        self.tag_counts.add(app.id, &tags, node);
        self.changes.tags.extend(tags.iter().cloned());
        app.tagged.insert(id, tags);
    }

    pub(super) fn untag(&mut self, id: ContainerId, node: NodeKey) {
        let app = self.stored.apps.get_mut(&id.app());
        let Some(tags) = app.and_then(|app| app.tagged.remove(&id)) else { return };
        let Some(node) = self.stored.nodes.get(&node) else { return };
        self.tag_counts.remove(id.app(), &tags, node);
        self.changes.tags.extend(tags.iter().cloned());
    }

    /// Counts one of its AM's calls against each ask that may wait only for so many. The delivery
    /// that answers the call has the rejections of those that had none left.
    pub(super) fn reject_overdue_asks(&mut self, id: AppId) {
        let Some(app) = self.live_app(id).filter(|app| !app.attempt.calls_left.is_empty()) else {
            return;
        };
        let (mut calls_left, mut rejected) = (app.attempt.calls_left.0.clone(), Vec::new());
        let most = self.policy().bounds.exits_per_delivery;
        calls_left.retain(|key, left| {
            let Some(ask) = app.attempt.asks.get(key) else { return false };
            let Some(constraints) = ask.constraints.0.clone() else { return false };
            if ask.count > 0 && *left == 0 && rejected.len() < most {
                let (key, size, count) = (*key, ask.size, ask.count);
                rejected.push(Rejection { key, size, count, constraints });
            } else if ask.count > 0 {
                *left = left.saturating_sub((!self.is_preempting_for(id, *key)).into());
                return true;
            }
            // A grant that ends before the AM has heard of it is asked for again.
            !app.attempt.mailbox.granted.is_empty()
        });
        for Rejection { key, .. } in &rejected {
            let ask = self.live_app(id).and_then(|app| app.attempt.asks.get(key));
            self.set_ask(id, *key, ask.map(|ask| Ask { count: 0, ..ask.clone() }));
        }
        if let Some(app) = self.stored.apps.get_mut(&id) {
            *app.attempt.calls_left = calls_left;
            *app.attempt.mailbox.last_mut().rejected = rejected;
        }
    }

    fn is_preempting_for(&self, app: AppId, key: AskKey) -> bool {
        let nodes = self.reservations_of(app, key).filter_map(|(node, _)| self.node(node));
        nodes.flat_map(|node| &node.reservation).any(|held| !held.victims.is_empty())
    }
}
