//! Submitting and following, with a script in the AM's place.

use heddle_agent::{Job, JobEvent, Output, follow_job, submit_job};
use heddle_client::proto::LogStream;
use heddle_client::proto::{Application, ApplicationState, Attempt};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::harness::{Rig, id, soon};

/// Runs an AM whose journal says that it launched these containers.
async fn run_master(rig: &Rig, containers: &[u32]) {
    let node = rig.node();
    let entry = |&number: &u32| {
        let container = id(number);
        format!(
            r#"echo '{{"event":"launched","task":0,"container":"{container}","node":"{node}"}}';"#
        )
    };
    rig.run(1, &containers.iter().map(entry).collect::<String>());
    rig.exit_of(&id(1)).await;
    let attempt = Attempt { am_container: id(1), am_node: node, ..Default::default() };
    rig.cluster.edit(|state| state.application.attempts.push(attempt));
}

fn finish(rig: &Rig) {
    let finished = Application { state: ApplicationState::Finished.into(), ..Default::default() };
    rig.cluster.edit(|state| state.application.application = Some(finished));
}

/// The channel closes when `follow_job` returns.
fn follow(rig: &Rig) -> UnboundedReceiver<JobEvent> {
    let (client, (sender, events)) = (rig.client(), unbounded_channel());
    tokio::spawn(async move {
        follow_job(&client, "application_1_0001", |event| sender.send(event).unwrap())
            .await
            .unwrap()
    });
    events
}

#[tokio::test]
async fn a_job_that_has_already_ended_gives_all_of_its_output_in_whole_lines() {
    let (rig, _agent) = Rig::with_agent().await;
    rig.run(2, "yes aaaaaaaaaa | head -n 50000");
    rig.run(3, r"yes bbbbbb | head -n 50000; printf '\377no newline' >&2");
    rig.exit_of(&id(2)).await;
    rig.exit_of(&id(3)).await;
    // The last never started.
    run_master(&rig, &[2, 3, 4]).await;
    finish(&rig);

    let (mut events, mut stdout, mut stderr) = (follow(&rig), Vec::new(), Vec::new());
    while let Some(event) = soon(events.recv()).await {
        match event {
            JobEvent::Output(Output { stream: LogStream::Stdout, lines, .. }) => {
                stdout.extend(lines)
            }
            JobEvent::Output(Output { lines, .. }) => stderr.extend(lines),
            JobEvent::Notice(text) => panic!("{text}"),
        }
    }
    let stdout = String::from_utf8(stdout).unwrap();
    for line in ["aaaaaaaaaa", "bbbbbb"] {
        assert_eq!(stdout.lines().filter(|found| *found == line).count(), 50_000);
    }
    assert_eq!(stderr, b"\xffno newline");
}

#[tokio::test]
async fn output_is_live_and_following_outlasts_the_agent() {
    let (rig, agent) = Rig::with_agent().await;
    run_master(&rig, &[2, 3]).await;
    let mut events = follow(&rig);
    rig.run(2, "echo early; exec sleep 300");
    let early = Output { container: id(2), stream: LogStream::Stdout, lines: b"early\n".into() };
    assert_eq!(soon(events.recv()).await, Some(JobEvent::Output(early)));

    rig.shutdown.cancel();
    soon(agent).await.unwrap().unwrap();
    finish(&rig);
    let mut notices = String::new();
    while let Some(JobEvent::Notice(text)) = soon(events.recv()).await {
        notices += &text;
    }
    assert!(notices.contains(&format!("output from {} may be missing", id(3))), "{notices}");
}

#[tokio::test]
async fn the_tasks_label_is_checked_and_kept_from_the_am() {
    let rig = Rig::new();
    let job = |label: &str| Job {
        label: Some(label.into()),
        argv: vec!["true".into()],
        ..Job::default()
    };
    let refusal = submit_job(&rig.client(), &job("TASK|TSAK")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "there is no label TSAK");
    assert!(submit_job(&rig.client(), &Job { tasks: 0, ..job("TASK") }).await.is_err());
    assert_eq!(rig.cluster.state.borrow().submitted, None);

    submit_job(&rig.client(), &job("TASK")).await.unwrap();
    let submitted = rig.cluster.state.borrow().submitted.clone().unwrap();
    assert_eq!((submitted.label, submitted.master.unwrap().label), (None, None));
}
