//! The `heddle` binary: replica, worker and command-line client in one.

mod commands;
mod context;
mod local;
mod logging;
mod output;
mod parse;
mod signals;

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use heddle_alloc as _;

use crate::commands::Command;
use crate::context::{Context, Usage};
use crate::logging::Log;
use crate::output::ClosedPipe;

const AFTER_HELP: &str = "\
Start with `heddle demo`, or `heddle dev --dir DIR` for a local cluster that stays up.
Exit status: 0 for success, 1 for a refusal or failure, 2 for wrong usage.";

/// A Raft-replicated ResourceManager for YARN clusters
#[derive(Debug, Parser)]
#[command(name = "heddle", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

fn main() -> ExitCode {
    if let Some(status) = heddle_agent::run_launcher() {
        return status;
    }
    local::stop_with_launcher();
    let cli = Cli::parse();
    let log = Log::start(cli.command.log_filter(), cli.command.log_format());
    let status = match run(cli) {
        Ok(status) => status,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            match &log {
                Some(log) => log.fatal(format_args!("{error:#}")),
                None => output::notice(format_args!("{error:#}")),
            }
            if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    };
    if let Some(log) = log {
        log.flush();
    }
    status
}

fn run(Cli { command, context }: Cli) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let outcome = runtime.block_on(command.run(&context));
    // Dropping the runtime would wait for any name lookup that is stuck.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn parse(line: &str) -> Result<Cli, clap::Error> {
        Cli::try_parse_from(line.split(' '))
    }

    #[test]
    fn the_commands_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn global_flags_go_before_or_after_the_subcommand() {
        for line in [
            "heddle --json --replica rm2 label list --stale",
            "heddle label --replica rm2 list --stale --json",
        ] {
            let context = parse(line).unwrap().context;
            assert!(context.json && context.replica.as_deref() == Some("rm2"), "{line}");
        }
    }

    #[test]
    fn the_flags_of_a_task_are_its_own() {
        for line in ["heddle run -n 2 -- ls --json", "heddle run ls --json"] {
            assert!(!parse(line).unwrap().context.json, "{line}");
        }
    }

    #[test]
    fn wrong_usage_has_status_2() {
        for line in [
            "heddle run",
            "heddle run -n 0 -- true",
            "heddle run --lable A -- true",
            "heddle label add",
            "heddle label map n1",
            "heddle app show seven",
            "heddle config restore 0",
            "heddle dev --dir d --workers A",
            "heddle dev --dir d --base-port 65500",
        ] {
            assert_eq!(parse(line).unwrap_err().exit_code(), 2, "{line}");
        }
    }
}
