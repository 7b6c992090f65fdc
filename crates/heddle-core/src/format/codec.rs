//! bincode, in the layout of a given format level.

use std::io::{Read, Write};

use bincode::config::standard;
use bincode::enc::write::SizeWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FIRST_LEVEL, NEWEST_LEVEL, at_level};

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("it has format {found}, but this release reads only up to format {newest}")]
    Format { found: u8, newest: u8 },
    #[error("it is empty")]
    Empty,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Decode(#[from] bincode::error::DecodeError),
    #[error(transparent)]
    Encode(#[from] bincode::error::EncodeError),
}

/// The level that `bytes` start with, provided that it is at most `newest`.
pub fn leading_level(bytes: &[u8], newest: u8) -> Result<u8, CodecError> {
    match *bytes.first().ok_or(CodecError::Empty)? {
        found if (FIRST_LEVEL..=newest).contains(&found) => Ok(found),
        found => Err(CodecError::Format { found, newest }),
    }
}

pub fn encode(level: u8, value: &impl Serialize) -> Result<Vec<u8>, CodecError> {
    Ok(at_level(level, || bincode::serde::encode_to_vec(value, standard()))?)
}

/// Decodes a value from the front of `from`, and leaves the rest there.
pub fn decode<T: DeserializeOwned>(level: u8, from: &mut &[u8]) -> Result<T, CodecError> {
    let (value, used) = at_level(level, || bincode::serde::decode_from_slice(from, standard()))?;
    *from = &from[used..];
    Ok(value)
}

pub fn write(level: u8, value: &impl Serialize, to: &mut impl Write) -> Result<(), CodecError> {
    at_level(level, || bincode::serde::encode_into_std_write(value, to, standard()))?;
    Ok(())
}

pub fn read<T: DeserializeOwned>(level: u8, from: &mut impl Read) -> Result<T, CodecError> {
    Ok(at_level(level, || bincode::serde::decode_from_std_read(from, standard()))?)
}

pub fn encoded_len(level: u8, value: &impl Serialize) -> Result<usize, CodecError> {
    let mut counter = SizeWriter::default();
    at_level(level, || bincode::serde::encode_into_writer(value, &mut counter, standard()))?;
    Ok(counter.bytes_written)
}

/// The lowest level that can hold every field and variant in `value`.
pub fn lowest_level(value: &impl Serialize) -> u8 {
    let holds = |level: &u8| encoded_len(*level, value).is_ok();
    (FIRST_LEVEL..NEWEST_LEVEL).find(holds).unwrap_or(NEWEST_LEVEL)
}
