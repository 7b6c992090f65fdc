//! The scheduler's behaviour, seen through the simulation.

mod cases;
mod trace;
