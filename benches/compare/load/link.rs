//! A Hadoop client's connection to whichever ResourceManager answers.

use heddle_ipc::{Client, ClientError, Exception, Login};
use prost::Message;

const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";

pub(super) struct Link {
    addresses: Vec<String>,
    protocol: &'static str,
    login: Login,
    current: usize,
    client: Option<Client>,
}

impl Link {
    pub(super) fn new(addresses: &[String], protocol: &'static str, login: Login) -> Self {
        Self { addresses: addresses.into(), protocol, login, current: 0, client: None }
    }

    /// Like Hadoop's own client, it starts with the first address, stays with one that answers, and
    /// moves to the next at once. `None` if that does not answer either, or is too busy. Hadoop's
    /// would then back off for many seconds, but the callers here try again at their next heartbeat.
    pub(super) async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Option<Result<R, Exception>> {
        for _ in 0..2 {
            if self.client.is_none() {
                let address = &self.addresses[self.current];
                self.client =
                    Client::connect(address, self.protocol, self.login.clone()).await.ok();
            }
            if let Some(client) = &self.client {
                match client.call(method, request).await {
                    Ok(reply) => return Some(Ok(reply)),
                    Err(ClientError::Remote(exception)) if exception.class == RETRIABLE => {
                        return None;
                    }
                    Err(ClientError::Remote(exception)) if !has_stepped_down(&exception) => {
                        return Some(Err(exception));
                    }
                    Err(_) => self.client = None,
                }
            }
            self.current = (self.current + 1) % self.addresses.len();
        }
        None
    }

    /// Makes a call that has to succeed.
    pub(super) async fn insist<R: Message + Default>(
        &mut self,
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
