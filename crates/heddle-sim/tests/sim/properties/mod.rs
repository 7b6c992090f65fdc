//! Invariants over random queue trees, labels and events.
//!
//! `HEDDLE_SEEDS=1000..5000` runs other seeds than the usual ones.

mod constraints;
mod events;
#[macro_use]
mod inspector;
mod gangs;
mod inspector_checks;
mod preemption;
mod resizing;
mod trees;
mod trials;

use self::events::World;
use self::inspector::{Inspector, Seen};

const EVENTS: usize = 120;

/// Seeds that reach a corner which the first hundred miss.
const RARE: &[u64] = &[166, 332, 374, 1172];

fn seeds() -> Vec<u64> {
    let Ok(text) = std::env::var("HEDDLE_SEEDS") else {
        return (0..100).chain(RARE.iter().copied()).collect();
    };
    let (first, end) = text.split_once("..").expect("a range, as in 0..150");
    (first.parse().unwrap()..end.parse().unwrap()).collect()
}

/// Makes one thing happen, and names it.
type Happen = fn(&mut World) -> &'static str;

fn play(seed: u64, budget: Option<u64>, happen: Happen, seen: &mut Seen) -> Result<(), String> {
    let (mut world, mut inspector) = (World::new(seed), Inspector::default());
    if let Some(budget) = budget {
        world.cluster.set_budget(budget);
        world.cluster.set_teardown_allowance(budget as usize);
    }
    for number in 1..=EVENTS {
        let event = happen(&mut world);
        let mut check = || {
            // If the cluster does not rest, the next event races the round that is due.
            let rests = number == EVENTS || world.random.u8(..3) == 0;
            if rests {
                let settled = world.cluster.settle();
                settled.map_err(|error| format!("{error}{}", last_entries(&mut world)))?;
                world.sizes_agree()?;
            }
            inspector.follow(world.cluster.take_log(), seen)?;
            inspector.agrees_with(world.cluster.state())?;
            if rests { inspector.finds_nothing_placeable() } else { Ok(()) }
        };
        check().map_err(|fault| format!("event {number} ({event}): {fault}"))?;
    }
    Ok(())
}

fn last_entries(world: &mut World) -> String {
    let log = world.cluster.take_log();
    log[log.len() - 6..].iter().map(|entry| format!("\n  {entry:?}")).collect()
}

#[test]
fn every_invariant_holds_whatever_happens() {
    play_all(&seeds(), |_| None);
}

/// These budgets cut rounds short at every stage, after one item or after a few.
#[test]
fn every_invariant_holds_with_a_tiny_budget() {
    let seeds: Vec<_> = seeds().into_iter().step_by(2).collect();
    play_all(&seeds, |seed| Some([1, 6, 15, 40][seed as usize / 2 % 4]));
}

#[test]
fn every_invariant_holds_among_gangs() {
    let (seeds, budget) = (seeds(), |seed: u64| [None, None, Some(1), Some(15)][seed as usize % 4]);
    let seen = play_each(&seeds, budget, World::happen_among_gangs);
    let gangs::Groups { started, held, preempting } = seen.groups;
    assert!(started > seeds.len() && held * 4 > seeds.len() && preempting > 0, "{seen:?}");
}

fn play_each(seeds: &[u64], budget: fn(u64) -> Option<u64>, happen: Happen) -> Seen {
    let mut seen = Seen::default();
    let faults: Vec<_> = seeds
        .iter()
        .filter_map(|&seed| {
            Some(format!("seed {seed}, {}", play(seed, budget(seed), happen, &mut seen).err()?))
        })
        .collect();
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));
    seen
}

fn play_all(seeds: &[u64], budget: fn(u64) -> Option<u64>) {
    let seen = play_each(seeds, budget, World::happen);
    // The seeds must reach the scheduler's corners, or the above says little.
    let Seen { placed, borrowed, fallen_back, reserved, preempted, .. } = seen;
    let runs = seeds.len();
    assert!(seen.increased > runs, "{seen:?}");
    assert!(placed > 30 * runs && seen.gathered > 3 * runs, "{seen:?}");
    assert!([borrowed, fallen_back, reserved, preempted].iter().all(|n| n * 4 > runs), "{seen:?}");
}
