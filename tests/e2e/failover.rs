//! The leader dies, or a replica falls behind, in the middle of work.

use futures::{StreamExt, stream};
use heddle_client::proto::{
    AddLabelsRequest, GetApplicationRequest, KillRequest, LabelDefinition, ListApplicationsRequest,
    ListLabelsRequest, ListNodesRequest, SubmitRequest,
};
use heddle_harness::{Replica, eventually, until};
use nix::sys::signal::{SIGCONT, SIGSTOP};

use crate::support::*;

#[tokio::test]
async fn sigkill_of_the_leader_during_a_job_loses_nothing_and_repeats_no_task() {
    const TASKS: u32 = 60;
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let _agents = tokio::join!(rig.agent("n1", ""), rig.agent("n2", ""));
    // Five tasks run through both deaths, and the rest keep starting and ending around them. The
    // last is held too, so the job cannot be over by the second.
    let task = format!(
        r#"case $HEDDLE_TASK_INDEX in [0-4]|59) ;; *)
            echo "$HEDDLE_TASK_INDEX $HEDDLE_NODE $$" >> "$DIR/starts"
            sleep 0.3; echo "task $HEDDLE_TASK_INDEX done"; exit
        esac{HELD_TASK}"#
    );
    let mut job = Job::submit(&rig.cli, &format!("-n {TASKS} --retries 0"), &task).await;
    for started in [15, 35] {
        job.started(started).await;
        let killed = rig.kill_leader().await;
        rig.leader().await;
        rig.restart(killed);
    }
    job.succeeds_running_each_once(TASKS).await;
    let report = rig.app(&job.id).await;
    assert_eq!((report.attempts.len(), report.containers.len()), (1, 0));
    assert_eq!(rig.cli.json("label list").await["default_partition"]["used"]["memory_mb"], 0);
}

#[tokio::test]
async fn an_allocate_reply_lost_during_a_change_of_leader_loses_no_grant() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let _agent = rig.agent("n1", "").await;
    let mut master = Master::unmanaged(&rig).await;
    master.next.asks.push(ask(1, 2, 1, None));
    master.allocate().await;
    rig.await_app(&master.id, "two grants", |report| report.containers.len() == 2).await;

    // The call takes effect, but its reply never reaches the AM.
    master.next.asks.push(ask(2, 1, 1, None));
    let lost = rig.api.allocate(master.next.clone()).await.unwrap();
    assert_eq!(lost.granted.len(), 2);
    rig.await_app(&master.id, "the third grant", |report| report.containers.len() == 3).await;
    rig.kill_leader().await;

    let repeated = master.allocate().await;
    assert_eq!((repeated.response_id, &repeated.granted), (lost.response_id, &lost.granted));
    assert_eq!(master.allocate().await.granted.len(), 1);
    for container in master.granted.clone() {
        master.launch(&container, &["true"]);
        assert_eq!(master.exit_status(&container).await, 0);
    }
    // The repeated ask had no second effect.
    assert_eq!((master.granted.len(), master.exited.len()), (3, 3));
    assert_eq!(rig.app(&master.id).await.containers, []);
}

async fn add_label(rig: &Rig, name: String) -> u64 {
    let labels = vec![LabelDefinition { name, non_exclusive: false }];
    let request = AddLabelsRequest { labels, ..Default::default() };
    rig.api.add_labels(request).await.unwrap().applied_index
}

#[tokio::test]
async fn a_follower_that_was_down_past_compaction_catches_up_by_snapshot() {
    let mut setup = setup("", ONE_QUEUE);
    setup.raft += "snapshot_every_entries = 10\nkeep_entries = 2";
    let mut rig = Rig::with(setup).await;
    let _agent = rig.agent("n1", "").await;
    let sleeper = (rig.leader().await + 1) % 3;
    rig.replicas[sleeper].process.kill();

    let first_missed = add_label(&rig, "first".into()).await;
    let mut job = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    job.started(2).await;
    let job_is_in = add_label(&rig, "second".into()).await;
    for other in [(sleeper + 1) % 3, (sleeper + 2) % 3] {
        until("the log to be compacted", async || {
            add_label(&rig, format!("l{}", fastrand::u32(..))).await;
            let status = rig.replicas[other].status().await;
            status.is_some_and(|status| status.first_log_index > job_is_in)
        })
        .await;
    }

    rig.restart(sleeper);
    let contents = async |replica: &Replica| {
        let api = replica.client();
        Some((
            api.list_labels(ListLabelsRequest::default()).await.ok()?.labels,
            api.list_nodes(ListNodesRequest::default()).await.ok()?.nodes,
            api.list_applications(ListApplicationsRequest::default())
                .await
                .ok()?
                .applications
                .len(),
        ))
    };
    let caught_up = eventually("its answer", async || contents(&rig.replicas[sleeper]).await).await;
    let peer = (sleeper + 1) % 3;
    assert_eq!(
        caught_up,
        eventually("a peer's", async || contents(&rig.replicas[peer]).await).await
    );
    let status = eventually("its status", async || rig.replicas[sleeper].status().await).await;
    assert!(status.snapshots_installed > 0 && status.snapshot_index > first_missed, "{status:?}");

    // Nothing can commit without it now.
    rig.replicas[peer].process.kill();
    job.succeeds_running_each_once(2).await;
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_then_follows() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let _agent = rig.agent("n1", "").await;
    let mut job = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    job.started(2).await;
    let frozen = rig.leader().await;
    rig.replicas[frozen].process.signal(SIGSTOP);
    add_label(&rig, "meanwhile".into()).await;
    job.succeeds_running_each_once(2).await;

    // Its first answer must not come from the state in which it still led.
    rig.replicas[frozen].process.signal(SIGCONT);
    let api = rig.replicas[frozen].client();
    let answer = async || api.list_labels(ListLabelsRequest::default()).await.ok();
    assert_eq!(eventually("its answer", answer).await.labels.len(), 1);
}

#[tokio::test]
async fn a_rolling_restart_disturbs_no_job() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    let _agent = rig.agent("n1", "").await;
    let mut job = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    job.started(2).await;
    for n in 0..3 {
        let process = &mut rig.replicas[n].process;
        process.terminate();
        assert!(process.exited().await.success());
        add_label(&rig, format!("without-{n}")).await;
        rig.restart(n);
        let api = rig.replicas[n].client();
        let answer = async || api.list_labels(ListLabelsRequest::default()).await.ok();
        assert_eq!(eventually("its answer", answer).await.labels.len(), n + 1);
    }
    job.succeeds_running_each_once(2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn ten_thousand_finished_applications_leave_the_next_leader_nothing_to_load() {
    let mut rig = Rig::start("", ONE_QUEUE).await;
    rig.cli.ok("config set yarn.resourcemanager.max-completed-applications=10000").await;
    let come_and_go = async |_| {
        let api = &rig.api;
        let id = api.new_application(Default::default()).await.unwrap().application_id;
        let (application_id, user) = (id.clone(), "ann".into());
        api.submit(SubmitRequest { application_id, user, ..Default::default() }).await.unwrap();
        let (application_id, user) = (id.clone(), "ann".into());
        api.kill(KillRequest { application_id, user }).await.unwrap();
        id
    };
    let finished: Vec<_> = stream::iter(0..10_000).map(come_and_go).buffered(200).collect().await;
    let _agent = rig.agent("n1", "").await;
    let mut job = Job::submit(&rig.cli, "-n 2", HELD_TASK).await;
    job.started(2).await;

    // With the leader and a follower gone, the last has nobody to learn from, and yet knows them all.
    let leader = rig.leader().await;
    let (follower, last) = ((leader + 1) % 3, (leader + 2) % 3);
    rig.labels_on(last).await;
    rig.replicas[follower].process.signal(SIGSTOP);
    rig.replicas[leader].process.kill();
    for id in finished.iter().step_by(1_111) {
        let request =
            GetApplicationRequest { application_id: id.clone(), stale: true, page_size: 0 };
        rig.replicas[last].client().get_application(request).await.unwrap();
    }
    rig.replicas[follower].process.signal(SIGCONT);
    job.succeeds_running_each_once(2).await;
}
