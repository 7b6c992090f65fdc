//! The state and the planner, with no log between them and no clients but this file.

use std::time::{Duration, Instant};

use heddle_core::command::{
    Allocation, Command, Entry, Founding, NodeReport, Outcome, Proposal, Step,
};
use heddle_core::config::{Caller, Source};
use heddle_core::format::NEWEST_LEVEL;
use heddle_core::model::{AskKey, Exit, NodeKey, NodeSpec};
use heddle_core::request::{AskRequest, Request, Submission};
use heddle_core::{AttemptId, ContainerId, Label, NamedResources, NodeId, Planner, State};

use crate::shape::{self, QUEUE_PREFIX, Shape, TASK_MB};

/// A round has about a thousand placements: so many AMs ask for so many containers each.
const ASKERS_PER_ROUND: usize = 50;
const ASK: u32 = 20;
/// Blocked applications wait in these, half at the leaf's maximum and half to be activated.
const CAPPED_LEAVES: u32 = 10;

/// The time that one placement takes.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub plan_us: f64,
    pub apply_us: f64,
    /// The time to apply the placement's ask, delivery, start and exit.
    pub rest_us: f64,
}

impl Cost {
    pub(super) fn placement_us(&self) -> f64 {
        self.plan_us + self.apply_us
    }
}

struct Master {
    attempt: AttemptId,
    response_id: u32,
    asks: usize,
}

#[derive(Default)]
struct Pool {
    tasks: Vec<(ContainerId, NodeKey, u64)>,
    used_mb: u64,
}

pub(super) struct Cluster {
    shape: Shape,
    state: State,
    planner: Planner,
    masters: Vec<Master>,
    /// By partition.
    pools: Vec<Pool>,
    next_asker: usize,
    random: fastrand::Rng,
}

impl Cluster {
    pub(super) fn filled(shape: Shape, blocked: u32) -> Self {
        let (state, planner, masters) = Default::default();
        let pools = (0..shape.partitions).map(|_| Pool::default()).collect();
        let random = fastrand::Rng::with_seed(1);
        let mut cluster = Self { shape, state, planner, masters, pools, next_asker: 0, random };
        cluster.found();
        (0..shape.nodes).for_each(|node| cluster.add_node(node));
        cluster.masters =
            (0..shape.applications).map(|n| cluster.submit(n, shape::leaf(n))).collect();
        let blocked = Vec::from_iter((0..blocked).map(|n| cluster.submit_blocked(n)));

        while cluster.pools.iter().any(|pool| pool.used_mb < shape.level_mb() / 50 * 49) {
            cluster.churn(10);
        }
        let still_waits = |master: &Master| {
            cluster.state.live_attempt(master.attempt).unwrap().attempt.waiting().next().is_some()
        };
        assert!(blocked.iter().all(still_waits), "an application is not blocked");
        cluster
    }

    fn found(&mut self) {
        let mut queues = self.shape.queues();
        let mut set = |key: &str, value: &str| {
            queues.insert(format!("{QUEUE_PREFIX}root.{key}"), value.into());
        };
        set(
            "queues",
            &format!("{},{}", shape::names("p", 10), shape::names("capped", CAPPED_LEAVES)),
        );
        for leaf in 0..CAPPED_LEAVES {
            set(&format!("capped{leaf}.capacity"), "0");
            set(&format!("capped{leaf}.maximum-applications"), "100000");
            set(&format!("capped{leaf}.maximum-capacity"), "0.1");
            set(
                &format!("capped{leaf}.max-parallel-apps"),
                if leaf % 2 == 0 { "5" } else { "100000" },
            );
            for label in self.shape.labels() {
                set(&format!("capped{leaf}.accessible-node-labels.{label}.capacity"), "0");
                set(
                    &format!("capped{leaf}.accessible-node-labels.{label}.maximum-capacity"),
                    "0.1",
                );
            }
        }
        let report = heddle_config::check(Source::new(shape::settings(), queues), None);
        let config = report.config.unwrap_or_else(|| panic!("{:?}", report.errors));
        let label = |name: String| Label { name: name.parse().unwrap(), exclusive: true };
        let labels = self.shape.labels().map(label).collect();
        let founding = Founding { config, labels, mappings: Vec::new(), rules: Vec::new() };
        self.commit(vec![Command::Found(founding.into()).into()]);
    }

    fn add_node(&mut self, node: u32) {
        let spec = NodeSpec {
            id: NodeId { host: format!("node-{node}").into(), port: 8041 },
            boot_id: 1,
            capacity: NamedResources::new(self.shape.node_mb, 64),
            rack: format!("/rack-{}", node / 40).into(),
            attributes: Default::default(),
            reported_label: self.shape.label(node).parse().unwrap(),
            health_report: String::new(),
        };
        self.request(Request::RegisterNode(spec.into()));
    }

    fn submit(&mut self, n: u32, queue: String) -> Master {
        let Outcome::Issued(app) = self.request(Request::NewApplication(Default::default())) else {
            unreachable!()
        };
        let caller = Caller { user: shape::user(n).into(), groups: Vec::new() };
        let label = Some(self.shape.label(n).parse().unwrap());
        self.request(Request::Submit(
            Submission { queue, label, ..Submission::new(app, caller) }.into(),
        ));
        let attempt = app.attempt(1);
        self.request(Request::RegisterMaster { attempt, tracking_url: String::new() });
        Master { attempt, response_id: 0, asks: n as usize }
    }

    fn submit_blocked(&mut self, n: u32) -> Master {
        let leaf = n / self.shape.partitions % CAPPED_LEAVES;
        let mut master = self.submit(n, format!("root.capped{leaf}"));
        let call = master.call(Some(1_000));
        self.commit(Vec::from_iter(self.state.admit_allocate(&call).unwrap()));
        master
    }

    /// In each round some AMs ask, are granted and hear of it, and tasks chosen at random end.
    pub(super) fn churn(&mut self, rounds: u32) -> Cost {
        let (mut placements, [mut plan, mut apply, mut rest]) = (0, [Duration::ZERO; 3]);
        for _ in 0..rounds {
            let turns = self.next_asker..self.next_asker + ASKERS_PER_ROUND.min(self.masters.len());
            self.next_asker = turns.end;
            let askers = Vec::from_iter(turns.map(|turn| turn % self.masters.len()));
            rest += self.allocate(&askers, Some(ASK));

            let began = Instant::now();
            let changes = self.state.take_changes();
            let steps = self.planner.plan(&self.state, changes, 0).steps;
            placements += steps.iter().filter(|step| matches!(step, Step::Place(_))).count();
            let round = self.state.against_these_queues(self.state.round_of(steps));
            plan += began.elapsed();
            apply += self.commit(vec![round]);

            rest += self.allocate(&askers, None) + self.end_surplus();
        }
        let each = |time: Duration| time.as_secs_f64() * 1e6 / placements as f64;
        Cost { plan_us: each(plan), apply_us: each(apply), rest_us: each(rest) }
    }

    fn allocate(&mut self, askers: &[usize], count: Option<u32>) -> Duration {
        let calls = Vec::from_iter(askers.iter().map(|n| self.masters[*n].call(count)));
        let proposals = calls.iter().filter_map(|call| self.state.admit_allocate(call).unwrap());
        let spent = self.commit(proposals.collect());
        let mut starts = Vec::new();
        for (&n, call) in askers.iter().zip(calls) {
            let reply = self.state.allocate_reply(call.attempt, call.response_id).unwrap();
            self.masters[n].response_id = reply.response_id;
            let pool = &mut self.pools[self.shape.partition(n as u32)];
            for grant in reply.granted {
                let node = self.state.container(grant.id).unwrap().node;
                pool.tasks.push((grant.id, node, grant.size.memory_mb()));
                pool.used_mb += grant.size.memory_mb();
                starts.push(report(node, vec![grant.id], Vec::new()));
            }
        }
        spent + self.commit(starts)
    }

    fn end_surplus(&mut self) -> Duration {
        let mut reports = Vec::new();
        for pool in &mut self.pools {
            while pool.used_mb > self.shape.level_mb() {
                let chosen = self.random.usize(..pool.tasks.len());
                let (container, node, memory_mb) = pool.tasks.swap_remove(chosen);
                pool.used_mb -= memory_mb;
                let exit = Exit { container, status: 0, diagnostics: String::new() };
                reports.push(report(node, Vec::new(), vec![exit]));
            }
        }
        self.commit(reports)
    }

    fn request(&mut self, request: Request) -> Outcome {
        let proposals = vec![self.state.admit(request).unwrap()];
        self.state
            .apply(1, Entry { level: NEWEST_LEVEL, term: 1, now_ms: 1, proposals })
            .remove(0)
            .unwrap()
    }

    /// Returns how long applying took.
    fn commit(&mut self, proposals: Vec<Proposal>) -> Duration {
        let began = Instant::now();
        let results =
            self.state.apply(1, Entry { level: NEWEST_LEVEL, term: 1, now_ms: 1, proposals });
        let spent = began.elapsed();
        results.into_iter().for_each(|result| _ = result.unwrap());
        spent
    }
}

fn report(node: NodeKey, started: Vec<ContainerId>, exited: Vec<Exit>) -> Proposal {
    let (health_report, reported_label, increased) = Default::default();
    Command::ReportNode(NodeReport {
        node,
        started,
        exited,
        health_report,
        reported_label,
        increased,
    })
    .into()
}

impl Master {
    /// The AM's next call. With a count, the call asks for so many containers of the AM's next size.
    fn call(&mut self, count: Option<u32>) -> Allocation<AskRequest> {
        let ask = count.map(|count| {
            self.asks += 1;
            let turn = self.asks % TASK_MB.len();
            let size = NamedResources::new(TASK_MB[turn], 1);
            let key = AskKey { priority: turn as i32, request_id: 0 };
            (key, AskRequest { size, count, ..Default::default() })
        });
        Allocation { asks: Vec::from_iter(ask), ..Allocation::poll(self.attempt, self.response_id) }
    }
}
