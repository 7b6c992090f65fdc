//! The meters of the four ports, for the web port to show.

use std::sync::Arc;

use heddle_ipc::Activity;

use crate::door::Site;
use crate::ports::Port;

pub struct Meter<'a> {
    pub port: &'a str,
    /// Stock's name for the port's server.
    pub service: &'static str,
    pub activity: &'a Activity,
}

impl Site {
    pub(crate) fn activity(&self, port: Port) -> &Arc<Activity> {
        &self.activities[port as usize]
    }

    pub fn meters(&self) -> [Meter<'_>; 4] {
        let own = self.addresses();
        [
            (Port::Client, &own.client, "ApplicationClientProtocolService"),
            (Port::Scheduler, &own.scheduler, "ApplicationMasterProtocolService"),
            (Port::Tracker, &own.tracker, "ResourceTrackerService"),
            (Port::Admin, &own.admin, "ResourceManagerAdministrationProtocolService"),
        ]
        .map(|(port, address, service)| Meter {
            port: address.rsplit(':').next().unwrap_or_default(),
            service,
            activity: self.activity(port),
        })
    }
}
