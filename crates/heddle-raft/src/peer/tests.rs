use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{EntryPayload, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use prost::Message;
use serde::Serialize;

use super::proto::Envelope;
use super::*;
use crate::log::PurgedCount;
use crate::types::{Data, Entry, Types, Vote, log_id};
use crate::witness::Witness;
use crate::{Unavailable, codec};

/// A peer that speaks what it is told to, and answers each call with the version of its envelope.
#[derive(Clone, Default)]
struct Echo(Arc<Mutex<ProtocolVersions>>);

#[tonic::async_trait]
impl Transport for Echo {
    async fn greet(&self, _: &Member) -> Result<Greeting, Status> {
        let ProtocolVersions { oldest, newest } = *self.0.lock();
        Ok(Greeting { oldest_protocol: oldest, newest_protocol: newest, ..Greeting::default() })
    }

    async fn call(&self, _: &Member, _: Method, call: Call) -> Result<Reply, Status> {
        match call.envelope.unwrap().protocol {
            version if self.0.lock().contains(version) => {
                Ok(Reply { body: bytes(&version).into() })
            }
            _ => Err(Status::failed_precondition("refused")),
        }
    }

    async fn install_snapshot(&self, _: &Member, _: SnapshotParts) -> Result<Reply, Status> {
        Err(Status::unimplemented(""))
    }

    async fn is_refused_by(&self, _: &Member) -> bool {
        false
    }
}

#[tokio::test]
async fn calls_use_the_newest_shared_version_as_the_peer_changes_release() {
    let peer = Echo::default();
    let ours = ProtocolVersions { oldest: 2, newest: 4 };
    let links = Links::new(Box::new(peer.clone()), ours, Some(1));
    let to = Recipient { id: 0, member: Member::default() };
    let call_as = async |oldest, newest| {
        *peer.0.lock() = ProtocolVersions { oldest, newest };
        let used = links.call::<u32>(&to, Method::Vote, &()).await;
        used.map_err(|status| status.message().to_string())
    };

    assert_eq!(call_as(1, 3).await, Ok(3));
    // A rollback costs one refused call.
    assert_eq!(call_as(1, 2).await, Err("refused".into()));
    assert_eq!(call_as(1, 2).await, Ok(2));
    // An upgrade that broke no call is noticed at the next greeting.
    assert_eq!(call_as(2, 9).await, Ok(2));
    links.greet(&to.member).await.unwrap();
    assert_eq!(call_as(2, 9).await, Ok(4));

    assert_eq!(call_as(5, 6).await, Err("refused".into()));
    let disjoint = "the replica there speaks peer protocol 5 to 6, not 2 to 4";
    assert_eq!(call_as(5, 6).await, Err(disjoint.into()));
    assert_eq!(call_as(4, 6).await, Ok(4));
}

fn append(after: u64, indexes: &[u64]) -> AppendEntriesRequest<Types> {
    let blank = |&index| Entry { log_id: log_id(1, index), payload: EntryPayload::Blank };
    let (vote, entries) = (Vote::new_committed(1, 7), indexes.iter().map(blank).collect());
    AppendEntriesRequest { vote, prev_log_id: Some(log_id(1, after)), entries, leader_commit: None }
}

#[test]
fn an_append_that_skips_an_entry_is_refused() {
    let refusal = |append| Some(handler::read_append(&bytes(&append)).err()?.message().to_string());
    assert_eq!(refusal(append(3, &[])), None);
    assert_eq!(refusal(append(3, &[4, 5])), None);
    assert_eq!(refusal(append(3, &[5, 6])).unwrap(), "the append skips entry 4");
    assert_eq!(refusal(append(3, &[4, 6])).unwrap(), "the append skips entry 5");
}

#[tokio::test]
async fn a_stream_of_appends_fails_once_its_next_entry_is_purged_but_heartbeats_go_on() {
    let links = Links::new(Box::new(Echo::default()), ProtocolVersions::default(), Some(1)).into();
    let mut network = Network { links, purged: PurgedCount::of(5), failure: Default::default() };
    let is_stopped = async |client: &mut network::RaftClient, after| {
        let answer = client.append_entries(append(after, &[]), RPCOption::new(Duration::MAX)).await;
        answer.is_err_and(|error| error.to_string().contains("has been purged"))
    };
    let mut stream = network.new_client(0, &Member::default()).await;
    assert!(is_stopped(&mut stream, 3).await && !is_stopped(&mut stream, 4).await);
    assert!(!is_stopped(&mut network.new_heartbeat_client(0, &Member::default()).await, 3).await);
}

#[test]
fn a_greeting_of_the_first_release_speaks_version_1_alone() {
    let first_release = Greeting::decode(&[0x08, 0x01][..]).unwrap();
    assert_eq!(ProtocolVersions::of(&first_release), ProtocolVersions { oldest: 1, newest: 1 });
}

fn bytes(value: &impl Serialize) -> Vec<u8> {
    codec::encode(value).unwrap()
}

/// Most of these are openraft's types. If an upgrade of openraft changes their bytes, it needs a
/// new version of the protocol.
#[test]
fn version_1_is_unchanged() {
    type Appended = AppendEntriesResponse<Types>;
    let (vote, id) = (Vote::new_committed(2, 7), Some(log_id(2, 3)));
    let entries =
        vec![Entry { log_id: log_id(2, 4), payload: EntryPayload::Normal(Data("x".into())) }];
    let append =
        AppendEntriesRequest::<Types> { vote, prev_log_id: id, entries, leader_commit: id };
    let envelope = Some(Envelope { protocol: 1, cluster_id: 5, recipient: 7 });
    let call = Call { envelope, body: "x".into() };
    let greeting = Greeting {
        oldest_protocol: 1,
        cluster_name: "c".into(),
        name: "a".into(),
        directory_id: 7,
        cluster_id: Some(5),
        configured: vec![proto::Member {
            name: "a".into(),
            peer_address: "p".into(),
            client_address: "c".into(),
        }],
        membership: [("a".into(), 7)].into(),
        level: 2,
        leads_committed_membership: true,
        ..Greeting::default()
    };
    let mut samples = vec![
        ("greeting", greeting.encode_to_vec()),
        ("call", call.encode_to_vec()),
        ("reply", Reply { body: "x".into() }.encode_to_vec()),
        ("part", SnapshotPart { opening: Some(call), chunk: Bytes::from("y") }.encode_to_vec()),
        ("append", bytes(&append)),
        ("appended", bytes(&Appended::Success)),
        ("appended", bytes(&Appended::PartialSuccess(id))),
        ("appended", bytes(&Appended::Conflict)),
        ("appended", bytes(&Appended::HigherVote(vote))),
        ("vote", bytes(&VoteRequest::<Types>::new(vote, id))),
        ("voted", bytes(&VoteResponse::<Types>::new(vote, id, true))),
        ("transfer", bytes(&TransferLeaderRequest::<Types>::new(vote, 8, id))),
        ("transferred", bytes(&TransferLeaderResponse::<Types>::Ok(()))),
        ("installed", bytes(&SnapshotResponse::<Types>::new(vote))),
        ("witness", bytes(&Witness { id: 8, vote })),
        ("read-index", bytes(&Ok::<u64, Unavailable>(3))),
    ];
    let refusals = [
        Unavailable::Forming("x".into()),
        Unavailable::NoLeader,
        Unavailable::NotLeader,
        Unavailable::NoQuorum,
        Unavailable::Undecided,
        Unavailable::Behind,
        Unavailable::Unreachable { name: "a".into(), cause: "x".into() },
        Unavailable::TooLarge { bytes: 2, limit: 1 },
        Unavailable::Stopped,
    ];
    samples.extend(refusals.map(|refusal| ("read-index", bytes(&Err::<u64, _>(refusal)))));

    let line = |(name, bytes): &(&str, Vec<u8>)| {
        format!("{name} {}\n", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    };
    let written: String = samples.iter().map(line).collect();
    assert!(written == include_str!("../../tests/peer-protocol-1.txt"), "it is now:\n{written}");
}
