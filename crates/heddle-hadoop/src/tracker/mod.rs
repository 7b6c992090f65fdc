//! The calls of NodeManagers.

mod fetched;
mod launcher;
mod news;
mod racks;
mod resizes;

use heddle_core::format::Since;
use heddle_core::model::NodeSpec;
use heddle_core::request::Request;
use heddle_core::yarn::{
    MasterKey, NodeManagerReply, NodeManagerSpec, Origin, Signal, SignalCommand,
};
use heddle_core::{Refusal, RefusalKind};
use heddle_ipc::Call;
use heddle_rm::views::{ByKeyKind, NodeManagerRegistration};
use heddle_rm::{Actor, Error};
use heddle_yarn_proto as pb;
use sha1::{Digest, Sha1};

pub(crate) use self::fetched::Fetched;
pub(crate) use self::launcher::Launcher;
use self::launcher::Start;
use crate::door::{Answer, Door};
use crate::{decode, encode, exception};

/// The release whose behaviour Heddle has. A NodeManager can be set to refuse older ones.
pub const HADOOP_VERSION: &str = "3.4.2";

impl Door {
    pub(crate) async fn register_manager(
        &self,
        (actor, call): (&Actor, &Call),
        request: pb::RegisterNodeManagerRequestProto,
    ) -> Answer<pb::RegisterNodeManagerResponseProto> {
        match self.try_register(actor, origin(call), &request).await {
            Ok(reply) => Ok(reply),
            // An exception would only make the NodeManager try again.
            Err(Error::Refused(refusal)) if refusal.kind != RefusalKind::Fenced => {
                tracing::warn!("refused a NodeManager: {refusal}");
                Ok(pb::RegisterNodeManagerResponseProto {
                    node_action: Some(pb::NodeActionProto::Shutdown.into()),
                    diagnostics_message: Some(refusal.message),
                    ..Default::default()
                })
            }
            Err(error) => Err(exception::from_error(error)),
        }
    }

    async fn try_register(
        &self,
        actor: &Actor,
        origin: Since<3, Option<Origin>>,
        request: &pb::RegisterNodeManagerRequestProto,
    ) -> Result<pb::RegisterNodeManagerResponseProto, Error> {
        let id = decode::node(&request.node_id)?;
        let host = request.node_id.as_ref().map(|id| id.host().trim()).unwrap_or_default();
        self.screen(host, request.nm_version()).await?;
        let (running, exited) = news::recovered_containers(&request.container_statuses)?;
        let apps = request.running_applications.iter().map(|app| decode::app(&Some(*app)));
        let attributes = news::attributes(&request.node_attributes);
        let spec = NodeManagerSpec {
            node: NodeSpec {
                id: id.clone(),
                boot_id: 0,
                capacity: decode::resources(&request.resource)?,
                rack: racks::rack_of(&self.site.topology, host).await,
                attributes: attributes.clone().ok().flatten().unwrap_or_default(),
                reported_label: news::label(&request.node_labels)?.unwrap_or_default(),
                health_report: news::health(request.node_status.as_ref()),
            },
            host: host.into(),
            address: self.service.listed_address(actor, &id.host).await?,
            http_port: decode::count(request.http_port(), "an HTTP port")?,
            running,
            exited,
            apps: apps.collect::<Result<_, _>>()?,
            origin,
            survivors: Since(
                request.container_statuses.iter().filter_map(news::survivor).collect(),
            ),
            profile: Since(Some(news::profile(request).into())),
        };
        self.service.ensure_node_sizes(actor).await?;
        self.service.write(actor, Request::RegisterNodeManager(spec.into()), "").await?;
        let registration = self.service.node_manager_registration(actor, &id).await?;
        tracing::info!(node = %id, label = %registration.label, "NodeManager registered");
        Ok(registered(registration, attributes.err()))
    }

    /// Refuses a NodeManager that the site's settings keep out, whatever the host lists say.
    async fn screen(&self, host: &str, version: &str) -> Result<(), Refusal> {
        let admission = &self.site.files.admission;
        if admission.must_resolve && heddle_rm::address_of(host).await.is_none() {
            return Err(Refusal::denied(format!("the host name {host} cannot be resolved")));
        }
        admission.check_version(version, HADOOP_VERSION)
    }

    pub(crate) async fn heartbeat(
        &self,
        (actor, _): (&Actor, &Call),
        mut request: pb::NodeHeartbeatRequestProto,
    ) -> Answer<pb::NodeHeartbeatResponseProto> {
        let mut beat = news::heartbeat(&request).map_err(exception::from)?;
        let node = beat.node.clone();
        // Once the exits are in the log, the NodeManager need not keep those containers for the AM's sake.
        let recorded = beat.exited.iter().map(|exit| encode::container(exit.container)).collect();
        beat.exited.extend(self.launcher.failures(&node, &beat.running));
        *beat.sizes = self.resized_in(actor, &node, &request).await?;
        self.keep_alive(actor, &request).await?;
        // Hundreds of heartbeats can wait for one commit, and the status is nearly all of each.
        request.node_status = None;
        let reported = &request.registering_collectors;
        let app_collectors = self.exchange_collectors(actor, &beat, reported).await?;

        let NodeManagerReply {
            response_id,
            orders,
            clean_up,
            label_is_known,
            signals,
            size,
            keeps_exits,
        } = match self.service.node_manager_heartbeat(actor, beat).await {
            Ok(orders) => orders,
            Err(error) => return dismissal(error),
        };
        for (grant, launch) in self.launcher.due(&node, orders.start) {
            let launch = self.with_flow(grant.id.app(), launch).await?;
            // The replica starts an AM on its own authority, and not on the NodeManager's.
            let start = match self.service.master_to_launch(&Actor::REPLICA, &grant).await {
                Ok(master) => Start::prepare(&self.site, &master, &grant, &launch),
                Err(Error::Refused(refusal)) => Err(refusal.into()),
                Err(unavailable) => return Err(exception::from_error(unavailable)),
            };
            let fetched = self.fetched(actor).await?;
            match start {
                // The order comes again with the next heartbeat.
                Ok(_) if fetched.is_unheard_of(grant.id.app(), request.token_sequence_no) => {}
                Ok(start) => self.launcher.spawn(grant.id, &node, start),
                Err(why) => tracing::info!(container = %grant.id, "not starting the AM: {why}"),
            }
        }

        let (containers_to_update, containers_to_decrease) = self.resizes(&orders.resize).await?;

        let held = ByKeyKind {
            container: request.last_known_container_token_master_key.map(|key| key.key_id()),
            node: request.last_known_nm_token_master_key.map(|key| key.key_id()),
        };
        let keys = match self.service.newer_keys(actor, held).await {
            Ok(keys) => keys,
            Err(error) => return dismissal(error),
        };
        let (token_sequence_no, system_credentials_for_apps) =
            self.fetched(actor).await?.news(request.token_sequence_no);
        let bad_attributes = news::attributes(&request.node_attributes).err();
        let mut complaints = Vec::from_iter(bad_attributes.as_ref().map(ToString::to_string));
        complaints.extend((!label_is_known).then(|| "the cluster has no such label".into()));
        Ok(pb::NodeHeartbeatResponseProto {
            response_id: encode::int(response_id),
            container_token_master_key: keys.container.map(key),
            nm_token_master_key: keys.node.map(key),
            node_action: Some(pb::NodeActionProto::Normal.into()),
            containers_to_cleanup: orders.kill.into_iter().map(encode::container).collect(),
            applications_to_cleanup: clean_up.into_iter().map(encode::app).collect(),
            containers_to_update,
            containers_to_decrease,
            containers_to_signal: signals.iter().map(signal).collect(),
            next_heart_beat_interval: encode::long(orders.heartbeat_ms),
            diagnostics_message: (!complaints.is_empty()).then(|| complaints.join("; ")),
            resource: size.as_ref().map(encode::named_resources),
            containers_to_be_removed_from_nm: if *keeps_exits { Vec::new() } else { recorded },
            app_collectors,
            token_sequence_no,
            system_credentials_for_apps,
            are_node_labels_accepted_by_rm: Some(label_is_known),
            are_node_attributes_accepted_by_rm: Some(bad_attributes.is_none()),
        })
    }

    pub(crate) async fn unregister_manager(
        &self,
        (actor, call): (&Actor, &Call),
        request: pb::UnRegisterNodeManagerRequestProto,
    ) -> Answer<()> {
        let node = decode::node(&request.node_id).map_err(exception::from)?;
        self.write(actor, Request::UnregisterNodeManager(node, origin(call))).await.map(drop)
    }
}

fn registered(
    mut registration: NodeManagerRegistration,
    bad_attributes: Option<Refusal>,
) -> pb::RegisterNodeManagerResponseProto {
    registration.notices.extend(bad_attributes.as_ref().map(ToString::to_string));
    pb::RegisterNodeManagerResponseProto {
        container_token_master_key: Some(key(registration.keys.container)),
        nm_token_master_key: Some(key(registration.keys.node)),
        node_action: Some(pb::NodeActionProto::Normal.into()),
        // Every container token carries the same value.
        rm_identifier: encode::long(registration.founded_ms),
        diagnostics_message: Some(registration.notices.join("; ")),
        rm_version: Some(HADOOP_VERSION.into()),
        are_node_labels_accepted_by_rm: Some(registration.reported_label_is_known),
        resource: registration.size.as_ref().map(encode::named_resources),
        are_node_attributes_accepted_by_rm: Some(bad_attributes.is_none()),
    }
}

/// The reply to a heartbeat that was not accepted.
fn dismissal(error: Error) -> Answer<pb::NodeHeartbeatResponseProto> {
    let action = match &error {
        Error::Refused(Refusal { kind: RefusalKind::Fenced, .. }) => pb::NodeActionProto::Resync,
        Error::Refused(Refusal { kind: RefusalKind::Denied, .. }) => pb::NodeActionProto::Shutdown,
        _ => return Err(exception::from_error(error)),
    };
    Ok(pb::NodeHeartbeatResponseProto {
        node_action: Some(action.into()),
        diagnostics_message: Some(error.to_string()),
        ..Default::default()
    })
}

fn origin(call: &Call) -> Since<3, Option<Origin>> {
    let digest = |bytes: &[u8]| {
        let digest: [u8; 20] = Sha1::digest(bytes).into();
        u64::from_le_bytes(*digest.first_chunk().expect("a digest has 20 bytes"))
    };
    Since((!call.client_id.is_empty()).then(|| Origin {
        process: digest(&call.client_id),
        number: call.number,
        content: digest(&call.body),
    }))
}

fn signal(signal: &Signal) -> pb::SignalContainerRequestProto {
    let command = match signal.command {
        SignalCommand::ThreadDump => pb::SignalContainerCommandProto::OutputThreadDump,
        SignalCommand::GracefulShutdown => pb::SignalContainerCommandProto::GracefulShutdown,
        SignalCommand::ForcefulShutdown => pb::SignalContainerCommandProto::ForcefulShutdown,
    };
    let container_id = encode::container(signal.container);
    pb::SignalContainerRequestProto { container_id, command: command.into() }
}

fn key(key: MasterKey) -> pb::MasterKeyProto {
    pb::MasterKeyProto { key_id: Some(key.id), bytes: Some(key.secret.into()) }
}
