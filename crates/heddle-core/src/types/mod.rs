//! Values that know nothing of the cluster's state: ids, names, amounts and refusals.

pub(crate) mod blocks;
pub(crate) mod fraction;
pub(crate) mod ids;
pub(crate) mod number_set;
pub(crate) mod partition;
pub(crate) mod refusal;
pub(crate) mod resources;
pub(crate) mod table;
pub mod units;
