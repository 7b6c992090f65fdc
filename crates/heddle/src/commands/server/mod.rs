//! `heddle server`: one replica.

mod place;
mod ports;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use heddle_config::{HadoopSite, Initial, Refresh, Replica, ReplicaPrincipals};
use heddle_core::AppId;
use heddle_core::command::Founding;
use heddle_core::format::NEWEST_LEVEL;
use heddle_hadoop::Site;
use heddle_hadoop::succession::take_over;
use heddle_raft::Options;
use heddle_rm::{Actor, Freshness, Service};
use heddle_trust::{Credentials, Kerberos, Role, TrustError};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio_util::task::AbortOnDropHandle;

use self::place::Located;
pub(crate) use self::place::Place;
use self::ports::Ports;
use crate::context::{Context, Usage, user_name};
use crate::parse;
use crate::signals::StopSignals;

const CANNOT_TAKE_OVER: &str = "cannot take over";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    /// With an empty data directory, wait for `heddle replica add` or `replace`, and found no
    /// cluster
    #[arg(long)]
    join: bool,
    /// Found the cluster from the state store of the stock ResourceManager that has just stopped, so
    /// that its applications go on. One replica that can read the store is enough
    #[arg(long, conflicts_with = "join")]
    take_over: bool,
    /// Have this application killed, if it cannot move
    #[arg(long, value_name = "APP", requires = "take_over", value_delimiter = ',')]
    leave_behind: Vec<AppId>,
    /// Behave as a release that reads only up to this format level
    #[arg(long, value_name = "N", default_value_t = NEWEST_LEVEL, value_parser = clap::value_parser!(u8).range(1..=NEWEST_LEVEL.into()))]
    newest_level: u8,
    /// Call that replica at another address, as `heddle drill` does to cut links
    #[arg(long = "detour", value_name = "ID=HOST:PORT", value_parser = parse::key_value, hide = true)]
    detours: Vec<(String, String)>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let mut signals = StopSignals::catch()?;
    let located = args.place.locate(context)?;
    let certified = context.credentials(&located.file, &[(Role::Replica, &located.replica.id)])?;
    let site = located.site.clone().map(|files| open_site(files, &located.replica)).transpose()?;
    let kerberos = site.as_ref().and_then(|site| kerberos(site)).transpose()?;
    let credentials = match &kerberos {
        Some(kerberos) => Some(Credentials::with_kerberos(certified.clone(), kerberos.clone())),
        None => certified.clone(),
    };
    let options = Options {
        joins: args.join,
        expects_import: args.take_over,
        level: args.newest_level,
        credentials: credentials.clone(),
        address_overrides: args.detours.into_iter().collect(),
        ..located.options()
    };
    let Located { file, ref replica, site: files } = located;
    // Every check that can refuse the start runs before the data directory is touched.
    let is_new = !replica.data_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let initial = match file.initial() {
        Err(error) if is_new && !args.join => return Err(error.into()),
        initial => initial.map_err(|error| error.to_string()),
    };
    match files.as_ref().map(HadoopSite::first_host_lists) {
        Some(Err(error)) if is_new && !args.join => return Err(error.into()),
        Some(Err(error)) => tracing::warn!("the host lists in force stand, but {error}"),
        Some(Ok((_, warnings))) => warnings.iter().for_each(|it| tracing::warn!("{it}")),
        None => {}
    }
    let left_behind = BTreeSet::from_iter(args.leave_behind);
    let heir = site.clone().filter(|_| args.take_over);
    ensure!(heir.is_some() == args.take_over, Usage("--take-over needs --hadoop-conf".into()));
    if let Some(site) = heir.as_ref().filter(|_| is_new) {
        site.inheritance(&left_behind).await.context(CANNOT_TAKE_OVER)?;
    }
    let ports = Ports::open(&file, replica, files.as_ref()).await?;
    let listening = ports.addresses()?;
    let Ports { grpc, peers, http, am_pages, yarn } = ports;
    let hadoop = site.clone().zip(yarn);

    // Every worker and AM holds a connection, and the usual soft limit is 1,024.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }

    let _login = kerberos
        .map(|it| AbortOnDropHandle::new(tokio::spawn(async move { it.stay_logged_in().await })));
    let service = tokio::select! {
        started = Service::start(options, peers.into_std()?) => started?,
        // Reading a large or slow data directory takes a while, and is safe to break off.
        () = signals.next() => return Ok(ExitCode::SUCCESS),
    };
    if site.as_ref().is_some_and(|site| site.files().web.filters_lists) {
        service.filter_lists_by_user();
    }
    if let Some(site) = &site {
        service.use_files(site.files().clone(), site.secrets());
    }
    let pages = am_pages.as_ref().and_then(|it| Some(it.local_addr().ok()?.to_string()));
    let Replica { id, grpc: api, http: web, .. } = replica;
    tracing::info!(id, grpc = api, http = web, am_pages = pages, "serving");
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
    let api = tokio::spawn(heddle_grpc::serve(service.clone(), grpc, credentials.clone()));
    let own = credentials.clone();
    let revoked = async {
        match own {
            Some(own) => own.until_revoked().await,
            None => std::future::pending().await,
        }
    };
    let addresses = file.replicas.iter().filter_map(|it| Some((it.id.clone(), it.http.clone()?)));
    let setup = heddle_web::Setup {
        credentials: certified,
        insecure: file.insecure,
        owner: site.as_ref().map(|site| site.owner().into()).or_else(|| user_name().ok()),
        site,
        addresses: addresses.collect(),
        listening,
        dropped_log_lines: crate::logging::dropped_lines,
        log_level: crate::logging::level,
    };
    let hadoop = async {
        match hadoop {
            Some((site, listeners)) => heddle_hadoop::serve(service.clone(), site, listeners).await,
            None => std::future::pending().await,
        }
    };
    let importing = async {
        if let Some(site) = &heir {
            take_over(&service, site, &left_behind).await.context(CANNOT_TAKE_OVER)?;
        }
        std::future::pending().await
    };
    let web = async {
        match http {
            Some(listener) => heddle_web::serve(service.clone(), listener, am_pages, setup).await,
            None => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        () = signals.next() => {
            service.hand_over().await;
            Ok(ExitCode::SUCCESS)
        }
        cause = leading => Err(anyhow!("replica {} stopped: {}", replica.id, cause?)),
        cause = revoked => Err(anyhow!("replica {} stopped: {cause}", replica.id)),
        ended = api => Err(anyhow!("the gRPC server stopped: {:?}", ended?)),
        failed = importing => failed,
        ended = hadoop => Err(anyhow!("the Hadoop RPC server stopped: {ended:?}")),
        ended = web => Err(anyhow!("the HTTP server stopped: {ended:?}")),
    };
    service.stop().await;
    outcome
}

fn open_site(files: HadoopSite, replica: &Replica) -> Result<Arc<Site>> {
    let (secrets, warnings) = files.secrets(replica)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(Site::new(files, &replica.id, &user_name()?, secrets)?.into())
}

/// What the replica proves itself with on its own ports, if the site has Kerberos.
fn kerberos(site: &Site) -> Option<Result<Arc<Kerberos>, TrustError>> {
    let ReplicaPrincipals { principal, hosts } = site.files().cluster.kerberos.clone()?;
    let kerberos = Kerberos::new(principal, hosts, site.initiator()?.clone());
    Some(kerberos.serving(site.secrets().acceptor.clone()?).map(Arc::new))
}

/// Warns if the files differ from the log, since an operator may expect a restart to apply them.
async fn compare_with_log(service: &Service, initial: &Result<Initial, String>) -> Result<()> {
    let is_founded = service.cluster_info(&Actor::REPLICA, Freshness::Stale).await?.founded_ms > 0;
    match initial {
        Err(error) => {
            tracing::warn!("the configuration files only found a cluster, and could not: {error}")
        }
        Ok(initial) if !is_founded => {
            initial.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(initial) if is_in_force(service, initial).await? => {}
        Ok(_) => tracing::warn!(
            "the configuration files differ from the replicated state, which stays in force: \
             change it with `heddle queue apply`, `heddle config set`, `heddle label` or \
             `yarn rmadmin -refreshQueues`"
        ),
    }
    Ok(())
}

async fn is_in_force(service: &Service, initial: &Initial) -> Result<bool> {
    let (actor, stale) = (&Actor::REPLICA, Freshness::Stale);
    let (_, config) = service.config_version(actor, stale, None).await?;
    let (_, partitions) = service.partitions(actor, stale).await?;
    let rules = service.label_rules(actor, stale).await?;
    let mappings = BTreeMap::from_iter(service.mappings(actor, stale).await?.1);
    Ok(Refresh::Everything.apply(&config.source, &initial.config.source) == config.source
        && initial
            .labels
            .iter()
            .all(|label| partitions.labels().iter().any(|it| it.name == label.name))
        && initial.rules.iter().all(|rule| rules.contains(rule))
        && initial.mappings.iter().all(|(target, to)| mappings.get(target) == Some(to)))
}
