//! Minting and checking tokens. A token's password is the HMAC of its identifier under a master key.
//!
//! The keys are in the log and nothing else is remembered, so a token from one replica is good on all.

use bytes::Bytes;
use heddle_core::AttemptId;
use heddle_core::model::ClientSecret;
use heddle_core::yarn::MasterKey;
use heddle_ipc::Exception;
use heddle_rm::views::{MasterView, NodeAddress};
use heddle_rm::{Actor, Error, Service};
use heddle_yarn_proto as pb;
use hmac::{Hmac, Mac};
use prost::Message;
use sha1::Sha1;

use crate::door::{Answer, Door};
use crate::encode;
use crate::{decode, exception};

/// What an AM proves when it connects.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MasterToken {
    pub(crate) attempt: AttemptId,
    key_id: i32,
}

impl MasterToken {
    pub(crate) fn read(identifier: &[u8]) -> Answer<Self> {
        let read = pb::AmrmTokenIdentifierProto::decode(identifier).ok().and_then(|identifier| {
            let attempt = decode::attempt(&identifier.app_attempt_id).ok()?;
            Some(Self { attempt, key_id: identifier.key_id() })
        });
        read.ok_or_else(|| Exception::new(exception::INVALID_TOKEN, "this is not an AM's token"))
    }

    /// The password that goes with this token. Each call finds out whether its attempt still runs.
    pub(crate) async fn password(self, service: &Service, identifier: &[u8]) -> Answer<Bytes> {
        match service.master_key(&Actor::REPLICA, self.key_id).await {
            Ok(key) => Ok(sign(&key.secret, identifier)),
            Err(Error::Refused(_)) => {
                let why = format!("the key of {}'s token has expired, or is foreign", self.attempt);
                Err(Exception::new(exception::INVALID_TOKEN, why))
            }
            Err(unavailable) => Err(exception::from_error(unavailable)),
        }
    }

    pub(crate) fn actor(self) -> Actor {
        Actor::master(self.attempt)
    }

    /// A replacement, if this token is not of the `latest` key.
    pub(crate) fn renewed(self, latest: &MasterKey) -> Option<pb::TokenProto> {
        // A replica that is behind may lack the next key. Stock's ids are in no order otherwise.
        (!matches!(self.key_id.wrapping_sub(latest.id), 0 | 1))
            .then(|| master_token(latest, self.attempt))
    }
}

/// The token's service is left for the AM to fill in.
pub(crate) fn master_token(key: &MasterKey, attempt: AttemptId) -> pb::TokenProto {
    let identifier = pb::AmrmTokenIdentifierProto {
        app_attempt_id: Some(encode::attempt(attempt)),
        key_id: Some(key.id),
    };
    token("YARN_AM_RM_TOKEN", &key.secret, &identifier, String::new())
}

pub(crate) fn node_token(
    master: &MasterView,
    attempt: AttemptId,
    node: &NodeAddress,
) -> pb::TokenProto {
    let identifier = pb::NmTokenIdentifierProto {
        app_attempt_id: Some(encode::attempt(attempt)),
        node_id: Some(encode::node_id(node)),
        app_submitter: Some(master.user.to_string()),
        key_id: Some(master.node_key.id),
    };
    token("NMToken", &master.node_key.secret, &identifier, node.address())
}

/// The secret with which an attempt's AM checks its clients' tokens. Only Kerberos calls for one.
pub(crate) async fn client_secret(door: &Door, attempt: AttemptId) -> Answer<Option<Bytes>> {
    if door.site.files.security.kerberos.is_none() {
        return Ok(None);
    }
    let found = door.service.client_secret(&Actor::REPLICA, attempt).await;
    Ok(Some(derive_client_secret(found.map_err(exception::from_error)?, attempt)))
}

pub(crate) fn derive_client_secret(source: ClientSecret, attempt: AttemptId) -> Bytes {
    match source {
        ClientSecret::DerivedFrom(secret) => sign(&secret.0, attempt.to_string().as_bytes()),
        ClientSecret::Inherited(secret) => secret.0,
    }
}

/// The token with which `client` calls an attempt's AM. Its service is left for the client to fill in.
pub(crate) fn client_token(secret: &[u8], attempt: AttemptId, client: &str) -> pb::TokenProto {
    let identifier = pb::ClientToAmTokenIdentifierProto {
        app_attempt_id: Some(encode::attempt(attempt)),
        client_name: Some(client.into()),
    };
    token("YARN_CLIENT_TOKEN", secret, &identifier, String::new())
}

fn token(kind: &str, secret: &[u8], identifier: &impl Message, service: String) -> pb::TokenProto {
    let identifier = Bytes::from(identifier.encode_to_vec());
    pb::TokenProto { password: sign(secret, &identifier), identifier, kind: kind.into(), service }
}

pub(crate) fn sign(secret: &[u8], identifier: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&signer(secret).chain_update(identifier).finalize().into_bytes())
}

pub(crate) fn signer(secret: &[u8]) -> Hmac<Sha1> {
    Hmac::new_from_slice(secret).expect("HMAC takes a key of any length")
}

/// A token in the form that the IPC layer logs in with.
pub(crate) fn credential(token: pb::TokenProto) -> heddle_ipc::Token {
    let pb::TokenProto { identifier, password, kind, service } = token;
    heddle_ipc::Token { identifier, password, kind, service }
}

/// A token in the form that YARN's messages have.
pub(crate) fn message(token: heddle_ipc::Token) -> pb::TokenProto {
    let heddle_ipc::Token { identifier, password, kind, service } = token;
    pb::TokenProto { identifier, password, kind, service }
}
