//! The standard workload, at its two paces.

use std::time::Duration;

use crate::Args;
use crate::load::Demand;
use crate::shape::Shape;

/// How often Spark's AM polls while it waits.
const SPARK_POLL: Duration = Duration::from_millis(200);

/// Both paces hold as many containers. Below 100,000 grants a second both make as many calls.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Pace {
    /// Large asks, and nodes that beat early when their tasks turn over quickly
    Fast,
    /// Small asks in a fuller cluster, which allows at most 130,000 grants a second
    Slow,
}

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub shape: Shape,
    pub demand: Demand,
}

impl Args {
    pub(crate) fn workload(&self, pace: Pace) -> Workload {
        let (shape, demand) = match pace {
            Pace::Fast => (Shape::FAST, self.fast_demand()),
            Pace::Slow => (Shape::STANDARD, asks_of(120)),
        };
        Workload { shape: self.shape(shape), demand: if self.bench { demand } else { asks_of(10) } }
    }

    pub(crate) fn fast_demand(&self) -> Demand {
        Demand::Endless { ask: self.ask, poll: Duration::from_millis(self.poll_ms) }
    }
}

/// An AM has one ask at a time and needs two polls for it, which bounds the rate.
pub(crate) fn asks_of(containers: u32) -> Demand {
    Demand::Endless { ask: containers, poll: SPARK_POLL }
}
