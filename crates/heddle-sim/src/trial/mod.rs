//! Trials: the real planner and `apply`, run in virtual time on a copy of a cluster's state.
//!
//! In a trial no container ends of itself, no AM asks for more, and no node leaves. So a trial says
//! what the scheduler would do with the work that is there now. Every question here is answered by
//! trials, and none by a formula of its own, so no answer can disagree with the scheduler.

mod fix;
mod nodes;
mod ration;
mod scaling;
mod search;
mod what_if;

use std::sync::Arc;

use heddle_config::{Live, Report};
use heddle_core::command::{Command, Entry};
use heddle_core::config::{Config, Source};
use heddle_core::model::{App, AskKey, Container};
use heddle_core::{AppId, Planner, Refusal, State};

pub use self::fix::{Change, Fix, Goal, Remedy, Setting, commands, fix};
pub use self::nodes::{NewNode, SizeSource};
pub use self::ration::{Ration, Spent};
pub use self::scaling::{PartitionAdvice, advise};
pub use self::what_if::{Effect, Hypothesis, Prospect, WhatIf, what_if};

/// How long a trial lasts at most, apart from preemption's warnings.
const HORIZON_MS: u64 = 600_000;
/// How long after its first rounds a trial goes on. The pauses that those rounds begin, between
/// preemption's cycles and between a gang's surveys, are usually over by then.
const LEAD_MS: u64 = 5_000;

// What each thing costs, in the units of a `Ration`.
const LOOKUP: u64 = 2;
const STEP: u64 = 20;
const ROUND: u64 = 100;
const PROPERTY: u64 = 50;
const EXPLANATION: u64 = 200;

/// The state that a question's trials start from, and the ration that they share.
#[derive(Clone, Copy)]
struct Origin<'a> {
    state: &'a State,
    ration: &'a Ration,
    weight: u64,
}

impl<'a> Origin<'a> {
    fn new(state: &'a State, ration: &'a Ration) -> Self {
        Self { state, ration, weight: state.trial_weight() }
    }

    /// Only one trial is alive at a time, which bounds a question's memory.
    fn trial(self) -> Result<Trial<'a>, Spent> {
        self.ration.spend(self.weight)?;
        let (state, now_ms) = (self.state.clone(), self.state.now_ms());
        let mut trial =
            Trial { origin: self, state, now_ms, planner: Planner::default(), alarm_ms: None };
        // A new planner visits every partition, and the leader's only those that a change touches. The
        // order in which asks are served depends on that, so the first visit is over before any change.
        trial.react()?;
        trial.now_ms = now_ms.saturating_add(LEAD_MS);
        Ok(trial)
    }

    /// What the one validator says of `source`, as a change to this cluster.
    fn validate(self, source: Source) -> Result<Report, Spent> {
        self.ration.spend(PROPERTY * (source.settings.len() + source.queues.len()) as u64)?;
        let labels = Vec::from_iter(self.state.labels().iter().map(|label| label.name));
        let busy_queues = &self.state.busy_queues();
        let live = Live { config: self.state.config(), labels: &labels, busy_queues };
        Ok(heddle_config::check(source, Some(live)))
    }
}

struct Trial<'a> {
    origin: Origin<'a>,
    state: State,
    now_ms: u64,
    planner: Planner,
    alarm_ms: Option<u64>,
}

impl Trial<'_> {
    /// Commits a command at once, and plans nothing.
    fn apply(&mut self, command: Command) -> Result<(), Refusal> {
        let (level, proposals) = (self.state.level(), vec![command.into()]);
        let entry = Entry { level, term: 0, now_ms: self.now_ms, proposals };
        self.state.apply(entry.term, entry).into_iter().try_for_each(|result| result.map(drop))
    }

    fn configure(&mut self, config: Arc<Config>) -> Result<(), Refusal> {
        self.apply(Command::Configure {
            config,
            summary: String::new(),
            author: Default::default(),
        })
    }

    /// Plans the rounds that take no time.
    fn react(&mut self) -> Result<(), Spent> {
        loop {
            let changes = self.state.take_changes();
            let plan = self.planner.plan(&self.state, changes, self.now_ms);
            self.origin
                .ration
                .spend(ROUND + LOOKUP * plan.work + STEP * plan.steps.len() as u64)?;
            self.alarm_ms = plan.alarm_ms;
            if !plan.steps.is_empty() {
                // A round is never refused: `apply` skips the steps that do not hold.
                _ = self.apply(self.state.round_of(plan.steps));
            } else if plan.alarm_ms.is_none_or(|at_ms| at_ms > self.now_ms) {
                return Ok(());
            }
        }
    }

    /// Lets time pass until the planner has no delay or preemption left to wait for.
    fn settle(&mut self) -> Result<(), Spent> {
        let preemption = self.state.settings().preemption.as_ref();
        let warning_ms =
            preemption.map_or(0, |it| it.wait_before_kill_ms.saturating_add(it.interval_ms));
        let end_ms = self.now_ms.saturating_add(HORIZON_MS).saturating_add(warning_ms);
        self.react()?;
        while let Some(at_ms) = self.alarm_ms.filter(|at_ms| *at_ms <= end_ms) {
            self.now_ms = at_ms;
            self.react()?;
        }
        Ok(())
    }

    /// The live containers that the trial has granted to an application.
    fn granted(&self, app: AppId) -> impl Iterator<Item = &Container> {
        let newest =
            self.origin.state.live_app(app).and_then(|app| app.containers.ids().next_back());
        let all = self.state.live_app(app).into_iter().flat_map(|app| app.containers.iter().rev());
        all.take_while(move |(id, _)| Some(*id) > newest).map(|(_, container)| container)
    }

    /// By how many containers, or increases, the trial has brought an ask down.
    fn granted_to(&self, app: AppId, key: AskKey) -> u32 {
        let count = |state: &State| {
            Some(state.live_app(app)?.attempt.asks.get(&key).map_or(0, |it| it.count))
        };
        let counts = count(self.origin.state).zip(count(&self.state));
        counts.map_or(0, |(before, after)| before.saturating_sub(after))
    }

    /// How many of the containers that an application had at the start it has lost.
    fn lost(&self, before: &App) -> u64 {
        let after = self.state.live_app(before.id).map_or(0, |app| app.containers.len());
        (before.containers.len() + self.granted(before.id).count()).saturating_sub(after) as u64
    }

    fn lost_in_all(&self) -> u64 {
        self.origin.state.live_apps().map(|app| self.lost(app)).sum()
    }
}

/// How many containers an application is waiting for.
fn waiting(app: &App) -> u64 {
    app.attempt.waiting().map(|(_, ask)| u64::from(ask.count)).sum()
}
