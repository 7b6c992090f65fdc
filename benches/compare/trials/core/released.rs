//! The last release's core, as its own build of this benchmark times it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

/// The name of the trial's first measurement, in that release as now.
pub(super) const STANDARD: &str = "the standard cluster";

/// Microseconds to plan and apply one placement in the standard cluster. The release's trial
/// cannot be told to measure only that, so it is stopped once it has printed the figures.
pub(super) fn placement_us(benchmark: &Path, is_full_size: bool) -> f64 {
    let mut command = Command::new(benchmark);
    command.arg("core").args(is_full_size.then_some("--bench")).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let line = lines.find_map(|line| line.ok().filter(|line| line.starts_with(STANDARD)));
    child.kill().unwrap();
    child.wait().unwrap();

    let line = line.unwrap_or_else(|| panic!("{} did not time its core", benchmark.display()));
    let figure = |name| line.split_once(name)?.1.split(',').next()?.parse::<f64>().ok();
    let (plan, apply) = figure("plan µs ").zip(figure("apply µs ")).expect(&line);
    plan + apply
}
