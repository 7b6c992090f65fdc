//! The leader's side of a node's calls: what needs the log, and what the reply says.
//!
//! A reply is the difference between what the node runs and what the state says it should. It
//! depends on no earlier reply, so any number of them can be lost.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::command::{Command, NodeReport, Proposal};
use crate::format::Since;
use crate::model::{
    App, AppState, Exit, Grant, Known, Node, Phase, RollCall, UpdatedContainer, exit_status,
};
use crate::request::Heartbeat;
use crate::{
    ContainerId, LabelSource, NodeId, NodeLabel, Partition, Refusal, ResourceTypes, Resources,
    State, bounds,
};

/// How long an AM that has finished its application gets to tidy up and exit by itself.
const FINISHING_GRACE_MS: u64 = 30_000;
/// A reply stops adding start orders at this size. The next one has the rest.
const LAUNCH_BYTES_PER_REPLY: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisterNodeReply {
    pub label: NodeLabel,
    pub notices: Vec<String>,
    pub heartbeat_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeartbeatReply {
    pub start: Vec<(Grant, Bytes)>,
    pub kill: Vec<ContainerId>,
    pub resize: Since<3, Vec<UpdatedContainer>>,
    pub heartbeat_ms: u64,
    pub resource_types: ResourceTypes,
}

impl HeartbeatReply {
    pub fn is_empty(&self) -> bool {
        self.start.is_empty() && self.kill.is_empty() && self.resize.is_empty()
    }
}

/// What a registered node says in a heartbeat, be it an agent or a NodeManager.
#[derive(Clone, Copy)]
pub(super) struct Report<'a> {
    pub node: &'a Node,
    pub running: &'a [ContainerId],
    pub exited: &'a [Exit],
    /// Whether a container that the node has run, and now leaves out, is gone.
    pub is_complete: bool,
    pub health_report: &'a str,
    pub label: &'a Partition,
    /// `None` if the node cannot resize.
    pub sizes: Option<&'a [(ContainerId, Resources)]>,
}

impl State {
    pub fn register_node_reply(
        &self,
        id: &NodeId,
        boot_id: u64,
    ) -> Result<RegisterNodeReply, Refusal> {
        let node = self.registered_node(id, boot_id)?;
        let undeclared = self.settings().resource_types.undeclared(&node.spec.capacity);
        let ignored = undeclared
            .map(|name| format!("resource '{name}' is ignored: it is not in yarn.resource-types"));
        Ok(RegisterNodeReply {
            label: node.label.clone(),
            notices: self.label_notice(node).into_iter().chain(ignored).collect(),
            heartbeat_ms: self.settings().timers.node_heartbeat_ms,
        })
    }

    /// Why the node does not have the label that it reports, if it does not.
    pub fn label_notice(&self, node: &Node) -> Option<String> {
        let reported = &node.spec.reported_label;
        if reported.is_default() || reported == node.partition() {
            return None;
        }
        let settings = &self.settings().labels;
        let why = match &node.label.source {
            LabelSource::Rule(rule) => format!("rule '{rule}' outranks it"),
            LabelSource::NodeMapping | LabelSource::HostMapping => "a mapping outranks it".into(),
            _ if !settings.enabled => "yarn.node-labels.enabled is false".into(),
            _ if !settings.accept_reported => {
                "yarn.node-labels.configuration-type is not 'distributed'".into()
            }
            _ => "the cluster has no such label yet".into(),
        };
        Some(format!("the reported label '{reported}' was not taken: {why}"))
    }

    /// The proposal for a heartbeat, or `None` if it holds no news.
    pub fn admit_heartbeat(&self, beat: &Heartbeat) -> Result<Option<Proposal>, Refusal> {
        Ok(self.admit_report(self.report_in(beat)?))
    }

    /// What the node must start, kill and resize, given what it reported.
    pub fn heartbeat_reply(
        &self,
        beat: &Heartbeat,
        now_ms: u64,
    ) -> Result<HeartbeatReply, Refusal> {
        Ok(self.orders_for(self.report_in(beat)?, now_ms))
    }

    fn report_in<'a>(&'a self, beat: &'a Heartbeat) -> Result<Report<'a>, Refusal> {
        Ok(Report {
            node: self.registered_node(&beat.node, beat.boot_id)?,
            running: &beat.running,
            exited: &beat.exited,
            is_complete: false,
            health_report: &beat.health_report,
            label: &beat.reported_label,
            sizes: beat.sizes.as_deref(),
        })
    }

    pub(super) fn admit_report(&self, heard: Report<'_>) -> Option<Proposal> {
        let Report { node, label, .. } = heard;
        let mut roll = node.containers.roll_call();
        let started = heard.running.iter().filter(|id| roll.tick_off(id) == Known::Unstarted);
        let started = started.copied().collect();
        let exited = heard.exited.iter().filter(|it| roll.tick_off(&it.container) != Known::No);
        let mut exited = Vec::from_iter(exited.map(Exit::clipped));
        if heard.is_complete {
            exited.extend(vanished_from(node, &roll));
        }
        let health = bounds::head(heard.health_report, bounds::TEXT_BYTES);
        let report = NodeReport {
            node: node.key,
            started,
            exited,
            health_report: (health != node.spec.health_report).then(|| health.into()),
            reported_label: (*label != node.spec.reported_label).then(|| label.clone()),
            increased: Since(self.confirmed_by(heard)),
        };
        let is_idle = report.started.is_empty()
            && report.exited.is_empty()
            && report.increased.is_empty()
            && report.health_report.is_none()
            && report.reported_label.is_none();
        (!is_idle).then(|| Command::ReportNode(report).into())
    }

    pub(super) fn orders_for(&self, heard: Report<'_>, now_ms: u64) -> HeartbeatReply {
        let mut roll = heard.node.containers.roll_call();
        let unknown = heard.running.iter().filter(|id| roll.tick_off(id) == Known::No);
        let kill = unknown.copied().filter(|id| !self.is_leaving(*id, now_ms)).collect();
        heard.exited.iter().for_each(|exit| _ = roll.tick_off(&exit.container));

        let (mut start, mut bytes) = (Vec::new(), 0);
        for id in roll.absent(Known::Unstarted) {
            if let Some(container) = self.container(id)
                && let Phase::Starting(launch) = &container.phase
                && bytes < LAUNCH_BYTES_PER_REPLY
            {
                bytes += launch.len();
                start.extend(self.grant(id, container).map(|grant| (grant, Bytes::clone(launch))));
            }
        }
        HeartbeatReply {
            start,
            kill,
            resize: Since(self.resize_orders(heard, |id| roll.is_present(id))),
            heartbeat_ms: self.settings().timers.node_heartbeat_ms,
            resource_types: self.settings().resource_types.clone(),
        }
    }

    /// Whether a container is the AM of an application that has only just finished.
    pub(crate) fn is_leaving(&self, id: ContainerId, now_ms: u64) -> bool {
        let Ok(app) = self.app(id.app()) else { return false };
        app.attempt.record.master.as_ref().is_some_and(|(master, _)| *master == id)
            && app.is_tidying_up(now_ms)
    }
}

impl App {
    /// Whether its AM has finished it, and may still be running.
    pub fn is_tidying_up(&self, now_ms: u64) -> bool {
        self.ending.as_ref().is_some_and(|ending| {
            ending.state == AppState::Finished
                && now_ms < ending.at_ms.saturating_add(FINISHING_GRACE_MS)
        })
    }
}

/// Exits for the containers that the node has run, and no longer mentions.
fn vanished_from(node: &Node, roll: &RollCall<'_>) -> impl Iterator<Item = Exit> {
    roll.absent(Known::Started).into_iter().map(|container| Exit {
        container,
        status: exit_status::ABORTED,
        diagnostics: format!("Container was running, but {} no longer reports it", node.id()),
    })
}
