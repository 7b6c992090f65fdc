//! Each operation, as each kind of caller, through each front door, with ACLs on and off.
//!
//! The expectations are the table in `docs/security.md`, so the manual cannot drift from the code.

mod grpc;
mod http;
mod ipc;
mod table;

use heddle_client::proto::configure_request::Change;
use heddle_client::proto::{ConfigureRequest, SettingsChange, SubmitRequest};
use heddle_client::{Client, Credentials};
use heddle_harness::{Cluster, PATIENCE, Process, Setup};

use self::table::{CHIEF, Caller, OPERATOR, Table};
use crate::support::{Http, OWNER, Site, unmanaged};

/// The host of the node that callers try to run.
const HOST: &str = "n1";
/// The application's owner, someone whom no ACL names, and one from each ACL.
const PEOPLE: [&str; 4] = [OWNER, "bob", OPERATOR, CHIEF];

/// What one caller calls about: a new unmanaged application of [`OWNER`]'s.
struct Target {
    app: String,
    /// An id under which nothing has been submitted, for a caller who cannot draw one.
    unused: String,
    serial: u64,
    /// The format level in force.
    level: u32,
}

impl Target {
    async fn new(owner: &Client) -> Self {
        let issue =
            async || owner.new_application(Default::default()).await.unwrap().application_id;
        let (unused, app) = (issue().await, issue().await);
        let (application_id, user) = (app.clone(), OWNER.into());
        owner.submit(SubmitRequest { application_id, user, ..Default::default() }).await.unwrap();
        let level = owner.get_status(Default::default()).await.unwrap().level;
        Self { serial: app.rsplit('_').next().unwrap().parse().unwrap(), app, unused, level }
    }

    fn attempt(&self) -> String {
        self.app.replace("application", "appattempt") + "_000001"
    }

    fn fresh_label(&self) -> String {
        format!("L{}", self.serial)
    }
}

/// One replica and one agent, which serves logs.
struct Native {
    cluster: Cluster,
    admin: Client,
    agent_address: String,
    _agent: Process,
}

impl Native {
    async fn start(tls: bool) -> Self {
        let queues = [
            ("root.queues", "default"),
            ("root.default.capacity", "100"),
            ("root.acl_administer_queue", OPERATOR),
            ("maximum-am-resource-percent", "1"),
        ];
        let queues = queues.map(|(key, value)| (key.into(), value.into())).into();
        let initial = format!("[initial.settings]\n\"yarn.admin.acl\" = \"{CHIEF}\"");
        let setup = Setup { replicas: 1, tls, queues, initial, ..Setup::default() };
        let binary = env!("CARGO_BIN_EXE_heddle");
        let cluster = Cluster::start(binary, env!("CARGO_TARGET_TMPDIR"), &setup).await;
        let holders = PEOPLE.map(|name| ["user", name]).into_iter();
        for holder in holders.chain([["agent", HOST], ["agent", "n2"]]).filter(|_| tls) {
            let issued = cluster.heddle().args(["certs", "issue"]).args(holder).output().unwrap();
            assert!(issued.status.success(), "{issued:?}");
        }

        let agent_address = cluster.ports.address(30);
        let mut command = cluster.heddle();
        command.args(["agent", "--host", "w", "--listen", &agent_address, "--dir"]);
        let mut agent =
            Process::spawn(command.arg(cluster.dir().join("w")), &cluster.dir().join("w.log"));
        agent.says("registered as").await;
        let admin = cluster.client_as("admin-root").with_patience(PATIENCE);
        Self { cluster, admin, agent_address, _agent: agent }
    }

    async fn set_acls(&self, are_on: bool) {
        let set = [("yarn.acl.enable".into(), are_on.to_string())].into();
        let change = Some(Change::Settings(SettingsChange { set, unset: Vec::new() }));
        let changed = self.admin.configure(ConfigureRequest { change, ..Default::default() }).await;
        assert_eq!(changed.unwrap().errors, []);
    }

    fn http(&self) -> Http {
        Http { address: self.cluster.replicas[0].http.clone(), ..Http::default() }
    }

    async fn try_grpc(&self, table: &mut Table, caller: Caller, client: Client, target: &Target) {
        let client = client.with_patience(PATIENCE);
        grpc::try_everything(table, caller, &client, target, &self.agent_address).await;
    }
}

async fn with_certificates(table: &mut Table) {
    let native = Native::start(true).await;
    let (cluster, target) = (&native.cluster, async || Target::new(&native.admin).await);
    let replica = cluster.credentials("replica-rm1").unwrap();
    let stranger = Credentials::anonymous(replica.authority());
    let stranger = Client::with_credentials([&cluster.replicas[0].grpc], Some(&stranger)).unwrap();

    for acls_are_on in [true, false] {
        native.set_acls(acls_are_on).await;
        let caller = |column, name, is_own| Caller { column, name, is_own, acls_are_on };
        let users = PEOPLE.map(|name| ("user", caller(Some("User"), name, name == OWNER)));
        let agents = [HOST, "n2"].map(|host| ("agent", caller(Some("Agent"), host, host == HOST)));
        let admin = ("admin", caller(Some("Administrator"), "root", false));
        for (role, caller) in users.into_iter().chain(agents).chain([admin]) {
            let holder = format!("{role}-{}", caller.name);
            native.try_grpc(table, caller, cluster.client_as(&holder), &target().await).await;

            // HTTP takes only people's certificates.
            let caller = Caller { column: caller.column.filter(|_| role != "agent"), ..caller };
            let identity = Some(cluster.dir().join(format!("tls/{holder}.pem")));
            let https = Http { identity, ..native.http() };
            http::try_everything(table, caller, &https, &target().await).await;
        }

        for is_own in [true, false] {
            let (own, other) = (target().await, target().await);
            let backup = heddle_rm::Backup::decode(&native.admin.save_backup().await.unwrap());
            let state = backup.unwrap().state();
            let secret = state.token_secret(own.app.parse().unwrap()).unwrap();
            let token = replica.sign(&own.attempt(), secret).unwrap();
            let (target, http) = (if is_own { own } else { other }, native.http());
            let http = Http { token: Some(token.clone()), user: Some(OWNER.into()), ..http };
            http::try_everything(table, caller(None, "am", is_own), &http, &target).await;
            let master = stranger.clone().with_token(&token).unwrap();
            native.try_grpc(table, caller(Some("AM"), "am", is_own), master, &target).await;
        }
        native.try_grpc(table, caller(None, OWNER, true), stranger.clone(), &target().await).await;
    }
}

async fn without_tls(table: &mut Table) {
    let native = Native::start(false).await;
    let target = async || Target::new(&native.admin).await;
    for acls_are_on in [true, false] {
        native.set_acls(acls_are_on).await;
        for name in PEOPLE {
            let caller =
                |column| Caller { column: Some(column), name, is_own: name == OWNER, acls_are_on };
            let client = native.cluster.client();
            native.try_grpc(table, caller("gRPC without TLS"), client, &target().await).await;
            let http = Http { user: Some(name.into()), ..native.http() };
            http::try_everything(table, caller("Claimed name"), &http, &target().await).await;
        }
    }
}

async fn with_node_managers(table: &mut Table) {
    let site = Site::prepare(&format!("yarn.acl.enable=true\nyarn.admin.acl={CHIEF}"));
    site.write_queues(&format!("root.acl_administer_queue={OPERATOR}"));
    let site = site.launch().await;
    for acls_are_on in [true, false] {
        if !acls_are_on {
            assert!(site.heddle(&["config", "set", "yarn.acl.enable=false"]).status.success());
        }
        // The administrator comes last, and has the files turn ACLs on again.
        for name in PEOPLE {
            let caller =
                Caller { column: Some("Claimed name"), name, is_own: name == OWNER, acls_are_on };
            ipc::try_everything(table, caller, &site, site.submit(unmanaged()).await.unwrap())
                .await;
        }
    }
}

#[tokio::test]
async fn every_door_keeps_to_the_table_in_the_manual() {
    let mut table = Table::read();
    with_certificates(&mut table).await;
    without_tls(&mut table).await;
    with_node_managers(&mut table).await;
    table.conclude();
}
