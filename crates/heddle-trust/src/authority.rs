//! Making certificates.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pem::Pem;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use ring::hmac;

use crate::credentials::TOKEN_KEY;
use crate::{Certificate, Identity, Role, TrustError};

const CERTIFICATE_FILE: &str = "ca.pem";
const KEY_FILE: &str = "ca.key";
const NAME: &str = "Heddle cluster authority";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_DAYS: u32 = 20 * 365;

/// A cluster's certificate authority, and the folder into which it issues.
pub struct Authority {
    dir: PathBuf,
    certificate: String,
    key: KeyPair,
}

impl Authority {
    /// Makes a new authority, and fails rather than replace one.
    pub fn create(dir: &Path) -> Result<Self, TrustError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
        made.map_err(|cause| TrustError::File { path: dir.into(), cause })?;
        let key = KeyPair::generate()?;
        let certificate = own_parameters().self_signed(&key)?.pem();
        write_new(&dir.join(KEY_FILE), &key.serialize_pem(), 0o600)?;
        write_new(&dir.join(CERTIFICATE_FILE), &certificate, 0o644)?;
        Ok(Self { dir: dir.into(), certificate, key })
    }

    pub fn open(dir: &Path) -> Result<Self, TrustError> {
        let read = |name| {
            let path = dir.join(name);
            fs::read_to_string(&path).map_err(|cause| TrustError::File { path, cause })
        };
        let key = KeyPair::from_pem(&read(KEY_FILE)?).map_err(|error| TrustError::Malformed {
            path: dir.join(KEY_FILE),
            problem: error.to_string(),
        })?;
        Ok(Self { dir: dir.into(), certificate: read(CERTIFICATE_FILE)?, key })
    }

    /// Writes the credentials of `identity` to a new file, and returns its path. `hosts` are for
    /// browsers and other programs that check a host name.
    pub fn issue(
        &self,
        identity: &Identity,
        hosts: &[String],
        days: u32,
    ) -> Result<PathBuf, TrustError> {
        let server_name = identity.role.server_name();
        let names = server_name.map(String::from).into_iter().chain(hosts.iter().cloned());
        let mut parameters = CertificateParams::new(Vec::from_iter(names))?;
        describe(&mut parameters, &identity.to_string(), days);
        let issued_ms = since_epoch().as_millis() as u64;
        for uri in (Certificate { identity: identity.clone(), issued_ms }).uris() {
            parameters.subject_alt_names.push(SanType::URI(uri.try_into()?));
        }
        parameters.extended_key_usages = vec![ClientAuth];
        parameters.extended_key_usages.extend(server_name.map(|_| ServerAuth));
        parameters.use_authority_key_identifier_extension = true;

        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &Issuer::new(own_parameters(), &self.key))?;
        let mut text = key.serialize_pem() + &certificate.pem() + &self.certificate;
        if identity.role == Role::Replica {
            text += &self.token_key();
        }
        let path = self.dir.join(identity.file_name());
        write_new(&path, &text, 0o600)?;
        Ok(path)
    }

    /// The token key is derived from the authority's, so that a replica added later gets the same one.
    fn token_key(&self) -> String {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, self.key.serialized_der());
        pem::encode(&Pem::new(TOKEN_KEY, hmac::sign(&secret, TOKEN_KEY.as_bytes()).as_ref()))
    }
}

fn own_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    describe(&mut parameters, NAME, AUTHORITY_DAYS);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

fn describe(parameters: &mut CertificateParams, name: &str, days: u32) {
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    let now = rcgen::date_time_ymd(1970, 1, 1) + since_epoch();
    // A certificate starts a day early, for hosts whose clocks are behind.
    (parameters.not_before, parameters.not_after) = (now - DAY, now + DAY * days);
}

fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), TrustError> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()).and(file.sync_all()));
    written.map_err(|cause| TrustError::File { path: path.into(), cause })
}
