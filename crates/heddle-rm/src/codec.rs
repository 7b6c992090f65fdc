//! bincode with a format number in front, since bincode cannot describe itself.

use std::io::{Read, Write};

use bincode::config::standard;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The layout of forwarded calls and their answers.
const CALL_FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CodecError {
    #[error("it has format {found}, but this release reads only up to format {newest}")]
    Format { found: u8, newest: u8 },
    #[error(transparent)]
    Decode(#[from] bincode::error::DecodeError),
    #[error(transparent)]
    Encode(#[from] bincode::error::EncodeError),
}

pub(crate) fn put(value: &impl Serialize, mut to: &mut dyn Write) -> Result<(), CodecError> {
    bincode::serde::encode_into_std_write(value, &mut to, standard())?;
    Ok(())
}

pub(crate) fn take<T: DeserializeOwned>(from: &mut impl Read) -> Result<T, CodecError> {
    Ok(bincode::serde::decode_from_std_read(from, standard())?)
}

/// The same, and faster.
pub(crate) fn take_from_slice<T: DeserializeOwned>(from: &mut &[u8]) -> Result<T, CodecError> {
    let (value, used) = bincode::serde::decode_from_slice(from, standard())?;
    *from = &from[used..];
    Ok(value)
}

pub(crate) fn take_format(from: &mut impl Read, newest: u8) -> Result<u8, CodecError> {
    match take(from)? {
        found if (1..=newest).contains(&found) => Ok(found),
        found => Err(CodecError::Format { found, newest }),
    }
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Bytes {
    let encoded = bincode::serde::encode_to_vec(value, standard());
    encoded.expect("plain data always encodes into memory").into()
}

pub(crate) fn encode_call(value: &impl Serialize) -> Bytes {
    to_bytes(&(CALL_FORMAT, value))
}

pub(crate) fn decode_call<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, CodecError> {
    take_format(&mut bytes, CALL_FORMAT)?;
    take_from_slice(&mut bytes)
}

pub(crate) fn encoded_len(value: &impl Serialize) -> usize {
    let mut counter = bincode::enc::write::SizeWriter::default();
    let counted = bincode::serde::encode_into_writer(value, &mut counter, standard());
    counted.map_or(usize::MAX, |()| counter.bytes_written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_refused_by_name() {
        let mut bytes = encode_call(&"text").to_vec();
        assert_eq!(decode_call::<String>(&bytes).unwrap(), "text");
        bytes[0] = 2;
        let error = decode_call::<String>(&bytes).unwrap_err().to_string();
        assert_eq!(error, "it has format 2, but this release reads only up to format 1");
    }
}
