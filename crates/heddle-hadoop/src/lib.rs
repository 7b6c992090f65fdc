//! The Hadoop front door: YARN's protocols, translated to the service layer.
//!
//! Every replica answers every call, so a client never has to find the leader. Only a replica that
//! can reach no quorum says that it is a standby.

mod admin;
mod attributes;
mod callers;
mod client;
mod containers;
mod decode;
mod delegation;
mod door;
mod encode;
mod exception;
mod ha;
mod leading;
mod master;
mod meters;
mod own_threads;
mod ports;
mod renewal;
pub mod succession;
mod timeline;
mod tokens;
mod tracker;
mod units;
mod users;
mod web_client;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use heddle_rm::Service;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::door::Door;
pub use crate::door::Site;
pub use crate::meters::Meter;
use crate::own_threads::serve_apart;
use crate::ports::Port;
pub use crate::web_client::WebClient;

/// What the REST API must say in the same way as the RPC protocols.
pub mod shared {
    pub use crate::client::reports::lifetime;
    pub use crate::client::submission::read as submission;
    pub use crate::client::times::deadline;
    pub use crate::decode::resources;
    pub use crate::delegation::Delegations;
    pub use crate::encode::{OWN_ATTRIBUTE, app as app_id};
    pub use crate::tracker::HADOOP_VERSION;
    pub use crate::units::{convert as convert_units, look_up_and_convert};
}

const READINESS_POLL: Duration = Duration::from_millis(100);

/// A ResourceManager's four RPC ports.
pub struct Listeners {
    pub client: TcpListener,
    pub scheduler: TcpListener,
    pub tracker: TcpListener,
    pub admin: TcpListener,
}

/// Serves Hadoop's ports, publishes to its timeline service and renews tokens, until the future is dropped.
pub async fn serve(service: Arc<Service>, site: Arc<Site>, listeners: Listeners) -> io::Result<()> {
    let door = Arc::new(Door::new(service.clone(), site));
    // A stock client stays with a replica until its connection breaks.
    let (readiness, ready) = watch::channel(false);
    let hang_up_without_quorum = async {
        loop {
            let is_ready = service.is_ready();
            readiness.send_if_modified(|was| std::mem::replace(was, is_ready) != is_ready);
            tokio::time::sleep(READINESS_POLL).await;
        }
    };
    let serve = |listener, port: Port| heddle_ipc::serve(listener, port.of(&door), ready.clone());
    let follow_files = async {
        // Reading the queue file would undo what `scheduler-conf` has changed.
        if !door.site.files.web.has_mutable_queues {
            service.refresh_automatically().await;
        }
    };
    let others = async {
        tokio::join!(
            hang_up_without_quorum,
            follow_files,
            timeline::publish(&door),
            renewal::keep_tokens(&door),
            serve(listeners.client, Port::Client),
            serve(listeners.scheduler, Port::Scheduler),
            serve(listeners.admin, Port::Admin),
        )
    };
    // Thousands of NodeManagers can call at once, after a failover or a restart of the site.
    let (tracker, ready) = (Port::Tracker.of(&door), ready.clone());
    let trackers = |listener| heddle_ipc::serve(listener, tracker, ready);
    tokio::select! {
        _ = others => Ok(()),
        ended = serve_apart("tracker", listeners.tracker, trackers) => ended,
    }
}
