//! Where a browser finds a container's logs.

use heddle_core::yarn::LogStatus;
use heddle_rm::views::Placement;

use crate::door::Setup;
use crate::params::Params;

/// Makes the addresses of one application's logs.
pub(in crate::console) struct LogLinks<'a> {
    scheme: &'static str,
    log_server: Option<&'a str>,
    /// The application's owner, as part of a path.
    user: String,
    aggregation: LogStatus,
}

impl<'a> LogLinks<'a> {
    pub(in crate::console) fn new(setup: &'a Setup, user: &str, aggregation: LogStatus) -> Self {
        let user = String::from_iter(form_urlencoded::byte_serialize(user.as_bytes()));
        let log_server = setup.web().log_server.as_deref();
        Self { scheme: setup.scheme(), log_server, user: user.replace('+', "%20"), aggregation }
    }

    /// The page that has the logs now. The console's own shows an agent's, and tells of any others.
    pub(in crate::console) fn best(&self, at: &Placement) -> String {
        // A NodeManager deletes what it has aggregated.
        let local = self.on_node(at).filter(|_| self.aggregation != LogStatus::Succeeded);
        local.or_else(|| self.aggregated(at)).unwrap_or_else(|| {
            // The node is in the address since the cluster will forget a container that succeeds.
            let query = Params::default().link_with("node", &at.node.to_string());
            format!("/cluster/app/{}/logs/{}{query}", at.container.app(), at.container)
        })
    }

    pub(super) fn on_node(
        &self,
        Placement { container, address, .. }: &Placement,
    ) -> Option<String> {
        address.has_pages().then(|| address.logs_url(self.scheme, *container, &self.user))
    }

    /// The address to which a NodeManager would send the browser.
    pub(super) fn aggregated(
        &self,
        Placement { container, address, .. }: &Placement,
    ) -> Option<String> {
        let server = self.log_server.filter(|_| self.aggregation != LogStatus::Disabled)?;
        Some(format!("{server}/{}/{container}/{container}/{}", address.address(), self.user))
    }
}

#[cfg(test)]
mod tests {
    use heddle_rm::views::NodeAddress;

    use super::*;

    const CONTAINER: &str = "container_1_0001_01_000002";

    fn best(aggregation: LogStatus, log_server: Option<&str>, http_port: u16) -> String {
        let address = NodeAddress { host: "W1".into(), port: 8041, http_port };
        let (container, node) = (CONTAINER.parse().unwrap(), "w1:8041".parse().unwrap());
        let links = LogLinks { scheme: "https", log_server, user: "ann".into(), aggregation };
        links.best(&Placement { container, node, address }).replace(CONTAINER, "C")
    }

    #[test]
    fn a_link_leads_to_whoever_has_the_logs_now() {
        use LogStatus::{Disabled, Failed, Running, Succeeded};
        let server = Some("https://history/logs");
        for aggregation in [Disabled, Running, Failed] {
            assert_eq!(best(aggregation, server, 8042), "https://W1:8042/node/containerlogs/C/ann");
        }
        for aggregated in [best(Succeeded, server, 8042), best(Running, server, 0)] {
            assert_eq!(aggregated, "https://history/logs/W1:8041/C/C/ann");
        }
        for own in [best(Succeeded, None, 8042), best(Disabled, server, 0)] {
            assert_eq!(own, "/cluster/app/application_1_0001/logs/C?node=w1%3A8041");
        }
    }
}
