//! `heddle server`: one replica.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use heddle_config::{ClusterFile, Initial, RaftTuning, Replica};
use heddle_core::command::Founding;
use heddle_raft::{Member, Options, Tuning};
use heddle_rm::{Freshness, Service};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, lookup_host};

use crate::context::Context;
use crate::signals::StopSignals;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Which of the cluster file's replicas this is
    #[arg(long)]
    id: String,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let mut signals = StopSignals::catch()?;
    let file = context.cluster_file()?;
    let replica = file.replica(&args.id)?;
    // Everything that can be refused is, before the data directory is touched.
    let is_new = !replica.data_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let initial = match file.initial() {
        Err(error) if is_new => return Err(error.into()),
        initial => initial.map_err(|error| error.to_string()),
    };
    let grpc = listen("gRPC", &replica.grpc, file.insecure).await?;
    let peers = listen("peers", &replica.peer, file.insecure).await?;
    let http = match &replica.http {
        // It only tells of the replica's health.
        Some(address) => Some(listen("HTTP", address, true).await?),
        None => None,
    };

    // Every worker and AM holds a connection, and the usual soft limit is 1,024.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }

    let service = Service::start(options(&file, replica), peers.into_std()?).await?;
    tracing::info!(id = replica.id, grpc = replica.grpc, "serving");
    compare_with_log(&service, &initial).await?;
    let founding = initial.map(|Initial { config, labels, mappings, rules, .. }| Founding {
        config,
        labels,
        mappings,
        rules,
    });

    let leading = tokio::spawn({
        let service = service.clone();
        async move { service.run(founding).await }
    });
    let api = tokio::spawn(heddle_grpc::serve(service.clone(), grpc));
    let web = async {
        match http {
            Some(listener) => heddle_web::serve(service.clone(), listener).await,
            None => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        () = signals.next() => {
            service.hand_over().await;
            Ok(ExitCode::SUCCESS)
        }
        cause = leading => Err(anyhow!("replica {} stopped: {}", replica.id, cause?)),
        ended = api => Err(anyhow!("the gRPC server stopped: {:?}", ended?)),
        ended = web => Err(anyhow!("the HTTP server stopped: {ended:?}")),
    };
    service.stop().await;
    outcome
}

async fn listen(purpose: &str, address: &str, may_be_public: bool) -> Result<TcpListener> {
    let failed = || format!("cannot listen for {purpose} on {address}");
    let resolved: Vec<_> = lookup_host(address).await.with_context(failed)?.collect();
    if !may_be_public && resolved.iter().any(|address| !address.ip().is_loopback()) {
        bail!(
            "{address} is not a loopback address, and whoever reaches it could run commands on every \
             worker: on a network that you trust, set `insecure = true` in the cluster file"
        );
    }
    TcpListener::bind(&resolved[..]).await.with_context(failed)
}

fn options(file: &ClusterFile, replica: &Replica) -> Options {
    let member = |replica: &Replica| Member {
        name: replica.id.clone(),
        peer_address: replica.peer.clone(),
        client_address: replica.grpc.clone(),
    };
    Options {
        cluster_name: file.name.clone(),
        name: replica.id.clone(),
        members: file.replicas.iter().map(member).collect(),
        data_dir: replica.data_dir.clone(),
        tuning: tuning(&file.raft),
    }
}

fn tuning(given: &RaftTuning) -> Tuning {
    let default = Tuning::default();
    let millis = |given: Option<u64>, default| given.map_or(default, Duration::from_millis);
    Tuning {
        heartbeat: millis(given.heartbeat_ms, default.heartbeat),
        election_min: millis(given.election_min_ms, default.election_min),
        election_max: millis(given.election_max_ms, default.election_max),
        snapshot_every_entries: given
            .snapshot_every_entries
            .unwrap_or(default.snapshot_every_entries),
        keep_entries: given.keep_entries.unwrap_or(default.keep_entries),
    }
}

/// Says so if the files differ from the log, since an operator may expect a restart to apply them.
async fn compare_with_log(service: &Service, initial: &Result<Initial, String>) -> Result<()> {
    let compare = |state: &heddle_core::State| match initial {
        Err(error) => {
            tracing::warn!("[initial] is only used to found a cluster, and could not: {error}")
        }
        Ok(initial) if !state.is_founded() => {
            initial.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(initial) => {
            let labels = state.labels();
            let is_in_force = initial.config.source == state.config().source
                && initial.labels.iter().all(|label| labels.exists(&label.name))
                && initial.rules.iter().all(|rule| labels.rules().contains(rule))
                && initial
                    .mappings
                    .iter()
                    .all(|(target, to)| labels.mappings().get(target) == Some(to));
            if !is_in_force {
                tracing::warn!(
                    "[initial] and its queue file differ from the replicated state, which stays in \
                     force: change it with `heddle queue apply`, `heddle config set` and `heddle label`"
                );
            }
        }
    };
    service.read(Freshness::Stale, compare).await?;
    Ok(())
}
