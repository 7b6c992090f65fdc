//! YARN's identifiers, in YARN's spelling.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::blocks::Numbered;
use crate::{Name, Refusal, bounds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AppId {
    /// When the cluster was founded. Unlike stock's, it does not change with the leader.
    pub cluster_ms: u64,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub app: AppId,
    /// Attempts are numbered from 1.
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// An [epoch](Self::epoch) above a [count](Self::count).
    pub number: u64,
}

/// A worker: one process on a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId {
    pub host: Name,
    pub port: u16,
}

/// Every worker on a host, or one of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NodeTarget {
    Host(Name),
    Node(NodeId),
}

impl AppId {
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { app: self, number }
    }
}

impl ContainerId {
    const COUNT_BITS: u32 = 40;

    pub(crate) fn new(attempt: AttemptId, epoch: u64, count: u64) -> Self {
        Self { attempt, number: epoch << Self::COUNT_BITS | count }
    }

    /// Stock counts from 1 again whenever it becomes active, each time in a new epoch.
    pub fn epoch(self) -> u64 {
        self.number >> Self::COUNT_BITS
    }

    /// Containers are counted from 1 within their attempt and epoch. A managed AM's is the first.
    pub fn count(self) -> u64 {
        self.number % (1 << Self::COUNT_BITS)
    }

    pub fn app(self) -> AppId {
        self.attempt.app
    }
}

/// Ids are hashed several times for each container, and one word takes half as long as two.
impl Hash for AppId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.cluster_ms.rotate_left(u32::BITS) ^ u64::from(self.number)).hash(hasher);
    }
}

impl Hash for ContainerId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.app(), self.number).hash(hasher);
    }
}

impl Numbered for ContainerId {
    fn number(&mut self) -> &mut u64 {
        &mut self.number
    }
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_ms, self.number)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "appattempt_{}_{:04}_{:06}", self.app.cluster_ms, self.app.number, self.number)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AttemptId { app, number: attempt } = self.attempt;
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        write!(f, "{}_{:04}_{attempt:02}_{:06}", app.cluster_ms, app.number, self.count())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for NodeTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => host.fmt(f),
            Self::Node(node) => node.fmt(f),
        }
    }
}

/// The cluster timestamp, the application's number, and the `N` numbers after them.
fn parse_id<const N: usize>(text: &str, prefix: &str) -> Option<(AppId, [u64; N])> {
    let mut fields = text.strip_prefix(prefix)?.split('_');
    let cluster_ms = fields.next()?.parse().ok()?;
    let app = AppId { cluster_ms, number: fields.next()?.parse().ok()? };
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = fields.next()?.parse().ok()?;
    }
    fields.next().is_none().then_some((app, numbers))
}

fn not_an_id(text: &str, what: &str, example: &str) -> Refusal {
    Refusal::invalid(format!("{} is not {what}, which looks like {example}", bounds::quote(text)))
}

impl FromStr for AppId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        parse_id(text, "application_")
            .map(|(app, [])| app)
            .ok_or_else(|| not_an_id(text, "an application id", "application_1735000000000_0001"))
    }
}

impl FromStr for AttemptId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        parse_id(text, "appattempt_")
            .and_then(|(app, [number])| Some(app.attempt(number.try_into().ok()?)))
            .ok_or_else(|| not_an_id(text, "an attempt id", "appattempt_1735000000000_0001_000001"))
    }
}

impl FromStr for ContainerId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = || {
            let rest = text.strip_prefix("container_")?;
            let (epoch, rest) = match rest.strip_prefix('e') {
                Some(rest) => rest.split_once('_')?,
                None => ("0", rest),
            };
            let (epoch, (app, [attempt, count])) = (epoch.parse().ok()?, parse_id(rest, "")?);
            let id = Self::new(app.attempt(attempt.try_into().ok()?), epoch, count);
            Some(id).filter(|id| (id.epoch(), id.count()) == (epoch, count))
        };
        read().ok_or_else(|| {
            not_an_id(text, "a container id", "container_1735000000000_0001_01_000002")
        })
    }
}

/// Host names are case-insensitive, so they are kept in lower case.
pub(crate) fn parse_host(text: &str) -> Result<Name, Refusal> {
    let is_name = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
    let is_ipv6 = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok());
    if (1..=bounds::NAME_BYTES).contains(&text.len()) && (is_name || is_ipv6) {
        Ok(text.to_ascii_lowercase().into())
    } else {
        Err(not_an_id(text, "a host name", "worker-7.example.com"))
    }
}

impl FromStr for NodeId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.parse() {
            Ok(NodeTarget::Node(node)) => Ok(node),
            _ => Err(not_an_id(text, "a node id", "worker-7:8041")),
        }
    }
}

impl FromStr for NodeTarget {
    type Err = Refusal;

    /// Port 0 stands for the whole host, as it does in stock YARN.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(0))) => Ok(Self::Host(parse_host(host)?)),
            Some((host, Ok(port))) => Ok(Self::Node(NodeId { host: parse_host(host)?, port })),
            _ => parse_host(text)
                .map(Self::Host)
                .map_err(|_| not_an_id(text, "a host or a node", "worker-7 or worker-7:8041")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_as_yarn_writes_them() {
        let text = "container_1735000000000_0042_03_000007";
        let container: ContainerId = text.parse().unwrap();
        assert_eq!(container.to_string(), text);
        assert_eq!(container.attempt.to_string(), "appattempt_1735000000000_0042_000003");
        assert_eq!(container.app().to_string().parse(), Ok(container.app()));
        assert!("application_1_2_3".parse::<AppId>().is_err());
    }

    #[test]
    fn an_epoch_is_written_as_stock_writes_it() {
        for (epoch, word) in [(3, "e03"), (117, "e117")] {
            let text = format!("container_{word}_1735000000000_0042_03_000007");
            let container: ContainerId = text.parse().unwrap();
            assert_eq!((container.number, container.to_string()), (epoch << 40 | 7, text));
        }
        for text in ["e_1_2_3_4", "e99999999_1_2_3_4", "e01_1_2_3_1099511627776"] {
            assert!(format!("container_{text}").parse::<ContainerId>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_target_is_a_host_unless_it_has_a_real_port() {
        assert_eq!("N1:0".parse(), Ok(NodeTarget::Host("n1".into())));
        assert_eq!("[::1]".parse(), Ok(NodeTarget::Host("[::1]".into())));
        assert_eq!("[::1]:9".parse(), Ok(NodeId { host: "[::1]".into(), port: 9 }));
        for text in ["", "n1:", "n1:70000", "n 1", "n1:x"] {
            assert!(text.parse::<NodeTarget>().is_err(), "{text}");
        }
    }
}
