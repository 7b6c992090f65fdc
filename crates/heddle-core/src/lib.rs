//! Heddle's replicated state and scheduler, free of clocks, disks and networks.
#![expect(dead_code)]

pub mod bounds;
pub mod config;
mod fraction;
mod ids;
mod labels;
mod partition;
mod refusal;
mod resources;

pub use fraction::Fraction;
pub use ids::{AppId, AttemptId, ContainerId, NodeId, NodeTarget};
pub use labels::{Attributes, Label, LabelSource, Labels, NodeLabel, Rule};
pub use partition::{LabelExpr, Partition};
pub use refusal::{Refusal, RefusalKind};
pub use resources::{Calculator, NamedResources, ResourceTypes, Resources};

/// A short string that is cheap to clone: a host, rack, user or queue.
pub type Name = smol_str::SmolStr;
