//! The links between a drill's replicas, which it can cut without privileges.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::local::LocalCluster;

type Isolated = Option<String>;

pub(super) struct Relays {
    isolated: watch::Sender<Isolated>,
    _accepting: JoinSet<()>,
}

impl Relays {
    /// Has each replica of a cluster that is yet to start call each other through a relay.
    pub(super) async fn open(cluster: &mut LocalCluster) -> Result<Self> {
        let (isolated, mut accepting) = (watch::Sender::default(), JoinSet::new());
        for from in cluster.plan().replicas() {
            for to in cluster.plan().replicas().filter(|to| to.id != from.id) {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
                cluster.detours.push((from.id, format!("{}={}", to.id, listener.local_addr()?)));
                accepting.spawn(accept(listener, to.peer, [from.id, to.id], isolated.subscribe()));
            }
        }
        Ok(Self { isolated, _accepting: accepting })
    }

    /// Stalls every link of one replica, as a network does: nobody is told.
    pub(super) fn isolate(&self, replica: Option<&str>) {
        self.isolated.send_replace(replica.map(String::from));
    }
}

async fn accept(
    listener: TcpListener,
    to: SocketAddr,
    ends: [&'static str; 2],
    isolated: watch::Receiver<Isolated>,
) {
    while let Ok((caller, _)) = listener.accept().await {
        let mut isolated = isolated.clone();
        tokio::spawn(async move {
            let is_cut =
                |isolated: &Isolated| isolated.as_deref().is_some_and(|id| ends.contains(&id));
            let mut relaying = std::pin::pin!(relay(caller, to));
            while isolated.wait_for(|now| !is_cut(now)).await.is_ok() {
                tokio::select! {
                    biased;
                    _ = isolated.changed() => {}
                    _ = &mut relaying => return,
                }
            }
        });
    }
}

async fn relay(mut caller: TcpStream, to: SocketAddr) -> std::io::Result<()> {
    let mut callee = TcpStream::connect(to).await?;
    caller.set_nodelay(true).and(callee.set_nodelay(true))?;
    copy_bidirectional(&mut caller, &mut callee).await.map(drop)
}
