//! Every preemption has grounds, and preemption ends though AMs ask again for all that they lose.

use fastrand::Rng;
use heddle_core::command::Command;
use heddle_core::config::IntraQueueOrder;
use heddle_core::model::{App, AskKey};
use heddle_core::request::AskRequest;
use heddle_core::{AppId, Calculator, ContainerId, Partition, State};
use heddle_sim::Simulation;

use super::inspector::{Inspector, Seen, Verdict};
use super::seeds;
use super::trees::Shape;
use crate::support::{PREEMPTION, caller, checked, gpu_node, tasks};

/// Long enough for a cycle to come, and for its warnings to run out.
const WAVE_MS: u64 = 25_000;
/// No cluster here holds more containers than this, so by then each could have gone by itself.
const MOST_WAVES: usize = 64;

/// Counts of the kills that were judged, by their grounds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Kills {
    between_queues: usize,
    to_begin: usize,
    for_user_limit: usize,
    for_priority: usize,
}

/// Checks what any policy must hold to, from the state just before a container is killed.
pub(super) fn judge_kill(state: &State, id: ContainerId, kills: &mut Kills) -> Verdict {
    let (owner, victim) = state.live_app(id.app()).zip(state.container(id)).ok_or("has ended")?;
    let node = state.node(victim.node).ok_or("is on no node")?;
    let reservation = node.reservation.as_deref().ok_or("was not announced")?;
    let asker = state.live_app(reservation.app).ok_or("is for no application")?;
    let leaf = |app: &App| state.queues().at(&app.queue).ok_or("is in no queue");
    let (partition, config) = (node.partition(), &leaf(owner)?.config);
    let check = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
    check(config.preemptable, "is in a queue that is spared")?;
    // The state does not show which of a lender's containers are borrowed.
    if state.labels().lends(partition) {
        return Ok(());
    }

    let calculator = state.settings().calculator;
    let [of_owner, of_asker] =
        [leaf(owner)?, leaf(asker)?].map(|queue| state.queue_figures(queue.ix, partition));
    if owner.queue != asker.queue {
        let is_owed = calculator.fits(reservation.size, of_asker.entitlement.guaranteed);
        *if is_owed { &mut kills.between_queues } else { &mut kills.to_begin } += 1;
        check(!of_asker.entitlement.share.is_zero(), "is for a queue without a guarantee")?;
        let is_over = !calculator.fits(of_owner.usage.used, of_owner.entitlement.guaranteed);
        return check(is_over || asker.awaits_master(), "is within its queue's guarantee");
    }

    let settings = state.settings().intra_queue_preemption(config);
    let order = settings.ok_or("is in a queue whose applications never preempt each other")?.order;
    check(!victim.is_master(), "is an AM, taken inside its queue")?;
    let is_ahead = asker.priority > owner.priority
        || (asker.priority == owner.priority && asker.id < owner.id);
    if asker.user() == owner.user() {
        kills.for_priority += 1;
        check(
            asker.priority > owner.priority,
            "yields to its user's application of no higher priority",
        )
    } else if is_ahead && order == IntraQueueOrder::PriorityFirst {
        kills.for_priority += 1;
        Ok(())
    } else {
        kills.for_user_limit += 1;
        check(holds_the_least_share(state, owner, partition), "is within its user's limit")
    }
}

/// Whether a user holds what `minimum-user-limit-percent` ensures, below which no limit falls.
fn holds_the_least_share(state: &State, app: &App, partition: &Partition) -> bool {
    let leaf = state.queues().at(&app.queue).unwrap();
    let (calculator, total) = (state.settings().calculator, state.partition_total(partition));
    let users = state.user_figures(leaf.ix, partition);
    let used = users.iter().find(|it| it.user == *app.user()).unwrap().usage.used;
    let share = leaf.config.minimum_user_limit.times(leaf.config.user_weight(app.user()));
    let least = state.queue_figures(leaf.ix, partition).entitlement.guaranteed.scaled(share);
    let least = least.round_down(state.settings().minimum_allocation);
    calculator.dominant_share(used, total) >= calculator.dominant_share(least, total)
}

/// A few nodes, and more applications than they can hold, each of which keeps its tasks up to a number.
struct Contest {
    random: Rng,
    cluster: Simulation,
    wants: Vec<(AppId, AskKey, AskRequest)>,
}

impl Contest {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let queues = Shape::random(&mut random).configuration(&mut random);
        let keys = "rm.monitor.capacity.preemption.intra-queue-preemption";
        let order = random.choice(["userlimit_first", "priority_first"]).unwrap();
        let percent = random.choice([20, 50, 100]).unwrap();
        let mut cluster = Simulation::with_log(checked(&format!(
            "{queues} {PREEMPTION} {keys}.enabled=true; {keys}.preemption-order-policy={order};
             minimum-user-limit-percent={percent}"
        )));
        for n in 0..random.u8(1..=3) {
            let (gb, gpus) = (random.u64(8..=16), random.choice([0, 2, 4]).unwrap());
            cluster.start_node(gpu_node(&format!("n{n}"), gb, gpus)).unwrap();
        }
        if random.u8(..4) == 0 {
            cluster.set_budget(10);
        }
        Self { random, cluster, wants: Vec::new() }
    }

    fn submit(&mut self) {
        let Self { random, cluster, .. } = self;
        let leaves = cluster.state().queues().iter().filter(|queue| queue.is_leaf);
        let queue = random.choice(Vec::from_iter(leaves)).unwrap().path.to_string();
        let user = caller(random.choice(["ann", "bob", "cat"]).unwrap());
        let master = (random.u8(..3) > 0).then(|| tasks(1, random.u64(2..=6)).on("").0);
        let submitted = cluster.submit(user, |app| {
            (app.queue, app.priority) = (queue, Some(random.i32(0..=2)));
            app.master = master.map(|ask| (ask, Default::default()));
        });
        // A queue without a share takes no application.
        let Ok(app) = submitted else { return };
        for priority in 1..=random.i32(1..=2) {
            let count = random.choice([1, 3, 8, 99]).unwrap();
            let mut want = tasks(count, random.choice([1, 1, 2, 3, 6]).unwrap()).on("");
            if cluster.state().settings().calculator == Calculator::Dominant {
                want = want.vcores(random.u64(1..=3)).gpus(random.choice([0, 0, 1, 2]).unwrap());
            }
            self.wants.push((app, AskKey { priority, request_id: 0 }, want.0));
        }
    }

    /// Has every running AM ask for the tasks that it lacks. False if none had to.
    fn ask_again(&mut self) -> bool {
        let mut has_asked = false;
        for (id, key, want) in &self.wants {
            let Some(app) = self.cluster.state().live_app(*id) else { continue };
            let held = app.containers.values().filter(|it| !it.is_master() && it.key() == *key);
            let count = want.count - held.count() as u32;
            let asked = app.attempt.asks.get(key).map_or(0, |ask| ask.count);
            if app.attempt.record.registered && asked != count {
                let ask = (*key, AskRequest { count, ..want.clone() });
                self.cluster.allocate(*id, |call| call.asks.push(ask)).unwrap();
                self.cluster.react().unwrap();
                has_asked = true;
            }
        }
        has_asked
    }

    fn come_to_rest(&mut self) -> Verdict {
        for _ in 0..MOST_WAVES {
            let before = self.cluster.state().stored().clone();
            self.cluster.advance(WAVE_MS).map_err(|error| error.to_string())?;
            if !self.ask_again() && *self.cluster.state().stored() == before {
                return Ok(());
            }
        }
        let lost = self.cluster.state().live_apps().map(|app| {
            let (queue, user, lost) = (&app.queue, app.user(), app.preempted);
            format!("\n  {} of {user} in {queue} lost {} + {}", app.id, lost.masters, lost.tasks)
        });
        let lost = String::from_iter(lost);
        let log = self.cluster.take_log();
        let commands = log.iter().flat_map(|entry| &entry.proposals).map(|it| &it.command);
        let rounds = Vec::from_iter(commands.filter(|it| matches!(it, Command::Round(_))));
        let last = rounds.iter().rev().take(10).rev().map(|round| format!("\n  {round:?}"));
        Err(format!("preemption does not end:{lost}{}", String::from_iter(last)))
    }
}

fn play(seed: u64, seen: &mut Seen) -> Verdict {
    let (mut contest, mut inspector) = (Contest::new(seed), Inspector::default());
    for _ in 0..8 {
        contest.submit();
        contest.come_to_rest()?;
        inspector.follow(contest.cluster.take_log(), seen)?;
        inspector.finds_nothing_placeable()?;
    }
    inspector.agrees_with(contest.cluster.state())
}

#[test]
fn preemption_has_grounds_and_comes_to_an_end() {
    let (seeds, mut seen) = (seeds(), Seen::default());
    let faults = seeds
        .iter()
        .filter_map(|&seed| Some(format!("seed {seed}, {}", play(seed, &mut seen).err()?)));
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));

    let Kills { between_queues, to_begin, for_user_limit, for_priority } = seen.kills;
    let kinds = [between_queues, to_begin, for_user_limit, for_priority];
    assert!(kinds.iter().all(|kills| kills * 4 > seeds.len()), "{kinds:?}");
}
