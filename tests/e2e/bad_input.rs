//! Each mistake gets one message that names its cause, and changes nothing.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use heddle_harness::Ports;
use serde_json::Value;

use crate::support::*;

async fn state(rig: &Rig) -> Vec<Value> {
    let mut all = Vec::new();
    for (command, field) in [
        ("label list", "labels"),
        ("label mappings", "mappings"),
        ("label rule list", "rules"),
        ("app list", "applications"),
        ("config history", "history"),
    ] {
        all.push(rig.cli.json(command).await.get(field).unwrap().clone());
    }
    all
}

const OVERFULL: &str = "root.queues = a,b\nroot.a.capacity = 60\nroot.b.capacity = 50";

#[tokio::test]
async fn unknown_names_and_bad_files_are_refused_by_a_running_cluster() {
    let rig = Rig::start("labels = ['CORE']", ONE_QUEUE).await;
    rig.submit(Default::default()).await;
    rig.write_queues("overfull.xml", OVERFULL);
    fs::write(rig.dir().join("torn.xml"), "<configuration>\n<property>\n</configuration>").unwrap();
    let before = state(&rig).await;
    for (line, cause) in [
        ("run --label GPU true", "unknown label 'GPU'"),
        ("run --label CORE|GPU true", "unknown label 'GPU'"),
        ("run --am-label GPU true", "unknown label 'GPU'"),
        ("label map n1=CORE n2=GPU", "unknown label 'GPU'"),
        ("label remove CORE GPU", "unknown label 'GPU'"),
        ("label rule add r --host * --label GPU", "unknown label 'GPU'"),
        ("label nodes GPU", "unknown label 'GPU'"),
        ("node list --label GPU", "unknown label 'GPU'"),
        ("queue list --label GPU", "unknown label 'GPU'"),
        ("label add TASK CORE(exclusive=false)", "'CORE' is already exclusive"),
        ("label add TASK a/b", "a/b"),
        ("label map n1=CORE n1=", "n1 is mapped twice"),
        ("label unmap n1", "n1 has no mapping"),
        ("run --queue etl true", "'etl'"),
        ("run --queue root true", "root is a parent queue"),
        ("app move 1 etl", "'etl'"),
        ("app list --queue etl", "'etl'"),
        ("queue show etl", "'etl'"),
        ("app kill 99", "no application with the number 99"),
        ("node drain n9", "n9"),
        ("queue apply torn.xml", "torn.xml"),
        ("queue apply absent.xml", "absent.xml"),
        ("queue apply overfull.xml", "110"),
        ("config set yarn.scheduler.minimum-allocation-mb=lots", "minimum-allocation-mb"),
        ("config set hadoop.security.authentication=kerberos", "hadoop.security.authentication"),
        ("--replica rm9 label list", "rm9"),
    ] {
        assert_mentions(&rig.cli.refused(line).await, &[cause]);
    }
    assert_eq!(state(&rig).await, before);
}

/// Every file below `dir`, with its contents.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(files(&path));
        }
        all.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    all
}

async fn assert_refused_untouched(cli: &Cli, line: &str, watched: &Path, cause: &[&str]) {
    let before = files(watched);
    assert_mentions(&cli.refused(line).await, cause);
    assert!(files(watched) == before, "heddle {line} changed {}", watched.display());
}

fn one_replica(ports: &Ports) -> String {
    let [grpc, peer, http] = [0, 1, 2].map(|offset| ports.address(offset));
    format!(
        "name = 'one'\n[[replica]]\nid = 'rm1'\ndata_dir = 'data'\n\
         grpc = '{grpc}'\npeer = '{peer}'\nhttp = '{http}'\n"
    )
}

#[tokio::test]
async fn a_replica_does_not_start_from_a_malformed_or_contradictory_file() {
    let (dir, ports) = (scratch(), Ports::claim());
    let (cli, good) = (Cli::new(dir.path()), one_replica(&ports));
    let queues = "<configuration><property><name>yarn.scheduler.capacity.root.queues</name>\
                  <value>a</value></property></configuration>";
    fs::write(dir.path().join("empty-queue.xml"), queues).unwrap();
    let twin = good.replace("name = 'one'", "");
    for (file, cause) in [
        (good.replace("'one'", "'one"), "line 1"),
        (good.replace("data_dir", "datadir"), "did you mean `data_dir`"),
        (good.replace("rm1", "rm2"), "rm1"),
        (format!("{good}{twin}"), "rm1"),
        (good.replace(&ports.address(1), &ports.address(0)), &ports.address(0)),
        (format!("{good}[raft]\nelection_min_ms = 900\nelection_max_ms = 300"), "election_m"),
        (format!("{good}[initial]\nmappings.n1 = 'GPU'"), "GPU"),
        (format!("{good}[initial]\nqueues = 'absent.xml'"), "absent.xml"),
        (format!("{good}[initial]\nqueues = 'empty-queue.xml'"), "root"),
    ] {
        fs::write(dir.path().join("cluster.toml"), file).unwrap();
        assert_refused_untouched(&cli, "server --id rm1", dir.path(), &[cause]).await;
    }
}

#[tokio::test]
async fn a_port_in_use_is_named_and_no_directory_is_made() {
    let (dir, ports) = (scratch(), Ports::claim());
    let cli = Cli::new(dir.path());
    fs::write(dir.path().join("cluster.toml"), one_replica(&ports)).unwrap();
    let dev = format!("dev --dir dev --base-port {}", ports.base());
    let agent = format!("agent --dir agent --listen {}", ports.address(3));
    let server = "server --id rm1";
    for (offset, line) in [(0, server), (1, server), (2, server), (3, &agent), (11, &dev)] {
        let address = ports.address(offset);
        let _squatter = TcpListener::bind(&address).unwrap();
        assert_refused_untouched(&cli, line, dir.path(), &[&address, "in use"]).await;
    }
}

#[tokio::test]
async fn a_data_directory_of_another_replica_cluster_or_format_is_left_alone() {
    let mut rig = Rig::start("labels = ['CORE']", ONE_QUEUE).await;
    rig.replicas[0].process.kill();
    rig.replicas[1].process.kill();
    let (file, data) = (fs::read_to_string(rig.file()).unwrap(), rig.replicas[1].data_dir.clone());
    let start = async |id: &str, file: String, cause: &str| {
        fs::write(rig.dir().join("edited.toml"), file).unwrap();
        let line = format!("--cluster edited.toml server --id {id}");
        assert_refused_untouched(&rig.cli, &line, &data, &[cause]).await;
    };
    let with_dirs = |dirs: [&str; 3]| {
        let pairs = ["rm1", "rm2", "rm3"].into_iter().zip(dirs);
        pairs.fold(file.clone(), |file, (id, dir)| {
            file.replace(&format!("data_dir = \"{id}\""), &format!("data_dir = '{dir}'"))
        })
    };
    start("rm1", with_dirs(["rm2", "rm1", "rm3"]), "belongs to replica rm2, not to rm1").await;
    start("rm1", with_dirs(["rm3", "rm2", "rm1"]), "in use by a running process").await;
    start("rm1", with_dirs([".", "rm2", "rm3"]), "neither empty nor a Heddle data directory").await;
    start("rm2", file.replace("\"test\"", "'prod'"), "belongs to cluster test, not to prod").await;
    let identity = fs::read_to_string(data.join("identity")).unwrap();
    fs::write(data.join("identity"), identity.replace("format = ", "format = 9")).unwrap();
    start("rm2", file.clone(), "has format 9").await;

    fs::write(data.join("identity"), identity).unwrap();
    rig.restart(1);
    let labels = rig.api.list_labels(Default::default()).await.unwrap().labels;
    assert_eq!(labels[0].name, "CORE");
}
