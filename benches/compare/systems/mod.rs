//! The systems under test, as real processes on loopback. Each stops when it is dropped.

mod etcd;
mod heddle;
mod realm;
mod stock;

use std::fs;
use std::path::Path;

use heddle_harness::Ports;
use tempfile::TempDir;

pub(crate) use self::etcd::Etcd;
pub(crate) use self::heddle::Heddle;
pub(crate) use self::realm::{Logins, Realm};
pub(crate) use self::stock::{Hadoop, Release, Scheduling, Stock, Timers};
use crate::shape::{Properties, properties};

const RM: &str = "yarn.resourcemanager.";
/// A ResourceManager's ports, in the order in which they lie in its part of a block.
const PORT_KEYS: [&str; 5] =
    ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"];
const PORTS_PER_MANAGER: u16 = 10;

/// For each of YARN's protocols, every ResourceManager's address, and how to log in there.
#[derive(Clone)]
pub(crate) struct Addresses {
    pub client: Vec<String>,
    pub scheduler: Vec<String>,
    pub tracker: Vec<String>,
    pub admin: Vec<String>,
    pub logins: Logins,
}

impl Addresses {
    /// Clients will try the managers in this order.
    fn of(ports: &Ports, managers: &[usize], logins: &Logins) -> Self {
        let [client, scheduler, tracker, admin] =
            [0, 1, 2, 3].map(|port| managers.iter().map(|n| address(ports, *n, port)).collect());
        Self { client, scheduler, tracker, admin, logins: logins.clone() }
    }
}

fn address(ports: &Ports, manager: usize, port: u16) -> String {
    ports.address(manager as u16 * PORTS_PER_MANAGER + port)
}

fn manager_id(manager: usize) -> String {
    format!("rm{}", manager + 1)
}

/// The part of `yarn-site.xml` that says where the ResourceManagers are.
fn layout(ports: &Ports, managers: usize) -> Properties {
    let mut site = Properties::new();
    for manager in 0..managers {
        let suffix = if managers > 1 { format!(".{}", manager_id(manager)) } else { String::new() };
        for (key, port) in PORT_KEYS.into_iter().zip(0..) {
            site.insert(format!("{RM}{key}{suffix}"), address(ports, manager, port));
        }
    }
    if managers > 1 {
        site.extend(properties([
            ("yarn.resourcemanager.ha.enabled", "true"),
            (
                "yarn.resourcemanager.ha.rm-ids",
                &Vec::from_iter((0..managers).map(manager_id)).join(","),
            ),
            ("yarn.resourcemanager.cluster-id", "benchmark"),
        ]));
    }
    site
}

fn write_xml(path: &Path, properties: &Properties) {
    let lines = properties.iter().map(|(name, value)| {
        let value = value.replace('&', "&amp;").replace('<', "&lt;");
        format!("<property><name>{name}</name><value>{value}</value></property>\n")
    });
    let xml = format!("<configuration>\n{}</configuration>\n", lines.collect::<String>());
    fs::write(path, xml).unwrap();
}

/// Under `target/`, since the usual place for temporary files may be in memory and ignore `fsync`.
fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
