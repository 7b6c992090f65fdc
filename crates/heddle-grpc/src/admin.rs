use heddle_core::request::Request as Write;
use heddle_core::{Allowance, QueueChange, Refusal};
use heddle_proto::v1 as pb;
use heddle_proto::v1::admin_server::Admin;
use heddle_trust::{Identity, Role};
use tonic::Request;

use crate::access::open;
use crate::door::{Door, Reply};
use crate::{changes, decode, encode};

#[tonic::async_trait]
impl Admin for Door {
    async fn add_labels(&self, request: Request<pb::AddLabelsRequest>) -> Reply<pb::Changed> {
        let (actor, pb::AddLabelsRequest { request_id, labels }) = open(request);
        self.change(&actor, &request_id, || changes::add_labels(labels)).await
    }

    async fn remove_labels(&self, request: Request<pb::RemoveLabelsRequest>) -> Reply<pb::Changed> {
        let (actor, pb::RemoveLabelsRequest { request_id, names }) = open(request);
        self.change(&actor, &request_id, || changes::remove_labels(&names)).await
    }

    async fn revoke(&self, request: Request<pb::RevokeRequest>) -> Reply<pb::Changed> {
        let (actor, pb::RevokeRequest { request_id, role, name, up_to_ms, all }) = open(request);
        self.answer(async {
            let role = Role::named(&role).ok_or_else(|| {
                Refusal::invalid("the role must be admin, user, agent or replica")
            })?;
            let holder =
                Identity::new(role, &name).map_err(|it| Refusal::invalid(it.to_string()))?;
            let written = self.service.revoke(&actor, &holder, up_to_ms, all, &request_id).await?;
            Ok(pb::Changed { applied_index: written.index })
        })
        .await
    }

    async fn map_nodes(&self, request: Request<pb::MapNodesRequest>) -> Reply<pb::Changed> {
        let (actor, pb::MapNodesRequest { request_id, mappings }) = open(request);
        self.change(&actor, &request_id, || changes::map_nodes(mappings)).await
    }

    async fn put_rule(&self, request: Request<pb::PutRuleRequest>) -> Reply<pb::Changed> {
        let (actor, pb::PutRuleRequest { request_id, rule }) = open(request);
        self.change(&actor, &request_id, || changes::put_rule(rule)).await
    }

    async fn remove_rule(&self, request: Request<pb::RemoveRuleRequest>) -> Reply<pb::Changed> {
        let (actor, pb::RemoveRuleRequest { request_id, name }) = open(request);
        self.change(&actor, &request_id, || Ok(changes::remove_rule(name))).await
    }

    async fn configure(
        &self,
        request: Request<pb::ConfigureRequest>,
    ) -> Reply<pb::ConfigureResponse> {
        let (actor, pb::ConfigureRequest { request_id, change, dry_run, file_warnings }) =
            open(request);
        self.answer(async {
            let change =
                changes::configuration(change, file_warnings, self.service.status().level)?;
            let report = self.service.configure(&actor, change, dry_run, &request_id).await?;
            Ok(pb::ConfigureResponse {
                errors: encode::findings(report.errors),
                warnings: encode::findings(report.warnings),
                changes: report.changes.into_iter().map(queue_change).collect(),
                version: report.version,
            })
        })
        .await
    }

    async fn drain_nodes(&self, request: Request<pb::DrainNodesRequest>) -> Reply<pb::Changed> {
        let (actor, pb::DrainNodesRequest { request_id, targets, timeout_ms }) = open(request);
        self.change(&actor, &request_id, || {
            Ok(Write::Drain { targets: decode::all(&targets)?, timeout_ms })
        })
        .await
    }

    async fn recommission_nodes(
        &self,
        request: Request<pb::RecommissionNodesRequest>,
    ) -> Reply<pb::Changed> {
        let (actor, pb::RecommissionNodesRequest { request_id, targets }) = open(request);
        self.change(&actor, &request_id, || decode::all(&targets).map(Write::Recommission)).await
    }
}

fn queue_change(change: QueueChange) -> pb::QueueChange {
    let entitlement = |Allowance { guaranteed, maximum }| pb::Entitlement {
        guaranteed: Some(encode::named(guaranteed)),
        maximum: Some(encode::named(maximum)),
    };
    pb::QueueChange {
        queue: change.queue.into(),
        partition: change.partition.as_str().into(),
        before: change.before.map(entitlement),
        after: change.after.map(entitlement),
    }
}
