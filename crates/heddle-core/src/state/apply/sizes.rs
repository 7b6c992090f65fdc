//! Giving NodeManagers other sizes, and evicting what no longer fits.

use crate::format::Since;
use crate::model::NodeKey;
use crate::yarn::{Resize, Resized};
use crate::{ContainerId, NamedResources, Refusal, State};

impl State {
    pub(super) fn resize_nodes(&mut self, sizes: Vec<Resize>) -> Result<(), Refusal> {
        for (id, ..) in &sizes {
            self.registered_node_manager(id).map_err(|it| Refusal::not_found(it.message))?;
        }
        sizes.into_iter().for_each(|size| self.order_size(size));
        Ok(())
    }

    /// Takes `dynamic-resources.xml`. As in stock, a node that it no longer lists keeps its size
    /// until it registers again.
    pub(super) fn set_node_sizes(&mut self, sizes: Vec<Resize>, first: bool) {
        if first && !self.lacks_node_sizes() {
            return;
        }
        let listed = sizes.iter().map(|(id, capacity, _)| (id.clone(), capacity.clone()));
        *self.stored.yarn.sizes = Some(listed.collect());
        sizes.into_iter().for_each(|size| self.order_size(size));
    }

    /// The size that a node has already changes nothing, so a repeat cannot put off an eviction.
    fn order_size(&mut self, (id, capacity, Since(eviction)): Resize) {
        let Ok((node, _)) = self.registered_node_manager(&id) else { return };
        if node.spec.capacity == capacity {
            return;
        }
        let key = node.key;
        self.resize(key, capacity);
        self.begin_turn(key);
        self.end_eviction(key);
        let victims = eviction.as_ref().map(|it| it.victims.clone()).unwrap_or_default();
        let resized = Resized { at_ms: self.stored.now_ms, eviction };
        let resized = Since::if_at(self.level(), Some(Box::new(resized)));
        self.edit_node(key, |node| node.resized = resized);
        self.warn(key, victims);
    }

    /// Gives a NodeManager another size. Its containers run on, even if they no longer fit.
    pub(super) fn resize(&mut self, key: NodeKey, capacity: NamedResources) {
        let total = self.settings().resource_types.resolve(&capacity);
        let Some(node) = self.node(key).filter(|node| node.spec.capacity != capacity) else {
            return;
        };
        let shrunk = !node.used.fits_in(&total);
        self.stored.yarn.managers.entry(key).and_modify(|manager| manager.shrunk = shrunk);
        self.unreserve(key);
        self.edit_node(key, |node| (node.total, node.spec_mut().capacity) = (total, capacity));
    }

    /// Kills `victims` in turn, for as long as the node is overfilled.
    pub(super) fn evict(&mut self, key: NodeKey, victims: Vec<ContainerId>) {
        for victim in victims {
            let Some(node) = self.node(key).filter(|node| node.eviction().is_some()) else { break };
            let fits = self.settings().calculator.fits(node.used, node.total);
            if !fits && node.containers.contains(&victim) {
                self.kill_as_preempted(victim, self.wording().container_evicted.text());
            }
        }
        self.end_eviction(key);
    }

    fn end_eviction(&mut self, key: NodeKey) {
        let resized = self.stored.nodes.get_mut(&key).and_then(|node| node.resized.as_mut());
        if let Some(ended) = resized.and_then(|resized| resized.eviction.take()) {
            self.warn(key, ended.victims);
        }
    }
}
