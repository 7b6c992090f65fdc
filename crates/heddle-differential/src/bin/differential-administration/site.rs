//! One ResourceManager's configuration folder, and its addresses.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use heddle_differential::xml;
use heddle_harness::Ports;
use heddle_ipc::{Client, ClientError, Login};

use crate::script::{GROUPS, OPERATOR, QUEUES, Script};

/// A protocol's name, and its port's place in the block.
#[derive(Clone, Copy)]
pub(crate) struct Protocol(&'static str, u16);

pub(crate) const CLIENT: Protocol = Protocol("api.ApplicationClientProtocolPB", 0);
pub(crate) const TRACKER: Protocol = Protocol("server.api.ResourceTrackerPB", 1);
pub(crate) const ADMIN: Protocol =
    Protocol("server.api.ResourceManagerAdministrationProtocolPB", 2);

/// Leaves at two depths, a legacy parent and a flexible one.
const TREE: &str = "root.queues=default,etl,teams,users,flex root.default.capacity=20
    root.etl.capacity=20 root.teams.capacity=20 root.users.capacity=20 root.flex.capacity=20
    root.teams.queues=ops,web root.teams.ops.capacity=50 root.teams.web.capacity=50
    root.users.auto-create-child-queue.enabled=true root.users.leaf-queue-template.capacity=1
    root.flex.auto-queue-creation-v2.enabled=true";

pub(crate) struct Site {
    pub dir: PathBuf,
    ports: Ports,
    settings: BTreeMap<String, String>,
}

impl Site {
    pub(crate) fn create(dir: &Path, script: &Script) -> Result<Self> {
        fs::create_dir_all(dir)?;
        let (dir, ports) = (dir.canonicalize()?, Ports::claim());
        let addresses = ["", "resource-tracker.", "admin.", "scheduler.", "webapp."]
            .map(|name| format!("yarn.resourcemanager.{name}address"));
        let own = ["grpc", "peer"].map(|name| format!("heddle.{name}.address"));
        let addresses = addresses.into_iter().chain(own).zip((0..).map(|n| ports.address(n)));
        let lists = ["include", "exclude"].map(|list| {
            (
                format!("yarn.resourcemanager.nodes.{list}-path"),
                dir.join(list).display().to_string(),
            )
        });
        let settings = addresses.chain(lists).collect();

        let core = [
            ("hadoop.user.group.static.mapping.overrides", GROUPS),
            ("hadoop.security.auth_to_local", script.name_rules),
        ];
        fs::write(dir.join("core-site.xml"), xml(&core.map(|(k, v)| (k.into(), v.into())).into()))?;
        let mut site = Self { dir, ports, settings };
        site.set("yarn.node-labels.enabled", "true")?;
        site.write_lists(&[], &[])?;
        site.write_queues(&[])?;
        Ok(site)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.settings.insert(key.into(), value.into());
        Ok(fs::write(self.dir.join("yarn-site.xml"), xml(&self.settings))?)
    }

    pub(crate) fn write_lists(&self, include: &[&str], exclude: &[&str]) -> Result<()> {
        fs::write(self.dir.join("include"), include.join("\n"))?;
        Ok(fs::write(self.dir.join("exclude"), exclude.join(" "))?)
    }

    pub(crate) fn write_queues(&self, more: &[(String, String)]) -> Result<()> {
        let tree = TREE.split_whitespace().filter_map(|word| word.split_once('='));
        let tree = tree.map(|(key, value)| (format!("{QUEUES}{key}"), value.into()));
        let text = xml(&tree.chain(more.iter().cloned()).collect());
        Ok(fs::write(self.dir.join("capacity-scheduler.xml"), text)?)
    }

    pub(crate) async fn connect(
        &self,
        Protocol(name, port): Protocol,
        user: &str,
    ) -> Result<Client, ClientError> {
        let name = format!("org.apache.hadoop.yarn.{name}");
        Client::connect(&self.ports.address(port), &name, Login::User(user.into())).await
    }

    pub(crate) async fn is_served(&self) -> bool {
        let Ok(client) = self.connect(CLIENT, OPERATOR).await else { return false };
        matches!(client.call("getClusterMetrics", &()).await, Ok(()))
    }
}
