use heddle_core::request::Request as Write;
use heddle_core::{Allowance, Label, QueueChange, Refusal, Rule};
use heddle_proto::v1 as pb;
use heddle_proto::v1::admin_server::Admin;
use heddle_proto::v1::configure_request::Change;
use heddle_rm::ConfigChange;
use heddle_trust::{Identity, Role};
use tonic::Request;

use crate::access::open;
use crate::door::{Door, Reply};
use crate::{decode, encode};

#[tonic::async_trait]
impl Admin for Door {
    async fn add_labels(&self, request: Request<pb::AddLabelsRequest>) -> Reply<pb::Changed> {
        let (actor, pb::AddLabelsRequest { request_id, labels }) = open(request);
        let label = |label: pb::LabelDefinition| {
            Ok::<_, Refusal>(Label { name: label.name.parse()?, exclusive: !label.non_exclusive })
        };
        let labels = labels.into_iter().map(label).collect::<Result<_, _>>();
        self.change(&actor, &request_id, || labels.map(Write::AddLabels)).await
    }

    async fn remove_labels(&self, request: Request<pb::RemoveLabelsRequest>) -> Reply<pb::Changed> {
        let (actor, pb::RemoveLabelsRequest { request_id, names }) = open(request);
        self.change(&actor, &request_id, || decode::all(&names).map(Write::RemoveLabels)).await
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
        let mapping = |mapping: pb::Mapping| {
            Ok::<_, Refusal>((mapping.target.parse()?, decode::optional(&mapping.label)?))
        };
        let mappings = mappings.into_iter().map(mapping).collect::<Result<_, _>>();
        self.change(&actor, &request_id, || mappings.map(Write::MapNodes)).await
    }

    async fn put_rule(&self, request: Request<pb::PutRuleRequest>) -> Reply<pb::Changed> {
        let (actor, pb::PutRuleRequest { request_id, rule }) = open(request);
        let pb::Rule { name, host_pattern, attributes, label } = rule.unwrap_or_default();
        self.change(&actor, &request_id, || {
            Ok(Write::PutRule(Rule {
                name: name.into(),
                host_pattern: host_pattern.into(),
                attributes: decode::attributes(attributes),
                label: label.parse()?,
            }))
        })
        .await
    }

    async fn remove_rule(&self, request: Request<pb::RemoveRuleRequest>) -> Reply<pb::Changed> {
        let (actor, pb::RemoveRuleRequest { request_id, name }) = open(request);
        self.change(&actor, &request_id, || Ok(Write::RemoveRule(name.into()))).await
    }

    async fn configure(
        &self,
        request: Request<pb::ConfigureRequest>,
    ) -> Reply<pb::ConfigureResponse> {
        let (actor, pb::ConfigureRequest { request_id, change, dry_run }) = open(request);
        self.answer(async {
            let change =
                match change.ok_or_else(|| Refusal::invalid("the request has no change"))? {
                    Change::Queues(queues) => ConfigChange::Queues(queues.values),
                    Change::Settings(pb::SettingsChange { set, unset }) => {
                        ConfigChange::Settings { set, unset }
                    }
                    Change::RestoreVersion(version) => ConfigChange::Restore { version },
                };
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
