//! The names and behaviour that outside scripts rely on.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use heddle_harness::{Ports, Process, eventually, until};
use nix::sys::signal::{SIGINT, SIGKILL, SIGTERM, Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::*;

/// A `heddle dev` that has said `ready`.
struct Dev {
    process: Process,
    manifest: Value,
}

impl Dev {
    async fn start(cli: &Cli, flags: &[&str]) -> Self {
        let log = cli.dir.join(format!("dev-{:08x}.log", fastrand::u32(..)));
        let mut command = cli.command("dev --dir .");
        let process = Process::spawn(command.args(flags).env_remove("HEDDLE_CLUSTER"), &log);
        let mut dev = Self { process, manifest: Value::Null };
        dev.process.says("\nready\n").await;
        dev.manifest =
            serde_json::from_slice(&fs::read(cli.dir.join("dev.json")).unwrap()).unwrap();
        dev
    }

    fn pids(&self) -> Vec<u32> {
        let pids =
            ["replicas", "workers"].into_iter().flat_map(|it| column(&self.manifest[it], "pid"));
        pids.map(|pid| pid.as_u64().unwrap() as u32).collect()
    }

    async fn stop(mut self, signal: Signal) {
        self.process.signal(signal);
        assert!(self.process.exited().await.success());
        assert!(!self.pids().into_iter().any(is_alive));
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        self.process.terminate();
    }
}

/// The status at a moment when there is one leader, and this many replicas answer.
async fn settled_status(cli: &Cli, answering: usize) -> Value {
    eventually("a settled status", async || {
        let status = cli.outcome("status --json").await.json();
        let roles = column(&status["replicas"], "role");
        let count = |role: &str| roles.iter().filter(|it| *it == role).count();
        let is_settled = (count("leader"), count("follower")) == (1, answering - 1);
        (is_settled && status["leader"].is_string()).then_some(status)
    })
    .await
}

#[tokio::test]
async fn dev_runs_jobs_leaves_a_killed_replica_dead_stops_everything_and_resumes() {
    let (dir, ports) = (scratch(), Ports::claim());
    let cli = Cli::new(dir.path());
    let dev = Dev::start(&cli, &["--base-port", &ports.base().to_string()]).await;
    let replicas = &dev.manifest["replicas"];
    assert_eq!(BTreeSet::from_iter(dev.pids().into_iter().filter(|&pid| is_alive(pid))).len(), 7);
    for address in [column(replicas, "grpc"), column(replicas, "http")].concat() {
        assert!((0..Ports::LEN).any(|offset| address == ports.address(offset)), "{address}");
        TcpStream::connect(address.as_str().unwrap()).unwrap();
    }

    let status = settled_status(&cli, 3).await;
    assert_eq!(column(&status["replicas"], "id"), column(replicas, "id"));
    assert!(column(&status["replicas"], "applied_index").iter().all(Value::is_u64));
    let leader =
        column(&status["replicas"], "role").iter().position(|role| role == "leader").unwrap();
    assert_eq!(status["leader"], replicas[leader]["id"]);

    cli.ok("label add GPU SPOT(exclusive=false)").await;
    let labels = cli.json("label list").await["labels"].take();
    assert_eq!(column(&labels, "name"), ["CORE", "GPU", "SPOT", "TASK"]);
    assert_eq!(column(&labels, "exclusive"), [true, true, false, true]);
    assert_eq!(column(&labels, "active_nodes"), [2, 0, 0, 2]);
    assert_eq!(labels[0]["total"], json!({"memory_mb": 2 * 8192, "vcores": 16, "resources": {}}));
    assert_eq!(cli.ok("run -- printenv HEDDLE_PARTITION").await, "CORE\n");

    kill(Pid::from_raw(dev.pids()[leader] as i32), SIGKILL).unwrap();
    let argv: Vec<String> = serde_json::from_value(replicas[leader]["command"].clone()).unwrap();
    settled_status(&cli, 2).await;
    assert_eq!(cli.ok("run --label TASK -- printenv HEDDLE_PARTITION").await, "TASK\n");
    assert_eq!(settled_status(&cli, 2).await["replicas"][leader]["role"], "unreachable");
    let mut command = Command::new(&argv[0]);
    let mut revived =
        Process::spawn(command.args(&argv[1..]).current_dir("/"), &dir.path().join("revived.log"));
    settled_status(&cli, 3).await;
    assert_mentions(&cli.refused("dev --dir .").await, &["another `heddle dev`"]);
    dev.stop(SIGINT).await;
    assert!(revived.exited().await.success());

    assert_mentions(&cli.refused("dev --dir . --workers A=1").await, &["CORE=2,TASK=2"]);
    let dev = Dev::start(&cli, &[]).await;
    assert_eq!(cli.json("label list").await["labels"], labels);
    assert_eq!(cli.ok("run echo again").await, "again\n");
    let statuses = column(&cli.json("app list").await["applications"], "final_status");
    assert_eq!(statuses, ["succeeded"; 3]);
    dev.stop(SIGTERM).await;
}

#[tokio::test]
async fn dev_takes_unlabelled_workers_and_its_processes_do_not_outlive_its_sigkill() {
    let (dir, ports) = (scratch(), Ports::claim());
    let (cli, port) = (Cli::new(dir.path()), ports.base().to_string());
    let mut dev = Dev::start(&cli, &["--base-port", &port, "--workers", "default=1,GPU=1"]).await;
    assert_eq!(column(&cli.json("node list").await["nodes"], "label"), ["", "GPU"]);
    assert_eq!(cli.ok("run -- printenv HEDDLE_PARTITION").await, "\n");
    dev.process.kill();
    until("its processes to end", async || !dev.pids().into_iter().any(is_alive)).await;
}

#[tokio::test]
#[ignore = "needs the folder of real files in HEDDLE_CORPUS"]
async fn dev_runs_a_job_on_the_worker_partition_of_prestos_queue_file() {
    let corpus = std::env::var_os("HEDDLE_CORPUS").expect("HEDDLE_CORPUS names the folder");
    let file = Path::new(&corpus).join("08-two-labels-default-expression.capacity-scheduler.xml");
    let (dir, ports) = (scratch(), Ports::claim());
    let (cli, port) = (Cli::new(dir.path()), ports.base().to_string());
    let (queues, workers) = (file.to_str().unwrap(), "coordinator=1,worker=2");
    let _dev =
        Dev::start(&cli, &["--base-port", &port, "--queues", queues, "--workers", workers]).await;
    assert_eq!(cli.ok("run -n 2 -- printenv HEDDLE_PARTITION").await, "worker\nworker\n");
}

#[tokio::test]
async fn run_places_tasks_as_told_gives_them_their_identity_and_reports_their_fate() {
    let queues = "root.queues = a,b\nroot.a.capacity = 10\nroot.b.capacity = 90";
    let rig = Rig::start("labels = ['CORE', 'TASK']", queues).await;
    let (core, task) = tokio::join!(rig.agent("c", "--label CORE"), rig.agent("t", "--label TASK"));
    let flags = "--queue b --am-label CORE --label TASK";
    let script = format!(
        r#"echo "$HEDDLE_CONTAINER_ID $HEDDLE_PARTITION" >> "$DIR/ids"; echo aside >&2{HELD_TASK}"#
    );
    for (memory, megabytes) in [("", 1024), ("--memory 2048", 2048)] {
        let mut job = Job::submit(&rig.cli, &format!("{flags} -n 3 {memory}"), &script).await;
        assert!(job.started(3).await.iter().all(|start| start.node == task.id));
        let report = rig.app(&job.id).await;
        assert_eq!(report.application.unwrap().queue, "root.b");
        let (master, tasks) = report.containers.split_first().unwrap();
        assert_eq!((&master.node, &master.size), (&core.id, &gigabytes(1)));
        assert!(tasks.iter().all(|it| it.size.as_ref().unwrap().memory_mb == megabytes));
        let ids = BTreeSet::from_iter(tasks.iter().map(|it| format!("{} TASK", it.id)));
        assert_eq!(BTreeSet::from_iter(job.notes("ids")), ids);
        job.succeeds_running_each_once(3).await;
        assert_eq!(job.process.log().matches("aside\n").count(), 3);
    }

    let script = r#"echo >> "$DIR/tries"; exit $HEDDLE_TASK_INDEX"#;
    let mut job = Job::submit(&rig.cli, &format!("{flags} -n 2"), script).await;
    assert_eq!(job.process.exited().await.code(), Some(1));
    assert_mentions(&job.process.log(), &["1 of 2 tasks failed", "task 1 ended with status 1"]);
    assert_eq!(job.notes("tries").len(), 1 + 3);

    let mut job = Job::submit(&rig.cli, flags, HELD_TASK).await;
    let pid = job.started(1).await[0].pid;
    job.process.signal(SIGINT);
    assert_eq!(job.process.exited().await.code(), Some(1));
    until("the task to be killed", async || !is_alive(pid)).await;
}

#[tokio::test]
async fn config_check_works_offline_and_exits_1_on_errors() {
    let dir = scratch();
    let cli = Cli::new(dir.path());
    let write = |capacity: u32| {
        let property = |key, value: &str| {
            format!(
                "<property><name>yarn.scheduler.capacity.root.{key}</name><value>{value}</value></property>"
            )
        };
        let properties = property("queues", "a") + &property("a.capacity", &capacity.to_string());
        fs::write(dir.path().join("q.xml"), format!("<configuration>{properties}</configuration>"))
    };
    write(100).unwrap();
    let report = cli.exits(0, "config check q.xml --json").await.json();
    assert_eq!(report, json!({"leaf_queues": ["root.a"], "errors": [], "warnings": []}));
    write(90).unwrap();
    for file in ["q.xml", "absent.xml"] {
        let report = cli.exits(1, &format!("config check {file} --json")).await.json();
        assert_eq!(column(&report["errors"], "problem").len(), 1, "{report}");
    }
}

#[tokio::test]
async fn wrong_usage_exits_2() {
    let dir = scratch();
    let cli = Cli::new(dir.path());
    for line in ["", "dance", "run", "label add", "status --verbose", "dev"] {
        assert_mentions(&cli.exits(2, line).await.stderr, &["Usage"]);
    }
    assert_mentions(&cli.exits(2, "server").await.stderr, &["name this replica with --id"]);
    let output = cli.command("status").env_remove("HEDDLE_CLUSTER").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["--cluster", "HEDDLE_CLUSTER"]);
}

#[tokio::test]
async fn the_demo_ends_by_itself_and_cleans_up() {
    let (logs, temporary) = (scratch(), scratch());
    let mut command = Cli::new(logs.path()).command("demo");
    command.env("TMPDIR", temporary.path()).env_remove("HEDDLE_CLUSTER");
    let mut demo = Process::spawn(&mut command, &logs.path().join("demo.log"));
    assert!(demo.exited().await.success());
    let shown = ["CORE", "TASK", "Served by", "to the next committed placement", "exactly once"];
    assert_mentions(&demo.log(), &shown);

    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    // Whatever the demo starts inherits its environment.
    let mark = format!("TMPDIR={}\0", temporary.path().display());
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let environment = fs::read(process.path().join("environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&environment).contains(&mark), "{process:?} is left");
    }
}
