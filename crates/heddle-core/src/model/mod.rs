//! The things that the replicated state holds.
//!
//! A field marked `#[serde(skip)]` is derived: `apply` keeps it current, [`crate::State::restore`]
//! rebuilds it, and [`crate::State::broken_invariants`] checks that both agree.

mod app;
mod ask;
mod attempt;
mod container;
mod containers;
mod counters;
mod drawn_ids;
mod failed;
mod gang;
mod grants;
pub(crate) mod labels;
mod node;
mod node_containers;
mod policy;
mod teardown;
mod trust;
mod update;
mod visits;

pub use app::{App, AppSpec, AppState, Ending, FinalStatus, MasterSpec, Preempted};
pub(crate) use app::{LabelUse, Reserved};
pub use ask::{Ask, AskKey, Locality, Place, is_rack};
pub use attempt::{Attempt, AttemptRecord};
pub(crate) use attempt::{Delivery, Mailbox};
pub(crate) use container::Terms;
pub use container::{Container, Exit, Phase, exit_status};
pub use containers::Containers;
pub use counters::{Counters, Delay, MasterDelays, QueueCounters, UserCounters};
pub use drawn_ids::Drawer;
pub(crate) use drawn_ids::DrawnIds;
pub use failed::{FailedContainer, FailedContainers};
pub(crate) use gang::Seniority;
pub use gang::{Gang, GangMembers, WaitingGang};
pub use grants::Grant;
pub(crate) use grants::Grants;
pub use node::{Departure, Drain, Node, NodeKey, NodeSpec, NodeState, NodeUpdate, Reservation};
pub use node_containers::NodeContainers;
pub(crate) use node_containers::{Known, RollCall};
pub use policy::{Diagnostics, FailurePolicy, Policy, RetryPolicy, StateBounds, Template};
pub(crate) use teardown::Teardown;
pub(crate) use trust::Trust;
pub use trust::{ClientSecret, Revocation, TokenSecret};
pub use update::{
    ContainerUpdate, Increase, UpdateError, UpdateFault, UpdateKind, UpdatedContainer,
};
pub(crate) use update::{Revision, Versioned};
pub(crate) use visits::Visits;
