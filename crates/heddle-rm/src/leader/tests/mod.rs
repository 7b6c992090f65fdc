//! The leader alone: each test gives it events and reads its actions, in time that the test sets.

mod bounds;
mod fairness;
mod time;

use std::sync::Arc;

use heddle_core::command::{Allocation, Outcome, RequestId};
use heddle_core::config;
use heddle_core::format::NEWEST_LEVEL;
use heddle_core::model::{AskKey, Drawer, NodeSpec};
use heddle_core::request::{AskRequest, Heartbeat, Request, Submission};
use heddle_core::{AppId, AttemptId, Label, NamedResources};
use heddle_raft::Position;

use super::*;
use crate::calls::{Call, Reply};
use crate::clocks::Plausible;
use crate::{ConfigChange, Error};

const MEMORY_BYTES: usize = 16 << 20;
const NOON_MS: u64 = 1_700_000_000_000;

/// A test's caller is its name.
impl Caller for &'static str {
    fn has_given_up(&self) -> bool {
        *self == "gone"
    }
}

/// A leader, with what it has asked for and not yet been given.
struct Rig {
    leader: Leader<&'static str>,
    applied: Applied,
    steady_ms: u64,
    /// How far the leader's own wall clock, and the majority's, are ahead of the true time.
    own_skew_ms: i64,
    majority_skew_ms: i64,
    /// When, on the steady clock, the state's time last changed.
    applied_ms: u64,
    proposed: Option<LoggedEntry>,
    unconfirmed: Vec<PendingCall<&'static str>>,
    validations: Vec<(PendingCall<&'static str>, Box<Validation>)>,
    answers: Vec<(&'static str, Answer)>,
}

impl Rig {
    fn new_leader(term: u64, policy: Policy, now: Now) -> Leader<&'static str> {
        let properties = |prefix: &str, text: &str| {
            let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
            pairs.map(|(key, value)| (format!("{prefix}{key}"), value.into())).collect()
        };
        let settings = properties(
            "yarn.",
            "node-labels.enabled=true resourcemanager.max-completed-applications=1",
        );
        let queues = properties(
            "yarn.scheduler.capacity.root.",
            "queues=default,b default.capacity=50 b.capacity=50 default.maximum-am-resource-percent=1",
        );
        let config =
            heddle_config::check(config::Source::new(settings, queues), None).config.unwrap();
        let founding = Ok(Founding { config, labels: vec![], mappings: vec![], rules: vec![] });
        Leader::new(
            Setup { term, founding, policy, random: || [7; 24], memory_bytes: MEMORY_BYTES },
            now,
        )
    }

    fn serving(level: u8) -> Self {
        let now = Now { steady_ms: 0, wall_ms: NOON_MS, elapsed_state_ms: 0, plausible: None };
        let mut rig = Self {
            leader: Self::new_leader(1, Policy::current(), now),
            applied: Applied::default(),
            steady_ms: 0,
            own_skew_ms: 0,
            majority_skew_ms: 0,
            applied_ms: 0,
            proposed: None,
            unconfirmed: Vec::new(),
            validations: Vec::new(),
            answers: Vec::new(),
        };
        assert_eq!(rig.step([]), ["propose"]);
        assert_eq!(rig.commit(), ["ask for the level"]);
        assert_eq!(
            rig.step([Event::CommonLevel { level, expects_import: false }]),
            ["propose Found"]
        );
        let preparation = if level < 3 {
            &["serve"][..]
        } else {
            &["propose RollTokenSecret SetPolicy", "serve"]
        };
        assert_eq!(rig.commit_all(), preparation);
        rig
    }

    /// Elects another leader on the same state, and returns its actions up to serving.
    fn succeed(&mut self, policy: Policy) -> Vec<String> {
        self.leader = Self::new_leader(self.applied.at.term + 1, policy, self.now());
        let actions = self.step([]);
        [actions, self.commit_all()].concat()
    }

    fn true_ms(&self) -> u64 {
        NOON_MS + self.steady_ms
    }

    fn now(&self) -> Now {
        let agreed_ms = self.true_ms().saturating_add_signed(self.majority_skew_ms);
        Now {
            steady_ms: self.steady_ms,
            wall_ms: self.true_ms().saturating_add_signed(self.own_skew_ms),
            elapsed_state_ms: self.applied.state.now_ms() + self.steady_ms - self.applied_ms,
            plausible: Some(Plausible { earliest_ms: agreed_ms, latest_ms: agreed_ms }),
        }
    }

    fn step<const N: usize>(&mut self, events: [Event<&'static str>; N]) -> Vec<String> {
        let actions = self.leader.step(events, &self.applied, self.now());
        actions.into_iter().map(|action| self.take_up(action)).collect()
    }

    fn take_up(&mut self, action: Action<&'static str>) -> String {
        match action {
            Action::Propose(logged) => {
                let commands = logged.entry.proposals.iter().map(|it| format!(" {:?}", it.command));
                let kinds = commands.map(|text| {
                    text[..text.find(['(', '{']).unwrap_or(text.len())].trim_end().to_owned()
                });
                let words = format!("propose{}", String::from_iter(kinds));
                assert!(self.proposed.replace(logged).is_none(), "two entries are in flight");
                words
            }
            Action::Confirm(calls) => {
                let words = format!(
                    "confirm {}",
                    Vec::from_iter(calls.iter().map(|it| it.caller)).join(" ")
                );
                self.unconfirmed.extend(calls);
                words
            }
            Action::Validate(call, validation) => {
                let words = format!("validate {}", call.caller);
                self.validations.push((call, validation));
                words
            }
            Action::Answer(caller, answer) => {
                let words =
                    format!("{} {caller}", if answer.is_ok() { "answer" } else { "refuse" });
                self.answers.push((caller, answer));
                words
            }
            Action::AskForCommonLevel => "ask for the level".into(),
            Action::Serve => "serve".into(),
            Action::Fail(cause) => format!("fail: {cause}"),
        }
    }

    fn call(&mut self, caller: &'static str, call: Call, wait_ms: u64) -> Vec<String> {
        self.step([Event::Called(PendingCall::new(caller, Work::Call(Arc::new(call)), wait_ms))])
    }

    fn write(&mut self, caller: &'static str, request: Request) -> Vec<String> {
        self.call(caller, Call::Write { request, request_id: None, by: None }, 0)
    }

    /// Applies the entry in flight, by way of its bytes.
    fn commit(&mut self) -> Vec<String> {
        let bytes = self.proposed.take().expect("no entry is in flight").encode().unwrap();
        let logged = LoggedEntry::read(&mut &bytes[..], NEWEST_LEVEL).unwrap();
        let at = Position { term: logged.entry.term, index: self.applied.at.index + 1 };
        if logged.entry.now_ms > 0 {
            self.applied_ms = self.steady_ms;
        }
        let receipt = self.applied.apply(at, logged);
        self.step([Event::Committed(receipt.into())])
    }

    fn commit_all(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.proposed.is_some().then(|| self.commit())).flatten().collect()
    }

    fn confirm(&mut self) -> Vec<String> {
        let calls = take(&mut self.unconfirmed);
        self.step([Event::Confirmed(calls)])
    }

    fn validate(&mut self) -> Vec<String> {
        let (call, validation) = self.validations.remove(0);
        self.step([Event::Validated(call, validation.run().into())])
    }

    /// Lets time pass, with a step whenever the leader has asked for one.
    fn wait(&mut self, span_ms: u64) -> Vec<String> {
        let (until_ms, mut actions) = (self.steady_ms + span_ms, Vec::new());
        while self.steady_ms < until_ms {
            self.freeze(
                self.leader.next_step_ms().clamp(self.steady_ms + 1, until_ms) - self.steady_ms,
            );
            actions.extend(self.step([]));
        }
        actions
    }

    /// Lets time pass without a step.
    fn freeze(&mut self, span_ms: u64) {
        self.steady_ms += span_ms;
    }

    fn last_answer(&mut self) -> Answer {
        self.answers.pop().unwrap().1
    }

    fn add_node(&mut self) {
        self.boot_node(1);
    }

    fn boot_node(&mut self, boot_id: u64) {
        let spec = NodeSpec {
            id: "n:1".parse().unwrap(),
            boot_id,
            capacity: NamedResources::new(8_192, 8),
            rack: "/r".into(),
            attributes: Default::default(),
            reported_label: Default::default(),
            health_report: String::new(),
        };
        self.call("node", Call::RegisterNode(spec.into()), 0);
        assert_eq!(self.commit_all()[0], "answer node");
    }

    fn draw_id(&mut self, drawer: Drawer) -> AppId {
        self.write("ann", Request::NewApplication(Since(drawer)));
        self.commit_all();
        match self.last_answer() {
            Ok(Reply::Written(crate::Written { outcome: Outcome::Issued(app), .. })) => app,
            other => panic!("{other:?}"),
        }
    }

    /// Sees a request through, whichever way it takes.
    fn settle(&mut self, request: Request) -> Result<(), String> {
        self.write("caller", request);
        self.confirm();
        self.commit_all();
        self.last_answer().map(drop).map_err(|error| error.to_string())
    }

    /// Starts an application with an unmanaged AM.
    fn add_app(&mut self, user: &str, lifetime_ms: Option<u64>) -> AttemptId {
        let app = self.draw_id(Drawer::default());
        let submission =
            Submission { lifetime_ms, ..Submission::new(app, config::Caller::named(user)) };
        self.settle(Request::Submit(submission.into())).unwrap();
        self.call(
            "am",
            Call::RegisterMaster { attempt: app.attempt(1), tracking_url: String::new() },
            0,
        );
        assert_eq!(self.commit_all(), ["answer am"]);
        app.attempt(1)
    }
}

const NOTHING: [&str; 0] = [];

fn add_label(name: &str) -> Request {
    Request::AddLabels(vec![Label { name: name.parse().unwrap(), exclusive: true }])
}

fn idle_heartbeat() -> Call {
    let (running, exited, health_report, reported_label, sizes) = Default::default();
    let node = "n:1".parse().unwrap();
    Call::Heartbeat(Heartbeat {
        node,
        boot_id: 1,
        running,
        exited,
        health_report,
        reported_label,
        sizes,
    })
}

fn ask_for_one(attempt: AttemptId) -> Call {
    ask_for(1, attempt, 0)
}

fn ask_for(count: u32, attempt: AttemptId, response_id: u32) -> Call {
    let ask = AskRequest { size: NamedResources::new(1_024, 1), count, ..AskRequest::default() };
    let asks = vec![(AskKey { priority: 1, request_id: 0 }, ask)];
    Call::Allocate(Allocation { asks, ..Allocation::poll(attempt, response_id) })
}

fn set(key: &str, value: &str, by: &str) -> Call {
    let change = ConfigChange::Settings { set: [(key.into(), value.into())].into(), unset: vec![] };
    Call::Configure { change, dry_run: false, request_id: None, by: by.into() }
}

#[test]
fn calls_that_arrive_during_a_commit_share_the_next_entry() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    assert_eq!(rig.write("a", add_label("a")), ["propose AddLabels"]);
    for caller in ["b", "gone", "c"] {
        assert_eq!(rig.write(caller, add_label(caller)), NOTHING);
    }
    assert_eq!(rig.commit(), ["answer a", "propose AddLabels AddLabels"]);
    assert_eq!(rig.commit(), ["answer b", "answer c"]);
    assert_eq!(rig.wait(60_000), NOTHING);
}

#[test]
fn a_refusal_and_an_idle_heartbeat_wait_for_a_quorum_but_not_for_the_log() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    assert_eq!(rig.call("stranger", idle_heartbeat(), 0), ["confirm stranger"]);
    assert_eq!(rig.confirm(), ["refuse stranger"]);
    rig.add_node();
    assert_eq!(rig.call("node", idle_heartbeat(), 0), ["confirm node"]);
    assert_eq!(rig.confirm(), ["answer node"]);
}

#[test]
fn an_entry_confirms_only_the_calls_that_arrived_before_it_was_proposed() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    assert_eq!(rig.write("a", add_label("a")), ["propose AddLabels"]);
    assert_eq!(rig.call("early", idle_heartbeat(), 0), NOTHING);
    assert_eq!(rig.write("b", add_label("b")), NOTHING);
    assert_eq!(rig.commit(), ["answer a", "propose AddLabels"]);
    assert_eq!(rig.call("late", idle_heartbeat(), 0), NOTHING);
    assert_eq!(rig.commit(), ["answer b", "answer early", "confirm late"]);
    assert_eq!(rig.confirm(), ["answer late"]);
}

#[test]
fn a_slow_flush_does_not_hold_up_idle_heartbeats() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    rig.write("a", add_label("a"));
    rig.call("early", idle_heartbeat(), 0);
    rig.write("slow", add_label("b"));
    rig.commit();
    rig.call("late", idle_heartbeat(), 0);
    assert_eq!(rig.wait(BARRIER_DELAY_MS - 1), NOTHING);
    assert_eq!(rig.wait(1), ["confirm early late"]);
    assert_eq!(rig.call("later", idle_heartbeat(), 0), ["confirm later"]);
    assert_eq!(rig.confirm(), ["answer early", "answer late", "answer later"]);
}

#[test]
fn a_kind_of_configuration_change_waits_for_its_level_on_the_leader_too() {
    let change = ConfigChange::EditQueues(Default::default(), Default::default());
    let edit = Call::Configure { change, dry_run: false, request_id: None, by: "ann".into() };
    let mut rig = Rig::serving(2);
    rig.call("ann", edit, 0);
    assert_eq!(rig.confirm(), ["refuse ann"]);
    let refusal = rig.last_answer().unwrap_err().to_string();
    assert!(refusal.contains("needs format level 3"), "{refusal}");
}

#[test]
fn a_change_and_its_repeat_that_wait_together_are_audited_once() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.write("first", add_label("a"));
    for caller in ["original", "repeat"] {
        let request_id = Some(RequestId::unscoped("1"));
        rig.call(
            caller,
            Call::Write { request: add_label("b"), request_id, by: Some("ann".into()) },
            0,
        );
    }
    rig.commit_all();
    assert!(matches!(rig.answers[..], [_, ("original", Ok(_)), ("repeat", Ok(_))]));
    let audited = rig.applied.trail.latest(10).into_iter().filter(|it| it.note.by == "ann");
    assert_eq!(Vec::from_iter(audited.map(|it| it.note.what)), ["added labels b"]);
}

#[test]
fn a_repeated_request_is_answered_from_memory_unless_it_is_anothers() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    let by = |user: &str| {
        let request_id = Some(RequestId { id: "1".into(), scope: Since(user.into()) });
        Call::Write { request: Request::NewApplication(Default::default()), request_id, by: None }
    };
    assert_eq!(rig.call("ann", by("ann"), 0), ["propose NewApplication"]);
    assert_eq!(rig.commit(), ["answer ann"]);
    assert_eq!(rig.call("ann", by("ann"), 0), ["confirm ann"]);
    assert_eq!(rig.confirm(), ["answer ann"]);
    assert_eq!(rig.call("bob", by("bob"), 0), ["propose NewApplication"]);
}

#[test]
fn a_long_poll_ends_with_its_news_or_its_time() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    let attempt = rig.add_app("ann", None);
    assert_eq!(rig.call("node", idle_heartbeat(), 2_050), ["confirm node"]);
    assert_eq!(rig.confirm(), NOTHING);

    rig.call("am", ask_for_one(attempt), 0);
    assert_eq!(rig.commit(), ["answer am", "propose Round"]);
    assert_eq!(rig.call("am", Call::Allocate(Allocation::poll(attempt, 1)), 5_000), NOTHING);
    assert_eq!(rig.commit(), ["propose Allocate"]);
    assert_eq!(rig.commit(), ["answer am"]);
    assert!(matches!(rig.last_answer(), Ok(Reply::Allocated(reply)) if reply.granted.len() == 1));

    assert_eq!(rig.call("am", Call::Allocate(Allocation::poll(attempt, 2)), 5_000), ["confirm am"]);
    assert_eq!(rig.confirm(), NOTHING);
    rig.write(
        "ann",
        Request::Move { app: attempt.app, queue: "b".into(), caller: config::Caller::named("ann") },
    );
    assert_eq!(rig.commit_all(), ["answer ann", "propose Allocate", "answer am"]);

    assert_eq!(rig.wait(2_049), NOTHING);
    assert_eq!(rig.wait(1), ["answer node"]);
}

#[test]
fn a_silent_node_expires_but_not_for_the_leaders_own_freeze() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    rig.freeze(3_600_000);
    assert_eq!(rig.wait(599_000), NOTHING);
    assert_eq!(rig.wait(2_000), ["propose Expire"]);
}

#[test]
fn a_configuration_is_validated_again_if_another_came_between() {
    for bob_is_validated_first in [true, false] {
        let mut rig = Rig::serving(NEWEST_LEVEL);
        rig.call("ann", set("yarn.acl.enable", "true", "ann"), 0);
        rig.call("bob", set("yarn.admin.acl", "bob", "bob"), 0);
        assert_eq!(rig.confirm(), ["validate ann", "validate bob"]);
        assert_eq!(rig.validate(), ["propose Configure"]);
        let actions = match bob_is_validated_first {
            true => [rig.validate(), rig.commit()],
            false => [rig.commit(), rig.validate()],
        };
        assert_eq!(actions.concat(), ["answer ann", "validate bob"]);
        assert_eq!([rig.validate(), rig.commit()].concat(), ["propose Configure", "answer bob"]);
        assert!(matches!(rig.last_answer(), Ok(Reply::Configured(report)) if report.version == 3));
        assert_eq!(rig.applied.state.config().source.settings.len(), 4);
    }
}

#[test]
fn a_leader_with_another_policy_commits_it_and_apply_follows_that() {
    let mut stricter = Policy::current();
    stricter.bounds.labels = 1;
    for (level, start, second_label) in [
        (2, &["propose", "serve"][..], "answer b"),
        (3, &["propose", "propose SetPolicy", "serve"], "refuse b"),
    ] {
        let mut rig = Rig::serving(level);
        assert_eq!(rig.succeed(stricter.clone()), start);
        rig.write("a", add_label("a"));
        rig.write("b", add_label("b"));
        assert_eq!(rig.commit_all().last().unwrap(), second_label);
        assert_eq!(rig.wait(5_000), NOTHING);
    }
}

#[test]
fn a_command_above_the_level_in_force_is_refused_with_the_remedy() {
    let command = || Command::SetPolicy(Policy::current().into()).into();
    let refusal = Rig::serving(2).applied.state.within_level(command()).unwrap_err();
    assert!(Error::from(refusal).to_string().ends_with("run `heddle level raise 3`"));
    assert!(Rig::serving(3).applied.state.within_level(command()).is_ok());
}
