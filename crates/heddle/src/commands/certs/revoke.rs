//! `heddle certs revoke` and `heddle certs revoked`.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use futures::future::join_all;
use heddle_client::proto::{ListRevocationsRequest, RevokeRequest};
use heddle_config::Replica;
use heddle_rm::wall_ms;
use heddle_trust::{Certificate, Credentials, Identity, Role};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Holder;
use crate::context::{Context, Read, Usage};
use crate::output::{Table, text};

/// How long a replica gets to show that it has the revocation.
const SPREAD_TIMEOUT: Duration = Duration::from_secs(3);
const SPREAD_POLL: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A role (admin, user, agent or replica), for all of a holder's certificates so far. Or a
    /// certificate's file, for that one and any older of its holder
    #[arg(value_name = "ROLE|FILE")]
    subject: String,
    /// The holder's name, after a role
    name: Option<String>,
}

pub(super) async fn revoke(args: Args, dir: &Path, context: &Context) -> Result<ExitCode> {
    let mut lines = Vec::new();
    let (holder, up_to_ms) = match (Holder::from_str(&args.subject, true), &args.name) {
        (Ok(role), Some(name)) => {
            let holder = Identity::new(role.into(), name)?;
            let file = dir.join(holder.file_name());
            if !file.exists() {
                lines.push(format!("There is no {}: check the name's spelling.", file.display()));
            }
            // The file at hand must be covered even if the clock has since been set back.
            let latest_ms = Credentials::certificate_in(&file).map_or(0, |it| it.issued_ms);
            (holder, wall_ms().max(latest_ms))
        }
        (Err(_), None) => {
            let Certificate { identity, issued_ms } =
                Credentials::certificate_in(args.subject.as_ref())?;
            (identity, issued_ms)
        }
        _ => bail!(Usage("give a role and a name, such as `user ann`, or one file".into())),
    };
    let request = RevokeRequest {
        role: holder.role.word().into(),
        name: holder.name.clone(),
        up_to_ms,
        all: args.name.is_some(),
        ..Default::default()
    };
    let index = context.client()?.revoke(request).await?.applied_index;

    let mut replicas = context.cluster_file()?.replicas;
    replicas.retain(|it| holder.role != Role::Replica || it.id != holder.name);
    let heard = join_all(replicas.iter().map(|it| has_applied(it, index, context))).await;
    let behind =
        Vec::from_iter(replicas.iter().zip(heard).filter(|it| !it.1).map(|it| it.0.id.as_str()));
    if !behind.is_empty() {
        lines.push(format!("{} will refuse it only after catching up.", behind.join(", ")));
    }
    let which = if args.name.is_some() { "so far" } else { "up to that one" };
    lines.insert(0, format!("Revoked the certificates of {holder} {which}."));
    let report = json!({"holder": holder.holder(), "applied_index": index, "behind": behind});
    context.show(report, lines.join("\n"))
}

/// Whether `replica` comes to refuse what was revoked at `index`.
async fn has_applied(replica: &Replica, index: u64, context: &Context) -> bool {
    let Ok(client) = context.client_of(std::slice::from_ref(replica)) else { return false };
    let applied = async {
        // A refusal shows that the caller's own certificate was the one revoked.
        while match client.get_status(Default::default()).await {
            Ok(status) => status.applied_index < index,
            Err(error) => error.is_unavailable(),
        } {
            sleep(SPREAD_POLL).await;
        }
    };
    timeout(SPREAD_TIMEOUT, applied).await.is_ok()
}

pub(super) async fn list(read: Read, context: &Context) -> Result<ExitCode> {
    let request = ListRevocationsRequest { stale: read.stale, ..Default::default() };
    let reply = context.client()?.list_revocations(request).await?;
    let mut table = Table::new(["HOLDER", "ISSUED UP TO"]);
    let mut rows = Vec::new();
    for (holder, up_to_ms) in &reply.revoked_up_to_ms {
        table.row([holder, &text::timestamp(*up_to_ms)]);
        rows.push(json!({"holder": holder, "up_to_ms": up_to_ms}));
    }
    context.show_read(reply.served, json!({"revoked": rows}), table.or("Nothing is revoked."))
}
