//! Signals that users send to containers. Each waits until its NodeManager shows that it has heard.

use serde::{Deserialize, Serialize};

use super::{NodeManager, Turn};
use crate::{ContainerId, Refusal, State, bounds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    pub container: ContainerId,
    pub command: SignalCommand,
}

/// The NodeManager knows which of its system's signals each of these is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignalCommand {
    ThreadDump,
    GracefulShutdown,
    ForcefulShutdown,
}

impl State {
    /// Refuses a signal for a NodeManager that has too many to collect already.
    pub(crate) fn check_room_for(&self, signal: Signal) -> Result<(), Refusal> {
        let manager = self.container(signal.container).and_then(|it| self.manager(it.node));
        let waiting = manager.map_or(0, |manager| manager.signals.len());
        bounds::at_most(waiting + 1, bounds::SIGNALS_PER_NODE, "signals waiting for one node")
    }
}

impl NodeManager {
    /// How many of the waiting signals were in the reply that had the turn `heard`.
    pub(crate) fn signals_until(&self, heard: Turn) -> usize {
        let Some(heard_ago) = self.turn.since(heard) else { return 0 };
        self.signals
            .iter()
            .take_while(|(sent, _)| self.turn.since(*sent) >= Some(heard_ago))
            .count()
    }
}
