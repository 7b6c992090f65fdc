//! The cluster as a folder describes it: its name, its replicas, and where they are.

use std::collections::{BTreeMap, BTreeSet};

use super::addresses::{self, Address, AddressBook, Listeners, YarnAddresses};
use super::keys::{Keys, manager};
use super::{security, unsupported};
use crate::check::values::{self, Invalid};
use crate::cluster::{Origin, directory_identity, name_error};
use crate::finding::some_of;
use crate::{ClusterFile, RaftTuning, Replica};

pub(super) const HA_ID: &str = "yarn.resourcemanager.ha.id";
const REPLICA_IDS: &str = "yarn.resourcemanager.ha.rm-ids";
const EXTRA_IDS: &str = "heddle.extra-replicas";

/// Stock's name for a cluster without an id.
const DEFAULT_NAME: &str = "yarn_cluster";
/// The one replica's id while HA is off.
const LONE_ID: &str = "rm";
const WEB_PROXY_PORT: u16 = 9099;

pub(super) struct Layout {
    pub cluster: ClusterFile,
    pub ha_id: Option<String>,
    pub extra_ids: Vec<String>,
    pub bind_host: Option<String>,
    pub web_proxy: Option<String>,
    pub am_pages_url: Option<String>,
    pub addresses: Vec<YarnAddresses>,
}

impl Layout {
    pub(super) fn read(keys: &Keys) -> Self {
        unsupported::refuse(keys);
        let is_ha = is_ha(keys);
        let extra_ids: Vec<_> = keys.get(EXTRA_IDS, names).unwrap_or_default();
        if !is_ha && !extra_ids.is_empty() {
            let fix = format!("turn on {}, or remove it", manager("ha.enabled"));
            keys.reader.error(EXTRA_IDS, "needs HA, or clients could use only one replica", fix);
        }
        let ids = if is_ha { replica_ids(keys, &extra_ids) } else { vec![LONE_ID.into()] };
        let ha_id = is_ha.then(|| keys.get(HA_ID, |text| one_of(&ids, text))).flatten();
        let listeners = AddressBook::new(keys, is_ha).read(&ids);

        let replicas = replicas(keys, ids, &listeners);
        let addresses: Vec<_> = listeners.into_iter().map(|replica| replica.yarn).collect();
        let cluster = ClusterFile {
            name: keys.get(&manager("cluster-id"), name).unwrap_or_else(|| DEFAULT_NAME.into()),
            insecure: is_insecure(keys),
            tls: keys.path("heddle.tls-dir"),
            kerberos: security::replica_principals(keys, &replicas, &addresses),
            replicas,
            raft: raft(keys),
            path: keys.dir.into(),
            origin: Origin::HadoopFolder,
        };
        // A web proxy at a replica's own address is the built-in one.
        let web_proxy = keys
            .get("yarn.web-proxy.address", |text| Address::parse(text, WEB_PROXY_PORT))
            .map(|address| address.to_string())
            .filter(|proxy| addresses.iter().all(|replica| replica.web != *proxy));
        let bind_host = keys.get(&manager("bind-host"), addresses::host);
        let am_pages_url = keys.get("heddle.am-pages.url", addresses::origin);
        Self { cluster, ha_id, extra_ids, bind_host, web_proxy, am_pages_url, addresses }
    }
}

fn is_insecure(keys: &Keys) -> bool {
    let key = "heddle.insecure";
    let is_insecure = keys.reader.flag(key, false);
    if is_insecure && security::has_kerberos(keys) {
        let fix = "remove it: the replicas and the heddle command use Kerberos too";
        keys.reader.error(key, "would let anyone past Kerberos", fix);
    }
    is_insecure
}

/// Hadoop takes any word but `true` as off. If the word was meant as on, each of the listed replicas
/// would found a cluster of its own.
fn is_ha(keys: &Keys) -> bool {
    let key = manager("ha.enabled");
    let may_mean_on = |word: &String| {
        let means_off = ["no", "off", "0"].iter().any(|off| off.eq_ignore_ascii_case(word));
        values::boolean(word).is_none() && !means_off
    };
    if keys.is_set(REPLICA_IDS) && keys.text(&key).as_ref().is_some_and(may_mean_on) {
        keys.reader.error(&key, "is not a boolean", "write true or false");
        return false;
    }
    keys.reader.flag(&key, false)
}

fn name(text: &str) -> Result<String, Invalid> {
    match name_error("", text) {
        Some(error) => Err(Invalid::new(error.problem, error.fix)),
        None => Ok(text.into()),
    }
}

fn one_of(ids: &[String], text: &str) -> Result<String, Invalid> {
    ids.iter().find(|id| *id == text).cloned().ok_or_else(|| {
        Invalid::new(format!("is not in {REPLICA_IDS}"), format!("use one of {}", some_of(ids)))
    })
}

fn names(text: &str) -> Result<Vec<String>, Invalid> {
    values::list(text).map(name).collect()
}

fn replica_ids(keys: &Keys, extra: &[String]) -> Vec<String> {
    let listed = keys.get(REPLICA_IDS, names).unwrap_or_default();
    let ids = [&listed, extra].concat();
    let fix = "list three replicas, as in rm1,rm2,rm3";
    if listed.is_empty() && !keys.reader.is_refused(REPLICA_IDS) {
        keys.reader.error(REPLICA_IDS, "names no replica, though HA is on", fix);
    } else if ids.iter().collect::<BTreeSet<_>>().len() < ids.len() {
        let key = if extra.is_empty() { REPLICA_IDS } else { EXTRA_IDS };
        keys.reader.error(key, "names a replica twice", fix);
        return Vec::new();
    } else if ids.len() == 2 {
        // Two ResourceManagers are usual with stock YARN, whose quorum is ZooKeeper's.
        let fix = format!("name a third in {EXTRA_IDS}, which clients need not know");
        keys.reader.warn(REPLICA_IDS, "two replicas stop when either of them fails", fix);
    }
    ids
}

fn replicas(keys: &Keys, ids: Vec<String>, listeners: &[Listeners]) -> Vec<Replica> {
    let mut owners = BTreeMap::new();
    let replica = |(id, Listeners { yarn, grpc, peer }): (String, &Listeners)| {
        let own_key = format!("heddle.data-dir.{id}");
        let key = if keys.is_set(&own_key) { &own_key } else { "heddle.data-dir" };
        let data_dir = keys.path(key);
        let place = data_dir.as_ref().filter(|_| !peer.is_empty());
        let place = place.map(|dir| directory_identity(peer, dir));
        if let Some(other) = place.and_then(|place| owners.insert(place, id.clone())) {
            let problem = format!("is the directory of both {other} and {id}, on one host");
            keys.reader.error(key, problem, format!("give {own_key} a directory of its own"));
        }
        let (grpc, peer, http) = (grpc.clone(), peer.clone(), Some(yarn.web.clone()));
        Replica { id, grpc, peer, http, data_dir: data_dir.unwrap_or_default() }
    };
    ids.into_iter().zip(listeners).map(replica).collect()
}

/// The cluster file's `[raft]` table, with hyphens in its names.
fn raft(keys: &Keys) -> RaftTuning {
    let number = |name: &str| keys.get(&format!("heddle.raft.{name}"), values::count);
    let tuning = RaftTuning {
        heartbeat_ms: number("heartbeat-ms"),
        election_min_ms: number("election-min-ms"),
        election_max_ms: number("election-max-ms"),
        snapshot_every_entries: number("snapshot-every-entries"),
        keep_entries: number("keep-entries"),
    };
    let respell = |text: &str| text.replace('_', "-");
    for error in tuning.errors() {
        let key = format!("heddle.{}", respell(&error.key));
        keys.reader.error(&key, respell(&error.problem), respell(&error.fix));
    }
    tuning
}
