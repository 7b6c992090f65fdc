//! Where each replica listens: at stock's five addresses, and at three of Heddle's own.

use std::collections::BTreeMap;
use std::fmt;

use super::keys::{Keys, manager};
use super::security::is_https;
use crate::check::values::Invalid;
use crate::cluster::split_address;

pub(super) const HOSTNAME: &str = "yarn.resourcemanager.hostname";
pub(super) const ANY_HOST: &str = "0.0.0.0";

/// One replica's YARN addresses, each as `host:port`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct YarnAddresses {
    pub client: String,
    pub scheduler: String,
    pub tracker: String,
    pub admin: String,
    pub web: String,
    /// Where browsers get AMs' pages. Port 0 is any that is free.
    pub am_pages: String,
}

#[derive(Default)]
pub(super) struct Listeners {
    pub yarn: YarnAddresses,
    pub grpc: String,
    pub peer: String,
}

#[derive(Clone)]
pub(super) struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// Parses an address. Like Hadoop, this also accepts a URL, or a host without a port.
    pub(super) fn parse(text: &str, default_port: u16) -> Result<Self, Invalid> {
        let bare = text.split_once("://").map_or(text, |(_, rest)| rest.trim_end_matches('/'));
        let has_port = bare.contains(':') && !bare.ends_with(']');
        let whole = if has_port { bare.into() } else { format!("{bare}:{default_port}") };
        match (whole.rsplit_once(':'), split_address(&whole)) {
            (Some((host, _)), Some((_, port))) => Ok(Self { host: host.into(), port }),
            _ => Err(Invalid::new("is not an address", "write host:port, as in rm1.example:8032")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(super) fn host(text: &str) -> Result<String, Invalid> {
    let invalid = || Invalid::new("is not a host", "write a name or an IP address, with no port");
    split_address(&format!("{text}:1")).map(|_| text.into()).ok_or_else(invalid)
}

/// A scheme, a host and perhaps a port, as a browser spells them. The host may start with `*.`.
pub(super) fn origin(text: &str) -> Result<String, Invalid> {
    let text = text.trim_end_matches('/').to_ascii_lowercase();
    let usual = text.split_once("://").and_then(|(scheme, place)| {
        let (_, usual) = [("http", 80), ("https", 443)].into_iter().find(|it| it.0 == scheme)?;
        let named = place.strip_prefix("*.").unwrap_or(place);
        Address::parse(named, usual).ok().filter(|_| !named.contains('/')).map(|_| usual)
    });
    let fix = "write a scheme and a host with no path, as in https://*.pages.example";
    let usual = usual.ok_or_else(|| Invalid::new("is not an origin", fix))?;
    Ok(text.strip_suffix(&format!(":{usual}")).unwrap_or(&text).into())
}

/// Reads one replica after another, and sees that no address serves two purposes.
pub(super) struct AddressBook<'a> {
    keys: &'a Keys<'a>,
    /// Whether stock's keys end in the replica's id.
    is_ha: bool,
    /// The key that has each address.
    taken: BTreeMap<(String, u16), String>,
    /// The key that has each port of the present replica, whose hosts are all one machine.
    own_ports: BTreeMap<u16, String>,
}

impl<'a> AddressBook<'a> {
    pub(super) fn new(keys: &'a Keys<'a>, is_ha: bool) -> Self {
        Self { keys, is_ha, taken: BTreeMap::new(), own_ports: BTreeMap::new() }
    }

    /// Stock's addresses come first, so that a collision is blamed on one of Heddle's. An address
    /// is empty after an error.
    pub(super) fn read(&mut self, ids: &[String]) -> Vec<Listeners> {
        let stock: Vec<_> = ids.iter().map(|id| self.stock_addresses(id)).collect();
        let listeners = ids.iter().zip(stock).map(|(id, (mut yarn, admin, own_ports))| {
            self.own_ports = own_ports;
            let mut own = |name, offset| show(self.own(id, name, admin.as_ref()?, offset));
            let [grpc, peer] = [own("grpc", 1), own("peer", 2)].map(Option::unwrap_or_default);
            yarn.am_pages = show(self.am_pages(id, &yarn.web)).unwrap_or_default();
            Listeners { yarn, grpc, peer }
        });
        listeners.collect()
    }

    fn stock_addresses(
        &mut self,
        id: &str,
    ) -> (YarnAddresses, Option<Address>, BTreeMap<u16, String>) {
        let services = [
            ("address", 8032),
            ("scheduler.address", 8030),
            ("resource-tracker.address", 8031),
            ("admin.address", 8033),
            if is_https(self.keys) {
                ("webapp.https.address", 8090)
            } else {
                ("webapp.address", 8088)
            },
        ];
        let found = services.map(|(name, port)| self.stock(id, name, port));
        let admin_address = found[3].clone();
        let [client, scheduler, tracker, admin, web] = found.map(|a| show(a).unwrap_or_default());
        let yarn = YarnAddresses { client, scheduler, tracker, admin, web, ..Default::default() };
        (yarn, admin_address, std::mem::take(&mut self.own_ports))
    }

    fn stock(&mut self, id: &str, name: &str, port: u16) -> Option<Address> {
        let suffix = if self.is_ha { format!(".{id}") } else { String::new() };
        let (key, host_key) = (manager(name) + &suffix, format!("{HOSTNAME}{suffix}"));
        let address = if self.keys.is_set(&key) {
            self.keys.get(&key, |text| Address::parse(text, port))?
        } else if self.keys.is_set(&host_key) {
            Address { host: self.keys.get(&host_key, host)?, port }
        } else if self.is_ha {
            let fix = format!("set it, or each of the five addresses that end in .{id}");
            self.keys.reader.error(&host_key, format!("replica {id} has no host"), fix);
            return None;
        } else {
            Address { host: ANY_HOST.into(), port }
        };
        self.claim(key, address)
    }

    /// The key without an id serves every replica, so its value may be `:port` alone.
    fn own(&mut self, id: &str, name: &str, admin: &Address, offset: u16) -> Option<Address> {
        let shared_key = format!("heddle.{name}.address");
        let own_key = format!("{shared_key}.{id}");
        let default_port = admin.port.wrapping_add(offset);
        let address = match [&own_key, &shared_key].into_iter().find(|key| self.keys.is_set(key)) {
            Some(key) => self.keys.get(key, |text| {
                let is_port = text.bytes().all(|byte| byte == b':' || byte.is_ascii_digit());
                let on_own_host = format!("{}:{}", admin.host, text.trim_start_matches(':'));
                Address::parse(if is_port { &on_own_host } else { text }, default_port)
            })?,
            None if default_port < admin.port => {
                let problem = format!("has no default, as no port follows {}", admin.port);
                self.keys.reader.error(&own_key, problem, "set it");
                return None;
            }
            None => Address { host: admin.host.clone(), port: default_port },
        };
        self.claim(if self.is_ha { own_key } else { shared_key }, address)
    }

    /// A site that has run stock may use any port near the web port, so the system chooses one.
    fn am_pages(&mut self, id: &str, web: &str) -> Option<Address> {
        let (web, key) = (Address::parse(web, 0).ok()?, "heddle.am-pages.address");
        match self.keys.is_set(key) || self.keys.is_set(&format!("{key}.{id}")) {
            true => self.own(id, "am-pages", &web, 1),
            false => Some(Address { port: 0, ..web }),
        }
    }

    fn claim(&mut self, key: String, address: Address) -> Option<Address> {
        let place = split_address(&address.to_string())?;
        if let Some(other) = self.taken.get(&place).or(self.own_ports.get(&address.port)) {
            let problem = format!("{address} is taken by {other}");
            self.keys.reader.error(&key, problem, "set it to a port of its own");
            return None;
        }
        self.taken.insert(place, key.clone());
        self.own_ports.insert(address.port, key);
        Some(address)
    }
}

fn show(address: Option<Address>) -> Option<String> {
    address.as_ref().map(Address::to_string)
}
