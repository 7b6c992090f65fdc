//! From the preamble to the context frame: finding out who the client is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::connection::next_request;
use super::reply::{self, End};
use super::{Auth, Handler, Identity};
use crate::Exception;
use crate::digest::{self, DigestError, Exchange};
use crate::frame::Frames;
use crate::headers::{
    AUTH_PLAIN, AUTH_SASL, CONTEXT_CALL, Context, ErrorCode, MAGIC, SASL_CALL, Sasl, SaslAuth,
    SaslState, UserInformation, VERSION,
};

pub(super) struct Handshake<'a, R, W> {
    pub frames: &'a mut Frames<R>,
    pub socket: &'a mut W,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Handshake<'_, R, W> {
    pub(super) async fn identify(mut self, handler: &impl Handler) -> Result<Identity, End> {
        match (self.preamble().await?, handler.auth()) {
            (AUTH_PLAIN, Auth::Simple) => self.user().await,
            (AUTH_SASL, Auth::Simple) => {
                self.receive_sasl(SaslState::Negotiate).await?;
                // Success without a challenge tells the client to go on without SASL.
                self.send_sasl(Sasl::new(SaslState::Success, None, None)).await?;
                self.user().await
            }
            (AUTH_PLAIN, Auth::Token) => {
                Err(denied("SIMPLE authentication is not enabled.  Available:[TOKEN]"))
            }
            (AUTH_SASL, Auth::Token) => {
                let identifier = self.authenticate(handler).await?;
                // Any name in the context is ignored: the token alone says who this is.
                self.receive::<Context>(CONTEXT_CALL).await?;
                Ok(Identity::Token { identifier })
            }
            (other, _) => Err(End::unauthorized(Exception::new(
                "org.apache.hadoop.ipc.IpcException",
                format!("Unknown auth protocol:{}", other.cast_signed()),
            ))),
        }
    }

    /// Checks the preamble, and returns the way in which the client wants to authenticate.
    async fn preamble(&mut self) -> Result<u8, End> {
        let mut preamble = [0; 7];
        self.frames.get_mut().read_exact(&mut preamble).await?;
        let [magic @ .., version, _service_class, auth] = preamble;
        match (&magic, version) {
            (&MAGIC, VERSION) => Ok(auth),
            (b"GET ", _) => Err(End::Http),
            _ => Err(End::Version(version)),
        }
    }

    async fn user(&mut self) -> Result<Identity, End> {
        match self.receive::<Context>(CONTEXT_CALL).await?.user {
            Some(UserInformation { effective: Some(effective), real }) if !effective.is_empty() => {
                Ok(Identity::User { effective, real })
            }
            _ => Err(denied("the connection context names no user")),
        }
    }

    /// Returns the identifier of the token whose password the client knows.
    async fn authenticate(&mut self, handler: &impl Handler) -> Result<Bytes, End> {
        self.receive_sasl(SaslState::Negotiate).await?;
        let nonce = digest::nonce();
        let challenge = Some(digest::challenge(&nonce).into());
        let offer = SaslAuth { challenge, ..SaslAuth::token() };
        let uri = offer.digest_uri();
        self.send_sasl(Sasl::new(SaslState::Negotiate, None, Some(offer))).await?;

        let initiate = self.receive_sasl(SaslState::Initiate).await?;
        if !matches!(initiate.auths.as_slice(), [chosen] if chosen.is_token()) {
            return Err(denied("only TOKEN authentication with DIGEST-MD5 is enabled"));
        }
        let (exchange, proof) = Exchange::from_response(initiate.token(), &nonce, &uri)?;
        let identifier = BASE64_STANDARD.decode(&exchange.username);
        let identifier = Bytes::from(identifier.map_err(|_| DigestError::Directive("username"))?);
        let password = handler.password(identifier.clone()).await.map_err(End::unauthorized)?;
        let last = exchange.verify_client(&proof, &BASE64_STANDARD.encode(password))?;
        self.send_sasl(Sasl::new(SaslState::Success, Some(last), None)).await?;
        Ok(identifier)
    }

    async fn receive<M: Message + Default>(&mut self, call_id: i32) -> Result<M, End> {
        let (header, mut parts) = next_request(self.frames).await?;
        if header.call_id != call_id {
            let message = format!("the handshake needs call {call_id}, not {}", header.call_id);
            return Err(End::violation(ErrorCode::InvalidHeader, message));
        }
        Ok(parts.message()?)
    }

    async fn receive_sasl(&mut self, state: SaslState) -> Result<Sasl, End> {
        let message: Sasl = self.receive(SASL_CALL).await?;
        if !message.is(state) {
            return Err(sasl_failure(format!("expected {state:?}, not state {}", message.state)));
        }
        Ok(message)
    }

    async fn send_sasl(&mut self, message: Sasl) -> Result<(), End> {
        Ok(self.socket.write_all(&reply::sasl(&message)).await?)
    }
}

fn denied(message: &str) -> End {
    End::unauthorized(Exception::new("org.apache.hadoop.security.AccessControlException", message))
}

fn sasl_failure(message: String) -> End {
    End::unauthorized(Exception::new("javax.security.sasl.SaslException", message))
}

impl From<DigestError> for End {
    fn from(error: DigestError) -> Self {
        sasl_failure(error.to_string())
    }
}
