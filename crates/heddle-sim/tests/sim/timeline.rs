//! What `apply` records for the timeline service.

use heddle_core::AppId;
use heddle_core::format::Needs;
use heddle_core::request::Request;
use heddle_core::timeline::{
    ContainerEnd, ContainerScope, Happening, Loss, Publishing, TimelineRequest, TimelineSettings,
    TimelineVersion,
};

use crate::support::*;

fn publish(c: &mut Cluster, scopes: [Option<ContainerScope>; 2], most_bytes: u64) {
    let publishing = scopes.map(|it| it.map(|containers| Publishing { containers, most_bytes }));
    let settings = TimelineSettings { has_collectors: true, publishing };
    c.send(Request::Timeline(Needs, TimelineRequest::Configure(settings)));
}

/// A container is named by its attempt's number and its own.
fn story(c: &Cluster, version: TimelineVersion, app: AppId) -> Vec<String> {
    let events = c.state().timeline().backlog(version).line(app);
    let words = events.map(|(_, event)| match &event.what {
        Happening::Submitted(_) => "submitted".into(),
        Happening::Launched => "launched".into(),
        Happening::Updated { queue, .. } => format!("in {queue}"),
        Happening::Registered(it) => format!("{} registered", it.id.number),
        Happening::AttemptEnded(it, end) => format!("{} {:?}", it.id.number, end.state),
        Happening::Granted(it) => format!("{}.{} granted", it.id.attempt.number, it.id.number),
        Happening::ContainerEnded(it, end) => {
            let how = match end {
                ContainerEnd::Exited { status, .. } => format!("exited {status}"),
                other => format!("{other:?}"),
            };
            format!("{}.{} {how}", it.id.attempt.number, it.id.number)
        }
        Happening::Ended(_, end) => format!("{:?}", end.state),
    });
    words.collect()
}

#[test]
fn every_attempt_and_container_has_a_start_and_an_end() {
    let mut c = Cluster::new(HALVES);
    publish(&mut c, [Some(ContainerScope::All), Some(ContainerScope::Masters)], 1 << 20);
    c.add(node("n1", 8));
    let app = c.managed("ann", "a", am(1));
    c.ask(app, 1, tasks(1, 1));
    let (master, _) = c.app(app).attempt.record.master.clone().unwrap();
    c.exit(master, 3).unwrap();
    c.run();
    c.send(Request::Move { app, caller: caller("ann"), queue: "b".into() });
    c.finish(app).unwrap();

    let mut expected = vec![
        "submitted",
        "1.1 granted",
        "launched",
        "1 registered",
        "1.2 granted",
        "1.1 exited 3",
        "1.2 WithAttempt",
        "1 Failed",
        "2.1 granted",
        "2 registered",
        "in root.b",
        "2.1 Unregistered",
        "2 Finished",
        "Finished",
    ];
    assert_eq!(story(&c, TimelineVersion::One, app), expected);
    expected.retain(|event| !event.starts_with("1.2"));
    assert_eq!(story(&c, TimelineVersion::Two, app), expected);
}

#[test]
fn a_backlog_that_nobody_drains_stays_bounded_and_holds_up_no_grant() {
    const ROOM: u64 = 16 * 1024;
    let mut c = Cluster::new("");
    publish(&mut c, [Some(ContainerScope::All), None], ROOM);
    c.add(node("n1", 200));
    let app = c.job("ann", "", tasks(150, 1));
    assert_eq!(c.count(app), 150);
    c.finish(app).unwrap();

    let tally = |c: &Cluster| c.state().timeline().backlog(TimelineVersion::One).tally();
    let full = tally(&c);
    assert!(full.waiting_bytes <= ROOM && full.lost[Loss::Full as usize] > 200, "{full:?}");
    assert!(
        story(&c, TimelineVersion::One, app).ends_with(&["1 Finished".into(), "Finished".into()])
    );
    publish(&mut c, [None, None], ROOM);
    let off = tally(&c);
    assert_eq!((off.waiting_bytes, off.lost[Loss::TurnedOff as usize]), (0, full.waiting));
}
