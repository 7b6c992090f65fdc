//! Requests that are half sent and replies that are not read take only their caller's share.

use futures::stream::{self, FuturesUnordered, StreamExt};
use heddle_client::proto::{
    LaunchSpec, ListMappingsRequest, ListMappingsResponse, MapNodesRequest, Mapping, MasterSpec,
    SubmitRequest,
};
use heddle_trust::Role;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use crate::security::secure;
use crate::support::{Rig, hosted};

/// A new connection to the first replica, for calls that no well-behaved client would make.
pub(crate) async fn raw(rig: &Rig, holder: &str) -> Grpc<Channel> {
    let endpoint = heddle_trust::endpoint(&rig.replicas[0].grpc).unwrap();
    let channel = heddle_trust::channel(&endpoint, rig.credentials(holder).as_ref(), Role::Replica);
    let mut grpc = Grpc::new(channel).max_decoding_message_size(usize::MAX);
    grpc.ready().await.unwrap();
    grpc
}

/// Sends `bytes` of a submission, and never ends the request.
pub(crate) async fn half_send(mut grpc: Grpc<Channel>, bytes: usize) -> Status {
    let message = SubmitRequest { name: "x".repeat(bytes), ..Default::default() };
    let request = Request::new(stream::iter([message]).chain(stream::pending()));
    let path = "/heddle.v1.Applications/Submit".try_into().unwrap();
    grpc.client_streaming::<_, _, (), _>(request, path, ProstCodec::default()).await.unwrap_err()
}

/// Asks for every mapping, and returns the reply unread.
pub(crate) async fn unread_listing(mut grpc: Grpc<Channel>) -> Result<impl Sized, Status> {
    let request = Request::new(ListMappingsRequest::default());
    let path = "/heddle.v1.Query/ListMappings".try_into().unwrap();
    grpc.server_streaming::<_, ListMappingsResponse, _>(request, path, ProstCodec::default()).await
}

fn is_shed(status: &Status) -> bool {
    status.metadata().contains_key("heddle-overloaded")
}

#[tokio::test]
async fn requests_that_never_end_are_shed_at_one_users_share_over_any_number_of_connections() {
    let rig = secure().await;
    let mut stalled = FuturesUnordered::new();
    for _ in 0..16 {
        stalled.push(half_send(raw(&rig, "user-ann").await, 3 << 20));
    }
    // Half of 32 MiB holds five of them.
    for _ in 0..11 {
        let status = stalled.next().await.unwrap();
        assert!(is_shed(&status), "{status}");
    }

    let credentials = rig.credentials("user-bob");
    let bob =
        heddle_client::Client::with_credentials([&rig.replicas[0].grpc], credentials.as_ref());
    let bob = bob.unwrap();
    let application_id = bob.new_application(Default::default()).await.unwrap().application_id;
    let launch = Some(LaunchSpec { argv: vec!["x".repeat(500_000)], ..Default::default() });
    let master = Some(MasterSpec { launch, ..hosted(None) });
    bob.submit(SubmitRequest { application_id, master, ..Default::default() }).await.unwrap();
}

#[tokio::test]
async fn replies_that_are_not_read_are_shed_at_one_users_share() {
    let rig = secure().await;
    for batch in 0..4 {
        let mapping = |n| Mapping { target: format!("{batch}{n:0>249}"), label: Some("".into()) };
        let mappings = (0..15_000).map(mapping).collect();
        let admin = rig.client_as("admin-root");
        admin.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
    }
    let mut unread = Vec::new();
    let shed = loop {
        match unread_listing(raw(&rig, "user-ann").await).await {
            Ok(reply) => unread.push(reply),
            Err(status) => break status,
        }
        assert!(unread.len() <= 8, "half of 256 MiB holds eight replies of 15 MB");
    };
    assert!(is_shed(&shed), "{shed}");
    unread_listing(raw(&rig, "user-bob").await).await.unwrap();
}
