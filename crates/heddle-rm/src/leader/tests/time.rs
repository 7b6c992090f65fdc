//! Deadlines and bills follow elapsed time, whatever the wall clocks do.

use heddle_core::model::AppState;

use super::*;

const DAY_MS: i64 = 86_400_000;

impl Rig {
    /// Lets time pass, and commits whatever the leader proposes meanwhile.
    fn run_for(&mut self, span_ms: u64) {
        for _ in 0..span_ms / 100 {
            self.wait(100);
            self.commit_all();
        }
    }

    /// Starts an application that holds 1,024 MB and may live for ten seconds.
    fn add_short_lived_app(&mut self) -> AppId {
        let attempt = self.add_app("ann", Some(10_000));
        self.call("am", ask_for_one(attempt), 0);
        self.commit_all();
        attempt.app
    }

    /// Checks that the application, which has run for `lived_ms`, ends after ten seconds in all and
    /// is billed for those.
    #[track_caller]
    fn assert_ends_on_time(&mut self, app: AppId, lived_ms: u64) {
        self.run_for(9_900 - lived_ms);
        assert_eq!(self.applied.state.app(app).unwrap().state(), AppState::Running);
        self.run_for(700);
        let app = self.applied.state.app(app).unwrap();
        assert_eq!(app.state(), AppState::Killed);
        let billed = app.resource_seconds(0).memory_mb();
        assert!((10_240..11_000).contains(&billed), "billed for {billed} MB-seconds");
    }

    /// Applies an entry as a leader would that wrote its own wall clock, a day fast, into it.
    fn poison(&mut self) {
        let (level, now_ms) = (self.applied.state.level(), self.true_ms() + DAY_MS as u64);
        let entry = Entry { level, term: self.applied.at.term, now_ms, proposals: Vec::new() };
        self.applied.apply(self.applied.at, LoggedEntry { entry, notes: Since::default() });
        self.applied_ms = self.steady_ms;
    }

    fn state_time_error_ms(&mut self) -> u64 {
        self.settle(add_label("now")).unwrap();
        self.applied
            .state
            .now_ms()
            .abs_diff(self.true_ms().saturating_add_signed(self.majority_skew_ms))
    }
}

#[test]
fn one_wrong_clock_changes_nothing_even_when_it_takes_the_lead() {
    for (level, own_skew_ms) in [(2, DAY_MS), (2, -DAY_MS), (3, DAY_MS), (3, -DAY_MS)] {
        let mut rig = Rig::serving(level);
        rig.add_node();
        let app = rig.add_short_lived_app();
        rig.run_for(2_000);
        rig.own_skew_ms = own_skew_ms;
        rig.run_for(2_000);
        assert_eq!(rig.succeed(Policy::current()), ["propose", "serve"]);
        rig.assert_ends_on_time(app, 4_000);
        assert_eq!(rig.state_time_error_ms(), 0);
    }
}

#[test]
fn when_every_clock_is_stepped_the_time_follows_and_no_deadline_moves() {
    for skew_ms in [DAY_MS, -DAY_MS, 5_000, -5_000, 1_500] {
        let mut rig = Rig::serving(NEWEST_LEVEL);
        rig.add_node();
        let app = rig.add_short_lived_app();
        rig.run_for(6_000);
        (rig.own_skew_ms, rig.majority_skew_ms) = (skew_ms, skew_ms);
        rig.assert_ends_on_time(app, 6_000);
        assert_eq!(rig.state_time_error_ms(), 0);
    }
}

#[test]
fn a_shift_that_is_slow_to_commit_loses_no_time_and_needs_no_other() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    (rig.own_skew_ms, rig.majority_skew_ms) = (1_500, 1_500);
    assert_eq!(rig.wait(1_000), ["propose ShiftTime"]);
    rig.commit_all();
    assert_eq!(rig.wait(1_000), NOTHING);
    assert_eq!(rig.state_time_error_ms(), 0);
}

#[test]
fn a_drain_ends_on_elapsed_time() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    rig.add_short_lived_app();
    let targets = vec!["n".parse().unwrap()];
    rig.settle(Request::Drain { targets, timeout_ms: Some(3_000) }).unwrap();
    for (skew_ms, has_left) in [(DAY_MS, false), (-DAY_MS, false), (0, true)] {
        (rig.own_skew_ms, rig.majority_skew_ms) = (skew_ms, skew_ms);
        rig.run_for(1_200);
        assert_eq!(rig.applied.state.nodes().all(|node| node.departure.is_some()), has_left);
    }
}

#[test]
fn an_outage_is_not_counted_and_the_time_is_right_before_any_call_is_served() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_node();
    let app = rig.add_short_lived_app();
    rig.freeze(3_600_000);
    rig.applied_ms = rig.steady_ms;
    assert_eq!(rig.succeed(Policy::current()), ["propose", "propose ShiftTime", "serve"]);
    assert_eq!(rig.applied.state.now_ms(), rig.true_ms());
    assert_eq!(rig.applied.state.app(app).unwrap().submitted_ms, NOON_MS);
    rig.assert_ends_on_time(app, 0);
}

#[test]
fn a_stored_time_that_is_a_day_ahead_stalls_nothing_and_is_put_right_at_level_3() {
    let mut rig = Rig::serving(2);
    rig.add_node();
    let older = rig.add_app("ann", Some(60_000)).app;
    rig.poison();
    rig.succeed(Policy::current());
    let app = rig.add_short_lived_app();
    rig.assert_ends_on_time(app, 0);

    let raise = Change { raises_to: Some(3), ..Command::Expire(Vec::new()).into() };
    rig.step([Event::Called(PendingCall::new("ann", Work::Record(raise.into()), 0))]);
    rig.run_for(48_000);
    assert_eq!(rig.state_time_error_ms(), 0);
    assert_eq!(rig.applied.state.app(app).unwrap().submitted_ms, NOON_MS);
    assert!(rig.applied.state.live_app(older).is_some());
    rig.run_for(2_000);
    assert!(rig.applied.state.live_app(older).is_none());
}

#[test]
fn a_deadline_that_passed_just_before_a_change_of_leader_is_kept_though_the_clocks_go_back() {
    for level in [2, 3] {
        let mut rig = Rig::serving(level);
        rig.wait(100);
        let app = rig.add_app("ann", Some(150)).app;
        rig.wait(200);
        rig.settle(add_label("later")).unwrap();
        assert!(rig.applied.state.live_app(app).is_some());
        (rig.own_skew_ms, rig.majority_skew_ms) = (-DAY_MS, -DAY_MS);
        rig.succeed(Policy::current());
        rig.run_for(1_000);
        assert!(rig.applied.state.live_app(app).is_none());
    }
}

#[test]
fn the_time_is_recorded_each_minute_while_an_application_runs() {
    let mut rig = Rig::serving(NEWEST_LEVEL);
    rig.add_app("ann", None);
    assert_eq!(rig.wait(59_900), NOTHING);
    assert_eq!(rig.wait(200), ["propose"]);
}
