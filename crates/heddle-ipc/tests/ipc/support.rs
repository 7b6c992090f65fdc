use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use heddle_ipc::{
    Auth, Call, Client, ClientError, Exception, Handler, Limits, Login, Protection, Token,
    serve_with_limits,
};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

pub(crate) const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";

pub(crate) struct Service {
    auth: Auth,
    levels: &'static [Protection],
    /// Each `hold` call takes one permit before it answers.
    pub gate: Semaphore,
    /// How many `hold` calls have begun.
    pub held: watch::Sender<usize>,
    pub calls: AtomicUsize,
}

impl Handler for Service {
    type Session = ();

    fn auth(&self) -> Auth {
        self.auth.clone()
    }

    fn protection(&self) -> &[Protection] {
        self.levels
    }

    async fn password(&self, identifier: Bytes) -> Result<Bytes, Exception> {
        match &identifier[..] {
            b"\xFFknown" => Ok(token().password),
            _ => Err(Exception::new(STANDBY, "ask another")),
        }
    }

    async fn call(&self, call: Call, (): &()) -> Result<Bytes, Exception> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        match call.method.as_str() {
            "echo" => Ok(call.body),
            "who" => Ok(format!("{} {:?}", call.protocol, call.identity).encode_to_vec().into()),
            "large" => Ok("x".repeat(4 << 20).encode_to_vec().into()),
            "hold" => {
                self.held.send_modify(|held| *held += 1);
                self.gate.acquire().await.unwrap().forget();
                Ok(call.body)
            }
            other => Err(Exception::no_such_method(&call.protocol, other)),
        }
    }
}

pub(crate) struct Server {
    pub address: String,
    pub service: Arc<Service>,
    pub ready: watch::Sender<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub(crate) async fn start(auth: Auth) -> Self {
        Self::with_limits(auth, Limits::default()).await
    }

    pub(crate) async fn with_limits(auth: Auth, limits: Limits) -> Self {
        Self::new(auth, &Protection::ALL, limits).await
    }

    pub(crate) async fn offering(levels: &'static [Protection]) -> Self {
        Self::new(Auth::Token, levels, Limits::default()).await
    }

    async fn new(auth: Auth, levels: &'static [Protection], limits: Limits) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (gate, held) = (Semaphore::new(0), watch::Sender::new(0));
        let service = Arc::new(Service { auth, levels, gate, held, calls: AtomicUsize::new(0) });
        let (ready, is_ready) = watch::channel(true);
        let task = tokio::spawn(serve_with_limits(listener, service.clone(), is_ready, limits));
        Self { address, service, ready, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn client(&self) -> Client {
        self.login(Login::User("ann".into())).await.unwrap()
    }

    pub(crate) async fn login(&self, login: Login) -> Result<Client, ClientError> {
        Client::connect(&self.address, "Test", login).await
    }

    pub(crate) async fn until_held(&self, calls: usize) {
        self.service.held.subscribe().wait_for(|&held| held >= calls).await.unwrap();
    }

    /// A connection that has sent `bytes`.
    pub(crate) async fn raw(&self, bytes: &[u8]) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(bytes).await.unwrap();
        socket
    }
}

pub(crate) fn token() -> Token {
    Token {
        identifier: Bytes::from_static(b"\xFFknown"),
        password: Bytes::from_static(b"\x00\xFEsecret"),
        kind: "KIND".into(),
        service: String::new(),
    }
}

pub(crate) async fn call(client: &Client, method: &str, text: &str) -> Result<String, ClientError> {
    client.call(method, &text.to_owned()).await
}

pub(crate) fn remote<T>(result: Result<T, ClientError>) -> Exception {
    match result.err() {
        Some(ClientError::Remote(exception)) => exception,
        other => panic!("expected an exception, not {other:?}"),
    }
}

/// All that the server sends before it closes the connection.
pub(crate) async fn rest(mut socket: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).await.unwrap();
    bytes
}

/// A frame of short parts, built without the crate's help.
pub(crate) fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.iter().flat_map(|part| [&[part.len() as u8], *part].concat());
    let body = Vec::from_iter(body);
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

pub(crate) fn header(call_id: i8) -> Vec<u8> {
    let zigzag = (call_id << 1) ^ (call_id >> 7);
    vec![0x08, 2, 0x10, 0, 0x18, zigzag as u8, 0x22, 2, b'i', b'd']
}

/// The preamble and the context of the user `ann`.
pub(crate) fn opening() -> Vec<u8> {
    [b"hrpc\x09\x00\x00", &frame(&[&header(-3), b"\x12\x05\x0A\x03ann"])[..]].concat()
}

pub(crate) fn request(call_id: i8, method: &str, body: &[u8]) -> Vec<u8> {
    let method = [&[0x0A, method.len() as u8], method.as_bytes(), b"\x12\x04Test\x18\x01"].concat();
    frame(&[&header(call_id), &method, body])
}

/// `bytes` with a few of them changed, dropped or repeated.
pub(crate) fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => drop(bytes.remove(at)),
            1 => bytes.insert(at, bytes[at]),
            2 => bytes[at] = 0xFF,
            3 => bytes[at] ^= 1 << random.u8(..8),
            _ => bytes[at] = random.u8(..),
        }
    }
    bytes
}
