//! An application in full: its attempts, its headroom, and why its asks are waiting.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use heddle_core::explain::{Cause, Census, Waiting, Wording};
use heddle_core::model::{App, AppState, AskKey, AttemptRecord, Phase};
use heddle_core::{
    AppId, AttemptId, Name, NodeId, Outlook, Partition, QueueIx, Refusal, Resources, State,
};

use super::{AppDetails, AppView, AskView, Failures, Placement};
use crate::{Action, Actor, Error, Freshness, Served, Service};

/// The most asks, and the most nodes, that the view of a gang lists.
const LISTED_OF_GANG: usize = 10;

/// All that a viewer of an application may see of it, apart from its live containers.
#[derive(Clone, Debug)]
pub struct AppReport {
    pub app: AppView,
    /// Oldest first.
    pub attempts: Vec<AttemptView>,
    pub failures: Failures,
    /// The gang that the application is waiting for.
    pub gang: Option<GangView>,
    /// Whether it has ever been granted a gang.
    pub has_had_gang: bool,
    /// The hosts and racks that the latest attempt has asked to avoid.
    pub blacklist: BTreeSet<Name>,
    /// The hosts on which the application's AM has failed.
    pub am_blacklist: BTreeSet<Name>,
    /// The active nodes that match the AM's places and label.
    pub am_applicable_nodes: u32,
    /// `None` once the application has ended.
    pub headroom: Option<Headroom>,
    /// Whether the application's one ask is for its AM's container.
    pub awaits_master: bool,
    /// The most urgent waiting asks, as many as were asked for.
    pub explained: Vec<ExplainedAsk>,
}

#[derive(Clone, Debug)]
pub struct AttemptView {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started_ms: u64,
    pub finished_ms: Option<u64>,
    pub master: Option<Placement>,
    pub registered: bool,
    /// How the attempt ended.
    pub diagnostics: String,
    /// Where the AM's own clients reach it. Only the latest attempt's address is kept.
    pub rpc: Option<NodeId>,
}

/// The states of stock's that an attempt can be in here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptState {
    Scheduled,
    Allocated,
    Launched,
    Running,
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Debug)]
pub struct GangView {
    pub containers: u32,
    /// How many of those the AM has yet to ask for.
    pub unasked: u32,
    pub same_rack: bool,
    /// The first of its asks, each with the count that belongs to the gang.
    pub asks: Vec<AskView>,
    /// The first of the nodes that are reserved for it.
    pub held: Vec<NodeId>,
    pub held_count: usize,
}

#[derive(Clone, Debug)]
pub struct Headroom {
    /// What the AM is told.
    pub outlook: Outlook,
    /// One for each partition of the outlook.
    pub partitions: Vec<PartitionHeadroom>,
}

#[derive(Clone, Debug)]
pub struct PartitionHeadroom {
    pub partition: Partition,
    /// The headroom, bounded by what is free. Stock's figure is bounded in one resource only.
    pub could_add: Resources,
    pub active_nodes: u32,
}

#[derive(Clone, Debug)]
pub struct ExplainedAsk {
    pub ask: AskView,
    /// One for each partition that the ask names or could borrow.
    pub causes: Vec<CauseView>,
}

#[derive(Clone, Debug)]
pub struct CauseView {
    pub partition: Partition,
    pub wording: Wording,
    pub census: Census,
}

impl AppReport {
    pub fn details(&self) -> &AppDetails {
        self.app.details.as_ref().expect("only a viewer of an application gets a report")
    }

    pub fn attempt(&self, id: AttemptId) -> Result<&AttemptView, Refusal> {
        let attempt = self.attempts.iter().find(|attempt| attempt.id == id);
        attempt.ok_or_else(|| Refusal::not_found(format!("{} has no attempt {id}", self.app.id)))
    }
}

impl AttemptView {
    fn of(state: &State, app: &App, record: &AttemptRecord) -> Self {
        let is_latest = record.id == app.attempt.id();
        let master = record.master.as_ref().and_then(|(id, _)| app.containers.get(id));
        Self {
            id: record.id,
            state: match app.state() {
                _ if !is_latest => AttemptState::Failed,
                AppState::Failed => AttemptState::Failed,
                AppState::Killed => AttemptState::Killed,
                AppState::Finished => AttemptState::Finished,
                AppState::Running => AttemptState::Running,
                AppState::Accepted if app.awaits_master() => AttemptState::Scheduled,
                AppState::Accepted if master.is_some_and(|it| it.phase != Phase::Running) => {
                    AttemptState::Allocated
                }
                AppState::Accepted => AttemptState::Launched,
            },
            started_ms: record.started_ms,
            finished_ms: record.finished_ms,
            master: Placement::of_master(state, record),
            registered: record.registered,
            diagnostics: record.diagnostics.clone(),
            rpc: app.attempt.rpc.clone().filter(|_| is_latest),
        }
    }
}

impl GangView {
    fn of(state: &State, app: &App) -> Option<Self> {
        let gang = app.waiting_gang().filter(|_| app.ending.is_none())?;
        let ask = |&(key, count): &(AskKey, u32)| {
            Some(AskView { count, ..AskView::of(key, app.attempt.asks.get(&key)?) })
        };
        let held = || state.held_for_gang(app);
        Some(Self {
            containers: gang.containers(),
            unasked: gang.unasked,
            same_rack: gang.same_rack,
            asks: gang.asks.iter().take(LISTED_OF_GANG).filter_map(ask).collect(),
            held: held().take(LISTED_OF_GANG).map(|node| node.id().clone()).collect(),
            held_count: held().count(),
        })
    }
}

impl Headroom {
    fn of(state: &State, app: &App) -> Self {
        let outlook = state.outlook(app);
        let partitions = outlook.headroom_by_partition.iter().map(|(partition, headroom)| {
            let used = state.queue_usage(QueueIx::ROOT, partition).used;
            PartitionHeadroom {
                partition: partition.clone(),
                could_add: headroom.least(state.partition_total(partition) - used),
                active_nodes: state.active_nodes(partition),
            }
        });
        Self { partitions: partitions.collect(), outlook }
    }
}

impl ExplainedAsk {
    fn of(state: &State, app: &App, Waiting { key, ask, causes }: Waiting<'_>) -> Self {
        let cause = |cause: Cause| CauseView {
            wording: state.word(app, ask.size, &cause),
            partition: cause.partition,
            census: cause.census,
        };
        Self { ask: AskView::of(key, ask), causes: causes.into_iter().map(cause).collect() }
    }
}

impl Service {
    /// An application in full, with the causes of up to `explained` waiting asks. It is refused to
    /// an actor who may not view the application.
    pub async fn app_report(
        &self,
        actor: &Actor,
        freshness: Freshness,
        id: AppId,
        explained: usize,
    ) -> Result<(Served, AppReport), Error> {
        let report = self.view(actor, Action::ReadAppDetails(id), freshness, |state, viewer| {
            let app = state.app(id)?;
            Ok(AppReport {
                app: AppView::of(state, viewer, app, true),
                attempts: app.attempts().map(|it| AttemptView::of(state, app, it)).collect(),
                failures: Failures::of(state, app),
                gang: GangView::of(state, app),
                has_had_gang: *app.has_gang,
                blacklist: app.attempt.blacklist.clone(),
                am_blacklist: app.am_blacklist.clone(),
                am_applicable_nodes: state.am_applicable_nodes(app),
                headroom: app.ending.is_none().then(|| Headroom::of(state, app)),
                awaits_master: app.awaits_master(),
                explained: Vec::new(),
            })
        });
        let (served, mut report) = report.await?;
        let keys = Vec::from_iter(report.details().asks.iter().take(explained).map(|ask| ask.key));
        if !keys.is_empty() {
            report.explained = self.explain_asks(id, keys).await;
        }
        Ok((served, report))
    }

    /// Explains in slices, since an ask can name thousands of hosts. An ask that has been met since
    /// its key was read is left out.
    async fn explain_asks(&self, id: AppId, keys: Vec<AskKey>) -> Vec<ExplainedAsk> {
        let (mut keys, mut explained) = (keys.into_iter(), Vec::new());
        self.in_steps(|state| {
            let Some((key, app)) = keys.next().zip(state.live_app(id)) else {
                return ControlFlow::Break(());
            };
            let ask = state.explain_from(app, Some(key)).next().filter(|ask| ask.key == key);
            explained.extend(ask.map(|ask| ExplainedAsk::of(state, app, ask)));
            ControlFlow::Continue(())
        })
        .await;
        explained
    }
}
