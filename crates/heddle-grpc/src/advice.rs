use futures::stream::{BoxStream, StreamExt};
use heddle_core::Refusal;
use heddle_proto::v1 as pb;
use heddle_proto::v1::advice_server::Advice;
use heddle_proto::v1::what_if_request::Change as Tried;
use heddle_rm::trial::{self, Change, Effect, Fix, Goal, PartitionAdvice, Prospect};
use heddle_rm::{Proposed, WhatIfReport};
use tonic::{Request, Status};

use crate::access::open;
use crate::door::{Door, Reply, freshness, served};
use crate::{changes, encode};

const LISTED_NODES: usize = 1_000;

#[tonic::async_trait]
impl Advice for Door {
    async fn advise(&self, request: Request<pb::AdviseRequest>) -> Reply<pb::AdviseResponse> {
        let (actor, pb::AdviseRequest { stale }) = open(request);
        self.answer(async {
            let (source, advice) = self.service.scaling_advice(&actor, freshness(stale)).await?;
            let partitions = advice.partitions.iter().map(partition).collect();
            Ok(pb::AdviseResponse { served: served(source), partitions })
        })
        .await
    }

    async fn find_fix(&self, request: Request<pb::FindFixRequest>) -> Reply<pb::FindFixResponse> {
        let (actor, pb::FindFixRequest { application_id, stale, whole_ask }) = open(request);
        self.answer(async {
            let goal = if whole_ask { Goal::WholeAsk } else { Goal::OneContainer };
            let found = self.service.fix(&actor, freshness(stale), application_id.parse()?, goal);
            let (source, found) = found.await?;
            Ok(pb::FindFixResponse { served: served(source), ..fix(found) })
        })
        .await
    }

    async fn what_if(&self, request: Request<pb::WhatIfRequest>) -> Reply<pb::WhatIfResponse> {
        let (actor, pb::WhatIfRequest { stale, change }) = open(request);
        self.answer(async {
            let change =
                match change.ok_or_else(|| Refusal::invalid("the request has no change"))? {
                    Tried::Configure(it) => Proposed::Configuration(changes::configuration(
                        it.change,
                        it.file_warnings,
                        self.service.status().level,
                    )?),
                    Tried::AddLabels(it) => Proposed::Labels(changes::add_labels(it.labels)?),
                    Tried::RemoveLabels(it) => Proposed::Labels(changes::remove_labels(&it.names)?),
                    Tried::MapNodes(it) => Proposed::Labels(changes::map_nodes(it.mappings)?),
                    Tried::PutRule(it) => Proposed::Labels(changes::put_rule(it.rule)?),
                    Tried::RemoveRule(it) => Proposed::Labels(changes::remove_rule(it.name)),
                };
            let (source, WhatIfReport { what_if, unlisted }) =
                self.service.what_if(&actor, freshness(stale), change).await?;
            let moved = what_if.moved.iter().take(LISTED_NODES).map(|(node, from, to)| {
                let (from, to) = (from.as_str().into(), to.as_str().into());
                pb::MovedNode { node: node.to_string(), from, to }
            });
            Ok(pb::WhatIfResponse {
                served: served(source),
                moved: moved.collect(),
                moved_count: what_if.moved.len() as u32,
                effects: what_if.effects.into_iter().map(effect).collect(),
                unlisted: unlisted as u32,
            })
        })
        .await
    }

    type SaveScenarioStream = BoxStream<'static, Result<pb::ScenarioChunk, Status>>;

    async fn save_scenario(
        &self,
        request: Request<pb::SaveScenarioRequest>,
    ) -> Reply<Self::SaveScenarioStream> {
        let (actor, pb::SaveScenarioRequest { stale }) = open(request);
        self.answer(async {
            let file = self.service.save_scenario(&actor, freshness(stale)).await?;
            Ok(encode::chunks(file).map(|data| Ok(pb::ScenarioChunk { data })).boxed())
        })
        .await
    }
}

fn partition(advice: &PartitionAdvice) -> pb::PartitionAdvice {
    let blocked = advice.containers_blocked.iter();
    pb::PartitionAdvice {
        name: advice.partition.as_str().into(),
        nodes_to_add: advice.nodes_to_add,
        nodes_to_drain: encode::texts(&advice.nodes_to_drain),
        active_nodes: advice.active_nodes,
        node_size: Some(encode::named(advice.node.size.clone())),
        node_rack: encode::text_or_empty(advice.node.rack.as_ref()),
        node_attributes: encode::attributes(&advice.node.attributes),
        node_size_source: advice.size_source.name().into(),
        least: advice.is_least,
        containers_placed: advice.containers_placed,
        containers_blocked: blocked.map(|(cause, count)| (cause.to_string(), *count)).collect(),
        nodes_to_outgrow_limits: advice.nodes_to_outgrow_limits,
    }
}

fn fix(fix: Fix) -> pb::FindFixResponse {
    let mut reply = pb::FindFixResponse::default();
    let (result, key) = match fix {
        Fix::NotNeeded => (pb::FixResult::Needless, None),
        Fix::NotFound(key) => (pb::FixResult::None, Some(key)),
        Fix::Found(key, remedy) => {
            reply.changes = remedy.changes.iter().map(change).collect();
            reply.commands = trial::commands(&remedy.changes);
            reply.containers_waiting = remedy.waiting;
            reply.containers_started = remedy.started;
            reply.containers_preempted = remedy.preempted;
            reply.smallest = remedy.is_smallest;
            (pb::FixResult::Found, Some(key))
        }
    };
    let (priority, request_id) = key.map_or((0, 0), |key| (key.priority, key.request_id));
    pb::FindFixResponse { result: result.into(), priority, request_id, ..reply }
}

fn change(change: &Change) -> pb::FixChange {
    let (present, needed) = match change {
        Change::Set(setting) => (setting.present.clone(), setting.needed.clone()),
        Change::AddNodes { count, .. } => (None, count.to_string()),
        _ => (None, String::new()),
    };
    let (kind, subject, summary) = (change.kind().into(), change.subject(), change.summary());
    pb::FixChange { kind, subject, summary, present, needed }
}

fn effect(effect: Effect) -> pb::Effect {
    let prospect = |Prospect { started, preempted, waiting, loses_master, cause }| {
        Some(pb::Prospect {
            started,
            preempted,
            waiting,
            loses_master,
            cause: encode::text_or_empty(cause),
        })
    };
    pb::Effect {
        application_id: effect.app.to_string(),
        name: effect.name,
        user: effect.user.into(),
        queue: effect.queue.into(),
        with_change: prospect(effect.with_change),
        without_change: prospect(effect.without_change),
    }
}
