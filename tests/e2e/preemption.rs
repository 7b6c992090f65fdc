//! Preemption, as an agent and the shell AM go through it.

use heddle_client::proto::SubmitRequest;
use heddle_harness::{eventually, until};

use crate::support::*;

const SETTINGS: &str = "labels = ['head']
    [initial.settings.yarn]
    resource-types = 'yarn.io/gpu'
    [initial.settings.yarn.resourcemanager]
    scheduler.monitor.enable = true
    monitor.capacity.preemption.monitoring_interval = 200
    monitor.capacity.preemption.max_wait_before_kill = 500
    monitor.capacity.preemption.natural_termination_factor = 1
    monitor.capacity.preemption.total_preemption_per_round = 1
";
const HALVES: &str = "
    root.queues = greedy,owed
    root.greedy.capacity = 50
    root.greedy.user-limit-factor = 2
    root.owed.capacity = 50
";

#[tokio::test]
async fn a_queue_regains_its_guarantee_and_the_preempted_tasks_run_again_for_free() {
    let calculator = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    let queues = format!("{HALVES}resource-calculator = {calculator}");
    let mut rig = Rig::start(SETTINGS, &queues).await;
    let worker = rig.agent("worker", "--resource yarn.io/gpu=16");
    let _agents = tokio::join!(rig.agent("head", "--label head"), worker);
    let flags = "--am-label head --memory 2g --resource yarn.io/gpu=4 --retries 0";
    let mut greedy = Job::submit(&rig.cli, &format!("{flags} -q greedy -n 4"), HELD_TASK).await;
    let firsts = greedy.started(4).await;

    let mut owed = Job::submit(&rig.cli, &format!("{flags} -q owed -n 2"), HELD_TASK).await;
    owed.started(2).await;
    let survivors = || firsts.iter().filter(|start| is_alive(start.pid)).count();
    until("the victims to die", async || survivors() <= 2).await;
    owed.succeeds_running_each_once(2).await;

    greedy.started(6).await;
    assert_eq!(survivors(), 2);
    let output = greedy.succeeds().await;
    assert_eq!(output.matches("status -102").count(), 2, "{output}");
    assert_eq!(output.matches(" done\n").count(), 4, "{output}");
    assert_eq!(greedy.starts().len(), 6);

    // What it used, and what it lost, is the same in the next leader's report and in each log.
    let report = async |rig: &Rig| rig.app(&greedy.id).await.application.unwrap();
    let before = report(&rig).await;
    let leader = rig.kill_leader().await;
    assert_eq!(report(&rig).await, before);
    let seconds = [before.resource_seconds.unwrap(), before.preempted_resource_seconds.unwrap()];
    let [(used, used_gpus), (lost, lost_gpus)] =
        seconds.map(|it| (it.memory_mb, it.named["yarn.io/gpu"]));
    // Two containers of 2 GB, each warned half a second before it was killed.
    assert!((2048..used).contains(&lost), "{lost} of {used}");
    assert_eq!(lost_gpus, lost / 512, "each had a GPU for every 512 MB");
    let (process, about) =
        (&mut rig.replicas[(leader + 1) % 3].process, format!("ended app={} ", greedy.id));
    process.says(&about).await;
    let [line] = &Vec::from_iter(
        process.log().lines().filter(|it| it.contains(&about)).map(String::from),
    )[..] else {
        panic!("more than one summary")
    };
    let figures = [format!(" memory_seconds={used} "), format!("preempted_memory_seconds={lost} ")];
    assert_mentions(line, &[&figures[0], &figures[1], "preempted_containers=2", "user=\"ann\""]);
    let gpus = |field, seconds| format!(" {field}_seconds=\"yarn.io/gpu={seconds}\"");
    assert_mentions(line, &[&gpus("other", used_gpus), &gpus("preempted_other", lost_gpus)]);
}

#[tokio::test]
async fn a_warning_outlasts_the_leader_and_a_task_that_ends_in_time_is_not_killed() {
    let mut rig = Rig::start(&SETTINGS.replace("= 500", "= 600000"), HALVES).await;
    let _agent = rig.agent("worker", "").await;
    let in_queue = async |queue: &str| {
        let submission = SubmitRequest { queue: queue.into(), ..Default::default() };
        Master::register(&rig, submission).await
    };
    let (mut greedy, mut owed) = (in_queue("greedy").await, in_queue("owed").await);
    greedy.run(ask(1, 4, 2, None), IDLE).await;
    owed.next.asks.push(ask(1, 1, 2, None));
    owed.allocate().await;
    let warned = eventually("a warning", async || {
        Some(greedy.allocate().await.preemption_warnings).filter(|all| !all.is_empty())
    });
    let warned = warned.await;
    assert_eq!(warned.len(), 1);

    rig.kill_leader().await;
    assert_eq!(greedy.allocate().await.preemption_warnings, warned);
    greedy.next.releases = warned;
    greedy.next.asks.push(ask(1, 1, 2, None));
    greedy.allocate().await;
    until("the room to change hands", async || !owed.allocate().await.granted.is_empty()).await;
    assert!(greedy.allocate().await.preemption_warnings.is_empty());
    assert_eq!(Vec::from_iter(greedy.exited.iter().map(|exit| exit.status)), [-100]);
}
