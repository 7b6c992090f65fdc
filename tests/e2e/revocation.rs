//! Revoked certificates, at every port that takes one.

use std::fs;
use std::time::Duration;

use heddle_client::proto::{LogStream, ReadLogRequest, RevokeRequest};
use heddle_client::{Client, Error};
use heddle_harness::{PATIENCE, until};
use heddle_rm::{Backup, wall_ms};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tonic::Code;

use crate::security::{AS_ROOT, anonymous, secure};
use crate::support::{HELD_TASK, Job, Master, Rig, assert_mentions, column, is_alive};

#[track_caller]
fn assert_revoked<T: std::fmt::Debug>(outcome: Result<T, Error>) {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), Some(Code::Unauthenticated), "{error}");
    assert_mentions(&error.to_string(), &["is revoked"]);
}

/// Moves a holder's file to `old.pem`, and issues another.
async fn renew(rig: &Rig, holder: &str) {
    let file = rig.dir().join(format!("tls/{}.pem", holder.replace(' ', "-")));
    fs::rename(file, rig.dir().join("tls/old.pem")).unwrap();
    rig.cli.ok(&format!("certs issue {holder}")).await;
}

/// An HTTPS connection to the first replica, on which one request has been sent.
async fn https(rig: &Rig, holder: &str) -> impl AsyncReadExt + Unpin + use<> {
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use tokio_rustls::rustls::{ClientConfig, RootCertStore};
    let file = rig.dir().join(format!("tls/{holder}.pem"));
    let mut chain = Vec::from_iter(CertificateDer::pem_file_iter(&file).unwrap().flatten());
    let mut roots = RootCertStore::empty();
    roots.add(chain.pop().unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = ClientConfig::builder().with_root_certificates(roots);
    let config = config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(file).unwrap());
    let stream = tokio::net::TcpStream::connect(&rig.addresses(0)[2]).await.unwrap();
    let tls = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config.unwrap()));
    let mut stream =
        tls.connect("replica.heddle.invalid".try_into().unwrap(), stream).await.unwrap();
    stream.write_all(b"GET /health/live HTTP/1.1\r\nHost: rm1\r\n\r\n").await.unwrap();
    stream
}

async fn status_line(stream: &mut (impl AsyncReadExt + Unpin)) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line).into()
}

#[tokio::test]
async fn a_revoked_user_loses_open_connections_and_every_port_even_after_a_restart() {
    let mut rig = secure().await;
    let agent = rig.agent("w", "").await;
    let job = Job::submit(&rig.cli, "-n 1", HELD_TASK).await;
    job.started(1).await;
    let (ann, credentials) = (rig.client_as("user-ann"), rig.credentials("user-ann"));
    let container_id = rig.app(&job.id).await.containers.pop().unwrap().id;
    let stream = LogStream::Stdout.into();
    let read = ReadLogRequest { container_id, stream, follow: true, ..Default::default() };
    let address = agent.id.replace("w:", "127.0.0.1:");
    let mut log = ann.read_log(&address, read.clone()).await.unwrap();
    let mut page = https(&rig, "user-ann").await;
    assert_eq!(status_line(&mut page).await, "HTTP/1.1 200");

    assert_mentions(&rig.cli.refused("certs revoke user bob").await, &["may not administer"]);
    let report = rig.cli.json(&format!("certs revoke user ann {AS_ROOT}")).await;
    assert_eq!(report["behind"], serde_json::json!([]));

    let ended =
        timeout(PATIENCE, async { while log.chunk().await.is_ok_and(|it| it.is_some()) {} });
    ended.await.expect("the log's reader was cut off");
    timeout(PATIENCE, page.read_to_end(&mut Vec::new())).await.expect("HTTPS was cut off").ok();
    assert_eq!(status_line(&mut https(&rig, "user-ann").await).await, "HTTP/1.1 401");
    assert_revoked(ann.list_labels(Default::default()).await);
    assert_revoked(rig.client_as("user-ann").read_log(&address, read).await);
    rig.client_as("user-bob").list_labels(Default::default()).await.unwrap();

    renew(&rig, "user ann").await;
    rig.restart_all().await;
    rig.cli.ok("label list").await;
    for (index, replica) in rig.replicas.iter().enumerate() {
        rig.await_serving(index).await;
        let old = Client::with_credentials([&replica.grpc], credentials.as_ref()).unwrap();
        assert_revoked(old.get_status(Default::default()).await);
    }
    assert_eq!(column(&rig.cli.json("certs revoked").await["revoked"], "holder"), ["user ann"]);
    assert_mentions(&rig.cli.ok(&format!("audit {AS_ROOT}")).await, &["certificates of user ann"]);
    job.release();
    until("the job ends", async || rig.app(&job.id).await.containers.is_empty()).await;
}

#[tokio::test]
async fn revoking_an_agents_old_file_stops_its_holder_and_spares_the_new_one() {
    let rig = secure().await;
    let mut old = rig.agent("old", "").await;
    let job = Job::submit(&rig.cli, "-n 1", HELD_TASK).await;
    let task = job.started(1).await.remove(0);
    renew(&rig, "agent any").await;
    let _new = rig.agent("new", "").await;

    rig.cli.ok(&format!("certs revoke tls/old.pem {AS_ROOT}")).await;
    assert!(!old.process.exited().await.success());
    assert_mentions(&old.process.log(), &["killing every container", "agent any is revoked"]);
    assert!(!is_alive(task.pid));
    rig.cli.ok(&format!("node drain old --timeout 0 {AS_ROOT}")).await;
    assert_mentions(&rig.cli.ok("run -- printenv HEDDLE_NODE").await, &["new:"]);
}

#[tokio::test]
async fn a_revoked_replica_is_cut_off_forges_no_token_and_returns_with_a_new_file() {
    let mut rig = secure().await;
    let _agent = rig.agent("w", "").await;
    let mut job = Job::submit(&rig.cli, "-n 1", HELD_TASK).await;
    job.started(1).await;
    let leader = rig.leader().await;
    let id = format!("rm{}", leader + 1);
    let stolen = rig.credentials(&format!("replica-{id}")).unwrap();
    let admin = rig.client_as("admin-root");
    let state = async || Backup::decode(&admin.save_backup().await.unwrap()).unwrap().state();
    let first = job.id.parse().unwrap();
    let old_secret = state().await.token_secret(first).unwrap().to_vec();
    assert!(!old_secret.is_empty());

    rig.cli.ok(&format!("certs revoke replica {id} {AS_ROOT}")).await;
    assert!(!rig.replicas[leader].process.exited().await.success());
    assert_mentions(&rig.replicas[leader].process.log(), &["is revoked"]);
    job.succeeds_running_each_once(1).await;

    // Neither the file nor a copy of the state signs for a later application.
    until("the secret is replaced", async || {
        let id = admin.new_application(Default::default()).await.unwrap().application_id;
        state().await.token_secret(id.parse().unwrap()) != Some(&old_secret)
    })
    .await;
    let later = Master::unmanaged(&rig).await;
    let secret = state().await.token_secret(later.id.parse().unwrap()).unwrap().to_vec();
    for (secret, is_genuine) in [(&Vec::new(), false), (&old_secret, false), (&secret, true)] {
        let token = stolen.sign(&later.next.attempt_id, secret).unwrap();
        let answer = anonymous(&rig).with_token(&token).unwrap().allocate(later.next.clone()).await;
        assert_eq!(
            answer.err().and_then(|it| it.code()),
            (!is_genuine).then_some(Code::Unauthenticated)
        );
    }

    // An empty replica knows of no revocation, so it is the others that refuse to call it.
    rig.restart_empty(leader).await;
    let replace = format!("replica replace {id} {AS_ROOT}");
    assert_mentions(&rig.cli.refused(&replace).await, &["is revoked"]);
    rig.replicas[leader].process.kill();
    renew(&rig, &format!("replica {id}")).await;
    rig.restart_empty(leader).await;
    rig.cli.ok(&replace).await;
}

#[tokio::test]
async fn a_wrong_clock_neither_spares_a_certificate_nor_bars_its_holder_for_good() {
    let rig = secure().await;
    let (admin, bob) = (rig.client_as("admin-root"), rig.client_as("user-bob"));
    let revoke = |up_to_ms| {
        let (role, name) = ("user".into(), "bob".into());
        admin.revoke(RevokeRequest { role, name, up_to_ms, all: true, ..Default::default() })
    };
    let year_ms = Duration::from_secs(365 * 86_400).as_millis() as u64;
    assert_mentions(&revoke(wall_ms() + year_ms).await.unwrap_err().to_string(), &["clock"]);
    bob.list_labels(Default::default()).await.unwrap();

    revoke(wall_ms() - year_ms).await.unwrap();
    let revoked = admin.list_revocations(Default::default()).await.unwrap().revoked_up_to_ms;
    assert!(revoked["user bob"] > wall_ms() - year_ms / 2);

    for line in ["certs revoke user", "certs revoke king bob"] {
        assert_mentions(&rig.cli.exits(2, line).await.stderr, &["a role and a name"]);
    }
    assert_mentions(&rig.cli.refused("certs revoke tls/ca.pem").await, &["names a role"]);
}
