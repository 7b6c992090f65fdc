//! `heddle server`: one replica.

mod ports;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use heddle_config::{ClusterFile, HadoopSite, Initial, RaftTuning, Replica};
use heddle_core::command::Founding;
use heddle_hadoop::Site;
use heddle_raft::{Member, Options, Tuning};
use heddle_rm::{Freshness, Service};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::ports::Ports;
use crate::context::{Context, Usage, user_name};
use crate::signals::StopSignals;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Which of the cluster's replicas this is [default with --hadoop-conf: the one that
    /// yarn.resourcemanager.ha.id names, or that has this host's address]
    #[arg(long)]
    id: Option<String>,
    /// Serve NodeManagers and YARN jobs, as this Hadoop configuration folder says
    #[arg(long, value_name = "DIR")]
    hadoop_conf: Option<PathBuf>,
    /// Where to keep the log and snapshots, in place of the configured directory
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Args {
    /// The cluster, and this replica's place in it.
    fn locate(self, context: &Context) -> Result<(ClusterFile, Replica, Option<HadoopSite>)> {
        let folder = self.hadoop_conf.or(context.cluster.clone().filter(|path| path.is_dir()));
        let site = folder.map(|folder| HadoopSite::load(&folder)).transpose()?;
        let id = match (&self.id, &site) {
            (Some(id), _) => id,
            (None, Some(site)) => site.own_id()?,
            (None, None) => bail!(Usage("name this replica with --id".into())),
        };
        let file = match &site {
            Some(site) => site.cluster.clone(),
            None => context.cluster_file()?,
        };
        let mut replica = file.replica(id)?.clone();
        if let Some(data_dir) = self.data_dir {
            replica.data_dir = std::path::absolute(data_dir)?;
        }
        if replica.data_dir.as_os_str().is_empty() {
            bail!(Usage("name a data directory with --data-dir or heddle.data-dir".into()));
        }
        Ok((file, replica, site))
    }
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let mut signals = StopSignals::catch()?;
    let (file, replica, site) = args.locate(context)?;
    let replica = &replica;
    // Everything that can be refused is, before the data directory is touched.
    let is_new = !replica.data_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let initial = match file.initial() {
        Err(error) if is_new => return Err(error.into()),
        initial => initial.map_err(|error| error.to_string()),
    };
    let Ports { grpc, peers, http, yarn } = Ports::open(&file, replica, site.as_ref()).await?;
    let site = site.map(|files| anyhow::Ok(Site::new(files, &replica.id, &user_name()?)?));
    let hadoop = site.transpose()?.zip(yarn);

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
    let with_proxy = hadoop.is_some();
    let hadoop = async {
        match hadoop {
            Some((site, listeners)) => heddle_hadoop::serve(service.clone(), site, listeners).await,
            None => std::future::pending().await,
        }
    };
    let web = async {
        match http {
            Some(listener) => heddle_web::serve(service.clone(), listener, with_proxy).await,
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
        () = hadoop => Err(anyhow!("the Hadoop RPC server stopped")),
        ended = web => Err(anyhow!("the HTTP server stopped: {ended:?}")),
    };
    service.stop().await;
    outcome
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
            tracing::warn!("the configuration files only found a cluster, and could not: {error}")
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
                    "the configuration files differ from the replicated state, which stays in force: \
                     change it with `heddle queue apply`, `heddle config set`, `heddle label` or \
                     `yarn rmadmin -refreshQueues`"
                );
            }
        }
    };
    service.read(Freshness::Stale, compare).await?;
    Ok(())
}
