//! Connections, and telling their failures from a server's answers.

use std::error::Error as _;
use std::time::Duration;

use heddle_proto::OVERLOADED_METADATA;
use tonic::transport::Endpoint;
use tonic::{Code, Status};

use crate::Error;

pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection to `address` that is dropped if it has calls but stays silent for `dead_after`.
pub(crate) fn endpoint(address: &str, dead_after: Duration) -> Result<Endpoint, Error> {
    let invalid =
        || Error::Address(format!("{address:?} is not an address, which looks like host:7401"));
    let (host, port) = address.rsplit_once(':').ok_or_else(invalid)?;
    let bare_ipv6 = host.contains(':') && !host.starts_with('[');
    let has_port = port.parse::<u16>().is_ok_and(|port| port != 0);
    if host.is_empty() || host.contains(['/', '@', '?', '#']) || bare_ipv6 || !has_port {
        return Err(invalid());
    }
    Ok(heddle_trust::endpoint(address)
        .map_err(|_| invalid())?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(dead_after / 2)
        .keep_alive_timeout(dead_after / 2))
}

/// What a failed call says about the server.
pub(crate) enum Failure {
    Refused(Status),
    /// The server answered that it cannot serve now, and why.
    NotServing(String),
    /// The server's answer, if it gave one, did not arrive.
    Unreachable(String),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        // tonic gives a broken connection one of several codes, but only a status made on this
        // side has a source.
        if let Some(source) = status.source() {
            let causes = std::iter::successors(Some(source), |&cause| cause.source());
            return Self::Unreachable(causes.last().unwrap_or(source).to_string());
        }
        match status.code() {
            Code::Unavailable => Self::NotServing(status.message().to_owned()),
            Code::ResourceExhausted if status.metadata().contains_key(OVERLOADED_METADATA) => {
                Self::NotServing(status.message().to_owned())
            }
            Code::Cancelled | Code::Unknown => Self::Unreachable(status.message().to_owned()),
            _ => Self::Refused(status),
        }
    }
}
