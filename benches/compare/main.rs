//! Heddle beside stock YARN and etcd, in one run. `docs/performance.md` has the method and figures.

mod http;
mod load;
mod report;
mod shape;
mod systems;
mod trials;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
// The core is timed in this process, so it has the binary's allocator.
use heddle_alloc as _;

use crate::report::Report;
use crate::shape::Shape;
use crate::systems::{Hadoop, Realm, Release, Scheduling};
use crate::trials::Finalists;
use crate::workload::Pace;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Trial {
    /// Grants a second, their CPU and latency, memory, and elections under load
    Sustained,
    /// The most grants a second that the standard workload allows
    Ceiling,
    /// Grants a second while monitors and clients poll
    Monitors,
    /// Grants a second with Kerberos and `privacy`
    Secure,
    /// A killed leader, a frozen one and a planned handover
    Failover,
    /// A replica that rejoins and a killed leader, with 100,000 nodes and 2,000,000 containers
    Largest,
    /// The move from stock, with its applications running
    Takeover,
    /// Snapshots, a change of the queues, and storms of registering and relabelling
    Pauses,
    /// Linearizable reads on a follower
    Reads,
    /// Every page of the console, with 10,000 nodes and 10,000 applications
    Console,
    /// The scheduler alone, and its cost at scale
    Core,
}

#[derive(Debug, Parser)]
struct Args {
    /// [default: all]
    trials: Vec<Trial>,
    /// How often to run the trials. Each figure is given as its median and range
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Leave out stock YARN, which takes most of the time
    #[arg(long)]
    no_stock: bool,
    /// Stock's releases. The sustained trial compares with the best, and the others with the first
    #[arg(long, value_delimiter = ',', default_value = "3.4.2,3.5.0")]
    stock_releases: Vec<Release>,
    /// Stock's settings to try. The best is compared with
    #[arg(long, value_delimiter = ',', default_value = "batched,asynchronous,defaults")]
    stock_settings: Vec<Scheduling>,
    /// The paces at which to try stock: the first with all its settings, and others with the best
    #[arg(long, value_delimiter = ',', default_value = "fast,slow")]
    stock_paces: Vec<Pace>,
    /// How long to measure each rate and latency. A warm-up of half as long comes first
    #[arg(long, default_value_t = 30)]
    seconds: u64,
    /// How long Heddle stays at full load while elections are counted
    #[arg(long, default_value_t = 600)]
    endurance_seconds: u64,
    /// How often to make each fault in a run
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u32).range(1..))]
    faults: u32,
    /// How often to kill stock in a run, which takes it minutes each time
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    stock_faults: u32,
    /// How often an AM polls at the fast pace
    #[arg(long, default_value_t = 200)]
    poll_ms: u64,
    /// How many containers an AM asks for at a time at the fast pace
    #[arg(long, default_value_t = 500)]
    ask: u32,
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_heddle"), hide_default_value = true)]
    heddle: PathBuf,
    /// The last release's build of this benchmark, to compare the core with. `.ci/released-binary
    /// --bench` builds it and prints its path
    #[arg(long, value_name = "FILE")]
    released_bench: Option<PathBuf>,
    #[arg(long, value_name = "FILE", default_value = "etcd")]
    etcd: PathBuf,
    /// Where `tests/hadoop/run --fetch-only` has put Hadoop
    #[arg(long, value_name = "DIR", env = "HEDDLE_HADOOP_CACHE", hide_default_value = true, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/hadoop/.cache"))]
    hadoop_cache: PathBuf,
    /// Cargo passes this to a benchmark. Without it, as under `cargo test`, a tiny run shows that
    /// the benchmark still works.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn shape(&self, full_size: Shape) -> Shape {
        if self.bench { full_size } else { full_size.tiny() }
    }

    fn span(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    fn kdc_programs(&self) -> PathBuf {
        self.hadoop_cache.join("krb5/sbin")
    }

    fn releases(&self) -> &[Release] {
        if self.no_stock { &[] } else { &self.stock_releases }
    }

    fn hadoop(&self, release: Release) -> Hadoop {
        Hadoop::in_cache(&self.hadoop_cache, release)
    }

    /// `None` if stock is left out.
    fn first_hadoop(&self) -> Option<Hadoop> {
        self.releases().first().map(|release| self.hadoop(*release))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    Realm::enter();
    let mut args = Args::parse();
    if !args.bench {
        let stock_settings = vec![Scheduling::Batched];
        args = Args {
            runs: 1,
            seconds: 2,
            endurance_seconds: 0,
            faults: 1,
            stock_faults: 1,
            stock_paces: vec![Pace::Fast],
            stock_settings,
            ..args
        };
    }
    if args.trials.is_empty() {
        args.trials = Trial::value_variants().into();
    }
    check_programs(&args);
    heddle_harness::allow_many_connections();
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare");
    fs::create_dir_all(&out).unwrap();
    let json = out.join("results.json");

    if !args.bench {
        println!("A tiny run with short timers, to see that all works. Its figures mean nothing.");
    }
    let (mut report, mut finalists) = (Report::default(), Finalists::default());
    let cores = std::thread::available_parallelism().unwrap().get();
    for run in 1..=args.runs {
        report.begin_run();
        report.detail("the machine", &[("cores", cores as f64)]);
        for trial in &args.trials {
            let began = Instant::now();
            match trial {
                Trial::Sustained => trials::sustained(&args, &mut finalists, &mut report).await,
                Trial::Ceiling => trials::ceiling(&args, &mut report).await,
                Trial::Monitors => trials::monitors(&args, &mut report).await,
                Trial::Secure => trials::secure(&args, &mut report).await,
                Trial::Failover => trials::failover(&args, &mut report).await,
                Trial::Largest => trials::largest(&args, &mut report).await,
                Trial::Takeover => trials::takeover(&args, &mut report).await,
                Trial::Pauses => trials::pauses(&args, &mut report).await,
                Trial::Reads => trials::reads(&args, &mut report).await,
                Trial::Console => trials::console(&args, &mut report).await,
                Trial::Core => trials::core(&args, &mut report, &out.join("cost.svg")),
            }
            println!("== {trial:?} took {} s in run {run}", began.elapsed().as_secs());
            fs::write(&json, report.json()).unwrap();
        }
    }
    println!("\n{report}\nThe same as JSON: {}", json.display());
}

/// Checks for the other programs before the run, so that nobody learns of one half an hour in.
fn check_programs(args: &Args) {
    let needs = |trials: &[Trial]| trials.iter().any(|trial| args.trials.contains(trial));
    let runs =
        |program: &Path, flag| std::process::Command::new(program).arg(flag).output().is_ok();
    let needs_stock = !args.no_stock
        && needs(&[Trial::Sustained, Trial::Secure, Trial::Failover, Trial::Takeover]);
    let is_fetched = args.releases().iter().all(|release| args.hadoop(*release).jars.is_dir());
    let complaint = if needs_stock && !is_fetched {
        "Hadoop is missing: run `tests/hadoop/run --fetch-only`, or pass --no-stock"
    } else if needs_stock && !runs(Path::new("jcmd"), "-h") {
        "a JDK is missing: put Java 17 on the PATH, or pass --no-stock"
    } else if needs(&[Trial::Secure]) && !args.kdc_programs().is_dir() {
        "the KDC is missing: run `tests/hadoop/run --fetch-only`"
    } else if needs(&[Trial::Failover, Trial::Largest, Trial::Reads])
        && !runs(&args.etcd, "--version")
    {
        "etcd is missing: put it on the PATH, or name it with --etcd"
    } else if args.released_bench.as_ref().is_some_and(|it| !runs(it, "--help")) {
        "the file given with --released-bench does not run"
    } else {
        return;
    };
    eprintln!("{complaint}");
    std::process::exit(2);
}
