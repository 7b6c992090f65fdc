//! What grows with a job's history stays within bounds.

use heddle_core::format::encoded_len;
use heddle_core::model::Exit;
use heddle_core::{AllocateReply, ContainerId};

use super::*;

impl Rig {
    fn allocate(&mut self, call: Call) -> AllocateReply {
        self.call("am", call, 0);
        self.confirm();
        self.commit_all();
        match self.last_answer() {
            Ok(Reply::Allocated(reply)) => *reply,
            other => panic!("{other:?}"),
        }
    }

    fn report_exits(&mut self, boot_id: u64, containers: impl Iterator<Item = ContainerId>) {
        let Call::Heartbeat(idle) = idle_heartbeat() else { unreachable!() };
        let exited =
            containers.map(|container| Exit { container, status: 0, diagnostics: String::new() });
        self.call(
            "node",
            Call::Heartbeat(Heartbeat { boot_id, exited: exited.collect(), ..idle }),
            0,
        );
        self.commit_all();
    }
}

#[test]
fn news_that_one_reply_cannot_hold_comes_in_the_next_ones_with_nothing_lost() {
    let (mut rig, mut policy) = (Rig::serving(NEWEST_LEVEL), Policy::current());
    (policy.bounds.grants_per_delivery, policy.bounds.exits_per_delivery) = (3, 2);
    rig.succeed(policy);
    rig.add_node();
    let attempt = rig.add_app("ann", None);
    let poll = |response_id| Call::Allocate(Allocation::poll(attempt, response_id));
    rig.allocate(ask_for(4, attempt, 0));

    let granted = [1, 1, 2, 3].map(|response_id| rig.allocate(poll(response_id)).granted);
    assert_eq!(granted.each_ref().map(Vec::len), [3, 3, 1, 0]);
    rig.report_exits(1, granted[1..].iter().flatten().map(|grant| grant.id));
    let exited = [3, 4, 5].map(|response_id| rig.allocate(poll(response_id)).exited);
    assert_eq!(exited.each_ref().map(Vec::len), [2, 2, 0]);
    assert!(exited.iter().flatten().map(|exit| exit.container.number).eq(1..=4));
}

#[test]
fn an_application_does_not_grow_with_the_nodes_that_it_has_outlived() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    let (attempt, mut response_id) = (rig.add_app("ann", None), 0);
    let sizes = Vec::from_iter((2..100).map(|boot_id| {
        rig.boot_node(boot_id);
        response_id = rig.allocate(ask_for(1, attempt, response_id)).response_id;
        let reply = rig.allocate(Call::Allocate(Allocation::poll(attempt, response_id)));
        response_id = reply.response_id;
        rig.report_exits(boot_id, reply.granted.iter().map(|grant| grant.id));
        encoded_len(NEWEST_LEVEL, rig.applied.state.app(attempt.app).unwrap()).unwrap()
    }));
    assert_eq!(rig.applied.state.totals().completed, 98);
    // A few counters take two bytes more once they pass 250.
    assert!(sizes[97] < sizes[0] + 16, "{sizes:?}");
}

#[test]
fn an_am_that_is_behind_with_its_exits_gets_no_more_grants_than_exits() {
    let (mut rig, mut policy) = (Rig::serving(NEWEST_LEVEL), Policy::current());
    (policy.bounds.grants_per_delivery, policy.bounds.exits_per_delivery) = (3, 1);
    rig.succeed(policy);
    rig.add_node();
    let attempt = rig.add_app("ann", None);
    let poll = |response_id| Call::Allocate(Allocation::poll(attempt, response_id));
    rig.allocate(ask_for(8, attempt, 0));
    let granted = rig.allocate(poll(1)).granted;
    rig.report_exits(1, granted.iter().map(|grant| grant.id));
    let replies = [2, 3, 4].map(|response_id| rig.allocate(poll(response_id)));
    assert_eq!(replies.map(|it| (it.granted.len(), it.exited.len())), [(1, 1), (1, 1), (3, 1)]);
}

#[test]
fn a_finished_application_does_not_keep_the_hosts_that_its_am_asked_for() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let (app, caller) = (rig.draw_id(Drawer::default()), config::Caller::named("ann"));
    let place = heddle_core::model::Place { count: 1, strict: false };
    let places = (0..10_000).map(|host| (format!("h{host}").into(), place)).collect();
    let ask = AskRequest { size: NamedResources::new(1_024, 1), places, ..AskRequest::default() };
    let master = Some((ask, vec![0; 1_000].into()));
    rig.settle(Request::Submit(
        Submission { master, ..Submission::new(app, caller.clone()) }.into(),
    ))
    .unwrap();
    rig.settle(Request::Kill { app, caller }).unwrap();
    assert!(encoded_len(NEWEST_LEVEL, rig.applied.state.app(app).unwrap()).unwrap() < 500);
}
