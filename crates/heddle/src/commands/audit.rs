//! `heddle audit`: who changed what, and when.

use std::process::ExitCode;

use anyhow::Result;
use heddle_client::proto::GetAuditTrailRequest;
use serde_json::json;

use crate::context::{Context, Read};
use crate::output::{Table, json, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How many of the latest changes to show; 0 for all that are kept
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    count: u32,
    #[command(flatten)]
    read: Read,
}

pub(crate) async fn run(Args { count, read }: Args, context: &Context) -> Result<ExitCode> {
    let request = GetAuditTrailRequest { stale: read.stale, count };
    let reply = context.client()?.get_audit_trail(request).await?;
    let mut table = Table::new(["WHEN", "WHO", "WHAT"]);
    for record in &reply.records {
        table.row([&text::timestamp(record.at_ms), &record.by, &record.what]);
    }
    let records = json::list(
        &reply.records,
        |it| json!({"index": it.index, "at_ms": it.at_ms, "by": it.by, "what": it.what}),
    );
    context.show_read(
        reply.served,
        json!({"records": records}),
        table.or("Nothing has been changed."),
    )
}
