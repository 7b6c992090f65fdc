//! The subcommands, one module each.

mod agent;
mod app;
mod app_report;
mod check;
mod config;
pub(crate) mod configure;
mod demo;
mod dev;
mod explain;
mod label;
mod logs;
mod node;
mod queue;
mod rule;
mod run;
mod server;
mod simulate;
pub(crate) mod status;

use std::process::ExitCode;

use anyhow::Result;

use crate::context::Context;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Take a short tour of a local cluster, through the death of its leader
    Demo,
    /// Run three replicas and some workers on this machine until interrupted
    ///
    /// Run again on the same directory, it resumes from the stored state with the same ports and
    /// workers. A replica that is killed is not restarted; DIR/dev.json has the command that does.
    Dev(dev::Args),
    /// Show each replica's role and progress
    Status,
    /// Run a command as tasks on the cluster, and wait for them
    Run(Box<run::Args>),
    /// Say why an application is waiting, and what would free it
    Explain(explain::Args),
    /// List, inspect and manage applications
    #[command(subcommand)]
    App(app::Command),
    /// Manage labels, and which nodes get them
    #[command(subcommand)]
    Label(label::Command),
    /// List, drain and recommission nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Show queues, or apply a new queue file
    #[command(subcommand)]
    Queue(queue::Command),
    /// Check a queue file, change settings, or go back to an earlier configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Try a configuration and a workload on the real scheduler, offline
    Simulate(simulate::Args),
    /// Run one replica
    Server(server::Args),
    /// Run a worker
    Agent(agent::Args),
    /// The ApplicationMaster of `run`. Agents start it.
    #[command(hide = true)]
    ShellMaster,
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Demo => demo::run().await,
            Self::Dev(args) => dev::run(args).await,
            Self::Status => status::run(context).await,
            Self::Run(args) => run::run(*args, context).await,
            Self::Explain(args) => explain::run(args, context).await,
            Self::App(command) => app::run(command, context).await,
            Self::Label(command) => label::run(command, context).await,
            Self::Node(command) => node::run(command, context).await,
            Self::Queue(command) => queue::run(command, context).await,
            Self::Config(command) => config::run(command, context).await,
            Self::Simulate(args) => simulate::run(args, context),
            Self::Server(args) => server::run(args, context).await,
            Self::Agent(args) => agent::run(args, context).await,
            Self::ShellMaster => agent::shell_master().await,
        }
    }

    /// What is logged unless `HEDDLE_LOG` says otherwise.
    pub(crate) fn log_filter(&self) -> &'static str {
        match self {
            // openraft warns of every failed call to a peer, which heddle-raft sums up.
            Self::Server(_) => "warn,heddle=info,openraft=off",
            Self::Agent(_) | Self::ShellMaster => "warn,heddle=info",
            _ => "off",
        }
    }
}
