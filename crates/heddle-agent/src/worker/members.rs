//! Remembering the cluster's replicas, for a restart after those in the cluster file have all gone.

use std::fs;
use std::path::{Path, PathBuf};

use heddle_client::Client;
use serde::{Deserialize, Serialize};

use super::work_dir::save_json;

#[derive(Serialize, Deserialize)]
struct Remembered {
    /// The addresses that the agent was given when it learned the members.
    given: Vec<String>,
    members: Vec<String>,
}

/// Has `client` call the replicas that are remembered in `path`, unless the `given` addresses show
/// that the agent has since been pointed at another cluster.
pub(super) fn recall(client: &Client, given: &[String], path: &Path) {
    let text = fs::read(path).unwrap_or_default();
    if let Ok(old) = serde_json::from_slice::<Remembered>(&text)
        && old.given.iter().chain(&old.members).any(|address| given.contains(address))
    {
        client.set_members(&old.members);
    }
}

/// Follows the cluster's members, and keeps them in `path`.
pub(super) async fn keep_following(client: Client, given: Vec<String>, path: PathBuf) {
    let remember = |members: &[String]| {
        tracing::info!("the replicas are at {}", members.join(", "));
        if let Err(error) =
            save_json(&Remembered { given: given.clone(), members: members.into() }, &path)
        {
            tracing::warn!("cannot note the replicas in {}: {error}", path.display());
        }
    };
    client.follow_members(remember).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_recalled_only_for_the_cluster_that_they_were_learned_from() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let calls = |given: &str| {
            let client = Client::only(given).unwrap();
            recall(&client, &[given.into()], file.path());
            client.replica_addresses()
        };
        assert_eq!(calls("old:1"), ["old:1"]);
        let members = ["new:1", "new:2", "no port"].map(String::from).into();
        save_json(&Remembered { given: vec!["old:1".into()], members }, file.path()).unwrap();
        assert_eq!(calls("old:1"), ["new:1", "new:2", "old:1"]);
        assert_eq!(calls("new:2"), ["new:1", "new:2"]);
        assert_eq!(calls("other:1"), ["other:1"]);
    }
}
