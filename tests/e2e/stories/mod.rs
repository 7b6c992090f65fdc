//! Five public reports about stock YARN, each replayed against three replicas.

mod am_placement;
mod headroom;
mod node_counts;
mod spot_nodes;
mod zero_capacity;
