//! Bodies as stock reads them: a number may be a string, and a list of one may be its item. XML
//! is read as the JSON that has the same fields.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use heddle_core::bounds::quote;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::xml_input;
use crate::failure::Failure;
use crate::ration::BODY_BYTES;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let is_xml = kind.is_some_and(|kind| kind.contains("xml"));
        let bytes = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state)).await;
        let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
        let bytes = bytes.map_err(late)?.map_err(|cause| match cause.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Failure::new(status, format!("a body has at most {BODY_BYTES} bytes"))
            }
            status => Failure::new(status, cause.body_text()),
        })?;
        let unreadable = |why: &dyn Display| {
            Failure::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {why}"))
        };
        match encoding_rs::UTF_8.decode(&bytes) {
            (_, encoding, true) => Err(unreadable(&format!("it is not {}", encoding.name()))),
            (text, ..) if is_xml => {
                let fields = xml_input::read(&text).map_err(|why| unreadable(&why))?;
                serde_json::from_value(fields).map(Self).map_err(|why| unreadable(&why))
            }
            (text, ..) => serde_json::from_str(&text).map(Self).map_err(|why| unreadable(&why)),
        }
    }
}

/// A number, truth or text, in quotes or not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Loose<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Loose<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            plain @ (Value::Number(_) | Value::Bool(_)) => plain.to_string(),
            _ => return Err(D::Error::custom("expected a single value")),
        };
        text.parse().map(Self).map_err(|why| D::Error::custom(format!("{}: {why}", quote(&text))))
    }
}

/// A list, one item, or nothing.
#[derive(Debug)]
pub(super) struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            one => vec![one],
        };
        serde_json::from_value(items.into()).map(Self).map_err(D::Error::custom)
    }
}

/// A map. Stock takes a plain object for an empty one, which would lose its contents.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, bound = "T: DeserializeOwned")]
pub(super) struct Entries<T> {
    #[serde(default)]
    entry: Many<Entry<T>>,
}

#[derive(Debug, Deserialize)]
struct Entry<T> {
    key: String,
    value: T,
}

pub(super) fn pairs<T>(entries: Option<Entries<T>>) -> impl Iterator<Item = (String, T)> {
    entries.into_iter().flat_map(|it| it.entry.0).map(|entry| (entry.key, entry.value))
}
