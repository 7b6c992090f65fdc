//! Containers and their tokens, written straight into a reply.
//!
//! A busy leader spends more on these than on anything else. Protobuf's fields can be joined as
//! bytes, so all that the containers of an ask share is encoded once, and none of them allocates.

use std::io::Write;

use bytes::BufMut;
use heddle_core::model::{AskKey, Grant};
use heddle_core::{Partition, Resources};
use heddle_rm::views::MasterView;
use heddle_yarn_proto as pb;
use hmac::{Hmac, Mac};
use prost::Message;
use sha1::Sha1;

use crate::{encode, tokens};

/// The numbers of the fields that differ from one container to the next.
mod field {
    /// In a container, and in its token's identifier.
    pub(super) const ID: u8 = 1;
    pub(super) const IDENTIFIERS_NODE: u8 = 2;
    pub(super) const NODE: u8 = 2;
    pub(super) const HTTP_ADDRESS: u8 = 3;
    pub(super) const TOKEN: u8 = 6;
    pub(super) const TAG: u8 = 10;

    pub(super) const NODES_HOST: u8 = 1;
    pub(super) const NODES_PORT: u8 = 2;

    pub(super) const TOKENS_IDENTIFIER: u8 = 1;
    pub(super) const TOKENS_PASSWORD: u8 = 2;
    pub(super) const TOKENS_KIND: u8 = 3;
    pub(super) const TOKENS_SERVICE: u8 = 4;
}

/// One container, for a message that has few.
pub(crate) fn container(
    master: &MasterView,
    grant: &Grant,
    version: i32,
    kind: pb::ContainerTypeProto,
) -> pb::ContainerProto {
    let mut writer = ContainerWriter::new(master, version, kind);
    Message::decode(writer.encode(grant)).expect("the writer writes a container")
}

/// Encodes the containers that a view was made for.
pub(crate) struct ContainerWriter<'a> {
    master: &'a MasterView,
    version: i32,
    kind: pb::ContainerTypeProto,
    signer: Hmac<Sha1>,
    shared: Option<Shared>,
    // Buffers, which are kept for their room.
    container: Vec<u8>,
    identifier: Vec<u8>,
    address: Vec<u8>,
    part: Vec<u8>,
}

/// The encoded fields that the containers of one ask have in one partition.
struct Shared {
    of: (Resources, AskKey, Partition),
    container: Vec<u8>,
    /// They come last in an identifier. A NodeManager encodes that again to check the password, so
    /// its fields must be in order.
    identifier: Vec<u8>,
}

impl<'a> ContainerWriter<'a> {
    pub(crate) fn new(master: &'a MasterView, version: i32, kind: pb::ContainerTypeProto) -> Self {
        let (shared, container, identifier, address, part) = Default::default();
        let signer = tokens::signer(&master.container_key.secret);
        Self { master, version, kind, signer, shared, container, identifier, address, part }
    }

    /// A `ContainerProto`.
    pub(crate) fn encode(&mut self, grant: &Grant) -> &[u8] {
        let Self { master, version, kind, signer, shared, container, identifier, address, part } =
            self;
        shared.take_if(|it| {
            (it.of.0, it.of.1, &it.of.2) != (grant.size, grant.key, &grant.partition)
        });
        let shared = shared.get_or_insert_with(|| Shared::of(master, grant, *version, *kind));
        let node = master.address_of(grant);

        container.clear();
        put_message(container, field::ID, &encode::container(grant.id));
        identifier.clone_from(container);

        part.clear();
        put_bytes(part, field::NODES_HOST, node.host.as_bytes());
        part.push(field::NODES_PORT << 3);
        put_varint(part, node.port.into());
        put_bytes(container, field::NODE, part);
        put_bytes(container, field::HTTP_ADDRESS, joined(address, &node.host, node.http_port));

        let address = joined(address, &node.host, node.port);
        put_bytes(identifier, field::IDENTIFIERS_NODE, address);
        identifier.extend_from_slice(&shared.identifier);
        let password = signer.clone().chain_update(&identifier).finalize().into_bytes();
        part.clear();
        put_bytes(part, field::TOKENS_IDENTIFIER, identifier);
        put_bytes(part, field::TOKENS_PASSWORD, &password);
        put_bytes(part, field::TOKENS_KIND, b"ContainerToken");
        put_bytes(part, field::TOKENS_SERVICE, address);
        put_bytes(container, field::TOKEN, part);

        container.extend_from_slice(&shared.container);
        master.tags_of(grant).for_each(|tag| put_bytes(container, field::TAG, tag.as_bytes()));
        container
    }
}

impl Shared {
    fn of(master: &MasterView, grant: &Grant, version: i32, kind: pb::ContainerTypeProto) -> Self {
        let resource = encode::resources(&master.resource_types, grant.size);
        let container = pb::ContainerProto {
            resource: resource.clone(),
            priority: encode::priority(grant.key.priority),
            version: (version > 0).then_some(version),
            allocation_request_id: Some(grant.key.request_id),
            ..Default::default()
        };
        let identifier = pb::ContainerTokenIdentifierProto {
            container_id: None,
            nm_host_addr: None,
            app_submitter: Some(master.user.to_string()),
            resource,
            expiry_time_stamp: encode::long(
                master.now_ms.saturating_add(master.container_expiry_ms),
            ),
            master_key_id: Some(master.container_key.id),
            // A NodeManager refuses the tokens of any other ResourceManager. Stock's identifier changes
            // with each leader, which voids every container that has not been started; this never does.
            rm_identifier: encode::long(master.founded_ms),
            priority: encode::priority(grant.key.priority),
            creation_time: encode::long(master.now_ms),
            log_aggregation_context: (master.log_context.clone())
                .and_then(|it| Message::decode(it).ok()),
            node_label_expression: Some(grant.partition.as_str().into()),
            container_type: Some(kind.into()),
            // Every release reads none as guaranteed. Hadoop 2.8 lacks this field but has the next, so it
            // would encode the two in another order, and the password would not match.
            execution_type: None,
            version: Some(version),
            allocation_request_id: Some(grant.key.request_id),
            allocation_tags: Vec::new(),
        };
        Self {
            of: (grant.size, grant.key, grant.partition.clone()),
            container: container.encode_to_vec(),
            identifier: identifier.encode_to_vec(),
        }
    }
}

fn joined<'b>(buffer: &'b mut Vec<u8>, host: &str, port: u16) -> &'b [u8] {
    buffer.clear();
    buffer.extend_from_slice(host.as_bytes());
    write!(buffer, ":{port}").expect("a vector grows");
    buffer
}

/// The low bits of the key of a field that has a length. A number below 16 fits in the same byte.
const HAS_LENGTH: u8 = 2;

pub(crate) fn put_bytes(to: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    to.push(field << 3 | HAS_LENGTH);
    put_varint(to, bytes.len());
    to.put_slice(bytes);
}

pub(crate) fn put_message(to: &mut Vec<u8>, field: u8, message: &impl Message) {
    to.push(field << 3 | HAS_LENGTH);
    message.encode_length_delimited(to).expect("a vector grows");
}

fn put_varint(to: &mut Vec<u8>, number: usize) {
    prost::encode_length_delimiter(number, to).expect("a vector grows");
}
