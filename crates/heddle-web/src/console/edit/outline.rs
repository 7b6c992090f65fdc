//! The queues that the editor shows: those that are declared, and those that a draft adds.

use std::collections::HashMap;

use heddle_core::bounds::quote;
use heddle_core::{Fraction, Partition, Refusal, Resources};
use heddle_rm::Freshness::Stale;
use heddle_rm::views::{QueueFilter, QueueOrigin};

use super::draft::{Draft, check_depth, lineage};
use crate::console::visit::Visit;
use crate::failure::Failure;

pub(super) struct Outline {
    /// Parents before their children, and each subtree together.
    pub queues: Vec<Entry>,
    places: HashMap<String, usize>,
}

pub(super) struct Entry {
    pub path: String,
    pub is_leaf: bool,
    /// `None` for a queue that the draft adds.
    pub now: Option<InForce>,
}

/// What a queue's keys come to, with all that it inherits, in the partition that is being edited.
pub(super) struct InForce {
    pub is_accessible: bool,
    pub is_stopped: bool,
    pub guaranteed: Resources,
    pub capacity: Fraction,
    pub max_capacity: Fraction,
    pub am_fraction: Fraction,
    pub user_limit_factor: Option<Fraction>,
}

impl Outline {
    /// A queue that was created on demand has no keys of its own, so it is left out.
    pub(super) async fn of(visit: &Visit, partition: &Partition) -> Result<Self, Failure> {
        let filter = QueueFilter { partition: Some(partition.clone()), ..QueueFilter::default() };
        let mut listing = visit.door.service.queues(&visit.actor, Stale, filter).await?;
        let mut queues = Vec::new();
        while let Some(queue) = listing.next().await {
            let within = &queue.partitions[0];
            let now = InForce {
                is_accessible: within.is_accessible,
                is_stopped: queue.config.stopped,
                guaranteed: within.figures.entitlement.guaranteed,
                capacity: within.capacity,
                max_capacity: within.max_capacity,
                am_fraction: queue.config.am_fraction_in(partition),
                user_limit_factor: queue.config.user_limit_factor,
            };
            if queue.origin == QueueOrigin::Configured {
                let path = queue.path.to_string();
                queues.push(Entry { path, is_leaf: queue.is_leaf, now: Some(now) });
            }
        }
        Ok(Self::new(queues))
    }

    fn new(queues: Vec<Entry>) -> Self {
        Self { places: queues.iter().map(|it| it.path.clone()).zip(0..).collect(), queues }
    }

    /// Puts each new queue last among its siblings.
    pub(super) fn graft(&mut self, added: &[String]) {
        for path in added {
            if !self.has(path) {
                let parent = lineage(path).nth(1).and_then(|it| self.places.get(it));
                parent.into_iter().for_each(|it| self.queues[*it].is_leaf = false);
                self.places.insert(path.clone(), self.queues.len());
                self.queues.push(Entry { path: path.clone(), is_leaf: true, now: None });
            }
        }
        let (mut queues, places) = (std::mem::take(&mut self.queues), &self.places);
        queues.sort_by_cached_key(|it| {
            let mut steps = Vec::from_iter(lineage(&it.path).filter_map(|it| places.get(it)));
            steps.reverse();
            steps
        });
        *self = Self::new(queues);
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.places.contains_key(path)
    }

    /// The full path of a queue that a visitor wants to add. The validator judges its name.
    pub(super) fn new_path(&self, typed: &str, draft: &Draft) -> Result<String, Refusal> {
        let path = if typed.starts_with("root.") { typed.into() } else { format!("root.{typed}") };
        check_depth(&path)?;
        let exists = |path: &str| self.has(path) || draft.added.iter().any(|it| it == path);
        let (parent, name) = path.rsplit_once('.').unwrap_or_default();
        let why = match () {
            () if name.is_empty() || name.contains(',') || name.trim() != name => {
                format!("{} cannot name a queue", quote(name))
            }
            () if exists(&path) => format!("queue {} already exists", quote(&path)),
            () if !exists(parent) => format!("there is no queue {} to put it under", quote(parent)),
            () if draft.removes(parent) => format!("{} is to be removed", quote(parent)),
            () => return Ok(path),
        };
        Err(Refusal::invalid(why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_queue_comes_after_its_siblings_subtrees() {
        let entry = |path: &str| Entry { path: path.into(), is_leaf: true, now: None };
        let declared = ["root", "root.z", "root.z.y", "root.z.y.x", "root.a"].map(entry);
        let added = ["root.b", "root.z.c", "root.b.d"].map(String::from);
        let mut outline = Outline::new(declared.into());
        outline.graft(&added);
        assert_eq!(
            Vec::from_iter(outline.queues.iter().map(|it| &it.path[4..])),
            ["", ".z", ".z.y", ".z.y.x", ".z.c", ".a", ".b", ".b.d"]
        );
    }
}
