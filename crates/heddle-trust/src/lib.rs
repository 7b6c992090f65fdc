//! Who is at the other end of a connection. `docs/security.md` describes what each may do.
//!
//! A cluster has one certificate authority of its own. Each certificate names a role and a name.
//! An AM has no certificate, but a token that the replicas sign for its attempt.

mod authority;
mod credentials;
mod identity;

use std::io;
use std::path::PathBuf;

pub use authority::Authority;
pub use credentials::Credentials;
pub use identity::{Identity, Role};
use tonic::transport::{Endpoint, Server};

/// The metadata that carries an AM's token, after [`BEARER`].
pub const AUTHORIZATION: &str = "authorization";
pub const BEARER: &str = "Bearer ";

/// The token that a call carries, if it has one.
pub fn token_of<T>(request: &tonic::Request<T>) -> Option<&str> {
    request.metadata().get(AUTHORIZATION)?.to_str().ok()?.strip_prefix(BEARER)
}

/// The way to a server that has `role`: over TLS if there are credentials.
pub fn endpoint(
    address: &str,
    credentials: Option<&Credentials>,
    role: Role,
) -> Result<Endpoint, tonic::transport::Error> {
    match credentials {
        Some(it) => {
            Endpoint::from_shared(format!("https://{address}"))?.tls_config(it.calling(role))
        }
        None => Endpoint::from_shared(format!("http://{address}")),
    }
}

/// A server that speaks TLS if there are credentials.
///
/// A caller without a certificate gets through the handshake, so each service must ask
/// [`Identity::of_caller`]. One with another authority's certificate does not.
pub fn server(credentials: Option<&Credentials>) -> Result<Server, tonic::transport::Error> {
    match credentials {
        Some(credentials) => Server::builder().tls_config(credentials.serving()),
        None => Ok(Server::builder()),
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    #[error("cannot use {path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error("{path} holds a private key, but everyone may read it: run `chmod o-rwx` on it")]
    Exposed { path: PathBuf },
    #[error("{path} is not a file from `heddle certs`: {problem}")]
    Malformed { path: PathBuf, problem: String },
    #[error(
        "{0:?} cannot be in a certificate: use up to 200 letters, digits, '.', '_', '-' or '@'"
    )]
    Name(String),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}
