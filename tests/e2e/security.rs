//! A cluster with TLS, and what each identity may do in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use heddle_client::proto::{
    AllocateRequest, FinalStatus, FinishMasterRequest, GetApplicationRequest, HeartbeatRequest,
    KillRequest, LogStream, ReadLogRequest, RegisterMasterRequest, SubmitRequest,
    UnregisterNodeRequest,
};
use heddle_client::{Client, Credentials, Error};
use heddle_harness::{Setup, eventually};
use tonic::Code;

use crate::support::{
    Cli, HELD_TASK, Job, Master, ONE_QUEUE, Rig, assert_mentions, column, hosted, launch,
    node_spec, scratch, setup,
};

pub(crate) const AS_ROOT: &str = "--identity tls/admin-root.pem";

/// The command line is the user ann's.
pub(crate) async fn secure() -> Rig {
    let rig = Rig::with(Setup { tls: true, ..setup("", ONE_QUEUE) }).await;
    for holder in ["user ann", "user bob", "agent n1"] {
        rig.cli.ok(&format!("certs issue {holder}")).await;
    }
    rig
}

/// A client with no certificate.
pub(crate) fn anonymous(rig: &Rig) -> Client {
    let authority =
        Credentials::anonymous(fs::read_to_string(rig.dir().join("tls/ca.pem")).unwrap());
    Client::with_credentials(rig.replicas.iter().map(|it| &it.grpc), Some(&authority)).unwrap()
}

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(outcome: Result<T, Error>) {
    assert_eq!(outcome.unwrap_err().code(), Some(Code::PermissionDenied));
}

#[tokio::test]
async fn an_application_id_is_its_drawers_through_any_replica() {
    let rig = secure().await;
    let [ann, bob] = ["user-ann", "user-bob"].map(|holder| rig.client_as(holder));
    let application_id = ann.new_application(Default::default()).await.unwrap().application_id;
    let submission = SubmitRequest { application_id, ..Default::default() };
    for replica in &rig.replicas {
        let credentials = rig.credentials("user-bob");
        let bob = Client::with_credentials([&replica.grpc], credentials.as_ref()).unwrap();
        assert_denied(bob.submit(submission.clone()).await);
    }
    ann.submit(submission.clone()).await.unwrap();
    assert_eq!(bob.submit(submission).await.unwrap_err().code(), Some(Code::FailedPrecondition));
}

#[tokio::test]
async fn a_job_runs_through_a_failover_and_a_new_am_and_only_its_owner_touches_it() {
    let mut rig = secure().await;
    let _agent = rig.agent("w", "").await;
    let script = format!("env >> \"$DIR/env\"; {HELD_TASK}");
    let mut job = Job::submit(&rig.cli, "-n 2", &script).await;
    job.started(2).await;
    assert!(!job.notes("env").iter().any(|line| line.starts_with("HEDDLE_TOKEN")));
    rig.kill_leader().await;

    let (id, as_bob) = (job.id.clone(), "--identity tls/user-bob.pem");
    for line in
        [format!("app kill {id}"), format!("app priority {id} 0"), format!("app move {id} default")]
    {
        assert_mentions(&rig.cli.refused(&format!("{line} {as_bob}")).await, &["user bob may not"]);
    }
    let logs = format!("app logs {id} --container 1");
    assert_mentions(
        &rig.cli.exits(1, &format!("{logs} {as_bob}")).await.stderr,
        &["for its owner"],
    );
    assert_eq!(
        rig.cli.ok(&format!("{logs} {AS_ROOT}")).await.is_empty(),
        rig.cli.ok(&logs).await.is_empty()
    );
    job.succeeds_running_each_once(2).await;

    // A second AM reads the journal of the first with its own token.
    let mut job = Job::submit(&rig.cli, "-n 1", HELD_TASK).await;
    job.started(1).await;
    let token = format!("{}_000001.", job.id.replace("application", "appattempt"));
    let is_am = |process: &procfs::process::Process| {
        let held =
            process.environ().unwrap_or_default().remove(std::ffi::OsStr::new("HEDDLE_TOKEN"));
        held.is_some_and(|held| held.to_string_lossy().starts_with(&token))
    };
    let am = procfs::process::all_processes().unwrap().flatten().find(is_am).unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(am.pid), nix::sys::signal::SIGKILL).unwrap();
    job.started(2).await;
    assert_mentions(&job.succeeds().await, &["a new AM has taken over"]);
}

#[tokio::test]
async fn only_an_administrator_changes_the_cluster_and_each_change_is_audited() {
    let rig = secure().await;
    let changes = [
        "label add A",
        "label map n1=A",
        "config set heddle.default-queue=default",
        "backup save file",
    ];
    for line in changes.iter().chain(&[
        "replica remove rm3",
        "leader transfer rm2",
        "node drain n1",
        "audit",
    ]) {
        assert_mentions(&rig.cli.refused(line).await, &["user ann may not administer"]);
    }
    for holder in ["agent-any", "replica-rm1"] {
        assert_denied(rig.client_as(holder).add_labels(Default::default()).await);
    }
    assert_eq!(rig.cli.json("label list").await["labels"], serde_json::json!([]));

    rig.cli.refused(&format!("label map n1=UNKNOWN {AS_ROOT}")).await;
    for line in changes {
        rig.cli.ok(&format!("{line} {AS_ROOT}")).await;
    }
    for replica in ["rm1", "rm2", "rm3"] {
        let records =
            &rig.cli.json(&format!("audit {AS_ROOT} --replica {replica}")).await["records"];
        let expected = [
            "added labels A",
            "mapped n1=A",
            "made configuration 2: heddle.default-queue changed",
            "saved a backup",
        ];
        assert_eq!(column(records, "what"), expected);
        assert_eq!(column(records, "by"), ["admin root"; 4]);
        assert!(column(records, "at_ms").iter().map(|at| at.as_u64().unwrap()).is_sorted());
    }
}

#[tokio::test]
async fn without_tls_the_trail_says_that_a_name_is_only_claimed() {
    let rig = Rig::start("", ONE_QUEUE).await;
    rig.cli.ok("label add A").await;
    assert_mentions(&rig.cli.ok("audit").await, &["ann (unverified, from 127.0.0.1)", " UTC"]);
}

#[tokio::test]
async fn a_user_is_who_the_certificate_says_and_drives_only_their_own_attempts() {
    let rig = secure().await;
    let (bob, anns) = (rig.client_as("user-bob"), Master::unmanaged(&rig).await);
    let application_id = bob.new_application(Default::default()).await.unwrap().application_id;
    let posing = SubmitRequest {
        application_id: application_id.clone(),
        user: "ann".into(),
        ..Default::default()
    };
    bob.submit(posing).await.unwrap();
    let bobs = rig.app(&application_id).await.application.unwrap();
    assert_eq!(bobs.user, "bob");

    bob.register_master(RegisterMasterRequest {
        attempt_id: bobs.attempt_id,
        ..Default::default()
    })
    .await
    .unwrap();
    assert_denied(bob.allocate(anns.next.clone()).await);
    assert_denied(bob.kill(KillRequest { application_id: anns.id, user: "ann".into() }).await);
}

#[tokio::test]
async fn an_am_acts_for_its_own_attempt_alone_and_its_token_is_in_no_log() {
    let rig = secure().await;
    let agent = rig.agent("w", "").await;
    let file = rig.dir().join("token");
    let argv = [
        "sh",
        "-c",
        r#"echo $HEDDLE_TOKEN > $0.new; mv $0.new $0; exec sleep 600"#,
        file.to_str().unwrap(),
    ];
    let master = heddle_client::proto::MasterSpec { launch: launch(&argv), ..hosted(None) };
    let own =
        Master::register(&rig, SubmitRequest { master: Some(master), ..Default::default() }).await;
    let other =
        Master::register(&rig, SubmitRequest { master: Some(hosted(None)), ..Default::default() })
            .await;
    let token = eventually("the token", async || fs::read_to_string(&file).ok()).await;
    let (token, signature) = (token.trim(), token.trim().rsplit_once('.').unwrap().1);
    let am = anonymous(&rig).with_token(token).unwrap();

    am.allocate(own.next.clone()).await.unwrap();
    let attempt_id = other.next.attempt_id.clone();
    assert_denied(am.allocate(other.next.clone()).await);
    assert_denied(
        am.register_master(RegisterMasterRequest {
            attempt_id: attempt_id.clone(),
            ..Default::default()
        })
        .await,
    );
    let status = FinalStatus::Failed.into();
    assert_denied(
        am.finish_master(FinishMasterRequest {
            attempt_id: attempt_id.clone(),
            status,
            ..Default::default()
        })
        .await,
    );
    assert_denied(
        am.get_application(GetApplicationRequest {
            application_id: other.id.clone(),
            stale: false,
            page_size: 0,
        })
        .await,
    );
    assert_denied(
        am.kill(KillRequest { application_id: other.id.clone(), user: "ann".into() }).await,
    );
    assert_denied(am.new_application(Default::default()).await);
    assert_denied(am.add_labels(Default::default()).await);
    assert_denied(am.register_node(node_spec("n1", "")).await);
    let container_id = rig.app(&other.id).await.containers.remove(0).id;
    let request =
        ReadLogRequest { container_id, stream: LogStream::Stdout.into(), ..Default::default() };
    let address = agent.id.replace("w:", "127.0.0.1:");
    assert_denied(am.read_log(&address, request.clone()).await);
    assert_denied(anonymous(&rig).read_log(&address, request).await);

    let forged = anonymous(&rig).with_token(&format!("{attempt_id}.{signature}")).unwrap();
    let call = AllocateRequest { attempt_id, ..Default::default() };
    assert_eq!(forged.allocate(call).await.unwrap_err().code(), Some(Code::Unauthenticated));

    let mut shown =
        rig.replicas.iter().map(|it| it.process.log()).collect::<String>() + &agent.process.log();
    shown += &rig.cli.ok(&format!("app show {} --json", own.id)).await;
    assert!(!shown.contains(signature) && !shown.contains("HEDDLE_TOKEN"));

    let own_report =
        GetApplicationRequest { application_id: own.id.clone(), stale: false, page_size: 0 };
    am.get_application(own_report.clone()).await.unwrap();
    rig.cli.ok(&format!("app kill {}", own.id)).await;
    assert_denied(am.get_application(own_report).await);
    assert_denied(am.list_nodes(Default::default()).await);
}

#[tokio::test]
async fn only_an_agent_runs_a_node_and_only_on_its_own_host() {
    let rig = secure().await;
    rig.client_as("agent-n1").register_node(node_spec("n1", "")).await.unwrap();
    rig.client_as("agent-any").register_node(node_spec("n2", "")).await.unwrap();
    for holder in ["agent-n1", "user-ann", "admin-root"] {
        let (client, node) = (rig.client_as(holder), "n2:8041".to_owned());
        assert_denied(client.register_node(node_spec("n3", "")).await);
        assert_denied(
            client
                .heartbeat(HeartbeatRequest {
                    node: node.clone(),
                    boot_id: 1,
                    ..Default::default()
                })
                .await,
        );
        assert_denied(client.unregister_node(UnregisterNodeRequest { node, boot_id: 1 }).await);
    }
    assert_denied(rig.client_as("agent-any").new_application(Default::default()).await);
    assert_eq!(column(&rig.cli.json("node list").await["nodes"], "state"), ["running"; 2]);
}

#[tokio::test]
async fn a_stranger_gets_in_neither_as_a_client_nor_as_a_replica() {
    let mut rig = secure().await;
    let refusal = anonymous(&rig).register_node(node_spec("n1", "")).await.unwrap_err();
    assert_eq!(refusal.code(), Some(Code::Unauthenticated));
    let plain =
        Client::only(&rig.replicas[0].grpc).unwrap().with_patience(Duration::from_millis(300));
    assert!(plain.get_status(Default::default()).await.unwrap_err().is_unavailable());

    // Certificates with the right names from another authority, trusting this cluster's.
    let elsewhere = scratch();
    rig.write_file(4);
    fs::copy(rig.file(), elsewhere.path().join("cluster.toml")).unwrap();
    Cli::new(elsewhere.path()).ok("certs init").await;
    let read =
        |dir: &std::path::Path, name: &str| fs::read_to_string(dir.join("tls").join(name)).unwrap();
    for name in ["admin-ann.pem", "replica-rm4.pem"] {
        let forged = read(elsewhere.path(), name)
            .replace(&read(elsewhere.path(), "ca.pem"), &read(rig.dir(), "ca.pem"));
        fs::write(elsewhere.path().join("tls").join(name), forged).unwrap();
    }
    let foreign = |name| elsewhere.path().join("tls").join(name).display().to_string();
    rig.cli.exits(1, &format!("status --identity {}", foreign("admin-ann.pem"))).await;
    rig.grow(&["--join", "--identity", &foreign("replica-rm4.pem")]);
    rig.replicas[3].process.says("waiting for a replica of the running cluster").await;
    assert_mentions(
        &rig.cli.refused(&format!("replica add rm4 {AS_ROOT}")).await,
        &["certificate"],
    );

    // Nor does a certificate of this cluster in another role open the peer port.
    let [_, peer, _] = rig.addresses(0);
    for (holder, code) in [("agent-any", Code::PermissionDenied), ("replica-rm2", Code::Ok)] {
        let (endpoint, credentials) =
            (heddle_trust::endpoint(&peer).unwrap(), rig.credentials(holder));
        let channel =
            heddle_trust::channel(&endpoint, credentials.as_ref(), heddle_trust::Role::Replica);
        let mut grpc = tonic::client::Grpc::new(channel);
        grpc.ready().await.unwrap();
        let path = "/heddle.peer.v1.Peer/Greet".try_into().unwrap();
        let greeted = grpc
            .unary::<(), (), _>(tonic::Request::new(()), path, tonic_prost::ProstCodec::default())
            .await;
        assert_eq!(greeted.map_or_else(|status| status.code(), |_| Code::Ok), code);
    }

    rig.cli.ok("certs issue replica rm4").await;
    rig.restart_with(3, |command| command.arg("--join"));
    rig.await_serving(3).await;
    rig.cli.ok(&format!("replica add rm4 {AS_ROOT}")).await;
}

#[tokio::test]
async fn mistakes_with_certificates_are_named_and_replace_nothing() {
    let rig = secure().await;
    let (key, anns) = (rig.dir().join("tls/ca.key"), rig.dir().join("tls/user-ann.pem"));
    let before = fs::read(&key).unwrap();
    for (line, cause) in [
        ("certs init", "exists"),
        ("certs issue user ann", "exists"),
        ("certs issue user ../ann", "cannot be in a certificate"),
        ("certs issue replica rm9", "rm9"),
        ("status --identity tls/ca.pem", "has no private key"),
        ("status --identity tls/agent-any.pem", "agent any, who cannot run this command"),
        ("agent --dir w --identity tls/user-ann.pem", "user ann, who cannot run this command"),
    ] {
        assert_mentions(&rig.cli.refused(line).await, &[cause]);
    }
    assert_eq!(fs::read(&key).unwrap(), before);
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);

    // As it may arrive by mail from Windows.
    fs::write(&anns, fs::read_to_string(&anns).unwrap().replace('\n', "\r\n")).unwrap();
    rig.cli.ok("label list").await;
    fs::set_permissions(&anns, fs::Permissions::from_mode(0o644)).unwrap();
    assert_mentions(&rig.cli.refused("label list").await, &["everyone may read it"]);
    fs::remove_file(&anns).unwrap();
    assert_mentions(&rig.cli.refused("label list").await, &["user-ann.pem", "heddle certs"]);
}

#[tokio::test]
async fn a_jobs_environment_is_in_no_report_and_no_log() {
    let rig = Rig::start("", ONE_QUEUE).await;
    let agent = rig.agent("n1", "").await;
    let task = format!(r#"echo "$PASSWORD" >> "$DIR/seen"; {HELD_TASK}"#);
    let mut job = Job::submit(&rig.cli, "-n 1 --env PASSWORD=hunter2", &task).await;
    job.started(1).await;
    assert_eq!(job.notes("seen"), ["hunter2"]);

    let applications = rig.api.list_applications(Default::default()).await.unwrap();
    let mut shown = format!("{:?} {applications:?}", rig.app(&job.id).await);
    shown += &rig.cli.ok(&format!("explain {}", job.id)).await;
    shown += &rig.cli.ok("audit").await;
    job.succeeds_running_each_once(1).await;
    shown.extend(rig.replicas.iter().map(|it| it.process.log()).chain([agent.process.log()]));
    assert!(shown.contains(&job.id) && !shown.contains("hunter2"), "{shown}");
}
