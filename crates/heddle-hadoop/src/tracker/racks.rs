//! A NodeManager's rack, which it does not know itself.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use heddle_config::Topology;
use heddle_core::Name;
use tokio::process::Command;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(10);

/// The host's rack, or empty for the default one, which is also where stock YARN puts a node when the script fails.
pub(super) async fn rack_of(topology: &Topology, host: &str) -> Name {
    let rack = match topology {
        Topology::Flat => None,
        Topology::Table(table) => table.get(&address_of(host).await).cloned(),
        Topology::Script(script) => ask(script, &address_of(host).await)
            .await
            .inspect_err(|why| tracing::warn!(host, "no rack from {}: {why}", script.display()))
            .ok(),
    };
    rack.unwrap_or_default().into()
}

/// Hadoop looks racks up by IP address. AMs do so too, and must get the same answer.
async fn address_of(host: &str) -> String {
    heddle_rm::address_of(host).await.map_or_else(|| host.into(), |address| address.to_string())
}

async fn ask(script: &Path, address: &str) -> Result<String, String> {
    let mut command = Command::new(script);
    command.arg(address).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(SCRIPT_TIMEOUT, command.output()).await;
    let output = output.map_err(|_| format!("it took over {SCRIPT_TIMEOUT:?}"))?;
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(output.status.to_string());
    }
    let racks = String::from_utf8_lossy(&output.stdout);
    racks.split_whitespace().next().map(Into::into).ok_or_else(|| "it printed nothing".into())
}
