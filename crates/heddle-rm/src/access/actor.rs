//! Who is calling. A front door makes an [`Actor`] of a connection, and decides nothing else.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use heddle_core::bounds::{NAME_BYTES, quote};
use heddle_core::model::Drawer;
use heddle_core::{AttemptId, Name};
use heddle_trust::{Identity, Role};

/// A caller: who they are, how that was proved, and where the call came from.
#[derive(Clone, Debug)]
pub struct Actor {
    pub(super) kind: Kind,
    /// The user whom the caller asks to act as. Only some kinds of caller may.
    acts_as: Option<Name>,
}

/// Each way to authenticate is one variant, which `authorize` then has to place in every rule.
#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// This process, doing work of its own.
    Replica,
    /// Holds an administrator's certificate.
    Admin(Identity),
    /// Holds a user's certificate.
    User(Identity),
    /// Holds an agent's or a replica's certificate.
    Host(Identity),
    /// Holds the token of an attempt's AM.
    Master(AttemptId),
    /// Showed a Kerberos ticket, or a delegation token. ACLs apply to its short name.
    Proven { proven: Arc<Proven>, runs_replica: bool, channel: Channel },
    /// Gave a name, which Hadoop's simple authentication believes. ACLs apply to that name.
    Simple { user: Name, runs_replica: bool, channel: Channel },
    /// Reached the gRPC port of a cluster without TLS. The name is only for the audit trail.
    Unchecked { name: Option<Name>, from: Option<IpAddr> },
    /// Was admitted to the NodeManagers' port.
    NodeManager,
    /// Proved nothing.
    Anonymous,
}

/// A user whom Kerberos vouches for.
#[derive(Clone, Debug)]
pub struct Proven {
    /// The short name.
    pub user: Name,
    /// The principal, or the name for which a proxy user acts.
    pub full_name: String,
    /// That proxy user's principal.
    pub proxy: Option<String>,
    pub proof: Proof,
    /// Whether the principal is a replica's own.
    pub is_replica: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Ticket,
    Token,
}

/// Where a name was claimed or proved.
#[derive(Clone, Copy, Debug)]
pub enum Channel {
    HadoopRpc,
    Http { from: IpAddr },
    Console { from: IpAddr },
    Native { from: IpAddr },
}

impl From<Kind> for Actor {
    fn from(kind: Kind) -> Self {
        Self { kind, acts_as: None }
    }
}

impl Actor {
    /// This replica itself, for work that no caller asked for, and for checking credentials.
    pub const REPLICA: Self = Self { kind: Kind::Replica, acts_as: None };
    /// Whoever is admitted to the NodeManagers' port, which simple authentication leaves open.
    pub const NODE_MANAGER: Self = Self { kind: Kind::NodeManager, acts_as: None };
    pub const ANONYMOUS: Self = Self { kind: Kind::Anonymous, acts_as: None };

    /// The holder of a certificate that TLS has verified.
    pub fn certified(identity: Identity) -> Self {
        match identity.role {
            Role::Admin => Kind::Admin(identity),
            Role::User => Kind::User(identity),
            Role::Agent | Role::Replica => Kind::Host(identity),
        }
        .into()
    }

    /// The holder of an AM token that has been verified.
    pub fn master(attempt: AttemptId) -> Self {
        Kind::Master(attempt).into()
    }

    /// A caller whose name is believed. `replica_owner` is the Unix user who runs this replica.
    pub fn simple(user: &str, replica_owner: Option<&str>, channel: Channel) -> Self {
        let runs_replica = replica_owner == Some(user);
        Kind::Simple { user: user.into(), runs_replica, channel }.into()
    }

    /// A caller whom Kerberos vouches for. `replica_user` is the short name of the replicas' principal.
    pub fn proven(proven: Proven, replica_user: Option<&str>, channel: Channel) -> Self {
        let runs_replica = replica_user == Some(&proven.user);
        Kind::Proven { proven: proven.into(), runs_replica, channel }.into()
    }

    pub fn as_proven(&self) -> Option<&Proven> {
        if let Kind::Proven { proven, .. } = &self.kind { Some(proven) } else { None }
    }

    /// A gRPC caller in a cluster without TLS, where anyone may do anything.
    pub fn unchecked(name: Option<&str>, from: Option<IpAddr>) -> Self {
        Kind::Unchecked { name: name.map(Name::from), from }.into()
    }

    /// The same caller, asking to submit or change applications as `user`. An empty name asks nothing.
    pub fn acting_as(self, user: &str) -> Self {
        Self { acts_as: (!user.is_empty()).then(|| user.into()), ..self }
    }

    /// The same caller over HTTP, whose changes the audit trail puts down to the console.
    pub fn through_console(mut self) -> Self {
        if let Kind::Proven { channel, .. } | Kind::Simple { channel, .. } = &mut self.kind
            && let Channel::Http { from } = *channel
        {
            *channel = Channel::Console { from };
        }
        self
    }

    /// The user to whom ACLs apply, and who owns what the caller submits. Empty for a machine.
    pub fn user(&self) -> &str {
        let acts_as = self.acts_as.as_deref();
        match &self.kind {
            Kind::Admin(identity) => acts_as.unwrap_or(&identity.name),
            Kind::Unchecked { .. } => acts_as.unwrap_or_default(),
            Kind::User(identity) => &identity.name,
            Kind::Proven { proven, .. } => &proven.user,
            Kind::Simple { user, .. } => user,
            Kind::Replica
            | Kind::Host(_)
            | Kind::Master(_)
            | Kind::NodeManager
            | Kind::Anonymous => "",
        }
    }

    /// Whether an administrator's certificate is being used in another user's name.
    pub(crate) fn is_standing_in(&self) -> bool {
        matches!(&self.kind, Kind::Admin(identity) if identity.name != self.user())
    }

    /// The caller's name in the audit trail.
    pub(crate) fn audit_name(&self) -> String {
        match &self.kind {
            Kind::Proven { proven, channel, .. } => {
                let proxy = proven.proxy.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
                let proof = if proven.proof == Proof::Ticket { "ticket" } else { "token" };
                format!("{} (by a {proof}{proxy}, {channel})", proven.full_name)
            }
            Kind::Simple { user, channel, .. } => format!("{user} (unverified, {channel})"),
            Kind::Unchecked { name, from } => {
                let from = from.map(|address| format!(", from {address}")).unwrap_or_default();
                format!("{} (unverified{from})", name.as_deref().unwrap_or("someone"))
            }
            Kind::Replica
            | Kind::Admin(_)
            | Kind::User(_)
            | Kind::Host(_)
            | Kind::Master(_)
            | Kind::NodeManager
            | Kind::Anonymous => self.to_string(),
        }
    }

    /// The caller as the holder of application ids, whomever they act as.
    pub(crate) fn drawer(&self) -> Drawer {
        let (proof, name) = self.identity();
        // A gateway may draw an id for itself, and submit under it for a user.
        let name =
            self.as_proven().map_or(name, |it| it.proxy.as_ref().unwrap_or(&it.full_name).clone());
        let is_proven = matches!(self.kind, Kind::Admin(_) | Kind::User(_) | Kind::Proven { .. });
        Drawer {
            name: format!("{proof} {}", &name[..name.floor_char_boundary(NAME_BYTES)]).into(),
            is_proven,
        }
    }

    /// The space in which the caller's request ids for `command` are unique. It holds no address,
    /// since a retry may come from another.
    pub(crate) fn request_scope(&self, command: &str) -> String {
        let (proof, name) = self.identity();
        // The length keeps a name from running into the user that follows it.
        format!("{command} {proof} {}:{name} {}", name.len(), self.user())
    }

    /// The kind of the caller's proof, and the name that goes with it.
    fn identity(&self) -> (&'static str, String) {
        match &self.kind {
            Kind::Replica => ("replica", String::new()),
            Kind::Admin(it) | Kind::User(it) | Kind::Host(it) => (it.role.word(), it.name.clone()),
            Kind::Master(attempt) => ("am", attempt.to_string()),
            Kind::Proven { proven, .. } => ("kerberos", proven.user.to_string()),
            Kind::Simple { user, .. } => ("simple", user.to_string()),
            Kind::Unchecked { name, .. } => ("unchecked", name.as_deref().unwrap_or("").into()),
            Kind::NodeManager => ("nodemanager", String::new()),
            Kind::Anonymous => ("anonymous", String::new()),
        }
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HadoopRpc => f.write_str("through Hadoop's RPC"),
            Self::Http { from } => write!(f, "through REST from {from}"),
            Self::Console { from } => write!(f, "through the console from {from}"),
            Self::Native { from } => write!(f, "through gRPC from {from}"),
        }
    }
}

/// The subject of a sentence that refuses the caller.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Replica => f.write_str("this replica"),
            Kind::Admin(it) | Kind::User(it) | Kind::Host(it) => it.fmt(f),
            Kind::Master(attempt) => write!(f, "the AM of {attempt}"),
            Kind::Proven { proven, .. } => write!(f, "user {}", quote(&proven.user)),
            Kind::Simple { user, .. } => write!(f, "user {}", quote(user)),
            Kind::NodeManager => f.write_str("a NodeManager"),
            Kind::Unchecked { .. } | Kind::Anonymous => f.write_str("an unknown caller"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(role: Role, name: &str) -> Actor {
        Actor::certified(Identity::new(role, name).unwrap())
    }

    #[test]
    fn only_administrators_and_unchecked_callers_act_as_others() {
        assert_eq!(holder(Role::Admin, "root").acting_as("bob").user(), "bob");
        assert_eq!(holder(Role::Admin, "root").acting_as("").user(), "root");
        assert_eq!(Actor::unchecked(Some("ann"), None).acting_as("bob").user(), "bob");
        assert_eq!(holder(Role::User, "ann").acting_as("bob").user(), "ann");
        assert_eq!(Actor::simple("ann", None, Channel::HadoopRpc).acting_as("bob").user(), "ann");
        assert_eq!(holder(Role::Agent, "any").acting_as("bob").user(), "");
    }

    #[test]
    fn a_request_scope_tells_callers_and_commands_apart_but_not_addresses() {
        let from = |last| Actor::unchecked(Some("ann"), Some([127, 0, 0, last].into()));
        assert_eq!(from(1).request_scope("Move"), from(2).request_scope("Move"));
        let scopes = [
            from(1).request_scope("Move"),
            from(1).request_scope("SetPriority"),
            from(1).acting_as("bob").request_scope("Move"),
            Actor::unchecked(Some("ann bob"), None).request_scope("Move"),
            holder(Role::User, "ann").request_scope("Move"),
            holder(Role::Admin, "ann").request_scope("Move"),
        ];
        assert_eq!(std::collections::BTreeSet::from_iter(&scopes).len(), scopes.len());
    }
}
