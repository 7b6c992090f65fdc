//! What front doors read: owned copies of parts of the state, already authorised.
//!
//! A view is made under the state's read lock, which holds up `apply`. So one view must take about
//! a millisecond at most, and anything that grows with the cluster goes through [`Service::list`].
//!
//! [`Service::list`]: crate::Service::list

mod app_filter;
mod apps;
mod attempts;
mod attributes;
mod cluster;
mod configuration;
mod containers;
mod labels;
mod loads;
mod logs;
mod masters;
mod node_managers;
mod nodes;
mod paging;
mod queue;
mod queues;
mod timeline;
mod tokens;
mod user_loads;
mod users;
mod vitals;
mod workload;

pub use self::app_filter::{AppFilter, AppScope};
pub use self::apps::{AppBrief, AppDetails, AppUsage, AppView, AskView};
pub use self::attempts::{
    AppReport, AttemptState, AttemptView, CauseView, ExplainedAsk, GangView, Headroom,
    PartitionHeadroom,
};
pub use self::cluster::{
    ClusterInfo, ClusterView, Figures, MetricsView, NODE_STATES, NodeCounts, QueueMetrics,
};
pub use self::containers::{ContainerFilter, ContainerState, ContainerView, Placement};
pub use self::labels::{PartitionView, PartitionsView};
pub use self::loads::QueueLoad;
pub use self::logs::{FailureView, Failures, Fate, LogSource};
pub use self::masters::MasterView;
pub use self::node_managers::{ByKeyKind, NodeManagerRegistration};
pub use self::nodes::{NodeAddress, NodeFilter, NodeView};
pub use self::paging::{Listing, Page, in_slices, in_turn};
pub use self::queue::{QueueOrigin, QueuePartition, QueueState, QueueUser, QueueView};
pub use self::queues::{QueueDetail, QueueFilter, QueueListing, QueueRights};
pub use self::timeline::{Collectors, LineStart, LineView};
pub use self::tokens::HeldView;
pub use self::user_loads::{Holdings, UserLoad};
pub use self::users::SubmissionTerms;
pub(crate) use self::vitals::VitalsCopy;
pub use self::vitals::{NodeVitals, VitalsView};
pub use self::workload::{ContainerCounts, Workload};
