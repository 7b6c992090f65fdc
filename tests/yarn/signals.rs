//! `yarn container -signal` and `yarn applicationattempt -fail`.

use crate::support::*;

fn dump(container: &pb::ContainerProto) -> pb::SignalContainerRequestProto {
    let command = pb::SignalContainerCommandProto::OutputThreadDump.into();
    pb::SignalContainerRequestProto { container_id: container.id.unwrap(), command }
}

#[tokio::test]
async fn a_signal_is_heard_once_though_a_reply_and_the_leader_are_lost() {
    let mut site = Site::start("").await;
    let mut manager = Manager::join(&site).await;
    let container = Master::start(&site).await.get(&site, &[ask("*", 1)]).await;
    manager.run(&container.container_token);
    let (owner, first) = ((CLIENT, user(OWNER)), dump(&container));
    let () = site.call(owner.clone(), "signalToContainer", &first).await.unwrap();
    assert_eq!(manager.beat_unheard(&site).await.containers_to_signal, [first]);

    site.fail_over().await;
    assert_eq!(manager.beat(&site).await.containers_to_signal, [first]);
    let command = pb::SignalContainerCommandProto::ForcefulShutdown.into();
    let second = pb::SignalContainerRequestProto { command, ..first };
    let () = site.call(owner, "signalToContainer", &second).await.unwrap();
    assert_eq!(manager.beat(&site).await.containers_to_signal, [second]);
    assert_eq!(manager.beat(&site).await.containers_to_signal, []);
}

#[tokio::test]
async fn only_those_who_may_change_an_application_signal_it_or_fail_it() {
    let site = Site::start("yarn.acl.enable=true\nyarn.admin.acl=admin").await;
    site.write_queues("root.acl_administer_queue=admin");
    site.admin("refreshQueues", &()).await.unwrap();
    let mut manager = Manager::join(&site).await;
    let mut master = Master::start(&site).await;
    let container = master.get(&site, &[ask("*", 1)]).await;
    let application_attempt_id = container.id.unwrap().app_attempt_id;
    let fail = pb::FailApplicationAttemptRequestProto { application_attempt_id };

    let eve = || (CLIENT, user("eve"));
    let signalled = site.call::<()>(eve(), "signalToContainer", &dump(&container)).await;
    thrown(signalled, "YarnException", "may not signal");
    thrown(
        site.call::<()>(eve(), "failApplicationAttempt", &fail).await,
        "YarnException",
        "may not fail",
    );
    assert_eq!(manager.beat(&site).await.containers_to_signal, []);

    let () = site.call((CLIENT, user("admin")), "failApplicationAttempt", &fail).await.unwrap();
    let report = site.report(master.app).await;
    assert_eq!(report.yarn_application_state(), pb::YarnApplicationStateProto::Failed);
    assert!(report.diagnostics().contains("failed by user admin"), "{report:?}");
}
