//! A short history with every kind of command in it.

use std::sync::Arc;

use heddle_core::command::{
    Allocation, Command, Entry, Founding, Outcome, Overdue, Proposal, RequestId,
};
use heddle_core::config::{Acl, Caller, Config, Source};
use heddle_core::format::{Needs, Since};
use heddle_core::model::{
    AskKey, Exit, FinalStatus, NodeSpec, Place, Policy, Revocation, TokenSecret,
};
use heddle_core::request::{AskRequest, Request, Submission};
use heddle_core::timeline::{
    CollectorContact, ContainerScope, Loss, Publishing, Settled, TimelineCommand, TimelineSettings,
    TimelineVersion,
};
use heddle_core::yarn::{
    AttributeEdit, AttributeVerb, HostLists, LogNews, NodeManagerHeartbeat, NodeManagerSpec,
    Origin, Profile, YarnSpec,
};
use heddle_core::yarn::{Delegation, DelegationCommand, HeldTokensCommand, Secret, TokenTerms};
use heddle_core::{AppId, Label, NamedResources, NodeId, Planner, Rule, State};

const SETTINGS: &str = "heddle.workers=nodemanagers
    yarn.node-labels.enabled=true
    yarn.node-labels.configuration-type=distributed
    yarn.resource-types=yarn.io/gpu
    yarn.acl.enable=true
    yarn.cluster.max-application-priority=9
    yarn.resourcemanager.scheduler.monitor.enable=true
    yarn.resourcemanager.am-scheduling.node-blacklisting-enabled=true";
const QUEUES: &str =
    "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator
    maximum-am-resource-percent=1
    queue-mappings=u:bo:users.%user,g:ops:a
    root.queues=a,b,users
    root.a.capacity=40
    root.a.user-limit-factor=9
    root.a.ordering-policy=fair
    root.a.acl_application_max_priority=[user=ann max_priority=9 default_priority=1]
    root.b.capacity=50
    root.b.accessible-node-labels=x
    root.b.maximum-application-lifetime=99999
    root.users.capacity=10
    root.users.auto-queue-creation-v2.enabled=true";

pub(super) fn record(level: u8) -> Vec<Entry> {
    let mut it = Recorder { level, ..Recorder::default() };
    let founding = Founding { config: config(), labels: vec![], mappings: vec![], rules: vec![] };
    it.write(Command::Found(founding.into()));
    for roll in it.state.keys_due(it.now_ms, || [7; 24]) {
        it.write(Command::Yarn(roll));
    }
    let (summary, author) = ("again".into(), Since::if_at(level, "ann".into()));
    it.write(Command::Configure { config: Arc::new(config()), summary, author });
    let mut policy = Policy::default();
    policy.diagnostics.container_preempted = "Preempted".into();
    if let Some(proposal) = it.state.policy_due(&policy) {
        it.write(proposal);
    }
    labels(&mut it);
    nodes(&mut it);
    let publishing = Some(Publishing { containers: ContainerScope::All, most_bytes: 32 * 1024 });
    let settings = TimelineSettings { has_collectors: true, publishing: [publishing; 2] };
    let publish = Command::Timeline(TimelineCommand::Configure(settings));
    if let Ok(proposal) = it.state.within_level(publish.into()) {
        it.write(proposal);
    }
    applications(&mut it);
    let holder = it.state.live_apps().next().unwrap().attempt.id();
    let settled = Settled { app: holder.app, through: 40, lost: Some((Loss::Refused, 1)) };
    let revocation = Revocation { holder: "replica rm1".into(), up_to_ms: 9, is_replica: true };
    let secret = |text: &'static str| Secret(text.into());
    let contact = CollectorContact { address: parse("n:3"), token: Some(secret("collector")) };
    let terms = TokenTerms { renewal_ms: 100_000, lifetime_ms: 700_000, key_roll_ms: 100_000 };
    let issue = || {
        let delegation =
            Delegation { owner: "ann".into(), renewer: "yarn".into(), real_user: "hue@R".into() };
        let spare_secret = secret("key");
        Command::Delegation(DelegationCommand::Issue { delegation, terms, spare_secret })
    };
    let fetched = Some(secret("fetched"));
    let later = [
        issue(),
        issue(),
        Command::Delegation(DelegationCommand::Renew { number: 1, terms }),
        Command::Delegation(DelegationCommand::Cancel { number: 2 }),
        Command::HeldTokens(HeldTokensCommand::Confirm { app: holder.app, fetched }),
        Command::ShiftTime { by_ms: -500 },
        Command::RollTokenSecret(TokenSecret([5; 24])),
        Command::Revoke(revocation),
        Command::Timeline(TimelineCommand::SetCollectors(vec![(holder, contact)])),
        Command::Timeline(TimelineCommand::Settle(TimelineVersion::One, vec![settled])),
    ];
    for command in later {
        if let Ok(proposal) = it.state.within_level(command.into()) {
            it.write(proposal);
        }
    }
    it.log
}

fn labels(it: &mut Recorder) {
    let label = |name: &str, exclusive| Label { name: name.parse().unwrap(), exclusive };
    it.request(Request::AddLabels(vec![label("x", false), label("y", true), label("z", true)]));
    it.request(Request::RemoveLabels(vec![parse("z")]));
    it.request(Request::MapNodes(vec![(parse("h"), Some(parse("x"))), (parse("h:1"), None)]));
    for name in ["kept", "dropped"] {
        let attributes = [("market".into(), "spot".into())].into();
        let rule =
            Rule { name: name.into(), host_pattern: "s*".into(), attributes, label: parse("y") };
        it.request(Request::PutRule(rule));
    }
    it.request(Request::RemoveRule("dropped".into()));
}

fn nodes(it: &mut Recorder) {
    let spec = |id: &str| NodeSpec {
        id: parse(id),
        boot_id: 5,
        capacity: NamedResources {
            named: [("yarn.io/gpu".into(), 2)].into(),
            ..NamedResources::new(4096, 9)
        },
        rack: "/r".into(),
        attributes: [("market".into(), "spot".into())].into(),
        reported_label: Default::default(),
        health_report: String::new(),
    };
    let include = [parse("n"), parse("s1"), parse("s2"), parse("s3:1")].into();
    let lists =
        HostLists { include, exclude: [(parse("gone"), Some(9))].into(), ..HostLists::default() };
    it.request(Request::ForgetGroups);
    it.request(Request::SetHostLists { lists, first: true });
    let profile = Profile { version: "3.4.2".into(), physical_mb: 9000, physical_cores: 4 };
    for id in ["n:1", "s1:1", "s2:1", "s3:1"] {
        let (node, host) = (spec(id), parse::<NodeId>(id).host.to_uppercase().into());
        let spec = NodeManagerSpec {
            survivors: Since::default(),
            node,
            host,
            http_port: 2,
            address: Default::default(),
            running: vec![],
            exited: vec![],
            apps: vec![],
            origin: Since::if_at(it.level, Some(Origin { process: 1, number: 2, content: 3 })),
            profile: Since::if_at(it.level, Some(profile.clone().into())),
        };
        it.request(Request::RegisterNodeManager(spec.into()));
    }
    it.write(Command::RegisterNode(spec("s4:1").into()));
    it.write(Command::UnregisterNode { node: parse("s4:1"), boot_id: 5 });
    let size = |id, timeout_ms| (parse(id), NamedResources::new(8192, 9), Since(timeout_ms));
    it.request(Request::ResizeNodes(vec![size("n:1", None)]));
    if it.level >= 3 {
        let sizes = vec![size("s1:1", Some(5)), size("later:1", None)];
        it.request(Request::SetNodeSizes {
            sizes,
            read_by: "rm1".into(),
            first: false,
            needs: Needs,
        });
        let shrunk = it.state.node_named(&parse("s1:1")).unwrap().key;
        it.write(Command::Expire(vec![Overdue::Eviction(shrunk, Vec::new(), Needs)]));
        let hosts = vec![("s2".into(), [("rm.yarn.io/disk".into(), "ssd".into())].into())];
        let edit = AttributeEdit { verb: AttributeVerb::Add, hosts };
        it.request(Request::MapAttributes { edit, known_hosts_only: true, needs: Needs });
    }
    it.request(Request::UnregisterNodeManager(parse("s1:1"), Since::default()));
    it.request(Request::Drain { targets: vec![parse("s2"), parse("s3")], timeout_ms: Some(1) });
    it.request(Request::Recommission(vec![parse("s3")]));
    let key = |id| it.state.node_named(&parse(id)).unwrap().key;
    it.write(Command::Expire(vec![
        Overdue::DrainedNode(key("s2:1")),
        Overdue::SilentNode(key("s3:1")),
    ]));
}

fn applications(it: &mut Recorder) {
    let done = it.submit("done", "ann", "a", true);
    it.ask(done, 1);
    let task = it.state.app(done).unwrap().containers.ids().next_back().unwrap();
    it.heartbeat(0, vec![Exit { container: task, status: 1, diagnostics: "failed".into() }]);
    let (attempt, status) = (done.attempt(1), FinalStatus::Succeeded);
    it.request(Request::FinishMaster { attempt, status, diagnostics: "well".into() });
    it.heartbeat(1, vec![]);

    let killed = it.submit("killed", "bo", "", false);
    it.request(Request::Kill { app: killed, caller: caller("bo") });
    let expired = it.submit("expired", "ann", "a", true);
    it.write(Command::Expire(vec![
        Overdue::SilentMaster(expired.attempt(1)),
        Overdue::Lifetime(expired),
    ]));

    let app = it.submit("holder", "ann", "b", true);
    it.request(Request::Move { app, caller: caller("ann"), queue: "a".into() });
    it.request(Request::SetPriority { app, caller: caller("ann"), priority: 3 });
    it.request(Request::SetDeadline { app, caller: caller("ann"), ends_ms: u64::MAX });
    let tracking_url = Some("http://am/new".into());
    it.request(Request::DescribeMaster {
        attempt: app.attempt(1),
        rpc: Some(parse("am:9")),
        tracking_url,
    });
    it.ask(app, 9);
    it.heartbeat(1, vec![]);

    // Long enough for one preemption to be carried out, and for the next to be announced.
    let claimant = it.submit("claimant", "ann", "b", false);
    it.ask(claimant, 4);
    while it.state.app(claimant).unwrap().containers.is_empty() {
        it.plan();
    }
    it.ask(claimant, 4);
}

#[derive(Default)]
struct Recorder {
    level: u8,
    state: State,
    planner: Planner,
    log: Vec<Entry>,
    now_ms: u64,
}

impl Recorder {
    fn write(&mut self, proposal: impl Into<Proposal>) -> Outcome {
        self.now_ms += 1;
        self.log.push(Entry {
            level: self.level,
            term: 1,
            now_ms: self.now_ms,
            proposals: vec![proposal.into()],
        });
        self.state.apply(1, self.log.last().unwrap().clone()).remove(0).unwrap()
    }

    fn request(&mut self, request: Request) -> Outcome {
        let (id, scope) =
            (self.log.len().to_string().into(), Since::if_at(self.level, "ann".into()));
        let request_id = Some(RequestId { id, scope });
        self.write(Proposal { request_id, ..self.state.admit(request).unwrap() })
    }

    fn plan(&mut self) {
        for _ in 0..3 {
            self.now_ms += 1_000;
            let changes = self.state.take_changes();
            let steps = self.planner.plan(&self.state, changes, self.now_ms).steps;
            if !steps.is_empty() {
                self.write(self.state.against_these_queues(self.state.round_of(steps)));
            }
        }
    }

    fn submit(&mut self, name: &str, user: &str, queue: &str, is_managed: bool) -> AppId {
        let Outcome::Issued(app) = self.request(Request::NewApplication(Default::default())) else {
            unreachable!()
        };
        let yarn = YarnSpec {
            viewers: Acl::Everyone,
            modifiers: Acl::NOBODY,
            log_context: Some("logs".into()),
            failure_validity_ms: Some(60_000),
            tokens: Default::default(),
        };
        let submission = Submission {
            name: name.into(),
            kind: "SPARK".into(),
            tags: vec!["tag".into()],
            queue: queue.into(),
            master: is_managed.then(|| (ask(1), "launch".into())),
            yarn: Some(yarn),
            ..Submission::new(app, caller(user))
        };
        self.request(Request::Submit(submission.into()));
        self.plan();
        self.request(Request::RegisterMaster {
            attempt: app.attempt(1),
            tracking_url: "http://am".into(),
        });
        app
    }

    fn ask(&mut self, app: AppId, count: u32) {
        let attempt = app.attempt(1);
        let call = Allocation {
            asks: vec![(AskKey { priority: 1, request_id: 2 }, ask(count))],
            blacklist_add: vec!["bad".into()],
            progress_percent: 50,
            ..Allocation::poll(
                attempt,
                self.state.register_master_reply(attempt).unwrap().response_id,
            )
        };
        self.write(self.state.admit_allocate(&call).unwrap().unwrap());
        self.plan();
    }

    fn heartbeat(&mut self, response_id: u32, exited: Vec<Exit>) {
        let node = parse("n:1");
        let running = self.state.node_named(&node).unwrap().containers.sorted();
        let health_report = String::new();
        let beat = NodeManagerHeartbeat {
            node,
            response_id,
            running,
            exited,
            health_report,
            reported_label: None,
            attributes: None,
            vitals: Since::default(),
            sizes: Since::default(),
            logs: self.state.live_apps().map(|app| (app.id, LogNews::RunningWithFailure)).collect(),
        };
        while let Some(proposal) = self.state.admit_node_manager_heartbeat(&beat).unwrap() {
            self.write(proposal);
        }
    }
}

fn config() -> Config {
    let properties = |prefix: &str, lines: &str| {
        let pairs = lines.lines().filter_map(|line| line.trim().split_once('='));
        pairs.map(|(key, value)| (format!("{prefix}{key}"), value.into())).collect()
    };
    let source = Source {
        settings: properties("", SETTINGS),
        queues: properties("yarn.scheduler.capacity.", QUEUES),
        ..Source::default()
    };
    let report = heddle_config::check(source, None);
    report.config.unwrap_or_else(|| panic!("{:#?}", report.errors))
}

fn ask(count: u32) -> AskRequest {
    let places = [("n".into(), Place { count, strict: false })].into();
    AskRequest { size: NamedResources::new(1024, 1), count, places, ..AskRequest::default() }
}

fn caller(user: &str) -> Caller {
    Caller { user: user.into(), groups: Vec::new() }
}

fn parse<T: std::str::FromStr<Err = heddle_core::Refusal>>(text: &str) -> T {
    text.parse().unwrap()
}
