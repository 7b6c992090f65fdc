//! The links between a drill's replicas, which it can cut without privileges.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::local::LocalCluster;

/// It carries the calls that one replica makes to another, and their answers.
struct Relay {
    from: &'static str,
    to: &'static str,
    is_cut: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct Relays {
    all: Vec<Relay>,
    accepting: JoinSet<()>,
}

impl Relays {
    /// Has each replica of a cluster that is yet to start call each other through a relay.
    pub(super) async fn open(cluster: &mut LocalCluster) -> Result<Self> {
        let mut relays = Self::default();
        for from in cluster.plan().replicas() {
            for to in cluster.plan().replicas().filter(|to| to.id != from.id) {
                let address = relays.add(from.id, to.id, to.peer).await?;
                cluster.detours.push((from.id, format!("{}={address}", to.id)));
            }
        }
        Ok(relays)
    }

    /// Returns the address that `from` must call instead of `peer`.
    async fn add(
        &mut self,
        from: &'static str,
        to: &'static str,
        peer: SocketAddr,
    ) -> Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, is_cut) = (listener.local_addr()?, watch::Sender::new(false));
        self.accepting.spawn(accept(listener, peer, is_cut.subscribe()));
        self.all.push(Relay { from, to, is_cut });
        Ok(address)
    }

    /// Stalls the relays that `is_cut` picks by caller and callee, as a network does: nobody is told.
    pub(super) fn cut(&self, is_cut: impl Fn(&str, &str) -> bool) {
        for relay in &self.all {
            relay.is_cut.send_replace(is_cut(relay.from, relay.to));
        }
    }

    pub(super) fn mend(&self) {
        self.cut(|_, _| false);
    }
}

async fn accept(listener: TcpListener, to: SocketAddr, is_cut: watch::Receiver<bool>) {
    while let Ok((caller, _)) = listener.accept().await {
        let mut is_cut = is_cut.clone();
        tokio::spawn(async move {
            let mut relaying = std::pin::pin!(relay(caller, to));
            while is_cut.wait_for(|is_cut| !is_cut).await.is_ok() {
                tokio::select! {
                    biased;
                    _ = is_cut.changed() => {}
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// The caller's and the callee's ends of a connection through a new relay.
    async fn call(relays: &mut Relays, from: &'static str, to: &'static str) -> [TcpStream; 2] {
        let peer = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = relays.add(from, to, peer.local_addr().unwrap()).await.unwrap();
        [TcpStream::connect(address).await.unwrap(), peer.accept().await.unwrap().0]
    }

    #[tokio::test]
    async fn a_cut_holds_back_only_the_calls_that_it_names_until_it_is_mended() {
        let mut relays = Relays::default();
        let [mut held, mut waiting] = call(&mut relays, "a", "b").await;
        let [mut caller, mut callee] = call(&mut relays, "b", "a").await;
        relays.cut(|from, _| from == "a");
        held.write_u8(7).await.unwrap();
        for byte in 0..50 {
            caller.write_u8(byte).await.unwrap();
            assert_eq!(callee.read_u8().await.unwrap(), byte);
        }
        assert!(waiting.try_read(&mut [0]).is_err());
        relays.mend();
        assert_eq!(waiting.read_u8().await.unwrap(), 7);
    }
}
