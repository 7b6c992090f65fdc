//! One HTTP request to a timeline server or a collector.

use std::error::Error;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, StatusCode, header};
use bytes::Bytes;
use heddle_core::bounds::quote;
use heddle_core::timeline::TimelineVersion;
use heddle_core::{AppId, NodeId};
use heddle_rm::views::LineStart;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;

use super::schedule::Outcome;
use super::{version_1, version_2};
use crate::door::Site;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// As long as stock's client waits.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// Shorter than Hadoop's servers keep a connection, so that no request meets one as it closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_BYTES: usize = 1024 * 1024;
const JSON: &str = "application/json";

/// What a request came to.
pub(super) struct Sent {
    /// One for each application, in the request's order.
    pub outcomes: Vec<Outcome>,
    pub complaint: Option<String>,
}

/// Follows no redirect.
#[derive(Clone)]
pub(super) struct Sender(Client<HttpConnector, Body>);

impl Sender {
    pub(super) fn new() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_nodelay(true);
        let mut client = Client::builder(TokioExecutor::new());
        Self(client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
    }

    pub(super) async fn send(&self, target: Target, body: Vec<u8>) -> Sent {
        let exchange = async {
            let answer = self.0.request(target.request(body)?).await?;
            let status = answer.status();
            Ok::<_, BoxError>((
                status,
                to_bytes(Body::new(answer.into_body()), ANSWER_BYTES).await?,
            ))
        };
        match timeout(ANSWER_TIMEOUT, exchange).await {
            Ok(Ok((status, answer))) => target.judge(status, &answer),
            Ok(Err(error)) => {
                let causes =
                    std::iter::successors(Some(&*error as &dyn Error), |it| (*it).source());
                let causes = Vec::from_iter(causes.map(ToString::to_string));
                target.all(Outcome::Unavailable, causes.join(": "))
            }
            Err(_) => target.all(Outcome::Unavailable, format!("no answer in {ANSWER_TIMEOUT:?}")),
        }
    }
}

/// Where a request goes, and whose events it has.
pub(super) struct Target {
    pub version: TimelineVersion,
    pub address: NodeId,
    /// The caller, as simple authentication takes it.
    pub user: String,
    pub apps: Vec<AppId>,
}

impl Target {
    fn request(&self, body: Vec<u8>) -> Result<Request<Body>, BoxError> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("user.name", &self.user);
        let (method, path) = match self.version {
            TimelineVersion::One => (Method::POST, "v1/timeline/"),
            TimelineVersion::Two => {
                query.extend_pairs(self.apps.iter().map(|app| ("appid", app.to_string())));
                (Method::PUT, "v2/timeline/entities")
            }
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}/ws/{path}?{}", self.address, query.finish()))
            .header(header::CONTENT_TYPE, JSON)
            .header(header::ACCEPT, JSON);
        Ok(request.body(body.into())?)
    }

    fn all(&self, outcome: Outcome, complaint: String) -> Sent {
        Sent { outcomes: vec![outcome; self.apps.len()], complaint: Some(complaint) }
    }

    fn judge(&self, status: StatusCode, answer: &Bytes) -> Sent {
        let complaint = format!("{status}: {}", quote(&String::from_utf8_lossy(answer)));
        let shortfalls = match (status, self.version) {
            (StatusCode::OK, TimelineVersion::One) => version_1::shortfalls(answer),
            (StatusCode::OK, TimelineVersion::Two) => Some(Default::default()),
            (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE, _)
                if self.apps.len() == 1 =>
            {
                return self.all(Outcome::Taken { refused: u32::MAX }, complaint);
            }
            (
                StatusCode::BAD_REQUEST
                | StatusCode::PAYLOAD_TOO_LARGE
                | StatusCode::INTERNAL_SERVER_ERROR,
                _,
            ) => return self.all(Outcome::Failed, complaint),
            _ => None,
        };
        let Some(shortfalls) = shortfalls else { return self.all(Outcome::Unavailable, complaint) };
        let of = |app| shortfalls.get(app).copied().unwrap_or(Outcome::Taken { refused: 0 });
        Sent {
            outcomes: self.apps.iter().map(of).collect(),
            complaint: (!shortfalls.is_empty()).then_some(complaint),
        }
    }
}

/// The entities of these events. Each is written out at once, since a tree of JSON values takes many
/// times the memory of its text.
pub(super) fn body(site: &Site, version: TimelineVersion, lines: &[LineStart]) -> Vec<u8> {
    let entities = match version {
        TimelineVersion::One => version_1::entities,
        TimelineVersion::Two => version_2::entities,
    };
    let all = lines.iter().flat_map(|LineStart { app, events, launch }| {
        events.iter().flat_map(move |(_, event)| entities(site, *app, launch, event))
    });
    let texts = Vec::from_iter(all.map(|entity| entity.to_string()));
    format!(r#"{{"entities":[{}]}}"#, texts.join(",")).into_bytes()
}
