//! Calls that reach the leader long after their senders have gone on, as through a frozen follower.

use futures::poll;
use heddle_ipc::{Client, ClientError};
use prost::Message;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// A NodeManager's process, whose calls all carry one id.
struct Process(Client);

impl Process {
    async fn start(site: &Site) -> Self {
        Self(site.connect(site.leader().await, TRACKER, user("yarn")).await.unwrap())
    }

    async fn register(&self, manager: &mut Manager) {
        let reply = self.0.call("registerNodeManager", &manager.registration).await.unwrap();
        assert_eq!(manager.take_welcome(reply).node_action(), pb::NodeActionProto::Normal);
    }

    async fn unregister(&self, manager: &Manager) {
        self.0.call("unRegisterNodeManager", &farewell(manager)).await.unwrap()
    }

    /// Makes a call that waits in a socket's buffer, and reaches a follower when the result is awaited.
    async fn call_late<Q: Message>(
        &self,
        site: &Site,
        method: &'static str,
        request: Q,
    ) -> impl Future<Output = Result<(), ClientError>> + use<Q> {
        let frozen = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = frozen.local_addr().unwrap().to_string();
        let client = self.0.connect_beside(&address, user("yarn")).await.unwrap();
        let mut call = Box::pin(async move { client.call(method, &request).await });
        assert!(poll!(&mut call).is_pending());
        let follower = site.rpc_address((site.leader().await + 1) % 3, TRACKER);
        async move {
            let (mut caller, _) = frozen.accept().await.unwrap();
            let mut follower = TcpStream::connect(follower).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut caller, &mut follower).await });
            call.await
        }
    }
}

fn farewell(manager: &Manager) -> pb::UnRegisterNodeManagerRequestProto {
    pb::UnRegisterNodeManagerRequestProto { node_id: manager.registration.node_id.clone() }
}

async fn run_a_task(site: &Site, manager: &mut Manager) -> Master {
    let mut master = Master::start(site).await;
    manager.run(&master.get(site, &[ask("*", 1)]).await.container_token);
    manager.beat(site).await;
    master
}

async fn assert_it_runs_on(site: &Site, manager: &mut Manager, master: &mut Master) {
    for _ in 0..2 {
        let reply = manager.beat(site).await;
        assert_eq!(reply.node_action(), pb::NodeActionProto::Normal);
        assert_eq!(reply.containers_to_cleanup, []);
    }
    assert_eq!(master.allocate(site, &[]).await.completed_container_statuses, []);
}

#[tokio::test]
async fn a_late_registration_neither_ends_containers_nor_undoes_a_restart_or_a_shutdown() {
    let site = Site::start("").await;
    let (mut manager, first) = (Manager::new().await, Process::start(&site).await);
    first.register(&mut manager).await;
    // Of the copies that go out together, the one that is answered may have the lowest number.
    let copy = || first.call_late(&site, "registerNodeManager", manager.registration.clone());
    let copies = [copy().await, copy().await, copy().await];
    let [while_it_runs, after_a_restart, after_a_shutdown] = copies;

    let mut master = run_a_task(&site, &mut manager).await;
    while_it_runs.await.unwrap();
    assert_it_runs_on(&site, &mut manager, &mut master).await;

    let second = Process::start(&site).await;
    manager.registration.resource = size(4096);
    second.register(&mut manager).await;
    after_a_restart.await.unwrap();
    assert_it_runs_on(&site, &mut manager, &mut master).await;
    assert_eq!(site.nodes().await[0].capability.as_ref().unwrap().memory(), 4096);

    second.unregister(&manager).await;
    thrown(after_a_shutdown.await, "YarnException", "has unregistered");
    assert_eq!(site.nodes().await[0].node_state(), pb::NodeStateProto::NsShutdown);
}

#[tokio::test]
async fn a_late_unregistration_leaves_the_next_registration_alone() {
    let site = Site::start("").await;
    let (mut manager, first) = (Manager::new().await, Process::start(&site).await);
    first.register(&mut manager).await;
    let copy = || first.call_late(&site, "unRegisterNodeManager", farewell(&manager));
    let [in_the_same_process, in_the_next] = [copy().await, copy().await];
    first.unregister(&manager).await;

    first.register(&mut manager).await;
    let mut master = run_a_task(&site, &mut manager).await;
    in_the_same_process.await.unwrap();
    assert_it_runs_on(&site, &mut manager, &mut master).await;

    let never_answered = first.call_late(&site, "unRegisterNodeManager", farewell(&manager)).await;
    Process::start(&site).await.register(&mut manager).await;
    in_the_next.await.unwrap();
    never_answered.await.unwrap();
    assert_it_runs_on(&site, &mut manager, &mut master).await;
}

#[tokio::test]
async fn a_late_heartbeat_neither_loses_a_container_nor_makes_its_node_unhealthy() {
    let mut site = Site::start("").await;
    let mut manager = Manager::join(&site).await;
    let very_first = manager.heartbeat();
    manager.beat(&site).await;
    let (empty, mut unhealthy) = (manager.heartbeat(), manager.heartbeat());
    unhealthy.node_status.as_mut().unwrap().node_health_status =
        Some(pb::NodeHealthStatusProto { is_node_healthy: Some(false), ..Default::default() });

    let mut master = run_a_task(&site, &mut manager).await;
    site.fail_over().await;
    for late in [very_first, empty, unhealthy] {
        let () = site.call((TRACKER, user("yarn")), "nodeHeartbeat", &late).await.unwrap();
    }
    assert_it_runs_on(&site, &mut manager, &mut master).await;

    manager.containers.clear();
    manager.beat(&site).await;
    let exits = master.allocate(&site, &[]).await.completed_container_statuses;
    assert_eq!(Vec::from_iter(exits.iter().map(|exit| exit.exit_status())), [-100]);
}

#[tokio::test]
async fn an_ams_late_registration_or_ask_changes_nothing_even_if_it_may_register_again() {
    let site = Site::start("").await;
    let _manager = Manager::join(&site).await;
    let mut context = unmanaged();
    context.keep_containers_across_application_attempts = Some(true);
    let app = site.submit(context).await.unwrap();
    let token = credential(site.report(app).await.am_rm_token.unwrap());
    let mut master = Master { app, token: token.clone(), response_id: 0 };
    master.register(&site, "").await.unwrap();
    master.get(&site, &[ask("*", 1)]).await;
    let earlier = Master { app, token, response_id: master.response_id };
    master.get(&site, &[ask("*", 1)]).await;

    let late = pb::RegisterApplicationMasterRequestProto::default();
    let () = master.call(&site, "registerApplicationMaster", &late).await.unwrap();
    let late = earlier.allocate_unheard(&site, &[ask("*", 1)]).await;
    thrown(late, "InvalidApplicationMasterRequestException", "response id");

    master.get(&site, &[ask("*", 1)]).await;
    let report = site.report(app).await;
    assert_eq!(report.host(), "am");
    assert_eq!(report.app_resource_usage.unwrap().num_used_containers(), 3);
}
