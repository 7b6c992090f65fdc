//! When an AM is sent the token for a NodeManager.

use heddle_harness::{eventually, until};
use heddle_ipc::{Client, Login};

use crate::support::*;

/// An AM that stays on one connection, as a stock one does.
struct Steady {
    client: Client,
    response_id: i32,
}

impl Steady {
    async fn connect(site: &Site, master: &Master, response_id: i32) -> Self {
        let login = Login::Token(master.token.clone());
        Self {
            client: site.connect(site.leader().await, MASTER, login).await.unwrap(),
            response_id,
        }
    }

    async fn poll(&self, ask: Vec<pb::ResourceRequestProto>) -> pb::AllocateResponseProto {
        let response_id = Some(self.response_id);
        let request = pb::AllocateRequestProto { ask, response_id, ..Default::default() };
        self.client.call("allocate", &request).await.unwrap()
    }

    /// The reply that has a new container, which the AM has not yet acknowledged.
    async fn grant(&mut self) -> pb::AllocateResponseProto {
        let mut asks = vec![ask("*", 1)];
        eventually("a grant", async || {
            let reply = self.poll(std::mem::take(&mut asks)).await;
            if reply.allocated_containers.is_empty() {
                self.response_id = reply.response_id();
                return None;
            }
            Some(reply)
        })
        .await
    }

    async fn tokens_with_next_grant(&mut self) -> (Vec<pb::NmTokenProto>, pb::ContainerProto) {
        let mut reply = self.grant().await;
        self.response_id = reply.response_id();
        (reply.nm_tokens, reply.allocated_containers.pop().unwrap())
    }
}

#[tokio::test]
async fn it_comes_until_it_is_acknowledged_and_again_on_a_new_connection() {
    let site = Site::start("").await;
    let (_manager, master) = (Manager::join(&site).await, Master::start(&site).await);
    let mut steady = Steady::connect(&site, &master, 0).await;
    let lost = steady.grant().await;
    assert_eq!(lost.nm_tokens.len(), 1);
    let again = steady.poll(vec![]).await;
    assert_eq!(again.nm_tokens, lost.nm_tokens);
    steady.response_id = again.response_id();
    assert_eq!(steady.tokens_with_next_grant().await.0, []);

    let mut steady = Steady::connect(&site, &master, steady.response_id).await;
    assert_eq!(steady.tokens_with_next_grant().await.0, lost.nm_tokens);
}

#[tokio::test]
async fn it_comes_again_once_the_key_has_been_replaced() {
    let site = Site::start(
        "yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs=1
         yarn.nm.liveness-monitor.expiry-interval-ms=6000",
    )
    .await;
    let (mut manager, master) = (Manager::join(&site).await, Master::start(&site).await);
    let mut steady = Steady::connect(&site, &master, 0).await;
    let mut tokens = Vec::new();
    until("a second token", async || {
        let (sent, container) = steady.tokens_with_next_grant().await;
        manager.run(&container.container_token);
        manager.exit(container.id, 0);
        manager.beat(&site).await;
        tokens.extend(sent);
        tokens.len() == 2
    })
    .await;
    assert_ne!(tokens[0], tokens[1]);
}
