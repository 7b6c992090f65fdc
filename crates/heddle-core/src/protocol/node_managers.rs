//! A NodeManager's heartbeat: an agent's, plus the cleaning up of finished applications.
//!
//! Heartbeats do not list applications, so the reply's response id counts the clean-ups that it has
//! been told of, and its next heartbeat acknowledges them by echoing that id. The id also has the
//! node's turn, by which a late copy of a heartbeat is known.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::nodes::Report;
use crate::command::{Command, Proposal};
use crate::format::{Needs, Since};
use crate::model::{Departure, Exit, Node};
use crate::yarn::{
    HostLists, LogNews, NodeManager, ResponseId, Signal, Stage, Vitals, YarnCommand,
};
use crate::{
    AppId, Attributes, ContainerId, HeartbeatReply, NamedResources, NodeId, Partition, Refusal,
    Resources, State,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeManagerHeartbeat {
    pub node: NodeId,
    pub response_id: u32,
    pub running: Vec<ContainerId>,
    pub exited: Vec<Exit>,
    pub health_report: String,
    /// `None` for no change.
    pub reported_label: Option<Partition>,
    pub attributes: Option<Attributes>,
    pub logs: Vec<(AppId, LogNews)>,
    pub vitals: Since<3, Vitals>,
    /// The memory and vcores that it gives to those of its containers that may have been resized.
    pub sizes: Since<3, Vec<(ContainerId, Resources)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeManagerReply {
    pub response_id: u32,
    /// The containers to start are AMs, which the ResourceManager starts itself.
    pub orders: HeartbeatReply,
    pub clean_up: BTreeSet<AppId>,
    /// Whether the label that the NodeManager reports is one that the cluster has.
    pub label_is_known: bool,
    pub signals: Since<3, Vec<Signal>>,
    /// A size that an administrator has given the node, and that it may not know of yet.
    pub size: Since<3, Option<NamedResources>>,
    /// Whether the NodeManager is to keep its exits, since stock will have to learn of them.
    pub keeps_exits: Since<3, bool>,
}

/// The stored count of clean-ups wraps here.
const CLEAN_UPS: u32 = 1 << 31;

impl NodeManager {
    /// How many of the waiting clean-ups are done once the count has reached `cleaned`.
    pub(crate) fn clean_ups_until(&self, cleaned: u32) -> usize {
        let count = (cleaned.wrapping_sub(self.cleaned) % CLEAN_UPS) as usize;
        if count <= self.cleanup.len() { count } else { 0 }
    }

    pub(crate) fn cleaned_after(&self, clean_ups: usize) -> u32 {
        self.cleaned.wrapping_add(clean_ups as u32) % CLEAN_UPS
    }

    /// How many of the waiting clean-ups a heartbeat that echoes this id acknowledges.
    fn acknowledged_by(&self, echo: ResponseId) -> usize {
        let count = echo.clean_ups.wrapping_sub(self.cleaned as u16).into();
        if echo != ResponseId::default() && count <= self.cleanup.len() { count } else { 0 }
    }

    fn response_id_after(&self, clean_ups: usize) -> u32 {
        ResponseId { turn: *self.turn, clean_ups: self.cleaned_after(clean_ups) as u16 }.into()
    }
}

impl State {
    /// The registered NodeManager. `Denied` tells it to shut down, and `Fenced` to register again.
    pub fn registered_node_manager(&self, id: &NodeId) -> Result<(&Node, &NodeManager), Refusal> {
        let node = self.node_named(id);
        let is_decommissioned = |node: &Node| node.departure == Some(Departure::Decommissioned);
        if node.is_some_and(|node| is_decommissioned(node) && node.drain.is_some()) {
            return Err(Refusal::denied(format!("node {id} is decommissioned")));
        }
        let live = node.filter(|node| node.departure.is_none());
        if node.is_some()
            && live.is_none()
            && self.host_lists().is_some_and(|lists| lists.verdict(id).is_some())
        {
            return Err(HostLists::refusal(id));
        }
        live.and_then(|node| Some((node, self.manager(node.key)?)))
            .ok_or_else(|| Refusal::fenced(format!("node {id} is not registered")))
    }

    /// The next proposal that the heartbeat calls for. `None` once the state has all of its news.
    pub fn admit_node_manager_heartbeat(
        &self,
        beat: &NodeManagerHeartbeat,
    ) -> Result<Option<Proposal>, Refusal> {
        let (node, manager) = self.registered_node_manager(&beat.node)?;
        let echo = ResponseId::from(beat.response_id);
        let attributes = beat.attributes.as_ref().filter(|new| {
            **new != node.spec.attributes
                && !manager.predates(echo.turn, manager.described.attributes)
        });
        attributes.into_iter().try_for_each(crate::admit::check_attributes)?;
        let acknowledged = manager.acknowledged_by(echo);
        if attributes.is_some() || acknowledged > 0 {
            let (cleaned, attributes) = (manager.cleaned_after(acknowledged), attributes.cloned());
            let report = YarnCommand::ReportNodeManager { node: node.key, cleaned, attributes };
            return Ok(Some(Command::Yarn(report).into()));
        }
        if manager.signals_until(echo.turn) > 0 {
            let forget = YarnCommand::ForgetSignals(Needs, node.key, echo.turn);
            return Ok(Some(Command::Yarn(forget).into()));
        }
        let is_news = |(app, news): &(AppId, LogNews)| {
            self.app(*app).is_ok_and(|app| app.logs.is_news(node.key, *news))
        };
        let reports = Vec::from_iter(beat.logs.iter().copied().filter(is_news));
        if !reports.is_empty() {
            return Ok(Some(
                Command::Yarn(YarnCommand::ReportLogs { node: node.key, reports }).into(),
            ));
        }

        let mut heard = beat.as_from(node);
        if manager.predates(echo.turn, manager.described.label) {
            heard.label = &node.spec.reported_label;
        }
        // A start or an exit stays true however late it is told. The rest is in every heartbeat, and
        // waits for one that is known to be recent.
        if echo.turn != *manager.turn {
            heard.health_report = &node.spec.health_report;
        } else {
            heard.is_complete = self.level() >= 3;
        }
        Ok(self.admit_report(heard))
    }

    pub fn node_manager_reply(
        &self,
        beat: &NodeManagerHeartbeat,
        now_ms: u64,
    ) -> Result<NodeManagerReply, Refusal> {
        let (node, manager) = self.registered_node_manager(&beat.node)?;
        // Cleaning up kills the application's containers, so it waits for an AM that is leaving.
        let is_stray = |id: &&ContainerId| self.live_app(id.app()).is_none();
        let leaving =
            beat.running.iter().filter(is_stray).filter(|id| self.is_leaving(**id, now_ms));
        let leaving: Vec<_> = leaving.map(|id| id.app()).collect();
        let may_clean = |app: &AppId| !leaving.contains(app);
        let due: Vec<_> = manager.cleanup.iter().copied().take_while(may_clean).collect();

        // A container that was released before it was ever reported leaves files too.
        let reported = beat.running.iter().chain(beat.exited.iter().map(|exit| &exit.container));
        let strays = reported.filter(is_stray).map(|id| id.app());
        // A new size begins a turn, so a NodeManager that echoes the current one has had it.
        let is_behind = ResponseId::from(beat.response_id).turn != *manager.turn;
        Ok(NodeManagerReply {
            response_id: manager.response_id_after(due.len()),
            orders: self.orders_for(beat.as_from(node), now_ms),
            clean_up: strays.filter(may_clean).chain(due).collect(),
            label_is_known: self.labels().exists(&node.spec.reported_label),
            signals: Since(manager.signals.iter().map(|(_, signal)| *signal).collect()),
            size: Since(self.recent_size(node, now_ms).filter(|_| is_behind)),
            keeps_exits: Since(matches!(self.stage(), Stage::Settling | Stage::HandedBack)),
        })
    }
}

impl NodeManagerHeartbeat {
    fn as_from<'a>(&'a self, node: &'a Node) -> Report<'a> {
        Report {
            node,
            running: &self.running,
            exited: &self.exited,
            is_complete: false,
            health_report: &self.health_report,
            label: self.reported_label.as_ref().unwrap_or(&node.spec.reported_label),
            sizes: Some(&self.sizes),
        }
    }
}
