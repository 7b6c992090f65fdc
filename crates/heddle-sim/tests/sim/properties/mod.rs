//! Invariants over random queue trees, labels and events.
//!
//! `HEDDLE_SEEDS=1000..5000` runs other seeds than the usual ones.

mod events;
mod inspector;
mod teeth;
mod trees;

use std::ops::Range;

use self::events::World;
use self::inspector::{Inspector, Seen};

const EVENTS: usize = 120;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("HEDDLE_SEEDS") else { return 0..150 };
    let (first, end) = text.split_once("..").expect("a range, as in 0..150");
    first.parse().unwrap()..end.parse().unwrap()
}

fn play(seed: u64, seen: &mut Seen) -> Result<(), String> {
    let (mut world, mut inspector) = (World::new(seed), Inspector::default());
    for number in 1..=EVENTS {
        let event = world.happen();
        let mut check = || {
            // Otherwise the next event races the round that is due.
            let rests = number == EVENTS || world.random.u8(..3) == 0;
            if rests {
                world.cluster.settle().map_err(|restless| restless.to_string())?;
            }
            inspector.follow(world.cluster.take_log(), seen)?;
            inspector.agrees_with(world.cluster.state())?;
            if rests { inspector.finds_nothing_placeable() } else { Ok(()) }
        };
        check().map_err(|fault| format!("event {number} ({event}): {fault}"))?;
    }
    Ok(())
}

#[test]
fn every_invariant_holds_whatever_happens() {
    let mut seen = Seen::default();
    let faults: Vec<_> = seeds()
        .filter_map(|seed| Some(format!("seed {seed}, {}", play(seed, &mut seen).err()?)))
        .collect();
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));

    // The seeds must reach the scheduler's corners, or the above says little.
    let Seen { placed, borrowed, fallen_back, reserved, preempted } = seen;
    let runs = seeds().count();
    assert!(placed > 30 * runs, "{seen:?}");
    assert!([borrowed, fallen_back, reserved, preempted].iter().all(|n| n * 4 > runs), "{seen:?}");
}
