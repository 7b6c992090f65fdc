//! What each kind of caller may do. `docs/security.md` has these rules as a table, and a test holds
//! every front door to that table.

use std::fmt;

use heddle_core::{AppId, AttemptId, NodeId};

use super::actor::{Actor, Kind, Proof};

/// Something that a caller asks of the service.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Read the figures of `/metrics`.
    ReadMetrics,
    /// Read labels, nodes, queues and the cluster's figures.
    ReadCluster,
    ReadConfiguration,
    /// Look up a user's groups.
    ReadGroups,
    /// Change labels, nodes or queues; refresh from the files; move the lead; read the audit trail.
    Administer,
    /// Take backups, hand back, change the replicas, or set any key by hand. Each can lead to every secret.
    Operate,
    /// Get, renew or cancel a delegation token.
    ManageTokens,

    Submit,
    ListApps,
    /// Find an application in a listing.
    ListApp(AppId),
    /// Read the part of an application that a listing shows to everyone.
    ReadAppSummary(AppId),
    /// Read an application's diagnostics, usage, attempts and containers.
    ReadAppDetails(AppId),
    /// Learn where an application's containers have their logs, and read those.
    ReadLogs(AppId),
    /// Kill or move an application, or change its priority or lifetime.
    ChangeApp(AppId),
    /// Collect the token with which an application's unmanaged AM calls.
    TakeMasterToken(AppId),
    /// Register, allocate and finish.
    RunAttempt(AttemptId),

    /// Register an agent's node, and send its heartbeats.
    RunNode(&'a NodeId),
    /// Register a NodeManager, send its heartbeats, and hold the keys that NodeManagers hold.
    RunNodeManager,
    /// Read the keys and proxy rules with which a front door authenticates callers.
    Authenticate,
    /// Read the events that wait for the timeline service, and record what became of them.
    Publish,
    /// Read applications' tokens, and record what became of them.
    KeepTokens,
    /// Commit the records of a stock ResourceManager's store.
    Import,
}

/// What a rule says of one caller and one action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Allowed,
    Denied,
    /// Allowed if `yarn.admin.acl` admits the user, whether or not other ACLs are on.
    IfInAdminAcl,
    /// The same, but `*` admits nobody. Stock's default must not open what stock does not have.
    IfNamedInAdminAcl,
    IfOwner(AppId),
    /// Allowed for the owner. While ACLs are on, the leader holds anyone else to them.
    IfOwnerOrAclsOn(AppId),
    /// Allowed if ACLs are off, or let the user view the application.
    IfViewer(AppId),
    /// Allowed, unless the site filters listings by user and the user may not view the application.
    IfListed(AppId),
    /// Allowed until the attempt ends, since its token must not outlast it.
    IfAttemptRuns(AttemptId),
}

/// The one rule book. It has no wildcard arm, so a new action or a new kind of caller does not
/// compile until every pair has been decided.
pub(super) fn authorize(actor: &Actor, action: Action<'_>) -> Verdict {
    use Kind::{
        Admin, Anonymous, Host, Master, NodeManager, Proven, Replica, Simple, Unchecked, User,
    };
    use Verdict::{
        Allowed, Denied, IfAttemptRuns, IfInAdminAcl, IfListed, IfNamedInAdminAcl, IfOwner,
        IfOwnerOrAclsOn, IfViewer,
    };
    let only_if = |holds| if holds { Allowed } else { Denied };
    let while_attempt_of =
        |app, own: AttemptId| if own.app == app { IfAttemptRuns(own) } else { Denied };
    let kind = &actor.kind;
    match action {
        Action::ReadMetrics => match kind {
            Replica | Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => {
                Allowed
            }
            Host(_) | Master(_) | NodeManager | Anonymous => Allowed,
        },
        Action::ReadCluster => match kind {
            Replica | Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => {
                Allowed
            }
            Host(_) | NodeManager => Allowed,
            Master(own) => IfAttemptRuns(*own),
            Anonymous => Denied,
        },
        Action::ReadConfiguration | Action::ReadGroups | Action::Submit | Action::ListApps => {
            match kind {
                Replica | Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => {
                    Allowed
                }
                Host(_) | Master(_) | NodeManager | Anonymous => Denied,
            }
        }
        Action::Administer => match kind {
            Replica | Unchecked { .. } | Admin(_) | Simple { runs_replica: true, .. } => Allowed,
            Proven { runs_replica: true, .. } => Allowed,
            Simple { runs_replica: false, .. } | Proven { runs_replica: false, .. } => IfInAdminAcl,
            User(_) | Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::Operate => match kind {
            Replica | Unchecked { .. } | Admin(_) | Simple { runs_replica: true, .. } => Allowed,
            Proven { runs_replica: true, .. } => Allowed,
            Simple { runs_replica: false, .. } => IfInAdminAcl,
            Proven { runs_replica: false, .. } => IfNamedInAdminAcl,
            User(_) | Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        // A token that could get or renew another would never end.
        Action::ManageTokens => match kind {
            Replica => Allowed,
            Proven { proven, .. } => only_if(proven.proof == Proof::Ticket),
            Unchecked { .. } | Admin(_) | User(_) | Simple { .. } => Denied,
            Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::ListApp(app) => match kind {
            Replica | Unchecked { .. } | Admin(_) => Allowed,
            User(_) | Simple { .. } | Proven { .. } => IfListed(app),
            Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::ReadAppSummary(app) => match kind {
            Replica | Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => {
                Allowed
            }
            // An agent's log server asks who owns an application.
            Host(_) => Allowed,
            // The log server also tries a reader's token here, and admits it if this succeeds.
            Master(own) => while_attempt_of(app, *own),
            NodeManager | Anonymous => Denied,
        },
        Action::ReadAppDetails(app) => match kind {
            Replica | Unchecked { .. } | Admin(_) => Allowed,
            User(_) | Simple { .. } | Proven { .. } => IfViewer(app),
            Master(own) => while_attempt_of(app, *own),
            Host(_) | NodeManager | Anonymous => Denied,
        },
        // An agent's log server holds callers of its own to the same rule.
        Action::ReadLogs(app) => match kind {
            Replica | Unchecked { .. } | Admin(_) => Allowed,
            User(_) => IfOwner(app),
            Simple { .. } | Proven { .. } => IfViewer(app),
            Master(own) => while_attempt_of(app, *own),
            Host(_) | NodeManager | Anonymous => Denied,
        },
        // The leader then checks the user against the ACLs, in the step that admits the change.
        Action::ChangeApp(app) => match kind {
            Replica | Unchecked { .. } | Admin(_) | Simple { .. } | Proven { .. } => Allowed,
            // With ACLs off stock lets anyone change anything, which a certificate does not.
            User(_) => IfOwnerOrAclsOn(app),
            Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::TakeMasterToken(app) => match kind {
            Simple { .. } | Proven { .. } => IfOwner(app),
            Replica | Unchecked { .. } | Admin(_) | User(_) => Denied,
            Host(_) | Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::RunAttempt(attempt) => match kind {
            Replica | Unchecked { .. } | Admin(_) => Allowed,
            User(_) => IfOwner(attempt.app),
            Master(own) => only_if(*own == attempt),
            Simple { .. } | Proven { .. } | Host(_) | NodeManager | Anonymous => Denied,
        },
        Action::RunNode(node) => match kind {
            Unchecked { .. } => Allowed,
            Host(identity) => only_if(identity.may_run_node_on(&node.host)),
            Replica | Admin(_) | User(_) | Simple { .. } | Proven { .. } => Denied,
            Master(_) | NodeManager | Anonymous => Denied,
        },
        Action::RunNodeManager => match kind {
            NodeManager => Allowed,
            Replica | Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => {
                Denied
            }
            Host(_) | Master(_) | Anonymous => Denied,
        },
        Action::Authenticate | Action::Publish | Action::KeepTokens | Action::Import => {
            match kind {
                Replica => Allowed,
                Unchecked { .. } | Admin(_) | User(_) | Simple { .. } | Proven { .. } => Denied,
                Host(_) | Master(_) | NodeManager | Anonymous => Denied,
            }
        }
    }
}

/// The words that follow "may not".
impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadMetrics => f.write_str("read metrics"),
            Self::ReadCluster => f.write_str("read labels, nodes and queues"),
            Self::ReadConfiguration => f.write_str("read the configuration"),
            Self::ReadGroups => f.write_str("look up groups"),
            Self::Administer => f.write_str("administer the cluster"),
            Self::Operate => f.write_str("administer backups, replicas or keys"),
            Self::ManageTokens => f.write_str(
                "get, renew or cancel a token, which works only with kerberos authentication",
            ),
            Self::KeepTokens => f.write_str("read applications' tokens"),
            Self::Import => f.write_str("import a store"),
            Self::Submit => f.write_str("submit applications"),
            Self::ListApps => f.write_str("list applications"),
            Self::ListApp(app) => write!(f, "list {app}"),
            Self::ReadAppSummary(app) => write!(f, "see {app}"),
            Self::ReadAppDetails(app) => write!(f, "view {app}"),
            Self::ReadLogs(app) => write!(f, "read the logs of {app}"),
            Self::ChangeApp(app) => write!(f, "change {app}"),
            Self::TakeMasterToken(app) => write!(f, "take the AM token of {app}"),
            Self::RunAttempt(attempt) => write!(f, "act for {attempt}"),
            Self::RunNode(node) => write!(f, "act for node {node}"),
            Self::RunNodeManager => f.write_str("act for a NodeManager"),
            Self::Authenticate => f.write_str("read the cluster's keys"),
            Self::Publish => f.write_str("publish to the timeline service"),
        }
    }
}
