//! Plays scenarios over Hadoop IPC against a stock ResourceManager and against Heddle, and compares
//! what they do. `docs/differences.md` describes the method.

mod cluster;
mod difference;
pub mod fake;
mod heddle;
mod observation;
mod random;
mod random_lives;
mod scenario;
mod site;
mod stock;

pub use difference::Difference;
pub use heddle::play_heddle;
pub use observation::{Figure, Transcript};
pub use scenario::Scenario;
pub use site::{Site, xml};
pub use stock::Stock;
