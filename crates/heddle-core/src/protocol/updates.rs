//! The leader's side of resizing: checking a size, and keeping nodes in step with the state.
//!
//! A node is never told of a change, only of the difference between the size that it reports and
//! the state's. So any heartbeat or reply can be lost, and a node that takes an outdated token is
//! put right by the next one.

use rustc_hash::FxHashMap;

use super::nodes::Report;
use crate::model::{App, ContainerUpdate, UpdateFault, UpdateKind, UpdatedContainer};
use crate::{ContainerId, NamedResources, Resources, State};

impl State {
    /// The update with its size rounded, or with the reason why no container can have that size.
    /// Whatever can change before the update is applied is left for `apply` to check.
    pub(crate) fn admit_update(&self, app: &App, update: &ContainerUpdate) -> ContainerUpdate {
        let types = &self.settings().resource_types;
        let asked = types.resolve(&update.size);
        let checked = match (update.fault, update.kind) {
            (Some(fault), _) => Err(fault),
            (None, UpdateKind::Promotion | UpdateKind::Demotion) => Ok(asked),
            (None, _) => self.check_update(app, update),
        };
        let size = types.name(checked.unwrap_or(asked));
        ContainerUpdate { size, fault: checked.err(), ..*update }
    }

    fn check_update(&self, app: &App, update: &ContainerUpdate) -> Result<Resources, UpdateFault> {
        let container = app.containers.get(&update.container);
        let (container, node) = container
            .and_then(|container| Some((container, self.node(container.node)?)))
            .ok_or(UpdateFault::UnknownContainer)?;
        let (present, queue) = (container.size(), &self.queues()[app.leaf]);

        // A named resource that is left out stays as it is, since older clients know of none.
        let named = self.settings().resource_types.name(present).named;
        let mut asked_for = update.size.named.iter().filter(|(_, amount)| **amount > 0);
        if asked_for.any(|(name, amount)| named.get(name) != Some(amount)) {
            return Err(UpdateFault::NamedResource);
        }
        let asked = NamedResources::new(update.size.memory_mb, update.size.vcores);
        let over_maximum = |_| UpdateFault::OverMaximum(queue.config.maximum_allocation);
        let size = with_named_of(self.normalise(queue, &asked).map_err(over_maximum)?, present);
        if !self.settings().calculator.fits(size, node.total.most(present)) {
            return Err(UpdateFault::OverNode(node.total));
        }
        Ok(size)
    }

    /// A container's present size, for someone who knew it to have the size `known`.
    pub(crate) fn updated_from(
        &self,
        id: ContainerId,
        known: Resources,
    ) -> Option<UpdatedContainer> {
        let (app, container) = self.live_app(id.app()).zip(self.container(id))?;
        Some(UpdatedContainer {
            grant: self.grant(id, container)?,
            version: app.version_of(id),
            is_increase: !container.size().fits_in(&known),
            is_master: container.is_master(),
        })
    }

    /// The sizes in a heartbeat that show more of an increase to be in use than the state knows.
    pub(super) fn confirmed_by(&self, heard: Report<'_>) -> Vec<(ContainerId, Resources)> {
        let Report { node, sizes, .. } = heard;
        let sizes = sizes.into_iter().flatten().filter(|(id, _)| node.revised.contains(id));
        let news = sizes.filter_map(|&(id, reported)| {
            let (app, size) = (self.live_app(id.app())?, self.container(id)?.size());
            let given = with_named_of(reported, size).least(size);
            (!given.fits_in(&app.revisions.get(&id)?.confirmed)).then_some((id, given))
        });
        news.collect()
    }

    /// The containers to which the node must give another size, among those that `is_running` picks.
    pub(super) fn resize_orders(
        &self,
        Report { node, sizes, .. }: Report<'_>,
        is_running: impl Fn(&ContainerId) -> bool,
    ) -> Vec<UpdatedContainer> {
        let Some(sizes) = sizes.filter(|_| !node.revised.is_empty()) else {
            return Vec::new();
        };
        let sizes = sizes.iter().copied().filter(|(id, _)| node.revised.contains(id));
        let sizes = FxHashMap::from_iter(sizes);
        let is_agent = self.manager(node.key).is_none();
        let orders = node.revised.iter().filter(|id| is_running(id)).filter_map(|id| {
            let revision =
                self.live_app(id.app())?.revisions.get(id).filter(|it| it.version > 0)?;
            let size = self.container(*id)?.size();
            let (known, is_due) = match sizes.get(id).map(|it| with_named_of(*it, size)) {
                Some(given) => {
                    (given, !given.fits_in(&size) || (revision.is_pushed && given != size))
                }
                // An agent reports only the sizes that it has been told in this way.
                None => (revision.confirmed, is_agent && revision.is_pushed),
            };
            is_due.then(|| self.updated_from(*id, known))?
        });
        orders.collect()
    }
}

/// The memory and vcores of `size`, with the named resources of `other`.
fn with_named_of(size: Resources, other: Resources) -> Resources {
    other - Resources::new(u64::MAX, u64::MAX) + Resources::new(size.memory_mb(), size.vcores())
}
