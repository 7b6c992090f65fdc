//! Heddle's replicated state and scheduler, free of clocks, disks and networks.
//!
//! The leader decides and every replica records:
//!
//! - [`State::admit`] checks a request and makes a [`command::Proposal`] of it;
//! - the [`Planner`] decides what to place, and the [`Watch`] what has expired;
//! - [`State::apply`] records committed proposals, and is the only way to change a [`State`].

mod admit;
mod apply;
mod audit;
mod books;
pub mod bounds;
pub mod command;
pub mod config;
pub mod explain;
mod figures;
mod fraction;
mod ids;
mod labels;
mod limits;
mod masters;
pub mod model;
mod outlook;
mod partition;
mod plan;
mod queues;
mod refusal;
pub mod request;
mod resources;
mod state;
mod table;
pub mod units;
mod watch;
mod workers;
pub mod yarn;

pub use books::{AppCounts, Usage};
pub use figures::{Allowance, QueueChange, QueueFigures, UserFigures};
pub use fraction::Fraction;
pub use ids::{AppId, AttemptId, ContainerId, NodeId, NodeTarget};
pub use labels::{Attributes, Label, LabelSource, Labels, NodeLabel, Rule};
pub use masters::{AllocateReply, MasterWelcome, QueueNotice};
pub use outlook::Outlook;
pub use partition::{LabelExpr, Partition};
pub use plan::{Plan, Planner};
pub use queues::{Entitlement, Queue, QueueIx, QueueTree};
pub use refusal::{Refusal, RefusalKind};
pub use resources::{Calculator, NamedResources, ResourceTypes, Resources};
pub use state::{Changes, ConfigVersion, State, Stored, Totals};
pub use table::Table;
pub use watch::Watch;
pub use workers::{NodeWelcome, Orders};

/// A short string that is cheap to clone: a host, rack, user or queue.
pub type Name = smol_str::SmolStr;
