//! Founding the cluster, replacing its configuration, and queues created on demand.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::push_bounded;
use crate::command::Founding;
use crate::config::Config;
use crate::format::Since;
use crate::queues::AutoQueue;
use crate::state::ConfigVersion;
use crate::{Labels, Name, QueueTree, Refusal, State, bounds};

impl State {
    pub(super) fn found(&mut self, founding: Founding) -> Result<(), Refusal> {
        if self.is_founded() {
            return Ok(());
        }
        let (mut labels, most) = (Labels::default(), &self.policy().bounds);
        labels.add(&founding.labels, most)?;
        let mappings = founding.mappings.into_iter().map(|(target, label)| (target, Some(label)));
        labels.map(&mappings.collect::<Vec<_>>(), most)?;
        founding.rules.into_iter().try_for_each(|rule| labels.put_rule(rule, most))?;

        self.stored.labels = Arc::new(labels);
        self.stored.founded_ms = Some(self.stored.now_ms);
        self.configure(
            Arc::new(founding.config),
            self.wording().cluster_founded.text(),
            Since::default(),
        )
    }

    pub(super) fn configure(
        &mut self,
        config: Arc<Config>,
        summary: String,
        author: Since<3, String>,
    ) -> Result<(), Refusal> {
        let tree = QueueTree::new(&config, &self.stored.auto_queues);
        let is_homeless = |path: &Name| !tree.at(path).is_some_and(|queue| queue.is_leaf);
        if let Some(app) = self.live_apps().find(|app| is_homeless(&app.queue)) {
            return Err(Refusal::conflict(format!(
                "queue {} must stay a leaf while {} is in it",
                app.queue, app.id
            )));
        }

        let version = ConfigVersion {
            version: self.config_version() + 1,
            applied_ms: self.stored.now_ms,
            summary,
            source: config.source.clone(),
            author,
        };
        // The version in force is always kept, since the next one is numbered from it.
        let kept = self.policy().bounds.config_versions.max(1);
        push_bounded(&mut self.stored.versions, Arc::new(version), kept);
        let former = std::mem::replace(&mut self.stored.config, config.clone());
        if former.settings.resource_types != config.settings.resource_types {
            for node in self.stored.nodes.values_mut() {
                node.total = config.settings.resource_types.resolve(&node.spec.capacity);
                self.changes.nodes.insert(node.key);
            }
        }
        self.stored.epoch += 1;
        self.rebuild_accounting(tree);
        if former.settings.labels != config.settings.labels {
            self.settle_all_labels();
        }
        self.forget_old_apps();
        Ok(())
    }

    /// The automatic queues and the tree that there would be if the leaf at `path` were created.
    pub(crate) fn grown_to(
        &self,
        path: &str,
    ) -> Result<(BTreeMap<Name, AutoQueue>, QueueTree), Refusal> {
        let mut automatic = self.stored.auto_queues.clone();
        let newest = automatic.values().map(|queue| queue.serial).max().unwrap_or(0);
        let ancestors = path.match_indices('.').map(|(dot, _)| &path[..dot]);
        let missing = ancestors.chain([path]).filter(|path| self.queues().at(path).is_none());
        for (created, serial) in missing.zip(newest + 1..) {
            let queue =
                AutoQueue { serial, is_leaf: created == path, last_used_ms: self.stored.now_ms };
            automatic.insert(created.into(), queue);
        }

        let tree = QueueTree::new(self.config(), &automatic);
        let Some(leaf) = tree.at(path) else {
            return Err(Refusal::not_found(format!(
                "unknown queue '{path}', and its parent does not create queues"
            )));
        };
        bounds::at_most(tree.iter().len(), self.policy().bounds.queues, "queues")?;
        for parent in tree.lineage(leaf.ix) {
            if let Some(auto) = &parent.config.auto_create {
                let created = parent.children.iter().filter(|&&child| tree[child].automatic);
                let what = format!("automatic queues under {}", parent.path);
                bounds::at_most(created.count(), auto.max_queues as usize, &what)?;
            }
        }
        Ok((automatic, tree))
    }

    /// Restarts the idle clock of a queue that was created on demand.
    pub(super) fn touch_queue(&mut self, path: &str) {
        if let Some(queue) = self.stored.auto_queues.get_mut(path) {
            queue.last_used_ms = self.stored.now_ms;
        }
    }

    pub(crate) fn is_idle_auto_queue(&self, path: &str) -> bool {
        self.queues().at(path).is_some_and(|queue| {
            queue.automatic && queue.children.is_empty() && self.app_counts(queue.ix).total() == 0
        })
    }
}
