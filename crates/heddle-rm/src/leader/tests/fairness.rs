//! One user cannot take another's id, memory or turn.

use super::*;

fn proven(name: &str) -> Drawer {
    Drawer { name: name.into(), is_proven: true }
}

fn submit(app: AppId, user: &str, submitter: Drawer) -> Request {
    let submission = Submission::new(app, config::Caller::named(user));
    Request::Submit(Submission { submitter: Since(submitter), ..submission }.into())
}

fn kill(app: AppId) -> Request {
    Request::Kill { app, caller: config::Caller::named("ann") }
}

#[test]
fn an_id_is_used_once_even_after_its_application_is_forgotten() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let [first, second] = ["ann", "ann"].map(|user| rig.add_app(user, None).app);
    [first, second].into_iter().for_each(|app| rig.settle(kill(app)).unwrap());
    assert!(rig.applied.state.app(first).is_err());
    for user in ["ann", "bob"] {
        assert!(
            rig.settle(submit(first, user, Drawer::default()))
                .unwrap_err()
                .contains("used already")
        );
    }
}

#[test]
fn an_id_is_kept_for_a_drawer_whose_name_is_proved_and_for_no_other() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let app = rig.draw_id(proven("ann"));
    for thief in [proven("bob"), Drawer { is_proven: false, ..proven("ann") }] {
        assert!(
            rig.settle(submit(app, "bob", thief)).unwrap_err().contains("issued to someone else")
        );
    }
    assert_eq!(rig.settle(submit(app, "ann", proven("ann"))), Ok(()));
    assert_eq!(rig.settle(submit(app, "ann", proven("ann"))), Ok(()));

    let app = rig.draw_id(Drawer { name: "oozie".into(), is_proven: false });
    assert_eq!(rig.settle(submit(app, "ann", Drawer::default())), Ok(()));
}

#[test]
fn of_two_users_who_submit_under_one_id_only_the_first_is_acknowledged() {
    for level in [2, 3] {
        let mut rig = Rig::serving(level);
        let app = rig.draw_id(Drawer::default());
        rig.write("ann", submit(app, "ann", Drawer::default()));
        rig.write("bob", submit(app, "bob", Drawer::default()));
        let answers = rig.commit_all().into_iter().filter(|it| !it.starts_with("propose"));
        assert_eq!(Vec::from_iter(answers), ["answer ann", "refuse bob"]);
        assert!(
            rig.settle(submit(app, "bob", Drawer::default()))
                .unwrap_err()
                .contains("another user's")
        );
    }
}

#[test]
fn an_id_that_was_drawn_just_before_the_raise_can_be_used_after_it() {
    let mut rig = Rig::serving(2);
    let app = rig.draw_id(Drawer::default());
    let raise = Change { raises_to: Some(3), ..Command::Expire(Vec::new()).into() };
    rig.step([Event::Called(PendingCall::new("ann", Work::Record(raise.into()), 0))]);
    rig.commit_all();
    assert_eq!(rig.settle(submit(app, "ann", proven("ann"))), Ok(()));
}

#[test]
fn a_burst_of_large_submissions_stops_at_its_users_share_and_others_go_on() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let large = |app, user: &str| {
        let ask = AskRequest { size: NamedResources::new(1_024, 1), ..AskRequest::default() };
        let master = Some((ask, vec![0; 500 << 10].into()));
        Request::Submit(
            Submission { master, ..Submission::new(app, config::Caller::named(user)) }.into(),
        )
    };
    let ids = Vec::from_iter((0..42).map(|_| rig.draw_id(Drawer::default())));
    ids[2..].iter().for_each(|app| _ = rig.write("bob", large(*app, "bob")));
    rig.commit_all();
    assert_eq!(rig.applied.state.live_apps().count(), MEMORY_BYTES / 2 / (506 << 10));
    let refusal = rig.answers.iter().find_map(|(_, it)| it.as_ref().err()).unwrap().to_string();
    assert!(refusal.contains("user bob") && refusal.contains("share of 8 MB"), "{refusal}");

    assert_eq!(rig.settle(large(ids[0], "ann")), Ok(()));
    assert!(rig.settle(large(ids[1], "bob")).is_err());
    ids[2..6].iter().for_each(|app| rig.settle(kill(*app)).unwrap());
    rig.wait(100);
    assert_eq!(rig.settle(large(ids[1], "bob")), Ok(()));
}

#[test]
fn heavy_calls_take_turns_by_user_and_light_ones_share_each_entry_with_them() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let attempts = ["bob", "bob", "bob", "cy"].map(|user| (user, rig.add_app(user, None)));
    assert_eq!(rig.write("first", add_label("a")), ["propose AddLabels"]);
    for (user, attempt) in attempts {
        let place = heddle_core::model::Place { count: 1, strict: false };
        let places = (0..10_000).map(|host| (format!("h{host}").into(), place)).collect();
        let size = NamedResources::new(1_024, 1);
        let ask = AskRequest { size, count: 1, places, ..AskRequest::default() };
        let asks = vec![(AskKey { priority: 1, request_id: 0 }, ask)];
        rig.call(user, Call::Allocate(Allocation { asks, ..Allocation::poll(attempt, 0) }), 0);
    }
    rig.write("ann", add_label("b"));
    assert_eq!(rig.commit(), ["answer first", "propose AddLabels Allocate"]);
    assert_eq!(rig.commit(), ["answer ann", "answer bob", "propose Allocate"]);
    assert_eq!(rig.commit(), ["answer cy", "propose Allocate"]);
    assert_eq!(rig.commit_all(), ["answer bob", "propose Allocate", "answer bob"]);
}

#[test]
fn nodes_stop_at_a_share_of_their_own_and_a_known_one_may_always_return() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let mut register = |host: usize, boot_id| {
        let attributes = (0..64).map(|n| (format!("{n:0>255}").into(), "v".repeat(255).into()));
        let spec = NodeSpec {
            id: format!("n{host:03}:1").parse().unwrap(),
            boot_id,
            capacity: NamedResources::new(8_192, 8),
            rack: "/r".into(),
            attributes: attributes.collect(),
            reported_label: Default::default(),
            health_report: String::new(),
        };
        rig.settle(Request::RegisterNode(spec.into()))
    };
    let joined = (0..1_000).take_while(|host| register(*host, 1).is_ok()).count();
    assert_eq!(joined, MEMORY_BYTES / 2 / 46_470);
    assert!(format!("{:?}", register(joined, 1)).contains("share of 8 MB"));
    assert_eq!(register(0, 2), Ok(()));
    rig.add_app("ann", None);
}

#[test]
fn asks_count_against_the_share_by_their_hosts_and_may_always_be_withdrawn() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let attempt = rig.add_app("bob", None);
    let mut ask = |response_id, request_id, count| {
        let place = heddle_core::model::Place { count: 1, strict: false };
        let places = (0..15_000).map(|host| (format!("h{host}").into(), place)).collect();
        let ask = AskRequest {
            size: NamedResources::new(1_024, 1),
            count,
            places,
            ..AskRequest::default()
        };
        let asks = vec![(AskKey { priority: 1, request_id }, ask)];
        rig.wait(100);
        rig.call(
            "am",
            Call::Allocate(Allocation { asks, ..Allocation::poll(attempt, response_id) }),
            0,
        );
        rig.commit_all();
        rig.last_answer().is_ok()
    };
    assert_eq!([ask(0, 0, 1), ask(1, 1, 1), ask(2, 2, 1)], [true, true, false]);
    assert_eq!([ask(2, 1, 5), ask(3, 0, 0), ask(4, 2, 1)], [true; 3]);
}

#[test]
fn moves_void_nobodys_proposal_and_users_take_turns_at_them() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let [bobs, cys, anns] = ["bob", "cy", "ann"].map(|user| rig.add_app(user, None));
    let move_to = |app, user: &str, queue: &str| Request::Move {
        app,
        caller: config::Caller::named(user),
        queue: queue.into(),
    };
    rig.call("admin", set("yarn.admin.acl", "ann", "admin"), 0);
    rig.confirm();
    for queue in ["b", "default"].repeat(50) {
        rig.write("bob", move_to(bobs.app, "bob", queue));
    }
    rig.call("ann", ask_for_one(anns), 0);
    rig.write("cy", move_to(cys.app, "cy", "b"));
    rig.validate();
    let answers = [rig.commit(), rig.commit(), rig.commit()].concat();
    let expected = [
        "answer bob",
        "propose Allocate Move",
        "answer ann",
        "answer cy",
        "propose Configure",
        "answer admin",
        "propose Move",
    ];
    assert_eq!(answers, expected);
}
