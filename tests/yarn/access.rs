use heddle_ipc::Login;
use prost::Message;

use crate::support::*;

#[tokio::test]
async fn the_scheduler_takes_only_tokens_that_the_cluster_signed() {
    let site = Site::start("").await;
    let (honest, other) = (Master::submit(&site).await, Master::submit(&site).await);
    let with = |identifier| {
        let token = heddle_ipc::Token { identifier, ..honest.token.clone() };
        Master { app: None, token, response_id: 0 }
    };
    assert!(matches!(
        with(other.token.identifier.clone()).register(&site, "").await,
        Err(heddle_ipc::ClientError::Remote(_))
    ));
    let mut claims = pb::AmrmTokenIdentifierProto::decode(&*honest.token.identifier).unwrap();
    claims.key_id = Some(claims.key_id().wrapping_add(7));
    thrown(
        with(claims.encode_to_vec().into()).register(&site, "").await,
        "$InvalidToken",
        "foreign",
    );
    let plain = site.call::<()>((MASTER, Login::User(OWNER.into())), "allocate", &()).await;
    thrown(plain, "AccessControlException", "TOKEN");

    for app in [honest.app, other.app] {
        assert_eq!(
            site.report(app).await.yarn_application_state(),
            pb::YarnApplicationStateProto::Accepted
        );
    }
    honest.register(&site, "").await.unwrap();
}

#[tokio::test]
async fn acls_decide_who_sees_kills_and_administers() {
    let site = Site::prepare("yarn.acl.enable=true\nyarn.admin.acl=admin");
    site.write_queues("root.acl_administer_queue= ");
    let site = site.launch().await;
    let grant = |access: pb::ApplicationAccessTypeProto, name: &str| {
        let entry =
            pb::ApplicationAclMapProto { access_type: Some(access.into()), acl: Some(name.into()) };
        entry.encode_to_vec().into()
    };
    let mut context = unmanaged();
    context.am_container_spec.get_or_insert_default().application_ac_ls = vec![
        grant(pb::ApplicationAccessTypeProto::AppaccessViewApp, "viewer"),
        grant(pb::ApplicationAccessTypeProto::AppaccessModifyApp, "modifier"),
    ];
    let app = site.submit(context).await.unwrap();

    for (name, sees) in [(OWNER, true), ("viewer", true), ("admin", true), ("stranger", false)] {
        let report = site.report_for(name, app).await.unwrap();
        assert_eq!(report.tracking_url() != "N/A", sees, "{name}");
        assert_eq!(report.am_rm_token.is_some(), name == OWNER, "{name}");
    }
    thrown(site.kill_as("viewer", app).await, "YarnException", "may not kill");
    site.kill_as("modifier", app).await.unwrap();

    for (protocol, method) in
        [(ADMIN, "refreshQueues"), (ADMIN, "addToClusterNodeLabels"), (HA, "transitionToStandby")]
    {
        let refused = site.call::<()>((protocol, user(OWNER)), method, &()).await;
        thrown(refused, "YarnException", "not in yarn.admin.acl");
    }
    site.admin("refreshQueues", &()).await.unwrap();
}
