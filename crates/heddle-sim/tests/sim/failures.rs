//! What an application remembers of its failed containers.

use heddle_core::bounds::{FIRST_FAILURES_KEPT, LATEST_FAILURES_KEPT};
use heddle_core::model::{AppState, FailedContainers};
use heddle_core::request::Request;
use heddle_core::{AppId, ContainerId, State};

use crate::support::{Cluster, am, caller, id, node, tasks};

fn running(count: u32) -> (Cluster, AppId, Vec<ContainerId>) {
    let mut c = Cluster::logged("");
    c.add(node("n1", 200));
    let app = c.managed("ann", "default", am(1));
    c.ask(app, 1, tasks(count, 1));
    let tasks = c.task_ids(app);
    assert_eq!(tasks.len(), count as usize);
    (c, app, tasks)
}

fn kept(c: &Cluster, app: AppId) -> Vec<(ContainerId, i32)> {
    c.app(app).failed_containers.kept().map(|it| (it.exit.container, it.exit.status)).collect()
}

#[test]
fn a_failure_outlives_its_node_and_its_application_on_every_replica() {
    let (mut c, app, tasks) = running(2);
    let master = c.app(app).containers.ids().next().unwrap();
    c.wait_ms(5_000);
    c.exit(tasks[1], 3).unwrap();
    c.exit(master, -104).unwrap();
    c.stop_node(&id("n1")).unwrap();
    c.change_leader();
    c.send(Request::Kill { app, caller: caller("ann") });

    let mut follower = State::default();
    c.take_log().into_iter().for_each(|entry| drop(follower.apply(entry.term, entry)));
    assert_eq!(follower.app(app).unwrap(), c.app(app));
    assert_eq!(c.app(app).state(), AppState::Killed);
    assert_eq!(kept(&c, app), [(tasks[1], 3), (master, -104)]);
    let [task, master] = &c.app(app).failed_containers.first[..] else { panic!() };
    assert_eq!((&task.node, task.is_master, master.is_master), (&id("n1"), false, true));
    assert!(task.ended_ms - task.granted_ms >= 5_000);
}

#[test]
fn the_first_and_the_latest_are_kept_and_those_between_are_counted() {
    let (mut c, app, tasks) = running(150);
    let footprint = |c: &Cluster| c.state().footprints().map(|(_, bytes)| bytes).sum::<usize>();
    // The AM collects each exit, and its next call shows that it has.
    let fail = |c: &mut Cluster, tasks: &[ContainerId]| {
        tasks.iter().for_each(|task| c.exit(*task, 1).unwrap());
        c.run();
        c.ask(app, 2, crate::support::tasks(0, 1));
        footprint(c)
    };
    let [one, full, beyond] =
        [&tasks[..1], &tasks[1..149], &tasks[149..]].map(|it| fail(&mut c, it));
    let expected = tasks[..FIRST_FAILURES_KEPT].iter().chain(&tasks[150 - LATEST_FAILURES_KEPT..]);
    assert_eq!(kept(&c, app), Vec::from_iter(expected.map(|task| (*task, 1))));
    assert_eq!(c.app(app).failed_containers.omitted, 130);
    assert!(one < beyond && beyond <= full, "{one} {full} {beyond}");
}

#[test]
fn an_end_that_is_no_fault_of_the_container_is_left_out() {
    let (mut c, app, tasks) = running(9);
    for (task, status) in tasks.iter().zip([0, -100, -102, -105, -106, -107, -108]) {
        c.exit(*task, status).unwrap();
    }
    c.allocate(app, |call| call.releases = vec![tasks[7]]).unwrap();
    c.stop_node(&id("n1")).unwrap();
    c.run();
    assert_eq!((c.count(app), &*c.app(app).failed_containers), (0, &FailedContainers::default()));
}

#[test]
fn what_dies_while_an_ended_application_is_torn_down_is_left_out() {
    let (mut c, app, tasks) = running(5);
    c.set_teardown_allowance(1);
    c.request(Request::Kill { app, caller: caller("ann") }).unwrap();
    assert!(c.task_ids(app).contains(&tasks[4]));
    c.exit(tasks[4], 143).unwrap();
    c.run();
    assert_eq!(kept(&c, app), []);
}
