//! bincode with a format number in front, since bincode cannot describe itself.

use std::io::{Read, Write};

use bincode::config::standard;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The layout of entries, snapshots and forwarded calls.
pub(crate) const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CodecError {
    #[error("it has format {0}, but this release reads format {FORMAT}")]
    Format(u8),
    #[error(transparent)]
    Decode(#[from] bincode::error::DecodeError),
    #[error(transparent)]
    Encode(#[from] bincode::error::EncodeError),
}

pub(crate) fn write(value: &impl Serialize, mut to: &mut dyn Write) -> Result<(), CodecError> {
    bincode::serde::encode_into_std_write((FORMAT, value), &mut to, standard())?;
    Ok(())
}

pub(crate) fn read<T: DeserializeOwned>(mut from: impl Read) -> Result<T, CodecError> {
    match bincode::serde::decode_from_std_read(&mut from, standard())? {
        FORMAT => Ok(bincode::serde::decode_from_std_read(&mut from, standard())?),
        other => Err(CodecError::Format(other)),
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    let encoded = bincode::serde::encode_to_vec((FORMAT, value), standard());
    encoded.expect("plain data always encodes into memory").into()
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
        let mut bytes = encode(&"text").to_vec();
        assert_eq!(read::<String>(&bytes[..]).unwrap(), "text");
        bytes[0] = 2;
        let error = read::<String>(&bytes[..]).unwrap_err().to_string();
        assert_eq!(error, "it has format 2, but this release reads format 1");
    }
}
