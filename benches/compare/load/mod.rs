//! NodeManagers and AMs over Hadoop IPC. Nothing here knows which system it is calling.

mod application;
mod backlog;
mod ledger;
mod link;
mod master;
mod node;
mod probe;
mod watchers;
mod wire;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use heddle_yarn_proto::{
    AddToClusterNodeLabelsRequestProto, ApplicationIdProto, NodeLabelProto, ResourceProto,
};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::ledger::Ledger;
pub(crate) use self::ledger::{Counts, host};
use self::link::Link;
use self::master::Master;
pub(crate) use self::probe::{HadoopProbe, NativeProbe, Probe};
pub(crate) use self::watchers::Watchers;
use crate::shape::Shape;
use crate::systems::Addresses;

const ADMIN: &str = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB";
/// How often an AM polls while its wait is being timed.
const EAGER_POLL: Duration = Duration::from_millis(10);
/// Stock can need minutes to catch up with a large cluster.
const PATIENCE: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_millis(20);
const SUBMISSIONS_AT_ONCE: usize = 16;
const REGISTRATIONS_AT_ONCE: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Demand {
    None,
    /// Each AM asks for so many containers, and again as soon as it has them all.
    Endless {
        ask: u32,
        poll: Duration,
    },
    /// The AMs ask for a fixed number of containers, whatever the answers. Each one's wait is recorded.
    Paced {
        per_second: f64,
    },
}

struct Stage {
    shape: Shape,
    addresses: Addresses,
    ledger: Mutex<Ledger>,
    registrations: Semaphore,
}

/// Dropping a load stops every node and AM.
pub(crate) struct Load {
    stage: Arc<Stage>,
    /// By their numbers.
    applications: Vec<ApplicationIdProto>,
    actors: JoinSet<()>,
    runtime: Option<Runtime>,
}

impl Load {
    /// Adds the labels, every node and every application, and asks for nothing yet.
    pub(crate) async fn start(shape: Shape, addresses: &Addresses) -> Self {
        let mut load = Self::with_labels(shape, addresses).await;
        load.add_nodes(0..shape.nodes).await;
        load.add_applications().await;
        load
    }

    pub(crate) async fn with_labels(shape: Shape, addresses: &Addresses) -> Self {
        let label = |name| NodeLabelProto { name: Some(name), is_exclusive: Some(true) };
        let request = AddToClusterNodeLabelsRequestProto {
            deprecated_node_labels: shape.labels().collect(),
            node_labels: shape.labels().map(label).collect(),
        };
        let admin = Link::new(&addresses.admin, ADMIN, addresses.logins.administrator());
        let () = admin.insist("addToClusterNodeLabels", &request).await;

        // The rest of the machine is for the system under test.
        let threads = std::thread::available_parallelism().unwrap().get().div_ceil(4);
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let (ledger, registrations) =
            (Ledger::new(shape).into(), Semaphore::new(REGISTRATIONS_AT_ONCE));
        let stage = Arc::new(Stage { shape, addresses: addresses.clone(), ledger, registrations });
        Self {
            stage,
            applications: Vec::new(),
            actors: JoinSet::new(),
            runtime: Some(runtime.unwrap()),
        }
    }

    /// Registers up to 10,000 nodes at once, and returns when each has had a heartbeat answered.
    pub(crate) async fn add_nodes(&mut self, numbers: Range<u32>) {
        for neighbours in Vec::from_iter(numbers).chunks(self.shape().nodes_per_connection as usize)
        {
            let link = node::link(&self.stage);
            for &number in neighbours {
                let caller = self.stage.ledger.lock().add_caller();
                self.spawn(node::run(self.stage.clone(), number, caller, link.clone()));
            }
        }
        self.until_all_are_served().await;
    }

    pub(crate) async fn add_applications(&mut self) {
        let numbers = stream::iter(0..self.stage.shape.applications);
        let masters = numbers.map(|n| Master::submit(&self.stage, n)).buffered(SUBMISSIONS_AT_ONCE);
        for master in masters.collect::<Vec<_>>().await {
            let caller = self.stage.ledger.lock().add_caller();
            self.applications.push(master.id);
            self.spawn(application::run(self.stage.clone(), master, caller));
        }
        self.until_all_are_served().await;
    }

    fn spawn(&mut self, actor: impl Future<Output = ()> + Send + 'static) {
        self.actors.spawn_on(actor, self.runtime.as_ref().unwrap().handle());
    }

    pub(crate) fn shape(&self) -> Shape {
        self.stage.shape
    }

    pub(crate) fn set_demand(&self, demand: Demand) {
        self.stage.ledger.lock().demand = demand;
    }

    /// Whether the cluster has filled within `patience`. The demand stays on.
    pub(crate) async fn fill(&mut self, demand: Demand, patience: Duration) -> bool {
        self.set_demand(demand);
        self.until(patience, Ledger::is_full).await
    }

    /// Returns once every node and AM has had an answer to a call made from now on.
    pub(crate) async fn until_all_are_served(&mut self) {
        let now = Some(Instant::now());
        let all_served = |ledger: &Ledger| ledger.served.iter().all(|at| *at >= now);
        assert!(self.until(PATIENCE, all_served).await, "some nodes or AMs get no answer");
    }

    pub(crate) async fn until_nothing_is_awaited(&mut self) {
        assert!(
            self.until(PATIENCE, |ledger| ledger.awaited == 0).await,
            "some asks are never met"
        );
    }

    async fn until(&mut self, patience: Duration, holds: impl Fn(&Ledger) -> bool) -> bool {
        let began = Instant::now();
        while !holds(&self.stage.ledger.lock()) {
            self.check_actors();
            if began.elapsed() > patience {
                return false;
            }
            sleep(LOOK_EVERY).await;
        }
        true
    }

    pub(crate) fn counts(&mut self) -> Counts {
        self.check_actors();
        self.stage.ledger.lock().counts
    }

    /// The waits that have been recorded since the last call.
    pub(crate) fn take_waits(&self) -> Vec<Duration> {
        std::mem::take(&mut self.stage.ledger.lock().waits)
    }

    fn check_actors(&mut self) {
        if let Some(end) = self.actors.try_join_next() {
            panic!("a node or AM has stopped: {end:?}");
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn resource(memory_mb: u64) -> Option<ResourceProto> {
    let virtual_cores = Some(memory_mb.div_ceil(2048) as i32);
    Some(ResourceProto { memory: Some(memory_mb as i64), virtual_cores, ..Default::default() })
}
