//! Labels, and the mappings and rules that give each node its partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{NodeSpec, StateBounds};
use crate::config::LabelSettings;
use crate::{Name, NodeId, NodeTarget, Partition, Refusal, bounds};

pub type Attributes = BTreeMap<Name, Name>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub name: Partition,
    pub exclusive: bool,
}

/// Labels the nodes that have no mapping and meet all of its conditions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub name: Name,
    /// `*` stands for any text. Empty matches every host.
    pub host_pattern: Name,
    pub attributes: Attributes,
    pub label: Partition,
}

impl Rule {
    fn matches(&self, host: &str, attributes: &Attributes) -> bool {
        (self.host_pattern.is_empty() || glob(&self.host_pattern.to_ascii_lowercase(), host))
            && self.attributes.iter().all(|(key, value)| attributes.get(key) == Some(value))
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// Where a node's label can come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelSourceKind {
    NodeMapping,
    HostMapping,
    Rule,
    Reported,
}

/// What gave a node its label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelSource {
    NodeMapping,
    HostMapping,
    Rule(Name),
    Reported,
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLabel {
    pub partition: Partition,
    pub source: LabelSource,
    /// A held node takes no work.
    pub held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    /// Each label, and whether it is exclusive.
    exclusive: BTreeMap<Partition, bool>,
    mappings: BTreeMap<NodeTarget, Partition>,
    rules: Vec<Rule>,
}

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = Label> {
        self.exclusive.iter().map(|(name, &exclusive)| Label { name: name.clone(), exclusive })
    }

    /// The default partition and then every label.
    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        std::iter::once(Partition::DEFAULT).chain(self.exclusive.keys().cloned())
    }

    /// The partitions that unlabelled asks may borrow.
    pub fn lenders(&self) -> impl Iterator<Item = &Partition> {
        self.exclusive.iter().filter(|(_, exclusive)| !**exclusive).map(|(name, _)| name)
    }

    pub fn lends(&self, partition: &Partition) -> bool {
        self.exclusive.get(partition) == Some(&false)
    }

    pub fn exists(&self, partition: &Partition) -> bool {
        partition.is_default() || self.exclusive.contains_key(partition)
    }

    pub fn require(&self, partition: &Partition) -> Result<(), Refusal> {
        if self.exists(partition) {
            return Ok(());
        }
        let known: Vec<_> = self.exclusive.keys().take(20).map(Partition::as_str).collect();
        let known = if known.is_empty() { "no labels".into() } else { known.join(", ") };
        Err(Refusal::label(format!("unknown label '{partition}': the cluster has {known}")))
    }

    pub fn mappings(&self) -> &BTreeMap<NodeTarget, Partition> {
        &self.mappings
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The label of a node, from the first source in `precedence` that has one.
    pub(crate) fn settle(
        &self,
        settings: &LabelSettings,
        precedence: &[LabelSourceKind],
        node: &NodeSpec,
        attributes: &Attributes,
    ) -> NodeLabel {
        let NodeSpec { id, reported_label: reported, .. } = node;
        let mapped = |target, source| Some((self.mappings.get(&target)?, source));
        let found = precedence.iter().find_map(|kind| match kind {
            LabelSourceKind::NodeMapping => {
                mapped(NodeTarget::Node(id.clone()), LabelSource::NodeMapping)
            }
            LabelSourceKind::HostMapping => {
                mapped(NodeTarget::Host(id.host.clone()), LabelSource::HostMapping)
            }
            LabelSourceKind::Rule => {
                let rule = self.rules.iter().find(|rule| rule.matches(&id.host, attributes))?;
                Some((&rule.label, LabelSource::Rule(rule.name.clone())))
            }
            LabelSourceKind::Reported => {
                let accepted = settings.accept_reported && self.exclusive.contains_key(reported);
                accepted.then_some((reported, LabelSource::Reported))
            }
        });
        match found.filter(|_| settings.enabled) {
            Some((partition, source)) => {
                NodeLabel { partition: partition.clone(), source, held: false }
            }
            None => NodeLabel {
                partition: Partition::DEFAULT,
                source: LabelSource::None,
                held: settings.enabled && settings.hold_unlabelled,
            },
        }
    }

    pub(crate) fn add(&mut self, labels: &[Label], most: &StateBounds) -> Result<(), Refusal> {
        let mut exclusive = self.exclusive.clone();
        for label in labels {
            if label.name.is_default() {
                return Err(Refusal::label("a label needs a name"));
            }
            if *exclusive.entry(label.name.clone()).or_insert(label.exclusive) != label.exclusive {
                return Err(Refusal::conflict(format!(
                    "label '{}' is already {}, which cannot change: remove it and add it again",
                    label.name,
                    if label.exclusive { "non-exclusive" } else { "exclusive" }
                )));
            }
        }
        bounds::at_most(exclusive.len(), most.labels, "labels")?;
        self.exclusive = exclusive;
        Ok(())
    }

    pub(crate) fn remove(&mut self, names: &[Partition]) {
        self.exclusive.retain(|name, _| !names.contains(name));
        self.mappings.retain(|_, label| !names.contains(label));
    }

    pub(crate) fn map(
        &mut self,
        changes: &[(NodeTarget, Option<Partition>)],
        most: &StateBounds,
    ) -> Result<(), Refusal> {
        let mut wanted = BTreeMap::new();
        for (target, label) in changes {
            label.iter().try_for_each(|label| self.require(label))?;
            if wanted.insert(target, label).is_some_and(|other| other != label) {
                return Err(Refusal::invalid(format!(
                    "{target} is mapped twice, but a node has only one label"
                )));
            }
        }
        let added = wanted.iter().filter(|(t, l)| l.is_some() && !self.mappings.contains_key(t));
        bounds::at_most(self.mappings.len() + added.count(), most.mappings, "mappings")?;

        // Hosts sort first, so a port mapping in the same request outlives its host's change.
        for (target, label) in wanted {
            let Some(label) = label else {
                self.mappings.remove(target);
                continue;
            };
            let before = self.mappings.insert(target.clone(), label.clone());
            if let NodeTarget::Host(host) = target
                && before.as_ref() != Some(label)
            {
                // As in stock YARN, giving a host another label erases its ports' mappings.
                let port = |port| NodeTarget::Node(NodeId { host: host.clone(), port });
                self.mappings.extract_if(port(0)..=port(u16::MAX), |_, _| true).for_each(drop);
            }
        }
        Ok(())
    }

    pub(crate) fn put_rule(&mut self, rule: Rule, most: &StateBounds) -> Result<(), Refusal> {
        self.require(&rule.label)?;
        if let Some(existing) = self.rules.iter_mut().find(|other| other.name == rule.name) {
            *existing = rule;
        } else {
            bounds::at_most(self.rules.len() + 1, most.rules, "rules")?;
            self.rules.push(rule);
        }
        Ok(())
    }

    pub(crate) fn remove_rule(&mut self, name: &str) -> Result<(), Refusal> {
        let Some(position) = self.rules.iter().position(|rule| rule.name == name) else {
            return Err(Refusal::not_found(format!("there is no rule {}", bounds::quote(name))));
        };
        self.rules.remove(position);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::glob;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(glob("spot-*.example.*", "spot-7.example.com"));
        assert!(glob("*", "") && glob("a*a", "aa") && glob("n1", "n1"));
        assert!(!glob("a*a", "a") && !glob("n1", "n10") && !glob("*-gpu", "n-gpu-2"));
    }
}
