//! Gathering a round's placements by ask, so that the log names each ask once and every replica
//! counts its containers together.
//!
//! A placement joins a run only if nothing but room decides whether it holds, and all of a round's
//! placements fit together. So the round grants the same containers, with the same ids, either way.

use rustc_hash::FxHashMap;

use crate::command::{Command, Placement, Run, Step};
use crate::format::Needs;
use crate::{AppId, State};

impl State {
    /// The command for the steps of a round that was planned on this state.
    pub fn round_of(&self, steps: Vec<Step>) -> Command {
        if self.level() < 3 {
            return Command::Round(steps);
        }
        // In a pass that does nothing else, the processor waits for many nodes' memory at once.
        let is_open = |step: &Step| match step {
            Step::Place(it) => self.node(it.node).is_some_and(|node| node.reservation.is_none()),
            _ => false,
        };
        let are_open = Vec::from_iter(steps.iter().map(is_open));
        let mut gathered = Vec::new();
        // Only an application's latest step may grow, so that its containers keep their numbers.
        let mut latest = FxHashMap::<AppId, usize>::default();
        for (step, is_open) in steps.into_iter().zip(are_open) {
            let Step::Place(placement) = step else {
                latest.clear();
                gathered.push(step);
                continue;
            };
            let app = placement.attempt.app;
            match latest.get(&app).map(|position| &mut gathered[*position]) {
                Some(Step::PlaceRun(run, _)) if is_open && run.is_continued_by(&placement) => {
                    run.nodes.push(placement.node);
                }
                _ => {
                    latest.insert(app, gathered.len());
                    gathered.push(match is_open && self.has_plain_ask(app, placement.key) {
                        true => Step::PlaceRun(placement.into(), Needs),
                        false => Step::Place(placement),
                    });
                }
            }
        }
        Command::Round(gathered)
    }
}

impl Run {
    fn is_continued_by(&self, next: &Placement) -> bool {
        (self.key, &self.partition) == (next.key, &next.partition)
    }
}

impl From<Placement> for Run {
    fn from(Placement { attempt, key, size, node, partition }: Placement) -> Self {
        Self { attempt, key, size, partition, nodes: vec![node] }
    }
}
