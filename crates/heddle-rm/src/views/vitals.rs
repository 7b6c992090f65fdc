//! Nodes' utilisation and times of health checks, which are not in the log.
//!
//! The leader hears them in heartbeats. A replica that is asked fetches them all, and answers from
//! that copy for a second, so the leader's work does not grow with the number of readers.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::Resources;
use heddle_core::format::Needs;
use heddle_core::model::{NodeKey, NodeState};
use heddle_core::yarn::{Utilisation, Vitals};
use tokio::time::{Instant, timeout};

use super::NodeView;
use crate::calls::{Call, Reply};
use crate::{Action, Actor, Error, Service};

const FRESH_FOR: Duration = Duration::from_secs(1);
/// A reader waits no longer for the leader, and then gets the copy that the replica has.
const PATIENCE: Duration = Duration::from_millis(500);

/// A replica's copy, and when it last asked for a newer one.
pub(crate) type VitalsCopy = tokio::sync::Mutex<(VitalsView, Option<Instant>)>;

#[derive(Clone, Debug, Default)]
pub struct VitalsView(Arc<HashMap<NodeKey, Vitals>>);

/// The utilisation is zero until a node has reported it.
#[derive(Clone, Copy, Debug)]
pub struct NodeVitals {
    /// When the node last checked its health, or else when it registered. Zero if neither is known.
    pub health_ms: u64,
    pub node: Utilisation,
    pub containers: Utilisation,
    /// The node's utilisation, as a part of its machine.
    pub memory_percent: f32,
    pub cpu_percent: f32,
}

impl VitalsView {
    pub fn of(&self, view: &NodeView) -> NodeVitals {
        let Vitals { health_ms, node, containers } =
            self.0.get(&view.key).copied().unwrap_or_default();
        let percent = |used: f32, whole: u64| match whole == 0 || view.has_departed() {
            true => 0.0,
            false => used * 100.0 / whole as f32,
        };
        NodeVitals {
            health_ms: health_ms.unwrap_or(view.registered_ms),
            node,
            containers,
            memory_percent: percent(node.physical_mb as f32, view.physical.memory_mb()),
            cpu_percent: percent(node.cores, view.physical.vcores()),
        }
    }
}

impl Service {
    pub async fn vitals(&self, actor: &Actor) -> Result<VitalsView, Error> {
        self.authorize(actor, Action::ReadMetrics).await?;
        let (copy, asked) = &mut *self.vitals.lock().await;
        let can_ask = self.replicated.level() >= 3 && self.is_ready();
        if can_ask && asked.is_none_or(|at| at.elapsed() >= FRESH_FOR) {
            let answer = timeout(PATIENCE, self.call(Call::Vitals(Needs), Duration::ZERO)).await;
            if let Ok(Ok(Reply::Vitals(heard, _))) = answer {
                *copy = self.merge_vitals(copy, heard).await;
            }
            *asked = Some(Instant::now());
        }
        Ok(copy.clone())
    }

    /// A new leader has yet to hear from some nodes, and never will from those that have departed.
    async fn merge_vitals(&self, old: &VitalsView, heard: Vec<(NodeKey, Vitals)>) -> VitalsView {
        let mut merged = HashMap::with_capacity(heard.len());
        let mut all = heard.into_iter().chain(old.0.iter().map(|(key, vitals)| (*key, *vitals)));
        self.in_steps(|state| {
            let Some((key, vitals)) = all.next() else { return ControlFlow::Break(()) };
            if state.node(key).is_some() {
                merged.entry(key).or_insert(vitals);
            }
            ControlFlow::Continue(())
        })
        .await;
        VitalsView(merged.into())
    }

    /// Stock's figure for the whole cluster: the sum of what each node in service offers, scaled by
    /// how busy its machine is.
    pub async fn utilised(&self, actor: &Actor) -> Result<Resources, Error> {
        let (vitals, mut sum) = (self.vitals(actor).await?, Resources::ZERO);
        self.each_node(None, false, |_, node| {
            if let NodeState::Running | NodeState::Decommissioning = node.state()
                && let Some(Vitals { node: used, .. }) = vitals.0.get(&node.key)
                && let Some(profile) = node.profile.as_ref()
            {
                let scaled = |used: f32, whole: u64, offered: u64| {
                    (used / whole.max(1) as f32 * offered as f32) as u64
                };
                sum += Resources::new(
                    scaled(used.physical_mb as f32, profile.physical_mb, node.total.memory_mb()),
                    scaled(used.cores, profile.physical_cores, node.total.vcores()),
                );
            }
            ControlFlow::Continue(())
        })
        .await;
        Ok(sum)
    }
}
