//! `heddle certs`: a cluster's certificate authority, and what it issues and revokes.

mod revoke;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use heddle_config::ClusterFile;
use heddle_trust::{Authority, Identity, Role, TrustError};
use serde_json::json;

use crate::context::{Context, Read, user_name};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Make the authority of a new cluster, and certificates for its replicas, its agents and you
    ///
    /// They go into the folder that `tls` names in the cluster file.
    Init(Validity),
    /// Make one more certificate. Needs the authority's key, ca.key
    #[command(after_help = "Example:\n  heddle certs issue user ann")]
    Issue {
        role: Holder,
        /// A user's name, a replica's id, or an agent's host name; `any` suits every host
        name: String,
        #[command(flatten)]
        validity: Validity,
    },
    /// Refuse a holder's certificates from now on, and end their connections
    ///
    /// A certificate that is issued afterwards works.
    #[command(
        after_help = "Examples:\n  heddle certs revoke user ann\n  heddle certs revoke old/agent-any.pem"
    )]
    Revoke(revoke::Args),
    /// List the holders who have revoked certificates
    Revoked(Read),
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Validity {
    /// How long a certificate lasts
    #[arg(long, value_name = "N", default_value_t = 1095, value_parser = clap::value_parser!(u32).range(1..=7300))]
    days: u32,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Holder {
    Admin,
    User,
    Agent,
    Replica,
}

pub(crate) async fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let file = context.cluster_file()?;
    let dir = file.tls.as_ref().context(
        "the cluster names no folder for certificates: add `tls = \"tls\"` at the top of its file, \
         or heddle.tls-dir to yarn-site.xml",
    )?;
    match command {
        Command::Init(validity) => {
            issue(Authority::create, founders(&file)?, validity, (&file, dir), context)
        }
        Command::Issue { role, name, validity } => {
            let holder = Identity::new(role.into(), &name)?;
            issue(Authority::open, vec![holder], validity, (&file, dir), context)
        }
        Command::Revoke(args) => revoke::revoke(args, dir, context).await,
        Command::Revoked(read) => revoke::list(read, context).await,
    }
}

fn issue(
    authority_in: fn(&Path) -> Result<Authority, TrustError>,
    holders: Vec<Identity>,
    Validity { days }: Validity,
    (file, dir): (&ClusterFile, &Path),
    context: &Context,
) -> Result<ExitCode> {
    let hosts: Vec<_> = holders.iter().map(|it| hosts(file, it)).collect::<Result<_>>()?;
    for taken in holders.iter().map(|it| dir.join(it.file_name())) {
        ensure!(!taken.exists(), "{} exists: move it away to make another", taken.display());
    }
    let authority = authority_in(dir)?;
    let issue = |(holder, hosts): (_, Vec<_>)| authority.issue(holder, &hosts, days);
    let paths: Vec<PathBuf> = holders.iter().zip(hosts).map(issue).collect::<Result<_, _>>()?;

    let lines: String = paths.iter().map(|path| format!("  {}\n", path.display())).collect();
    let advice = "Give each file to its holder alone. Keep ca.key off the cluster's hosts.";
    context.show(json!({"files": paths}), format!("Valid for {days} days:\n{lines}{advice}"))
}

fn founders(file: &ClusterFile) -> Result<Vec<Identity>> {
    let replicas = file.replicas.iter().map(|replica| (Role::Replica, replica.id.clone()));
    let others = [(Role::Agent, Identity::ANY_HOST.into()), (Role::Admin, user_name()?)];
    Ok(replicas
        .chain(others)
        .map(|(role, name)| Identity::new(role, &name))
        .collect::<Result<_, _>>()?)
}

/// The names under which a replica is reached.
fn hosts(file: &ClusterFile, holder: &Identity) -> Result<Vec<String>> {
    if holder.role != Role::Replica {
        return Ok(Vec::new());
    }
    let replica = file.replica(&holder.name)?;
    let addresses = replica.http.iter().chain([&replica.grpc]);
    let host = |address: &String| Some(address.rsplit_once(':')?.0.trim_matches(['[', ']']).into());
    let mut hosts: Vec<String> = addresses.filter_map(host).collect();
    hosts.dedup();
    Ok(hosts)
}

impl From<Holder> for Role {
    fn from(holder: Holder) -> Self {
        match holder {
            Holder::Admin => Self::Admin,
            Holder::User => Self::User,
            Holder::Agent => Self::Agent,
            Holder::Replica => Self::Replica,
        }
    }
}
