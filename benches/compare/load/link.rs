//! A Hadoop client's connection to whichever ResourceManager answers.

use std::sync::Arc;

use heddle_ipc::{Client, ClientError, Exception, Login};
use prost::Message;
use tokio::sync::Mutex;

const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";

/// Any number of callers can share one.
pub(super) struct Link {
    addresses: Vec<String>,
    protocol: &'static str,
    login: Login,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    /// The number of addresses that have been given up.
    turn: usize,
    client: Option<Arc<Client>>,
}

impl Link {
    pub(super) fn new(addresses: &[String], protocol: &'static str, login: Login) -> Self {
        Self { addresses: addresses.into(), protocol, login, current: Mutex::default() }
    }

    /// Like Hadoop's own client, it starts with the first address, stays with one that answers, and
    /// moves to the next at once. `None` if that does not answer either, or is too busy. Hadoop's
    /// would then back off for many seconds, but the callers here try again at their next heartbeat.
    pub(super) async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Option<Result<R, Exception>> {
        for _ in 0..2 {
            let Some((turn, client)) = self.connection().await else { continue };
            match client.call(method, request).await {
                Ok(reply) => return Some(Ok(reply)),
                Err(ClientError::Remote(exception)) if exception.class == RETRIABLE => return None,
                Err(ClientError::Remote(exception)) if !has_stepped_down(&exception) => {
                    return Some(Err(exception));
                }
                Err(_) => self.give_up(turn).await,
            }
        }
        None
    }

    async fn connection(&self) -> Option<(usize, Arc<Client>)> {
        let mut current = self.current.lock().await;
        if current.client.is_none() {
            let address = &self.addresses[current.turn % self.addresses.len()];
            // On the heap, or each of 100,000 nodes would have room for a handshake in its task.
            match Box::pin(Client::connect(address, self.protocol, self.login.clone())).await {
                Ok(client) => current.client = Some(client.into()),
                Err(_) => current.turn += 1,
            }
        }
        Some((current.turn, current.client.clone()?))
    }

    /// All calls on a connection fail together, and only the first of them moves on.
    async fn give_up(&self, turn: usize) {
        let mut current = self.current.lock().await;
        if current.turn == turn {
            *current = Current { turn: turn + 1, client: None };
        }
    }

    /// Makes a call that has to succeed.
    pub(super) async fn insist<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> R {
        let reply = heddle_harness::eventually(method, async || self.call(method, request).await);
        reply.await.unwrap_or_else(|refusal| panic!("{method}: {refusal}"))
    }
}

/// When stock loses its ZooKeeper session, it interrupts the calls that are under way, or forgets
/// their attempts under them. An attempt that is really gone is still noticed: it is never served.
fn has_stepped_down(exception: &Exception) -> bool {
    let signs = [
        "java.lang.InterruptedException",
        "doesn't exist in ApplicationMasterService cache",
        "Application doesn't exist in cache",
    ];
    exception.class == STANDBY || signs.iter().any(|sign| exception.message.contains(sign))
}
