//! Which certificates are no longer honoured.

use std::collections::BTreeMap;

use tokio::sync::watch;
use tokio_rustls::rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

use crate::Identity;

/// A certificate's own validity is in whole seconds, too coarse to tell it from its replacement.
const ISSUED_SCHEME: &str = "heddle-issued:";

/// What a certificate says: whose it is, and where it stands among that holder's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub identity: Identity,
    /// In Unix milliseconds. A certificate that does not say counts as older than any other.
    pub issued_ms: u64,
}

impl Certificate {
    /// Reads a certificate, without checking that it is genuine.
    pub(crate) fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        let certificate = EndEntityCert::try_from(der).ok()?;
        let issued = |uri: &str| uri.strip_prefix(ISSUED_SCHEME)?.parse().ok();
        Some(Self {
            identity: certificate.valid_uri_names().find_map(Identity::from_uri)?,
            issued_ms: certificate.valid_uri_names().find_map(issued).unwrap_or(0),
        })
    }

    pub(crate) fn uris(&self) -> [String; 2] {
        [self.identity.uri(), format!("{ISSUED_SCHEME}{}", self.issued_ms)]
    }
}

/// For each [`Identity::holder`], the time up to which its certificates are revoked.
pub type RevocationList = BTreeMap<String, u64>;

/// The revocations that a process knows of. Clones share them.
///
/// Nothing is ever taken back, so lists can be merged in any order, however stale their source.
#[derive(Clone, Debug, Default)]
pub struct Revocations(watch::Sender<RevocationList>);

#[derive(Clone, Debug, thiserror::Error)]
#[error("this certificate of {0} is revoked: get a new one from `heddle certs issue`")]
pub struct Revoked(pub Identity);

impl Revocations {
    /// Takes up what is new in `list`, and ends the connections that it concerns.
    pub fn merge(&self, list: &RevocationList) {
        self.0.send_if_modified(|known| {
            let mut has_grown = false;
            for (holder, up_to_ms) in list {
                if known.get(holder).is_none_or(|known_ms| known_ms < up_to_ms) {
                    known.insert(holder.clone(), *up_to_ms);
                    has_grown = true;
                }
            }
            has_grown
        });
    }

    /// The list, as it is and as it grows.
    pub fn watch(&self) -> watch::Receiver<RevocationList> {
        self.0.subscribe()
    }

    pub(crate) fn check(&self, certificate: &Certificate) -> Result<(), Revoked> {
        match covers(&self.0.borrow(), certificate) {
            true => Err(Revoked(certificate.identity.clone())),
            false => Ok(()),
        }
    }

    /// Waits until `certificate` is revoked.
    pub(crate) async fn until_revoked(self, certificate: Certificate) -> Revoked {
        // The channel cannot close, since `self` is its sender.
        let _ = self.watch().wait_for(|list| covers(list, &certificate)).await;
        Revoked(certificate.identity)
    }
}

fn covers(list: &RevocationList, certificate: &Certificate) -> bool {
    let up_to_ms = || list.get(&certificate.identity.holder());
    !list.is_empty() && up_to_ms().is_some_and(|up_to_ms| certificate.issued_ms <= *up_to_ms)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Role;

    #[test]
    fn a_revocation_covers_one_holders_certificates_up_to_its_time_and_is_never_taken_back() {
        let revocations = Revocations::default();
        revocations.merge(&[("user ann".into(), 20), ("agent n1".into(), 0)].into());
        revocations.merge(&[("user ann".into(), 10)].into());
        let is_revoked = |role, name, issued_ms| {
            let identity = Identity::new(role, name).unwrap();
            revocations.check(&Certificate { identity, issued_ms }).is_err()
        };
        assert_eq!([0, 20, 21].map(|ms| is_revoked(Role::User, "ann", ms)), [true, true, false]);
        assert!(!is_revoked(Role::Admin, "ann", 0) && !is_revoked(Role::User, "Ann", 0));
        assert!(is_revoked(Role::Agent, "N1", 0), "a host's name has no case");
    }
}
