//! The byte layout of stored records and of Raft's messages.

use std::io;

use bincode::config::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Stops a wrong length prefix from becoming a huge allocation.
const MAX_DECODED_BYTES: usize = 64 << 20;

fn layout() -> impl Config {
    bincode::config::standard().with_fixed_int_encoding().with_limit::<MAX_DECODED_BYTES>()
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, layout()).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bincode::serde::decode_from_slice(bytes, layout()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(damaged("it has trailing bytes")),
        Err(error) => Err(damaged(format!("it does not decode: {error}"))),
    }
}

/// Encodes a value and appends its CRC-32.
pub(crate) fn seal(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = encode(value)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bytes.split_last_chunk() {
        Some((body, sum)) if crc32fast::hash(body) == u32::from_le_bytes(*sum) => decode(body),
        _ => Err(damaged("its checksum does not match")),
    }
}

pub(crate) fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}
