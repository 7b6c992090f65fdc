//! What every route shares.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use heddle_config::{Spnego, WebSettings};
use heddle_core::Refusal;
use heddle_hadoop::Site;
use heddle_hadoop::shared::Delegations;
use heddle_kerberos::Acceptor;
use heddle_rm::Service;
use heddle_rm::views::AppView;
use heddle_trust::Credentials;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use crate::agent_logs::AgentLogs;
use crate::history::History;
use crate::notices::Notices;
use crate::servlets::jmx::Windows;

pub struct Setup {
    pub credentials: Option<Credentials>,
    /// Whether a name that is claimed from beyond loopback is believed.
    pub insecure: bool,
    /// Who runs the replica, and is an administrator whatever the ACL says.
    pub owner: Option<String>,
    /// The Hadoop configuration, in a cluster that has NodeManagers.
    pub site: Option<Arc<Site>>,
    /// Each replica's HTTP address.
    pub addresses: BTreeMap<String, String>,
    /// Every address on which this replica listens, none of which the proxy may call.
    pub listening: Vec<SocketAddr>,
    /// How many lines the process has left out of its log.
    pub dropped_log_lines: fn() -> u64,
    /// Sets the level of a target of the log, if a level is given, and returns the one in force.
    pub log_level: fn(&str, Option<LevelFilter>) -> Result<LevelFilter, String>,
}

impl Setup {
    /// A cluster of agents has no file that `scheduler-conf` could fall out of step with.
    pub(crate) fn web(&self) -> &WebSettings {
        static WITHOUT_A_SITE: LazyLock<WebSettings> =
            LazyLock::new(|| WebSettings { has_mutable_queues: true, ..WebSettings::default() });
        self.site.as_ref().map_or(&WITHOUT_A_SITE, |site| &site.files().web)
    }

    pub(crate) fn spnego(&self) -> Option<(&Spnego, &Acceptor)> {
        let site = self.site.as_ref()?;
        site.files().security.spnego.as_ref().zip(site.secrets().web_acceptor.as_ref())
    }

    /// Whether `user.name` names a caller who has no certificate.
    pub(crate) fn takes_names(&self) -> bool {
        self.web().believes_names && self.spnego().is_none()
    }

    /// Whether Hadoop's ports or this one prove who a caller is, so that a mere name changes nothing.
    pub(crate) fn has_kerberos(&self) -> bool {
        self.spnego().is_some()
            || self.site.as_ref().is_some_and(|it| it.secrets().acceptor.is_some())
    }

    /// The scheme of NodeManagers' pages.
    pub(crate) fn scheme(&self) -> &'static str {
        self.site.as_ref().map_or("http", |site| site.files().scheme())
    }
}

pub(crate) struct Door {
    pub service: Arc<Service>,
    pub setup: Setup,
    pub history: History,
    pub delays: Mutex<Windows>,
    pub notices: Notices,
    pub agent_logs: AgentLogs,
}

impl Door {
    pub(crate) fn new(service: Arc<Service>, setup: Setup) -> Self {
        let (delays, notices) = Default::default();
        let agent_logs = AgentLogs::new(setup.credentials.clone());
        Self { service, setup, history: History::new(), delays, notices, agent_logs }
    }

    pub(crate) fn delegations(&self) -> Result<Delegations<'_>, Refusal> {
        let site = self
            .setup
            .site
            .as_deref()
            .ok_or_else(|| Refusal::denied("delegation tokens need Kerberos"))?;
        Ok(Delegations { service: &self.service, site })
    }

    /// Whether this is the one replica that tells Hadoop's tools that it is active.
    pub(crate) async fn is_active(&self) -> bool {
        match &self.setup.site {
            Some(site) => site.is_active(&self.service).await,
            None => self.service.is_leader() && self.service.is_ready(),
        }
    }

    /// Where an application's own pages are, if it has any. Never a URL that runs a script.
    pub(crate) fn tracking_url(&self, app: &AppView) -> Option<String> {
        if app.has_crashed() {
            return None;
        }
        let own = Some(&app.tracking_url).filter(|url| !["", "N/A"].contains(&&***url))?;
        match &self.setup.site {
            Some(site) => Some(site.tracking_url(app)),
            None => {
                ["http://", "https://"].iter().any(|it| own.starts_with(it)).then(|| own.clone())
            }
        }
    }
}
