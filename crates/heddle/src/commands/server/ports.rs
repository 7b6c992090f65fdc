//! Every port that a replica listens on.

use std::io;
use std::net::SocketAddr;

use anyhow::{Context as _, Result, bail};
use heddle_config::{ClusterFile, HadoopSite, Replica};
use heddle_hadoop::Listeners;
use nix::sys::socket::{self, Backlog};
use tokio::net::{TcpListener, lookup_host};

pub(super) struct Ports {
    pub(super) grpc: TcpListener,
    pub(super) peers: TcpListener,
    pub(super) http: Option<TcpListener>,
    pub(super) am_pages: Option<TcpListener>,
    pub(super) yarn: Option<Listeners>,
}

impl Ports {
    pub(super) async fn open(
        file: &ClusterFile,
        replica: &Replica,
        site: Option<&HadoopSite>,
    ) -> Result<Self> {
        let bind_host = site.and_then(|site| site.bind_host.as_deref());
        // Hadoop's ports are as open as the site has them today. HTTP decides for each caller.
        let public = async |purpose: &str, address: &str| {
            let port = address.rsplit_once(':').map_or("", |(_, port)| port);
            let address = bind_host.map_or(address.into(), |host| format!("{host}:{port}"));
            listen(purpose, &address, true).await
        };
        let may_be_public = file.may_be_public();
        let mut ports = Self {
            grpc: listen("gRPC", &replica.grpc, may_be_public).await?,
            peers: listen("peers", &replica.peer, may_be_public).await?,
            http: None,
            am_pages: None,
            yarn: None,
        };
        if let Some(address) = &replica.http {
            ports.http = Some(public("HTTP", address).await?);
        }
        if let Some(addresses) = site.map(|site| site.addresses(&replica.id)) {
            ports.yarn = Some(Listeners {
                client: public("YARN clients", &addresses.client).await?,
                scheduler: public("AMs", &addresses.scheduler).await?,
                tracker: public("NodeManagers", &addresses.tracker).await?,
                admin: public("rmadmin", &addresses.admin).await?,
            });
            // Last, so that a port of the system's choosing cannot be one of the others.
            ports.am_pages = Some(public("AMs' pages", &addresses.am_pages).await?);
        }
        Ok(ports)
    }

    pub(super) fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let yarn =
            self.yarn.iter().flat_map(|it| [&it.client, &it.scheduler, &it.tracker, &it.admin]);
        let web = self.http.iter().chain(&self.am_pages);
        let all = [&self.grpc, &self.peers].into_iter().chain(web).chain(yarn);
        all.map(TcpListener::local_addr).collect()
    }
}

async fn listen(purpose: &str, address: &str, may_be_public: bool) -> Result<TcpListener> {
    let failed = || format!("cannot listen for {purpose} on {address}");
    let resolved: Vec<_> = lookup_host(address).await.with_context(failed)?.collect();
    if !may_be_public && resolved.iter().any(|address| !address.ip().is_loopback()) {
        bail!(
            "{address} is not a loopback address, and whoever reaches it could run commands on every \
             worker: set `tls` in the cluster file (heddle.tls-dir in yarn-site.xml) and run \
             `heddle certs init`, or, on a network that you trust, `insecure = true` (heddle.insecure)"
        );
    }
    let listener = TcpListener::bind(&resolved[..]).await.with_context(failed)?;
    // Every node connects at once after a failover, and one that finds the queue full loses a second.
    socket::listen(&listener, Backlog::MAXCONN).with_context(failed)?;
    Ok(listener)
}
