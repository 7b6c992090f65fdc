//! Plays random sequences of administration against a stock ResourceManager and against Heddle: host
//! files, user names, queue mappings, labels and refreshes. Every answer must be the same.

mod player;
mod script;
mod site;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use heddle_differential::Stock;
use heddle_harness::Process;
use tokio::time::sleep;

use self::player::Player;
use self::script::Script;
use self::site::Site;

const POLL: Duration = Duration::from_millis(5);
/// How long Heddle has to reach the state that stock is in.
const PATIENCE: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Parser)]
struct Arguments {
    #[arg(long, value_name = "FIRST..END", value_parser = seeds)]
    seeds: Range<u64>,
    /// The heddle binary
    #[arg(long, value_name = "FILE")]
    heddle: PathBuf,
    /// An empty folder for each sequence's configuration, transcript and log
    #[arg(long, value_name = "DIR")]
    work: PathBuf,
    /// The command that runs tests/hadoop/java/StockResourceManagers.java
    #[arg(last = true, required = true)]
    java: Vec<String>,
}

fn seeds(text: &str) -> Result<Range<u64>> {
    let (first, end) = text.split_once("..").context("write a range, as in 0..20")?;
    Ok(first.parse()?..end.parse()?)
}

/// A step's answer, and the nodes after it.
type Observation = (String, String);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let Arguments { seeds, heddle, work, java } = Arguments::parse();
    fs::create_dir_all(&work)?;
    let mut stock = Stock::spawn(&java, &work.join("stock.log"))?;
    let mut outcome = ExitCode::SUCCESS;
    for seed in seeds {
        let (script, dir) = (Script::random(seed), work.join(seed.to_string()));
        let wanted = play_stock(&mut stock, &script, &dir.join("stock")).await;
        let wanted = wanted.with_context(|| format!("stock, seed {seed}"))?;
        let steps = script.steps.iter().zip(&wanted);
        let lines = steps.map(|(step, (answer, nodes))| format!("{step:?} | {answer} | {nodes}\n"));
        fs::write(dir.join("stock.txt"), String::from_iter(lines))?;
        match play_heddle(&heddle, &script, &dir.join("heddle"), &wanted).await {
            Ok(()) => println!("ok {seed}"),
            Err(fault) => {
                println!("FAIL {seed}: {fault:#}");
                outcome = ExitCode::FAILURE;
            }
        }
    }
    Ok(outcome)
}

async fn play_stock(stock: &mut Stock, script: &Script, dir: &Path) -> Result<Vec<Observation>> {
    let site = Site::create(dir, script)?;
    let started = stock.ask(&["start", &site.dir.to_string_lossy()]).await?;
    ensure!(started == "ok", "{started}");
    let (mut player, mut observations) = (Player::connect(site).await?, Vec::new());
    for step in &script.steps {
        let answer = player.take(step).await.with_context(|| format!("{step:?}"))?;
        // A node takes one heartbeat to finish draining, and another if it must register again.
        for _ in 0..2 {
            stock.ask(&["drain"]).await?;
            player.heartbeats().await?;
        }
        stock.ask(&["drain"]).await?;
        observations.push((answer, player.nodes().await?));
    }
    stock.ask(&["stop"]).await?;
    Ok(observations)
}

/// Fails at the first step whose observation is not the wanted one.
async fn play_heddle(
    binary: &Path,
    script: &Script,
    dir: &Path,
    wanted: &[Observation],
) -> Result<()> {
    let site = Site::create(dir, script)?;
    let mut command = Command::new(binary);
    command.args(["server", "--hadoop-conf"]).arg(dir).arg("--data-dir").arg(dir.join("data"));
    let (mut server, began) = (Process::spawn(&mut command, &dir.join("log")), Instant::now());
    while !site.is_served().await {
        let is_starting = server.exit_status().is_none() && began.elapsed() < START_TIMEOUT;
        ensure!(is_starting, "Heddle does not start:\n{}", server.log());
        sleep(POLL).await;
    }
    let mut player = Player::connect(site).await?;
    for ((step, (stocks_answer, stocks_nodes)), number) in script.steps.iter().zip(wanted).zip(1..)
    {
        let place = format!("step {number}, {step:?}");
        let answer = player.take(step).await.with_context(|| place.clone())?;
        ensure!(answer == *stocks_answer, "{place}: stock says {stocks_answer}, Heddle {answer}");
        let deadline = Instant::now() + PATIENCE;
        loop {
            player.heartbeats().await?;
            let nodes = player.nodes().await?;
            if nodes == *stocks_nodes {
                break;
            }
            ensure!(Instant::now() < deadline, "{place}: stock has {stocks_nodes}, Heddle {nodes}");
            sleep(POLL).await;
        }
    }
    Ok(())
}
