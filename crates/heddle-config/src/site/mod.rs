//! A Hadoop configuration folder, read as a stock ResourceManager reads it.
//!
//! Addresses and the topology are read once. Queues, settings and the host lists are read again at
//! each refresh, and reach the other replicas through the log.

mod addresses;
mod admission;
mod clients;
mod folder;
mod hosts;
mod keys;
mod layout;
mod names;
mod preflight;
mod published;
mod recovery;
mod refresh;
mod security;
mod sizes;
mod source;
mod timeline;
mod topology;
mod unsupported;
mod web;
mod zookeeper;

use std::net::{ToSocketAddrs, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_core::config::Source;
use heddle_core::yarn::{HostLists, NodeSize};
use heddle_keystore::Identity;
use tokio_rustls::rustls::ClientConfig;

pub use addresses::YarnAddresses;
pub use admission::Admission;
pub use names::NameRules;
pub use preflight::Preflight;
pub use published::{Published, PublishedProperty};
pub use recovery::Recovery;
pub use refresh::Refresh;
pub use security::{
    GroupMapping, GroupProvider, Https, KerberosSettings, Ldap, LetterCase, ReplicaPrincipals,
    Secrets, Security, Spnego,
};
pub use source::LABELS_FILE;
pub use timeline::TimelineService;
pub use topology::Topology;
pub use web::WebSettings;

pub(crate) use source::initial;

use crate::finding::some_of;
use crate::{ClusterFile, FileError, Finding, Replica};
use folder::Folder;
use layout::Layout;

#[derive(Clone, Debug)]
pub struct HadoopSite {
    /// A replica's `data_dir` is empty if the folder names none.
    pub cluster: ClusterFile,
    /// The replica that `ha.id` names. Always `None` while HA is off.
    pub ha_id: Option<String>,
    /// The replicas that clients do not know of.
    pub extra_ids: Vec<String>,
    /// The host to listen on, in place of the one in each address.
    pub bind_host: Option<String>,
    /// `host:port` of a web proxy that runs apart from the replicas.
    pub web_proxy: Option<String>,
    /// The origin at which browsers find AMs' pages, if that is not beside the web port.
    pub am_pages_url: Option<String>,
    pub names: NameRules,
    pub admission: Admission,
    /// Whether a NodeManager hears of an increase by heartbeat, without the AM's doing.
    pub auto_updates: bool,
    pub security: Security,
    pub web: WebSettings,
    pub timeline: TimelineService,
    pub published: Published,
    dir: PathBuf,
    /// Each replica's addresses, in the order of `cluster.replicas`.
    addresses: Vec<YarnAddresses>,
    topology: Topology,
}

impl HadoopSite {
    /// Refuses, all at once, every setting that Heddle cannot honour. Queues are read later, by
    /// [`ClusterFile::initial`] and [`Self::source`].
    pub fn load(dir: &Path) -> Result<Self, FileError> {
        let folder = Folder::read(dir)?;
        folder.with_keys(|keys| {
            source::refuse_foreign_groups(&folder, keys);
            Self::read(&folder, keys)
        })
    }

    /// The site as far as it can be read. Its faults go to `keys`.
    fn read(folder: &Folder, keys: &keys::Keys) -> Self {
        let Layout { cluster, ha_id, extra_ids, bind_host, web_proxy, am_pages_url, addresses } =
            Layout::read(keys);
        Self {
            cluster,
            ha_id,
            extra_ids,
            bind_host,
            web_proxy,
            am_pages_url,
            topology: topology::read(keys),
            names: NameRules::read(keys),
            admission: Admission::read(keys),
            auto_updates: auto_updates(keys),
            security: Security::read(keys, folder),
            web: web::read(keys),
            timeline: timeline::read(keys),
            published: Published::read(keys, &folder.properties),
            dir: folder.dir.clone(),
            addresses,
        }
    }

    /// Opens the keytabs and stores of one replica. Returns the warnings about them too.
    pub fn secrets(&self, replica: &Replica) -> Result<(Secrets, Vec<Finding>), FileError> {
        let folder = Folder::read(&self.dir)?;
        let keys = folder.keys();
        let secrets = security::open_secrets(self, &folder, &keys, &[replica]);
        keys.finish().map(|(_, warnings)| (secrets, warnings))
    }

    /// The web port's key and certificate, as the files have them now.
    pub fn web_identity(&self) -> Result<Identity, FileError> {
        security::served_identity(&Folder::read(&self.dir)?)
    }

    /// How to call a daemon over HTTPS: with the truststore of a folder's `ssl-client.xml`, or else
    /// with the system's.
    pub fn client_tls(dir: Option<&Path>) -> Result<Arc<ClientConfig>, FileError> {
        match dir {
            Some(dir) => security::client_tls(&Folder::read(dir)?),
            None => Ok(heddle_keystore::client_config(None, None, true).into()),
        }
    }

    /// The files whose change can change [`Self::web_identity`].
    pub fn web_identity_files(&self) -> Vec<PathBuf> {
        Folder::read(&self.dir).map(|it| security::served_identity_files(&it)).unwrap_or_default()
    }

    /// Whether `heddle label import --save` has written to the folder.
    pub fn has_saved_labels(&self) -> bool {
        self.dir.join(source::LABELS_FILE).exists()
    }

    /// `http` or `https`, for the pages of the replicas and of NodeManagers.
    pub fn scheme(&self) -> &'static str {
        if self.security.https.is_some() { "https" } else { "http" }
    }

    /// `ha.id`, or else the one replica whose address is this machine's.
    pub fn own_id(&self) -> Result<&str, FileError> {
        let ids = self.cluster.replicas.iter().map(|replica| replica.id.as_str());
        if let Some(id) = &self.ha_id {
            return Ok(id);
        }
        let is_own = |id: &&str| self.addresses.len() == 1 || is_local(&self.addresses(id).client);
        let own: Vec<_> = ids.clone().filter(is_own).collect();
        let problem = match own[..] {
            [id] => return Ok(id),
            [] => format!("is not set, and none of {} has an address on this host", some_of(ids)),
            _ => format!("is not set, and {} all have addresses on this host", some_of(own)),
        };
        let error = Finding::new(layout::HA_ID, None, problem, "set it, or pass --id");
        Err(FileError::Invalid { path: self.dir.clone(), errors: vec![error] })
    }

    /// # Panics
    ///
    /// If `id` is not one of `cluster.replicas`.
    pub fn addresses(&self, id: &str) -> &YarnAddresses {
        let mut known = self.cluster.replicas.iter().zip(&self.addresses);
        known.find(|(replica, _)| replica.id == id).expect("the id of a replica").1
    }

    /// The queues and settings as the folder has them now, without other programs' keys.
    pub fn source(&self) -> Result<Source, FileError> {
        source::reread(&self.dir)
    }

    /// What a refresh takes from the folder. If that is only some settings, their variables are
    /// filled in, so that it changes no other key that uses them.
    pub fn reread(&self, refresh: Refresh) -> Result<Source, FileError> {
        if refresh == Refresh::Everything {
            return self.source();
        }
        let folder = Folder::read(&self.dir)?;
        let is_wanted =
            |key: &&String| refresh.takes(key) && !source::is_replicas_own(&folder, key);
        let wanted = folder.properties.keys().filter(is_wanted);
        let settings = folder.with_keys(|keys| {
            wanted.filter_map(|key| Some((key.clone(), keys.reader.text(key)?))).collect()
        })?;
        Ok(Source { settings, ..Source::default() })
    }

    /// The keys of `in_force` that a refresh from this folder would change.
    pub fn differing_keys(&self, in_force: &Source) -> Result<Vec<String>, FileError> {
        Ok(refresh::differing_keys(in_force, &self.source()?))
    }

    /// The include and exclude files as they are now.
    ///
    /// `graceful` is `None` to remove nodes at once, `Some(None)` to let them drain for the
    /// configured time, and `Some(Some(ms))` for that time, with `u64::MAX` for ever. When
    /// draining, a host's own timeout outranks both.
    pub fn host_lists(&self, graceful: Option<Option<u64>>) -> Result<HostLists, FileError> {
        hosts::read(&Folder::read(&self.dir)?, graceful)
    }

    /// The lists for a cluster that has had none, and a warning for each file that is missing. Such
    /// a file lists no host, since stock starts without it too.
    pub fn first_host_lists(&self) -> Result<(HostLists, Vec<Finding>), FileError> {
        hosts::read_first(&Folder::read(&self.dir)?)
    }

    /// `dynamic-resources.xml` as it is now.
    pub fn node_sizes(&self) -> Result<Vec<NodeSize>, FileError> {
        sizes::read(Folder::read(&self.dir)?)
    }

    pub fn topology(&self) -> Topology {
        self.topology.clone()
    }
}

/// [`HadoopSite::cluster`] for a client, which need not have the topology's files.
pub(crate) fn cluster(dir: &Path) -> Result<ClusterFile, FileError> {
    Ok(Folder::read_as_client(dir)?.with_keys(Layout::read)?.cluster)
}

fn auto_updates(keys: &keys::Keys) -> bool {
    keys.reader.flag(&keys::manager("auto-update.containers"), false)
}

/// Only an address of this machine can be bound.
fn is_local(address: &str) -> bool {
    let mut resolved = address.to_socket_addrs().into_iter().flatten();
    resolved.any(|address| UdpSocket::bind((address.ip(), 0)).is_ok())
}
