use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use heddle_client::Client;
use heddle_client::proto::{MapNodesRequest, Mapping};
use heddle_harness::PATIENCE;
use tokio::task::JoinHandle;

use super::Rig;

/// A stream of writes, none of which replaces another.
pub(crate) struct Writes {
    acknowledged: Arc<Mutex<Vec<String>>>,
    writer: JoinHandle<()>,
}

impl Writes {
    pub(crate) fn start(rig: &Rig) -> Self {
        let acknowledged = Arc::default();
        let writer = tokio::spawn(write(rig.api.clone(), Arc::clone(&acknowledged)));
        Self { acknowledged, writer }
    }

    pub(crate) fn acknowledged(&self) -> usize {
        assert!(!self.writer.is_finished(), "a write was refused");
        self.acknowledged.lock().unwrap().len()
    }

    pub(crate) async fn assert_all_on(&self, rig: &Rig, replicas: &[usize]) {
        let acknowledged = self.acknowledged.lock().unwrap().clone();
        for &replica in replicas {
            let client = rig.replicas[replica].client().with_patience(PATIENCE);
            let held = client.list_mappings(Default::default()).await.unwrap().mappings;
            let held: BTreeSet<_> = held.into_iter().map(|mapping| mapping.target).collect();
            assert_eq!(acknowledged.iter().find(|host| !held.contains(*host)), None);
        }
    }
}

impl Drop for Writes {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

async fn write(api: Client, acknowledged: Arc<Mutex<Vec<String>>>) {
    for host in (0..).map(|number: u32| format!("written-{number}")) {
        let mappings = vec![Mapping { target: host.clone(), label: Some(String::new()) }];
        api.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
        acknowledged.lock().unwrap().push(host);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
