//! Changes to labels, mappings and rules, and their effect on live nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{LabelAccess, QueueConfig};
use crate::model::NodeKey;
use crate::state::accounting::Sign;
use crate::{
    AppId, ContainerId, Label, LabelExpr, Labels, NodeTarget, Partition, Refusal, Resources, State,
    Table,
};

impl State {
    pub(super) fn add_labels(&mut self, labels: &[Label]) -> Result<(), Refusal> {
        let most = self.policy().bounds;
        self.labels_mut()?.add(labels, &most)?;
        for label in labels {
            self.accounting.open(&label.name);
        }
        self.changes.everything = true;
        // A node may have been reporting one of them all along.
        self.settle_all_labels();
        Ok(())
    }

    pub(super) fn remove_labels(&mut self, names: &[Partition]) -> Result<(), Refusal> {
        for name in names {
            if name.is_default() {
                return Err(Refusal::label("the default partition cannot be removed"));
            }
            self.labels().require(name)?;
            let users = self.references_to(name);
            if !users.is_empty() {
                return Err(Refusal::conflict(format!(
                    "label '{name}' is still named by {}",
                    users.join(", ")
                )));
            }
        }
        self.labels_mut()?.remove(names);
        self.settle_all_labels();
        self.rebuild_accounting(self.queues().clone());
        Ok(())
    }

    /// Everything in the configuration and the rules that would dangle without `label`.
    fn references_to(&self, label: &Partition) -> Vec<String> {
        let names = |expr: &Option<LabelExpr>| expr.as_ref().is_some_and(|e| e.names(label));
        let mentions = |queue: &QueueConfig| {
            matches!(&queue.access, LabelAccess::Only(labels) if labels.contains(label))
                || names(&queue.default_label)
                || queue.partitions.contains_key(label)
        };
        let queues = self.queues().iter().filter(|queue| mentions(&queue.config));
        let rules = self.labels().rules().iter().filter(|rule| rule.label == *label);
        let settings = &self.settings().labels;
        let defaults = [
            (&settings.default_label, "the setting heddle.labels.default-expression"),
            (&settings.am_default_label, "the default label for AMs"),
        ];
        (queues.map(|queue| format!("queue {}", queue.path)))
            .chain(rules.map(|rule| format!("rule '{}'", rule.name)))
            .chain(defaults.iter().filter(|(expr, _)| names(expr)).map(|(_, s)| s.to_string()))
            .take(20)
            .collect()
    }

    pub(super) fn map_nodes(
        &mut self,
        changes: &[(NodeTarget, Option<Partition>)],
    ) -> Result<(), Refusal> {
        let most = self.policy().bounds;
        self.labels_mut()?.map(changes, &most)?;
        let nodes = changes.iter().flat_map(|(target, _)| self.nodes_at(target));
        self.settle_labels(nodes.map(|node| node.key).collect());
        Ok(())
    }

    pub(super) fn edit_rules(
        &mut self,
        edit: impl FnOnce(&mut Labels) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        edit(self.labels_mut()?)?;
        self.settle_all_labels();
        Ok(())
    }

    fn labels_mut(&mut self) -> Result<&mut Labels, Refusal> {
        if !self.settings().labels.enabled {
            return Err(Refusal::conflict(
                "node labels are off: set yarn.node-labels.enabled to true",
            ));
        }
        Ok(Arc::make_mut(&mut self.stored.labels))
    }

    pub(super) fn settle_all_labels(&mut self) {
        self.settle_labels(self.stored.nodes.keys().copied().collect());
    }

    pub(super) fn settle_label(&mut self, key: NodeKey) {
        self.settle_labels(vec![key]);
    }

    /// Gives each node the label that it should have, and moves its containers' charges with it.
    pub(super) fn settle_labels(&mut self, keys: Vec<NodeKey>) {
        // For each partition that nodes leave and each that they join, those nodes.
        let mut moves = BTreeMap::<_, Vec<NodeKey>>::new();
        for key in keys {
            let Some(node) = self.node(key) else { continue };
            let label = self.label_for(&node.spec);
            if label == node.label {
                continue;
            }
            let (from, to) = (node.partition().clone(), label.partition.clone());
            if from != to {
                self.unreserve(key);
                moves.entry((from, to)).or_default().push(key);
            }
            self.edit_node(key, |node| node.label = label);
            self.relabel_increases(key);
        }
        for ((from, to), nodes) in moves {
            for (app, containers) in self.containers_by_app(&nodes) {
                self.move_charges(app, &containers, &from, &to);
            }
            self.changes.vacated.insert(from);
        }
    }

    /// A whole cluster can move at once, and finding its containers is several times quicker one
    /// application at a time.
    fn containers_by_app(&self, nodes: &[NodeKey]) -> Table<AppId, Vec<ContainerId>> {
        let mut by_app = Table::<_, Vec<_>>::default();
        for node in nodes.iter().filter_map(|key| self.node(*key)) {
            for id in node.containers.in_any_order() {
                by_app.entry(id.app()).or_default().push(*id);
            }
        }
        by_app
    }

    fn move_charges(&mut self, app: AppId, ids: &[ContainerId], from: &Partition, to: &Partition) {
        let Some(app) = self.stored.apps.get_mut(&app) else { return };
        let (mut used, mut has_master) = (Resources::ZERO, false);
        for container in ids.iter().filter_map(|id| app.containers.get(id)) {
            used += container.size();
            has_master |= container.is_master();
        }
        self.accounting.account_used(app, from, used, Sign::Minus);
        self.accounting.account_used(app, to, used, Sign::Plus);
        if has_master {
            self.accounting.account_activation(app, Sign::Minus);
            app.attempt.am_partition = to.clone();
            self.accounting.account_activation(app, Sign::Plus);
        }
    }
}
