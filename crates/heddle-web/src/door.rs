//! What every route shares.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_core::model::{App, AppState};
use heddle_core::{Refusal, State};
use heddle_hadoop::Site;
use heddle_rm::{Error, Freshness, Service};
use heddle_trust::Credentials;
use tokio::sync::Mutex;

use crate::history::History;

/// The longest for which a listing holds up `apply`.
const BATCH: Duration = Duration::from_millis(1);

pub struct Setup {
    pub credentials: Option<Credentials>,
    /// Whether a name that is claimed from beyond loopback is believed.
    pub insecure: bool,
    /// Who runs the replica, and is an administrator whatever the ACL says.
    pub owner: Option<String>,
    /// Of a cluster that has NodeManagers.
    pub site: Option<Arc<Site>>,
    /// Each replica's HTTP address.
    pub addresses: BTreeMap<String, String>,
}

pub(crate) struct Door {
    pub service: Arc<Service>,
    pub setup: Setup,
    pub history: History,
    /// Listings take turns, so that all of them together keep at most one core from scheduling.
    turn: Mutex<()>,
}

impl Door {
    pub(crate) fn new(service: Arc<Service>, setup: Setup) -> Self {
        Self { service, setup, history: History::new(), turn: Mutex::default() }
    }

    /// A linearizable read.
    pub(crate) async fn read<T>(
        &self,
        look: impl FnOnce(&State) -> Result<T, Refusal>,
    ) -> Result<T, Error> {
        Ok(self.service.read(Freshness::Linearizable, look).await?.1?)
    }

    /// Goes through a long list in batches, and lets the state move on between them.
    pub(crate) async fn each<K>(&self, keys: Vec<K>, mut look: impl FnMut(&State, K)) {
        let mut keys = keys.into_iter();
        while keys.len() > 0 {
            let _turn = self.turn.lock().await;
            self.service.glance(|state| {
                let began = Instant::now();
                for key in keys.by_ref() {
                    look(state, key);
                    if began.elapsed() > BATCH {
                        break;
                    }
                }
            });
            tokio::task::yield_now().await;
        }
    }

    /// Where an application's own pages are, if it has any. Never a URL that runs a script.
    pub(crate) fn tracking_url(&self, app: &App) -> Option<String> {
        if matches!(app.state(), AppState::Failed | AppState::Killed) {
            return None;
        }
        let own = Some(&app.attempt.tracking_url).filter(|url| !["", "N/A"].contains(&&***url))?;
        match &self.setup.site {
            Some(site) => Some(site.tracking_url(app)),
            None => {
                ["http://", "https://"].iter().any(|it| own.starts_with(it)).then(|| own.clone())
            }
        }
    }
}
