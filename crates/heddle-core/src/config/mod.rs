//! A checked configuration: what `heddle-config` makes of Hadoop's properties.
//!
//! It travels through the log in this form, with every default and inherited value filled in, so
//! replicas of two releases never read one file in two ways.

mod acl;
mod intra_queue;
mod placement;
mod queue;
mod settings;
mod users;
mod vector;
mod workflows;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use acl::{
    Acl, Caller, MappingAction, MappingFallback, MappingSubject, MappingTerms, QueueMapping,
};
pub use intra_queue::{IntraQueueOrder, IntraQueuePreemption};
pub use placement::{ConstraintHandler, NodeOrder, PlacementSettings};
pub use queue::{
    AppOrder, AutoCreate, Capacity, LabelAccess, Maximum, PartitionConfig, PriorityAcl,
    QueueConfig, QueueOrder,
};
pub use settings::{LabelSettings, LocalityDelays, Preemption, Settings, Timers, Workers};
pub use users::{HadoopProtocol, ProxyRule, ServiceAcl, ServiceAcls, UserSettings};
pub use vector::{CapacityVector, Portion};
pub use workflows::WorkflowPriorities;

use crate::format::Since;

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub settings: Settings,
    pub root: QueueConfig,
    pub source: Source,
}

/// The properties as the operator wrote them. Where both have a key, `queues` wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// What stock YARN keeps in `yarn-site.xml`.
    pub settings: Properties,
    /// The contents of `capacity-scheduler.xml`.
    pub queues: Properties,
    /// Each setting that was changed by hand, with the value that a Hadoop folder last gave it.
    pub overridden: Since<3, BTreeMap<String, Option<String>>>,
    /// What the reader of the queue file saw and its properties no longer show, such as a key that
    /// is set twice.
    pub file_warnings: Since<3, Vec<FileWarning>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileWarning {
    /// A key, or a place in the file.
    pub key: String,
    pub problem: String,
    pub fix: String,
}

impl Source {
    pub fn new(settings: Properties, queues: Properties) -> Self {
        Self { settings, queues, ..Self::default() }
    }

    /// Sets or removes a setting by hand, so that it outlasts a refresh from unchanged files.
    pub fn override_setting(&mut self, key: &str, value: Option<String>) {
        let before = self.settings.remove(key);
        let in_files = self.overridden.remove(key).unwrap_or(before);
        if value != in_files {
            self.overridden.insert(key.into(), in_files);
        }
        self.settings.extend(value.map(|value| (key.into(), value)));
    }
}

/// One queue, `root.default`, with stock's defaults throughout.
impl Default for Config {
    fn default() -> Self {
        let settings = Settings::default();
        let whole = |name| QueueConfig::whole(name, settings.maximum_allocation);
        let root = QueueConfig { children: vec![whole("default")], ..whole("root") };
        Self { settings, root, source: Source::default() }
    }
}
