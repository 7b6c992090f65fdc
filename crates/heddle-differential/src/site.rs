//! A scenario's configuration folder, which both ResourceManagers read, and its addresses.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use heddle_harness::Ports;

use crate::scenario::{Action, Properties, Scenario};

/// Heddle's waits for locality and for borrowing last at most this long. Stock counts heartbeats.
pub(crate) const HEARTBEAT_MS: u64 = 5;

const QUEUE_PREFIX: &str = "yarn.scheduler.capacity.";
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

#[derive(Clone, Copy)]
pub(crate) enum Port {
    Client,
    Scheduler,
    Tracker,
    Admin,
    Web,
    Grpc,
    Peer,
    FirstNode,
}

/// A scenario's nodes are moved to loopback, since a ResourceManager connects to them: each host
/// gets an address of its own in 127.1.0.0/16, and each port one from a free block. `localhost`
/// keeps its name, in whatever case it is written.
pub struct Site {
    dir: PathBuf,
    ports: Ports,
    hosts: Vec<String>,
    node_ports: Vec<String>,
}

impl Site {
    pub fn create(dir: &Path, scenario: &Scenario) -> Result<Self> {
        fs::create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let (dir, ports) = (dir.canonicalize()?, Ports::claim());
        let mut site = Self { dir, ports, hosts: Vec::new(), node_ports: Vec::new() };
        let mut racks = BTreeMap::new();
        for step in &scenario.steps {
            match &step.action {
                Action::SetLabel { node, .. } => site.admit(node)?,
                Action::AddNode(node) => {
                    site.admit(&node.id)?;
                    let host = *site.node(&node.id)?.ip();
                    racks.extend(node.rack.as_ref().map(|rack| (host, rack)));
                }
                _ => {}
            }
        }
        let table = racks.iter().map(|(host, rack)| format!("{host} {rack}\n"));
        fs::write(site.dir.join("racks.txt"), String::from_iter(table))?;
        site.exclude(&[])?;
        fs::write(site.dir.join("scenario.json"), serde_json::to_string_pretty(scenario)?)?;
        Ok(site)
    }

    fn admit(&mut self, node: &str) -> Result<()> {
        let mut parts = node.split(':');
        for (names, name) in [&mut self.hosts, &mut self.node_ports].into_iter().zip(&mut parts) {
            if !names.iter().any(|known| known == name) {
                names.push(name.into());
            }
        }
        let most = usize::from(Ports::LEN - Port::FirstNode as u16);
        ensure!(self.node_ports.len() <= most, "a scenario's nodes can use at most {most} ports");
        Ok(())
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn address(&self, port: Port) -> String {
        self.ports.address(port as u16)
    }

    /// Where a scenario's `host:port` is. A bare host has port 0, as in Hadoop.
    pub(crate) fn node(&self, name: &str) -> Result<SocketAddrV4> {
        let index = |names: &[String], part| {
            let found = names.iter().position(|known| known == part);
            found.with_context(|| format!("the scenario never adds or labels {name}"))
        };
        let (host, port) = match name.split_once(':') {
            Some((host, port)) => {
                let offset = Port::FirstNode as u16 + index(&self.node_ports, port)? as u16;
                (host, self.ports.base() + offset)
            }
            None => (name, 0),
        };
        let own = Ipv4Addr::from_bits(FIRST_HOST.to_bits() + index(&self.hosts, host)? as u32);
        Ok(SocketAddrV4::new(if is_localhost(host) { Ipv4Addr::LOCALHOST } else { own }, port))
    }

    /// What the ResourceManager calls a scenario's host. Any other text stays as it is.
    pub(crate) fn host(&self, name: &str) -> String {
        match self.node(name) {
            Ok(address) if !is_localhost(name) && address.port() == 0 => address.ip().to_string(),
            _ => name.into(),
        }
    }

    pub(crate) fn exclude(&self, hosts: &[String]) -> Result<()> {
        let lines = hosts.iter().map(|host| self.host(host) + "\n");
        Ok(fs::write(self.dir.join("exclude"), String::from_iter(lines))?)
    }

    /// Writes the XML files: the scenario's properties, and where everything listens.
    pub(crate) fn configure(&self, properties: &Properties) -> Result<()> {
        let (queues, mut site): (Properties, Properties) =
            properties.clone().into_iter().partition(|(key, _)| key.starts_with(QUEUE_PREFIX));
        let own = [
            ("yarn.resourcemanager.address", self.address(Port::Client)),
            ("yarn.resourcemanager.scheduler.address", self.address(Port::Scheduler)),
            ("yarn.resourcemanager.resource-tracker.address", self.address(Port::Tracker)),
            ("yarn.resourcemanager.admin.address", self.address(Port::Admin)),
            ("yarn.resourcemanager.webapp.address", self.address(Port::Web)),
            ("heddle.grpc.address", self.address(Port::Grpc)),
            ("heddle.peer.address", self.address(Port::Peer)),
            ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", HEARTBEAT_MS.to_string()),
            (
                "yarn.resourcemanager.nodes.exclude-path",
                self.dir.join("exclude").display().to_string(),
            ),
            ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping".into()),
            ("net.topology.table.file.name", self.dir.join("racks.txt").display().to_string()),
        ];
        site.extend(own.map(|(key, value)| (key.to_owned(), value)));
        fs::write(self.dir.join("capacity-scheduler.xml"), xml(&queues))?;
        Ok(fs::write(self.dir.join("yarn-site.xml"), xml(&site))?)
    }
}

/// The text of a Hadoop configuration file.
pub fn xml(properties: &Properties) -> String {
    let mut out = String::from("<configuration>\n");
    for (name, value) in properties {
        let [name, value] = [name, value].map(|t| t.replace('&', "&amp;").replace('<', "&lt;"));
        let _ = writeln!(out, "<property><name>{name}</name><value>{value}</value></property>");
    }
    out + "</configuration>\n"
}

fn is_localhost(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
}
