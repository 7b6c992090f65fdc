//! The calls that list containers, read and written in place.
//!
//! The driver shares its cores with the system under test. The generated types would allocate a
//! dozen times for each grant, and encode a task's id afresh in every heartbeat.

use bytes::{Buf, BufMut, Bytes};
use heddle_yarn_proto::{ContainerIdProto, ContainerStateProto, MasterKeyProto, NodeActionProto};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

/// `ContainerStatusProto`'s default.
const NO_EXIT_STATUS: i32 = -1000;

/// A `ContainerIdProto` as the ResourceManager encoded it.
#[derive(Clone, Copy)]
pub(super) struct EncodedId {
    len: u8,
    bytes: [u8; 55],
}

impl EncodedId {
    fn new(encoded: &[u8]) -> Self {
        let mut id = Self { len: encoded.len() as u8, bytes: [0; _] };
        id.bytes[..encoded.len()].copy_from_slice(encoded);
        id
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub(super) fn decoded(&self) -> ContainerIdProto {
        ContainerIdProto::decode(self.bytes()).unwrap()
    }

    /// Appends the container to an encoded `NodeStatusProto`.
    pub(super) fn put_running(&self, status: &mut Vec<u8>) {
        self.put(status, &[number_key(2), ContainerStateProto::CRunning as u8]);
    }

    /// Appends the container to an encoded `NodeStatusProto`, with an exit status of zero and, as a
    /// NodeManager sends them, empty diagnostics.
    pub(super) fn put_succeeded(&self, status: &mut Vec<u8>) {
        let complete = ContainerStateProto::CComplete as u8;
        self.put(status, &[number_key(2), complete, nested_key(3), 0, number_key(4), 0]);
    }

    /// Both lengths are under 128, and so take one byte.
    fn put(&self, status: &mut Vec<u8>, rest: &[u8]) {
        let len = 2 + self.len + rest.len() as u8;
        status.extend_from_slice(&[nested_key(3), len, nested_key(1), self.len]);
        status.extend_from_slice(self.bytes());
        status.extend_from_slice(rest);
    }
}

const fn number_key(tag: u8) -> u8 {
    tag << 3 | WireType::Varint as u8
}

const fn nested_key(tag: u8) -> u8 {
    tag << 3 | WireType::LengthDelimited as u8
}

/// A `NodeHeartbeatRequestProto`.
#[derive(Message)]
pub(super) struct Heartbeat {
    /// An encoded `NodeStatusProto`.
    #[prost(bytes = "vec", tag = "1")]
    pub status: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    pub container_key: Option<MasterKeyProto>,
    #[prost(message, optional, tag = "3")]
    pub node_key: Option<MasterKeyProto>,
}

/// What a node reads of a `NodeHeartbeatResponseProto`.
#[derive(Message)]
pub(super) struct Orders {
    #[prost(int32, tag = "1")]
    pub response_id: i32,
    #[prost(enumeration = "NodeActionProto", tag = "4")]
    pub action: i32,
    #[prost(string, tag = "8")]
    pub diagnostics: String,
}

/// What an AM reads of an `AllocateResponseProto`.
#[derive(Default)]
pub(super) struct Allocation {
    pub response_id: i32,
    /// Each is an encoded `ContainerProto`, in the memory of the reply.
    granted: Vec<Bytes>,
    pub completed: u64,
    /// Those of the completed whose exit status is not zero.
    pub failed: u64,
}

impl Allocation {
    pub(super) fn grants(&self) -> impl ExactSizeIterator<Item = Grant<'_>> {
        self.granted.iter().map(|container| Grant::read(container))
    }
}

impl Message for Allocation {
    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        reply: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            2 => encoding::int32::merge(kind, &mut self.response_id, reply, context),
            3 => encoding::bytes::merge_repeated(kind, &mut self.granted, reply, context),
            4 => {
                let mut status = Completion::default();
                encoding::message::merge(kind, &mut status, reply, context)?;
                self.completed += 1;
                self.failed += u64::from(status.exit_status.unwrap_or(NO_EXIT_STATUS) != 0);
                Ok(())
            }
            _ => encoding::skip_field(kind, tag, reply, context),
        }
    }

    fn encode_raw(&self, _: &mut impl BufMut) {
        unreachable!("only a ResourceManager sends it")
    }

    fn encoded_len(&self) -> usize {
        unreachable!("only a ResourceManager sends it")
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// What an AM reads of a `ContainerStatusProto`.
#[derive(Message)]
struct Completion {
    #[prost(int32, optional, tag = "4")]
    exit_status: Option<i32>,
}

/// What an AM reads of a `ContainerProto`.
pub(super) struct Grant<'a> {
    pub id: EncodedId,
    pub host: &'a str,
    pub memory_mb: u32,
    pub priority: i32,
}

impl<'a> Grant<'a> {
    fn read(container: &'a [u8]) -> Self {
        let [id, node, _, resource, priority, token] = fields(container);
        let [identifier, password] = fields(token);
        assert!(!identifier.is_empty() && !password.is_empty(), "a grant has no token");
        assert!(!id.is_empty(), "a grant has no id");
        let ([host], [mut memory], [mut priority]) =
            (fields(node), fields(resource), fields(priority));
        Self {
            id: EncodedId::new(id),
            host: str::from_utf8(host).unwrap(),
            memory_mb: varint(&mut memory) as u32,
            priority: varint(&mut priority) as i32,
        }
    }
}

/// The bytes of a message's fields with the tags 1 to `N`. One that is absent is empty.
fn fields<const N: usize>(mut message: &[u8]) -> [&[u8]; N] {
    let mut found = [&[][..]; N];
    while !message.is_empty() {
        let (tag, kind) = encoding::decode_key(&mut message).unwrap();
        let len = match kind {
            WireType::LengthDelimited => varint(&mut message) as usize,
            WireType::Varint => message.iter().position(u8::is_ascii).unwrap() + 1,
            _ => panic!("field {tag} of a grant is {kind:?}"),
        };
        let value = message.split_off(..len).unwrap();
        if let Some(field) = found.get_mut(tag as usize - 1) {
            *field = value;
        }
    }
    found
}

fn varint(bytes: &mut &[u8]) -> u64 {
    encoding::decode_varint(bytes).unwrap()
}
