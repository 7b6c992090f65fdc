//! What a certificate says of its holder.

use std::fmt;

use crate::TrustError;

const SCHEME: &str = "heddle:";
const NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Replica,
    Admin,
    User,
    Agent,
}

impl Role {
    const ALL: [Self; 4] = [Self::Replica, Self::Admin, Self::User, Self::Agent];

    pub fn word(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Admin => "admin",
            Self::User => "user",
            Self::Agent => "agent",
        }
    }

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.word() == word)
    }

    /// The name that every server in this role has, and that its callers check in place of a host
    /// name. A replica can therefore move, and an agent still cannot pose as one.
    pub(crate) fn server_name(self) -> Option<&'static str> {
        match self {
            Self::Replica => Some("replica.heddle.invalid"),
            Self::Agent => Some("agent.heddle.invalid"),
            Self::Admin | Self::User => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    pub name: String,
}

impl Identity {
    /// The name of an agent that may register under any host name.
    pub const ANY_HOST: &str = "any";

    pub fn new(role: Role, name: &str) -> Result<Self, TrustError> {
        let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-@".contains(&it));
        match is_plain && (1..=NAME_BYTES).contains(&name.len()) {
            true => Ok(Self { role, name: name.into() }),
            false => Err(TrustError::Name(name.into())),
        }
    }

    pub(crate) fn from_uri(uri: &str) -> Option<Self> {
        let (word, name) = uri.strip_prefix(SCHEME)?.split_once(':')?;
        Self::new(Role::named(word)?, name).ok()
    }

    /// The holder as revocations name it, such as `user ann`. A host's name has no case.
    pub fn holder(&self) -> String {
        match self.role {
            Role::Agent => self.to_string().to_ascii_lowercase(),
            Role::Replica | Role::Admin | Role::User => self.to_string(),
        }
    }

    pub(crate) fn uri(&self) -> String {
        format!("{SCHEME}{}:{}", self.role.word(), self.name)
    }

    /// The name of the holder's file in the cluster's TLS folder.
    pub fn file_name(&self) -> String {
        format!("{}-{}.pem", self.role.word(), self.name)
    }

    pub fn may_run_node_on(&self, host: &str) -> bool {
        self.role == Role::Agent
            && (self.name == Self::ANY_HOST || self.name.eq_ignore_ascii_case(host))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role.word(), self.name)
    }
}
