//! The calls of Hadoop's client, admin and scheduler ports.

use heddle_ipc::ClientError;

use super::table::*;
use crate::support::*;

fn passed<T>(result: Result<T, ClientError>) -> bool {
    const REFUSALS: [&str; 3] = [" may not ", "is not in yarn.admin.acl", "TOKEN"];
    match result {
        Ok(_) => true,
        Err(ClientError::Remote(it)) if REFUSALS.iter().any(|sign| it.message.contains(sign)) => {
            false
        }
        Err(error) => panic!("{error}"),
    }
}

pub(super) async fn try_everything(table: &mut Table, caller: Caller, site: &Site, app: AppId) {
    macro_rules! call {
        ($row:expr, $protocol:expr, $method:expr, $request:expr) => {{
            let answer = site.call::<()>(($protocol, user(caller.name)), $method, &$request).await;
            table.check(caller, &[$row], $method, passed(answer));
        }};
    }
    let (application_id, id) = (app, app.unwrap());
    let application_attempt_id =
        Some(pb::ApplicationAttemptIdProto { application_id, attempt_id: Some(1) });

    for method in [
        "getClusterMetrics",
        "getClusterNodes",
        "getClusterNodeLabels",
        "getNodeToLabels",
        "getLabelsToNodes",
        "getResourceTypeInfo",
        "getClusterNodeAttributes",
        "getNodesToAttributes",
        "getAttributesToNodes",
        "getQueueInfo",
        "getQueueUserAcls",
    ] {
        call!(READ_CLUSTER, CLIENT, method, ());
    }
    for method in [
        "addToClusterNodeLabels",
        "removeFromClusterNodeLabels",
        "replaceLabelsOnNodes",
        "refreshNodes",
        "refreshSuperUserGroupsConfiguration",
        "refreshUserToGroupsMappings",
        "refreshAdminAcls",
        "checkForDecommissioningNodes",
        "updateNodeResource",
        "refreshNodesResources",
        "mapAttributesToNodes",
    ] {
        call!(ADMINISTER, ADMIN, method, ());
    }
    call!(RUN_ATTEMPT, MASTER, "allocate", ());

    call!(SUBMIT, CLIENT, "getNewApplication", ());
    table.check(
        caller,
        &[SUBMIT],
        "submit",
        passed(site.submit_as(caller.name, unmanaged()).await),
    );
    call!(LIST, CLIENT, "getApplications", ());
    call!(
        SUMMARY,
        CLIENT,
        "getApplicationReport",
        pb::GetApplicationReportRequestProto { application_id }
    );
    let report = site.report_for(caller.name, app).await.unwrap();
    table.check(caller, &[DETAILS], "a report's diagnostics", report.diagnostics() != "N/A");
    let listed = site.call((CLIENT, user(caller.name)), "getApplications", &()).await;
    let pb::GetApplicationsResponseProto { applications } = listed.unwrap();
    let has_usage =
        applications.iter().any(|it| it.application_id == app && it.app_resource_usage.is_some());
    table.check(caller, &[LIST, DETAILS], "a listing's usage", has_usage);
    call!(
        DETAILS,
        CLIENT,
        "getApplicationAttempts",
        pb::GetApplicationAttemptsRequestProto { application_id }
    );
    let request = pb::GetApplicationAttemptReportRequestProto { application_attempt_id };
    call!(DETAILS, CLIENT, "getApplicationAttemptReport", request);
    call!(
        DETAILS,
        CLIENT,
        "getContainers",
        pb::GetContainersRequestProto { application_attempt_id }
    );

    let request = pb::MoveApplicationAcrossQueuesRequestProto {
        application_id: id,
        target_queue: "default".into(),
    };
    call!(CHANGE, CLIENT, "moveApplicationAcrossQueues", request);
    let request =
        pb::UpdateApplicationPriorityRequestProto { application_id: id, ..Default::default() };
    call!(CHANGE, CLIENT, "updateApplicationPriority", request);
    let timeout = pb::ApplicationUpdateTimeoutMapProto {
        application_timeout_type: Some(pb::ApplicationTimeoutTypeProto::AppTimeoutLifetime.into()),
        expire_time: Some("2200-01-01T00:00:00.000+0000".into()),
    };
    let request = pb::UpdateApplicationTimeoutsRequestProto {
        application_id: id,
        application_timeouts: vec![timeout],
    };
    call!(CHANGE, CLIENT, "updateApplicationTimeouts", request);
    table.check(caller, &[CHANGE], "kill", passed(site.kill_as(caller.name, app).await));

    // The last, since it puts the files' settings back in force.
    call!(ADMINISTER, ADMIN, "refreshQueues", ());
}
