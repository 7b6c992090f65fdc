use std::sync::{Arc, Mutex};

use heddle_client::Client;
use heddle_client::proto::{
    ContainerExit, HeartbeatRequest, RegisterNodeRequest, RegisterNodeResponse,
};
use tokio::task::JoinHandle;

use super::gigabytes;

/// A node of 8 GB that reports `label`.
pub(crate) fn node_spec(host: &str, label: &str) -> RegisterNodeRequest {
    let (node, label) = (format!("{host}:8041"), label.into());
    RegisterNodeRequest { node, label, boot_id: 1, total: gigabytes(8), ..Default::default() }
}

/// A worker that speaks the real API and runs nothing, for where a test needs hundreds.
///
/// The program `false` fails at once. Any other runs until it is killed.
pub(crate) struct SimulatedNode {
    pub id: String,
    pub welcome: RegisterNodeResponse,
    programs: Arc<Mutex<Vec<String>>>,
    heart: JoinHandle<()>,
}

impl SimulatedNode {
    pub(crate) async fn join(api: Client, spec: RegisterNodeRequest) -> Self {
        let welcome = api.register_node(spec.clone()).await.unwrap();
        let (id, programs) = (spec.node.clone(), Arc::<Mutex<_>>::default());
        Self { id, welcome, heart: tokio::spawn(beat(api, spec, programs.clone())), programs }
    }

    /// The program of each container that it has been told to start.
    pub(crate) fn programs(&self) -> Vec<String> {
        assert!(!self.heart.is_finished(), "a heartbeat of {} was refused", self.id);
        self.programs.lock().unwrap().clone()
    }
}

impl Drop for SimulatedNode {
    fn drop(&mut self) {
        self.heart.abort();
    }
}

async fn beat(api: Client, spec: RegisterNodeRequest, programs: Arc<Mutex<Vec<String>>>) {
    let RegisterNodeRequest { node, boot_id, label, .. } = spec;
    let mut beat = HeartbeatRequest { node, boot_id, label, wait_ms: 5_000, ..Default::default() };
    loop {
        let orders = api.heartbeat(beat.clone()).await.unwrap();
        beat.exited.clear();
        beat.running.retain(|id| !orders.kill.contains(id));
        for order in orders.start {
            let (id, program) = (order.container.unwrap().id, order.spec.unwrap().argv.remove(0));
            match program.as_str() {
                "false" => beat.exited.push(ContainerExit { id, status: 1, ..Default::default() }),
                _ => beat.running.push(id),
            }
            programs.lock().unwrap().push(program);
        }
    }
}
