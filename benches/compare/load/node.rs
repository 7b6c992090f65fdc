//! A NodeManager that runs nothing.

use std::sync::Arc;
use std::time::Instant;

use heddle_yarn_proto::*;
use prost::Message;
use tokio::time::{sleep, sleep_until, timeout_at};

use super::ledger::{Task, host};
use super::link::Link;
use super::wire::{EncodedId, Heartbeat, Orders};
use super::{Stage, resource};

const PROTOCOL: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";
const PORT: i32 = 8041;
/// Room for one container in a heartbeat, and for all else in it.
const STATUS_BYTES: usize = 64;

struct Node {
    stage: Arc<Stage>,
    number: u32,
    caller: usize,
    link: Arc<Link>,
    /// Kept until a heartbeat that lists them has been answered.
    ended: Vec<EncodedId>,
}

pub(super) fn link(stage: &Stage) -> Arc<Link> {
    Link::new(&stage.addresses.tracker, PROTOCOL, stage.addresses.logins.node()).into()
}

pub(super) async fn run(stage: Arc<Stage>, number: u32, caller: usize, link: Arc<Link>) {
    let mut node = Node { stage, number, caller, link, ended: Vec::new() };
    loop {
        let welcome = node.register().await;
        // Real nodes do not beat in step.
        sleep(node.stage.shape.heartbeat.mul_f64(fastrand::f64())).await;
        node.beat_until_resync(welcome).await;
    }
}

impl Node {
    fn status(&self, response_id: i32) -> NodeStatusProto {
        NodeStatusProto {
            node_id: Some(NodeIdProto { host: Some(host(self.number)), port: Some(PORT) }),
            response_id: Some(response_id),
            node_health_status: Some(NodeHealthStatusProto {
                is_node_healthy: Some(true),
                health_report: Some(String::new()),
                last_health_report_time: Some(0),
            }),
            ..Default::default()
        }
    }

    async fn register(&self) -> RegisterNodeManagerResponseProto {
        let _turn = self.stage.registrations.acquire().await;
        let (shape, status) = (self.stage.shape, self.status(0));
        let label = shape.label(self.number);
        let survivor = |task: &Task| NmContainerStatusProto {
            container_id: Some(task.id.decoded()),
            container_state: Some(ContainerStateProto::CRunning.into()),
            resource: resource(task.memory_mb.into()),
            priority: Some(PriorityProto { priority: Some(task.priority) }),
            node_label_expression: Some(label.clone()),
            ..Default::default()
        };
        let labels = Some(label.clone()).filter(|label| !label.is_empty());
        let labels = labels.map(|name| NodeLabelProto { name: Some(name), is_exclusive: None });
        let request = RegisterNodeManagerRequestProto {
            node_id: status.node_id.clone(),
            http_port: Some(PORT + 1),
            resource: resource(shape.node_mb),
            nm_version: Some("3.4.2".into()),
            container_statuses: self
                .stage
                .ledger
                .lock()
                .report(self.number)
                .iter()
                .map(survivor)
                .collect(),
            node_labels: Some(NodeLabelsProto { node_labels: labels.into_iter().collect() }),
            node_status: Some(status),
            ..Default::default()
        };
        loop {
            if let Some(reply) = self.link.call("registerNodeManager", &request).await {
                let reply: RegisterNodeManagerResponseProto = reply.unwrap();
                assert_eq!(reply.node_action(), NodeActionProto::Normal, "{reply:?}");
                return reply;
            }
            sleep(self.stage.shape.heartbeat).await;
        }
    }

    async fn beat_until_resync(&mut self, welcome: RegisterNodeManagerResponseProto) {
        let mut response_id = 0;
        loop {
            let began = Instant::now();
            let request = Heartbeat {
                status: self.status_with_containers(response_id),
                container_key: welcome.container_token_master_key.clone(),
                node_key: welcome.nm_token_master_key.clone(),
            };
            if let Some(reply) = self.link.call("nodeHeartbeat", &request).await {
                let reply: Orders = reply.unwrap();
                match reply.action() {
                    NodeActionProto::Normal => response_id = reply.response_id,
                    NodeActionProto::Resync => return,
                    NodeActionProto::Shutdown => panic!("{reply:?}"),
                }
                self.ended.clear();
                let mut ledger = self.stage.ledger.lock();
                ledger.counts.heartbeats += 1;
                ledger.served[self.caller] = Some(began);
            }
            drop(request);
            self.rest_until(began + self.stage.shape.heartbeat).await;
        }
    }

    fn status_with_containers(&mut self, response_id: i32) -> Vec<u8> {
        let mut ledger = self.stage.ledger.lock();
        ledger.end_surplus(self.number, &mut self.ended);
        let running = ledger.report(self.number);
        let mut status = Vec::with_capacity((1 + running.len() + self.ended.len()) * STATUS_BYTES);
        self.status(response_id).encode(&mut status).unwrap();
        running.iter().for_each(|task| task.id.put_running(&mut status));
        self.ended.iter().for_each(|id| id.put_succeeded(&mut status));
        status
    }

    async fn rest_until(&self, due: Instant) {
        if self.stage.shape.grants_per_beat.is_none() {
            return sleep_until(due.into()).await;
        }
        let woken = self.stage.ledger.lock().rest(self.number, due);
        if timeout_at(due.into(), woken).await.is_err() {
            self.stage.ledger.lock().rise(self.number, due);
        }
    }
}
