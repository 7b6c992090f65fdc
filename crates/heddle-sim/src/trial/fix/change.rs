//! The changes of which a fix is made, and the commands that make them.

use heddle_core::command::Command;
use heddle_core::config::Source;
use heddle_core::model::NodeSpec;
use heddle_core::{Label, NodeId, NodeTarget, Partition, Refusal};

use crate::trial::{NewNode, Trial};

/// One thing for an operator to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    AddLabel(Partition),
    Set(Setting),
    /// Gives a label to a node that is held for want of one.
    Map(NodeId, Partition),
    Recommission {
        node: NodeId,
        /// Whether the drain is over, so that the worker must be started again too.
        has_left: bool,
        /// Whether the include and exclude files drained it, so that only they can take it back.
        is_shut_out: bool,
    },
    /// Starts the worker of a node that is lost or was shut down.
    Start(NodeId),
    /// Makes an unhealthy node healthy.
    Repair(NodeId),
    AddNodes {
        partition: Partition,
        count: u32,
        node: NewNode,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub key: String,
    /// The value in force, which may be a default or inherited. `None` if there is none.
    pub present: Option<String>,
    pub needed: String,
    /// Whether the key belongs to the queue file, and not to the settings.
    pub is_of_queues: bool,
}

impl Setting {
    pub fn apply(&self, source: &mut Source) {
        let properties = if self.is_of_queues { &mut source.queues } else { &mut source.settings };
        properties.insert(self.key.clone(), self.needed.clone());
    }

    /// Takes in another change to the same vector, which raises other resources of it.
    pub(super) fn merge(&mut self, other: &Self) {
        let present = other.present.as_deref().unwrap_or_default().split(',');
        let parts = self.needed.split(',').zip(other.needed.split(',')).zip(present);
        let parts = parts.map(|((own, new), present)| if new == present { own } else { new });
        self.needed = Vec::from_iter(parts).join(",");
    }
}

impl Change {
    /// The kind's name in the API.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::AddLabel(_) => "add_label",
            Self::Set(_) => "set",
            Self::Map(..) => "map_node",
            Self::Recommission { .. } => "recommission",
            Self::Start(_) => "start_node",
            Self::Repair(_) => "repair_node",
            Self::AddNodes { .. } => "add_nodes",
        }
    }

    /// The key, node or partition that changes.
    pub fn subject(&self) -> String {
        match self {
            Self::Set(setting) => setting.key.clone(),
            Self::AddLabel(partition) | Self::AddNodes { partition, .. } => {
                partition.as_str().into()
            }
            Self::Map(node, _)
            | Self::Recommission { node, .. }
            | Self::Start(node)
            | Self::Repair(node) => node.to_string(),
        }
    }

    /// The change as an instruction.
    pub fn summary(&self) -> String {
        match self {
            Self::AddLabel(label) => format!("Add the label {label}."),
            Self::Set(Setting { key, present, needed, .. }) => match present {
                Some(present) => format!("Change {key} from {present} to {needed}."),
                None => format!("Set {key}, which has no value, to {needed}."),
            },
            Self::Map(node, label) => format!("Map the held node {node} to {label}."),
            Self::Recommission { node, has_left, is_shut_out } => {
                let how = if *is_shut_out { " in the include and exclude files" } else { "" };
                let then = if *has_left { ", and start its worker again" } else { "" };
                format!("Recommission node {node}{how}{then}.")
            }
            Self::Start(node) => format!("Start the worker of node {node} again."),
            Self::Repair(node) => format!("Repair the unhealthy node {node}."),
            Self::AddNodes { partition, count, node: NewNode { size, rack, .. } } => {
                let nodes = heddle_core::units::count(*count as usize, "node");
                let rack = rack
                    .as_ref()
                    .filter(|rack| *rack != "/default-rack")
                    .map(|rack| format!(" on rack {rack}"))
                    .unwrap_or_default();
                format!("Add {nodes} of {size} to {partition}{rack}.")
            }
        }
    }
}

/// The shell commands that make the changes, in the order in which the trial made them. Machines are
/// started and repaired by other means.
pub fn commands(changes: &[Change]) -> Vec<String> {
    const PROGRAMS: [&str; 6] = [
        "heddle label add",
        "heddle queue set",
        "heddle config set",
        "heddle label map",
        "heddle node recommission",
        "yarn rmadmin -refreshNodes",
    ];
    let mut arguments = PROGRAMS.map(|_| None::<Vec<String>>);
    for change in changes {
        let (program, argument) = match change {
            Change::AddLabel(label) => (0, Some(label.as_str().into())),
            Change::Set(Setting { key, needed, is_of_queues, .. }) => {
                (if *is_of_queues { 1 } else { 2 }, Some(format!("{key}={needed}")))
            }
            Change::Map(node, label) => (3, Some(format!("{node}={}", label.as_str()))),
            Change::Recommission { node, is_shut_out: false, .. } => (4, Some(node.to_string())),
            Change::Recommission { .. } => (5, None),
            Change::Start(_) | Change::Repair(_) | Change::AddNodes { .. } => continue,
        };
        arguments[program].get_or_insert_default().extend(argument);
    }
    let command = |(program, arguments): (&str, Option<Vec<String>>)| {
        let arguments = shlex::try_join(arguments?.iter().map(String::as_str)).ok()?;
        Some(format!("{program} {arguments}").trim_end().to_owned())
    };
    PROGRAMS.into_iter().zip(arguments).filter_map(command).collect()
}

impl Trial<'_> {
    /// Makes the changes that come before the configuration's.
    pub(super) fn add_labels(&mut self, changes: &[Change]) -> Result<(), Refusal> {
        let labels = Vec::from_iter(changes.iter().filter_map(|change| match change {
            Change::AddLabel(name) => Some(Label { name: name.clone(), exclusive: true }),
            _ => None,
        }));
        if labels.is_empty() { Ok(()) } else { self.apply(Command::AddLabels(labels)) }
    }

    /// Brings the cluster's own nodes back into service: first those that a command brings back.
    pub(super) fn restore_nodes(&mut self, changes: &[Change]) -> Result<(), Refusal> {
        let target = |node: &NodeId| NodeTarget::Node(node.clone());
        let (mut mapped, mut recommissioned, mut started) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Map(node, label) => mapped.push((target(node), Some(label.clone()))),
                Change::Recommission { node, has_left, .. } => {
                    recommissioned.push(target(node));
                    started.extend(has_left.then_some(node));
                }
                Change::Start(node) | Change::Repair(node) => started.push(node),
                Change::AddLabel(_) | Change::Set(_) | Change::AddNodes { .. } => {}
            }
        }
        let mapping = (!mapped.is_empty()).then_some(Command::MapNodes(mapped));
        let recommission =
            (!recommissioned.is_empty()).then_some(Command::Recommission(recommissioned));
        let starts = started.into_iter().filter_map(|id| {
            let spec = NodeSpec::clone(&self.origin.state.node_named(id)?.spec);
            let (boot_id, health_report) = (spec.boot_id.wrapping_add(1), String::new());
            Some(Command::RegisterNode(Box::new(NodeSpec { boot_id, health_report, ..spec })))
        });
        for command in Vec::from_iter(mapping.into_iter().chain(recommission).chain(starts)) {
            self.apply(command)?;
            self.react()?;
        }
        Ok(())
    }
}
