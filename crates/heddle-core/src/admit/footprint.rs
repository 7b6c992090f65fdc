//! How much of a replica's memory users' applications and the nodes take.
//!
//! Limits on counts multiply, so the leader also holds each user to a share of a number of bytes.
//! The figures here are estimates that allow for the planner's and a snapshot's copies. They never
//! reach `apply`, so a release may change them.

use crate::command::Command;
use crate::constraints::{Constraint, Registered, Tags};
use crate::model::{App, AppSpec, Ask, NodeSpec};
use crate::yarn::YarnCommand;
use crate::{Attributes, Name, State};

const APP_BYTES: usize = 4_096;
const ASK_BYTES: usize = 1_024;
/// A host or rack in an ask or a blacklist, or a tag, without its text.
const NAME_BYTES: usize = 192;
/// A tag of one container, with its counts by node and rack.
const CONTAINER_TAG_BYTES: usize = 512;
/// A term of a constraint, with the longest names that it could have.
const TERM_BYTES: usize = 640;
const NODE_BYTES: usize = 1_536;
/// An id in a list or a table.
const ID_BYTES: usize = 32;

fn names_bytes<'a>(names: impl IntoIterator<Item = &'a Name>) -> usize {
    names.into_iter().map(|name| NAME_BYTES + name.len()).sum()
}

fn ask_bytes(ask: &Ask) -> usize {
    let is_empty = ask.count == 0 && ask.places.is_empty();
    if is_empty { 0 } else { ASK_BYTES + names_bytes(ask.places.keys()) + constraints_bytes(ask) }
}

/// The tags of the containers that are still to come count too, since a grant cannot be refused.
fn constraints_bytes(ask: &Ask) -> usize {
    let tags = ask.tags().map_or(0, |tags| tags_bytes(tags) * ask.count.max(1) as usize);
    tags + TERM_BYTES * ask.constraint().map_or(0, Constraint::terms)
}

fn tags_bytes(tags: &Tags) -> usize {
    tags.iter().map(|tag| CONTAINER_TAG_BYTES + tag.len()).sum()
}

fn registered_bytes(constraints: &Registered) -> usize {
    constraints.iter().map(|(tags, it)| names_bytes(tags) + TERM_BYTES * it.terms()).sum()
}

fn spec_bytes(spec: &AppSpec) -> usize {
    // The AM's ask is held twice until it is placed: in the specification and in the attempt.
    let master = spec.master.as_ref().map_or(0, |it| it.launch.len() + 2 * ask_bytes(&it.ask));
    let extras = spec.yarn.as_ref().map_or(0, |yarn| yarn.bytes() + yarn.token_bytes());
    APP_BYTES + spec.name.len() + names_bytes(&spec.tags) + master + extras
}

fn attribute_bytes(attributes: &Attributes) -> usize {
    names_bytes(attributes.keys()) + attributes.values().map(|value| value.len()).sum::<usize>()
}

fn node_bytes(spec: &NodeSpec) -> usize {
    let texts = spec.id.host.len() + spec.rack.len() + spec.health_report.len();
    NODE_BYTES + texts + attribute_bytes(&spec.attributes) + names_bytes(spec.capacity.named.keys())
}

impl App {
    /// The bytes that a live application holds by its user's choice. Containers themselves are left
    /// out, since the cluster's capacity bounds them.
    fn footprint(&self) -> usize {
        let asks = self.attempt.asks.values().filter(|_| !self.awaits_master()).map(ask_bytes);
        spec_bytes(&self.spec)
            + names_bytes(&self.attempt.blacklist)
            + asks.sum::<usize>()
            + self.launch_bytes
            + self.update_bytes()
            + self.tagged.values().map(tags_bytes).sum::<usize>()
            + registered_bytes(&self.attempt.registered_constraints)
            + self.history_bytes()
    }

    fn update_bytes(&self) -> usize {
        let mailbox = &self.attempt.mailbox;
        let errors = mailbox.update_errors.len() + mailbox.last.update_errors.len();
        (self.revisions.len() + errors) * ASK_BYTES
    }

    /// What has gathered without a call of the user's, and so could not be refused.
    fn history_bytes(&self) -> usize {
        let mailbox = &self.attempt.mailbox;
        let failures = self.failed_containers.kept().map(|it| &it.exit);
        let exits = mailbox.uncollected_exits().chain(failures).map(|it| &it.diagnostics);
        let texts = exits.chain(self.earlier_attempts.iter().map(|it| &it.diagnostics));
        texts.map(|text| NAME_BYTES + text.len()).sum::<usize>() + self.visited.len() * ID_BYTES
    }
}

impl State {
    /// Each live application's user and footprint, and those of the tokens that are held, in any order.
    pub fn footprints(&self) -> impl Iterator<Item = (&Name, usize)> {
        let apps = self.stored().apps.in_any_order().map(|(_, app)| (app.user(), app.footprint()));
        apps.chain(self.held_tokens().values().map(|it| (&it.user, ASK_BYTES + it.bytes())))
    }

    /// What all nodes take together, with the clean-ups that NodeManagers have yet to collect.
    pub fn footprint_of_nodes(&self) -> usize {
        let nodes = self.stored().nodes.in_any_order().map(|(_, node)| node_bytes(&node.spec));
        let managers = self.stored().yarn.managers.in_any_order();
        nodes.chain(managers.map(|(_, it)| it.cleanup.len() * ID_BYTES)).sum()
    }

    /// By how much at most a command would grow that. A node that returns as it was adds nothing.
    pub fn growth_of_nodes_by(&self, command: &Command) -> usize {
        let beyond_former = |spec: &NodeSpec| {
            let former = self.node_named(&spec.id).map_or(0, |node| node_bytes(&node.spec));
            node_bytes(spec).saturating_sub(former)
        };
        match command {
            Command::RegisterNode(spec) => beyond_former(spec),
            Command::Yarn(YarnCommand::RegisterNodeManager(spec)) => {
                let finished = spec.apps.iter().filter(|app| self.live_app(**app).is_none());
                beyond_former(&spec.node) + finished.count() * ID_BYTES
            }
            Command::Yarn(YarnCommand::ReportNodeManager {
                node, attributes: Some(new), ..
            }) => {
                let former = self.node(*node).map_or(0, |it| attribute_bytes(&it.spec.attributes));
                attribute_bytes(new).saturating_sub(former)
            }
            _ => 0,
        }
    }

    /// The user whose footprint a command would grow, and by how much at most.
    pub fn growth_by<'a>(&'a self, command: &'a Command) -> Option<(&'a Name, usize)> {
        let (user, bytes) = match command {
            Command::Submit { app, spec, .. } if self.app(*app).is_err() => {
                (&spec.user, spec_bytes(spec))
            }
            Command::Allocate(call) => {
                let app = self.live_app(call.attempt.app)?;
                let asks = call.asks.iter().map(|(key, ask)| {
                    ask_bytes(ask).saturating_sub(app.attempt.asks.get(key).map_or(0, ask_bytes))
                });
                // An update leaves a revision and an ask, or else an error.
                let asks = asks.chain([call.updates.len() * (2 * ASK_BYTES + 2 * NAME_BYTES)]);
                let launches = call.launches.iter().map(|(_, launch)| launch.len());
                (app.user(), names_bytes(&call.blacklist_add) + asks.chain(launches).sum::<usize>())
            }
            Command::RegisterConstraints { attempt, constraints } => {
                (self.live_app(attempt.app)?.user(), registered_bytes(constraints))
            }
            _ => return None,
        };
        (bytes > 0).then_some((user, bytes))
    }
}
