//! One more AM, which shows from outside whether the scheduler is at work.
//!
//! It runs on its caller's thread, so it never queues behind the rest of the driver.

use std::time::Instant;

use heddle_client::{Client, proto};
use tokio::time::sleep_until;

use super::master::Master;
use super::{EAGER_POLL, Load, PATIENCE};
use crate::shape::TASK_MB;

pub(crate) trait Probe {
    /// Asks for one container, and returns once it has it. So it was placed after this began.
    async fn grant(&mut self);
}

/// A stock AM.
pub(crate) struct HadoopProbe(Master);

impl HadoopProbe {
    pub(crate) async fn start(load: &Load) -> Self {
        let mut probe = Self(Master::submit(&load.stage, 0).await);
        probe.grant().await;
        probe
    }
}

impl Probe for HadoopProbe {
    async fn grant(&mut self) {
        let asked = Instant::now();
        self.0.ask(1);
        loop {
            let began = Instant::now();
            if let Some(reply) = self.0.poll().await {
                self.0.releases.extend(reply.grants().map(|grant| grant.id.decoded()));
            }
            if self.0.awaited == 0 {
                return;
            }
            assert!(asked.elapsed() < PATIENCE, "the probe was granted nothing");
            sleep_until((began + EAGER_POLL).into()).await;
        }
    }
}

/// An AM on Heddle's own client, which waits on its call.
pub(crate) struct NativeProbe {
    client: Client,
    attempt_id: String,
    response_id: u32,
    releases: Vec<String>,
}

impl NativeProbe {
    pub(crate) async fn start(load: &Load, client: Client) -> Self {
        let (id, client) =
            (Master::submit(&load.stage, 0).await.id, client.with_patience(PATIENCE));
        let attempt_id = format!("appattempt_{}_{:04}_000001", id.cluster_timestamp(), id.id());
        let registration =
            proto::RegisterMasterRequest { attempt_id: attempt_id.clone(), ..Default::default() };
        let response_id = client.register_master(registration).await.unwrap().response_id;
        let mut probe = Self { client, attempt_id, response_id, releases: Vec::new() };
        probe.grant().await;
        probe
    }
}

impl Probe for NativeProbe {
    async fn grant(&mut self) {
        let size = proto::Resources { memory_mb: TASK_MB[0], vcores: 1, ..Default::default() };
        let mut asks = vec![proto::Ask { count: 1, size: Some(size), ..Default::default() }];
        let asked = Instant::now();
        loop {
            let call = proto::AllocateRequest {
                attempt_id: self.attempt_id.clone(),
                response_id: self.response_id,
                asks: std::mem::take(&mut asks),
                releases: std::mem::take(&mut self.releases),
                wait_ms: 1_000,
                ..Default::default()
            };
            let news = self.client.allocate(call).await.unwrap();
            self.response_id = news.response_id;
            self.releases.extend(news.granted.into_iter().map(|container| container.id));
            if !self.releases.is_empty() {
                return;
            }
            assert!(asked.elapsed() < PATIENCE, "the probe was granted nothing");
        }
    }
}
