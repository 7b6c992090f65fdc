use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use heddle_differential::{Difference, Scenario, Site, Stock, Transcript, play_heddle};
use tokio::sync::mpsc;

/// Plays scenarios against a stock ResourceManager and against Heddle, and compares them.
#[derive(Parser)]
struct Arguments {
    /// Scenario files
    files: Vec<PathBuf>,
    /// Also play the random scenarios of these seeds
    #[arg(long, value_name = "FIRST..END", value_parser = seeds, default_value = "0..0")]
    seeds: Range<u64>,
    /// Also play the random life cycles of these seeds
    #[arg(long, value_name = "FIRST..END", value_parser = seeds, default_value = "0..0")]
    lives: Range<u64>,
    /// Refresh stock's cached limits after each step of a file, as is done for a seed
    #[arg(long)]
    fresh: bool,
    /// The heddle binary. Without it, only stock is played
    #[arg(long, value_name = "FILE")]
    heddle: Option<PathBuf>,
    /// The list of intended differences
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
    /// An empty folder for each scenario's configuration, transcripts and log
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

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let known = arguments.known.as_ref().map(fs::read_to_string).transpose()?;
    let known = Difference::parse_list(&known.unwrap_or_default())?;
    let mut scenarios = Vec::new();
    for file in &arguments.files {
        scenarios.push(Scenario::read(file)?);
    }
    scenarios.iter_mut().for_each(|scenario| scenario.fresh = arguments.fresh);
    scenarios.extend(arguments.seeds.clone().map(Scenario::random));
    scenarios.extend(arguments.lives.clone().map(Scenario::random_lives));

    fs::create_dir_all(&arguments.work)?;
    let mut stock = Stock::spawn(&arguments.java, &arguments.work.join("stock.log"))?;
    // Stock plays one scenario while Heddle plays the one before.
    let (sender, mut played) = mpsc::channel(4);
    let stock_side = async {
        let sender = sender;
        for scenario in &scenarios {
            let dir = arguments.work.join(&scenario.name);
            let site = Site::create(&dir, scenario)?;
            let transcript = stock.play(scenario, &site).await;
            let transcript = transcript.with_context(|| scenario.name.clone())?;
            save(&transcript, &dir.join("stock.txt"))?;
            let _ = sender.send((scenario, site, transcript)).await;
        }
        anyhow::Ok(())
    };
    let heddle_side = async {
        let mut failures = 0;
        while let Some((scenario, site, stock)) = played.recv().await {
            let Some(binary) = &arguments.heddle else { continue };
            let faults = compare(binary, scenario, &site, &stock, &known).await;
            let faults = faults.unwrap_or_else(|error| vec![format!("{error:#}")]);
            println!("{} {}", if faults.is_empty() { "ok  " } else { "FAIL" }, scenario.name);
            faults.iter().for_each(|fault| println!("  {fault}"));
            failures += usize::from(!faults.is_empty());
        }
        Ok(failures)
    };
    let ((), failures) = tokio::try_join!(stock_side, heddle_side)?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Plays Heddle, and describes each way in which the differences are not the known ones.
async fn compare(
    binary: &Path,
    scenario: &Scenario,
    site: &Site,
    stock: &Transcript,
    known: &[Difference],
) -> Result<Vec<String>> {
    let known = Vec::from_iter(known.iter().filter(|known| known.scenario == scenario.name));
    let mut wanted = stock.clone();
    known.iter().for_each(|difference| difference.apply(&mut wanted));
    let heddle = play_heddle(binary, scenario, site, &wanted).await?;
    save(&heddle, &site.dir().join("heddle.txt"))?;

    let found = Difference::between(&scenario.name, stock, &heddle);
    let new = found.iter().filter(|difference| !known.contains(difference));
    let gone = known.iter().filter(|difference| !found.contains(difference));
    let new = new.map(|difference| format!("not listed: {difference}"));
    Ok(new.chain(gone.map(|difference| format!("not found: {difference}"))).collect())
}

fn save(transcript: &Transcript, path: &Path) -> Result<()> {
    let lines = transcript.iter().enumerate().flat_map(|(step, observation)| {
        observation.iter().map(move |(figure, value)| format!("{step} | {figure} | {value}\n"))
    });
    Ok(fs::write(path, String::from_iter(lines))?)
}
