//! The routes of the REST API, and the pages of the console.

use serde_json::{Value, json};

use super::Target;
use super::table::*;
use crate::support::Http;

pub(super) async fn try_everything(
    table: &mut Table,
    caller: Caller,
    http: &Http,
    target: &Target,
) {
    let send = async |method: &str, path: &str, body: &str| {
        let base = if path.starts_with('/') { "" } else { "/ws/v1/cluster/" };
        match http.send(method, &format!("{base}{path}"), body).await {
            (200 | 202, body) => Some(body),
            (401 | 403, _) => None,
            other => panic!("{method} {path} as {caller:?}: {other:?}"),
        }
    };
    let (app, attempt, label) = (&target.app, target.attempt(), target.fresh_label());

    // The application's diagnostics and usage are left out of an answer that is otherwise given.
    for (rows, path, report) in [
        (&[DETAILS][..], format!("apps/{app}"), "/app"),
        (&[LIST, DETAILS], "apps?limit=1".into(), "/apps/app/0"),
    ] {
        let answer = send("GET", &path, "").await.map(|body| serde_json::from_str(&body).unwrap());
        let report = answer.as_ref().map(|it: &Value| it.pointer(report).unwrap());
        let has_diagnostics = report.is_some_and(|it| it["diagnostics"] != "");
        table.check(caller, rows, &format!("the diagnostics in {path}"), has_diagnostics);
        let has_usage = report.is_some_and(|it| it.get("memorySeconds").is_some());
        table.check(caller, rows, &format!("the usage in {path}"), has_usage);
    }

    let reads = [
        (
            READ_CLUSTER,
            "info metrics scheduler nodes get-node-labels get-node-to-labels label-mappings",
        ),
        (
            READ_CLUSTER,
            "userinfo get-rm-node-labels /jmx /cluster /cluster/nodes /cluster/scheduler",
        ),
        (READ_CONFIGURATION, "scheduler-conf scheduler-conf/version /conf /logLevel"),
        (READ_CONFIGURATION, "/cluster/configuration"),
        (ADMINISTER, "/logLevel?log=heddle_ipc&level=info"),
        (LIST, "apps appstatistics scheduler/activities /cluster/apps"),
        (SUMMARY, "apps/APP/timeouts apps/APP/timeouts/LIFETIME"),
        (SUMMARY, "apps/APP apps/APP/state apps/APP/queue apps/APP/priority"),
        (DETAILS, "apps/APP/appattempts apps/APP/appattempts/ATTEMPT /cluster/app/APP"),
        (DETAILS, "apps/APP/appattempts/ATTEMPT/containers scheduler/app-activities/APP"),
    ];
    for (row, paths) in reads {
        for path in paths.split(' ') {
            let answer =
                send("GET", &path.replace("APP", app).replace("ATTEMPT", &attempt), "").await;
            table.check(caller, &[row], &format!("GET {path}"), answer.is_some());
        }
    }

    // A caller who may read logs learns that there is no such container.
    let container = format!("{}_01_000001", app.replace("application", "container"));
    let (status, _) = http.send("GET", &format!("/cluster/app/{app}/logs/{container}"), "").await;
    assert!([401, 403, 404].contains(&status), "a log as {caller:?}: {status}");
    table.check(caller, &[READ_LOGS], "a container's logs", status == 404);

    let id = match send("POST", "apps/new-application", "{}").await {
        Some(drawn) => serde_json::from_str::<Value>(&drawn).unwrap()["application-id"].take(),
        None => json!(target.unused),
    };
    let submission = json!({"application-id": id, "unmanaged-AM": true});
    let timeout = json!({"type": "LIFETIME", "expiryTime": "2099-01-01T00:00:00.000+0000"});
    let writes = [
        (ADMINISTER, "PUT", "scheduler-conf".into(), json!({})),
        (ADMINISTER, "POST", "scheduler-conf/validate".into(), json!({})),
        (CHANGE, "PUT", format!("apps/{app}/timeout"), json!({"timeout": timeout})),
        (ADMINISTER, "POST", "add-node-labels".into(), json!({"nodeLabelInfo": [{"name": label}]})),
        (ADMINISTER, "POST", "replace-node-to-labels".into(), json!({"nodeToLabels": []})),
        (ADMINISTER, "POST", format!("remove-node-labels?labels={label}"), json!({})),
        (SUBMIT, "POST", "apps/new-application".into(), json!({})),
        (SUBMIT, "POST", "apps".into(), submission),
        (CHANGE, "PUT", format!("apps/{app}/queue"), json!({"queue": "default"})),
        (CHANGE, "PUT", format!("apps/{app}/priority"), json!({"priority": 0})),
        (CHANGE, "PUT", format!("apps/{app}/state"), json!({"state": "KILLED"})),
    ];
    for (row, method, path, body) in writes {
        let answer = send(method, &path, &body.to_string()).await;
        table.check(caller, &[row], &format!("{method} {path}"), answer.is_some());
    }
}
