//! Cluster files and Hadoop configuration, read into the core's checked types.
//!
//! [`read_xml`], [`ClusterFile`] and [`HadoopSite`] read files. [`check`] is the one validator, and
//! is pure, so start-up, an offline check and a live change cannot disagree.

mod check;
mod cluster;
mod fair_scheduler;
mod file;
mod finding;
mod label;
mod load;
mod rules_file;
mod site;
mod spelling;
mod units;
mod xml;

pub use check::{Live, Report, auto_refresh_interval, check, default_queues, keys_read, parse_acl};
pub use cluster::{ClusterFile, Initial, RaftTuning, Replica};
pub use file::FileError;
pub use finding::Finding;
pub use label::parse_label;
pub use rules_file::{add_rules_file, read_queue_file};
pub use site::Refresh;
pub use site::{
    Admission, GroupMapping, GroupProvider, HadoopSite, Https, KerberosSettings, LABELS_FILE, Ldap,
    LetterCase, NameRules, Preflight, Published, PublishedProperty, Recovery, ReplicaPrincipals,
    Secrets, Security, Spnego, TimelineService, Topology, WebSettings, YarnAddresses,
};
pub use spelling::nearest;
pub use units::{parse_duration, parse_megabytes};
pub use xml::{PropertyFile, read_xml};
