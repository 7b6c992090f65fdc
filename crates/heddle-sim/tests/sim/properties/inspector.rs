//! A follower that judges each of the leader's decisions before it applies it.
//!
//! The inspector counts use from the containers themselves, so a fault in the accounting shows.

use heddle_core::command::{Command, Entry, Placement, Step};
use heddle_core::explain::{Blocker, RuledOut, Waiting};
use heddle_core::model::{App, Container, Node, NodeState};
use heddle_core::{AttemptId, Name, Partition, Planner, Queue, Resources, State};

use super::constraints::meets;

use super::preemption::{Kills, judge_kill};

use super::gangs::{Groups, judge_group};

pub(super) type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($fault:tt)*) => {
        if !$holds {
            return Err(format!($($fault)*));
        }
    };
}

/// Counts of the decisions that were judged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    pub placed: usize,
    pub borrowed: usize,
    pub fallen_back: usize,
    pub reserved: usize,
    pub preempted: usize,
    pub kills: Kills,
    pub increased: usize,
    pub groups: Groups,
    pub constrained: usize,
    /// The steps that runs have saved.
    pub gathered: usize,
}

#[derive(Default)]
pub(super) struct Inspector {
    state: State,
    now_ms: u64,
}

impl Inspector {
    pub(super) fn follow(&mut self, log: Vec<Entry>, seen: &mut Seen) -> Verdict {
        for entry in log {
            // A round is always the first proposal of its entry.
            if let Some(Command::Round(steps)) = entry.proposals.first().map(|p| &p.command) {
                let mut state = self.state.clone();
                for step in steps {
                    judge(&state, step, seen).map_err(|fault| format!("{step:?} {fault}"))?;
                    let proposals = vec![Command::Round(vec![step.clone()]).into()];
                    state.apply(entry.term, Entry { proposals, ..entry });
                }
                seen.gathered += self.runs_have_the_same_effect(steps, &entry)?;
            }
            self.now_ms = entry.now_ms;
            self.state.apply(entry.term, entry);
        }
        Ok(())
    }

    /// A replica's leader gathers a round's placements into runs. Returns how many steps that saves.
    fn runs_have_the_same_effect(&self, steps: &[Step], entry: &Entry) -> Result<usize, String> {
        let Command::Round(gathered) = self.state.round_of(steps.to_vec()) else { unreachable!() };
        let saved = steps.len() - gathered.len();
        let [one_by_one, in_runs] = [steps.to_vec(), gathered].map(|steps| {
            let (mut state, proposals) = (self.state.clone(), vec![Command::Round(steps).into()]);
            state.apply(entry.term, Entry { proposals, ..*entry });
            state
        });
        require!(in_runs.stored() == one_by_one.stored(), "{steps:?} have another effect in runs");
        in_runs.broken_invariants().pop().map_or(Ok(saved), Err)
    }

    /// Compares states. The leader's may have been through snapshots, which the inspector's never is.
    pub(super) fn agrees_with(&self, leader: &State) -> Verdict {
        if let Some(fault) = leader.broken_invariants().pop() {
            return Err(fault);
        }
        for partition in leader.labels().partitions() {
            for queue in leader.queues().iter() {
                let accounted = leader.queue_figures(queue.ix, &partition).usage.used;
                let counted = running(&self.state, queue, &partition)
                    + reserved(&self.state, queue, &partition);
                require!(accounted == counted, "the accounting does not add up for {}", queue.path);
            }
        }
        for app in leader.live_apps() {
            census_agrees_with_a_scan(leader, app)?;
        }
        require!(leader.stored() == self.state.stored(), "the replicas have diverged");
        Ok(())
    }

    /// Checks that no ask could be placed. Every delay must have run out.
    pub(super) fn finds_nothing_placeable(&self) -> Verdict {
        let state = &self.state;
        for app in state.live_apps() {
            for cause in state.explain(app).flat_map(|waiting| waiting.causes) {
                let blocker = cause.blocker;
                require!(
                    !matches!(
                        blocker,
                        Blocker::Nothing | Blocker::LocalityDelay | Blocker::BorrowDelay
                    ),
                    "{} waits for {:?} though it could be placed: {blocker:?}",
                    app.id,
                    cause.partition
                );
            }
        }
        // A new leader has nothing asleep in its indexes.
        let steps = Planner::default().plan(state, Default::default(), self.now_ms).steps;
        let overlooked = steps.iter().find(|step| match step {
            Step::Group(group, _) => !group.place.is_empty(),
            _ => matches!(step, Step::Place(_) | Step::Activate(_)),
        });
        require!(overlooked.is_none(), "a new leader finds {overlooked:?}");
        Ok(())
    }
}

/// The census is put together from counts of like nodes. This judges each node by itself.
fn census_agrees_with_a_scan(state: &State, app: &App) -> Verdict {
    // The core does not say whether an AM's own blacklist is in force.
    if app.awaits_master() && !app.am_blacklist.is_empty() {
        return Ok(());
    }
    for Waiting { ask, causes, .. } in state.explain(app).take(2) {
        let fits = |room| state.settings().calculator.fits(ask.size, room);
        let is_requested = |node: &Node| {
            ask.places.get(node.host()).is_some_and(|host| host.count > 0 && !host.strict)
                || match ask.places.get(&node.spec.rack) {
                    Some(rack) => !rack.strict && (rack.count > 0 || !ask.strict),
                    None => !ask.strict,
                }
        };
        let is_blacklisted = |node: &Node| {
            [node.host(), &node.spec.rack].iter().any(|name| app.attempt.blacklist.contains(*name))
        };
        for cause in causes {
            let filter = |node: &Node| match node.state() {
                NodeState::Running if node.label.held => Some(RuledOut::Held),
                _ if *node.partition() != cause.partition => Some(RuledOut::OtherPartition),
                NodeState::Departed(_) => Some(RuledOut::Departed),
                NodeState::Unhealthy => Some(RuledOut::Unhealthy),
                NodeState::Decommissioning => Some(RuledOut::Draining),
                _ if !fits(node.total) => Some(RuledOut::TooSmall),
                _ if !is_requested(node) => Some(RuledOut::NotRequested),
                _ if is_blacklisted(node) => Some(RuledOut::Blacklisted),
                _ if ask.constraint().is_some_and(|it| !meets(state, app, it, node)) => {
                    Some(RuledOut::Constraint)
                }
                _ if node.reservation.is_some() => Some(RuledOut::Reserved),
                _ => (!fits(node.free())).then_some(RuledOut::Full),
            };
            let mut scanned: Vec<_> = state.nodes().filter_map(filter).collect();
            scanned.sort_by_key(|filter| *filter as usize);
            let counted = cause.census.filters().flat_map(|(filter, n)| vec![filter; n as usize]);
            require!(counted.eq(scanned.clone()), "{:?} should be {scanned:?}", cause.census);
        }
    }
    Ok(())
}

fn judge(state: &State, step: &Step, seen: &mut Seen) -> Verdict {
    match step {
        Step::Place(placement) => judge_placement(state, placement, seen)?,
        Step::Reserve { .. } => seen.reserved += 1,
        // The step before preempted the victim's AM, which ended the victim too.
        Step::Preempt(victim) if !is_live(state, victim.attempt) => {}
        Step::Preempt(victim) => {
            seen.preempted += 1;
            let node = state.container(*victim).and_then(|victim| state.node(victim.node));
            let reservation = node.and_then(|node| node.reservation.as_deref());
            require!(reservation.is_some_and(|r| r.victims.contains(victim)), "was not announced");
            judge_kill(state, *victim, &mut seen.kills)?;
        }
        Step::Activate(_) | Step::Unreserve { .. } | Step::TearDown(_) => {}
        Step::KeepOutMasters(..) => {}
        Step::PlaceRun(..) => unreachable!("the planner places one container at a time"),
        Step::Group(group, _) => {
            let (mut after, proposals) =
                (state.clone(), vec![Command::Round(vec![step.clone()]).into()]);
            after.apply(0, Entry { level: state.level(), term: 0, now_ms: 0, proposals });
            judge_group(state, &after, group, &mut seen.groups)?;
        }
    }
    Ok(())
}

fn is_live(state: &State, attempt: AttemptId) -> bool {
    state.live_app(attempt.app).is_some_and(|app| app.attempt.id() == attempt)
}

fn judge_placement(state: &State, placement: &Placement, seen: &mut Seen) -> Verdict {
    let app = state.live_app(placement.attempt.app).ok_or("is for no application")?;
    let ask = app.attempt.asks.get(&placement.key).filter(|ask| ask.count > 0);
    let ask = ask.filter(|_| app.attempt.activated).ok_or("was not asked for")?;
    require!(ask.gang.is_none(), "is one container of a gang");
    let node = state.node(placement.node).filter(|node| node.is_active());
    let node = node.ok_or("is on a node that takes no work")?;
    let (partition, calculator) = (node.partition(), state.settings().calculator);

    let is_here = |_: &App, other: &Node| other.key == node.key;
    require!(calculator.fits(ask.size, node.total - sum(state, is_here)), "overfills its node");
    let is_listed = |place: &Name| place == node.host() || *place == node.spec.rack;
    require!(!app.attempt.blacklist.iter().any(is_listed), "is on a blacklisted node");
    require!(!ask.strict || ask.places.keys().any(is_listed), "strays from its hosts and racks");

    if let Some(constraint) = ask.constraint() {
        seen.constrained += 1;
        require!(meets(state, app, constraint, node), "breaks its constraint {constraint}");
    }
    if let Some(increase) = ask.increase() {
        seen.increased += 1;
        super::resizing::judge_increase(state, app, increase, node)?;
    }
    seen.placed += 1;
    if !ask.label.names(partition) {
        seen.borrowed += 1;
        let may_borrow = ask.label.is_unlabelled() && state.labels().lends(partition);
        require!(may_borrow, "enters a partition that was not asked for");
        return Ok(());
    }
    seen.fallen_back += usize::from(ask.label.first() != partition);
    let leaf = state.queues().at(&app.queue).ok_or("is in no queue")?;
    require!(leaf.config.access.allows(partition), "enters a partition without access");
    for queue in state.queues().lineage(leaf.ix) {
        let maximum = state.queue_figures(queue.ix, partition).entitlement.maximum;
        let room = maximum - running(state, queue, partition);
        require!(calculator.fits(ask.size, room), "takes {} past its maximum", queue.path);
    }
    Ok(())
}

pub(super) fn running(state: &State, queue: &Queue, partition: &Partition) -> Resources {
    sum(state, |app, node| is_under(app, queue) && node.partition() == partition)
}

fn reserved(state: &State, queue: &Queue, partition: &Partition) -> Resources {
    let nodes = state.nodes().filter(|node| node.partition() == partition);
    let is_queues = |app| state.live_app(app).is_some_and(|app| is_under(app, queue));
    nodes.flat_map(|node| &node.reservation).filter(|r| is_queues(r.app)).map(|r| r.held()).sum()
}

fn sum(state: &State, counts: impl Fn(&App, &Node) -> bool) -> Resources {
    let counts = |app, container: &Container| counts(app, state.node(container.node).unwrap());
    let containers =
        state.live_apps().flat_map(|app| app.containers.values().map(move |c| (app, c)));
    containers.filter(|(app, container)| counts(app, container)).map(|(_, c)| c.size()).sum()
}

fn is_under(app: &App, queue: &Queue) -> bool {
    app.queue
        .strip_prefix(&*queue.path)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
